"""`policy`: the cut-offs that select best among past people within the windows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array, vstack

from fairpsl_cli.core.arrays import Floats, Ints, totals
from fairpsl_cli.core.errors import InputError
from fairpsl_cli.core.journal import Journal
from fairpsl_cli.core.options import DecisionOptions, SolverOptions
from fairpsl_cli.evidence.kinds import Role
from fairpsl_cli.evidence.store import Relation
from fairpsl_cli.fairness.census import Census
from fairpsl_cli.fairness.constraints import rates_over_columns
from fairpsl_cli.fairness.measures import Window
from fairpsl_cli.fairness.outcomes import Outcomes
from fairpsl_cli.inference.instance import Loader, take_censuses
from fairpsl_cli.inference.sequence import solve_instance
from fairpsl_cli.policies.demands import Demands
from fairpsl_cli.policies.ladders import Ladders
from fairpsl_cli.policies.rule import Cell, Policy, Prices, Steps, cells_of, model_hash, without_truth
from fairpsl_cli.results.schema import BASELINE_DECISION, DECISION
from fairpsl_cli.solvers.form import Infeasible
from fairpsl_cli.solvers.solving import check_solver
from fairpsl_cli.sources.study import Study


@dataclass(frozen=True)
class FittedPolicy:
    """`outcomes` are what the policy gives the past people on average, and what one cut-off for all would."""

    study: Study
    policy: Policy
    outcomes: list[Outcomes]
    share: float
    changed: float


def fit_policy(
    loader: Loader,
    windows: tuple[Window, ...] | None,
    solving: SolverOptions,
    deciding: DecisionOptions,
    confidence: float | None,
    journal: Journal,
) -> FittedPolicy:
    check_solver(solving)
    budget = deciding.budget.shares() if deciding.budget else (0.0, 1.0)
    if confidence is not None and not 0.5 <= confidence < 1:
        raise InputError(f"--confidence is {confidence:g}", remedy="give a probability from 0.5 to below 1")
    study = loader.study(windows, journal, [Role.TRUTH], may_see_truth=True)
    relation = _decision(study, confidence)
    instance = loader.instance(study, journal)
    values = solve_instance(instance.with_windows(()), solving, journal).fair.values
    censuses = [each for each in instance.with_labels(values).censuses if each.pattern.windows]
    _require_comparisons(censuses)
    sorting = take_censuses(
        replace(study, patterns=[without_truth(each.pattern) for each in censuses]), journal.muted()
    )
    cells, cell_of = cells_of(sorting, relation)
    columns = relation.column[relation.targets]
    scores, count = values[columns], len(columns)

    # The last rate is that of everyone.
    rates, known = rates_over_columns(censuses, study.evidence)
    rates, known = vstack([rates[:, columns], np.full((1, count), 1 / count)], format="csr"), np.append(known, 0)
    with journal.stage("fit"):
        ladders = Ladders(scores, cell_of, rates, known, journal)
        demands = Demands(censuses, budget, ladders)
        try:
            mixture = demands.best_with(0.0) if confidence is None else demands.best_at(confidence, count)
        except Infeasible:
            raise demands.why_not(deciding.budget) from None

    prices = _prices(mixture.prices, rates, censuses, cells, cell_of)
    policy = Policy(
        model_hash(study.rules),
        relation.name,
        study.patterns,
        {cell: ladders.steps(mixture.shares, index, prices.cutoff(cell)) for index, cell in enumerate(cells)},
        dict(zip(cells, np.bincount(cell_of).tolist(), strict=True)),
        prices,
        _one_cutoff(scores, min(mixture.rates[-1], 1.0), journal),
        deciding.seed,
        deciding.budget,
        confidence,
    )
    chances = policy.chances(cells, cell_of, scores)
    plain = policy.plain.shares_at(scores)
    by_basis = {BASELINE_DECISION: plain, DECISION: chances}
    outcomes = [
        Outcomes(census, {basis: _of_people(census, relation, each) for basis, each in by_basis.items()})
        for census in censuses
    ]
    return FittedPolicy(study, policy, outcomes, float(chances.mean()), float(np.abs(chances - plain).sum()))


def _decision(study: Study, confidence: float | None) -> Relation:
    if not any(pattern.windows for pattern in study.patterns) and confidence is not None:
        raise InputError("--confidence is about a window, and there is none", remedy="add --fairness and --delta")
    relations = [study.evidence.relations[key] for key in {each.decision.predicate for each in study.patterns}]
    if len(relations or study.evidence.inferred) > 1:
        raise InputError("a policy is for one decision", remedy="give a spec whose patterns all have the same")
    return (relations or study.evidence.inferred)[0]


def _require_comparisons(censuses: Sequence[Census]) -> None:
    for census in censuses:
        for group in (census.groups[index] for pair in census.missing_pairs for index in pair):
            if group.lacks:
                raise InputError(
                    f"group {group.title} has no {group.lacks} among the past people, so it cannot be fitted",
                    census.pattern.location,
                    f"add such people, or excuse the group with `min_group_size: {group.size + 1}`",
                )


def _one_cutoff(scores: Floats, share: float, journal: Journal) -> Steps:
    everyone = csr_array(np.full((1, len(scores)), 1 / len(scores)))
    ladder = Ladders(scores, np.zeros(len(scores), np.int64), everyone, np.zeros(1), journal)
    mixture = Demands([], (share, share), ladder).best_with(0.0)
    return ladder.steps(mixture.shares, 0, (1 + mixture.prices[0]) / 2)


def _of_people(census: Census, relation: Relation, of_targets: Floats) -> Floats:
    filled = relation.value.copy()
    filled[relation.targets] = of_targets
    return filled[census.row]


def _prices(prices: Floats, rates: csr_array, censuses: Sequence[Census], cells: list[Cell], cell_of: Ints) -> Prices:
    """A person is worth selecting where (2x - 1)/n is above what they add to the priced rates."""
    shifts, start = [], 0
    for number, census in enumerate(censuses):
        own, start = slice(start, start + len(census.groups)), start + len(census.groups)
        names, group = np.unique([cell[number] for cell in cells], return_inverse=True)
        sums = totals(group[cell_of], prices[own] @ rates[own] * len(cell_of) / 2, len(names))
        shifts.append(dict(zip(names.tolist(), (sums / np.bincount(group[cell_of])).tolist(), strict=True)))
    return Prices(float(1 + prices[-1]) / 2, tuple(shifts))
