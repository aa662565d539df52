"""`infer`, in order: load, take the census, ground, presolve, solve, verify, decide, measure and judge."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from fairpsl_cli.core.arrays import Floats, Mask
from fairpsl_cli.core.journal import Journal
from fairpsl_cli.core.options import DecisionOptions, SolverOptions
from fairpsl_cli.decisions.request import Decisions, decision_relations
from fairpsl_cli.evidence.store import Relation
from fairpsl_cli.fairness.census import Census
from fairpsl_cli.fairness.measures import Window
from fairpsl_cli.fairness.measuring import above_cutoff
from fairpsl_cli.fairness.outcomes import Outcomes, arguments_of
from fairpsl_cli.fairness.pooling import fixed_by_hard_rules, pooled_over_classes
from fairpsl_cli.fairness.verdict import Verdict, judge
from fairpsl_cli.inference.instance import Instance, Loader
from fairpsl_cli.inference.sequence import Answers, solve_instance
from fairpsl_cli.inference.verification import verify
from fairpsl_cli.language.printing import rule_text
from fairpsl_cli.results import schema
from fairpsl_cli.results.schema import BASELINE, CUTOFF, DECISION, SCORE
from fairpsl_cli.results.table import Table
from fairpsl_cli.solvers.program import Assessment
from fairpsl_cli.solvers.solving import check_solver
from fairpsl_cli.sources.study import Study


@dataclass(frozen=True)
class Fit:
    """How well the values fit the rules, and how sure that is."""

    assessment: Assessment
    bound: float
    gap: float
    canonical: bool
    solver: str
    groundings: list[int]


@dataclass(frozen=True)
class Inference:
    """`values` has the value of every target on each basis. `shown` are the predicates whose atoms are written."""

    study: Study
    shown: list[Relation]
    values: dict[str, Floats]
    fit: Fit
    baseline_objective: float | None
    decisions: Decisions | None
    outcomes: list[Outcomes]
    measurements: Table
    verdict: Verdict

    def atoms(self, relation: Relation, bases: Sequence[str]) -> Table:
        columns, ids = relation.column[relation.targets], relation.ids[:, relation.targets]
        arguments = arguments_of(self.study.evidence, relation.name.lower(), ids)
        values = {basis: self.values[basis][columns] for basis in bases}
        return Table.of(schema.atoms(len(ids), bases), len(columns), **arguments, **values)

    def written_atoms(self) -> Iterator[tuple[str, Relation]]:
        """Each basis and predicate that is written."""
        yield from product([basis for basis in (SCORE, BASELINE) if basis in self.values], self.shown)
        yield from product([DECISION], self.decisions.relations if self.decisions else [])

    def rules(self) -> Table:
        rules, assessment = self.study.rules, self.fit.assessment
        return Table.of(
            schema.RULES,
            len(rules),
            line=[rule.location.line for rule in rules],
            text=[rule_text(rule) for rule in rules],
            weight=[rule.weight for rule in rules],
            groundings=self.fit.groundings,
            violated=assessment.violated,
            cost=[rule.weight or 0.0 for rule in rules] * assessment.penalty,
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
    check_solver(solving)
    study = loader.study(windows, journal)
    shown = study.evidence.inferred_named(predicates)
    decided = decision_relations(study.patterns, study.evidence, shown, deciding) if deciding else []
    instance = loader.instance(study, journal)
    answers = solve_instance(instance, solving, journal, with_baseline or deciding is not None)
    fair, baseline = answers.fair, answers.baseline if with_baseline else None
    values, decisions = {SCORE: fair.values}, None
    if deciding:
        decisions = decide(instance, answers, decided, deciding, journal)
        values[DECISION] = decisions.values
    if baseline:
        values[BASELINE] = baseline.values

    outcomes = [_outcomes(instance, census, values) for census in instance.censuses]
    multipliers = fair.rows.by_pair(fair.optimum.multipliers)
    found = Table.joined(schema.FAIRNESS, [each.measured((SCORE, DECISION), multipliers) for each in outcomes])
    optimum, groundings = fair.optimum, instance.program.groundings
    fit = Fit(fair.assessment, fair.bound, fair.gap, bool(optimum.canonical), optimum.solver, groundings)
    objective = baseline.assessment.objective if baseline else None
    return Inference(
        study, shown, values, fit, objective, decisions, outcomes, found, _judged(instance, outcomes, found)
    )


def decide(
    instance: Instance, answers: Answers, relations: list[Relation], options: DecisionOptions, journal: Journal
) -> Decisions:
    from fairpsl_cli.decisions.deciding import Decider

    evidence, fair = instance.study.evidence, answers.fair

    def passes(values: Floats, decided: Mask) -> bool:
        return not verify(instance.program, evidence, fair.rows, values, decided)[1]

    with journal.stage("decide"):
        decider = Decider(relations, evidence, instance.presolved, fair.rows, fair.values, options, journal, passes)
        return decider.decide((answers.baseline or fair).values)


def _outcomes(instance: Instance, census: Census, values: dict[str, Floats]) -> Outcomes:
    own = {basis: instance.scores(census, each) for basis, each in values.items()}
    return Outcomes(census, {SCORE: own[SCORE], CUTOFF: above_cutoff(own[SCORE]).astype(np.float64)} | own)


def _judged(instance: Instance, outcomes: list[Outcomes], found: Table) -> Verdict:
    windowed = [each for each in outcomes if each.census.pattern.windows]
    fixed = [finding for each in windowed for finding in pooled_over_classes(each.census, each.by_basis[SCORE])]
    if windowed:
        fixed += fixed_by_hard_rules(instance.censuses, instance.study.evidence, instance.program)
    return judge(instance.censuses, found, fixed=fixed)
