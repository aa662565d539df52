"""How much worse a group fares than the others of its strata, and how sure that is."""

import math
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from fairpsl_cli.core.arrays import Floats, Ints, Mask, totals
from fairpsl_cli.fairness.measures import Measure

_Z = NormalDist().inv_cdf(0.975)
# So few people can all fare alike by chance, so their stratum's variance stands in for their own.
_FEW = 20


@dataclass(frozen=True)
class Sample:
    outcome: Floats
    stratum: Ints

    def take(self, people: Mask) -> "Sample":
        return Sample(self.outcome[people], self.stratum[people])

    def also_within(self, group: Mask) -> "Sample":
        return Sample(self.outcome, np.unique(2 * self.stratum + group, return_inverse=True)[1])

    def moments(self, among: Mask | None = None) -> tuple[Floats, Floats, Floats]:
        """Each stratum's size, mean and variance."""
        strata, among = (
            int(self.stratum.max(initial=0)) + 1,
            np.ones(len(self.outcome), dtype=bool) if among is None else among,
        )
        stratum, outcome = self.stratum[among], self.outcome[among]
        sizes = np.bincount(stratum, minlength=strata).astype(np.float64)
        means = totals(stratum, outcome, strata) / np.maximum(sizes, 1)
        variances = totals(stratum, (outcome - means[stratum]) ** 2, strata) / np.maximum(sizes, 1)
        return sizes, means, np.where(variances > (1e-9 * means) ** 2, variances, 0.0)

    def z_score(self, group: Mask) -> float:
        """The Cochran-Mantel-Haenszel statistic, with a continuity correction. It is positive for a worse fate."""
        sizes, means, variances = self.moments()
        counts = np.bincount(self.stratum[group], minlength=len(sizes))
        shortfall = float((counts * means).sum() - self.outcome[group].sum())
        # The correction is half of the step between two outcomes, which scores do not have.
        step = float(np.ptp(self.outcome)) if len(np.unique(self.outcome)) == 2 else 0.0
        corrected = math.copysign(max(abs(shortfall) - step / 2, 0), shortfall)
        return float(z_scores(np.array([corrected]), counts[None, :], sizes, variances)[0])


def z_scores(shortfalls: Floats, counts: Ints, sizes: Floats, variances: Floats) -> Floats:
    """Shortfalls over their spread when groups of these `counts` in each stratum are drawn at random."""
    spread = (counts * (sizes - counts) * (variances / np.maximum(sizes - 1, 1))).sum(axis=1)
    return np.divide(shortfalls, np.sqrt(spread), out=np.zeros(len(spread)), where=spread > 0)


def holm(p_values: list[float]) -> list[float]:
    """Adjusted for the number tested."""
    plain = np.array(p_values)
    order, adjusted = np.argsort(plain, kind="stable"), np.empty(len(plain))
    adjusted[order] = np.minimum(np.maximum.accumulate(plain[order] * np.arange(len(plain), 0, -1)), 1)
    return adjusted.tolist()


@dataclass(frozen=True)
class Estimate:
    rate_group: float
    rate_reference: float
    value: float | None
    low: float | None
    high: float | None


def estimate(sample: Sample, group: Mask, measure: Measure, widening: float = 1.0) -> Estimate:
    """Both rates weight the strata as Mantel and Haenszel do, by how much each can tell. The interval is 95%."""
    inside, outside, (everyone, _, pooled) = sample.moments(group), sample.moments(~group), sample.moments()
    shares = inside[0] * outside[0] / np.maximum(everyone, 1)
    shares = shares / (shares.sum() or 1)
    rates = [float((shares * means).sum()) for _, means, _ in (inside, outside)]
    variances = [
        float((shares**2 * np.where(sizes < _FEW, pooled, spread) / np.maximum(sizes, 1)).sum())
        for sizes, _, spread in (inside, outside)
    ]
    value = measure.value(*rates)
    if value is None or (measure.is_ratio and value == 0):
        return Estimate(rates[0], rates[1], value, None, None)
    if not measure.is_ratio:
        margin = widening * _Z * math.sqrt(sum(variances))
        return Estimate(rates[0], rates[1], value, value - margin, value + margin)
    above, below = measure.numerator.at(*rates), measure.denominator.at(*rates)
    factor = math.exp(min(widening * _Z * math.sqrt(variances[0] / above**2 + variances[1] / below**2), 50))
    return Estimate(rates[0], rates[1], value, value / factor, value * factor)
