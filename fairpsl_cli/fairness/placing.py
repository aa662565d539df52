"""A census split into the people whose place and outcome are sure, and those whom some entries leave open."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fairpsl_cli.core.arrays import Floats, Ints, Mask, totals
from fairpsl_cli.evidence.ledger import About, Entry
from fairpsl_cli.fairness.census import Census

# After the axes of the census, `People.doubts` has a row for each of these.
OUTCOME_ROW = -2
PRESENCE_ROW = -1
SURE = -1


@dataclass(frozen=True)
class People:
    """People as columns. `codes` has their value on each axis of the census, and `value` their share of the good.

    `doubts` has, for each axis and then for their outcome and their presence, the entry that leaves it open.
    """

    codes: Ints
    doubts: Ints
    weight: Floats
    value: Floats

    def take(self, who: Mask | Ints) -> "People":
        return People(self.codes[:, who], self.doubts[:, who], self.weight[who], self.value[who])

    def plus(self, others: "People") -> "People":
        return People(
            np.hstack([self.codes, others.codes]),
            np.hstack([self.doubts, others.doubts]),
            np.append(self.weight, others.weight),
            np.append(self.value, others.value),
        )

    def sums(self, shape: Sequence[int], open_axes: Collection[int] = ()) -> Floats:
        """Each group's amount granted, weight and size. People count in every group along the `open_axes`."""
        sizes = [1 if axis in open_axes else size for axis, size in enumerate(shape)]
        codes = [np.zeros_like(row) if axis in open_axes else row for axis, row in enumerate(self.codes)]
        cell = np.ravel_multi_index(codes, sizes)
        amounts = (self.weight * np.nan_to_num(self.value), self.weight, np.ones(len(cell)))
        sums = np.array([totals(cell, each, math.prod(sizes)) for each in amounts]).reshape(3, *sizes)
        return np.broadcast_to(sums, (3, *shape)).reshape(3, -1)


@dataclass(frozen=True)
class Placing:
    """`sure` has each group's amount granted, weight and size. The `open` people refer to `entries` by index.

    `names` are the values of each axis. `own` has the entry of each value that was added to an axis for it.
    """

    entries: Sequence[Entry]
    names: list[list[str]]
    sure: Floats
    open: People
    own: dict[tuple[int, int], Entry]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.names))

    def with_formulas_turned(self) -> "Placing":
        """With the open people made sure, each on the other side of the true-or-false formula that they are open on."""
        people = self.open
        last = np.array(self.shape)[:, None] - 1
        is_open = people.doubts[:OUTCOME_ROW] != SURE
        codes = np.where(is_open & (last == 1), 1 - people.codes, people.codes)
        codes = np.where(last == 0, 0, codes)
        placed = replace(people, codes=codes).take(((codes >= 0) & (codes <= last)).all(axis=0))
        return replace(self, sure=self.sure + placed.sums(self.shape))

    def with_own_value(self, entry: Entry, also_elsewhere: bool) -> "Placing":
        """Adds a stratum or a group for an entry's people alone. They stay open to the others if `also_elsewhere`."""
        axis = entry.axis
        theirs = self.open.doubts[axis] == self.entries.index(entry)
        moved = self.open.take(theirs)
        moved.codes[axis] = len(self.names[axis])
        moved.doubts[axis] = SURE
        names = [[*each, entry.cause.text] if index == axis else each for index, each in enumerate(self.names)]
        padding = [(0, 0), *((0, int(index == axis)) for index in range(len(names)))]
        return replace(
            self,
            names=names,
            sure=np.pad(self.sure.reshape(3, *self.shape), padding).reshape(3, -1),
            open=(self.open if also_elsewhere else self.open.take(~theirs)).plus(moved),
            own=self.own | {(axis, len(self.names[axis])): entry},
        )


def place(census: Census, values: Floats, entries: Sequence[Entry]) -> Placing:
    """Opens these entries. The people of any other entry stay as they are, in the rates or out of them."""
    layout = census.layout
    count = census.headcount
    is_open = np.zeros(count, dtype=bool)
    for entry in entries:
        is_open[entry.who] = True
    is_sure = (census.place[:count] >= 0) & ~is_open
    for entry in (entry for entry in census.entries if entry not in entries and not entry.counted):
        is_open[entry.who] = False
    good = census.favourable(values[:count])

    opened = np.flatnonzero(is_open)
    doubts = np.full((len(layout.names) + 2, len(opened)), SURE)
    weight = layout.weight[opened]
    for index, entry in enumerate(entries):
        theirs = np.searchsorted(opened, entry.who[is_open[entry.who]])
        row = entry.axis if entry.axis >= 0 else OUTCOME_ROW if entry.about is About.OUTCOME else PRESENCE_ROW
        doubts[row, theirs] = index
        if entry.about is About.WEIGHT:
            # Someone with no weight of their own may have the greatest.
            weight[theirs] = layout.weight.max()
    # Whatever was not looked up for someone who is left out is as open as their presence.
    not_looked_up = (layout.codes[:, opened] < 0) & (doubts[:OUTCOME_ROW] == SURE)
    doubts[:OUTCOME_ROW] = np.where(not_looked_up, doubts[PRESENCE_ROW], doubts[:OUTCOME_ROW])
    others = People(layout.codes[:, opened], doubts, weight, good[opened])
    has_outcome = ~np.isnan(others.value) | (doubts[OUTCOME_ROW] != SURE)
    has_place = ((others.codes >= 0) | (doubts[:OUTCOME_ROW] != SURE)).all(axis=0)
    usable = has_outcome & has_place

    members = np.flatnonzero(is_sure)
    sure = People(layout.codes[:, members], np.empty((0, len(members)), int), layout.weight[members], good[members])
    return Placing(
        entries,
        layout.names,
        _by_label(sure, members, census).sums(layout.shape),
        _by_label(others.take(usable), opened[usable], census),
        {},
    )


def _by_label(people: People, who: Ints, census: Census) -> People:
    """Under expected labels, each person once for each label, with their share of it as a weight."""
    layout = census.layout
    if layout.label_shares is None:
        return people
    parts = []
    for label, shares in enumerate(layout.label_shares):
        codes = people.codes.copy()
        codes[layout.label_axis] = label
        parts.append(replace(people, codes=codes, weight=people.weight * shares[who]))
    return parts[0] if len(parts) == 1 else parts[0].plus(parts[1])
