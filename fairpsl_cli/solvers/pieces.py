"""The cost of each variable alone: a convex, piecewise quadratic function folded from its one-unknown rows."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fairpsl_cli.arrays import Floats, Ints, run_starts, totals


@dataclass(frozen=True)
class Hinges:
    """Costs `weight · max(0, coefficient · x + constant)^p` on single variables."""

    variable: Ints
    coefficient: Floats
    constant: Floats
    weight: float
    squared: bool


@dataclass(frozen=True)
class Pieces:
    """Variable j owns the pieces `first[j]` up to `first[j + 1]`, which tile its bounds from left to right.

    On a piece the cost is `offset + slope · x + curvature · x² / 2`.
    """

    first: Ints
    left: Floats
    right: Floats
    offset: Floats
    slope: Floats
    curvature: Floats

    @staticmethod
    def single(lower: Floats, upper: Floats, offset: Floats, slope: Floats, curvature: Floats) -> "Pieces":
        return Pieces(np.arange(len(lower) + 1), lower, upper, offset, slope, curvature)

    @staticmethod
    def free(lower: Floats, upper: Floats) -> "Pieces":
        return Pieces.single(lower, upper, *np.zeros((3, len(lower))))

    @cached_property
    def lower(self) -> Floats:
        return self.left[self.first[:-1]]

    @cached_property
    def upper(self) -> Floats:
        return self.right[self.first[1:] - 1]

    @cached_property
    def owner(self) -> Ints:
        return np.repeat(np.arange(len(self.first) - 1), np.diff(self.first))

    @cached_property
    def steepest(self) -> Floats:
        """The greatest force that each variable's own cost can exert."""
        ends = ((self.first[:-1], self.lower), (self.first[1:] - 1, self.upper))
        return np.maximum(*(np.abs(self.slope[piece] + self.curvature[piece] * x) for piece, x in ends))

    def followed_by(self, other: "Pieces") -> "Pieces":
        fields = ("left", "right", "offset", "slope", "curvature")
        first = np.concatenate([self.first, other.first[1:] + self.first[-1]])
        return Pieces(first, *(np.concatenate([getattr(self, name), getattr(other, name)]) for name in fields))

    def tilted(self, force: Floats) -> "Pieces":
        """With `force · x` added."""
        return replace(self, slope=self.slope + force[self.owner])

    def cost(self, x: Floats) -> float:
        return self._cost(self._search(self.right, x), x)

    def minimum(self, force: Floats) -> float:
        """The least value of the cost plus `force · x`."""
        piece = self._search(self._slope_at_right, -force)
        x = self._settle(piece, force, 0.0)
        return self._cost(piece, x) + float((force * x).sum())

    def nearest(self, force: Floats, centre: Floats, stiffness: float) -> Floats:
        """Where the cost plus `force · x` plus `stiffness · (x - centre)² / 2` is least."""
        pull = force - stiffness * centre
        return self._settle(self._search(self._slope_at_right + stiffness * self.right, -pull), pull, stiffness)

    @cached_property
    def _slope_at_right(self) -> Floats:
        return self.slope + self.curvature * self.right

    @cached_property
    def _split(self) -> Ints:
        return np.flatnonzero(np.diff(self.first) > 1)

    def _search(self, rising: Floats, wanted: Floats) -> Ints:
        """For every variable at once, bisects for its first piece at which `rising` reaches `wanted`."""
        piece, among = self.first[:-1].copy(), self._split
        low, high, wanted = piece[among], self.first[among + 1] - 1, wanted[among]
        for _ in range(int((high - low).max(initial=0)).bit_length()):
            middle = (low + high) >> 1
            reached = rising[middle] >= wanted
            high = np.where(reached, middle, high)
            low = np.where(reached, low, np.minimum(middle + 1, high))
        piece[among] = low
        return piece

    def _settle(self, piece: Ints, force: Floats, stiffness: float) -> Floats:
        slope, curvature = self.slope[piece] + force, self.curvature[piece] + stiffness
        with np.errstate(over="ignore"):
            return np.clip(-slope / np.maximum(curvature, 1e-300), self.left[piece], self.right[piece])

    def _cost(self, piece: Ints, x: Floats) -> float:
        return float((self.offset[piece] + x * (self.slope[piece] + 0.5 * x * self.curvature[piece])).sum())


def fold(hinges: list[Hinges], lower: Floats, upper: Floats) -> Pieces:
    """A hinge's polynomial starts or stops at its kink, so the pieces are running sums of those changes."""
    size = len(lower)
    initial = np.zeros((3, size))
    keys, kinks, changes = [np.arange(size, dtype=np.float64)], [lower], [initial]
    for each in hinges:
        a, c, variable = each.coefficient, each.constant, each.variable
        kink = -c / a
        if each.squared:
            polynomial = np.array([c * c, 2 * a * c, 2 * a * a]) * each.weight
        else:
            polynomial = np.array([c, a, np.zeros(len(a))]) * each.weight
        after_start = kink > lower[variable]
        starts_active = np.flatnonzero(after_start == (a < 0))
        for total, part in zip(initial, polynomial, strict=True):
            total += totals(variable[starts_active], part[starts_active], size)
        inside = np.flatnonzero(after_start & (kink < upper[variable]))
        # One number orders by variable and then by kink. It merges kinks closer than about 1e-9.
        keys.append(variable[inside] + 0.25 + 0.5 * kink[inside])
        kinks.append(kink[inside])
        changes.append(polynomial[:, inside] * np.sign(a[inside]))
    key = np.concatenate(keys)
    order = np.argsort(key)
    key = key[order]
    starts = np.flatnonzero(run_starts(key))
    owner = key[starts].astype(np.int64)
    first = np.append(np.flatnonzero(run_starts(owner)), len(starts))
    left = np.concatenate(kinks)[order[starts]]
    right = np.append(left[1:], 0.0)[: len(left)]
    right[first[1:] - 1] = upper
    if not size:
        return Pieces.free(lower, upper)
    merged = (np.add.reduceat(np.concatenate([each[power] for each in changes])[order], starts) for power in range(3))
    offset, slope, curvature = (_running_sums(change, first, owner) for change in merged)
    return Pieces(first, left, right, offset, slope, np.maximum(curvature, 0))


def _running_sums(change: Floats, first: Ints, owner: Ints) -> Floats:
    """Cumulative sums that restart at each variable. Cancelling each total keeps rounding errors local."""
    opening = change[first[:-1]]
    change[first[1:-1]] -= np.add.reduceat(change, first[:-1])[:-1]
    running = np.cumsum(change)
    return running + (opening - running[first[:-1]])[owner]
