"""Opening a table that a manifest names: a file, a sheet, a frame or a query."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

from fairpsl_cli.core.database import Database, literal
from fairpsl_cli.core.errors import InputError, Location, counted, did_you_mean
from fairpsl_cli.core.journal import Journal
from fairpsl_cli.core.options import Inputs
from fairpsl_cli.sources.catalog import WideTable
from fairpsl_cli.sources.cells import Cells
from fairpsl_cli.sources.databases.queries import query_cells
from fairpsl_cli.sources.delimited import read_table_text, split_cells
from fairpsl_cli.sources.documents import Node
from fairpsl_cli.sources.guessing import likeliest_delimiter, sample_lines
from fairpsl_cli.sources.typed import frame_table, is_parquet, parquet_table
from fairpsl_cli.sources.workbooks import is_workbook, sheet_cells

ROW_NUMBER = "$row"


@dataclass(frozen=True)
class OpenTable:
    """`select` gives the data rows' cells in some columns. `integers` are the columns that came as whole numbers."""

    path: str
    names: list[str]
    width: int
    select: Callable[[Sequence[int]], Cells]
    integers: Collection[int] = ()
    header_line: int = 0
    decimal_commas: bool = False

    def index(self, reference: Node) -> int | None:
        """A column given by name or by position from 1, or None for the row number."""
        name = reference.text()
        if name == ROW_NUMBER:
            return None
        exact = [index for index, each in enumerate(self.names) if each == name]
        found = exact or [index for index, each in enumerate(self.names) if each.lower() == name.lower()]
        if len(found) > 1:
            raise InputError(f"{self.path} has two columns named {name!r}", reference.location, "use a position")
        if not found and name.isascii() and name.isdigit() and 1 <= int(name[:9]) <= self.width:
            found = [int(name[:9]) - 1]
        if found and found[0] < self.width:
            return found[0]
        remedy = "name them with `columns`, or give a position from 1"
        if self.header_line:
            remedy = (
                f"line {self.header_line} is read as its header: {', '.join(self.names[:20])}. "
                "Pass over title lines with --skip, or in a manifest with `skip`, or there say `header: false`"
            )
        elif self.names:
            remedy = f"its columns are: {', '.join(self.names[:20])}"
        raise InputError(
            f"{self.path} has no column {name!r}", reference.location, did_you_mean(name, self.names, remedy)
        )


def open_table(database: Database, table: WideTable, inputs: Inputs, journal: Journal) -> OpenTable:
    path, delimiter, integers = table.path, "", list[int]()
    if table.sheet and not is_workbook(path):
        raise InputError("`sheet` is for a workbook, such as an .xlsx file", table.sheet.key)
    if table.frame or is_parquet(path):
        typed = (
            frame_table(database, table.frame, str(path))
            if table.frame
            else parquet_table(database, path, table.cited_at, journal)
        )
        return OpenTable(str(path), list(table.columns) or typed.names, len(typed.names), typed.select, typed.integers)
    if table.query:
        cells, integers = query_cells(database, table.query, journal)
    elif is_workbook(path):
        cells, integers = sheet_cells(database, path, table.sheet, table.skip, table.cited_at, journal)
    else:
        text = read_table_text(path, table.encoding or inputs.encoding, table.cited_at, journal)
        delimiter = table.delimiter or likeliest_delimiter(sample_lines(text, table.skip))
        cells = split_cells(database, path, text, delimiter, journal, skip=table.skip)
    return _under_its_header(database, table, cells, delimiter, integers, journal)


def _under_its_header(
    database: Database, table: WideTable, cells: Cells, delimiter: str, integers: list[int], journal: Journal
) -> OpenTable:
    names, header_line = list(table.columns), 0
    first = database.rows(f"SELECT line, {cells.row_width}, * EXCLUDE (line) FROM {cells.table} LIMIT 1")
    if not first:
        raise InputError("this table is empty", Location(cells.path))
    if table.header or table.query:
        header_line, width, *headings = first[0]
        names = names or [heading or "" for heading in headings[:width]]
    below = f"FROM {cells.table} WHERE line > {header_line}"
    if names and not table.query:
        _check_widths(database, replace(cells, table=f"({below})"), names, delimiter, journal)

    def select(indices: Sequence[int]) -> Cells:
        columns = ", ".join(f"c{index}" for index in indices)
        return replace(cells, table=database.create(f"SELECT line, {columns} {below}"))

    decimal_commas = delimiter == ";" or (delimiter != "," and re.search(r"\d,\d", cells.text) is not None)
    return OpenTable(cells.path, names, cells.width, select, integers, header_line, decimal_commas)


def _check_widths(database: Database, cells: Cells, names: list[str], delimiter: str, journal: Journal) -> None:
    named, quoting = len(names), f"put quotes around a cell that holds {delimiter!r}; " * bool(delimiter)
    for line, width in database.rows(
        f"SELECT line, {cells.row_width} AS n FROM {cells.table} WHERE n > {named} LIMIT 1"
    ):
        raise InputError(
            f"this row has {width} cells, but the table has {counted(named, 'column')}",
            cells.locate(line),
            f"{quoting}pass over a title line with --skip 1, or in a manifest with `skip: 1`",
        )
    repeated = " AND ".join(f"c{index} = {literal(name)}" for index, name in enumerate(names[: cells.width]))
    for (line,) in database.rows(f"SELECT line FROM {cells.table} WHERE {repeated} LIMIT 1"):
        raise InputError("this row repeats the column names", cells.locate(line), "delete it, or say `header: true`")
    if named > 2:
        for (line,) in database.rows(f"SELECT line FROM {cells.table} WHERE {cells.row_width} = 1 LIMIT 1"):
            journal.warn("this row has only one cell; if it is a note or a total, delete it", cells.locate(line))
