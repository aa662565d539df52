"""Sources that a manifest maps from the columns of a CSV, TSV or Parquet table."""

import re
from dataclasses import dataclass, replace

from fairpsl_cli.core.database import Database, literal
from fairpsl_cli.core.errors import InputError, Location, counted, did_you_mean
from fairpsl_cli.core.journal import Journal
from fairpsl_cli.core.options import Inputs
from fairpsl_cli.evidence.kinds import Role
from fairpsl_cli.language.printing import number_text
from fairpsl_cli.sources.catalog import Columns, RowFilter, WideTable
from fairpsl_cli.sources.cells import Cells, number_sql
from fairpsl_cli.sources.delimited import read_table_text, split_cells
from fairpsl_cli.sources.documents import Node
from fairpsl_cli.sources.guessing import likeliest_delimiter, sample_lines
from fairpsl_cli.sources.list_files import bad_value_message
from fairpsl_cli.sources.spelling import with_folded_names
from fairpsl_cli.sources.staging import Staged
from fairpsl_cli.sources.typed import is_parquet, parquet_cells

ROW_NUMBER = "$row"


@dataclass(frozen=True)
class OpenTable:
    """The data rows of a table, and the names of its columns."""

    cells: Cells
    names: list[str]
    header_line: int = 0
    decimal_commas: bool = False

    def column(self, reference: Node) -> str:
        """SQL for a column given by name, by position from 1, or as the row number."""
        name = reference.text()
        if name == ROW_NUMBER:
            return "row::VARCHAR"
        exact = [index for index, each in enumerate(self.names) if each == name]
        found = exact or [index for index, each in enumerate(self.names) if each.lower() == name.lower()]
        if len(found) > 1:
            raise InputError(f"{self.cells.path} has two columns named {name!r}", reference.location, "use a position")
        if not found and name.isascii() and name.isdigit() and 1 <= int(name[:9]) <= self.cells.width:
            found = [int(name[:9]) - 1]
        if found and found[0] < self.cells.width:
            return f"c{found[0]}"
        remedy = "name them with `columns`, or give a position from 1"
        if self.header_line:
            remedy = (
                f"line {self.header_line} is read as its header: {', '.join(self.names[:20])}. "
                "Pass over title lines with `skip`, or say `header: false`"
            )
        message = f"{self.cells.path} has no column {name!r}"
        raise InputError(message, reference.location, did_you_mean(name, self.names, remedy))


def open_table(database: Database, table: WideTable, inputs: Inputs, journal: Journal) -> OpenTable:
    if is_parquet(table.path):
        cells, names = parquet_cells(database, table.path, table.cited_at, journal)
        return OpenTable(
            replace(cells, table=f"(SELECT line AS row, * FROM {cells.table})"), list(table.columns) or names
        )
    text = read_table_text(table.path, table.encoding or inputs.encoding, table.cited_at, journal)
    delimiter = table.delimiter or likeliest_delimiter(sample_lines(text, table.skip))
    cells = split_cells(database, table.path, text, delimiter, journal, skip=table.skip)
    names, header_line = list(table.columns), 0
    first = database.rows(f"SELECT line, {cells.row_width}, * EXCLUDE (line) FROM {cells.table} LIMIT 1")
    if not first:
        raise InputError("this table is empty", Location(str(table.path)))
    if table.header:
        header_line, width, *headings = first[0]
        names = names or [heading or "" for heading in headings[:width]]
    rows = f"(SELECT row_number() OVER () AS row, * FROM {cells.table} WHERE line > {header_line})"
    decimal_commas = delimiter == ";" or (delimiter != "," and re.search(r"\d,\d", text) is not None)
    opened = OpenTable(Cells(rows, cells.width, table.path, text), names, header_line, decimal_commas)
    if names:
        _check_widths(database, opened, delimiter, journal)
    return opened


def _check_widths(database: Database, table: OpenTable, delimiter: str, journal: Journal) -> None:
    cells, named = table.cells, len(table.names)
    for line, width in database.rows(
        f"SELECT line, {cells.row_width} AS n FROM {cells.table} WHERE n > {named} LIMIT 1"
    ):
        raise InputError(
            f"this row has {width} cells, but the table has {counted(named, 'column')}",
            cells.locate(line),
            f"put quotes around a cell that holds {delimiter!r}; pass over a title line with `skip: 1`",
        )
    repeated = " AND ".join(f"c{index} = {literal(name)}" for index, name in enumerate(table.names[: cells.width]))
    for (line,) in database.rows(f"SELECT line FROM {cells.table} WHERE {repeated} LIMIT 1"):
        raise InputError("this row repeats the column names", cells.locate(line), "delete it, or say `header: true`")
    if named > 2:
        for (line,) in database.rows(f"SELECT line FROM {cells.table} WHERE {cells.row_width} = 1 LIMIT 1"):
            journal.warn("this row has only one cell; if it is a note or a total, delete it", cells.locate(line))


def stage_columns(database: Database, source: Columns, table: OpenTable, role: Role, journal: Journal) -> Staged:
    return _Mapper(database, source, table, journal).stage(role)


