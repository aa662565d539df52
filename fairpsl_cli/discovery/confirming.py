"""Splitting the people in two, and testing on one half what was found on the other."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fairpsl_cli.core.arrays import Mask
from fairpsl_cli.fairness.measures import RISK_DIFFERENCE
from fairpsl_cli.statistics.clustered import within_strata
from fairpsl_cli.statistics.disparity import Sample, estimate
from fairpsl_cli.statistics.links import Clustering

# A finding names people as wronged, so it needs more clusters than a p-value does.
_FEWEST_DEGREES = 4


@dataclass(frozen=True)
class Tested:
    """`widening` is how many times wider the links make an interval. `p_value` is NaN for too few clusters."""

    p_value: float
    widening: float
    clusters: int | None


def halves(sample: Sample, clusterings: Sequence[Clustering], seed: int) -> Mask:
    """Who is in the first half. The clusters along which the outcomes are most alike each stay on one side."""
    random, residual = np.random.default_rng(seed), sample.outcome - sample.moments()[1][sample.stratum]
    if not clusterings:
        return random.permutation(len(residual)) < len(residual) // 2
    cluster = max((each.cluster for each in clusterings), key=lambda each: (np.bincount(each, residual) ** 2).sum())
    sizes = np.bincount(cluster)
    # Of each two clusters that are next in size, one goes to either side.
    rank = np.argsort(np.lexsort((random.random(len(sizes)), -sizes)))
    return (rank % 2 == random.integers(2, size=len(sizes))[rank // 2])[cluster]


def tested(sample: Sample, group: Mask, clusterings: Sequence[Clustering]) -> Tested:
    """Two-sided, by the least sure of the classical test and those over clusters. A group that fares better gets 1."""
    z = sample.z_score(group)
    p_value, widening, counts = math.erfc(z / math.sqrt(2)) if z > 0 else 1.0, 1.0, []
    plain = estimate(sample, group, RISK_DIFFERENCE)
    for clustering in clusterings:
        shortfall, spread = within_strata(sample.outcome, group, sample.stratum, clustering.cluster)
        p_value = float(
            np.maximum(p_value, spread.p_values(shortfall)[0] if spread.degrees[0] >= _FEWEST_DEGREES else np.nan)
        )
        widening = float(np.maximum(widening, 2 * spread.margin[0] / max((plain.high or 0) - (plain.low or 0), 1e-12)))
        counts += [len(np.unique(clustering.cluster[side])) for side in (group, ~group)]
    return Tested(p_value, widening, min(counts, default=None))
