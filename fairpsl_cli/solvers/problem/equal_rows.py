"""Merging rows that are equal into one, with their weights added."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from fairpsl_cli.core.arrays import Floats, Ints, Mask, totals
from fairpsl_cli.kernels.loading import kernels
from fairpsl_cli.solvers.problem.sides import Side
from fairpsl_cli.solvers.problem.sparse import gathered, rows_of, times

_STIRRING = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class Origin:
    """The problem's row for each `kept` row of a program's block. A weighted equality has one for each `sign`."""

    block: int
    sign: int
    kept: Mask
    rows: Ints


@dataclass(frozen=True)
class DistinctRows:
    """Rows as a `StandardForm` holds them."""

    blocks: tuple[csr_array, ...]
    constant: Floats
    kind: NDArray[np.int8]
    weight: Floats


def merge_equal_rows(sides: list[Side], kept: list[Mask], size: int) -> tuple[DistinctRows, list[Origin]]:
    """The distinct ones among each side's `kept` rows, over `size` variables, and where each kept row went."""
    counts = [int(np.count_nonzero(mask)) for mask in kept]
    kind = np.repeat(np.array([side.kind for side in sides], dtype=np.int8), counts)
    constant = np.concatenate([np.empty(0), *(side.constant[mask] for side, mask in zip(sides, kept, strict=True))])
    leader = _first_equal_row(sides, kept, size, constant, kind)
    is_leader = leader == np.arange(len(leader), dtype=np.int32)
    merged_row = (np.cumsum(is_leader, dtype=np.int32) - 1)[leader]
    weight = totals(merged_row, _weights(sides, kept), int(np.count_nonzero(is_leader)))

    blocks = []
    origins = []
    start = 0
    for side, mask, count in zip(sides, kept, counts, strict=True):
        of_side = slice(start, start + count)
        start += count
        origins.append(Origin(side.block, side.sign, mask, merged_row[of_side]))
        staying = mask.copy()
        staying[mask] = is_leader[of_side]
        if staying.any():
            blocks.append(rows_of(side.matrix, staying))
    return DistinctRows(gathered(blocks), constant[is_leader], kind[is_leader], weight), origins


def _weights(sides: list[Side], kept: list[Mask]) -> Floats:
    """The weight of each kept row."""
    return np.concatenate([np.empty(0), *(side.weights_of(mask) for side, mask in zip(sides, kept, strict=True))])


def _first_equal_row(sides: list[Side], kept: list[Mask], size: int, constant: Floats, kind: NDArray[np.int8]) -> Ints:
    """For each kept row, the first that equals it. Rows count as equal when two random projections agree."""
    # Whole numbers keep the sums exact in any order of terms.
    first_probe, second_probe = np.random.default_rng(0).integers(2**48, size=(2, size)).astype(np.float64)
    key = _projected(sides, kept, first_probe)
    check = _projected(sides, kept, second_probe)
    key += constant * 2**40 + kind
    # The table is at most half full. Multiplying stirs all of a key's bits into the high ones.
    bits = len(key).bit_length() + 1
    digest = key.view(np.uint64) * _STIRRING
    digest >>= np.uint64(64 - bits)
    leader = np.empty(len(key), dtype=np.int32)
    kernels("steps")["find_equals"](
        rows=len(key),
        digest=digest.view(np.int64),
        key=key,
        check=check,
        constant=constant,
        kind=kind,
        mask=2**bits - 1,
        table=np.full(2**bits, -1, np.int32),
        leader=leader,
    )
    return leader


def _projected(sides: list[Side], kept: list[Mask], probe: Floats) -> Floats:
    """The product of each kept row with the probe."""
    products = [times(side.matrix, probe)[mask] for side, mask in zip(sides, kept, strict=True) if mask.any()]
    return np.concatenate([np.empty(0), *products])
