"""The backends, each of which finds a proven optimum of one problem, and the choice among them."""

from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from fairpsl_cli.core import tolerances
from fairpsl_cli.core.arrays import Floats
from fairpsl_cli.core.errors import LimitError
from fairpsl_cli.core.journal import Journal
from fairpsl_cli.solvers.conflicts import is_provably_infeasible
from fairpsl_cli.solvers.native.native_backend import NativeSearch
from fairpsl_cli.solvers.problem.certificate import certify, is_settled_together
from fairpsl_cli.solvers.problem.form import Goal, Infeasible, Point, StandardForm, Unsolved

# The native solver may do this much work, or this many steps' worth, before the shape of the problem is looked at.
_WORK_BEFORE_LOOKING = 3e7
_STEPS_BEFORE_LOOKING = 400
# It may go on up to the last share of the work of factorising. If the problem is narrow, its pace is judged from the
# first share on, each time that its work doubles.
_FIRST_SHARE = 0.025
_LAST_SHARE = 0.5
# It goes on if it lacks no more than this many times the digits that the last doubling gained.
_GAINS_TO_COME = 6
# It gets this much more work if factorising leaves values adrift.
_WORK_FOR_A_LAST_CHANCE = 5e8


class Solution(NamedTuple):
    """A point that is proven to meet a goal's tolerance, and the backend that found it."""

    point: Point
    backend: "Backend"


class Backend(Protocol):
    @property
    def name(self) -> str:
        """What `--solver`, the results and the messages call this backend."""

    @property
    def canonical_error(self) -> float:
        """The certificate's `error` up to which this backend's points can tell ties from slopes."""

    @property
    def tie_breaker(self) -> "Backend":
        """The backend for the second problem, which breaks the ties of this backend's point."""

    @property
    def treats_equals_alike(self) -> bool:
        """Whether identically placed people get equal values even with no tie-break."""

    def solve(self, form: StandardForm, goal: Goal, journal: Journal, start: Point | None) -> Solution:
        """Solves a problem that has variables, or raises `Infeasible` or `Unsolved`. It may ignore the `start`."""


@dataclass(frozen=True)
class Cvxpy:
    """One of the solvers that CVXPY has installed."""

    name: str
    canonical_error = tolerances.CANONICAL["cvxpy"]
    # It may return a corner of the optima.
    treats_equals_alike = False

    @property
    def tie_breaker(self) -> Backend:
        return CLARABEL

    def solve(self, form: StandardForm, goal: Goal, journal: Journal, start: Point | None) -> Solution:
        from fairpsl_cli.solvers.external.cvxpy_backend import solve_with_cvxpy

        try:
            point = solve_with_cvxpy(form, self.name, goal, journal)
        except Infeasible:
            if not is_provably_infeasible(form, journal):
                raise Unsolved("it calls the problem infeasible, and no proof of that was found") from None
            raise
        # A variable in no row has its optimum in closed form, which an interior-point solver only comes near.
        in_no_row = form.forces(np.ones(len(form.constant)), magnitudes=True) == 0
        x = np.where(in_no_row, _optimum_without_rows(form, point.x), point.x)
        return Solution(Point(x, point.y), self)


class Native:
    """Our own first-order solver."""

    name = "native"
    canonical_error = tolerances.CANONICAL["native"]
    treats_equals_alike = True

    @property
    def tie_breaker(self) -> Backend:
        return self

    def solve(self, form: StandardForm, goal: Goal, journal: Journal, start: Point | None) -> Solution:
        if not form.has_rows:
            x = _optimum_without_rows(form, np.full(form.size, 0.5))
            return Solution(Point(x, np.empty(0)), self)
        return self._solve_with_rows(form, goal, journal, start)

    def _solve_with_rows(self, form: StandardForm, goal: Goal, journal: Journal, start: Point | None) -> Solution:
        return self._finish(NativeSearch(form, goal, journal, start))

    def _finish(self, search: NativeSearch) -> Solution:
        point = search.run()
        assert point is not None
        return Solution(point, self)


