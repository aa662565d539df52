"""Grounding a whole model."""

from collections.abc import Collection, Iterator, Sequence

import numpy as np

from fairpsl_cli.core.database import Database
from fairpsl_cli.core.errors import LimitError, Mistakes, counted
from fairpsl_cli.core.journal import Journal
from fairpsl_cli.core.options import Inputs
from fairpsl_cli.evidence.near_misses import near_miss
from fairpsl_cli.evidence.store import Evidence
from fairpsl_cli.grounding.arithmetic import ground_arithmetic
from fairpsl_cli.grounding.groundings import Groundings
from fairpsl_cli.grounding.logical import check_size, ground_plan
from fairpsl_cli.grounding.planning import plan_joins
from fairpsl_cli.grounding.scans import Scans
from fairpsl_cli.language.syntax import Clause, Rule
from fairpsl_cli.solvers.program import Program


def stream_groundings(
    rules: Sequence[Rule],
    evidence: Evidence,
    inputs: Inputs,
    journal: Journal,
    with_bindings: bool = False,
    only: Collection[int] | None = None,
) -> Iterator[Groundings]:
    """Non-empty blocks of rows. The same inputs give the same rows in the same order, with or without bindings."""
    with Database() as database:
        scans, size, limit, mistakes = (
            Scans(evidence, database),
            evidence.target_count,
            inputs.max_ground_rules,
            Mistakes(),
        )
        wanted = set(range(len(rules)) if only is None else only)
        logical = {index: rule for index, rule in enumerate(rules) if isinstance(rule.statement, Clause)}
        plans = {min(plan.rules): plan for plan in plan_joins(logical, scans, limit) if wanted.intersection(plan.rules)}
        for plan in plans.values():
            check_size(plan, scans, limit)
        for index, rule in enumerate(rules):
            with mistakes.collect():
                if index in plans:
                    blocks = ground_plan(plans[index], scans, size, inputs, journal, with_bindings)
                    yield from (each for each in blocks if len(each.block) and each.block.rule in wanted)
                elif index in wanted and index not in logical:
                    groundings = ground_arithmetic(index, rule, evidence, size, limit, journal)
                    if len(groundings.block):
                        yield groundings
    mistakes.raise_if_any()


def ground(rules: Sequence[Rule], evidence: Evidence, inputs: Inputs, journal: Journal) -> Program:
    blocks, total = [], 0
    for groundings in stream_groundings(rules, evidence, inputs, journal):
        blocks.append(groundings.block)
        total += len(groundings.block)
        if total > inputs.max_ground_rules:
            raise LimitError(
                f"with this rule the model has {total:,} ground rules, and the limit is {inputs.max_ground_rules:,}",
                rules[groundings.block.rule].location,
                "raise the limit with --max-ground-rules",
            )
        journal.time_left()
        journal.on_progress(f"grounding: rule {groundings.block.rule + 1} of {len(rules)}, {total:,} ground rules")
    program = Program(evidence.target_count, len(rules), tuple(sorted(blocks, key=lambda block: block.rule)))
    _warn_of_idle_rules(rules, program, evidence, journal)
    _warn_of_untouched_targets(program, evidence, journal)
    return program


def _warn_of_idle_rules(rules: Sequence[Rule], program: Program, evidence: Evidence, journal: Journal) -> None:
    for rule, count in zip(rules, program.groundings, strict=True):
        mismatch = near_miss(evidence, rule.leaves)
        if not count:
            reason = "its atoms share no constants, hold no target, or already satisfy it"
            journal.warn("this rule has no groundings", rule.location, mismatch or reason)
        elif mismatch:
            journal.warn(mismatch, rule.location)


def _warn_of_untouched_targets(program: Program, evidence: Evidence, journal: Journal) -> None:
    touched = np.zeros(program.size, dtype=bool)
    for block in sorted(program.blocks, key=len):
        if block.weight != 0 and not touched.all():
            touched[block.matrix.indices] = True
    for relation in evidence.inferred:
        rows = relation.targets[~touched[relation.column[relation.targets]]]
        if len(rows):
            journal.warn(
                f"no rule touches {counted(len(rows), 'target')} of {relation.name}, "
                f"such as {evidence.atom_text(relation, rows[0])}",
                relation.location(rows[0]),
                "such a target gets 0.5, unless a fairness window moves it",
            )
