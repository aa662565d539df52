"""A table of cells in DuckDB, each row with its line number, and SQL for reading a cell."""

import re
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from fairpsl_cli.core.database import Database
from fairpsl_cli.core.errors import Location
from fairpsl_cli.evidence.kinds import Kind

# DuckDB would otherwise take a folder named `c0=x`, anywhere in the path, for a column.
PLAIN_PATH = "hive_partitioning=false"


@dataclass(frozen=True)
class Cells:
    """A table with the columns `line`, `c0`, `c1`, ... Empty cells are NULL, and blank rows are gone."""

    table: str
    width: int
    path: Path
    text: str = ""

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


def without_blank_rows(database: Database, cells: Cells) -> Cells:
    filled = f"coalesce({', '.join(cells.columns)}) IS NOT NULL"
    return replace(cells, table=database.create(f"SELECT * FROM {cells.table} WHERE {filled}"))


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
