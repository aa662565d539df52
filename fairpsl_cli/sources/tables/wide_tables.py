"""Opening a table that a manifest names: a file, a sheet, a frame or a query."""

import re
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from fairpsl_cli.core.database import Database, literal
from fairpsl_cli.core.errors import InputError, Location, counted, did_you_mean
from fairpsl_cli.core.journal import Journal
from fairpsl_cli.evidence.doubts import plain
from fairpsl_cli.evidence.ledger import Lines, Remark, Treatment
from fairpsl_cli.options.inputs import Inputs
from fairpsl_cli.sources.base.catalog import WideTable
from fairpsl_cli.sources.base.documents import Node
from fairpsl_cli.sources.databases.queries import query_cells
from fairpsl_cli.sources.formats.cells import Cells
from fairpsl_cli.sources.formats.delimited import read_table_text, split_cells
from fairpsl_cli.sources.formats.guessing import likeliest_delimiter, sample_lines
from fairpsl_cli.sources.formats.typed import frame_table, is_parquet, parquet_table
from fairpsl_cli.sources.formats.workbooks import is_workbook, sheet_cells
from fairpsl_cli.sources.tables.column_forms import ColumnForm, column_part, splits
from fairpsl_cli.sources.tables.stray_rows import stray_rows

ROW_NUMBER = "$row"
_MOST_NAMES_LISTED = 20
# No more digits of a position are read, since Python refuses to convert a very long number.
_POSITION_DIGITS = 9


@dataclass(frozen=True)
class OpenTable:
    """A table whose header has been read, so that its columns can be found by name. `names` is empty if it has none.

    `select` gives the data rows' cells in some columns. `integers` are the columns that came as whole numbers.
    `stray` are the lines that hold no person. `remarks` say what opening the table did to its rows.
    `count` is SQL for how many people a row of selected cells stands for, or None if each row is one person.
    """

    path: str
    names: list[str]
    width: int
    select: Callable[[Sequence[int]], Cells]
    integers: Collection[int] = ()
    header_line: int = 0
    decimal_commas: bool = False
    stray: Collection[int] = ()
    remarks: tuple[Remark, ...] = ()
    count: str | None = None

    @property
    def headcount(self) -> str:
        """SQL for the number of people on the rows that a query gathers."""
        return f"coalesce(sum({self.count}), 0)::BIGINT" if self.count else "count(*)"

    def with_counts(self, index: int, count: str) -> "OpenTable":
        """The table in which a row stands for `count` people, which is SQL on the column at `index`."""

        def select(indices: Sequence[int]) -> Cells:
            return self.select(sorted({*indices, index}))

        return replace(self, select=select, count=count)

    def of_people(self, cells: Cells) -> Cells:
        """Selected cells without the stray rows, and without those that stand for nobody."""
        if self.count:
            cells = replace(cells, table=f"(FROM {cells.table} WHERE {self.count} > 0)")
        if not self.stray:
            return cells
        lines = ", ".join(map(str, self.stray))
        return replace(cells, table=f"(FROM {cells.table} WHERE line NOT IN ({lines}))")

    def heading(self, index: int) -> str:
        """A column's name, or nothing if it has none."""
        return self.names[index] if index < len(self.names) else ""

    def title(self, index: int) -> str:
        """What messages call a column."""
        return self.names[index] if self.is_named(index) else f"column {index + 1}"

    def reference(self, index: int) -> str:
        """How to refer to a column: by its heading if no other has the same, and else by its position from 1."""
        return self.heading(index) if self.is_named(index) else str(index + 1)

    def is_named(self, index: int) -> bool:
        """Whether a column has a name that no other has."""
        return bool(self.heading(index)) and self.names.count(self.heading(index)) == 1

    def index(self, reference: Node) -> int | None:
        """The column of a form, or None for the row number."""
        return self.form(reference).index

    def form(self, reference: Node) -> ColumnForm:
        """A column given by name or by position from 1, perhaps with an operator and an operand after it."""
        text = reference.text()
        if text == ROW_NUMBER:
            return ColumnForm(None, reference)
        for name, operator, operand in [(text, "", ""), *splits(text, self.names)]:
            index = self._find(name, reference)
            if index is not None:
                return ColumnForm(index, reference, operator, operand)
        name = column_part(text)
        raise InputError(f"{self.path} has no column {name!r}", reference.location, self._how_to_name(name))

    def _find(self, name: str, reference: Node) -> int | None:
        """The column with just this name, or else with this name in another case, or else at this position."""
        indices = [index for index, heading in enumerate(self.names) if heading == name]
        if not indices:
            indices = [index for index, heading in enumerate(self.names) if plain(heading) == plain(name)]
        if len(indices) > 1:
            remedy = f"use a position: {' or '.join(str(index + 1) for index in indices)}"
            raise InputError(f"{self.path} has two columns named {name!r}", reference.location, remedy)
        if indices:
            [index] = indices
        elif name.isascii() and name.isdigit():
            index = int(name[:_POSITION_DIGITS]) - 1
        else:
            return None
        return index if 0 <= index < self.width else None

    def _how_to_name(self, name: str) -> str:
        """The remedy for a name that no column has."""
        if self.width == 1 and self.names:
            header = self.names[0]
            if name.lower() in re.split(r"[ |]+", header.lower()):
                separator = "bars" if "|" in header else "spaces"
                return f"{separator} seem to separate its cells; save it with commas or tabs between them"
        listed = ", ".join(self.names[:_MOST_NAMES_LISTED])
        if self.header_line:
            remedy = (
                f"line {self.header_line} is read as its header: {listed}. "
                "Pass over title lines with --skip, or in a manifest with `skip`, or there say `header: false`"
            )
        elif self.names:
            remedy = f"its columns are: {listed}"
        else:
            remedy = "it is read with no header, so give a position from 1. A manifest can name them with `columns`"
        return did_you_mean(name, self.names, remedy)


