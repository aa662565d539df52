"""A notice in words. It is given a `Notice` and nothing else, so it has nothing of other people's to show."""

from fairpsl_cli.explaining.disclosure import Disclosure, Reading, Record
from fairpsl_cli.explaining.notice import Notice
from fairpsl_cli.language.printing import quoted
from fairpsl_cli.render.wording.points import persons_lines
from fairpsl_cli.render.wording.reasons import ADVERSE, FITTED_IN, Voice, outcome_word, reason_lines, told_apart

_LEFT_OUT = "..."


def notice_lines(notice: Notice) -> list[str]:
    shown = notice.shown
    reason = notice.reason
    lines = [f"Notice to {quoted(shown.person)} of the decision on {_atom(shown.decision)}", ""]
    lines.append(f"You were {outcome_word(reason.selected)}.")
    if notice.is_adverse:
        lines.append(ADVERSE)
    voice = Voice("your score", " in your group" if notice.is_grouped else "", notice.seed)
    changed_by_fairness = notice.selected_without_fairness not in (None, reason.selected)
    lines += reason_lines("What settled it", reason, voice, changed_by_fairness)
    if notice.is_free:
        lines.append("But the rules may not fix your score: another could fit them as well, and give another outcome.")
    lines += _fairness_lines(notice)
    lines += ["", *_score_lines(notice)]
    lines += _reading_lines("The rules use", shown.for_score)
    for breakdown in notice.points:
        lines += persons_lines(breakdown, reason.selected)
    if notice.is_grouped:
        lines += _reading_lines("Your group depends on", shown.for_group)
    return lines + _key_lines(shown)


def _fairness_lines(notice: Notice) -> list[str]:
    """What the person's outcome would have been without fairness, if any was enforced."""
    if notice.has_fairness_fitted_in:
        return ["", FITTED_IN]
    without = notice.selected_without_fairness
    if without is None:
        return []
    instead = "with one cut-off for everyone" if notice.by_policy else "with as many selected in all"
    if without == notice.reason.selected:
        change = "would have had the same outcome"
    else:
        change = "would have been selected" if without else "would not have been selected"
    return [
        "",
        "A fairness requirement limits how far the outcomes of groups of people may differ.",
        f"Without it, and {instead}, you {change}.",
    ]


def _score_lines(notice: Notice) -> list[str]:
    lead = "Scores run from 0 to 1, and are computed by rules."
    if notice.reason.score is None:
        return [f"{lead} Yours is not shown, as it could give away the facts of a few other people."]
    if notice.unadjusted_score is None:
        score, _ = told_apart(notice.reason.score, notice.reason.cutoff)
        return [f"{lead} Yours is {score}."]
    score, unadjusted = told_apart(notice.reason.score, notice.unadjusted_score)
    return [f"{lead} Yours is {score}, and was {unadjusted} before it was adjusted for fairness."]


def _reading_lines(lead: str, reading: Reading) -> list[str]:
    """The person's own facts that something reads, and the names of the predicates that are withheld."""
    lines = []
    if reading.records:
        lines.append(f"{lead} these facts about you:")
        lines += [f"  {_atom(record)}: {_value(record)}" for record in reading.records]
    if reading.withheld:
        lines.append(f"{lead} records that may name other people, and are not shown: {', '.join(reading.withheld)}.")
    return lines


def _key_lines(shown: Disclosure) -> list[str]:
    """A key to the numbers and the dots, as far as the notice has any."""
    records = [shown.decision, *shown.for_score.records, *shown.for_group.records]
    lines = []
    if any(record.value is not None for record in records):
        lines.append("A fact runs from 0 (false or lowest) to 1 (true or highest).")
    if any(None in record.arguments for record in records):
        lines.append(f'"{_LEFT_OUT}" stands for anything that could name another person.')
    return ["", *lines] if lines else []


def _atom(record: Record) -> str:
    arguments = (_LEFT_OUT if each is None else quoted(each) for each in record.arguments)
    return f"{record.predicate}({', '.join(arguments)})"


def _value(record: Record) -> str:
    value = "not on record" if record.value is None else f"{record.value:g}"
    if record.partly:
        return f"{value}, in at least one case"
    return f"{value}, an estimate" if record.estimated else value
