"""Proofs about a point that hold whichever backend found it."""

from dataclasses import dataclass

import numpy as np

from fairpsl_cli.core import tolerances
from fairpsl_cli.core.arrays import Floats, Mask, dot
from fairpsl_cli.core.threads import in_order
from fairpsl_cli.kernels import layouts as at
from fairpsl_cli.kernels.loading import kernels
from fairpsl_cli.solvers.problem.form import Goal, Point, StandardForm
from fairpsl_cli.solvers.problem.sparse import arrays_of
from fairpsl_cli.solvers.problem.summaries import Tally

# A variable is loose if a further force of this share of the smallest weight would move it.
_NUDGE = 0.03
# A regret of this many times the rounding of all the forces is as low as a solver can be asked to go.
_ROUNDINGS = 4


@dataclass(frozen=True)
class Certificate:
    """`objective - regret` is a lower bound. `violation` is that of the worst hard row, over its coefficients' size.

    `credit` is what the slightly broken hard rows save the objective, by their multipliers. `error` is how far one
    proximal step moves any variable or multiplier. Unlike the optimality gap, it notices a single person.
    `bend` is the total curvature that the rows give the variables' costs.

    Two more fields are there on request. `errors` has the error of each variable or of its worst short row. `loose`
    marks the variables that no kink or bound holds firmly.
    """

    objective: float
    regret: float
    violation: float
    credit: float
    error: float
    bend: float
    errors: Floats | None = None
    loose: Mask | None = None

    def optimality_gap(self, floor: float = 1.0) -> float:
        """The distance from the bound, as a share of the objective, or of the `floor` if that is more."""
        return (max(self.regret, 0) + self.credit) / max(floor, abs(self.objective))

    def meets(self, goal: Goal) -> bool:
        return self.optimality_gap(goal.floor) <= goal.tolerance and self.violation <= tolerances.FEASIBLE


def tally(form: StandardForm, point: Point, force_unit: float, noting: bool = False) -> Tally:
    """What all the rows, remote ones too, add to a certificate.

    Many rows are summed in two shards, whatever the number of cores, so the result does not depend on that number.
    """
    x = np.ascontiguousarray(point.x)
    shards = 2 if form.is_large else 1

    def of_shard(shard: int) -> Tally:
        errors = np.zeros(form.size) if noting else None
        subtotal = Tally(np.zeros(at.SUMS), np.zeros(form.size), np.zeros(form.size), errors)
        for block, span in form.spans:
            starts, indices, data = arrays_of(block)
            first = block.shape[0] * shard // shards
            end = block.shape[0] * (shard + 1) // shards
            rows = slice(span.start + first, span.start + end)
            is_small = data.dtype == np.int8
            kernels("tallies")["tally_rows"](
                rows=end - first,
                starts=starts[first:],
                indices=indices,
                is_small=is_small,
                small_data=data if is_small else None,
                float_data=None if is_small else data,
                constant=np.ascontiguousarray(form.constant[rows]),
                weight=np.ascontiguousarray(form.weight[rows]),
                kind=np.ascontiguousarray(form.kind[rows]),
                x=x,
                y=np.ascontiguousarray(point.y[rows]),
                unit=force_unit,
                force=subtotal.force,
                bend=subtotal.bend,
                sums=subtotal.sums,
                noting=noting,
                errors=errors,
            )
        return subtotal

    total, *others = in_order(of_shard, range(shards))
    for other in others:
        total.add(other)
    if form.remote:
        form.remote.add_tally(total, x, force_unit)
    return total


def certify(form: StandardForm, point: Point, strictly: bool = False, noting: bool = False) -> Certificate:
    """A point's certificate. `strictly`, it allows for rounding in the forces. `noting`, it has `errors` and `loose`.

    The bound is the Lagrangian's least value, which is cheap because every variable lies in a box.
    """
    total = tally(form, point, form.force_unit, noting)
    bend = float(total.bend.sum())
    # A window's helper feels the force on a whole group, and moves only as all of its members do.
    total.bend[form.multiplicity == 0] += form.size * form.force_unit
    pieces = form.pieces
    loose = np.empty(form.size, np.int8) if noting else None
    kernels("tallies")["tally_variables"](
        size=form.size,
        doubting=strictly,
        doubt=_rounding_of_forces(form, point) if strictly else None,
        first_piece=pieces.first.astype(np.int64, copy=False),
        left=np.ascontiguousarray(pieces.left),
        right=np.ascontiguousarray(pieces.right),
        offset=np.ascontiguousarray(pieces.offset),
        slope=np.ascontiguousarray(pieces.slope),
        curvature=np.ascontiguousarray(pieces.curvature),
        x=np.ascontiguousarray(point.x),
        force=total.force,
        bend=total.bend,
        unit=form.force_unit,
        sums=total.sums,
        noting=noting,
        errors=total.errors,
        nudge=_NUDGE * form.force_unit,
        loose=loose,
    )
    sums = total.sums.tolist()
    return Certificate(
        objective=form.offset + sums[at.COST],
        regret=sums[at.REGRET],
        violation=sums[at.VIOLATION],
        credit=sums[at.CREDIT],
        error=sums[at.ERROR],
        bend=bend,
        errors=total.errors,
        loose=None if loose is None else loose.view(bool),
    )


def _rounding_of_forces(form: StandardForm, point: Point) -> Floats:
    """The most by which rounding can have moved each variable's net force."""
    magnitudes = form.pieces.steepest + form.forces(np.abs(point.y), magnitudes=True)
    if form.remote:
        form.remote.add_magnitudes(magnitudes)
    magnitudes *= tolerances.FORCE_ROUNDING
    return magnitudes


def is_settled_together(form: StandardForm, point: Point, certificate: Certificate, drift: float) -> bool:
    """Whether no set of variables is likely to be off together by more than the `drift`.

    The test of each value cannot see that. Variables that are tied tightly hold each other still, and a weak tie's pull
    is spread too thinly over them to show. But the regret adds the parts of that pull up again.
    """
    hold = form.weakest_hold
    if certificate.regret <= drift * hold:
        return True
    if certificate.regret > tolerances.DRIFT_BY_ROUNDING * hold:
        return False
    rounding = _rounding_of_forces(form, point).sum() + tolerances.FORCE_ROUNDING * certificate.bend
    return bool(certificate.regret <= _ROUNDINGS * rounding)


def proven_regret(form: StandardForm, point: Point) -> float:
    """The most by which the point's objective can be above the optimum."""
    return certify(form, point, strictly=True).regret


def force_scales(form: StandardForm) -> Floats:
    """What turns each row's multiplier into a force on one variable, in units of the smallest weight."""
    return np.maximum(form.norms, 1e-12) / np.maximum(form.lengths, 1) / form.force_unit


def proves_infeasible(form: StandardForm, direction: Floats) -> bool:
    """Farkas' test: whether this combination of a problem's rows, all hard, is broken everywhere in the box."""
    least_multipliers, _ = form.dual_range
    ray = np.maximum(direction, least_multipliers)
    force = form.forces(ray)
    least = dot(ray, form.constant) + np.minimum(force * form.pieces.lower, force * form.pieces.upper).sum()
    return bool(least > 1e-9 * dot(np.abs(ray), form.norms + 1e-3))
