"""What a policy must meet on past people, so that the windows hold on those to come."""

import math
from bisect import bisect_left
from collections.abc import Callable, Sequence

import numpy as np
from scipy.sparse import eye_array, vstack

from fairpsl_cli.core.arrays import Floats
from fairpsl_cli.core.budget import Budget
from fairpsl_cli.core.errors import InfeasibleError
from fairpsl_cli.fairness.census import Census
from fairpsl_cli.fairness.measures import RELATIVE_CHANCE, RISK_RATIO
from fairpsl_cli.policies.ladders import Ladders, Mixture
from fairpsl_cli.policies.sampling import PairRows
from fairpsl_cli.solvers.conflicts import joined
from fairpsl_cli.solvers.program import Constraints

_HALVINGS, _MOST_TIMES = 9, 10**6


class Demands:
    """The windows, the budget, the floors, and that every ratio is defined."""

    def __init__(self, censuses: Sequence[Census], budget: tuple[float, float], ladders: Ladders) -> None:
        self._censuses, self._ladders, self._rows = censuses, ladders, PairRows.of(censuses)
        self._width = len(self._rows.sizes) + 1
        lowest, highest = np.zeros(self._width), np.ones(self._width)
        lowest[-1], highest[-1] = budget
        start, plain = 0, ladders.best(self._bounds(lowest, highest)).rates
        for census in censuses:
            compared, start = start + np.array(census.compared), start + len(census.groups)
            if census.pattern.no_levelling_down:
                lowest[compared] = plain[compared]
        for number, index in np.unique(self._rows.origins, axis=1).T:
            references = self._rows.pairs[1, (self._rows.origins[0] == number) & (self._rows.origins[1] == index)]
            one_person, measure = 1 / self._rows.sizes[references], censuses[number].pattern.windows[index].measure
            if measure is RELATIVE_CHANCE:
                lowest[references] = np.maximum(lowest[references], one_person)
            elif measure is RISK_RATIO:
                highest[references] = 1 - one_person
        self._fixed = self._bounds(lowest, highest)

    def _bounds(self, lowest: Floats, highest: Floats) -> Constraints:
        each = eye_array(self._width, format="csr")
        return Constraints(vstack([-each, each], format="csr"), np.concatenate([lowest, -highest]))

    def best_with(self, margins: Floats | float, exactly: bool = False) -> Mixture:
        return self._ladders.best(joined([self._fixed, self._rows.narrowed(margins, self._width)]), exactly)

    def best_at(self, confidence: float, people: int) -> Mixture:
        """Every window is narrowed by the same number of standard errors, the least that is enough.

        None is narrowed past equal rates, which would buy certainty by favouring a group or by selecting everyone.
        """
        rows, safe = self._rows, self.best_with(0.0)
        if rows.risk(safe.rates) <= 1 - confidence:
            return safe
        errors = rows.standard_errors(safe.rates)
        low, high = 0.0, max(float((rows.room_at_parity(safe.rates) / errors).min()), 0.0)
        safe = self.best_with(high * errors, exactly=True)
        if rows.risk(safe.rates) > 1 - confidence:
            raise self._too_few(confidence, people, lambda times: rows.risk(safe.rates, times))
        for _ in range(_HALVINGS):
            trial = self.best_with((middle := (low + high) / 2) * errors)
            if rows.risk(trial.rates) <= 1 - confidence:
                safe, high = trial, middle
            else:
                low = middle
        return safe

    def _too_few(self, confidence: float, people: int, risk: Callable[[float], float]) -> InfeasibleError:
        message = f"{people:,} past people are too few to keep the windows with a confidence of {confidence:g}"
        hundredths = bisect_left(
            range(100 * _MOST_TIMES), True, 100, key=lambda each: risk(each / 100) <= 1 - confidence
        )
        if hundredths == 100 * _MOST_TIMES:
            return InfeasibleError(message, remedy="no number would do, as a window leaves no room around equal rates")
        groups = [group for census in self._censuses for group in census.groups]
        smallest = min((groups[index] for index in np.unique(self._rows.pairs)), key=lambda group: group.size)
        needed = (math.ceil(count * hundredths / 100) for count in (people, smallest.size))
        remedy = "it needs about {:,} in the same proportions, so {:,}".format(*needed)
        return InfeasibleError(
            message, remedy=f"{remedy} in {smallest.title}, which has {smallest.size:,}; or else widen the windows"
        )

    def why_not(self, budget: Budget | None) -> InfeasibleError:
        floors = any(census.pattern.no_levelling_down for census in self._censuses)
        demands = ["the fairness windows"] + [f"--budget {budget}"] * bool(budget) + ["no_levelling_down"] * floors
        return InfeasibleError(
            f"no cut-offs can meet {' and '.join(demands)} on the past people",
            remedy="widen the windows" + ", or give the budget as a range" * bool(budget),
        )
