"""Sparse rows. SciPy would copy coefficients of one byte to floats for each product, so those go to a kernel."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, vstack

from fairpsl_cli.core.arrays import Floats, Ints, Mask
from fairpsl_cli.kernels.loading import kernels

# With fewer entries than this, SciPy's copy costs less than a call to a kernel.
_FEWEST_ENTRIES = 20_000
# A block with no more rows than this is stacked with its neighbours.
_SMALL_ROWS = 50_000
# Shared starts stay in a cache, so they are kept only for matrices of up to this many entries.
_MOST_SHARED = 10_000_000


class RowArrays(NamedTuple):
    """A sparse matrix as kernels take it. The coefficients in `data` are of one byte, or else floats."""

    starts: Ints
    indices: Ints
    data: np.ndarray


def arrays_of(matrix: csr_array) -> RowArrays:
    return RowArrays(
        starts=np.ascontiguousarray(matrix.indptr, np.int32),
        indices=np.ascontiguousarray(matrix.indices, np.int32),
        data=np.ascontiguousarray(matrix.data, np.int8 if matrix.dtype == np.int8 else np.float64),
    )


def _suits_a_kernel(matrix: csr_array) -> bool:
    return bool(matrix.dtype == np.int8 and matrix.indices.dtype == np.int32 and len(matrix.data) >= _FEWEST_ENTRIES)


def times(matrix: csr_array, x: Floats, magnitudes: bool = False) -> Floats:
    """A·x. With `magnitudes`, the coefficients lose their signs."""
    if not _suits_a_kernel(matrix):
        return (absolute(matrix) if magnitudes else matrix) @ x
    starts, indices, data = arrays_of(matrix)
    product = np.empty(matrix.shape[0])
    kernels("steps")["multiply"](
        rows=matrix.shape[0],
        starts=starts,
        indices=indices,
        data=data,
        magnitudes=magnitudes,
        x=np.ascontiguousarray(x, np.float64),
        product=product,
    )
    return product


def add_transposed(total: Floats, y: Floats, matrix: csr_array, magnitudes: bool = False) -> None:
    """Adds Aᵀ·y to the total. With `magnitudes`, the coefficients lose their signs."""
    if not _suits_a_kernel(matrix):
        total += y @ (absolute(matrix) if magnitudes else matrix)
        return
    starts, indices, data = arrays_of(matrix)
    kernels("steps")["add_transposed"](
        rows=matrix.shape[0],
        starts=starts,
        indices=indices,
        data=data,
        magnitudes=magnitudes,
        y=np.ascontiguousarray(y, np.float64),
        total=total,
    )


@lru_cache(maxsize=32)
def _multiples(step: int, bits: int) -> Ints:
    """The first `2**bits` multiples of the step, from 0."""
    multiples = np.arange(0, step << bits, step, dtype=np.int32)
    multiples.flags.writeable = False
    return multiples


def _common_length(matrix: csr_array) -> int:
    """The number of entries that every row has, or 0 if they differ."""
    length, rest = divmod(len(matrix.data), max(matrix.shape[0], 1))
    return length if not rest and (np.diff(matrix.indptr) == length).all() else 0


def with_shared_starts(matrix: csr_array) -> csr_array:
    """The same matrix. If its rows are of one length, it shares their starts, which would be a fifth of its bytes."""
    starts = matrix.indptr
    length = _common_length(matrix)
    if not length or starts.dtype != np.int32 or len(matrix.data) > _MOST_SHARED:
        return matrix
    even_starts = _multiples(length, len(starts).bit_length())[: len(starts)]
    return csr_array((matrix.data, matrix.indices, even_starts), matrix.shape)


def rows_of(matrix: csr_array, kept: Mask) -> csr_array:
    """The `kept` rows, which are the matrix itself if all are kept."""
    if kept.all():
        return matrix
    rows = np.flatnonzero(kept)
    length = _common_length(matrix)
    if not length:
        return matrix[rows]
    # Rows of one length are a table, from which it is many times quicker to take some.
    data = matrix.data.reshape(-1, length).take(rows, axis=0).ravel()
    indices = matrix.indices.reshape(-1, length).take(rows, axis=0).ravel()
    return csr_array((data, indices, matrix.indptr[: len(rows) + 1]), (len(rows), matrix.shape[1]))


def row_norms(matrix: csr_array) -> Floats:
    """Each row's sum of absolute coefficients."""
    return times(matrix, np.ones(matrix.shape[1]), magnitudes=True)


def with_data(matrix: csr_array, data: np.ndarray) -> csr_array:
    """A matrix with its entries in the same places, and these coefficients."""
    return csr_array((data, matrix.indices, matrix.indptr), shape=matrix.shape)


def absolute(matrix: csr_array) -> csr_array:
    return with_data(matrix, np.abs(matrix.data))


def renumbered(matrix: csr_array, new_column: Ints, width: int) -> csr_array:
    """The same rows over other columns: an entry of column j moves to `new_column[j]`."""
    return csr_array((matrix.data, new_column[matrix.indices], matrix.indptr), (matrix.shape[0], width))


def stacked(matrices: Sequence[csr_array], width: int) -> csr_array:
    """The matrices one below another. The `width` is used only if there is none."""
    if len(matrices) == 1:
        return matrices[0]
    return vstack(matrices, format="csr") if matrices else csr_array((0, width))


def widened(matrix: csr_array, width: int) -> csr_array:
    """The same rows with this many columns, which must cover all their entries."""
    return csr_array((matrix.data, matrix.indices, matrix.indptr), shape=(matrix.shape[0], width))


def gathered(blocks: Iterable[csr_array]) -> tuple[csr_array, ...]:
    """Stacks each run of small blocks of one type. Large ones stay as they are, with no copy."""
    runs: list[list[csr_array]] = []
    rows = 0
    for block in blocks:
        is_of_another_type = not runs or runs[-1][0].dtype != block.dtype
        if is_of_another_type or max(rows, block.shape[0]) > _SMALL_ROWS:
            runs.append([])
            rows = 0
        runs[-1].append(block)
        rows += block.shape[0]
    return tuple(with_shared_starts(stacked(run, 0)) for run in runs)


def roots(blocks: Sequence[csr_array], joins: Mask, marked: Mask) -> Ints:
    """The first column of each column's connected part, if only the rows that `joins` marks join the `marked` ones."""
    root = np.arange(len(marked), dtype=np.int32)
    first_row = 0
    for block in blocks:
        kernels("steps")["unite"](
            rows=block.shape[0],
            starts=block.indptr.astype(np.int32, copy=False),
            indices=block.indices.astype(np.int32, copy=False),
            joins=joins[first_row:].view(np.int8),
            marked=marked.view(np.int8),
            size=len(marked),
            parent=root,
        )
        first_row += block.shape[0]
    return root


def pair_rows(first: Ints, second: Ints, width: int) -> csr_array:
    """A row for each pair of columns, which serves to join them in `roots`."""
    indices = np.column_stack([first, second]).ravel()
    return csr_array((np.ones(len(indices), np.int8), indices, 2 * np.arange(len(first) + 1)), (len(first), width))
