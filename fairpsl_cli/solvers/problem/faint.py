"""What faint strengths do to the unit against which the solver judges forces.

A unit as small as the faintest ground rule would ask every variable for more digits than there are. So a side's force
counts no strength as less than `FAINT`. But a variable that has only fainter ground rules would then pass any test at
any value, so the unit comes down to the strongest of those.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from fairpsl_cli.core import tolerances
from fairpsl_cli.core.arrays import Floats, Ints
from fairpsl_cli.solvers.problem.program import Block


def has_strengths(blocks: Iterable[Block]) -> bool:
    return any(block.strengths is not None for block in blocks)


def strongest_forces(blocks: Sequence[Block], variable_of: Ints, size: int) -> Floats:
    """For each of `size` variables, the greatest unit under which one of its weighted rows is noticed, or else 0."""
    strongest = np.zeros(size)
    for block in blocks:
        if not block.weight:
            continue
        # A linear row pulls with all its weight however near it is to holding, so a far larger unit still shows it.
        forces = block.weights if block.squared else block.weights / tolerances.FAINT_PULL
        lengths = np.diff(block.matrix.indptr)
        np.maximum.at(strongest, variable_of[block.matrix.indices], np.repeat(forces, lengths))
    return strongest


def faintest_weight(blocks: Iterable[Block]) -> float:
    """The smallest weight of a ground rule with a strength. No strength counts as less than `NOTICED_STRENGTH`."""
    faintest = np.inf
    for block in blocks:
        if block.weight and block.strengths is not None:
            strength = max(block.strengths.min(initial=np.inf), tolerances.NOTICED_STRENGTH)
            faintest = min(faintest, block.weight * strength)
    return float(faintest)
