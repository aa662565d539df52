"""One wide table, with its columns named on the command line, as a manifest and a spec."""

import os
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from fairpsl_cli.core.database import Database
from fairpsl_cli.core.errors import InputError, Location
from fairpsl_cli.core.journal import Journal
from fairpsl_cli.core.options import Inputs
from fairpsl_cli.evidence.ledger import Remark
from fairpsl_cli.results.table import Holds, Table
from fairpsl_cli.sources.catalog import Columns, WideTable
from fairpsl_cli.sources.cell_reading import REPEATED_ROW, ColumnReader
from fairpsl_cli.sources.cells import Cells, among_sql
from fairpsl_cli.sources.column_forms import AMONG, ColumnForm
from fairpsl_cli.sources.documents import Made
from fairpsl_cli.sources.frames import Frame, OwnArrays
from fairpsl_cli.sources.outcome_columns import check_truth, read_prediction
from fairpsl_cli.sources.spec import option_node
from fairpsl_cli.sources.suggesting import how_to_ask
from fairpsl_cli.sources.table_shapes import check_for_counts, repeated_rows, second_block
from fairpsl_cli.sources.wide_tables import ROW_NUMBER, open_table

DECISION_NAME = "Decision"
# The texts of --missing or of --keep in order, each with the column that it is for, or None for all.
Declared = dict[tuple[int | None, str], None]


@dataclass(frozen=True)
class TableRequest:
    """The options about one table. Each that names a column takes the forms of `column_forms`."""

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
    keep: tuple[str, ...] = ()

    @property
    def place(self) -> dict[str, Any]:
        """Where the table is in its file. Each is both an option and a key of a manifest."""
        return {name: value for name, value in (("sheet", self.sheet), ("skip", self.skip)) if value}


@dataclass(frozen=True)
class TableProject:
    """`predicates` has the predicate of each column that is evidence. `yes` says in words what counts as a yes.

    `scores` are the prediction column's numbers, scaled to 0 and 1. `copy` has the columns of a table with no file.
    `left_out` says why each other column, but for the prediction, is not evidence. `remarks` are for the ledger,
    and so is the list of the people whose row is `repeated`.
    """

    manifest: dict[str, Any]
    spec: dict[str, Any]
    predicates: dict[str, str]
    predictions: Columns
    scores: Columns | None
    yes: str
    copy: Table | None
    left_out: dict[str, str]
    remarks: tuple[Remark, ...]
    repeated: Columns | None

    def stored_manifest(self, folder: Path) -> dict[str, Any]:
        """The manifest, with a path that holds from that folder."""
        table = self.manifest["tables"]["table"]
        path = "table.tsv" if self.copy else os.path.relpath(table["file"].resolve(), folder.resolve())
        return {**self.manifest, "tables": {"table": table | {"file": path}}}


def table_project(
    given: Any,
    request: TableRequest,
    inputs: Inputs,
    typed: Mapping[str, Any],
    journal: Journal,
    everything: bool = False,
) -> TableProject:
    """With `everything` and no `group`, every column that has no other job is evidence.

    `typed` are the options that the user gave, for the command that is suggested if some are lacking.
    """
    with Database() as database:
        survey = _Survey(database, given, request, inputs, journal)
        if request.prediction is None or not (request.group or everything):
            raise survey.how_to_ask("discover" if everything else "audit", typed)
        return survey.project()


@dataclass(frozen=True)
class _Jobs:
    """The column that has each job."""

    prediction: ColumnForm
    truth: ColumnForm | None
    person: ColumnForm | None
    cluster: ColumnForm | None
    within: list[ColumnForm]
    groups: list[ColumnForm]

    @property
    def evidence(self) -> list[ColumnForm]:
        return [*self.groups, *self.within, *filter(None, [self.cluster])]

    @property
    def indices(self) -> list[int]:
        forms = [self.prediction, *filter(None, [self.truth, self.person]), *self.evidence]
        return sorted({form.index for form in forms if form.index is not None})


