"""Whether some reading of the open entries would put a pair of groups outside a window.

An entry's people are read alike, and each pair is bounded by itself. For one pair an entry has three readings: it is
left out, it stands for the group's value or for the reference's; or for an outcome, it is left out, a yes or a no.

The bound places each entry's people where they do the most harm, which can only overstate it. Mostly that settles
it. While it does not, one more entry gets each of its readings in turn, and the readings that the bound clears are
dropped. If the work runs out first, the bound stands.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import Enum, auto
from itertools import pairwise

import numpy as np

from fairpsl_cli.core.arrays import Floats, Ints, Mask
from fairpsl_cli.evidence.joins import distinct
from fairpsl_cli.evidence.ledger import About, Entry
from fairpsl_cli.fairness.census import Census
from fairpsl_cli.fairness.factors import JOINER
from fairpsl_cli.fairness.measures import Window
from fairpsl_cli.fairness.pairing import Pairs, pairs_among, pooled_rates, pooling_weights
from fairpsl_cli.fairness.placing import OUTCOME_ROW, SURE, Placing
from fairpsl_cli.fairness.small_strata import at, outside, pooled_stratum

# The readings of an entry. For an outcome, the first stands for the good one.
_LEFT_OUT, _FIRST, _SECOND = range(3)
# The rows of a group's sums. The amount granted has two, for people whose outcome is placed worst.
_LEAST, _MOST, _WEIGHT, _SIZE = range(4)
_MOST_BLOCKS = 128
_MOST_SPLITS = 64
# Who is placed in a small stratum also moves its weight, which the bound ignores. So for pools, it clears no
# reading until this many entries have theirs.
_ENTRIES_BEFORE_POOLS = 4
# The most readings times pairs times blocks in one round, and at once.
_WORK = 5_000_000
_WORK_AT_ONCE = 500_000

# A stratum, a group and its reference, by name.
PairKey = tuple[str, str, str]


class Taken(Enum):
    """How an entry's people are taken, where it is not as some value of their column."""

    LEFT_OUT = auto()
    INCLUDED = auto()
    GOOD_OUTCOME = auto()
    BAD_OUTCOME = auto()
    BY_THEMSELVES = auto()
    PLACED_WORST = auto()


@dataclass(frozen=True)
class Turn:
    """A reading under which a pair misses a window, with the `value` that it then has, and all pairs that can miss."""

    pair: PairKey
    window: Window
    value: float | None
    readings: tuple[tuple[Entry, Taken | str], ...]
    pairs: frozenset[PairKey]


@dataclass(frozen=True)
class _Block:
    """People who have the same entries. `sums` are theirs if they join each pair's group, and if its reference."""

    doubts: tuple[int, ...]
    sums: Floats


@dataclass(frozen=True)
class _Round:
    """What some readings came to: a turn that was `found`, one that is only `bounded`, and which could miss."""

    found: Turn | None
    bounded: Turn | None
    could_miss: Mask


@dataclass(frozen=True)
class Comparisons:
    """The pairs of a placing. A group of `least` is tested by itself, and one of `least_pooled` in a pool."""

    pairs: Pairs
    least: int
    least_pooled: float

    @staticmethod
    def of(census: Census, placing: Placing, least_pooled: float) -> "Comparisons":
        """The pairs of the groups that someone could be in."""
        axis = census.layout.label_axis
        shape = (math.prod(placing.shape[:axis]), placing.shape[axis], math.prod(placing.shape[axis + 1 :]))
        sizes = placing.sure[2].reshape(shape)
        reached = sizes > 0
        open_axes = placing.open.doubts[:OUTCOME_ROW] != SURE
        first, which = distinct(open_axes.astype(np.int64))
        for number, row in enumerate(first):
            axes = np.flatnonzero(open_axes[:, row]).tolist()
            theirs = placing.open.take(which == number).sums(placing.shape, axes)[2].reshape(shape) > 0
            reached = reached | theirs
        reference = census.layout.reference
        if reference >= 0:
            values = np.unravel_index(reference, census.layout.shape[axis + 1 :])
            reference = int(np.ravel_multi_index(values, placing.shape[axis + 1 :]))
        pairs = pairs_among(reached, reference)
        return Comparisons(pairs, max(census.pattern.min_group_size, 1), least_pooled)

    def rates(self, own: Floats, other: Floats) -> tuple[Floats, Floats]:
        """The rates of each pair and then of each pool, from amounts, weights and sizes. Untested ones are NaN."""
        with np.errstate(invalid="ignore", divide="ignore"):
            rates = [own[0] / own[1], other[0] / other[1]]
        alone = (own[2] >= self.least) & (other[2] >= self.least)
        tested = [np.where(alone, each, np.nan) for each in rates]
        if math.isfinite(self.least_pooled):
            weights = pooling_weights(own[1], other[1]) * ~alone
            sizes = [self.pairs.by_pool(sums[2] * (weights > 0)) for sums in (own, other)]
            counts = np.minimum(sizes[0], sizes[1]) >= self.least_pooled
            pooled = [np.where(counts, pooled_rates(self.pairs, weights, each), np.nan) for each in rates]
            tested = [np.concatenate(both, axis=-1) for both in zip(tested, pooled, strict=True)]
        return tested[0], tested[1]


