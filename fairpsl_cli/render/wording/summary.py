"""The short summary of each command, for standard error."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from fairpsl_cli.core.errors import Diagnostic, counted
from fairpsl_cli.fairness.census import Census
from fairpsl_cli.fairness.measures import MEASURES, RISK_RATIO
from fairpsl_cli.fairness.measuring import worst
from fairpsl_cli.fairness.outcomes import Outcomes
from fairpsl_cli.fairness.pairing import is_pooled
from fairpsl_cli.fairness.patterns import Pattern, is_four_fifths
from fairpsl_cli.fairness.verdict import Status, Verdict
from fairpsl_cli.inference.pipeline import Inference
from fairpsl_cli.render.numbers import aligned, fixed
from fairpsl_cli.render.wording.decisions import decision_record, decision_sentences, gains_by_group
from fairpsl_cli.render.wording.ledgers import cell_sentences, ledger_lines, remark_rows
from fairpsl_cli.render.wording.phrases import ADVERSE_RATES
from fairpsl_cli.render.wording.verdicts import (
    could_turn,
    coverage_sentences,
    describe_miss,
    empty_pass,
    open_questions,
    undecided_runs,
)
from fairpsl_cli.results.schema import ADVERSE_AMOUNT, AMOUNT, BASELINE, BASELINE_DECISION, DECISION, HALF, SCORE
from fairpsl_cli.results.table import Table

if TYPE_CHECKING:
    from fairpsl_cli.evaluation.evaluating import Evaluated
    from fairpsl_cli.inference.sweep import TradeOff
    from fairpsl_cli.learning.learning import LearnedWeights

_TITLES = {
    BASELINE: "baseline",
    SCORE: "scores",
    HALF: "cut-off 0.5",
    BASELINE_DECISION: "baseline decisions",
    DECISION: "decisions",
    AMOUNT: "average",
    ADVERSE_AMOUNT: "average",
}
_MOST_GROUPS = 24


def shown_bases(present: Collection[str]) -> list[str]:
    """The bases to show, in order. Beside our own decisions, the line at 0.5 describes nobody, and is left out."""
    bases = [basis for basis in _TITLES if basis in present]
    if DECISION in bases and HALF in bases:
        bases.remove(HALF)
    return bases


def measures_of(is_amount: bool) -> list[str]:
    """The measures to show. RR is a ratio of the chances of a no, so an amount has none."""
    return [name for name in MEASURES if not (is_amount and name == RISK_RATIO.name)]


def pattern_summary(outcomes: Outcomes, verdict: Verdict, verb: str) -> list[str]:
    """A pattern's windows, rates, measures and ledger. `verb` says what is done with the windows."""
    census = outcomes.census
    pattern = census.pattern
    bases = shown_bases(outcomes.by_basis)
    windows = f"{verb} {', '.join(map(str, pattern.windows))}" if pattern.windows else "no window, so only measured"
    if is_four_fifths(pattern.as_document()):
        windows += " (four-fifths)"
    records = outcomes.groups().rows()
    rows = [
        ["", "people", *(_TITLES[basis] for basis in bases)],
        *_rate_rows(outcomes, records, bases),
        *_measure_rows(pattern, verdict.measurements.where(pattern=pattern.name), bases),
    ]
    lines = [f"Pattern {pattern.name}: {windows}", *aligned(rows)]
    if pattern.adverse and not pattern.amount:
        lines.append(f"  {ADVERSE_RATES}")
    near_half = sum(record["undecided"] or 0 for record in records)
    if HALF in bases and near_half:
        lines.append(f"  {near_half:,} within 0.001 of 0.5 are undecided; the cut-off does not grant them.")
    lines += ledger_lines(verdict.ledger_of(pattern))
    if census.unmentioned:
        lines.append(
            f"  {census.unmentioned:,} have no row about them in `protected`; `known` would count them as unknown."
        )
    return lines


