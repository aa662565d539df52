"""Workloads that are hard for an inference engine, each against a yardstick from the same run."""

import subprocess
import sys
from pathlib import Path
from typing import Any

from benchmarks import workloads
from benchmarks.hard import hard
from benchmarks.harness import (
    FAIRPSL,
    WORK,
    Failed,
    Timing,
    median,
    options,
    print_header,
    print_row,
    project_arguments,
    record,
    timed,
)

_OUT, _RELEASED, _PATIENCE = WORK / "results", "0b348c3", 90


def released() -> tuple[str, ...]:
    """The command of release 0.1, with the dependencies that are installed here."""
    folder = WORK / "released"
    if not folder.exists():
        install = ("pip", "install", "-q", "--no-deps", "--target", folder, f"git+{Path.cwd().as_uri()}@{_RELEASED}")
        subprocess.run([sys.executable, "-m", *map(str, install)], check=True)
    return "env", f"PYTHONPATH={folder}", sys.executable, "-P", "-m", "fairpsl_cli"


def run(folder: Path, *flags: Any, repeats: int = 1, command: tuple[str, ...] = FAIRPSL) -> Timing:
    return median([timed(*command, "infer", *project_arguments(folder), *flags, "--out", _OUT) for _ in range(repeats)])


def with_patience(folder: Path, *flags: Any, command: tuple[str, ...] = FAIRPSL) -> tuple[Timing, bool]:
    """Also says whether the run finished. If it did not, its time and memory are the least that it needs."""
    try:
        return run(folder, *flags, "--time-limit", _PATIENCE, command=command), True
    except Failed as failure:
        if "time limit" not in str(failure):
            raise
        return failure.timing, False


def report(what: str, first: Timing, second: Timing, note: str = "") -> None:
    seconds, memory = f"{first.seconds:.1f} / {second.seconds:.1f}", f"{first.mebibytes:,.0f} / {second.mebibytes:,.0f}"
    print_row([what, seconds, f"{first.seconds / second.seconds:.2f}", memory, note])


def grants(model: Path, data: Path) -> list[float]:
    timed(*FAIRPSL, "infer", model, "--data", data, "--out", _OUT)
    return [float(line.split("\t")[-1]) for line in (_OUT / "atoms/Grant.tsv").read_text().splitlines()]


def lazy_rules(repeats: int) -> None:
    papers, billion = run(workloads.papers(50_000), repeats=repeats), run(hard("duplicates"), repeats=repeats)
    held = f"gap {record()['gap']:.0e}, {record()['held_rules']:,} held"
    report("`duplicates`, 1.0 billion ground rules / 50,000 papers", billion, papers, held)
    run(workloads.papers(50_000), command=released())  # Fills its compile cache.
    for name in ("duplicates", "hard-duplicates"):
        folder = hard(name, 300)
        before, finished = with_patience(folder, command=released())
        note = "" if finished else "0.1 was stopped with no answer"
        report(f"`{name}` at 300: release 0.1 / this", before, run(folder, repeats=repeats), note)


def chains() -> None:
    for name in ("diffusion", "seniority"):
        tried = {solver: with_patience(hard(name), "--solver", solver) for solver in ("native", "clarabel")}
        singles = {solver: timing for solver, (timing, finished) in tried.items() if finished}
        fastest = min(singles, key=lambda solver: singles[solver].seconds)
        report(f"`{name}`: `auto` / `{fastest}`, the fastest", run(hard(name)), singles[fastest])


def on_a_busy_machine(folder: Path, repeats: int) -> None:
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as rival:
        try:
            alone = ("env", "NUMBA_NUM_THREADS=1", *FAIRPSL)
            timings = run(folder, repeats=repeats), run(folder, repeats=repeats, command=alone)
        finally:
            rival.kill()
    report(f"`{folder.name}` beside a busy process: all threads / one", *timings)


def main() -> None:
    repeats = options(__doc__).repeats
    run(workloads.papers(50_000))
    print_header("Comparison", "Seconds", "Ratio", "Peak MiB", "")
    lazy_rules(repeats)
    chains()
    for what, first, second in (
        ("`many-groups`: 200 groups / 2", hard("many-groups"), hard("two-groups")),
        ("`wide`: 500 columns / 50", hard("wide"), hard("wide", 50)),
    ):
        report(what, run(first, repeats=repeats), run(second, repeats=repeats))
    on_a_busy_machine(voters := workloads.voters(50_000), repeats)
    report(f"`{voters.name}`: `--canonical` / default", run(voters, "--canonical"), run(voters))
    report("`linear`: with its window / without", run(hard("linear")), run(hard("linear"), "--fairness", "none"))

    folder, light = hard("heavy-neighbour"), WORK / "light.psl"
    light.write_text("".join(line for line in (folder / "model.psl").open() if "Other" not in line))
    pairs = zip(grants(folder / "model.psl", folder / "data"), grants(light, folder / "data"), strict=True)
    print(
        f"\nThe heavy rules of `heavy-neighbour` move no `Grant` by more than {max(abs(a - b) for a, b in pairs):.0e}."
    )


if __name__ == "__main__":
    main()
