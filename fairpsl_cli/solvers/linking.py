"""Making the tie-break's problem smaller. Most of its rows only say that two variables move together.

A row `x = y + c` or `x = c - y` links two variables, so one leader can stand for both. A row with one variable is a
bound. Each of these changes can shorten other rows, so they are made in rounds.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from fairpsl_cli.core import tolerances
from fairpsl_cli.core.arrays import Floats, Ints, Mask, dot
from fairpsl_cli.solvers.problem.form import EQUALITY, INEQUALITY, StandardForm
from fairpsl_cli.solvers.problem.pieces import Pieces
from fairpsl_cli.solvers.problem.sparse import absolute, pair_rows, roots, row_norms, rows_of

_MOST_ROUNDS = 8


@dataclass(frozen=True)
class _Moves:
    """The moves `d` that lead from one optimum to another. Each row has `a·d <= room`, or if it is `tight` `a·d = 0`.

    A variable's move is from `least` to `most`. Not to move at all is always allowed.
    """

    matrix: csr_array
    room: Floats
    tight: Mask
    least: Floats
    most: Floats


@dataclass(frozen=True)
class Linked:
    """The tie-break's problem as a `form` over the leaders.

    `signs` has a row for each variable, with 1 or -1 in its leader's column, or with nothing if it cannot move.
    At the optimum that was given, the variables had the values `start`, and the leaders had `leaders_start`.
    """

    form: StandardForm
    signs: csr_array
    start: Floats
    leaders_start: Floats

    def values(self, of_leaders: Floats) -> Floats:
        return self.start + self.signs @ (of_leaders - self.leaders_start)


def linked(projection: StandardForm, start: Floats) -> Linked:
    """The projection of 0.5 onto some optima, made smaller. `start` is one of those optima."""
    moves = _Moves(
        matrix=projection.matrix,
        room=np.maximum(-projection.residuals(start), 0),
        tight=projection.kind == EQUALITY,
        least=projection.pieces.lower - start,
        most=projection.pieces.upper - start,
    )
    signs = _signs(np.arange(projection.size), np.ones(projection.size))
    for _ in range(_MOST_ROUNDS):
        moves = _with_short_rows_as_bounds(moves)
        of_round = _links(moves)
        if of_round.shape[1] == len(moves.least):
            break
        moves = _of_leaders(moves, of_round)
        signs = signs @ of_round

    # A leader costs as much as all its atoms do. Its value is 0.5 where that cost is least.
    atoms = projection.multiplicity @ absolute(signs)
    pull = (projection.multiplicity * (0.5 - start)) @ signs
    best_move = pull / np.maximum(atoms, 1)
    leaders_start = 0.5 - best_move
    lower = leaders_start + moves.least
    upper = leaders_start + moves.most
    form = StandardForm(
        Pieces.single(lower, upper, offset=atoms / 4, slope=-atoms, curvature=2 * atoms),
        blocks=(moves.matrix,),
        constant=-(moves.matrix @ leaders_start) - np.where(moves.tight, 0.0, moves.room),
        kind=np.where(moves.tight, EQUALITY, INEQUALITY).astype(np.int8),
        weight=np.zeros(len(moves.room)),
        multiplicity=atoms,
        offset=dot(projection.multiplicity, (0.5 - start) ** 2) - dot(pull, best_move),
    )
    return Linked(form, signs, start, leaders_start)


def _with_short_rows_as_bounds(moves: _Moves) -> _Moves:
    """The same moves, with no row of fewer than two variables, and no inequality that the bounds imply."""
    matrix = moves.matrix
    lengths = np.diff(matrix.indptr)
    single = np.flatnonzero(lengths == 1)
    variable = matrix.indices[matrix.indptr[single]]
    coefficient = matrix.data[matrix.indptr[single]]
    is_tight = moves.tight[single]
    bound = np.where(is_tight, 0.0, moves.room[single] / coefficient)
    least = moves.least.copy()
    most = moves.most.copy()
    from_above = (coefficient > 0) | is_tight
    from_below = (coefficient < 0) | is_tight
    np.minimum.at(most, variable[from_above], bound[from_above])
    np.maximum.at(least, variable[from_below], bound[from_below])

    highest = matrix @ ((least + most) / 2) + absolute(matrix) @ ((most - least) / 2)
    kept = (lengths > 1) & (moves.tight | (highest > moves.room))
    return _Moves(rows_of(matrix, kept), moves.room[kept], moves.tight[kept], least, most)


def _links(moves: _Moves) -> csr_array:
    """The `signs` by which the variables follow their leaders."""
    matrix = moves.matrix
    size = len(moves.least)
    entry = matrix.indptr[:-1][moves.tight & (np.diff(matrix.indptr) == 2)]
    entry = entry[np.abs(matrix.data[entry]) == np.abs(matrix.data[entry + 1])]
    are_opposed = matrix.data[entry] == matrix.data[entry + 1]
    stuck = np.flatnonzero(moves.most - moves.least <= tolerances.POLISHED)

    # Each move is a node, and so is its opposite, `size` places further on. Equal nodes are joined.
    # A variable that is stuck equals its own opposite.
    first = np.concatenate([matrix.indices[entry], stuck])
    second = np.concatenate([matrix.indices[entry + 1] + size * are_opposed, stuck + size])
    edges = [pair_rows(first, second, 2 * size), pair_rows(first + size, (second + size) % (2 * size), 2 * size)]
    of_move, of_opposite = roots(edges, np.ones(2 * len(first), bool), np.ones(2 * size, bool)).reshape(2, size)
    return _signs(np.minimum(of_move, of_opposite), np.sign(of_opposite - of_move))


def _signs(leader: Ints, sign: np.ndarray) -> csr_array:
    """The matrix `Linked.signs`, from the variable that leads each, and from each one's sign, which may be 0."""
    can_move = sign != 0
    is_leader = can_move & (leader == np.arange(len(leader)))
    column = np.cumsum(is_leader, dtype=np.int32) - 1
    starts = np.append(0, np.cumsum(can_move)).astype(np.int32)
    shape = (len(leader), np.count_nonzero(is_leader))
    return csr_array((sign[can_move].astype(np.float64), column[leader[can_move]], starts), shape)


def _of_leaders(moves: _Moves, signs: csr_array) -> _Moves:
    """The same moves over the leaders alone."""
    matrix = moves.matrix @ signs
    # Coefficients that cancel may leave a trace, which must not become a bound.
    traces = np.repeat(tolerances.ROW_ROUNDING * row_norms(moves.matrix), np.diff(matrix.indptr))
    matrix.data[np.abs(matrix.data) <= traces] = 0
    matrix.eliminate_zeros()

    can_move = np.diff(signs.indptr) > 0
    is_along = signs.data > 0
    least = np.full(signs.shape[1], -np.inf)
    most = np.full(signs.shape[1], np.inf)
    np.maximum.at(least, signs.indices, np.where(is_along, moves.least[can_move], -moves.most[can_move]))
    np.minimum.at(most, signs.indices, np.where(is_along, moves.most[can_move], -moves.least[can_move]))
    return _Moves(matrix, moves.room, moves.tight, least, most)
