"""Why a person is in their group: the facts that decide each formula."""

from collections.abc import Iterator

import numpy as np

from fairpsl_cli.evidence.formulas import Evaluator
from fairpsl_cli.evidence.joins import Bindings, Matches, lookup
from fairpsl_cli.evidence.store import Evidence
from fairpsl_cli.fairness.census import LEFT_OUT, Census
from fairpsl_cli.fairness.factors import two_valued
from fairpsl_cli.grounding.groundings import substitution
from fairpsl_cli.language.printing import formula_text
from fairpsl_cli.language.safety import normal_form, was_universal, written_name
from fairpsl_cli.language.syntax import And, Atom, Comparison, Formula, Not, Or, Quantified, free_variables, leaves

_MOST_ROWS = 3


def explain_membership(census: Census, person: int, evidence: Evidence, limit: int) -> list[str]:
    pattern, place = census.pattern, census.place[person]
    lines = [f"Pattern {pattern.name}: {census.groups[place].title if place >= 0 else LEFT_OUT[place]}"]
    reasoner = _Reasoner(evidence, Evaluator(evidence, two_valued(evidence, pattern.threshold), limit))
    binding = census.people.take(np.array([person]))
    parts = [("population", pattern.population), ("label", pattern.label), ("known", pattern.known)]
    parts += [*(("strata", each) for each in pattern.strata), *(("groups", each) for each in pattern.groups)]
    for key, formula in [*parts, ("protected", pattern.protected)]:
        if formula is None:
            continue
        further = tuple(name for name in free_variables(formula) if name not in binding.names)
        closed = normal_form(Quantified(False, further, formula) if further else formula)
        true = reasoner.holds(closed, binding)
        lines.append(f"  {key}: {formula_text(formula, substitution(evidence, binding, 0))} is {str(true).lower()}")
        lines += [f"    {line}" for line in reasoner.reasons(closed, binding)]
        if place < 0 and not true and key != "protected":
            break
    return lines


class _Reasoner:
    """Works on formulas in normal form, where a `forall` is a negated `exists`."""

    def __init__(self, evidence: Evidence, evaluator: Evaluator) -> None:
        self._evidence, self._evaluator = evidence, evaluator

    def holds(self, formula: Formula, binding: Bindings) -> bool:
        return bool(self._evaluator.holds(formula, binding)[0])

    def reasons(self, formula: Formula, binding: Bindings) -> Iterator[str]:
        evidence = self._evidence
        match formula:
            case Atom():
                yield fact_line(formula, binding, evidence)
            case Comparison():
                truth = str(self.holds(formula, binding)).lower()
                yield f"{formula_text(formula, substitution(evidence, binding, 0))} is {truth}"
            case Not(operand=operand):
                yield from self.reasons(operand, binding)
            case And(operands=operands) | Or(operands=operands):
                decisive = (operand for operand in operands if self.holds(operand, binding) == isinstance(formula, Or))
                one = next(decisive, None)
                for operand in [one] if one else operands:
                    yield from self.reasons(operand, binding)
            case Quantified(variables=(), operand=operand):
                yield from self.reasons(operand, binding)
            case Quantified(variables=variables, operand=operand):
                example = "counter-example" if was_universal(variables[0]) else "witness"
                found = self._evaluator.solve(operand, binding, [*binding.names, *variables])
                if not len(found):
                    yield f"there is no {example} for {', '.join(map(written_name, variables))}"
                    yield from (f"  {line}" for line in self._near(operand, binding))
                    return
                values = substitution(evidence, found, 0)
                yield f"{example}: {', '.join(f'{written_name(name)} = {values[name]}' for name in variables)}"
                yield from (f"  {line}" for line in self.reasons(operand, found.take(np.array([0]))))

    def _near(self, formula: Formula, binding: Bindings) -> Iterator[str]:
        """The rows that were looked at and found wanting."""
        evidence = self._evidence
        for atom in (leaf for leaf in leaves(formula) if isinstance(leaf, Atom)):
            listed, rows = evidence.select(atom)
            if shared := [name for name in listed.names if name in binding.names]:
                relation, matching = (
                    evidence.relations[atom.predicate],
                    Matches.between(binding.of(shared), listed.of(shared)).pairs()[1],
                )
                yield from (
                    f"{evidence.atom_text(relation, row)} {evidence.fact(relation, row)}"
                    for row in rows[matching[:_MOST_ROWS]]
                )
                if not len(matching) or len(matching) > _MOST_ROWS:
                    yield f"{atom.name} has {len(matching):,} such rows"


def fact_line(atom: Atom, binding: Bindings, evidence: Evidence, values: np.ndarray | None = None) -> str:
    relation = evidence.relations[atom.predicate]
    row = lookup(evidence.instantiate(atom, binding), relation.ids)[0]
    return f"{formula_text(atom, substitution(evidence, binding, 0))} {evidence.fact(relation, row, values)}"
