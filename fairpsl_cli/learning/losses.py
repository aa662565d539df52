"""A smooth loss for each metric, summed over the atoms, with its slope in the values.

A ranking or a choice of category does not depend on the scale of the scores, so those losses set a scale first.
"""

import math

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import expit

from fairpsl_cli.core.arrays import Floats, Ints, dot, totals

# Two scores this many standard deviations apart are about three quarters in order.
_BLUR = 0.15
_PAIRS, _PAIRS_AN_ATOM = 300_000, 20
_SHARPEST = 30.0
_LEAST_VARIANCE = 1e-8


def squared_error(values: Floats, truth: Floats) -> tuple[float, Floats]:
    """The log loss of normal errors with the best-fitting variance, above that of a perfect fit."""
    variance = float(np.mean((values - truth) ** 2)) + _LEAST_VARIANCE
    return len(truth) * math.log(variance / _LEAST_VARIANCE) / 2, (values - truth) / variance


def ranking_loss(values: Floats, truth: Floats) -> tuple[float, Floats]:
    """A blurred 1 - AUC: the share of pairs of a true and a false atom that are out of order."""
    count, true, false = len(values), np.flatnonzero(truth >= 0.5), np.flatnonzero(truth < 0.5)
    if not (pairs := len(true) * len(false)):
        return 0.0, np.zeros(count)
    most = max(_PAIRS, _PAIRS_AN_ATOM * count)
    chosen = np.arange(pairs) if pairs <= most else np.random.default_rng(0).integers(pairs, size=most)
    higher, lower = true[chosen // len(false)], false[chosen % len(false)]
    unit = _BLUR * (values.std() or 1)
    scaled = (values - values.mean()) / unit
    wrong = expit(scaled[lower] - scaled[higher])
    slope = totals(lower, wrong * (1 - wrong), count) - totals(higher, wrong * (1 - wrong), count)
    # Stretching all scores changes the unit too, and so changes nothing.
    slope -= scaled * dot(slope, scaled) / (dot(scaled, scaled) or 1)
    return count * float(wrong.mean()), slope * count / len(chosen) / unit


def softmax_loss(values: Floats, truth: Floats, entity: Ints) -> tuple[float, Floats]:
    """The log loss of a softmax over each entity's categories, at the best temperature."""
    count, highest = int(entity.max()) + 1, np.zeros(int(entity.max()) + 1)
    np.maximum.at(highest, entity, values)
    spread = (values - (totals(entity, values, count) / np.bincount(entity))[entity]).std() or 1
    behind = (values - highest[entity]) / spread

    def log_chances(sharpness: float) -> Floats:
        return sharpness * behind - np.log(totals(entity, np.exp(sharpness * behind), count))[entity]

    best = minimize_scalar(lambda sharpness: -dot(truth, log_chances(sharpness)), bounds=(0.1, _SHARPEST))
    return float(best.fun), (np.exp(log_chances(best.x)) - truth) * best.x / spread
