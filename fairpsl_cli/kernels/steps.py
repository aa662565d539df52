"""The steps of the native solver, and products with rows whose coefficients are of one byte.

Sparse rows come as in SciPy: row r has the entries from `starts[r]` up to `starts[r + 1]`, each with its variable in
`indices` and its coefficient in `data`.
"""

from typing import NamedTuple

from fairpsl_cli.kernels import layouts as at
from fairpsl_cli.kernels.compiling import (
    F4,
    F8,
    I1,
    I4,
    I8,
    advance,
    bytes_at,
    floats_at,
    give_way,
    inlined,
    ints_at,
    prefetch,
    read,
)

_SPINS_BEFORE_YIELDING = 2_000
# Without an anchor, the steps converge only if they stop short of a reflection, whose reach is 2.
_RELAXED_REACH = 1.8


@inlined
def _signed(coefficient: int, magnitudes: int) -> float:
    return abs(float(coefficient)) if magnitudes else float(coefficient)


@inlined
def _prefetch_pair(array: F8, indices: I4, entry: int, last_entry: int) -> None:
    """Asks for the variables of two entries that lie ahead of this one. Most rows have two."""
    ahead = entry + at.AHEAD
    if ahead < last_entry:
        prefetch(array, indices[ahead])
        prefetch(array, indices[ahead + 1])


def multiply(*, rows: int, starts: I4, indices: I4, data: I1, magnitudes: int, x: F8, product: F8) -> int:
    """Writes A·x to `product`. With `magnitudes`, the coefficients lose their signs."""
    last = starts[rows] - 1
    for row in range(rows):
        begin, end = starts[row], starts[row + 1]
        _prefetch_pair(x, indices, begin, last)
        if end - begin == 2:
            total = _signed(data[begin], magnitudes) * x[indices[begin]]
            total += _signed(data[begin + 1], magnitudes) * x[indices[begin + 1]]
        else:
            total = 0.0
            for entry in range(begin, end):
                total += _signed(data[entry], magnitudes) * x[indices[entry]]
        product[row] = total
    return 0


def add_transposed(*, rows: int, starts: I4, indices: I4, data: I1, magnitudes: int, y: F8, total: F8) -> int:
    """Adds Aᵀ·y to `total`. With `magnitudes`, the coefficients lose their signs."""
    last = starts[rows] - 1
    for row in range(rows):
        begin, end = starts[row], starts[row + 1]
        _prefetch_pair(total, indices, begin, last)
        multiplier = y[row]
        if end - begin == 2:
            total[indices[begin]] += _signed(data[begin], magnitudes) * multiplier
            total[indices[begin + 1]] += _signed(data[begin + 1], magnitudes) * multiplier
        else:
            for entry in range(begin, end):
                total[indices[entry]] += _signed(data[entry], magnitudes) * multiplier
    return 0


@inlined
def _root(parent: I4, node: int) -> int:
    """The root of a node's tree. The path to it is halved on the way."""
    while parent[node] != node:
        parent[node] = parent[parent[node]]
        node = parent[node]
    return node


def unite(*, rows: int, starts: I4, indices: I4, joins: I1, marked: I1, size: int, parent: I4) -> int:
    """Joins the parts of the `marked` variables of each row that `joins` marks.

    Afterwards each variable's parent is the first variable of its part.
    """
    for row in range(rows):
        if not joins[row]:
            continue
        first = size
        for entry in range(starts[row], starts[row + 1]):
            if marked[indices[entry]]:
                other = _root(parent, indices[entry])
                if first < size:
                    parent[max(first, other)] = min(first, other)
                first = min(first, other)
    for node in range(size):
        parent[node] = parent[parent[node]]
    return 0


