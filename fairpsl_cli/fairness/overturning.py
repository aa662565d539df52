"""How few of the doubtful people, each placed where they do the most harm, would overturn a pass."""

import math

import numpy as np

from fairpsl_cli.core.arrays import Floats, Ints
from fairpsl_cli.evidence.joins import distinct
from fairpsl_cli.fairness.census import Census
from fairpsl_cli.fairness.pairing import pooling_weights
from fairpsl_cli.fairness.placing import OUTCOME_ROW, SURE, Placing
from fairpsl_cli.fairness.readings import Comparisons, least_to_pool
from fairpsl_cli.fairness.small_strata import allowance, at

# So many kinds of people are looked at, over all comparisons. A bound then stands for the comparisons that are left.
_WORK = 20_000_000
_MOST_COMPARISONS = 2_000


def fewest_to_overturn(census: Census, placing: Placing, exact: bool) -> int | None:
    """The count, with the other doubtful people left out, or None if not even all of them could."""
    comparisons = Comparisons.of(census, placing, least_to_pool(census))
    sides, rates, weights, lacking = _as_they_stand(comparisons, placing)
    kinds = _Kinds(placing, census.layout.label_axis)
    if not kinds.total or not rates.size:
        return None

    forms = []
    slacks = []
    for window in census.pattern.windows:
        forms += window.forms
        slacks += [allowance(window, rates[0], rates[1], exact) - at(form, rates[0], rates[1]) for form in window.forms]
    factors = np.array([[float(form.group), float(form.reference)] for form in forms])
    # One person moves a rate by less than their weight over the group's.
    steps = (np.abs(factors)[:, :, None] * kinds.heaviest / (weights + kinds.heaviest)).max(axis=1)
    at_least = np.maximum(np.floor(np.array(slacks) / np.maximum(steps, 1e-300)), lacking.sum(axis=0))

    fewest = math.inf
    order = np.argsort(at_least, axis=None)
    affordable = min(max(_WORK // len(kinds.counts), 16), _MOST_COMPARISONS)
    for number, (form, column) in enumerate(zip(*np.unravel_index(order, at_least.shape), strict=True)):
        if at_least[form, column] >= min(fewest, kinds.total + 1):
            break
        if number == affordable:
            return max(int(at_least[form, column]), 1)
        is_pool = column >= len(comparisons.pairs.group)
        gains = [
            kinds.gains(sides[side, column], is_pool, factors[form, side], rates[side, column], weights[side, column])
            for side in range(2)
        ]
        fewest = min(fewest, _fewest_for(slacks[form][column], gains, lacking[:, column]))
    return max(int(fewest), 1) if fewest <= kinds.total else None


def _as_they_stand(comparisons: Comparisons, placing: Placing) -> tuple[Ints, Floats, Floats, Ints]:
    """For both sides of each pair and pool: its group, rate and weight, and how many it lacks to be tested at all."""
    pairs = comparisons.pairs
    sides = np.array([pairs.group, pairs.reference])
    amounts, weights, sizes = placing.sure[:, sides]
    with np.errstate(invalid="ignore"):
        rates = amounts / weights
    lacking = np.maximum(comparisons.least - sizes, 0)
    if math.isfinite(comparisons.least_pooled):
        in_pools = np.array(comparisons.rates(placing.sure[:, sides[0]], placing.sure[:, sides[1]]))[
            :, sides.shape[1] :
        ]
        # Someone in a small stratum moves a pooled rate about as one would move a group of the pool's weight.
        pooled_weights = pairs.by_pool(pooling_weights(weights[0], weights[1]) * lacking.any(axis=0))
        sides = np.hstack([sides, sides[:, pairs.pool_starts]])
        rates = np.hstack([rates, in_pools])
        weights = np.hstack([weights, [pooled_weights, pooled_weights]])
        lacking = np.hstack([lacking, np.zeros(in_pools.shape)])
    undefined = np.isnan(rates).any(axis=0)
    # A comparison that has no rates is never tested, as if it lacked more people than there are.
    lacking[:, undefined] = np.iinfo(np.int32).max
    return sides, np.nan_to_num(rates), weights, lacking.astype(np.int64)


def _fewest_for(slack: float, gains: list[Floats], lacking: Ints) -> float:
    """The fewest people on both sides together whose gains use up the slack. Each side must get what it lacks."""
    own = gains[0][lacking[0] :]
    other = np.maximum.accumulate(gains[1][lacking[1] :])
    needed = np.searchsorted(other, slack - own, side="right")
    counts = (np.arange(len(own)) + needed)[needed < len(other)]
    return int(counts.min() + lacking.sum()) if len(counts) else math.inf


class _Kinds:
    """The open people, with those who are alike counted together. An axis that is open has the code -1."""

    def __init__(self, placing: Placing, label_axis: int) -> None:
        people = placing.open
        self._shape = placing.shape
        self._label_axis = label_axis
        codes = np.where(people.doubts[:OUTCOME_ROW] == SURE, people.codes, -1)
        values = np.where(people.doubts[OUTCOME_ROW] == SURE, people.value, np.nan)
        ranks = [np.unique(each, return_inverse=True)[1] for each in (values, people.weight)]
        first, which = distinct(np.vstack([codes, *ranks]))
        # Those of whom there is no record could be anyone.
        unseen = sum(entry.unseen for entry in placing.entries)
        self._codes = np.hstack([codes[:, first], np.full((len(codes), 1), -1)])
        self._values = np.append(values[first], np.nan)
        self._weights = np.append(people.weight[first], 1.0 if unseen else 0.0)
        self.counts = np.append(np.bincount(which), unseen)
        self.total = int(self.counts.sum())
        self.heaviest = float(self._weights.max())

    def gains(self, group: int, any_stratum: bool, factor: float, rate: float, weight: float) -> Floats:
        """How far 0, 1, 2, ... of the people who could be in a group raise `factor` times its rate, at most."""
        own = np.array(np.unravel_index(group, self._shape))[:, None]
        fits = (self._codes < 0) | (self._codes == own)
        fits = fits[self._label_axis if any_stratum else 0 :].all(axis=0)
        values = np.nan_to_num(self._values[fits], nan=float(factor > 0))
        weights = self._weights[fits]
        order = np.argsort(-factor * weights * (values - rate), kind="stable")
        placed = np.repeat(order, self.counts[fits][order])
        rates = (rate * weight + np.cumsum((weights * values)[placed])) / (weight + np.cumsum(weights[placed]))
        return np.append(0.0, factor * (rates - rate))
