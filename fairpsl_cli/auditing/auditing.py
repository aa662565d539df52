"""`audit`: load the predictions beside the evidence, measure each pattern, and judge."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from fairpsl_cli.auditing.absentees import without_any_decision
from fairpsl_cli.auditing.calibration import calibration
from fairpsl_cli.auditing.comparing import compare_groups
from fairpsl_cli.auditing.omissions import find_suspects, with_doubts
from fairpsl_cli.core.arrays import Floats, Mask
from fairpsl_cli.core.errors import InputError, Mistakes, counted
from fairpsl_cli.core.journal import Journal
from fairpsl_cli.evidence.constants import ABSENT
from fairpsl_cli.evidence.kinds import Role
from fairpsl_cli.evidence.ledger import About, Cause, Entry, Reason, Remark, Treatment, unread_entries
from fairpsl_cli.evidence.store import Evidence
from fairpsl_cli.fairness.accounting import Judged
from fairpsl_cli.fairness.census import LEFT_OUT, UNPREDICTED, Census
from fairpsl_cli.fairness.counting import Counter
from fairpsl_cli.fairness.labels import with_expected_labels
from fairpsl_cli.fairness.measures import RISK_RATIO, Window
from fairpsl_cli.fairness.measuring import above_half, levelled_down
from fairpsl_cli.fairness.outcomes import Outcomes
from fairpsl_cli.fairness.patterns import EXPECTED, Pattern
from fairpsl_cli.fairness.pooling import pooled_over_classes
from fairpsl_cli.fairness.predicted import predicted_census, values_of
from fairpsl_cli.fairness.small_strata import measure_small_strata, with_even_strata
from fairpsl_cli.fairness.verdict import LevelledDown, MetEmptily, Omission, Verdict, judge, marks
from fairpsl_cli.gaps.controls import ControlReader
from fairpsl_cli.gaps.measuring import Measured, measure_gaps
from fairpsl_cli.language.printing import number_text
from fairpsl_cli.options.auditing import AuditOptions
from fairpsl_cli.options.inputs import Inputs
from fairpsl_cli.results import schema
from fairpsl_cli.results.gaps import PatternGaps
from fairpsl_cli.results.schema import ADVERSE_AMOUNT, AMOUNT, BASELINE, DECISION, HALF, SCORE
from fairpsl_cli.results.table import Table
from fairpsl_cli.sources.base.thresholds import as_decisions, score_threshold
from fairpsl_cli.sources.one_table.projects import TableProject
from fairpsl_cli.sources.predictions import attach, open_predictions
from fairpsl_cli.sources.project.spec import option_node, parse_links, with_least_size
from fairpsl_cli.sources.study import Description, Study, describe, load, no_spec
from fairpsl_cli.statistics.links import Linker, Links

# The most groups whose coverage a warning lists.
_GROUPS_IN_WARNING = 4


@dataclass(frozen=True)
class Audited:
    """The result of an audit.

    `links` are by pattern. `table` is what was made of the one table, if that is what was given.
    """

    study: Study
    outcomes: list[Outcomes]
    measurements: Table
    groups: Table
    calibration: Table
    links: dict[str, Links]
    verdict: Verdict
    threshold: float | str | None
    table: TableProject | None
    gaps: list[PatternGaps]


@dataclass(frozen=True)
class _PatternAudit:
    """A pattern as it was measured, before the verdict. `basis` is the one that its windows apply to."""

    outcomes: Outcomes
    basis: str
    judged: Judged
    measurements: Table
    truth: Floats
    calibration: Table
    links: Links
    levelled_down: list[LevelledDown]
    omissions: list[Omission]
    pooled: list[MetEmptily]

    def groups(self, verdict: Verdict) -> Table:
        """The pattern's rows of `audit.tsv`, with each group marked as the verdict has it."""
        census = self.outcomes.census
        marked = marks(verdict.measurements.where(pattern=census.pattern.name))
        values = self.outcomes.by_basis[self.basis]
        return compare_groups(census, values, self.basis, self.truth, marked, self.links.clusterings)


