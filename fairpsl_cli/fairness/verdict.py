"""The one verdict, which the summary, the exit code, the tables and the page all give."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum

from fairpsl_cli.core import tolerances
from fairpsl_cli.fairness.census import Census, Group
from fairpsl_cli.fairness.measures import MEASURES
from fairpsl_cli.fairness.measuring import Measurement, worst
from fairpsl_cli.fairness.patterns import Pattern

# A pattern, a stratum and a group, by name.
GroupKey = tuple[str, str, str]


class Status(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    UNDECIDED = "undecided"
    UNTESTED = "untested"


class Emptiness(StrEnum):
    """Why meeting a window shows nothing."""

    NOBODY = "nobody"
    EVERYBODY = "everybody"
    FIXED = "fixed"
    POOLED = "pooled"


@dataclass(frozen=True)
class Uncompared:
    pattern: Pattern
    group: Group


@dataclass(frozen=True)
class LevelledDown:
    pattern: Pattern
    group: Group
    before: float
    after: float


@dataclass(frozen=True)
class UnevenCoverage:
    """How many have a prediction, and how many are listed, in one group and in the others."""

    pattern: Pattern
    group: str
    own: tuple[int, int]
    others: tuple[int, int]


@dataclass(frozen=True)
class Strangers:
    pattern: Pattern
    count: int
    example: str


@dataclass(frozen=True)
class MetEmptily:
    pattern: Pattern
    why: Emptiness


Gap = UnevenCoverage | Strangers


@dataclass(frozen=True)
class Verdict:
    """`shortfalls` has the worst pair of each group that falls short, and `doubts` the pairs that `gaps` could turn."""

    tested: bool
    shortfalls: tuple[Measurement, ...]
    levelled_down: tuple[LevelledDown, ...]
    uncompared: tuple[Uncompared, ...]
    doubts: tuple[Measurement, ...]
    gaps: tuple[Gap, ...]
    met_emptily: tuple[MetEmptily, ...]
    excused: int

    @property
    def status(self) -> Status:
        if self.shortfalls or self.levelled_down:
            return Status.FAILED
        if self.uncompared or self.doubts:
            return Status.UNDECIDED
        return Status.PASSED if self.tested else Status.UNTESTED

    @property
    def satisfied(self) -> bool:
        return self.status in (Status.PASSED, Status.UNTESTED)


def judge(
    censuses: Sequence[Census],
    measurements: Sequence[Measurement],
    levelled_down: Sequence[LevelledDown] = (),
    gaps: Sequence[Gap] = (),
    fixed: Sequence[MetEmptily] = (),
) -> Verdict:
    """An enforced measurement whose `satisfied` is None is one that a gap in the data could turn."""
    enforced = [each for each in measurements if each.enforced]
    windowed = [census for census in censuses if census.pattern.windows]
    broken: dict[tuple[object, ...], list[Measurement]] = {}
    for each in enforced:
        if each.satisfied is False and None not in (each.rate_group, each.rate_reference):
            broken.setdefault((each.pattern, each.stratum, falling_short(each)[0], each.measure), []).append(each)
    doubts = tuple(each for each in enforced if each.satisfied is None)
    unmet = {each.pattern for each in enforced if not each.satisfied}
    empty = {each.pattern.name: each for each in (*fixed, *_at_an_extreme(windowed, enforced))}
    return Verdict(
        tested=bool(enforced),
        shortfalls=tuple(worst([each for each in own if each.value is not None] or own) for own in broken.values()),
        levelled_down=tuple(levelled_down),
        uncompared=tuple(
            Uncompared(census.pattern, census.groups[index])
            for census in windowed
            for index in sorted(set().union(*census.missing_pairs))
            if census.groups[index].lacks
        ),
        doubts=doubts,
        gaps=tuple(gap for gap in gaps if any(each.pattern == gap.pattern.name for each in doubts)),
        met_emptily=tuple(each for name, each in empty.items() if name not in unmet),
        excused=sum(0 < group.size < census.pattern.min_group_size for census in windowed for group in census.groups),
    )


def falling_short(pair: Measurement) -> tuple[str, ...]:
    """Who is to be marked in a pair that misses its window: the one whose rate would have to rise, or has none."""
    if pair.value is None:
        rates = {pair.group: pair.rate_group, pair.reference: pair.rate_reference}
        lowest = None if None in rates.values() else min(rate or 0 for rate in rates.values())
        return tuple(name for name, rate in rates.items() if rate == lowest)
    middle = [end for end in (pair.lower, pair.upper) if end is not None]
    too_low = pair.upper is None or (pair.lower is not None and pair.value < sum(middle) / 2)
    return (pair.group if too_low == (MEASURES[pair.measure].numerator.group > 0) else pair.reference,)


def marks(measurements: Sequence[Measurement]) -> dict[GroupKey, bool | None]:
    """For each group under a window: False if it falls short, None if that cannot be told, and else True."""
    found: dict[GroupKey, set[bool | None]] = {}
    for each in (each for each in measurements if each.enforced):
        short = falling_short(each) if each.satisfied is False else ()
        for name in (each.group, each.reference):
            own = found.setdefault((each.pattern, each.stratum, name), set())
            if name in short or None not in (each.rate_group, each.rate_reference):
                own.add(None if each.satisfied is None else name not in short)
    return {key: False if False in own else True if own == {True} else None for key, own in found.items()}


def _at_an_extreme(censuses: Sequence[Census], enforced: Sequence[Measurement]) -> Iterator[MetEmptily]:
    rates: dict[tuple[str, str], list[float]] = {}
    for each in enforced:
        rates.setdefault((each.pattern, each.basis), []).extend([each.rate_group or 0, each.rate_reference or 0])
    patterns = {census.pattern.name: census.pattern for census in censuses}
    for (name, _), own in rates.items():
        if max(own) < tolerances.INVISIBLE:
            yield MetEmptily(patterns[name], Emptiness.NOBODY)
        elif min(own) > 1 - tolerances.INVISIBLE:
            yield MetEmptily(patterns[name], Emptiness.EVERYBODY)
