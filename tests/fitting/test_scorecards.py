"""Scores from scorecards that are written by hand, against figures worked by hand and against plain joins."""

import math
import pickle
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit

import fairpsl_cli

HEAD = "scorecard: 1\ndecision: Hire(V)\nknown_outcomes: [Known, Outcome]\nown_points: Own\nintercept: 0\nterms:\n"
MANIFEST = """
tables: {people: people.csv, history: history.csv, ties: ties.csv}
observations:
  Score: {scorecard: scorecard.yaml}
  Age: [{table: people, args: [id, age]}, {table: history, args: [id, age], fallback: true}]
  Job: {table: people, args: [id, job]}
  Known: {table: history, args: [id]}
  Outcome: {table: history, args: [id], value: hired}
  Tie: {table: ties, args: [a, b], symmetric: true}
  Hours: {table: ties, args: [a, b, hours], symmetric: true}
targets:
  Hire: {table: people, args: [id]}
"""
# Ann knows Dee, Eve and a stranger. Dee also knows Fay, and Eve knows Bob. Cy knows nobody.
PROJECT = {
    "model.psl": "1: Hire(V) = Score(V) ^2\n",
    "data.yaml": MANIFEST,
    "people.csv": "id,age,job\nann,30,Nurse\nbob,70,pilot\ncy,,NA\n",
    "history.csv": "id,age,hired\nann,99,1\ndee,20,1\neve,40,0\nfay,25,1\n",
    "ties.csv": "a,b,hours\nann,dee,3\nann,eve,1\nann,zed,5\ndee,fay,1\neve,bob,2\nann,ann,9\n",
}
AGE = "- {name: age, term: 'Age(V, N)', curve: {20: -1, 40: 1}, missing: 0.25}\n"
AMONG_TIES = "share W: Tie(V, W) & W != V & Known(W) -> Outcome(W)"
TWO_HOPS = "share U, W: Tie(V, U) & U != V & Tie(U, W) & W != V & Known(W) -> Outcome(W)"
AS_IT_IS = "curve: {0: 0, 10: 10}"
INFER = ("infer", "model.psl", "--data", ".")


def points(files, terms):
    folder = files(PROJECT | {"scorecard.yaml": HEAD + terms})
    return logit(list(fairpsl_cli.infer(folder / "model.psl", folder).values("Hire").values())).tolist()


@pytest.mark.parametrize(
    ("terms", "expected"),
    [
        (AGE, [0, 1, 0.25]),
        ("- {term: 'Job(V, C)', points: {nurse: 0.5, clerk: -1}, missing: -0.25}", [0.5, 0, -0.25]),
        ("- {term: 'Job(V, C)', points: {clerk: -1}, others: 0.75}", [0.75, 0.75, 0]),
        (f"- {{term: 'count W: Tie(V, W) & W != V', {AS_IT_IS}}}", [3, 1, 0]),
        (f"- {{term: '{AMONG_TIES}', {AS_IT_IS}, missing: -1}}", [1 / 2, 0, -1]),
        (f"- {{term: '{AMONG_TIES}', {AS_IT_IS}, shrink: {{weight: 2, toward: 0.25}}}}", [1.5 / 4, 0.5 / 3, 0.25]),
        (f"- {{term: '{AMONG_TIES}', {AS_IT_IS}, strength: 'Hours(V, W, S)'}}", [3 / 4, 0, 0]),
        # Ann reaches Fay through Dee, who has two ties. Bob reaches Ann through Eve, who has two.
        (f"- {{term: '{TWO_HOPS}', {AS_IT_IS}, shrink: {{weight: 1, toward: 0}}}}", [1 / 2, 1 / 2, 0]),
        (f"- {{term: '{TWO_HOPS}', {AS_IT_IS}, shrink: {{weight: 1, toward: 0}}, balanced: true}}", [1 / 3, 1 / 3, 0]),
        # Dee has -1 of her own, and Eve 1. The stranger has none.
        (AGE + "- {term: 'mean W: Tie(V, W) & W != V -> Own(W, P)', curve: {-1: -2, 1: 2}}", [0, 3, 0.25]),
    ],
)
def test_points_by_hand(files, terms, expected):
    assert points(files, terms) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("measure", ["count U, W: {}", "share U, W: {} -> Flag(W)", "mean U, W: {} -> Size(W, N)"])
@pytest.mark.parametrize(
    "among", ["Tie(V, U) & Tie(U, W) & W != V", "Tie(U, V) & Tie(U, W) & !Flag(U) & (exists M: Size(W, M))"]
)
def test_products_of_matrices_give_what_joins_do(files, measure, among):
    """A conjunct about all three variables, though always true, leaves the term to the joins."""
    random = np.random.default_rng(1)
    ids = [f"p{number}" for number in range(40)]
    observations = {
        "Tie": pd.DataFrame(random.choice(ids, (150, 2))).drop_duplicates(),
        "Flag": pd.DataFrame({"id": ids[:15]}),
        "Size": pd.DataFrame({"id": ids[10:], "size": random.integers(2, 9, 30)}),
    }

    def scores(condition):
        term = f"- {{term: '{measure.format(condition)}', curve: {{0: -2, 30: 2}}, missing: 3}}"
        path = files({"scorecard.yaml": HEAD + term}) / "scorecard.yaml"
        data = {"observations": observations | {"Score": {"scorecard": path}}, "targets": {"Hire": pd.DataFrame(ids)}}
        return fairpsl_cli.infer(fairpsl_cli.Rules(PROJECT["model.psl"]), data).values("Hire")

    by_matrices = scores(among)
    assert by_matrices == pytest.approx(scores(f"{among} & (V == U | U == W | V != U)"), abs=1e-6)
    assert len(set(by_matrices.values())) > 8


