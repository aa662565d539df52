"""Measuring a census on scores or on yes/no outcomes."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from fairpsl_cli.core import tolerances
from fairpsl_cli.core.arrays import Floats, Mask
from fairpsl_cli.fairness.census import Census
from fairpsl_cli.fairness.constraints import Floors, Multipliers
from fairpsl_cli.fairness.measures import MEASURES, Rate

SCORE, CUTOFF, DECISION, BASELINE = "score", "cutoff", "decision", "baseline"
GRANTED_ABOVE, DENIED_BELOW = 0.5 + tolerances.AGREEMENT, 0.5 - tolerances.AGREEMENT


@dataclass(frozen=True)
class Measurement:
    """One measure of one group against its reference: a row of `fairness.tsv`. None stands for `NA`."""

    pattern: str
    stratum: str
    group: str
    reference: str
    basis: str
    measure: str
    value: float | None
    lower: float | None
    upper: float | None
    enforced: bool
    satisfied: bool | None
    n_group: int
    n_reference: int
    rate_group: float | None
    rate_reference: float | None
    price: float | None


def above_cutoff(scores: Floats) -> Mask:
    return scores > GRANTED_ABOVE


def undecided(scores: Floats) -> Mask:
    return (scores >= DENIED_BELOW) & (scores <= GRANTED_ABOVE)


def _rates(census: Census, values: Floats | Mask) -> tuple[Sequence[Rate], Rate]:
    """The rates, and how far off a window's linear form may be: not at all for yes/no outcomes."""
    if values.dtype == bool:
        return census.exact_rates(np.asarray(values, dtype=bool)), 0
    return census.rates(values).tolist(), tolerances.WINDOW


def measure(
    census: Census, values: Floats | Mask, basis: str, enforcing: bool = False, multipliers: Multipliers | None = None
) -> list[Measurement]:
    """All three measures for every pair of groups. An undefined measure never satisfies its window."""
    name, groups = census.pattern.name, census.groups
    windows = {window.measure: window for window in census.pattern.windows}
    rates, tolerance = _rates(census, values)
    found = []
    pairs = [pair for contrast in census.contrasts for pair in contrast.pairs]
    for first, second in [*pairs, *(census.missing_pairs if windows else ())]:
        group, reference, pair = groups[first], groups[second], (rates[first], rates[second])
        for each in MEASURES.values():
            missing = bool(group.lacks or reference.lacks)
            value, window = None if missing else each.value(*pair), windows.get(each)
            enforced = enforcing and window is not None and (missing or (group.counts and reference.counts))
            price = None
            if enforced and not missing and multipliers is not None:
                price = multipliers.get((name, each.name, first, second), 0.0) * float(each.denominator.at(*pair))
            found.append(
                Measurement(
                    pattern=name,
                    stratum=group.stratum,
                    group=group.name,
                    reference=reference.name,
                    basis=basis,
                    measure=each.name,
                    value=value,
                    lower=None if window is None or window.lower is None else float(window.lower),
                    upper=None if window is None or window.upper is None else float(window.upper),
                    enforced=enforced,
                    satisfied=None if window is None else not missing and window.holds(*pair, tolerance),
                    n_group=group.size,
                    n_reference=reference.size,
                    rate_group=None if group.lacks else float(pair[0]),
                    rate_reference=None if reference.lacks else float(pair[1]),
                    price=price,
                )
            )
    return found


def worst(measurements: Iterable[Measurement]) -> Measurement:
    """The one furthest past its window or nearest to its edge, or with no window furthest from parity.

    Enforced ones come first, and undefined is worst of all. A pair with a missing rate shows nothing, and comes last.
    """

    def badness(each: Measurement) -> tuple[bool, bool, bool, float]:
        distance = math.inf
        if each.value is not None:
            ends = ((-1, each.lower), (1, each.upper))
            edges = [sign * (each.value - end) for sign, end in ends if end is not None]
            distance = round(max(edges, default=abs(each.value - MEASURES[each.measure].parity)), 9)
        return None not in (each.rate_group, each.rate_reference), each.enforced, each.satisfied is False, distance

    return max(measurements, key=badness)


def failures(measurements: Sequence[Measurement]) -> list[Measurement]:
    return [each for each in measurements if each.enforced and not each.satisfied]


def meets(census: Census, values: Floats | Mask, floors: Floors) -> bool:
    """Whether the linear form of every enforced window holds, and no group is below its floor.

    Decisions must also leave each ratio defined.
    """
    if census.pattern.name in floors and levelled_down(census, values, floors[census.pattern.name]):
        return False
    rates, tolerance = _rates(census, values)
    return all(
        window.excess(rates[first], rates[second]) <= tolerance
        and (values.dtype != bool or window.measure.value(rates[first], rates[second]) is not None)
        for window in census.pattern.windows
        for contrast in census.enforced_contrasts
        for first, second in contrast.pairs
    )


def levelled_down(census: Census, values: Floats | Mask, floors: Floats) -> list[int]:
    """The enforced groups whose rate is below their floor."""
    rates = census.rates(values)
    return [index for index in census.compared if rates[index] < floors[index] - tolerances.WINDOW]
