"""A table of cells in DuckDB, each row with its line number, and SQL for reading a cell."""

import json
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

from fairpsl_cli.core import limits
from fairpsl_cli.core.database import PLAIN_PATH, Database, literal
from fairpsl_cli.core.errors import LimitError, Location
from fairpsl_cli.evidence.kinds import Kind
from fairpsl_cli.evidence.ledger import Remark

BLANKS = " \t\u00a0"


@dataclass(frozen=True)
class Cells:
    """A table in DuckDB with the columns `line`, `c0`, `c1`, ... Empty cells are NULL, and blank rows are gone.

    `table` is its name or a subquery. `text` is the file's text, if it has one, from which messages quote a line.
    """

    table: str
    width: int
    path: str
    text: str = ""
    remarks: tuple[Remark, ...] = ()

    @property
    def columns(self) -> list[str]:
        return [f"c{index}" for index in range(self.width)]

    @property
    def row_width(self) -> str:
        """SQL for the number of cells up to the last one that is filled."""
        cases = (f"WHEN c{index} IS NOT NULL THEN {index + 1}" for index in reversed(range(self.width)))
        return f"CASE {' '.join(cases)} END"

    def locate(self, line: int) -> Location:
        return locate_line(self.path, self.text, line)


def locate_line(path: Path | str, text: str, line: int) -> Location:
    """The place of a line, counted from 1, with that line of the text as its excerpt."""
    lines = re.finditer(r"^.*$", text, re.MULTILINE)
    match = next(islice(lines, line - 1, None), None)
    return Location(str(path), line, excerpt=match[0] if match else "")


def rows_as_json(
    batches: Iterable[Sequence[Sequence[Any]]], path: str, convert: Callable[[Any], Any] | None = None
) -> bytes:
    """The rows of all batches as one JSON array. `convert` is given each value of a type that JSON lacks.

    JSON is how rows that Python has read reach DuckDB with no loop over them, and no doubt about quotes.
    """
    parts = []
    size = 0
    for batch in batches:
        if not batch:
            continue
        # Each batch loses its outer brackets, so that all can be joined into one array.
        part = json.dumps(batch, ensure_ascii=False, default=convert)[1:-1].encode("utf-8", "replace")
        parts.append(part)
        size += len(part)
        if size > 2 * limits.TABLE_BYTES:
            raise LimitError(f"this table is over the limit of {limits.TABLE_BYTES // 2**20:,} MiB", Location(path))
    return b"[" + b",".join(parts) + b"]"


def json_rows(database: Database, content: bytes, kind: str, path: str) -> str:
    """Loads the output of `rows_as_json`. Returns the name of a table with a list of `cells` of this SQL type."""
    scratch = database.scratch_file(content)
    options = f"format='array', records=false, columns={{'cells': '{kind}[]'}}, {PLAIN_PATH}"
    table = database.read(f"SELECT cells FROM read_json({literal(str(scratch))}, {options})", path)
    scratch.unlink()
    return table


def checked_width(database: Database, rows: str, path: str) -> int:
    """The most cells in any of the rows, which have a `line` and a list of `cells`."""
    [(width,)] = database.rows(f"SELECT greatest(max(len(cells)), 1) FROM {rows}")
    if width > limits.TABLE_COLUMNS:
        [(line,)] = database.rows(f"SELECT min(line) FROM {rows} WHERE len(cells) > {limits.TABLE_COLUMNS}")
        raise too_wide(path, line)
    return int(width)


def too_wide(path: str, line: int) -> LimitError:
    return LimitError(f"this row is over the limit of {limits.TABLE_COLUMNS:,} columns", Location(path, line))


def filled_rows_sql(table: str, width: int) -> str:
    """A query for the rows of a table of cells that are not blank."""
    columns = ", ".join(f"c{index}" for index in range(width))
    return f"SELECT * FROM {table} WHERE coalesce({columns}) IS NOT NULL"


def without_blank_rows(database: Database, cells: Cells) -> Cells:
    return replace(cells, table=database.create(filled_rows_sql(cells.table, cells.width)))


def among_sql(cell: str, texts: Iterable[str]) -> str:
    """SQL for whether a cell holds one of the texts. An empty cell holds the empty text."""
    listed = ", ".join(map(literal, texts))
    return f"coalesce({cell}, '') IN ({listed})" if listed else "false"


def number_sql(cell: str) -> str:
    """SQL that reads a cell as a number, or NULL. It takes a decimal comma, and TRUE and FALSE."""
    words = f"CASE lower({cell}) WHEN 'true' THEN 1 WHEN 'false' THEN 0 WHEN 'yes' THEN 1 WHEN 'no' THEN 0 END"
    number = f"coalesce(TRY_CAST({cell} AS DOUBLE), TRY_CAST(replace({cell}, ',', '.') AS DOUBLE), {words})"
    return f"CASE WHEN NOT contains({cell}, '_') THEN {number} END"


def typed_sql(cell: str, kind: Kind) -> str:
    """SQL for the one spelling of a constant of this kind, or NULL if it is not of that kind."""
    if kind is Kind.TEXT:
        return cell
    cast = f"TRY_CAST({cell} AS {kind.value})::VARCHAR"
    if kind is Kind.REAL:
        return cast
    # The cast alone would round a number such as 1.5.
    return f"CASE WHEN regexp_full_match({cell}, '[-+]?[0-9]+') THEN {cast} END"
