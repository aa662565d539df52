"""Joining sorted relations depth first, and turning the matches into rows.

`steps`, `tests`, `literals` and `state` are tables with the columns of `layouts.py`. A `step`, a `test` or a `literal`
is the place at which its fields start in its table. `values` has the constant that each slot is bound to.
"""

from fairpsl_cli.kernels import layouts as at
from fairpsl_cli.kernels.compiling import F8, I1, I4, I8, bytes_at, floats_at, inlined, ints_at

# As in Java PSL, a literal this near to true excuses an unlisted open atom.
_NEARLY_TRUE = 0.9999
# Skipping this many rows by their costs takes as long as one visit.
_SKIPS_IN_A_VISIT = 8


@inlined
def _first_from(ids: I4, offset: int, low: int, high: int, value: int) -> int:
    """The first row from `low` up to `high` whose id, `ids[offset + row]`, is at least the value, or else `high`."""
    count = high - low
    while count > 1:
        half = count >> 1
        # A product leaves the processor no branch to mispredict.
        low += half * (ids[offset + low + half - 1] < value)
        count -= half
    return low + int(count == 1 and ids[offset + low] < value)


@inlined
def _matching(steps: I8, step: int, values: I8) -> tuple[int, int]:
    """The range of the step's rows that agree with what is bound."""
    ids = ints_at(steps[step + at.IDS])
    length = steps[step + at.LENGTH]
    bound = steps[step + at.BOUND]
    low, high = 0, length
    position = 0
    if steps[step + at.OFFSETS]:
        place = values[steps[step + at.SLOTS]] - steps[step + at.LOWEST]
        if not 0 <= place < steps[step + at.SPAN]:
            return 0, 0
        offsets = ints_at(steps[step + at.OFFSETS])
        low, high = offsets[place], offsets[place + 1]
        position = 1
    while position < bound and low < high:
        value = values[steps[step + at.SLOTS + position]]
        column = position * length
        low = _first_from(ids, column, low, high, value)
        position += 1
        if position == steps[step + at.WIDTH]:
            # Rows are distinct, so at most one agrees on every variable.
            high = low + int(low < high and ids[column + low] == value)
        else:
            high = _first_from(ids, column, low, high, value + 1)
    return low, high


@inlined
def _first_hopeful(steps: I8, step: int, values: I8, row: int, end: int) -> int:
    """The first row from `row` up to `end` that the next step's bits do not rule out, or else `end`.

    This step binds one variable, and the next step binds none.
    """
    next_step = step + at.STEP_FIELDS
    bits = bytes_at(steps[next_step + at.BITS])
    mask = steps[next_step + at.MASK]
    position = steps[step + at.BOUND]
    free_slot = steps[step + at.SLOTS + position]
    # The hash is linear in each id, so it is `base + factor * id` for the one id that varies.
    base = factor = 0
    for variable in range(steps[next_step + at.WIDTH]):
        slot = steps[next_step + at.SLOTS + variable]
        base *= at.MIX
        factor *= at.MIX
        if slot == free_slot:
            factor += 1
        else:
            base += values[slot]
        base &= mask
        factor &= mask
    ids = ints_at(steps[step + at.IDS])
    column = position * steps[step + at.LENGTH]
    while row < end:
        bit = (base + factor * ids[column + row]) & mask
        if (bits[bit >> 3] >> (bit & 7)) & 1:
            break
        row += 1
    return row


@inlined
def _passes(tests: I8, test: int, values: I8) -> bool:
    """Whether the bound values pass one comparison."""
    left = values[tests[test + at.LEFT]]
    right = values[tests[test + at.RIGHT]]
    if tests[test + at.RANKS]:
        ranks = ints_at(tests[test + at.RANKS])
        left, right = ranks[left], ranks[right]
    result = at.EQUAL
    if left < right:
        result = at.LESS
    elif left > right:
        result = at.GREATER
    return tests[test + at.PASSING] & result != 0


@inlined
def _only_row(steps: I8, step: int, values: I8, state: I8) -> int:
    """The one row of a step that binds no variable, or -1 if none agrees with what is bound."""
    twin = steps[step + at.TWIN]
    if twin >= 0:
        return state[at.CURSORS + twin * at.CURSOR_FIELDS + at.MATCHED_ROW]
    low, high = _matching(steps, step, values)
    return low if low < high else -1


