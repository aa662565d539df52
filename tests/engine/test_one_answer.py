"""The same answer at every size: the tie-break by connected part, and the stragglers that are settled apart."""

import math

import numpy as np
import pandas as pd
import pytest
import yaml
from helpers import INFER, read_json, tsv

import fairpsl_cli
from fairpsl_cli.solvers import answers
from fairpsl_cli.solvers.native import native_backend
from fairpsl_cli.solvers.native.settling import Settling
from fairpsl_cli.solvers.problem import parts
from fairpsl_cli.solvers.problem.form import Unsolved

LONERS = "1: Skill(V) -> Good(V)\n1: Good(V) -> Hire(V)\n1: Risk(V) -> !Hire(V)\n1: Experience(V) -> Hire(V)\n"
# Each of these may lie anywhere from their floor to their ceiling, if they are no lower than the one before.
RING = "1: Floor(V) -> Hire(V)\n1: Hire(V) -> Ceiling(V)\n1: Next(U, V) & Hire(U) -> Hire(V)\n"
RING_SIZE = 4000


def loners(count):
    """People whom no rule joins to each other."""
    values = np.random.default_rng(0).integers(1, 100, (26_000, 3))[:count] / 100
    people = [f"p{number}" for number in range(count)]
    project = {"model.psl": LONERS, "data/Good_targets.tsv": tsv(people), "data/Hire_targets.tsv": tsv(people)}
    for name, column in zip(("Skill", "Risk", "Experience"), values.T, strict=True):
        project[f"data/{name}.tsv"] = tsv(zip(people, column, strict=True))
    return project


def hired(project, files, **options):
    folder = files(project)
    return fairpsl_cli.infer(folder / "model.psl", folder / "data", **options)


def test_a_persons_score_does_not_depend_on_the_size_of_the_batch(files, tmp_path):
    alone = hired(loners(200), files, solver="clarabel").values("Hire")
    result = hired(loners(26_000), files, out=tmp_path / "out")
    assert read_json(tmp_path / "out/run.json")["ground_rules"] > 100_000 and result.canonical
    assert {person: result.values("Hire")[person] for person in alone} == pytest.approx(alone, abs=1e-4)


@pytest.fixture
def ring_given_up(monkeypatch):
    """A ring of people beside 50 loners. The ring counts as a large part, and its tie-break fails."""
    monkeypatch.setattr(parts, "LARGE_ROWS", 1000)
    solve_with = answers.solve_with

    def out_of_work(backend, form, goal, *others):
        if goal.most_work < math.inf:
            raise Unsolved("out of work")
        return solve_with(backend, form, goal, *others)

    monkeypatch.setattr(answers, "solve_with", out_of_work)
    ring = [f"r{number}" for number in range(RING_SIZE)]
    project = loners(50)
    everyone = [f"p{number}" for number in range(50)]
    return project | {
        "model.psl": LONERS.replace("Good(V) -> Hire", "Skill(V) & Good(V) -> Hire") + RING,
        "data/Good_targets.tsv": tsv(everyone + ring),
        "data/Hire_targets.tsv": tsv(everyone + ring),
        "data/Next.tsv": tsv(zip(ring, np.roll(ring, 1), strict=True)),
        "data/Floor.tsv": tsv((person, 0.3) for person in ring),
        "data/Ceiling.tsv": tsv([*((person, 0.8) for person in ring), *((person, 1) for person in everyone)]),
    }


def test_a_tie_break_that_is_given_up_says_what_it_leaves_free(fairpsl, files, ring_given_up):
    files(ring_given_up)
    exact = fairpsl(*INFER, "--canonical", "--out", "out").succeeded()
    assert read_json("out/run.json")["canonical"] and "given up" not in exact.err
    of_loners = {atom: value for atom, value in fairpsl(*INFER, "--canonical").atoms("Hire").items() if "p" in atom[0]}

    said = fairpsl(*INFER, "--out", "out").succeeded().err
    record = read_json("out/run.json")
    assert (record["canonical"], record["free_values"]) == (False, RING_SIZE)
    assert "other optima may differ in up to 4,000 values" in said
    assert of_loners.items() <= fairpsl(*INFER).atoms("Hire").items()


