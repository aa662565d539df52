"""The native solver: first-order steps on a working set of rows, until a certificate says stop."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from fairpsl_cli.arrays import Floats, Mask
from fairpsl_cli.journal import Journal
from fairpsl_cli.solvers.certificate import FEASIBLE, certify, optimality_error, proves_infeasible
from fairpsl_cli.solvers.halpern import Halpern
from fairpsl_cli.solvers.kernel import load_kernel, use_threads
from fairpsl_cli.solvers.problem import Goal, Infeasible, Point, Problem, Unsolved

EXACT = 1e-8
_PARALLEL_ENTRIES = 30_000
# A row joins the working set when it is this near to being broken. No round number, so no row sits on the edge.
_MARGIN = 0.0137
_REBUILDS_THAT_DROP_ROWS = 6
# The solver gives up after about this many operations on matrix entries, or this many steps if that is more.
_WORK, _STEPS = 5e9, 200_000


def kernel_for(journal: Journal) -> Callable[..., None]:
    return load_kernel(lambda: journal.note("compiling the native solver; this takes some seconds, and happens once"))


def solve_natively(problem: Problem, goal: Goal, journal: Journal, start: Point | None = None) -> Point:
    return _Search(problem, goal, journal, start).run()


class _Search:
    def __init__(self, problem: Problem, goal: Goal, journal: Journal, start: Point | None) -> None:
        self._problem, self._goal, self._journal = problem, goal, journal
        self._kernel = kernel_for(journal)
        # Starting all variables alike gives identically placed people equal values.
        start = start or Point(np.full(problem.size, 0.5), np.zeros(len(problem.constant)))
        x = np.clip(start.x, problem.pieces.lower, problem.pieces.upper)
        self._rebuilds, self._steps = 0, 0
        self._rebuild(Point(x, np.clip(start.y, *problem.dual_range)), problem.residuals(x), problem.hard, 1.0)

    def _rebuild(self, point: Point, residuals: Floats, kept: Mask, balance: float) -> None:
        self._working = kept | (residuals > -_MARGIN) | (point.y != 0)
        part = self._problem.restricted(self._working)
        self._method = Halpern(part, Point(point.x, point.y[self._working]), balance, self._kernel)
        self._entries = part.matrix.nnz + part.size
        self._rebuilds += 1
        use_threads(self._entries >= _PARALLEL_ENTRIES)

    def _whole_point(self) -> Point:
        y = np.zeros(len(self._working))
        y[self._working] = self._method.point.y
        return Point(self._method.point.x.copy(), y)

    def run(self) -> Point:
        proven: Point | None = None
        steps_to_prove = 0
        while self._steps < max(_STEPS, _WORK / (self._entries + 1000)):
            self._journal.time_left()
            # Short rounds at first, while the working set and the balance are still far off.
            steps = int(np.clip(self._steps // 8, 16, max(64, 2e6 // self._entries)))
            self._steps += steps
            restarted = self._method.advance(steps, self._steps)
            part, point = self._method.problem, self._method.point
            certificate = certify(part, point)
            self._journal.on_progress(
                f"solving: step {self._steps:,}, gap {certificate.gap:.1e}, violation {certificate.violation:.1e}"
            )
            if certificate.violation > FEASIBLE and any(proves_infeasible(part, d) for d in self._method.dual_directions):
                raise Infeasible
            close = certificate.meets(self._goal.tolerance)
            exact = close and (not self._goal.exact or optimality_error(part, point) <= EXACT)
            if not (restarted or exact or (close and proven is None)):
                continue

            residuals = self._problem.residuals(point.x)
            left_out = np.where(self._working, -1.0, residuals)
            missed = self._problem.soft_cost(left_out)
            complete = not self._goal.exact or left_out.max(initial=0) <= EXACT
            if close and replace(certificate, objective=certificate.objective + missed).meets(self._goal.tolerance):
                proven, steps_to_prove = self._whole_point(), steps_to_prove or self._steps
                if exact and complete:
                    return proven
            if proven and self._steps > 50 * steps_to_prove + _WORK / 5 / (self._entries + 1000):
                break
            scale = max(1.0, abs(certificate.objective))
            if missed > 0.25 * certificate.gap * scale or (close and not complete):
                may_drop = self._rebuilds <= _REBUILDS_THAT_DROP_ROWS
                kept = self._problem.hard if may_drop else self._working
                self._rebuild(self._whole_point(), residuals, kept, self._method.balance)
        if proven is None:
            raise Unsolved(f"after {self._steps:,} steps its gap is {certificate.gap:.1e}")
        return proven
