"""Settling equal scores by a seeded lottery."""

import numpy as np
from scipy.sparse import csr_array

from fairpsl_cli.arrays import Floats, Ints, Mask
from fairpsl_cli.decisions.selection import Choice, Classes
from fairpsl_cli.journal import Journal
from fairpsl_cli.program import Constraints
from fairpsl_cli.solvers.conflicts import joined


def draw(choice: Choice, classes: Ints, gains: Floats, chosen: Mask, seed: int, journal: Journal) -> tuple[Mask, Mask]:
    """Redraws who is chosen at each score that has both winners and losers, keeping how many.

    Returns the new choice, and the units that the lottery settled: those whose class and score fare differently
    when the tickets are reversed. Units come in the sorted order of their atoms, so row order plays no part.
    """
    free = classes >= 0
    scores = np.intersect1d(gains[free & chosen], gains[free & ~chosen])
    contested = free & np.isin(gains, scores)
    if not contested.any():
        return chosen, contested
    units = np.flatnonzero(contested)
    score = np.searchsorted(scores, gains[units])
    at_score = csr_array((np.ones(len(units)), (score, units)), shape=(len(scores), choice.count))
    winners = at_score @ chosen.astype(np.float64)
    rows = joined([choice.rows, Constraints(at_score, -winners), Constraints(-at_score, winners)])
    redraw = Classes(Choice(choice.count, choice.lower, choice.upper, rows).fixing(~contested, chosen), journal)
    tickets = np.random.default_rng(seed).random(choice.count)
    drawn, reversed_draw = redraw.best(tickets), redraw.best(-tickets)
    tied = redraw.of_unit
    return drawn, contested & np.isin(tied, tied[drawn != reversed_draw])
