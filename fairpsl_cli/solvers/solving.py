"""Solving a presolved program: part by part, and again with the lazy rules' ground rules that the answer breaks."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from fairpsl_cli.core import tolerances
from fairpsl_cli.core.arrays import Floats, Ints, Mask
from fairpsl_cli.core.errors import LimitError
from fairpsl_cli.core.journal import Journal
from fairpsl_cli.options.solving import SolverOptions
from fairpsl_cli.solvers.answers import Answer, best_answer
from fairpsl_cli.solvers.backends import Backend, backends_for
from fairpsl_cli.solvers.problem.certificate import proven_regret
from fairpsl_cli.solvers.problem.form import Goal, Infeasible, Point, RowsLost, StandardForm
from fairpsl_cli.solvers.problem.parts import LARGE_ROWS, Part, bundles, part_within, parts_of
from fairpsl_cli.solvers.problem.presolve import Presolved
from fairpsl_cli.solvers.problem.program import Block, Constraints, Searched
from fairpsl_cli.solvers.problem.remote_parts import in_large_parts, with_fetched_rows
from fairpsl_cli.solvers.problem.sparse import times
from fairpsl_cli.solvers.ties import Leeway

# While many ground rules are still missing, a rough answer is enough to find them.
_ROUGH_TOLERANCES = (1e-2, 1e-3)
# They are few once they are under this share of the rows.
_FEW_MISSING = 0.1
# Nearly broken ground rules are held too, unless they are more than this many times the broken ones, plus so many.
_NEAR_FOR_A_BROKEN = 5
_NEAR_ANYWAY = 50_000
# A model with fewer ground rules is not cut into parts.
_GROUND_RULES_TO_SPLIT = 10_000
# A large part's tie-break is given up after this many steps' work, and this much more, without a tenfold gain.
_PATIENT_STEPS = 64
_PATIENT_WORK = 1e9


@dataclass(frozen=True)
class Optimum:
    """`values` are as written, one for each target. `point` is over `presolved` and its constraints.

    `presolved` holds the ground rules that the answer needed. `multipliers` belong to the constraints.
    `leeway` is over the targets, and is there if the tie-break of some part was given up. The optimum `was_hurried`
    if `--canonical` would have gone on with that.
    """

    values: Floats
    bound: float
    canonical: bool
    leeway: Leeway | None
    was_hurried: bool
    solver: str
    point: Point
    multipliers: Floats
    presolved: Presolved

    @property
    def unrounded(self) -> Floats:
        return self.point.x[self.presolved.variable_of]

    def leaves_free(self, column: int) -> bool:
        """Whether this target was not settled, and may have another value in another optimum."""
        return bool(self.leeway and self.leeway.free[column])


class InfeasibleRows(Infeasible):
    """The hard rows cannot all hold, and `presolved` holds enough ground rules to show it."""

    def __init__(self, presolved: Presolved) -> None:
        self.presolved = presolved


def check_solver(options: SolverOptions) -> None:
    """Refuses a `--solver` that is not installed. CVXPY is slow to import, so it is asked only about its own."""
    if options.solver not in ("auto", "native"):
        from fairpsl_cli.solvers.external.cvxpy_backend import check_installed

        check_installed(options.solver)


def solve(
    presolved: Presolved,
    constraints: Constraints,
    options: SolverOptions,
    journal: Journal,
    warm: Optimum | None = None,
) -> Optimum:
    """The optimum under the constraints. Raises `InfeasibleRows` if they and the hard rules cannot all hold.

    A `warm` start is from this problem, or from it with fewer rows or other constraints or weights.
    """
    error = math.inf if options.rough else tolerances.POLISHED
    final_goal = Goal(options.tolerance * tolerances.SHARE_OF_GAP, error)
    rough_goals = []
    if presolved.program.lazy and warm is None:
        rough_goals = [Goal(tolerance) for tolerance in _ROUGH_TOLERANCES if tolerance > final_goal.tolerance]
    while True:
        is_final = not rough_goals
        goal = final_goal if is_final else rough_goals.pop(0)
        round_options = options if is_final else replace(options, rough=True)
        start = _warm_start(presolved, constraints, warm)
        # The earlier answer is let go before the next is sought, as each has a multiplier for every row.
        warm = None
        try:
            warm = _solve_held(presolved, constraints, round_options, goal, journal, start)
            del start
            near = presolved.program.not_held(warm.unrounded, -tolerances.NEARLY_BROKEN, journal)
            missing = _missing(warm, near, goal)
            if is_final and not missing:
                return _with_search_kept(warm, near)
            del near
            if sum(map(len, missing)) <= _FEW_MISSING * len(presolved.form.constant):
                rough_goals = []
            if missing:
                presolved = presolved.holding(missing)
        except Infeasible:
            raise InfeasibleRows(presolved) from None
        limit = presolved.program.most_held
        if sum(map(len, presolved.program.blocks)) > limit:
            message = f"the answer needs over {limit:,} ground rules to be held, which is the limit"
            raise LimitError(message, remedy="raise the limit with --max-ground-rules")
        journal.on_progress(f"solving: {presolved.program.held_rules:,} ground rules are held")


def _with_search_kept(optimum: Optimum, near: list[Block]) -> Optimum:
    """The optimum, whose program knows what the rounded values break. Rounding can break only a rule that is `near`."""
    program = optimum.presolved.program
    if not program.lazy:
        return optimum
    broken = (block.take(block.distances(optimum.values) > 0) for block in near)
    searched = Searched(
        replace(program, searched=None), optimum.values.copy(), tuple(block for block in broken if len(block))
    )
    return replace(optimum, presolved=replace(optimum.presolved, program=replace(program, searched=searched)))


def _missing(optimum: Optimum, near: list[Block], goal: Goal) -> list[Block]:
    """Which of the `near` ground rules to hold next: none, if they spoil neither the proof nor anyone's value."""
    program = optimum.presolved.program
    values = optimum.unrounded
    residuals = [times(block.matrix, values) + block.constant for block in near]

    cost = replace(program, blocks=tuple(near), remote=None).assess_held(values).objective
    # They may cost half of that part of the user's tolerance which the solver was not given.
    bearable_cost = goal.tolerance * (1 / tolerances.SHARE_OF_GAP - 1) / 2 * max(1.0, optimum.bound)
    slight = goal.error if optimum.canonical else max(goal.error, tolerances.PERSON)
    are_slight = all(
        residual.max() <= (tolerances.FEASIBLE if block.weight is None else slight)
        for block, residual in zip(near, residuals, strict=True)
    )
    if cost <= bearable_cost and are_slight:
        return []

    missing = []
    for block, residual in zip(near, residuals, strict=True):
        broken = residual > 0
        if len(block) <= _NEAR_FOR_A_BROKEN * broken.sum() + _NEAR_ANYWAY:
            missing.append(block)
        elif broken.any():
            missing.append(block.take(broken))
    return missing