@pytest.mark.parametrize(("cutoff", "resting"), [(0.6, RING_SIZE), (0.9, 0)])
def test_a_policy_says_how_many_decisions_rest_on_free_values(fairpsl, files, ring_given_up, cutoff, resting):
    files(ring_given_up | {"fairness.yaml": "decision: Hire(V)\nprotected: Floor(V)\nthreshold: 0.1\n"})
    policy = yaml.safe_load(fairpsl("policy", *INFER[1:], "--spec", "fairness.yaml").succeeded().out)
    policy |= {"cutoffs": [{"people": 1, "cutoff": cutoff}], "without_fairness": {"cutoff": cutoff}}
    files({"policy.yaml": yaml.safe_dump(policy)})
    said = fairpsl(*INFER, "--policy", "policy.yaml", "--out", "out").succeeded().err
    assert read_json("out/run.json")["decisions"]["on_free_values"] == resting
    assert ("up to 4,000 decisions could differ" in said) == bool(resting)


def test_a_notice_says_if_the_score_is_one_of_those_left_free(fairpsl, files, ring_given_up):
    files(ring_given_up)
    for person, is_free in (("r7", True), ("p7", False)):
        notice = fairpsl("explain", *INFER[1:], f"Hire({person})", "--decide", "--notice").succeeded().out
        assert ("the rules may not fix your score" in notice) == is_free


@pytest.fixture
def settled_apart(monkeypatch):
    """Whether each of the stragglers' problems whose answer was taken was closed."""
    taken = []
    solve = Settling.solve

    def noted(settling, stragglers):
        has_moved = solve(settling, stragglers)
        if has_moved:
            taken.append(stragglers.is_closed)
        return has_moved

    monkeypatch.setattr(Settling, "solve", noted)
    monkeypatch.setattr(native_backend, "_WORK_FOR_STRAGGLERS", 0)
    return taken


def assert_like_clarabel(model, data, predicate, **options):
    native, clarabel = (fairpsl_cli.infer(model, data, solver=solver, **options) for solver in ("native", "clarabel"))
    assert native.canonical and clarabel.canonical
    assert native.objective == pytest.approx(clarabel.objective, rel=1e-5)
    assert native.values(predicate) == pytest.approx(clarabel.values(predicate), abs=1e-3)


@pytest.mark.parametrize("window", [{"fairness": "none"}, {"fairness": "rd", "delta": 0.01}], ids=["plain", "window"])
def test_linear_stragglers_get_the_values_that_clarabel_finds(tmp_path, settled_apart, window):
    fairpsl_cli.generate("paper-review", out=tmp_path, papers=600, seed=3)
    assert_like_clarabel(tmp_path / "model.psl", tmp_path / "data", "Presents", **window)
    assert True in settled_apart


