"""Joining sorted relations depth first, and turning the matches into rows."""

from fairpsl_cli.kernels import layouts as at
from fairpsl_cli.kernels.compiling import F8, I1, I4, I8, bytes_at, floats_at, inlined, ints_at

# As in Java PSL, a literal this near to true excuses an unlisted open atom.
_NEARLY_TRUE = 0.9999


@inlined
def _first_from(ids: I4, offset: int, low: int, high: int, value: int) -> int:
    """The first of some sorted rows that is at least the value. It has no branch to mispredict."""
    count = high - low
    while count > 1:
        half = count >> 1
        low += half * (ids[offset + low + half - 1] < value)
        count -= half
    return low + int(count == 1 and ids[offset + low] < value)


@inlined
def _matching(steps: I8, step: int, values: I8) -> tuple[int, int]:
    """The range of the step's rows that agree with what is bound."""
    ids, length, bound = ints_at(steps[step + at.IDS]), steps[step + at.LENGTH], steps[step + at.BOUND]
    low, high, position = 0, length, 0
    if steps[step + at.OFFSETS]:
        place, offsets = values[steps[step + at.SLOTS]] - steps[step + at.LOWEST], ints_at(steps[step + at.OFFSETS])
        if not 0 <= place < steps[step + at.SPAN]:
            return 0, 0
        low, high, position = offsets[place], offsets[place + 1], 1
    while position < bound and low < high:
        value, column = values[steps[step + at.SLOTS + position]], position * length
        low = _first_from(ids, column, low, high, value)
        position += 1
        if position == steps[step + at.WIDTH]:
            high = low + int(low < high and ids[column + low] == value)
        else:
            high = _first_from(ids, column, low, high, value + 1)
    return low, high


@inlined
def _first_hopeful(steps: I8, step: int, values: I8, row: int, end: int) -> int:
    """The first row that the next step's bits do not rule out. This step binds one variable, and that one none."""
    after, position = step + at.STEP_FIELDS, steps[step + at.BOUND]
    free, bits, mask = steps[step + at.SLOTS + position], bytes_at(steps[after + at.BITS]), steps[after + at.MASK]
    ids, column, base, factor = ints_at(steps[step + at.IDS]), position * steps[step + at.LENGTH], 0, 0
    for each in range(steps[after + at.WIDTH]):
        slot = steps[after + at.SLOTS + each]
        base, factor = (base * at.MIX + values[slot] * (slot != free)) & mask, (factor * at.MIX + (slot == free)) & mask
    while row < end:
        place = (base + factor * ids[column + row]) & mask
        if bits[place >> 3] >> (place & 7) & 1:
            break
        row += 1
    return row