def _solve_held(
    presolved: Presolved,
    constraints: Constraints,
    options: SolverOptions,
    goal: Goal,
    journal: Journal,
    start: Point | None,
) -> Optimum:
    """The optimum under only the ground rules that are held. A large model on one machine is solved in parts."""
    form = presolved.with_constraints(constraints)
    ground_rules = presolved.program.ground_rules
    # A cluster solves the whole as one part, whose size goes by its ground rules.
    parts: Iterable[Part] = [Part.whole(form, is_large=form.remote is not None and ground_rules > LARGE_ROWS)]
    if ground_rules >= _GROUND_RULES_TO_SPLIT and form.size and not form.remote:
        found = bundles(form)
        parts = parts_of(form, found)
        # The parts' floors add up to that of the whole.
        goal = replace(goal, floor=1 / len(found.are_large))

    places = []
    answers = []
    regret = 0.0
    for part in parts:
        backends = backends_for(options.solver, part.form, part.is_large)
        part_goal = goal
        if part.is_large and not options.canonical:
            step_work = 2 * ground_rules if form.remote else part.form.entries
            part_goal = replace(goal, patience=_PATIENT_STEPS * step_work + _PATIENT_WORK)
        part_start = _start_of_part(start, part, form) if start else None
        answer, part_regret = _proven(part.form, backends, part_goal, journal, part_start, options.rough)
        places.append((part.variables, part.rows))
        answers.append(answer)
        regret += part_regret

    x, y = _together(answers, places, form)
    largest = max(answers, key=lambda answer: len(answer.point.y))
    values = x[presolved.variable_of]
    return Optimum(
        # Adding 0 turns -0.0 into 0.0.
        values=np.round(values, tolerances.DECIMALS) + 0.0,
        # The objective comes from the ground rules themselves, since presolve's polynomials lose digits.
        bound=presolved.program.assess_held(values).objective - regret,
        canonical=all(answer.canonical for answer in answers),
        leeway=_leeway(answers, places, x, presolved.variable_of),
        was_hurried=any(answer.was_hurried for answer in answers),
        solver=largest.solver,
        point=Point(x, y, largest.point.balance),
        multipliers=y[len(presolved.form.constant) :],
        presolved=presolved,
    )


