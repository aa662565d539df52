"""Writing a results folder so that files appear whole or not at all, and nobody else's are touched."""

import json
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import tee
from pathlib import Path

from fairpsl_cli.core.errors import OutputError
from fairpsl_cli.render.formats import tsv
from fairpsl_cli.render.formats.tsv import Content
from fairpsl_cli.results import schema
from fairpsl_cli.results.record import RECORD_NAME, Run, edited_files, files_of_run, read_record
from fairpsl_cli.results.schema import SCORE

# A register names the files that we wrote. Unlike the record it survives a kill, and make's removal of a failed target.
_RESULTS_REGISTER = ".fairpsl-results"
_EXAMPLE_REGISTER = ".fairpsl-example"
_STAGING = ".fairpsl-staging-"
_LOCK = ".fairpsl-staging.lock"


def _failure(path: Path, error: OSError) -> OutputError:
    return OutputError(f"cannot write to {path}: {error.strerror or error}")


def check_writable(folder: Path) -> None:
    """Refuses a folder that cannot be written to, so that a run fails before its work and not after it."""
    existing = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    if not existing.is_dir():
        raise OutputError(f"cannot write to {folder}: {existing} is not a folder")
    if not os.access(existing, os.W_OK | os.X_OK):
        raise OutputError(f"cannot write to {folder}: Permission denied")


def _write(path: Path, content: Content) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        file.writelines(content)
        file.flush()
        os.fsync(file.fileno())


def write_file(path: Path, content: Content) -> None:
    """Writes one file that the user named."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".fairpsl-", dir=path.parent) as staging:
            _write(Path(staging) / "file", content)
            (Path(staging) / "file").replace(path)
    except OSError as error:
        raise _failure(path, error) from None


def write_folder(folder: Path, run: Run, psl_layout: bool = False) -> None:
    """Replaces an earlier run's results, and removes those of its files that this run does not have."""
    files = _files_of(run, psl_layout)
    with _locked(folder):
        check_replaceable(folder, run.record["command"])
        earlier = {name for name in files_of_run(folder) if _is_inside(folder, name)}
        ours = earlier | _read_register(folder / _RESULTS_REGISTER)
        stale = earlier - files.keys()
        inputs = {Path(path).resolve() for path in run.record["inputs"]}
        for name in sorted({*files, *stale}):
            path = folder / name
            if path.resolve() in inputs:
                raise OutputError(f"{path} is an input of this run, and would be lost", remedy="choose another --out")
        _commit(folder, files, ours, stale, _RESULTS_REGISTER)


def check_replaceable(folder: Path, command: str) -> None:
    """Refuses to replace a fitted project by other results, or by another fit if the user has edited its files."""
    record = read_record(folder) if files_of_run(folder) else {}
    if record.get("command") != "fit":
        return
    if command != "fit":
        raise OutputError(f"{folder} is a fitted project, and would be lost", remedy=f"try --out {folder / 'results'}")
    for name in edited_files(folder, record):
        raise OutputError(
            f"{folder / name} has been edited, and would be lost", remedy="move it, or choose another --out"
        )


def _files_of(run: Run, psl_layout: bool) -> dict[str, Content]:
    """The content of each file of a results folder, by its path there. The record comes last, and lists the others."""
    files: dict[str, Content] = {name: [text.encode()] for name, text in run.texts.items()}
    for name, table in run.tables.items():
        # A table of atoms is named after its folder and its predicate.
        subfolder, _, predicate = name.partition("/")
        content = tsv.table(table, as_evidence=bool(predicate))
        if psl_layout and subfolder == schema.ATOM_FOLDERS[SCORE]:
            content, files[f"inferred-predicates/{predicate.upper()}.txt"] = tee(content)
        files[f"{name}.tsv"] = content
    record = json.dumps({**run.record, "files": sorted(files)}, indent=2)
    files[RECORD_NAME] = [f"{record}\n".encode()]
    return files


def write_example(folder: Path, files: Mapping[str, bytes]) -> None:
    """Replaces an earlier example, but no file of it that was edited since."""
    register = folder / _EXAMPLE_REGISTER
    contents = {name: [content] for name, content in files.items()}
    with _locked(folder):
        paths = {name: folder / name for name in _read_register(register)}
        unedited = {name for name, path in paths.items() if path.stat().st_mtime_ns <= register.stat().st_mtime_ns}
        _commit(folder, contents, ours=unedited, stale=set(), register=_EXAMPLE_REGISTER)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Creates and locks a folder, so that runs take turns. The system frees the lock of a run that is killed."""
    from filelock import FileLock

    check_writable(folder)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / _LOCK):
            try:
                yield
            finally:
                # A waiting run notices that the file is gone, and locks a new one.
                with suppress(OSError):
                    (folder / _LOCK).unlink()
    except OSError as error:
        raise _failure(folder, error) from None


def _read_register(path: Path) -> set[str]:
    """The files that a register names, and that still exist."""
    names = path.read_text("utf-8", "replace").splitlines() if path.is_file() else []
    return {name for name in names if (path.parent / name).is_file()}


def _commit(folder: Path, files: Mapping[str, Content], ours: set[str], stale: set[str], register: str) -> None:
    """Stages every file, then moves them in. Only `ours` may be replaced, and the `stale` are removed.

    The old record goes first and the new one comes last, so a mix of two runs never looks done.
    """
    for name in files:
        path = folder / name
        if os.path.lexists(path) and (name not in ours or path.is_dir()):
            message = f"{path} exists, and fairpsl did not write it as it is"
            raise OutputError(message, remedy="move it, or choose another --out")
        check_writable(path.parent)
    registered = sorted((ours - stale) | files.keys())
    with tempfile.TemporaryDirectory(prefix=_STAGING, dir=folder) as staging_folder:
        staging = Path(staging_folder)
        for name, content in files.items():
            _write(staging / name, content)
        _write(staging / register, ["\n".join(registered).encode()])
        for name in files:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (staging / register).replace(folder / register)
        if RECORD_NAME in files:
            (folder / RECORD_NAME).unlink(missing_ok=True)
        for name in files:
            if name == RECORD_NAME:
                _remove(folder, stale)
            (staging / name).replace(folder / name)
    for abandoned in folder.glob(f"{_STAGING}*"):
        shutil.rmtree(abandoned, ignore_errors=True)


def _is_inside(folder: Path, name: str) -> bool:
    return "\0" not in name and folder.resolve() in (folder / name).resolve().parents


def _remove(folder: Path, names: Iterable[str]) -> None:
    """Removes these files, and each subfolder that this leaves empty."""
    for name in names:
        path = folder / name
        if path.is_file():
            path.unlink()
            if path.parent != folder and not any(path.parent.iterdir()):
                path.parent.rmdir()
