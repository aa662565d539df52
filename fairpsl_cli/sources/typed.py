"""Typed columns as cells."""

from dataclasses import replace
from pathlib import Path

from fairpsl_cli.core import limits
from fairpsl_cli.core.database import Database, literal
from fairpsl_cli.core.errors import Location
from fairpsl_cli.core.journal import Journal
from fairpsl_cli.sources.cells import PLAIN_PATH, Cells
from fairpsl_cli.sources.files import read_bytes


def is_parquet(path: Path) -> bool:
    return path.suffix.lower() == ".parquet"


def parquet_cells(
    database: Database, path: Path, cited_at: Location | None, journal: Journal
) -> tuple[Cells, list[str]]:
    """The cells, with row numbers for lines, and the names of the columns."""
    scratch = database.scratch_file(read_bytes(path, journal, limits.TABLE_BYTES, cited_at))
    stored = database.read(f"SELECT * FROM read_parquet({literal(str(scratch))}, {PLAIN_PATH})", path)
    scratch.unlink()
    # Otherwise the text of a moment in time would depend on this machine's zone and locale.
    database.run("SET TimeZone = 'UTC'; SET Calendar = 'gregorian'")
    names = [row[0] for row in database.rows(f"DESCRIBE {stored}")]
    cells = Cells(stored, len(names), path)
    columns = ", ".join(f"nullif(trim({name}::VARCHAR), '') AS {name}" for name in cells.columns)
    renamed = f"{stored} AS renamed({', '.join(cells.columns)})"
    query = f"SELECT (row_number() OVER ())::INTEGER AS line, {columns} FROM {renamed}"
    return replace(cells, table=database.create(query)), names
