"""Sources in the evidence format: a row holds an atom's arguments, then perhaps its value."""

import math
import re
from collections.abc import Collection
from dataclasses import dataclass, replace

from fairpsl_cli.core.database import Database, literal
from fairpsl_cli.core.errors import InputError, Location, Mistakes, counted
from fairpsl_cli.core.journal import Journal
from fairpsl_cli.evidence.kinds import Role
from fairpsl_cli.options.inputs import Inputs
from fairpsl_cli.sources.base.catalog import InlineRows, ListFile, Predicate
from fairpsl_cli.sources.base.staging import Staged
from fairpsl_cli.sources.formats.cells import Cells, number_sql, without_blank_rows
from fairpsl_cli.sources.formats.delimited import read_table_text, split_cells, without_indent
from fairpsl_cli.sources.formats.guessing import (
    VALUE,
    assume_arity,
    evidence_delimiter,
    has_a_like,
    names_a_column,
    sample_lines,
    stands_out,
)
from fairpsl_cli.sources.formats.typed import TypedTable, frame_table, is_parquet, parquet_table
from fairpsl_cli.sources.formats.workbooks import is_workbook, sheet_cells

_VALUE_AFTER_BLANK = re.compile(r"[^\t]*\S[ |]+(0?\.\d+|[01](\.0*)?)")
_VALUE_AFTER_DELIMITER = re.compile(r".*\S[,;\t] ?(0?\.\d+|[01](\.0*)?)")
_ENDS_IN_A_CELL = re.compile(r'[^\t\n "][ "]*$', re.MULTILINE)
_MOST_BAD_ROWS = 5
# The shape of a file is guessed from this many of its first rows.
_SAMPLE_ROWS = 200
_PREDICTED_ROLES = (Role.PREDICTION, Role.DECISION, Role.SCORE, Role.BEFORE)
# pandas stores an index that nobody asked for as a last column of this name.
_PANDAS_INDEX = "__index_level_0__"


@dataclass(frozen=True)
class _Opened:
    """A source's cells. `header` is `yes`, `no` or `auto`, and `integers` are the columns that came as whole numbers.

    Only a text has a `delimiter`.
    """

    cells: Cells
    header: str
    integers: Collection[int] = ()
    delimiter: str = ""


@dataclass(frozen=True)
class _Row:
    """A row's line, and its cells up to the last that is filled."""

    line: int
    cells: tuple[str, ...]


def stage_list_file(
    database: Database, source: ListFile, predicate: Predicate, role: Role, inputs: Inputs, journal: Journal
) -> Staged:
    """Reads a file or frame in the evidence format, and checks its rows. An unknown arity is guessed, and set.

    A first row that may be a header is kept, and described so that it can be judged once all sources are read.
    """
    opened = _open(database, source, predicate.arity, inputs, journal)
    cells = opened.cells
    if source.selection:
        cells = _selected(database, cells, *source.selection)
    first_rows = _first_rows(database, cells)
    skipped = None
    header_width = 0
    if opened.header == "yes" and first_rows:
        header = first_rows.pop(0)
        header_width = len(header.cells)
        headings = tuple(cell for cell in header.cells[: predicate.arity] if cell)
        skipped = (cells.locate(header.line), headings)
        database.run(f"DELETE FROM {cells.table} WHERE line = {header.line}")
    if not first_rows:
        arity = predicate.arity or 1
        nothing = ", ".join(f"'' AS a{index}" for index in range(arity))
        query = f"SELECT 0 AS line, {nothing}, 1.0 AS value WHERE false"
        return Staged(query, arity, str(source.path), skipped_row=skipped)

    first = first_rows[0]
    sample = [row.cells for row in first_rows]
    widths = [len(row) for row in sample]
    # This is the commonest width or, of several, the greatest.
    width = max(sorted(set(widths), reverse=True), key=widths.count)
    arity = predicate.arity or assume_arity(database, cells, width, first.line, predicate, role, journal)
    has_value = width > arity or (width < arity and max(widths) > arity)
    may_be_header = opened.header == "auto"
    first_has_value = has_value and len(first.cells) == arity + 1
    first_value_is_word = may_be_header and first_has_value and names_a_column(first.cells[-1])

    _check_rows(database, cells, predicate.name, arity, has_value, first.line, first_value_is_word)
    if not has_value and role in _PREDICTED_ROLES:
        remedy = "add a last column with each score or decision, 0 included"
        raise InputError("these predictions have no value column", cells.locate(first.line), remedy)
    if not has_value and role is not Role.TARGET:
        if cells.width > arity:
            stray_tabs = opened.delimiter == "\t" and header_width <= arity
            _refuse_empty_values(cells, first.line, predicate.name, stray_tabs, journal)
        _warn_of_swallowed_values(sample, cells.locate(first.line), predicate.name, journal)

    staged = Staged(
        _atoms_query(cells, arity, has_value),
        arity,
        str(source.path),
        columns=tuple(range(arity)),
        frame=source.frame,
        integers=opened.integers,
    )
    # A first row with a proper value is no header.
    if not may_be_header or (has_value and not first_value_is_word):
        return replace(staged, skipped_row=skipped)
    return replace(
        staged,
        first_row=first.cells,
        first_location=cells.locate(first.line),
        first_value_is_word=first_value_is_word,
        first_row_stands_out=stands_out(sample),
        first_row_has_a_like=has_a_like(sample),
    )


