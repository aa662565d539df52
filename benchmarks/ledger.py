"""What the ledger costs on a million rows, and how often its readings keep a fair table from passing.

Give the `fairpsl` program of another release as an argument, to time that too.
"""

from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import fairpsl_cli
from benchmarks.harness import FAIRPSL, WORK, median, options, print_header, print_row, timed

_ROWS = 1_000_000
_RACES = {"White": 0.6, "Black": 0.25, "Asian": 0.15}
_MARKERS = ["", "NA", "Unknown", "?", "N/A", "#N/A"]
_TABLES = 100
_AUDITS = {
    "labels": ("--prediction", "hired=yes", "--group", "sex"),
    "scores, two groups, truth": (
        *("--prediction", "score", "--threshold", "50", "--truth", "good"),
        *("--group", "sex", "--group", "race", "--id", "id"),
    ),
}


def fair_people(count: int, random: np.random.Generator) -> pd.DataFrame:
    """Everyone has the same chance, 40%, of being hired."""
    return pd.DataFrame(
        {
            "id": np.arange(count),
            "sex": random.choice(["F", "M"], count),
            "race": random.choice(list(_RACES), count, p=list(_RACES.values())),
            "hired": np.where(random.random(count) < 0.4, "yes", "no"),
            "score": random.random(count).round(4) * 100,
            "good": random.integers(0, 2, count),
        }
    )


def with_gaps(people: pd.DataFrame, markers: int, random: np.random.Generator) -> pd.DataFrame:
    """At random, 8% lose their race and 3% their outcome, each to one of so many markers."""
    lost = {}
    for column, chance in (("race", 0.08), ("hired", 0.03)):
        is_lost = random.random(len(people)) < chance
        lost[column] = np.where(is_lost, random.choice(_MARKERS[:markers], len(people)), people[column])
    return people.assign(**lost)


def print_times(other: list[Path], repeats: int) -> None:
    random = np.random.default_rng(0)
    people = fair_people(_ROWS, random)
    WORK.mkdir(parents=True, exist_ok=True)
    people.to_csv(WORK / "clean.csv", index=False)
    with_gaps(people, 3, random).to_csv(WORK / "gaps.csv", index=False)
    runs: dict[str, tuple[Any, ...]] = {
        "clean": (*FAIRPSL, "audit", WORK / "clean.csv"),
        "with gaps": (*FAIRPSL, "audit", WORK / "gaps.csv"),
    }
    if other:
        runs["other release"] = (other[0], "audit", WORK / "clean.csv")
    print_header("Audit", *(f"Seconds, {name}" for name in runs), "Clean against the last")
    for name, columns in _AUDITS.items():
        rounds = [[timed(*run, *columns, "--fairness", "four-fifths") for run in runs.values()] for _ in range(repeats)]
        seconds = [median(timings).seconds for timings in zip(*rounds, strict=True)]
        print_row([name, *(f"{each:.2f}" for each in seconds), f"{seconds[0] / seconds[-1]:.2f}"])


def print_verdicts() -> None:
    print_header("People", "Markers", "Passed", "Undecided", "Failed as it stands")
    for count in (500, 2000, 10_000):
        for markers in (1, 6):
            verdicts = Counter[str]()
            for seed in range(_TABLES):
                random = np.random.default_rng([count, markers, seed])
                people = with_gaps(fair_people(count, random), markers, random)
                verdicts[
                    fairpsl_cli.audit(people, prediction="hired=yes", group="race", fairness="four-fifths").verdict
                ] += 1
            print_row([f"{count:,}", markers, verdicts["passed"], verdicts["undecided"], verdicts["failed"]])


def main() -> None:
    given = options(__doc__, repeats=5)
    print_times(given.projects[:1], given.repeats)
    print()
    print_verdicts()


if __name__ == "__main__":
    main()