class _Survey:
    """A first look at the table, which settles how it is to be loaded."""

    def __init__(self, database: Database, given: Any, request: TableRequest, inputs: Inputs, journal: Journal) -> None:
        self._database = database
        self._given = given
        self._request = request
        self._journal = journal
        self._missing: Declared = dict.fromkeys((None, text) for text in request.missing)
        self._keep: Declared = {}
        self._header_is_assumed = inputs.header == "auto"
        is_path = isinstance(given, Path)
        self._wide = WideTable(
            given if is_path else Path("the table"),
            header=inputs.header != "no",
            skip=request.skip,
            sheet=option_node(request.sheet, "--sheet") if request.sheet else None,
            frame=None if is_path else Frame(given, Location("the table")),
        )
        # Loading reads a file again, and warns then. A pipe can be read only once.
        self._is_file = is_path and given.is_file() and str(given) != "-"
        self._table = open_table(database, self._wide, inputs, journal.muted() if self._is_file else journal)

    def how_to_ask(self, command: str, typed: Mapping[str, Any]) -> InputError:
        check_for_counts(self._database, self._table, self._journal)
        indices = range(min(self._table.width, 60))
        cells = self._table.of_people(self._table.select(indices))
        readers = {self._reference(index, self._table.names): self._reader(cells, index) for index in indices}
        return how_to_ask(command, str(self._given) if isinstance(self._given, Path) else "TABLE", readers, typed)

    def project(self) -> TableProject:
        jobs = self._jobs()
        cells = self._table.of_people(self._table.select(jobs.indices))
        check_for_counts(self._database, self._table, self._journal, jobs.indices)
        self._check_first_row(cells, jobs)
        self._missing = self._declared(cells, jobs.indices, self._request.missing, "--missing")
        self._keep = self._declared(cells, jobs.indices, self._request.keep, "--keep")
        if both := self._missing.keys() & self._keep.keys():
            text = min(text for _, text in both)
            remedy = f"say which column each is for, as in --missing {shlex.quote(f'sex={text}')}"
            raise InputError(f"{text!r} is given to both --missing and --keep", remedy=remedy)
        if jobs.person:
            self._check_ids(self._reader(cells, jobs.person.index))
        if jobs.truth:
            check_truth(self._reader(cells, jobs.truth.index), jobs.truth)
        for form in (form for form in jobs.evidence if form.operator):
            self._reader(cells, form.index).classes(form)

        copy = None if self._is_file else self._copy(cells, jobs.indices)
        table = self._table_entry(copy)
        who = self._written(jobs.person) if jobs.person else ROW_NUMBER
        column = Columns(
            WideTable(self._wide.path, frame=table["file"]) if copy else self._wide,
            (option_node(who, "--id"),),
            option_node(self._written(jobs.prediction), "--prediction"),
            missing=self._texts_for([jobs.prediction.index])["missing"],
            keep=self._texts_for([jobs.prediction.index])["keep"],
        )
        reader = self._reader(cells, jobs.prediction.index)
        prediction = read_prediction(reader, jobs.prediction, self._request.threshold, column)
        predicates = _predicate_names([self._title(form) for form in jobs.evidence])
        groups = [form.index or 0 for form in jobs.groups]
        remarks = second_block(self._database, self._table, jobs.prediction.index or 0, groups, self._journal)
        return TableProject(
            self._manifest(jobs, predicates, table, who),
            self._spec(jobs, predicates),
            predicates,
            prediction.decisions,
            prediction.scores,
            prediction.yes,
            copy,
            self._left_out(jobs),
            remarks + (self._table.remarks if copy else ()),
            self._repeated(jobs),
        )

    def _jobs(self) -> _Jobs:
        request = self._request
        jobs = _Jobs(
            self._form(request.prediction or "", "--prediction"),
            self._form(request.truth, "--truth") if request.truth else None,
            self._form(request.id, "--id") if request.id else None,
            self._form(request.cluster, "--cluster") if request.cluster else None,
            self._forms(request.within, "--within"),
            self._forms(request.group, "--group"),
        )
        if jobs.prediction.index in (form.index for form in (*jobs.groups, *jobs.within, jobs.truth) if form):
            name = self._table.title(jobs.prediction.index or 0)
            raise InputError(f"{name} is the prediction, so it can be nothing else")
        if jobs.groups:
            return jobs
        others = [index for index in self._headed_columns() if index not in jobs.indices]
        return replace(jobs, groups=[ColumnForm(index, option_node("", "--group")) for index in others])

    def _headed_columns(self) -> list[int]:
        names = self._table.names
        return [index for index in range(self._table.width) if not names or any(names[index : index + 1])]

    def _form(self, text: str, option: str) -> ColumnForm:
        form = self._table.form(option_node(text, option))
        if form.index is None:
            raise InputError(f"{option} takes a column of the table")
        return form

    def _forms(self, texts: Sequence[str], option: str) -> list[ColumnForm]:
        forms = (self._form(text, option) for text in texts)
        return list({self._title(form): form for form in forms}.values())

    def _title(self, form: ColumnForm) -> str:
        return self._table.title(form.index or 0) + form.suffix

    def _reference(self, index: int, names: Sequence[str]) -> str:
        return names[index] if self._table.is_named(index) else str(index + 1)

    def _written(self, form: ColumnForm) -> str:
        """The form as the manifest has it. The columns of a copy have their titles for names."""
        if self._is_file:
            return self._reference(form.index or 0, self._table.names) + form.suffix
        return self._title(form)

    def _reader(self, cells: Cells, index: int | None) -> ColumnReader:
        texts = self._texts_for([index])
        return ColumnReader(
            self._database, cells, self._table, index or 0, texts["missing"], texts["keep"], self._journal
        )

    def _texts_for(self, indices: Sequence[int | None]) -> dict[str, tuple[str, ...]]:
        """The texts that are missing and those that are kept in some columns. What is said of a column comes first."""

        def declared(own: Declared, other: Declared) -> tuple[str, ...]:
            overruled = {text for column, text in other if column is not None and column in indices}
            texts = (text for column, text in own if column in indices or (column is None and text not in overruled))
            return tuple(dict.fromkeys(texts))

        return {"missing": declared(self._missing, self._keep), "keep": declared(self._keep, self._missing)}

    def _declared(self, cells: Cells, indices: list[int], given: Sequence[str], option: str) -> Declared:
        """The texts that an option lists. Unless some cell holds just that, `A,B` is a list and `COL=A` is for COL."""

        def is_there(text: str, column: int | None) -> bool:
            return any(self._reader(cells, index).has(text) for index in indices if column in (None, index))

        declared: Declared = {}
        for text in map(str.strip, given):
            column = None
            if "=" in text and not is_there(text, None):
                form = self._form(text, option)
                if form.operator == AMONG:
                    column = form.index
                    text = form.operand
            for part in [text] if is_there(text, column) else map(str.strip, text.split(",")):
                declared[column, part] = None
                if not is_there(part, column):
                    self._journal.warn(f"{option} {part!r} matches no cell of the columns that are used")
        return declared

    def _own_texts(self, form: ColumnForm) -> dict[str, list[str]]:
        """The keys that a source needs where its column's texts differ from the table's."""
        shared = self._texts_for([])
        return {key: list(texts) for key, texts in self._texts_for([form.index]).items() if texts != shared[key]}

    def _repeated(self, jobs: _Jobs) -> Columns | None:
        """The people whose row repeats an earlier one, as a list of unclear predictions."""
        lines = () if jobs.person else repeated_rows(self._database, self._table, jobs.indices, self._journal)
        if not len(lines):
            return None
        cells = self._table.select([0])
        numbered = cells if self._is_file else self._table.of_people(cells)
        every_line = self._database.arrays(f"SELECT line FROM {numbered.table} ORDER BY line")["line"]
        rows = np.searchsorted(every_line, lines) + 1
        listed = OwnArrays([rows, np.full(len(rows), REPEATED_ROW, dtype=object)], ["row", "text"])
        person = option_node("row", "--id")
        return Columns(
            WideTable(self._wide.path, frame=listed), (person,), option_node("text", "--id"), only_unclear=True
        )

    def _check_first_row(self, cells: Cells, jobs: _Jobs) -> None:
        """Refuses a table with no people, and a header that looks like a person's row."""
        if not self._database.rows(f"SELECT 1 FROM {cells.table} LIMIT 1"):
            raise InputError("this table has no rows below its header", Location(self._table.path))
        if not (self._header_is_assumed and self._table.header_line):
            return
        # A column that the user called by its name has a name.
        for form in (form for form in (jobs.prediction, *jobs.groups) if form.node.text()[:1].isdigit()):
            name = "".join(self._table.names[form.index or 0 :][:1])
            if name and self._reader(cells, form.index).has(name):
                message = f"this line is taken for the header, but {name!r} is also a cell of its column"
                raise InputError(message, cells.locate(self._table.header_line), "say --header no, or --header yes")

    def _check_ids(self, ids: ColumnReader) -> None:
        is_repeated = f"row_number() OVER (PARTITION BY {ids.cell} ORDER BY line) > 1"
        is_missing = among_sql(ids.cell, ids.as_written().unclear)
        query = f"SELECT line FROM {ids.cells.table} QUALIFY {is_repeated} OR {is_missing} ORDER BY line LIMIT 1"
        for (line,) in self._database.rows(query):
            remedy = "leave out --id; if a person has several rows, give this column to --cluster"
            raise InputError("this row's id is missing, or is that of an earlier row", ids.cells.locate(line), remedy)

    def _copy(self, cells: Cells, used: list[int]) -> Table:
        columns = ", ".join(f"coalesce(c{index}, '') AS c{index}" for index in used)
        found = self._database.arrays(f"SELECT {columns} FROM {cells.table} ORDER BY line")
        named = {self._table.title(index): found[f"c{index}"] for index in used}
        return Table(dict.fromkeys(named, Holds.TEXT), named)

    def _table_entry(self, copy: Table | None) -> dict[str, Any]:
        """The table, as the manifest's section `tables` has it."""
        entry: dict[str, Any] = {"file": self._given, **self._request.place}
        if not self._wide.header:
            entry["header"] = False
        if copy is not None:
            entry = {"file": OwnArrays([np.array(each) for each in copy.columns.values()], list(copy.schema))}
        return entry | {key: list(texts) for key, texts in self._texts_for([]).items() if texts}

    def _manifest(self, jobs: _Jobs, predicates: dict[str, str], table: dict[str, Any], who: str) -> dict[str, Any]:
        observations = {
            predicates[self._title(form)]: {
                "table": "table",
                "args": [who, self._written(form)],
                **self._own_texts(form),
            }
            for form in jobs.evidence
        }
        manifest = Made(tables={"table": table}, observations=observations)
        manifest["targets"] = {DECISION_NAME: {"table": "table", "args": [who]}}
        if jobs.truth:
            source = {"table": "table", "args": [who], "value": self._written(jobs.truth)}
            manifest["truth"] = {DECISION_NAME: source | self._own_texts(jobs.truth)}
        return manifest

    def _spec(self, jobs: _Jobs, predicates: dict[str, str]) -> dict[str, Any]:
        def atoms(forms: Sequence[ColumnForm], variable: str) -> list[str]:
            return [f"{predicates[self._title(form)]}(V, {variable})" for form in forms]

        shared: dict[str, Any] = {"decision": f"{DECISION_NAME}(V)"}
        shared["links"] = atoms([jobs.cluster], "C") if jobs.cluster else "none"
        if jobs.within:
            shared["strata"] = atoms(jobs.within, "S")
        mixes = [[form] for form in jobs.groups]
        if len(mixes) > 1:
            mixes.append(jobs.groups)
        return Made(
            patterns=[{"name": " & ".join(map(self._title, mix)), **shared, "groups": atoms(mix, "G")} for mix in mixes]
        )

    def _left_out(self, jobs: _Jobs) -> dict[str, str]:
        kept = {form.index for form in (jobs.prediction, *jobs.evidence)}
        own_jobs = {form.index: job for form, job in ((jobs.person, "the ids"), (jobs.truth, "the truth")) if form}
        headed = self._headed_columns()
        return {
            self._table.title(index): own_jobs.get(
                index, "not named by --group" if index in headed else "it has no heading"
            )
            for index in range(self._table.width)
            if index not in kept
        }


def _predicate_names(columns: Sequence[str]) -> dict[str, str]:
    names: dict[str, str] = {}
    for column in dict.fromkeys(columns):
        name = "".join(part[:1].upper() + part[1:] for part in re.split(r"[\W_]+", column))
        name = name if name[:1].isalpha() else f"Column{name}"
        while name.lower() in map(str.lower, [DECISION_NAME, *names.values()]):
            name += "_"
        names[column] = name
    return names
