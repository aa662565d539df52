"""Lazy grounding against full grounding, which the conformance cases and brute force check in their turn."""

import math
import random
import re
from itertools import combinations, permutations

import numpy as np
import pytest
from helpers import INFER, ROOT, read_json, tsv

import fairpsl_cli
from fairpsl_cli import Rules
from fairpsl_cli.grounding import lazy
from fairpsl_cli.learning.descent import Descent

SOFT = [
    "Tie(A, B) & Grant(A) -> Grant(B)",
    "Tie(A, B) & Tie(B, C) & Grant(A) & Grant(C) -> Grant(B)",
    "Grant(A) & Trust(A) -> Merit(A)",
    "Tie(A, B) & Trust(A) & Grant(B) -> Trust(B)",
    "Tie(A, B) & Grant(A) -> !Trust(B)",
]
HARD = ["Tie(A, B) & Grant(A) -> !Grant(B)", "Grant(A) -> Trust(A)", "Tie(A, B) & Trust(A) & Trust(B) -> Grant(A)"]


@pytest.fixture
def both(monkeypatch):
    """Calls a function with every logical rule grounded in full, and then with every one lazy."""

    def call(function):
        full = function()
        with monkeypatch.context() as patch:
            patch.setattr(lazy, "FEWEST_GROUNDINGS", 0)
            patch.setattr(lazy, "MOST_NEAR", math.inf)
            return full, function()

    return call


def random_project(seed, hard=None):
    """Twelve people under three of the weighted rules, and under these `hard` rules or else up to two at random."""
    rng = random.Random(seed)
    people = [f"p{index}" for index in range(12)]
    rules = []
    for rule in rng.sample(SOFT, 3):
        weight = rng.choice([0.5, 1, 3])
        power = rng.choice(["", " ^2"])
        rules.append(f"{weight}: {rule}{power}")
    hard = hard or rng.sample(HARD, rng.randrange(3))
    rules += [f"{rule} ." for rule in hard]
    rules += ["2: Merit(A) -> Grant(A) ^2", "0.3: !Grant(A) ^2", "0.2: Merit(A) -> Trust(A)"]
    return {
        "model.psl": "\n".join(rules),
        "fairness.yaml": f"decision: Grant(V)\nprotected: Female(V)\nmeasures: {{rd: {rng.choice([0.01, 0.2])}}}\n",
        "data/Tie_obs.tsv": tsv(rng.sample(list(permutations(people, 2)), 14)),
        "data/Merit_obs.tsv": tsv((each, round(rng.random(), 3)) for each in people),
        "data/Female_obs.tsv": tsv(people[:6]),
        "data/Grant_targets.tsv": tsv(people),
        "data/Grant_truth.tsv": tsv((each, rng.randrange(2)) for each in people),
        "data/Trust_targets.tsv": tsv(people),
    }


def recorded(fairpsl, *arguments):
    """The record of a run, which must succeed."""
    fairpsl(*arguments, "--out", "out").succeeded()
    return read_json("out/run.json")


def assert_same_answer(full, found):
    assert found.values("Grant") == pytest.approx(full.values("Grant"), abs=1e-3)
    assert found.objective == pytest.approx(full.objective, rel=2e-5, abs=2e-5)


@pytest.mark.parametrize("seed", range(25))
def test_random_models(fairpsl, files, both, seed):
    files(random_project(seed))
    solver = "native" if seed % 2 else "auto"
    full, found = both(lambda: fairpsl_cli.infer("model.psl", "data", solver=solver, canonical=True, out="out"))
    assert_same_answer(full, found)
    assert found.values("Trust") == pytest.approx(full.values("Trust"), abs=1e-3)
    record = read_json("out/run.json")
    assert record["gap"] <= 1e-5 and record["held_rules"] < record["ground_rules"]
    assert list(found.frame("rules", "pandas").groundings) == list(full.frame("rules", "pandas").groundings)


