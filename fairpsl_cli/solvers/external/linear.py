"""Linear programs, with or without whole numbers, straight through HiGHS."""

from dataclasses import dataclass

import highspy
import numpy as np

from fairpsl_cli.core.arrays import Floats, Mask
from fairpsl_cli.core.journal import Journal
from fairpsl_cli.solvers.problem.form import Infeasible, Unsolved
from fairpsl_cli.solvers.problem.program import Constraints

_SETTINGS = {
    "output_flag": False,
    "threads": 1,
    "primal_feasibility_tolerance": 1e-9,
    "dual_feasibility_tolerance": 1e-9,
    "mip_feasibility_tolerance": 1e-8,
    "mip_rel_gap": 0.0,
}
# HiGHS's number for its Devex pricing.
_DEVEX = 1
_Status = highspy.HighsModelStatus


@dataclass(frozen=True)
class Effort:
    """When a search among whole numbers stops: this near to its bound, or after this many nodes."""

    optimality_gap: float = 1e-7
    nodes: int = 30_000


@dataclass(frozen=True)
class LinearAnswer:
    """`bound` is the least that the cost can be. There are multipliers `y` only if no variable is whole."""

    x: Floats
    y: Floats
    bound: float
    basis: highspy.HighsBasis


def minimise_linear(
    cost: Floats,
    rows: Constraints,
    bounds: tuple[Floats, Floats],
    journal: Journal,
    whole: Mask | None = None,
    effort: Effort | None = None,
    presolve: bool = True,
    start: LinearAnswer | None = None,
) -> LinearAnswer:
    """Minimises `cost · x` under the rows, between the lower and upper `bounds`, with whole numbers where marked.

    Raises `Infeasible` if there is no point, and `Unsolved` if the effort ran out before one was found. The solve can
    `start` from the answer to a like program, to which rows and variables have since been appended.
    """
    if whole is None:
        whole = np.zeros(len(cost), dtype=bool)
    effort = effort or Effort()
    highs = highspy.Highs()
    settings = _SETTINGS | {
        "mip_abs_gap": effort.optimality_gap,
        "mip_max_nodes": effort.nodes,
        "time_limit": journal.time_left(),
        "presolve": "choose" if presolve else "off",
    }
    for name, value in settings.items():
        highs.setOptionValue(name, value)
    _pass_model(highs, cost, rows, bounds, whole)
    if start is not None:
        # The default pricing would first spend a solve on each row of the basis.
        highs.setOptionValue("simplex_dual_edge_weight_strategy", _DEVEX)
        highs.setBasis(_extended(start, len(rows), len(cost)))
    journal.in_time(highs.run)
    status = highs.getModelStatus()
    # A start can lead HiGHS into numerical trouble, so only a fresh solve may end in failure.
    if start is not None and status != _Status.kOptimal:
        return minimise_linear(cost, rows, bounds, journal, whole, effort, presolve)
    info = highs.getInfo()
    # Every cost is bounded, so "infeasible or unbounded" can only be the first.
    if status in (_Status.kInfeasible, _Status.kUnboundedOrInfeasible):
        raise Infeasible
    if status == _Status.kTimeLimit:
        raise journal.out_of_time()
    # A search among whole numbers may stop early, with the best point so far.
    has_whole_point = whole.any() and info.primal_solution_status == highspy.kSolutionStatusFeasible
    if status != _Status.kOptimal and not has_whole_point:
        raise Unsolved(f"HiGHS ended with: {highs.modelStatusToString(status).lower()}")
    solution = highs.getSolution()
    x = np.array(solution.col_value)
    return LinearAnswer(
        x=np.where(whole, np.round(x), x),
        y=-np.array(solution.row_dual),
        bound=info.mip_dual_bound if whole.any() else info.objective_function_value,
        basis=highs.getBasis(),
    )


def _pass_model(
    highs: highspy.Highs, cost: Floats, rows: Constraints, bounds: tuple[Floats, Floats], whole: Mask
) -> None:
    """Gives HiGHS the program. It takes these arguments only by position."""
    matrix = rows.matrix.tocsc()
    lower, upper = bounds
    cost_offset = 0.0
    row_lower = np.full(len(rows), -np.inf)
    row_upper = -rows.constant
    highs.passModel(
        len(cost),
        len(rows),
        matrix.nnz,
        int(highspy.MatrixFormat.kColwise),
        int(highspy.ObjSense.kMinimize),
        cost_offset,
        cost,
        lower,
        upper,
        row_lower,
        row_upper,
        matrix.indptr.astype(np.int32),
        matrix.indices.astype(np.int32),
        matrix.data,
        whole.astype(np.int32),
    )


def _extended(start: LinearAnswer, rows: int, variables: int) -> highspy.HighsBasis:
    """An answer's basis for a larger program: each new row is slack, and each new variable is at its lower bound."""
    basis = highspy.HighsBasis()
    basis.row_status = start.basis.row_status + [highspy.HighsBasisStatus.kBasic] * (rows - len(start.y))
    basis.col_status = start.basis.col_status + [highspy.HighsBasisStatus.kLower] * (variables - len(start.x))
    basis.alien = False
    return basis
