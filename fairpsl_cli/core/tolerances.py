"""Every tolerance that a result depends on, with its reason. `docs/results.md` states those that are promised."""

import sys

# What is written.

DECIMALS = 6
# The relative optimality gap that is proven unless the user asks for another.
DEFAULT_OPTIMALITY_GAP = 1e-5
# A hard rule may be off by this for each unit of coefficient: twice what rounding to DECIMALS can do.
HARD_RULE = 1e-6
# A window's linear form has two rates, each of which rounding and the solver can move by about 1e-6.
WINDOW = 2e-6
# A lottery's share, such as a third, has no exact decimal. It is written to this many places.
SHARE_DECIMALS = 10
# A policy's rates may be off by this: twenty times what rounding its shares can do to one of them.
CHANCE = 1e-9
# Half of the last decimal of a measure. Less than this cannot be seen in a table.
INVISIBLE = 5e-5
# Solvers agree on a value to this much, so a score that near to 0.5 is on neither side of it.
AGREEMENT = 1e-3

# Floating point.

# What adding up a row can lose, as a share of its size: 0.1 + 0.9 can miss 1.
ROW_ROUNDING = 1e-12
# What a variable's net force can lose, as a share of the forces that make it up.
FORCE_ROUNDING = 4 * sys.float_info.epsilon

# Inside the solvers.

# A tenth of HARD_RULE, which leaves room for rounding and for windows chained through helpers.
FEASIBLE = 1e-7
# A row this near to being broken is worked on. No round number, so that no row sits on the edge.
NEARLY_BROKEN = 0.0137
# The share of the optimality gap that a solver may use. The rest is left for rounding the values.
SHARE_OF_GAP = 0.7
# The native solver goes on until one proximal step moves no variable by more than this.
PERSON = 2e-4
# For the tie-break, it polishes until one proximal step moves the point by no more than this.
POLISHED = 1e-8
# A point this near to optimal can tell ties from slopes. Interior-point solvers near a degenerate optimum reach
# only the square root of their own tolerance.
CANONICAL = {"native": 1e-7, "cvxpy": 1e-4}
# The regret, over the weakest hold, is about how far a set of tightly tied values can be off together.
# The native solver polishes until that is this small, which is a tenth of AGREEMENT.
DRIFT = 1e-4
# Where rounding error allows no less, it may be this large.
DRIFT_BY_ROUNDING = 1e-2
# A net force below this share of the smallest weight counts as a tie.
TIE = 1e-6
# Beside a stronger ground rule, a smaller strength counts as this when the smallest weight is sought.
FAINT = 1e-4
# A steady force of this share of the smallest weight moves a value by several times PERSON, and so is noticed.
FAINT_PULL = 1e-3
# Beside a stronger ground rule, a smaller strength can go unnoticed: it is 1e-4 of FAINT, and so below PERSON.
NOTICED_STRENGTH = 1e-8
# The solver takes a smaller strength for this, so that no weight and no square of one underflows.
LEAST_STRENGTH = 1e-30
# A ground rule this near to its kink, for each unit of coefficient, is explained as being at it.
AT_KINK = 1e-5
# Forces that miss a sum of 0 by more than this share of their total size are not shown.
UNBALANCED = 1e-3
# A smaller p-value than this is given as this, so that none is ever 0.
LEAST_P_VALUE = 1e-300