@pytest.mark.parametrize("case", sorted((ROOT / "tests/conformance").glob("*/*/")), ids=lambda case: case.name)
def test_conformance_cases(fairpsl, both, case):
    def run():
        return fairpsl("infer", case / "model.psl", "--data", case / "data", "-q")

    full, found = both(run)
    assert (found.code, found.err) == (full.code, full.err)
    if full.code == 0:
        assert [float(row["value"]) for row in found.rows] == pytest.approx(
            [float(row["value"]) for row in full.rows], abs=1e-3
        )


@pytest.mark.parametrize("seed", range(6))
def test_decisions_keep_hard_rules_that_the_scores_never_needed(fairpsl, files, both, seed):
    project = random_project(seed, hard=HARD[:1])
    files(project | {"model.psl": project["model.psl"] + "\n6: !Grant(A) ^2"})
    full, found = both(lambda: fairpsl_cli.infer("model.psl", "data", decide=True, budget=4))
    chosen = {person for (person,), yes in found.decisions("Grant").items() if yes}
    ties = [set(line.split()) for line in project["data/Tie_obs.tsv"].splitlines()]
    assert len(chosen) == 4 and not any(tie <= chosen for tie in ties)
    scores = full.values("Grant")
    best = sum(scores[person] for person, yes in full.decisions("Grant").items() if yes)
    assert sum(scores[person,] for person in chosen) == pytest.approx(best, abs=1e-3)


@pytest.mark.parametrize("strength", ["", " * Merit(A)"], ids=["plain", "strength"])
def test_sweep_and_the_gradient_of_learning(fairpsl, files, both, monkeypatch, strength):
    # Squared rules have one optimum, and so one gradient.
    project = random_project(3)
    model = re.sub(r"(?m)\)$", ") ^2", project["model.psl"]).replace(": Tie", f"{strength}: Tie")
    assert f"{strength}: Tie" in model
    files(project | {"model.psl": model})
    full, found = both(lambda: fairpsl_cli.sweep("model.psl", "data", measures="rd", deltas=[0.001, 0.05]))
    assert list(found.frame(library="pandas").objective) == pytest.approx(
        list(full.frame(library="pandas").objective), rel=1e-4
    )

    gradients = []
    gradient = Descent._gradient

    def noted(*arguments):
        gradients.append(gradient(*arguments))
        return gradients[-1]

    monkeypatch.setattr(Descent, "_gradient", noted)
    both(lambda: fairpsl("learn", "model.psl", "--data", "data", "--steps", 1).succeeded())
    (full, _), (found, _) = gradients
    assert np.abs(full[:2]).min() > 1e-3 and found == pytest.approx(full, abs=5e-4)


def test_a_tie_ends_where_a_rule_that_is_not_held_begins(fairpsl, files, both):
    files(
        {
            "model.psl": "Grant(A) -> Merit(A) .\n1: Floor(A) -> Grant(A)\n",
            "data/Merit_obs.tsv": "a\t0.8\n",
            "data/Floor_obs.tsv": "a\t0.1\n",
            "data/Grant_targets.tsv": "a\n",
        }
    )
    for text in both(lambda: fairpsl("explain", "model.psl", "Grant(a)", "--data", "data").succeeded().out):
        assert "0.100 to 0.800" in text


def test_a_hard_rule_that_is_not_held_is_still_the_reason(fairpsl, files, both):
    files(
        {
            "model.psl": "Grant(A) -> Eligible(A) .\n1: Grant(A) = Merit(A) ^2\n",
            "data/Merit_obs.tsv": "a\t0.1\nb\t0.9\n",
            "data/Eligible_obs.tsv": "a\t0.5\nb\t1\n",
            "data/Grant_targets.tsv": "a\nb\n",
        }
    )
    full, found = both(lambda: fairpsl("explain", "model.psl", "Grant(a)", "--data", "data", "--decide").succeeded())
    assert "Grant('a') -> Eligible('a')" in found.out and found.out == full.out


