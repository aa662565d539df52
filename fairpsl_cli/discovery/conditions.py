"""Conditions on a person, as formulas and as who they select."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count, islice

import numpy as np

from fairpsl_cli.core.arrays import Mask
from fairpsl_cli.discovery.vocabulary import Attribute, Hop, Vocabulary
from fairpsl_cli.evidence.joins import Bindings
from fairpsl_cli.language.syntax import And, Formula, Not, Or, Quantified, free_variables

SOME, ALL, NONE = "some", "all", "none"
MOST_CONJUNCTS = 3


@dataclass(frozen=True)
class Condition:
    """Some, all or none of those at the end of the path have every attribute. An empty path is the person."""

    variable: str
    path: tuple[Hop, ...]
    quantifier: str
    attributes: tuple[Attribute, ...]

    @cached_property
    def complexity(self) -> float:
        """Roughly the number of atoms. The small parts settle which of two equal formulas is plainer."""
        oddities = sum(attribute.negated for attribute in self.attributes) + (self.quantifier != SOME)
        oddities += sum(len(hop.relation.ids) - 2 for hop in self.path)
        oddities += sum(not hop.likeness.same for hop in self.path if hop.likeness)
        return max(len(self.attributes), 1) + 0.5 * len(self.path) + 0.02 * oddities


def conjunction(parts: Sequence[Formula]) -> Formula:
    return parts[0] if len(parts) == 1 else And(tuple(parts))


def as_formula(conditions: Sequence[Condition], taken: Sequence[str]) -> Formula:
    """`taken` are the decision's variables."""
    letters = (f"{letter}{'_' * turn}" for turn in count() for letter in "XYZW")
    fresh = list(islice((name for name in letters if not any(each.startswith(name) for each in taken)), 2))
    parts: list[Formula] = []
    for condition in sorted(conditions, key=lambda each: len(each.path)):
        names = [condition.variable, *fresh[: len(condition.path)]]
        steps = [hop.atom(start, end) for hop, start, end in zip(condition.path, names, names[1:], strict=False)]
        claims = [attribute.formula(names[-1]) for attribute in condition.attributes]
        claims += [hop.likeness.formula(*names) for hop in condition.path if hop.likeness]
        if not steps:
            parts += claims
            continue
        variables = tuple(name for name in free_variables(conjunction(steps)) if name != condition.variable)
        if condition.quantifier == ALL:
            parts.append(Quantified(True, variables, Or((Not(conjunction(steps)), conjunction(claims)))))
        else:
            exists = Quantified(False, variables, conjunction([*steps, *claims]))
            parts.append(exists if condition.quantifier == SOME else Not(exists))
    return conjunction(parts)


class Conditions:
    """Makes conditions in batches that share a path, so that one pass over the ties serves them all."""

    def __init__(self, vocabulary: Vocabulary, people: Bindings, hops: int) -> None:
        self._vocabulary, self._people, self._hops = vocabulary, people, hops
        self._kinds = dict(zip(people.names, vocabulary.kinds.of_people, strict=True))

    def simple(self) -> Iterator[tuple[list[Condition], Mask]]:
        """Every condition with at most one attribute."""
        for variable, kind in self._kinds.items():
            paths: list[tuple[Hop, ...]] = [()]
            for path in paths:
                if len(path) < self._hops:
                    paths += [
                        (*path, hop) for hop in self._vocabulary.hops.get(path[-1].end_kind if path else kind, [])
                    ]
                if path:
                    yield self._linked(variable, path)
                for quantifier in (SOME, ALL, NONE) if path else (SOME,):
                    yield self.narrowed(Condition(variable, path, quantifier, ()))
            for hop in self._vocabulary.alike.get(kind, []) if self._hops else ():
                yield self._linked(variable, (hop,))

    def _linked(self, variable: str, path: tuple[Hop, ...]) -> tuple[list[Condition], Mask]:
        anyone = np.ones((1, self._vocabulary.constant_count), dtype=bool)
        linked = self._selected(Condition(variable, path, SOME, ()), anyone)
        return [Condition(variable, path, each, ()) for each in (SOME, NONE)], np.vstack([linked, ~linked])

    def narrowed(self, condition: Condition) -> tuple[list[Condition], Mask]:
        """The condition with each further attribute."""
        kind = condition.path[-1].end_kind if condition.path else self._kinds[condition.variable]
        further = self._vocabulary.attributes.get(kind, [])
        if not further:
            return [], np.zeros((0, len(self._people)), dtype=bool)
        masks = np.array([attribute.mask for attribute in further])
        for attribute in condition.attributes:
            masks &= attribute.mask
        conditions = [replace(condition, attributes=(*condition.attributes, attribute)) for attribute in further]
        return conditions, self._selected(condition, masks)

    def meeting(self, conditions: Sequence[Condition]) -> Mask:
        who = np.ones(len(self._people), dtype=bool)
        for condition in conditions:
            anyone = np.ones(self._vocabulary.constant_count, dtype=bool)
            who &= self._selected(
                condition, np.all([anyone, *(each.mask for each in condition.attributes)], axis=0)[None]
            )[0]
        return who

    def _selected(self, condition: Condition, masks: Mask) -> Mask:
        """For each mask over the constants, who meets the condition with that mask for its attributes."""
        bits = np.ascontiguousarray(np.packbits(~masks if condition.quantifier == ALL else masks, axis=0).T)
        for hop in reversed(condition.path):
            bits = hop.reach(bits)
        found = np.unpackbits(bits[self._people[condition.variable]], axis=1, count=len(masks)).T.astype(bool)
        return found if condition.quantifier == SOME else ~found
