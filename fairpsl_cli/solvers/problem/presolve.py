"""Presolve, shared by all backends. It keeps the way back from each variable to its atoms and each row to its rule.

- Variables that hard rules make equal become one.
- A hard row with one unknown becomes a bound.
- A weighted row with one unknown is folded into that variable's own cost.
- Equal rows become one, with their weights added.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from fairpsl_cli.core import tolerances
from fairpsl_cli.core.arrays import Floats, Ints
from fairpsl_cli.core.threads import at_once
from fairpsl_cli.solvers.problem.equal_rows import DistinctRows, Origin, merge_equal_rows
from fairpsl_cli.solvers.problem.faint import faintest_weight, has_strengths, strongest_forces
from fairpsl_cli.solvers.problem.folding import Hinges, fold
from fairpsl_cli.solvers.problem.form import EQUALITY, LINEAR, ROWS_FOR_THREADS, SQUARED, Infeasible, StandardForm
from fairpsl_cli.solvers.problem.pieces import Pieces
from fairpsl_cli.solvers.problem.program import Block, Constraints, Program
from fairpsl_cli.solvers.problem.sides import Side, merging_matrix, sides_of
from fairpsl_cli.solvers.problem.sparse import pair_rows, roots


@dataclass(frozen=True)
class Presolved:
    """A program and its `form`. `variable_of` has the form's variable for each of the program's targets."""

    program: Program
    form: StandardForm
    variable_of: Ints

    @cached_property
    def origins(self) -> list[Origin]:
        """The form's row for each ground rule that has one.

        These are found again on demand: only an explanation needs them, and they take five bytes a ground rule.
        """
        blocks = dict(enumerate(self.program.blocks))
        at_first = {number: block for number, block in blocks.items() if block.bindings is None}
        # As in `presolve`, which folds the rows with one variable, and then as in `holding`, which keeps them.
        batches = [(at_first, 2)]
        batches += [({number: blocks[number]}, 1) for number in range(len(at_first), len(blocks))]
        origins = []
        rows_before = 0
        for batch, shortest in batches:
            sides = list(sides_of(batch, self.variable_of, self.form.size))
            rows, of_batch = merge_equal_rows(sides, [side.lengths >= shortest for side in sides], self.form.size)
            origins += [replace(origin, rows=origin.rows + rows_before) for origin in of_batch]
            rows_before += len(rows.constant)
        assert rows_before == len(self.form.constant)
        return origins

    def holding(self, more: Sequence[Block]) -> "Presolved":
        """The problem with further ground rules as its last rows. Nothing else changes, so any point stays a start."""
        form = self.form
        for number, block in enumerate(more, start=len(self.program.blocks)):
            sides = list(sides_of({number: block}, self.variable_of, form.size))
            kept = [side.lengths > 0 for side in sides]
            fixed_cost = sum(side.fixed_cost(~mask) for side, mask in zip(sides, kept, strict=True))
            rows, _ = merge_equal_rows(sides, kept, form.size)
            form = replace(
                form,
                blocks=(*form.blocks, *rows.blocks),
                constant=np.append(form.constant, rows.constant),
                kind=np.append(form.kind, rows.kind),
                weight=np.append(form.weight, rows.weight),
                force_unit=min(form.force_unit, _smallest_force(sides)),
                offset=form.offset + fixed_cost,
            )
            if form.lightest is not None:
                form = replace(form, lightest=np.minimum(form.lightest, _lightest_forces(sides, form.size)))
        program = self.program.holding(more)
        if has_strengths(more):
            form = replace(form, faintest=min(form.faintest, faintest_weight(more)))
            form = _noticing_faint_rows(form, strongest_forces(program.blocks, self.variable_of, form.size))
        return Presolved(program, form, self.variable_of)

    def with_constraints(self, constraints: Constraints) -> StandardForm:
        """The form with the constraints as its last rows, and their helpers as its last variables."""
        if not len(constraints):
            return self.form
        helpers = constraints.matrix.shape[1] - self.program.size
        variable_of = np.concatenate([self.variable_of, self.form.size + np.arange(helpers)])
        matrix = constraints.matrix @ merging_matrix(variable_of, self.form.size + helpers)
        return self.form.constrained(matrix, constraints.constant)


def presolve(whole: Program) -> Presolved:
    """The program in standard form. Raises `Infeasible` if the hard rules plainly cannot hold.

    The blocks of lazy rules take no part in presolve, and are appended as they are.
    """
    program = replace(whole, blocks=tuple(block for block in whole.blocks if block.bindings is None))
    variable_of = _equal_variables(program)
    multiplicity = np.bincount(variable_of).astype(np.float64)
    size = len(multiplicity)
    sides = list(sides_of(dict(enumerate(program.blocks)), variable_of, size))
    lightest = _lightest_forces(sides, size)
    folded, rows = at_once(
        lambda: _fold_short_rows(sides, size),
        lambda: _distinct_long_rows(sides, size),
        parallel=sum(len(side.constant) for side in sides) >= ROWS_FOR_THREADS,
    )
    pieces, offset = folded

    remote = None
    force_unit = _smallest_force(sides)
    remote_strongest = None
    if whole.remote:
        remote, remote_force_unit, remote_strongest = whole.remote.presolved(variable_of)
        force_unit = min(remote_force_unit, force_unit)
    form = StandardForm(
        pieces,
        rows.blocks,
        rows.constant,
        rows.kind,
        rows.weight,
        multiplicity,
        force_unit=force_unit if force_unit < np.inf else 1.0,
        offset=offset,
        lightest=lightest,
        remote=remote,
        faintest=faintest_weight(program.blocks),
    )
    if has_strengths(program.blocks) or remote_strongest is not None:
        strongest = strongest_forces(program.blocks, variable_of, size)
        if remote_strongest is not None:
            strongest = np.maximum(strongest, remote_strongest)
            # The workers' strengths are not at hand, so they are taken to be as faint as any that is noticed.
            faintest = force_unit * tolerances.NOTICED_STRENGTH / tolerances.FAINT
            form = replace(form, faintest=min(form.faintest, faintest))
        form = _noticing_faint_rows(form, strongest)
    return Presolved(program, form, variable_of).holding(whole.blocks[len(program.blocks) :])


def as_rows(blocks: Sequence[Block], variable_of: Ints, size: int) -> StandardForm:
    """Weighted ground rules as rows alone. Their variables' own costs are kept elsewhere, so nothing is folded."""
    sides = list(sides_of(dict(enumerate(blocks)), variable_of, size))
    rows, _ = merge_equal_rows(sides, [side.lengths > 0 for side in sides], size)
    return StandardForm(
        Pieces.free(np.empty(0), np.empty(0)),
        rows.blocks,
        rows.constant,
        rows.kind,
        rows.weight,
        multiplicity=np.broadcast_to(0.0, size),
        force_unit=_smallest_force(sides),
    )


