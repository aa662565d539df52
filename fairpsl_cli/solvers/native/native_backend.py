"""The native solver: first-order steps on a working set of rows, until a certificate says stop."""

import math
from dataclasses import replace
from enum import Enum, auto

import numpy as np

from fairpsl_cli.core import tolerances
from fairpsl_cli.core.arrays import Floats, Mask
from fairpsl_cli.core.journal import Journal
from fairpsl_cli.solvers.native.halpern import Halpern
from fairpsl_cli.solvers.native.polishing import Polishing, Proven
from fairpsl_cli.solvers.native.repair import repaired
from fairpsl_cli.solvers.native.settling import Attempt, Settling
from fairpsl_cli.solvers.native.stepping import Stepper
from fairpsl_cli.solvers.native.stragglers import Stragglers, may_have_stragglers
from fairpsl_cli.solvers.native.working import WorkingSet, for_all_rows
from fairpsl_cli.solvers.problem.certificate import Certificate, certify, is_settled_together, proves_infeasible
from fairpsl_cli.solvers.problem.form import Goal, Infeasible, Point, RowsLost, StandardForm, Unsolved

_FIRST_BALANCE = 0.35
# With a proven point in hand, polishing stops this long before the time limit.
LAST_SECONDS = 1.0

# The working set is rebuilt when the rows outside it cost this share of the point's distance from its bound,
_MISSED_SHARE = 0.25
# or when this share of its rows are far from broken, but on average at most once in so many steps.
_FAR_SHARE = 0.15
_STEPS_FOR_A_REBUILD = 32
# After this many rebuilds the set only grows, so the search cannot cycle.
_REBUILDS_THAT_DROP_ROWS = 6

# Work is counted in visits to matrix entries. The solver gives up after this much, or this many steps if that is more.
_MOST_WORK = 5e9
_MOST_STEPS = 200_000
# Even a tiny step takes time. It counts as this many entries more: always, and in the work done.
_STEP_OVERHEAD = 1000
_WORK_OVERHEAD = 10_000

# Stragglers are looked for where a step is this much work. The optimality gap must be below this,
_WORK_FOR_STRAGGLERS = 50_000
_GAP_FOR_STRAGGLERS = 1e-3
# unless no more than this share of the variables are unsettled.
_FEW_UNSETTLED = 0.25
# Even then the hard rows must nearly hold, since a window's force is still growing before that, and will move more.
_NEARLY_FEASIBLE = 1e-3
# Moving them can unsettle others, so up to this many of their problems are solved in a row.
_WAVES = 4

# A round is an eighth of the steps so far. It may pass the usual length only while it is no more than so much work.
_SHORTEST_ROUND = 16
_USUAL_ROUND = 64
_ROUND_WORK = 2e6


class _Standing(Enum):
    """How a point fares on the working set: short of the tolerance, meeting it, or also as polished as was asked."""

    FAR = auto()
    CLOSE = auto()
    DONE = auto()


