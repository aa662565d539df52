"""The short summary for standard error."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

from fairpsl_cli.errors import counted
from fairpsl_cli.fairness.measures import MEASURES, describe_window
from fairpsl_cli.fairness.measuring import BASELINE, CUTOFF, DECISION, SCORE, Measurement, failures
from fairpsl_cli.journal import Journal
from fairpsl_cli.output.group_tables import Outcomes
from fairpsl_cli.output.inference_files import outcomes_of
from fairpsl_cli.output.tsv import fixed
from fairpsl_cli.pipeline import Inference

_TITLES = {BASELINE: "baseline", SCORE: "scores", CUTOFF: "cut-off 0.5", DECISION: "decisions"}
_MOST_GROUPS = 24


def aligned(rows: Iterable[Sequence[Any]], left: int = 1) -> list[str]:
    """Rows as indented columns. The first `left` are flush left, and the rest flush right."""
    cells = [[str(cell) for cell in row] for row in rows]
    widths = [max(len(row[column]) for row in cells if column < len(row)) for column in range(max(map(len, cells)))]
    padded = (
        (
            cell.ljust(width) if column < left else cell.rjust(width)
            for column, (cell, width) in enumerate(zip(row, widths, strict=False))
        )
        for row in cells
    )
    return [("  " + "  ".join(row)).rstrip() for row in padded]


def worst(measurements: Iterable[Measurement]) -> Measurement:
    """The one furthest past its window or nearest to its edge, or with no window furthest from parity.

    Enforced ones come first, and undefined is worst of all.
    """

    def badness(each: Measurement) -> tuple[bool, bool, float]:
        if each.value is None:
            return each.enforced, each.satisfied is False, math.inf
        edges = [sign * (each.value - end) for sign, end in ((-1, each.lower), (1, each.upper)) if end is not None]
        return (
            each.enforced,
            each.satisfied is False,
            round(max(edges, default=abs(each.value - MEASURES[each.measure].parity)), 9),
        )

    return max(measurements, key=badness)


def describe_miss(each: Measurement) -> str:
    where = f"{each.group} against {each.reference}{f' in {each.stratum}' if each.stratum else ''}"
    window = describe_window(each.measure, each.lower, each.upper)
    found = "is undefined, which never meets" if each.value is None else f"is {fixed(each.value, 4)}, outside"
    return f"pattern {each.pattern}: {each.measure.upper()} of {where} {found} {window}"


def pattern_summary(outcomes: Outcomes, measurements: Sequence[Measurement], verb: str) -> list[str]:
    census, pattern = outcomes.census, outcomes.census.pattern
    bases = [basis for basis in _TITLES if basis in outcomes.by_basis]
    windows = f"{verb} {', '.join(map(str, pattern.windows))}" if pattern.windows else "no window, so only measured"
    records = outcomes.group_records()
    rows: list[list[Any]] = [["", "people", *(_TITLES[basis] for basis in bases)]]
    for group, record in list(zip(census.groups, records, strict=False))[:_MOST_GROUPS]:
        note = "" if group.counts else " [empty]" if not group.size else " [too small]"
        rows.append([f"rate of {group.title}{note}", f"{group.size:,}", *(record[f"rate_{basis}"] for basis in bases)])
    if hidden := census.groups[_MOST_GROUPS:]:
        rows.append([f"in {counted(len(hidden), 'more group')}", f"{sum(group.size for group in hidden):,}"])
    rows += [[record["group"], f"{record['n']:,}"] for record in records[len(census.groups) :]]
    rows.append(["total", f"{len(census.place):,}"])
    counting = {(group.stratum, group.name) for group in census.groups if group.counts}
    own = [each for each in measurements if each.pattern == pattern.name]
    own = [each for each in own if {(each.stratum, each.group), (each.stratum, each.reference)} <= counting] or own
    several = len(own) > len(MEASURES) * len(bases)
    for name in MEASURES:
        values = (worst(each for each in own if (each.measure, each.basis) == (name, basis)).value for basis in bases)
        rows.append([name.upper() + ", worst pair" * several, "", *(fixed(value, 4) for value in values)])
    lines = [f"Pattern {pattern.name}: {windows}", *aligned(rows)]
    if near := sum(record.get("undecided", 0) for record in records):
        lines.append(f"  {near:,} within 0.001 of 0.5 are undecided; the cut-off does not grant them.")
    if census.unmentioned:
        lines.append(
            f"  {census.unmentioned:,} have no row about them in `protected`; `known` would count them as unknown."
        )
    return lines


def inference_summary(inference: Inference) -> list[str]:
    grounded, solved = inference.grounded, inference.solved
    program, objective = grounded.program, f"objective {solved.assessment.objective:.6f}"
    if inference.baseline:
        objective += f" ({inference.baseline.assessment.objective:.6f} without fairness)"
    lines = [
        f"Solved {counted(program.ground_rules, 'ground rule')} over {counted(program.size, 'target')} with "
        f"{solved.solution.solver}: {objective}, gap {solved.gap:.0e}.",
        f"Spec: {grounded.project.spec or 'none, so this is plain PSL'}",
    ]
    if not solved.solution.canonical:
        lines.append("This is one optimum of possibly many; --canonical asks for the one nearest to 0.5.")
    for outcomes in outcomes_of(inference):
        lines += pattern_summary(outcomes, inference.measurements, "enforcing")
    if decisions := inference.decisions:
        totals = (
            f"{decisions.selected(each):,} of {len(each.targets):,} for {each.name}" for each in decisions.relations
        )
        lottery = f"a lottery (--seed {decisions.seed}) settled {decisions.settled_by_lottery:,} with equal scores"
        lines.append(f"Selected {', '.join(totals)}; {lottery}.")
    return lines


def warn_of_measures(inference: Inference, journal: Journal) -> None:
    measurements = inference.measurements
    for name in dict.fromkeys(each.pattern for each in measurements):
        own = [each for each in measurements if each.pattern == name]
        if undefined := failures(own):
            journal.warn(
                f"on the scores, {describe_miss(undefined[0])}",
                remedy="its reference group is granted nothing, or everything",
            )
        met = {
            (each.stratum, each.group, each.reference, each.measure) for each in own if each.enforced and each.satisfied
        }
        cut = [each for each in own if each.basis == CUTOFF and not each.satisfied]
        cut = [each for each in cut if (each.stratum, each.group, each.reference, each.measure) in met]
        if cut and not inference.decisions:
            message = f"the scores meet the window, but a cut-off at 0.5 breaks it: {describe_miss(worst(cut))}"
            journal.warn(message, remedy="--decide makes yes/no decisions that meet it")
