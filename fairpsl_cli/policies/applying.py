"""`infer --policy`: deciding each person by their own score and groups, and measuring what comes of it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from fairpsl_cli.core import tolerances
from fairpsl_cli.core.arrays import Floats, Ints
from fairpsl_cli.core.errors import counted
from fairpsl_cli.core.journal import Journal
from fairpsl_cli.decisions.cautions import UNLAWFUL_IN_PLACES, warn_if_all_fare_alike
from fairpsl_cli.decisions.totals import Decisions
from fairpsl_cli.fairness.constraints import RateRows
from fairpsl_cli.fairness.outcomes import Outcomes
from fairpsl_cli.inference.instance import Loader, take_censuses
from fairpsl_cli.inference.pipeline import Inference, conclude
from fairpsl_cli.inference.sequence import Answers, solve_instance
from fairpsl_cli.options.solving import DecisionOptions, SolverOptions
from fairpsl_cli.policies.matching import check_groups, check_model, warn_of_missing_evidence
from fairpsl_cli.policies.overruling import obeying_hard_rules
from fairpsl_cli.policies.rule import GroupMix, Policy, mixes_of, tickets, without_truth
from fairpsl_cli.policies.sampling import PairRows, chance_of_share
from fairpsl_cli.results.schema import DECISION
from fairpsl_cli.solvers.solving import check_solver
from fairpsl_cli.sources.study import Study

_DRIFT_LEVEL = 0.05


@dataclass(frozen=True)
class Applied:
    """A policy as applied to new people. `plain` are the decisions by its one cut-off for all.

    `mix_of` and `tickets` have an entry for each decided target: its index in `mixes`, and its ticket. A ticket wins a
    lottery if it is below the lottery's share. Up to `free_decisions` could differ at another optimum.
    """

    policy: Policy
    answers: Answers
    decisions: Decisions
    plain: Decisions
    mixes: list[GroupMix]
    mix_of: Ints
    tickets: Floats
    free_decisions: int


def infer_by_policy(
    loader: Loader,
    policy: Policy,
    solving: SolverOptions,
    journal: Journal,
    with_baseline: bool,
    predicates: Sequence[str],
) -> Inference:
    """Decides by the policy, and measures its windows without enforcing them. The loader's spec is the policy."""
    check_solver(solving)
    study = loader.study(None, journal, may_see_truth=True, needs_groups=not policy.is_blind)
    applied = apply_policy(study, loader, policy, solving, journal)
    inference = conclude(
        applied.answers,
        shown=study.evidence.inferred_named(predicates),
        with_baseline=with_baseline or applied.answers.instance.expects_labels,
        # A blind policy's fairness is in the scores, so what it would decide without fairness is not known here.
        decided=(applied.decisions, None if policy.is_blind else applied.plain),
        enforced=(),
    )
    _caution_about_decisions(policy, applied.decisions, journal)
    _warn_of_drift_in_windows(inference.outcomes, journal)
    _warn_of_drift_in_share(policy, applied.decisions, journal)
    deciding = DecisionOptions(policy.budget, policy.seed)
    return replace(inference, deciding=deciding, policy=study.spec, free_decisions=applied.free_decisions)


