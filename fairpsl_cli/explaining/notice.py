"""A notice of one decision, for the person whom it is about."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from fairpsl_cli.core import tolerances
from fairpsl_cli.core.journal import Journal
from fairpsl_cli.explaining.disclosure import Disclosure, disclose
from fairpsl_cli.explaining.points import Breakdown, for_a_notice
from fairpsl_cli.explaining.reasons import DecisionReason, PersonsReason
from fairpsl_cli.inference.sequence import Answers
from fairpsl_cli.inference.verification import verify
from fairpsl_cli.language.printing import quoted
from fairpsl_cli.sources.study import Study


@dataclass(frozen=True)
class Notice:
    """All that a notice is worded from. It has no rule, path, name of a group, or score of anybody else.

    `unadjusted_score` is None if fairness did not move the score, and `selected_without_fairness` is None if no
    fairness requirement bears on the decision. The score `is_free` if the solver did not settle it.
    """

    shown: Disclosure
    reason: PersonsReason
    unadjusted_score: float | None
    selected_without_fairness: bool | None
    is_free: bool
    is_grouped: bool
    is_adverse: bool
    by_policy: bool
    has_fairness_fitted_in: bool
    seed: int
    points: Sequence[Breakdown] = ()


def draw_up_notice(
    column: int, study: Study, answers: Answers, why: DecisionReason, points: Sequence[Breakdown], journal: Journal
) -> Notice:
    """The notice for the decision in this column: those parts of `why` and of the evidence that its person may see."""
    shown = disclose(study, column, answers.fair.values)
    if None in shown.decision.arguments:
        journal.note(
            f"this notice is for {quoted(shown.person)}; the decision's other arguments may be people, so they are "
            "left out, with the facts that have them",
            remedy="where you send it, say which decision it is about",
        )
    reason = why.fair.reason
    without = why.plain.reason if why.plain else reason
    is_adjusted = _fairness_moved(column, answers, journal)
    fairness_bears = bool(why.groups) or without.selected != reason.selected or is_adjusted
    assert answers.baseline
    score_by_the_rules = float(answers.baseline.values[column])
    points = [for_a_notice(breakdown, study.evidence, score_by_the_rules) for breakdown in points]
    # The score, less the points that are shown, would tell those that are withheld.
    hides_score = any(breakdown.withheld for breakdown in points)
    if hides_score:
        reason = replace(reason, score=None)
        scored = {breakdown.predicate for breakdown in points}
        records = [
            record for record in shown.for_score.records if not record.estimated and record.predicate not in scored
        ]
        shown = replace(shown, for_score=replace(shown.for_score, records=records))
    return Notice(
        shown=shown,
        reason=reason,
        unadjusted_score=without.score if is_adjusted and not hides_score else None,
        selected_without_fairness=without.selected if fairness_bears else None,
        is_free=answers.fair.optimum.leaves_free(column),
        is_grouped=bool(why.groups),
        is_adverse=study.is_adverse(shown.decision.predicate),
        by_policy=why.by_policy,
        has_fairness_fitted_in=why.fitted_in,
        seed=why.options.seed,
        points=points,
    )


def _fairness_moved(column: int, answers: Answers, journal: Journal) -> bool:
    """Whether fairness changed the score in this column.

    Two solves also differ in their last digits, and among equal optima. So a difference counts only if the scores
    without fairness break the contract.
    """
    assert answers.baseline
    if abs(answers.fair.values[column] - answers.baseline.values[column]) < tolerances.AGREEMENT:
        return False
    _, broken_without_fairness = verify(answers.fair.contract, answers.baseline.values, journal)
    return broken_without_fairness is not None
