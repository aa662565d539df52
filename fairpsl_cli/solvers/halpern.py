"""Restarted, reflected Halpern PDHG on a fixed set of rows, with diagonal step sizes."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from fairpsl_cli.core.arrays import Floats, dot
from fairpsl_cli.solvers.form import EQUALITY, SQUARED, Point, StandardForm
from fairpsl_cli.solvers.program import absolute

_BLOCK_ENTRIES = 4096
# Restart when the error has fallen to the first share, or to the second and is rising again, or when this
# stretch is the third share of all steps so far.
_SUFFICIENT, _NECESSARY, _ARTIFICIAL = 0.4, 0.8, 0.2
_BALANCE_RANGE = 1e7


def _row_weights(form: StandardForm, magnitudes: csr_array) -> Floats:
    """The size that each multiplier is likely to have: a soft row's weight, or the forces that a hard row opposes.

    Scaling by it is what keeps dense fairness rows, and weights of very different size, from slowing the rest.
    """
    weights = np.where(form.hard, 0.0, form.weight)
    # The second pass reaches rows whose variables feel only other hard rows, such as the helpers of a window.
    for _ in range(2 if form.hard.any() else 0):
        forces = weights @ magnitudes + form.pieces.steepest
        rows = np.flatnonzero(weights == 0)
        part = magnitudes[rows]
        pattern = csr_array((np.ones(part.nnz), part.indices, part.indptr), shape=part.shape)
        weights[rows] = (pattern @ forces) / np.maximum(part @ (forces > 0), 1e-300)
    return np.where(weights > 0, weights, form.force_unit * np.diff(magnitudes.indptr) / (form.norms + 1e-300) + 1e-300)


def _in_blocks(matrix: Any) -> tuple[Any, ...]:
    """The matrix's arrays, after the bounds of blocks that take about equal work."""
    work = matrix.indptr + 2 * np.arange(len(matrix.indptr))
    bounds = np.append(np.searchsorted(work, np.arange(0, work[-1], _BLOCK_ENTRIES)), len(work) - 1)
    indices = (np.asarray(each, dtype=np.int32).view(np.uint32) for each in (bounds, matrix.indptr, matrix.indices))
    return (*indices, np.ascontiguousarray(matrix.data))


class Halpern:
    """`balance` trades the size of the primal steps against the dual ones, and adapts at each restart."""

    def __init__(self, form: StandardForm, start: Point, balance: float) -> None:
        self.form, self.balance = form, balance
        magnitudes = absolute(form.matrix)
        weights = _row_weights(form, magnitudes)
        self._dual_step = 0.998 * weights / np.maximum(form.norms, 1e-9)
        self._stiffness = weights @ magnitudes + 1e-3 * form.force_unit
        self._softness = np.divide(0.5, form.weight, out=np.zeros(len(weights)), where=form.kind == SQUARED)
        # The iterate, its anchor, the latest PDHG point, and that point reflected (primal) or its move (dual).
        self._primal = tuple(start.x.copy() for _ in range(4))
        self._dual = tuple(start.y.copy() for _ in range(4))
        self._since_restart, self._first_error, self._last_error = 0, 0.0, 0.0

    @cached_property
    def _kernel_arguments(self) -> tuple[Any, ...]:
        form, pieces = self.form, self.form.pieces
        limit = np.where(form.kind == EQUALITY, -1.0, form.dual_range[1])
        first = pieces.first.astype(np.uint32)
        return (
            _in_blocks(form.matrix),
            _in_blocks(form.matrix.tocsc()),
            (form.constant, self._dual_step, self._softness, limit),
            (first, first[:-1].copy()),
            (self._stiffness, pieces.left, pieces.right, pieces.slope, pieces.curvature),
            self._primal,
            self._dual,
        )

    def _step_in_numpy(self, steps: int) -> None:
        """The same steps as the compiled kernel takes, for a job that ends before the kernel would have loaded."""
        form, transposed = self.form, self.form.matrix.T
        (x, x_anchor, x_next, x_reflected), (y, y_anchor, y_next, y_move) = self._primal, self._dual
        rate = self._dual_step * self.balance
        damping = 1 + rate * self._softness
        nearest = form.pieces.proximal(self._stiffness * self.balance)
        for step in range(self._since_restart, self._since_restart + steps):
            x_next[:] = nearest(transposed @ y, x)
            x_reflected[:] = 2 * x_next - x
            x[:] = x_reflected + (x_anchor - x_reflected) / (step + 2)
            np.clip(
                (y + rate * (form.matrix @ x_reflected + form.constant)) / damping,
                *form.dual_range,
                out=y_next,
            )
            np.subtract(y_next, y, out=y_move)
            y += 2 * y_move
            y += (y_anchor - y) / (step + 2)

    @property
    def point(self) -> Point:
        return Point(self._primal[2], self._dual[2])

    @property
    def dual_directions(self) -> list[Floats]:
        """Where the multipliers are heading. If the problem is infeasible, these tend to a proof of it."""
        return [self._dual[3], self._dual[2] - self._dual[1]]

    def advance(self, steps: int, total_steps: int, kernel: Callable[..., None] | None) -> bool:
        """Takes some steps, and says whether it then restarted."""
        if not self._since_restart:
            self._first_error = self._last_error = self._run(1, kernel)
        error = self._run(steps, kernel)
        restart = (
            error <= _SUFFICIENT * self._first_error
            or self._last_error < error <= _NECESSARY * self._first_error
            or self._since_restart >= _ARTIFICIAL * total_steps
        )
        self._last_error = error
        if restart:
            self._restart()
        return restart

    def _run(self, steps: int, kernel: Callable[..., None] | None) -> float:
        """Returns the length of the last step, in the norm in which PDHG contracts."""
        if kernel:
            kernel(self._since_restart, steps, self.balance, *self._kernel_arguments)
        else:
            self._step_in_numpy(steps)
        self._since_restart += steps
        dx, dy = self._primal[3] - self._primal[2], self._dual[3]
        primal, dual = self._lengths(dx, dy)
        return math.sqrt(max(primal * self.balance + dual / self.balance - 2 * dot(dy, self.form.matrix @ dx), 0))

    def _lengths(self, dx: Floats, dy: Floats) -> tuple[float, float]:
        return dot(dx * self._stiffness, dx), dot(dy / self._dual_step, dy)

    def _restart(self) -> None:
        primal, dual = self._lengths(self._primal[2] - self._primal[1], self._dual[2] - self._dual[1])
        if primal > 0 or dual > 0:
            wanted = math.sqrt((dual + 1e-300) / (primal + 1e-300)) if primal > 1e-200 else math.inf
            change = math.sqrt(min(max(wanted / self.balance, 0.01), 100))
            self.balance = min(max(self.balance * change, 1 / _BALANCE_RANGE), _BALANCE_RANGE)
        for current, anchor, latest, _ in (self._primal, self._dual):
            current[:] = anchor[:] = latest
        self._since_restart = 0
