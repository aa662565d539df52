"""The pipeline, in order: load, take the census, ground, presolve, solve, verify, decide and measure."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

from fairpsl_cli.core import tolerances
from fairpsl_cli.core.arrays import Floats
from fairpsl_cli.core.errors import InputError, LimitError, Mistakes
from fairpsl_cli.core.journal import Journal
from fairpsl_cli.core.options import DecisionOptions, Inputs, SolverOptions
from fairpsl_cli.decisions.request import Decisions, decision_relations
from fairpsl_cli.evidence.kinds import Role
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
from fairpsl_cli.solvers.program import Assessment, Constraints, Program
from fairpsl_cli.solvers.solving import Optimum, check_solver, solve
from fairpsl_cli.sources.study import Study, describe, load


@dataclass(frozen=True)
class Instance:
    """Everything that several solves of one project share."""

    study: Study
    censuses: list[Census]
    program: Program
    presolved: Presolved

    def scores(self, census: Census, values: Floats) -> Floats:
        """Each person's value, given the values of the targets."""
        return self.study.evidence.relations[census.pattern.decision.predicate].filled_in(values)[census.row]

    @property
    def enforces(self) -> bool:
        return any(census.pattern.windows for census in self.censuses)

    @property
    def needs_floors(self) -> bool:
        return any(census.pattern.windows and census.pattern.no_levelling_down for census in self.censuses)

    def with_windows(self, windows: tuple[Window, ...]) -> "Instance":
        return replace(self, censuses=[census.with_windows(windows) for census in self.censuses])


@dataclass(frozen=True)
class Verified:
    """A solution whose values, as written, were checked against every hard rule and window."""

    optimum: Optimum
    assessment: Assessment
    rows: RateRows
    constraints: Constraints

    @property
    def values(self) -> Floats:
        return self.optimum.values

    @property
    def bound(self) -> float:
        """Rounding can break a hard rule by a hair, and so beat the optimum. That excess then shows as a gap."""
        return max(self.assessment.objective - abs(self.assessment.objective - self.optimum.bound), 0.0)

    @property
    def gap(self) -> float:
        return (self.assessment.objective - self.bound) / max(1.0, self.assessment.objective)


@dataclass(frozen=True)
class Inference:
    """`shown` are the predicates whose atoms are written."""

    instance: Instance
    verified: Verified
    baseline: Verified | None
    decisions: Decisions | None
    shown: list[Relation]

    @cached_property
    def measurements(self) -> list[Measurement]:
        multipliers, found = self.verified.rows.by_pair(self.verified.optimum.multipliers), []
        for census in self.instance.censuses:
            scores = self.instance.scores(census, self.verified.values)
            found += measure(census, scores, SCORE, enforcing=True, multipliers=multipliers)
            found += measure(census, above_cutoff(scores), CUTOFF)
            if self.decisions:
                found += measure(
                    census, self.instance.scores(census, self.decisions.values) == 1, DECISION, enforcing=True
                )
            if self.baseline:
                found += measure(census, self.instance.scores(census, self.baseline.values), BASELINE)
        return found

    @cached_property
    def verdict(self) -> Verdict:
        instance, fixed = self.instance, list[MetEmptily]()
        for census in (census for census in instance.censuses if census.pattern.windows):
            fixed += pooled_over_classes(census, instance.scores(census, self.verified.values))
        if instance.enforces:
            fixed += fixed_by_hard_rules(instance.censuses, instance.study.evidence, instance.program)
        return judge(instance.censuses, self.measurements, fixed=fixed)


def infer(
    inputs: Inputs,
    windows: tuple[Window, ...] | None,
    solving: SolverOptions,
    journal: Journal,
    baseline: bool = False,
    deciding: DecisionOptions | None = None,
    predicates: Sequence[str] = (),
) -> Inference:
    check_solver(solving)
    study = load_model(inputs, windows, journal)
    shown = study.evidence.inferred_named(predicates)
    decided = decision_relations(study.patterns, study.evidence, shown, deciding) if deciding else []
    instance = prepare(study, journal)
    unconstrained = None
    if instance.enforces and (baseline or deciding or instance.needs_floors):
        unconstrained = solve_or_explain(instance.with_windows(()), solving, journal)
    verified = solve_or_explain(instance, solving, journal, unconstrained)
    decisions = None
    if deciding:
        from fairpsl_cli.decisions.deciding import Decider

        with journal.stage("decide"):
            decisions = Decider(
                decided, study.evidence, instance.presolved, verified.rows, verified.values, deciding, journal
            ).decide((unconstrained or verified).values)
    return Inference(instance, verified, (unconstrained or verified) if baseline else None, decisions, shown)


