"""One person's outcome in words: for the analyst, and as a notice for the person."""

from fairpsl_cli.explain.explaining import Explained
from fairpsl_cli.explain.outcome import Cause, Outcome, Standing
from fairpsl_cli.render.numbers import fixed

ADVERSE = "To be selected is the adverse outcome here."


def _word(standing: Standing) -> str:
    return "selected" if standing.selected else "not selected"


def _scores(standing: Standing) -> tuple[str, str]:
    """With the decimals that it takes to tell them apart."""
    score, cutoff = standing.score, standing.score if standing.cutoff is None else standing.cutoff
    decimals = next((count for count in range(3, 8) if round(score, count) != round(cutoff, count)), 3)
    return fixed(score, decimals) + " once adjusted for fairness" * standing.adjusted, fixed(cutoff, decimals)


def _reason(standing: Standing, among: str, seed: int, by_policy: bool = False) -> str:
    score, cutoff = _scores(standing)
    match standing.cause:
        case Cause.SCORE if standing.cutoff is None:
            return f"nobody {among} is selected, whatever the score; this one is {score}"
        case Cause.SCORE:
            return f"the score, {score}, {'reaches' if standing.selected else 'is below'} the cut-off {among}, {cutoff}"
        case Cause.LOTTERY if by_policy:
            return (
                f"a lottery (seed {seed}), which selects {standing.chance:.1%} of those {among} with a score of {score}"
            )
        case Cause.LOTTERY:
            places = round(standing.chance * standing.tied)
            tied = f"the {standing.tied:,} {among} who share the score {score}"
            return f"a lottery (seed {seed}), which selected {places:,} of {tied}"
        case Cause.EARLIER_SCORE:
            return f"the score, {score}, equals the cut-off {among}, and equal scores go by the score without fairness"
        case Cause.HARD_RULE:
            return f"a hard rule that {'requires' if standing.selected else 'rules out'} this selection"
        case Cause.WEIGHT:
            return f"the score, {score}, and how much this person counts in the rate: there is no one cut-off {among}"
        case Cause.OTHERS:
            others = (
                "some who score higher were passed over"
                if standing.selected
                else "some who score no higher were selected"
            )
            return (
                f"the fit of all the decisions to the hard rules, and not the score, {score}, alone: {among}, {others}"
            )


def outcome_lines(atom: str, outcome: Outcome) -> list[str]:
    fair, plain, options = outcome.fair, outcome.plain, outcome.options
    among = f"in {' & '.join(outcome.groups)}" if outcome.groups else "overall"
    total = (
        f"{outcome.selected:,} of {outcome.of:,} are{f', with a budget of {options.budget}' if options.budget else ''}."
    )
    lines = [f"{atom} is {_word(fair)}{' by the policy.' if outcome.by_policy else f'. {total}'}"]
    if plain:
        change = "so fairness changed the outcome" if plain.selected != fair.selected else "so the outcome is the same"
        lines.append(f"Without fairness it would {'' if plain.selected else 'not '}be selected, {change}.")
    for lead, standing, reason in (
        ("What settled it", fair, _reason(fair, among, options.seed, outcome.by_policy)),
        ("Without fairness", plain, plain and _reason(plain, "overall", options.seed, outcome.by_policy)),
    ):
        if standing:
            lines.append(f"{lead}: {reason}.")
            lines += [f"  line {standing.rule[0]}: {standing.rule[1]}"] if standing.rule else []
    return lines


def notice_lines(found: Explained) -> list[str]:
    """It has no constant but the person's own, no rule and no path, any of which could name someone else."""
    outcome, (facts, others) = found.outcome, found.grounds
    assert outcome
    fair, plain = outcome.fair, outcome.plain
    reason = _reason(fair, "in your group" if outcome.groups else "overall", outcome.options.seed, outcome.by_policy)
    lines = [f"Notice of the decision on {found.fact.atom}", "", f"You were {_word(fair)}.", *[ADVERSE] * found.adverse]
    lines.append(
        f"What settled it: {reason.replace('the score,', 'your score,').replace('this person counts', 'you count')}."
    )
    if plain and outcome.groups:
        change = (
            f"would {'' if plain.selected else 'not '}have been selected"
            if plain.selected != fair.selected
            else "would have had the same outcome"
        )
        lines.append(f"A fairness requirement limits how far the groups' outcomes may differ. Without it you {change}.")
    lines += ["", "Scores run from 0 to 1, and are computed by rules."]
    if facts:
        lines.append("The rules read these facts about you, each from 0 (false or lowest) to 1 (true or highest):")
        lines += [
            f"  {fact.atom}: {'not on record' if fact.value is None else f'{fact.value:g}'}"
            + ", an estimate" * (fact.value is not None and not fact.origin)
            for fact in facts
        ]
    if others:
        lines.append(
            f"They {'also ' * bool(facts)}read records that may name others, not shown here: {', '.join(others)}."
        )
    return lines