class _Mapper:
    def __init__(self, database: Database, source: Columns, table: OpenTable, journal: Journal) -> None:
        self._database, self._source, self._table, self._journal = database, source, table, journal
        self._conditions = ["true"]

    def stage(self, role: Role) -> Staged:
        source = self._source
        for row_filter in source.where:
            self._conditions += self._filter(row_filter)
        first = self._present(source.arguments[0])
        with_first = self._rows
        arguments = [first, *map(self._present, source.arguments[1:])]
        rows_with_arguments = self._rows
        value = self._value(self._present(source.value)) if source.value else "1"
        if source.value and role is Role.OBSERVED:
            query = (
                f"SELECT count(*), min(line) FROM {rows_with_arguments} AND NOT coalesce({self._conditions[-1]}, false)"
            )
            [(missing, line)] = self._database.rows(query)
            if missing:
                message = f"{source.value.text()} is missing on {counted(missing, 'row')}, which yield no atom"
                self._journal.note(
                    message, self._table.cells.locate(line), "in a logical rule, an unlisted closed atom is 0"
                )
        orders = [arguments, [arguments[1], arguments[0], *arguments[2:]]] if source.symmetric else [arguments]
        queries = [
            f"SELECT line, {', '.join(f'{cell} AS a{index}' for index, cell in enumerate(order))}, "
            f"({value})::DOUBLE AS value FROM {self._rows}"
            for order in orders
        ]
        staged = self._database.create(" UNION ALL ".join(queries))
        incomplete = None
        if role is Role.OBSERVED and with_first != self._rows:
            incomplete = f"SELECT {first} FROM {with_first} AND NOT coalesce({' AND '.join(self._conditions)}, false)"
        return Staged(f"SELECT * FROM {staged}", len(arguments), str(source.table.path), True, incomplete)

    @property
    def _rows(self) -> str:
        return f"{self._table.cells.table} WHERE {' AND '.join(self._conditions)}"

    def _present(self, reference: Node) -> str:
        """A column, where a row with a missing cell in it yields no atom."""
        column = self._table.column(reference)
        self._conditions.append(f"{column} NOT IN ({', '.join(map(literal, ('', *self._source.missing)))})")
        return column

    def _among(self, column: str, values: tuple[Node, ...]) -> str:
        rows = self._table.cells.table
        for node in values:
            if not self._database.rows(f"SELECT 1 FROM {rows} WHERE {column} = ? LIMIT 1", [node.text()]):
                seen = self._database.rows(f"SELECT DISTINCT {column} FROM {rows} WHERE {column} <> '' LIMIT 200")
                remedy = did_you_mean(node.text(), sorted(value for (value,) in seen))
                self._journal.warn(f"no row has {node.text()!r} in this column", node.location, remedy)
        self._check_spelling(column, values)
        return f"{column} IN ({', '.join(literal(node.text()) for node in values)})"

    def _check_spelling(self, column: str, values: tuple[Node, ...]) -> None:
        """A cell that differs from a listed value only in case or form would silently fail the test."""
        listed = ", ".join(literal(node.text()) for node in values)
        cells = (
            f"SELECT min(line) AS id, {column} AS name FROM {self._table.cells.table} WHERE name <> '' GROUP BY name"
        )
        wanted = f"SELECT -generate_subscripts([{listed}], 1), unnest([{listed}])"
        names = with_folded_names(self._database, f"FROM {self._database.create(f'{cells} UNION ALL {wanted}')}")
        for line, cell in self._database.rows(
            f"SELECT id, name FROM {names} WHERE name NOT IN ({listed}) "
            f"AND folded IN (SELECT folded FROM {names} WHERE id < 0) ORDER BY id LIMIT 1"
        ):
            message = f"{cell!r} differs only in case or form from a value listed at {values[0].location}"
            self._journal.warn(message, self._table.cells.locate(line), "it does not match; list both spellings")

    def _filter(self, row_filter: RowFilter) -> list[str]:
        column = self._table.column(row_filter.column) if row_filter.among else self._present(row_filter.column)
        conditions = [self._among(column, row_filter.among)] if row_filter.among else []
        if row_filter.excluded:
            conditions.append(f"NOT {self._among(column, row_filter.excluded)}")
        for operator, bound in ((">=", row_filter.minimum), ("<=", row_filter.maximum)):
            if bound is not None:
                conditions.append(f"{self._number(column, -1e308, 1e308)} {operator} {bound!r}::DOUBLE")
        return conditions

    def _value(self, column: str) -> str:
        if self._source.true_if:
            return self._among(column, self._source.true_if)
        zero, one = self._source.scale or (0.0, 1.0)
        number = self._number(column, min(zero, one), max(zero, one))
        return f"({number} - {zero!r}::DOUBLE) / {one - zero!r}::DOUBLE + 0"

    def _number(self, column: str, low: float, high: float) -> str:
        number, cells = number_sql(column), self._table.cells
        # `1,234` may be a fraction or a thousand. Where commas may mark decimals, so may `1.234`.
        marks = ",." if self._table.decimal_commas else ","
        grouped = f"regexp_full_match({column}, '-?[1-9][0-9]{{0,2}}[{marks}][0-9]{{3}}')"
        ambiguous = f"({grouped} AND 1000 * {number} BETWEEN {low!r} AND {high!r})"
        for line, text, value, is_ambiguous in self._database.rows(
            f"SELECT line, {column}, {number}, {ambiguous} FROM {self._rows} AND "
            f"({ambiguous} OR NOT coalesce({number} BETWEEN {low!r} AND {high!r}, false)) ORDER BY line LIMIT 1"
        ):
            if is_ambiguous:
                message = f"the separator in {text!r} may mark decimals or thousands"
                raise InputError(message, cells.locate(line), "save the numbers with no thousands separator")
            remedy = "list markers under `missing`, map words with `true_if`, and scale numbers with `range`"
            bounds = f"[{number_text(low)}, {number_text(high)}]"
            raise InputError(bad_value_message(text, value, bounds), cells.locate(line), remedy)
        return number
