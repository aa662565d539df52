"""Proofs about a point that hold whichever backend found it."""

from dataclasses import dataclass

import numpy as np

from fairpsl_cli.core.arrays import Floats, dot
from fairpsl_cli.solvers.form import EQUALITY, SQUARED, Point, Problem
from fairpsl_cli.solvers.program import absolute

# A tenth of the promised tolerance, which leaves room for rounding and for windows chained through helpers.
FEASIBLE = 1e-7
# What floating point can lose in a variable's net force, as a share of the forces that make it up.
_FORCE_ROUNDING = 4 * np.finfo(float).eps


@dataclass(frozen=True)
class Certificate:
    """`objective - regret` is a lower bound. `violation` is that of the worst hard row, over its coefficients' size.

    `credit` is what the slightly broken hard rows save the objective, by their multipliers.
    """

    objective: float
    regret: float
    violation: float
    credit: float

    @property
    def gap(self) -> float:
        return (max(self.regret, 0) + self.credit) / max(1.0, abs(self.objective))

    def meets(self, tolerance: float) -> bool:
        return self.gap <= tolerance and self.violation <= FEASIBLE


def certify(problem: Problem, point: Point) -> Certificate:
    """The bound is the Lagrangian's least value, which is cheap because every variable lies in a box."""
    residuals, y = problem.residuals(point.x), np.clip(point.y, *problem.dual_range)
    objective = problem.offset + problem.pieces.cost(point.x) + problem.soft_cost(residuals)
    regret = problem.pieces.regrets(point.x, y @ problem.matrix).sum() + _row_regrets(problem, residuals, y).sum()
    hard = np.flatnonzero(problem.hard)
    excess = np.where(problem.kind[hard] == EQUALITY, np.abs(residuals[hard]), np.maximum(residuals[hard], 0))
    violation = float((excess / np.maximum(problem.norms[hard], 1e-6)).max(initial=0))
    return Certificate(objective, float(regret), violation, dot(excess, np.abs(y[hard])))


def _row_regrets(problem: Problem, residuals: Floats, y: Floats) -> Floats:
    """How far each row's cost is above the line that its multiplier puts under it."""
    distance = np.maximum(residuals, 0)
    squared = problem.kind == SQUARED
    misfit = distance - np.divide(y, 2 * problem.weight, out=np.zeros(len(y)), where=squared)
    broken = np.where(squared, problem.weight * misfit**2, (problem.weight - y) * distance)
    return broken + y * (distance - residuals)


def proven_regret(problem: Problem, point: Point) -> float:
    """The most by which the point's objective can be above the optimum, allowing for rounding in the forces."""
    y, pieces = np.clip(point.y, *problem.dual_range), problem.pieces
    force, doubt = y @ problem.matrix, _FORCE_ROUNDING * (pieces.steepest + np.abs(y) @ absolute(problem.matrix))
    own = np.maximum(pieces.regrets(point.x, force + doubt), pieces.regrets(point.x, force - doubt))
    return float(own.sum() + _row_regrets(problem, problem.residuals(point.x), y).sum())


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
