"""What a backend solves, and what it returns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, vstack

from fairpsl_cli.core.arrays import Floats, Mask, dot
from fairpsl_cli.solvers.pieces import Pieces
from fairpsl_cli.solvers.program import row_norms

LINEAR, SQUARED, INEQUALITY, EQUALITY = range(4)


class Infeasible(Exception):
    """The hard rows cannot all hold."""


class Unsolved(Exception):
    """A backend stopped without an answer that it could prove."""


def stacked(matrices: Sequence[csr_array], width: int) -> csr_array:
    if len(matrices) == 1:
        return matrices[0]
    return vstack(matrices, format="csr") if matrices else csr_array((0, width))


def widened(matrix: csr_array, width: int) -> csr_array:
    return csr_array((matrix.data, matrix.indices, matrix.indptr), shape=(matrix.shape[0], width))


@dataclass(frozen=True)
class StandardForm:
    """Minimise `offset`, the pieces and the soft rows, subject to the hard rows. The rows are kept in blocks.

    `multiplicity` says how many atoms each variable stands for, which is its weight in the tie-break.
    `force_unit` is the smallest weight of a rule: forces are small or large against it.
    """

    pieces: Pieces
    blocks: tuple[csr_array, ...]
    constant: Floats
    kind: NDArray[np.int8]
    weight: Floats
    multiplicity: Floats
    force_unit: float = 1.0
    offset: float = 0.0

    @property
    def size(self) -> int:
        return len(self.multiplicity)

    @cached_property
    def matrix(self) -> csr_array:
        return stacked(self.blocks, self.size)

    @cached_property
    def norms(self) -> Floats:
        return row_norms(self.matrix)

    @cached_property
    def hard(self) -> Mask:
        return self.kind >= INEQUALITY

    @cached_property
    def dual_range(self) -> tuple[Floats, Floats]:
        return np.where(self.kind == EQUALITY, -np.inf, 0.0), np.where(self.kind == LINEAR, self.weight, np.inf)

    def residuals(self, x: Floats) -> Floats:
        residual = np.concatenate([np.empty(0), *(block @ x for block in self.blocks)])
        residual += self.constant
        return residual

    def soft_cost(self, residuals: Floats) -> float:
        broken = np.flatnonzero(residuals > 0)
        distance = residuals[broken]
        return dot(self.weight[broken] * distance, np.where(self.kind[broken] == SQUARED, distance, 1.0))

    def restricted(self, keep: Mask) -> "StandardForm":
        """With only some rows, in one block."""
        if keep.all() and len(self.blocks) == 1:
            return self
        ends = np.cumsum([block.shape[0] for block in self.blocks], dtype=np.int64)
        parts = [block[keep[end - block.shape[0] : end]] for block, end in zip(self.blocks, ends, strict=True)]
        rows = np.flatnonzero(keep)
        matrix = stacked(parts, self.size)
        return replace(
            self, blocks=(matrix,), constant=self.constant[rows], kind=self.kind[rows], weight=self.weight[rows]
        )

    def constrained(self, matrix: csr_array, constant: Floats) -> "StandardForm":
        """With further inequalities, and the helper variables that they add."""
        width, helpers = matrix.shape[1], matrix.shape[1] - self.size
        pieces = self.pieces.followed_by(Pieces.free(np.zeros(helpers), np.ones(helpers))) if helpers else self.pieces
        return replace(
            self,
            pieces=pieces,
            blocks=(*(widened(block, width) for block in self.blocks), matrix),
            constant=np.concatenate([self.constant, constant]),
            kind=np.concatenate([self.kind, np.full(len(constant), INEQUALITY, dtype=np.int8)]),
            weight=np.concatenate([self.weight, np.zeros(len(constant))]),
            multiplicity=np.concatenate([self.multiplicity, np.zeros(helpers)]),
        )


@dataclass(frozen=True)
class Point:
    """Values for the variables, and a multiplier for each row."""

    x: Floats
    y: Floats


@dataclass(frozen=True)
class Goal:
    """When to stop: at a relative gap, and if `exact`, close enough to the optimum to tell ties from slopes.

    With `may_skip_kernel`, the native solver loads its compiled kernel only once the job proves long enough.
    """

    tolerance: float
    exact: bool
    may_skip_kernel: bool = False
