"""What settled one person's yes or no."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import TYPE_CHECKING, Any

import numpy as np

from fairpsl_cli.core import tolerances
from fairpsl_cli.core.arrays import Floats, Ints
from fairpsl_cli.core.journal import Journal
from fairpsl_cli.core.options import DecisionOptions
from fairpsl_cli.decisions.request import Decisions
from fairpsl_cli.decisions.units import find_units
from fairpsl_cli.grounding.provenance import Provenance
from fairpsl_cli.inference.instance import Instance
from fairpsl_cli.inference.sequence import Answers
from fairpsl_cli.policies.rule import Steps, cells_of
from fairpsl_cli.solvers.program import Program

if TYPE_CHECKING:
    from fairpsl_cli.policies.applying import Applied


class Cause(Enum):
    SCORE = auto()
    # Fairness made the scores equal, so those without it came next.
    EARLIER_SCORE = auto()
    LOTTERY = auto()
    HARD_RULE = auto()
    # A window counts people unequally, so a group has no one cut-off.
    WEIGHT = auto()
    # Hard rules on other people, or a search that stopped short, upset the order of the scores.
    OTHERS = auto()


@dataclass(frozen=True)
class Standing:
    """A person among their peers, under one way of deciding. `cutoff` is the lowest score selected among those."""

    selected: bool
    score: float
    cause: Cause
    cutoff: float | None
    # The chance in the lottery, and how many were in it.
    chance: float = 0.0
    tied: int = 0
    # The line and the text of a hard ground rule.
    rule: tuple[int, str] | None = None
    # Whether the score and the cut-off are those with fairness.
    adjusted: bool = False


@dataclass(frozen=True)
class Outcome:
    """Peers are those in the same `groups`. Without fairness, everyone is a peer."""

    fair: Standing
    plain: Standing | None
    groups: tuple[str, ...]
    selected: int
    of: int
    options: DecisionOptions
    by_policy: bool = False


def decided_outcome(
    column: int, answers: Answers, decisions: Decisions, plain: Decisions, options: DecisionOptions
) -> Outcome:
    instance = answers.instance
    assert answers.baseline
    relation, row = instance.study.evidence.target_at(column)
    windowed = [
        census
        for census in instance.censuses
        if census.pattern.windows and census.pattern.decision.predicate == relation.name.lower()
    ]
    cell_of, columns = cells_of(windowed, relation)[1], relation.column[relation.targets]
    cell = cell_of[np.searchsorted(columns, column)]
    scores, weighted = (answers.fair.values, answers.baseline.values), any(each.is_weighted for each in windowed)
    fair = _standing(column, columns[cell_of == cell], instance, decisions, scores, weighted)
    without = _standing(column, columns, instance, plain, scores[1:]) if instance.enforces else None
    groups = tuple(
        census.titles[census.place[np.argmax(census.row == row)]] for census in windowed if row in census.row
    )
    return Outcome(fair, without, groups, decisions.selected(relation), len(columns), options)


def policy_outcome(column: int, applied: "Applied") -> Outcome:
    instance, score, policy = applied.answers.instance, applied.answers.fair.values[column], applied.policy
    [relation] = applied.decisions.relations
    person = np.searchsorted(relation.column[relation.targets], column)

    def standing(steps: Steps, decisions: Decisions) -> Standing:
        selected, chance = bool(decisions.values[column]), float(steps.shares_at(score))
        # One who is refused missed the lowest step, and one who is selected for sure reached the highest.
        cutoff = steps.scores[-1 if selected else 0] if steps.scores else None
        if selected == (applied.tickets[person] < chance) and not _is_forced(column, instance, decisions):
            return Standing(selected, score, Cause.LOTTERY if 0 < chance < 1 else Cause.SCORE, cutoff, chance)
        rule = _broken_rule(column, [column], instance, decisions)
        return Standing(selected, score, Cause.HARD_RULE if rule else Cause.OTHERS, cutoff, rule=rule)

    cell, options = applied.cells[applied.cell_of[person]], DecisionOptions(policy.budget, policy.seed)
    fair, plain = standing(policy.steps_of(cell), applied.decisions), standing(policy.plain, applied.plain)
    return Outcome(fair, plain, cell, applied.decisions.selected(relation), len(relation.targets), options, True)


def _standing(
    column: int, peers: Ints, instance: Instance, decisions: Decisions, scores: Sequence[Floats], weighted: bool = False
) -> Standing:
    """The score is the cause only if no peer with a score on the far side of it got the other outcome.

    The decisions went by the first `scores`. The last are without fairness, and are cited wherever they tell the same.
    """
    selected, chosen = bool(decisions.values[column]), decisions.values[peers] == 1
    rivals, sign = peers[chosen != selected], 1 if selected else -1

    def by(values: Floats, cause: Cause, **details: Any) -> Standing:
        cutoff = values[peers[chosen]].min() if chosen.any() else None
        return Standing(selected, values[column], cause, cutoff, adjusted=values is not scores[-1], **details)

    if _is_forced(column, instance, decisions):
        return by(scores[-1], Cause.HARD_RULE, rule=_broken_rule(column, [column], instance, decisions))
    if decisions.by_lottery[column]:
        tied = decisions.by_lottery[peers] & np.all([each[peers] == each[column] for each in scores], axis=0)
        return by(scores[-1], Cause.LOTTERY, chance=chosen[tied].mean(), tied=int(tied.sum()))
    nearest = rivals[np.lexsort([sign * each[rivals] for each in reversed(scores)])[-1:]]
    leads = [(sign * (each[column] - each[nearest])).min(initial=1) for each in scores]
    if leads[0] > 0 or (leads[0] == 0 and leads[-1] > 0):
        if (sign * (scores[-1][column] - scores[-1][rivals]) > 0).all():
            return by(scores[-1], Cause.SCORE)
        return by(scores[0], Cause.SCORE if leads[0] > 0 else Cause.EARLIER_SCORE)
    if rule := _broken_rule(column, [column, *nearest], instance, decisions):
        return by(scores[-1], Cause.HARD_RULE, rule=rule)
    return by(scores[0], Cause.WEIGHT if weighted else Cause.OTHERS)


def _is_forced(column: int, instance: Instance, decisions: Decisions) -> bool:
    """Whether hard rules and the evidence leave only one decision."""
    units = find_units(instance.presolved, np.array([column]))
    # Presolve has not made bounds of a lazy rule's rows.
    lazily = _broken_rows(column, [column], instance, decisions) if instance.program.hard_part.lazy else ()
    alone = (np.diff(program.blocks[index].matrix.indptr)[rows] == 1 for program, index, rows in lazily)
    return bool(units.lower[0] == units.upper[0]) or any(each.any() for each in alone)


def _broken_rule(column: int, flipped: list[int], instance: Instance, decisions: Decisions) -> tuple[int, str] | None:
    study = instance.study
    for program, index, rows in _broken_rows(column, flipped, instance, decisions):
        provenance = Provenance(study.rules, study.evidence, study.inputs, program)
        return provenance.rule(index).location.line, provenance.text(index, int(rows[0]))
    return None


def _broken_rows(
    column: int, flipped: list[int], instance: Instance, decisions: Decisions
) -> Iterator[tuple[Program, int, Ints]]:
    """The hard ground rules on the atom that would break if these decisions were reversed, block by block."""
    values = decisions.completed.copy()
    values[flipped] = 1 - values[flipped]
    program = instance.program.holding(instance.program.hard_part.not_held(values, 0.0, Journal()))
    for index, block in enumerate(program.blocks):
        if block.weight is None:
            rows = block.matrix[:, [column]].nonzero()[0]
            residual = block.matrix[rows] @ values + block.constant[rows]
            if (broken := rows[(np.abs(residual) if block.equality else residual) > tolerances.AT_KINK]).size:
                yield program, index, broken
