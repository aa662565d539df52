"""The atoms that fit each pattern in the rules, as DuckDB tables with the statistics that planning needs."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from fairpsl_cli.core.arrays import Floats, Ints, dot
from fairpsl_cli.core.database import Database
from fairpsl_cli.evidence.joins import row_keys
from fairpsl_cli.evidence.store import OBSERVED, Evidence
from fairpsl_cli.language.syntax import Atom, Variable, free_variables


@dataclass(eq=False)
class Scan:
    """Its table has a column `v0`, `v1`, ... for each distinct variable, and `col` and `value`."""

    database: Database
    is_open: bool
    ids: Ints
    column: Ints
    value: Floats
    _fan_outs: dict[tuple[int, ...], tuple[float, int]] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.value)

    @cached_property
    def table(self) -> str:
        return self.share(slice(None))

    def share(self, rows: slice) -> str:
        variables = {f"v{index}": np.ascontiguousarray(ids[rows]) for index, ids in enumerate(self.ids)}
        return self.database.share({**variables, "col": self.column[rows], "value": self.value[rows]})

    @cached_property
    def has_targets(self) -> bool:
        return bool((self.column != OBSERVED).any())

    @cached_property
    def only_targets(self) -> bool:
        return bool((self.column != OBSERVED).all())

    @cached_property
    def only_ones(self) -> bool:
        return bool((self.value == 1).all())

    def fan_out(self, bound: tuple[int, ...]) -> tuple[float, int]:
        """How many rows match a value of the bound variables: as a typical row sees it, and at most."""
        if len(bound) == len(self.ids) or not len(self):
            return min(len(self), 1), min(len(self), 1)
        if bound not in self._fan_outs:
            counts = np.unique(row_keys(self.ids[list(bound)]), return_counts=True)[1]
            self._fan_outs[bound] = dot(counts, counts) / len(self), int(counts.max())
        return self._fan_outs[bound]


class Scans:
    """Atoms that differ only in the names of their variables share a scan."""

    def __init__(self, evidence: Evidence, database: Database) -> None:
        self.evidence, self.database = evidence, database
        self._by_pattern: dict[object, Scan] = {}
        self._by_atom: dict[Atom, Scan] = {}

    @cached_property
    def numeric_ranks(self) -> str:
        ranks = self.evidence.constants.numeric_rank
        return self.database.share({"id": np.arange(len(ranks), dtype=np.int32), "rank": ranks})

    def __getitem__(self, atom: Atom) -> Scan:
        if atom not in self._by_atom:
            names = list(free_variables(atom))
            terms = tuple(names.index(term.name) if isinstance(term, Variable) else term for term in atom.terms)
            if (atom.predicate, terms) not in self._by_pattern:
                self._by_pattern[atom.predicate, terms] = self._scan(atom, len(names) == len(terms))
            self._by_atom[atom] = self._by_pattern[atom.predicate, terms]
        return self._by_atom[atom]

    def _scan(self, atom: Atom, whole: bool) -> Scan:
        relation, database = self.evidence.relations[atom.predicate], self.database
        if whole:
            return Scan(database, relation.is_open, relation.ids, relation.column, relation.value)
        bindings, rows = self.evidence.select(atom)
        return Scan(database, relation.is_open, bindings.ids, relation.column[rows], relation.value[rows])
