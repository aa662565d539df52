"""The options of the commands that examine someone's predictions."""

from dataclasses import dataclass
from typing import Any

from fairpsl_cli.options import kinds, shared
from fairpsl_cli.options.declaring import Heading, option

# The options about one table that `discover` does not have. It has a `within` of its own.
ONLY_FOR_AUDITS = ("amount", "control", "where", "reference", "count", "ties", "within")


@dataclass(frozen=True)
class TableOptions:
    """The options about one table. Each that names a column takes the forms of `column_forms`."""

    prediction: str | None = option(
        None, kinds.TEXT, "One table: the column to judge, such as hired, band=High,Medium or score>=50.", "COL"
    )
    amount: str | None = option(
        None, kinds.TEXT, "One table: in place of that, pay or a price in its own units.", "COL"
    )
    group: tuple[str, ...] = option((), kinds.TEXTS, "One table: a column of groups, such as sex or age:25,45.", "COL")
    control: tuple[str, ...] = option(
        (), kinds.TEXTS, "One table: a legitimate factor to adjust the gaps for, or with --ties the word ties.", "COL"
    )
    threshold: float | str | None = shared.threshold()
    within: tuple[str, ...] = option(
        (), kinds.TEXTS, "One table: compare only within this column's values.", "COL", Heading.COMPARING
    )
    where: tuple[str, ...] = option(
        (), kinds.TEXTS, "One table: only these rows, such as year>=2020 or status=active.", "COL", Heading.COMPARING
    )
    reference: tuple[str, ...] = option(
        (), kinds.TEXTS, "One table: the group to compare with. Default: the best treated.", "VALUE", Heading.COMPARING
    )
    count: str | None = option(
        None, kinds.TEXT, "The column of how many people a row stands for.", "COL", Heading.COLUMNS
    )
    ties: Any = shared.ties(Heading.COLUMNS)
    truth: str | None = option(None, kinds.TEXT, "The column of what really happened.", "COL", Heading.COLUMNS)
    cluster: str | None = option(
        None, kinds.TEXT, "A column that linked people share, such as a team.", "COL", Heading.COLUMNS
    )
    id: str | None = option(None, kinds.TEXT, "The column of ids. Default: the row's number.", "COL", Heading.COLUMNS)
    sheet: str | None = option(None, kinds.TEXT, "One table: the workbook's sheet.", "NAME", Heading.READING)
    skip: int = option(
        0, kinds.whole_number(0, 1_000_000), "One table: pass over N lines above its header.", "N", Heading.READING
    )
    missing: tuple[str, ...] = option(
        (), kinds.TEXTS, "One table: set aside those with this text; '' is a blank.", "TEXT", Heading.READING
    )
    keep: tuple[str, ...] = shared.keep()

    @property
    def place(self) -> dict[str, Any]:
        """Where the table is in its file. Each is both an option and a key of a manifest."""
        return {name: value for name, value in (("sheet", self.sheet), ("skip", self.skip)) if value}


@dataclass(frozen=True)
class AuditOptions:
    """`links` and `min_group_size` replace those of every pattern, and `adverse` and `keep` add to them."""

    threshold: float | str | None = shared.threshold()
    adverse: bool = shared.adverse()
    min_group_size: str | None = shared.min_group_size()
    links: tuple[str, ...] = shared.links()
    keep: tuple[str, ...] = shared.keep()


@dataclass(frozen=True)
class SearchOptions:
    """What `discover` is asked to look for."""

    decision: str | None = option(None, kinds.TEXT, "With --data: the decision, such as 'Promoted(V)'.", "ATOM")
    threshold: float | str | None = shared.threshold()
    population: str | None = option(
        None, kinds.TEXT, "Search only among those for whom this holds.", "FORMULA", Heading.COMPARING
    )
    within: tuple[str, ...] = option(
        (), kinds.TEXTS, "A legitimate factor to compare within. For one table, a column.", "FORMULA", Heading.COMPARING
    )
    adverse: bool = shared.adverse()
    links: tuple[str, ...] = shared.links()
    measure: str = option(
        "rd", kinds.one_of("rd", "rr", "rc"), "The measure to rank by and report.", heading=Heading.SEARCHING
    )
    min_group_size: str = option(
        50, kinds.COUNT_OR_SHARE, "The smallest group to report: a count, or a share.", "N", Heading.SEARCHING
    )
    include: tuple[str, ...] = option(
        (), kinds.TEXTS, "Search only these predicates or columns.", "NAMES", Heading.SEARCHING
    )
    exclude: tuple[str, ...] = option(
        (), kinds.TEXTS, "Leave these predicates or columns out.", "NAMES", Heading.SEARCHING
    )
    hops: int = option(
        2, kinds.whole_number(0, 2), "How many relations to follow, from 0 to 2.", "N", Heading.SEARCHING
    )
    alpha: float = option(
        0.05,
        kinds.NUMBER.where(lambda alpha: 0 < alpha < 1, "a probability between 0 and 1, such as 0.05"),
        "The chance of any false finding that is accepted.",
        "P",
        Heading.SEARCHING,
    )
    top: int = option(10, kinds.whole_number(1), "How many candidates to test.", "N", Heading.SEARCHING)
    seed: int = shared.seed()
