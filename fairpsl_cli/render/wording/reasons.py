"""What settled one person's outcome, in words. The analyst and the person are given the same sentences."""

from dataclasses import dataclass

from fairpsl_cli.explaining.reasons import AnalystsReason, DecisionReason, PersonsReason, WhatSettled
from fairpsl_cli.render.numbers import fixed
from fairpsl_cli.render.wording.phrases import listing

ADVERSE = "To be selected is the adverse outcome here."
FITTED_IN = "The scores and the cut-off were fitted to meet a fairness requirement. Without it, the outcome may differ."
_FAIRNESS = "the fairness requirement"
# A score gets this many decimals, and up to the most where two would look the same.
_DECIMALS = 3
_MOST_DECIMALS = 9


@dataclass(frozen=True)
class Voice:
    """The words for one reader: what to call the person's `score`, and where their `peers` are.

    `peers` is empty if everyone is a peer. `seed` is that of the lottery.
    """

    score: str
    peers: str
    seed: int


def outcome_word(selected: bool) -> str:
    return "selected" if selected else "not selected"


def told_apart(score: float, other: float | None) -> tuple[str, str]:
    """Both numbers, with the decimals that it takes to tell them apart."""
    if other is None:
        return fixed(score, _DECIMALS), ""
    for decimals in range(_DECIMALS, _MOST_DECIMALS + 1):
        if round(score, decimals) != round(other, decimals):
            return fixed(score, decimals), fixed(other, decimals)
    return fixed(score, _DECIMALS), fixed(other, _DECIMALS)


def reason_lines(lead: str, reason: PersonsReason, voice: Voice, changed_by_fairness: bool = False) -> list[str]:
    """A line that names the causes, and under it what was established of each.

    If the outcome is another without fairness, the line names fairness too. The caller says what it would have been.
    """
    if not reason.causes:
        return [f"{lead}: all the decisions were made together, and no single cause of this one was established."]
    worded = [_worded(cause, reason, voice) for cause in reason.causes]
    names = [name for name, _ in worded]
    if changed_by_fairness and not any(_FAIRNESS in name for name in names):
        names.append(_FAIRNESS)
    causes = listing(names)
    if len(names) > 1:
        causes += ", together"
    return [f"{lead}: {causes}.", *(f"  {_as_sentence(claim)}" for _, claim in worded)]


def _as_sentence(clause: str) -> str:
    return f"{clause[0].upper()}{clause[1:]}."


