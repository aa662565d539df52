"""`infer`, in order: load, take the census, ground, presolve, solve, verify, decide, measure and judge."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from fairpsl_cli.core.arrays import Floats
from fairpsl_cli.core.errors import LimitError
from fairpsl_cli.core.journal import Journal
from fairpsl_cli.decisions.totals import Decisions, decision_relations
from fairpsl_cli.evidence.store import OBSERVED, Evidence, Relation
from fairpsl_cli.fairness.accounting import Judged
from fairpsl_cli.fairness.census import Census, values_of_people
from fairpsl_cli.fairness.measures import Window
from fairpsl_cli.fairness.measuring import above_half
from fairpsl_cli.fairness.outcomes import Outcomes, arguments_of
from fairpsl_cli.fairness.pooling import fixed_by_hard_rules, pooled_over_classes
from fairpsl_cli.fairness.verdict import MetEmptily, Verdict, judge
from fairpsl_cli.inference.instance import Instance, Loader
from fairpsl_cli.inference.sequence import Answers, Verified, solve_instance
from fairpsl_cli.inference.widening import decide, decide_without_fairness
from fairpsl_cli.language.printing import rule_text
from fairpsl_cli.options.solving import DecisionOptions, SolverOptions
from fairpsl_cli.results import schema
from fairpsl_cli.results.schema import BASELINE, BASELINE_DECISION, DECISION, HALF, SCORE
from fairpsl_cli.results.table import Table
from fairpsl_cli.solvers.problem.program import Assessment, Program
from fairpsl_cli.solvers.solving import check_solver
from fairpsl_cli.sources.study import Study


@dataclass(frozen=True)
class SolveQuality:
    """How well the values meet the rules, and how near they are proven to be to the optimum.

    `canonical` is true if ties among optima were broken in the one standard way. Otherwise other optima may differ in
    up to `free_values` targets, and the solve `was_hurried` if `--canonical` would have gone on. `groundings` has a
    count for each rule, which for a lazy rule may be an estimate.
    """

    assessment: Assessment
    bound: float
    optimality_gap: float
    canonical: bool
    free_values: int
    was_hurried: bool
    solver: str
    groundings: list[int]
    held_rules: int
    counts_are_exact: bool


@dataclass(frozen=True)
class Inference:
    """The result of `infer`. `values` has the value of every target on each basis.

    `shown` are the predicates whose atoms are written. `stopped` is why there are no decisions although they were
    asked for. `policy` names the policy that made the decisions, if one did. Up to `free_decisions` of those could
    differ at another optimum.
    """

    study: Study
    shown: list[Relation]
    values: dict[str, Floats]
    quality: SolveQuality
    baseline_objective: float | None
    decisions: Decisions | None
    outcomes: list[Outcomes]
    measurements: Table
    verdict: Verdict
    deciding: DecisionOptions | None = None
    stopped: LimitError | None = None
    policy: str | None = None
    free_decisions: int = 0

    def atoms(self, relation: Relation, bases: Sequence[str]) -> Table:
        """A row for each target of the relation, with its arguments and its value on each of these bases."""
        columns = relation.column[relation.targets]
        ids = relation.ids[:, relation.targets]
        arguments = arguments_of(self.study.evidence, relation.name.lower(), ids)
        values = {schema.column_of(basis): self.values[basis][columns] for basis in bases}
        return Table.of(schema.atoms(len(ids), bases), len(columns), **arguments, **values)

    def written_atoms(self) -> Iterator[tuple[str, Relation]]:
        """Yields each pair of a basis and a predicate whose atoms are written."""
        bases = [basis for basis in (SCORE, BASELINE) if basis in self.values]
        yield from product(bases, self.shown)
        if self.decisions:
            for relation in self.decisions.relations:
                yield DECISION, relation

    def changes(self, relation: Relation) -> tuple[int, int]:
        """How many people get the good outcome only with fairness, and how many only without it."""
        if BASELINE_DECISION not in self.values:
            return 0, 0
        columns = relation.column[relation.targets]
        change = self.values[DECISION][columns] - self.values[BASELINE_DECISION][columns]
        if self.study.is_adverse(relation.name):
            change = -change
        return int((change > 0).sum()), int((change < 0).sum())

    def rules(self) -> Table:
        """A row for each rule, with how many of its ground rules are violated and what they cost."""
        rules = self.study.rules
        assessment = self.quality.assessment
        weights = np.array([rule.weight or 0.0 for rule in rules])
        return Table.of(
            schema.RULES,
            len(rules),
            line=[rule.location.line for rule in rules],
            text=[rule_text(rule) for rule in rules],
            weight=[rule.weight for rule in rules],
            groundings=self.quality.groundings,
            violated=assessment.violated,
            cost=weights * assessment.penalty,
        )


def infer(
    loader: Loader,
    windows: tuple[Window, ...] | None,
    solving: SolverOptions,
    journal: Journal,
    with_baseline: bool = False,
    deciding: DecisionOptions | None = None,
    predicates: Sequence[str] = (),
) -> Inference:
    """Infers the scores and, if `deciding` is given, the decisions. `predicates` names those that are written.

    If the search for decisions reaches a limit, the scores are still returned, with the error as `stopped`.
    """
    check_solver(solving)
    study = loader.study(windows, journal)
    shown = study.evidence.inferred_named(predicates)
    decided = decision_relations(study.patterns, study.evidence, shown, deciding) if deciding else []
    instance = loader.instance(study, journal)
    answers = solve_instance(instance, solving, journal, with_baseline=with_baseline or deciding is not None)
    # Expected labels are the scores without fairness, which an audit of these results will need.
    with_baseline = with_baseline or answers.instance.expects_labels
    if deciding is None:
        return conclude(answers, shown, with_baseline)
    try:
        decisions = decide(answers, decided, deciding, journal)
        plain = decide_without_fairness(answers, decisions, deciding, journal)
    except LimitError as error:
        return replace(conclude(answers, shown, with_baseline), stopped=error)
    return replace(conclude(answers, shown, with_baseline, (decisions, plain)), deciding=deciding)


def conclude(
    answers: Answers,
    shown: list[Relation],
    with_baseline: bool,
    decided: tuple[Decisions, Decisions | None] | None = None,
    enforced: Sequence[str] = (SCORE, DECISION),
) -> Inference:
    """Measures the answers for each pattern, judges them, and gathers the result.

    `decided` are the decisions with and without fairness. The windows are judged on the `enforced` bases.
    """
    instance = answers.instance
    fair = answers.fair
    baseline = answers.baseline if with_baseline else None
    decisions, plain = decided or (None, None)

    values = {SCORE: fair.values}
    if decisions:
        values[DECISION] = decisions.values
    if baseline:
        values[BASELINE] = baseline.values
    if plain:
        values[BASELINE_DECISION] = plain.values
    unadjusted = (answers.baseline or fair).values if decided else None
    outcomes = [outcomes_of(census, instance.study.evidence, values, unadjusted) for census in instance.censuses]

    multipliers = fair.rows.by_pair(fair.optimum.multipliers)
    measurements = Table.joined(schema.FAIRNESS, [each.measured(enforced, multipliers) for each in outcomes])
    if decided:
        comes_last = measurements["basis"] == BASELINE_DECISION
        measurements = measurements.take(np.argsort(comes_last, kind="stable"))
    verdict = _verdict(instance, outcomes, measurements, enforced)
    return Inference(
        study=instance.study,
        shown=shown,
        values=values,
        quality=_quality(fair, instance.program),
        baseline_objective=baseline.assessment.objective if baseline else None,
        decisions=decisions,
        outcomes=outcomes,
        measurements=verdict.measurements,
        verdict=verdict,
    )


def _quality(verified: Verified, program: Program) -> SolveQuality:
    leeway = verified.optimum.leeway
    return SolveQuality(
        assessment=verified.assessment,
        bound=verified.bound,
        optimality_gap=verified.optimality_gap,
        canonical=bool(verified.optimum.canonical),
        free_values=int(np.count_nonzero(leeway.free)) if leeway else 0,
        was_hurried=verified.optimum.was_hurried,
        solver=verified.optimum.solver,
        groundings=program.groundings,
        held_rules=program.held_rules,
        counts_are_exact=all(lazy_rule.exact for lazy_rule, _ in program.lazy),
    )


def outcomes_of(census: Census, evidence: Evidence, values: dict[str, Floats], unadjusted: Floats | None) -> Outcomes:
    """The values of a census's people, from those of all the targets on each basis.

    `unadjusted` are the targets' scores without fairness. A person whose decision is observed has NaN for that.
    """
    of_people = {basis: values_of_people(census, evidence, of_targets) for basis, of_targets in values.items()}
    scores = of_people[SCORE]
    by_basis = {SCORE: scores, HALF: above_half(scores).astype(np.float64)} | of_people
    if unadjusted is None:
        return Outcomes(census, by_basis, None)
    columns = evidence.relations[census.pattern.decision.predicate].column[census.row]
    return Outcomes(census, by_basis, np.where(columns == OBSERVED, np.nan, unadjusted[columns]))


def _verdict(instance: Instance, outcomes: list[Outcomes], measurements: Table, enforced: Sequence[str]) -> Verdict:
    """Judges the `enforced` bases. The judge is also told of windows that hold whatever the model does."""
    windowed = [each for each in outcomes if each.census.pattern.windows]
    fixed: list[MetEmptily] = []
    if enforced and windowed:
        for each in windowed:
            fixed += pooled_over_classes(each.census, each.by_basis[SCORE])
        fixed += fixed_by_hard_rules(instance.censuses, instance.study.evidence, instance.program)
    judged = []
    for each in outcomes:
        values = {basis: each.by_basis[basis] for basis in enforced if basis in each.by_basis}
        judged.append(Judged(each.census, values, floors_tested=True))
    return judge(judged, measurements, fixed=fixed)