def _distinct_long_rows(sides: list[Side], size: int) -> DistinctRows:
    """The rows with several variables. Their origins are large, and are found again on demand."""
    rows, _ = merge_equal_rows(sides, [side.lengths > 1 for side in sides], size)
    return rows


def _fold_short_rows(sides: list[Side], size: int) -> tuple[Pieces, float]:
    """Each variable's bounds and own cost, from the rows with one variable, and the cost of the rows with none."""
    lower = np.zeros(size)
    upper = np.ones(size)
    offset = 0.0
    hinges = []
    for side in sides:
        lengths = side.lengths
        offset += side.fixed_cost(lengths == 0)
        single = np.flatnonzero(lengths == 1)
        if not len(single):
            continue
        entry = side.matrix.indptr[single]
        variable = side.matrix.indices[entry]
        coefficient = side.matrix.data[entry]
        constant = side.constant[single]
        if side.kind in (LINEAR, SQUARED):
            hinges.append(
                Hinges(variable, coefficient, constant, side.weights_of(single), squared=side.kind == SQUARED)
            )
            continue
        bound = -(constant / coefficient)
        from_above = (coefficient > 0) | (side.kind == EQUALITY)
        from_below = (coefficient < 0) | (side.kind == EQUALITY)
        np.minimum.at(upper, variable[from_above], bound[from_above])
        np.maximum.at(lower, variable[from_below], bound[from_below])
    if (lower > upper + tolerances.FEASIBLE).any():
        raise Infeasible
    # Bounds that cross by no more than the tolerance meet.
    lower = np.minimum(lower, 1)
    return fold(hinges, lower, np.maximum(upper, lower)), offset


