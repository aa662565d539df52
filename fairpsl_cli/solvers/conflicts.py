"""Finding a small set of inequalities that cannot all hold."""

import numpy as np
from scipy.sparse import csr_array, hstack

from fairpsl_cli.arrays import Floats, Ints
from fairpsl_cli.journal import Journal
from fairpsl_cli.program import Constraints, row_norms
from fairpsl_cli.solvers.problem import EQUALITY, Problem, stacked, widened


def joined(parts: list[Constraints]) -> Constraints:
    width = max(part.matrix.shape[1] for part in parts)
    matrix = stacked([widened(part.matrix, width) for part in parts], width)
    return Constraints(matrix, np.concatenate([part.constant for part in parts]))


def hard_inequalities(problem: Problem) -> Constraints:
    """The hard rows, and then the other side of each equality."""
    hard, equal = problem.restricted(problem.hard), problem.restricted(problem.kind == EQUALITY)
    return joined([Constraints(hard.matrix, hard.constant), Constraints(-equal.matrix, -equal.constant)])


def find_conflict(rows: Constraints, lower: Floats, upper: Floats, journal: Journal) -> Ints:
    """The rows that hold up the least worst violation, if that is above zero.

    The simplex method ends at a vertex of the multipliers, so dropping any of these rows lowers that violation.
    """
    from fairpsl_cli.solvers.cvxpy_backend import minimise_linear

    helpers = rows.matrix.shape[1] - len(lower)
    norms = np.maximum(row_norms(rows.matrix), 1e-3)
    matrix = hstack([rows.matrix, csr_array(-norms[:, None])], format="csr")
    cost = np.append(np.zeros(rows.matrix.shape[1]), 1.0)
    bounds = np.concatenate([lower, np.zeros(helpers + 1)]), np.concatenate([upper, np.ones(helpers), [np.inf]])
    point = minimise_linear(cost, matrix, rows.constant, bounds, journal)
    return np.flatnonzero((point.y * norms > 1e-9) & (point.x[-1] > 1e-9))
