"""Importing the library quickly. These change things for the whole process, so only the command line may do them."""

import dataclasses
import marshal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import LazyLoader, find_spec, module_from_spec
from types import CodeType
from typing import Any

from fairpsl_cli import __version__
from fairpsl_cli.core import cache

_UNUSED_NUMPY = ("f2py", "testing")
_METHODS_FILE = "methods"


@contextmanager
def quick_imports() -> Iterator[None]:
    if "fairpsl_cli.api.commands" in sys.modules:
        yield
        return
    _defer_unused_numpy()
    with _compiled_methods_kept():
        yield


def _defer_unused_numpy() -> None:
    """SciPy imports all of NumPy's names. Its Fortran and test tools alone would take a tenth of the start-up."""
    import numpy

    for name in _UNUSED_NUMPY:
        if name in vars(numpy):
            continue
        spec = find_spec(f"numpy.{name}")
        if spec and spec.loader:
            spec.loader = LazyLoader(spec.loader)
            module = module_from_spec(spec)
            sys.modules[spec.name] = module
            setattr(numpy, name, module)
            spec.loader.exec_module(module)


@contextmanager
def _compiled_methods_kept() -> Iterator[None]:
    """Keeps the methods of dataclasses, which Python writes and compiles at each start, in a third of its time.

    Each is found by its source, so one that has changed is simply compiled again.
    """
    key = f"{sys.version} {__version__}".encode()
    stored = cache.read(_METHODS_FILE, key)
    code_of: dict[str, CodeType] = marshal.loads(stored) if stored else {}
    known = len(code_of)

    def execute(source: str, *namespaces: Any) -> None:
        if source not in code_of:
            code_of[source] = compile(source, "<string>", "exec")
        exec(code_of[source], *namespaces)

    vars(dataclasses)["exec"] = execute
    try:
        yield
    finally:
        del vars(dataclasses)["exec"]
    if len(code_of) > known:
        cache.write(_METHODS_FILE, key, marshal.dumps(code_of))
