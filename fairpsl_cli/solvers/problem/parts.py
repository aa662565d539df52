"""Parts of a problem that share no row, so that each is solved and certified alone."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array

from fairpsl_cli.core.arrays import Floats, Ints, Mask
from fairpsl_cli.solvers.problem.form import StandardForm
from fairpsl_cli.solvers.problem.remote import Connections
from fairpsl_cli.solvers.problem.sparse import renumbered, roots

# A connected part is large above this many rows. It then stands alone, as it does with this share of the variables.
LARGE_ROWS = 100_000
_SHARE_TO_STAND_ALONE = 0.1
# Smaller parts go together if their steepest forces lie in the same band of this many powers of ten.
_DECADES = 2


@dataclass(frozen=True)
class Part:
    """A problem of its own, with the places of its `variables` and its `rows` in the whole.

    A bundle of small connected parts is not large, however many it has.
    """

    variables: Ints | slice
    rows: Mask | slice
    form: StandardForm
    is_large: bool

    @staticmethod
    def whole(form: StandardForm, is_large: bool) -> "Part":
        """No part has the offset, which would loosen a tolerance."""
        return Part(slice(None), slice(None), replace(form, offset=0.0), is_large)


@dataclass(frozen=True)
class Bundles:
    """The bundle of connected parts, numbered from 0, of each variable and of each row, and whether each is large."""

    of_variable: Ints
    of_row: Ints
    are_large: Mask


def connections(form: StandardForm) -> Connections:
    root, root_of_row = _roots_of_variables_and_rows(form)
    return Connections(root, np.bincount(root_of_row, minlength=form.size))


def _roots_of_variables_and_rows(form: StandardForm) -> tuple[Ints, Ints]:
    root = roots(form.blocks, np.ones(len(form.constant), bool), np.ones(form.size, bool))
    return root, root[np.concatenate([np.empty(0, np.int32), *map(_first_variables, form.blocks)])]


def bundles(form: StandardForm) -> Bundles:
    """The variables in no row are one bundle."""
    root, root_of_row = _roots_of_variables_and_rows(form)
    rows_of_root = np.bincount(root_of_row, minlength=form.size)
    is_large = rows_of_root > LARGE_ROWS
    stands_alone = is_large | (np.bincount(root, minlength=form.size) >= _SHARE_TO_STAND_ALONE * form.size)
    touched = (rows_of_root > 0)[root]
    small = np.flatnonzero(touched & ~stands_alone[root])
    steepest = np.full(form.size, form.force_unit)
    np.maximum.at(steepest, root[small], form.pieces.steepest[small])
    band = np.log10(steepest[root[small]] / form.force_unit) // _DECADES
    # The key is 0 in no row, one for each root that stands alone, and after those one for each band.
    key = np.where(touched, root + 1, 0)
    key[small] = form.size + 1 + band
    bundle = (np.cumsum(np.bincount(key) > 0, dtype=np.int32) - 1)[key]
    are_large = np.zeros(bundle.max() + 1, bool)
    are_large[bundle[is_large]] = True
    # There are few bundles, so each row's number takes a byte or two.
    bundle = bundle.astype(np.min_scalar_type(-len(are_large)))
    return Bundles(bundle, bundle[root_of_row], are_large)


def parts_of(form: StandardForm, bundles: Bundles) -> Iterator[Part]:
    if len(bundles.are_large) == 1:
        yield Part.whole(form, bool(bundles.are_large[0]))
        return
    for number, is_large in enumerate(bundles.are_large.tolist()):
        yield _part(form, bundles.of_variable == number, bundles.of_row == number, is_large)


def _first_variables(block: csr_array) -> Ints:
    """Each row's first variable, or variable 0 for a row with no entry."""
    padded = np.append(block.indices, 0)
    return padded[np.where(np.diff(block.indptr) > 0, block.indptr[:-1], -1)]


def _part(form: StandardForm, is_inside: Mask, rows: Mask, is_large: bool) -> Part:
    """The part with these rows, and with the variables that `is_inside` marks."""
    variables = np.flatnonzero(is_inside)
    place = np.cumsum(is_inside, dtype=np.int32) - 1
    restricted = form.restricted(rows)
    lightest = np.inf if form.lightest is None else float(form.lightest[variables].min())
    alone = replace(
        restricted,
        pieces=form.pieces.take(variables),
        blocks=tuple(renumbered(block, place, len(variables)) for block in restricted.blocks),
        multiplicity=form.multiplicity[variables],
        force_unit=lightest if lightest < np.inf else form.force_unit,
        offset=0.0,
        lightest=None,
    )
    return Part(variables, rows, alone, is_large)


def part_within(form: StandardForm, is_inside: Mask, rows: Mask, x: Floats) -> StandardForm:
    """The problem with these rows, over the variables that `is_inside` marks. The others keep their values in `x`."""
    variables = np.flatnonzero(is_inside)
    restricted = form.restricted(rows)
    return replace(
        restricted,
        pieces=form.pieces.take(variables),
        blocks=tuple(block[:, variables] for block in restricted.blocks),
        constant=restricted.residuals(np.where(is_inside, 0.0, x)),
        multiplicity=form.multiplicity[variables],
        offset=0.0,
        lightest=None,
    )
