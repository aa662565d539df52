"""Settling equal scores: by the scores without fairness, and then by a seeded lottery."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array

from fairpsl_cli.core.arrays import Floats, Mask
from fairpsl_cli.core.journal import Journal
from fairpsl_cli.decisions.selection import Choice, Classes
from fairpsl_cli.solvers.conflicts import joined
from fairpsl_cli.solvers.program import Constraints


def choose(choice: Choice, merits: Sequence[Floats], seed: int, journal: Journal) -> tuple[Mask, Mask]:
    """The best choice by the first merit, with its ties settled by the next, and the last ties by lottery.

    Also returns the units that the lottery settled: those whose class and merits fare differently when the tickets
    are reversed. Units come in the sorted order of their atoms, so row order plays no part.
    """
    level = np.zeros(choice.count, dtype=np.int64)
    for merit in merits:
        chosen = Classes(choice, journal).best(merit)
        level = np.unique(level * choice.count + np.unique(merit, return_inverse=True)[1], return_inverse=True)[1]
        free = (choice.lower < choice.upper)[: choice.count]
        levels = np.intersect1d(level[free & chosen], level[free & ~chosen])
        contested = free & np.isin(level, levels)
        if not contested.any():
            return chosen, contested
        # Who is chosen at each level is open again, but not how many.
        units = np.flatnonzero(contested)
        at_level = csr_array(
            (np.ones(len(units)), (np.searchsorted(levels, level[units]), units)), shape=(len(levels), choice.count)
        )
        winners = at_level @ chosen.astype(np.float64)
        rows = joined([choice.rows, Constraints(at_level, -winners), Constraints(-at_level, winners)])
        choice = Choice(choice.count, choice.lower, choice.upper, rows).fixing(~contested, chosen)
    redraw, tickets = Classes(choice, journal), np.random.default_rng(seed).random(choice.count)
    drawn, reversed_draw = redraw.best(tickets), redraw.best(-tickets)
    tied = redraw.of_unit
    return drawn, contested & np.isin(tied, tied[drawn != reversed_draw])
