"""One wide table, with its columns named on the command line, as a manifest and a spec."""

import os
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from fairpsl_cli.core.arrays import Floats
from fairpsl_cli.core.database import Database, literal
from fairpsl_cli.core.errors import InputError, Location, did_you_mean
from fairpsl_cli.core.journal import Journal
from fairpsl_cli.core.options import Inputs
from fairpsl_cli.results.table import Holds, Table
from fairpsl_cli.sources.catalog import Columns, WideTable
from fairpsl_cli.sources.cells import Cells, number_sql
from fairpsl_cli.sources.documents import Made
from fairpsl_cli.sources.frames import Frame, OwnArrays
from fairpsl_cli.sources.guessing import likely_audit_options
from fairpsl_cli.sources.spec import option_node
from fairpsl_cli.sources.wide_tables import ROW_NUMBER, open_table

DECISION_NAME, MEDIAN = "Decision", "median"
_MOST_LISTED = 8


@dataclass(frozen=True)
class TableRequest:
    """`prediction` and `truth` are a column, or `COL=V1,V2` for the cells that mean yes."""

    prediction: str | None = None
    group: tuple[str, ...] = ()
    truth: str | None = None
    threshold: float | str | None = None
    within: tuple[str, ...] = ()
    cluster: str | None = None
    id: str | None = None
    sheet: str | None = None
    skip: int = 0
    missing: tuple[str, ...] = ()

    @property
    def place(self) -> dict[str, Any]:
        """Where the table is in its file. Each is both an option and a key of a manifest."""
        return {name: value for name, value in (("sheet", self.sheet), ("skip", self.skip)) if value}


@dataclass(frozen=True)
class TableProject:
    """`predicates` has the predicate of each column that is evidence. `yes` says in words what counts as a yes.

    `scores` are the prediction column's numbers, scaled to 0 and 1. `copy` has the columns of a table with no file.
    `left_out` says why each other column, but for the prediction, is not evidence.
    """

    manifest: dict[str, Any]
    spec: dict[str, Any]
    predicates: dict[str, str]
    predictions: Columns
    scores: Columns | None
    yes: str
    copy: Table | None
    left_out: dict[str, str]

    def stored_manifest(self, folder: Path) -> dict[str, Any]:
        """With a path that holds from that folder."""
        table = self.manifest["tables"]["table"]
        if self.copy is None:
            return {**self.manifest} | {
                "tables": {"table": table | {"file": os.path.relpath(table["file"].resolve(), folder.resolve())}}
            }
        return {**self.manifest} | {"tables": {"table": {"file": "table.tsv", "missing": table.get("missing", [])}}}


def table_project(
    given: Any, request: TableRequest, inputs: Inputs, journal: Journal, everything: bool = False
) -> TableProject:
    """With `everything` and no `group`, every column that has no other job is evidence."""
    with Database() as database:
        survey = _Survey(database, given, request, inputs, journal)
        if request.prediction is None or not (request.group or everything):
            raise survey.how_to_ask("discover" if everything else "audit")
        return survey.project()


