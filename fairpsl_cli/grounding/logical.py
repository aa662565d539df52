"""Grounding logical rules: each plan is one join that prunes what is satisfied and yields sparse rows."""

import math
import os
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from fairpsl_cli.core.arrays import Floats, Ints, Mask
from fairpsl_cli.core.errors import InputError, Mistakes, counted
from fairpsl_cli.core.journal import Journal
from fairpsl_cli.core.options import Inputs
from fairpsl_cli.evidence.formulas import too_large
from fairpsl_cli.evidence.joins import Bindings, distinct, lookup
from fairpsl_cli.evidence.near_misses import near_miss
from fairpsl_cli.grounding.groundings import Groundings, broken_by_observations
from fairpsl_cli.grounding.planning import Plan, literals_of
from fairpsl_cli.grounding.queries import UNLISTED, JoinQuery
from fairpsl_cli.grounding.scans import Scans
from fairpsl_cli.language.printing import ground_atom
from fairpsl_cli.language.syntax import Atom, Rule
from fairpsl_cli.solvers.program import Block

_BLOCK_ROWS = 4_000_000
_MOST_BLOCKS = 64
_PARALLEL_ROWS, _MOST_ARMS = 200_000, 8
_EXAMPLES = 3


@dataclass(frozen=True)
class _Joined:
    """Part of a join's result: a row of program columns for each atom that can be a target, and slacks by rule."""

    columns: list[Ints]
    slacks: list[Floats]
    bindings: Bindings | None


def check_size(plan: Plan, scans: Scans, limit: int) -> None:
    """Counts, up to the limit, each stage of the join that the greatest fan-outs could take past it."""
    for index, step in enumerate(plan.steps[1:], start=1):
        if step.at_most > max(limit, plan.steps[index - 1].at_most):
            query = JoinQuery(plan, scans, steps=index + 1).count(scans[plan.steps[0].atom].table, limit + 1)
            if scans.database.rows(query)[0][0] > limit:
                peak = max(plan.steps, key=lambda each: each.expected)
                size = max(round(peak.expected), limit + 1)
                exact = size == peak.at_most
                raise too_large(f"{'' if exact else 'about '}{size:,}", limit, next(iter(plan.rules.values())).location)


def ground_plan(
    plan: Plan, scans: Scans, size: int, inputs: Inputs, journal: Journal, with_bindings: bool
) -> Iterator[Groundings]:
    if any(step.joined and not len(scans[step.atom]) for step in plan.steps):
        return
    query, mistakes = JoinQuery(plan, scans), Mistakes()
    for driver in _drivers(plan, scans):
        joined = _run(query, driver, len(plan.rules), scans, with_bindings)
        for position, (index, rule) in enumerate(plan.rules.items()):
            slack = joined.slacks[position]
            unlisted = slack == UNLISTED
            known = _broken_without_unknowns(joined, slack) if rule.weight is None else np.zeros(0, dtype=bool)
            if unlisted.any() or known.any():
                bindings = _run(query, driver, len(plan.rules), scans, with_bindings=True).bindings
                assert bindings is not None
                if known.any():
                    journal.warn(broken_by_observations(scans.evidence, rule, bindings.take(known)), rule.location)
                if unlisted.any():
                    with mistakes.collect():
                        _report_unlisted(rule, bindings.take(unlisted), scans, inputs, journal)
            keep = slack > 0 if rule.weight is not None else (slack > 0) & ~known
            yield _rows(index, rule, query.unknown_atoms, joined, slack, keep, size)
        mistakes.raise_if_any()


def _drivers(plan: Plan, scans: Scans) -> Iterator[str]:
    """The table that the join starts from, in slices that each yield about a block of rows."""
    first, expected = scans[plan.steps[0].atom], max(step.expected for step in plan.steps)
    if expected < _PARALLEL_ROWS or not plan.steps[0].joined:
        yield first.table
        return
    # DuckDB gives a short table one thread, however much it fans out. It runs the arms of a union in parallel.
    arms = min(os.cpu_count() or 1, _MOST_ARMS)
    for block in np.array_split(
        np.arange(len(first)), min(math.ceil(expected / _BLOCK_ROWS), _MOST_BLOCKS, len(first))
    ):
        tables = [first.share(slice(arm[0], arm[-1] + 1)) for arm in np.array_split(block, arms) if len(arm)]
        yield f"({' UNION ALL '.join(f'FROM {table}' for table in tables)})"