def audit_predictions(
    given: Any, before: Any, inputs: Inputs, windows: tuple[Window, ...] | None, options: AuditOptions, journal: Journal
) -> Audited:
    """Audits the predictions `given`, which may be the project of one table. `before` are those without fairness."""
    table = given if isinstance(given, TableProject) else None
    if table:
        # The table's project has made use of both options already.
        inputs = replace(inputs, data=table.manifest, spec=table.spec)
        options = replace(options, threshold=None, keep=())
    options = replace(options, threshold=score_threshold(options.threshold))
    with journal.stage("load"):
        study, remarks = _load(given, before, inputs, windows, options, journal)
    if table:
        study = replace(study, spec="the columns given")
    linker = Linker(study.evidence, inputs.row_limit)
    parts = []
    mistakes = Mistakes()
    for pattern in study.patterns:
        with mistakes.collect(), journal.stage("measure"):
            parts.append(_audit_pattern(pattern, study, options.threshold, table, remarks, linker, journal))
    mistakes.raise_if_any()
    with journal.stage("measure"):
        verdict = judge(
            [part.judged for part in parts],
            Table.joined(schema.FAIRNESS, [part.measurements for part in parts]),
            levelled_down=[fall for part in parts for fall in part.levelled_down],
            omissions=[omission for part in parts for omission in part.omissions],
            fixed=[pooled for part in parts for pooled in part.pooled],
        )
        groups = Table.joined(schema.AUDIT, [part.groups(verdict) for part in parts])
        gaps = _gaps(parts, study, table, journal)
    return Audited(
        study=study,
        outcomes=[part.outcomes for part in parts],
        measurements=verdict.measurements,
        groups=groups,
        calibration=Table.joined(schema.CALIBRATION, [part.calibration for part in parts]),
        links={pattern.name: part.links for pattern, part in zip(study.patterns, parts, strict=True)},
        verdict=verdict,
        threshold=options.threshold,
        table=table,
        gaps=gaps,
    )


def _gaps(
    parts: Sequence[_PatternAudit], study: Study, table: TableProject | None, journal: Journal
) -> list[PatternGaps]:
    """The gaps of each pattern that has two groups. They inform, and the verdict knows nothing of them."""
    reader = ControlReader(study.evidence, study.inputs.row_limit, table.controls if table else {})
    patterns = []
    for part in parts:
        census = part.outcomes.census
        controls = reader.controls(census.pattern, census.people)
        values = part.outcomes.by_basis[part.basis]
        whole = _without_strata(census, study, journal)
        measured = Measured(census, whole, part.basis, values, controls, part.links.clusterings)
        if gaps := measure_gaps(measured, study.evidence):
            patterns.append(gaps)
    # A page opens with the worst gap of any pattern, so "beyond chance" must allow for the comparisons of all.
    comparisons = sum(gaps.comparisons_made for gaps in patterns)
    return [replace(gaps, comparisons_made=comparisons) for gaps in patterns]


def _without_strata(census: Census, study: Study, journal: Journal) -> Census:
    """The census that the pattern would have with no strata, if anyone lacks a stratum."""
    if census.repeated or not any(entry.about is About.STRATUM for entry in census.entries):
        return census
    pattern = replace(census.pattern, strata=())
    whole, _ = predicted_census(pattern, study.evidence, study.inputs.row_limit, journal.muted(), is_audit=True)
    return whole if whole.side_count == census.side_count else census


def _load(
    given: Any, before: Any, inputs: Inputs, windows: tuple[Window, ...] | None, options: AuditOptions, journal: Journal
) -> tuple[Study, tuple[Remark, ...]]:
    """The study, and the remarks that came with the predictions."""
    description = describe(inputs, journal, windows)
    catalog = description.required_catalog()
    description.mistakes.raise_if_any()
    if not description.patterns:
        raise no_spec(inputs)
    description.needs_controls = not isinstance(given, TableProject)
    of_amounts = [pattern for pattern in description.patterns if pattern.amount]
    names = [pattern.decision.name for pattern in description.patterns if not pattern.amount]
    for pattern in of_amounts:
        catalog.declare(pattern.decision.name, pattern.decision.location)
    _check_given(given, before, options, names)
    predictions = open_predictions(given, inputs.encoding, journal)
    if inputs.spec is None:
        _warn_of_other_spec(predictions.spec, description, journal)
    description.patterns = [_with_options(pattern, options) for pattern in description.patterns]
    # Of a results folder's scores and decisions, the first in this order that it has is audited.
    bases = [SCORE, DECISION] if options.threshold is not None else [DECISION, SCORE]
    attach(predictions, catalog, names, bases)
    if predictions.names(DECISION) and any(Role.TRUTH in catalog.predicates[name.lower()].sources for name in names):
        # The scores behind the decisions are needed for calibration.
        scored = [name for name in names if predictions.source(name, [SCORE])]
        attach(predictions, catalog, scored, [SCORE], Role.SCORE)
    if before is not None:
        earlier = open_predictions(before, inputs.encoding, journal, "before")
        attach(earlier, catalog, names, [BASELINE, *bases], Role.BEFORE)
    elif predictions.names(BASELINE):
        attach(predictions, catalog, names, [BASELINE], Role.BEFORE)
    roles = [Role.PREDICTION, Role.SCORE, Role.TRUTH, Role.BEFORE]
    study = load(description, journal, roles, with_background=True)
    # One table has checked these against its own cells.
    if not isinstance(given, TableProject):
        for text in options.keep:
            if text and study.evidence.constants.id_of(text) == ABSENT:
                journal.warn(f"--keep {text!r} matches no constant of the evidence")
    return study, predictions.remarks


