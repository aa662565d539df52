"""What `--decide` costs on the workloads that are hard for it, against the same run without."""

import json

from benchmarks.hard import hard
from benchmarks.harness import FAIRPSL, WORK, options, print_header, print_row, project_arguments, timed

_SIZES = {"decide-strata": 20_000, "decide-exclusions": 3_000, "decide-weights": 10_000}


def main() -> None:
    seeds, out = range(1, 1 + options(__doc__, repeats=5).repeats), WORK / "results"
    print_header("Workload", "People", "Seconds, with / without", "Worst ratio", "Worst gap")
    for name, size in ((name, size * factor) for name, size in _SIZES.items() for factor in (1, 10)):
        runs, gaps = [], []
        for seed in seeds:
            command = (*FAIRPSL, "infer", *project_arguments(hard(name, size, seed)), "--out", out)
            runs.append((timed(*command).seconds, timed(*command, "--decide").seconds))
            gaps.append(json.loads((out / "run.json").read_text())["decision_gap"])
        without, deciding = max(runs, key=lambda run: run[1] / run[0])
        print_row(
            [name, f"{size:,}", f"{deciding:.1f} / {without:.1f}", f"{deciding / without:.1f}", f"{max(gaps):.2%}"]
        )


if __name__ == "__main__":
    main()
