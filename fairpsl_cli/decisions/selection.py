"""Choosing units for the greatest gain under linear rows, by counts.

Units with the same coefficients in every row are interchangeable, so only the number taken from each such class
is an unknown. Taking the best first makes a class's gain a concave function of that number, which is bounded by
its own segments. Only the segments near the answer are ever given to the solver.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array, hstack, vstack

from fairpsl_cli.core.arrays import Floats, Ints, Mask, run_starts
from fairpsl_cli.core.journal import Journal
from fairpsl_cli.solvers.cvxpy_backend import minimise_linear
from fairpsl_cli.solvers.form import widened
from fairpsl_cli.solvers.program import Constraints

_FIRST_SEGMENTS = 32
_NEAR = np.unique(np.concatenate([np.arange(9), np.round(1.5 ** np.arange(45))]).astype(np.int64))
# With this many classes, as under weights or hard rules, proving the last digit can take hours.
_MANY_CLASSES, _GAP_WITH_MANY = 40, 1e-4


@dataclass(frozen=True)
class Choice:
    """The first `count` variables are units, 0 or 1. The rest are continuous."""

    count: int
    lower: Floats
    upper: Floats
    rows: Constraints

    def fixing(self, fixed: Mask, chosen: Mask) -> "Choice":
        lower, upper = self.lower.copy(), self.upper.copy()
        lower[: self.count][fixed] = upper[: self.count][fixed] = chosen[fixed]
        return replace(self, lower=lower, upper=upper)


class Classes:
    def __init__(self, choice: Choice, journal: Journal) -> None:
        self._choice, self._journal = choice, journal
        count, matrix = choice.count, choice.rows.matrix
        self._free = np.flatnonzero(choice.lower[:count] < choice.upper[:count])
        probes = np.random.default_rng(0).random((2, matrix.shape[0])) + 1
        first, second = ((probe @ matrix)[self._free] for probe in probes)
        order = np.lexsort((second, first))
        starts = run_starts(first[order]) | run_starts(second[order])
        self.of_free = np.empty(len(order), dtype=np.int64)
        self.of_free[order] = np.cumsum(starts) - 1
        self._sizes = np.bincount(self.of_free)
        self._matrix = matrix[:, np.concatenate([self._free[order[starts]], np.arange(count, matrix.shape[1])])]
        taken = np.concatenate([choice.lower[:count], np.zeros(matrix.shape[1] - count)])
        self._constant = choice.rows.constant + matrix @ taken

    @property
    def of_unit(self) -> Ints:
        """Each unit's class, or -1 if it is fixed."""
        classes = np.full(self._choice.count, -1)
        classes[self._free] = self.of_free
        return classes

    def _minimise(self, cost: Floats, cuts: Constraints | None = None) -> Floats:
        """Over the counts, the continuous variables, and one free variable for each further entry of `cost`."""
        choice, classes = self._choice, len(self._sizes)
        unbounded = np.full(len(cost) - self._matrix.shape[1], np.inf)
        lower = np.concatenate([np.zeros(classes), choice.lower[choice.count :], -unbounded])
        upper = np.concatenate([self._sizes, choice.upper[choice.count :], unbounded])
        matrix, constant = widened(self._matrix, len(cost)), self._constant
        if cuts:
            matrix, constant = vstack([matrix, cuts.matrix], format="csr"), np.concatenate([constant, cuts.constant])
        gap = _GAP_WITH_MANY if classes > _MANY_CLASSES else 0.0
        return minimise_linear(
            cost, matrix, constant, (lower, upper), self._journal, np.arange(len(cost)) < classes, gap
        ).x

    def least(self, cost: Floats) -> Floats:
        """The continuous variables, where a cost on them alone is least. Raises `Infeasible` if there is no choice."""
        return self._minimise(np.concatenate([np.zeros(len(self._sizes)), cost]))[len(self._sizes) :]

    def best(self, gains: Floats) -> Mask:
        """The choice with the greatest total gain. Raises `Infeasible` if there is none."""
        order = np.lexsort((-gains[self._free], self.of_free))
        owner, gain = self.of_free[order], gains[self._free][order]
        class_starts = np.cumsum(self._sizes) - self._sizes
        counts = self._best_counts(_Curves(owner, gain, self._sizes))
        chosen = self._choice.lower[: self._choice.count] > 0
        chosen[self._free[order[np.arange(len(order)) - class_starts[owner] < counts[owner]]]] = True
        return chosen

    def _best_counts(self, curves: "_Curves") -> Ints:
        """Solves with a few segments of each curve, and adds those near the answer until it rests on known ones."""
        classes, width = len(self._sizes), self._matrix.shape[1]
        cost = np.concatenate([curves.straight_costs, np.zeros(width - classes), -np.ones(len(curves.curved))])
        used = curves.spread_evenly()
        while True:
            counts = self._minimise(cost, curves.as_cuts(used, width))[:classes].astype(np.int64)
            if used[reached := curves.segments_at(counts)].all():
                return counts
            used[curves.around(reached)] = True


class _Curves:
    """Each class's gain as a function of its count. The units come by class, and the best first."""

    def __init__(self, owner: Ints, gain: Floats, sizes: Ints) -> None:
        self._class_starts = np.cumsum(sizes) - sizes
        opens = run_starts(owner) | run_starts(gain)
        self._segment_of, starts = np.cumsum(opens) - 1, np.flatnonzero(opens)
        self._owners, self._slopes = owner[starts], gain[starts]
        before, class_start = np.cumsum(gain) - gain, self._class_starts[self._owners]
        self._intercepts = before[starts] - before[class_start] - self._slopes * (starts - class_start)
        is_curved = np.bincount(self._owners, minlength=len(sizes)) > 1
        self.curved = np.flatnonzero(is_curved)
        self.straight_costs = np.where(is_curved, 0, -gain[self._class_starts])
        self._first, self._last = self.segments_at(np.ones_like(sizes)), self.segments_at(sizes)

    def segments_at(self, counts: Ints) -> Ints:
        return self._segment_of[(self._class_starts + np.maximum(counts - 1, 0))[self.curved]]

    def spread_evenly(self) -> Mask:
        used = np.zeros(len(self._slopes), dtype=bool)
        used[np.round(np.linspace(self._first, self._last, _FIRST_SEGMENTS)).astype(np.int64)] = True
        return used

    def around(self, segments: Ints) -> Ints:
        return np.clip(segments + np.concatenate([_NEAR, -_NEAR])[:, None], self._first, self._last)

    def as_cuts(self, used: Mask, width: int) -> Constraints:
        """For each segment: a curved class's gain, a variable past the first `width`, is below the segment's line."""
        cuts, rows = np.flatnonzero(used), np.arange(np.count_nonzero(used))
        owners = self._owners[cuts]
        on_counts = csr_array((-self._slopes[cuts], (rows, owners)), shape=(len(cuts), width))
        on_gains = csr_array(
            (np.ones(len(cuts)), (rows, np.searchsorted(self.curved, owners))), shape=(len(cuts), len(self.curved))
        )
        return Constraints(hstack([on_counts, on_gains], format="csr"), -self._intercepts[cuts])
