"""The members of a pattern, reduced to counts for each group."""

from dataclasses import dataclass

import numpy as np

from fairpsl_cli.core import tolerances
from fairpsl_cli.core.arrays import Floats
from fairpsl_cli.results.schema import BASELINE, SCORE
from fairpsl_cli.results.table import Table

BINS = 20
_MOST_MOVERS = 5


@dataclass(frozen=True)
class Change:
    """How fairness changed the scores of a group."""

    gained: int
    lost: int
    same: int
    up: int
    down: int
    mean: float


def histogram(scores: Floats) -> list[int]:
    bins = np.minimum(np.floor(scores[~np.isnan(scores)] * BINS + 1e-9), BINS - 1).astype(np.int64)
    return list(np.bincount(bins, minlength=BINS).tolist())


def change_of(members: Table) -> Change | None:
    compared = members.take(~np.isnan(members[SCORE] - members[BASELINE]))
    change = compared[SCORE] - compared[BASELINE]
    before, after = (compared[basis] > 0.5 + tolerances.AGREEMENT for basis in (BASELINE, SCORE))
    masks = (
        change > tolerances.AGREEMENT,
        change < -tolerances.AGREEMENT,
        abs(change) <= tolerances.AGREEMENT,
        after & ~before,
        before & ~after,
    )
    gained, lost, same, up, down = (int(mask.sum()) for mask in masks)
    return Change(gained, lost, same, up, down, float(change.mean())) if len(change) else None


def movers(members: Table) -> Table:
    """Those whose scores rose most, and then those whose scores fell most."""
    change = np.nan_to_num(members[SCORE] - members[BASELINE])
    most = [np.argsort(sign * change, kind="stable")[:_MOST_MOVERS] for sign in (-1, 1)]
    chosen = np.unique(np.concatenate(most))
    chosen = chosen[np.abs(change[chosen]) > tolerances.AGREEMENT]
    return members.take(chosen[np.argsort(-change[chosen], kind="stable")])