def least_to_pool(census: Census) -> float:
    """How many of each group a pool of small strata needs in order to fail. It is infinite if there are no pools."""
    return census.pattern.min_group_size if census.pools_small_strata else math.inf


def is_met_by_the_sure(census: Census, placing: Placing, exact: bool) -> bool:
    """Whether every tested group has sure people, and among those alone every window is met."""
    sure_only = replace(placing, entries=(), open=placing.open.take(np.empty(0, np.int64)))
    return bool(placing.sure[1, census.tested].all()) and not find_turn(census, sure_only, exact, least_to_pool(census))


def find_turn(census: Census, placing: Placing, exact: bool, least_pooled: float) -> Turn | None:
    """The simplest reading that breaks a window, if there is one. `exact` outcomes are yes or no."""
    comparisons = Comparisons.of(census, placing, least_pooled)
    if not len(comparisons.pairs.group):
        return None
    return _Search(census, placing, comparisons, exact).turn()


class _Search:
    def __init__(self, census: Census, placing: Placing, comparisons: Comparisons, exact: bool) -> None:
        self._census = census
        self._placing = placing
        self._comparisons = comparisons
        self._exact = exact
        pairs = comparisons.pairs
        self._sides = np.array([pairs.group, pairs.reference])
        self._values = np.array(np.unravel_index(self._sides, placing.shape))
        self._sure = placing.sure[[0, 0, 1, 2]][:, self._sides]
        self._blocks, self._leftovers = self._in_blocks()
        # The entries that have a reading of their own so far. The others are the further ones.
        self._combined: list[int] = []

    def _in_blocks(self) -> tuple[list[_Block], list[Floats]]:
        """The largest blocks, and the sums of everyone else who could raise a rate, and who could lower one."""
        people = self._placing.open
        first, which = distinct(people.doubts)
        raising = np.zeros(self._sure.shape)
        lowering = np.zeros(self._sure.shape)
        blocks: list[_Block] = []
        for number in np.argsort(-np.bincount(which), kind="stable").tolist():
            doubts = tuple(people.doubts[:, first[number]].tolist())
            axes = [axis for axis, entry in enumerate(doubts[:OUTCOME_ROW]) if entry != SURE]
            sums = people.take(which == number).sums(self._placing.shape, axes)[[0, 0, 1, 2]][:, self._sides]
            if doubts[OUTCOME_ROW] != SURE:
                sums[_LEAST] = 0
                sums[_MOST] = sums[_WEIGHT]
            if len(blocks) < _MOST_BLOCKS or set(doubts) == {SURE}:
                blocks.append(_Block(doubts, sums))
                continue
            raising += sums[[_WEIGHT, _WEIGHT, _WEIGHT, _SIZE]] * (sums[_MOST] > 0)
            lowering[_WEIGHT:] += sums[_WEIGHT:] * (sums[_LEAST] < sums[_WEIGHT])
        return blocks, [each for each in (raising, lowering) if each.any()]

    def turn(self) -> Turn | None:
        entries = self._placing.entries
        used = {index for block in self._blocks for index in block.doubts if index != SURE}
        # The bound is loosest for the entries that hold people of both groups.
        waiting = sorted(used, key=lambda index: (entries[index].about is About.GROUP, -len(entries[index].who), index))
        work = self._sides.shape[1] * max(len(self._blocks), 1)
        has_pools = math.isfinite(self._comparisons.least_pooled)
        readings = np.empty((1, 0), dtype=np.int64)
        while True:
            parts = np.array_split(readings, min(math.ceil(len(readings) * work / _WORK_AT_ONCE), len(readings)))
            rounds = [self._tried(part) for part in parts]
            if found := next((each.found for each in rounds if each.found), None):
                return found
            bounded = next((each.bounded for each in rounds if each.bounded), None)
            if not has_pools or len(self._combined) >= _ENTRIES_BEFORE_POOLS:
                readings = readings[np.concatenate([each.could_miss for each in rounds])]
            if not waiting or not 0 < 3 * len(readings) * work <= _WORK:
                return bounded
            self._combined.append(waiting.pop(0))
            readings = np.column_stack([np.repeat(readings, 3, axis=0), np.tile(np.arange(3), len(readings))])

    def _tried(self, readings: Ints) -> _Round:
        turns: dict[bool, Turn] = {}
        could_miss = np.zeros(len(readings), dtype=bool)
        for placed_worst, own, other in self._rates(readings):
            for window in self._census.pattern.windows:
                misses = outside(window, own, other, self._exact)
                could_miss |= misses.any(axis=1)
                if misses.any() and placed_worst not in turns:
                    row, column = _plainest(misses, readings, window, own, other)
                    turns[placed_worst] = Turn(
                        self._key(column),
                        window,
                        window.measure.value(own[row, column], other[row, column]),
                        self._described(readings[row], column, placed_worst),
                        frozenset(map(self._key, np.flatnonzero(misses.any(axis=0)).tolist())),
                    )
        return _Round(turns.get(False), turns.get(True), could_miss)

    def _rates(self, readings: Ints) -> Iterator[tuple[bool, Floats, Floats]]:
        """The rates under each reading: with the further entries left out, and with them placed worst either way."""
        fixed = np.repeat(self._sure[:, :, None], len(readings), axis=2)
        loose: dict[frozenset[int], Floats] = {}
        for block in self._blocks:
            sums = self._under(readings, block)
            if further := frozenset(block.doubts) - {SURE, *self._combined}:
                loose[further] = loose.get(further, 0) + sums
            else:
                fixed += sums
        yield False, *self._comparisons.rates(fixed[_MOST:, 0], fixed[_MOST:, 1])

        further_sums = [*loose.values(), *(each[:, :, None] for each in self._leftovers)]
        unseen = sum(entry.unseen for entry in self._placing.entries)
        for own_rises in (False, True) if further_sums or unseen else ():
            for own_count, other_count in _splits(unseen):
                own = _pushed(fixed[:, 0], [each[:, 0] for each in further_sums], own_count, own_rises)
                other = _pushed(fixed[:, 1], [each[:, 1] for each in further_sums], other_count, not own_rises)
                yield True, *self._comparisons.rates(own, other)

    def _under(self, readings: Ints, block: _Block) -> Floats:
        """A block's sums in the group and in the reference of each pair, under each reading."""
        sums = np.repeat(block.sums[:, :, None], len(readings), axis=2)
        for row, entry in enumerate(block.doubts):
            if entry not in self._combined:
                continue
            choice = readings[:, self._combined.index(entry), None]
            sums *= choice != _LEFT_OUT
            if row < len(self._values):
                differ = self._values[row, 0] != self._values[row, 1]
                sums[:, 0] *= ~(differ & (choice == _SECOND))
                sums[:, 1] *= ~(differ & (choice == _FIRST))
            elif row == len(self._values):
                sums[_LEAST] = sums[_MOST] = sums[_WEIGHT] * (choice == _FIRST)
        return sums

    def _pair_of(self, column: int) -> int:
        """The pair at a column of the rates. For a pool, it is the first of its pairs."""
        count = self._sides.shape[1]
        return column if column < count else int(self._comparisons.pairs.pool_starts[column - count])

    def _key(self, column: int) -> PairKey:
        axis = self._census.layout.label_axis
        values = self._values[:, :, self._pair_of(column)]
        own = [names[value] for names, value in zip(self._placing.names, values[:, 0], strict=True)]
        other = [names[value] for names, value in zip(self._placing.names, values[:, 1], strict=True)]
        stratum = JOINER.join(filter(None, own[: axis + 1]))
        if column >= self._sides.shape[1] and axis > 0:
            stratum = pooled_stratum(own[axis])
        return stratum, JOINER.join(own[axis + 1 :]), JOINER.join(other[axis + 1 :])

    def _described(self, reading: Ints, column: int, placed_worst: bool) -> tuple[tuple[Entry, Taken | str], ...]:
        """How each entry that plays a part is taken, in a reading that breaks the window of this column."""
        entries = self._placing.entries
        values = self._values[:, :, self._pair_of(column)]
        is_pool = column >= self._sides.shape[1]
        taken: dict[Entry, Taken | str] = {}
        for (axis, value), entry in self._placing.own.items():
            if value in values[axis] or (is_pool and entry.about is About.STRATUM):
                taken[entry] = Taken.BY_THEMSELVES
        for index, choice in zip(self._combined, reading.tolist(), strict=True):
            if choice != _LEFT_OUT:
                taken[entries[index]] = self._taken(entries[index], values[:, choice - _FIRST], choice)
        if placed_worst:
            further = (entry for index, entry in enumerate(entries) if index not in self._combined)
            taken = dict.fromkeys(further, Taken.PLACED_WORST) | taken
        return tuple((taken or {entry: Taken.LEFT_OUT for entry in entries if entry.counted}).items())

    def _taken(self, entry: Entry, values: Ints, choice: int) -> Taken | str:
        if entry.about is About.OUTCOME:
            return Taken.GOOD_OUTCOME if choice == _FIRST else Taken.BAD_OUTCOME
        if entry.axis >= 0:
            return self._placing.names[entry.axis][values[entry.axis]]
        if entry.about is About.GROUP:
            sides = range(self._census.layout.label_axis + 1, len(values))
            return JOINER.join(self._placing.names[axis][values[axis]] for axis in sides)
        return Taken.INCLUDED


