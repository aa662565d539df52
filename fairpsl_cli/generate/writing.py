"""Writing a generated project."""

from collections.abc import Mapping
from importlib import resources
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from fairpsl_cli.core.database import Database
from fairpsl_cli.render.folder import write_example
from fairpsl_cli.render.tsv import Content


def export(database: Database, columns: Mapping[str, NDArray[Any]], cells: str) -> Path:
    """`cells` is SQL over the columns."""
    return database.export(f"SELECT {cells} FROM {database.share(columns)}")


def write_project(folder: Path, packaged: Mapping[str, str], data: Mapping[str, Content]) -> None:
    """`packaged` maps a name in the project to a file of this package."""
    files = {name: [resources.files(__package__).joinpath(source).read_bytes()] for name, source in packaged.items()}
    write_example(folder, {**files, **{f"data/{name}": content for name, content in data.items()}})
