"""The tie-break's problem over leaders, against the same problem as it stands, solved by Clarabel."""

import cvxpy as cp
import numpy as np
import pytest
from scipy.sparse import csr_array

from fairpsl_cli.core.journal import Journal
from fairpsl_cli.solvers.backends import NATIVE, solve_with
from fairpsl_cli.solvers.linking import linked
from fairpsl_cli.solvers.problem.form import EQUALITY, INEQUALITY, Goal, StandardForm
from fairpsl_cli.solvers.problem.pieces import Pieces


def projection_of(rows, is_tight, room, start, lower, upper, atoms):
    return StandardForm(
        Pieces.single(lower, upper, offset=atoms / 4, slope=-atoms, curvature=2 * atoms),
        blocks=(csr_array(rows),),
        constant=-(rows @ start) - np.where(is_tight, 0, room),
        kind=np.where(is_tight, EQUALITY, INEQUALITY).astype(np.int8),
        weight=np.zeros(len(rows)),
        multiplicity=atoms,
    )


def nearest(projection, start):
    leaders = linked(projection, start)
    point, _ = solve_with(NATIVE, leaders.form, Goal(1e-8, 1e-9), Journal())
    return leaders.values(point.x), leaders.form


@pytest.mark.parametrize("seed", range(40))
def test_linking_keeps_the_nearest_optimum(seed):
    random = np.random.default_rng(seed)
    size = 14
    rows = np.zeros((12, size))
    for row in rows:
        variables = random.choice(size, random.choice([1, 2, 2, 2, 2, 3, 4]), replace=False)
        row[variables] = random.choice([1, -1, 1, -1, 1, -1, 0.1, 2], len(variables))
    is_tight = random.random(len(rows)) < 0.55
    room = random.choice([0, 0.05, 0.3], len(rows))
    start = random.random(size)
    lower = start * random.choice([0, 0, 0.8, 1], size)
    upper = np.where(random.random(size) < 0.8, 1, start)
    atoms = random.choice([1.0, 1.0, 3.0], size)
    projection = projection_of(rows, is_tight, room, start, lower, upper, atoms)

    x = cp.Variable(size)
    change = rows @ (x - start)
    limits = [change <= np.where(is_tight, 0, room), cp.multiply(is_tight, change) >= 0, lower <= x, x <= upper]
    cp.Problem(cp.Minimize(atoms @ cp.square(x - 0.5)), limits).solve(cp.CLARABEL)
    assert nearest(projection, start)[0] == pytest.approx(x.value, abs=2e-4)


def test_a_chain_of_links_is_one_leader_and_an_odd_ring_is_stuck():
    # a = b, b + c = 0.6 and c = d move as one. e + f, f + g and g + e are each fixed, so none of those can move.
    rows = np.zeros((6, 7))
    for row, (first, second, sign) in zip(
        rows, [(0, 1, -1), (1, 2, 1), (2, 3, -1), (4, 5, 1), (5, 6, 1), (6, 4, 1)], strict=True
    ):
        row[[first, second]] = 1, sign
    start = np.array([0.1, 0.1, 0.5, 0.5, 0.2, 0.3, 0.9])
    projection = projection_of(rows, np.ones(6, bool), 0, start, np.zeros(7), np.ones(7), np.ones(7))
    values, form = nearest(projection, start)
    assert (form.size, len(form.constant)) == (1, 0)
    assert values == pytest.approx([0.3, 0.3, 0.3, 0.3, 0.2, 0.3, 0.9])
