"""Reading anyone's predictions beside the evidence."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from fairpsl_cli.core.errors import InputError, Location, did_you_mean
from fairpsl_cli.core.journal import Journal
from fairpsl_cli.evidence.kinds import Role
from fairpsl_cli.evidence.ledger import Remark, Treatment
from fairpsl_cli.results import schema
from fairpsl_cli.results.record import Run, read_record
from fairpsl_cli.results.schema import DECISION, SCORE
from fairpsl_cli.sources.base.catalog import Catalog, Columns, ListFile, WideTable
from fairpsl_cli.sources.base.frames import Frame, OwnArrays
from fairpsl_cli.sources.formats.delimited import read_table_text
from fairpsl_cli.sources.formats.typed import is_parquet
from fairpsl_cli.sources.formats.workbooks import is_workbook
from fairpsl_cli.sources.one_table.projects import DECISION_NAME, TableProject
from fairpsl_cli.sources.project.spec import option_node

_BASIS_OF_FOLDER = {folder: basis for basis, folder in schema.ATOM_FOLDERS.items()}
_BASIS_OF_KIND = {kind: basis for basis, kind in schema.ATOM_KINDS.items()}
# The standard output of `infer` starts with this header. A line of an atom starts with its kind and its predicate.
_STREAM_HEADER = "kind\tname\tvalue"
_STREAM_ATOM = re.compile(r"\n(atom|decision|baseline)\t([\w$]+)\t")


@dataclass(frozen=True)
class Predictions:
    """The sources of the predictions in a file, stream or folder.

    `named` has them by basis and predicate. A file that names no predicate is the `plain` source instead. `spec` is
    that of the run that made them, as its record has it. `unclear` lists the cells that the audit of one table could
    not read as predictions, and `remarks` say what else it could not read.
    """

    path: Path
    named: Mapping[tuple[str, str], ListFile | Columns]
    plain: ListFile | Columns | None = None
    spec: Mapping[str, Any] = field(default_factory=dict)
    unclear: Columns | None = None
    remarks: tuple[Remark, ...] = ()

    def names(self, basis: str) -> list[str]:
        """The predicates that have a source on this basis."""
        return [name for its_basis, name in self.named if its_basis == basis]

    def source(self, name: str, bases: Sequence[str]) -> ListFile | Columns | None:
        """The predicate's source on the first of these bases that it has, or else the plain source."""
        by_key = {(basis, predicate.lower()): source for (basis, predicate), source in self.named.items()}
        for basis in bases:
            if (basis, name.lower()) in by_key:
                return by_key[basis, name.lower()]
        return self.plain


def open_predictions(given: Any, encoding: str | None, journal: Journal, name: str = "predictions") -> Predictions:
    """Finds the predictions in a file, a results folder, a run in memory, one table's project or a frame.

    `name` is what messages call those that have no path.
    """
    label = Path(name)
    if given is None:
        return Predictions(Path(name), {})
    if isinstance(given, TableProject):
        return _of_table(given, label)
    if isinstance(given, Run):
        return _of_run(given, label)
    if not isinstance(given, Path):
        return Predictions(label, {}, plain=ListFile(label, frame=Frame(given, Location(name))))
    if given.is_dir():
        return _of_folder(given)
    return _of_file(given, encoding, journal)


def _of_table(project: TableProject, label: Path) -> Predictions:
    if project.scores is None or project.predictions is None:
        return Predictions(label, {}, plain=project.predictions, unclear=project.repeated, remarks=project.remarks)
    named = {(DECISION, DECISION_NAME): project.predictions, (SCORE, DECISION_NAME): project.scores}
    return Predictions(label, named, unclear=project.repeated, remarks=project.remarks)


def _of_folder(folder: Path) -> Predictions:
    record = read_record(folder)
    named = {}
    for file in map(Path, record["files"]):
        if str(file.parent) in _BASIS_OF_FOLDER:
            basis = _BASIS_OF_FOLDER[str(file.parent)]
            # Our own files are UTF-8 with no header, whatever the options say of the evidence.
            named[basis, file.stem] = ListFile(folder / file, header="no", encoding="utf-8")
    spec = record.get("spec") or {}
    return Predictions(folder, named, spec=spec, unclear=_unclear_cells(folder, record), remarks=_unread_rows(record))


