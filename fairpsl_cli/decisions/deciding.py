"""Turning scores into 0/1 decisions that meet every enforced window in whole-number counts."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np
from scipy.sparse import csr_array, diags_array, hstack

from fairpsl_cli.core import tolerances
from fairpsl_cli.core.arrays import Floats, Mask
from fairpsl_cli.core.errors import InfeasibleError, InputError, LimitError
from fairpsl_cli.core.journal import Journal
from fairpsl_cli.core.options import DecisionOptions
from fairpsl_cli.decisions.lottery import choose
from fairpsl_cli.decisions.request import Decisions, budget_range
from fairpsl_cli.decisions.selection import Choice, Classes
from fairpsl_cli.decisions.units import find_units
from fairpsl_cli.evidence.store import Evidence, Relation
from fairpsl_cli.fairness.constraints import RateRows, rates_over_columns, smallest_delta
from fairpsl_cli.solvers.conflicts import joined
from fairpsl_cli.solvers.form import Infeasible, Unsolved
from fairpsl_cli.solvers.presolve import Presolved
from fairpsl_cli.solvers.program import Constraints

# HiGHS lets a row be broken by a hair. If the exact recount notices, the windows are narrowed by these, in people.
_MARGINS = (0.0, 1e-6, 1e-3)


class Decider:
    """Its variables are the units, the hard rows' other variables, the windows' helpers, and for each predicate the
    distance of its total from the wanted range.
    """

    def __init__(
        self,
        relations: list[Relation],
        evidence: Evidence,
        presolved: Presolved,
        rows: RateRows,
        scores: Floats,
        options: DecisionOptions,
        journal: Journal,
        verified: Callable[[Floats, Mask], bool],
    ) -> None:
        self._verified = verified
        self._relations, self._evidence, self._rows = relations, evidence, rows
        self._scores, self._options, self._journal, self._presolved = scores, options, journal, presolved
        by_relation = [relation.column[relation.targets] for relation in relations]
        self._columns = np.concatenate(by_relation)
        self._units = units = find_units(presolved, self._columns)
        width, ones = len(units.lower), np.ones(len(self._columns))
        self._to_units = to_units = csr_array((ones, (self._columns, units.of_column)), shape=(len(scores), width))
        rates, self._known_rates = rates_over_columns(rows.censuses, evidence)
        self._rates = rates @ to_units
        which = np.repeat(np.arange(len(relations)), [len(columns) for columns in by_relation])
        self._totals = csr_array((ones, (which, units.of_column)), shape=(len(relations), width))
        self._gains = self._gains_of(scores)
        self._score_sums = np.array([round(scores[columns].sum(), tolerances.DECIMALS) for columns in by_relation])
        self._wanted = np.array([self._score_sums, self._score_sums])
        if options.budget:
            self._wanted = np.array([budget_range(options.budget, relation) for relation in relations], dtype=float).T

    def _gains_of(self, scores: Floats) -> Floats:
        return np.round(((2 * scores - 1) @ self._to_units)[: self._units.count], tolerances.DECIMALS)

    def _choice(self, rows: RateRows, distance: float | None, margin: float = 0.0) -> Choice:
        """`distance` limits how far the totals may be from the wanted ones, in all."""
        units, count = self._units, len(self._relations)
        windows = _with_defined_ratios(rows, self._evidence).over(self._rates, self._known_rates)
        # In people, not rates: the solver's tolerance is absolute.
        people = max((group.size for census in rows.censuses for group in census.groups), default=1)
        windows = Constraints(people * windows.matrix, people * windows.constant + margin)
        helpers, away = csr_array((count, rows.helpers)), diags_array(-np.ones(count))
        parts = [units.rows, windows]
        parts.append(Constraints(hstack([-self._totals, helpers, away], format="csr"), self._wanted[0]))
        parts.append(Constraints(hstack([self._totals, helpers, away], format="csr"), -self._wanted[1]))
        lower = np.concatenate([units.lower, np.zeros(rows.helpers + count)])
        upper = np.concatenate([units.upper, np.ones(rows.helpers), np.full(count, float(len(self._columns)))])
        if distance is not None:
            summed = (np.arange(len(lower)) >= len(lower) - count).astype(np.float64)
            parts.append(Constraints(csr_array(summed[None, :]), np.array([-distance - 1e-7])))
        return Choice(units.count, lower, upper, joined(parts))

    def _nearest(self, rows: RateRows, distance: float | None = None, margin: float = 0.0) -> Floats:
        """How near each total can come to the wanted one. Raises `Infeasible` if no choice is within `distance`."""
        choice, count = self._choice(rows, distance, margin), len(self._relations)
        cost = (np.arange(choice.count, len(choice.lower)) >= len(choice.lower) - count).astype(np.float64)
        return np.round(Classes(choice, self._journal).least(cost)[-count:], tolerances.DECIMALS)

    def _select(self, margin: float, baseline: Floats) -> tuple[Mask, Mask]:
        def within(distance: float) -> tuple[Mask, Mask]:
            choice = self._choice(self._rows, distance, margin)
            return choose(choice, [self._gains, self._gains_of(baseline)], self._options.seed, self._journal)

        if self._options.budget:
            return within(0.0)
        with suppress(Infeasible):
            return within(float(np.abs(self._score_sums - np.round(self._score_sums)).sum()))
        return within(float(self._nearest(self._rows, margin=margin).sum()))

    def decide(self, baseline: Floats) -> Decisions:
        """Equal scores are ordered by the `baseline`, the scores without fairness."""
        try:
            return self._decide(baseline)
        except Unsolved as failure:
            remedy = "widen the windows, or round the people's weights"
            raise LimitError(f"HiGHS could not find the decisions: {failure}", remedy=remedy) from None

    def _decide(self, baseline: Floats) -> Decisions:
        units = self._units
        if (stuck := np.flatnonzero((units.lower > units.upper)[units.of_column])).size:
            atom = self._evidence.atom_text(*self._evidence.target_at(self._columns[stuck[0]]))
            remedy = "a hard rule ties it to a fractional observation; give that rule a weight"
            raise InfeasibleError(f"the hard rules allow {atom} to be neither 0 nor 1", remedy=remedy)
        for margin in _MARGINS:
            try:
                chosen, settled = self._select(margin, baseline)
            except Infeasible:
                raise self._explain(margin) from None
            values = np.full(len(self._scores), np.nan)
            values[self._columns] = chosen[units.of_column]
            if self._passes(chosen):
                decisions = Decisions(self._relations, values, int(settled[units.of_column].sum()), self._options.seed)
                self._warn_if_far(decisions)
                return decisions
        raise LimitError("the decisions that HiGHS found fail an exact recount, so nothing is written")

    def _passes(self, chosen: Mask) -> bool:
        """Whether the other targets can be given values under which every hard rule and window holds."""
        units, presolved = self._units, self._presolved
        x = np.zeros(presolved.form.size)
        x[presolved.variable_of] = self._scores
        x = np.clip(x, *units.spare)
        x[units.variables[: units.count]] = chosen
        if others := len(units.variables) - units.count:
            fixed = Choice(units.count, units.lower, units.upper, units.rows).fixing(np.ones(units.count, bool), chosen)
            try:
                x[units.variables[units.count :]] = Classes(fixed, self._journal).least(np.zeros(others))
            except Infeasible:
                return False
        values, decided = x[presolved.variable_of], np.isin(np.arange(len(self._scores)), self._columns)
        return self._verified(values, decided)

    def _warn_if_far(self, decisions: Decisions) -> None:
        for relation, expected, fewest, most in zip(self._relations, self._score_sums, *self._wanted, strict=True):
            columns, total = relation.column[relation.targets], decisions.selected(relation)
            scores = self._scores[columns]
            free_total = np.clip(np.count_nonzero(scores > 0.5), fewest, most)
            best = np.sort(scores)[len(scores) - total :].sum()
            if abs(total - free_total) > max(1.5, (0.5 if self._options.budget else 0.1) * free_total):
                wish = f"favour {free_total:,.0f}" if self._options.budget else f"add up to {expected:,.1f}"
                problem = f"they select {total:,}, where the scores {wish}"
            elif scores @ decisions.values[columns] < 0.7 * best - 0.5:
                problem = "many of the best-scored are passed over"
            else:
                continue
            message = (
                f"the decisions on {relation.name} meet the windows and hard rules only far from the scores: {problem}"
            )
            self._journal.warn(message, remedy="a wider window, or a `min_group_size`, leaves more room")

    def _explain(self, margin: float) -> InfeasibleError:
        budget, advice = self._options.budget, []

        def feasible(rows: RateRows) -> bool:
            with suppress(Infeasible):
                return self._nearest(rows, 0.0 if budget else None, margin) is not None
            return False

        if self._rows.labels:
            delta = smallest_delta(lambda delta: feasible(self._rows.with_delta(delta)))
            advice.append(
                "no delta up to 1 would do" if delta is None else f"the nearest delta that would do is {delta:g}"
            )
        try:
            choice = self._choice(self._rows, float(self._nearest(self._rows, margin=margin).sum()), margin)
            chosen = Classes(choice, self._journal).best(self._gains)
            totals = self._totals[:, : choice.count] @ chosen.astype(np.float64)
            ends = dict.fromkeys(f"{total:.0f}" for total in (totals.min(), totals.max()))
            advice.append(f"the nearest budget that would do is {':'.join(ends)}")
        except Infeasible:
            advice.append("no budget would do")
        demands = ["the fairness windows"] * bool(self._rows.labels) + [f"--budget {budget}"] * bool(budget)
        demands += ["no_levelling_down"] * bool(self._rows.floors)
        message = f"no yes/no decisions can meet {' and '.join(demands) or 'the hard rules'} in whole numbers"
        return InfeasibleError(message, remedy="; ".join(advice))


def _with_defined_ratios(rows: RateRows, evidence: Evidence) -> RateRows:
    """Adds that each enforced ratio's denominator counts at least one person."""
    rows = RateRows(rows.censuses, rows.floors)
    for census, start in zip(rows.censuses, rows.starts, strict=False):
        relation, members = evidence.relations[census.pattern.decision.predicate], census.members
        observed = relation.value[census.row[members]]
        if (fractional := census.row[members[(observed != 0) & (observed != 1)]]).size:
            message = f"the observed decision {evidence.atom_text(relation, fractional[0])} is neither 0 nor 1"
            raise InputError(
                message, relation.location(fractional[0]), "--decide counts yes and no; use `observed: exclude`"
            )
        lightest = np.full(len(census.groups), np.inf)
        np.minimum.at(
            lightest, census.place[members], np.where(census.weight[members] > 0, census.weight[members], np.inf)
        )
        for window in (window for window in census.pattern.windows if window.measure.is_ratio):
            below = window.measure.denominator
            for group in (group for contrast in census.enforced_contrasts for group in contrast.references):
                least = lightest[group] / census.groups[group].weight / 2
                rows.add("", {start + group: -float(below.reference)}, least - float(below.constant))
    return rows
