"""Solving a presolved program: choose a backend, break ties, and map the answer back to the atoms."""

from dataclasses import dataclass, replace

import numpy as np

from fairpsl_cli.core import tolerances
from fairpsl_cli.core.arrays import Floats
from fairpsl_cli.core.errors import LimitError
from fairpsl_cli.core.journal import Journal
from fairpsl_cli.core.options import SolverOptions
from fairpsl_cli.solvers.certificate import certify, optimality_error, proven_regret
from fairpsl_cli.solvers.conflicts import is_provably_infeasible
from fairpsl_cli.solvers.form import Goal, Infeasible, Point, StandardForm, Unsolved
from fairpsl_cli.solvers.presolve import Presolved
from fairpsl_cli.solvers.program import Constraints, Program
from fairpsl_cli.solvers.ties import find_ties

CANONICAL_GROUND_RULES = 100_000
# Where the native solver overtakes CVXPY; `benchmarks/crossover.py` measures it.
NATIVE_GROUND_RULES = 10_000


@dataclass(frozen=True)
class Optimum:
    """`values` are as written, one for each target. `point` is over the presolved problem and its constraints.

    `multipliers` belong to the constraints.
    """

    values: Floats
    bound: float
    canonical: bool
    solver: str
    point: Point
    multipliers: Floats


def check_solver(options: SolverOptions) -> None:
    if options.solver not in ("auto", "native"):
        from fairpsl_cli.solvers.cvxpy_backend import check_installed

        check_installed(options.solver)


def for_many_solves(options: SolverOptions, program: Program) -> SolverOptions:
    """Over many solves, loading the compiled kernel always pays."""
    large = options.solver == "auto" and program.ground_rules > CANONICAL_GROUND_RULES
    return replace(options, solver="native") if large else options


def solve(
    presolved: Presolved,
    constraints: Constraints,
    options: SolverOptions,
    journal: Journal,
    warm: Optimum | None = None,
) -> Optimum:
    """Raises `Infeasible` if the hard rules and the constraints cannot all hold."""
    form = presolved.with_constraints(constraints)
    failures = []
    fallback: Optimum | None = None
    for solver in _candidates(form, presolved.program.ground_rules, options):
        # CVXPY may return a corner of the optima, which treats equals unequally, so its ties are always broken.
        small = presolved.program.ground_rules <= CANONICAL_GROUND_RULES
        exact = (small or options.canonical or solver != "native") and not options.rough
        goal = Goal(options.tolerance * tolerances.SHARE_OF_GAP, exact, may_skip_kernel=options.solver == "auto")
        try:
            point = optimise(form, solver, goal, journal, _warm_start(presolved, form, warm))
        except (LimitError, Infeasible):
            # The standby was asked only for a better tie-break.
            if fallback is None:
                raise
            break
        except Unsolved as failure:
            failures.append(f"{solver} could not prove an optimum: {failure}")
            continue
        point = _with_lone_variables_settled(form, point)
        x, canonical, bound = point.x, False, _bound(presolved, form, point)
        if goal.exact:
            x, canonical = _break_ties(form, point, solver, options, journal)
        of = presolved.variable_of
        multipliers = point.y[len(presolved.form.constant) :]
        optimum = Optimum(
            np.round(x[of], tolerances.DECIMALS) + 0.0, bound, canonical, solver, Point(x, point.y), multipliers
        )
        if canonical or not goal.exact:
            return optimum
        fallback = fallback or optimum
    if fallback is None:
        raise LimitError("; ".join(failures), remedy="try another --solver, or a larger --tolerance")
    journal.warn("the answer is optimal, but the tie-break did not converge, so another solver may give other values")
    return fallback


def _candidates(form: StandardForm, ground_rules: int, options: SolverOptions) -> list[str]:
    """The backends to try. Under `auto`, a second one stands by unless the program is too large for it."""
    if options.solver != "auto":
        return [options.solver]
    if ground_rules >= NATIVE_GROUND_RULES:
        return ["native", "clarabel"] if ground_rules <= CANONICAL_GROUND_RULES else ["native"]
    from fairpsl_cli.solvers.cvxpy_backend import solver_for

    return [solver_for(form), "native"]


def _warm_start(presolved: Presolved, form: StandardForm, warm: Optimum | None) -> Point | None:
    if warm is None or (len(warm.point.x), len(warm.point.y)) == (form.size, len(form.constant)):
        return warm.point if warm else None
    x, y = np.full(form.size, 0.5), np.zeros(len(form.constant))
    size, rows = presolved.form.size, len(presolved.form.constant)
    x[:size], y[:rows] = warm.point.x[:size], warm.point.y[:rows]
    return Point(x, y)


def optimise(form: StandardForm, solver: str, goal: Goal, journal: Journal, start: Point | None = None) -> Point:
    """A point that is proven to meet the goal's tolerance."""
    if not form.size:
        if (form.constant > tolerances.FEASIBLE).any():
            raise Infeasible
        return Point(np.empty(0), np.zeros(len(form.constant)))
    if solver == "native":
        from fairpsl_cli.solvers.native import solve_natively

        return solve_natively(form, goal, journal, start)
    from fairpsl_cli.solvers.cvxpy_backend import solve_with_cvxpy

    try:
        return solve_with_cvxpy(form, solver, goal, journal)
    except Infeasible:
        if not is_provably_infeasible(form, journal):
            raise Unsolved("it calls the problem infeasible, and no proof of that was found") from None
        raise


def _with_lone_variables_settled(form: StandardForm, point: Point) -> Point:
    """A variable in no row has its optimum in closed form, which an interior-point solver only comes near."""
    lone = np.ones(form.size, dtype=bool)
    for block in form.blocks:
        lone[block.indices] = False
    nearest = form.pieces.proximal(1e-12 * form.force_unit)(np.zeros(form.size), point.x)
    return Point(np.where(lone, nearest, point.x), point.y)


def _bound(presolved: Presolved, form: StandardForm, point: Point) -> float:
    """The objective comes from the ground rules themselves, since presolve's polynomials lose digits."""
    pressed = (point.y != 0) | (form.residuals(point.x) > 0)
    regret = proven_regret(form.restricted(pressed), Point(point.x, point.y[pressed]))
    return presolved.program.assess(point.x[presolved.variable_of]).objective - regret


def _break_ties(
    form: StandardForm, point: Point, solver: str, options: SolverOptions, journal: Journal
) -> tuple[Floats, bool]:
    """The canonical values, and whether the tie-break met its own stopping test."""
    exact_enough = tolerances.CANONICAL["native" if solver == "native" else "cvxpy"]
    canonical = optimality_error(form, point) <= exact_enough
    ties, x = find_ties(form, point), point.x.copy()
    projection = ties.projection
    x[ties.free] = np.clip(0.5, projection.pieces.lower, projection.pieces.upper)
    if len(projection.constant):
        try:
            nearest = optimise(
                projection,
                "native" if solver == "native" else "clarabel",
                Goal(1e-6, True, options.solver == "auto"),
                journal,
            )
        except (Unsolved, Infeasible, LimitError):
            return point.x, False
        x[ties.free] = nearest.x
        canonical &= optimality_error(projection, nearest) <= exact_enough
    moved = certify(form, Point(x, point.y))
    if moved.regret > options.tolerance * max(1, abs(moved.objective)) or moved.violation > 2 * tolerances.FEASIBLE:
        return point.x, False
    return x, canonical
