"""`explain`: why one atom has its value."""

import re
from collections.abc import Iterator

import numpy as np

from fairpsl_cli.core import tolerances
from fairpsl_cli.core.errors import InputError, counted, did_you_mean
from fairpsl_cli.core.journal import Journal
from fairpsl_cli.core.options import Inputs, SolverOptions
from fairpsl_cli.core.text import Text
from fairpsl_cli.evidence.joins import Matches, lookup
from fairpsl_cli.evidence.store import OBSERVED, Evidence, Relation
from fairpsl_cli.explain.forces import Forces, forces_on, optimal_range
from fairpsl_cli.explain.membership import explain_membership, fact_line
from fairpsl_cli.fairness.measures import Window
from fairpsl_cli.grounding.provenance import Provenance
from fairpsl_cli.inference import pipeline
from fairpsl_cli.inference.pipeline import Instance, Verified
from fairpsl_cli.language.parsing import parse_atom
from fairpsl_cli.language.printing import ground_atom
from fairpsl_cli.language.syntax import Atom, Constant
from fairpsl_cli.solvers.solving import check_solver

_MOST_FOLLOWED, _MOST_SUMMED = 4, 8


def explain_atom(
    text: str, inputs: Inputs, windows: tuple[Window, ...] | None, solving: SolverOptions, top: int, journal: Journal
) -> list[str]:
    check_solver(solving)
    study = pipeline.load_model(inputs, windows, journal)
    evidence = study.evidence
    relation, row = _find_atom(text, evidence)
    name, column = evidence.atom_text(relation, row), int(relation.column[row])
    if column == OBSERVED:
        return [f"{name} {evidence.fact(relation, row)}", "It is evidence, so no rule moves it."]
    instance = pipeline.prepare(study, journal)
    verified = baseline = pipeline.solve_or_explain(instance.with_windows(()), solving, journal)
    lines = [f"{name} = {baseline.values[column]:.6f}; no fairness window is enforced"]
    if instance.enforces:
        verified = pipeline.solve_or_explain(instance, solving, journal, baseline)
        lines = [f"{name} = {verified.values[column]:.6f} with fairness, and {baseline.values[column]:.6f} without"]
    lines += _tie_break(column, instance, verified, journal)
    for census in instance.censuses:
        if evidence.relations[census.pattern.decision.predicate] is relation:
            for person in np.flatnonzero(census.row == row):
                lines += ["", *explain_membership(census, int(person), evidence, inputs.max_ground_rules)]
    lines += _ForceWriter(instance, verified, top).follow(column)
    if any(not block.squared for block in instance.program.blocks):
        lines += ["", "With linear or hard rules, these forces are one valid certificate among several."]
    return lines


def _find_atom(text: str, evidence: Evidence) -> tuple[Relation, int]:
    """Here an argument is a constant whether or not it is in quotes."""
    if bare := re.fullmatch(r"""\s*([\w$]+)\s*\(([^'"]*)\)\s*""", text):
        name, constants = bare[1], [part.strip() for part in bare[2].split(",")]
    else:
        atom = parse_atom(Text(text, "ATOM"))
        name, constants = atom.name, [term.text if isinstance(term, Constant) else term.name for term in atom.terms]
    if (relation := evidence.relations.get(name.lower())) is None:
        raise InputError(
            f"unknown predicate {name}", remedy=did_you_mean(name, [each.name for each in evidence.relations.values()])
        )
    row = -1
    if len(constants) == len(relation.kinds):
        ids = [
            [evidence.constants.id_of(constant, kind)] for constant, kind in zip(constants, relation.kinds, strict=True)
        ]
        row = int(lookup(np.array(ids), relation.ids)[0])
    if row < 0:
        remedy = (
            f"constants must match exactly; one that is listed is {evidence.atom_text(relation, 0)}"
            if len(relation)
            else ""
        )
        raise InputError(f"{ground_atom(name, constants)} is neither a target nor observed", remedy=remedy)
    return relation, row


def _tie_break(column: int, instance: Instance, verified: Verified, journal: Journal) -> list[str]:
    if not verified.optimum.canonical:
        return ["Other optima may give it another value; --canonical checks that."]
    form = instance.presolved.with_constraints(verified.constraints)
    low, high = optimal_range(instance.presolved.variable_of[column], form, verified.optimum.point, journal)
    if high - low < 1e-3:
        return []
    return [f"Only the tie-break toward 0.5 decided this: optima give it any value from {abs(low):.3f} to {high:.3f}."]


