"""The inner loop of the native solver, compiled by numba and cached on disk.

It all lives in this file because numba's cache notices changes only to the file that defines a function.
"""

import pickle
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils, event
from numba.extending import intrinsic

_INDICES, _VALUES = "u4[::1]", "f8[::1]"
_SPARSE = f"Tuple(({_INDICES}, {_INDICES}, {_INDICES}, {_VALUES}))"
_SIGNATURE = (
    f"void(i8, i8, f8, {_SPARSE}, {_SPARSE}, UniTuple({_VALUES}, 4), UniTuple({_INDICES}, 2), "
    f"UniTuple({_VALUES}, 5), UniTuple({_VALUES}, 4), UniTuple({_VALUES}, 4))"
)


# How many entries ahead to ask for a value from memory.
_AHEAD = 48


def _prefetch_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    address, word = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t), ir.IntType(32)
    kind = ir.FunctionType(ir.VoidType(), [address.type, word, word, word])
    builder.call(
        cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0"), [address, word(0), word(3), word(1)]
    )
    return context.get_dummy_value()


def _prefetch_typing(_: Any, array: Any, index: Any) -> Any:
    return numba.void(array, numba.uint64), _prefetch_code


# Ties are scattered, so without this hint most of a step is spent waiting for memory.
_prefetch = intrinsic(_prefetch_typing)


def _iterate(
    start: int,
    steps: int,
    balance: float,
    by_row: Any,
    by_column: Any,
    row_terms: Any,
    piece_index: Any,
    variable_terms: Any,
    primal: Any,
    dual: Any,
) -> None:
    """Reflected Halpern steps of PDHG. Each variable and each row is written by one thread and nothing is summed
    across threads, so the result does not depend on their number.
    """
    row_blocks, row_start, row_index, row_value = by_row
    column_blocks, column_start, column_index, column_value = by_column
    constant, dual_step, softness, dual_limit = row_terms
    first_piece, piece_at = piece_index
    stiffness, left, right, slope, curvature = variable_terms
    x, x_anchor, x_next, x_reflected = primal
    y, y_anchor, y_next, y_move = dual
    one, ahead, last_entry = numba.uint32(1), numba.uint64(_AHEAD), numba.uint64(max(len(row_index) - 1, 0))
    for step in range(start, start + steps):
        anchoring = 1.0 / (step + 2.0)
        last = step == start + steps - 1
        for block in numba.prange(len(column_blocks) - 1):
            for j in range(column_blocks[block], column_blocks[block + 1]):
                spring = stiffness[j] * balance
                force = -spring * x[j]
                for entry in range(column_start[j], column_start[j + one]):
                    _prefetch(y, column_index[min(entry + ahead, last_entry)])
                    force += column_value[entry] * y[column_index[entry]]
                # The minimum is rarely far from the piece that held it one step ago.
                piece = numba.uint64(piece_at[j])
                while force + slope[piece] + (curvature[piece] + spring) * right[piece] < 0 and (
                    piece + one < first_piece[j + one]
                ):
                    piece += one
                while piece > first_piece[j] and (
                    force + slope[piece - one] + (curvature[piece - one] + spring) * left[piece] > 0
                ):
                    piece -= one
                piece_at[j] = piece
                value = min(max(-(force + slope[piece]) / (curvature[piece] + spring), left[piece]), right[piece])
                reflected = 2.0 * value - x[j]
                x_reflected[j] = reflected
                x[j] = reflected + anchoring * (x_anchor[j] - reflected)
                if last:
                    x_next[j] = value
        for block in numba.prange(len(row_blocks) - 1):
            for i in range(row_blocks[block], row_blocks[block + 1]):
                residual = constant[i]
                for entry in range(row_start[i], row_start[i + one]):
                    _prefetch(x_reflected, row_index[min(entry + ahead, last_entry)])
                    residual += row_value[entry] * x_reflected[row_index[entry]]
                rate = dual_step[i] * balance
                multiplier = (y[i] + rate * residual) / (1.0 + rate * softness[i])
                # A negative limit marks an equality, whose multiplier is free.
                if dual_limit[i] >= 0:
                    multiplier = min(max(multiplier, 0.0), dual_limit[i])
                if last:
                    y_next[i] = multiplier
                    y_move[i] = multiplier - y[i]
                mirrored = 2.0 * multiplier - y[i]
                y[i] = mirrored + anchoring * (y_anchor[i] - mirrored)


class _Announcer(event.Listener):
    def __init__(self, announce: Callable[[], None]) -> None:
        self._announce = cache(announce)

    def on_start(self, _: Any) -> None:
        self._announce()

    def on_end(self, _: Any) -> None:
        pass


_dispatcher = numba.njit(parallel=True, nogil=True, error_model="numpy")(_iterate)


def load_kernel(parallel: bool, announce_compiling: Callable[[], None]) -> Callable[..., None]:
    if not _dispatcher.signatures:
        # numba caches beside this file, or else in the user's cache folder. With neither, it compiles each time.
        with suppress(RuntimeError):
            _dispatcher.enable_caching()
        with event.install_listener("numba:compile", _Announcer(announce_compiling)), suppress(OSError):
            try:
                _dispatcher.compile(_SIGNATURE)
            except (EOFError, pickle.UnpicklingError):
                # A crash or a full disk left the cache cut short. Recompiling empties it.
                _dispatcher.recompile()
                _dispatcher.compile(_SIGNATURE)
        _dispatcher.disable_compile()
    numba.set_num_threads(numba.config.NUMBA_NUM_THREADS if parallel else 1)
    kernel: Callable[..., None] = _dispatcher
    return kernel
