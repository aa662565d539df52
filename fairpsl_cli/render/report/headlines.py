"""The verdict that opens a report, in plain words."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from fairpsl_cli.core.errors import counted
from fairpsl_cli.fairness.measuring import among_pairs, has_both_rates, worst
from fairpsl_cli.fairness.verdict import Status, shortfalls
from fairpsl_cli.language.printing import number_text
from fairpsl_cli.render.numbers import fixed
from fairpsl_cli.render.verdicts import describe_miss
from fairpsl_cli.results.schema import BASELINE, CUTOFF, DECISION, SCORE
from fairpsl_cli.results.table import Table


@dataclass(frozen=True)
class Headline:
    """`tone` is good, bad, caution or neutral."""

    tone: str
    headline: str
    sentences: list[str]


def _comparison(own: Table, exact: dict[tuple[str, ...], float], basis: str, lead: str) -> list[str]:
    gaps = own.where(basis=basis, measure="rd")
    if not len(gaps := gaps.take(has_both_rates(gaps))):
        return []
    tested = among_pairs(gaps, own.where(enforced=True))
    pair = worst(tested if len(tested) else gaps)
    where = f" (in {pair.stratum})" if pair.stratum else ""
    groups = f"the “{pair.group}” group", f"the “{pair.reference}” group{where}"
    rates = [exact.get((pair.pattern, pair.stratum, name, basis)) for name in (pair.group, pair.reference)]
    # Older results have only four decimals, which are shown as they are: rounding again could be off by a digit.
    more = int(None in rates)
    first, second = (pair.rate_group, pair.rate_reference) if more else rates
    if basis in (DECISION, CUTOFF):
        return [f"{lead} {first:.{1 + more}%} of {groups[0]} and {second:.{1 + more}%} of {groups[1]}."]
    return [f"{lead} {first:.{3 + more}f} for {groups[0]} and {second:.{3 + more}f} for {groups[1]}."]


def measured_headline(record: dict[str, Any], measurements: Table) -> Headline:
    """For `infer` and `audit`."""
    if not len(measurements):
        return Headline(
            "neutral",
            "Fairness was not measured: this run had no spec.",
            ["The values are the optimum of the rules alone."],
        )
    exact = {tuple(key): rate for *key, rate in record.get("rates", ())}
    decided = DECISION in measurements["basis"]
    names, sentences = list(dict.fromkeys(measurements["pattern"])), []
    for name in names[:10]:
        own = measurements.where(pattern=name)
        found = _comparison(own, exact, BASELINE, "Without fairness the average score was") + _comparison(
            own, exact, SCORE, "The average score is"
        )
        found += (
            _comparison(own, exact, DECISION, "The decisions select")
            if decided
            else _comparison(own, exact, CUTOFF, "A cut-off at 0.5 would select")
        )
        sentences += [f"{name}: {' '.join(found)}"] if len(names) > 1 else found
    subject = "decisions" if decided else "scores"
    if misses := record.get("misses") or [describe_miss(each) for each in shortfalls(measurements)]:
        reasons = [f"In {miss}." for miss in misses[:10]] + [f"And {len(misses) - 10:,} more."] * (len(misses) > 10)
        if record.get("verdict") == Status.UNDECIDED:
            headline = f"Undecided: the data cannot show whether the {subject} meet the fairness requirement."
            return Headline("caution", headline, reasons + sentences)
        return Headline("bad", f"The {subject} do not meet the fairness requirement.", reasons + sentences)
    if cautions := record.get("cautions"):
        headline = f"The {subject} meet the fairness requirement, but only emptily."
        return Headline("caution", headline, [*(f"In {each}." for each in cautions), *sentences])
    if not measurements["enforced"].any():
        return Headline(
            "neutral", "Nothing was tested: the gaps were measured, but no limit was set for them.", sentences
        )
    if not decided and len(
        among_pairs(measurements.where(basis=CUTOFF, satisfied=False), measurements.where(enforced=True))
    ):
        return Headline(
            "caution", "The scores meet the fairness requirement, but cutting them at 0.5 would not.", sentences
        )
    return Headline("good", f"The {subject} meet the fairness requirement.", sentences)


def sweep_headline(rows: Sequence[dict[str, Any]]) -> Headline:
    baseline, runs = rows[0], rows[1:]
    rates = " and ".join(
        f"{fixed(baseline[f'rate_{key}'])} for the “{baseline[key]}” group" for key in ("group", "reference")
    )
    sentences, costs = [f"Without fairness the average score is {rates}."], []
    for measure in dict.fromkeys(run["measure"] for run in runs):
        met = [run for run in runs if run["measure"] == measure and run["satisfied"]]
        if not met:
            sentences.append(f"{measure.upper()} could not be met at any δ that was tried.")
            continue
        run = min(met, key=lambda each: float(each["delta"]))
        costs.append(
            max(float(run["objective"]) - float(baseline["objective"]), 0) / max(float(baseline["objective"]), 1)
        )
        accuracy = (
            ""
            if run["roc_auc"] is None
            else f" ROC AUC goes from {fixed(baseline['roc_auc'])} to {fixed(run['roc_auc'])}."
        )
        crossings = (
            f"{int(run['crossed_up']):,} rise above the 0.5 cut-off and {int(run['crossed_down']):,} fall below it"
        )
        delta = number_text(run["delta"])
        sentences.append(
            f"{measure.upper()} at δ = {delta} raises the objective by {costs[-1]:.1%}; {crossings}.{accuracy}"
        )
    if not costs:
        return Headline("bad", "None of the fairness requirements that were tried can be met.", sentences)
    return Headline(
        "neutral",
        f"The strictest fairness that could be met worsens the fit to the rules by at most {max(costs):.1%}.",
        sentences,
    )


def discovery_headline(record: dict[str, Any], rows: Sequence[dict[str, Any]]) -> Headline:
    counts = record["counts"]
    method = (
        f"The search used half of {counts['people']:,} people, and "
        f"{counted(counts['tested'], 'candidate')} went on to a test on the other half."
    )
    if not rows:
        return Headline(
            "neutral",
            "No group was confirmed as treated worse.",
            [method, "That does not show fairness: a small gap, or a small group, can go unseen."],
        )
    first = rows[0]
    largest = (
        f"The clearest has {int(first['n_group']):,} people, with a rate of {fixed(first['rate_group'])} "
        f"against {fixed(first['rate_reference'])} for the others."
    )
    caution = "A disparity is not proof of discrimination. It is a place to look."
    return Headline(
        "caution", f"{counted(len(rows), 'group')} fared worse than chance explains.", [largest, method, caution]
    )
