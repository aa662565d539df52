"""Whether the people who lack something could be a random part of everyone."""

import math

import numpy as np

from fairpsl_cli.core.arrays import Floats, Ints, Mask, totals

# A random part is taken for one that is not, at most this often.
RARELY = 0.01


def chance_of_coverage(sizes: Ints, covered: Ints) -> float:
    """The chance that a random part of the people covers the groups this unevenly."""
    from scipy import stats

    present = np.flatnonzero(sizes)
    if len(present) < 2 or covered.sum() in (0, sizes.sum()):
        return 1.0
    draw = stats.hypergeom(sizes.sum(), covered.sum(), sizes[present])
    tails = np.minimum(draw.cdf(covered[present]), draw.sf(covered[present] - 1))
    return float(2 * tails.min() * len(present))


def fall_unevenly(who: Ints, among: Mask, side: Ints) -> bool:
    """Whether some of the people `among` those with a known side fall on the sides unlike a random part of them."""
    sizes = np.bincount(side[among])
    return chance_of_coverage(sizes, np.bincount(side[who[among[who]]], minlength=len(sizes))) < RARELY


def fare_differently(who: Ints, compared: Mask, side: Ints, values: Floats) -> bool:
    """Whether some people fare unlike the compared ones of their side, or of all sides if theirs is -1.

    The test is Chernoff's bound, which holds for any values from 0 to 1 and for any number of people.
    """
    from scipy.special import rel_entr

    count = int(side.max(initial=0)) + 1
    sizes = np.append(np.bincount(side[compared], minlength=count), compared.sum())
    sums = np.append(totals(side[compared], values[compared], count), values[compared].sum())
    own_side = np.where(side[who] < 0, count, side[who])
    own_sizes = np.bincount(own_side, minlength=count + 1)
    present = (own_sizes > 0) & (sizes > 0)
    own = np.clip(totals(own_side, values[who], count + 1)[present] / own_sizes[present], 0, 1)
    # Half a person more on either side keeps a rate of 0 or 1 from ruling everything else out.
    usual = (sums[present] + 0.5) / (sizes[present] + 1)
    surprise = own_sizes[present] * (rel_entr(own, usual) + rel_entr(1 - own, 1 - usual))
    return bool(present.any() and surprise.max() > math.log(present.sum() / RARELY))


def sides_differ(side: Ints, values: Floats) -> bool:
    """Whether the sides' mean values differ by more than chance explains at the 5% level, by a chi-squared test."""
    from scipy.special import chdtrc

    known = (side >= 0) & ~np.isnan(values)
    which = np.unique(side[known], return_inverse=True)[1]
    sizes = np.bincount(which)
    if len(sizes) < 2 or not np.ptp(values[known]):
        return False
    offsets = totals(which, values[known] - values[known].mean(), len(sizes))
    return bool(chdtrc(len(sizes) - 1, (offsets**2 / sizes).sum() / values[known].var(ddof=1)) < 0.05)
