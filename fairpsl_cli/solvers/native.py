"""The native solver: first-order steps on a working set of rows, until a certificate says stop."""

from collections.abc import Callable
from dataclasses import replace
from enum import Enum, auto

import numpy as np

from fairpsl_cli.core import tolerances
from fairpsl_cli.core.arrays import Floats, Mask
from fairpsl_cli.core.journal import Journal
from fairpsl_cli.solvers.certificate import Certificate, certify, optimality_error, proves_infeasible
from fairpsl_cli.solvers.form import Goal, Infeasible, Point, StandardForm, Unsolved
from fairpsl_cli.solvers.halpern import Halpern
from fairpsl_cli.solvers.repair import repaired

_PARALLEL_ENTRIES = 30_000
# A row joins the working set when it is this near to being broken. No round number, so no row sits on the edge.
_MARGIN = 0.0137
_REBUILDS_THAT_DROP_ROWS = 6
_FIRST_BALANCE = 0.35
# Work is counted in visits to matrix entries. NumPy does this much in the time that the kernel takes to load.
_WORK_WITHOUT_KERNEL = 3e7
# The solver gives up after this much work, or this many steps if that is more.
_MOST_WORK, _MOST_STEPS = 5e9, 200_000
_LAST_SECONDS = 1.0


def solve_natively(form: StandardForm, goal: Goal, journal: Journal, start: Point | None = None) -> Point:
    return _Search(form, goal, journal, start).run()


class _Standing(Enum):
    """How a point fares on the working set: short of the gap, within it, or also as polished as was asked."""

    FAR = auto()
    CLOSE = auto()
    DONE = auto()


class _Search:
    def __init__(self, form: StandardForm, goal: Goal, journal: Journal, start: Point | None) -> None:
        self._form, self._goal, self._journal = form, goal, journal
        # Starting all variables alike gives identically placed people equal values.
        start = start or Point(np.full(form.size, 0.5), np.zeros(len(form.constant)))
        x = np.clip(start.x, form.pieces.lower, form.pieces.upper)
        self._rebuilds, self._steps, self._work = 0, 0, 0.0
        self._hard = form.restricted(form.hard)
        self._rebuild(Point(x, np.clip(start.y, *form.dual_range)), form.residuals(x), form.hard, _FIRST_BALANCE)
        self._proven: Point | None = None
        self._last_step = max(_MOST_STEPS, _MOST_WORK / self._entries)

    def _rebuild(self, point: Point, residuals: Floats, kept: Mask, balance: float) -> None:
        self._working = kept | (residuals > -_MARGIN) | (point.y != 0)
        vars(self).pop("_method", None)  # Frees the old working set before the new one is built.
        part = self._form.restricted(self._working)
        self._method = Halpern(part, Point(point.x, point.y[self._working]), balance)
        self._entries = part.matrix.nnz + part.size + 1000
        self._rebuilds += 1

    def _kernel(self) -> Callable[..., None] | None:
        if self._goal.may_skip_kernel and self._work + 150 * self._entries < _WORK_WITHOUT_KERNEL:
            return None
        from fairpsl_cli.solvers.kernel import load_kernel

        notice = "compiling the native solver; this takes some seconds, and happens once"
        return load_kernel(self._entries >= _PARALLEL_ENTRIES, lambda: self._journal.note(notice))

    def _widened(self, point: Point) -> Point:
        y = np.zeros(len(self._working))
        y[self._working] = point.y
        return Point(point.x.copy(), y)

    def _candidate(self) -> tuple[Point, Certificate]:
        """The latest point, with its hard rows repaired if that alone keeps it from the goal."""
        part, point, tolerance = self._method.form, self._method.point, self._goal.tolerance
        certificate = certify(part, point)
        if certificate.violation <= tolerances.FEASIBLE:
            return point, certificate
        if certificate.gap <= 2 * tolerance and not self._goal.exact:
            mended = Point(repaired(self._hard, point.x), point.y)
            if (proof := certify(part, mended)).meets(tolerance):
                return mended, proof
        if any(proves_infeasible(self._hard, direction[part.hard]) for direction in self._method.dual_directions):
            raise Infeasible
        return point, certificate

    def run(self) -> Point:
        """With an `exact` goal that proves out of reach, it returns a point that only meets the tolerance."""
        while self._may_go_on():
            restarted = self._advance()
            point, certificate = self._candidate()
            self._report(certificate)
            standing = self._standing(point, certificate)
            newly_close = standing is _Standing.CLOSE and self._proven is None
            worth_a_review = restarted or newly_close or standing is _Standing.DONE
            if worth_a_review and self._review_against_all_rows(point, certificate, standing):
                break
        if self._proven is None:
            raise Unsolved(f"after {self._steps:,} steps its gap is {certificate.gap:.1e}")
        return self._proven

    def _may_go_on(self) -> bool:
        # With a proven point in hand, the time limit only ends the polishing.
        if self._proven is not None:
            return self._steps < self._last_step and self._journal.seconds_to_limit >= _LAST_SECONDS
        self._journal.time_left()
        return self._steps < self._last_step

    def _advance(self) -> bool:
        """Takes a round of steps, and says whether the method restarted."""
        # Short rounds at first, while the working set and the balance are still far off.
        steps = int(np.clip(self._steps // 8, 16, max(64, 2e6 // self._entries)))
        restarted = self._method.advance(steps, self._steps + steps, self._kernel())
        self._steps += steps
        self._work += steps * (self._entries + 10_000)
        return restarted

    def _report(self, certificate: Certificate) -> None:
        self._journal.on_progress(
            f"solving: step {self._steps:,}, gap {certificate.gap:.1e}, violation {certificate.violation:.1e}"
        )

    def _standing(self, point: Point, certificate: Certificate) -> _Standing:
        if not certificate.meets(self._goal.tolerance):
            return _Standing.FAR
        polished = not self._goal.exact or optimality_error(self._method.form, point) <= tolerances.POLISHED
        return _Standing.DONE if polished else _Standing.CLOSE

    def _review_against_all_rows(self, point: Point, certificate: Certificate, standing: _Standing) -> bool:
        """Keeps the point if it is proven, and widens the working set if that lacks rows. Says whether to stop."""
        residuals = self._form.residuals(point.x)
        left_out = np.where(self._working, -1.0, residuals)
        missed, close = self._form.soft_cost(left_out), standing is not _Standing.FAR
        complete = not self._goal.exact or left_out.max(initial=0) <= tolerances.POLISHED
        whole = replace(certificate, objective=certificate.objective + missed, regret=certificate.regret + missed)
        if close and whole.meets(self._goal.tolerance):
            self._keep(point)
            if standing is _Standing.DONE and complete:
                return True
        if missed > 0.25 * certificate.gap * max(1.0, abs(certificate.objective)) or (close and not complete):
            kept = self._form.hard if self._rebuilds <= _REBUILDS_THAT_DROP_ROWS else self._working
            self._rebuild(self._widened(point), residuals, kept, self._method.balance)
        return False

    def _keep(self, point: Point) -> None:
        if self._proven is None:
            polishing = 20 * self._steps + _MOST_WORK / 5 / (self._entries + 3000)
            self._last_step = min(self._last_step, polishing)
        self._proven = self._widened(point)
