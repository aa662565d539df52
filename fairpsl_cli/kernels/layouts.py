"""The columns of the integer tables through which kernels are given several arrays."""

from fairpsl_cli.core import limits

# A step of a join. `SLOTS` says where the value of each of its atom's variables is kept, the bound ones first.
JOINED, BOUND, WIDTH, LENGTH, IDS, OFFSETS, LOWEST, SPAN, COSTS, BITS, MASK, FIRST_TEST, LAST_TEST, SLOTS = range(14)
# A step's `BITS` have the hash of each of its rows set. The hash takes in each id as `(hash * MIX + id) & MASK`.
MIX = 0x5BD1E995
STEP_FIELDS = SLOTS + limits.ARITY
# A comparison of two slots. It is a bit for each of less, equal and greater that passes; and perhaps ranks to compare.
PASSING, LEFT, RIGHT, RANKS, TEST_FIELDS = range(5)
LESS, EQUAL, GREATER = 1, 2, 4
# A literal of a rule.
STEP, NEGATED, OPEN, COLUMNS, VALUES, LITERAL_FIELDS = range(6)
# What becomes of a match under a rule, and the column of an atom that is known not to be listed.
NO_GROUNDING, FAR, NEAR, UNLISTED, BROKEN_BY_OBSERVATIONS = range(5)
MISSING = -2
# A block of rows for the solver. Its coefficients are `SMALL` whole numbers, or else floats.
STARTS, INDICES, DATA, SMALL, FIRST_ROW, ROWS, BLOCK_FIELDS = range(7)
LINEAR, SQUARED, INEQUALITY, EQUALITY = range(4)
# Two counters that all threads share, each on a cache line of its own.
CLAIMED, FINISHED, COUNTERS = 0, 16, 32
# The sums of a certificate.
COST, REGRET, CREDIT, VIOLATION, ERROR, SUMS = range(6)
# How many entries ahead to ask for a value from memory.
AHEAD = 32
