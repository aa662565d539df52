"""Reading a results folder back into typed tables. A column that an earlier release lacked is undefined."""

from pathlib import Path
from typing import Any

from fairpsl_cli.core.database import PLAIN_PATH, Database, literal
from fairpsl_cli.core.errors import InputError, Location
from fairpsl_cli.results import schema
from fairpsl_cli.results.record import Run, read_record
from fairpsl_cli.results.table import Holds, Table

_ABSENT = "NA"


def read_run(folder: Path) -> Run:
    record = read_record(folder)
    names = [name for name in (*schema.STORED, "members") if f"{name}.tsv" in record["files"]]
    with Database() as database:
        return Run(record, {name: _read_table(database, folder / f"{name}.tsv") for name in names})


def not_as_written(place: Path, reason: object) -> InputError:
    return InputError(
        f"these results are not as fairpsl wrote them ({reason})", Location(str(place)), "run the command again"
    )


def _read_table(database: Database, path: Path) -> Table:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise not_as_written(path, error.strerror) from None
    header = content[: content.find(b"\n")].decode("utf-8-sig", "replace").rstrip("\r").split("\t")
    columns = schema.STORED.get(path.stem) or schema.members(sum(name.startswith("arg") for name in header))
    if header[:3] != list(columns)[:3]:
        raise not_as_written(path, "its header has changed")
    types = ", ".join(f"c{index}: 'VARCHAR'" for index in range(len(header)))
    dialect = f"auto_detect=false, header=true, delim='\t', quote='\"', escape='\"', {PLAIN_PATH}"
    reader = f"read_csv({literal(str(database.scratch_file(content)))}, {dialect}, columns={{{types}}})"
    cells = {name: _typed_sql(f"c{header.index(name)}", holds) for name, holds in columns.items() if name in header}
    try:
        table = database.read(
            f"""SELECT {", ".join(f'{sql} AS "{name}"' for name, sql in cells.items())} FROM {reader}""", path
        )
    except InputError:
        raise not_as_written(path, "a row or a number has changed") from None
    found: dict[str, Any] = database.arrays(f"FROM {table}")
    for name in (name for name in found if columns[name] is Holds.AMOUNT):
        found[name] = [
            int(each) if each.is_integer() else each if each == each else None for each in found[name].tolist()
        ]
    return Table.of(columns, len(next(iter(found.values()))), **found)


def _typed_sql(cell: str, holds: Holds) -> str:
    if holds in (Holds.TEXT, Holds.ARGUMENT):
        return f"regexp_replace(coalesce({cell}, ''), '^''(\\s*[=+@-])', '\\1')"
    number = f"{cell}::BOOLEAN::DOUBLE" if holds is Holds.FLAG else f"{cell}::DOUBLE"
    return f"CASE WHEN coalesce({cell} IN ('{_ABSENT}', 'hard'), true) THEN 'NaN' ELSE {number} END"
