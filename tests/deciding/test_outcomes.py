"""Where there are decisions, everything that is said is about them."""

import re

import pandas as pd
import pytest
from helpers import HIRING, INFER, REAL, needs_real_data, read_atoms, read_json, read_table, tsv

import fairpsl_cli
from fairpsl_cli.explaining import forces
from fairpsl_cli.inference import pipeline

# Without fairness p3 and p4 are selected, and with it p2 and p4.
DECIDE = ("--fairness", "rd", "--delta", "0.1", "--decide", "--budget", "2")
TRUTH = {"data/Hire_truth.tsv": "p1\t0\np2\t0\np3\t1\np4\t1\n"}


def explained(fairpsl, person, *options):
    return fairpsl("explain", *INFER[1:], f"Hire({person})", *options).succeeded().out


def test_the_summary_the_tables_and_the_page_count_who_gained_and_lost(fairpsl, files):
    files(HIRING)
    lines = fairpsl(*INFER, *DECIDE, "--seed", "7", "--out", "out").succeeded().err.splitlines()
    assert lines[0].startswith("Selected 2 of 4 for Hire, with a budget of 2; a lottery (seed 7)")
    assert "1 gained the outcome and 1 lost it" in lines[1]
    assert [row["baseline_decision"] for row in read_table("out/members.tsv")] == ["0", "0", "1", "1"]
    groups = [
        [row[name] for name in ("gained", "lost", "cutoff_before_fairness")] for row in read_table("out/groups.tsv")
    ]
    assert groups[:2] == [["1", "0", "0.300000"], ["0", "1", "0.750000"]]
    before = {
        row["measure"]: row["value"] for row in read_table("out/fairness.tsv") if row["basis"] == "baseline-decision"
    }
    assert before == {"rd": "1.0000", "rr": "NA", "rc": "0.0000"}
    header = fairpsl("report", "out").out.partition("</header>")[0]
    assert "1 gained the outcome and 1 lost it" in header and "seed 7" in header and "average score" not in header


def test_evaluate_and_sweep_score_the_decisions(fairpsl, files):
    files(HIRING | TRUTH)
    fairpsl(*INFER, "--decide", "--budget", "3", "--out", "out").succeeded()
    outcome = fairpsl("evaluate", "out", "--data", "data")
    assert [outcome.rows[0][name] for name in ("accuracy", "decision_accuracy", "decision_f1")] == [
        "1.0000",
        "0.7500",
        "0.8000",
    ]
    assert "The decisions have an accuracy of 0.7500" in outcome.err
    fairpsl("sweep", *INFER[1:], "--decide", "--budget", "2", "--measures", "rd", "--deltas", "0.1,1", "--out", "sweep")
    found = [
        [row[name] for name in ("rd", "crossed_up", "crossed_down", "accuracy")]
        for row in read_table("sweep/sweep.tsv")
    ]
    assert found == [["1.0000", "0", "0", "1.0000"], ["0.0000", "1", "1", "0.5000"], ["1.0000", "0", "0", "1.0000"]]
    assert "changes at most 2 decisions" in fairpsl("report", "sweep").out


def test_one_who_lost_to_the_window_is_told_so(fairpsl, files):
    files(HIRING)
    # The window closes a gap of 0.45 to 0.1, so each man's score falls by 0.175.
    assert explained(fairpsl, "p3", *DECIDE).splitlines()[:8] == [
        "Hire('p3') is not selected. 2 of 4 are, with a budget of 2.",
        "Without fairness, at the same total, it would be selected, so fairness changed the outcome.",
        "What settled it: the score and the fairness requirement, together.",
        "  The score, 0.425, is lower than that of everyone in unprotected who was selected.",
        "  The nearest of those scores is 0.575.",
        "Without fairness: the score.",
        "  The score, 0.600, is higher than that of everyone who was not selected.",
        "  The nearest of those scores is 0.300.",
    ]


def test_a_lottery_is_named_with_its_odds(fairpsl, files):
    files(HIRING | {"data/Merit_obs.tsv": "p1\t0.2\np2\t0.8\np3\t0.8\np4\t0.8\n"})
    decisions = fairpsl(*INFER, "--decide", "--budget", "2", "--seed", "3").atoms("Hire", "decision")
    for person in ("p2", "p3", "p4"):
        text = explained(fairpsl, person, "--decide", "--budget", "2", "--seed", "3")
        assert "a lottery (seed 3)" in text and "selected 2 of the 3" in text
        assert ("is selected" in text) == decisions[person,]


@pytest.mark.parametrize(
    ("rule", "person", "reason"),
    [
        ("Link(P, Q) -> !Hire(P) .", "p3", "the hard rules.\n  On the facts on record they rule out"),
        ("Link(P, Q) -> Hire(P) .", "p3", "the hard rules.\n  On the facts on record they require"),
        ("Link(P, Q) & Hire(P) -> !Hire(Q) .", "p3", "a hard rule and the score, together."),
        ("Link(P, Q) & Hire(P) -> !Hire(Q) .", "p2", "a hard rule, the total selected and the score, together."),
        ("Link(P, Q) & Hire(P) -> !Hire(Q) .", "p1", "the score.\n  The score, 0.150, is lower"),
        ("Hire(+P) <= 2 .", "p2", "the score.\n  The score, 0.300, is lower"),
    ],
)
def test_a_hard_rule_is_blamed_only_where_it_settled_the_outcome(fairpsl, files, rule, person, reason):
    files(HIRING | {"model.psl": HIRING["model.psl"] + rule, "data/Link_obs.tsv": "p3\tp4\n"})
    text = explained(fairpsl, person, "--decide", "--budget", "2")
    assert f"What settled it: {reason}" in text
    assert ("\n  line 3: " in text) == ("hard rule" in reason)


