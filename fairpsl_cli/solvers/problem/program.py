"""The one numeric form: sparse rows `a·x + c` over the targets, in blocks that each belong to one rule."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
from scipy.sparse import csr_array

from fairpsl_cli.core import limits, tolerances
from fairpsl_cli.core.arrays import Floats, Ints, Mask, dot
from fairpsl_cli.core.journal import Journal
from fairpsl_cli.evidence.joins import Bindings, lookup
from fairpsl_cli.solvers.problem.remote import Remote
from fairpsl_cli.solvers.problem.sparse import rows_of, stacked, times, with_data


def normalised(matrix: csr_array, constant: Floats) -> tuple[csr_array, Floats, Floats]:
    """The rows with their largest coefficient from 1 to 2, and what each was divided by.

    No tolerance then depends on how a hard rule was scaled. Dividing by a power of two changes no digit.
    """
    ones = np.broadcast_to(1.0, len(constant))
    if matrix.dtype == np.int8 and np.abs(matrix.data).max(initial=0) <= 1:
        return matrix, constant, ones
    lengths = np.diff(matrix.indptr)
    # A row with no entry is scaled by its constant.
    largest = np.abs(constant)
    largest[lengths > 0] = np.maximum.reduceat(np.abs(matrix.data), matrix.indptr[:-1][lengths > 0])
    scale = _power_of_two_up_to(np.where(largest > 0, largest, 1))
    if (scale == 1).all():
        return matrix, constant, ones
    return with_data(matrix, matrix.data / np.repeat(scale, lengths)), constant / scale, scale


def _power_of_two_up_to(numbers: Floats) -> Floats:
    _, exponents = np.frexp(numbers)
    return np.ldexp(1.0, exponents - 1)


@dataclass(frozen=True)
class Block:
    """Ground rules that hold where `a·x + c` is at most 0, or is 0 for an equality. Hard ones have no weight.

    Logical rules have coefficients of one byte. Only a lazy rule's blocks have `bindings`, which tell its rows apart.
    If the rule's weight has an atom, `strengths` has that atom's value for each row, which is above 0.
    """

    rule: int
    weight: float | None
    squared: bool
    equality: bool
    matrix: csr_array
    constant: Floats
    bindings: Bindings | None = None
    strengths: Floats | None = None

    @staticmethod
    def joined(parts: Sequence["Block"]) -> "Block":
        """Several blocks of one rule as one."""
        first = parts[0]
        matrix = stacked([part.matrix for part in parts], 0)
        constant = np.concatenate([part.constant for part in parts])
        bindings = None
        if first.bindings is not None:
            ids = [part.bindings.ids for part in parts if part.bindings is not None]
            bindings = Bindings(first.bindings.names, np.hstack(ids))
        strengths = None
        if first.strengths is not None:
            strengths = np.concatenate([part.strengths for part in parts if part.strengths is not None])
        return replace(first, matrix=matrix, constant=constant, bindings=bindings, strengths=strengths)

    def __len__(self) -> int:
        return len(self.constant)

    def take(self, rows: Mask) -> "Block":
        bindings = None if self.bindings is None else self.bindings.take(rows)
        strengths = None if self.strengths is None else self.strengths[rows]
        matrix = rows_of(self.matrix, rows)
        return replace(self, matrix=matrix, constant=self.constant[rows], bindings=bindings, strengths=strengths)

    @property
    def weights(self) -> Floats:
        """The weight of each ground rule, which is 0 if it is hard. Without strengths, they take no memory."""
        weight = self.weight or 0.0
        if self.strengths is None:
            return np.broadcast_to(float(weight), len(self))
        return weight * np.maximum(self.strengths, tolerances.LEAST_STRENGTH)

    def penalty(self, distances: Floats) -> float:
        """Σ strength · distance^p, which the rule's own weight turns into a cost."""
        scaled = distances if self.strengths is None else self.strengths * distances
        return dot(scaled, distances) if self.squared else float(scaled.sum())

    def distances(self, values: Floats) -> Floats:
        """How far each ground rule is from holding at these values."""
        residual = times(self.matrix, values)
        residual += self.constant
        return np.abs(residual, out=residual) if self.equality else np.maximum(residual, 0, out=residual)


@dataclass(frozen=True)
class Assessment:
    """How some values fare. For each rule, `violated` counts its broken ground rules.

    A rule's `penalty` is Σ strength · distance^p, and so is taken before the number in its weight. `max_violation` is
    the greatest distance of a hard ground rule.
    """

    objective: float
    max_violation: float
    hard_rules_hold: bool
    violated: list[int]
    penalty: Floats


class Lazy(Protocol):
    """A rule whose ground rules are found on demand. Their `count` is an estimate unless it is `exact`."""

    @property
    def number(self) -> int: ...
    @property
    def count(self) -> int: ...
    @property
    def exact(self) -> bool: ...

    def touched(self, journal: Journal) -> Mask:
        """The targets in the rule's groundings."""

    def near(self, values: Floats, floor: float, journal: Journal) -> Block:
        """The ground rules whose distance at these values is above the floor, with their bindings."""


class RemoteRules(Protocol):
    """Weighted rules whose ground rules workers hold. `counts` has the number of each rule's."""

    @property
    def counts(self) -> dict[int, int]: ...

    def assess(self, values: Floats) -> list[Assessment]:
        """How the values fare under each worker's ground rules."""

    def mark_touched(self, touched: Mask) -> None:
        """Marks the targets that are in any of the ground rules."""

    def presolved(self, variable_of: Ints) -> tuple[Remote, float, Floats | None]:
        """The ground rules as rows over the merged variables, and the smallest weight among them.

        If any has a strength, the last result has each variable's strongest force, as `faint.py` finds it.
        """


