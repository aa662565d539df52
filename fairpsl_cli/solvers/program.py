"""The one numeric form: sparse rows `a·x + c` over the targets, in blocks that each belong to one rule."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array

from fairpsl_cli.core import tolerances
from fairpsl_cli.core.arrays import Floats, Mask, dot


def row_norms(matrix: csr_array) -> Floats:
    """Each row's sum of absolute coefficients."""
    return absolute(matrix) @ np.ones(matrix.shape[1])


def absolute(matrix: csr_array) -> csr_array:
    return csr_array((np.abs(matrix.data), matrix.indices, matrix.indptr), shape=matrix.shape)


def normalised(matrix: csr_array, constant: Floats) -> tuple[csr_array, Floats, Floats]:
    """The rows with their largest coefficient from 1 to 2, and what each was divided by.

    No tolerance then depends on how a hard rule was scaled. Dividing by a power of two changes no digit.
    """
    lengths, largest = np.diff(matrix.indptr), np.abs(constant)
    largest[lengths > 0] = np.maximum.reduceat(np.abs(matrix.data), matrix.indptr[:-1][lengths > 0])
    scale = np.ldexp(1.0, np.frexp(np.where(largest > 0, largest, 1))[1] - 1)
    if (scale == 1).all():
        return matrix, constant, np.broadcast_to(1.0, len(scale))
    data = matrix.data / np.repeat(scale, lengths)
    return csr_array((data, matrix.indices, matrix.indptr), shape=matrix.shape), constant / scale, scale


@dataclass(frozen=True)
class Block:
    """Ground rules that hold where `a·x + c` is at most 0, or is 0 for an equality. Hard ones have no weight."""

    rule: int
    weight: float | None
    squared: bool
    equality: bool
    matrix: csr_array
    constant: Floats

    def __len__(self) -> int:
        return len(self.constant)

    def distances(self, values: Floats) -> Floats:
        residual = self.matrix @ values
        residual += self.constant
        return np.abs(residual, out=residual) if self.equality else np.maximum(residual, 0, out=residual)


@dataclass(frozen=True)
class Assessment:
    """How some values fare. `penalty` is Σ distance^p for each rule, before its weight."""

    objective: float
    max_violation: float
    hard_rules_hold: bool
    violated: list[int]
    penalty: Floats


@dataclass(frozen=True)
class Program:
    size: int
    rule_count: int
    blocks: tuple[Block, ...]

    @property
    def ground_rules(self) -> int:
        return sum(map(len, self.blocks))

    @property
    def groundings(self) -> list[int]:
        counts = [0] * self.rule_count
        for block in self.blocks:
            counts[block.rule] += len(block)
        return counts

    def reweighted(self, weights: Sequence[float | None]) -> "Program":
        return replace(self, blocks=tuple(replace(block, weight=weights[block.rule]) for block in self.blocks))

    def assess(self, values: Floats, exact: Mask | None = None) -> Assessment:
        """A hard rule is allowed the rounding of each of its values, except the `exact` ones, such as decisions."""
        allowance = tolerances.HARD_RULE * (np.ones(self.size) if exact is None else ~exact) + tolerances.ROW_ROUNDING
        objective, worst, hold = 0.0, 0.0, True
        violated, penalty = [0] * self.rule_count, np.zeros(self.rule_count)
        for block in self.blocks:
            distance = block.distances(values)
            if block.weight is None:
                broken = ~(distance <= absolute(block.matrix) @ allowance)
                worst, hold = max(worst, float(distance.max(initial=0))), hold and not broken.any()
            else:
                # Rounding each value can move a satisfied rule by this much.
                broken = distance > tolerances.HARD_RULE * np.diff(block.matrix.indptr)
                total = dot(distance, distance) if block.squared else float(distance.sum())
                penalty[block.rule] += total
                objective += block.weight * total
            violated[block.rule] += int(np.count_nonzero(broken))
        return Assessment(objective, worst, hold, violated, penalty)


@dataclass(frozen=True)
class Constraints:
    """Further inequalities `a·x + c <= 0`. Columns past the program's own are helper variables in [0, 1]."""

    matrix: csr_array
    constant: Floats

    def __len__(self) -> int:
        return len(self.constant)

    @staticmethod
    def none(size: int) -> "Constraints":
        return Constraints(csr_array((0, size)), np.empty(0))
