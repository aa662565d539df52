"""Fair decisions over relational data. The names in `__all__` are the whole public API."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fairpsl_cli.core.errors import FairPSLError, InfeasibleError, InputError, LimitError, OutputError

if TYPE_CHECKING:
    from fairpsl_cli.api.commands import Measurement, Result, infer

__version__ = "0.1.0"
__all__ = [
    "FairPSLError",
    "InfeasibleError",
    "InputError",
    "LimitError",
    "Measurement",
    "OutputError",
    "Result",
    "infer",
]


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that `fairpsl --help` imports no numeric library.
    if name in __all__:
        return getattr(import_module("fairpsl_cli.api.commands"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
