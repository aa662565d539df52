"""The part of the page that is about `discover`."""

from collections.abc import Sequence
from typing import Any

from fairpsl_cli.core.errors import counted
from fairpsl_cli.render.audits import links_sentence, outcome_sentence
from fairpsl_cli.render.discoveries import search_limits
from fairpsl_cli.render.numbers import fixed
from fairpsl_cli.render.report.headlines import Headline


def discovery_headline(record: dict[str, Any], rows: Sequence[dict[str, Any]]) -> Headline:
    counts = record["counts"]
    method = [
        f"Of {counts['people']:,} people, {'each' if 'links' in record else 'one'} half was searched, and "
        f"{counted(counts['tested'], 'candidate')} went on to a test on the other half.",
        links_sentence(record.get("links", {"used": [], "quantities": []})),
        *search_limits(counts, record.get("unsearched", {})),
    ]
    if record.get("yes"):
        method.insert(0, outcome_sentence(record["yes"], bool(record["options"]["adverse"])))
    if not rows:
        return Headline(
            "neutral",
            "No group was confirmed as treated worse.",
            [*method, "That does not show fairness: a small gap, or a small group, can go unseen."],
        )
    first = rows[0]
    largest = (
        f"The clearest has {int(first['n_group']):,} people, with a rate of {fixed(first['rate_group'])} "
        f"against {fixed(first['rate_reference'])} for the others."
    )
    caution = "A disparity is not proof of discrimination. It is a place to look."
    return Headline(
        "caution", f"{counted(len(rows), 'group')} fared worse than chance explains.", [largest, *method, caution]
    )
