"""The jackknife over clusters: how far an estimate moves as each cluster is left out in turn.

Its degrees of freedom are (Σw)²/Σw² - 1, where w is a cluster's sum of squared contrast weights. So a comparison that
rests on a few clusters has few, however many others there are.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array
from scipy.special import stdtr, stdtrit

from fairpsl_cli.core.arrays import Floats, Ints, Mask, totals
from fairpsl_cli.evidence.joins import distinct

# With fewer degrees of freedom or clusters there is no telling.
_FEWEST_DEGREES, _FEWEST_CLUSTERS = 2, 6
QUANTILE = 0.975


@dataclass(frozen=True)
class Spread:
    """Standard errors with their degrees of freedom. Both are NaN where there are too few clusters."""

    error: Floats
    degrees: Floats

    @staticmethod
    def of(squares: Floats, leverage: Floats, squared_leverage: Floats, clusters: Floats) -> "Spread":
        with np.errstate(invalid="ignore", divide="ignore"):
            degrees = leverage**2 / squared_leverage - 1
            enough = (degrees >= _FEWEST_DEGREES) & (clusters >= _FEWEST_CLUSTERS)
            error = np.sqrt(np.maximum(squares, 0) * (clusters - 1) / clusters)
        return Spread(np.where(enough, error, np.nan), np.where(enough, degrees, np.nan))

    @property
    def margin(self) -> Floats:
        return stdtrit(self.degrees, QUANTILE) * self.error

    def p_values(self, estimates: Floats) -> Floats:
        return 2 * stdtr(self.degrees, -np.abs(estimates) / np.maximum(self.error, 1e-300))


class GroupJackknife:
    """For the rates of groups, and for pairs of them. Each matrix has a row for a group, and a column for a cluster."""

    def __init__(self, group: Ints, cluster: Ints, weight: Floats, values: Floats, count: int) -> None:
        first, cell = distinct(np.array([group, cluster]))
        owner, weights = group[first], totals(cell, weight, len(first))
        whole, sums = totals(owner, weights, count), totals(cell, weight * values, len(first))
        with np.errstate(invalid="ignore", divide="ignore"):
            self._rates = totals(owner, sums, count) / whole
            moves = (self._rates[owner] * weights - sums) / (whole[owner] - weights)
            leverage = totals(cell, weight**2, len(first)) / whole[owner] ** 2
        shape = count, int(cluster.max(initial=0)) + 1
        self._moves, self._leverage, self._present = (
            csr_array((each, (owner, cluster[first])), shape) for each in (moves, leverage, np.ones(len(first)))
        )
        self.clusters = np.bincount(owner, minlength=count).astype(np.float64)

    def of_rates(self) -> Spread:
        squares = ((each * each).sum(axis=1) for each in (self._moves, self._leverage))
        return Spread.of(next(squares), self._leverage.sum(axis=1), next(squares), self.clusters)

    def of_pairs(self, pairs: Ints, ratio: bool = False) -> Spread:
        """Of the difference of each pair's rates, or of the logarithm of their ratio."""

        def squared(matrix: csr_array, scales: Floats) -> Floats:
            products, (first, second) = (matrix @ matrix.T).toarray(), pairs
            own = scales**2 * products.diagonal()[pairs]
            return own.sum(axis=0) + 2 * scales.prod(axis=0) * products[first, second]

        with np.errstate(invalid="ignore", divide="ignore"):
            signs = np.array([[1.0], [-1.0]]) / (self._rates[pairs] if ratio else 1)
            touched = self.clusters[pairs].sum(axis=0) - (self._present @ self._present.T).toarray()[pairs[0], pairs[1]]
            leverage = self._leverage.sum(axis=1)[pairs].sum(axis=0)
            return Spread.of(squared(self._moves, signs), leverage, squared(self._leverage, np.ones((2, 1))), touched)


def within_strata(outcome: Floats, group: Mask, stratum: Ints, cluster: Ints) -> tuple[Floats, Spread]:
    """How much lower the group's outcome is than the others', with strata weighted as by Mantel and Haenszel."""
    contrast = _centred(group.astype(np.float64), stratum)
    centred = _centred(outcome, stratum)
    count = int(cluster.max(initial=0)) + 1
    leverage = totals(cluster, contrast**2, count)
    with np.errstate(invalid="ignore", divide="ignore"):
        slope = (contrast * centred).sum() / leverage.sum()
        moves = totals(cluster, contrast * (centred - slope * contrast), count) / (leverage.sum() - leverage)
    sums = np.array([[(moves**2).sum()], [leverage.sum()], [(leverage**2).sum()], [np.count_nonzero(leverage)]])
    return np.array([-slope]), Spread.of(*sums)


def pooled_t(outcome: Floats, group: Mask, stratum: Ints, cluster: Ints) -> float:
    """The same gap in standard errors, if the group's clusters differ by chance as much as all clusters do.

    It needs many clusters in all, but not many in the group. That assumption is too strong to confirm a gap with.
    """
    contrast = _centred(group.astype(np.float64), stratum)
    centred = _centred(outcome, stratum)
    leverage = (contrast**2).sum()
    if not leverage:
        return 0.0
    slope = (contrast * centred).sum() / leverage
    residual = centred - slope * contrast
    sizes = np.bincount(cluster).astype(np.float64)
    # The average product of the residuals of two people in one cluster.
    products = (np.bincount(cluster, residual) ** 2).sum() - (residual**2).sum()
    shared = max(products, 0) / max((sizes * (sizes - 1)).sum(), 1)
    own = max(residual.var() - shared, 0)
    variance = (own * leverage + shared * (np.bincount(cluster, contrast) ** 2).sum()) / leverage**2
    return float(-slope / max(np.sqrt(variance), 1e-300))


def effective_count(ids: Ints) -> float:
    """How many equal clusters would give two people the same chance of sharing one."""
    return len(ids) ** 2 / float((np.bincount(ids).astype(np.float64) ** 2).sum() or 1)


def _centred(values: Floats, stratum: Ints) -> Floats:
    sizes = np.maximum(np.bincount(stratum), 1)
    return values - (totals(stratum, values, len(sizes)) / sizes)[stratum]
