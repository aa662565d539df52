"""A notice of one decision, for the person whom it is about."""

from dataclasses import dataclass

from fairpsl_cli.core.journal import Journal
from fairpsl_cli.explain.disclosure import Disclosure, disclose
from fairpsl_cli.explain.outcome import Outcome, Reason
from fairpsl_cli.inference.sequence import Answers
from fairpsl_cli.language.printing import quoted
from fairpsl_cli.sources.study import Study


@dataclass(frozen=True)
class Notice:
    """All that a notice is worded from. It has no rule, path, name of a group, or score of anybody else.

    `selected_without_fairness` is None if no fairness requirement bears on the decision.
    """

    shown: Disclosure
    reason: Reason
    unadjusted_score: float
    selected_without_fairness: bool | None
    is_grouped: bool
    is_adverse: bool
    by_policy: bool
    seed: int


def draw_up_notice(column: int, study: Study, answers: Answers, outcome: Outcome, journal: Journal) -> Notice:
    shown = disclose(study, column, answers.fair.values)
    if None in shown.decision.arguments:
        journal.note(
            f"this notice is for {quoted(shown.person)}; the decision's other arguments may be people, so they are "
            "left out, with the facts that have them",
            remedy="where you send it, say which decision it is about",
        )
    reason = outcome.fair.reason
    without = outcome.plain.reason if outcome.plain else reason
    fairness_bears = bool(outcome.groups) or without.selected != reason.selected or without.score != reason.score
    return Notice(
        shown,
        reason,
        without.score,
        without.selected if fairness_bears else None,
        bool(outcome.groups),
        study.is_adverse(shown.decision.predicate),
        outcome.by_policy,
        outcome.options.seed,
    )