def find_equals(
    *, rows: int, digest: I8, key: F8, check: F8, constant: F8, kind: I1, mask: int, table: I4, leader: I4
) -> int:
    """Gives each row its `leader`, which is the first with the same key, check, constant and kind.

    `table` is a hash table of `mask + 1` places, which start at -1. A row's place is at or after its `digest`.
    """
    for row in range(rows):
        prefetch(table, digest[min(row + at.AHEAD, rows - 1)])
        place = digest[row]
        while table[place] >= 0:
            other = table[place]
            has_the_same_projections = key[other] == key[row] and check[other] == check[row]
            if has_the_same_projections and constant[other] == constant[row] and kind[other] == kind[row]:
                break
            place = (place + 1) & mask
        if table[place] < 0:
            table[place] = row
        leader[row] = table[place]
    return 0


class _Step(NamedTuple):
    """A step goes `reach` times as far as PDHG's own, and is pulled back to the anchor by the share `anchoring`.

    The last step also records its point.
    """

    reach: float
    anchoring: float
    balance: float
    is_last: bool


class _Variables(NamedTuple):
    """Arrays over the variables, and over the pieces of their own costs. `piece_at` is the piece of the last value."""

    x: F8
    anchor: F8
    latest: F8
    reflected: F8
    stiffness: F8
    first_piece: I4
    piece_at: I4
    left: F8
    right: F8
    slope: F8
    curvature: F8


class _Rows(NamedTuple):
    """Arrays over all the rows. `y` has their multipliers."""

    y: F8
    anchor: F8
    latest: F8
    move: F8
    constant: F8
    weight: F8
    kind: I1
    step_size: F4


@inlined
def _step_variables(variables: _Variables, begin: int, end: int, forces: I8, shards: int, step: _Step) -> None:
    """Moves the variables from `begin` up to `end`, under the forces of all the shards."""
    x, first_piece = variables.x, variables.first_piece
    left, right, slope, curvature = variables.left, variables.right, variables.slope, variables.curvature
    for j in range(begin, end):
        spring = variables.stiffness[j] * step.balance
        force = -spring * x[j]
        for shard in range(shards):
            force += floats_at(forces[shard])[j]
        # The minimum is rarely far from the piece that held it one step ago.
        piece = variables.piece_at[j]
        while piece + 1 < first_piece[j + 1] and force + slope[piece] + (curvature[piece] + spring) * right[piece] < 0:
            piece += 1
        while piece > first_piece[j] and force + slope[piece - 1] + (curvature[piece - 1] + spring) * left[piece] > 0:
            piece -= 1
        variables.piece_at[j] = piece
        unbounded = -(force + slope[piece]) / (curvature[piece] + spring)
        value = min(max(unbounded, left[piece]), right[piece])
        variables.reflected[j] = 2.0 * value - x[j]
        reached = x[j] + step.reach * (value - x[j])
        x[j] = reached + step.anchoring * (variables.anchor[j] - reached)
        if step.is_last:
            variables.latest[j] = value


@inlined
def _step_rows(rows: _Rows, blocks: I8, block: int, data: I1, x: F8, force: F8, step: _Step) -> None:
    """Moves the multipliers of one block of rows at the values `x`, and adds their new forces to `force`.

    `block` is where the block's fields start in the table, and `data` has its coefficients, of either type.
    """
    y, weight, kind = rows.y, rows.weight, rows.kind
    starts = ints_at(blocks[block + at.STARTS])
    indices = ints_at(blocks[block + at.INDICES])
    first_row = blocks[block + at.FIRST_ROW]
    count = blocks[block + at.ROWS]
    last_entry = starts[count] - 1
    for in_block in range(count):
        row = first_row + in_block
        begin, end = starts[in_block], starts[in_block + 1]
        residual = rows.constant[row]
        _prefetch_pair(x, indices, begin, last_entry)
        _prefetch_pair(force, indices, begin, last_entry)
        # Most rows have two entries, and a loop over so few costs more than they do.
        if end - begin == 2:
            residual += data[begin] * x[indices[begin]] + data[begin + 1] * x[indices[begin + 1]]
        else:
            for entry in range(begin, end):
                residual += data[entry] * x[indices[entry]]

        rate = rows.step_size[row] * step.balance
        multiplier = y[row] + rate * residual
        if kind[row] == at.SQUARED:
            multiplier *= weight[row] / (weight[row] + 0.5 * rate)
        elif kind[row] == at.LINEAR:
            multiplier = min(multiplier, weight[row])
        if kind[row] != at.EQUALITY:
            multiplier = max(multiplier, 0.0)
        if step.is_last:
            rows.move[row] = multiplier - y[row]
            rows.latest[row] = multiplier
        moved = y[row] + step.reach * (multiplier - y[row])
        if step.anchoring:
            moved += step.anchoring * (rows.anchor[row] - moved)
        y[row] = moved

        if end - begin == 2:
            force[indices[begin]] += data[begin] * moved
            force[indices[begin + 1]] += data[begin + 1] * moved
        else:
            for entry in range(begin, end):
                force[indices[entry]] += data[entry] * moved


