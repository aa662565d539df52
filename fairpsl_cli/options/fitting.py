"""The options of `fit`."""

from dataclasses import dataclass
from typing import Any

from fairpsl_cli.options import kinds, shared
from fairpsl_cli.options.declaring import Heading, option

# The options about one table that `fit` does not have, or has in its own words.
NOT_FOR_FITS = ("prediction", "amount", "control", "threshold", "where", "count", "truth", "id", "ties")


@dataclass(frozen=True)
class LabelOptions:
    """What the columns of a labelled table are, and what is to be a term."""

    truth: str | None = option(
        None, kinds.TEXT, "One table: the outcome, such as repaid or status=hired. Blank for those to decide.", "COL"
    )
    id: str | None = option(None, kinds.TEXT, "One table: the column of ids. Default: the row's number.", "COL")
    ties: Any = shared.ties(Heading.MAIN)
    ignore: tuple[str, ...] = option(
        (), kinds.TEXTS, "Keep this column, or with --data this predicate, out of the terms.", "COL"
    )
    use: tuple[str, ...] = option(
        (),
        kinds.TEXTS,
        "Make this a term whatever it looks like, perhaps in a form such as zip:.",
        "COL",
        Heading.COLUMNS,
    )


@dataclass(frozen=True)
class ComparisonOptions:
    """These replace, or with `adverse` add to, those of every pattern."""

    adverse: bool = shared.adverse()
    parity: str | None = option(
        None,
        kinds.one_of("equal-opportunity", "equalised-odds"),
        "Compare only people with the same true outcome.",
        heading=Heading.COMPARING,
    )
    min_group_size: str | None = shared.min_group_size()


@dataclass(frozen=True)
class RuleOptions:
    """What a rule for future people must meet beside its windows."""

    budget: str | None = option(
        None,
        kinds.BUDGET,
        "The share to select: 20%, or a range such as 10%:20%. Default: whatever share decides best.",
        "SHARE",
        Heading.DECIDING,
    )
    confidence: float | None = option(
        None, kinds.NUMBER, "Narrow the windows to hold on the population with this probability.", "P", Heading.DECIDING
    )
    seed: int = shared.seed()