def _rate_rows(outcomes: Outcomes, records: Sequence[Mapping[str, Any]], bases: list[str]) -> list[list[str]]:
    """Rows for each group's size and rates, for those left out, and for the total. `records` are of `groups.tsv`."""
    census = outcomes.census
    rates = [census.rates(outcomes.by_basis[basis]) for basis in bases]
    lead = "" if census.pattern.amount else "rate of "
    rows = []
    for index, group in enumerate(census.groups[:_MOST_GROUPS]):
        title = f"{lead}{group.title}{_note_on_group(census, index)}"
        rows.append([title, f"{group.size:,}", *(fixed(of_basis[index]) for of_basis in rates)])
    if hidden := census.groups[_MOST_GROUPS:]:
        rows.append([f"in {counted(len(hidden), 'more group')}", f"{sum(group.size for group in hidden):,}"])
    left_out = records[len(census.groups) :]
    rows += [[record["group"], f"{record['n']:,}"] for record in left_out]
    rows.append(["total", f"{census.headcount:,}"])
    return rows


def _note_on_group(census: Census, index: int) -> str:
    """Why a group is not tested by itself, or nothing if it is."""
    group = census.groups[index]
    if group.counts:
        return ""
    if not group.weight:
        return " [empty]"
    return " [pooled]" if index in census.tested else " [too small]"


def _measure_rows(pattern: Pattern, measurements: Table, bases: list[str]) -> list[list[str]]:
    """A row for each measure, with its worst value on each basis. Small groups count only if there are no others."""
    if not len(measurements):
        return []
    smaller_size = np.minimum(measurements["n_group"], measurements["n_reference"])
    counts = (smaller_size >= max(pattern.min_group_size, 1)) | is_pooled(measurements["stratum"])
    if counts.any():
        measurements = measurements.take(counts)
    has_several_pairs = len(measurements.where(basis=bases[0])) > len(MEASURES)
    rows = []
    for name in measures_of(pattern.amount is not None):
        title = f"{name.upper()}, worst pair" if has_several_pairs else name.upper()
        values = [fixed(worst(measurements.where(measure=name, basis=basis)).value) for basis in bases]
        rows.append([title, "", *values])
    return rows


def inference_summary(inference: Inference) -> list[str]:
    quality = inference.quality
    study = inference.study
    objective = f"objective {quality.assessment.objective:.6f}"
    if inference.baseline_objective is not None:
        objective += f" ({inference.baseline_objective:.6f} without fairness)"
    rules = counted(sum(quality.groundings), "ground rule")
    if not quality.counts_are_exact:
        rules = f"about {rules}"
    lines = _decision_lines(inference) if inference.decisions else []
    lines += [
        f"Solved {rules} over {counted(study.evidence.target_count, 'target')} "
        f"with {quality.solver}: {objective}, gap {quality.optimality_gap:.0e}.",
        f"Spec: {study.spec or 'none, so this is plain PSL'}",
    ]
    if quality.free_values:
        free = f"other optima may differ in up to {counted(quality.free_values, 'value')}"
        if quality.was_hurried:
            lines.append(f"The tie-break was given up, so {free}; --canonical gives it far more time.")
        else:
            lines.append(f"Not every value was settled, so {free}.")
    verb = "measuring, not enforcing," if inference.policy else "enforcing"
    for outcomes in inference.outcomes:
        lines += pattern_summary(outcomes, inference.verdict, verb)
    lines += cell_sentences(remark_rows(inference.verdict.remarks))
    lines += coverage_sentences(inference.verdict)
    if not inference.verdict.satisfied:
        lines.append(f"{inference.verdict.status.value.capitalize()}: the warning above says why.")
    # On the edge of a window, anyone who is not compared could tip it. That is worth saying, but is no warning.
    return lines + [f"In {caution.message}." for caution in could_turn(inference.verdict)]


def _decision_lines(inference: Inference) -> list[str]:
    """What was decided, and how each pattern's groups fared."""
    enforced = any(pattern.windows for pattern in inference.study.patterns)
    lines = decision_sentences(decision_record(inference), enforced)
    if BASELINE_DECISION not in inference.values:
        return lines
    for outcomes in inference.outcomes:
        lines.append(f"Decisions by {outcomes.census.pattern.name}")
        lines += gains_by_group(outcomes.groups().take(slice(_MOST_GROUPS)))
    if inference.outcomes:
        lines.append("  A cut-off is the lowest score selected in the group, as scored without fairness.")
    return lines


