"""The verdict in words."""

from typing import Any

from fairpsl_cli.core.errors import Diagnostic, counted
from fairpsl_cli.fairness.measures import describe_window
from fairpsl_cli.fairness.measuring import Measurement
from fairpsl_cli.fairness.verdict import Emptiness, Gap, MetEmptily, Status, Strangers, Uncompared, Verdict
from fairpsl_cli.render.numbers import fixed

_MOST_LINES = 12
_EMPTINESS = {
    Emptiness.NOBODY: "nobody is granted anything",
    Emptiness.EVERYBODY: "everybody is granted",
    Emptiness.FIXED: "a hard rule fixes these rates",
    Emptiness.POOLED: "everyone's values add up to the same",
}


def describe_miss(each: Measurement) -> str:
    where = f"{each.group} against {each.reference}{f' in {each.stratum}' if each.stratum else ''}"
    window = describe_window(each.measure, each.lower, each.upper)
    if each.value is None:
        return f"pattern {each.pattern}: {each.measure.upper()} of {where} is undefined, which never meets {window}"
    # A miss by a hair gets the decimals that it takes to show.
    decimals = next((count for count in range(4, 12) if round(each.value, count) not in (each.lower, each.upper)), 4)
    return (
        f"pattern {each.pattern}: {each.measure.upper()} of {where} is {fixed(each.value, decimals)}, outside {window}"
    )


def failure_sentences(verdict: Verdict) -> list[str]:
    return [*map(describe_miss, verdict.shortfalls)] + [
        f"pattern {each.pattern.name}: the rate of {each.group.title} fell from {each.before:.4f} to "
        f"{each.after:.4f}, which is levelling down"
        for each in verdict.levelled_down
    ]


def open_questions(verdict: Verdict) -> list[Diagnostic]:
    """Why the verdict, or a part of it, is undecided, and what would settle it."""
    return [*map(_uncompared, verdict.uncompared), *(_gap(gap, verdict) for gap in verdict.gaps)]


def _uncompared(each: Uncompared) -> Diagnostic:
    group = each.group
    where = f" in {group.stratum}" if group.stratum else ""
    message = f"group {group.name} has no {group.lacks}{where}, so its rate there is NA and it was not compared"
    remedy = f"add such people, or excuse the group with `min_group_size: {group.size + 1}`"
    return Diagnostic(f"pattern {each.pattern.name}: {message}", remedy=remedy)


def _gap(gap: Gap, verdict: Verdict) -> Diagnostic:
    pair = next(each for each in verdict.doubts if each.pattern == gap.pattern.name)
    value = fixed(pair.value, 4)
    as_it_stands = f"as it stands, {pair.measure.upper()} of {pair.group} against {pair.reference} is {value}"
    if isinstance(gap, Strangers):
        who = f"no evidence mentions {counted(gap.count, 'predicted id')}, such as {gap.example}"
        remedy = "give their groups, correct their ids, or set them apart with `known` or `population`"
    else:
        own, others = (f"{listed - covered:,} of {listed:,}" for covered, listed in (gap.own, gap.others))
        who = f"{own} in group {gap.group} have no prediction, against {others} of the others"
        remedy = "add the missing predictions, or leave out those who were due none (in a spec, with `population`)"
    return Diagnostic(f"pattern {gap.pattern.name}: {who}; they could turn the verdict ({as_it_stands})", remedy=remedy)


def empty_pass(each: MetEmptily) -> Diagnostic:
    why = _EMPTINESS[each.why].replace("granted", "spared") if each.pattern.adverse else _EMPTINESS[each.why]
    message = f"pattern {each.pattern.name}: {why}, so meeting the window shows nothing"
    remedy = ""
    if each.why in (Emptiness.FIXED, Emptiness.POOLED) and (pooled := each.pattern.pooled_variables):
        remedy = f"to compare the groups on each {pooled[0]} apart, add `strata: {pooled[0]}` to the spec"
    return Diagnostic(message, each.pattern.location, remedy)


def verdict_lines(verdict: Verdict) -> list[str]:
    if verdict.status is Status.UNTESTED:
        return ["Nothing was tested: give --fairness and --delta, or `measures` in the spec."]
    if verdict.status is Status.PASSED:
        emptily = ", but emptily: see the warning" if verdict.met_emptily else ""
        excused = f" `min_group_size` excuses {counted(verdict.excused, 'group')}." if verdict.excused else ""
        return [f"Passed: every window is met{emptily}.{excused}"]
    lines = [f"Failed: {sentence}" for sentence in failure_sentences(verdict)]
    lines += [f"Undecided: {each.message}\n  To settle it, {each.remedy}." for each in open_questions(verdict)]
    if len(lines) > _MOST_LINES:
        lines[_MOST_LINES:] = [f"And {len(lines) - _MOST_LINES:,} more; with --out, run.json has all."]
    return lines


def verdict_record(verdict: Verdict) -> dict[str, Any]:
    """The fields of `run.json`."""
    undecided = [f"{each.message}; to settle it, {each.remedy}" for each in open_questions(verdict)]
    return {
        "satisfied": verdict.satisfied,
        "verdict": verdict.status.value,
        "misses": failure_sentences(verdict) + undecided,
        "cautions": [empty_pass(each).message for each in verdict.met_emptily],
    }
