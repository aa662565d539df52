"""`discover`: search on each half of the people, and confirm on the other."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from fairpsl_cli.core.errors import InputError, LimitError, counted, did_you_mean
from fairpsl_cli.core.journal import Journal
from fairpsl_cli.discovery.confirming import tested
from fairpsl_cli.discovery.coverage import Coverage, Unsearched, unmapped_in
from fairpsl_cli.discovery.rounds import Finding, Round, Searcher, distinct_findings
from fairpsl_cli.discovery.unconfirmed import Shortage, Unconfirmed
from fairpsl_cli.discovery.vocabulary import TRUE_FROM, build_vocabulary
from fairpsl_cli.evidence.formulas import Evaluator
from fairpsl_cli.evidence.identities import column_kinds, entity_kinds
from fairpsl_cli.evidence.joins import Bindings, distinct
from fairpsl_cli.evidence.kinds import Role
from fairpsl_cli.evidence.store import Evidence, Relation
from fairpsl_cli.fairness.factors import partition, two_valued
from fairpsl_cli.fairness.measures import MEASURES, Measure
from fairpsl_cli.fairness.patterns import Pattern
from fairpsl_cli.language.printing import formula_text
from fairpsl_cli.language.syntax import Atom, atoms_of
from fairpsl_cli.options.auditing import SearchOptions
from fairpsl_cli.options.inputs import Inputs
from fairpsl_cli.results import schema
from fairpsl_cli.results.schema import DECISION, SCORE
from fairpsl_cli.results.table import Table
from fairpsl_cli.sources.base.thresholds import as_decisions, score_threshold
from fairpsl_cli.sources.one_table.projects import TableProject
from fairpsl_cli.sources.predictions import attach, open_predictions
from fairpsl_cli.sources.project.spec import (
    least_size,
    option_node,
    parse_condition,
    parse_decision,
    parse_links,
    parse_partition,
)
from fairpsl_cli.sources.study import Study, describe, load
from fairpsl_cli.statistics.disparity import Sample, estimate
from fairpsl_cli.statistics.links import Linker, Links

_MOST_STRATA = 500
_SMALLEST_GROUP = 2
_MOST_ATOMS_LISTED = 8


@dataclass(frozen=True)
class Discovered:
    """The result of a search. The study's patterns are the findings, in the order of their table.

    `unsearched` has each predicate, table and column that was not searched in full.
    """

    study: Study
    findings: Table
    unconfirmed: list[Unconfirmed]
    counts: dict[str, int]
    links: Links
    unsearched: dict[str, Unsearched]
    table: TableProject | None
    adverse: bool


class _Compared(NamedTuple):
    """The people who are compared and how well they fare, the least size of a group, and counts of who is left out."""

    people: Bindings
    sample: Sample
    smallest: int
    counts: dict[str, int]


def discover_patterns(given: Any, inputs: Inputs, options: SearchOptions, journal: Journal) -> Discovered:
    """Searches for groups that fare worse under the predictions `given`, which may be the project of one table."""
    table = given if isinstance(given, TableProject) else None
    if table:
        inputs = replace(inputs, data=table.manifest)
        options = _about_table(options, table)
    options = replace(options, threshold=score_threshold(options.threshold))
    frame = _frame(options)
    with journal.stage("load"):
        study, left_out = _load(given, frame, inputs, options, journal)
    evidence = study.evidence
    evaluator = Evaluator(evidence, two_valued(evidence, TRUE_FROM), inputs.row_limit)
    people, sample, smallest, counts = _compared(frame, evidence, evaluator, options)
    links = Linker(evidence, inputs.row_limit).links(frame, people, sample.outcome)

    relations = _relations_to_search(evidence, frame, left_out)
    kinds = column_kinds(relations) if table else entity_kinds(people.ids, relations, evidence.constants)
    vocabulary = build_vocabulary(people.ids, relations, kinds, evidence.constants, links.shared)
    if table:
        left_out = table.left_out | left_out
    unsearched = {name: Unsearched(cause) for name, cause in left_out.items()}
    unsearched |= Coverage(vocabulary, people.ids, options.hops, smallest, links.shared).unsearched(relations)
    if not table:
        unsearched |= unmapped_in(evidence, taken=[*unsearched, *(relation.name for relation in relations)])

    searcher = Searcher(vocabulary, people, sample, smallest, options, journal)
    rounds, confirmed, unconfirmed = _search(searcher, links)
    # What is printed must be what was tested.
    for searched in rounds:
        assert all(np.array_equal(evaluator.holds(found.formula, people), found.group) for found in searched.passed)

    measure = MEASURES[options.measure]
    row_of = {finding: _row(finding, sample, links, measure) for finding in confirmed}
    ranked = sorted(confirmed, key=lambda finding: -_least_gap(row_of[finding], measure))[: options.top]
    rows = []
    patterns = []
    for rank, finding in enumerate(ranked, 1):
        name = f"found-{rank}"
        rows.append(row_of[finding] | {"rank": rank, "pattern": name})
        patterns.append(_as_pattern(replace(frame, name=name, protected=finding.formula), evidence))
    return Discovered(
        study=replace(study, patterns=patterns),
        findings=Table.of_rows(schema.PATTERNS, rows),
        unconfirmed=unconfirmed[: options.top],
        counts=counts | _work_done(rounds),
        links=links,
        unsearched=unsearched,
        table=table,
        adverse=frame.adverse,
    )


def _relations_to_search(evidence: Evidence, frame: Pattern, left_out: dict[str, str]) -> list[Relation]:
    """Every relation but the decision's and those that are `left_out`, which has the cause for each name."""
    relations = [
        relation
        for relation in evidence.relations.values()
        if relation.name not in left_out and relation.name.lower() != frame.decision.predicate
    ]
    if not relations:
        causes = "; ".join(f"{name}: {cause}" for name, cause in left_out.items())
        raise InputError("there is no observed predicate to search", remedy=causes)
    return relations