def inference_warnings(inference: Inference) -> Iterator[Diagnostic]:
    """Warnings of each miss, open question and empty pass, and of windows that rounding the scores would break."""
    verdict = inference.verdict
    for miss in verdict.worst_misses:
        if miss.value is None:
            remedy = "its reference group is granted nothing, or everything"
        else:
            remedy = "the rates are too small for values with 6 decimals; widen the window"
        yield Diagnostic(f"on the scores, {describe_miss(miss)}", remedy=remedy)
    yield from open_questions(verdict)
    yield from map(empty_pass, verdict.met_emptily)
    if inference.decisions or inference.stopped:
        return
    for outcomes in inference.outcomes:
        measurements = inference.measurements.where(pattern=outcomes.census.pattern.name)
        # The bases have the same rows in the same order.
        on_scores = measurements.where(basis=SCORE)
        on_half = measurements.where(basis=HALF)
        is_met_on_scores = (on_scores["enforced"] == 1) & (on_scores["satisfied"] == 1)
        undone = on_half.take(is_met_on_scores & (on_half["satisfied"] == 0))
        if len(undone):
            message = f"the scores meet the window, but a cut-off at 0.5 breaks it: {describe_miss(worst(undone))}"
            yield Diagnostic(message, remedy="--decide makes yes/no decisions that meet it")


def evaluation_summary(evaluated: "Evaluated") -> list[str]:
    lines = [f"Spec: {evaluated.study.spec or 'none, so there are no groups'}"]
    for row in evaluated.table.where(pattern="").rows():
        predicate = row["predicate"]
        lines.append(f"{predicate}: {row['n_truth']:,} of {row['n']:,} predicted atoms have truth.")
        if row["decision_accuracy"] is not None:
            accuracy = fixed(row["decision_accuracy"])
            lines.append(f"  The decisions have an accuracy of {accuracy} (`decision_accuracy`).")
            if predicate in evaluated.scored:
                threshold = evaluated.threshold or 0.5
                lines.append(f"  `accuracy` and `f1` are not about them, but about the scores cut at {threshold:g}.")
        if unpredicted := evaluated.unpredicted[predicate]:
            lines.append(f"  {unpredicted:,} more have truth and no prediction.")
    return lines


def sweep_summary(sweep: "TradeOff") -> list[str]:
    infeasible = len(sweep.runs.where(status="infeasible"))
    runs = f"{counted(len(sweep.runs) - 1, 'run')} beside the baseline, {infeasible} of them infeasible"
    if unsolved := len(sweep.runs.where(status="unsolved")):
        runs += f" and {unsolved} with no decisions found"
    lines = [f"Spec: {sweep.study.spec}", f"{runs}, on {sweep.ground_rules:,} ground rules."]
    if undecided := len(sweep.runs.where(verdict=Status.UNDECIDED.value)):
        lines.append(undecided_runs(undecided))
    if sweep.runs["basis"][0] == DECISION:
        lines.append("Every figure is about the decisions. `crossed_up` are selected only with fairness.")
    return lines


def learning_summary(learned: "LearnedWeights") -> list[str]:
    lines = []
    for name, (known, count) in learned.labelled.items():
        latent = "; the rest are latent" if known < count else ""
        lines.append(f"{name}: {known:,} of {count:,} targets have truth{latent}.")
    rows = [
        ["", "atoms", "before", "after"],
        ["training loss", f"{learned.training_atoms:,}", *(fixed(loss, 1) for loss in learned.training_loss)],
        [f"held-out {learned.metric}", f"{learned.held_out_atoms:,}", *map(fixed, learned.held_out)],
    ]
    return [*lines, *aligned(rows), f"Tried {learned.tried} sets of weights. {_learning_outcome(learned)}"]


def _learning_outcome(learned: "LearnedWeights") -> str:
    """Whether the held-out truth shows the new weights to be better."""
    if not learned.changed:
        return "None did better in training, so the weights are unchanged."
    if learned.gain is None:
        return "There is too little held-out truth to tell whether the new ones are better."
    low, high = learned.gain
    has_fallen = low < 0
    lower_is_better = learned.metric == "rmse"
    if low <= 0 <= high:
        reading = "which chance can explain"
    elif has_fallen == lower_is_better:
        reading = "so the new weights are better"
    else:
        reading = "so keep the old weights"
    return f"The choice never saw the held-out truth, where the change is {low:+.4f} to {high:+.4f} (95%), {reading}."
