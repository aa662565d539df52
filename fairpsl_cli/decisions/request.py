"""What is to be decided, how many to select, and the form of the answer."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

from fairpsl_cli.core.arrays import Floats
from fairpsl_cli.core.errors import InputError
from fairpsl_cli.core.options import DecisionOptions
from fairpsl_cli.evidence.store import Evidence, Relation
from fairpsl_cli.fairness.patterns import Pattern


@dataclass(frozen=True)
class Decisions:
    """`values` has a 0 or a 1 for each target of the `relations`, and NaN for the other targets."""

    relations: list[Relation]
    values: Floats
    settled_by_lottery: int
    seed: int

    def selected(self, relation: Relation) -> int:
        return int(self.values[relation.column[relation.targets]].sum())


def decision_relations(
    patterns: Sequence[Pattern], evidence: Evidence, shown: list[Relation], options: DecisionOptions
) -> list[Relation]:
    """The patterns' decision predicates, or with no spec the one predicate that is written."""
    relations = [evidence.relations[key] for key in sorted({pattern.decision.predicate for pattern in patterns})]
    if not relations and len(shown) > 1:
        raise InputError("--decide needs to know the decision", remedy="give a spec, or name it with --predicate")
    for relation in relations or shown:
        if options.budget:
            budget_range(options.budget, relation)
    return relations or shown


def budget_range(budget: str, relation: Relation) -> tuple[int, int]:
    """The least and the most, from a count, a share that is rounded down, or a range of either."""
    targets = len(relation.targets)
    ends = [
        math.floor(Fraction(end[:-1]) * targets / 100) if end.endswith("%") else int(end) for end in budget.split(":")
    ]
    if ends[0] > ends[-1]:
        raise InputError(f"--budget {budget} starts above its end")
    if ends[0] > targets:
        raise InputError(f"--budget {budget} is more than the {targets:,} targets of {relation.name}")
    return ends[0], min(ends[-1], targets)
