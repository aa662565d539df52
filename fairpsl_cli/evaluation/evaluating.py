"""`evaluate`: accuracy against the truth, for everyone and by group."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fairpsl_cli.core.arrays import Floats, Ints
from fairpsl_cli.core.errors import InputError, Location, did_you_mean
from fairpsl_cli.core.journal import Journal
from fairpsl_cli.evidence.kinds import Role
from fairpsl_cli.fairness.census import LEFT_OUT
from fairpsl_cli.fairness.patterns import Pattern
from fairpsl_cli.fairness.predicted import predicted_census, values_of
from fairpsl_cli.options.inputs import Inputs
from fairpsl_cli.results import schema
from fairpsl_cli.results.schema import DECISION, SCORE
from fairpsl_cli.results.table import Table
from fairpsl_cli.sources.base.thresholds import score_threshold
from fairpsl_cli.sources.predictions import Predictions, attach, open_predictions
from fairpsl_cli.sources.study import Description, Study, describe, load, with_known_groups
from fairpsl_cli.statistics.metrics import all_metrics, chance_metrics, yes_no_metrics


@dataclass(frozen=True)
class Evaluated:
    """The result of `evaluate`. `table` has a row for each predicate, and one for each of its groups.

    `unpredicted` counts, for each predicate, the atoms that have truth and no prediction. `scored` names the
    predicates that have scores, and not only decisions.
    """

    study: Study
    table: Table
    unpredicted: dict[str, int]
    scored: list[str]
    threshold: float | None


def evaluate_predictions(
    given: Any, inputs: Inputs, predicates: Sequence[str], threshold: float | str | None, journal: Journal
) -> Evaluated:
    """Compares the `given` predictions with the truth. A `threshold` in words stands for the median score."""
    threshold = score_threshold(threshold)
    description = describe(inputs, journal)
    catalog = description.required_catalog()
    predictions = open_predictions(given, inputs.encoding, journal)
    names = _predicates(predictions, description, predicates)
    keys = [name.lower() for name in names]
    attach(predictions, catalog, names, [SCORE, DECISION])
    attach(predictions, catalog, _given_on(DECISION, names, predictions), [DECISION], Role.DECISION)
    description.patterns = [pattern for pattern in description.patterns if pattern.decision.predicate in keys]
    study = load(description, journal, [Role.PREDICTION, Role.DECISION, Role.TRUTH], also=lambda key: key in keys)

    study = with_known_groups(study, journal, enforces=False)

    if isinstance(threshold, str):
        scores = np.concatenate([study.evidence.others[key, Role.PREDICTION].value for key in keys])
        # A score must be above the median to be a yes.
        threshold = float(np.nextafter(np.median(scores), 2))
    records = []
    unpredicted = {}
    for key in keys:
        name = study.evidence.others[key, Role.PREDICTION].name
        of_everyone = _for_everyone(key, study, threshold)
        unpredicted[name] = len(study.evidence.others[key, Role.TRUTH]) - of_everyone["n_truth"]
        records.append(of_everyone | {"predicate": name})
        for pattern in study.patterns:
            if pattern.decision.predicate == key:
                records += [record | {"predicate": name} for record in _by_group(pattern, study, threshold, journal)]
    scored = _given_on(SCORE, list(unpredicted), predictions)
    return Evaluated(study, Table.of_rows(schema.EVALUATION, records), unpredicted, scored, threshold)


def _given_on(basis: str, names: list[str], predictions: Predictions) -> list[str]:
    """The predicates among `names` for which the predictions have values on this basis."""
    given = {name.lower() for name in predictions.names(basis)}
    return [name for name in names if name.lower() in given]


def _predicates(predictions: Predictions, description: Description, asked: Sequence[str]) -> list[str]:
    """The names of the predicates to evaluate: those that are `asked` for, or else the predicted ones that have truth.

    A plain file names no predicate. It is taken for the one in its file name, or else the spec's decision, or else
    the only one with truth.
    """
    predicates = description.required_catalog().predicates
    with_truth = {key: predicate.name for key, predicate in predicates.items() if Role.TRUTH in predicate.sources}
    for name in asked:
        if name.lower() not in with_truth:
            raise InputError(f"there is no truth for {name}", remedy=did_you_mean(name, with_truth.values()))
    guesses = [asked, predictions.names(SCORE) + predictions.names(DECISION)]
    if predictions.plain:
        file_name, _, _ = predictions.path.name.partition(".")
        decisions = [pattern.decision.predicate for pattern in description.patterns]
        guesses += [[file_name], decisions, list(with_truth)]
    for guess in guesses:
        names = sorted({with_truth[name.lower()] for name in guess if name.lower() in with_truth})
        if predictions.plain and len(names) > 1:
            location = Location(str(predictions.path))
            raise InputError("which predicate does this file hold?", location, "say so with --predicate")
        if names:
            return names
    raise InputError(
        "none of the predicted predicates has truth", remedy="add a file such as Hired_truth.tsv to the data"
    )


def _record(scores: Floats, decisions: Floats, truth: Floats, ids: Ints, threshold: float | None) -> dict[str, Any]:
    """The counts and the metrics of some atoms. A score, a decision or a truth that is missing is NaN."""
    predicted = ~np.isnan(scores)
    metrics = all_metrics(scores[predicted], truth[predicted], ids[:, predicted], threshold)
    metrics |= chance_metrics(scores[predicted], truth[predicted])
    counts = {
        "n": len(scores),
        "n_predicted": int(predicted.sum()),
        "n_truth": int((predicted & ~np.isnan(truth)).sum()),
    }
    truth_where_decided = np.where(np.isnan(decisions), np.nan, truth)
    of_decisions = yes_no_metrics(decisions == 1, truth_where_decided)
    return counts | metrics | {f"decision_{name}": value for name, value in of_decisions.items()}


def _for_everyone(key: str, study: Study, threshold: float | None) -> dict[str, Any]:
    """The record of all the predicted atoms of one predicate."""
    others = study.evidence.others
    predicted = others[key, Role.PREDICTION]
    truth = others[key, Role.TRUTH].values_at(predicted.ids)
    decided = others.get((key, Role.DECISION))
    decisions = decided.values_at(predicted.ids) if decided else np.full(len(truth), np.nan)
    record = _record(predicted.value, decisions, truth, predicted.ids, threshold)
    return record | {"pattern": "", "stratum": "", "group": "all"}


def _by_group(pattern: Pattern, study: Study, threshold: float | None, journal: Journal) -> list[dict[str, Any]]:
    """A record for each group of a pattern, and for each way of being left out of the groups."""
    evidence = study.evidence
    # Observed decisions are nobody's prediction, so they are always outside.
    only_predicted = replace(pattern, observed="exclude", windows=())
    census, _ = predicted_census(only_predicted, evidence, study.inputs.row_limit, journal)
    scores = values_of(pattern.decision, census.people, evidence, Role.PREDICTION)
    decisions = values_of(pattern.decision, census.people, evidence, Role.DECISION)
    truth = values_of(pattern.decision, census.people, evidence, Role.TRUTH)
    ids = evidence.instantiate(pattern.decision, census.people)

    places = {index: (group.stratum, group.name) for index, group in enumerate(census.groups)}
    places |= {code: ("", name) for code, name in LEFT_OUT.items()}
    by_place = np.argsort(census.place, kind="stable")
    records = []
    for place, (stratum, name) in places.items():
        start, end = np.searchsorted(census.place, [place, place + 1], sorter=by_place)
        who = by_place[start:end]
        record = _record(scores[who], decisions[who], truth[who], ids[:, who], threshold)
        records.append({"pattern": pattern.name, "stratum": stratum, "group": name} | record)
    return records
