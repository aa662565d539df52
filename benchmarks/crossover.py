"""The native solver against CVXPY as models grow, in seconds. It sets the threshold of `--solver auto`."""

import json

from benchmarks import workloads
from benchmarks.harness import FAIRPSL, WORK, median, options, print_header, print_row, project_arguments, timed


def main() -> None:
    repeats, out = range(options(__doc__).repeats), WORK / "results"
    print_header("Workload", "Ground rules", "CVXPY", "native", "auto")
    cases = [
        (workloads.papers(count), "highs", ("--fairness", "rd", "--delta", "0.01"))
        for count in (100, 250, 500, 1000, 2000)
    ]
    for folder, backend, flags in [
        *cases,
        *((workloads.voters(count), "clarabel", ()) for count in (250, 500, 1000, 2000)),
    ]:
        command = (*FAIRPSL, "infer", *project_arguments(folder), *flags, "--out", out, "--solver")
        seconds = [median([timed(*command, solver) for _ in repeats]).seconds for solver in (backend, "native", "auto")]
        print_row(
            [
                folder.name,
                f"{json.loads((out / 'run.json').read_text())['ground_rules']:,}",
                *(f"{each:.2f}" for each in seconds),
            ]
        )


if __name__ == "__main__":
    main()
