"""Fair decisions from a classifier's scores on UCI Adult, beside Fairlearn's ThresholdOptimizer.

A logistic model is fitted on half of the people, and both tools decide for the other half. fairpsl is asked for a
gap of 0.01, as a user would; Fairlearn has no such setting, and aims at none.
"""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from fairlearn.postprocessing import ThresholdOptimizer
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

import fairpsl_cli
from benchmarks.harness import options, print_header, print_row

_MODEL = Path(__file__).parent.parent / "models" / "scores" / "model.psl"
_DELTA = 0.01
_RACE, _SEX, _INCOME = 8, 9, 14
_MANIFEST = """
observations:
  Score: {file: people.csv, args: [id], value: score}
  Group: {file: people.csv, args: [id, group]}
targets:
  Grant(V): "exists G: Group(V, G)"
"""


def gap(granted: Any, groups: Any) -> float:
    rates = pd.Series(granted, dtype=float).groupby(np.asarray(groups)).mean()
    return float(rates.max() - rates.min())


def decide(scores: Any, groups: Any, delta: float) -> Any:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        pd.DataFrame({"score": scores, "group": np.asarray(groups)}).to_csv(folder / "people.csv", index_label="id")
        (folder / "data.yaml").write_text(_MANIFEST)
        (folder / "fairness.yaml").write_text("decision: Grant(V)\ngroups: Group(V, G)\n")
        result = fairpsl_cli.infer(_MODEL, folder, fairness="rd", delta=delta, decide=True, budget="0:100%")
    decisions = result.decisions("Grant")
    return np.array([decisions[str(person),] for person in range(len(scores))])


def one_split(features: Any, label: Any, groups: Any, seed: int) -> list[float]:
    train = np.random.default_rng(seed).permutation(len(label)) < len(label) // 2
    scaled = StandardScaler().fit(features[train]).transform(features)
    model = LogisticRegression(max_iter=1000).fit(scaled[train], label[train])
    peer = ThresholdOptimizer(
        estimator=model, constraints="demographic_parity", prefit=True, predict_method="predict_proba"
    )
    peer.fit(scaled[train], label[train], sensitive_features=groups[train])
    theirs = peer.predict(scaled[~train], sensitive_features=groups[~train], random_state=seed)
    ours = decide(model.predict_proba(scaled[~train])[:, 1], groups[~train], _DELTA)
    return [
        (theirs == label[~train]).mean(),
        (ours == label[~train]).mean(),
        gap(theirs, groups[~train]),
        gap(ours, groups[~train]),
    ]


def main() -> None:
    arguments = options(__doc__, repeats=10)
    [folder] = arguments.projects
    people = pd.read_csv(folder / "adult.data", header=None, skipinitialspace=True)
    label = (people[_INCOME] == ">50K").to_numpy(dtype=int)
    features = pd.get_dummies(people.drop(columns=_INCOME), dtype=float).to_numpy()
    print_header("Groups", "Fairlearn accuracy", "fairpsl accuracy", "Fairlearn gap", "fairpsl gap", "Splits within δ")
    for name, groups in {"sex": people[_SEX], "sex and race": people[_SEX] + " " + people[_RACE]}.items():
        splits = np.array(
            [one_split(features, label, groups.to_numpy(dtype=str), seed) for seed in range(arguments.repeats)]
        )
        gaps = (f"{splits[:, column].min():.4f} to {splits[:, column].max():.4f}" for column in (2, 3))
        print_row(
            [
                name,
                *(f"{mean:.4f}" for mean in splits[:, :2].mean(axis=0)),
                *gaps,
                f"{(splits[:, 3] <= _DELTA + 1e-15).sum()} of {len(splits)}",
            ]
        )


if __name__ == "__main__":
    main()