def _plainest(misses: Mask, readings: Ints, window: Window, own: Floats, other: Floats) -> tuple[int, int]:
    """The miss that is easiest to follow: of those that take the fewest entries, the furthest outside the window."""
    taken = np.count_nonzero(readings, axis=1)
    rows, columns = np.nonzero(misses & (taken == taken[misses.any(axis=1)].min())[:, None])
    own = own[rows, columns]
    other = other[rows, columns]
    below = np.maximum(at(window.measure.denominator, own, other), 1e-12)
    distance = np.max([at(form, own, other) for form in window.forms], axis=0) / below
    worst = np.lexsort((own > other, -np.round(distance, 9)))[0]
    return int(rows[worst]), int(columns[worst])


def _splits(count: int) -> list[tuple[int, int]]:
    """The ways to share people out between two groups. Of many, steps that overlap a little stand for all ways."""
    if count <= _MOST_SPLITS:
        return [(first, count - first) for first in range(count + 1)]
    steps = np.linspace(0, count, _MOST_SPLITS + 1).astype(int).tolist()
    return [(high, count - low) for low, high in pairwise(steps)]


def _pushed(fixed: Floats, further: list[Floats], unseen: int, upward: bool) -> Floats:
    """A group's amount, weight and size with those of the further blocks that give it its highest rate, or lowest.

    So many `unseen` people join it too, all with the good outcome or all with the bad one.
    """
    rows = [_MOST if upward else _LEAST, _WEIGHT, _SIZE]
    sign = 1 if upward else -1
    blocks = [each[rows] for each in further]
    start = fixed[rows] + unseen * np.array([float(upward), 1, 1])[:, None, None]
    state = start
    # Adding every block that is beyond the rate moves the rate, after which fewer blocks are beyond it.
    for _ in range(len(blocks) + 1):
        previous = state
        state = start
        for block in blocks:
            is_beyond: Mask = sign * (block[0] * previous[1] - previous[0] * block[1]) >= -1e-9
            state = state + block * is_beyond
        if np.array_equal(state, previous):
            break
    return state