def pairs_project(size):
    """A project with a transitive relation on all pairs of people, and the number of pairs that are alike."""
    rng = np.random.default_rng(0)
    people = [f"p{index}" for index in range(size)]
    alike = [(a, b, round(rng.uniform(0.5, 1), 2)) for a, b in combinations(people, 2) if rng.random() < 1.5 / size]
    project = {
        "model.psl": "4: Alike(A, B) -> Same(A, B) ^2\n1: !Same(A, B) ^2\n"
        "Same(A, B) & Same(B, C) & (A != C) -> Same(A, C) .\n",
        "data/Alike_obs.tsv": tsv(alike),
        "data/Same_targets.tsv": tsv(permutations(people, 2)),
    }
    return project, len(alike)


def test_transitivity_is_lazy_by_itself_and_counted_exactly(fairpsl, files):
    project, alike = pairs_project(80)
    files(project)
    record = recorded(fairpsl, *INFER)
    assert record["ground_rules"] == 80 * 79 * 78 + 80 * 79 + alike and record["ground_rules_exact"]
    assert record["held_rules"] < 0.05 * record["ground_rules"]
    fairpsl(*INFER, "--max-ground-rules", 100_000).failed(4, "100,000")


def test_a_rule_is_lazy_though_every_row_passes_the_tests_of_its_join(fairpsl, files):
    reviews = tsv((f"r{paper // 10}", f"p{paper}") for paper in range(30_000))
    files(
        {
            "model.psl": "1: !Backs(R, P) ^2\n"
            "1: Reviews(R, P) & Reviews(R, Q) & (P != Q) & Backs(R, P) & Backs(R, Q) -> Lenient(R)\n",
            "data/Reviews_obs.tsv": reviews,
            "data/Backs_targets.tsv": reviews,
            "data/Lenient_targets.tsv": tsv(f"r{each}" for each in range(3_000)),
        }
    )
    record = recorded(fairpsl, *INFER)
    assert (record["ground_rules"], record["held_rules"]) == (30_000 + 3_000 * 10 * 9, 30_000)


@pytest.mark.parametrize("counted", [lazy.MOST_COUNTED, 0])
def test_an_unlisted_atom_is_found_though_its_rule_is_never_held(fairpsl, files, monkeypatch, counted):
    monkeypatch.setattr(lazy, "MOST_COUNTED", counted)
    project, _ = pairs_project(80)
    files(project | {"data/Same_targets.tsv": project["data/Same_targets.tsv"].replace("p70\tp3\n", "")})
    fairpsl(*INFER).failed(2, "Same('p70', 'p3') is neither a target nor observed")


def test_an_accidental_cross_product_is_refused(fairpsl, files):
    people = tsv(f"p{index}" for index in range(2000))
    files({"model.psl": "1: Grant(A) & Grant(B) & Grant(C) -> Grant(D) | !Grant(D)", "data/Grant_targets.tsv": people})
    fairpsl(*INFER).failed(4, "model.psl:1", "60,000,000")


def test_a_heavy_rule_elsewhere_moves_nobody(files):
    rng = np.random.default_rng(0)
    size = 20_000
    people = np.char.add("p", np.arange(size).astype(str))
    ties = rng.integers(size, size=(3 * size, 2))
    data = {
        "data/Score_obs.tsv": tsv(zip(people, rng.random(size).round(4), strict=True)),
        "data/Tie_obs.tsv": tsv(people[np.unique(ties, axis=0)].tolist()),
        "data/Grant_targets.tsv": tsv(people),
        "data/Other_targets.tsv": tsv(people),
    }
    rules = "1: Grant(V) = Score(V) ^2\n5: Tie(A, B) & Grant(A) -> Grant(B) ^2\n"
    heavy = "100000: Score(V) -> Other(V) ^2\n100000: !Other(V) ^2\n"
    folder = files(data) / "data"
    alone = fairpsl_cli.infer(Rules(rules + "1: !Other(V) ^2\n"), folder, canonical=True).values("Grant")
    beside = fairpsl_cli.infer(Rules(rules + heavy), folder).values("Grant")
    assert max(abs(alone[person] - beside[person]) for person in alone) <= 1e-3