def open_table(database: Database, table: WideTable, inputs: Inputs, journal: Journal) -> OpenTable:
    """Reads a table in whichever format it has, and finds its header and its stray rows."""
    path = table.path
    if table.sheet and not is_workbook(path):
        raise InputError("`sheet` is for a workbook, such as an .xlsx file", table.sheet.key)
    if table.skip and (table.frame or table.query or is_parquet(path)):
        message = f"{path} has named columns and no lines above them, so there is nothing to skip"
        raise InputError(message, table.cited_at, "leave out --skip, or `skip` in a manifest")
    if table.frame or is_parquet(path):
        return _typed(database, table, journal)
    delimiter = ""
    integers: list[int] = []
    if table.query:
        cells, integers = query_cells(database, table.query, journal)
    elif is_workbook(path):
        cells, integers = sheet_cells(database, path, table.sheet, table.skip, table.cited_at, journal)
    else:
        text = read_table_text(path, table.encoding or inputs.encoding, table.cited_at, journal)
        delimiter = table.delimiter or likeliest_delimiter(sample_lines(text, table.skip))
        cells = split_cells(database, path, text, delimiter, journal, skip=table.skip)
    return _under_its_header(database, table, cells, delimiter, integers, journal)


def _typed(database: Database, table: WideTable, journal: Journal) -> OpenTable:
    """Opens a frame or a Parquet file, whose columns come with names and types."""
    path = table.path
    if table.frame:
        typed = frame_table(database, table.frame, str(path))
    else:
        typed = parquet_table(database, path, table.cited_at, journal)
    opened = OpenTable(str(path), list(table.columns) or typed.names, len(typed.names), typed.select, typed.integers)
    # The columns that nothing uses may be of types that cannot be read.
    with suppress(InputError):
        if opened.width > 1:
            return _with_stray_rows(database, opened, typed.select([0, 1]), journal)
    return opened


