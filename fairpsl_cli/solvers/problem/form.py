"""What a backend solves, and what it returns."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from fairpsl_cli.core import tolerances
from fairpsl_cli.core.arrays import Floats, Ints, Mask, dot
from fairpsl_cli.core.threads import Made, at_once, in_order
from fairpsl_cli.kernels import layouts
from fairpsl_cli.solvers.problem.pieces import Pieces
from fairpsl_cli.solvers.problem.remote import Remote
from fairpsl_cli.solvers.problem.sparse import add_transposed, gathered, row_norms, rows_of, stacked, times, widened

LINEAR, SQUARED, INEQUALITY, EQUALITY = layouts.LINEAR, layouts.SQUARED, layouts.INEQUALITY, layouts.EQUALITY
ROWS_FOR_THREADS = 200_000


class Infeasible(Exception):
    """The hard rows cannot all hold."""


class Unsolved(Exception):
    """A backend stopped without an answer that it could prove."""


class RowsLost(Exception):
    """A worker was lost. Its rows are held again, but not their multipliers. `recent` is a point to go on from."""

    recent: "Point | None" = None


@dataclass(frozen=True)
class StandardForm:
    """Minimise `offset`, the pieces and the soft rows, subject to the hard rows. The rows are kept in blocks.

    A row is `a·x + constant`, and has a `kind` and a `weight`, which is 0 if it is hard. The `remote` rows are in none
    of the arrays. `multiplicity` says how many atoms each variable stands for, which is its weight in the tie-break,
    and is 0 for the helper of a window. `force_unit` is the smallest weight of a rule: forces are small or large
    against it. `lightest` is the smallest weight on each variable. `faintest` is the smallest weight of a ground rule
    with a strength, which can be below the unit.
    """

    pieces: Pieces
    blocks: tuple[csr_array, ...]
    constant: Floats
    kind: NDArray[np.int8]
    weight: Floats
    multiplicity: Floats
    force_unit: float = 1.0
    offset: float = 0.0
    lightest: Floats | None = None
    remote: Remote | None = None
    faintest: float = math.inf

    @property
    def size(self) -> int:
        return len(self.multiplicity)

    @property
    def has_rows(self) -> bool:
        return len(self.constant) > 0 or self.remote is not None

    @property
    def entries(self) -> int:
        return sum(len(block.data) for block in self.blocks)

    @property
    def spans(self) -> list[tuple[csr_array, slice]]:
        """Each block, with the place of its rows."""
        ends = accumulate(block.shape[0] for block in self.blocks)
        return [(block, slice(end - block.shape[0], end)) for block, end in zip(self.blocks, ends, strict=True)]

    @property
    def is_large(self) -> bool:
        """Whether a pass over the rows takes far longer than starting threads."""
        return len(self.constant) >= ROWS_FOR_THREADS

    def by_block(self, work: Callable[["StandardForm", slice], Made]) -> list[Made]:
        """Calls `work` with each block, as a problem of its own, and with the place of its rows. Returns the results.

        What is computed for every row is then never large, and the blocks of a large problem use all cores.
        """

        def of_span(span: tuple[csr_array, slice]) -> Made:
            block, rows = span
            return work(self._with_rows((block,), rows), rows)

        return list(in_order(of_span, self.spans, self.is_large))

    def _with_rows(self, blocks: tuple[csr_array, ...], rows: Ints | slice) -> "StandardForm":
        """The problem with only some `rows`, whose coefficients are these `blocks`."""
        return replace(
            self, blocks=blocks, constant=self.constant[rows], kind=self.kind[rows], weight=self.weight[rows]
        )

    @cached_property
    def matrix(self) -> csr_array:
        """All the rows as floats, which takes room."""
        return stacked(self.blocks, self.size).astype(np.float64, copy=False)

    @cached_property
    def norms(self) -> Floats:
        """Each row's sum of absolute coefficients."""
        return _end_to_end([row_norms(block) for block in self.blocks])

    @property
    def lengths(self) -> Ints:
        """Each row's number of entries."""
        return np.concatenate([np.empty(0, np.int32), *(np.diff(block.indptr) for block in self.blocks)])

    @property
    def is_long(self) -> Mask:
        """The rows that are about a whole group, as a window's are."""
        return self.lengths >= layouts.LONG_ROW

    @property
    def is_quadratic(self) -> bool:
        return bool((self.kind == SQUARED).any() or self.pieces.curvature.any())

    @property
    def is_smooth(self) -> bool:
        """Whether some costs are squared, and no row's is linear."""
        return self.is_quadratic and not (self.kind == LINEAR).any()

    @property
    def weakest_hold(self) -> float:
        """The smallest weight that may be all that holds some variables in place."""
        own_weight = float(self.pieces.curvature.min(initial=math.inf)) / 2
        return max(min(self.force_unit, self.faintest), own_weight)

    @cached_property
    def hard(self) -> Mask:
        return self.kind >= INEQUALITY

    @property
    def dual_range(self) -> tuple[Floats, Floats]:
        """The least and the most that each row's multiplier can be."""
        least = np.where(self.kind == EQUALITY, -np.inf, 0.0)
        most = np.where(self.kind == LINEAR, self.weight, np.inf)
        return least, most

    def times(self, x: Floats, magnitudes: bool = False) -> Floats:
        """A·x. With `magnitudes`, the coefficients lose their signs."""
        return _end_to_end([times(block, x, magnitudes) for block in self.blocks])

    def residuals(self, x: Floats) -> Floats:
        residual = self.times(x)
        residual += self.constant
        return residual

    def forces(self, y: Floats, magnitudes: bool = False) -> Floats:
        """Aᵀ·y: the force that these multipliers put on each variable."""

        def of_spans(spans: list[tuple[csr_array, slice]]) -> Floats:
            total = np.zeros(self.size)
            for block, rows in spans:
                add_transposed(total, y[rows], block, magnitudes)
            return total

        spans = self.spans
        if not self.is_large:
            return of_spans(spans)
        # The halves do not depend on the number of cores, so neither does the rounding.
        middle = sum(rows.start + rows.stop < len(y) for _, rows in spans)
        total, rest = at_once(lambda: of_spans(spans[:middle]), lambda: of_spans(spans[middle:]))
        total += rest
        return total

    def rows_with(self, variables: Mask) -> Mask:
        """The rows that have any of these variables."""
        return self.times(variables.astype(np.float64), magnitudes=True) > 0

    def variables_in(self, rows: Mask) -> Mask:
        """The variables that are in any of these rows."""
        return self.forces(rows.astype(np.float64), magnitudes=True) > 0

    def soft_cost(self, residuals: Floats) -> float:
        """The weighted rows' total cost at these residuals."""
        broken = np.flatnonzero(residuals > 0)
        distance = residuals[broken]
        return dot(self.weight[broken] * distance, np.where(self.kind[broken] == SQUARED, distance, 1.0))

    def restricted(self, keep: Mask) -> "StandardForm":
        """The problem with only the rows to `keep`."""
        if keep.all():
            return self

        def kept_rows(part: StandardForm, rows: slice) -> csr_array | None:
            [block] = part.blocks
            return rows_of(block, keep[rows]) if keep[rows].any() else None

        blocks = gathered(block for block in self.by_block(kept_rows) if block is not None)
        return self._with_rows(blocks, np.flatnonzero(keep))

    def constrained(self, matrix: csr_array, constant: Floats) -> "StandardForm":
        """The problem with further inequalities. Their columns past its own become helper variables."""
        width = matrix.shape[1]
        helpers = width - self.size
        return replace(
            self._with_helpers(helpers) if helpers else self,
            blocks=(*(widened(block, width) for block in self.blocks), matrix),
            constant=np.concatenate([self.constant, constant]),
            kind=np.concatenate([self.kind, np.full(len(constant), INEQUALITY, dtype=np.int8)]),
            weight=np.concatenate([self.weight, np.zeros(len(constant))]),
        )

    def _with_helpers(self, count: int) -> "StandardForm":
        return replace(
            self,
            pieces=self.pieces.followed_by(Pieces.free(np.zeros(count), np.ones(count))),
            multiplicity=np.concatenate([self.multiplicity, np.zeros(count)]),
            lightest=None if self.lightest is None else np.append(self.lightest, np.full(count, np.inf)),
        )


