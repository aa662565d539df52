"""`discover`: search on half of the people, and confirm on the other half."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fairpsl_cli.core.arrays import Floats, Ints
from fairpsl_cli.core.errors import InputError, LimitError, Location, counted, did_you_mean
from fairpsl_cli.core.journal import Journal
from fairpsl_cli.core.options import Inputs
from fairpsl_cli.discovery.conditions import Conditions, as_formula
from fairpsl_cli.discovery.request import SearchOptions
from fairpsl_cli.discovery.search import Search
from fairpsl_cli.discovery.vocabulary import TRUE_FROM, build_vocabulary
from fairpsl_cli.evidence.formulas import Evaluator
from fairpsl_cli.evidence.joins import Bindings, distinct
from fairpsl_cli.evidence.kinds import Role
from fairpsl_cli.evidence.store import Evidence, Relation
from fairpsl_cli.fairness.factors import partition, two_valued
from fairpsl_cli.fairness.measures import MEASURES
from fairpsl_cli.fairness.patterns import Pattern
from fairpsl_cli.language.printing import formula_text
from fairpsl_cli.language.syntax import Atom, leaves
from fairpsl_cli.results import schema
from fairpsl_cli.results.schema import DECISION, SCORE
from fairpsl_cli.results.table import Table
from fairpsl_cli.sources.documents import Node
from fairpsl_cli.sources.predictions import attach, check_threshold, open_predictions
from fairpsl_cli.sources.spec import parse_condition, parse_decision, parse_partition
from fairpsl_cli.sources.study import Study, describe, load
from fairpsl_cli.statistics.disparity import Sample, estimate, holm

_MOST_STRATA = 500


@dataclass(frozen=True)
class Discovered:
    """The project's patterns are the findings, in the order of their table."""

    study: Study
    findings: Table
    counts: dict[str, int]


def discover_patterns(given: Any, inputs: Inputs, request: SearchOptions, journal: Journal) -> Discovered:
    check_threshold(request.threshold)
    frame = _frame(request)
    with journal.stage("load"):
        study = _load(given, frame, inputs, request, journal)
    evidence = study.evidence
    evaluator = Evaluator(evidence, two_valued(evidence, TRUE_FROM), inputs.max_ground_rules)
    people, outcome, stratum, counts = _people(frame, evidence, evaluator, request)
    sample, smallest = Sample(outcome, stratum), request.min_group_size
    searching = np.random.default_rng(request.seed).permutation(len(people)) < len(people) // 2

    with journal.stage("search"):
        vocabulary = build_vocabulary(people.ids, _searchable(frame, evidence, request), evidence.constants)
        search = Search(
            Conditions(vocabulary, people.take(searching), request.hops), sample.take(searching), smallest // 2
        )
        formulas = [as_formula(each.conditions, people.names) for each in search.choose(search.run(), request.top)]

    # The groups are evaluated afresh from the formulas, so what is printed is what was tested.
    groups = [evaluator.holds(formula, people) for formula in formulas]
    confirming, measure = sample.take(~searching), MEASURES[request.measure]
    findings = []
    for formula, group, p in zip(
        formulas, groups, holm([confirming.z_score(each[~searching]) for each in groups]), strict=True
    ):
        size, found = int(group.sum()), estimate(sample, group, measure)
        if p <= request.alpha and min(size, len(group) - size) >= smallest:
            record: dict[str, Any] = {
                "protected": formula_text(formula),
                "n_group": size,
                "n_reference": len(group) - size,
            }
            record |= vars(found)
            held_out = estimate(confirming, group[~searching], measure).value
            record |= {"measure": measure.name, "held_out_value": held_out, "p_adjusted": p}
            # The end of the interval that is nearer to parity: a gap that is both large and certain comes first.
            ends = [end for end in (found.low, found.high) if end is not None]
            findings.append((min((abs(end - measure.parity) for end in ends), default=np.inf), record, formula))
    findings.sort(key=lambda finding: -finding[0])
    patterns = [
        _as_pattern(replace(frame, name=f"found-{rank}", protected=each[2]), evidence)
        for rank, each in enumerate(findings, 1)
    ]
    records = [{"rank": rank, "pattern": f"found-{rank}"} | each[1] for rank, each in enumerate(findings, 1)]
    return Discovered(
        replace(study, patterns=patterns),
        Table.of_rows(schema.PATTERNS, records),
        counts | {"scored": search.scored, "tested": len(formulas)},
    )


