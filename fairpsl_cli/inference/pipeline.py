"""The pipeline, in order: load, take the census, ground, presolve, solve, verify, decide and measure."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

from fairpsl_cli.core.arrays import Floats
from fairpsl_cli.core.errors import InputError, LimitError, Mistakes
from fairpsl_cli.core.journal import Journal
from fairpsl_cli.core.options import Deciding, Inputs, Solving
from fairpsl_cli.decisions.request import Decisions, decision_relations
from fairpsl_cli.evidence.store import Relation
from fairpsl_cli.fairness import measuring
from fairpsl_cli.fairness.census import Census
from fairpsl_cli.fairness.constraints import Floors, RateRows, rates_over_columns
from fairpsl_cli.fairness.grouping import census_of_listed
from fairpsl_cli.fairness.measures import Window
from fairpsl_cli.fairness.measuring import BASELINE, CUTOFF, DECISION, SCORE, Measurement, above_cutoff, measure
from fairpsl_cli.fairness.pooling import fixed_by_hard_rules, pooled_over_classes
from fairpsl_cli.fairness.verdict import MetEmptily, Verdict, judge
from fairpsl_cli.grounding.grounder import ground
from fairpsl_cli.inference.infeasibility import explain_infeasibility
from fairpsl_cli.inference.verification import verify
from fairpsl_cli.solvers.form import Infeasible
from fairpsl_cli.solvers.presolve import Presolved, presolve
from fairpsl_cli.solvers.program import DECIMALS, Assessment, Constraints, Program
from fairpsl_cli.solvers.solving import Solution, check_solver, solve
from fairpsl_cli.sources.catalog import Role
from fairpsl_cli.sources.study import Project, describe, load


@dataclass(frozen=True)
class Grounded:
    """Everything that several solves of one project share."""

    project: Project
    censuses: list[Census]
    program: Program
    presolved: Presolved

    def scores(self, census: Census, values: Floats) -> Floats:
        """Each person's value, given the values of the targets."""
        return self.project.evidence.relations[census.pattern.decision.predicate].filled_in(values)[census.row]

    @property
    def enforces(self) -> bool:
        return any(census.pattern.windows for census in self.censuses)

    @property
    def needs_floors(self) -> bool:
        return any(census.pattern.windows and census.pattern.no_levelling_down for census in self.censuses)

    def with_windows(self, windows: tuple[Window, ...]) -> "Grounded":
        return replace(self, censuses=[census.with_windows(windows) for census in self.censuses])


@dataclass(frozen=True)
class Solved:
    """A solution whose values, as written, were checked against every hard rule and window."""

    solution: Solution
    assessment: Assessment
    rows: RateRows
    constraints: Constraints

    @property
    def values(self) -> Floats:
        return self.solution.values

    @property
    def bound(self) -> float:
        """Rounding can break a hard rule by a hair, and so beat the optimum. That excess then shows as a gap."""
        return max(self.assessment.objective - abs(self.assessment.objective - self.solution.bound), 0.0)

    @property
    def gap(self) -> float:
        return (self.assessment.objective - self.bound) / max(1.0, self.assessment.objective)


@dataclass(frozen=True)
class Inference:
    """`shown` are the predicates whose atoms are written."""

    grounded: Grounded
    solved: Solved
    baseline: Solved | None
    decisions: Decisions | None
    shown: list[Relation]

    @cached_property
    def measurements(self) -> list[Measurement]:
        multipliers, found = self.solved.rows.by_pair(self.solved.solution.multipliers), []
        for census in self.grounded.censuses:
            scores = self.grounded.scores(census, self.solved.values)
            found += measure(census, scores, SCORE, enforcing=True, multipliers=multipliers)
            found += measure(census, above_cutoff(scores), CUTOFF)
            if self.decisions:
                found += measure(
                    census, self.grounded.scores(census, self.decisions.values) == 1, DECISION, enforcing=True
                )
            if self.baseline:
                found += measure(census, self.grounded.scores(census, self.baseline.values), BASELINE)
        return found

    @cached_property
    def verdict(self) -> Verdict:
        grounded, fixed = self.grounded, list[MetEmptily]()
        for census in (census for census in grounded.censuses if census.pattern.windows):
            fixed += pooled_over_classes(census, grounded.scores(census, self.solved.values))
        if grounded.enforces:
            fixed += fixed_by_hard_rules(grounded.censuses, grounded.project.evidence, grounded.program)
        return judge(grounded.censuses, self.measurements, fixed=fixed)


def infer(
    inputs: Inputs,
    windows: tuple[Window, ...] | None,
    solving: Solving,
    journal: Journal,
    baseline: bool = False,
    deciding: Deciding | None = None,
    predicates: Sequence[str] = (),
) -> Inference:
    check_solver(solving)
    project = load_model(inputs, windows, journal)
    shown = project.evidence.inferred_named(predicates)
    decided = decision_relations(project.patterns, project.evidence, shown, deciding) if deciding else []
    grounded = prepare(project, journal)
    unconstrained = None
    if grounded.enforces and (baseline or deciding or grounded.needs_floors):
        unconstrained = solve_or_explain(grounded.with_windows(()), solving, journal)
    solved = solve_or_explain(grounded, solving, journal, unconstrained)
    decisions = None
    if deciding:
        from fairpsl_cli.decisions.deciding import Decider

        with journal.stage("decide"):
            decisions = Decider(
                decided, project.evidence, grounded.presolved, solved.rows, solved.values, deciding, journal
            ).decide((unconstrained or solved).values)
    return Inference(grounded, solved, (unconstrained or solved) if baseline else None, decisions, shown)


