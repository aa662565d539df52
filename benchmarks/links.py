"""False alarms on networks with no discrimination, where both groups and outcomes cluster along the ties.

Noise is smoothed over the graph for 1, 3 or 8 hops, scaled to unit variance at each node, mixed with independent noise
and cut. In the company, teams differ by a standard deviation of 0.15. Power is on independent outcomes, with a gap that
the classical test finds about nine times in ten. The first four villages stand for a network in a few large parts.
"""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, diags_array, eye_array
from scipy.stats import norm

import fairpsl_cli
from benchmarks.harness import FAIRPSL, WORK, options, print_header, print_row, timed

# Development used the seeds below this one.
_FIRST_SEED = 2000
_HOPS, _SMOOTH, _GROUP, _RATE, _AT_ONCE = (1, 3, 8), 0.55, 0.2, 0.3, 50
_TIES = {"lastfm": "Friends_obs.tsv", "cora": "Cites_obs.tsv", "bitcoin": "Rated_obs.tsv"}


@dataclass(frozen=True)
class Network:
    """`draw` gives each person a standard normal number that is like their neighbours'."""

    name: str
    ids: Any
    evidence: dict[str, Any]
    draw: Callable[[Any, int], Any]
    outcome: Callable[[Any, int], Any]


def of_ties(name: str, ties: pd.DataFrame, attributes: pd.DataFrame | None = None) -> Network:
    ids, ends = np.unique(ties.to_numpy(), return_inverse=True)
    graph = csr_array((np.ones(len(ties)), tuple(ends.reshape(-1, 2).T)), shape=(len(ids),) * 2)
    graph = (graph + graph.T + eye_array(len(ids))).sign()
    step, powers = diags_array(1 / graph.sum(axis=1)) @ graph, [eye_array(len(ids), format="csr")]
    for _ in range(max(_HOPS)):
        powers.append(step @ powers[-1])
    smoothing = {hops: diags_array((powers[hops] ** 2).sum(axis=1) ** -0.5) @ powers[hops] for hops in _HOPS}
    evidence = {"Tie": pd.concat([ties, ties.set_axis(ties.columns[::-1], axis=1)]).drop_duplicates()}
    village = np.zeros(len(ids), dtype=int)
    if attributes is not None:
        attributes = attributes.loc[ids].reset_index(names="id")
        evidence |= {each.title(): attributes[["id", each]].dropna() for each in attributes.columns[1:]}
        village = attributes.village.to_numpy()

    def draw(random: Any, hops: int) -> Any:
        return smoothing[hops] @ random.normal(size=len(ids))

    def outcome(random: Any, hops: int) -> Any:
        shared = 0.08 * (attributes is not None)
        parts = draw(random, hops), random.normal(size=village.max() + 1)[village], random.normal(size=len(ids))
        return np.sqrt([_SMOOTH, shared, 1 - _SMOOTH - shared]) @ parts < norm.ppf(_RATE)

    return Network(name, ids, evidence, draw, outcome)


def company(people: int = 4_000, managers: int = 100) -> Network:
    ids = np.char.add("e", np.arange(people).astype(str))
    team = (np.arange(people) + np.random.default_rng(0).integers(1, managers, size=people)) % managers

    def draw(random: Any, hops: int) -> Any:
        # From a slight leaning of each team to whole teams.
        share = hops / max(_HOPS)
        return np.sqrt(share) * random.normal(size=managers)[team] + np.sqrt(1 - share) * random.normal(size=people)

    def outcome(random: Any, hops: int) -> Any:
        return random.random(people) < 0.4 + 0.15 * random.normal(size=managers)[team]

    return Network("company", ids, {"Manages": pd.DataFrame({"manager": ids[team], "id": ids})}, draw, outcome)


def networks(folders: list[Path]) -> Iterator[Network]:
    for folder in folders:
        if folder.name == "villages":
            homes = pd.read_csv(folder / "households.csv", index_col="hhid", keep_default_na=False, na_values=[""])
            attributes = homes[["village", "hohreligion", "castesubcaste", "electricity", "latrine", "ownrent"]]
            ties = pd.read_csv(folder / "ties.csv")[["a", "b"]]
            yield of_ties("villages", ties, attributes)
            village = ties.a.map(homes.village)
            yield of_ties("four villages", ties[village.isin(np.unique(village)[:4])], attributes)
        else:
            yield of_ties(folder.name, pd.read_csv(folder / "data" / _TIES[folder.name], sep="\t", header=None)[[0, 1]])
    yield company()


