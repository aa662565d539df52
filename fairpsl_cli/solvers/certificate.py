"""Proofs about a point that hold whichever backend found it."""

from dataclasses import dataclass

import numpy as np

from fairpsl_cli.core import tolerances
from fairpsl_cli.core.arrays import Floats, dot
from fairpsl_cli.solvers.form import EQUALITY, SQUARED, Point, StandardForm
from fairpsl_cli.solvers.program import absolute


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
        return self.gap <= tolerance and self.violation <= tolerances.FEASIBLE


def certify(form: StandardForm, point: Point) -> Certificate:
    """The bound is the Lagrangian's least value, which is cheap because every variable lies in a box."""
    residuals, y = form.residuals(point.x), np.clip(point.y, *form.dual_range)
    objective = form.offset + form.pieces.cost(point.x) + form.soft_cost(residuals)
    regret = form.pieces.regrets(point.x, y @ form.matrix).sum() + _row_regrets(form, residuals, y).sum()
    hard = np.flatnonzero(form.hard)
    excess = np.where(form.kind[hard] == EQUALITY, np.abs(residuals[hard]), np.maximum(residuals[hard], 0))
    violation = float((excess / np.maximum(form.norms[hard], 1e-6)).max(initial=0))
    return Certificate(objective, float(regret), violation, dot(excess, np.abs(y[hard])))


def _row_regrets(form: StandardForm, residuals: Floats, y: Floats) -> Floats:
    """How far each row's cost is above the line that its multiplier puts under it."""
    distance = np.maximum(residuals, 0)
    squared = form.kind == SQUARED
    misfit = distance - np.divide(y, 2 * form.weight, out=np.zeros(len(y)), where=squared)
    broken = np.where(squared, form.weight * misfit**2, (form.weight - y) * distance)
    return broken + y * (distance - residuals)


def proven_regret(form: StandardForm, point: Point) -> float:
    """The most by which the point's objective can be above the optimum, allowing for rounding in the forces."""
    y, pieces = np.clip(point.y, *form.dual_range), form.pieces
    force, doubt = y @ form.matrix, tolerances.FORCE_ROUNDING * (pieces.steepest + np.abs(y) @ absolute(form.matrix))
    own = np.maximum(pieces.regrets(point.x, force + doubt), pieces.regrets(point.x, force - doubt))
    return float(own.sum() + _row_regrets(form, form.residuals(point.x), y).sum())


def force_scales(form: StandardForm) -> Floats:
    """What turns each row's multiplier into a force on one variable, in units of the smallest weight."""
    lengths = np.maximum(np.diff(form.matrix.indptr), 1)
    return np.maximum(form.norms, 1e-12) / lengths / form.force_unit


def optimality_error(form: StandardForm, point: Point) -> float:
    """How far one proximal step moves the point. Unlike the gap, it sees a single weak rule in a large model."""
    x, y = point.x, point.y
    moved = form.pieces.proximal(form.force_unit)(y @ form.matrix, x) - x
    residuals, norms, scale = form.residuals(x), np.maximum(form.norms, 1e-12), force_scales(form)
    stepped = (np.clip(y + residuals / norms / scale, *form.dual_range) - y) * scale
    squared = np.flatnonzero(form.kind == SQUARED)
    stepped[squared] = (np.maximum(residuals[squared], 0) - y[squared] / (2 * form.weight[squared])) / norms[squared]
    return max(float(np.abs(moved).max(initial=0)), float(np.abs(stepped).max(initial=0)))


def proves_infeasible(form: StandardForm, direction: Floats) -> bool:
    """Farkas' test: whether this combination of a problem's rows, all hard, is broken everywhere in the box."""
    ray = np.maximum(direction, form.dual_range[0])
    force = ray @ form.matrix
    least = dot(ray, form.constant) + np.minimum(force * form.pieces.lower, force * form.pieces.upper).sum()
    return bool(least > 1e-9 * dot(np.abs(ray), form.norms + 1e-3))