def _first_rows(database: Database, cells: Cells) -> list[_Row]:
    query = f"SELECT line, {cells.row_width}, * EXCLUDE (line) FROM {cells.table} LIMIT {_SAMPLE_ROWS}"
    rows = []
    for line, width, *texts in database.rows(query):
        rows.append(_Row(line, tuple(text or "" for text in texts[:width])))
    return rows


def _atoms_query(cells: Cells, arity: int, has_value: bool) -> str:
    """The query of a `Staged`. A value that is no number is NaN, and with no column of values each is 1."""
    arguments = ", ".join(f"coalesce(c{index}, '') AS a{index}" for index in range(arity))
    number = number_sql(f"c{arity}")
    value = f"coalesce({number}, 'NaN'::DOUBLE)" if has_value else "1::DOUBLE"
    return f"SELECT line, {arguments}, {value} AS value FROM {cells.table}"


def _open(database: Database, source: ListFile, arity: int | None, inputs: Inputs, journal: Journal) -> _Opened:
    """Splits a source into cells by its format. The `arity`, if it is known, helps to guess a text's delimiter."""
    path = source.path
    if source.frame:
        return _open_typed(database, frame_table(database, source.frame, str(path)))
    if is_parquet(path):
        return _open_typed(database, parquet_table(database, path, source.cited_at, journal))
    header = source.header or inputs.header
    if is_workbook(path):
        cells, integers = sheet_cells(database, path, sheet=None, skip=0, cited_at=source.cited_at, journal=journal)
        return _Opened(cells, header, integers)
    text = source.content
    if text is None:
        text = read_table_text(path, source.encoding or inputs.encoding, source.cited_at, journal)
    delimiter = evidence_delimiter(path, sample_lines(text), arity)
    cells = split_cells(database, path, text, delimiter, journal, quoting=delimiter != "\t")
    if delimiter == "\t":
        cells = without_indent(database, cells)
    return _Opened(cells, header, delimiter=delimiter)


def _open_typed(database: Database, table: TypedTable) -> _Opened:
    width = len(table.names)
    if width > 1 and table.names[-1] == _PANDAS_INDEX:
        width -= 1
    cells = replace(table.select(range(width)), width=width)
    return _Opened(without_blank_rows(database, cells), "no", table.integers)


def _selected(database: Database, cells: Cells, kind: str, name: str) -> Cells:
    """The rows of one kind and predicate in the standard output of `infer`, in the evidence format.

    There a row has its kind, its predicate, its value and then its arguments.
    """
    rows = f"FROM {cells.table} WHERE c0 = {literal(kind)} AND c1 = {literal(name)}"
    [(width,)] = database.rows(f"SELECT max({cells.row_width}) {rows}")
    for (line,) in database.rows(f"SELECT line {rows} AND {cells.row_width} < 4 ORDER BY line LIMIT 1"):
        raise InputError("this row has no argument", cells.locate(line), "was the output of infer cut short?")
    arguments = cells.columns[3:width]
    columns = [*arguments, "c2"]
    moved = ", ".join(f"{column} AS c{index}" for index, column in enumerate(columns))
    return replace(cells, table=database.create(f"SELECT line, {moved} {rows}"), width=len(columns))