def audited(network: Network, draws: list[tuple[Any, Any]]) -> pd.DataFrame:
    """Each draw of a group and of outcomes is a decision and a pattern of its own, so that one run tests many."""
    folder, names = WORK / "links", [f"D{number}" for number in range(len(draws))]
    (folder / "decisions").mkdir(parents=True, exist_ok=True)
    files = [f"decisions/{name}.tsv" for name in names]
    for file, (_, outcome) in zip(files, draws, strict=True):
        pd.Series(outcome.astype(int), network.ids).to_csv(folder / file, sep="\t", header=False)
    (folder / "run.json").write_text(json.dumps({"format": 1, "command": "infer", "files": files}))
    groups = {
        f"In{name}": pd.DataFrame({"id": network.ids[group]}) for name, (group, _) in zip(names, draws, strict=True)
    }
    spec = {
        "patterns": [{"decision": f"{name}(V)", "protected": f"In{name}(V)", "observed": "exclude"} for name in names]
    }
    found = fairpsl_cli.audit(folder, {"observations": network.evidence | groups}, spec=spec).frame("audit")
    return found[found.group == "protected"]


def rejections(network: Network, count: int, planted: bool) -> list[str]:
    random, draws = np.random.default_rng(_FIRST_SEED + planted), []
    for hops in islice(cycle(_HOPS), count):
        noise = network.draw(random, hops)
        group = noise <= np.quantile(noise, _GROUP)
        gap = 3.25 * np.sqrt(_RATE * (1 - _RATE) / len(group) / _GROUP / (1 - _GROUP))
        draws.append(
            (group, random.random(len(group)) < _RATE - gap * group if planted else network.outcome(random, hops))
        )
    found = pd.concat(audited(network, draws[start : start + _AT_ONCE]) for start in range(0, count, _AT_ONCE))
    untold = [] if planted else [f"{found.p_value.isna().mean():.0%}"]
    return [*(f"{(found[name] < 0.05).mean():.1%}" for name in ("fisher_p", "p_value")), *untold]


def discoveries(network: Network, runs: int) -> list[str]:
    """The runs that report a group with no links, those that do with links, and those that list an unconfirmed gap."""
    reported = np.zeros(3, dtype=int)
    for run, hops in enumerate(islice(cycle(_HOPS), runs)):
        random = np.random.default_rng(_FIRST_SEED + 2 + run)
        made = {
            f"Trait{each}": pd.DataFrame(
                {"id": network.ids, "is": np.where(network.draw(random, hops) > 0.5, "yes!", "no!")}
            )
            for each in "ABC"
        }
        data = {"observations": network.evidence | (made if len(network.evidence) == 1 else {})}
        outcomes = pd.DataFrame({"id": network.ids, "value": network.outcome(random, hops).astype(int)})
        unlinked = fairpsl_cli.discover(outcomes, data, decision="Gets(V)", links="none")
        linked = fairpsl_cli.discover(outcomes, data, decision="Gets(V)")
        reported += [bool(unlinked.spec["patterns"]), bool(linked.spec["patterns"]), "Unconfirmed" in linked.summary]
    return [f"{count} of {runs}" for count in reported]


def audit_seconds(people: int) -> float:
    """Each has three ties, mostly to those nearby."""
    random, folder = np.random.default_rng(0), WORK / f"links-{people}"
    folder.mkdir(parents=True, exist_ok=True)
    start = np.repeat(np.arange(people), 3)
    reach = np.where(random.random(len(start)) < 0.1, people, 100)
    tables = {
        "Tie": {"a": start, "b": (start + random.integers(1, reach)) % people},
        "Group": {"id": np.arange(people), "group": random.choice(["a", "b"], people)},
        "Gets": {"id": np.arange(people), "value": random.integers(2, size=people)},
    }
    for name, columns in tables.items():
        pd.DataFrame(columns).drop_duplicates().to_csv(folder / f"{name}.tsv", sep="\t", index=False, header=False)
    (folder / "fairness.yaml").write_text("decision: Gets(V)\ngroups: Group(V, G)\n")
    return timed(*FAIRPSL, "audit", folder / "Gets.tsv", "--data", folder).seconds


def main() -> None:
    arguments = options(__doc__, repeats=40)
    WORK.mkdir(parents=True, exist_ok=True)
    titles = "Fisher rejects", "`audit` rejects", "Too few clusters", "Fisher's power", "`audit`'s power"
    print_header("Network", *titles, "`discover --links none`", "`discover`", "Unconfirmed")
    for network in networks(arguments.projects):
        shares = (cell for planted in (False, True) for cell in rejections(network, 10 * arguments.repeats, planted))
        print_row([network.name, *shares, *discoveries(network, arguments.repeats)])
    small, large = map(audit_seconds, (100_000, 1_000_000))
    print(
        f"\nAn audit of a million linked people takes {large:.1f} s, {large / small:.1f} times that of a tenth as many."
    )


if __name__ == "__main__":
    main()