def _of_file(path: Path, encoding: str | None, journal: Journal) -> Predictions:
    if is_parquet(path) or is_workbook(path):
        return Predictions(path, {}, plain=ListFile(path))
    text = read_table_text(path, encoding, None, journal)
    if not text.strip():
        raise InputError("there are no predictions here", Location(str(path)), "did the command that makes them fail?")
    if text.startswith(_STREAM_HEADER):
        return _of_stream(path, text)
    return Predictions(path, {}, plain=ListFile(path, content=text))


def _of_stream(path: Path, text: str) -> Predictions:
    """The predictions in the standard output of `infer`, with a source for each kind of line and predicate."""
    named = {}
    position = 0
    while match := _STREAM_ATOM.search(text, position):
        kind, predicate = match.groups()
        named[_BASIS_OF_KIND[kind], predicate] = ListFile(path, content=text, header="no", selection=(kind, predicate))
        # One search skips all the lines that start alike, so this loop does not run for each of them.
        next_unlike = re.compile(f"\n(?!{kind}\t{predicate}\t)").search(text, match.end())
        position = next_unlike.start() if next_unlike else len(text)
    return Predictions(path, named)


def _unclear_cells(folder: Path, record: Mapping[str, Any]) -> Columns | None:
    """The source of the cells that the audit of one table could not read, if its results folder lists any."""
    about = record.get("unclear")
    if not about:
        return None
    path = folder / schema.UNCLEAR_FOLDER / f"{DECISION_NAME}.tsv"
    table = WideTable(path, header=False, columns=("", about["column"], ""), delimiter="\t", encoding="utf-8")
    person = option_node("1", str(path))
    text = option_node("2", str(path))
    return Columns(table, (person,), text, missing=tuple(about["missing"]), only_unclear=True)


def _unread_rows(record: Mapping[str, Any]) -> tuple[Remark, ...]:
    """The rows that the run could not read. The people on them are still not accounted for."""
    losing = [treatment for treatment in Treatment if treatment.loses_people]
    return tuple(
        Remark(Treatment(row["treatment"]), row["n"], column=row["column"])
        for row in record.get("cells", ())
        if row["treatment"] in losing
    )


def _of_run(run: Run, label: Path) -> Predictions:
    named = {}
    for name, table in run.tables.items():
        folder, _, predicate = name.partition("/")
        if folder in _BASIS_OF_FOLDER:
            *arguments, values = table.columns.values()
            argument_texts = [argument.texts() for argument in arguments]
            arrays = OwnArrays([*argument_texts, np.array(values)])
            named[_BASIS_OF_FOLDER[folder], predicate] = ListFile(label, frame=arrays)
    return Predictions(label, named, spec=run.record["spec"])


def attach(
    predictions: Predictions, catalog: Catalog, names: Sequence[str], kinds: Sequence[str], role: Role = Role.PREDICTION
) -> None:
    """Adds the predictions for these predicates to the catalog, each on the first basis in `kinds` that it has."""
    keys = {name.lower(): name for name in names}
    place = Location(str(predictions.path))
    if predictions.plain and len(keys) > 1:
        raise InputError(
            f"one file cannot hold the predictions of {' and '.join(keys.values())}", place, "give a results folder"
        )
    if catalog.from_file_names:
        _drop_as_evidence(predictions.path, catalog, keys)
    for name in keys.values():
        source = predictions.source(name, kinds)
        if source is None:
            raise InputError(
                f"there are no predictions of {name} here", place, did_you_mean(name, predictions.names(SCORE))
            )
        catalog.declare(name, place).add(role, source)
        if predictions.unclear and role is Role.PREDICTION and name.lower() == DECISION_NAME.lower():
            catalog.declare(name, place).add(role, predictions.unclear)


def _drop_as_evidence(path: Path, catalog: Catalog, predicted: Collection[str]) -> None:
    """Takes a file of predictions that lies in the data folder out of the catalog's observations."""
    for key, predicate in list(catalog.predicates.items()):
        observed = predicate.sources.get(Role.OBSERVED, [])
        observed_files = [getattr(source, "path", Path()).resolve() for source in observed]
        if observed_files != [path.resolve()]:
            continue
        if key in predicted:
            del predicate.sources[Role.OBSERVED]
        elif len(predicate.sources) == 1 and path.stem.lower() == key:
            # The predicate was made up from the file's name alone.
            del catalog.predicates[key]