def test_a_hub_is_not_squared(files):
    """Two hops through it are 900 million paths, far past the limit on a join."""
    spokes = pd.DataFrame({"id": np.arange(1, 30_001), "hub": 0})
    term = f"- {{term: '{TWO_HOPS}', {AS_IT_IS}}}"
    observations = {"Score": {"scorecard": files({"scorecard.yaml": HEAD + term}) / "scorecard.yaml"}}
    observations |= {"Tie": {"table": spokes, "args": ["id", "hub"], "symmetric": True}}
    observations |= {"Known": spokes[["id"]], "Outcome": spokes[["id"]][:10_000]}
    data = {"observations": observations, "targets": {"Hire": spokes[["id"]][-1:]}}
    [score] = fairpsl_cli.infer(fairpsl_cli.Rules(PROJECT["model.psl"]), data).values("Hire").values()
    assert score == pytest.approx(1 / (1 + math.exp(-10_000 / 29_999)), abs=1e-6)


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        (f"- {{term: 'Outcome(V)', {AS_IT_IS}}}", "could tell a person's own outcome"),
        (f"- {{term: 'share W: Tie(V, W) -> Outcome(W)', {AS_IT_IS}}}", "could tell a person's own outcome"),
        (f"- {{term: 'count W: Tie(V, W) & W != V & (exists X: Tie(W, X) & Outcome(X))', {AS_IT_IS}}}", "own outcome"),
        (f"- {{term: 'count W: Tie(V, W) & W != V & (Known(W) | (exists W: Outcome(W)))', {AS_IT_IS}}}", "own outcome"),
        (f"- {{term: 'Own(V, P)', {AS_IT_IS}}}", "can only be averaged"),
        (f"- {{term: 'Score(V)', {AS_IT_IS}}}", "cannot use the scores"),
        (f"- {{term: 'Hire(V)', {AS_IT_IS}}}", "has targets"),
        (f"- {{term: 'Aeg(V, N)', {AS_IT_IS}}}", "unknown predicate Aeg"),
        (f"- {{term: 'Job(V, C)', {AS_IT_IS}}}", "which is not a number"),
        ("- {term: 'Age(V, N)', curve: {1: high}}", "expected a number"),
        ("- {term: 'Age(V, N)', curve: {1: 0, 1.0: 1}}", "different values"),
        ("- {term: 'Age(V, N)'}", "either a `curve` or `points`"),
        (f"- {{term: 'Age(V, N)', {AS_IT_IS}, mising: 1}}", "did you mean missing"),
        (f"- {{term: 'Age(V, N)', {AS_IT_IS}, balanced: true}}", "two hops away"),
        ("- {term: 'count W: Tie(V, W)', points: {1: 1}}", "has no categories"),
    ],
)
def test_a_mistake_in_a_scorecard_is_located(fairpsl, files, terms, message):
    files(PROJECT | {"scorecard.yaml": HEAD + terms})
    fairpsl(*INFER).failed(2, "scorecard.yaml:7:", message)


def test_a_later_format_is_refused(fairpsl, files):
    files(PROJECT | {"scorecard.yaml": HEAD.replace("scorecard: 1", "scorecard: 2") + AGE})
    fairpsl(*INFER).failed(2, "scorecard.yaml:1", "upgrade fairpsl")


def test_a_category_that_was_never_seen_gets_a_warning(fairpsl, files):
    files(PROJECT | {"scorecard.yaml": HEAD + "- {name: job, term: 'Job(V, C)', points: {nurse: 1}}"})
    said = fairpsl(*INFER).succeeded().err
    assert "1 person has a job that was never seen, such as 'pilot'" in said and "1 person has no job" in said


def test_a_policys_hash_covers_the_points_and_not_their_layout(fairpsl, files):
    files(PROJECT | {"scorecard.yaml": HEAD + AGE})
    files({"policy.yaml": fairpsl("policy", *INFER[1:]).succeeded().out})
    files(
        {
            "scorecard.yaml": f"# Ours\n{HEAD}- name: years\n  missing: 0.250\n  term: Age( V,N )\n  curve: {{40: 1, 20: -1}}"
        }
    )
    fairpsl(*INFER, "--policy", "policy.yaml").succeeded()
    files({"scorecard.yaml": HEAD + AGE.replace("0.25", "0.26")})
    fairpsl(*INFER, "--policy", "policy.yaml").failed(2, "other rules, weights or points")


