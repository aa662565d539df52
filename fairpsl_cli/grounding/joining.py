"""Running a plan: its matches in batches, and the rows that each rule makes of them."""

from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from fairpsl_cli.core import tolerances
from fairpsl_cli.core.arrays import Floats, Ints, Mask
from fairpsl_cli.core.journal import Journal
from fairpsl_cli.evidence.formulas import comparison_kind
from fairpsl_cli.evidence.joins import Bindings
from fairpsl_cli.evidence.kinds import Kind
from fairpsl_cli.evidence.store import Evidence
from fairpsl_cli.grounding.planning import Plan, Step, literals_of
from fairpsl_cli.grounding.scans import Index, Scan, Scans
from fairpsl_cli.kernels import layouts as at
from fairpsl_cli.kernels.loading import address, kernels
from fairpsl_cli.language.syntax import Atom, Comparison, Constant, Literal, Rule, free_variables
from fairpsl_cli.solvers.problem.program import Block

# A batch of matches has room for this many row numbers.
_BATCH_SIZE = 2**19
# The kernel returns after this many visits, so that the time limit is checked.
_EFFORT = 20_000_000
# A slice is expected to visit about this many rows. The slices do not depend on the threads, so neither does the order.
_SLICE_VISITS = 150_000
_MOST_SLICES = 512
_PASSING = {"==": at.EQUAL, "!=": at.LESS | at.GREATER, "%": at.LESS}
_ANY_RESULT = at.LESS | at.EQUAL | at.GREATER


@dataclass(frozen=True)
class Sieve:
    """Only the ground rules whose distance at `values` is above the `floor` are wanted, and at `most` so many."""

    values: Floats
    floor: float
    most: int


@dataclass(frozen=True)
class Pruning:
    """How a join skips matches that a sieve would drop. Both fields have an entry for each step.

    `costs` say how true the step's literal is on each row, or are None if it is false on all. A match is too true to
    be wanted once the costs up to a step add up to that step's entry in `limits`.
    """

    costs: list[Floats | None]
    limits: Floats


@dataclass(frozen=True)
class Span:
    """Every `stride`th of the first step's rows from `start` up to `stop`."""

    start: int
    stop: int
    stride: int = 1


class _Source(NamedTuple):
    """Where a step's rows come from: a `scan`, the slot of each of its variables, and the `order` of their sort."""

    scan: Scan
    slots: list[int]
    order: list[int]


def _twin_of(scan: Scan, slots: list[int], earlier: list[_Source]) -> int:
    """The number of an earlier step with the same variables and the same constants on every row, or -1.

    That is common, as in `Rated(X, Y) & Trusts(X, Y)`, where one predicate lists the atoms of another.
    """
    for number, other in enumerate(earlier):
        if other.slots == slots and np.array_equal(other.scan.ids, scan.ids):
            return number
    return -1


