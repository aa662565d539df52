"""The classical intervals and tests, which assume that people are independent."""

import numpy as np
from scipy import stats

from fairpsl_cli.core.arrays import Floats
from fairpsl_cli.fairness.census import Census

_QUANTILE = 0.975


def rate_intervals(census: Census, values: Floats, yes_no: bool) -> tuple[Floats, Floats]:
    """95% intervals: Wilson's for a share, Student's for a mean score. Weights enter through Kish's effective size."""
    rate, size = census.rates(values), census.effective_sizes
    with np.errstate(invalid="ignore", divide="ignore"):
        if yes_no:
            z = stats.norm.ppf(_QUANTILE)
            centre = (rate + z * z / (2 * size)) / (1 + z * z / size)
            margin = z * np.sqrt(rate * (1 - rate) / size + z * z / (4 * size**2)) / (1 + z * z / size)
        else:
            variance = np.maximum(census.means(census.favourable(values) ** 2) - rate**2, 0)
            centre, margin = rate, stats.t.ppf(_QUANTILE, size - 1) * np.sqrt(variance / (size - 1))
    return np.clip(centre - margin, 0, 1), np.clip(centre + margin, 0, 1)


def fisher_p(granted: tuple[int, int], sizes: tuple[int, int]) -> float:
    """The two-sided p-value of Fisher's exact test."""
    return float(stats.fisher_exact([granted, [size - yes for size, yes in zip(sizes, granted, strict=True)]]).pvalue)


def confusion(census: Census, values: Floats, truth: Floats) -> dict[str, Floats]:
    """Each group's weight by prediction and by truth, rounded, and its error rates. A score counts in part."""
    positive, negative, values = truth >= 0.5, truth < 0.5, np.nan_to_num(values)
    tp, fp, tn, fn = (
        census.sums(said * was)
        for said, was in ((values, positive), (values, negative), (1 - values, negative), (1 - values, positive))
    )
    with np.errstate(invalid="ignore"):
        rates = {"tpr": tp / (tp + fn), "fpr": fp / (fp + tn), "fnr": fn / (tp + fn), "precision": tp / (tp + fp)}
    return rates | ({"tp": tp, "fp": fp, "tn": tn, "fn": fn} if (positive | negative).any() else {})
