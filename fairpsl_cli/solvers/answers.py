"""The answer to one problem: trying the backends in turn, and breaking ties."""

from dataclasses import dataclass, replace

import numpy as np

from fairpsl_cli.core import tolerances
from fairpsl_cli.core.errors import LimitError
from fairpsl_cli.core.journal import Journal
from fairpsl_cli.solvers.backends import Backend, Solution, solve_with
from fairpsl_cli.solvers.linking import linked
from fairpsl_cli.solvers.native.native_backend import LAST_SECONDS
from fairpsl_cli.solvers.problem.certificate import certify, is_settled_together
from fairpsl_cli.solvers.problem.form import Goal, Infeasible, Point, StandardForm, Unsolved
from fairpsl_cli.solvers.ties import Leeway, find_ties, leeway_of

_TIE_BREAK_GOAL = Goal(tolerance=1e-6, error=tolerances.POLISHED)
# In a hurry, the tie-break's own problem may take this many times the patience to be proven.
_PATIENCES_FOR_THE_TIE_BREAK = 4


@dataclass(frozen=True)
class Answer:
    """A proven optimum, and its solver's name. It is `canonical` if it is known to be the optimum nearest to 0.5.

    If its tie-break was given up, `leeway` says where other optima may lie. It `was_hurried` if that was only to save
    time on a large part.
    """

    point: Point
    solver: str
    canonical: bool
    leeway: Leeway | None = None
    was_hurried: bool = False


def best_answer(
    form: StandardForm, backends: list[Backend], goal: Goal, journal: Journal, start: Point | None, rough: bool
) -> Answer:
    """The answer of the first backend that proves an optimum and breaks its ties.

    If none breaks them, the first proven answer stands. A `rough` answer has no tie-break.
    """
    failures = []
    fallback: Answer | None = None
    for backend in backends:
        if fallback and fallback.solver == backend.name:
            continue
        try:
            solution = solve_with(backend, form, goal, journal, start)
        except (LimitError, Infeasible):
            # With a fallback in hand, this backend was asked only for a better tie-break.
            if fallback is None:
                raise
            break
        except Unsolved as failure:
            failures.append(f"{backend.name} could not prove an optimum: {failure}")
            continue
        if rough:
            return Answer(solution.point, solution.backend.name, canonical=False)
        answer = _with_ties_broken(form, solution, goal, journal)
        if answer.canonical:
            return answer
        fallback = fallback or answer
    if fallback is None:
        raise LimitError("; ".join(failures), remedy="try another --solver, or a larger --tolerance")
    _warn_of_what_is_unsettled(goal, journal)
    return replace(fallback, leeway=leeway_of(form, fallback.point, goal.is_hurried), was_hurried=goal.is_hurried)


def _warn_of_what_is_unsettled(goal: Goal, journal: Journal) -> None:
    """Says why an answer is not canonical. That a large part's tie-break was given up is left to the summary."""
    message = "the objective is proven, but not every value was settled, so another solver may give other values"
    if journal.seconds_to_limit < LAST_SECONDS:
        journal.warn(message, remedy="raise --time-limit")
    elif not goal.is_hurried:
        remedy = "if weights or strengths differ by many powers of ten, make the faintest 0; or try another --solver"
        journal.warn(message, remedy=remedy)


def _with_ties_broken(form: StandardForm, solution: Solution, goal: Goal, journal: Journal) -> Answer:
    """The optimum nearest to 0.5. If the tie-break fails or spoils the proof, the solution stays as it is."""
    point, backend = solution
    unchanged = Answer(point, backend.name, canonical=False)
    canonical = _tells_ties_from_slopes(form, solution)
    if goal.is_hurried and backend.treats_equals_alike and not canonical:
        return unchanged
    ties = find_ties(form, point)
    if not ties.free.any():
        return replace(unchanged, canonical=canonical)
    leaders = linked(ties.projection, point.x[ties.free])
    projection = leaders.form
    x = point.x.copy()
    if len(projection.constant):
        most_work = _PATIENCES_FOR_THE_TIE_BREAK * goal.patience
        tie_goal = replace(_TIE_BREAK_GOAL, patience=goal.patience, most_work=most_work)
        try:
            nearest = solve_with(backend.tie_breaker, projection, tie_goal, journal)
        except (Unsolved, Infeasible, LimitError):
            return unchanged
        x[ties.free] = leaders.values(nearest.point.x)
        canonical = canonical and _tells_ties_from_slopes(projection, nearest)
    else:
        x[ties.free] = leaders.values(np.clip(0.5, projection.pieces.lower, projection.pieces.upper))
    # Adding up a move can miss a bound by a rounding error.
    np.clip(x, form.pieces.lower, form.pieces.upper, out=x)

    moved = certify(form, Point(x, point.y))
    allowed_regret = goal.tolerance / tolerances.SHARE_OF_GAP * max(goal.floor, abs(moved.objective))
    if moved.regret > allowed_regret or moved.violation > 2 * tolerances.FEASIBLE:
        return unchanged
    point = replace(point, x=x)
    return Answer(point, backend.name, canonical and is_settled_together(form, point, moved, tolerances.AGREEMENT))


def _tells_ties_from_slopes(form: StandardForm, solution: Solution) -> bool:
    certificate = certify(form, solution.point)
    if certificate.error > solution.backend.canonical_error:
        return False
    return is_settled_together(form, solution.point, certificate, tolerances.AGREEMENT)
