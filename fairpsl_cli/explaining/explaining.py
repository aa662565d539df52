"""`explain`: why one atom has its value."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fairpsl_cli.core import tolerances
from fairpsl_cli.core.errors import InputError, did_you_mean
from fairpsl_cli.core.journal import Journal
from fairpsl_cli.core.text import Text
from fairpsl_cli.decisions.totals import decision_relations
from fairpsl_cli.evidence.constants import ABSENT
from fairpsl_cli.evidence.joins import lookup
from fairpsl_cli.evidence.store import OBSERVED, Evidence, Relation
from fairpsl_cli.explaining.balances import Balance, follow_forces
from fairpsl_cli.explaining.facts import Fact, fact_at
from fairpsl_cli.explaining.forces import optimal_range
from fairpsl_cli.explaining.membership import Membership, explain_membership
from fairpsl_cli.explaining.notice import Notice, draw_up_notice
from fairpsl_cli.explaining.points import Breakdown, breakdowns
from fairpsl_cli.explaining.reasons import DecisionReason, reason_for_decision, reason_under_policy
from fairpsl_cli.fairness.measures import Window
from fairpsl_cli.inference.instance import Instance, Loader
from fairpsl_cli.inference.sequence import Answers, Verified, solve_instance
from fairpsl_cli.inference.widening import decide, decide_without_fairness
from fairpsl_cli.language.parsing import parse_atom
from fairpsl_cli.language.printing import ground_atom
from fairpsl_cli.language.syntax import Constant
from fairpsl_cli.options.solving import DecisionOptions, SolverOptions
from fairpsl_cli.policies.applying import apply_policy
from fairpsl_cli.policies.rule import Policy
from fairpsl_cli.solvers.solving import check_solver
from fairpsl_cli.sources.study import Study

_UNQUOTED_ATOM = re.compile(r"""\s*(?P<name>[\w$]+)\s*\((?P<arguments>[^'"]*)\)\s*""")


@dataclass(frozen=True)
class Explained:
    """The result of `explain`. For an observed atom, it has only the `fact`.

    `baseline` is the value without fairness, or None if no window is enforced. `tied` is the range of the atom's
    values among the optima, if it was found to have several. `unfollowed` counts the atoms that hard rules tie to it
    and that have no balance here.
    """

    fact: Fact
    baseline: float | None = None
    canonical: bool = True
    tied: tuple[float, float] | None = None
    memberships: Sequence[Membership] = ()
    balances: Sequence[Balance] = ()
    unfollowed: int = 0
    forces_are_unique: bool = True
    outcome: DecisionReason | None = None
    adverse: bool = False
    notice: Notice | None = None
    # The points behind the scores of the atom's person, and how many terms to give each way.
    points: Sequence[Breakdown] = ()
    top: int = 0


def explain_atom(
    text: str,
    loader: Loader,
    windows: tuple[Window, ...] | None,
    solving: SolverOptions,
    deciding: DecisionOptions | Policy | None,
    top: int,
    journal: Journal,
    as_notice: bool = False,
) -> Explained:
    """Explains the value of the atom in `text` and, if `deciding` is given, its decision.

    `top` is how many ground rules are cited in each direction. With `as_notice`, only a notice is drawn up.
    """
    check_solver(solving)
    is_blind = isinstance(deciding, Policy) and deciding.is_blind
    study = loader.study(windows, journal, may_see_truth=isinstance(deciding, Policy), needs_groups=not is_blind)
    evidence = study.evidence
    relation, row = _find_atom(text, evidence)
    column = int(relation.column[row])
    is_scored = relation.name.lower() in study.scorecards
    points = list(breakdowns(study, int(relation.ids[0, row]))) if is_scored or _uses_scores(relation, study) else []
    if column == OBSERVED:
        return Explained(fact_at(evidence, relation, row), points=points if is_scored else (), top=top)

    answers, reason = _solved(column, study, loader, solving, deciding, journal)
    instance = answers.instance
    fair = answers.fair
    fact = fact_at(evidence, relation, row, fair.values)
    if as_notice and reason:
        return Explained(fact, outcome=reason, notice=draw_up_notice(column, study, answers, reason, points, journal))

    memberships = _memberships(instance, relation, row)
    balances, unfollowed = follow_forces(column, instance, fair, top)
    if not all(balance.balanced for balance in balances) and not fair.optimum.canonical:
        # The solve was too rough for its forces to add up, so they are taken from an exact one.
        solved = instance.with_windows(()) if isinstance(deciding, Policy) else instance
        exact = solve_instance(solved, replace(solving, canonical=True), journal.muted(), warm=answers)
        balances, unfollowed = follow_forces(column, exact.instance, exact.fair, top)
    baseline = None
    if answers.baseline and answers.baseline is not fair:
        baseline = float(answers.baseline.values[column])
    return Explained(
        fact=fact,
        baseline=baseline,
        canonical=not fair.optimum.leaves_free(column),
        tied=_tied_range(column, instance, fair, journal),
        memberships=memberships,
        balances=balances,
        unfollowed=unfollowed,
        forces_are_unique=_all_rules_are_squared(instance),
        outcome=reason,
        adverse=study.is_adverse(relation.name),
        points=points,
        top=top,
    )


def _uses_scores(relation: Relation, study: Study) -> bool:
    return any(scorecard.decision.predicate == relation.name.lower() for scorecard in study.scorecards.values())


def _memberships(instance: Instance, relation: Relation, row: int) -> list[Membership]:
    """Why the person of the atom in this row is in their group, for each pattern that is about the relation."""
    study = instance.study
    memberships = []
    for census in instance.censuses:
        if study.evidence.relations[census.pattern.decision.predicate] is not relation:
            continue
        for person in np.flatnonzero(census.row[: census.listed_once] == row):
            memberships.append(explain_membership(census, int(person), study.evidence, study.inputs.row_limit))
    return memberships


def _all_rules_are_squared(instance: Instance) -> bool:
    program = instance.program
    lazy_rules = [instance.study.rules[lazy_rule.number] for lazy_rule, _ in program.lazy]
    return all(block.squared for block in program.blocks) and all(rule.squared for rule in lazy_rules)


def _solved(
    column: int,
    study: Study,
    loader: Loader,
    solving: SolverOptions,
    deciding: DecisionOptions | Policy | None,
    journal: Journal,
) -> tuple[Answers, DecisionReason | None]:
    """The answers, and the reason for the decision in this column if decisions are asked for.

    It takes the same steps as `infer`, so that the decision is the same.
    """
    relation, _ = study.evidence.target_at(column)
    if isinstance(deciding, Policy):
        _require_decided(relation, study.evidence.inferred_named([deciding.decision]))
        applied = apply_policy(study, loader, deciding, solving, journal)
        return applied.answers, reason_under_policy(column, applied, journal)
    relations = decision_relations(study.patterns, study.evidence, [relation], deciding) if deciding else [relation]
    _require_decided(relation, relations)
    answers = solve_instance(loader.instance(study, journal), solving, journal, with_baseline=True)
    if deciding is None:
        return answers, None
    decisions = decide(answers, relations, deciding, journal)
    plain = decide_without_fairness(answers, decisions, deciding, journal)
    return answers, reason_for_decision(column, answers, decisions, plain, deciding, journal)


def _require_decided(relation: Relation, decided: Sequence[Relation]) -> None:
    if relation not in decided:
        remedy = f"explain an atom of {decided[0].name}, or leave out --decide and --policy"
        raise InputError(f"{relation.name} is not a decision", remedy=remedy)


def _find_atom(text: str, evidence: Evidence) -> tuple[Relation, int]:
    """The relation and the row of the atom that the user typed. Raises `InputError` if it is not listed."""
    name, constants = _name_and_constants(text)
    relation = evidence.relations.get(name.lower())
    if relation is None:
        known = [other.name for other in evidence.relations.values()]
        raise InputError(f"unknown predicate {name}", remedy=did_you_mean(name, known))
    cause = "constants must match exactly"
    if len(constants) == len(relation.kinds):
        ids = [evidence.constants.id_of(each, kind) for each, kind in zip(constants, relation.kinds, strict=True)]
        row = int(lookup(np.array(ids)[:, None], relation.ids)[0])
        if row >= 0:
            return relation, row
        if ABSENT not in ids:
            cause = f"the evidence has each argument, but does not list them for {relation.name}"
    remedy = f"{cause}; one that is listed is {evidence.atom_text(relation, 0)}" if len(relation) else ""
    raise InputError(f"{ground_atom(name, constants)} is neither a target nor observed", remedy=remedy)


def _name_and_constants(text: str) -> tuple[str, list[str]]:
    """The predicate and the arguments of a typed atom. An argument is a constant whether or not it is in quotes."""
    unquoted = _UNQUOTED_ATOM.fullmatch(text)
    if unquoted:
        return unquoted["name"], [argument.strip() for argument in unquoted["arguments"].split(",")]
    atom = parse_atom(Text(text, "ATOM"))
    return atom.name, [term.text if isinstance(term, Constant) else term.name for term in atom.terms]


def _tied_range(column: int, instance: Instance, verified: Verified, journal: Journal) -> tuple[float, float] | None:
    """The target's least and greatest value among the optima. It is None if they agree, or the solve was not exact."""
    if not verified.optimum.canonical:
        return None
    low, high = optimal_range(column, instance.presolved, verified.constraints, verified.optimum.point, journal)
    # `abs` turns -0.0 into 0.0.
    return (abs(low), high) if high - low >= tolerances.AGREEMENT else None
