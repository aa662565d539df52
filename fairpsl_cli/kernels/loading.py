"""Loading compiled kernels.

numba takes half a second to import and to read its own cache, which is as long as many whole runs. So we keep the
object code that it makes, and load that with llvmlite alone. Calls release the GIL.
"""

import ctypes
import json
import os
import subprocess
import sys
import threading
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm
import numpy as np

from fairpsl_cli.core.cache import cached
from fairpsl_cli.core.errors import FairPSLError
from fairpsl_cli.core.journal import Journal
from fairpsl_cli.kernels import START_OF_CODE
from fairpsl_cli.kernels.processor import describe_processor, target_machine

_FOLDER = Path(__file__).absolute().parent
# All of our code that the object code depends on.
SOURCES = (*sorted(_FOLDER.glob("*.py")), _FOLDER.parent / "core" / "limits.py")
_SCALARS: dict[str, Any] = {"int": ctypes.c_int64, "float": ctypes.c_double}
_LOCK = threading.Lock()
_LOADED: dict[str, dict[str, Callable[..., int]]] = {}
# The code lives as long as its engine.
_ENGINES = list[Any]()


def address(array: Any) -> int:
    """For a table of arrays. The caller keeps the array alive."""
    assert array is None or array.flags.c_contiguous
    return 0 if array is None else int(array.ctypes.data)


def kernels(module: str, journal: Journal | None = None) -> dict[str, Callable[..., int]]:
    """The kernels of a module of this package, by name. Each takes arrays and numbers, and returns an integer."""
    if module not in _LOADED:
        with _LOCK:
            _LOADED[module] = _LOADED.get(module) or _load(module, journal or Journal())
    return _LOADED[module]


def cache_key() -> bytes:
    """All that the object code depends on: our sources, the compilers and the processor."""
    versions = [version(library) for library in ("numba", "llvmlite", "numpy")]
    sources = [path.read_text("utf-8") for path in SOURCES]
    return json.dumps([sources, versions, sys.version, describe_processor()]).encode()


def _compile(module: str, journal: Journal) -> bytes:
    """Compiles in a process of its own, which has none of the user's settings for numba.

    Those would change the object code or prevent it, and numba in turn changes the warning filters while it works.
    """
    from multiprocessing.spawn import get_executable

    journal.note("compiling the inner loops; this takes some seconds, and happens once")
    environment = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
    environment["PYTHONPATH"] = os.pathsep.join(_search_path())
    command = [get_executable(), "-P", "-m", f"{__package__}.compiling", module]
    try:
        # numba also reads settings from a file in the working folder.
        done = subprocess.run(command, cwd=_FOLDER, env=environment, stdin=subprocess.DEVNULL, capture_output=True)
    except OSError as error:
        remedy = "where Python is embedded, name its interpreter with multiprocessing.set_executable"
        raise FairPSLError(f"cannot start Python to compile the inner loops: {error}", remedy=remedy) from None
    _, marker, compiled = done.stdout.partition(START_OF_CODE)
    if done.returncode or not marker:
        said = done.stderr.decode(errors="replace").strip()
        raise FairPSLError(f"cannot compile the inner loops (exit code {done.returncode}):\n{said}")
    return compiled


def _search_path() -> list[str]:
    """Where another process finds the same libraries, and this copy of the package."""
    folders = [str(Path(folder).absolute()) for folder in sys.path]
    own = str(_FOLDER.parent.parent)
    return folders if own in folders else [own, *folders]


def _load(module: str, journal: Journal) -> dict[str, Callable[..., int]]:
    header, _, code = cached(f"{module}.kernels", cache_key(), lambda: _compile(module, journal)).partition(b"\n")
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), target_machine())
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    _ENGINES.append(engine)
    return {
        name: _callable(engine.get_function_address(symbol), kinds)
        for name, (symbol, kinds) in json.loads(header).items()
    }


def _callable(entry: int, kinds: list[str]) -> Callable[..., int]:
    function = ctypes.CFUNCTYPE(ctypes.c_int64, *(_SCALARS.get(kind, ctypes.c_void_p) for kind in kinds))(entry)
    dtypes = [None if kind in _SCALARS else np.dtype(kind) for kind in kinds]

    def call(*arguments: Any) -> int:
        pairs = list(zip(arguments, dtypes, strict=True))
        assert all(dtype is None or each is None or each.dtype == dtype for each, dtype in pairs)
        return int(function(*(each if dtype is None else address(each) for each, dtype in pairs)))

    return call
