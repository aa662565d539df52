"""Restarted, reflected Halpern PDHG on a fixed set of rows, with diagonal step sizes."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from fairpsl_cli.arrays import Floats, dot
from fairpsl_cli.program import absolute
from fairpsl_cli.solvers.problem import EQUALITY, SQUARED, Point, Problem

_BLOCK_ENTRIES = 4096
# Restart when the error has fallen to the first share, or to the second and is rising again, or when this
# stretch is the third share of all steps so far.
_SUFFICIENT, _NECESSARY, _ARTIFICIAL = 0.2, 0.8, 0.36
_BALANCE_RANGE = 1e7


def _row_weights(problem: Problem, magnitudes: csr_array) -> Floats:
    """The size that each multiplier is likely to have: a soft row's weight, or the forces that a hard row opposes.

    Scaling by it is what keeps dense fairness rows, and weights of very different size, from slowing the rest.
    """
    weights = np.where(problem.hard, 0.0, problem.weight)
    # The second pass reaches rows whose variables feel only other hard rows, such as the helpers of a window.
    for _ in range(2 if problem.hard.any() else 0):
        forces = weights @ magnitudes + problem.pieces.steepest
        rows = np.flatnonzero(weights == 0)
        part = magnitudes[rows]
        pattern = csr_array((np.ones(part.nnz), part.indices, part.indptr), shape=part.shape)
        weights[rows] = (pattern @ forces) / np.maximum(part @ (forces > 0), 1e-300)
    return np.where(weights > 0, weights, problem.force_unit * np.diff(magnitudes.indptr) / (problem.norms + 1e-300) + 1e-300)


def _in_blocks(matrix: Any) -> tuple[Any, ...]:
    """The matrix's arrays, after the bounds of blocks that take about equal work."""
    work = matrix.indptr + 2 * np.arange(len(matrix.indptr))
    bounds = np.append(np.searchsorted(work, np.arange(0, work[-1], _BLOCK_ENTRIES)), len(work) - 1)
    indices = (np.asarray(each, dtype=np.int32).view(np.uint32) for each in (bounds, matrix.indptr, matrix.indices))
    return (*indices, np.ascontiguousarray(matrix.data))


class Halpern:
    """`balance` trades the size of the primal steps against the dual ones, and adapts at each restart."""

    def __init__(self, problem: Problem, start: Point, balance: float, kernel: Callable[..., None]) -> None:
        self.problem, self.balance, self._kernel = problem, balance, kernel
        matrix, pieces = problem.matrix, problem.pieces
        magnitudes = absolute(matrix)
        weights = _row_weights(problem, magnitudes)
        self._dual_step = 0.998 * weights / np.maximum(problem.norms, 1e-9)
        self._stiffness = weights @ magnitudes + 1e-3 * problem.force_unit
        softness = np.divide(0.5, problem.weight, out=np.zeros(len(weights)), where=problem.kind == SQUARED)
        limit = np.where(problem.kind == EQUALITY, -1.0, problem.dual_range[1])
        first = pieces.first.astype(np.uint32)
        self._fixed = (
            _in_blocks(matrix),
            _in_blocks(matrix.tocsc()),
            (problem.constant, self._dual_step, softness, limit),
            (first, first[:-1].copy()),
            (self._stiffness, pieces.left, pieces.right, pieces.slope, pieces.curvature),
        )
        self._primal = tuple(start.x.copy() for _ in range(4))
        self._dual = tuple(start.y.copy() for _ in range(4))
        self._since_restart, self._first_error, self._last_error = 0, 0.0, 0.0

    @property
    def point(self) -> Point:
        return Point(self._primal[2], self._dual[2])

    @property
    def dual_directions(self) -> list[Floats]:
        """Where the multipliers are heading. If the problem is infeasible, these tend to a proof of it."""
        return [self._dual[3], self._dual[2] - self._dual[1]]

    def advance(self, steps: int, total_steps: int) -> bool:
        """Takes some steps, and says whether it then restarted."""
        if not self._since_restart:
            self._first_error = self._last_error = self._run(1)
        error = self._run(steps)
        restart = (
            error <= _SUFFICIENT * self._first_error
            or self._last_error < error <= _NECESSARY * self._first_error
            or self._since_restart >= _ARTIFICIAL * total_steps
        )
        self._last_error = error
        if restart:
            self._restart()
        return restart

    def _run(self, steps: int) -> float:
        """Returns the length of the last step, in the norm in which PDHG contracts."""
        self._kernel(self._since_restart, steps, self.balance, *self._fixed, self._primal, self._dual)
        self._since_restart += steps
        dx, dy = self._primal[3] - self._primal[2], self._dual[3]
        primal, dual = self._lengths(dx, dy)
        return math.sqrt(max(primal * self.balance + dual / self.balance - 2 * dot(dy, self.problem.matrix @ dx), 0))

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
