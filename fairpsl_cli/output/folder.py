"""Writing a results folder so that files appear whole or not at all, and nobody else's are touched."""

import json
import os
import shutil
import tempfile
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from fairpsl_cli.errors import OutputError
from fairpsl_cli.output.tsv import Content, write_content
from fairpsl_cli.run_record import RECORD_NAME, files_of_run

# Names what we wrote here. Unlike the record it survives a kill, and make's removal of a failed target.
_LEDGER = ".fairpsl-files"
_STAGING = ".fairpsl-staging-"


def _failure(path: Path, error: OSError) -> OutputError:
    return OutputError(f"cannot write to {path}: {error.strerror or error}")


def check_writable(folder: Path) -> None:
    """Fails before the work, and not after it, where that can be foreseen."""
    existing = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    if not existing.is_dir():
        raise OutputError(f"cannot write to {folder}: {existing} is not a folder")
    if not os.access(existing, os.W_OK | os.X_OK):
        raise OutputError(f"cannot write to {folder}: Permission denied")


def _write(path: Path, content: Content) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        write_content(content, file)
        file.flush()
        os.fsync(file.fileno())


def write_file(path: Path, content: Content) -> None:
    """Writes one file that the user named."""
    try:
        with tempfile.TemporaryDirectory(prefix=_STAGING, dir=path.parent) as staging:
            _write(Path(staging) / "file", content)
            (Path(staging) / "file").replace(path)
    except OSError as error:
        raise _failure(path, error) from None


def write_folder(folder: Path, files: Mapping[str, Content], record: Mapping[str, Any] | None, inputs: Iterable[str] = ()) -> None:
    """Stages every file, then moves them in. The record goes first and comes back last, so a mix never looks done."""
    check_writable(folder)
    if record is not None:
        text = json.dumps({**record, "files": sorted(files)}, indent=2)
        files = {**files, RECORD_NAME: [f"{text}\n".encode()]}
    try:
        listed = {name for name in files_of_run(folder) if _is_inside(folder, name)} if record else set()
        ledger = folder / _LEDGER
        ours = listed | set(ledger.read_text("utf-8", "replace").splitlines() if record and ledger.is_file() else ())
        stale = listed - files.keys()
        _check_free(folder, files.keys(), stale, ours, inputs)
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=_STAGING, dir=folder) as name:
            staging = Path(name)
            for file, content in {**files, _LEDGER: ["\n".join(sorted(ours | files.keys())).encode()]}.items():
                _write(staging / file, content)
            for file in files:
                (folder / file).parent.mkdir(parents=True, exist_ok=True)
                check_writable((folder / file).parent)
            if record is not None:
                (staging / _LEDGER).replace(ledger)
                (folder / RECORD_NAME).unlink(missing_ok=True)
            for file in files:
                if file == RECORD_NAME:
                    _remove(folder, stale)
                (staging / file).replace(folder / file)
            if record is not None:
                kept = {file for file in ours - stale if (folder / file).is_file()} | files.keys()
                with suppress(OSError):
                    _write(staging / _LEDGER, ["\n".join(sorted(kept)).encode()])
                    (staging / _LEDGER).replace(ledger)
    except OSError as error:
        raise _failure(folder, error) from None
    for abandoned in folder.glob(f"{_STAGING}*"):
        shutil.rmtree(abandoned, ignore_errors=True)


def _is_inside(folder: Path, name: str) -> bool:
    return "\0" not in name and folder.resolve() in (folder / name).resolve().parents


def _check_free(folder: Path, written: Iterable[str], stale: set[str], ours: set[str], inputs: Iterable[str]) -> None:
    read = {Path(path).resolve() for path in inputs}
    for name in sorted({*written, *stale}):
        path = folder / name
        if path.resolve() in read:
            raise OutputError(f"{path} is an input of this run, and would be lost", remedy="choose another --out")
        if name not in stale and os.path.lexists(path) and (name not in ours or path.is_dir()):
            raise OutputError(f"{path} exists and is not a result of fairpsl", remedy="move it, or choose another --out")


def _remove(folder: Path, names: Iterable[str]) -> None:
    for path in (folder / name for name in names):
        if path.is_file():
            path.unlink()
            if path.parent != folder and not any(path.parent.iterdir()):
                path.parent.rmdir()