def _search(searcher: Searcher, links: Links) -> tuple[list[Round], list[Finding], list[Unconfirmed]]:
    """The rounds that were run, the confirmed findings, and the unconfirmed gaps.

    The first round allows for the links. Where clusters are few, a second takes people to be independent.
    """
    first = searcher.round(links.clusterings)
    confirmed = distinct_findings(first.passed, searcher.sample)
    shortage = Shortage(searcher.sample, links.clusterings, confirmed)
    if not shortage.may_hide_a_gap(first):
        return [first], confirmed, []
    second = searcher.round(clusterings=[])
    return [first, second], confirmed, shortage.unconfirmed(second)


def _work_done(rounds: list[Round]) -> dict[str, int]:
    """How many formulas were scored, how many candidates tested, and how many of those rested on too few clusters."""
    first = rounds[0]
    on_few_clusters = sum(finding.on_few_clusters for finding in first.tested)
    if not first.scored:
        # With everyone in one cluster, only the second round has candidates.
        on_few_clusters = len(rounds[-1].tested)
    return {
        "scored": sum(searched.scored for searched in rounds),
        "tested": sum(len(searched.tested) for searched in rounds),
        "on_few_clusters": on_few_clusters,
    }


def _least_gap(row: dict[str, Any], measure: Measure) -> float:
    """The distance from parity to the nearer end of a row's interval. It is large for a gap that is large and sure."""
    ends = [end for end in (row["low"], row["high"]) if end is not None]
    return min((abs(end - measure.parity) for end in ends), default=math.inf)


def _row(finding: Finding, sample: Sample, links: Links, measure: Measure) -> dict[str, Any]:
    """A finding's row of `patterns.tsv`, less its rank and name. All but `held_out_value` and the p are on everyone."""
    whole = tested(sample, finding.group, links.clusterings)
    held_out = estimate(sample.take(finding.held_out), finding.group[finding.held_out], measure)
    return vars(estimate(sample, finding.group, measure, whole.widening)) | {
        "protected": formula_text(finding.formula),
        "n_group": int(finding.group.sum()),
        "n_reference": int((~finding.group).sum()),
        "measure": measure.name,
        "held_out_value": held_out.value,
        "p_adjusted": finding.p_adjusted,
        "clusters": whole.clusters,
    }


def _about_table(options: SearchOptions, table: TableProject) -> SearchOptions:
    """The request, with predicates where it names columns. No relation leads from one row to another."""
    if options.decision:
        raise InputError("--decision names an atom of --data; of one table, --prediction names the column")
    if options.population and "(" not in options.population:
        raise InputError("--population takes a formula, and not a column", remedy=_as_formulas(table))
    predicate_of = {column.lower(): name.lower() for column, name in table.predicates.items()}
    for name in (*options.include, *options.exclude):
        if name not in predicate_of and name not in predicate_of.values():
            remedy = did_you_mean(name, table.predicates, f"those are: {', '.join(table.predicates)}")
            raise InputError(f"{name!r} is not among the columns that are searched", remedy=remedy)
    pattern = table.spec["patterns"][0]
    # A spec gives either one link or a list of them.
    links_of_table = tuple(np.atleast_1d(pattern["links"]).tolist())
    return replace(
        options,
        decision=pattern["decision"],
        within=tuple(pattern.get("strata", ())),
        links=options.links or links_of_table,
        include=tuple(predicate_of.get(name, name) for name in options.include),
        exclude=tuple(predicate_of.get(name, name) for name in options.exclude),
        threshold=None,
        hops=0,
    )


def _as_formulas(table: TableProject) -> str:
    """A remedy that says how a formula names the cells of one table."""
    atoms = [f'{name}(V, "TEXT")' for name in table.predicates.values()]
    return f"those whose cell is TEXT are written as one of: {', '.join(atoms[:_MOST_ATOMS_LISTED])}"


