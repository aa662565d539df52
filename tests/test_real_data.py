"""Third-party data sets, against optima that an independent implementation found."""

import pytest
from helpers import REAL, needs_real_data, read_json

import fairpsl_cli

pytestmark = needs_real_data
PAPER_SETS = ["paper-review-1", "paper-review-2", "paper-review-3"]


def infer(name, **options):
    return fairpsl_cli.infer(REAL / name / "model.psl", REAL / name / "data", **options)


def project(name):
    return REAL / name / "model.psl", "--data", REAL / name / "data"


@pytest.mark.parametrize("solver", ["clarabel", "highs", "native"])
@pytest.mark.parametrize("name", PAPER_SETS)
def test_canonical_values(name, solver):
    expected, result = read_json(REAL / name / "expected.json"), infer(name, fairness="rd", delta=0.01, solver=solver)
    assert result.canonical
    assert result.objective == pytest.approx(expected["objective"]["rd"]["0.01"], rel=1e-5)
    wanted = {(author,): value for author, value in expected["presents_at_rd_0.01"].items()}
    assert result.values("Presents") == pytest.approx(wanted, abs=1e-3)


@pytest.mark.parametrize("solver", ["auto", "native"])
@pytest.mark.parametrize("name", [*PAPER_SETS, "iclr"])
def test_groups_and_unconstrained_measures(name, solver):
    expected, result = read_json(REAL / name / "expected.json"), infer(name, solver=solver)
    scores = [each for each in result.measurements if each.basis == "score"]
    assert (scores[0].n_group, scores[0].n_reference) == (expected["n_protected"], expected["n_unprotected"])
    assert {each.measure: each.value for each in scores} == pytest.approx(expected["unconstrained_measures"], abs=2e-4)
    assert result.objective == pytest.approx(expected["objective"]["none"], rel=1e-5)


@pytest.mark.parametrize("solver", ["clarabel", "native"])
def test_iclr_with_fairness(solver):
    result = infer("iclr", fairness="rd", delta=0.01, solver=solver)
    assert result.canonical
    assert result.objective == pytest.approx(
        read_json(REAL / "iclr/expected.json")["objective"]["rd"]["0.01"], rel=1e-5
    )


@pytest.mark.parametrize("name", ["cora", "bitcoin", "lastfm", "jester"])
def test_plain_psl(name):
    result, optimum = infer(name, solver="native"), read_json(REAL / name / "expected.json")["objective"]["none"]
    assert result.objective == pytest.approx(optimum, rel=1e-5)
    assert result.objective * (1 - 1e-5) <= result.bound <= optimum + 1e-4


def test_cora_has_the_same_values_under_both_backends():
    native, clarabel = (infer("cora", solver=solver) for solver in ("native", "clarabel"))
    assert native.canonical and clarabel.canonical
    assert native.values("Topic") == pytest.approx(clarabel.values("Topic"), abs=1e-3)