def join(
    *, steps: I8, step_count: int, tests: I8, cost_limits: F8, stride: int,
    values: I8, state: I8, cost_before: F8, matches: I4, room: int, effort: int,
) -> int:  # fmt: skip
    """Writes matches, and returns their number. A match is a row of each step, or -1 for one looked up in vain.

    The join stops once it has `room` matches or has made `effort` visits, and the next call goes on from `state`. At
    the end the depth is -1. The first step takes every `stride`th row. A match is dropped as soon as the costs of its
    rows reach a step's limit; `cost_before` keeps their sum before each step.
    """
    depth = state[at.DEPTH]
    last = step_count - 1
    visits = found = 0
    while depth >= 0 and found < room and visits < effort:
        step = depth * at.STEP_FIELDS
        next_step = step + at.STEP_FIELDS
        cursor = at.CURSORS + depth * at.CURSOR_FIELDS
        row, end = state[cursor + at.NEXT_ROW], state[cursor + at.END_ROW]
        spent = cost_before[depth]
        skip = stride if depth == 0 else 1

        # Pass over the rows that cannot lead to a wanted match.
        if depth < last and steps[next_step + at.BITS]:
            first = row
            row = _first_hopeful(steps, step, values, row, end)
            visits += row - first
        if steps[step + at.COSTS] and row >= 0:
            costs = floats_at(steps[step + at.COSTS])
            allowed = cost_limits[depth] - spent
            first = row
            while row < end and costs[row] >= allowed:
                row += skip
            visits += (row - first) // (_SKIPS_IN_A_VISIT * skip)
            if row < end:
                spent += costs[row]
        if row >= end:
            depth = state[cursor + at.PARENT]
            continue

        # Bind the row's variables, and make the comparisons that waited for them.
        visits += 1
        state[cursor + at.NEXT_ROW] = row + skip
        state[cursor + at.MATCHED_ROW] = row
        ids = ints_at(steps[step + at.IDS])
        length = steps[step + at.LENGTH]
        for position in range(steps[step + at.BOUND], steps[step + at.WIDTH]):
            values[steps[step + at.SLOTS + position]] = ids[position * length + row]
        passes = True
        for number in range(steps[step + at.FIRST_TEST], steps[step + at.END_OF_TESTS]):
            passes &= _passes(tests, number * at.TEST_FIELDS, values)

        # The next steps that bind nothing have one row at most, so there is nothing to come back to in them.
        deeper = depth + 1
        while passes and deeper <= last and steps[next_step + at.BOUND] == steps[next_step + at.WIDTH]:
            row = _only_row(steps, next_step, values, state)
            state[at.CURSORS + deeper * at.CURSOR_FIELDS + at.MATCHED_ROW] = row
            if row < 0:
                passes = not steps[next_step + at.JOINED]
            elif steps[next_step + at.COSTS]:
                cost = floats_at(steps[next_step + at.COSTS])[row]
                passes = cost < cost_limits[deeper] - spent
                spent += cost
            visits += passes
            deeper += 1
            next_step += at.STEP_FIELDS
        if not passes:
            continue
        if deeper > last:
            for number in range(step_count):
                matches[found * step_count + number] = state[at.CURSORS + number * at.CURSOR_FIELDS + at.MATCHED_ROW]
            found += 1
            continue

        # Go down to the rows that agree, of the next step that binds a variable.
        low, high = _matching(steps, next_step, values)
        if low >= high:
            if steps[next_step + at.JOINED]:
                continue
            low, high = -1, 0
        cursor = at.CURSORS + deeper * at.CURSOR_FIELDS
        state[cursor + at.NEXT_ROW] = low
        state[cursor + at.END_ROW] = high
        state[cursor + at.PARENT] = depth
        depth = deeper
        cost_before[depth] = spent
    state[at.DEPTH] = depth
    state[at.VISITS] += visits
    return found


def make_rows(
    *, matches: I4, match_count: int, step_count: int, literals: I8, literal_count: int, hard: int, rounding: float,
    sifting: int, x: F8, floor: float, status: I1, starts: I4, indices: I4, data: I1, constant: F8,
) -> int:  # fmt: skip
    """Gives each match its `status` under one rule, writes a sparse row for each that is near, and returns how many.

    A row's distance is 1, less each observed literal, less x for each plain unknown and 1 - x for each negated one.
    If `sifting`, a row is near only if at `x` its distance is above the `floor`. Otherwise every row is.
    """
    rows = entry = 0
    for match in range(match_count):
        first_entry = entry
        slack = 1.0  # 1, less the observed literals
        truest = 0.0  # the truest observed literal
        negated_unknowns = 0
        negates_an_absent_atom = needs_an_unlisted_atom = is_tautology = False
        for literal in range(0, literal_count * at.LITERAL_FIELDS, at.LITERAL_FIELDS):
            row = matches[match * step_count + literals[literal + at.STEP]]
            negated = literals[literal + at.NEGATED]
            column = at.MISSING if row < 0 else ints_at(literals[literal + at.COLUMNS])[row]
            if column == at.MISSING:
                negates_an_absent_atom |= negated != 0
                needs_an_unlisted_atom |= literals[literal + at.OPEN] != 0
            elif column < 0:
                observed = floats_at(literals[literal + at.VALUES])[row]
                truth = 1.0 - observed if negated else observed
                slack -= truth
                truest = max(truest, truth)
            else:
                sign = 1 if negated else -1
                negated_unknowns += negated
                # An unknown that is in the row already gets no second entry.
                place = first_entry
                while place < entry and indices[place] != column:
                    place += 1
                if place == entry:
                    indices[entry] = column
                    data[entry] = sign
                    entry += 1
                else:
                    is_tautology |= (data[place] > 0) != (sign > 0)
                    data[place] += sign

        fate = at.NEAR
        if negates_an_absent_atom or (needs_an_unlisted_atom and truest >= _NEARLY_TRUE):
            fate = at.NO_GROUNDING
        elif needs_an_unlisted_atom:
            fate = at.UNLISTED
        elif is_tautology or slack <= rounding:
            fate = at.NO_GROUNDING
        elif entry == first_entry:
            fate = at.BROKEN_BY_OBSERVATIONS if hard else at.NO_GROUNDING
        elif sifting:
            distance = slack - negated_unknowns
            for place in range(first_entry, entry):
                distance += data[place] * x[indices[place]]
            fate = at.NEAR if distance > floor else at.FAR
        status[match] = fate
        if fate == at.NEAR:
            constant[rows] = slack - negated_unknowns
            starts[rows + 1] = entry
            rows += 1
        else:
            entry = first_entry
    starts[0] = 0
    return rows


KERNELS = (join, make_rows)
