"""`--solver auto`, which starts with the native solver."""

import subprocess
import sys

import pytest
from helpers import INFER, read_atoms, read_json, tsv

from fairpsl_cli.solvers import backends
from fairpsl_cli.solvers.external import cvxpy_backend
from fairpsl_cli.solvers.problem import parts
from fairpsl_cli.solvers.problem.form import Unsolved

LINKS = 6000


def chain(links, anchored_every):
    """People in a line, of whom some are observed, at 0 and 1 in turn. The optimum is straight lines between those."""
    observed = {index: index // anchored_every % 2 for index in range(0, links + 1, anchored_every)}
    return {
        "model.psl": "1: Tie(A, B) & Level(A) -> Level(B) ^2\n1: Tie(A, B) & Level(B) -> Level(A) ^2\n",
        "data/Tie_obs.tsv": tsv((f"p{index}", f"p{index + 1}") for index in range(links)),
        "data/Level_obs.tsv": tsv((f"p{index}", level) for index, level in observed.items()),
        "data/Level_targets.tsv": tsv(f"p{index}" for index in range(links + 1) if index not in observed),
    }


@pytest.fixture
def no_standby(monkeypatch):
    """Treats the model as too large for a standby, so that only the switch can bring in Clarabel."""
    monkeypatch.setattr(parts, "LARGE_ROWS", 0)


def test_auto_switches_to_clarabel_on_a_long_chain(fairpsl, files, no_standby):
    # First-order steps spread a value along a chain very slowly, and factorising a chain is cheap.
    files(chain(LINKS, anchored_every=LINKS))
    fairpsl(*INFER, "--out", "out").succeeded()
    record = read_json("out/run.json")
    assert record["solver"] == "clarabel"
    expected = {(f"p{index}",): index / LINKS for index in range(1, LINKS)}
    assert read_atoms("out/atoms/Level.tsv") == pytest.approx(expected, abs=1e-3)


def test_auto_stays_native_where_that_is_quick(fairpsl, files):
    files(chain(2 * LINKS, anchored_every=4))
    fairpsl(*INFER, "--out", "out").succeeded()
    record = read_json("out/run.json")
    assert record["solver"] == "native"


def test_auto_stays_native_on_a_grid_that_it_is_closing_in_on(fairpsl, files, no_standby):
    side = 90
    cells = [(row, column) for row in range(side) for column in range(side)]
    ties = [((row, column), (row + 1, column)) for row, column in cells if row + 1 < side]
    ties += [(first[::-1], second[::-1]) for first, second in ties]
    name = "c{0[0]}-{0[1]}".format
    is_edge = {cell: cell[0] in (0, side - 1) for cell in cells}
    files(
        chain(1, anchored_every=1)
        | {
            "data/Tie_obs.tsv": tsv((name(first), name(second)) for first, second in ties),
            "data/Level_obs.tsv": tsv((name(cell), int(cell[0] > 0)) for cell in cells if is_edge[cell]),
            "data/Level_targets.tsv": tsv(name(cell) for cell in cells if not is_edge[cell]),
        }
    )
    fairpsl(*INFER, "--out", "out").succeeded()
    assert read_json("out/run.json")["solver"] == "native"
    # Between two opposite edges at 0 and 1, the optimum is a ramp.
    assert read_atoms("out/atoms/Level.tsv")["c30-5",] == pytest.approx(30 / (side - 1), abs=1e-3)


def test_auto_gives_a_linear_chain_to_highs(fairpsl, files, no_standby, monkeypatch):
    for name in ("_WORK_BEFORE_LOOKING", "_STEPS_BEFORE_LOOKING", "_FIRST_SHARE", "_LAST_SHARE"):
        monkeypatch.setattr(backends, name, 0)
    project = chain(200, anchored_every=200)
    files(project | {"model.psl": project["model.psl"].replace(" ^2", "")})
    fairpsl(*INFER, "--out", "out").succeeded()
    assert read_json("out/run.json")["solver"] == "highs"
    # Any rise from 0 to 1 costs the same, and the one nearest to 0.5 has a step at each end.
    assert list(read_atoms("out/atoms/Level.tsv").values()) == pytest.approx([0.5] * 199, abs=1e-5)


def test_a_small_model_needs_no_cvxpy(files):
    script = "import sys, fairpsl_cli; fairpsl_cli.infer('model.psl', 'data'); sys.exit('cvxpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], cwd=files(chain(40, anchored_every=4))).returncode == 0


def test_the_native_search_goes_on_if_clarabel_fails(fairpsl, files, no_standby, monkeypatch):
    asked = []

    def fail(form, solver, *_):
        asked.append(solver)
        raise Unsolved("it ended with the status solver_error")

    monkeypatch.setattr(cvxpy_backend, "solve_with_cvxpy", fail)
    # With no patience, the switch comes before the first step.
    for name in ("_WORK_BEFORE_LOOKING", "_STEPS_BEFORE_LOOKING", "_FIRST_SHARE", "_LAST_SHARE"):
        monkeypatch.setattr(backends, name, 0)
    files(chain(200, anchored_every=4))
    fairpsl(*INFER, "--out", "out").succeeded()
    assert set(asked) == {"clarabel"}
    assert read_json("out/run.json")["solver"] == "native"
    assert read_atoms("out/atoms/Level.tsv")["p1",] == pytest.approx(0.25, abs=1e-3)
