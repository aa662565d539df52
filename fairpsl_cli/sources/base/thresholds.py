"""Turning scores into yes and no, as `--threshold` asks."""

import numpy as np

from fairpsl_cli.core.arrays import Floats, Mask
from fairpsl_cli.core.counts import ONE_EACH, Counts
from fairpsl_cli.core.errors import InputError
from fairpsl_cli.core.typed_numbers import typed_number
from fairpsl_cli.options.kinds import MEDIAN


def score_threshold(threshold: float | str | None) -> float | str | None:
    """A threshold for scores from 0 to 1: a number, or `median`."""
    if threshold is None or threshold == MEDIAN:
        return threshold
    number = (typed_number(threshold) or 0.0) if isinstance(threshold, str) else threshold
    if not 0 <= number <= 1:
        raise InputError(f"--threshold is {number:g}, outside [0, 1]")
    return number


def require_some_above(median: float, lowest: float, highest: float) -> None:
    """Refuses a median that would give a no to everyone though their values differ, and so hide any gap."""
    if lowest < median == highest:
        message = "--threshold median treats everyone alike, as over half of the people have the highest value"
        raise InputError(message, remedy="give a number in its place, or leave it out if the values are yes and no")


def as_decisions(
    scores: Floats, threshold: float | str, among: Mask | None = None, counts: Counts = ONE_EACH
) -> Floats:
    """Turns scores into 1 for a yes and 0 for a no. NaN stays NaN.

    A yes is a score of at least the threshold or, for `median`, one above the median of the people marked in `among`.
    """
    if isinstance(threshold, str):
        is_counted = ~np.isnan(scores)
        if among is not None:
            is_counted &= among
        counted = scores[is_counted]
        median = counts.take(is_counted).median(counted)
        require_some_above(median, counted.min(initial=np.inf), counted.max(initial=-np.inf))
        yes = scores > median
    else:
        yes = scores >= threshold
    return np.where(np.isnan(scores), np.nan, yes)
