"""What can be said about each kind of entity: its attributes, and the hops that lead from it to others."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import combinations, permutations

import numpy as np
from numpy.typing import NDArray

from fairpsl_cli.core.arrays import Ints, Mask, run_starts
from fairpsl_cli.evidence.constants import Constants
from fairpsl_cli.evidence.store import Relation
from fairpsl_cli.language.syntax import Atom, Constant, Formula, Not, Term, Variable

TRUE_FROM = 0.5
# An argument with no more values than this is an attribute's value, as in Race(V, 'Asian').
_MOST_VALUES, _MOST_HOP_VALUES = 60, 8


@dataclass(frozen=True, eq=False)
class Attribute:
    """An atom about one entity, or its negation. `terms` has None where the entity stands."""

    name: str
    terms: tuple[str | None, ...]
    negated: bool
    mask: Mask

    def formula(self, variable: str) -> Formula:
        atom = Atom(self.name, tuple(Variable(variable) if term is None else Constant(term) for term in self.terms))
        return Not(atom) if self.negated else atom


@dataclass(frozen=True, eq=False)
class Hop:
    """A relation followed from one argument to another. `fixed` gives a constant for a third."""

    relation: Relation
    start: int
    end: int
    fixed: dict[int, str]
    end_kind: int
    sources: Ints
    runs: Ints
    ends: Ints

    def reach(self, bits: NDArray[np.uint8]) -> NDArray[np.uint8]:
        """For each constant, the union of the rows of `bits` of the constants that it leads to."""
        reached = np.zeros_like(bits)
        reached[self.sources] = np.bitwise_or.reduceat(bits[self.ends], self.runs, axis=0)
        return reached

    def atom(self, start: str, end: str) -> Atom:
        terms: dict[int, Term] = {self.start: Variable(start), self.end: Variable(end)}
        terms |= {position: Constant(text) for position, text in self.fixed.items()}
        return Atom(
            self.relation.name, tuple(terms.get(i, Variable(f"{end}{i + 1}")) for i in range(len(self.relation.ids)))
        )


@dataclass
class Vocabulary:
    """`kinds` gives the kind of entity of each of the decision's variables."""

    kinds: list[int]
    constant_count: int
    attributes: dict[int, list[Attribute]] = field(default_factory=dict)
    hops: dict[int, list[Hop]] = field(default_factory=dict)


def build_vocabulary(people: Ints, relations: Sequence[Relation], constants: Constants) -> Vocabulary:
    places = [(relation, position) for relation in relations for position in range(len(relation.ids))]
    domains = [np.unique(ids) for ids in (*people, *(relation.ids[position] for relation, position in places))]
    kinds = _kinds(domains, constants)
    kind_of = dict(zip(places, kinds[len(people) :], strict=True))
    domain_of = dict(zip(places, domains[len(people) :], strict=True))
    vocabulary = Vocabulary(kinds[: len(people)], constants.count)

    def add_attribute(relation: Relation, position: int, terms: tuple[str | None, ...], rows: Mask) -> None:
        mask = np.zeros(constants.count, dtype=bool)
        mask[relation.ids[position, rows]] = True
        both = [Attribute(relation.name, terms, False, mask), Attribute(relation.name, terms, True, ~mask)]
        vocabulary.attributes.setdefault(kind_of[relation, position], []).extend(both)

    def values(relation: Relation, position: int, most: int) -> list[tuple[str, Mask]]:
        domain = domain_of[relation, position]
        if len(domain) > min(most, len(relation) / 2):
            return []
        return [
            (name, relation.ids[position] == each) for name, each in zip(constants.names(domain), domain, strict=True)
        ]

    for relation in relations:
        true, arity = relation.value >= TRUE_FROM, len(relation.ids)
        if arity == 1:
            add_attribute(relation, 0, (None,), true)
        for start, end in permutations(range(arity), 2):
            for name, rows in (named := values(relation, end, _MOST_VALUES)) if arity == 2 else ():
                add_attribute(relation, start, (None, name)[:: 1 if start == 0 else -1], true & rows)
            # A hop to a value that nothing else mentions would only restate the attribute.
            if arity == 2 and named and kinds.count(kind_of[relation, end]) == 1:
                continue
            others = [position for position in range(arity) if position not in (start, end)]
            variants = [
                ({other: name}, rows) for other in others for name, rows in values(relation, other, _MOST_HOP_VALUES)
            ]
            for fixed, rows in [({}, true), *variants]:
                if (hop := _hop(relation, start, end, fixed, kind_of[relation, end], true & rows)) is not None:
                    known = vocabulary.hops.setdefault(kind_of[relation, start], [])
                    # The two directions of a symmetric relation are one hop.
                    if not any(
                        np.array_equal(hop.runs, each.runs)
                        and np.array_equal(hop.sources, each.sources)
                        and np.array_equal(hop.ends, each.ends)
                        for each in known
                    ):
                        known.append(hop)
    return vocabulary


def _hop(relation: Relation, start: int, end: int, fixed: dict[int, str], end_kind: int, rows: Mask) -> Hop | None:
    sources, ends = relation.ids[start, rows], relation.ids[end, rows]
    order = np.lexsort((ends, sources))
    runs = np.flatnonzero(run_starts(sources[order]))
    return Hop(relation, start, end, fixed, end_kind, sources[order][runs], runs, ends[order]) if len(order) else None


def _kinds(domains: Sequence[Ints], constants: Constants) -> list[int]:
    """Arguments hold the same kind of entity when most constants of the smaller are in the larger.

    Small numbers are the exception: ratings from 1 to 5 are not people because some people have those ids.
    """
    codes = [
        len(domain) <= _MOST_VALUES and all(name.isdigit() and len(name) <= 2 for name in constants.names(domain))
        for domain in domains
    ]
    kinds = list(range(len(domains)))
    for first, second in combinations(sorted(kinds, key=lambda index: len(domains[index])), 2):
        smaller, larger = domains[first], domains[second]
        coincidence = codes[first] and len(larger) > 2 * len(smaller)
        if len(smaller) and not coincidence and np.isin(smaller, larger, assume_unique=True).mean() >= 0.5:
            old, new = kinds[second], kinds[first]
            kinds = [new if kind == old else kind for kind in kinds]
    return kinds
