"""The census of a pattern: the place of every decision atom, and each group's rate."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairpsl_cli.core.arrays import Floats, Ints, Mask, totals
from fairpsl_cli.evidence.joins import Bindings
from fairpsl_cli.evidence.ledger import Entry, Remark
from fairpsl_cli.evidence.store import Evidence
from fairpsl_cli.fairness.measures import Window
from fairpsl_cli.fairness.pairing import Pairs, pairs_among
from fairpsl_cli.fairness.patterns import EXPECTED, Pattern
from fairpsl_cli.results.table import objects

PROTECTED, UNPROTECTED = "protected", "unprotected"
POSITIVE, NEGATIVE = "label=1", "label=0"
UNKNOWN, OUTSIDE, UNPREDICTED = -1, -2, -3
LEFT_OUT = {UNKNOWN: "unknown", OUTSIDE: "outside", UNPREDICTED: "no prediction"}
# Counted in these units, every weight with six decimals or a small denominator is a whole number.
WEIGHT_UNITS = 9009 * 10**6


@dataclass(frozen=True)
class Group:
    """`counts` is false for a group that is empty or below the minimum size: it is listed and not enforced.

    `lacks` says what an empty group is missing, if it has people elsewhere and so ought to be compared.
    """

    stratum: str
    name: str
    size: int
    weight: float
    counts: bool
    lacks: str = ""

    @property
    def title(self) -> str:
        return f"{self.name} ({self.stratum})" if self.stratum else self.name


@dataclass(frozen=True)
class Contrast:
    """Within one stratum, each of `groups` is compared with each of `references` but itself."""

    groups: tuple[int, ...]
    references: tuple[int, ...]

    @cached_property
    def pairs(self) -> Ints:
        """A row of groups over a row of their references."""
        pairs = np.array(np.meshgrid(self.groups, self.references, indexing="ij"), dtype=np.int64).reshape(2, -1)
        return pairs[:, pairs[0] != pairs[1]]


def pairs_of(contrasts: Iterable[Contrast]) -> Ints:
    return np.concatenate([np.empty((2, 0), dtype=np.int64), *(contrast.pairs for contrast in contrasts)], axis=1)


@dataclass(frozen=True)
class Layout:
    """What is known of each person's place, axis by axis: those of the strata, the label, and those of the groups.

    `codes` has each person's index in an axis's `names`, or -1. Without labels, their axis has one empty name.
    `reference` is the side that the others are compared with, or -1. Under expected labels, `label_shares` has each
    person's share of each label, which `weight` does not include.
    """

    codes: Ints
    names: list[list[str]]
    label_axis: int
    reference: int
    weight: Floats
    label_shares: Floats | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.names))

    @property
    def label_names(self) -> list[str]:
        return self.names[self.label_axis]


@dataclass(frozen=True)
class Census:
    """`place` is each person's index in `groups`, or a key of `LEFT_OUT`. A person is a decision atom.

    `row` is the atom's row in the decision's relation, or -1. `unmentioned` counts the people in groups about whom
    the `protected` formula's atoms have no row. `side` and `stratum` are what is known of the place of those in the
    `population`, whether or not they are counted, or -1. Each stratum has `side_count` groups.

    `entries` say, for the ledger, why anyone is left out or in doubt. `remarks` say what was done to cells and rows.
    """

    pattern: Pattern
    people: Bindings
    row: Ints
    place: Ints
    weight: Floats
    groups: tuple[Group, ...]
    contrasts: tuple[Contrast, ...]
    unmentioned: int
    population: Mask
    side: Ints
    stratum: Ints
    side_count: int
    # The pairs that a window should apply to, but of which one group `lacks` something.
    missing_pairs: tuple[tuple[int, int], ...]
    layout: Layout
    entries: tuple[Entry, ...]
    remarks: tuple[Remark, ...]
    # An audit judges what others decided. Any other census says what is to be enforced.
    is_audit: bool
    # Under expected labels a person counts partly as a positive and partly as a negative. So many are listed again.
    repeated: int = 0
    labels_filled_in: bool = False

    @cached_property
    def members(self) -> Ints:
        return np.flatnonzero(self.place >= 0)

    @property
    def is_weighted(self) -> bool:
        return self.pattern.weight is not None or self.pattern.unseen_label == EXPECTED

    @property
    def headcount(self) -> int:
        return len(self.place) - self.repeated

    @cached_property
    def titles(self) -> NDArray[np.object_]:
        """What each place is called. Those who are left out have negative places, which count from the end."""
        return objects([*(group.title for group in self.groups), *(LEFT_OUT[code] for code in sorted(LEFT_OUT))])

    @property
    def left_out(self) -> dict[str, int]:
        return {name: int(np.count_nonzero(self.place == code)) for code, name in LEFT_OUT.items()}

    @cached_property
    def enforced_contrasts(self) -> list[Contrast]:
        def counting(indices: tuple[int, ...]) -> tuple[int, ...]:
            return tuple(index for index in indices if self.groups[index].counts)

        contrasts = (Contrast(counting(each.groups), counting(each.references)) for each in self.contrasts)
        return [contrast for contrast in contrasts if contrast.pairs.size]

    @cached_property
    def compared(self) -> list[int]:
        """The groups that a window applies to."""
        return sorted({index for each in self.enforced_contrasts for index in each.groups + each.references})

    @property
    def pools_small_strata(self) -> bool:
        """In an audit strata excuse nobody: those in which a large enough group is too small are tested together."""
        return self.is_audit and bool(self.pattern.strata) and self.pattern.min_group_size > 1

    @cached_property
    def sizes_in_all(self) -> Ints:
        """For each group, how many have its side and its label in all strata together."""
        sizes = self.column("size").reshape(-1, len(self.layout.label_names) * self.side_count)
        return np.tile(sizes.sum(axis=0), len(sizes))

    @cached_property
    def pooled_pairs(self) -> Pairs:
        """The pairs that are tested together with their like in other strata, because a group in them is too small."""
        least = self.pattern.min_group_size
        present = (self.column("weight") > 0) & (self.sizes_in_all >= least) & self.pools_small_strata
        pairs = pairs_among(present.reshape(-1, len(self.layout.label_names), self.side_count), self.layout.reference)
        sizes = self.column("size")
        return pairs.take(np.minimum(sizes[pairs.group], sizes[pairs.reference]) < least)

    @cached_property
    def tested(self) -> list[int]:
        """The groups that are in some comparison, by themselves or in a pool."""
        return sorted({*self.compared, *self.pooled_pairs.group.tolist(), *self.pooled_pairs.reference.tolist()})

    def with_windows(self, windows: tuple[Window, ...]) -> "Census":
        return replace(self, pattern=replace(self.pattern, windows=windows))

    def sums(self, values: Floats | Mask) -> Floats:
        """Each group's weighted sum of its members' values."""
        members = self.members
        return totals(self.place[members], self.weight[members] * values[members], len(self.groups))

    def means(self, values: Floats | Mask) -> Floats:
        """Each group's weighted mean, or NaN for an empty one."""
        with np.errstate(invalid="ignore"):
            return self.sums(values) / np.array([group.weight for group in self.groups])

    def favourable(self, values: Any) -> Any:
        """How far each person gets the good outcome: an adverse one is good to be spared."""
        return values if not self.pattern.adverse else ~values if values.dtype == bool else 1 - values

    def rates(self, values: Floats | Mask) -> Floats:
        return self.means(self.favourable(values))

    @property
    def effective_sizes(self) -> Floats:
        """How many equally weighted people would tell as much as each group does (Kish)."""
        with np.errstate(invalid="ignore"):
            return self.column("weight") ** 2 / self.sums(self.weight)

    def exact_sums(self, chosen: Mask) -> NDArray[np.object_]:
        """Each group's weight among the chosen, as Python's integers in a unit that all weights are multiples of."""
        members = self.members[chosen[self.members]]
        if not self.is_weighted:
            return np.bincount(self.place[members], minlength=len(self.groups)).astype(object)
        # In two halves, each small enough for floating point to add exactly.
        halves = np.divmod(np.rint(self.weight[members] * WEIGHT_UNITS), 10**6)
        high, low = (
            totals(self.place[members], half, len(self.groups)).astype(np.int64).astype(object) for half in halves
        )
        return high * 10**6 + low

    def column(self, attribute: str) -> NDArray[Any]:
        """An attribute of every group."""
        values = [getattr(group, attribute) for group in self.groups]
        return objects(values) if isinstance(values[0], str) else np.array(values)


def values_of_people(census: Census, evidence: Evidence, values: Floats) -> Floats:
    """Each person's value, given the values of the targets."""
    return evidence.relations[census.pattern.decision.predicate].filled_in(values)[census.row]