class _Survey:
    def __init__(self, database: Database, given: Any, request: TableRequest, inputs: Inputs, journal: Journal) -> None:
        self._database, self._request, self._is_path = database, request, isinstance(given, Path)
        sheet = option_node(request.sheet, "--sheet") if request.sheet else None
        frame = None if self._is_path else Frame(given, Location("the table"))
        self._wide = WideTable(
            given if self._is_path else Path("the table"), skip=request.skip, sheet=sheet, frame=frame
        )
        # Loading reads the table again, and warns then. A pipe can be read only once.
        self._is_file = self._is_path and given.is_file() and str(given) != "-"
        self._table = open_table(database, self._wide, inputs, journal.muted() if self._is_file else journal)
        self._given, self._missing = given, ", ".join(map(literal, ("", *request.missing)))

    def _index(self, column: str, option: str) -> int:
        index = self._table.index(option_node(column, option))
        if index is None:
            raise InputError(f"{option} takes a column of the table")
        return index

    def _with_labels(self, text: str, option: str) -> tuple[int, list[str]]:
        if text in self._table.names or "=" not in text:
            return self._index(text, option), []
        column, _, labels = text.partition("=")
        index = self._index(column.strip(), option)
        # A label may have a comma of its own.
        whole = labels in self._values(self._table.select([index]), index, 10_000)
        return index, [labels] if whole else [each.strip() for each in labels.split(",")]

    def _values(self, cells: Cells, index: int, most: int) -> list[str]:
        query = f"SELECT DISTINCT c{index} FROM {cells.table} WHERE c{index} NOT IN ({self._missing})"
        return [
            value for (value,) in self._database.rows(f"{query} ORDER BY TRY_CAST(c{index} AS DOUBLE), 1 LIMIT {most}")
        ]

    def project(self) -> TableProject:
        request, names = self._request, self._table.names
        prediction, labels = self._with_labels(request.prediction or "", "--prediction")
        truth, true_labels = self._with_labels(request.truth, "--truth") if request.truth else (None, [])
        person, cluster = (
            self._index(each, option) if each else None
            for each, option in ((request.id, "--id"), (request.cluster, "--cluster"))
        )
        within = [self._index(each, "--within") for each in request.within]
        groups = list(dict.fromkeys(self._index(each, "--group") for each in request.group))
        if prediction in (*groups, *within, truth):
            raise InputError(f"{names[prediction]} is the prediction, so it can be nothing else")
        jobs = {prediction, truth, person, cluster, *within}
        groups = groups or [
            index for index, name in enumerate(names[: self._table.width]) if name and index not in jobs
        ]
        used = sorted(index for index in {*jobs, *groups} if index is not None)
        cells = self._table.select(used)
        if person is not None:
            self._check_ids(cells, person)

        copy = None if self._is_file else self._copy(cells, used)
        table: dict[str, Any] = {"file": self._given} | request.place
        if copy is not None:
            table = {"file": OwnArrays([np.array(each) for each in copy.columns.values()], list(copy.schema))}
        table |= {"missing": list(request.missing)} if request.missing else {}
        who = ROW_NUMBER if person is None else names[person]
        predicates = _predicate_names(
            [names[index] for index in dict.fromkeys([*groups, *within, cluster]) if index is not None]
        )
        manifest = {
            "tables": {"table": table},
            "observations": {name: {"table": "table", "args": [who, column]} for column, name in predicates.items()},
            "targets": {DECISION_NAME: {"table": "table", "args": [who]}},
        }
        if truth is not None:
            if not true_labels:
                self._numbers(cells, truth, "--truth", up_to_one=True)
            self._check_labels(cells, truth, true_labels, "--truth")
            source = {"table": "table", "args": [who], "value": names[truth]}
            manifest["truth"] = {DECISION_NAME: source | ({"true_if": true_labels} if true_labels else {})}

        def atoms(indices: Sequence[int], letter: str) -> list[str]:
            return [f"{predicates[names[index]]}(V, {letter})" for index in indices]

        shared: dict[str, Any] = {
            "decision": f"{DECISION_NAME}(V)",
            "links": "none" if cluster is None else atoms([cluster], "C"),
        }
        shared |= {"strata": atoms(within, "S")} if within else {}
        mixes = [[index] for index in groups] + [groups] * (len(groups) > 1)
        patterns = [
            {"name": " & ".join(names[index] for index in mix), **shared, "groups": atoms(mix, "G")} for mix in mixes
        ]
        wide = self._wide if copy is None else WideTable(self._wide.path, frame=table["file"])
        column = Columns(
            wide, (option_node(who, "--id"),), option_node(names[prediction], "--prediction"), missing=request.missing
        )
        reading = self._reading(column, cells, prediction, labels)
        left_out = self._left_out({prediction, cluster, *groups, *within}, {person: "the ids", truth: "the truth"})
        return TableProject(Made(manifest), Made(patterns=patterns), predicates, *reading, copy, left_out)

    def _left_out(self, kept: set[int | None], jobs: dict[int | None, str]) -> dict[str, str]:
        reasons = {}
        for index, name in enumerate(self._table.names[: self._table.width]):
            if index not in kept:
                reason = "not named by --group" if name else "it has no heading"
                reasons[name or f"column {index + 1}"] = jobs.get(index, reason)
        return reasons

    def _reading(
        self, column: Columns, cells: Cells, index: int, labels: list[str]
    ) -> tuple[Columns, Columns | None, str]:
        threshold, name = self._request.threshold, self._table.names[index]
        if labels:
            if threshold is not None:
                raise InputError("--threshold is for numbers, and --prediction lists the cells that mean yes already")
            self._check_labels(cells, index, labels, "--prediction")
            nodes = tuple(option_node(each, "--prediction") for each in labels)
            return replace(column, true_if=nodes), None, f"{name} is {' or '.join(labels)}"
        numbers = self._numbers(cells, index, "--prediction", up_to_one=threshold is None)
        low, high = float(numbers.min()), float(numbers.max())
        scores = replace(
            column,
            scale=(min(low, 0), max(high, 1)) if low >= 0 and high <= 1 else (low, high if high > low else low + 1),
        )
        if threshold is None:
            return column, None, f"{name} is 1" if np.isin(numbers, (0, 1)).all() else f"{name} is high"
        if threshold == MEDIAN:
            median = float(np.median(numbers))
            return (
                replace(scores, at_least=float(np.nextafter(median, np.inf))),
                scores,
                f"{name} is above its median, {median:g}",
            )
        if not low < float(threshold) <= high:
            message = f"--threshold {threshold:g} treats everyone alike, as {name} runs from {low:g} to {high:g}"
            raise InputError(message, remedy="give a threshold on the column's own scale, or `median`")
        return replace(scores, at_least=float(threshold)), scores, f"{name} is at least {threshold:g}"

    def _numbers(self, cells: Cells, index: int, option: str, up_to_one: bool) -> Floats:
        name, rows = self._table.names[index], f"{cells.table} WHERE c{index} NOT IN ({self._missing})"
        number = f"coalesce({number_sql(f'c{index}')}, 'NaN')::DOUBLE"
        found = self._database.arrays(f"SELECT line, {number} AS number FROM {rows} ORDER BY line")
        numbers, values = found["number"], self._values(cells, index, _MOST_LISTED + 1)
        if not len(numbers):
            raise InputError(f"the column {name} is empty", Location(cells.path))
        choices = (
            f"{option} {name}=VALUE, among: {', '.join(values[:_MOST_LISTED])}{', ...' * (len(values) > _MOST_LISTED)}"
        )
        if (words := ~np.isfinite(numbers)).any():
            remedy = (
                f"say which cells mean yes: {choices}"
                if words.mean() > 0.5
                else "if it marks a missing cell, give it to --missing"
            )
            raise InputError(f"{name} is not a number here", cells.locate(int(found["line"][words][0])), remedy)
        if up_to_one and not 0 <= numbers.min() <= numbers.max() <= 1:
            ways = "--threshold T, --threshold median, or " * (option == "--prediction")
            raise InputError(
                f"{name} runs from {numbers.min():g} to {numbers.max():g}",
                remedy=f"say what counts as a yes: {ways}{choices}",
            )
        return numbers

    def _check_labels(self, cells: Cells, index: int, labels: list[str], option: str) -> None:
        """A misspelt label would make everyone a no, and so all groups equal."""
        values = self._values(cells, index, 10_000)
        for label in (label for label in labels if label not in values):
            remedy = did_you_mean(label, values, f"it has: {', '.join(values[:_MOST_LISTED])}")
            raise InputError(f"{option}: no row has {label!r} in {self._table.names[index]}", remedy=remedy)

    def _check_ids(self, cells: Cells, index: int) -> None:
        again = f"row_number() OVER (PARTITION BY c{index} ORDER BY line) > 1"
        query = f"SELECT line FROM {cells.table} QUALIFY {again} OR coalesce(c{index} IN ({self._missing}), true)"
        for (line,) in self._database.rows(f"{query} ORDER BY line LIMIT 1"):
            remedy = "leave out --id; if a person has several rows, give this column to --cluster"
            raise InputError("this row's id is missing, or is that of an earlier row", cells.locate(line), remedy)

    def _copy(self, cells: Cells, used: list[int]) -> Table:
        columns = ", ".join(f"coalesce(c{index}, '') AS c{index}" for index in used)
        found = self._database.arrays(f"SELECT {columns} FROM {cells.table} ORDER BY line")
        named = {self._table.names[index]: found[f"c{index}"] for index in used}
        return Table(dict.fromkeys(named, Holds.TEXT), named)

    def how_to_ask(self, command: str) -> InputError:
        names = self._table.names[: min(self._table.width, 60)]
        cells = self._table.select(range(len(names)))
        values = {name: self._values(cells, index, _MOST_LISTED + 1) for index, name in enumerate(names) if name}
        options = likely_audit_options(values, self._request.prediction, self._request.group, command == "audit")
        place = (word for name, value in self._request.place.items() for word in (f"--{name}", str(value)))
        typed = shlex.join(["fairpsl", command, str(self._given) if self._is_path else "TABLE", *place, *options])
        listed = "".join(
            f"\n    {name}: {', '.join(each[:4])}{', ...' * (len(each) > 4)}" for name, each in values.items()
        )
        message = f"say which columns hold the prediction{' and the groups' * (command == 'audit')}, or give --data"
        return InputError(
            message, remedy=f"such as: {typed}\n  Add --adverse if a yes is the bad outcome. The columns are:{listed}"
        )


def _predicate_names(columns: Sequence[str]) -> dict[str, str]:
    names: dict[str, str] = {}
    for column in columns:
        name = "".join(part[:1].upper() + part[1:] for part in re.split(r"[\W_]+", column))
        name = name if name[:1].isalpha() else f"Column{name}"
        while name.lower() in map(str.lower, [DECISION_NAME, *names.values()]):
            name += "_"
        names[column] = name
    return names