class NativeSearch:
    """One solve by the native solver, which can pause after some work and go on later.

    Unless it is `nested` as the problem of some stragglers and their neighbours, it settles its own stragglers apart.
    """

    def __init__(
        self, form: StandardForm, goal: Goal, journal: Journal, start: Point | None, nested: bool = False
    ) -> None:
        self._form = form
        self._goal = goal
        self._journal = journal
        self._stepper = Stepper(journal)
        self._remote = form.remote
        self._hard = form.restricted(form.hard)
        self._working = WorkingSet(form)
        self._rebuilds = 0
        self._steps = 0
        self.work = 0.0
        # How many digits the best point so far lacks, in its optimality gap or in the error that it must reach.
        self.digits_lacking = math.inf
        self._polishing = Polishing(goal)
        is_rough = goal.error == math.inf
        self._next_settling = math.inf if nested or is_rough or form.remote else 0
        if self._remote:
            self._remote.begin(warm=start is not None)
        self._rebuild(_first_point(form, start), may_drop=True)
        self._last_step = max(_MOST_STEPS, _MOST_WORK / self._step_work)

    def _rebuild(self, point: Point, may_drop: bool) -> None:
        """Starts the method afresh on a new working set, from a point that has a multiplier for every row."""
        self._free_method()
        part, y = self._working.renewed(point.x, point.y, may_drop)
        point = replace(point, y=y)
        self._step_work = part.entries + part.size + _STEP_OVERHEAD
        remote_force: Floats | float = 0.0
        if self._remote:
            renewal = self._remote.renew(point.x, may_drop)
            self._step_work += renewal.entries
            remote_force = renewal.force
        tries_plain_steps = self._goal.error < math.inf and part.is_smooth and not self._remote
        self._method: Halpern = Halpern(
            part, point, point.balance or 1.0, self._stepper, remote_force, is_anchored=not tries_plain_steps
        )
        self._rebuilds += 1

    def _free_method(self) -> None:
        """Frees the working set, which is most of a solve's memory, to make room for what is built next."""
        if hasattr(self, "_method"):
            del self._method

    def _over_all_rows(self, point: Point) -> Point:
        """A copy of a point over the working set, with a multiplier for every row."""
        return Point(point.x.copy(), for_all_rows(point.y, self._working.rows), self._method.balance)

    def _candidate(self) -> tuple[Point, Certificate]:
        """The latest point, with its hard rows repaired if that alone keeps it from the goal.

        Raises `Infeasible` if the multipliers have found a proof of that.
        """
        part, point, goal = self._method.form, self._method.point, self._goal
        may_settle = self._steps >= self._next_settling and self._step_work >= _WORK_FOR_STRAGGLERS
        certificate = certify(part, point, noting=may_settle)
        if certificate.violation <= tolerances.FEASIBLE:
            return point, certificate
        # A repaired point is never exact, so an exact goal needs one only to fall back on.
        needs_a_fallback = goal.is_hurried and self._polishing.best is None and not part.hard.all()
        if certificate.optimality_gap(goal.floor) <= 2 * goal.tolerance and (needs_a_fallback or not goal.exact):
            mended = replace(point, x=repaired(self._hard, point.x))
            mended_certificate = certify(part, mended)
            if mended_certificate.meets(goal):
                return mended, mended_certificate
        if any(proves_infeasible(self._hard, direction) for direction in self._method.dual_directions(part.hard)):
            raise Infeasible
        return point, certificate

    def run(self, work: float = math.inf) -> Point | None:
        """Returns a proven point, or None once it has done this much work in all. It can then be run again.

        Where the goal's `error` proves out of reach, the point only meets the tolerance.
        """
        try:
            return self._search(work)
        except RowsLost as loss:
            # There is no method if the loss came during a rebuild.
            if hasattr(self, "_method"):
                loss.recent = self._over_all_rows(self._method.anchor)
            raise

    def _search(self, work: float) -> Point | None:
        optimality_gap = math.inf
        while self._may_go_on():
            if self.work >= work:
                return None
            restarted = self._advance()
            point, certificate = self._candidate()
            optimality_gap = certificate.optimality_gap(self._goal.floor)
            needed_error = tolerances.PERSON if self._goal.is_hurried else self._goal.error
            shortfall = max(optimality_gap / self._goal.tolerance, certificate.error / needed_error, 1)
            self.digits_lacking = min(self.digits_lacking, math.log10(shortfall))
            self._journal.on_progress(
                f"solving: step {self._steps:,}, gap {optimality_gap:.1e}, violation {certificate.violation:.1e}"
            )
            standing = self._standing(self._method.form, point, certificate)
            if standing is not _Standing.DONE and self._may_have_stragglers(certificate):
                point = self._over_all_rows(point)
                del certificate
                if self._settle_stragglers(point):
                    break
                continue
            newly_close = standing is _Standing.CLOSE and self._polishing.best is None
            worth_a_review = restarted or newly_close or standing is _Standing.DONE
            if worth_a_review and self._review_against_all_rows(point, certificate, standing):
                break
        proven = self._polishing.best
        if proven is None:
            raise Unsolved(f"after {self._steps:,} steps its gap is {optimality_gap:.1e}")
        if proven.error > max(self._goal.error, tolerances.PERSON):
            self._journal.warn("the gap is proven, but some single values had not settled when the solver stopped")
        if self._remote:
            self._remote.settle()
        self._free_method()
        return replace(proven.point, y=for_all_rows(proven.point.y, proven.rows))

    def _may_go_on(self) -> bool:
        """Whether steps and time are left. With no proven point in hand, the time limit raises."""
        if self._polishing.best is None:
            self._journal.time_left()
        elif self._journal.seconds_to_limit < LAST_SECONDS:
            return False
        return self._steps < self._last_step and not self._polishing.is_given_up(self._steps, self.work)

    def _advance(self) -> bool:
        """Takes a round of steps, and says whether the method restarted."""
        # Rounds are short at first, while the working set and the balance are still far off.
        longest = max(_USUAL_ROUND, _ROUND_WORK // self._step_work)
        steps = int(np.clip(self._steps // 8, _SHORTEST_ROUND, longest))
        restarted = self._method.advance(steps, self._steps + steps)
        self._steps += steps
        self.work += steps * (self._step_work + _WORK_OVERHEAD)
        return restarted

    def _standing(self, form: StandardForm, point: Point, certificate: Certificate) -> _Standing:
        if not certificate.meets(self._goal):
            return _Standing.FAR
        if certificate.error > self._goal.error:
            return _Standing.CLOSE
        if self._goal.exact and not is_settled_together(form, point, certificate, tolerances.DRIFT):
            return _Standing.CLOSE
        return _Standing.DONE

    def _review_against_all_rows(self, point: Point, certificate: Certificate, standing: _Standing) -> bool:
        """Keeps the point if it is proven, and rebuilds the working set if that fits badly. Says whether to stop."""
        survey = self._working.survey(point.x)
        if self._remote:
            survey = sum(self._remote.survey(point.x), survey)
        is_close = standing is not _Standing.FAR
        lacks_rows = survey.worst > self._goal.error
        whole = replace(
            certificate, objective=certificate.objective + survey.cost, regret=certificate.regret + survey.cost
        )
        if is_close and whole.meets(self._goal):
            is_final = standing is _Standing.DONE and not lacks_rows
            self._keep(point, self._working.rows, max(certificate.error, survey.worst), is_final)
            if is_final:
                return True
        may_drop = self._rebuilds <= _REBUILDS_THAT_DROP_ROWS
        misses_much = survey.cost > _MISSED_SHARE * (max(certificate.regret, 0) + certificate.credit)
        # Far rows cost time, and make the steps of a variable with many of them far too short.
        is_bloated = (
            may_drop and self._steps >= _STEPS_FOR_A_REBUILD * self._rebuilds and survey.far > _FAR_SHARE * survey.rows
        )
        if misses_much or (is_close and lacks_rows) or is_bloated:
            self._rebuild(self._over_all_rows(point), may_drop)
        return False

    def _keep(self, point: Point, rows: Mask, error: float, is_final: bool) -> None:
        """Remembers a proven point, whose multipliers are those of these rows, if it is final or the best so far."""
        if not (is_final or self._polishing.is_improved_by(error)):
            return
        copy = Point(point.x.copy(), point.y.copy(), point.balance)
        self._polishing.keep(Proven(copy, rows, error), self._steps, self.work, self._step_work)
        if self._remote:
            self._remote.keep()

    def _may_have_stragglers(self, certificate: Certificate) -> bool:
        if certificate.errors is None:
            return False
        if certificate.optimality_gap(self._goal.floor) > _GAP_FOR_STRAGGLERS:
            unsettled = np.count_nonzero(certificate.errors > self._goal.error)
            return bool(unsettled <= _FEW_UNSETTLED * self._form.size and certificate.violation <= _NEARLY_FEASIBLE)
        return may_have_stragglers(self._form, certificate, self._goal.error)

    def _settle_stragglers(self, point: Point) -> bool:
        """Solves the stragglers apart, from a point over all the rows. Says whether the goal is then met.

        If it is not, the method starts afresh.
        """
        goal = self._goal
        self._free_method()
        settling = Settling(self._form, goal, point, self._step_work, self._search_apart)
        work_before = self.work
        for _ in range(_WAVES):
            stragglers = settling.stragglers()
            has_moved = stragglers is not None and settling.solve(stragglers)
            self.work = work_before + settling.work
            if stragglers is None or not has_moved:
                break
            standing = self._standing(self._form, point, settling.certificate)
            if standing is not _Standing.FAR:
                is_final = standing is _Standing.DONE
                self._keep(point, np.ones(len(point.y), bool), settling.certificate.error, is_final)
                if is_final:
                    return True
            if stragglers.error > goal.error or not self._may_go_on():
                break
        # Each failure doubles the wait, so failures cost a small share of all the work.
        wait = max(_SHORTEST_ROUND, self._steps // 4) if settling.has_moved else self._steps
        self._next_settling = self._steps + wait
        del settling
        self._rebuild(point, may_drop=self._rebuilds <= _REBUILDS_THAT_DROP_ROWS)
        return False

    def _search_apart(self, stragglers: Stragglers, goal: Goal, start: Point, work: float) -> Attempt:
        search = NativeSearch(stragglers.form, goal, self._journal.muted(), start, nested=not stragglers.is_closed)
        try:
            found = search.run(work)
        except (Infeasible, Unsolved):
            # The variables that are held may be to blame.
            return Attempt(None, search.work)
        return Attempt(found or search._over_all_rows(search._method.point), search.work)


def _first_point(form: StandardForm, start: Point | None) -> Point:
    """The start, moved into the ranges of the variables and the multipliers."""
    lower, upper = form.pieces.lower, form.pieces.upper
    y = np.zeros(len(form.constant))
    if start is None:
        # Starting all variables alike gives identically placed people equal values.
        return Point(np.clip(np.full(form.size, 0.5), lower, upper), y, _FIRST_BALANCE)
    form.by_block(lambda part, rows: np.clip(start.y[rows], *part.dual_range, out=y[rows]))
    return Point(np.clip(start.x, lower, upper), y, start.balance or _FIRST_BALANCE)
