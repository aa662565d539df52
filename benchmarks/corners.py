"""Workloads that are hard for an inference engine, each against a yardstick from the same run."""

import subprocess
import sys
from pathlib import Path
from typing import Any

from benchmarks import workloads
from benchmarks.hard import hard
from benchmarks.harness import (
    FAIRPSL,
    OUT,
    WORK,
    Timing,
    median,
    print_header,
    print_row,
    project_arguments,
    record,
    start_benchmark,
    timed,
    timed_within,
)

_COMMIT_OF_RELEASE_0_1 = "0b348c3"
_PATIENCE_SECONDS = 90


def released() -> tuple[str, ...]:
    """Installs release 0.1 once, and returns its command. It uses the dependencies that are installed here."""
    folder = WORK / "released"
    if not folder.exists():
        source = f"git+{Path.cwd().as_uri()}@{_COMMIT_OF_RELEASE_0_1}"
        install = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", str(folder), source]
        subprocess.run(install, check=True)
    return "env", f"PYTHONPATH={folder}", sys.executable, "-P", "-m", "fairpsl_cli"


def run(folder: Path, *flags: Any, repeats: int = 1, command: tuple[str, ...] = FAIRPSL) -> Timing:
    """Returns the median timing of `infer` on a project."""
    arguments = ("infer", *project_arguments(folder), *flags, "--out", OUT)
    return median([timed(*command, *arguments) for _ in range(repeats)])


def with_patience(folder: Path, *flags: Any, command: tuple[str, ...] = FAIRPSL) -> tuple[Timing, bool]:
    """Times `infer` under a time limit, and says whether it finished."""
    return timed_within(_PATIENCE_SECONDS, *command, "infer", *project_arguments(folder), *flags, "--out", OUT)


def report(what: str, first: Timing, second: Timing, note: str = "") -> None:
    seconds = f"{first.seconds:.1f} / {second.seconds:.1f}"
    memory = f"{first.mebibytes:,.0f} / {second.mebibytes:,.0f}"
    print_row([what, seconds, f"{first.seconds / second.seconds:.2f}", memory, note])


def lazy_rules(repeats: int) -> None:
    """Reports transitivity rules that are too many to hold, against an ordinary project and against release 0.1."""
    papers = run(workloads.papers(50_000), repeats=repeats)
    billion = run(hard("duplicates"), repeats=repeats)
    held = f"optimality gap {record()['gap']:.0e}, {record()['held_rules']:,} held"
    report("`duplicates`, 1.0 billion ground rules / 50,000 papers", billion, papers, held)
    run(workloads.papers(50_000), command=released())  # Fills its compile cache.
    for name in ("duplicates", "hard-duplicates"):
        folder = hard(name, 300)
        before, finished = with_patience(folder, command=released())
        note = "" if finished else "0.1 was stopped with no answer"
        report(f"`{name}` at 300: release 0.1 / this", before, run(folder, repeats=repeats), note)


def on_a_busy_machine(folder: Path, repeats: int) -> None:
    in_one_thread = ("env", "NUMBA_NUM_THREADS=1", *FAIRPSL)
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as rival:
        try:
            all_threads = run(folder, repeats=repeats)
            one_thread = run(folder, repeats=repeats, command=in_one_thread)
        finally:
            rival.kill()
    report(f"`{folder.name}` beside a busy process: all threads / one", all_threads, one_thread)


def grants(model: Path, data: Path) -> list[float]:
    """Infers, and returns the scores of `Grant`."""
    timed(*FAIRPSL, "infer", model, "--data", data, "--out", OUT)
    lines = (OUT / "atoms/Grant.tsv").read_text().splitlines()
    return [float(line.split("\t")[-1]) for line in lines]


def heavy_neighbour() -> None:
    """Prints how far heavy rules on `Other` move the scores of `Grant`, with which they share no atom."""
    folder = hard("heavy-neighbour")
    heavy_model = folder / "model.psl"
    light_model = WORK / "light.psl"
    rules = heavy_model.read_text().splitlines(keepends=True)
    light_model.write_text("".join(rule for rule in rules if "Other" not in rule))
    heavy_scores = grants(heavy_model, folder / "data")
    light_scores = grants(light_model, folder / "data")
    moved = max(abs(heavy - light) for heavy, light in zip(heavy_scores, light_scores, strict=True))
    print(f"\nThe heavy rules of `heavy-neighbour` move no `Grant` by more than {moved:.0e}.")


def main() -> None:
    repeats = start_benchmark(__doc__).repeats
    run(workloads.papers(50_000))  # Fills the compile cache.
    print_header("Comparison", "Seconds", "Ratio", "Peak MiB", "")
    lazy_rules(repeats)
    for what, first, second in (
        ("`many-groups`: 200 groups / 2", hard("many-groups"), hard("two-groups")),
        ("`wide`: 500 columns / 50", hard("wide"), hard("wide", 50)),
    ):
        report(what, run(first, repeats=repeats), run(second, repeats=repeats))
    voters = workloads.voters(50_000)
    on_a_busy_machine(voters, repeats)
    linear = hard("linear")
    with_window = run(linear)
    free = f"{record()['free_values']:,} values left free"
    report("`linear`: with its window / without", with_window, run(linear, "--fairness", "none"), free)
    heavy_neighbour()


if __name__ == "__main__":
    main()
