"""What settled one person's yes or no. A cause is named only where a trial has established it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import TYPE_CHECKING

import numpy as np
from scipy.sparse import csr_array

from fairpsl_cli.core import tolerances
from fairpsl_cli.core.arrays import Ints
from fairpsl_cli.core.journal import Journal
from fairpsl_cli.decisions.totals import Decisions
from fairpsl_cli.explaining.trials import Case, Trials
from fairpsl_cli.grounding.provenance import Provenance
from fairpsl_cli.inference.sequence import Answers
from fairpsl_cli.options.solving import DecisionOptions
from fairpsl_cli.policies.rule import Steps, mixes_of

if TYPE_CHECKING:
    from fairpsl_cli.policies.applying import Applied


class WhatSettled(Enum):
    """A cause is a claim about what would happen otherwise. A rival is someone who has the opposite decision."""

    # No decisions keep the hard rules with this one reversed.
    FORCED = auto()
    # The total is set at nobody, or at everyone.
    NO_CHOICE = auto()
    # A rival has the same scores, and another draw reverses the decision.
    LOTTERY = auto()
    # A rival has the same score with fairness, and only the scores without it keep the decision from being reversed.
    EARLIER_SCORE = auto()
    # The score is beyond that of every rival among the peers, and passing them reverses the decision.
    RANK = auto()
    # Without the hard rules, and with the same scores, some draw reverses the decision.
    HARD_RULE = auto()
    # The decision without fairness is the opposite.
    FAIRNESS = auto()
    # Another total reverses the decision.
    TOTAL = auto()
    # A score of 1, or of 0, reverses the decision.
    SCORE = auto()
    # That score reverses the decision only if the windows are lifted too.
    SCORE_AND_WINDOWS = auto()
    # The policy's steps give this decision, for certain or by its lottery.
    POLICY_CUTOFF = auto()
    POLICY_LOTTERY = auto()
    # The policy's steps give the opposite decision, which breaks a hard rule while all the others stay.
    OVERRULED = auto()
    # The policy's steps give this decision, and the opposite would break a hard rule as well.
    HELD = auto()


@dataclass(frozen=True)
class PersonsReason:
    """What may be told to the person: it has no score or decision of anybody else.

    `causes` is empty if none was established. Rivals were found `among_peers`, or else among everyone. `cutoff` and
    `chance` are a policy's, and a policy that selects at no score has no cut-off. A notice may withhold the `score`.
    """

    selected: bool
    score: float | None
    causes: tuple[WhatSettled, ...] = ()
    among_peers: bool = True
    cutoff: float | None = None
    chance: float = 0.0


@dataclass(frozen=True)
class AnalystsReason:
    """A reason, and what the analyst alone sees of it."""

    reason: PersonsReason
    rival_score: float | None = None
    # How many share the score in a lottery, and how many of those are selected.
    tied: int = 0
    places: int = 0
    # The line and the text of a hard ground rule that is in the way.
    rule: tuple[int, str] | None = None


@dataclass(frozen=True)
class DecisionReason:
    """Why one person got their decision with fairness (`fair`), and why they would without it (`plain`).

    `plain` is None if no window is enforced. The person's peers are those in the same `groups`, and without fairness
    everyone is a peer. In all, `selected` people `of` so many get a yes. If fairness was `fitted_in` to the scores
    and their one cut-off, the outcome without it is not known.
    """

    fair: AnalystsReason
    plain: AnalystsReason | None
    groups: tuple[str, ...]
    selected: int
    of: int
    options: DecisionOptions
    by_policy: bool = False
    fitted_in: bool = False


def reason_for_decision(
    column: int, answers: Answers, decisions: Decisions, plain: Decisions, options: DecisionOptions, journal: Journal
) -> DecisionReason:
    """Why `--decide` gave the target in this column its decision. `plain` are the decisions without fairness."""
    instance = answers.instance
    assert answers.baseline
    relation, row = instance.study.evidence.target_at(column)
    windowed = [
        census
        for census in instance.censuses
        if census.pattern.windows and census.pattern.decision.predicate == relation.name.lower()
    ]
    groups = []
    for census in windowed:
        if row in census.row:
            person = np.argmax(census.row == row)
            groups.append(census.titles[census.place[person]])
    everyone = relation.column[relation.targets]
    _, mix_of = mixes_of(windowed, relation)
    own_mix = mix_of[np.searchsorted(everyone, column)]
    peers = everyone[mix_of == own_mix]

    contract = answers.fair.contract.for_decisions(decisions.relations, None)
    scores = [answers.fair.values]
    without = None
    if instance.enforces:
        scores.append(answers.baseline.values)
        hard_rules = instance.only_hard_rules(decisions.relations)
        case = Case(column, instance, plain, journal)
        trials = Trials(case, [answers.baseline.values], hard_rules, options, decisions.same_totals())
        without = _standing(trials, everyone, everyone, differs_without_fairness=False)
    trials = Trials(Case(column, instance, decisions, journal), scores, contract, options)
    differs_without_fairness = plain.values[column] != decisions.values[column]
    fair = _standing(trials, peers, everyone, differs_without_fairness)
    return DecisionReason(fair, without, tuple(groups), decisions.selected(relation), len(everyone), options)


def reason_under_policy(column: int, applied: "Applied", journal: Journal) -> DecisionReason:
    """Why a policy gave the target in this column its decision."""
    policy = applied.policy
    instance = applied.answers.instance
    [relation] = applied.decisions.relations
    person = np.searchsorted(relation.column[relation.targets], column)
    mix = applied.mixes[applied.mix_of[person]]
    score = float(applied.answers.fair.values[column])
    ticket = float(applied.tickets[person])
    fair = _policy_standing(Case(column, instance, applied.decisions, journal), policy.steps_of(mix), score, ticket)
    plain = None
    # A policy without windows has one mix, which names no group.
    if mix:
        plain = _policy_standing(Case(column, instance, applied.plain, journal), policy.plain, score, ticket)
    options = DecisionOptions(policy.budget, policy.seed)
    selected = applied.decisions.selected(relation)
    return DecisionReason(
        fair, plain, mix, selected, len(relation.targets), options, by_policy=True, fitted_in=policy.is_blind
    )


def _policy_standing(case: Case, steps: Steps, score: float, ticket: float) -> AnalystsReason:
    """The standing of a person with this score and lottery ticket, under the steps that apply to them."""
    chance = float(steps.shares_at(np.array(score)))
    reason = PersonsReason(case.selected, score, cutoff=_cutoff_to_cite(steps, case.selected), chance=chance)
    if case.is_forced():
        return AnalystsReason(replace(reason, causes=(WhatSettled.FORCED,)), rule=_broken_rule(case, [case.column]))
    causes = []
    rule = None
    follows_steps = case.selected == (ticket < chance)
    if follows_steps:
        causes.append(WhatSettled.POLICY_LOTTERY if 0 < chance < 1 else WhatSettled.POLICY_CUTOFF)
    if not case.hard_rules_allow([case.column]):
        causes.append(WhatSettled.HELD if follows_steps else WhatSettled.OVERRULED)
        rule = _broken_rule(case, [case.column])
    return AnalystsReason(replace(reason, causes=tuple(causes)), rule=rule)


def _cutoff_to_cite(steps: Steps, selected: bool) -> float | None:
    """The score of the first sure step for one who is selected, and else of the first step with any chance.

    It is None if no score from 0 to 1 reaches such a step.
    """
    for score, share in zip(steps.scores, steps.shares, strict=True):
        is_relevant = share == 1 if selected else share > 0
        if is_relevant and score <= 1:
            return score
    return None


def _standing(trials: Trials, peers: Ints, everyone: Ints, differs_without_fairness: bool) -> AnalystsReason:
    """The standing of a case under `--decide`: the one cause that settles it alone, or else all that have a part.

    `peers` and `everyone` are columns of targets.
    """
    case = trials.case
    scores = trials.scores[0]
    reason = PersonsReason(case.selected, float(scores[case.column]))
    if case.is_forced():
        return AnalystsReason(replace(reason, causes=(WhatSettled.FORCED,)), rule=_broken_rule(case, [case.column]))
    if trials.total_leaves_no_choice():
        return AnalystsReason(replace(reason, causes=(WhatSettled.NO_CHOICE,)))
    tie = _settled_tie(trials, reason, peers, everyone)
    if tie:
        return tie

    rival = _nearest_rival(trials, peers)
    if rival is None:
        reason = replace(reason, among_peers=False)
        rival = _nearest_rival(trials, everyone)
    if rival is not None and _lead(case, scores[case.column], scores[rival]) > 0:
        could_swap = trials.windows_allow([case.column, rival])
        if could_swap or trials.score_reverses:
            return AnalystsReason(replace(reason, causes=(WhatSettled.RANK,)), rival_score=float(scores[rival]))
    return _joint_standing(trials, reason, differs_without_fairness)


def _settled_tie(trials: Trials, reason: PersonsReason, peers: Ints, everyone: Ints) -> AnalystsReason | None:
    """The standing of a person whose decision hung on how equal scores are ordered, or None if it did not."""
    case = trials.case
    scores = trials.scores[0]
    unadjusted = trials.scores[-1]
    chosen = case.decisions.values == 1
    same_score = everyone[scores[everyone] == scores[case.column]]
    tied = same_score[unadjusted[same_score] == unadjusted[case.column]]
    if (chosen[tied] != case.selected).any() and trials.tie_break_reverses(after=len(trials.scores)):
        tied_peers = np.intersect1d(tied, peers)
        among_peers = bool((chosen[tied_peers] != case.selected).any())
        counted = tied_peers if among_peers else tied
        reason = replace(reason, causes=(WhatSettled.LOTTERY,), among_peers=among_peers)
        return AnalystsReason(reason, tied=len(counted), places=int(chosen[counted].sum()))
    rivals = same_score[chosen[same_score] != case.selected]
    is_ahead = any(_lead(case, unadjusted[case.column], other) > 0 for other in np.unique(unadjusted[rivals]))
    if is_ahead and trials.tie_break_reverses(after=1):
        return AnalystsReason(replace(reason, causes=(WhatSettled.EARLIER_SCORE,)))
    return None


def _joint_standing(trials: Trials, reason: PersonsReason, differs_without_fairness: bool) -> AnalystsReason:
    """The standing of a case that no one cause settles. It names each thing whose change reverses the decision."""
    causes = []
    rule = None
    reversed_columns = trials.reversed_without_hard_rules()
    if reversed_columns:
        causes.append(WhatSettled.HARD_RULE)
        rule = _broken_rule(trials.case, reversed_columns)
    if differs_without_fairness:
        causes.append(WhatSettled.FAIRNESS)
    # Some total would reverse nearly any decision, so it is named only where the score is not the whole story.
    is_score_alone = trials.score_reverses and not causes
    if not is_score_alone and not trials.budget_has_room() and trials.total_reverses():
        causes.append(WhatSettled.TOTAL)
    if trials.score_reverses:
        causes.append(WhatSettled.SCORE)
    if not causes and trials.score_reverses_without_windows():
        causes.append(WhatSettled.SCORE_AND_WINDOWS)
    return AnalystsReason(replace(reason, causes=tuple(causes)), rule=rule)


def _lead(case: Case, own: float, other: float) -> float:
    """How far a score is beyond another, on the side of the decision that was made."""
    return own - other if case.selected else other - own


def _nearest_rival(trials: Trials, among: Ints) -> int | None:
    """The column of the rival whose score is nearest to changing sides, or None if there is no rival `among` these.

    That is the lowest scorer who is selected or, for a person who is selected, the highest who is not.
    """
    case = trials.case
    rivals = among[case.decisions.values[among] != case.selected]
    if not len(rivals):
        return None
    order = np.lexsort([scores[rivals] for scores in reversed(trials.scores)])
    lowest_first = rivals[order]
    return int(lowest_first[-1] if case.selected else lowest_first[0])


def _broken_rule(case: Case, columns: Sequence[int]) -> tuple[int, str] | None:
    """The line and the text of a hard ground rule that reversing these decisions would break, or None.

    It prefers a ground rule that has the case's own atom, and then a short one.
    """
    study = case.instance.study
    values = case.reversed_at(columns)
    program = case.instance.program
    program = program.holding(program.hard_part.not_held(values, 0.0, case.journal))
    candidates = []
    for index, block in enumerate(program.blocks):
        if block.weight is not None:
            continue
        broken = np.flatnonzero(block.distances(values) > tolerances.AT_KINK)
        broken = np.intersect1d(broken, _rows_having(block.matrix, columns))
        own = np.intersect1d(broken, _rows_having(block.matrix, [case.column]))
        rows = own if len(own) else broken
        if len(rows):
            lengths = np.diff(block.matrix.indptr)[rows]
            shortest = int(rows[lengths.argmin()])
            lacks_own_atom = not len(own)
            preference = (lacks_own_atom, int(lengths.min()), block.rule)
            candidates.append((preference, index, shortest))
    if not candidates:
        return None
    _, index, row = min(candidates)
    provenance = Provenance(study.rules, study.evidence, study.inputs, program)
    return provenance.rule(index).location.line, provenance.text(index, row)


def _rows_having(matrix: csr_array, columns: Sequence[int]) -> Ints:
    rows: Ints
    rows, _ = matrix[:, columns].nonzero()
    return rows