def load_model(
    inputs: Inputs,
    windows: tuple[Window, ...] | None,
    journal: Journal,
    roles: Collection[Role] = (),
    phase: str = "infer",
) -> Study:
    with journal.stage("load"):
        description = describe(inputs, journal, windows, phase)
        for pattern in (pattern for pattern in description.patterns if pattern.label_is_truth):
            remedy = "`label: truth` is for `audit`; here, give an observed predicate as the label"
            description.mistakes.add("inference never reads truth", pattern.location, remedy)
        study = load(description, journal, roles)
    if not study.evidence.target_count:
        remedy = "list the atoms to infer in a file such as Hired_targets.tsv, or under `targets` in a manifest"
        raise InputError("there are no targets, so there is nothing to infer", remedy=remedy)
    return study


def take_censuses(study: Study, journal: Journal) -> list[Census]:
    censuses, mistakes = [], Mistakes()
    for pattern in study.patterns:
        with mistakes.collect():
            if not len(study.evidence.relations[pattern.decision.predicate].targets):
                raise InputError(f"the decision {pattern.decision.name} has no targets", pattern.decision.location)
            censuses.append(census_of_listed(pattern, study.evidence, study.inputs.max_ground_rules, journal))
    mistakes.raise_if_any()
    return censuses


def prepare(study: Study, journal: Journal) -> Instance:
    with journal.stage("groups"):
        censuses = take_censuses(study, journal)
    with journal.stage("ground"):
        program = ground(study.rules, study.evidence, study.inputs, journal)
    with journal.stage("presolve"):
        try:
            return Instance(study, censuses, program, presolve(program))
        except Infeasible:
            raise explain_infeasibility(study, program, None, RateRows([], {}), journal) from None


def floors_of(instance: Instance, unconstrained: Verified | None) -> Floors:
    return {
        census.pattern.name: census.rates(instance.scores(census, unconstrained.values))
        for census in instance.censuses
        if unconstrained and census.pattern.windows and census.pattern.no_levelling_down
    }


def fairness_rows(instance: Instance, unconstrained: Verified | None) -> tuple[RateRows, Constraints]:
    rows = RateRows(instance.censuses, floors_of(instance, unconstrained))
    if not rows.labels:
        return rows, Constraints.none(instance.program.size)
    return rows, rows.over(*rates_over_columns(instance.censuses, instance.study.evidence))


def solve_verified(
    instance: Instance,
    solving: SolverOptions,
    journal: Journal,
    unconstrained: Verified | None = None,
    warm: Verified | None = None,
) -> Verified:
    """Raises `Infeasible` if there is no solution. `unconstrained` gives the floors, and a start unless `warm` does."""
    rows, constraints = fairness_rows(instance, unconstrained)
    start = warm or unconstrained
    with journal.stage("solve"):
        optimum = solve(instance.presolved, constraints, solving, journal, start.optimum if start else None)
    with journal.stage("verify"):
        assessment, broken = verify(instance.program, instance.study.evidence, rows, optimum.values)
    if broken:
        raise LimitError(
            f"the answer of {optimum.solver} breaks {broken} once rounded, so nothing is written",
            remedy="try another --solver",
        )
    verified = Verified(optimum, assessment, rows, constraints)
    if not solving.rough and _rounding_spoils_a_ratio(instance, verified):
        verified = _with_room_for_rounding(instance, verified, solving, journal)
    if verified.gap > solving.tolerance:
        cause = f"rounding the values to {tolerances.DECIMALS} decimals widens the proven gap"
        if optimum.bound > verified.assessment.objective:
            cause = f"the objective as written is below its lower bound of {optimum.bound:.9g}, which widens the gap"
        journal.warn(f"{cause} to {verified.gap:.1e}")
    return verified


def _rounding_spoils_a_ratio(instance: Instance, verified: Verified) -> bool:
    """Where the rates are tiny, the last decimal of the values shows in their ratio."""
    ratios = (census for census in instance.censuses if any(each.measure.is_ratio for each in census.pattern.windows))
    found = (measure(census, instance.scores(census, verified.values), SCORE, enforcing=True) for census in ratios)
    return any(each.value is not None for measurements in found for each in measuring.failures(measurements))


def _with_room_for_rounding(
    instance: Instance, verified: Verified, solving: SolverOptions, journal: Journal
) -> Verified:
    """The answer inside slightly narrower windows, if they leave one. The bound stays that of the true problem."""
    narrower = verified.rows.narrowed(10.0**-tolerances.DECIMALS).over(
        *rates_over_columns(instance.censuses, instance.study.evidence)
    )
    with suppress(Infeasible, LimitError), journal.stage("solve"):
        optimum = solve(instance.presolved, narrower, solving, journal, verified.optimum)
        assessment, broken = verify(instance.program, instance.study.evidence, verified.rows, optimum.values)
        if not broken:
            return replace(verified, optimum=replace(optimum, bound=verified.optimum.bound), assessment=assessment)
    return verified


def solve_or_explain(
    instance: Instance, solving: SolverOptions, journal: Journal, unconstrained: Verified | None = None
) -> Verified:
    try:
        return solve_verified(instance, solving, journal, unconstrained)
    except Infeasible:
        rows = RateRows(instance.censuses, floors_of(instance, unconstrained))
        raise explain_infeasibility(instance.study, instance.program, instance.presolved, rows, journal) from None
