"""From delimited text to a DuckDB query over its cells, each row with its line number."""

import csv
import re
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from fairpsl_cli import limits
from fairpsl_cli.errors import InputError, LimitError, Location
from fairpsl_cli.evidence.catalog import Kind
from fairpsl_cli.evidence.database import Database, literal
from fairpsl_cli.files import decode, read_bytes
from fairpsl_cli.journal import Journal

DELIMITERS = ("\t", ";", ",")
_BLANKS = " \t\u00a0"
_SAMPLE_LINES = 200
_LONGEST_LINE = 2**21


@dataclass(frozen=True)
class Cells:
    """A table with the columns `line`, `c0`, `c1`, ... Empty cells are NULL, and blank rows are gone."""

    table: str
    width: int
    path: Path
    text: str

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


def locate_line(path: Path, text: str, line: int) -> Location:
    match = next(islice(re.finditer(r"^.*$", text, re.MULTILINE), line - 1, None), None)
    return Location(str(path), line, 0, match[0] if match else "")


def read_table_text(path: Path, encoding: str | None, cited_at: Location | None, journal: Journal) -> str:
    data = read_bytes(path, journal, limits.TABLE_BYTES, cited_at)
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b")):
        remedy = "export a workbook as CSV, and end the name of a gzip file in .gz"
        raise InputError("this is a workbook or an archive, not text", Location(str(path)), remedy)
    return decode(data, path, encoding, "name its encoding with --encoding, such as cp1252 or utf-16-le")


def sample_lines(text: str) -> list[str]:
    lines = (match[0].strip() for match in re.finditer(r"[^\n]+", text))
    return [line[:10_000] for line in islice(filter(None, lines), _SAMPLE_LINES)]


def split_sample(lines: list[str], delimiter: str) -> list[list[str]]:
    return [next(csv.reader([line], delimiter=delimiter, skipinitialspace=True)) for line in lines]


def likeliest_delimiter(lines: list[str]) -> str:
    """The one that splits the most lines. A semicolon wins a tie, since its files have decimal commas."""
    splitting = {each: sum(len(row) > 1 for row in split_sample(lines, each)) for each in DELIMITERS}
    return max(DELIMITERS, key=splitting.__getitem__) if any(splitting.values()) else ","


def read_cells(database: Database, path: Path, text: str, delimiter: str, quoting: bool) -> Cells:
    """With `quoting`, quotes protect delimiters and line breaks. Without it they only wrap a cell."""
    quoting = quoting and '"' in text
    # DuckDB skips empty lines, which would shift the line numbers; and it drops an unclosed quote with all that
    # follows, which shows as the loss of the extra last row.
    padded = f"{text}\n" if not text.endswith("\n") else text
    if "\n\n" in padded or padded.startswith("\n"):
        padded = re.sub(r"(?m)^\n", " \n", padded)
    if quoting:
        # DuckDB sees an opening quote only after at most one blank.
        blanks = f"[{_BLANKS.replace(delimiter, '')}]++"
        padded = re.sub(f'(?<![^{re.escape(delimiter)}\n]){blanks}(?=")', "", padded)
    content = f"{padded}{'end' if quoting else ''}".encode()
    width = _widest_row(content, delimiter, path)
    scratch = database.scratch_file(content)
    quote = literal('"' if quoting else "")
    names = [f"c{index}" for index in range(width)]
    reader = (
        f"read_csv({literal(str(scratch))}, auto_detect=false, header=false, delim={literal(delimiter)}, "
        f"quote={quote}, escape={quote}, columns={dict.fromkeys(names, 'VARCHAR')}, null_padding=true, "
        f"new_line='\\n', parallel={not quoting}, max_line_size={_LONGEST_LINE}, buffer_size={4 * _LONGEST_LINE})"
    )
    cells = {name: name for name in names}
    if any(blank in padded for blank in _BLANKS.replace(delimiter, "")):
        cells = {name: f"trim({cell}, {literal(_BLANKS)})" for name, cell in cells.items()}
    if '"' in text and not quoting:
        cells = {name: _unwrapped(cell) for name, cell in cells.items()}
    cleaned = ", ".join(f"nullif({cell}, '') AS {name}" for name, cell in cells.items())
    filled = f"coalesce({', '.join(names)}) IS NOT NULL"
    if not quoting:
        query = f"SELECT * FROM (SELECT (row_number() OVER ())::INTEGER AS line, {cleaned} FROM {reader})"
        result = Cells(database.read(f"{query} WHERE {filled}", path), width, path, text)
    else:
        breaks = f"len(string_split(concat({', '.join(names)}), chr(10)))"
        rows = database.read(f"SELECT {breaks} AS lines, {cleaned} FROM {reader}", path)
        _check_quotes_close(database, rows, content.count(b"\n") + 1, path, text)
        line = "(sum(lines) OVER (ORDER BY rowid) - lines + 1)::INTEGER"
        query = f"SELECT * FROM (SELECT {line} AS line, {', '.join(names)} FROM {rows})"
        last = content.count(b"\n")
        result = Cells(database.create(f"{query} WHERE {filled} AND line <= {last} ORDER BY line"), width, path, text)
        database.drop(rows)
    scratch.unlink()
    return result


def _widest_row(content: bytes, delimiter: str, path: Path) -> int:
    octets = np.frombuffer(content, np.uint8)
    line_ends = np.flatnonzero(octets == ord("\n"))
    lengths = np.diff(line_ends, prepend=-1)
    if lengths.max() >= _LONGEST_LINE:
        message = f"this line is over the limit of {_LONGEST_LINE // 2**20} MiB"
        raise LimitError(message, Location(str(path), int(lengths.argmax()) + 1))
    widths = np.diff(np.searchsorted(np.flatnonzero(octets == ord(delimiter)), line_ends), prepend=0) + 1
    if widths.max() > limits.TABLE_COLUMNS:
        message = f"this row is over the limit of {limits.TABLE_COLUMNS:,} columns"
        raise LimitError(message, Location(str(path), int(widths.argmax()) + 1))
    return int(widths.max())


def _unwrapped(cell: str) -> str:
    inside = f"""replace({cell}[2:-2], '""', '"')"""
    return f"""CASE WHEN regexp_full_match({cell}, '"([^"]|"")*"') THEN {inside} ELSE {cell} END"""


def _check_quotes_close(database: Database, rows: str, lines: int, path: Path, text: str) -> None:
    [(read, in_last_row)] = database.rows(f"SELECT sum(lines), arg_max(lines, rowid) FROM {rows}")
    if read != lines or in_last_row != 1:
        line = max((read or 0) - (in_last_row or 0), 0) + 1
        raise InputError("a quote that opens here or just below is never closed", locate_line(path, text, line))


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
    return f"CASE WHEN regexp_full_match({cell}, '[-+]?[0-9]+') THEN {cast} END" if kind is Kind.INTEGER else cast


def folded_sql(cell: str) -> str:
    """SQL for a constant without its case or form, so that `Alice` meets `alice` and `7` meets `7.0`."""
    number = f"regexp_replace({cell}, '^\\+?0*([0-9]+?)([.,]0*)?$', '\\1')"
    return f"CASE WHEN {cell} < ':' THEN lower({number}) ELSE lower(nfc_normalize({cell})) END"
