"""The verdict in words."""

from typing import Any

from fairpsl_cli.core.errors import Diagnostic, counted
from fairpsl_cli.evidence.ledger import About, Reason
from fairpsl_cli.fairness.accounting import Account
from fairpsl_cli.fairness.measures import describe_window
from fairpsl_cli.fairness.measuring import Measurement
from fairpsl_cli.fairness.verdict import (
    Assumption,
    Emptiness,
    MetEmptily,
    Omission,
    Status,
    Strangers,
    Uncompared,
    UnevenCoverage,
    Verdict,
)
from fairpsl_cli.render.numbers import beside_bounds, fixed
from fairpsl_cli.render.wording.coverage import (
    MOST_NAMED,
    caution_about,
    count_as_no,
    how_firm,
    undecided_by,
    whom_it_covers,
)
from fairpsl_cli.render.wording.ledgers import entry_row, entry_sentence, ledger_record
from fairpsl_cli.render.wording.phrases import listing

_MOST_LINES = 12
_EMPTINESS = {
    Emptiness.NOBODY: "nobody is granted anything",
    Emptiness.EVERYBODY: "everybody is granted",
    Emptiness.FIXED: "a hard rule fixes these rates",
    Emptiness.POOLED: "everyone's values add up to the same",
}
_ASSUMPTIONS = {
    Assumption.CALIBRATED_SCORES: (
        "The verdict on {name} rests on calibrated scores: `label: expected` takes each score for the chance of a "
        "positive. Against the truth, the gap may be larger."
    ),
    Assumption.NO_LEVELLING_DOWN: (
        "The verdict on {name} does not cover `no_levelling_down`, which could not be tested without --before."
    ),
}


def describe_miss(miss: Measurement) -> str:
    pair = f"{miss.group} against {miss.reference}"
    if miss.stratum:
        pair += f" in {miss.stratum}"
    subject = f"pattern {miss.pattern}: {miss.measure.upper()} of {pair}"
    window = describe_window(miss.measure, miss.lower, miss.upper)
    if miss.value is None:
        return f"{subject} is undefined, which never meets {window}"
    return f"{subject} is {beside_bounds(miss.value, miss.lower, miss.upper)}, outside {window}"


def failure_sentences(verdict: Verdict) -> list[str]:
    """A sentence for each of the worst misses, and for each group that was levelled down."""
    sentences = [describe_miss(miss) for miss in verdict.worst_misses]
    for fall in verdict.levelled_down:
        sentences.append(
            f"pattern {fall.pattern.name}: the rate of {fall.group.title} fell from {fall.before:.4f} to "
            f"{fall.after:.4f}, which is levelling down"
        )
    return sentences


def open_questions(verdict: Verdict, one_table: bool = False) -> list[Diagnostic]:
    """Why the verdict, or a part of it, is undecided, and what would settle it."""
    questions = [_uncompared(uncompared) for uncompared in verdict.uncompared]
    questions += [_omission(omission, verdict, one_table) for omission in verdict.omissions]
    questions += [_thin_pool(pool) for pool in verdict.thin_pools]
    questions += [undecided_by(account, account.turn, one_table) for account in verdict.accounts if account.turn]
    return questions


def could_turn(verdict: Verdict) -> list[Diagnostic]:
    """How people who are not compared could turn a pass."""
    if verdict.status is not Status.PASSED:
        return []
    return [caution_about(account, turn) for account in verdict.accounts for turn in account.cautions]


def _thin_pool(pool: Measurement) -> Diagnostic:
    people = f"{pool.n_group:,} against {counted(pool.n_reference, 'person', 'people')}"
    remedy = "join those strata to larger ones, leave their people out, or lower `min_group_size` (--min-group-size)"
    return Diagnostic(f"{describe_miss(pool)}, but that is {people}, below `min_group_size`", remedy=remedy)


def _uncompared(uncompared: Uncompared) -> Diagnostic:
    group = uncompared.group
    where = f" in {group.stratum}" if group.stratum else ""
    message = f"group {group.name} has no {group.lacks}{where}, so its rate there is NA and it was not compared"
    remedy = f"add such people, or excuse the group with `min_group_size: {group.size + 1}`"
    return Diagnostic(f"pattern {uncompared.pattern.name}: {message}", remedy=remedy)


def _omission(omission: Omission, verdict: Verdict, one_table: bool) -> Diagnostic:
    """The question that an omission leaves open, with the worst pair that it could turn."""
    if isinstance(omission, Strangers):
        who = f"no evidence mentions {counted(omission.count, 'predicted id')}, such as {omission.example}"
        remedy = "give their groups, correct their ids, or set them apart with `known` or `population`"
    else:
        who, remedy = _uneven_coverage(omission, verdict, one_table)
    pair = next(doubt for doubt in verdict.doubts if doubt.pattern == omission.pattern.name)
    value = fixed(pair.value)
    as_it_stands = f"as it stands, {pair.measure.upper()} of {pair.group} against {pair.reference} is {value}"
    message = f"pattern {omission.pattern.name}: {who}; they could turn the verdict ({as_it_stands})"
    return Diagnostic(message, remedy=remedy)


