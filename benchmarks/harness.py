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
# The `--out` folder of most runs.
OUT = WORK / "results"
FAIRPSL = (sys.executable, "-m", "fairpsl_cli")
# The system gives peak memory in bytes on macOS, and in kibibytes elsewhere.
PEAK_UNITS_IN_A_MEBIBYTE = 2**20 if sys.platform == "darwin" else 2**10
_ERROR_CHARACTERS_SHOWN = 2000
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
    """The wall time and the peak memory of a process."""

    seconds: float
    mebibytes: float


class Failed(SystemExit):
    """A timed command did not exit with code 0. Unless it is caught, this ends the benchmark with its message."""

    def __init__(self, message: str, timing: Timing) -> None:
        super().__init__(message)
        self.timing = timing


def timed(*command: Any, output: Path = WORK / "output") -> Timing:
    """Runs a command and measures it. Its standard output goes to the file `output`."""
    output.parent.mkdir(parents=True, exist_ok=True)
    words = [str(word) for word in command]
    readings = subprocess.check_output([sys.executable, "-c", _STOPWATCH, output, *words])
    code, seconds, peak = readings.split()
    timing = Timing(float(seconds), int(peak) / PEAK_UNITS_IN_A_MEBIBYTE)
    if int(code) != 0:
        errors = Path(f"{output}.err").read_text()
        raise Failed(f"{' '.join(words)} failed:\n{errors[-_ERROR_CHARACTERS_SHOWN:]}", timing)
    return timing


def timed_within(seconds: float, *command: Any) -> tuple[Timing, bool]:
    """Times a command of fairpsl under a time limit, and says whether it finished.

    If it did not, the time and the memory are the least that it needs.
    """
    try:
        return timed(*command, "--time-limit", seconds), True
    except Failed as failure:
        if "time limit" not in str(failure):
            raise
        return failure.timing, False


def record() -> dict[str, Any]:
    """Reads the `run.json` of the latest run that wrote to `OUT`."""
    return dict(json.loads((OUT / "run.json").read_text()))


def median(timings: Sequence[Timing]) -> Timing:
    """The median time and the median memory, which may come from different runs."""
    seconds = statistics.median(timing.seconds for timing in timings)
    mebibytes = statistics.median(timing.mebibytes for timing in timings)
    return Timing(seconds, mebibytes)


def project_arguments(folder: Path) -> tuple[Any, ...]:
    return folder / "model.psl", "--data", folder / "data"


def start_benchmark(description: str | None, repeats: int = 3) -> argparse.Namespace:
    """Prints a line on this machine, compiles fairpsl, and returns the command line's `projects` and `repeats`."""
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