@pytest.mark.parametrize("window", [{"fairness": "none"}, {"fairness": "rd", "delta": 0.01}], ids=["plain", "window"])
def test_smooth_stragglers_get_the_values_that_clarabel_finds(files, settled_apart, window):
    """Most people are held firmly by their own score. Ten have none, and are tied so tightly that they move slowly."""
    random = np.random.default_rng(0)
    people = np.char.add("p", np.arange(2000).astype(str))
    ties = pd.DataFrame({"a": people[10:], "b": np.roll(people[10:], 1)})
    folder = files(
        {
            "model.psl": "1: Score(V) & Known(V) -> Grant(V) ^2\n1: Known(V) & Grant(V) -> Score(V) ^2\n"
            "0.01: !Grant(V) ^2\n0.3: Tie(U, V) & Grant(U) -> Grant(V) ^2\n5: Bond(U, V) & Grant(U) -> Grant(V) ^2\n",
            "data/Score.tsv": tsv(
                zip(people[10:], (random.random(1990) * (0.6 + np.arange(1990) % 2 * 0.4)).round(3), strict=True)
            ),
            "data/Known.tsv": tsv(people[10:]),
            "data/Tie.tsv": tsv([*ties.itertuples(index=False), ("p10", "p0")]),
            "data/Bond.tsv": tsv((a, b) for a in people[:10] for b in people[:10] if a != b),
            "data/Side.tsv": tsv((person, "ab"[number % 2]) for number, person in enumerate(people)),
            "data/Grant_targets.tsv": tsv(people),
            "fairness.yaml": "decision: Grant(V)\ngroups: Side(V, G)\n",
        }
    )
    assert_like_clarabel(folder / "model.psl", folder / "data", "Grant", **window)
    assert settled_apart


TIED = "1 * Tie(A, B): Hire(A) = Hire(B) ^2\n1: Hire(A) = Score(A) ^2\n"


def clique_on_a_thread(size, strength):
    """People who are all tied to each other, and by one weak tie to `ann`. The only optimum gives all her 0.9."""
    people = [f"p{number}" for number in range(size)]
    ties = [(one, other, 1) for one in people for other in people if one != other]
    return {
        "model.psl": TIED,
        "data/Tie.tsv": tsv([*ties, ("ann", "p0", strength)]),
        "data/Score.tsv": "ann\t0.9\n",
        "data/Hire_targets.tsv": tsv([*people, "ann"]),
    }


@pytest.mark.parametrize(("size", "strength"), [(2, 1e-7), (10, 1e-6), (60, 1e-5)])
def test_a_weak_tie_moves_a_whole_clique(files, size, strength):
    result = hired(clique_on_a_thread(size, strength), files)
    assert result.canonical
    assert list(result.values("Hire").values()) == pytest.approx([0.9] * (size + 1), abs=1e-3)


@pytest.mark.parametrize(("tie", "anchor"), [("", " ^2"), (" ^2", "")])
@pytest.mark.parametrize("length", [2, 200])
def test_values_that_a_faint_anchor_fails_to_move_are_counted_as_free(fairpsl, files, length, tie, anchor):
    """Each of three stiff chains costs nothing only at the score of its first person."""
    scores = {"a": 0.04, "b": 0.64, "c": 0.91}
    people = [f"{chain}{place}" for chain in scores for place in range(length)]
    ties = [(f"{chain}{place}", f"{chain}{place + 1}") for chain in scores for place in range(length - 1)]
    model = f"1000 * Tie(A, B): Hire(A) = Hire(B){tie}\n1 * Trust(A): Hire(A) = Score(A){anchor}\n"
    files(
        {
            "model.psl": model,
            "data/Tie.tsv": tsv(ties),
            "data/Trust.tsv": tsv((f"{chain}0", 3e-8) for chain in scores),
            "data/Score.tsv": tsv((f"{chain}0", score) for chain, score in scores.items()),
            "data/Hire_targets.tsv": tsv(people),
        }
    )
    values = fairpsl_cli.infer("model.psl", "data", out="out").values("Hire")
    off = sum(abs(value - scores[person[0]]) > 0.01 for (person,), value in values.items())
    record = read_json("out/run.json")
    assert off <= record["free_values"] and not (off and record["canonical"])


def test_a_clique_that_a_solver_leaves_adrift_is_not_called_canonical(fairpsl, files):
    files(clique_on_a_thread(10, 1e-6))
    outcome = fairpsl(*INFER, "--solver", "native", "--canonical").succeeded()
    adrift = sum(abs(value - 0.9) > 1e-3 for value in outcome.atoms("Hire").values())
    assert adrift == 10
    assert "not every value was settled" in outcome.err and "up to 10 values" in outcome.err
    assert "--canonical" not in outcome.err
