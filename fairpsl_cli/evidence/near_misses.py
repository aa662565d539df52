"""Finding constants that fail to join only because of their case or form."""

from collections.abc import Iterable
from itertools import permutations

import numpy as np

from fairpsl_cli.core.arrays import Ints
from fairpsl_cli.evidence.kinds import Role
from fairpsl_cli.evidence.store import Evidence
from fairpsl_cli.language.printing import quoted
from fairpsl_cli.language.syntax import Atom, Comparison, Constant, Variable


def near_miss(evidence: Evidence, leaves: Iterable[Atom | Comparison]) -> str | None:
    """Describes one such pair among the places that the atoms join, if there is one."""
    twins, families = evidence.constants.twins
    if not len(twins):
        return None
    places: dict[object, list[tuple[str, Ints]]] = {}
    leaves = list(leaves)
    for atom in (leaf for leaf in leaves if isinstance(leaf, Atom)):
        listed = evidence.relations[atom.predicate]
        relations = {listed.name: listed, "the predictions": evidence.others.get((atom.predicate, Role.PREDICTION))}
        for position, term in enumerate(atom.terms):
            found = [(name, each.ids[position]) for name, each in relations.items() if each is not None]
            if isinstance(term, Constant):
                written = evidence.constants.id_of(term.text)
                found = [*((name, ids[ids != written]) for name, ids in found), ("the text", np.array([written]))]
            places.setdefault((atom, position) if isinstance(term, Constant) else term.name, []).extend(found)
    for comparison in (leaf for leaf in leaves if isinstance(leaf, Comparison) and leaf.operator in ("==", "!=")):
        sides = [each for term in comparison.terms if isinstance(term, Variable) for each in places.get(term.name, [])]
        for written in (evidence.constants.id_of(term.text) for term in comparison.terms if isinstance(term, Constant)):
            sides = [*((name, ids[ids != written]) for name, ids in sides), ("the text", np.array([written]))]
        places[comparison] = sides
    for joined in places.values():
        present = [(name, np.isin(twins, ids)) for name, ids in joined]
        for (first, in_first), (second, in_second) in permutations(present, 2):
            strays = np.flatnonzero(in_first & ~in_second)
            partners = np.flatnonzero(in_second & ~in_first)
            _, stray, partner = np.intersect1d(families[strays], families[partners], return_indices=True)
            if len(stray):
                one, other = map(quoted, evidence.constants.names(twins[[strays[stray[0]], partners[partner[0]]]]))
                return f"{one} in {first} and {other} in {second} differ only in case or form, and do not match"
    return None


def twins_among(evidence: Evidence, ids: Ints) -> list[list[str]]:
    """Each family of these constants that differ only in case or form."""
    twins, families = evidence.constants.twins
    among, found = np.isin(twins, ids), dict[int, list[str]]()
    for family, name in zip(families[among].tolist(), evidence.constants.names(twins[among]), strict=True):
        found.setdefault(family, []).append(name)
    return [names for names in found.values() if len(names) > 1]
