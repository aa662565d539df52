"""Who is linked with whom, and the clusters that those links make."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array, csr_matrix
from scipy.sparse.csgraph import connected_components
from scipy.special import fdtrc

from fairpsl_cli.core import limits
from fairpsl_cli.core.arrays import Floats, Ints, Mask, totals
from fairpsl_cli.evidence.formulas import Evaluator
from fairpsl_cli.evidence.identities import Numbers, domain_of, mostly_numbers
from fairpsl_cli.evidence.joins import Bindings
from fairpsl_cli.evidence.store import Evidence, Relation
from fairpsl_cli.fairness.patterns import Pattern
from fairpsl_cli.language.printing import formula_text
from fairpsl_cli.language.safety import can_evaluate, normal_form
from fairpsl_cli.language.syntax import Atom, Formula, Quantified, Variable, free_variables
from fairpsl_cli.statistics.clustered import effective_count

# With fewer values than this, in effect, what people share is an attribute, such as a sex or a department.
_FEWEST_VALUES = 20
# A connected part with more than this share of everyone is cut into communities.
_LARGEST_WHOLE = 0.05
# Finer communities gave more power in `benchmarks/links.py`, but false alarms where outcomes spread for many hops.
_RESOLUTION = 0.8
_ROUGH_BY_CHANCE, _JUMPS = 0.02, 3
_DIFFER_BY_CHANCE = 0.05


@dataclass(frozen=True)
class Clustering:
    """Each person's cluster, numbered from 0, by the link that `text` names."""

    text: str
    cluster: Ints

    def take(self, people: Mask) -> "Clustering":
        return Clustering(self.text, self.cluster[people])


@dataclass(frozen=True)
class Links:
    """`shared` are the predicates whose values stand for clusters. `quantities` could have been, but are numbers."""

    clusterings: list[Clustering]
    shared: list[str]
    quantities: list[str]


class Linker:
    """It keeps the communities of each link, which several patterns may share."""

    def __init__(self, evidence: Evidence, limit: int) -> None:
        self._evidence = evidence
        self._graphs: dict[tuple[Formula, bool], Graph] = {}
        self._evaluator = Evaluator(evidence, lambda _, relation, rows: relation.value[rows] > 0, limit)

    def links(self, pattern: Pattern, people: Bindings, values: Floats) -> Links:
        """The pattern's `links`, or else those in the evidence. `values` are the people's outcomes."""
        if pattern.links is not None:
            named = [
                self._clustering(each, people, values, self._ends_in_value(each, people)) for each in pattern.links
            ]
            return Links(named, [], [])
        found = Links([], [], [])
        for name in people.names:
            if len(people.names) > 1 and effective_count(people[name]) < _FEWEST_VALUES:
                continue
            found.clusterings.append(Clustering(f"the same {name}", np.unique(people[name], return_inverse=True)[1]))
            for relation, own, other in self._candidates(pattern, people[name]):
                formula = _as_link(relation, own, other, name, people.names)
                is_shared = self._is_code(relation.ids[own], relation.ids[other])
                is_value = is_shared or self._only_looks_like_ids(relation, other, people[name])
                if is_value and self._is_quantity(relation.ids[[own, other]], people[name], values):
                    found.quantities.append(relation.name)
                    continue
                found.clusterings.append(self._clustering(formula, people, values, is_value))
                if _distinct(relation.ids[other]) < _distinct(relation.ids[own]) / 2:
                    found.shared.append(relation.name)
        # A link that leaves nearly everyone alone, such as a name, is none.
        found.clusterings[:] = [each for each in found.clusterings if _distinct(each.cluster) < 0.98 * len(people)]
        return found

    def _candidates(self, pattern: Pattern, ids: Ints) -> Iterator[tuple[Relation, int, int]]:
        """Each relation about these people, with the positions of the person and of whom or what it links them to."""
        among = np.bincount(ids, minlength=self._evidence.constants.count) > 0
        grouping = {each.predicate for each in pattern.groups if isinstance(each, Atom)}
        for key, relation in self._evidence.relations.items():
            if len(relation.ids) < 2 or not len(relation) or key in {pattern.decision.predicate, *grouping}:
                continue
            domains = [np.flatnonzero(np.bincount(each)) for each in relation.ids]
            own = int(np.argmax([among[domain].sum() for domain in domains]))
            counts = [0 if position == own else effective_count(each) for position, each in enumerate(relation.ids)]
            about_them = among[domains[own]].sum() >= min(len(domains[own]), among.sum()) / 2
            if about_them and max(counts) >= _FEWEST_VALUES:
                yield relation, own, int(np.argmax(counts))

    def _is_code(self, own: Ints, other: Ints) -> bool:
        """Whether many share each of a few numbers. Village 7 is then not the person with that id."""
        return _distinct(other) < _distinct(own) / 2 and mostly_numbers(domain_of(other), self._evidence.constants)

    def _ends_in_value(self, link: Formula, people: Bindings) -> bool:
        """Whether a link that the user named leads from a person to a number, such as that of their household."""
        match link:
            case Atom(terms=(Variable(name=name), Variable())) if name in people.names:
                return self._only_looks_like_ids(self._evidence.relations[link.predicate], 1, people[name])
        return False

    def _only_looks_like_ids(self, relation: Relation, position: int, people: Ints) -> bool:
        """Whether an argument is a column of numbers, some of which happen to be ids."""
        constants = self._evidence.constants
        if position == 0 or not mostly_numbers(domain_of(relation.ids[position]), constants):
            return False
        numbers = Numbers(relation, position, constants)
        ids = domain_of(np.concatenate([people, relation.ids[0]]))
        return numbers.is_one_each and numbers.share_among(ids) > 0 and not numbers.are(ids)

    def _is_quantity(self, pairs: Ints, ids: Ints, values: Floats) -> bool:
        """Outcomes differ from one team to the next, but little from one age to the next, but for a few jumps.

        So where this says yes of teams, they hardly matter.
        """
        numbers = np.full(self._evidence.constants.count, np.nan)
        numbers[pairs[0]] = self._evidence.constants.numbers[pairs[1]]
        known = ~np.isnan(numbers[ids] + values)
        levels, level, sizes = np.unique(numbers[ids][known], return_inverse=True, return_counts=True)
        if (levels % 1).any() or len(levels) <= 2 * _JUMPS or known.sum() == len(levels):
            return True
        means = totals(level, values[known], len(levels)) / sizes
        within = ((values[known] - means[level]) ** 2).sum() / (freedom := known.sum() - len(levels))
        steps = np.sort(np.diff(means) ** 2 / (1 / sizes[1:] + 1 / sizes[:-1]))
        roughness = np.minimum(steps, steps[-1 - _JUMPS]).mean() / max(within, 1e-12)
        # Each mean is in two steps, which leaves two thirds of the degrees of freedom.
        return bool(fdtrc(2 * len(steps) / 3, freedom, roughness) > _ROUGH_BY_CHANCE)

    def _clustering(self, formula: Formula, people: Bindings, values: Floats, is_value: bool = False) -> Clustering:
        """With `is_value`, the far end of the link is something that people share, and never one of them."""
        [own], further = (
            [name for name in free_variables(formula) if (name in people.names) == each] for each in (True, False)
        )
        if (formula, is_value) not in self._graphs:
            # Links that run through people who have no prediction count too.
            start = Bindings.unit() if can_evaluate(normal_form(formula), frozenset()) else people.project([own])[0]
            pairs, count = self._evaluator.solve(formula, start, [own, *further]), self._evidence.constants.count
            ends = pairs[further[0]]
            if is_value or len(further) > 1 or self._is_code(pairs[own], ends):
                ends = count + pairs.project(further)[1]
            self._graphs[formula, is_value] = Graph(pairs[own], ends, count)
        return Clustering(formula_text(formula), self._graphs[formula, is_value].clusters(people[own], values))


