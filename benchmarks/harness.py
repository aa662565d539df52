"""Timing whole processes, and printing the results as Markdown."""

import argparse
import compileall
import json
import os
import platform
import statistics
import subprocess
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import fairpsl_cli

WORK = Path("build/bench").absolute()
FAIRPSL = (sys.executable, "-m", "fairpsl_cli")
# A child starts with its parent's peak memory, so each command is run by a small process of its own.
_STOPWATCH = """
import resource, subprocess, sys, time
started = time.perf_counter()
with open(sys.argv[1], "wb") as out, open(sys.argv[1] + ".err", "wb") as err:
    code = subprocess.call(sys.argv[2:], stdout=out, stderr=err)
print(code, time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


@dataclass(frozen=True)
class Timing:
    seconds: float
    mebibytes: float


class Failed(SystemExit):
    def __init__(self, message: str, timing: Timing) -> None:
        super().__init__(message)
        self.timing = timing


def timed(*command: Any, output: Path = WORK / "output") -> Timing:
    """Standard output goes to `output`."""
    output.parent.mkdir(parents=True, exist_ok=True)
    code, seconds, peak = subprocess.check_output(
        [sys.executable, "-c", _STOPWATCH, output, *map(str, command)]
    ).split()
    timing = Timing(float(seconds), int(peak) / (2**20 if sys.platform == "darwin" else 2**10))
    if int(code):
        raise Failed(f"{' '.join(map(str, command))} failed:\n{Path(f'{output}.err').read_text()[-2000:]}", timing)
    return timing


def record() -> dict[str, Any]:
    """The `run.json` of the latest run."""
    return dict(json.loads((WORK / "results/run.json").read_text()))


def median(timings: Sequence[Timing]) -> Timing:
    return Timing(statistics.median(t.seconds for t in timings), statistics.median(t.mebibytes for t in timings))


def project_arguments(folder: Path) -> tuple[Any, ...]:
    return folder / "model.psl", "--data", folder / "data"


def options(description: str | None, repeats: int = 3) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("projects", nargs="*", type=lambda path: Path(path).absolute(), help="folders of inputs")
    parser.add_argument("--repeats", type=int, default=repeats, help="runs or seeds for each figure")
    print(f"{os.cpu_count()} cores, {platform.machine()}, {platform.system()}, Python {platform.python_version()}\n")
    # An installed package has its bytecode; a checkout may not.
    compileall.compile_dir(Path(fairpsl_cli.__file__).parent, quiet=1)
    return parser.parse_args()


def print_header(*columns: str) -> None:
    print_row(columns)
    print_row("---" for _ in columns)


def print_row(cells: Iterable[Any]) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)
