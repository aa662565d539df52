"""The fields of `run.json` that every command writes."""

import platform
import sys
from collections.abc import Mapping
from typing import Any

from fairpsl_cli import __version__
from fairpsl_cli.core.journal import Journal
from fairpsl_cli.results.record import FORMAT
from fairpsl_cli.sources.study import Study

_LIBRARIES = ("numpy", "scipy", "duckdb", "numba", "cvxpy", "clarabel")


def run_record(
    command: str, findings: Mapping[str, Any], study: Study, options: Mapping[str, Any], journal: Journal
) -> dict[str, Any]:
    used = {name: getattr(sys.modules[name], "__version__", "") for name in _LIBRARIES if name in sys.modules}
    return {
        "format": FORMAT,
        "command": command,
        **findings,
        "seconds": journal.seconds,
        "options": {name: _plain(value) for name, value in options.items()},
        "spec": {
            "path": _plain(study.spec),
            "patterns": [pattern.as_document() for pattern in study.patterns],
        },
        "warnings": [f"{f'{each.location}: ' if each.location else ''}{each.message}" for each in journal.warnings],
        "versions": {"fairpsl": __version__, "python": platform.python_version(), **used},
        "inputs": dict(sorted(journal.hashes.items())),
    }


def _plain(value: Any) -> Any:
    if isinstance(value, tuple | list):
        return [_plain(item) for item in value]
    return value if isinstance(value, str | int | float | None) else str(value)