@dataclass(frozen=True)
class Searched:
    """What a search found: `broken` has every ground rule that the `values` break and the `program` does not hold."""

    program: "Program"
    values: Floats
    broken: tuple[Block, ...]

    def answers(self, program: "Program", values: Floats) -> bool:
        has_the_same_rules = program.blocks is self.program.blocks and program.lazy is self.program.lazy
        return has_the_same_rules and np.array_equal(values, self.values)


@dataclass(frozen=True)
class Program:
    """A grounded model over `size` targets.

    The `blocks` are the rows held here, and those of the `lazy` rules come last. Each lazy rule is paired with its
    weight. `most_held` is the limit on the rows held here. What was last `searched` need not be sought again.
    """

    size: int
    rule_count: int
    blocks: tuple[Block, ...]
    lazy: tuple[tuple[Lazy, float | None], ...] = ()
    remote: RemoteRules | None = None
    most_held: int = limits.HELD_RULES
    searched: Searched | None = None

    @property
    def ground_rules(self) -> int:
        return sum(self.groundings)

    @property
    def held_rules(self) -> int:
        """How many ground rules are held, here or by workers."""
        return sum(map(len, self.blocks)) + sum(self.remote_counts.values())

    @property
    def remote_counts(self) -> dict[int, int]:
        """The number of ground rules of each rule that the workers hold."""
        return self.remote.counts if self.remote else {}

    @property
    def groundings(self) -> list[int]:
        """The number of each rule's ground rules, held or not."""
        counts = [0] * self.rule_count
        for block in self.blocks:
            counts[block.rule] += len(block)
        for rule, _ in self.lazy:
            counts[rule.number] = rule.count
        for number, count in self.remote_counts.items():
            counts[number] = count
        return counts

    def reweighted(self, weights: Sequence[float | None]) -> "Program":
        blocks = tuple(replace(block, weight=weights[block.rule]) for block in self.blocks)
        return replace(self, blocks=blocks, lazy=tuple((rule, weights[rule.number]) for rule, _ in self.lazy))

    def not_held(self, values: Floats, floor: float, journal: Journal) -> list[Block]:
        """The ground rules whose distance at these values is above the floor, and that are not held."""
        blocks = []
        for rule, weight in self.lazy:
            near = replace(rule.near(values, floor, journal), weight=weight)
            assert near.bindings is not None
            of_rule = [block for block in self.blocks if block.rule == rule.number]
            held_ids = [block.bindings.ids for block in of_rule if block.bindings is not None]
            if held_ids:
                near = near.take(lookup(near.bindings.ids, np.hstack(held_ids)) < 0)
            if len(near):
                blocks.append(near)
        return blocks

    @property
    def hard_part(self) -> "Program":
        """The program without those of its lazy rules that have a weight."""
        return replace(self, lazy=tuple((rule, weight) for rule, weight in self.lazy if weight is None))

    def holding(self, more: Sequence[Block]) -> "Program":
        return replace(self, blocks=(*self.blocks, *more))

    def assess(self, values: Floats, exact: Mask | None = None, journal: Journal | None = None) -> Assessment:
        """How the values fare under every ground rule, held or not."""
        if self.searched and self.searched.answers(self, values):
            broken: Sequence[Block] = self.searched.broken
        else:
            broken = self.not_held(values, 0.0, journal or Journal())
        return self.holding(broken).assess_held(values, exact)

    def assess_held(self, values: Floats, exact: Mask | None = None) -> Assessment:
        """How the values fare under the ground rules that are held.

        A hard rule is allowed the rounding of each of its values, except the `exact` ones, such as decisions.
        """
        is_rounded = np.ones(self.size, dtype=bool) if exact is None else ~exact
        allowance = np.where(is_rounded, tolerances.HARD_RULE, 0.0) + tolerances.ROW_ROUNDING
        objective = 0.0
        max_violation = 0.0
        hard_rules_hold = True
        violated = [0] * self.rule_count
        penalty = np.zeros(self.rule_count)
        for block in self.blocks:
            distance = block.distances(values)
            if block.weight is None:
                # Written so that a NaN counts as broken.
                broken = ~(distance <= times(block.matrix, allowance, magnitudes=True))
                max_violation = max(max_violation, float(distance.max(initial=0)))
                if broken.any():
                    hard_rules_hold = False
            else:
                # Rounding each value can move a satisfied rule by this much.
                broken = distance > tolerances.HARD_RULE * np.diff(block.matrix.indptr)
                total = block.penalty(distance)
                penalty[block.rule] += total
                objective += block.weight * total
            violated[block.rule] += int(np.count_nonzero(broken))
        shares = self.remote.assess(values) if self.remote else []
        for share in shares:
            objective += share.objective
            for rule, count in enumerate(share.violated):
                violated[rule] += count
                penalty[rule] += share.penalty[rule]
        return Assessment(objective, max_violation, hard_rules_hold, violated, penalty)


@dataclass(frozen=True)
class Constraints:
    """Further inequalities `a·x + c <= 0`. Columns past the program's own are helper variables in [0, 1]."""

    matrix: csr_array
    constant: Floats

    def __len__(self) -> int:
        return len(self.constant)

    @staticmethod
    def none(size: int) -> "Constraints":
        return Constraints(csr_array((0, size)), np.empty(0))
