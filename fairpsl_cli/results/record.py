"""A finished run, and `run.json`, the record that it leaves in its results folder."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from fairpsl_cli.core.errors import InputError, Location
from fairpsl_cli.results import schema
from fairpsl_cli.results.table import Table

RECORD_NAME = "run.json"
FORMAT = 1


@dataclass(frozen=True)
class Run:
    """What a results folder holds, whether it was just computed or read back. Tables go by their name, less `.tsv`."""

    record: dict[str, Any]
    tables: dict[str, Table]
    texts: dict[str, str] = field(default_factory=dict)

    def table(self, name: str) -> Table:
        return self.tables[name] if name in self.tables else Table.of(schema.STORED[name], 0)


def read_record(folder: Path) -> dict[str, Any]:
    path = folder / RECORD_NAME
    try:
        record = json.loads(path.read_bytes())
    except OSError:
        remedy = "give the --out folder of a finished run"
        raise InputError(f"{folder} is not a results folder: it has no {RECORD_NAME}", remedy=remedy) from None
    except (ValueError, RecursionError):
        record = None
    files = record.get("files") if isinstance(record, dict) else None
    if not isinstance(files, list) or not all(isinstance(name, str) for name in files) or "command" not in record:
        raise InputError("this is not a record that fairpsl wrote", Location(str(path)))
    if record.get("format") != FORMAT:
        message = f"these results have format {record.get('format')}, and this version reads format {FORMAT}"
        raise InputError(message, Location(str(path)), "upgrade fairpsl")
    return record


def files_of_run(folder: Path) -> set[str]:
    """The files that an earlier run wrote into the folder, if there was one."""
    try:
        return {*read_record(folder)["files"], RECORD_NAME}
    except InputError:
        return set()