def _uneven_coverage(omission: UnevenCoverage, verdict: Verdict, one_table: bool) -> tuple[str, str]:
    """Who has no prediction, and the remedy. Where unclear cells are the cause, both name them."""

    def unpredicted(covered: int, listed: int) -> str:
        return f"{listed - covered:,} of {listed:,}"

    who = (
        f"{unpredicted(*omission.own)} in group {omission.group} have no prediction, "
        f"against {unpredicted(*omission.others)} of the others"
    )
    ledger = verdict.ledger_of(omission.pattern)
    cells = [
        entry_row(entry, count) for entry, count in ledger.entries if entry.about is About.OUTCOME and entry.lines.first
    ]
    if not cells:
        return who, "add the missing predictions, or leave out those who were due none (in a spec, with `population`)"
    who += f": {listing([entry_sentence(row) for row in cells[:MOST_NAMED]])}"
    first = cells[0]
    remedy = (
        f"fill in those cells, delete the rows that were due no prediction, or {count_as_no(first['text'], one_table)}"
    )
    if first["reason"] == Reason.MISSING.value:
        remedy += ", and not as missing"
    return who, remedy


def empty_pass(empty: MetEmptily) -> Diagnostic:
    """The warning that a pattern meets its windows for a reason that shows nothing."""
    pattern = empty.pattern
    why = _EMPTINESS[empty.why]
    if pattern.adverse:
        why = why.replace("granted", "spared")
    remedy = ""
    if empty.why in (Emptiness.FIXED, Emptiness.POOLED) and pattern.pooled_variables:
        variable = pattern.pooled_variables[0]
        remedy = f"to compare the groups on each {variable} apart, add `strata: {variable}` to the spec"
    return Diagnostic(f"pattern {pattern.name}: {why}, so meeting the window shows nothing", pattern.location, remedy)


def coverage_sentences(verdict: Verdict) -> list[str]:
    """Whom the verdict covers, how firm a pass is, and what the verdict rests on."""
    tested = [account for account in verdict.accounts if account.pattern.name in verdict.tested_patterns]
    partial = [account for account in tested if account.ledger.entries]
    if verdict.status is not Status.PASSED:
        sentences = [f"Pattern {account.pattern.name} was tested on {whom_it_covers(account)}." for account in partial]
    elif partial:
        sentences = [_pass_of_pattern(account, verdict, is_one_of_several=len(tested) > 1) for account in tested]
    else:
        emptily = ", but emptily: see the warning" if verdict.met_emptily else ""
        headcounts = {whom_it_covers(account) for account in tested}
        everyone = headcounts.pop() if len(headcounts) == 1 else "everyone"
        sentences = [f"Passed: every window is met{emptily}. It covers {everyone}."]
    assumed = (_ASSUMPTIONS[assumption].format(name=pattern.name) for pattern, assumption in verdict.assumptions)
    return [*sentences, *assumed]


def _pass_of_pattern(account: Account, verdict: Verdict, is_one_of_several: bool) -> str:
    """For whom one pattern passed, and how firmly."""
    name = account.pattern.name
    by = f" by {name}" if is_one_of_several else ""
    sentences = [f"Passed{by}, for {whom_it_covers(account)}."]
    if any(empty.pattern.name == name for empty in verdict.met_emptily):
        sentences.append("It is met emptily: see the warning.")
    return " ".join(sentences + how_firm(account))


def verdict_lines(verdict: Verdict, one_table: bool = False) -> list[str]:
    """The end of an audit's summary. With `one_table`, remedies name options and not the keys of a spec."""
    if verdict.status is Status.UNTESTED:
        return ["Nothing was tested: give --fairness and --delta, or `measures` in the spec."]
    if verdict.status is Status.PASSED:
        return coverage_sentences(verdict)
    lines = [f"Failed: {sentence}" for sentence in failure_sentences(verdict)]
    questions = open_questions(verdict, one_table)
    lines += [f"Undecided: {question.message}\n  To settle it, {question.remedy}." for question in questions]
    if len(lines) > _MOST_LINES:
        lines[_MOST_LINES:] = [f"And {len(lines) - _MOST_LINES:,} more; with --out, run.json has all."]
    return [*coverage_sentences(verdict), *lines]


def verdict_record(verdict: Verdict, one_table: bool = False) -> dict[str, Any]:
    """The verdict's fields in `run.json`."""
    questions = open_questions(verdict, one_table)
    undecided = [f"{question.message}; to settle it, {question.remedy}" for question in questions]
    return {
        "satisfied": verdict.satisfied,
        "verdict": verdict.status.value,
        "misses": failure_sentences(verdict) + undecided,
        "cautions": [empty_pass(empty).message for empty in verdict.met_emptily],
        "coverage": coverage_sentences(verdict),
        "could_turn": [caution.message for caution in could_turn(verdict)],
        "rests_on": list(dict.fromkeys(assumption.value for _, assumption in verdict.assumptions)),
        **ledger_record(verdict),
    }


def undecided_runs(count: int) -> str:
    """What a sweep says of its runs that meet their windows, and yet do not pass."""
    return (
        f"The verdict is undecided in {counted(count, 'run')}: the windows are met, but some people could not be "
        "compared. Run infer to see who."
    )
