"""Delimited text as cells."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from fairpsl_cli.core import limits
from fairpsl_cli.core.database import PLAIN_PATH, Database, literal
from fairpsl_cli.core.errors import InputError, LimitError, Location
from fairpsl_cli.core.journal import Journal
from fairpsl_cli.evidence.ledger import Lines, Remark, Treatment
from fairpsl_cli.sources.base.files import decode, read_bytes
from fairpsl_cli.sources.formats.cells import (
    BLANKS,
    Cells,
    checked_width,
    filled_rows_sql,
    json_rows,
    locate_line,
    rows_as_json,
    too_wide,
)

_ROWS_AT_ONCE = 10_000
_MOST_WARNINGS = 3
_BUFFER_BYTES = 4 * limits.LINE_BYTES
# The first bytes of a zip file such as .xlsx, of an old .xls file, and of a gzip file.
_ARCHIVE_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b")


def read_table_text(path: Path, encoding: str | None, cited_at: Location | None, journal: Journal) -> str:
    data = read_bytes(path, journal, limits.TABLE_BYTES, cited_at)
    if data.startswith(_ARCHIVE_SIGNATURES):
        remedy = "end the name of a workbook in .xlsx, and that of a gzip file in .gz"
        raise InputError("this is a workbook or an archive, not text", Location(str(path)), remedy)
    return decode(data, path, encoding, "name its encoding with --encoding, such as cp1252 or utf-16-le")


def split_cells(
    database: Database, path: Path, text: str, delimiter: str, journal: Journal, quoting: bool = True, skip: int = 0
) -> Cells:
    """Splits a text into cells, after its first `skip` lines.

    With `quoting`, quotes protect delimiters and line breaks. Without it they only wrap a cell.
    """
    body = "".join(text.split("\n", skip)[skip:]) if skip else text
    if quoting and '"' in body:
        try:
            rows = _quoted_rows(database, body, delimiter, path, skip)
        except _BadQuotes as error:
            # Most programs write tab-separated text with no quoting, so there a stray quote is just a character.
            if delimiter != "\t":
                raise error.located(path, text, skip) from None
        else:
            # The reader passes over spaces before a quote, but not over other blanks.
            other_blanks = BLANKS.replace(" ", "")
            raw_cells = [f"cells[{index + 1}]" for index in range(checked_width(database, rows, str(path)))]
            query = _cleaned(rows, raw_cells, BLANKS, before_quote=f"[{other_blanks}][{BLANKS}]*")
            cells = Cells(database.create(query), len(raw_cells), str(path), text)
            return replace(cells, remarks=_swallowed_rows(database, rows, cells, delimiter, journal))
    table, width = _unquoted_cells(database, body, delimiter, path, skip)
    return Cells(table, width, str(path), text)


def _unquoted_cells(database: Database, text: str, delimiter: str, path: Path, skip: int) -> tuple[str, int]:
    """The table and the width of the `Cells` of a text in which every delimiter and every line break counts."""
    content = text.encode()
    width = _width_of(content, delimiter, path, skip)
    # DuckDB would pass over an empty line, and so miscount the later ones. One delimiter makes it a row of two blanks.
    if content.startswith(b"\n") or b"\n\n" in content:
        content = re.sub(rb"(?m)^(?=\n)", lambda _: delimiter.encode(), content)
    scratch = database.scratch_file(content)
    raw_cells = [f"raw{index}" for index in range(max(width, 2))]
    columns = ", ".join(f"{name}: 'VARCHAR'" for name in raw_cells)
    dialect = f"auto_detect=false, header=false, delim={literal(delimiter)}, quote='', escape='', new_line='\\n'"
    sizes = f"max_line_size={limits.LINE_BYTES}, buffer_size={_BUFFER_BYTES}"
    reader = (
        f"read_csv({literal(str(scratch))}, {dialect}, null_padding=true, {sizes}, {PLAIN_PATH}, columns={{{columns}}})"
    )

    blanks = "".join(blank for blank in BLANKS if blank != delimiter and blank in text)
    before_quote = f"[{BLANKS}]*" if '"' in text else None
    # Numbering the rows as they are read needs no copy, but keeps the reading to one core, as one buffer does anyway.
    stored = None
    try:
        rows = f"(SELECT (row_number() OVER () + {skip})::INTEGER AS line, * FROM {reader})"
        if len(content) > _BUFFER_BYTES:
            stored = database.read(f"FROM {reader}", path)
            rows = f"(SELECT (rowid + {skip + 1})::INTEGER AS line, * FROM {stored})"
        table = database.read(_cleaned(rows, raw_cells[:width], blanks, before_quote), path)
    except InputError:
        # With no quotes, reading can fail only on a line that is too long.
        longest = max(io.StringIO(text), key=len)
        line = skip + text.count("\n", 0, text.index(longest)) + 1
        raise _too_long(Location(str(path), line)) from None
    scratch.unlink()
    if stored:
        database.run(f"DROP TABLE {stored}")
    return table, width


def _width_of(content: bytes, delimiter: str, path: Path, skip: int) -> int:
    """The most cells on any line."""
    other_bytes = bytes(set(range(256)) - {ord(delimiter), ord("\n")})
    # Each byte that is left ends one cell.
    cell_ends = np.frombuffer(content.translate(None, other_bytes) + b"\n", np.uint8)
    widths = np.diff(np.flatnonzero(cell_ends == ord("\n")), prepend=-1)
    if widths.max() > limits.TABLE_COLUMNS:
        raise too_wide(str(path), line=skip + 1 + int(np.argmax(widths > limits.TABLE_COLUMNS)))
    return int(widths.max())


def _too_long(location: Location) -> LimitError:
    return LimitError(f"this line is over the limit of {limits.LINE_BYTES // 2**20} MiB", location)


class _BadQuotes(Exception):
    """Python's reader failed on a row. Its lines count from the first one that was not skipped."""

    def __init__(self, problem: csv.Error, first_line: int, last_line: int) -> None:
        self._problem = str(problem)
        self._first_line = first_line
        self._last_line = last_line

    def located(self, path: Path, text: str, skip: int) -> InputError | LimitError:
        """The error for the user, placed in the whole text."""
        location = locate_line(path, text, skip + self._first_line)
        one_line = self._first_line == self._last_line
        if one_line and "limit" in self._problem:
            return _too_long(replace(location, excerpt=""))
        if one_line and "expected after" in self._problem:
            remedy = 'a quoted cell ends at its closing quote, and a quote inside it is written ""'
            return InputError("the quotes in this row do not add up", location, remedy)
        return InputError("a quote that opens here is never closed", location)