def _frame(request: SearchOptions) -> Pattern:
    """What all findings share."""

    def node(text: str, option: str) -> Node:
        return Node(text, Location(option, 1, 1, text))

    decision = parse_decision(node(request.decision, "--decision"))
    population = parse_condition(node(request.population, "--population"), decision) if request.population else None
    strata = tuple(parse_partition(node(text, "--within"), decision) for text in request.within)
    return Pattern("", decision, decision.location, population=population, strata=strata)


def _load(given: Any, frame: Pattern, inputs: Inputs, request: SearchOptions, journal: Journal) -> Study:
    description = describe(inputs, journal, with_spec=False)
    catalog = description.required_catalog()
    kinds = [SCORE, DECISION] if request.threshold is not None else [DECISION, SCORE]
    attach(open_predictions(given, inputs.encoding, journal), catalog, [frame.decision.name], kinds)
    for name in (name for name in (*request.include, *request.exclude) if name not in catalog.predicates):
        raise InputError(
            f"unknown predicate {name}", remedy=did_you_mean(name, [each.name for each in catalog.predicates.values()])
        )
    description.patterns = [frame]

    def searched(key: str) -> bool:
        return _is_asked_for(key, request) and not catalog.predicates[key].is_open

    return load(description, journal, [Role.PREDICTION], also=searched)


def _is_asked_for(key: str, request: SearchOptions) -> bool:
    return key not in request.exclude and (not request.include or key in request.include)


def _searchable(frame: Pattern, evidence: Evidence, request: SearchOptions) -> list[Relation]:
    """The decision, whatever is inferred, and a legitimate factor cannot define a group."""
    factors = {leaf.predicate for formula in frame.strata for leaf in leaves(formula) if isinstance(leaf, Atom)}
    barred = {frame.decision.predicate, *factors.difference(request.include)}
    relations = [
        relation
        for key, relation in evidence.relations.items()
        if _is_asked_for(key, request) and key not in barred and len(relation) and not relation.is_open
    ]
    if not relations:
        raise InputError("there is no observed predicate to search")
    return relations


def _people(
    frame: Pattern, evidence: Evidence, evaluator: Evaluator, request: SearchOptions
) -> tuple[Bindings, Floats, Ints, dict[str, int]]:
    predictions = evidence.others[frame.decision.predicate, Role.PREDICTION]
    people, rows = evidence.select(frame.decision, predictions)
    counts = {"predicted": len(people)}
    if frame.population:
        inside = evaluator.holds(frame.population, people)
        people, rows = people.take(inside), rows[inside]
    factors = [
        each.codes
        for formula in frame.strata
        for each in partition(formula, people, evaluator, evidence, frame.decision)
    ]
    codes = np.array(factors, dtype=np.int64).reshape(len(factors), len(people))
    known = codes.min(axis=0, initial=0) >= 0
    counts |= {"outside": counts["predicted"] - len(people), "unknown": int((~known).sum()), "people": int(known.sum())}
    if counts["people"] < 2 * request.min_group_size:
        message = (
            f"{counted(counts['people'], 'person', 'people')} cannot make two groups of {request.min_group_size:,}"
        )
        raise InputError(message, remedy="check --population and --within, or lower --min-group-size")
    strata, stratum = distinct(codes[:, known])
    if len(strata) > _MOST_STRATA:
        raise LimitError(
            f"--within makes {len(strata):,} strata, and the limit is {_MOST_STRATA}", remedy="use coarser factors"
        )
    outcome = predictions.value[rows[known]]
    return (
        people.take(known),
        outcome if request.threshold is None else (outcome >= request.threshold).astype(np.float64),
        stratum,
        counts,
    )


def _as_pattern(pattern: Pattern, evidence: Evidence) -> Pattern:
    """With what `audit` and `infer` need in order to take it unchanged."""
    used = (evidence.relations[leaf.predicate] for leaf in pattern.leaves[1:] if isinstance(leaf, Atom))
    soft = any(not np.isin(relation.value, (0, 1)).all() for relation in used)
    decisions = evidence.relations[pattern.decision.predicate]
    observed = "exclude" if len(decisions.targets) < len(decisions) else None
    return replace(pattern, threshold=TRUE_FROM if soft else None, observed=observed)