class Join:
    """A plan with its indexes, as the kernel takes it. It holds no state of a run, so threads may share it.

    While the kernel runs, each variable's value is in a slot. So is each constant that a comparison names.
    """

    def __init__(self, plan: Plan, scans: Scans, steps: int | None = None) -> None:
        """With `steps`, the join has only so many of the plan's first steps."""
        self.plan = plan
        self._steps = plan.steps[:steps]
        self._slots: dict[object, int] = {}
        self._constant_in_slot: dict[int, int] = {}
        # For each step: its sorted rows, its variables in the order of that sort, and whether its predicate is open.
        self._indexes: list[Index] = []
        self._names: list[list[str]] = []
        self._is_open = [scans[step.atom].is_open for step in self._steps]
        # The kernel's tables. Addresses are filled in for each run, since a join may be sent to another process.
        self._table = np.zeros((len(self._steps), at.STEP_FIELDS), np.int64)
        self._tests: list[list[int]] = []

        waiting = list(plan.selectors)
        sources: list[_Source] = []
        for step, fields in zip(self._steps, self._table, strict=True):
            self._add_step(step, scans[step.atom], fields, sources)
            fields[at.FIRST_TEST] = len(self._tests)
            ready = [selector for selector in waiting if all(map(self._is_bound, free_variables(selector.operand)))]
            for selector in ready:
                waiting.remove(selector)
                self._add_test(selector, scans.evidence)
            fields[at.END_OF_TESTS] = len(self._tests)

        testing = [number for number in range(2, len(self._steps)) if self._only_tests(number)]
        self._bits = {number: self._indexes[number].bits for number in testing}
        compares_numbers = any(test[at.RANKS] for test in self._tests)
        self._ranks = scans.evidence.constants.numeric_rank.astype(np.int32) if compares_numbers else None

    def _only_tests(self, number: int) -> bool:
        """Whether a step only tests the one variable that the step before binds, and more often than it has rows."""
        previous, fields = self._table[number - 1 : number + 1]
        return bool(
            fields[at.JOINED]
            and fields[at.TWIN] < 0
            and previous[at.WIDTH] - previous[at.BOUND] == 1
            and fields[at.WIDTH] == fields[at.BOUND]
            and self._steps[number - 1].expected > fields[at.LENGTH]
        )

    def _is_bound(self, name: str) -> bool:
        return self.plan.alias(name) in self._slots

    def _slot(self, key: object) -> int:
        """The slot of a variable's name or of a constant, which is made if it is new. Equal variables share one."""
        if isinstance(key, str):
            key = self.plan.alias(key)
        return self._slots.setdefault(key, len(self._slots))

    def _add_step(self, step: Step, scan: Scan, fields: Ints, sources: list[_Source]) -> None:
        """Indexes a step's rows with the bound variables first, binds the others, and fills in the step's `fields`.

        `sources` has those of the earlier steps, and gains this one's.
        """
        names = list(free_variables(step.atom))
        bound = [position for position, name in enumerate(names) if self._is_bound(name)]
        order = bound + [position for position in range(len(names)) if position not in bound]
        slots = [self._slot(name) for name in names]
        equal = [(slots.index(slot), position) for position, slot in enumerate(slots) if slot in slots[:position]]
        twin = _twin_of(scan, slots, sources) if len(bound) == len(names) else -1
        if twin >= 0:
            order = sources[twin].order
        index = scan.index(tuple(order), tuple(equal), searched=bool(bound) and twin < 0)
        sources.append(_Source(scan, slots, order))
        self._indexes.append(index)
        self._names.append([names[position] for position in order])

        fields[at.JOINED] = step.joined
        fields[at.BOUND] = len(bound)
        fields[at.WIDTH] = len(names)
        fields[at.LENGTH] = len(index.value)
        fields[at.TWIN] = twin
        fields[at.LOWEST] = index.lowest
        fields[at.SPAN] = 0 if index.offsets is None else len(index.offsets) - 1
        fields[at.SLOTS : at.SLOTS + len(names)] = [slots[position] for position in order]

    def _add_test(self, selector: Literal, evidence: Evidence) -> None:
        comparison = selector.operand
        assert isinstance(comparison, Comparison)
        kinds = evidence.kinds_of_variables(step.atom for step in self.plan.steps)
        kind = comparison_kind(comparison, kinds)
        slots = []
        for term in comparison.terms:
            if isinstance(term, Constant):
                slot = self._slot((term, kind))
                self._constant_in_slot[slot] = evidence.constants.id_of(term.text, kind)
            else:
                slot = self._slot(term.name)
            slots.append(slot)

        passing = _PASSING[comparison.operator]
        test = [0] * at.TEST_FIELDS
        test[at.PASSING] = _ANY_RESULT ^ passing if selector.negated else passing
        test[at.LEFT], test[at.RIGHT] = slots
        test[at.RANKS] = comparison.operator == "%" and kind is not Kind.TEXT
        self._tests.append(test)

    @property
    def drivers(self) -> int:
        """How many rows the first step has."""
        return len(self._indexes[0].value)

    @property
    def targets(self) -> Ints:
        """The column of each target among the rows of any step, with repeats."""
        return np.concatenate([index.column[index.column >= 0] for index in self._indexes])

    def driving_ids(self, name: str) -> Ints:
        """A variable's value on each row of the first step."""
        return self._indexes[0].ids[self._names[0].index(name)]

    def part(self, drivers: Mask) -> "Join":
        """The join from only some rows of its first step. It is all that a worker needs to ground them."""
        part = copy(self)
        part._indexes = list(self._indexes)
        part._table = self._table.copy()
        # The first step's twins must keep the same rows as it does.
        for number in (0, *np.flatnonzero(self._table[:, at.TWIN] == 0)):
            whole = self._indexes[number]
            ids = np.ascontiguousarray(whole.ids[:, drivers])
            part._indexes[number] = Index(ids, whole.column[drivers], whole.value[drivers], offsets=None, lowest=0)
            part._table[number, at.LENGTH] = part.drivers
            part._table[number, at.SPAN] = 0
        return part

    def slices(self) -> list[Span]:
        """The first step's rows, cut into jobs for threads. There is always at least one."""
        count = int(np.clip(self.plan.cost // _SLICE_VISITS, 1, _MOST_SLICES))
        ends = np.unique(np.linspace(0, self.drivers, count + 1).astype(np.int64)).tolist()
        return [Span(start, stop) for start, stop in pairwise(ends)] or [Span(0, 0)]

    def pruning(self, sieve: Sieve) -> Pruning:
        """What lets the join of a single rule skip the matches that the sieve would drop."""
        [rule] = self.plan.rules.values()
        costs: list[Floats | None] = []
        least_costs = []
        for step, index in zip(self._steps, self._indexes, strict=True):
            truth = np.where(index.column >= 0, sieve.values[index.column], index.value)
            negated = Literal(step.atom, True) in literals_of(rule)
            # A strength adds nothing to the distance, unless its atom is a literal too.
            if step.atom not in rule.operands or (truth == negated).all():
                costs.append(None)
                least_costs.append(0.0)
                continue
            cost = 1 - truth if negated else truth
            costs.append(cost)
            least_costs.append(cost.min() if step.joined else 0.0)
        least_still_to_come = np.sum(least_costs) - np.cumsum(least_costs)
        return Pruning(costs, 1 - sieve.floor + tolerances.ROW_ROUNDING - least_still_to_come)

    def matches(self, span: Span, journal: Journal, pruning: Pruning | None = None) -> Iterator[tuple[Ints, int]]:
        """Batches of matches, each with the number of rows visited so far. A batch is overwritten by the next.

        A match has a row of each step's index, or -1 where an atom was looked up and is not listed.
        """
        count = len(self._steps)
        pruning = pruning or Pruning([None] * count, np.zeros(count))
        steps = self._step_table(pruning)
        tests = np.array(self._tests, np.int64).reshape(-1, at.TEST_FIELDS)
        tests[tests[:, at.RANKS] != 0, at.RANKS] = address(self._ranks)
        values = np.zeros(len(self._slots) + 1, np.int64)
        for slot, constant in self._constant_in_slot.items():
            values[slot] = constant
        state = self._first_state(span)
        cost_before = np.zeros(count)
        batch = np.empty((_BATCH_SIZE // count, count), np.int32)
        join = kernels("joins", journal)["join"]
        while state[at.DEPTH] >= 0:
            journal.time_left()
            made = join(
                steps=steps,
                step_count=count,
                tests=tests,
                cost_limits=pruning.limits,
                stride=span.stride,
                values=values,
                state=state,
                cost_before=cost_before,
                matches=batch,
                room=len(batch),
                effort=_EFFORT,
            )
            yield batch[:made], int(state[at.VISITS])

    def _step_table(self, pruning: Pruning) -> Ints:
        """The table of steps, with the addresses that its arrays have in this process."""
        table = self._table.copy()
        table[:, at.COSTS] = [address(costs) for costs in pruning.costs]
        table[:, at.IDS] = [address(index.ids) for index in self._indexes]
        table[:, at.OFFSETS] = [address(index.offsets) for index in self._indexes]
        for number, bits in self._bits.items():
            table[number, at.BITS] = address(bits)
            table[number, at.MASK] = 8 * len(bits) - 1
        return table

    def _first_state(self, span: Span) -> Ints:
        state = np.zeros(at.CURSORS + at.CURSOR_FIELDS * len(self._steps), np.int64)
        state[at.CURSORS + at.PARENT] = -1
        if self.drivers or self._steps[0].joined:
            state[at.CURSORS + at.NEXT_ROW] = span.start
            state[at.CURSORS + at.END_ROW] = span.stop
        else:
            # An atom that is looked up in vain still matches once.
            state[at.CURSORS + at.NEXT_ROW] = -1
        return state

    def rows(self, number: int, matches: Ints, size: int, sieve: Sieve | None) -> tuple[Block, np.ndarray]:
        """The block over `size` targets that the rule with this number makes of some matches, and each one's status."""
        atom = self.plan.rules[number].strength
        if atom is None:
            return self._clause_rows(number, matches, size, sieve)
        strengths = self._observed(atom, matches)
        has_strength = strengths > 0
        block, their_status = self._clause_rows(number, matches[has_strength], size, sieve)
        status = np.full(len(matches), at.NO_GROUNDING, np.int8)
        status[has_strength] = their_status
        return replace(block, strengths=strengths[status == at.NEAR]), status

    def _observed(self, atom: Atom, matches: Ints) -> Floats:
        """A closed atom's value in each match. It is 0 where a shared join looked it up in vain."""
        step = [step.atom for step in self._steps].index(atom)
        rows = matches[:, step]
        is_listed = rows >= 0
        values = np.zeros(len(rows))
        values[is_listed] = self._indexes[step].value[rows[is_listed]]
        return values

    def _clause_rows(self, number: int, matches: Ints, size: int, sieve: Sieve | None) -> tuple[Block, np.ndarray]:
        """As `rows`, but with no regard to the rule's strength."""
        rule = self.plan.rules[number]
        literals = self._literal_table(rule)
        count = len(matches)
        status = np.empty(count, np.int8)
        starts = np.empty(count + 1, np.int32)
        constant = np.empty(count)
        indices = np.empty(count * len(literals), np.int32)
        data = np.empty(count * len(literals), np.int8)
        made = kernels("joins")["make_rows"](
            matches=matches,
            match_count=count,
            step_count=len(self._steps),
            literals=literals,
            literal_count=len(literals),
            hard=rule.weight is None,
            rounding=tolerances.ROW_ROUNDING,
            sifting=sieve is not None,
            x=sieve.values if sieve else None,
            floor=sieve.floor if sieve else 0.0,
            status=status,
            starts=starts,
            indices=indices,
            data=data,
            constant=constant,
        )
        # Copies let the unused ends of the arrays go.
        entries = starts[made]
        matrix = csr_array((data[:entries].copy(), indices[:entries].copy(), starts[: made + 1].copy()), (made, size))
        block = Block(number, rule.weight, rule.squared, equality=False, matrix=matrix, constant=constant[:made].copy())
        return block, status

    def _literal_table(self, rule: Rule) -> Ints:
        """The kernel's table of a rule's literals, apart from its comparisons."""
        atoms = [step.atom for step in self._steps]
        table = []
        for literal in literals_of(rule):
            if isinstance(literal.operand, Atom):
                step = atoms.index(literal.operand)
                # Such a literal is false in every match, and so adds nothing to any row.
                if literal.negated and self._steps[step].joined and self._indexes[step].is_all_true:
                    continue
                fields = [0] * at.LITERAL_FIELDS
                fields[at.STEP] = step
                fields[at.NEGATED] = literal.negated
                fields[at.OPEN] = self._is_open[step]
                fields[at.COLUMNS] = address(self._indexes[step].column)
                fields[at.VALUES] = address(self._indexes[step].value)
                table.append(fields)
        return np.array(table, np.int64).reshape(-1, at.LITERAL_FIELDS)

    def bindings(self, matches: Ints) -> Bindings:
        """The constant of each variable in each match, with the variables sorted by name."""
        ids_in_slot: dict[int, Ints] = {}
        for number, step in enumerate(self._steps):
            # An atom that is only looked up may have no row, and binds nothing.
            if not step.joined:
                continue
            for position, name in enumerate(self._names[number]):
                if self._slot(name) not in ids_in_slot:
                    ids_in_slot[self._slot(name)] = self._indexes[number].ids[position, matches[:, number]]
        names = sorted({name for of_step in self._names for name in of_step})
        ids = np.array([ids_in_slot[self._slot(name)] for name in names], np.int32)
        return Bindings(tuple(names), ids.reshape(len(names), len(matches)))