def _check_given(given: Any, before: Any, options: AuditOptions, decisions: Sequence[str]) -> None:
    """Checks that there are predictions just if some `decisions` are to be audited, and not amounts alone."""
    if decisions and given is None:
        raise InputError(f"there are no predictions of {decisions[0]}", remedy="give them as the first argument")
    is_own_folder = isinstance(given, Path) and given.is_dir()
    if not decisions and not (given is None or is_own_folder or isinstance(given, TableProject)):
        raise InputError(
            "the spec's `amount` is what is audited, so there is no use for predictions", remedy="leave them out"
        )
    if not decisions and (before is not None or options.threshold is not None):
        raise InputError("--threshold and --before are for predictions, and not for an amount")


def _with_options(pattern: Pattern, options: AuditOptions) -> Pattern:
    """The pattern with the command's options applied to it."""
    if options.links:
        nodes = [option_node(link, "--links") for link in options.links]
        pattern = replace(pattern, links=parse_links(nodes, pattern.decision))
    pattern = with_least_size(pattern, options.min_group_size)
    pattern = replace(pattern, adverse=pattern.adverse or options.adverse, keep=(*pattern.keep, *options.keep))
    return pattern.with_windows_on_means() if pattern.amount else pattern


def _warn_of_other_spec(spec: Mapping[str, Any], description: Description, journal: Journal) -> None:
    """Warns if the predictions were made under a `spec` whose patterns differ from ours in more than their windows."""

    def without_windows(documents: list[dict[str, Any]]) -> list[dict[str, Any]]:
        return [document | {"measures": None} for document in documents]

    documents = [pattern.as_document() for pattern in description.patterns]
    if spec.get("patterns") and without_windows(spec["patterns"]) != without_windows(documents):
        message = f"these results were made with other patterns ({spec.get('path')}) than those of {description.spec}"
        journal.warn(message, remedy="choose the spec with --spec")


