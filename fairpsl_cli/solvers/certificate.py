"""Proofs about a point that hold whichever backend found it."""

from dataclasses import dataclass

import numpy as np

from fairpsl_cli.arrays import Floats, dot
from fairpsl_cli.solvers.problem import EQUALITY, SQUARED, Point, Problem

# A tenth of the promised tolerance, which leaves room for rounding and for windows chained through helpers.
FEASIBLE = 1e-7


@dataclass(frozen=True)
class Certificate:
    """`bound` is a proven lower bound. `violation` is that of the worst hard row, over its coefficients' size.

    `credit` is what the slightly broken hard rows save the objective, by their multipliers.
    """

    objective: float
    bound: float
    violation: float
    credit: float

    @property
    def gap(self) -> float:
        return (max(self.objective - self.bound, 0) + self.credit) / max(1.0, abs(self.objective))

    def meets(self, tolerance: float) -> bool:
        return self.gap <= tolerance and self.violation <= FEASIBLE


def certify(problem: Problem, point: Point) -> Certificate:
    """The bound is the Lagrangian's least value, which is cheap because every variable lies in a box."""
    residuals, y = problem.residuals(point.x), np.clip(point.y, *problem.dual_range)
    objective = problem.offset + problem.pieces.cost(point.x) + problem.soft_cost(residuals)
    squared = np.flatnonzero(problem.kind == SQUARED)
    conjugates = dot(y[squared], y[squared] / (4 * problem.weight[squared]))
    bound = problem.offset + dot(y, problem.constant) - conjugates + problem.pieces.minimum(y @ problem.matrix)
    hard = np.flatnonzero(problem.hard)
    excess = np.where(problem.kind[hard] == EQUALITY, np.abs(residuals[hard]), np.maximum(residuals[hard], 0))
    violation = float((excess / np.maximum(problem.norms[hard], 1e-6)).max(initial=0))
    return Certificate(objective, bound, violation, dot(excess, np.abs(y[hard])))


def force_scales(problem: Problem) -> Floats:
    """What turns each row's multiplier into a force on one variable, in units of the smallest weight."""
    lengths = np.maximum(np.diff(problem.matrix.indptr), 1)
    return np.maximum(problem.norms, 1e-12) / lengths / problem.force_unit


def optimality_error(problem: Problem, point: Point) -> float:
    """How far one proximal step moves the point. Unlike the gap, it sees a single weak rule in a large model."""
    x, y = point.x, point.y
    moved = problem.pieces.proximal(problem.force_unit)(y @ problem.matrix, x) - x
    residuals, norms, scale = problem.residuals(x), np.maximum(problem.norms, 1e-12), force_scales(problem)
    stepped = (np.clip(y + residuals / norms / scale, *problem.dual_range) - y) * scale
    squared = np.flatnonzero(problem.kind == SQUARED)
    stepped[squared] = (np.maximum(residuals[squared], 0) - y[squared] / (2 * problem.weight[squared])) / norms[squared]
    return max(float(np.abs(moved).max(initial=0)), float(np.abs(stepped).max(initial=0)))


def proves_infeasible(problem: Problem, direction: Floats) -> bool:
    """Farkas' test: whether this combination of a problem's rows, all hard, is broken everywhere in the box."""
    ray = np.maximum(direction, problem.dual_range[0])
    force = ray @ problem.matrix
    least = dot(ray, problem.constant) + np.minimum(force * problem.pieces.lower, force * problem.pieces.upper).sum()
    return bool(least > 1e-9 * dot(np.abs(ray), problem.norms + 1e-3))