def _worded(cause: WhatSettled, reason: PersonsReason, voice: Voice) -> tuple[str, str]:
    """The name of a cause, and the claim that it makes."""
    if reason.score is None:
        cutoff, _ = told_apart(reason.cutoff or 0.0, None)
        subject = voice.score
        score = "what it is"
        such_a_score = "such a score"
    else:
        score, cutoff = told_apart(reason.score, reason.cutoff)
        subject = f"{voice.score}, {score},"
        such_a_score = f"a score of {score}"
    where = voice.peers if reason.among_peers else ""
    opposite = outcome_word(not reason.selected)
    side = "higher" if reason.selected else "lower"
    would_be = f'the decision would be "{opposite}"'
    other_score = f"{voice.score} at {0 if reason.selected else 1} instead of {score}, and all other scores as they are"
    breaks_rule = "that would break a hard rule, with all other decisions as they are"
    lottery = f"a lottery (seed {voice.seed})"
    match cause:
        case WhatSettled.FORCED:
            verb = "require" if reason.selected else "rule out"
            return "the hard rules", f"on the facts on record they {verb} this selection, whatever the score or total"
        case WhatSettled.NO_CHOICE:
            return "the total selected", f"it was set at {'everyone' if reason.selected else 'nobody'}"
        case WhatSettled.LOTTERY:
            return lottery, f'{subject} was in a tie{where}, and another draw could give "{opposite}"'
        case WhatSettled.EARLIER_SCORE:
            tie = f"{subject} was in a tie"
            return "the score before fairness", f"{tie}, which went by the scores before fairness: this one was {side}"
        case WhatSettled.RANK:
            return voice.score, f"{subject} is {side} than that of everyone{where} who was {opposite}"
        case WhatSettled.HARD_RULE:
            without = "without the hard rules, and with all scores as they are"
            return "a hard rule", f'{without}, the decision could be "{opposite}"'
        case WhatSettled.FAIRNESS:
            return _FAIRNESS, f"without fairness, and with as many selected in all, {would_be}"
        case WhatSettled.TOTAL:
            extreme = "few" if reason.selected else "many"
            return "the total selected", f"with as {extreme} selected as possible, {would_be}"
        case WhatSettled.SCORE:
            return voice.score, f"with {other_score}, {would_be}"
        case WhatSettled.SCORE_AND_WINDOWS:
            named = f"{_FAIRNESS} and {voice.score}, together"
            return named, f"with no limit on how the groups differ, {other_score}, {would_be}"
        case WhatSettled.OVERRULED:
            return "a hard rule", f'the policy alone gives "{opposite}", but {breaks_rule}'
        case WhatSettled.HELD:
            return "a hard rule", f'if the policy gave "{opposite}" instead, {breaks_rule}'
        case WhatSettled.POLICY_CUTOFF if reason.cutoff is None:
            return "the policy", f"it has no cut-off{where} that any score reaches"
        case WhatSettled.POLICY_CUTOFF:
            verb = "reaches" if reason.selected else "is below"
            return voice.score, f"{subject} {verb} the cut-off{where}, {cutoff}"
        case WhatSettled.POLICY_LOTTERY:
            chance = f"{100 * reason.chance:.6g}%"
            return lottery, f"the policy gives {such_a_score}{where} a chance of {chance} to be selected"


def outcome_lines(atom: str, outcome: DecisionReason) -> list[str]:
    """The analyst's account of one decision: what it was and what settled it, with fairness and without."""
    options = outcome.options
    selected = outcome.fair.reason.selected
    if outcome.by_policy:
        lines = [f"{atom} is {outcome_word(selected)} under the policy."]
    else:
        budget = f", with a budget of {options.budget}" if options.budget else ""
        lines = [f"{atom} is {outcome_word(selected)}. {outcome.selected:,} of {outcome.of:,} are{budget}."]
    peers = f" in {' & '.join(outcome.groups)}" if outcome.groups else ""
    is_changed = outcome.plain is not None and outcome.plain.reason.selected != selected
    settled = _standing_lines("What settled it", outcome.fair, Voice("the score", peers, options.seed), is_changed)
    if outcome.fitted_in:
        return [*lines, *settled, FITTED_IN]
    if outcome.plain is None:
        return lines + settled
    instead = "by one cut-off for all" if outcome.by_policy else "at the same total"
    would = "would" if outcome.plain.reason.selected else "would not"
    change = "fairness changed the outcome" if is_changed else "the outcome is the same"
    lines.append(f"Without fairness, {instead}, it {would} be selected, so {change}.")
    return lines + settled + _standing_lines("Without fairness", outcome.plain, Voice("the score", "", options.seed))


def _standing_lines(lead: str, standing: AnalystsReason, voice: Voice, changed_by_fairness: bool = False) -> list[str]:
    """The reason, and the scores, counts and rule behind it, which may be other people's."""
    reason = standing.reason
    lines = reason_lines(lead, reason, voice, changed_by_fairness)
    if standing.rival_score is not None:
        assert reason.score is not None
        _, rival_score = told_apart(reason.score, standing.rival_score)
        lines.append(f"  The nearest of those scores is {rival_score}.")
    if standing.tied:
        lines.append(f"  The draw selected {standing.places:,} of the {standing.tied:,} in that tie.")
    if standing.rule:
        line, text = standing.rule
        lines.append(f"  line {line}: {text}")
    return lines
