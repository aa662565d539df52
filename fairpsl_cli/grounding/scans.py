"""The listed rows that fit each atom of the rules, sorted for joins, with the statistics that planning needs."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fairpsl_cli.core.arrays import Floats, Ints, dot, sort_order
from fairpsl_cli.evidence.joins import distinct, row_keys
from fairpsl_cli.evidence.store import OBSERVED, Evidence
from fairpsl_cli.kernels import layouts
from fairpsl_cli.language.syntax import Atom, Variable, free_variables

# A table of offsets pays unless it is this many times as long as the rows.
_SPARSEST = 16
# An index has 2**4 bits or more for each row, so that few hashes collide, but at most 2**30 in all.
_SPARE_HASH_BITS = 4
_MOST_HASH_BITS = 30


class FanOut(NamedTuple):
    """How many rows match a value of some variables: as a `typical` row sees it, and at the `greatest`."""

    typical: float
    greatest: int


@dataclass(frozen=True, eq=False)
class Index:
    """A scan's rows, sorted by its variables in some order, which is that of `ids`.

    `offsets` has the first row of each value of the first variable, from the `lowest`, or is None if it would not pay.
    """

    ids: Ints
    column: Ints
    value: Floats
    offsets: Ints | None
    lowest: int

    @cached_property
    def is_all_true(self) -> bool:
        """Whether every row is observed, with the value 1."""
        return bool((self.value == 1).all() and (self.column == OBSERVED).all())

    @cached_property
    def bits(self) -> NDArray[np.uint8]:
        """A bit for each row's hash. Most rows that are not here are ruled out by it, with no search."""
        hash_bits = min(len(self.value).bit_length() + _SPARE_HASH_BITS, _MOST_HASH_BITS)
        is_set = np.zeros(2**hash_bits, bool)
        hashes = np.zeros(len(self.value), int)
        for ids in self.ids:
            hashes = (hashes * layouts.MIX + ids) & (len(is_set) - 1)
        is_set[hashes] = True
        return np.packbits(is_set, bitorder="little")


@dataclass(eq=False)
class Scan:
    """The listed rows that fit an atom, sorted. `ids` has an array of constants for each distinct variable.

    A target has its `column` among the unknowns. An observed row has a negative one, and its `value`.
    """

    is_open: bool
    ids: Ints
    column: Ints
    value: Floats
    _fan_outs: dict[tuple[int, ...], FanOut] = field(default_factory=dict)
    _indexes: dict[object, Index] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.value)

    @cached_property
    def has_targets(self) -> bool:
        return bool((self.column >= 0).any())

    def fan_out(self, bound: tuple[int, ...]) -> FanOut:
        """How many rows match a value of the variables at the `bound` positions."""
        if not len(self):
            return FanOut(0, 0)
        if len(bound) == len(self.ids):
            return FanOut(1, 1)
        if not bound:
            return FanOut(len(self), len(self))
        if bound not in self._fan_outs:
            keys = self.ids[list(bound)]
            if len(bound) == 1:
                counts = np.bincount(keys[0] - keys.min())
            else:
                _, key_of_row = distinct(keys)
                counts = np.bincount(key_of_row)
            self._fan_outs[bound] = FanOut(typical=dot(counts, counts) / len(self), greatest=int(counts.max()))
        return self._fan_outs[bound]

    def index(self, order: tuple[int, ...], equal: tuple[tuple[int, int], ...], searched: bool) -> Index:
        """The rows sorted by the variables at these positions, and only those on which each pair is `equal`.

        An index that will be `searched` by its first variable may get offsets.
        """
        key = (order, equal, searched)
        if key not in self._indexes:
            self._indexes[key] = self._new_index(order, equal, searched)
        return self._indexes[key]

    def _new_index(self, order: tuple[int, ...], equal: tuple[tuple[int, int], ...], searched: bool) -> Index:
        ids, column, value = self.ids, self.column, self.value
        if equal or order != tuple(range(len(ids))):
            rows = sort_order(row_keys(ids[list(order)]))
            for first, second in equal:
                rows = rows[ids[first, rows] == ids[second, rows]]
            ids = ids[list(order)].take(rows, axis=1)
            column = column[rows]
            value = value[rows]
        offsets = None
        lowest = 0
        if ids.size:
            leading = ids[0]
            lowest = int(leading[0])
            if searched and leading[-1] - lowest < _SPARSEST * len(value):
                offsets = np.append(0, np.cumsum(np.bincount(leading - lowest))).astype(np.int32)
        return Index(
            ids=np.ascontiguousarray(ids, np.int32),
            column=np.ascontiguousarray(column, np.int32),
            value=np.ascontiguousarray(value),
            offsets=offsets,
            lowest=lowest,
        )


class Scans:
    """The scan of each atom, made on demand. Atoms that differ only in the names of their variables share one."""

    def __init__(self, evidence: Evidence) -> None:
        self.evidence = evidence
        self._by_shape: dict[object, Scan] = {}
        self._by_atom: dict[Atom, Scan] = {}

    def __getitem__(self, atom: Atom) -> Scan:
        if atom not in self._by_atom:
            names = list(free_variables(atom))
            terms = tuple(names.index(term.name) if isinstance(term, Variable) else term for term in atom.terms)
            shape = (atom.predicate, terms)
            if shape not in self._by_shape:
                self._by_shape[shape] = self._scan(atom, fits_every_row=len(names) == len(terms))
            self._by_atom[atom] = self._by_shape[shape]
        return self._by_atom[atom]

    def forget(self) -> None:
        """Frees the scans and their indexes, which are made again on demand."""
        self._by_shape = {}
        self._by_atom = {}

    def replacing(self, atom: Atom, scan: Scan) -> "Scans":
        """A copy in which this one atom has another scan."""
        other = Scans(self.evidence)
        other._by_shape = self._by_shape
        other._by_atom = self._by_atom | {atom: scan}
        return other

    def _scan(self, atom: Atom, fits_every_row: bool) -> Scan:
        relation = self.evidence.relations[atom.predicate]
        if fits_every_row:
            return Scan(relation.is_open, relation.ids, relation.column, relation.value)
        bindings, rows = self.evidence.select(atom)
        return Scan(relation.is_open, bindings.ids, relation.column[rows], relation.value[rows])
