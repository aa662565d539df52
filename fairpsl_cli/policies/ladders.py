"""The best mixture of cut-offs for each cell, by column generation.

A cell's scores, from the highest down, are its ladder. A rung stands for selecting all from the top to there. The rates
are linear in the shares of the rungs, and the prices of one mixture show which rungs would improve it.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array, eye_array, hstack

from fairpsl_cli.core import tolerances
from fairpsl_cli.core.arrays import Floats, Ints, totals
from fairpsl_cli.core.journal import Journal
from fairpsl_cli.evidence.joins import distinct
from fairpsl_cli.policies.rule import Steps
from fairpsl_cli.solvers.conflicts import joined
from fairpsl_cli.solvers.form import Infeasible
from fairpsl_cli.solvers.linear import minimise_linear
from fairpsl_cli.solvers.program import Constraints

# Scores that agree to this are one rung, so that a solver's last digits order nobody.
_RESOLUTION = 1e-4
# The cost of missing a demand, against a gain of at most 1 in all.
_MISS = 1e4
_MOST_ROUNDS, _NEGLIGIBLE = 500, 1e-9
# A lottery among so small a share of a cell is not worth holding.
_FEW = 0.002


@dataclass(frozen=True)
class Mixture:
    """The share of each rung's people that is selected, the `rates` that gives, and the price of raising each rate."""

    shares: Floats
    rates: Floats
    prices: Floats


class Ladders:
    """The rates are `rates · selected + known`, for people with these `scores` and in these `cells`."""

    def __init__(self, scores: Floats, cells: Ints, rates: csr_array, known: Floats, journal: Journal) -> None:
        first, rung = distinct(np.array([cells, np.rint((1 - scores) / _RESOLUTION)], dtype=np.int64))
        count = len(first)
        self._cell, self._known, self._journal = cells[first], known, journal
        self._starts = np.searchsorted(self._cell, np.arange(cells.max() + 2))
        self._people, self._gains = np.bincount(rung), totals(rung, 2 * scores - 1, count) / len(scores)
        self._rates = rates @ csr_array((np.ones(len(rung)), (np.arange(len(rung)), rung)))
        self._lowest, self._highest = np.ones(count), np.zeros(count)
        np.minimum.at(self._lowest, rung, scores)
        np.maximum.at(self._highest, rung, scores)
        self._offered, self._columns, self._values = np.empty(0, np.int64), csr_array((len(known), 0)), np.empty(0)
        self._offer(self._starts[1:] - 1)

    def _offer(self, rungs: Ints) -> None:
        """At most one of each cell."""
        last, which = np.full(len(self._starts), -1), np.zeros(len(self._starts), np.int64)
        last[self._cell[rungs]], which[self._cell[rungs]] = rungs, np.arange(len(rungs))
        above = np.flatnonzero(np.arange(len(self._cell)) <= last[self._cell])
        taken = csr_array((np.ones(len(above)), (above, which[self._cell[above]])), (len(self._cell), len(rungs)))
        self._offered, self._values = np.append(self._offered, rungs), np.append(self._values, self._gains @ taken)
        self._columns = hstack([self._columns, self._rates @ taken], format="csr")

    def best(self, demands: Constraints, exactly: bool = False) -> Mixture:
        """The greatest Σ (2x - 1)·d whose rates meet the demands. Raises `Infeasible` if there is none."""
        for _ in range(_MOST_ROUNDS):
            weights, miss, prices, cell_prices = self._mix(demands)
            running = np.cumsum(self._gains - prices @ self._rates)
            worth = running - np.append(0, running)[self._starts[self._cell]] - cell_prices[self._cell]
            best = np.lexsort((-worth, self._cell))[self._starts[:-1]]
            if not (better := np.setdiff1d(best[worth[best] > _NEGLIGIBLE], self._offered)).size:
                break
            self._offer(better)
        if miss > tolerances.FEASIBLE:
            raise Infeasible
        below = np.append(np.cumsum(totals(self._offered[: len(weights)], weights, len(self._cell))[::-1])[::-1], 0)
        shares = np.round(below[:-1] - below[self._starts[self._cell + 1]], tolerances.DECIMALS)
        shares = np.clip(shares, 0, 1) if exactly else self._without_tiny_lotteries(np.clip(shares, 0, 1), demands)
        return Mixture(shares, self._rates @ shares + self._known, prices)

    def _mix(self, demands: Constraints) -> tuple[Floats, float, Floats, Floats]:
        """The variables are the rates, how far the demands are missed, and the weights of the rungs on offer."""
        width, count, cells = len(self._known), len(self._offered), len(self._starts) - 1
        defining = hstack([-eye_array(width), csr_array((width, 1)), self._columns], format="csr")
        of_cell = csr_array((np.ones(count), (self._cell[self._offered], width + 1 + np.arange(count))))
        relaxed = hstack([demands.matrix, csr_array(-np.ones((len(demands), 1)))], format="csr")
        rows = [(defining, self._known), (-defining, -self._known), (of_cell, -np.ones(cells))]
        answer = minimise_linear(
            np.concatenate([np.zeros(width), [_MISS], -self._values]),
            joined([*(Constraints(*each) for each in rows), Constraints(relaxed, demands.constant)]),
            (np.repeat([-1.0, 0.0], [width, count + 1]), np.full(width + 1 + count, np.inf)),
            self._journal,
        )
        up, down, of_cells = np.split(answer.y[: 2 * width + cells], [width, 2 * width])
        return answer.x[width + 1 :], answer.x[width], up - down, of_cells

    def _without_tiny_lotteries(self, shares: Floats, demands: Constraints) -> Floats:
        """Each goes to the nearer of its neighbours' shares, unless the other meets the demands better."""

        def miss(trial: Floats) -> float:
            excess = demands.matrix @ (self._rates @ trial + self._known) + demands.constant
            return round(float(excess.max(initial=0)), 9)

        for cell in np.unique(self._cell[(shares > 0) & (shares < 1)]):
            own = self._cell == cell
            for share in np.setdiff1d(shares[own], (0, 1)):
                band = own & (shares == share)
                if self._people[band].sum() <= max(1, _FEW * self._people[own].sum()):
                    ends = shares[own & (shares < share)].max(initial=0), shares[own & (shares > share)].min(initial=1)
                    trials = (np.where(band, end, shares) for end in sorted(ends, key=lambda end: abs(end - share)))
                    shares = min(trials, key=miss)
        return shares

    def steps(self, shares: Floats, cell: int, ideal: float) -> Steps:
        """Past people only show between which two scores a step lies. There it goes nearest to the `ideal` cut-off."""
        own = slice(*self._starts[cell : cell + 2])
        rising = np.concatenate([[0], shares[own][::-1], [1]])
        below, above = np.append(-np.inf, self._highest[own][::-1]), np.append(self._lowest[own][::-1], np.inf)
        found = {_between(below[gap], above[gap], ideal): rising[gap + 1] for gap in np.flatnonzero(np.diff(rising))}
        found = {score: float(share) for score, share in found.items() if score <= 1}
        return Steps(tuple(found), tuple(found.values()))


def _between(below: float, above: float, ideal: float) -> float:
    """A short number that keeps clear of both, since a score that is computed again can differ in its last digit."""
    clearance = min((above - below) / 2, 2 * tolerances.AGREEMENT)
    wanted = max(float(np.clip(ideal, below + clearance, above - clearance)), 0.0)
    return next(round(wanted, digits) for digits in range(12) if abs(round(wanted, digits) - wanted) <= clearance / 2)