def _under_its_header(
    database: Database, table: WideTable, cells: Cells, delimiter: str, integers: list[int], journal: Journal
) -> OpenTable:
    """Opens the cells of a text, a sheet or a query, whose first row may be a header. Only a text has a `delimiter`."""
    names = list(table.columns)
    header_line = 0
    first = database.rows(f"SELECT line, {cells.row_width}, * EXCLUDE (line) FROM {cells.table} LIMIT 1")
    if not first:
        raise InputError("this table is empty", Location(cells.path))
    if table.header or table.query:
        header_line, width, *headings = first[0]
        names = names or [heading or "" for heading in headings[:width]]
    below = f"FROM {cells.table} WHERE line > {header_line}"
    if names and not table.query:
        _check_against_header(database, replace(cells, table=f"({below})"), names, delimiter, journal)

    def select(indices: Sequence[int]) -> Cells:
        columns = ", ".join(f"c{index}" for index in indices)
        return replace(cells, table=database.create(f"SELECT line, {columns} {below}"))

    decimal_commas = _has_decimal_commas(cells.text, delimiter)
    remarks = cells.remarks
    if table.skip:
        remarks += (Remark(Treatment.SKIPPED_LINES, table.skip, Lines(cells.path, (1,))),)
    opened = OpenTable(cells.path, names, cells.width, select, integers, header_line, decimal_commas, remarks=remarks)
    if table.query or cells.width < 2:
        return opened
    first_two = replace(cells, table=f"(SELECT line, c0, c1 {below})")
    return _with_stray_rows(database, opened, first_two, journal)


def _has_decimal_commas(text: str, delimiter: str) -> bool:
    """Whether a text is of a kind that writes decimal commas. Files with semicolons use them for that reason."""
    if delimiter == ";":
        return True
    return delimiter != "," and re.search(r"\d,\d", text) is not None


def _with_stray_rows(database: Database, table: OpenTable, first_two: Cells, journal: Journal) -> OpenTable:
    """The table with its stray rows marked, and a warning of each kind. `first_two` has its first two columns."""
    stray = stray_rows(database, table.names, table.width, first_two.table, table.select)
    remarks = list(table.remarks)
    for treatment, what in ((Treatment.TOTALS, "a total"), (Treatment.SECOND_HEADER, "a second line of headings")):
        lines = [line for line in stray if stray[line] is treatment]
        if not lines:
            continue
        remarks.append(Remark(treatment, len(lines), Lines.of(table.path, np.array(lines))))
        first, *others = lines
        message = f"line {first} is taken for {what}, and not for a person"
        if others:
            message += f", and so are {len(others):,} more"
        journal.warn(message, first_two.locate(first), "if it is a person's row, change its first cell")
    return replace(table, stray=tuple(stray), remarks=tuple(remarks))


def _check_against_header(database: Database, cells: Cells, names: list[str], delimiter: str, journal: Journal) -> None:
    """Refuses a row that is wider than the header or repeats it, and warns of a row with only one cell."""
    named = len(names)
    too_wide = f"SELECT line, {cells.row_width} AS n FROM {cells.table} WHERE n > {named} LIMIT 1"
    for line, width in database.rows(too_wide):
        message = f"this row has {width} cells, but the table has {counted(named, 'column')}"
        remedy = "pass over a title line with --skip 1, or in a manifest with `skip: 1`"
        if delimiter:
            remedy = f"put quotes around a cell that holds {delimiter!r}; {remedy}"
        raise InputError(message, cells.locate(line), remedy)
    repeated = " AND ".join(f"c{index} = {literal(name)}" for index, name in enumerate(names[: cells.width]))
    for (line,) in database.rows(f"SELECT line FROM {cells.table} WHERE {repeated} LIMIT 1"):
        raise InputError("this row repeats the column names", cells.locate(line), "delete it, or say `header: true`")
    if named > 2:
        for (line,) in database.rows(f"SELECT line FROM {cells.table} WHERE {cells.row_width} = 1 LIMIT 1"):
            journal.warn("this row has only one cell; if it is a note or a total, delete it", cells.locate(line))