def iterate(
    *, counters: I8, start: int, steps: int, balance: float, is_anchored: int,
    size: int, chunk_size: int, variable_jobs: int, row_jobs: int, shards: int, forces: I8,
    x: F8, x_anchor: F8, x_latest: F8, x_reflected: F8, stiffness: F8,
    first_piece: I4, piece_at: I4, left: F8, right: F8, slope: F8, curvature: F8,
    y: F8, y_anchor: F8, y_latest: F8, y_move: F8, constant: F8, weight: F8, kind: I1, step_size: F4,
    first_block: I8, blocks: I8,
) -> int:  # fmt: skip
    """Takes reflected Halpern steps of PDHG, numbered from `start`. Any number of threads may run it at once.

    Unless it `is_anchored`, they are over-relaxed steps of PDHG instead.

    A step is a job for each chunk of variables, and then one for each shard of rows. Either kind may be left out.
    Each thread claims the next job once all that it depends on are finished. Each shard adds its forces to an array
    of its own, whose address is in `forces`. Those are summed in order, so the result does not depend on who does
    which job. A shard's rows are the `blocks` from `first_block[shard]` up to `first_block[shard + 1]`.
    """
    variables = _Variables(
        x=x, anchor=x_anchor, latest=x_latest, reflected=x_reflected, stiffness=stiffness,
        first_piece=first_piece, piece_at=piece_at, left=left, right=right, slope=slope, curvature=curvature,
    )  # fmt: skip
    rows = _Rows(
        y=y, anchor=y_anchor, latest=y_latest, move=y_move,
        constant=constant, weight=weight, kind=kind, step_size=step_size,
    )  # fmt: skip
    jobs = variable_jobs + row_jobs
    spins = 0
    while read(counters, at.FINISHED) < steps * jobs:
        claimed = read(counters, at.CLAIMED)
        number = claimed // jobs
        job = claimed % jobs
        must_be_finished = number * jobs
        if job >= variable_jobs:
            must_be_finished += variable_jobs
        is_ready = number < steps and read(counters, at.FINISHED) >= must_be_finished
        if not (is_ready and advance(counters, at.CLAIMED, claimed)):
            spins += 1
            if spins > _SPINS_BEFORE_YIELDING:
                give_way()
            continue
        spins = 0

        step = _Step(
            reach=2.0 if is_anchored else _RELAXED_REACH,
            anchoring=is_anchored / (start + number + 2.0),
            balance=balance,
            is_last=number == steps - 1,
        )
        if job < variable_jobs:
            begin = job * chunk_size
            _step_variables(variables, begin, min(begin + chunk_size, size), forces, shards, step)
        else:
            shard = job - variable_jobs
            force = floats_at(forces[shard])
            for j in range(size):
                force[j] = 0.0
            for index in range(first_block[shard], first_block[shard + 1]):
                block = index * at.BLOCK_FIELDS
                data = blocks[block + at.DATA]
                if blocks[block + at.SMALL]:
                    _step_rows(rows, blocks, block, bytes_at(data), x_reflected, force, step)
                else:
                    _step_rows(rows, blocks, block, floats_at(data), x_reflected, force, step)
        while not advance(counters, at.FINISHED, read(counters, at.FINISHED)):
            pass
    return 0


KERNELS = (multiply, add_transposed, unite, find_equals, iterate)
