"""What can be said about each kind of entity: its attributes, and the hops that lead from it to others."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations, permutations, product

import numpy as np
from numpy.typing import NDArray

from fairpsl_cli.core.arrays import Ints, Mask, run_starts
from fairpsl_cli.evidence.constants import Constants
from fairpsl_cli.evidence.store import Relation
from fairpsl_cli.language.printing import number_text
from fairpsl_cli.language.syntax import And, Atom, Comparison, Constant, Formula, Not, Or, Quantified, Term, Variable

TRUE_FROM = 0.5
# An argument with no more values than this is an attribute's value, as in Race(V, 'Asian').
_MOST_VALUES, _MOST_HOP_VALUES, _MOST_CUTS = 60, 8, 100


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
class Cut(Attribute):
    """A number about one entity is at most the one in `terms` or, `negated`, above it."""

    def formula(self, variable: str) -> Formula:
        number, bound = Variable("M" if variable == "N" else "N"), next(term for term in self.terms if term is not None)
        atom = Atom(self.name, tuple(Variable(variable) if term is None else number for term in self.terms))
        comparison = Comparison(">" if self.negated else "<=", (number, Constant(bound)))
        return Quantified(False, (number.name,), And((atom, comparison)))


@dataclass(frozen=True)
class Likeness:
    """That the two ends of a hop have the `same` value of an attribute, or do not. `position` is the entity's."""

    relation: Relation
    position: int
    same: bool

    def formula(self, first: str, second: str) -> Formula:
        name, value = self.relation.name, Variable("H" if first == "G" else "G")
        if len(self.relation.ids) == 1:
            one, other = (Atom(name, (Variable(each),)) for each in (first, second))
            return Or(
                (And((one, other if self.same else Not(other))), And((Not(one), Not(other) if self.same else other)))
            )
        atoms = (Atom(name, (Variable(each), value)[:: -1 if self.position else 1]) for each in (first, second))
        alike = Quantified(False, (value.name,), And(tuple(atoms)))
        return alike if self.same else Not(alike)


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
    likeness: Likeness | None = None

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
    # Hops between those who are alike, or unlike. They stand alone, with no further hop or attribute.
    alike: dict[int, list[Hop]] = field(default_factory=dict)
    predicates: list[str] = field(default_factory=list)
    # For a predicate, what of it is left out.
    left_out: dict[str, str] = field(default_factory=dict)

    def unsearched(self, hops: int) -> dict[str, str]:
        near = [set(self.kinds)]
        for _ in range(hops):
            near.append(near[-1] | {hop.end_kind for kind in near[-1] for hop in self.hops.get(kind, [])})
        followed = {hop.relation.name for kind in (near[-2] if hops else ()) for hop in self.hops.get(kind, [])}
        described = {each.name for kind in near[-1] for each in self.attributes.get(kind, [])}
        far = {
            name: "not reached from the decision within --hops"
            for name in self.predicates
            if name not in followed | described
        }
        return far | self.left_out


def build_vocabulary(
    people: Ints, relations: Sequence[Relation], constants: Constants, shared: Collection[str]
) -> Vocabulary:
    """The values of the `shared` predicates stand for clusters, and one cluster can confirm nothing."""
    places = [(relation, position) for relation in relations for position in range(len(relation.ids))]
    domains = [np.unique(ids) for ids in (*people, *(relation.ids[position] for relation, position in places))]
    kinds = _kinds(domains, constants)
    kind_of = dict(zip(places, kinds[len(people) :], strict=True))
    domain_of = dict(zip(places, domains[len(people) :], strict=True))
    vocabulary = Vocabulary(kinds[: len(people)], constants.count, predicates=[each.name for each in relations])
    classes: list[tuple[Relation, int, Ints]] = []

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
            classes.append((relation, 0, np.bincount(relation.ids[0, true], minlength=constants.count)))
        if (relation.value % 1).any():
            vocabulary.left_out[relation.name] = f"any cut of the values but {TRUE_FROM:g}"
        for start, end in permutations(range(arity), 2):
            is_value = (
                arity == 2
                and relation.name not in shared
                and len(domain_of[relation, end]) <= len(domain_of[relation, start])
            )
            for name, rows in (named := values(relation, end, _MOST_VALUES) if is_value else []):
                add_attribute(relation, start, (None, name)[:: 1 if start == 0 else -1], true & rows)
            if named and len(domain_of[relation, start]) == len(relation):
                value_of = np.full(constants.count, -1)
                value_of[relation.ids[start, true]] = relation.ids[end, true]
                classes.append((relation, start, value_of))
            is_alone = kinds.count(kind_of[relation, end]) == 1
            is_number = is_value and (
                is_alone
                or len(domain_of[relation, end]) < len(domain_of[relation, start]) / 2
                or len(domain_of[relation, start]) == len(relation)
            )
            if cuts := list(_cuts(relation, start, true, constants)) if is_number else []:
                vocabulary.attributes.setdefault(kind_of[relation, start], []).extend(cuts)
            elif arity == 2 and is_alone and not named and kinds.count(kind_of[relation, start]) > 1:
                why = "which stand for clusters" if relation.name in shared else "which are too many to try one by one"
                vocabulary.left_out[relation.name] = f"its {len(domain_of[relation, end]):,} values, {why}"
            # A hop to a value that nothing else mentions would only restate the attribute.
            if (named or cuts) and is_alone:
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
    for kind, hops in vocabulary.hops.items():
        for hop, (relation, position, value_of) in product(hops, classes):
            if kind == hop.end_kind == kind_of[relation, position]:
                vocabulary.alike.setdefault(kind, []).extend(_between_likes(hop, relation, position, value_of))
    return vocabulary


def _cuts(relation: Relation, position: int, true: Mask, constants: Constants) -> Iterator[Cut]:
    """At every number or, of many, at evenly spaced quantiles."""
    entities, ids = relation.ids[position, true], relation.ids[1 - position, true]
    numbers = constants.numbers[ids]
    if not np.isfinite(numbers).all() or len(bounds := np.unique(numbers)) < 3:
        return
    if len(bounds) > _MOST_CUTS:
        bounds = np.unique(np.quantile(numbers, np.linspace(0, 1, _MOST_CUTS // 2 + 1)[1:], method="lower"))
    for bound, above in product(bounds[:-1], (False, True)):
        mask = np.zeros(constants.count, dtype=bool)
        mask[entities[(numbers > bound) == above]] = True
        yield Cut(relation.name, (None, number_text(bound))[:: -1 if position else 1], above, mask)


def _between_likes(hop: Hop, relation: Relation, position: int, value_of: Ints) -> Iterator[Hop]:
    sources = np.repeat(hop.sources, np.diff(hop.runs, append=len(hop.ends)))
    alike = (value_of[sources] == value_of[hop.ends]) & (value_of[sources] >= 0)
    # If all at one end have one value, or none, being alike only restates an attribute of the other end.
    varies = all(len(np.unique(each[each >= 0])) > 1 for each in (value_of[sources], value_of[hop.ends]))
    for same in (same for same in (True, False) if varies and (alike == same).any()):
        kept = sources[alike == same]
        runs = np.flatnonzero(run_starts(kept))
        yield replace(
            hop,
            sources=kept[runs],
            runs=runs,
            ends=hop.ends[alike == same],
            likeness=Likeness(relation, position, same),
        )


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
        len(domain) <= _MOST_CUTS and all(name.isdigit() and len(name) <= 2 for name in constants.names(domain))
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