def _run(query: JoinQuery, driver: str, rules: int, scans: Scans, with_bindings: bool) -> _Joined:
    found: dict[str, Any] = scans.database.arrays(query.groundings(driver, with_bindings))
    slacks = [found[f"r{index}"] for index in range(rules)]
    bindings = None
    if with_bindings:
        ids = np.array([found[f"v{index}"] for index in range(len(query.variables))], dtype=np.int32)
        bindings = Bindings(query.variables, ids.reshape(len(query.variables), len(slacks[0])))
    return _Joined([found[f"c{index}"] for index in range(len(query.unknown_atoms))], slacks, bindings)


def _broken_without_unknowns(joined: _Joined, slack: Floats) -> Mask:
    known = slack > 0
    for column in joined.columns:
        known &= column < 0
    return known


def _rows(
    index: int, rule: Rule, atoms: list[Atom], joined: _Joined, slack: Floats, keep: Mask, size: int
) -> Groundings:
    """The distance is the slack, less x for each plain unknown and less 1 - x for each negated one."""
    literals = [(each.operand, each.negated) for each in literals_of(rule) if each.operand in atoms]
    columns = [joined.columns[atoms.index(atom)] for atom, _ in literals]
    repeated = False
    for first, second in combinations(range(len(literals)), 2):
        if literals[first][0].predicate == literals[second][0].predicate:
            same = (columns[first] == columns[second]) & (columns[first] >= 0)
            if literals[first][1] != literals[second][1]:
                keep &= ~same
            else:
                repeated |= bool(same.any())
    rows = slice(None) if keep.all() else np.flatnonzero(keep)
    constant = slack[rows].copy()
    indices = np.empty((len(constant), len(literals)), dtype=np.int32)
    lengths = np.zeros(len(constant) + 1, dtype=np.int32)
    for position, (column, (_, negated)) in enumerate(zip(columns, literals, strict=True)):
        indices[:, position] = kept = column[rows]
        unknown = kept >= 0
        lengths[1:] += unknown
        if negated:
            constant -= unknown
    signs = np.tile(np.array([1 if negated else -1 for _, negated in literals], dtype=np.int8), len(constant))
    entries = indices.ravel()
    if not (present := entries >= 0).all():
        entries, signs = entries[present], signs[present]
    matrix = csr_array(
        (signs.astype(np.float64), entries, np.cumsum(lengths, out=lengths)), shape=(len(constant), size)
    )
    if repeated:
        matrix.sum_duplicates()
    bindings = None if joined.bindings is None else joined.bindings.take(keep)
    return Groundings(Block(index, rule.weight, rule.squared, False, matrix, constant), bindings)


def _report_unlisted(rule: Rule, bindings: Bindings, scans: Scans, inputs: Inputs, journal: Journal) -> None:
    evidence = scans.evidence
    if inputs.skip_unlisted:
        journal.warn("skipping the groundings of this rule that need an unlisted open atom", rule.location)
        return
    for atom in (each for each in rule.operands if isinstance(each, Atom) and scans[each].is_open):
        ids = evidence.instantiate(atom, bindings)
        ids = ids[:, lookup(ids, evidence.relations[atom.predicate].ids) < 0]
        if count := len(first := distinct(ids)[0]):
            names = [ground_atom(atom.name, evidence.constants.names(ids[:, row])) for row in first[:_EXAMPLES]]
            others = f"; nor {'is' if count == 2 else 'are'} {counted(count - 1, 'other')}, such as {names[-1]}"
            remedy = f"list it among the targets or observations of {atom.name}, or pass --skip-unlisted"
            raise InputError(
                f"{names[0]} is neither a target nor observed{others if count > 1 else ''}",
                atom.location,
                near_miss(evidence, rule.leaves) or remedy,
            )
