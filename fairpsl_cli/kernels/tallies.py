"""The sums of a certificate, in one pass over the rows and one over the variables."""

from fairpsl_cli.kernels import layouts as at
from fairpsl_cli.kernels.compiling import F8, I1, I4, I8, inlined, prefetch


@inlined
def _tally(
    rows: int, starts: I4, indices: I4, data: I1, constant: F8, weight: F8, kind: I1, x: F8, y: F8, unit: float,
    force: F8, bend: F8, sums: F8,
) -> None:  # fmt: skip
    cost = regret = violation = credit = error = 0.0
    for row in range(rows):
        residual, norm, own = 0.0, 1e-12, y[row]
        for entry in range(min(starts[row] + at.AHEAD, starts[rows]), min(starts[row + 1] + at.AHEAD, starts[rows])):
            prefetch(x, indices[entry])
            prefetch(force, indices[entry])
            prefetch(bend, indices[entry])
        for entry in range(starts[row], starts[row + 1]):
            residual += data[entry] * x[indices[entry]]
            norm += abs(data[entry])
        residual += constant[row]
        distance, curvature = max(residual, 0.0), 0.0
        least, most = -1e300 if kind[row] == at.EQUALITY else 0.0, weight[row] if kind[row] == at.LINEAR else 1e300
        own = min(max(own, least), most)
        # How far the row's cost is above the line that its multiplier puts under it.
        regret += own * (distance - residual)
        if kind[row] == at.SQUARED:
            misfit, curvature = distance - own / (2 * weight[row]), 2 * weight[row] * (own > 0)
            cost += weight[row] * distance * distance
            regret += weight[row] * misfit * misfit
            error = max(error, abs(misfit) / norm)
        else:
            cost += weight[row] * distance
            regret += (weight[row] - own) * distance
            scale = norm / (max(starts[row + 1] - starts[row], 1) * unit)
            error = max(error, min(abs(residual) / norm, (most - own if residual > 0 else own - least) * scale))
            if kind[row] >= at.INEQUALITY:
                excess = abs(residual) if kind[row] == at.EQUALITY else distance
                violation, credit = max(violation, excess / max(norm, 1e-6)), credit + excess * abs(own)
        for entry in range(starts[row], starts[row + 1]):
            force[indices[entry]] += data[entry] * own
            bend[indices[entry]] += data[entry] * data[entry] * curvature
    sums[at.COST] += cost
    sums[at.REGRET] += regret
    sums[at.CREDIT] += credit
    sums[at.VIOLATION], sums[at.ERROR] = max(sums[at.VIOLATION], violation), max(sums[at.ERROR], error)


def tally_rows(
    rows: int, starts: I4, indices: I4, small: I1, data: F8, is_small: int, constant: F8, weight: F8, kind: I1,
    x: F8, y: F8, unit: float, force: F8, bend: F8, sums: F8,
) -> int:  # fmt: skip
    """Adds to the `sums`, to each variable's `force`, and to the `bend` that active squared rows give its cost.

    The error is how far one step moves a multiplier, in the units of a variable.
    """
    if is_small:
        _tally(rows, starts, indices, small, constant, weight, kind, x, y, unit, force, bend, sums)
    else:
        _tally(rows, starts, indices, data, constant, weight, kind, x, y, unit, force, bend, sums)
    return 0


@inlined
def _least(
    piece: int, first: int, last: int, left: F8, right: F8, slope: F8, curvature: F8, pull: float, spring: float
) -> tuple[int, float]:
    """Where a variable's cost, plus pull·x + spring·x²/2, is least, walking from the given piece."""
    while piece < last and pull + slope[piece] + (curvature[piece] + spring) * right[piece] < 0:
        piece += 1
    while piece > first and pull + slope[piece - 1] + (curvature[piece - 1] + spring) * left[piece] > 0:
        piece -= 1
    return piece, min(max(-(pull + slope[piece]) / max(curvature[piece] + spring, 1e-300), left[piece]), right[piece])


def tally_variables(
    size: int, first: I8, left: F8, right: F8, offset: F8, slope: F8, curvature: F8, x: F8, force: F8, doubt: F8,
    doubting: int, bend: F8, unit: float, sums: F8,
) -> int:  # fmt: skip
    """A variable's regret is how far its cost plus force·x is above the least, under the worse end of any `doubt`.

    It integrates the slope from the best value to x. Subtracting two costs would lose it under heavy weights.
    """
    cost = regret = error = 0.0
    for j in range(size):
        own, last, value = first[j], first[j + 1] - 1, x[j]
        high = last
        while own < high:
            middle = (own + high) >> 1
            own, high = (own, middle) if right[middle] >= value else (middle + 1, high)
        cost += offset[own] + value * (slope[own] + 0.5 * value * curvature[own])
        worst = 0.0
        for side in range(1 + doubting):
            pull, total = force[j] + ((2 * side - 1) * doubt[j] if doubting else 0.0), 0.0
            found, best = _least(own, first[j], last, left, right, slope, curvature, pull, 0.0)
            for piece in range(min(own, found), max(own, found) + 1):
                start, end = min(max(best, left[piece]), right[piece]), min(max(value, left[piece]), right[piece])
                total += (end - start) * (slope[piece] + pull + curvature[piece] * (start + end) / 2)
            worst = max(worst, total)
        regret += worst
        spring = unit + bend[j]
        error = max(
            error,
            abs(
                _least(own, first[j], last, left, right, slope, curvature, force[j] - spring * value, spring)[1] - value
            ),
        )
    sums[at.COST] += cost
    sums[at.REGRET] += regret
    sums[at.ERROR] = max(sums[at.ERROR], error)
    return 0


KERNELS = (tally_rows, tally_variables)
