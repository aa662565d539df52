"""The CVXPY backend: the whole problem is a few matrix expressions."""

import math
from typing import Any

import cvxpy as cp
import numpy as np
from scipy.sparse import csr_array, diags_array

from fairpsl_cli.core.errors import InputError, did_you_mean
from fairpsl_cli.core.journal import Journal
from fairpsl_cli.solvers.problem.certificate import certify, force_scales
from fairpsl_cli.solvers.problem.form import (
    EQUALITY,
    INEQUALITY,
    LINEAR,
    Goal,
    Infeasible,
    Point,
    StandardForm,
    Unsolved,
)
from fairpsl_cli.solvers.problem.pieces import Pieces

# Far tighter than the optimality gap needs: the tie-break has to tell a flat direction from a gentle slope.
_SETTINGS: dict[str, dict[str, Any]] = {
    "CLARABEL": {"tol_gap_abs": 1e-12, "tol_gap_rel": 1e-12, "tol_feas": 1e-11, "max_threads": 1},
    "HIGHS": {"primal_feasibility_tolerance": 1e-9, "dual_feasibility_tolerance": 1e-9, "threads": 1},
    "OSQP": {"eps_abs": 1e-9, "eps_rel": 1e-9, "max_iter": 400_000},
    "SCS": {"eps_abs": 1e-9, "eps_rel": 1e-9, "max_iters": 400_000},
}
# What each solver calls its time limit.
_TIME_LIMITS = {"CLARABEL": "time_limit", "HIGHS": "time_limit", "OSQP": "time_limit", "SCS": "time_limit_secs"}


def check_installed(solver: str) -> None:
    installed = ["auto", "native", *(name.lower() for name in cp.installed_solvers())]
    if solver not in installed:
        remedy = did_you_mean(solver, installed, f"choose from: {', '.join(installed)}")
        raise InputError(f"there is no solver {solver!r}", remedy=remedy)


def _run(model: cp.Problem, solver: str, journal: Journal) -> None:
    """Solves the model in place, or raises unless the solver calls it optimal or nearly so. The caller checks that."""
    settings = dict(_SETTINGS.get(solver, {}))
    if solver in _TIME_LIMITS:
        seconds = journal.time_left()
        if seconds < math.inf:
            settings[_TIME_LIMITS[solver]] = seconds
    try:
        solution = journal.in_time(lambda: _solution(model, solver, settings))
    except (cp.SolverError, ValueError) as error:
        journal.time_left()
        raise Unsolved(str(error).splitlines()[0]) from None
    # Every variable is bounded, so "infeasible or unbounded" can only be the first.
    if solution.status in (cp.INFEASIBLE, cp.settings.INFEASIBLE_OR_UNBOUNDED):
        raise Infeasible
    if solution.status not in (cp.OPTIMAL, cp.OPTIMAL_INACCURATE):
        journal.time_left()
        raise Unsolved(f"it ended with the status {solution.status}")
    with np.errstate(all="ignore"):
        model.unpack(solution)


def _solution(model: cp.Problem, solver: str, settings: dict[str, Any]) -> Any:
    """The steps of `model.solve`, less its warnings. To silence those would change the host program's filters."""
    with np.errstate(all="ignore"):
        data, chain, way_back = model.get_problem_data(solver, solver_opts=settings)
        answer = chain.solve_via_data(model, data, solver_opts=settings)
        return chain.invert(answer, way_back)


def _own_costs(pieces: Pieces, unit: float) -> tuple[cp.Variable, cp.Expression, cp.Constraint]:
    """The variables, the sum of their own costs in this `unit`, and the constraint that ties the two together.

    A variable is its lower bound plus a filled length of each of its pieces. Convexity fills the pieces in order.
    """
    count = len(pieces.left)
    size = len(pieces.lower)
    filled = cp.Variable(count, bounds=[np.zeros(count), pieces.right - pieces.left])
    cost = ((pieces.slope + pieces.curvature * pieces.left) / unit) @ filled
    curved = np.flatnonzero(pieces.curvature)
    if curved.size:
        cost += cp.sum_squares(cp.multiply(np.sqrt(pieces.curvature[curved] / (2 * unit)), filled[curved]))
    summing = csr_array((np.ones(count), np.arange(count), pieces.first), shape=(size, count))
    x = cp.Variable(size)
    return x, cost, x == summing @ filled + pieces.lower


def solve_with_cvxpy(form: StandardForm, solver: str, goal: Goal, journal: Journal) -> Point:
    """A point whose certificate meets the goal. Raises `Unsolved`, or `Infeasible` on the solver's word alone."""
    pieces = form.pieces
    # Solvers' tolerances suit weights near 1, so the unit lies midway between the lightest and the heaviest.
    heaviest = max(form.weight.max(initial=0), pieces.steepest.max(initial=0), form.force_unit)
    unit = math.sqrt(form.force_unit * heaviest)
    x, cost, made_of_pieces = _own_costs(pieces, unit)

    # Each hard row is divided by its mean coefficient.
    scale = np.where(form.hard, 1 / np.maximum(force_scales(form) * form.force_unit, 1e-6), 1.0)
    matrix = diags_array(scale) @ form.matrix
    constant = scale * form.constant
    by_kind = {}
    for kind in np.unique(form.kind):
        rows = np.flatnonzero(form.kind == kind)
        residual = matrix[rows] @ x + constant[rows]
        weight = form.weight[rows] / unit
        if kind == EQUALITY:
            by_kind[kind] = residual == 0
        elif kind == INEQUALITY:
            by_kind[kind] = residual <= 0
        else:
            distance = cp.Variable(len(rows), nonneg=bool(kind == LINEAR))
            cost += weight @ (distance if kind == LINEAR else cp.square(distance))
            by_kind[kind] = residual <= distance
    _run(cp.Problem(cp.Minimize(cost), [made_of_pieces, *by_kind.values()]), solver.upper(), journal)

    y = np.zeros(len(constant))
    for kind, constraint in by_kind.items():
        y[form.kind == kind] = constraint.dual_value
    point = Point(np.clip(x.value, pieces.lower, pieces.upper), np.clip(y * scale * unit, *form.dual_range))
    certificate = certify(form, point)
    if not certificate.meets(goal):
        raise Unsolved(
            f"its answer has a gap of {certificate.optimality_gap():.1e} and a violation of {certificate.violation:.1e}"
        )
    return point
