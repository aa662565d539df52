import numpy as np
import pytest
from helpers import INFER, ROOT, read_atoms

import fairpsl_cli


def test_the_generator_follows_the_papers_tables(fairpsl, tmp_path):
    fairpsl(
        "generate", "paper-review", "--out", ".", "--papers", "40000", "--theta1", "0.4", "--theta2", "0.9"
    ).succeeded()
    student, quality, summary, top = (
        np.array(list(read_atoms(f"data/{name}.tsv").values()))
        for name in ("Student_obs", "HighQuality_truth", "PositiveSummary_obs", "TopRank_obs")
    )
    reviews = read_atoms("data/PositiveReview_truth.tsv")
    positive = np.array(list(reviews.values())).reshape(-1, 2)
    institute = np.array(
        [int(line.split("\ti")[1]) for line in (tmp_path / "data/Affiliated_obs.tsv").read_text().splitlines()]
    )
    assert (len(reviews), len(top), top.mean(), len({reviewer for reviewer, _ in reviews})) == (
        80_000,
        8000,
        0.5,
        pytest.approx(12_000, abs=50),
    )
    assert np.bincount(institute).var() == pytest.approx(2.5, abs=0.15)
    assert [student.mean(), quality[student == 1].mean(), quality[student == 0].mean()] == pytest.approx(
        [0.7, 0.2, 0.4], abs=0.015
    )
    assert [summary[positive.sum(axis=1) == count].mean() for count in range(3)] == pytest.approx(
        [0, 0.2, 0.9], abs=0.015
    )
    cells = [(quality == q) & (top[institute] == t) & (student == s) for q in (0, 1) for t in (0, 1) for s in (1, 0)]
    assert [positive[cell].mean() for cell in cells] == pytest.approx(
        [0.05, 0.15, 0.15, 0.2, 0.4, 0.85, 0.9, 0.85], abs=0.02
    )


def test_an_example_can_be_regenerated_until_it_is_edited(fairpsl, files, tmp_path):
    fairpsl("generate", "company", "--out", ".").succeeded()
    first = (tmp_path / "data/people.csv").read_bytes()
    fairpsl("generate", "company", "--out", ".").succeeded()
    assert (tmp_path / "data/people.csv").read_bytes() == first
    assert fairpsl(*INFER).measure("rd") > 0
    files({"model.psl": "1: !Promote(E)"})
    fairpsl("generate", "company", "--out", ".").failed(5, "model.psl exists")


@pytest.mark.parametrize(
    ("model", "data"), [("loan", "loan"), *(("paper-review", f"paper-review-{n}") for n in (1, 2, 3))]
)
def test_the_examples_run(fairpsl, model, data):
    outcome = fairpsl(
        "infer",
        ROOT / "models" / model / "model.psl",
        "--data",
        ROOT / "data" / data,
        "--fairness",
        "rd",
        "--delta",
        "0.01",
    )
    assert abs(outcome.succeeded().measure("rd")) <= 0.01


def test_the_example_model_is_the_generated_one(fairpsl, tmp_path):
    fairpsl("generate", "paper-review", "--out", ".").succeeded()
    for name in ("model.psl", "fairness.yaml"):
        assert (tmp_path / name).read_bytes() == (ROOT / "models/paper-review" / name).read_bytes()


def test_an_option_that_the_example_lacks_is_warned_of(tmp_path):
    with pytest.warns(UserWarning, match="`papers` does nothing for the example lending") as warned:
        fairpsl_cli.generate("lending", papers=200, out=tmp_path)
    assert [warning.filename for warning in warned] == [__file__]
