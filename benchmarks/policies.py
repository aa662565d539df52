"""Policies for future people, beside Fairlearn's ThresholdOptimizer and OxonFair, on Adult and COMPAS.

A logistic model is fitted on a third of the people. Each tool fits its rule on another third, and decides for the
last, whose labels none of them sees. The gap is that of the selection rates or, for equalised odds, the larger of those
of the true and the false positive rates. Fairlearn has no setting for it, and aims at none.
"""

import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from fairlearn.postprocessing import ThresholdOptimizer
from oxonfair import DataDict, FairPredictor, group_metrics
from sklearn.base import BaseEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

import fairpsl_cli
from benchmarks.harness import options, print_header, print_row

_MODEL = Path(__file__).parent.parent / "models" / "scores" / "model.psl"
# Development used the seeds below this one.
_FIRST_SEED = 1000
_DELTA, _WINDOW, _CONFIDENCE, _SAMPLES, _SAMPLE_SIZE = 0.02, 0.05, 0.9, 200, 2_000
Tool = Callable[[pd.DataFrame, pd.DataFrame, bool], Any]


class _Given(BaseEstimator):
    """A classifier whose one feature is its score."""

    def fit(self, *_: Any) -> "_Given":
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def predict_proba(self, scores: Any) -> Any:
        return np.column_stack([1 - np.asarray(scores)[:, 0], np.asarray(scores)[:, 0]])


def ours(past: pd.DataFrame, new: pd.DataFrame, odds: bool, delta: float, confidence: float | None = None) -> Any:
    def data(people: pd.DataFrame) -> dict[str, Any]:
        observations = {"Score": people[["id", "score"]], "Group": people[["id", "group"]]}
        return {"observations": observations, "targets": {"Grant": people[["id"]]}}

    spec = {"decision": "Grant(V)", "groups": "Group(V, G)", "measures": {"rd": delta}}
    spec |= {"label": "truth", "parity": "equalised-odds"} if odds else {}
    known = data(past) | {"truth": {"Grant": past[["id", "label"]]}}
    policy = fairpsl_cli.policy(_MODEL, known, spec=spec, confidence=confidence)
    decided = fairpsl_cli.infer(_MODEL, data(new), policy=policy).frame("Grant")
    return decided.set_index("arg1").decision.loc[new.id].to_numpy(dtype=int)


def fairlearn(past: pd.DataFrame, new: pd.DataFrame, odds: bool) -> Any:
    constraints = "equalized_odds" if odds else "demographic_parity"
    peer = ThresholdOptimizer(estimator=_Given(), constraints=constraints, prefit=True, predict_method="predict_proba")
    peer.fit(past[["score"]], past.label, sensitive_features=past.group)
    return peer.predict(new[["score"]], sensitive_features=new.group, random_state=0)


def oxonfair(past: pd.DataFrame, new: pd.DataFrame, odds: bool, delta: float) -> Any:
    peer = FairPredictor(_Given(), DataDict(past.label.to_numpy(), past[["score"]].to_numpy(), past.group.to_numpy()))
    peer.fit(
        group_metrics.accuracy, group_metrics.equalized_odds_max if odds else group_metrics.demographic_parity, delta
    )
    return np.asarray(peer.predict(DataDict(np.zeros(len(new)), new[["score"]].to_numpy(), new.group.to_numpy())))


def judged(tool: Tool, past: pd.DataFrame, new: pd.DataFrame, odds: bool) -> tuple[float, float]:
    """The accuracy and the gap."""
    granted = tool(past, new.drop(columns="label"), odds)
    rates = new.assign(granted=granted, stratum=new.label * odds).pivot_table("granted", "stratum", "group")
    return (granted == new.label).mean(), (rates.max(axis=1) - rates.min(axis=1)).max()


def read(folder: Path) -> tuple[Any, pd.DataFrame]:
    if folder.name == "adult":
        table = pd.read_csv(folder / "adult.data", header=None, skipinitialspace=True)
        label, group, features = table[14] == ">50K", table[9], table.drop(columns=14)
    else:
        table = pd.read_csv(folder / "defendants.csv").query("race in ('African-American', 'Caucasian')")
        label, group, features = table.two_year_recid == 0, table.race, table.drop(columns="two_year_recid")
    people = pd.DataFrame({"id": range(len(table)), "label": label.to_numpy(dtype=int), "group": group.to_numpy()})
    return StandardScaler().fit_transform(pd.get_dummies(features, dtype=float).to_numpy()), people


def scored(features: Any, people: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Those whom the classifier was not fitted on, in random order."""
    first, rest = np.split(np.random.default_rng(seed).permutation(len(people)), [len(people) // 3])
    model = LogisticRegression(max_iter=1000).fit(features[first], people.label.iloc[first])
    return people.iloc[rest].assign(score=model.predict_proba(features[rest])[:, 1])


def with_error(values: Any) -> str:
    return f"{values.mean():.4f} ± {values.std(ddof=1) / np.sqrt(len(values)):.4f}"


def compare(folder: Path, repeats: int) -> None:
    features, people = read(folder)
    splits = [scored(features, people, _FIRST_SEED + seed) for seed in range(repeats)]
    tools: dict[str, Tool] = {
        "Fairlearn": fairlearn,
        "fairpsl, δ = 0": partial(ours, delta=0.0),
        f"OxonFair, {_DELTA}": partial(oxonfair, delta=_DELTA),
        f"fairpsl, δ = {_DELTA}": partial(ours, delta=_DELTA),
    }
    for name, tool in tools.items():
        found = (np.array([judged(tool, each[::2], each[1::2], odds) for each in splits]).T for odds in (False, True))
        print_row([folder.name, name, *(with_error(column) for columns in found for column in columns)])


def coverage(folder: Path, samples: int) -> None:
    people = scored(*read(folder), _FIRST_SEED)
    tools: dict[str, Tool] = {
        f"fairpsl, `--confidence {_CONFIDENCE}`": partial(ours, delta=_WINDOW, confidence=_CONFIDENCE),
        "fairpsl": partial(ours, delta=_WINDOW),
        "OxonFair": partial(oxonfair, delta=_WINDOW),
        "Fairlearn, aiming at no gap": fairlearn,
    }
    print_header("Tool", f"RD within {_WINDOW} on the rest", "Accuracy")
    for name, tool in tools.items():
        orders = (people.sample(frac=1, random_state=_FIRST_SEED + seed) for seed in range(samples))
        found = np.array([judged(tool, each[:_SAMPLE_SIZE], each[_SAMPLE_SIZE:], False) for each in orders])
        print_row([name, f"{(found[:, 1] <= _WINDOW).mean():.1%}", f"{found[:, 0].mean():.4f}"])


def main() -> None:
    arguments = options(__doc__, repeats=20)
    warnings.simplefilter("ignore")
    print_header("Data", "Tool", "Parity: accuracy", "Gap", "Equalised odds: accuracy", "Gap")
    for folder in arguments.projects:
        compare(folder, arguments.repeats)
    print()
    coverage(arguments.projects[0], _SAMPLES * arguments.repeats // 20)


if __name__ == "__main__":
    main()
