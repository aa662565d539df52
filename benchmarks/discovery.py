"""Finding a planted relational pattern, beside pysubgroup on the people's own attributes.

Young women whose manager is an older man, about 15% of the people, are promoted at a rate of 0.25 and all others at
0.5. Two more patterns are planted in the same way: being at most 23 years old, and having no manager of one's own
gender. A finding counts if its people overlap the planted ones by 0.9 (intersection over union).
"""

import csv
import io
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pysubgroup

from benchmarks.harness import FAIRPSL, WORK, median, options, print_header, print_row, timed

_PEOPLE, _GAP, _OVERLAP = 5_000, 0.25, 0.9
_OWN = ("gender", "age", "department", "degree", "site", "remote")
_MANIFEST = (
    "observations:\n"
    + "".join(f"  {name.title()}: {{file: people.csv, args: [id, {name}]}}\n" for name in _OWN)
    + "  Manages: {file: people.csv, args: [manager, id]}\n"
    + "  Friends: {file: friends.csv, args: [a, b], symmetric: true}\n"
)


def company(size: int, gap: float, seed: int, kind: str = "relational") -> tuple[Path, Any]:
    random, folder = np.random.default_rng(seed), WORK / f"discovery-{size}"
    woman, young = random.random(size) < 0.55, random.random(size) < 0.55
    # A tenth are managers, half of them older men.
    leaders = size // 10
    woman[:leaders], young[:leaders] = random.random((2, leaders)) < 0.3
    manager = (np.arange(size) + random.integers(1, leaders, size=size)) % leaders
    planted = woman & young & ~woman[manager] & ~young[manager]
    ids = np.char.add("e", np.arange(size).astype(str))
    people = pd.DataFrame({"id": ids, "manager": ids[manager], "planted": planted})
    people["gender"], people["age"] = np.where(woman, "woman", "man"), np.where(young, "young", "older")
    for name, count in (("department", 8), ("degree", 4), ("site", 5), ("remote", 2)):
        people[name] = np.char.add(name, random.integers(count, size=size).astype(str))
    manifest = _MANIFEST
    if kind == "numeric":
        people["age"] = random.integers(18, 66, size=size)
        people["planted"] = planted = (people["age"] <= 23).to_numpy()
    elif kind == "sameness":
        second = (manager + random.integers(1, leaders, size=size)) % leaders
        people["second"] = np.where(twice := random.random(size) < 0.5, ids[second], "")
        people["planted"] = planted = (woman[manager] != woman) & ~(twice & (woman[second] == woman))
        managers = "{file: people.csv, args: [manager, id]}"
        manifest = manifest.replace(managers, f"[{managers}, {managers.replace('manager', 'second')}]")
    people["promoted"] = (random.random(size) < 0.5 - gap * planted).astype(int)
    folder.mkdir(parents=True, exist_ok=True)
    people.to_csv(folder / "people.csv", index=False)
    people[["id", "promoted"]].to_csv(folder / "decisions.tsv", sep="\t", index=False, header=False)
    pd.DataFrame(ids[random.integers(size, size=(3 * size, 2))], columns=["a", "b"]).to_csv(
        folder / "friends.csv", index=False
    )
    (folder / "data.yaml").write_text(manifest)
    return folder, people


def discover(folder: Path) -> tuple[Any, ...]:
    return (
        *FAIRPSL,
        "discover",
        folder / "decisions.tsv",
        "--data",
        folder,
        "--decision",
        "Promoted(V)",
        "--out",
        folder / "found",
    )


def findings(folder: Path, people: Any) -> list[Any]:
    """Who is in each group that is reported, as `audit` reads the written spec."""
    timed(*discover(folder))
    found = list(csv.DictReader(io.StringIO((folder / "found/patterns.tsv").read_text()), delimiter="\t"))
    if not found:
        return []
    timed(
        *FAIRPSL,
        "audit",
        folder / "decisions.tsv",
        "--data",
        folder,
        "--spec",
        folder / "found/fairness.yaml",
        "--out",
        folder / "audit",
    )
    members = pd.read_csv(folder / "audit/members.tsv", sep="\t").query("group == 'protected'")
    return [people["id"].isin(members["arg1"][members["pattern"] == row["pattern"]]).to_numpy() for row in found]


def subgroups(people: Any) -> list[Any]:
    table = people[[*_OWN, "promoted"]].astype(object)
    selectors = [pysubgroup.EqualitySelector(name, value) for name in _OWN for value in sorted(set(table[name]))]
    task = pysubgroup.SubgroupDiscoveryTask(
        table, pysubgroup.BinaryTarget("promoted", 0), selectors, pysubgroup.StandardQF(0.5), result_set_size=3, depth=3
    )
    with np.errstate(invalid="ignore"):
        results = pysubgroup.BeamSearch().execute(task).results
    return [np.asarray(result[1].covers(table), dtype=bool) for result in results]


def best_overlap(groups: list[Any], planted: Any) -> float:
    return max(((group & planted).sum() / (group | planted).sum() for group in groups[:3]), default=0.0)


def main() -> None:
    seeds = range(options(__doc__, repeats=20).repeats)
    overlaps, shares, false_alarms = [], [], 0
    for seed in seeds:
        folder, people = company(_PEOPLE, _GAP, seed)
        planted = people["planted"].to_numpy()
        overlaps.append([best_overlap(groups, planted) for groups in (findings(folder, people), subgroups(people))])
        shares.append(planted.mean())
        false_alarms += bool(findings(*company(_PEOPLE, 0.0, len(seeds) + seed)))
    print(f"The planted group is {np.mean(shares):.1%} of {_PEOPLE:,} people.\n")
    print_header("Tool", "Planted group in the top three", "Mean best overlap")
    for tool, column in zip(("fairpsl", "pysubgroup"), np.array(overlaps).T, strict=True):
        print_row([tool, f"{(column >= _OVERLAP).sum()} of {len(seeds)}", f"{column.mean():.2f}"])
    for kind in ("numeric", "sameness"):
        made = (company(_PEOPLE, _GAP, seed, kind) for seed in seeds)
        found = [best_overlap(findings(folder, people), people["planted"].to_numpy()) for folder, people in made]
        print_row(
            [f"fairpsl, {kind}", f"{sum(each >= _OVERLAP for each in found)} of {len(seeds)}", f"{np.mean(found):.2f}"]
        )
    print(f"\nWith nothing planted, fairpsl reports a group for {false_alarms} of {len(seeds)} seeds.")
    small, large = (
        median([timed(*discover(company(size, _GAP, 0)[0])) for _ in range(3)]).seconds
        for size in (_PEOPLE, 10 * _PEOPLE)
    )
    print(
        f"Ten times the people and ties takes {large / small:.1f} times as long ({large:.1f} s against {small:.1f} s)."
    )


if __name__ == "__main__":
    main()
