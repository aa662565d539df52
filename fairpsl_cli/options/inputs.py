"""The options that say where a project is, and how to read it."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fairpsl_cli.core import limits
from fairpsl_cli.core.errors import InputError
from fairpsl_cli.options import kinds
from fairpsl_cli.options.declaring import Heading, option


@dataclass(frozen=True)
class Rules:
    """A model given as text, and not as the path of a file."""

    text: str

    def __post_init__(self) -> None:
        if not isinstance(self.text, str):
            raise InputError(
                f"Rules takes one string, not a {type(self.text).__name__}", remedy="join them with line breaks"
            )


@dataclass(frozen=True)
class Inputs:
    """Where the model, the evidence and the spec are, and how to read them."""

    # A command's own argument fills this in, since in Python that may also be a model that is already loaded.
    model: Path | Rules | None = None
    data: Path | Mapping[str, Any] | None = option(
        None,
        kinds.document("a path, or a manifest as a dict, such as {'observations': {'Score': frame}, 'targets': {...}}"),
        "The evidence: a folder, a manifest or a PSL .data file.",
    )
    spec: Path | Mapping[str, Any] | None = option(
        None,
        kinds.document("a path, or a dict such as {'decision': 'Grant(V)', 'groups': 'Sex(V, S)'}"),
        "The fairness spec. Default: fairness.yaml with the data, or beside the model if there is one.",
    )
    table: tuple[tuple[str, Any], ...] = option(
        (), kinds.NAMED_TABLES, "Read this file in place of a table of the manifest.", "NAME=FILE", Heading.READING
    )
    encoding: str | None = option(
        None, kinds.TEXT, "The encoding of tables with no byte-order mark. Default: utf-8.", "NAME", Heading.READING
    )
    header: str = option(
        "auto",
        kinds.one_of("auto", "yes", "no"),
        "Whether files start with a header row. A manifest says so for its own tables.",
        heading=Heading.READING,
    )
    skip_unlisted: bool = option(
        False, kinds.FLAG, "Skip groundings that need an open atom that is not listed.", heading=Heading.READING
    )
    max_ground_rules: int | None = option(
        None,
        kinds.LARGE_COUNT.where(lambda count: count >= 1, "a number of at least 1"),
        "Refuse a join or a model larger than this. By default only the rows held are limited.",
        "N",
        Heading.READING,
    )

    @property
    def row_limit(self) -> int:
        """The most rows of one join that may be held."""
        return self.max_ground_rules or limits.GROUND_RULES
