"""The rows of `audit.tsv`: each group against its reference or, where there are several, the best-treated group."""

from collections.abc import Mapping
from typing import Any

from fairpsl_cli.core.arrays import Floats
from fairpsl_cli.fairness.census import Census
from fairpsl_cli.fairness.measures import MEASURES, RELATIVE_CHANCE
from fairpsl_cli.fairness.verdict import GroupKey
from fairpsl_cli.results import schema
from fairpsl_cli.results.schema import DECISION
from fairpsl_cli.results.table import Table
from fairpsl_cli.statistics import rates as statistics


def compare_groups(
    census: Census, values: Floats, basis: str, truth: Floats, marked: Mapping[GroupKey, bool | None]
) -> Table:
    pattern, groups = census.pattern, census.groups
    rates, sums, counting = (
        census.rates(values),
        census.sums(census.favourable(values)),
        basis == DECISION and not census.is_weighted,
    )
    low, high = statistics.rate_intervals(census, values, basis == DECISION)
    positive = {
        name: statistics.conditional_rates(census, values, truth, label) for name, label in (("tpr", 1), ("fpr", 0))
    }
    columns = {"rate": rates, "rate_low": low, "rate_high": high, **positive}
    start = {"pattern": pattern.name, "reference": "", "basis": basis}
    rows: list[dict[str, Any]] = [
        start
        | {"stratum": group.stratum, "group": group.name, "n": group.size}
        | {"granted": round(sums[index]) if counting else float(sums[index])}
        | {name: column[index] for name, column in columns.items()}
        | {"enforced": (key := (pattern.name, group.stratum, group.name)) in marked, "satisfied": marked.get(key)}
        for index, group in enumerate(groups)
    ]
    for contrast in (contrast for contrast in census.contrasts if contrast.pairs.size):
        present = dict.fromkeys(contrast.groups + contrast.references)
        best, reference = (
            max(among, key=lambda index: (groups[index].counts, rates[index]))
            for among in (present, contrast.references)
        )
        for index in present:
            row = rows[index]
            row |= {
                "reference": groups[reference].name,
                "impact_ratio": RELATIVE_CHANCE.value(rates[index], rates[best]),
            }
            row |= {name: each.value(rates[index], rates[reference]) for name, each in MEASURES.items()}
            row |= {f"{name}_gap": column[index] - column[reference] for name, column in positive.items()}
            if counting and index != reference:
                granted = row["granted"], rows[reference]["granted"]
                row["fisher_p"] = statistics.fisher_p(granted, (groups[index].size, groups[reference].size))
    rows += [
        start | {"stratum": "", "group": reason, "n": size, "enforced": False}
        for reason, size in census.left_out.items()
    ]
    return Table.of_rows(schema.AUDIT, rows)
