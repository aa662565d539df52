"""Loading compiled kernels.

numba takes half a second to import and to read its own cache, which is as long as many whole runs. So we keep the
object code that it makes, and load that with llvmlite alone. Calls release the GIL.
"""

import ctypes
import json
import threading
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

import llvmlite
import llvmlite.binding as llvm
import numpy as np

from fairpsl_cli.core.cache import cached
from fairpsl_cli.core.journal import Journal

_FOLDER = Path(__file__).parent
_SCALARS: dict[str, Any] = {"int": ctypes.c_int64, "float": ctypes.c_double}
_LOCK, _LOADED = threading.Lock(), dict[str, dict[str, Callable[..., int]]]()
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


def _machine() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    return target.create_target_machine(llvm.get_host_cpu_name(), _features(), opt=3, jit=True)


def _features() -> str:
    with suppress(RuntimeError):
        return str(llvm.get_host_cpu_features().flatten())
    return ""


def _load(module: str, journal: Journal) -> dict[str, Callable[..., int]]:
    sources = b"".join((_FOLDER / f"{name}.py").read_bytes() for name in (module, "compiling", "layouts"))
    key = sources + f"{llvmlite.__version__}{llvm.get_process_triple()}{_features()}".encode()

    def compiled() -> bytes:
        journal.note("compiling the inner loops; this takes some seconds, and happens once")
        from fairpsl_cli.kernels import compiling

        return compiling.compiled(import_module(f"{__package__}.{module}"), _machine())

    header, _, code = cached(f"{module}.kernels", key, compiled).partition(b"\n")
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _machine())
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