class Graph:
    """Ties among at least `count` nodes. A cluster is a connected part or, in a large part, a Louvain community."""

    def __init__(self, starts: Ints, ends: Ints, count: int) -> None:
        size = max(count, int(ends.max(initial=0)) + 1)
        self._ties = csr_array((np.ones(len(starts), np.float32), (starts, ends)), shape=(size, size))
        parts, self._part = connected_components(self._ties, directed=False)
        edges = np.bincount(self._part[starts], minlength=parts)
        # One hub for each person is a cluster already, however large.
        is_star = _distinct(starts) == len(starts) and not np.isin(ends, starts).any()
        self._large_parts = [] if is_star else np.flatnonzero(edges > _LARGEST_WHOLE * len(starts)).tolist()
        self._in_large_part = np.isin(self._part, self._large_parts)

    def clusters(self, nodes: Ints, outcomes: Floats) -> Ints:
        """The cluster of each of these nodes, numbered from 0.

        Large parts give more communities if each is cut by itself. But where outcomes spread through a whole part,
        those give several times the false alarms. So they serve only if the coarser ones fare alike.
        """
        labels = self._cut_together[nodes]
        telling = self._in_large_part[nodes] & ~np.isnan(outcomes)
        if len(self._large_parts) > 1 and _fare_alike(labels[telling], outcomes[telling]):
            labels = self._cut_apart[nodes]
        return np.unique(labels, return_inverse=True)[1]

    @cached_property
    def _cut_together(self) -> Ints:
        return self._cut([self._in_large_part] if self._large_parts else [])

    @cached_property
    def _cut_apart(self) -> Ints:
        return self._cut([self._part == part for part in self._large_parts])

    def _cut(self, regions: list[Mask]) -> Ints:
        """Each node's part or, in one of the regions, its community there."""
        labels: Ints = self._part.copy()
        for region in regions:
            from sknetwork.clustering import Louvain

            nodes = np.flatnonzero(region)
            inner = csr_matrix(self._ties[nodes][:, nodes])
            louvain = Louvain(_RESOLUTION, modularity="newman", return_probs=False, return_aggregate=False)
            labels[nodes] = labels.max() + 1 + louvain.fit_predict((inner + inner.T).sign())
        return labels


def _fare_alike(labels: Ints, outcomes: Floats) -> bool:
    """Whether an analysis of variance finds no more difference among the clusters than independent people give."""
    _, cluster, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    if not 1 < len(sizes) < len(outcomes):
        return False
    means = totals(cluster, outcomes, len(sizes)) / sizes
    between = (sizes * (means - outcomes.mean()) ** 2).sum() / (len(sizes) - 1)
    within = ((outcomes - means[cluster]) ** 2).sum() / (len(outcomes) - len(sizes))
    if not within:
        return False
    return bool(fdtrc(len(sizes) - 1, len(outcomes) - len(sizes), between / within) > _DIFFER_BY_CHANCE)


def _distinct(ids: Ints) -> int:
    return int(np.count_nonzero(np.bincount(ids)))


def _as_link(relation: Relation, own: int, other: int, name: str, taken: tuple[str, ...]) -> Formula:
    fresh = (
        each for each in ("W", "X", "Y", *(f"W{number}" for number in range(2 * limits.ARITY))) if each not in taken
    )
    names = {own: name, other: next(fresh)}
    rest = {position: next(fresh) for position in range(len(relation.ids)) if position not in names}
    atom = Atom(relation.name, tuple(Variable(each) for _, each in sorted((names | rest).items())))
    return Quantified(False, tuple(rest.values()), atom) if rest else atom