def _smallest_force(sides: list[Side]) -> float:
    """The smallest force of a weighted side, which is infinite if there is none."""
    return min((side.force for side in sides if side.weight), default=np.inf)


def _lightest_forces(sides: list[Side], size: int) -> Floats:
    """The smallest force of a weighted side on each variable, which is infinite if there is none."""
    lightest = np.full(size, np.inf)
    weighted = [side for side in sides if side.weight]
    for side in sorted(weighted, key=lambda side: side.force, reverse=True):
        lightest[side.matrix.indices] = side.force
    return lightest


def _noticing_faint_rows(form: StandardForm, strongest: Floats) -> StandardForm:
    """The form with a unit that is nowhere above a variable's `strongest` force, which is 0 if it has none."""
    assert form.lightest is not None
    limits = np.where(strongest > 0, strongest, np.inf)
    force_unit = float(limits.min(initial=form.force_unit))
    return replace(form, force_unit=force_unit, lightest=np.minimum(form.lightest, limits))


def _equal_variables(program: Program) -> Ints:
    """Each target's variable. Targets on a cycle of hard `x <= y` rows share one."""
    hard = [block for block in program.blocks if block.weight is None]
    edges = [pairs for block in hard for pairs in _orderings(block) if pairs.size]
    if not edges:
        return np.arange(program.size, dtype=np.int32)
    leader = _first_on_a_cycle(np.concatenate(edges, axis=1), program.size)
    # The variables are numbered in the order of their first targets.
    is_leader = leader == np.arange(program.size)
    return (np.cumsum(is_leader, dtype=np.int32) - 1)[leader]


def _first_on_a_cycle(edges: Ints, size: int) -> Ints:
    """For each of `size` nodes, the first of those that it reaches and that reach it."""
    below, above = edges.astype(np.int64)
    if np.array_equal(np.sort(below * size + above), np.sort(above * size + below)):
        # Every edge goes both ways, as those of equalities do. That case is common, and spares a slow import.
        return roots([pair_rows(below, above, size)], np.ones(len(below), bool), np.ones(size, bool))
    from scipy.sparse.csgraph import connected_components

    graph = csr_array((np.ones(len(below)), (below, above)), shape=(size, size))
    count, component = connected_components(graph, connection="strong")
    first_of_component = np.full(count, size)
    np.minimum.at(first_of_component, component, np.arange(size))
    return first_of_component[component]


def _orderings(block: Block) -> Iterator[Ints]:
    """The block's rows that say `x <= y`, as arrays with every x in their first row, and every y in their second."""
    matrix = block.matrix
    has_two_entries = np.diff(matrix.indptr) == 2
    first = matrix.indptr[:-1][has_two_entries & (block.constant == 0)]
    first = first[matrix.data[first] == -matrix.data[first + 1]]
    first_is_negative = matrix.data[first] < 0
    positive = np.where(first_is_negative, first + 1, first)
    negative = np.where(first_is_negative, first, first + 1)
    pairs = matrix.indices[np.array([positive, negative])]
    yield pairs
    if block.equality:
        yield pairs[::-1]