def _csv_rows(text: str, delimiter: str, strict: bool = True) -> Iterator[list[list[str]]]:
    """Batches of rows. Python's reader is used because DuckDB's drops or joins stray quotes without a word."""
    csv.field_size_limit(max(csv.field_size_limit(), limits.LINE_BYTES))

    def start() -> Any:
        lines = io.TextIOWrapper(io.BytesIO(text.encode()), "utf-8", newline="\n")
        return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)

    reader = start()
    try:
        while batch := list(islice(reader, _ROWS_AT_ONCE)):
            yield batch
    except csv.Error as problem:
        # The reader knows only where the bad row ends. A second pass finds the end of the last good one.
        again = start()
        last_good_line = 0
        with suppress(csv.Error):
            for _ in again:
                last_good_line = again.line_num
        raise _BadQuotes(problem, last_good_line + 1, reader.line_num) from None


def _quoted_rows(database: Database, text: str, delimiter: str, path: Path, skip: int) -> str:
    """The name of a table with each row's `line`, its list of `cells`, and the number of line `breaks` inside them."""

    def as_json(strict: bool) -> bytes:
        return rows_as_json(_csv_rows(text, delimiter, strict), str(path))

    try:
        content = as_json(strict=True)
    except _BadQuotes:
        # The reader is told to be lenient only if blanks after a closing quote are all that it objects to.
        _check_quotes(_without_blanks_after_quotes(text, delimiter), delimiter)
        content = as_json(strict=False)
    table = json_rows(database, content, "VARCHAR", str(path))
    breaks = "coalesce(len(string_split(array_to_string(cells, ''), chr(10))) - 1, 0)"
    line = f"(rowid + {skip + 1} + sum(breaks) OVER (ORDER BY rowid) - breaks)::INTEGER"
    return database.create(
        f"SELECT {line} AS line, * FROM (SELECT rowid, cells, {breaks} AS breaks FROM {table}) ORDER BY line"
    )