def test_hard_rules_force_an_outcome_only_if_no_other_decisions_would_do(fairpsl, files):
    # p1 needs p2, and p2 is barred. Only the two rules together rule p1 out, and a search must show it.
    rules = "Hire('p1') <= Hire('p2') .\nHire('p2') <= 0.9 ."
    files(HIRING | {"model.psl": HIRING["model.psl"] + rules})
    assert "they rule out this selection" in explained(fairpsl, "p1", "--decide", "--budget", "2")
    files({"model.psl": HIRING["model.psl"] + rules.splitlines()[0]})
    assert "rule out" not in explained(fairpsl, "p1", "--decide", "--budget", "2")


def test_forces_are_totalled_by_rule_and_shown_only_if_they_balance(fairpsl, files, monkeypatch):
    files(
        HIRING
        | {
            "model.psl": "1: Knows(Q, P) & Merit(Q) -> Hire(P) ^2\n2: !Hire(P) ^2",
            "data/Knows_obs.tsv": "p3\tp1\np4\tp1\n",
        }
    )
    # The score is 1.8 / 4, so the first rule pushes with 2 · (0.35 + 0.55).
    assert "+1.8000  line 1, 2 ground rules" in explained(fairpsl, "p1")
    exact = forces._balance
    monkeypatch.setattr(forces, "_balance", lambda *arguments: exact(*arguments) + 0.1 * (exact(*arguments) > 0))
    text = explained(fairpsl, "p1")
    assert "do not add up to 0" in text and "line 1" not in text


def test_at_the_time_limit_the_scores_are_kept(fairpsl, files, monkeypatch):
    files(HIRING)
    fairpsl(*INFER, *DECIDE, "--out", "earlier").succeeded()
    decide = pipeline.decide

    def late(answers, relations, options, journal):
        journal.time_limit = 1e-9
        return decide(answers, relations, options, journal)

    monkeypatch.setattr(pipeline, "decide", late)
    fairpsl(*INFER, *DECIDE, "--out", "out").failed(
        4, "in the stage `decide`", "scores are in out", "raise --time-limit"
    )
    assert len(read_atoms("out/atoms/Hire.tsv")) == 4 and read_json("out/run.json")["status"] == "no decisions"
    fairpsl(*INFER, *DECIDE, "--out", "earlier").failed(4, "earlier/scores-only")
    assert read_json("earlier/run.json")["status"] == "optimal"
    assert fairpsl(*INFER, *DECIDE).out.count("atom\tHire") == 4


def test_expected_labels_weigh_people_by_their_scores_without_fairness(fairpsl, files):
    spec = HIRING["fairness.yaml"] + "label: expected\nparity: equalised-odds\nmeasures: {rd: 0.7}"
    files(HIRING | {"fairness.yaml": spec})
    fairpsl(*INFER, "--decide", "--budget", "2", "--out", "out").succeeded()
    assert read_atoms("out/decisions/Hire.tsv") == {("p1",): 0, ("p2",): 1, ("p3",): 0, ("p4",): 1}
    by_hand = pytest.approx([0.3 / 0.45, 0.75 / 1.35, 0.7 / 1.55, 0.25 / 0.65], abs=1e-4)
    assert [float(row["rate_decision"]) for row in read_table("out/groups.tsv")[:4]] == by_hand
    assert [float(row["rate"]) for row in fairpsl("audit", "out", "--data", "data").rows[:4]] == by_hand
    fairpsl("audit", "out/decisions/Hire.tsv", "--data", "data").failed(2, "needs the scores without fairness")


@pytest.mark.parametrize(("labelled", "warned"), [("p2\np4\n", True), ("p1\np4\n", False)])
def test_a_label_that_is_the_outcome_is_warned_of(fairpsl, files, labelled, warned):
    spec = HIRING["fairness.yaml"] + "label: Good(V)\nparity: equal-opportunity\nmeasures: {rd: 0.1}"
    truth = tsv([("p1", 0), ("p2", 1), ("p3", 0), ("p4", 1)])
    files(HIRING | {"fairness.yaml": spec, "data/Good_obs.tsv": labelled, "data/Hire_truth.tsv": truth})
    assert ("use the outcome" in fairpsl(*INFER).succeeded().err) == warned


@needs_real_data
def test_on_compas_the_page_counts_the_difference_of_two_runs():
    people = pd.read_csv(REAL / "compas/defendants.csv").reset_index().eval("score = (10.5 - decile_score) / 10")
    observations = {"Score": people[["index", "score"]], "Race": people[["index", "race"]]}
    spec = {"decision": "Release(V)", "groups": "Race(V, G)", "measures": {"rc": {"min": 0.8}}}
    model = fairpsl_cli.load(
        fairpsl_cli.Rules("1: Release(V) = Score(V) ^2"),
        {"observations": observations, "targets": {"Release": people[["index"]]}},
    )
    fair, plain = (model.infer(spec=spec, decide=True, budget="40%", fairness=each) for each in (None, "none"))
    change = people["index"].map(fair.decisions("Release")).astype(int) - people["index"].map(
        plain.decisions("Release")
    )
    page = fairpsl_cli.report(fair)
    assert f"{(change > 0).sum()} gained the outcome and {(change < 0).sum()} lost it" in page and change.any()
    for race, own in change.groupby(people.race):
        assert re.search(
            rf">{race}</td>(<td>[\d,]+</td>){{2}}<td>{(own > 0).sum()}</td><td>{(own < 0).sum()}</td>", page
        )