def _start_of_part(start: Point, part: Part, whole: StandardForm) -> Point:
    """A part's share of a start. The balance came from the largest part, so it suits only one with most of the rows."""
    has_most_rows = 2 * len(part.form.constant) > len(whole.constant)
    return Point(start.x[part.variables], start.y[part.rows], start.balance if has_most_rows else None)


def _together(
    answers: list[Answer], places: list[tuple[Ints | slice, Mask | slice]], whole: StandardForm
) -> tuple[Floats, Floats]:
    """The values and the multipliers of the whole, from each part's answer and the places of its variables and rows."""
    if len(answers) == 1:
        [answer] = answers
        return answer.point.x, answer.point.y
    x = np.empty(whole.size)
    y = np.empty(len(whole.constant))
    for answer, (variables, rows) in zip(answers, places, strict=True):
        x[variables] = answer.point.x
        y[rows] = answer.point.y
    return x, y


def _leeway(
    answers: list[Answer], places: list[tuple[Ints | slice, Mask | slice]], x: Floats, variable_of: Ints
) -> Leeway | None:
    """The targets' leeway, from that of each part that has one."""
    if not any(answer.leeway for answer in answers):
        return None
    lowest = x.copy()
    highest = x.copy()
    for answer, (variables, _) in zip(answers, places, strict=True):
        if answer.leeway:
            lowest[variables], highest[variables] = answer.leeway
    return Leeway(lowest[variable_of], highest[variable_of])


def _proven(
    form: StandardForm, backends: list[Backend], goal: Goal, journal: Journal, start: Point | None, rough: bool
) -> tuple[Answer, float]:
    """An answer, and the most by which it can be above the optimum. If a worker is lost, the solve goes on."""
    while True:
        try:
            answer = best_answer(form, backends, goal, journal, start, rough)
            if form.remote and answer.leeway and goal.is_hurried:
                answer = _with_small_parts_settled(form, answer, goal, journal)
            return answer, proven_regret(form, answer.point)
        except RowsLost as loss:
            start = loss.recent or start
            if start:
                # The balance suited multipliers that had settled, and would let the lost ones grow back far too slowly.
                start = replace(start, balance=None)


def _with_small_parts_settled(form: StandardForm, answer: Answer, goal: Goal, journal: Journal) -> Answer:
    """A cluster solves all the parts as one. If it gave up the tie-break, the small parts get theirs on the driver."""
    assert answer.leeway
    is_small = ~in_large_parts(form)
    if not is_small.any():
        return answer
    local, point = with_fetched_rows(form, answer.point, is_small)
    rows = local.rows_with(is_small)
    part = part_within(local, is_small, rows, point.x)
    start = Point(point.x[is_small], point.y[rows])
    backends = backends_for("auto", part, is_large=False)
    settled = best_answer(part, backends, replace(goal, patience=math.inf), journal, start, rough=False)
    x, lowest, highest = (each.copy() for each in (point.x, *answer.leeway))
    x[is_small] = settled.point.x
    lowest[is_small], highest[is_small] = settled.leeway or (settled.point.x, settled.point.x)
    canonical = settled.canonical and bool(is_small.all())
    if canonical:
        return Answer(replace(answer.point, x=x), answer.solver, canonical)
    return replace(answer, point=replace(answer.point, x=x), leeway=Leeway(lowest, highest))


def _warm_start(presolved: Presolved, constraints: Constraints, warm: Optimum | None) -> Point | None:
    """An earlier optimum as a point of this problem. What it has no value for starts as in a cold start."""
    if warm is None:
        return None
    size = presolved.form.size
    rows = len(presolved.form.constant)
    earlier_rows = len(warm.presolved.form.constant)
    helpers = constraints.matrix.shape[1] - presolved.program.size if len(constraints) else 0
    x = np.full(size + helpers, 0.5)
    y = np.zeros(rows + len(constraints))
    has_like_constraints = len(warm.point.x) == len(x) and len(warm.multipliers) == len(constraints)
    if has_like_constraints:
        x[:] = warm.point.x
        y[rows:] = warm.multipliers
    else:
        x[:size] = warm.point.x[:size]
    y[:earlier_rows] = warm.point.y[:earlier_rows]
    return Point(x, y, warm.point.balance)