class _ForceWriter:
    def __init__(self, instance: Instance, verified: Verified, top: int) -> None:
        study = instance.study
        self._instance, self._verified, self._top, self._evidence = instance, verified, top, study.evidence
        self._provenance = Provenance(study.rules, study.evidence, study.inputs, instance.program)
        self._fairness = -(verified.optimum.multipliers @ verified.constraints.matrix)

    def follow(self, column: int) -> Iterator[str]:
        """The forces on the atom, and then on those that tight hard rules tie it to."""
        queue, blocks = [column], self._instance.program.blocks
        for index, current in enumerate(queue):
            if index == _MOST_FOLLOWED:
                yield from ("", f"Hard rules lead on to at least {counted(len(queue) - index, 'more atom')}.")
                return
            forces = forces_on(current, self._instance.presolved, self._verified.optimum.point, self._fairness)
            name = self._evidence.atom_text(*self._evidence.target_at(current))
            yield from (
                "",
                f"Forces on {name} = {self._verified.values[current]:g}{', which a hard rule leads to' if index else ''}",
            )
            yield from self._lines(forces)
            for block, row in zip(forces.block[forces.tight][:100], forces.row[forces.tight], strict=False):
                if blocks[block].weight is None:
                    others = blocks[block].matrix[[row]].indices[:100]
                    queue += [
                        int(other)
                        for other in others[np.argsort(-self._verified.values[others], kind="stable")]
                        if other not in queue
                    ]

    def _lines(self, forces: Forces) -> Iterator[str]:
        shown = False
        for title, sign in (("Up", 1), ("Down", -1)):
            pushing = np.flatnonzero(sign * forces.force > tolerances.INVISIBLE)
            pushing = pushing[np.argsort(-np.round(sign * forces.force[pushing], 6), kind="stable")]
            others = {"the fairness windows": forces.fairness, f"the bound at {int(sign < 0)}": forces.bound}
            lines = [
                f"    {force:+9.4f}  {source}"
                for source, force in others.items()
                if sign * force > tolerances.INVISIBLE
            ]
            for index in pushing[: self._top]:
                block, row = int(forces.block[index]), int(forces.row[index])
                lines.append(f"    {forces.force[index]:+9.4f}  {self._cited(forces, index)}")
                lines += [f"{'':17}{fact}" for fact in self._facts(block, row)]
            if len(rest := pushing[self._top :]):
                lines.append(f"    {forces.force[rest].sum():+9.4f}  {counted(len(rest), 'more ground rule')}")
            if lines:
                shown = True
                yield from (f"  {title}", *lines)
        if not shown:
            yield "  None: no rule presses on it at this value."
        hard = np.array([self._provenance.rule(block).weight is None for block in forces.block], dtype=bool)
        idle = np.flatnonzero(hard & forces.tight & (np.abs(forces.force) <= tolerances.INVISIBLE))
        if len(idle):
            yield "  Held, with no force needed, by"
            yield from (f"{'':15}{self._cited(forces, index)}" for index in idle[: self._top])

    def _cited(self, forces: Forces, index: int) -> str:
        block, row = int(forces.block[index]), int(forces.row[index])
        return f"line {self._provenance.rule(block).location.line}: {self._provenance.text(block, row)}"

    def _facts(self, block: int, row: int) -> Iterator[str]:
        evidence, values = self._evidence, self._verified.values
        binding = self._provenance.bindings(block).take(np.array([row]))
        for atom in dict.fromkeys(each for each in self._provenance.rule(block).operands if isinstance(each, Atom)):
            if not atom.summed:
                yield fact_line(atom, binding, evidence, values)
                continue
            (listed, rows), relation = evidence.select(atom), evidence.relations[atom.predicate]
            shared = [name for name in listed.names if name not in atom.summed]
            rows = rows[Matches.between(binding.of(shared), listed.of(shared)).pairs()[1]]
            yield from (
                f"{evidence.atom_text(relation, each)} {evidence.fact(relation, each, values)}"
                for each in rows[:_MOST_SUMMED]
            )
            if len(rows) > _MOST_SUMMED:
                yield f"and {len(rows) - _MOST_SUMMED:,} more of {relation.name}, before any filter"