def load_model(
    inputs: Inputs,
    windows: tuple[Window, ...] | None,
    journal: Journal,
    roles: Collection[Role] = (),
    phase: str = "infer",
) -> Project:
    with journal.stage("load"):
        description = describe(inputs, journal, windows, phase)
        for pattern in (pattern for pattern in description.patterns if pattern.label_is_truth):
            remedy = "`label: truth` is for `audit`; here, give an observed predicate as the label"
            description.mistakes.add("inference never reads truth", pattern.location, remedy)
        project = load(description, journal, roles)
    if not project.evidence.target_count:
        remedy = "list the atoms to infer in a file such as Hired_targets.tsv, or under `targets` in a manifest"
        raise InputError("there are no targets, so there is nothing to infer", remedy=remedy)
    return project


def take_censuses(project: Project, journal: Journal) -> list[Census]:
    censuses, mistakes = [], Mistakes()
    for pattern in project.patterns:
        with mistakes.collect():
            if not len(project.evidence.relations[pattern.decision.predicate].targets):
                raise InputError(f"the decision {pattern.decision.name} has no targets", pattern.decision.location)
            censuses.append(census_of_listed(pattern, project.evidence, project.inputs.max_ground_rules, journal))
    mistakes.raise_if_any()
    return censuses


def prepare(project: Project, journal: Journal) -> Grounded:
    with journal.stage("groups"):
        censuses = take_censuses(project, journal)
    with journal.stage("ground"):
        program = ground(project.rules, project.evidence, project.inputs, journal)
    with journal.stage("presolve"):
        try:
            return Grounded(project, censuses, program, presolve(program))
        except Infeasible:
            raise explain_infeasibility(project, program, None, RateRows([], {}), journal) from None


def floors_of(grounded: Grounded, unconstrained: Solved | None) -> Floors:
    return {
        census.pattern.name: census.rates(grounded.scores(census, unconstrained.values))
        for census in grounded.censuses
        if unconstrained and census.pattern.windows and census.pattern.no_levelling_down
    }


def fairness_rows(grounded: Grounded, unconstrained: Solved | None) -> tuple[RateRows, Constraints]:
    rows = RateRows(grounded.censuses, floors_of(grounded, unconstrained))
    if not rows.labels:
        return rows, Constraints.none(grounded.program.size)
    return rows, rows.over(*rates_over_columns(grounded.censuses, grounded.project.evidence))


def solve_verified(
    grounded: Grounded,
    solving: Solving,
    journal: Journal,
    unconstrained: Solved | None = None,
    warm: Solved | None = None,
) -> Solved:
    """Raises `Infeasible` if there is no solution. `unconstrained` gives the floors, and a start unless `warm` does."""
    rows, constraints = fairness_rows(grounded, unconstrained)
    start = warm or unconstrained
    with journal.stage("solve"):
        solution = solve(grounded.presolved, constraints, solving, journal, start.solution if start else None)
    with journal.stage("verify"):
        assessment, broken = verify(grounded.program, grounded.project.evidence, rows, solution.values)
    if broken:
        raise LimitError(
            f"the answer of {solution.solver} breaks {broken} once rounded, so nothing is written",
            remedy="try another --solver",
        )
    solved = Solved(solution, assessment, rows, constraints)
    if not solving.rough and _rounding_spoils_a_ratio(grounded, solved):
        solved = _with_room_for_rounding(grounded, solved, solving, journal)
    if solved.gap > solving.tolerance:
        cause = f"rounding the values to {DECIMALS} decimals widens the proven gap"
        if solution.bound > solved.assessment.objective:
            cause = f"the objective as written is below its lower bound of {solution.bound:.9g}, which widens the gap"
        journal.warn(f"{cause} to {solved.gap:.1e}")
    return solved


def _rounding_spoils_a_ratio(grounded: Grounded, solved: Solved) -> bool:
    """Where the rates are tiny, the last decimal of the values shows in their ratio."""
    ratios = (census for census in grounded.censuses if any(each.measure.is_ratio for each in census.pattern.windows))
    found = (measure(census, grounded.scores(census, solved.values), SCORE, enforcing=True) for census in ratios)
    return any(each.value is not None for measurements in found for each in measuring.failures(measurements))


def _with_room_for_rounding(grounded: Grounded, solved: Solved, solving: Solving, journal: Journal) -> Solved:
    """The answer inside slightly narrower windows, if they leave one. The bound stays that of the true problem."""
    narrower = solved.rows.narrowed(10.0**-DECIMALS).over(
        *rates_over_columns(grounded.censuses, grounded.project.evidence)
    )
    with suppress(Infeasible, LimitError), journal.stage("solve"):
        solution = solve(grounded.presolved, narrower, solving, journal, solved.solution)
        assessment, broken = verify(grounded.program, grounded.project.evidence, solved.rows, solution.values)
        if not broken:
            return replace(solved, solution=replace(solution, bound=solved.solution.bound), assessment=assessment)
    return solved


def solve_or_explain(
    grounded: Grounded, solving: Solving, journal: Journal, unconstrained: Solved | None = None
) -> Solved:
    try:
        return solve_verified(grounded, solving, journal, unconstrained)
    except Infeasible:
        rows = RateRows(grounded.censuses, floors_of(grounded, unconstrained))
        raise explain_infeasibility(grounded.project, grounded.program, grounded.presolved, rows, journal) from None
