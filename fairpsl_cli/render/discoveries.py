"""A search for wronged groups, in words."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from fairpsl_cli.core.errors import counted
from fairpsl_cli.render.audits import links_record, links_sentence, outcome_sentence
from fairpsl_cli.render.numbers import fixed, significant

if TYPE_CHECKING:
    from fairpsl_cli.discovery.discovering import Discovered


def discovery_summary(found: "Discovered") -> list[str]:
    counts = found.counts
    lines = [
        f"Of {counts['predicted']:,} with a prediction, {counts['outside']:,} are outside the population, "
        f"{counts['unknown']:,} lack a --within factor, and {counts['people']:,} were compared.",
        f"Scored {counted(counts['scored'], 'formula')} on the two halves, and tested {counts['tested']} across them.",
    ]
    if found.table:
        adverse = found.adverse
        lines.insert(
            0, outcome_sentence(found.table.yes, adverse) + " If it is the bad one, add --adverse." * (not adverse)
        )
    for row in found.findings.rows():
        rates = f"rate {fixed(row['rate_group'])} against {fixed(row['rate_reference'])}"
        clusters = f" in {counted(row['clusters'], 'cluster')}" if row["clusters"] else ""
        lines.append(f"  {row['rank']}. {row['protected']}")
        lines.append(f"     {row['n_group']:,} people{clusters}, {rates}, adjusted p {significant(row['p_adjusted'])}")
    lines += [links_sentence(links_record(found.links)), *search_limits(counts, found.unsearched)]
    if not len(found.findings):
        return [*lines, "No pattern survived. That does not show fairness: a small gap or group can go unseen."]
    return [*lines, "A disparity is not proof of discrimination."]


def search_limits(counts: Mapping[str, int], unsearched: Mapping[str, str]) -> list[str]:
    lines, by_reason = [], dict[str, list[str]]()
    if few := counts.get("on_few_clusters"):
        lines.append(f"{counted(few, 'candidate')} rested on too few clusters to tell.")
    for name, reason in unsearched.items():
        by_reason.setdefault(reason, []).append(name)
    listed = "; ".join(f"{', '.join(names)} ({reason})" for reason, names in by_reason.items())
    return lines + [f"Not searched: {listed}."] * bool(listed)
