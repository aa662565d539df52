"""Names for the array types in use, and small operations on runs of an array."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.signedinteger[Any]]
Mask = NDArray[np.bool_]


def run_starts(ordered: NDArray[Any]) -> Mask:
    """Where a sorted array changes value."""
    starts = np.ones(len(ordered), dtype=bool)
    np.not_equal(ordered[1:], ordered[:-1], out=starts[1:])
    return starts


def sort_order(keys: Ints) -> Ints:
    """A stable `argsort` of keys from 0 up. Sorting each with its position in its low bits is several times faster."""
    bits = len(keys).bit_length()
    if int(keys.max(initial=0)).bit_length() + bits > 63:
        return np.argsort(keys, kind="stable")
    packed = keys.astype(np.int64)
    packed <<= bits
    packed |= np.arange(len(keys), dtype=np.uint32)
    packed.sort()
    packed &= 2**bits - 1
    return packed


def ranges(starts: Ints, lengths: Ints) -> Ints:
    """The ranges `start, ..., start + length - 1`, one after another."""
    return np.repeat(starts - (np.cumsum(lengths) - lengths), lengths) + np.arange(lengths.sum())


def totals(index: Ints, weights: NDArray[Any], size: int) -> Floats:
    """The sum of the weights at each index."""
    return np.bincount(index, weights, size).astype(np.float64, copy=False)


def dot(first: NDArray[Any], second: NDArray[Any]) -> float:
    """An inner product that, unlike that of BLAS, does not depend on the number of threads."""
    return float(np.einsum("i,i->", first, second))


def compacted(values: NDArray[Any]) -> NDArray[Any]:
    """If all the values are equal, a view of just one."""
    return np.broadcast_to(values[0], len(values)) if len(values) and (values == values[0]).all() else values