def _check_rows(
    database: Database, cells: Cells, name: str, arity: int, has_value: bool, first_line: int, first_is_header: bool
) -> None:
    """Raises a mistake for each of the first few rows with a wrong width, a bad value or an empty first cell."""
    expected_width = arity + 1 if has_value else arity
    header_line = first_line if first_is_header else 0
    cell = f"c{arity}" if cells.width > arity else "NULL::VARCHAR"
    bad_value = f"NOT coalesce({number_sql(cell)} BETWEEN 0 AND 1, false)" if has_value else "false"
    bad_rows = database.rows(
        f"SELECT line, {cells.row_width}, {cell}, {number_sql(cell)}, c0 IS NULL FROM {cells.table} "
        f"WHERE ({cells.row_width} <> {expected_width} OR {bad_value} OR c0 IS NULL) "
        f"AND line > {header_line} ORDER BY line LIMIT {_MOST_BAD_ROWS}"
    )
    mistakes = Mistakes()
    for line, width, text, value, starts_empty in bad_rows:
        location = cells.locate(line)
        takes = f"{name} takes {counted(arity, 'argument')} and perhaps a value"
        title = "if this line is a title, delete it; " if line == first_line else ""
        if width > arity + 1:
            mistakes.add(f"{width} columns, expected at most {arity + 1}", location, f"{title}{takes}")
        elif width < arity:
            remedy = f"{title}{takes}, separated by tabs, commas or semicolons"
            mistakes.add(f"{counted(width, 'column')}, expected at least {arity}", location, remedy)
        elif starts_empty:
            mistakes.add("the first cell of this row is empty", location, takes)
        elif width != expected_width:
            message = "this row has no value, unlike the others" if has_value else "only some rows have a value"
            mistakes.add(message, location, f"{title}give a value on every row or on none")
        else:
            mistakes.add(bad_value_message(text, value), location, f"{takes} from 0 to 1")
    mistakes.raise_if_any()


def _refuse_empty_values(cells: Cells, first_line: int, name: str, stray_tabs: bool, journal: Journal) -> None:
    """Refuses a column of values that has nothing in it, where leaving the column out would make each value 1.

    Java PSL strips each line, so a column that may be only `stray_tabs` must still load, with at most a warning.
    """
    location = cells.locate(first_line)
    remedy = "fill it in, or delete the rows that have no value; if each atom is simply true, delete the empty column"
    if not stray_tabs:
        raise InputError(f"the column of values of {name} is empty", location, remedy)
    *_, from_first_line = cells.text.split("\n", first_line - 1)
    if not _ENDS_IN_A_CELL.search(from_first_line):
        journal.warn(f"each row ends in a tab with no value after it, so each {name} is read as 1", location, remedy)


def bad_value_message(text: str, value: float | None, bounds: str = "[0, 1]") -> str:
    if value is None or math.isnan(value):
        return f"value {text!r} is not a number"
    return f"value {text} is outside {bounds}"


def _warn_of_swallowed_values(sample: list[tuple[str, ...]], location: Location, name: str, journal: Journal) -> None:
    """Warns if rows that are read with no value seem to have one, as their last cell or at the end of it."""
    # The first row may be a header, so it counts only if it is alone.
    rows = sample[1:] or sample
    last = [row[-1] for row in rows]
    if len(sample[0]) > 1 and all(map(VALUE.fullmatch, last)) and any("." in cell for cell in last):
        message = f"the last column looks like values, but is read as the last argument of {name}"
        journal.warn(message, location, f"check how many arguments {name} has in the rules")
    elif all(map(_VALUE_AFTER_BLANK.fullmatch, last)) and (len(last) > 2 or "." in last[0]):
        message = "each row seems to end in a value, but is read as one constant"
        journal.warn(message, location, "separate the columns with tabs, commas or semicolons")
    elif len(sample[0]) == 1 and all(map(_VALUE_AFTER_DELIMITER.fullmatch, last)):
        message = "each row seems to end in a value, but is read as one constant"
        journal.warn(message, location, "if a whole row is in quotes, take those away")


def stage_inline_rows(database: Database, source: InlineRows, predicate: Predicate) -> Staged:
    """Reads the rows that a config lists in place. An unknown arity is set to the length of the first."""
    arity = predicate.arity or len(source.rows[0].items()) or 1
    predicate.arity = arity
    lines = []
    arguments = []
    values = []
    for row in source.rows:
        cells = row.items()
        if len(cells) - arity not in (0, 1):
            message = f"{counted(len(cells), 'cell')}, but {predicate.name} takes {arity} and perhaps a value"
            raise InputError(message, row.location)
        value = cells[arity].number() if len(cells) > arity else 1.0
        if not 0 <= value <= 1:
            raise InputError(bad_value_message(cells[arity].text(), value), cells[arity].location)
        lines.append(cells[0].location.line)
        arguments.append([cell.text() for cell in cells[:arity]])
        values.append(value)
    table = database.create(
        "SELECT unnest(?::INTEGER[]) AS line, unnest(?::VARCHAR[][]) AS cells, unnest(?::DOUBLE[]) AS value",
        [lines, arguments, values],
    )
    columns = ", ".join(f"cells[{index + 1}] AS a{index}" for index in range(arity))
    return Staged(f"SELECT line, {columns}, value FROM {table}", arity, source.rows[0].location.path)