def apply_policy(study: Study, loader: Loader, policy: Policy, solving: SolverOptions, journal: Journal) -> Applied:
    """Scores the people without fairness, sorts them into mixes, and decides each by the steps of their mix."""
    check_model(policy, study)
    for pattern in study.patterns:
        if pattern.label_is_truth and pattern.windows:
            remedy = "once the outcomes are known, run `fairpsl audit` on these results, with the policy as --spec"
            journal.note(f"the window of pattern {pattern.name} needs the truth, so it is not measured", remedy=remedy)
    # A pattern that loses its window with its truth still sorts people into mixes.
    is_sorting = [bool(pattern.windows) and not policy.is_blind for pattern in study.patterns]
    study = replace(study, patterns=[without_truth(pattern) for pattern in study.patterns])
    instance = loader.instance(replace(study, patterns=[]), journal)
    plain = solve_instance(instance, solving, journal).fair
    instance = replace(instance, study=study, censuses=take_censuses(study, journal, strict=False))

    [relation] = study.evidence.inferred_named([policy.decision])
    sorting_censuses = list(compress(instance.censuses, is_sorting))
    mixes, mix_of = mixes_of(sorting_censuses, relation)
    check_groups(policy, study, mixes, mix_of, journal)
    warn_of_missing_evidence(policy, mixes, mix_of, journal)

    columns = relation.column[relation.targets]
    scores = plain.values[columns]
    chances = policy.chances(mixes, mix_of, scores)
    drawn = tickets(study.evidence, relation.ids[:, relation.targets], policy.seed)
    answers = Answers(instance.with_labels(plain.values), plain, plain)
    with journal.stage("decide"):
        decisions, overruled = obeying_hard_rules(answers, relation, chances, drawn, journal)
        plain_chances = policy.plain.shares_at(scores)
        plain_decisions, _ = obeying_hard_rules(answers, relation, plain_chances, drawn, journal.muted())
    if overruled.any():
        message = f"hard rules overrule {counted(int(overruled.sum()), 'decision')} of the policy"
        journal.warn(message, remedy="`explain --policy` names the rule")
    free_decisions = 0
    if leeway := plain.optimum.leeway:
        ends = (np.round(end[columns], tolerances.DECIMALS) for end in leeway)
        at_lowest, at_highest = (drawn < policy.chances(mixes, mix_of, end) for end in ends)
        free_decisions = int(np.count_nonzero(at_lowest != at_highest))
    if free_decisions:
        message = f"the rules leave some scores free, and up to {counted(free_decisions, 'decision')} could differ"
        remedy = "add --canonical, which settles each in one standard way" if plain.optimum.was_hurried else ""
        journal.warn(f"{message} at another optimum", remedy=remedy)
    return Applied(policy, answers, decisions, plain_decisions, mixes, mix_of, drawn, free_decisions)


def _caution_about_decisions(policy: Policy, decisions: Decisions, journal: Journal) -> None:
    [relation] = decisions.relations
    count = len(relation.targets)
    # One person alone is always nobody or everybody.
    if count > 1 or policy.ignores_scores:
        remedy = "compare their scores with the policy's cut-offs; if that is not meant, fit it again with --budget"
        people = counted(count, "new person", "new people")
        warn_if_all_fare_alike("the policy", decisions.selected(relation), count, people, remedy, journal)
    if policy.differs_by_group:
        journal.note(UNLAWFUL_IN_PLACES)


def _warn_of_drift_in_windows(outcomes: list[Outcomes], journal: Journal) -> None:
    """Warns of each pattern whose decisions are outside a window by more than chance explains, by its worst pair."""
    remedy = "the people have changed, or the policy had too little room for chance: fit it again, with --confidence"
    censuses = [each.census for each in outcomes]
    rows = PairRows.of(RateRows(censuses, floors={}))
    groups = [group for census in censuses for group in census.groups]
    rates_by_census = [each.census.rates(each.by_basis[DECISION]) for each in outcomes]
    p_values = rows.drift_p_values(np.concatenate([np.empty(0), *rates_by_census]))

    drifted = np.flatnonzero(p_values < _DRIFT_LEVEL)
    worst_last = drifted[np.argsort(-p_values[drifted])]
    census_of_row, window_of_row = rows.origins
    worst_rows = {census_of_row[row]: row for row in worst_last}
    for number, row in worst_rows.items():
        pattern = censuses[number].pattern
        group, reference = rows.pairs[:, row]
        pair = f"{groups[group].title} against {groups[reference].title}"
        message = f"{pair} is outside {pattern.windows[window_of_row[row]]} by more than chance explains"
        journal.warn(f"drift in pattern {pattern.name}: {message}", remedy=remedy)


def _warn_of_drift_in_share(policy: Policy, decisions: Decisions, journal: Journal) -> None:
    """Warns if the share that is selected is further from the policy's budget than chance explains."""
    if policy.budget is None:
        return
    [relation] = decisions.relations
    low, high = policy.budget.shares()
    selected = decisions.selected(relation)
    count = len(relation.targets)
    # A file that was written by hand need not count its people.
    past_count = sum(policy.people.values()) or count
    if chance_of_share(selected, count, past_count, low, high) < _DRIFT_LEVEL:
        message = f"drift: {selected:,} of {count:,} are selected, too far from {policy.budget} to be chance"
        journal.warn(message, remedy="the people have changed: fit the policy again, on recent ones")
