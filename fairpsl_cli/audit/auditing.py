"""`audit`: the fairness of anyone's scores or decisions, with no model."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from fairpsl_cli.audit.gaps import find_suspects, with_doubts
from fairpsl_cli.core.arrays import Floats
from fairpsl_cli.core.errors import InputError, Mistakes, counted
from fairpsl_cli.core.journal import Journal
from fairpsl_cli.core.options import Inputs
from fairpsl_cli.evidence.kinds import Role
from fairpsl_cli.fairness.census import LEFT_OUT, UNPREDICTED, Census
from fairpsl_cli.fairness.measures import MEASURES, Window
from fairpsl_cli.fairness.measuring import (
    CUTOFF,
    DECISION,
    SCORE,
    Measurement,
    above_cutoff,
    levelled_down,
    measure,
)
from fairpsl_cli.fairness.patterns import Pattern
from fairpsl_cli.fairness.pooling import pooled_over_classes
from fairpsl_cli.fairness.verdict import Gap, LevelledDown, MetEmptily, Verdict, judge, marks
from fairpsl_cli.render import tsv
from fairpsl_cli.render.folder import write_folder
from fairpsl_cli.render.group_tables import Outcomes, group_files, unrounded_rates
from fairpsl_cli.render.record import run_record
from fairpsl_cli.render.summary import pattern_summary
from fairpsl_cli.render.tsv import fixed, significant
from fairpsl_cli.render.verdicts import empty_pass, verdict_lines, verdict_record
from fairpsl_cli.results.record import read_record
from fairpsl_cli.sources.predictions import (
    BASELINE,
    DECISIONS,
    SCORES,
    attach,
    check_threshold,
    open_predictions,
    predicted_census,
    values_of,
)
from fairpsl_cli.sources.study import Description, Study, describe, load, no_spec
from fairpsl_cli.statistics import rates as statistics

_COLUMNS = [
    *("pattern", "stratum", "group", "reference", "basis", "n", "granted", "rate", "rate_low", "rate_high"),
    *(*MEASURES, "impact_ratio", "fisher_p", "tpr", "fpr", "tpr_gap", "fpr_gap", "enforced", "satisfied"),
]


@dataclass
class Audit:
    study: Study
    outcomes: list[Outcomes] = field(default_factory=list)
    measurements: list[Measurement] = field(default_factory=list)
    records: list[dict[str, Any]] = field(default_factory=list)
    levelled_down: list[LevelledDown] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)
    pooled: list[MetEmptily] = field(default_factory=list)

    @property
    def table(self) -> tsv.Content:
        return tsv.table(self.records, _COLUMNS)

    @cached_property
    def verdict(self) -> Verdict:
        censuses = [each.census for each in self.outcomes]
        return judge(censuses, self.measurements, self.levelled_down, self.gaps, self.pooled)

    @property
    def summary(self) -> list[str]:
        lines = [f"Spec: {self.study.spec}"]
        lines += [line for each in self.outcomes for line in pattern_summary(each, self.measurements, "testing")]
        lines.append("Intervals (95%) and p-values assume independent people; linked people make them too confident.")
        return lines + verdict_lines(self.verdict)

    def write(self, folder: Path, options: Mapping[str, Any], journal: Journal) -> None:
        files = {"audit.tsv": self.table, **group_files(self.study.evidence, self.outcomes, self.measurements)}
        findings = {
            "status": self.verdict.status.value,
            **verdict_record(self.verdict),
            "rates": unrounded_rates(self.outcomes),
        }
        write_folder(folder, files, run_record("audit", findings, self.study, options, journal), journal.hashes)


def audit_predictions(
    path: Path,
    before: Path | None,
    inputs: Inputs,
    windows: tuple[Window, ...] | None,
    threshold: float | None,
    journal: Journal,
) -> Audit:
    check_threshold(threshold)
    description = describe(inputs, journal, windows)
    catalog = description.required_catalog()
    description.mistakes.raise_if_any()
    if not description.patterns:
        raise no_spec(inputs)
    names = [pattern.decision.name for pattern in description.patterns]
    predictions = open_predictions(path, inputs.encoding, journal)
    if path.is_dir() and not inputs.spec:
        _warn_of_other_spec(path, description, journal)
    kinds = [SCORES, DECISIONS] if threshold is not None else [DECISIONS, SCORES]
    attach(predictions, catalog, names, kinds)
    if before:
        attach(open_predictions(before, inputs.encoding, journal), catalog, names, [BASELINE, *kinds], Role.BEFORE)
    elif predictions.names(BASELINE):
        attach(predictions, catalog, names, [BASELINE], Role.BEFORE)

    roles = [Role.PREDICTION, Role.TRUTH, Role.BEFORE]
    audit, mistakes = Audit(load(description, journal, roles, with_background=True)), Mistakes()
    for pattern in audit.study.patterns:
        with mistakes.collect():
            _audit_pattern(audit, pattern, threshold, journal)
    mistakes.raise_if_any()
    for warning in map(empty_pass, audit.verdict.met_emptily):
        journal.warn(warning.message, warning.location, warning.remedy)
    return audit


def _warn_of_other_spec(results: Path, description: Description, journal: Journal) -> None:
    def without_windows(documents: list[dict[str, Any]]) -> list[dict[str, Any]]:
        return [document | {"measures": None} for document in documents]

    spec = read_record(results).get("spec") or {}
    documents = [pattern.as_document() for pattern in description.patterns]
    if spec.get("patterns") and without_windows(spec["patterns"]) != without_windows(documents):
        message = f"these results were made with other patterns ({spec.get('path')}) than those of {description.spec}"
        journal.warn(message, remedy="choose the spec with --spec")


def _audit_pattern(audit: Audit, pattern: Pattern, threshold: float | None, journal: Journal) -> None:
    evidence = audit.study.evidence
    census, scores = predicted_census(pattern, audit.study, journal)
    if missing := census.left_out[LEFT_OUT[UNPREDICTED]]:
        who = f"{counted(missing, 'person', 'people')} with no prediction, left out of the rates"
        journal.warn(f"pattern {pattern.name}: {who}; {_coverage(census)}")
    earlier = None
    if (pattern.decision.predicate, Role.BEFORE) in evidence.others:
        earlier = values_of(pattern.decision, census.people, evidence, Role.BEFORE)
        own = values_of(pattern.decision, census.people, evidence, Role.PREDICTION)
        earlier = np.where(np.isnan(own), scores, earlier)
        if np.isnan(earlier[census.members]).any():
            raise InputError("--before must have a value for everyone who has a prediction")

    values, given = scores, scores[~np.isnan(scores)]
    yes_no = threshold is not None or bool(((given == 0) | (given == 1)).all())
    if threshold is not None:
        values = np.where(np.isnan(scores), np.nan, scores >= threshold)
    shown_scores = None if yes_no and threshold is None else scores
    outcomes = Outcomes(census, shown_scores, values if yes_no else None, earlier, with_cutoff=not yes_no)
    found = [] if shown_scores is None else measure(census, scores, SCORE, enforcing=not yes_no)
    found += (
        measure(census, values == 1, DECISION, enforcing=True)
        if yes_no
        else measure(census, above_cutoff(scores), CUTOFF)
    )
    found += [] if earlier is None else measure(census, earlier, "baseline")

    if pattern.windows:
        suspects = find_suspects(census, values, evidence, audit.study.inputs.max_ground_rules)
        found = with_doubts(found, census, values, suspects)
        audit.gaps += suspects.gaps
        audit.pooled += pooled_over_classes(census, values)

    audit.outcomes.append(outcomes)
    audit.measurements += found
    truth = values_of(pattern.decision, census.people, evidence, Role.TRUTH)
    audit.records += _group_records(census, values, yes_no, truth, found)
    if pattern.no_levelling_down and pattern.windows:
        if earlier is None:
            journal.warn(
                "no_levelling_down is not tested", pattern.location, "give the unconstrained predictions with --before"
            )
            return
        floors = census.rates(earlier if threshold is None else earlier >= threshold)
        for index in levelled_down(census, values, floors):
            fell = LevelledDown(pattern, census.groups[index], floors[index], census.rates(values)[index])
            audit.levelled_down.append(fell)


def _coverage(census: Census) -> str:
    covered, missing = (
        np.bincount(census.side[who], minlength=census.side_count)
        for who in (census.place >= 0, census.place == UNPREDICTED)
    )
    shares = [
        f"{covered[side]:,} of the {covered[side] + missing[side]:,} listed as {census.groups[side].name}"
        for side in np.argsort(covered / np.maximum(covered + missing, 1), kind="stable")
        if missing[side]
    ]
    return f"the predictions cover {', '.join(shares[:4])}{', ...' * (len(shares) > 4)}"


def _group_records(
    census: Census, values: Floats, yes_no: bool, truth: Floats, found: list[Measurement]
) -> list[dict[str, Any]]:
    """A row for each group, against its reference or, where there are several, the best-treated group."""
    groups, basis = census.groups, DECISION if yes_no else SCORE
    rates, sums = census.rates(values), census.sums(values)
    low, high = statistics.rate_intervals(census, values, yes_no)
    positive = {
        name: statistics.conditional_rates(census, values, truth, label) for name, label in (("tpr", 1), ("fpr", 0))
    }
    verdicts = {key[1:]: mark for key, mark in marks(found).items()}
    records: list[dict[str, Any]] = [
        {"pattern": census.pattern.name, "stratum": group.stratum, "group": group.name, "reference": "", "basis": basis}
        | {"n": group.size, "granted": fixed(sums[index], 0 if yes_no and not census.pattern.weight else 4)}
        | {
            name: fixed(column[index], 4)
            for name, column in {"rate": rates, "rate_low": low, "rate_high": high, **positive}.items()
        }
        | {"enforced": (group.stratum, group.name) in verdicts, "satisfied": verdicts.get((group.stratum, group.name))}
        for index, group in enumerate(groups)
    ]
    for contrast in (contrast for contrast in census.contrasts if contrast.pairs):
        present = dict.fromkeys(contrast.groups + contrast.references)
        best, reference = (
            max(among, key=lambda index: (groups[index].counts, rates[index]))
            for among in (present, contrast.references)
        )
        for index in present:
            record = records[index]
            record |= {
                "reference": groups[reference].name,
                "impact_ratio": fixed(statistics.ratio(rates[index], rates[best]), 4),
            }
            record |= {name: fixed(each.value(rates[index], rates[reference]), 4) for name, each in MEASURES.items()}
            record |= {f"{name}_gap": fixed(column[index] - column[reference], 4) for name, column in positive.items()}
            if yes_no and index != reference and not census.pattern.weight:
                granted, sizes = (
                    (round(sums[index]), round(sums[reference])),
                    (groups[index].size, groups[reference].size),
                )
                record["fisher_p"] = significant(statistics.fisher_p(granted, sizes))
    start = {"pattern": census.pattern.name, "stratum": "", "reference": "", "basis": basis, "enforced": False}
    return records + [start | {"group": reason, "n": count} for reason, count in census.left_out.items()]