def test_scoring_needs_no_scikit_learn(files):
    folder = files(PROJECT | {"scorecard.yaml": HEAD + AGE})
    script = "import sys; sys.modules['sklearn'] = None; import fairpsl_cli, pickle; "
    script += "sys.stdout.buffer.write(pickle.dumps(fairpsl_cli.infer('model.psl', '.').values('Hire')[('ann',)]))"
    assert (
        pickle.loads(subprocess.run([sys.executable, "-c", script], cwd=folder, capture_output=True, check=True).stdout)
        == 0.5
    )


NOTICE = ("explain", *INFER[1:], "--decide", "--budget", "1", "--notice")
SHARE = f"- {{name: hired among ties, term: '{AMONG_TIES}', curve: {{0: -3, 1: 3}}}}\n"


def friends(outcomes):
    history = "id,age,hired\n" + "".join(f"f{number},77,{each}\n" for number, each in enumerate(outcomes))
    ties = "a,b,hours\n" + "".join(f"bob,f{number},1\n" for number in range(len(outcomes)))
    people = "id,age,job\nann,40,x\nbob,25,y\n"
    return PROJECT | {
        "history.csv": history,
        "ties.csv": ties,
        "people.csv": people,
        "scorecard.yaml": HEAD + AGE + SHARE,
    }


def test_a_notice_gives_the_terms_that_cost_the_most_and_no_share(fairpsl, files):
    files(friends([0, 0, 0, 0, 0]))
    notice = fairpsl(*NOTICE, "Hire(bob)").succeeded().out
    assert "These points counted most against you:\n   -3.00  hired among ties\n   -0.50  age: 25\n" in notice
    assert "-3.00  hired among ties: 0, over 5" in fairpsl("explain", *INFER[1:], "Hire(bob)").out


def test_a_notice_is_the_same_whatever_four_ties_did(fairpsl, files):
    reasons = []
    for outcomes in ([0, 0, 0, 0], [1, 0, 1, 1]):
        files(friends(outcomes))
        reasons.append(fairpsl(*NOTICE, "Hire(bob)").succeeded().out)
    assert reasons[0].partition("Scores run")[2] == reasons[1].partition("Scores run")[2]
    assert not any(re.search(r"0\.\d{3}", notice) for notice in reasons)
    assert "Of the points that can be shown, these counted most against you:\n   -0.50  age: 25\n" in reasons[0]


def test_a_notice_withholds_a_share_in_which_one_tie_outweighs_the_rest(fairpsl, files):
    project = friends([0] * 8)
    project["ties.csv"] = project["ties.csv"].replace("f0,1", "f0,100")
    files(project | {"scorecard.yaml": HEAD + SHARE.replace("curve:", "strength: 'Hours(V, W, S)', curve:")})
    notice = fairpsl(*NOTICE, "Hire(bob)").succeeded().out
    assert "Points for 'hired among ties' may have counted" in notice and "-3.00" not in notice


def test_of_an_adverse_outcome_the_points_that_raise_the_score_are_the_reasons(fairpsl, files):
    project = friends([1] * 5)
    files(project | {"scorecard.yaml": "outcome: adverse\n" + project["scorecard.yaml"]})
    notice = fairpsl(*NOTICE, "Hire(bob)").succeeded().out
    assert "against you:\n   +3.00  hired among ties\n" in notice and "age" not in notice.partition("against you")[2]


def test_one_who_is_selected_is_told_what_counted_for_them(fairpsl, files):
    files(friends([1] * 5))
    notice = fairpsl(*NOTICE, "Hire(bob)").succeeded().out
    assert "You were selected." in notice
    assert (
        "in your favour:\n   +3.00  hired among ties\nThese points counted most against you:\n   -0.50  age: 25\n"
        in notice
    )


def test_a_notice_does_not_let_the_points_stand_for_a_rule_that_overrode_them(fairpsl, files):
    project = friends([1] * 5) | {"scorecard.yaml": HEAD + SHARE}
    files(project)
    assert "not all that counted" not in fairpsl(*NOTICE, "Hire(bob)").succeeded().out
    files({"model.psl": project["model.psl"] + "\n20: !Hire('bob') ^2"})
    notice = fairpsl(*NOTICE, "Hire(bob)").succeeded().out
    assert "You were not selected." in notice and "No points counted against you." in notice
    assert "The rules also weigh other things, which lowered your score." in notice


@pytest.mark.parametrize("fairness", [(), ("--fairness", "rd", "--delta", "0.05")])
def test_a_notice_says_if_the_points_were_fitted_to_a_fairness_requirement(fairpsl, fairness):
    fairpsl("generate", "lending", "--out", ".").succeeded()
    columns = ("--id", "id", "--truth", "repaid", "--group", "area", "--ignore", "trusted")
    fairpsl("fit", "members.csv", *columns, *fairness, "--out", "fitted").succeeded()
    project = ("fitted/model.psl", "--data", "fitted", "--policy", "fitted/policy.yaml")
    [person], *_ = fairpsl("infer", *project).atoms("Decision")
    for reader in ((), ("--notice",)):
        text = fairpsl("explain", *project, f"Decision({person})", *reader).succeeded().out
        assert ("fitted to meet a fairness requirement" in text) == bool(fairness)
