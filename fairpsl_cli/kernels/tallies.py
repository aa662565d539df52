"""The sums of a certificate, in one pass over the rows and one over the variables."""

from typing import NamedTuple

from fairpsl_cli.kernels import layouts as at
from fairpsl_cli.kernels.compiling import F8, I1, I4, I8, inlined, prefetch

_UNBOUNDED = 1e300


class _Rows(NamedTuple):
    """Sparse rows without their coefficients, which are of either of two types. `y` has their multipliers."""

    length: int
    starts: I4
    indices: I4
    constant: F8
    weight: F8
    kind: I1
    y: F8


class _Totals(NamedTuple):
    """What the rows add to. `errors` is there only if `noting`."""

    force: F8
    bend: F8
    sums: F8
    noting: int
    errors: F8


class _Pieces(NamedTuple):
    left: F8
    right: F8
    slope: F8
    curvature: F8


class _Effect(NamedTuple):
    """What a row does to each of its variables. Only one that `is_squared` has a `curvature`."""

    multiplier: float
    is_squared: bool
    curvature: float
    error: float


@inlined
def _add_entry(totals: _Totals, variable: int, coefficient: float, effect: _Effect) -> None:
    totals.force[variable] += coefficient * effect.multiplier
    if effect.is_squared:
        totals.bend[variable] += coefficient * coefficient * effect.curvature
    if totals.noting:
        totals.errors[variable] = max(totals.errors[variable], effect.error)


@inlined
def _tally(rows: _Rows, data: I1, x: F8, unit: float, totals: _Totals) -> None:
    """The body of `tally_rows`, which is compiled once for each type of `data`."""
    starts, indices = rows.starts, rows.indices
    force, sums = totals.force, totals.sums
    cost = regret = violation = credit = worst_error = 0.0
    last_entry = starts[rows.length] - 1
    for row in range(rows.length):
        begin, end = starts[row], starts[row + 1]
        ahead = begin + at.AHEAD
        if ahead < last_entry:
            for entry in range(ahead, ahead + 2):
                prefetch(x, indices[entry])
                prefetch(force, indices[entry])
        # Most rows have two entries, and a loop over so few costs more than they do.
        is_a_pair = end - begin == 2
        residual = 0.0
        norm = 1e-12
        if is_a_pair:
            residual = data[begin] * x[indices[begin]] + data[begin + 1] * x[indices[begin + 1]]
            norm = norm + abs(data[begin]) + abs(data[begin + 1])
        else:
            for entry in range(begin, end):
                residual += data[entry] * x[indices[entry]]
                norm += abs(data[entry])
        residual += rows.constant[row]
        distance = max(residual, 0.0)

        kind, weight = rows.kind[row], rows.weight[row]
        least = -_UNBOUNDED if kind == at.EQUALITY else 0.0
        most = weight if kind == at.LINEAR else _UNBOUNDED
        multiplier = min(max(rows.y[row], least), most)
        # A row's regret is how far its cost is above the line that its multiplier puts under it.
        regret += multiplier * (distance - residual)
        curvature = 0.0
        if kind == at.SQUARED:
            misfit = distance - multiplier / (2 * weight)
            curvature = 2 * weight if multiplier > 0 else 0.0
            cost += weight * distance * distance
            regret += weight * misfit * misfit
            error = abs(misfit) / norm
        else:
            cost += weight * distance
            regret += (weight - multiplier) * distance
            room = most - multiplier if residual > 0 else multiplier - least
            scale = norm / (max(end - begin, 1) * unit)
            error = min(abs(residual) / norm, room * scale)
            if kind >= at.INEQUALITY:
                excess = abs(residual) if kind == at.EQUALITY else distance
                violation = max(violation, excess / max(norm, 1e-6))
                credit += excess * abs(multiplier)
        worst_error = max(worst_error, error)
        effect = _Effect(multiplier, kind == at.SQUARED, curvature, error if end - begin < at.LONG_ROW else 0.0)
        if is_a_pair:
            _add_entry(totals, indices[begin], data[begin], effect)
            _add_entry(totals, indices[begin + 1], data[begin + 1], effect)
        else:
            for entry in range(begin, end):
                _add_entry(totals, indices[entry], data[entry], effect)
    sums[at.COST] += cost
    sums[at.REGRET] += regret
    sums[at.CREDIT] += credit
    sums[at.VIOLATION] = max(sums[at.VIOLATION], violation)
    sums[at.ERROR] = max(sums[at.ERROR], worst_error)


