"""The dictionary of constants. Ids follow the sorted order of the text, so they never depend on row order."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property

import numpy as np

from fairpsl_cli.core.arrays import Ints, Mask
from fairpsl_cli.core.database import Database
from fairpsl_cli.evidence.kinds import Kind
from fairpsl_cli.sources.spelling import with_folded_names

ABSENT = -1


def _spelling(text: str, kind: Kind) -> str:
    with suppress(ValueError):
        return text if kind is Kind.TEXT else str(int(text) if kind is Kind.INTEGER else float(text))
    return text


class Constants:
    """`table` has the columns `id` and `name`. The names stay in the database."""

    def __init__(self, database: Database, columns: Sequence[str], mentioned: Iterable[str], kinds: set[Kind]) -> None:
        """Collects what the one-column queries give, and the constants that rules and formulas mention."""
        self._database = database
        written = sorted({_spelling(text, kind) for text in mentioned for kind in {*kinds, Kind.TEXT}})
        names = " UNION ALL ".join(["SELECT unnest(?::VARCHAR[]) AS name", *columns])
        self.table = database.create(
            f"SELECT (row_number() OVER () - 1)::INTEGER AS id, name "
            f"FROM (SELECT DISTINCT name FROM ({names}) ORDER BY name)",
            [written],
        )
        self.count: int = database.rows(f"SELECT count(*) FROM {self.table}")[0][0]
        self._ids: dict[str, int] = dict(
            database.rows(f"SELECT name, id FROM {self.table} WHERE name IN (SELECT unnest(?::VARCHAR[]))", [written])
        )
        self.mentioned = np.array(sorted(self._ids.values()), dtype=np.int32)

    def id_of(self, text: str, kind: Kind = Kind.TEXT) -> int:
        name = _spelling(text, kind)
        if name not in self._ids:
            found = self._database.rows(f"SELECT id FROM {self.table} WHERE name = ?", [name])
            self._ids[name] = found[0][0] if found else ABSENT
        return self._ids[name]

    def names(self, ids: Ints | Sequence[int]) -> list[str]:
        wanted = np.asarray(ids, dtype=np.int64).tolist()
        query = f"SELECT id, name FROM {self.table} WHERE id IN (SELECT unnest(?::INTEGER[]))"
        found = dict(self._database.rows(query, [sorted(set(wanted))]))
        return [found[each] for each in wanted]

    @cached_property
    def are_numbers(self) -> Mask:
        query = f"SELECT TRY_CAST(name AS DOUBLE) IS NOT NULL AS found FROM {self.table} ORDER BY id"
        return np.asarray(self._database.arrays(query)["found"])

    @cached_property
    def numeric_rank(self) -> Ints:
        """Each constant's place when sorted as a number."""
        order = "TRY_CAST(name AS DOUBLE), TRY_CAST(name AS HUGEINT)"
        query = f"SELECT dense_rank() OVER (ORDER BY {order}) AS rank FROM {self.table} ORDER BY id"
        return np.asarray(self._database.arrays(query)["rank"])

    @cached_property
    def numeric_rank_table(self) -> str:
        return self._database.share({"id": np.arange(self.count, dtype=np.int32), "rank": self.numeric_rank})

    @cached_property
    def twins(self) -> tuple[Ints, Ints]:
        """The constants that differ from another only in case or form, and a number for each such family."""
        names = with_folded_names(self._database, f"FROM {self.table}")
        found = self._database.arrays(
            f"WITH folded AS MATERIALIZED (SELECT id, hash(folded) AS family FROM {names}) "
            f"SELECT id, (family >> 1)::BIGINT AS family FROM folded "
            f"SEMI JOIN (SELECT family FROM folded GROUP BY family HAVING count(*) > 1) USING (family) ORDER BY id"
        )
        return np.asarray(found["id"]), np.asarray(found["family"])
