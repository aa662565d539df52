"""`explain`: why one atom has its value."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fairpsl_cli.core import tolerances
from fairpsl_cli.core.errors import InputError, did_you_mean
from fairpsl_cli.core.journal import Journal
from fairpsl_cli.core.options import SolverOptions
from fairpsl_cli.core.text import Text
from fairpsl_cli.evidence.joins import lookup
from fairpsl_cli.evidence.store import OBSERVED, Evidence, Relation
from fairpsl_cli.explain.balances import Balance, follow_forces
from fairpsl_cli.explain.facts import Fact, fact_at
from fairpsl_cli.explain.forces import optimal_range
from fairpsl_cli.explain.membership import Membership, explain_membership
from fairpsl_cli.fairness.measures import Window
from fairpsl_cli.inference.instance import Instance, Loader
from fairpsl_cli.inference.sequence import Verified, solve_instance
from fairpsl_cli.language.parsing import parse_atom
from fairpsl_cli.language.printing import ground_atom
from fairpsl_cli.language.syntax import Constant
from fairpsl_cli.solvers.solving import check_solver


@dataclass(frozen=True)
class Explained:
    """`baseline` is None if no window is enforced. `tied` is the range of the atom's values among the optima."""

    fact: Fact
    baseline: float | None = None
    canonical: bool = True
    tied: tuple[float, float] | None = None
    memberships: Sequence[Membership] = ()
    balances: Sequence[Balance] = ()
    unfollowed: int = 0
    forces_are_unique: bool = True


def explain_atom(
    text: str, loader: Loader, windows: tuple[Window, ...] | None, solving: SolverOptions, top: int, journal: Journal
) -> Explained:
    check_solver(solving)
    study = loader.study(windows, journal)
    evidence = study.evidence
    relation, row = _find_atom(text, evidence)
    if (column := int(relation.column[row])) == OBSERVED:
        return Explained(fact_at(evidence, relation, row))
    instance = loader.instance(study, journal)
    answers = solve_instance(instance, solving, journal, with_baseline=True)
    fair = answers.fair
    memberships = [
        explain_membership(census, int(person), evidence, study.inputs.max_ground_rules)
        for census in instance.censuses
        if evidence.relations[census.pattern.decision.predicate] is relation
        for person in np.flatnonzero(census.row == row)
    ]
    balances, unfollowed = follow_forces(column, instance, fair, top)
    return Explained(
        fact_at(evidence, relation, row, fair.values),
        float(answers.baseline.values[column]) if answers.baseline and instance.enforces else None,
        bool(fair.optimum.canonical),
        _tied_range(column, instance, fair, journal),
        memberships,
        balances,
        unfollowed,
        all(block.squared for block in instance.program.blocks),
    )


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


def _tied_range(column: int, instance: Instance, verified: Verified, journal: Journal) -> tuple[float, float] | None:
    if not verified.optimum.canonical:
        return None
    form = instance.presolved.with_constraints(verified.constraints)
    low, high = optimal_range(instance.presolved.variable_of[column], form, verified.optimum.point, journal)
    return (abs(low), high) if high - low >= tolerances.AGREEMENT else None