def _end_to_end(parts: list[Floats]) -> Floats:
    """The arrays as one, with no copy of a single one."""
    return parts[0] if len(parts) == 1 else np.concatenate([np.empty(0), *parts])


@dataclass(frozen=True)
class Point:
    """Values for the variables, and a multiplier for each row. `balance` is where the native solver left its own."""

    x: Floats
    y: Floats
    balance: float | None = None

    def with_idle_rows(self, start: int, end: int) -> "Point":
        """The point for a problem with new rows from `start` up to `end`, whose multipliers are 0."""
        return replace(self, y=np.insert(self.y, start, np.zeros(end - start)))


@dataclass(frozen=True)
class Goal:
    """When to stop: at a relative optimality gap, once one proximal step moves no variable by more than `error`.

    The optimality gap is relative to the objective, or to the `floor` if that is more. Once a point passes the test of
    each value, the native solver gives up a lower `error` if so much work as `patience` brings no tenfold gain. With no
    proven point, it gives up after `most_work`. Work is counted in visits to the matrix's entries.
    """

    tolerance: float
    error: float = math.inf
    floor: float = 1.0
    patience: float = math.inf
    most_work: float = math.inf

    @property
    def is_hurried(self) -> bool:
        return self.patience < math.inf

    @property
    def exact(self) -> bool:
        """Whether the point will be near enough to the optimum to tell ties from slopes."""
        return self.error <= tolerances.POLISHED