def _without_blanks_after_quotes(text: str, delimiter: str) -> str:
    """The text without the blanks that stand between a quote and the end of its cell."""
    blanks = BLANKS.replace(delimiter, "")
    at_end_of_cell = f"(?![^{re.escape(delimiter)}\n])"
    return re.sub(f'"[{blanks}]++{at_end_of_cell}', '"', text)


def _check_quotes(text: str, delimiter: str) -> None:
    """Raises `_BadQuotes` unless the strict reader gets through the whole text."""
    for _batch in _csv_rows(text, delimiter):
        pass


def _cleaned(rows: str, raw_cells: list[str], blanks: str, before_quote: str | None) -> str:
    """A query for the table of `Cells`, from SQL for each of the `raw_cells` of some `rows`. It trims off the `blanks`.

    A cell that is wrapped in quotes loses them, if what precedes the first matches the pattern `before_quote`.
    """

    def cleaned(raw: str) -> str:
        cell = f"trim({raw}, {literal(blanks)})" if blanks else raw
        if before_quote is not None:
            wrapped = f"""regexp_full_match({raw}, '{before_quote}"([^"]|"")*"[{BLANKS}]*')"""
            cell = f"""CASE WHEN {wrapped} THEN replace({cell}[2:-2], '""', '"') ELSE {cell} END"""
        return f"nullif({cell}, '')"

    columns = ", ".join(f"{cleaned(raw)} AS c{index}" for index, raw in enumerate(raw_cells))
    return filled_rows_sql(f"(SELECT line, {columns} FROM {rows})", len(raw_cells))


def _swallowed_rows(
    database: Database, rows: str, cells: Cells, delimiter: str, journal: Journal
) -> tuple[Remark, ...]:
    """Warns of quoted cells that seem to hold whole rows, and returns the ledger's remark on them, if there are any.

    Two stray quotes make one cell of the rows between them. It then has a row's delimiters for each line break.
    """
    inside = "regexp_replace(array_to_string(cells, ''), '\\n+', chr(10), 'g')"

    def count_of(mark: str) -> str:
        return f"(len(string_split({inside}, {mark})) - 1)"

    delimiters = count_of(literal(delimiter))
    breaks = count_of("chr(10)")
    whole_rows = f"breaks > 0 AND {delimiters} = {breaks} * (len(cells) - 1)"
    suspects = database.arrays(f"SELECT line, breaks FROM {rows} WHERE {whole_rows} ORDER BY line")
    first_lines = suspects["line"]
    if not len(first_lines):
        return ()
    last_lines = first_lines + suspects["breaks"]
    for line, last in zip(first_lines[:_MOST_WARNINGS].tolist(), last_lines.tolist(), strict=False):
        remedy = "if the quote that opens it is a stray one, those rows are lost: remove it"
        journal.warn(f"the quoted cell on lines {line} to {last} seems to hold whole rows", cells.locate(line), remedy)
    swallowed = int(suspects["breaks"].sum())
    return (Remark(Treatment.SWALLOWED_ROWS, swallowed, Lines.of(cells.path, first_lines)),)


def without_indent(database: Database, cells: Cells) -> Cells:
    """Moves each row left over its empty first cells, as Java PSL does by stripping each line."""
    if not database.rows(f"SELECT 1 FROM {cells.table} WHERE c0 IS NULL LIMIT 1"):
        return cells
    indent = " ".join(f"WHEN {name} IS NOT NULL THEN {index}" for index, name in enumerate(cells.columns))
    rows = f"(SELECT line, [{', '.join(cells.columns)}] AS cells, CASE {indent} END AS indent FROM {cells.table})"
    moved = ", ".join(f"cells[indent + {index + 1}] AS {name}" for index, name in enumerate(cells.columns))
    return replace(cells, table=database.create(f"SELECT line, {moved} FROM {rows}"))
