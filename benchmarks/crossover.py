"""`--solver auto` against the native solver and CVXPY, in seconds."""

import math
import statistics
from pathlib import Path

from benchmarks import workloads
from benchmarks.hard import hard
from benchmarks.harness import (
    FAIRPSL,
    OUT,
    print_header,
    print_row,
    project_arguments,
    record,
    start_benchmark,
    timed_within,
)

# A solver is stopped after this many seconds, by when it is not the quickest.
_PATIENCE_SECONDS = 30
_SECONDS_FOR_REPEATS = 8
_FAIR = ("--fairness", "rd", "--delta", "0.01")


def seconds_of(folder: Path, solver: str, flags: tuple[str, ...]) -> float:
    """The time of one run, which is infinite if the solver did not finish."""
    command = (*FAIRPSL, "infer", *project_arguments(folder), *flags, "--out", OUT, "--solver", solver)
    timing, has_finished = timed_within(_PATIENCE_SECONDS, *command)
    return timing.seconds if has_finished else math.inf


def compare(folder: Path, cvxpy_solver: str, repeats: int, *flags: str) -> None:
    """The solvers take turns, so that a busy moment harms all alike. A slow one is not run again."""
    runs: dict[str, list[float]] = {solver: [] for solver in (cvxpy_solver, "native", "auto")}
    for _ in range(repeats):
        for solver, seconds in runs.items():
            if sum(seconds) < _SECONDS_FOR_REPEATS:
                seconds.append(seconds_of(folder, solver, flags))
    cvxpy, native, auto = map(statistics.median, runs.values())
    cells = [f"{each:.2f}" if each < math.inf else f"over {_PATIENCE_SECONDS}" for each in (cvxpy, native, auto)]
    print_row([folder.name, f"{record()['ground_rules']:,}", *cells, f"{auto / min(cvxpy, native):.2f}"])


def main() -> None:
    repeats = start_benchmark(__doc__, repeats=5).repeats
    print_header("Workload", "Ground rules", "CVXPY", "native", "auto", "Against the quicker")
    for count in (100, 2000):
        compare(workloads.papers(count), "highs", repeats, *_FAIR)
    for count in (250, 2000):
        compare(workloads.voters(count), "clarabel", repeats)
    for name in ("neighbours-mean", "many-groups", "diffusion", "seniority"):
        compare(hard(name), "clarabel", repeats)


if __name__ == "__main__":
    main()