def _frame(options: SearchOptions) -> Pattern:
    """The pattern that all findings share, with no name and no group yet."""
    if not options.decision:
        raise InputError("say which decision to search", remedy="add --decision, such as --decision 'Promoted(V)'")
    decision = parse_decision(option_node(options.decision, "--decision"))
    population = None
    if options.population:
        population = parse_condition(option_node(options.population, "--population"), decision)
    strata = tuple(parse_partition(option_node(text, "--within"), decision) for text in options.within)
    links = None
    if options.links:
        links = parse_links([option_node(text, "--links") for text in options.links], decision)
    return Pattern(
        "", decision, decision.location, population=population, strata=strata, adverse=options.adverse, links=links
    )


def _load(
    given: Any, frame: Pattern, inputs: Inputs, options: SearchOptions, journal: Journal
) -> tuple[Study, dict[str, str]]:
    """The study, and why each predicate that is not to be searched is left out.

    Such predicates are loaded all the same, as they may link people.
    """
    description = describe(inputs, journal, with_spec=False)
    catalog = description.required_catalog()
    bases = [SCORE, DECISION] if options.threshold is not None else [DECISION, SCORE]
    attach(open_predictions(given, inputs.encoding, journal), catalog, [frame.decision.name], bases)
    for name in (*options.include, *options.exclude):
        if name not in catalog.predicates:
            known = [predicate.name for predicate in catalog.predicates.values()]
            raise InputError(f"unknown predicate {name}", remedy=did_you_mean(name, known))
    description.patterns = [frame]

    factors = {atom.predicate for formula in frame.strata for atom in atoms_of(formula)}
    clusters = set()
    if isinstance(given, TableProject):
        clusters = {link.predicate for link in frame.links or () if isinstance(link, Atom)}

    def why_not(key: str) -> str:
        """Why a predicate is not to be searched, or nothing if it is."""
        if key in options.exclude or (options.include and key not in options.include):
            return "left out by the options"
        if key in factors.difference(options.include):
            return "a --within factor"
        if key in clusters:
            return "the clusters"
        return "inferred, not observed" if catalog.predicates[key].is_open else ""

    study = load(description, journal, [Role.PREDICTION], also=lambda key: not why_not(key), with_background=True)
    reasons = {}
    for key, predicate in catalog.predicates.items():
        relation = study.evidence.relations.get(key)
        if key != frame.decision.predicate and (why_not(key) or not relation):
            name = predicate.name if relation is None else relation.name
            reasons[name] = why_not(key) or "empty"
    for name in catalog.unmapped_tables:
        reasons[f"the table {name}"] = "no column is mapped under `observations`"
    return study, reasons


def _compared(frame: Pattern, evidence: Evidence, evaluator: Evaluator, options: SearchOptions) -> _Compared:
    """The people who have a prediction, are in the population, and have a stratum."""
    predictions = evidence.others[frame.decision.predicate, Role.PREDICTION]
    people, rows = evidence.select(frame.decision, predictions)
    predicted = len(people)
    if frame.population:
        inside = evaluator.holds(frame.population, people)
        people = people.take(inside)
        rows = rows[inside]
    factors = []
    for formula in frame.strata:
        factors += partition(formula, people, evaluator, evidence, frame.decision)
    codes = np.array([factor.codes for factor in factors], dtype=np.int64).reshape(len(factors), len(people))
    known = codes.min(axis=0, initial=0) >= 0
    count = int(known.sum())
    smallest = _least_group_size(options, count)
    strata, stratum = distinct(codes[:, known])
    if len(strata) > _MOST_STRATA:
        message = f"--within makes {len(strata):,} strata, and the limit is {_MOST_STRATA}"
        raise LimitError(message, remedy="use coarser factors")

    outcome = predictions.value[rows[known]]
    if options.threshold is not None:
        outcome = as_decisions(outcome, options.threshold)
    if frame.adverse:
        outcome = 1 - outcome
    counts = {
        "predicted": predicted,
        "outside": predicted - len(people),
        "unknown": len(people) - count,
        "people": count,
    }
    return _Compared(people.take(known), Sample(outcome, stratum), smallest, counts)


def _least_group_size(options: SearchOptions, people: int) -> int:
    """`--min-group-size` as a count, for so many people. They must be enough for two such groups."""
    least = least_size(option_node(options.min_group_size, "--min-group-size"))
    if not isinstance(least, int):
        least = math.ceil(least * people)
    smallest = max(least, _SMALLEST_GROUP)
    if people < 2 * smallest:
        message = f"{counted(people, 'person', 'people')} cannot make two groups of {smallest:,}"
        raise InputError(message, remedy="check --population and --within, or lower --min-group-size")
    return smallest


def _as_pattern(pattern: Pattern, evidence: Evidence) -> Pattern:
    """A finding's pattern, with what `audit` and `infer` need in order to take it unchanged."""
    _decision, *leaves = pattern.leaves
    used = (evidence.relations[leaf.predicate] for leaf in leaves if isinstance(leaf, Atom))
    is_soft = any(not np.isin(relation.value, (0, 1)).all() for relation in used)
    decisions = evidence.relations[pattern.decision.predicate]
    observed = "exclude" if len(decisions.targets) < len(decisions) else None
    return replace(pattern, true_from=TRUE_FROM if is_soft else None, observed=observed)