def _audit_pattern(
    pattern: Pattern,
    study: Study,
    threshold: float | str | None,
    table: TableProject | None,
    remarks: Sequence[Remark],
    linker: Linker,
    journal: Journal,
) -> _PatternAudit:
    """Measures one pattern. `remarks` are those that came with the predictions."""
    evidence = study.evidence
    limit = study.inputs.row_limit
    census, scores = predicted_census(pattern, evidence, limit, journal, is_audit=True)
    # Reading the same table again has found some of the remarks anew.
    found_anew = {remark.treatment for remark in census.remarks}
    census = _with_remarks(census, [remark for remark in remarks if remark.treatment not in found_anew])
    if table and table.where:
        census = _with_where_named(census, table.where)
    for entry in census.entries:
        if entry.cause.reason is Reason.UNREAD:
            Counter(pattern, evidence, limit).refuse_uncounted(entry.lines)
    _warn_of_unpredicted(census, journal)

    if pattern.amount:
        basis = ADVERSE_AMOUNT if pattern.adverse else AMOUNT
        by_basis = {basis: scores}
    else:
        by_basis = _bases(scores, threshold, census) | _earlier(census, scores, evidence)
        basis = DECISION if DECISION in by_basis else SCORE
    if pattern.four_fifths and basis == SCORE:
        remedy = "say which scores are selected, with --threshold T or --threshold median"
        raise InputError("the four-fifths rule is about selections, and these predictions are scores", remedy=remedy)
    census = replace(census, entries=(*census.entries, *without_any_decision(census, evidence, limit)))
    if pattern.unseen_label == EXPECTED:
        census, by_basis = _with_expected_labels(census, by_basis)
    values = by_basis[basis]
    truth = values_of(pattern.decision, census.people, evidence, Role.TRUTH)
    if pattern.amount:
        truth[:] = np.nan
    elif (pattern.decision.predicate, Role.TRUTH) in evidence.others:
        census = _with_remark_on_truth(census, truth)

    measurements = Outcomes(census, by_basis).measured([basis])
    shares = _as_shares(census, values) if pattern.amount and pattern.windows else values
    judged = Judged(census, {basis: shares}, floors_tested=BASELINE in by_basis)
    omissions: list[Omission] = []
    if pattern.windows:
        suspects = find_suspects(census, shares, evidence, limit)
        measurements = with_doubts(with_even_strata(measurements, census), census, shares, suspects)
        pools = [measure_small_strata(census, by_basis[name], name, enforcing=name == basis) for name in by_basis]
        measurements = Table.joined(schema.FAIRNESS, [measurements, *pools])
        omissions = suspects.omissions
        census = _with_strangers(census, suspects.strangers)
        judged = replace(judged, census=census, covered_evenly=suspects.covered_evenly)
    if pattern.amount:
        # RR is a ratio of the chances of a no.
        is_rr = measurements["measure"] == RISK_RATIO.name
        measurements = measurements.replaced(value=np.where(is_rr, np.nan, measurements["value"]))

    outcomes = Outcomes(census, by_basis)
    return _PatternAudit(
        outcomes=outcomes,
        basis=basis,
        judged=judged,
        measurements=measurements,
        truth=truth,
        calibration=calibration(census, _scores_as_given(outcomes, evidence, table), truth),
        links=linker.links(pattern, census.people, values, census.counts),
        levelled_down=_levelled_down(outcomes, values, threshold, journal),
        omissions=omissions,
        pooled=list(pooled_over_classes(census, values)) if pattern.windows else [],
    )


def _as_shares(census: Census, amounts: Floats) -> Floats:
    """Amounts as shares of the largest, from 0 to 1 like scores. The ratio of two means stays as it is."""
    known = amounts[census.population & ~np.isnan(amounts)]
    if known.min(initial=0) < 0:
        message = f"some amounts are below 0, down to {number_text(known.min())}, so a ratio of means shows nothing"
        raise InputError(message, remedy="leave out those rows, or give no window, to see the gaps alone")
    return np.clip(amounts / (known.max(initial=0) or 1), 0, 1)


def _scores_as_given(outcomes: Outcomes, evidence: Evidence, table: TableProject | None) -> Floats:
    """Each person's score or NaN, on the scale of the table's column if there is one."""
    census = outcomes.census
    scores = outcomes.by_basis.get(SCORE)
    if scores is None:
        scores = values_of(census.pattern.decision, census.people, evidence, Role.SCORE)
    low, high = table.scores.scale if table and table.scores and table.scores.scale else (0.0, 1.0)
    return low + scores * (high - low)


def _with_remarks(census: Census, remarks: Sequence[Remark]) -> Census:
    """The census with more remarks, and with entries for the rows that they say could not be read."""
    return replace(census, remarks=(*census.remarks, *remarks), entries=(*census.entries, *unread_entries(remarks)))


def _with_where_named(census: Census, forms: Sequence[str]) -> Census:
    """The census whose ledger says of the people outside one table's population that --where left them out."""
    cause = Cause(Reason.WHERE, text=" ".join(f"--where {form}" for form in forms))
    entries = (
        replace(entry, cause=cause) if entry.cause.reason is Reason.POPULATION else entry for entry in census.entries
    )
    return replace(census, entries=tuple(entries))


def _with_remark_on_truth(census: Census, truth: Floats) -> Census:
    """The census with a remark on its members who have no truth, if there are any."""
    lacks_truth = np.isnan(truth) & (census.place >= 0)
    count = census.counts.of(np.flatnonzero(lacks_truth[: census.listed_once]))
    if not count:
        return census
    return _with_remarks(census, [Remark(Treatment.NO_TRUTH, count, column=census.pattern.name)])


