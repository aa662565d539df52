"""Giving every constant its id."""

from collections.abc import Iterable, Sequence

import numpy as np

from fairpsl_cli.core.arrays import Ints
from fairpsl_cli.core.database import Database
from fairpsl_cli.core.strings import Strings
from fairpsl_cli.evidence.constants import Constants, spelling
from fairpsl_cli.evidence.kinds import Kind
from fairpsl_cli.sources.spelling import with_folded_names


def build_dictionary(
    database: Database, columns: Sequence[str], mentioned: Iterable[str], kinds: set[Kind]
) -> tuple[Constants, str]:
    """From what the one-column queries give, and what rules and formulas mention. Also a table of `id` and `name`."""
    written = sorted({spelling(text, kind) for text in mentioned for kind in {*kinds, Kind.TEXT}})
    names = " UNION ALL ".join(["SELECT unnest(?::VARCHAR[]) AS name", *columns])
    table = database.create(
        f"SELECT (row_number() OVER () - 1)::INTEGER AS id, name "
        f"FROM (SELECT DISTINCT name FROM ({names}) ORDER BY name)",
        [written],
    )
    number = "CASE WHEN name < ':' AND NOT contains(name, '_') THEN TRY_CAST(replace(name, ',', '.') AS DOUBLE) END"
    found = database.arrays(f"SELECT strlen(name)::INTEGER AS length, coalesce({number}, 'NaN') AS number FROM {table}")
    lines, lengths = database.export(f"SELECT name FROM {table}"), found["length"]
    strings = Strings(lines, np.cumsum(lengths + 1, dtype=np.int64) - lengths - 1, lengths)
    rank = np.empty(0, dtype=np.int64)
    if kinds - {Kind.TEXT}:
        order = "TRY_CAST(name AS DOUBLE), TRY_CAST(name AS HUGEINT)"
        rank = database.arrays(f"SELECT dense_rank() OVER (ORDER BY {order}) AS rank FROM {table} ORDER BY id")["rank"]
    return Constants(strings, found["number"], rank, _twins(database, table)), table


def _twins(database: Database, table: str) -> tuple[Ints, Ints]:
    names = with_folded_names(database, f"FROM {table}")
    found = database.arrays(
        f"WITH folded AS MATERIALIZED (SELECT id, hash(folded) AS family FROM {names}) "
        f"SELECT id, (family >> 1)::BIGINT AS family FROM folded "
        f"SEMI JOIN (SELECT family FROM folded GROUP BY family HAVING count(*) > 1) USING (family) ORDER BY id"
    )
    return np.asarray(found["id"]), np.asarray(found["family"])
