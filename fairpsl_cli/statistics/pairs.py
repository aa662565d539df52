"""How sure the comparison of two groups is. With links, it is the least sure that any way of clustering makes it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from fairpsl_cli.core.arrays import Floats, Ints
from fairpsl_cli.fairness.census import Census
from fairpsl_cli.statistics.clustered import QUANTILE, GroupJackknife, Spread
from fairpsl_cli.statistics.links import Clustering
from fairpsl_cli.statistics.rates import fisher_p, rate_intervals


@dataclass(frozen=True)
class Certainty:
    """95% intervals, as a row of lows over a row of highs, and two-sided p-values. NaN is for too few clusters.

    `rate` is for each group, and the rest for each pair. `clusters` are those of the pair's group that is in fewer.
    """

    rate: Floats
    rd: Floats
    rc: Floats
    p_value: Floats
    clusters: Floats
    classical_p: Floats

    def widened(self, other: "Certainty") -> "Certainty":
        def hull(first: Floats, second: Floats) -> Floats:
            return np.array([np.minimum(first[0], second[0]), np.maximum(first[1], second[1])])

        rate, rd, rc = (hull(getattr(self, name), getattr(other, name)) for name in ("rate", "rd", "rc"))
        p_value, clusters = np.maximum(self.p_value, other.p_value), np.fmin(self.clusters, other.clusters)
        return Certainty(rate, rd, rc, p_value, clusters, self.classical_p)


def certainty(
    census: Census, values: Floats, yes_no: bool, pairs: Ints, clusterings: Sequence[Clustering]
) -> Certainty:
    with np.errstate(invalid="ignore", divide="ignore"):
        found = _independent(census, values, yes_no, pairs)
        for clustering in clusterings:
            found = found.widened(_clustered(census, values, pairs, clustering))
    return found


def _around(centre: Floats, margin: Floats) -> Floats:
    return np.array([centre - margin, centre + margin])


def _independent(census: Census, values: Floats, yes_no: bool, pairs: Ints) -> Certainty:
    """For shares, Newcombe's and Katz's intervals and Fisher's test. For scores or weights, Welch's test."""
    ends, sizes = np.array(rate_intervals(census, values, yes_no)), census.effective_sizes[pairs]
    own, other = rates = census.rates(values)[pairs]
    variances = np.maximum(census.means(census.favourable(values) ** 2)[pairs] - rates**2, 0) / (sizes - (not yes_no))
    total = np.maximum(variances.sum(axis=0), 1e-100)
    welch = Spread(np.sqrt(total), np.maximum(total**2 / (variances**2 / (sizes - 1) + 1e-201).sum(axis=0), 1))
    rd, p_values = _around(other - own, welch.margin), welch.p_values(other - own)
    quantile = welch.margin / welch.error
    if yes_no:
        below, above = rates - ends[0][pairs], ends[1][pairs] - rates
        rd, quantile = (
            other - own + np.array([-np.hypot(below[1], above[0]), np.hypot(above[1], below[0])]),
            ndtri(QUANTILE),
        )
        pooled = np.average(rates, axis=0, weights=sizes)
        p_values = Spread(np.sqrt(pooled * (1 - pooled) * (1 / sizes).sum(axis=0)), sizes.sum(axis=0) - 1).p_values(
            other - own
        )
    if yes_no and not census.is_weighted:
        counts = np.rint([rates * sizes, sizes]).astype(np.int64).T.tolist()
        p_values = np.array([fisher_p(*zip(*each, strict=True)) for each in counts])
    rc = np.exp(_around(np.log(own / other), quantile * np.sqrt((variances / rates**2).sum(axis=0))))
    return Certainty(ends, rd, rc, p_values, np.full(pairs.shape[1], np.nan), p_values)


def _clustered(census: Census, values: Floats, pairs: Ints, clustering: Clustering) -> Certainty:
    members, rates = census.members[census.weight[census.members] > 0], census.rates(values)
    group, cluster = census.place[members], clustering.cluster[members]
    weight, outcome = census.weight[members], census.favourable(values)[members]
    jackknife = GroupJackknife(group, cluster, weight, outcome, len(rates))
    (own, other), difference = rates[pairs], jackknife.of_pairs(pairs)
    return Certainty(
        np.clip(_around(rates, jackknife.of_rates().margin), 0, 1),
        np.clip(_around(other - own, difference.margin), -1, 1),
        np.exp(_around(np.log(own / other), jackknife.of_pairs(pairs, ratio=True).margin)),
        difference.p_values(other - own),
        jackknife.clusters[pairs].min(axis=0),
        np.empty(0),
    )