class Adaptive(Native):
    """The native solver, which hands the problem to CVXPY once it looks slower than factorising would be."""

    def _solve_with_rows(self, form: StandardForm, goal: Goal, journal: Journal, start: Point | None) -> Solution:
        search = NativeSearch(form, goal, journal, start)
        work = max(_WORK_BEFORE_LOOKING, _STEPS_BEFORE_LOOKING * form.entries)
        point = search.run(work)
        if point is not None:
            return Solution(point, self)
        from fairpsl_cli.solvers.external.factorising import factorising

        estimate = factorising(form)
        if estimate.is_narrow:
            point = _while_it_keeps_pace(search, max(work, _FIRST_SHARE * estimate.work), _LAST_SHARE * estimate.work)
        else:
            point = search.run(_LAST_SHARE * estimate.work)
        if point is not None:
            return Solution(point, self)
        journal.on_progress("solving: by factorisation")
        suits_the_simplex_method = estimate.is_like_a_chain and not form.is_quadratic
        for backend in [HIGHS, CLARABEL] if suits_the_simplex_method else [CLARABEL]:
            with suppress(Unsolved, LimitError):
                solution = backend.solve(form, goal, journal, start=None)
                return self._or_better(solution, search, form) if goal.exact else solution
        # Even at the time limit, the search may have a proven point that it was only polishing.
        return self._finish(search)

    def _or_better(self, solution: Solution, search: NativeSearch, form: StandardForm) -> Solution:
        """The solution, unless it leaves values adrift and the search, given a last chance, comes nearer."""
        certificate = certify(form, solution.point)
        if is_settled_together(form, solution.point, certificate, tolerances.AGREEMENT):
            return solution
        with suppress(Unsolved, LimitError):
            point = search.run(search.work + _WORK_FOR_A_LAST_CHANCE)
            if point is not None and certify(form, point).regret < certificate.regret:
                return Solution(point, self)
        return solution


def _while_it_keeps_pace(search: NativeSearch, work: float, most_work: float) -> Point | None:
    """Runs the search for this much work, and then doubles that for as long as it gains digits briskly."""
    point = search.run(work)
    while point is None and work < most_work:
        lacked = search.digits_lacking
        work *= 2
        point = search.run(min(work, most_work))
        if search.digits_lacking > _GAINS_TO_COME * (lacked - search.digits_lacking):
            break
    return point


NATIVE: Backend = Native()
ADAPTIVE: Backend = Adaptive()
CLARABEL: Backend = Cvxpy("clarabel")
HIGHS: Backend = Cvxpy("highs")


def _optimum_without_rows(form: StandardForm, near: Floats) -> Floats:
    """Where each variable's own cost is least. Where that cost is flat, it is the value nearest to `near`."""
    faint_pull = 1e-12 * form.force_unit
    return form.pieces.proximal(faint_pull)(np.zeros(form.size), near)


def backend_named(solver: str) -> Backend:
    """The backend for a value of `--solver` other than `auto`."""
    return NATIVE if solver == NATIVE.name else Cvxpy(solver)


def backends_for(solver: str, form: StandardForm, is_large: bool) -> list[Backend]:
    """The backends to try in turn for a value of `--solver`. Under `auto` CVXPY stands by, unless the part is large."""
    if solver != "auto":
        return [backend_named(solver)]
    if form.remote:
        return [NATIVE]
    if is_large:
        return [ADAPTIVE]
    return [ADAPTIVE, CLARABEL] if form.is_quadratic else [ADAPTIVE, CLARABEL, HIGHS]


def solve_with(
    backend: Backend, form: StandardForm, goal: Goal, journal: Journal, start: Point | None = None
) -> Solution:
    """Solves any problem, even one with no variables. Raises `Infeasible` or `Unsolved`."""
    if form.size:
        return backend.solve(form, goal, journal, start)
    if (form.constant > tolerances.FEASIBLE).any():
        raise Infeasible
    return Solution(Point(np.empty(0), np.zeros(len(form.constant))), backend)


def optimise(form: StandardForm, solver: str, goal: Goal, journal: Journal, start: Point | None = None) -> Solution:
    """Solves a problem with the backend of this name, and does not break its ties."""
    return solve_with(backend_named(solver), form, goal, journal, start)
