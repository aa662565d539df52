"""Atoms from the columns of a table, as a manifest maps them."""

from dataclasses import replace

from fairpsl_cli.core.database import Database, literal
from fairpsl_cli.core.errors import InputError, counted, did_you_mean
from fairpsl_cli.core.journal import Journal
from fairpsl_cli.evidence.kinds import Role
from fairpsl_cli.language.printing import number_text
from fairpsl_cli.sources.catalog import Columns, RowFilter
from fairpsl_cli.sources.cells import number_sql
from fairpsl_cli.sources.documents import Node
from fairpsl_cli.sources.list_files import bad_value_message
from fairpsl_cli.sources.spelling import with_folded_names
from fairpsl_cli.sources.staging import Staged
from fairpsl_cli.sources.wide_tables import OpenTable


def stage_columns(database: Database, source: Columns, table: OpenTable, role: Role, journal: Journal) -> Staged:
    return _Mapper(database, source, table, journal).stage(role)


class _Mapper:
    def __init__(self, database: Database, source: Columns, table: OpenTable, journal: Journal) -> None:
        self._database, self._source, self._table, self._journal = database, source, table, journal
        self._conditions = ["true"]
        used = [*source.arguments, *filter(None, [source.value]), *(each.column for each in source.where)]
        self._cells = table.select(sorted({index for index in map(table.index, used) if index is not None}) or [0])
        self._cells = replace(self._cells, table=f"(SELECT rowid + 1 AS row, * FROM {self._cells.table})")

    def _column(self, reference: Node) -> str:
        index = self._table.index(reference)
        return "row::VARCHAR" if index is None else f"c{index}"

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
                self._journal.note(message, self._cells.locate(line), "in a logical rule, an unlisted closed atom is 0")
        columns = ", ".join(f"{cell} AS a{index}" for index, cell in enumerate(arguments))
        query = f"SELECT line, {columns}, ({value})::DOUBLE AS value FROM {self._rows}"
        incomplete = None
        if role is Role.OBSERVED and with_first != self._rows:
            incomplete = f"SELECT {first} FROM {with_first} AND NOT coalesce({' AND '.join(self._conditions)}, false)"
        origins = tuple(map(self._table.index, source.arguments))
        return Staged(
            query,
            len(arguments),
            self._table.path,
            repeats_expected=True,
            incomplete=incomplete,
            symmetric=source.symmetric,
            columns=origins,
            frame=source.table.frame,
            integers=self._table.integers,
        )

    @property
    def _rows(self) -> str:
        return f"{self._cells.table} WHERE {' AND '.join(self._conditions)}"

    def _present(self, reference: Node) -> str:
        """A column, where a row with a missing cell in it yields no atom."""
        column = self._column(reference)
        self._conditions.append(f"{column} NOT IN ({', '.join(map(literal, ('', *self._source.missing)))})")
        return column

    def _among(self, column: str, values: tuple[Node, ...]) -> str:
        rows = self._cells.table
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
        cells = f"SELECT min(line) AS id, {column} AS name FROM {self._cells.table} WHERE name <> '' GROUP BY name"
        wanted = f"SELECT -generate_subscripts([{listed}], 1), unnest([{listed}])"
        names = with_folded_names(self._database, f"FROM {self._database.create(f'{cells} UNION ALL {wanted}')}")
        for line, cell in self._database.rows(
            f"SELECT id, name FROM {names} WHERE name NOT IN ({listed}) "
            f"AND folded IN (SELECT folded FROM {names} WHERE id < 0) ORDER BY id LIMIT 1"
        ):
            message = f"{cell!r} differs only in case or form from a value listed at {values[0].location}"
            self._journal.warn(message, self._cells.locate(line), "it does not match; list both spellings")

    def _filter(self, row_filter: RowFilter) -> list[str]:
        column = self._column(row_filter.column) if row_filter.among else self._present(row_filter.column)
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
        if self._source.at_least is not None:
            return f"{number} >= {self._source.at_least!r}::DOUBLE"
        return f"({number} - {zero!r}::DOUBLE) / {one - zero!r}::DOUBLE + 0"

    def _number(self, column: str, low: float, high: float) -> str:
        number, cells = number_sql(column), self._cells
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
