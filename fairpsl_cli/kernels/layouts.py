"""The columns of the integer tables through which kernels are given several arrays, and the codes that they share.

Where a column names an array, the table holds that array's address, or 0 if there is none.
"""

from fairpsl_cli.core import limits

# A step of a join: one atom, with the sorted rows that fit it.
JOINED = 0  # 1 if a match needs a row of this step, and 0 if the atom is only looked up.
BOUND = 1  # How many of the atom's variables the earlier steps have bound.
WIDTH = 2  # How many variables the atom has.
LENGTH = 3  # How many rows there are.
IDS = 4  # The rows' constants, one variable after another.
OFFSETS = 5  # The first row of each value of the first variable.
LOWEST = 6  # The value that the first offset belongs to.
SPAN = 7  # How many values the offsets cover.
COSTS = 8  # How true the step's literal is on each row, if the join is pruned.
BITS = 9  # One bit for each hash, which is set if some row has that hash.
MASK = 10  # The number of those bits, less 1.
FIRST_TEST = 11  # The first of the comparisons that are made after this step.
END_OF_TESTS = 12  # One past the last of them.
TWIN = 13  # An earlier step with the very same rows, whose matched row is this one's too, or -1.
SLOTS = 14  # From here on: where the value of each of the atom's variables is kept, the bound ones first.
STEP_FIELDS = SLOTS + limits.ARITY
# A row's hash takes in each id as `(hash * MIX + id) & MASK`.
MIX = 0x5BD1E995

# Where a join has got to. A `CURSOR_FIELDS` for each step follow from `CURSORS` on.
DEPTH, VISITS, CURSORS = range(3)
# `PARENT` is the step to go back to once this one's rows are used up.
NEXT_ROW, END_ROW, MATCHED_ROW, PARENT, CURSOR_FIELDS = range(5)

# A comparison of the slots `LEFT` and `RIGHT`. With `RANKS`, it compares the constants' ranks instead of their ids.
PASSING, LEFT, RIGHT, RANKS, TEST_FIELDS = range(5)
# `PASSING` has the bit of each of these results that passes.
LESS, EQUAL, GREATER = 1, 2, 4

# A literal of a rule: the step that matches its atom, two flags, and that step's column and value for each row.
STEP, NEGATED, OPEN, COLUMNS, VALUES, LITERAL_FIELDS = range(6)
# The column of an atom that is known not to be listed.
MISSING = -2
# What becomes of a match under a rule.
NO_GROUNDING, FAR, NEAR, UNLISTED, BROKEN_BY_OBSERVATIONS, STATUSES = range(6)

# A block of sparse rows for the solver. Its coefficients are of one byte if it is `SMALL`, and else floats.
STARTS, INDICES, DATA, SMALL, FIRST_ROW, ROWS, BLOCK_FIELDS = range(7)
# The kinds of row. The first two are weighted, and the last two are hard.
LINEAR, SQUARED, INEQUALITY, EQUALITY = range(4)
# Two counters of jobs that all threads share, each on a cache line of its own.
CLAIMED, FINISHED, COUNTERS = 0, 16, 32
# The sums of a certificate.
COST, REGRET, CREDIT, VIOLATION, ERROR, SUMS = range(6)
# How many entries ahead to ask for a value from memory.
AHEAD = 32
# A row with this many entries, such as a window's, is about a whole group and not about a few neighbours.
LONG_ROW = 64
