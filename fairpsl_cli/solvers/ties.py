"""The tie-break: among all optima, the one nearest to 0.5.

Any optimal multipliers describe the whole set of optima. A variable may move only where its net force is zero,
and a row with force on it keeps its value. Projecting 0.5 onto that set is a second, smaller problem.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.sparse import diags_array

from fairpsl_cli.core import tolerances
from fairpsl_cli.core.arrays import Floats, Mask
from fairpsl_cli.solvers.problem.certificate import certify, force_scales, is_settled_together, tally
from fairpsl_cli.solvers.problem.form import EQUALITY, INEQUALITY, LINEAR, SQUARED, Point, StandardForm
from fairpsl_cli.solvers.problem.pieces import Pieces
from fairpsl_cli.solvers.problem.remote_parts import with_fetched_rows
from fairpsl_cli.solvers.problem.sparse import absolute

_PINNING_ROUNDS = 20
_ERRORS_IN_A_TIE = 10
# A spring of this share of a force decides only where the cost is flat.
_FAINT_SPRING = 1e-6


@dataclass(frozen=True)
class Ties:
    """The `projection` of 0.5 onto the set of optima, as a problem over the variables that are `free` to move."""

    free: Mask
    projection: StandardForm


class Leeway(NamedTuple):
    """The `lowest` and the `highest` value that each variable or target may have in an optimum, at the widest."""

    lowest: Floats
    highest: Floats

    @property
    def free(self) -> Mask:
        return self.highest - self.lowest > tolerances.FEASIBLE


def leeway_of(form: StandardForm, point: Point, was_hurried: bool) -> Leeway:
    """The leeway at a point that may be too rough to tell ties from slopes. A slope near its error is a tie.

    That reading fails where rows that seem to pin a variable may be adrift with it. Squared rows may, and so may any
    rows that the solver could not settle in all the time that it was given.
    """
    certificate = certify(form, point)
    may_drift = not was_hurried or form.remote is not None or (form.kind == SQUARED).any()
    if may_drift and not is_settled_together(form, point, certificate, tolerances.AGREEMENT):
        return _proven_leeway(form, point, certificate.regret)
    tie = max(tolerances.TIE, _ERRORS_IN_A_TIE * certificate.error)
    leeway = _flat_ranges(form, point, tie)
    if form.remote:
        return leeway
    form, y = _with_only_rows_of(leeway.free, form, point.y)
    tight, _ = _tight_and_saturated(form, y, form.residuals(point.x), tie)
    free = _not_pinned(form, tight, leeway.free)
    return Leeway(*(np.where(free, end, point.x) for end in leeway))


def _proven_leeway(form: StandardForm, point: Point, regret: float) -> Leeway:
    """The leeway that the regret alone proves, to within `AGREEMENT`. It is wide, but needs no guess.

    In an optimum, no variable's cost with its force is more than the regret above its least. So it lies at most
    `AGREEMENT` past the place to which a further force of the regret over `AGREEMENT` would push it.
    """
    force = _row_forces(form, point)
    push = regret / tolerances.AGREEMENT
    least_at = form.pieces.proximal(_FAINT_SPRING * push)
    lowest = np.minimum(least_at(force + push, point.x), point.x)
    highest = np.maximum(least_at(force - push, point.x), point.x)
    is_free = highest - lowest > tolerances.AGREEMENT
    return Leeway(*(np.where(is_free, end, point.x) for end in (lowest, highest)))


def find_ties(form: StandardForm, point: Point) -> Ties:
    """The set of all optima, from one optimal point with its multipliers."""
    leeway = _flat_ranges(form, point, tolerances.TIE)
    if form.remote:
        form, point = with_fetched_rows(form, point, leeway.free)
    form, y = _with_only_rows_of(leeway.free, form, point.y)
    residuals = form.residuals(point.x)
    tight, saturated = _tight_and_saturated(form, y, residuals, tolerances.TIE)
    free = _not_pinned(form, tight, leeway.free)
    lower, upper = leeway.lowest[free], leeway.highest[free]

    # Each row becomes sign · a·(x' - x) <= room, so the given optimum is always feasible.
    sign = np.where(saturated, -1.0, 1.0)
    room = np.where(tight, 0.0, np.maximum(-sign * residuals, 0))
    matrix = (diags_array(sign) @ form.matrix[:, free]).tocsr()
    constant = -(matrix @ point.x[free]) - room
    highest = constant + matrix @ ((lower + upper) / 2) + absolute(matrix) @ ((upper - lower) / 2)
    matters = (np.diff(matrix.indptr) > 0) & (tight | (highest > 0))
    kind = np.where(tight[matters], EQUALITY, INEQUALITY).astype(np.int8)

    # Each atom costs (x - 0.5)².
    atoms = form.multiplicity[free]
    pieces = Pieces.single(lower, upper, offset=atoms / 4, slope=-atoms, curvature=2 * atoms)
    projection = StandardForm(
        pieces, (matrix[matters],), constant[matters], kind, weight=np.zeros(len(kind)), multiplicity=atoms
    )
    return Ties(free, projection)


def _with_only_rows_of(variables: Mask, form: StandardForm, y: Floats) -> tuple[StandardForm, Floats]:
    rows = form.rows_with(variables) if variables.any() else np.zeros(len(y), bool)
    return form.restricted(rows), y[rows]


def _row_forces(form: StandardForm, point: Point) -> Floats:
    """The force of all the rows on each variable. Only a tally reaches the remote ones."""
    return tally(form, point, form.force_unit).force if form.remote else form.forces(point.y)


def _flat_ranges(form: StandardForm, point: Point, tie: float) -> Leeway:
    """For each variable, the two ends of the span of its value and of the pieces on which its net force is a `tie`."""
    row_force = _row_forces(form, point)
    pieces = form.pieces
    owner = pieces.owner
    slope = pieces.slope + row_force[owner]
    net_force = np.maximum(
        np.abs(slope + pieces.curvature * pieces.left), np.abs(slope + pieces.curvature * pieces.right)
    )
    # A value that lies deep inside a piece shows that a small force there is only the solver's error.
    depth = np.minimum(point.x[owner] - pieces.left, pieces.right - point.x[owner])
    straight = pieces.curvature <= tolerances.TIE * form.force_unit
    flat = np.flatnonzero(straight & (net_force / form.force_unit <= np.maximum(tie, depth)))
    lower = point.x.copy()
    upper = point.x.copy()
    np.minimum.at(lower, owner[flat], pieces.left[flat])
    np.maximum.at(upper, owner[flat], pieces.right[flat])
    return Leeway(lower, upper)


def _tight_and_saturated(form: StandardForm, y: Floats, residuals: Floats, tie: float) -> tuple[Mask, Mask]:
    """The tight rows, which keep their value, and the saturated ones, which are linear and exert their whole weight.

    A saturated row must stay broken, or at its kink. Any other row is idle: it has no force, and must stay satisfied.
    """
    scale = force_scales(form)
    # An interior-point solver leaves a little force on a slack row, but less than the row's distance from its kink.
    distance = residuals / np.maximum(form.norms, 1e-12)
    idle = (form.kind != EQUALITY) & (y * scale <= np.maximum(tie, -distance))
    saturated = (form.kind == LINEAR) & ~idle & ((form.weight - y) * scale <= np.maximum(tie, distance))
    return ~idle & ~saturated, saturated


def _not_pinned(form: StandardForm, tight: Mask, free: Mask) -> Mask:
    """The free variables, less each that is the only free one in a tight row, and so cannot move after all."""
    has_variable = form.matrix[tight]
    has_variable.data = np.ones(has_variable.nnz)
    for _ in range(_PINNING_ROUNDS):
        has_one_free = has_variable @ free == 1
        pinned = free & (has_one_free @ has_variable > 0)
        if not pinned.any():
            break
        free = free & ~pinned
    return free
