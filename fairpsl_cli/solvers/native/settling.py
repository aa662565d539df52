"""Settling the stragglers of one point: solving their problem apart, and keeping its answer unless that does harm."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from fairpsl_cli.solvers.native.stragglers import Stragglers, find_stragglers
from fairpsl_cli.solvers.problem.certificate import certify
from fairpsl_cli.solvers.problem.form import Goal, Point, StandardForm

# Finding their problem and checking its answer cost about so many steps over everything.
_STEPS_FOR_A_WAVE = 8
# Solving it may cost so many, if it is closed or not.
_STEPS_FOR_A_CLOSED_PROBLEM = 600
_STEPS_FOR_AN_OPEN_PROBLEM = 16
_LEAST_WORK_FOR_A_PROBLEM = 2e7
# The answer to a closed one is not taken if it widens the optimality gap this many times.
_SPOILING = 10


class Attempt(NamedTuple):
    """The `point` that a search reached, or None if it failed, and the `work` that it did."""

    point: Point | None
    work: float


# Searches the stragglers' problem, for a goal, from a start, with no more than so much work.
Search = Callable[[Stragglers, Goal, Point, float], Attempt]


class Settling:
    """Moves the stragglers in a `point` over all the rows, whose `certificate` it keeps up to date.

    `step_work` is the work of one step over everything, and `work` adds up what the settling has cost.
    """

    def __init__(self, form: StandardForm, goal: Goal, point: Point, step_work: float, search: Search) -> None:
        self.point = point
        self.certificate = certify(form, point, noting=True)
        self.work = 0.0
        self.has_moved = False
        self._form = form
        self._goal = goal
        self._step_work = step_work
        self._search = search

    def stragglers(self) -> Stragglers | None:
        """The problem of the point's stragglers, or None if it would not be small."""
        self.work += _STEPS_FOR_A_WAVE * self._step_work
        return find_stragglers(self._form, self.point, self.certificate, self._goal.error)

    def solve(self, stragglers: Stragglers) -> bool:
        """Moves the stragglers, and says whether they stay moved."""
        before = self.certificate
        floor = self._goal.floor
        goal = replace(
            self._goal,
            tolerance=self._goal.tolerance / 2,
            error=stragglers.error,
            floor=max(floor, abs(before.objective)),
        )
        start = stragglers.start(self.point)
        steps = _STEPS_FOR_A_CLOSED_PROBLEM if stragglers.is_closed else _STEPS_FOR_AN_OPEN_PROBLEM
        attempt = self._search(stragglers, goal, start, max(steps * self._step_work, _LEAST_WORK_FOR_A_PROBLEM))
        self.work += attempt.work
        if attempt.point is None:
            return False

        stragglers.write(attempt.point, self.point)
        after = certify(self._form, self.point, noting=True)
        if stragglers.is_closed:
            does_harm = after.optimality_gap(floor) > _SPOILING * max(before.optimality_gap(floor), goal.tolerance)
        else:
            does_harm = after.error > before.error
        if does_harm:
            stragglers.write(start, self.point)
            return False
        self.certificate = after
        self.has_moved = True
        return True