def _with_strangers(census: Census, strangers: Mask) -> Census:
    """Enters the strangers whom a formula has put in a group. The others have an entry already."""
    who = np.flatnonzero((strangers & (census.place >= 0))[: census.listed_once])
    entry = Entry(Cause(Reason.STRANGER), About.GROUP, who, counted=True)
    return replace(census, entries=(entry, *census.entries)) if len(who) else census


def _with_expected_labels(census: Census, by_basis: dict[str, Floats]) -> tuple[Census, dict[str, Floats]]:
    """The census with expected labels, and the values with those of the people whom it lists again."""
    chances = by_basis.get(BASELINE, by_basis.get(SCORE))
    if chances is None:
        remedy = "give them with --before, or use `label: truth`"
        raise InputError("`label: expected` needs the scores without fairness", census.pattern.location, remedy)
    labelled = with_expected_labels(census, chances)
    if not labelled.repeated:
        return labelled, by_basis
    return labelled, {basis: np.append(values, values[census.members]) for basis, values in by_basis.items()}


def _bases(scores: Floats, threshold: float | str | None, census: Census) -> dict[str, Floats]:
    """The predictions on each basis. With no threshold, predictions that are all 0 or 1 are decisions."""
    if threshold is not None:
        return {SCORE: scores, DECISION: as_decisions(scores, threshold, census.population, census.counts)}
    if np.isin(scores[~np.isnan(scores)], (0, 1)).all():
        return {DECISION: scores}
    return {SCORE: scores, HALF: above_half(scores).astype(np.float64)}


def _earlier(census: Census, scores: Floats, evidence: Evidence) -> dict[str, Floats]:
    """The values of `--before` as the baseline, if there are any. An observed decision is its own earlier value."""
    decision = census.pattern.decision
    if (decision.predicate, Role.BEFORE) not in evidence.others:
        return {}
    earlier = values_of(decision, census.people, evidence, Role.BEFORE)
    predictions = values_of(decision, census.people, evidence, Role.PREDICTION)
    earlier = np.where(np.isnan(predictions), scores, earlier)
    if np.isnan(earlier[census.members]).any():
        raise InputError("--before must have a value for everyone who has a prediction")
    return {BASELINE: earlier}


def _levelled_down(
    outcomes: Outcomes, values: Floats, threshold: float | str | None, journal: Journal
) -> list[LevelledDown]:
    """The groups whose rate is below its baseline, if the pattern forbids that."""
    census = outcomes.census
    pattern = census.pattern
    if not (pattern.no_levelling_down and pattern.windows):
        return []
    earlier = outcomes.by_basis.get(BASELINE)
    if earlier is None:
        remedy = "give the unconstrained predictions with --before"
        journal.warn("no_levelling_down is not tested", pattern.location, remedy)
        return []
    if threshold is not None:
        earlier = as_decisions(earlier, threshold, census.population, census.counts)
    floors = census.rates(earlier)
    rates = census.rates(values)
    return [
        LevelledDown(pattern, census.groups[index], floors[index], rates[index])
        for index in levelled_down(census, values, floors)
    ]


def _warn_of_unpredicted(census: Census, journal: Journal) -> None:
    """Warns of any people with no prediction, and lists the groups that lose them, the worst covered first."""
    count = census.left_out[LEFT_OUT[UNPREDICTED]]
    if not count:
        return
    covered = census.counts.sizes(census.side, census.side_count, census.place >= 0)
    missing = census.counts.sizes(census.side, census.side_count, census.place == UNPREDICTED)
    listed = covered + missing
    shares = [
        f"{covered[side]:,} of the {listed[side]:,} listed as {census.groups[side].name}"
        for side in np.argsort(covered / np.maximum(listed, 1), kind="stable")
        if missing[side]
    ]
    coverage = ", ".join(shares[:_GROUPS_IN_WARNING])
    if len(shares) > _GROUPS_IN_WARNING:
        coverage += ", ..."
    outcome = "amount" if census.pattern.amount else "prediction"
    who = f"{counted(count, 'person', 'people')} with no {outcome}, left out of the rates"
    journal.warn(f"pattern {census.pattern.name}: {who}; the {outcome}s cover {coverage}")
