"""The short summary for standard error."""

from collections.abc import Iterable, Sequence
from typing import Any

from fairpsl_cli.core.errors import counted
from fairpsl_cli.core.journal import Journal
from fairpsl_cli.fairness.measures import MEASURES
from fairpsl_cli.fairness.measuring import BASELINE, CUTOFF, DECISION, SCORE, Measurement, worst
from fairpsl_cli.inference.pipeline import Inference
from fairpsl_cli.render.group_tables import Outcomes
from fairpsl_cli.render.inference_files import outcomes_of
from fairpsl_cli.render.tsv import fixed
from fairpsl_cli.render.verdicts import describe_miss, empty_pass, open_questions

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


def pattern_summary(outcomes: Outcomes, measurements: Sequence[Measurement], verb: str) -> list[str]:
    census, pattern = outcomes.census, outcomes.census.pattern
    bases = [basis for basis in _TITLES if basis in outcomes.by_basis]
    windows = f"{verb} {', '.join(map(str, pattern.windows))}" if pattern.windows else "no window, so only measured"
    records = outcomes.group_records()
    rows: list[list[Any]] = [["", "people", *(_TITLES[basis] for basis in bases)]]
    for group, record in list(zip(census.groups, records, strict=False))[:_MOST_GROUPS]:
        note = "" if group.counts else " [empty]" if not group.weight else " [too small]"
        rows.append([f"rate of {group.title}{note}", f"{group.size:,}", *(record[f"rate_{basis}"] for basis in bases)])
    if hidden := census.groups[_MOST_GROUPS:]:
        rows.append([f"in {counted(len(hidden), 'more group')}", f"{sum(group.size for group in hidden):,}"])
    rows += [[record["group"], f"{record['n']:,}"] for record in records[len(census.groups) :]]
    rows.append(["total", f"{len(census.place):,}"])
    counting = {(group.stratum, group.name) for group in census.groups if group.counts}
    own = [each for each in measurements if each.pattern == pattern.name]
    own = [each for each in own if {(each.stratum, each.group), (each.stratum, each.reference)} <= counting] or own
    several = len(own) > len(MEASURES) * len(bases)
    for name in MEASURES if own else ():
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
    instance, verified = inference.instance, inference.verified
    program, objective = instance.program, f"objective {verified.assessment.objective:.6f}"
    if inference.baseline:
        objective += f" ({inference.baseline.assessment.objective:.6f} without fairness)"
    lines = [
        f"Solved {counted(program.ground_rules, 'ground rule')} over {counted(program.size, 'target')} with "
        f"{verified.optimum.solver}: {objective}, gap {verified.gap:.0e}.",
        f"Spec: {instance.study.spec or 'none, so this is plain PSL'}",
    ]
    if not verified.optimum.canonical:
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
    measurements, verdict = inference.measurements, inference.verdict
    for each in verdict.shortfalls:
        remedy = "its reference group is granted nothing, or everything"
        if each.value is not None:
            remedy = "the rates are too small for values with 6 decimals; widen the window"
        journal.warn(f"on the scores, {describe_miss(each)}", remedy=remedy)
    for warning in (*open_questions(verdict), *map(empty_pass, verdict.met_emptily)):
        journal.warn(warning.message, warning.location, warning.remedy)
    for name in dict.fromkeys(each.pattern for each in measurements):
        own = [each for each in measurements if each.pattern == name]
        met = {
            (each.stratum, each.group, each.reference, each.measure) for each in own if each.enforced and each.satisfied
        }
        cut = [each for each in own if each.basis == CUTOFF and not each.satisfied]
        cut = [each for each in cut if (each.stratum, each.group, each.reference, each.measure) in met]
        if cut and not inference.decisions:
            message = f"the scores meet the window, but a cut-off at 0.5 breaks it: {describe_miss(worst(cut))}"
            journal.warn(message, remedy="--decide makes yes/no decisions that meet it")