def tally_rows(
    *, rows: int, starts: I4, indices: I4, is_small: int, small_data: I1, float_data: F8,
    constant: F8, weight: F8, kind: I1, x: F8, y: F8, unit: float,
    force: F8, bend: F8, sums: F8, noting: int, errors: F8,
) -> int:  # fmt: skip
    """Adds to the `sums`, to each variable's `force`, and to the `bend` that active squared rows give its cost.

    The coefficients are in `small_data` if they are of one byte, and else in `float_data`. The error is how far one
    step moves a multiplier, in the units of a variable. `unit` is the smallest weight. If `noting`, each
    variable's entry in `errors` is raised to the error of its worst short row.
    """
    block = _Rows(length=rows, starts=starts, indices=indices, constant=constant, weight=weight, kind=kind, y=y)
    totals = _Totals(force=force, bend=bend, sums=sums, noting=noting, errors=errors)
    if is_small:
        _tally(block, small_data, x, unit, totals)
    else:
        _tally(block, float_data, x, unit, totals)
    return 0


@inlined
def _piece_of(value: float, first: int, last: int, right: F8) -> int:
    """Bisects a variable's pieces, from `first` to `last`, for the first that reaches the value."""
    low, high = first, last
    while low < high:
        middle = (low + high) >> 1
        if right[middle] >= value:
            high = middle
        else:
            low = middle + 1
    return low


@inlined
def _least(pieces: _Pieces, piece: int, first: int, last: int, pull: float, spring: float) -> tuple[int, float]:
    """The piece and the value at which a variable's cost, plus pull·x + spring·x²/2, is least.

    The search walks from the given `piece`, among the variable's pieces from `first` to `last`.
    """
    left, right, slope, curvature = pieces.left, pieces.right, pieces.slope, pieces.curvature
    while piece < last and pull + slope[piece] + (curvature[piece] + spring) * right[piece] < 0:
        piece += 1
    while piece > first and pull + slope[piece - 1] + (curvature[piece - 1] + spring) * left[piece] > 0:
        piece -= 1
    unbounded = -(pull + slope[piece]) / max(curvature[piece] + spring, 1e-300)
    return piece, min(max(unbounded, left[piece]), right[piece])


def tally_variables(
    *, size: int, first_piece: I8, left: F8, right: F8, offset: F8, slope: F8, curvature: F8,
    x: F8, force: F8, doubting: int, doubt: F8, bend: F8, unit: float, sums: F8,
    noting: int, errors: F8, nudge: float, loose: I1,
) -> int:  # fmt: skip
    """Adds the variables' own costs, their regrets and their errors to the `sums`.

    A variable's regret is how far its cost plus force·x is above the least. If `doubting`, the force may be off by
    `doubt` either way, and the worse end counts. Its error is how far one proximal step moves it. If
    `noting`, its entry in `errors` is raised to that. It is then `loose` if a further force of `nudge`, one way or the
    other, changes where the step leads.
    """
    pieces = _Pieces(left=left, right=right, slope=slope, curvature=curvature)
    cost = regret = error = 0.0
    for j in range(size):
        value = x[j]
        first = first_piece[j]
        last = first_piece[j + 1] - 1
        here = _piece_of(value, first, last, right)
        cost += offset[here] + value * (slope[here] + 0.5 * value * curvature[here])

        worst = 0.0
        for side in range(1 + doubting):
            pull = force[j]
            if doubting:
                pull += doubt[j] if side else -doubt[j]
            best_piece, best = _least(pieces, here, first, last, pull, 0.0)
            # The slope is integrated from the best value to x. Subtracting two costs would fail under heavy weights.
            integral = 0.0
            for piece in range(min(here, best_piece), max(here, best_piece) + 1):
                start = min(max(best, left[piece]), right[piece])
                end = min(max(value, left[piece]), right[piece])
                integral += (end - start) * (slope[piece] + pull + curvature[piece] * (start + end) / 2)
            worst = max(worst, integral)
        regret += worst

        spring = unit + bend[j]
        _, stepped = _least(pieces, here, first, last, force[j] - spring * value, spring)
        error = max(error, abs(stepped - value))
        if noting:
            errors[j] = max(errors[j], abs(stepped - value))
            _, lowered = _least(pieces, here, first, last, force[j] + nudge - spring * value, spring)
            _, raised = _least(pieces, here, first, last, force[j] - nudge - spring * value, spring)
            loose[j] = raised > lowered
    sums[at.COST] += cost
    sums[at.REGRET] += regret
    sums[at.ERROR] = max(sums[at.ERROR], error)
    return 0


KERNELS = (tally_rows, tally_variables)
