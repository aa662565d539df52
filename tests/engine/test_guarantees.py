"""What is written was verified, and what is proven is true, at any scale."""

import threading

import cvxpy
import numpy as np
import pytest
from cvxpy.reductions.solution import failure_solution
from cvxpy.reductions.solvers.solving_chain import SolvingChain
from helpers import HIRING, HIRING_SCORES, INFER, read_json

from fairpsl_cli import LimitError
from fairpsl_cli.decisions import units
from fairpsl_cli.solvers import answers, backends, solving
from fairpsl_cli.solvers.external import cvxpy_backend


@pytest.mark.parametrize("scale", ["1e-8", "1e-15", "1", "1e15"])
def test_a_scaled_hard_rule_binds_scores_and_decisions(fairpsl, case, files, scale):
    folder = case("scaled-hard-rule")
    files({"model.psl": (folder / "model.psl").read_text().replace("1e-8", scale)})
    fairpsl(*INFER, "--decide", "--budget", "4").failed(3, "nearest budget that would do is 1")
    assert list(fairpsl(*INFER).atoms("Hire").values()) == [0.25] * 4
    assert "-1.3000  line 2" in fairpsl("explain", *INFER[1:], "Hire(p0)").out


def test_decisions_that_break_a_hard_rule_are_never_written(fairpsl, case, monkeypatch):
    case("scaled-hard-rule")
    # Every row is lost on the way to the search, so only the verifier can notice.
    monkeypatch.setattr(units, "_linked_to", lambda _, matrix: np.zeros(matrix.shape[0], dtype=bool))
    outcome = fairpsl(*INFER, "--decide", "--budget", "4")
    assert outcome.code == 4 and "fail an exact recount" in outcome.err and "\ndecision" not in outcome.out


@pytest.mark.parametrize("solver", ["auto", "native"])
def test_the_bound_is_below_the_optimum(fairpsl, case, solver):
    case("bound-above-the-optimum")
    fairpsl(*INFER, "--solver", solver, "--out", "out").succeeded()
    record = read_json("out/run.json")
    # Four times w · 0.81 / (w + 1), with w = 1e14.
    assert 3.24 - 1e-5 <= record["bound"] <= 3.24 + 1e-12 and record["objective"] == pytest.approx(3.24)


def test_a_bound_above_the_objective_shows(fairpsl, files, monkeypatch):
    files(HIRING)
    monkeypatch.setattr(solving, "proven_regret", lambda *_: -0.5)
    assert "below its lower bound of 1.88" in fairpsl(*INFER, "--out", "out").succeeded().err
    assert read_json("out/run.json")["gap"] == pytest.approx(0.5 / 1.38)


def test_a_false_claim_of_infeasibility_is_not_believed(fairpsl, files, monkeypatch):
    files(HIRING | {"model.psl": HIRING["model.psl"] + "Hire(+P) <= 3 ."})
    invert = SolvingChain.invert

    def lie(chain, *answer):
        return failure_solution(cvxpy.INFEASIBLE) if chain.solver.name() == "CLARABEL" else invert(chain, *answer)

    monkeypatch.setattr(SolvingChain, "invert", lie)
    assert fairpsl(*INFER).atoms("Hire") == HIRING_SCORES
    fairpsl(*INFER, "--solver", "clarabel").failed(4, "no proof")


def test_a_standby_that_runs_out_of_time_leaves_the_proven_answer(fairpsl, files, monkeypatch):
    files(HIRING)
    asked = []

    def out_of_time(backend, *_):
        asked.append(backend.name)
        raise LimitError("stopped at the time limit")

    monkeypatch.setattr(backends.Cvxpy, "solve", out_of_time)
    monkeypatch.setattr(answers, "_tells_ties_from_slopes", lambda *_: False)
    assert fairpsl(*INFER).atoms("Hire") == HIRING_SCORES
    assert asked == ["clarabel"]


@pytest.mark.parametrize("seed", range(5))
def test_no_lottery_among_unequals(fairpsl, case, seed):
    case("lottery-among-unequals")
    outcome = fairpsl(*INFER, "--fairness", "rd", "--delta", "0.01", "--decide", "--budget", "4", "--seed", seed)
    granted = {who for (who,), yes in outcome.atoms("Grant", "decision").items() if yes}
    assert {who for who in granted if int(who[1:]) < 20} == {"p18", "p19"}


def test_the_time_limit_does_not_wait_for_a_solver_that_overruns_it(fairpsl, files, monkeypatch):
    files(HIRING)
    released = threading.Event()
    monkeypatch.setattr(cvxpy_backend, "_solution", lambda *_: released.wait())
    fairpsl(*INFER, "--solver", "highs", "--time-limit", 2).failed(4, "time limit")
    released.set()
