"""The census of people whom someone else's predictions are about."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from fairpsl_cli.core.arrays import Floats
from fairpsl_cli.core.journal import Journal
from fairpsl_cli.evidence.formulas import Evaluator, above_zero
from fairpsl_cli.evidence.joins import Bindings, lookup
from fairpsl_cli.evidence.kinds import Role
from fairpsl_cli.evidence.ledger import Remark, Treatment
from fairpsl_cli.evidence.store import OBSERVED, Evidence
from fairpsl_cli.fairness.census import Census
from fairpsl_cli.fairness.grouping import take_census
from fairpsl_cli.fairness.patterns import Pattern
from fairpsl_cli.language.safety import can_evaluate, normal_form
from fairpsl_cli.language.syntax import Atom, Formula, atoms_of, free_variables


def values_of(decision: Atom, people: Bindings, evidence: Evidence, role: Role) -> Floats:
    """Each person's prediction or truth, or NaN."""
    relation = evidence.others.get((decision.predicate, role))
    return (
        np.full(len(people), np.nan) if relation is None else relation.values_at(evidence.instantiate(decision, people))
    )


def predicted_census(
    pattern: Pattern, evidence: Evidence, limit: int, journal: Journal, is_audit: bool = False
) -> tuple[Census, Floats]:
    """The census of everyone known, and each person's value: the prediction, else the observation, else NaN."""
    decision = pattern.decision
    people = _everyone(pattern, evidence, limit)
    values, relation = values_of(decision, people, evidence, Role.PREDICTION), evidence.relations[decision.predicate]
    rows = lookup(evidence.instantiate(decision, people), relation.ids)
    observed = np.isnan(values) & np.append(relation.column == OBSERVED, False)[rows]
    values[observed] = relation.value[rows[observed]]
    census = take_census(pattern, evidence, people, observed, ~np.isnan(values), limit, journal, is_audit)

    predictions = evidence.others.get((decision.predicate, Role.PREDICTION))
    counts = {
        Treatment.OTHER_DECISIONS: len(predictions or ()) - np.count_nonzero(~np.isnan(values) & ~observed),
        Treatment.OBSERVED_DECISIONS: np.count_nonzero(observed[census.members]),
    }
    remarks = [Remark(treatment, int(count), column=decision.name) for treatment, count in counts.items() if count]
    return replace(census, remarks=(*census.remarks, *remarks)), values


def _everyone(pattern: Pattern, evidence: Evidence, limit: int) -> Bindings:
    predicted = evidence.select(pattern.decision, evidence.others.get((pattern.decision.predicate, Role.PREDICTION)))[0]
    lists = [predicted, *rosters(pattern, evidence, limit), *_with_unclear_predictions(pattern.decision, evidence)]
    parts = [part.of(pattern.variables) for part in lists]
    return Bindings(pattern.variables, np.concatenate(parts, axis=1)).project(pattern.variables)[0]


def _with_unclear_predictions(decision: Atom, evidence: Evidence) -> Iterator[Bindings]:
    """Those who have a row of predictions with an unclear cell. Nothing else need list them."""
    listed = evidence.relations[decision.predicate]
    for rows in evidence.reading.unclear.get((decision.predicate, Role.PREDICTION), ()):
        ids = rows.ids[:, (rows.ids >= 0).all(axis=0)]
        yield evidence.select(decision, replace(listed, ids=ids, value=np.zeros(ids.shape[1])))[0]


def rosters(pattern: Pattern, evidence: Evidence, limit: int) -> list[Bindings]:
    """The lists of who could have had a prediction: the truth, the listed decisions, and what the formulas name."""
    decision, variables = pattern.decision, pattern.variables
    parts = [
        evidence.select(decision, each)[0] for each in (None, evidence.others.get((decision.predicate, Role.TRUTH)))
    ]

    def covers(formula: Formula) -> bool:
        return free_variables(formula).keys() >= set(variables)

    population = pattern.population
    if population and covers(population) and can_evaluate(normal_form(population), frozenset()):
        parts.append(Evaluator(evidence, above_zero, limit).solve(population, Bindings.unit(), variables))
    else:
        formulas = filter(None, (pattern.protected, pattern.known, *pattern.groups))
        atoms = (atom for formula in formulas for atom in atoms_of(normal_form(formula)))
        covering = [atom for atom in atoms if covers(atom)]
        nobody_is_listed = not any(map(len, parts))
        parts += [evidence.all_rows(atom) for atom in covering]
        filtered = [atom for atom in covering if evidence.reading.unclear.get((atom.predicate, Role.OBSERVED))]
        parts += [whole_table(atom, variables, evidence) for atom in filtered if nobody_is_listed]
    return parts


def whole_table(atom: Atom, variables: Sequence[str], evidence: Evidence) -> Bindings:
    """Everyone in the table of an atom's predicate, whether or not their row gave an atom, as under a `where`."""
    terms = [getattr(term, "name", None) for term in atom.terms]
    positions = [terms.index(name) for name in variables]
    unclear = evidence.reading.unclear.get((atom.predicate, Role.OBSERVED), [])
    ids = np.hstack([evidence.relations[atom.predicate].ids[positions], *(rows.ids[positions] for rows in unclear)])
    return Bindings(tuple(variables), ids[:, (ids >= 0).all(axis=0)])
