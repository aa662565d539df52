"""The steps of the native solver, and products with rows whose coefficients are of one byte."""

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


def multiply(rows: int, starts: I4, indices: I4, data: I1, magnitudes: int, x: F8, product: F8) -> int:
    last = starts[rows] - 1
    for row in range(rows):
        total = 0.0
        for entry in range(starts[row], starts[row + 1]):
            prefetch(x, indices[min(entry + at.AHEAD, last)])
            total += (abs(data[entry]) if magnitudes else data[entry]) * x[indices[entry]]
        product[row] = total
    return 0


def add_transposed(rows: int, starts: I4, indices: I4, data: I1, magnitudes: int, y: F8, total: F8) -> int:
    last = starts[rows] - 1
    for row in range(rows):
        for entry in range(starts[row], starts[row + 1]):
            prefetch(total, indices[min(entry + at.AHEAD, last)])
            total[indices[entry]] += (abs(data[entry]) if magnitudes else data[entry]) * y[row]
    return 0


@inlined
def _root(parent: I4, node: int) -> int:
    while parent[node] != node:
        parent[node] = parent[parent[node]]
        node = parent[node]
    return node


def unite(rows: int, starts: I4, indices: I4, size: int, parent: I4) -> int:
    """Joins the parts that each row touches. Afterwards each variable's parent is the first variable of its part."""
    for row in range(rows):
        for entry in range(starts[row] + 1, starts[row + 1]):
            first, second = _root(parent, indices[entry - 1]), _root(parent, indices[entry])
            parent[max(first, second)] = min(first, second)
    for node in range(size):
        parent[node] = parent[parent[node]]
    return 0


@inlined
def _step_rows(
    blocks: I8, block: int, data: I1, anchoring: float, balance: float, last: bool, x: F8, force: F8,
    constant: F8, weight: F8, kind: I1, step_size: F4, y: F8, y_anchor: F8, y_next: F8, y_move: F8,
) -> None:  # fmt: skip
    starts, indices = ints_at(blocks[block + at.STARTS]), ints_at(blocks[block + at.INDICES])
    first, rows = blocks[block + at.FIRST_ROW], blocks[block + at.ROWS]
    last_entry = starts[rows] - 1
    for own in range(rows):
        row, begin, end = first + own, starts[own], starts[own + 1]
        residual, ahead = constant[row], begin + at.AHEAD
        if ahead < last_entry:
            prefetch(x, indices[ahead])
            prefetch(force, indices[ahead])
            prefetch(x, indices[ahead + 1])
            prefetch(force, indices[ahead + 1])
        # Most rows have two entries, and a loop over so few costs more than they do.
        if end - begin == 2:
            residual += data[begin] * x[indices[begin]] + data[begin + 1] * x[indices[begin + 1]]
        else:
            for entry in range(begin, end):
                residual += data[entry] * x[indices[entry]]
        rate = step_size[row] * balance
        multiplier = y[row] + rate * residual
        if kind[row] == at.SQUARED:
            multiplier *= weight[row] / (weight[row] + 0.5 * rate)
        elif kind[row] == at.LINEAR:
            multiplier = min(multiplier, weight[row])
        if kind[row] != at.EQUALITY:
            multiplier = max(multiplier, 0.0)
        if last:
            y_next[row], y_move[row] = multiplier, multiplier - y[row]
        mirrored = 2.0 * multiplier - y[row]
        y[row] = moved = mirrored + anchoring * (y_anchor[row] - mirrored)
        if end - begin == 2:
            force[indices[begin]] += data[begin] * moved
            force[indices[begin + 1]] += data[begin + 1] * moved
        else:
            for entry in range(begin, end):
                force[indices[entry]] += data[entry] * moved


def iterate(
    counters: I8, start: int, steps: int, balance: float, size: int, chunk: int, chunks: int, shards: int, stepped: int,
    first_block: I8, blocks: I8, forces: I8,
    first_piece: I4, piece_at: I4, stiffness: F8, left: F8, right: F8, slope: F8, curvature: F8,
    x: F8, x_anchor: F8, x_next: F8, x_reflected: F8,
    constant: F8, weight: F8, kind: I1, step_size: F4, y: F8, y_anchor: F8, y_next: F8, y_move: F8,
) -> int:  # fmt: skip
    """Reflected Halpern steps of PDHG, by any number of threads at once.

    A step is the `chunks` of variables, and then the first `stepped` of the shards of rows. Each thread claims the
    next once all that it depends on are finished. Each shard adds its forces to an array of its own, and those are
    summed in order, so the result does not depend on who does which.
    """
    of_step, spins = chunks + stepped, 0
    while read(counters, at.FINISHED) < steps * of_step:
        claimed = read(counters, at.CLAIMED)
        step, job = claimed // of_step, claimed % of_step
        ready = read(counters, at.FINISHED) >= step * of_step + (chunks if job >= chunks else 0)
        if not (step < steps and ready and advance(counters, at.CLAIMED, claimed)):
            spins += 1
            if spins > _SPINS_BEFORE_YIELDING:
                give_way()
            continue
        anchoring, last, spins = 1.0 / (start + step + 2.0), step == steps - 1, 0
        if job < chunks:
            for j in range(job * chunk, min(job * chunk + chunk, size)):
                spring = stiffness[j] * balance
                force = -spring * x[j]
                for shard in range(shards):
                    force += floats_at(forces[shard])[j]
                # The minimum is rarely far from the piece that held it one step ago.
                piece = piece_at[j]
                while (
                    piece + 1 < first_piece[j + 1]
                    and force + slope[piece] + (curvature[piece] + spring) * right[piece] < 0
                ):
                    piece += 1
                while (
                    piece > first_piece[j]
                    and force + slope[piece - 1] + (curvature[piece - 1] + spring) * left[piece] > 0
                ):
                    piece -= 1
                piece_at[j] = piece
                value = min(max(-(force + slope[piece]) / (curvature[piece] + spring), left[piece]), right[piece])
                x_reflected[j] = reflected = 2.0 * value - x[j]
                x[j] = reflected + anchoring * (x_anchor[j] - reflected)
                if last:
                    x_next[j] = value
        else:
            shard = job - chunks
            own = floats_at(forces[shard])
            for j in range(size):
                own[j] = 0.0
            for block in range(
                first_block[shard] * at.BLOCK_FIELDS, first_block[shard + 1] * at.BLOCK_FIELDS, at.BLOCK_FIELDS
            ):
                if blocks[block + at.SMALL]:
                    _step_rows(
                        blocks,
                        block,
                        bytes_at(blocks[block + at.DATA]),
                        anchoring,
                        balance,
                        last,
                        x_reflected,
                        own,
                        constant,
                        weight,
                        kind,
                        step_size,
                        y,
                        y_anchor,
                        y_next,
                        y_move,
                    )
                else:
                    _step_rows(
                        blocks,
                        block,
                        floats_at(blocks[block + at.DATA]),
                        anchoring,
                        balance,
                        last,
                        x_reflected,
                        own,
                        constant,
                        weight,
                        kind,
                        step_size,
                        y,
                        y_anchor,
                        y_next,
                        y_move,
                    )
        while not advance(counters, at.FINISHED, read(counters, at.FINISHED)):
            pass
    return 0


KERNELS = (multiply, add_transposed, unite, iterate)
