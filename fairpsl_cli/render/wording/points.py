"""A person's points on a scorecard, in words."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from fairpsl_cli.render.numbers import fixed
from fairpsl_cli.render.wording.gap_words import in_a_row

if TYPE_CHECKING:
    from fairpsl_cli.explaining.points import Breakdown, TermPoints

# Fewer points than this show as 0.00, and are no reason.
_LEAST_POINTS = 0.005
_MOST_REASONS = 4


def value_text(value: str | float | None, digits: int = 3) -> str:
    """A term's value. A number keeps its whole part, and at least so many digits."""
    if value is None:
        return "not given"
    if isinstance(value, str):
        return value
    return f"{value:,.0f}" if abs(value) >= 10 ** (digits - 1) else f"{value:.{digits}g}"


def _ranked(breakdown: "Breakdown", against: bool) -> list["TermPoints"]:
    """The terms that count against the person, or else for them, with the strongest first."""
    sign = 1 if against == breakdown.is_adverse else -1
    terms = [term for term in breakdown.terms if sign * term.points >= _LEAST_POINTS]
    return sorted(terms, key=lambda term: -abs(term.points))


def _term_lines(terms: Sequence["TermPoints"]) -> list[str]:
    lines = []
    for term in terms:
        text = term.name
        if term.shows_value:
            text += f": {value_text(term.value, 10 if term.others is None else 3)}"
        if term.others:
            text += f", over {term.others:,}"
        points = f"{'+' if term.points > 0 else ''}{fixed(term.points, 2)}"
        lines.append(f"  {points:>6}  {text}")
    return lines


def analysts_lines(breakdown: "Breakdown", top: int) -> list[str]:
    assert breakdown.intercept is not None
    total = breakdown.intercept + sum(term.points for term in breakdown.terms)
    lines = [
        f"{breakdown.predicate} comes from a scorecard. The points add up to {fixed(total, 2)}, "
        f"from {fixed(breakdown.intercept, 2)} for the average person."
    ]
    for against, title in ((True, "Most against them"), (False, "Most in their favour")):
        terms = _ranked(breakdown, against)
        if terms:
            lines += [title, *_term_lines(terms[:top])]
        if rest := terms[top:]:
            lines.append(f"  {sum(term.points for term in rest):+6.2f}  {len(rest):,} more")
    return lines


def persons_lines(breakdown: "Breakdown", selected: bool) -> list[str]:
    """The reasons of a notice. One who got the good outcome is first told what counted in their favour."""
    lines = [f"Your {breakdown.predicate} comes from points, where 0 is what the average person gets."]
    if selected != breakdown.is_adverse:
        lines += _reason_lines(breakdown, against=False)
    lines += _reason_lines(breakdown, against=True)
    if breakdown.withheld:
        lines.append(
            f"Points for {in_a_row([repr(name) for name in breakdown.withheld])} may have counted for or against you. "
            "They are not shown, as they could give away the facts of a few other people."
        )
    if breakdown.shift:
        lines.append(_shift_line(breakdown))
    return lines


def _shift_line(breakdown: "Breakdown") -> str:
    lead = "The points were not all that counted. The rules also weigh other things"
    if breakdown.withheld:
        # The way that they moved the score could tell of the points that are withheld.
        return f"{lead}."
    return f"{lead}, which {'raised' if breakdown.shift > 0 else 'lowered'} your score."


def _reason_lines(breakdown: "Breakdown", against: bool) -> list[str]:
    way = "against you" if against else "in your favour"
    terms = _ranked(breakdown, against)[:_MOST_REASONS]
    if not terms:
        return [f"No points{' that can be shown' if breakdown.withheld else ''} counted {way}."]
    among = "Of the points that can be shown, these" if breakdown.withheld else "These points"
    return [f"{among} counted most {way}:", *_term_lines(terms)]