def join(
    steps: I8,
    count: int,
    tests: I8,
    limits: F8,
    stride: int,
    values: I8,
    state: I8,
    used: F8,
    matches: I4,
    room: int,
    effort: int,
) -> int:
    """Writes each match as a row of every step, or -1 for one that is looked up in vain. It returns their number.

    `state` is the depth, the rows visited, and each step's next and last row. It stops once the `room` or the `effort`
    is used up, and goes on from there; at the end the depth is -1. A match is dropped as soon as the costs of its
    rows reach a step's limit.
    """
    depth, visits, found, last = state[0], 0, 0, count - 1
    while depth >= 0 and found < room and visits < effort:
        step, row, end = depth * at.STEP_FIELDS, state[2 + 3 * depth], state[3 + 3 * depth]
        spent, skip = used[depth], stride if depth == 0 else 1
        if depth < last and steps[step + at.STEP_FIELDS + at.BITS]:
            first, row = row, _first_hopeful(steps, step, values, row, end)
            visits += row - first
        if steps[step + at.COSTS] and row >= 0:
            costs, allowed, first = floats_at(steps[step + at.COSTS]), limits[depth] - spent, row
            while row < end and costs[row] >= allowed:
                row += skip
            visits += (row - first) // (8 * skip)
            spent += costs[row] if row < end else 0.0
        if row >= end:
            depth -= 1
            continue
        visits += 1
        state[2 + 3 * depth], state[4 + 3 * depth] = row + skip, row
        ids, length = ints_at(steps[step + at.IDS]), steps[step + at.LENGTH]
        for position in range(steps[step + at.BOUND], steps[step + at.WIDTH]):
            values[steps[step + at.SLOTS + position]] = ids[position * length + row]
        passes = True
        for test in range(steps[step + at.FIRST_TEST], steps[step + at.LAST_TEST]):
            left, right = (
                values[tests[test * at.TEST_FIELDS + at.LEFT]],
                values[tests[test * at.TEST_FIELDS + at.RIGHT]],
            )
            ranks = tests[test * at.TEST_FIELDS + at.RANKS]
            order = left - right if ranks == 0 else ints_at(ranks)[left] - ints_at(ranks)[right]
            passes &= (
                tests[test * at.TEST_FIELDS + at.PASSING]
                & (at.LESS if order < 0 else at.GREATER if order else at.EQUAL)
                != 0
            )
        if not passes:
            continue
        if depth == last:
            for each in range(count):
                matches[found * count + each] = state[4 + 3 * each]
            found += 1
            continue
        low, high = _matching(steps, step + at.STEP_FIELDS, values)
        if low >= high:
            if steps[step + at.STEP_FIELDS + at.JOINED]:
                continue
            low, high = -1, 0
        depth += 1
        state[2 + 3 * depth], state[3 + 3 * depth], used[depth] = low, high, spent
    state[0], state[1] = depth, state[1] + visits
    return found


def make_rows(
    matches: I4, count: int, width: int, literals: I8, length: int, hard: int, rounding: float, x: F8,
    sifting: int, floor: float, status: I1, starts: I4, indices: I4, data: I1, constant: F8,
) -> int:  # fmt: skip
    """Gives each match its status, and writes the rows that are near. Unless `sifting`, all are.

    A row's distance is 1, less each observed literal, less x for each plain unknown and 1 - x for each negated one.
    It is near if at `x` that is above the `floor`.
    """
    rows = entry = 0
    for match in range(count):
        slack, truest, first, negatives = 1.0, 0.0, entry, 0
        absent = unlisted = trivial = False
        for literal in range(0, length * at.LITERAL_FIELDS, at.LITERAL_FIELDS):
            row, negated = matches[match * width + literals[literal + at.STEP]], literals[literal + at.NEGATED]
            column = at.MISSING if row < 0 else ints_at(literals[literal + at.COLUMNS])[row]
            if column == at.MISSING:
                absent |= negated != 0
                unlisted |= literals[literal + at.OPEN] != 0
            elif column < 0:
                value = floats_at(literals[literal + at.VALUES])[row]
                value = 1.0 - value if negated else value
                slack, truest = slack - value, max(truest, value)
            else:
                sign, place = 2 * negated - 1, first
                negatives += negated
                while place < entry and indices[place] != column:
                    place += 1
                if place == entry:
                    indices[entry], data[entry] = column, sign
                    entry += 1
                else:
                    trivial |= (data[place] > 0) != (sign > 0)
                    data[place] += sign
        outcome = at.NEAR
        if absent or (unlisted and truest >= _NEARLY_TRUE):
            outcome = at.NO_GROUNDING
        elif unlisted:
            outcome = at.UNLISTED
        elif trivial or slack <= rounding:
            outcome = at.NO_GROUNDING
        elif entry == first:
            outcome = at.BROKEN_BY_OBSERVATIONS if hard else at.NO_GROUNDING
        elif sifting:
            distance = slack - negatives
            for place in range(first, entry):
                distance += data[place] * x[indices[place]]
            outcome = at.NEAR if distance > floor else at.FAR
        status[match] = outcome
        if outcome == at.NEAR:
            constant[rows], starts[rows + 1] = slack - negatives, entry
            rows += 1
        else:
            entry = first
    starts[0] = 0
    return rows


KERNELS = (join, make_rows)
