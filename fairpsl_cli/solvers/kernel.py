"""The inner loop of the native solver, compiled by numba and cached on disk.

It all lives in this file because numba's cache notices changes only to the file that defines a function.
"""

import os
import pickle
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, event
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import intrinsic

_INDICES, _VALUES = "u4[::1]", "f8[::1]"
_SPARSE = f"Tuple(({_INDICES}, {_INDICES}, {_INDICES}, {_VALUES}))"
_SIGNATURE = (
    f"void(i8[::1], i8, i8, f8, {_SPARSE}, {_SPARSE}, UniTuple({_VALUES}, 4), UniTuple({_INDICES}, 2), "
    f"UniTuple({_VALUES}, 5), UniTuple({_VALUES}, 4), UniTuple({_VALUES}, 4))"
)
# How many entries ahead to ask for a value from memory.
_AHEAD = 48
# Two counters of blocks that all threads share, each on a cache line of its own.
_CLAIMED, _FINISHED, _COUNTERS = 0, 16, 32
_SPINS_BEFORE_YIELDING = 2_000
_YIELD = "SwitchToThread" if os.name == "nt" else "sched_yield"


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.gep(context.make_array(signature.args[0])(context, builder, arguments[0]).data, [arguments[1]])


@intrinsic
def _prefetch(_: Any, array: Any, index: Any) -> Any:
    """Ties are scattered, so without this hint most of a step is spent waiting for memory."""

    def code(context: Any, builder: Any, *rest: Any) -> None:
        address, word = builder.bitcast(_address(context, builder, *rest), cgutils.voidptr_t), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [address.type, word, word, word])
        hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(hint, [address, word(0), word(3), word(1)])

    return numba.void(array, numba.uint64), code


@intrinsic
def _read(_: Any, array: Any, index: Any) -> Any:
    def code(context: Any, builder: Any, *rest: Any) -> Any:
        return builder.load_atomic(_address(context, builder, *rest), "acquire", 8)

    return numba.int64(array, numba.int64), code


@intrinsic
def _advance(_: Any, array: Any, index: Any, expected: Any) -> Any:
    """Adds 1 to a counter if it still has the expected value, and says whether it did."""

    def code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address, old = _address(context, builder, signature, arguments), arguments[2]
        return builder.extract_value(builder.cmpxchg(address, old, builder.add(old, old.type(1)), "seq_cst"), 1)

    return numba.boolean(array, numba.int64, numba.int64), code


@intrinsic
def _give_way(_: Any) -> Any:
    def code(context: Any, builder: Any, *rest: Any) -> None:
        builder.call(cgutils.get_or_insert_function(builder.module, ir.FunctionType(ir.IntType(32), []), _YIELD), [])

    return numba.void(), code


def _iterate(
    counters: Any,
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
    """Reflected Halpern steps of PDHG, by any number of threads at once.

    A step is the blocks of columns and then those of rows. Each thread claims the next block once all that it
    depends on are finished. Nothing is summed across blocks, so the result does not depend on who does which.
    """
    row_blocks, row_start, row_index, row_value = by_row
    column_blocks, column_start, column_index, column_value = by_column
    constant, dual_step, softness, dual_limit = row_terms
    first_piece, piece_at = piece_index
    stiffness, left, right, slope, curvature = variable_terms
    x, x_anchor, x_next, x_reflected = primal
    y, y_anchor, y_next, y_move = dual
    one, ahead, last_entry = numba.uint32(1), numba.uint64(_AHEAD), numba.uint64(max(len(row_index) - 1, 0))
    of_columns, spins = len(column_blocks) - 1, 0
    of_step = of_columns + len(row_blocks) - 1
    while _read(counters, _FINISHED) < steps * of_step:
        claimed = _read(counters, _CLAIMED)
        step, block = divmod(claimed, of_step)
        ready = _read(counters, _FINISHED) >= step * of_step + (of_columns if block >= of_columns else 0)
        if not (step < steps and ready and _advance(counters, _CLAIMED, claimed)):
            spins += 1
            if spins > _SPINS_BEFORE_YIELDING:
                _give_way()
            continue
        anchoring, last, spins = 1.0 / (start + step + 2.0), step == steps - 1, 0
        if block < of_columns:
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
        else:
            block -= of_columns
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
        while not _advance(counters, _FINISHED, _read(counters, _FINISHED)):
            pass


class _Announcer(event.Listener):
    def __init__(self, announce: Callable[[], None]) -> None:
        self._announce = cache(announce)

    def on_start(self, _: Any) -> None:
        self._announce()

    def on_end(self, _: Any) -> None:
        pass


_dispatcher = numba.njit(nogil=True, error_model="numpy")(_iterate)


def load_kernel(parallel: bool, announce_compiling: Callable[[], None]) -> Callable[..., None]:
    """The threads are our own, and last for one call: numba's pools do not survive a fork, or a second caller."""
    with global_compiler_lock:
        if not _dispatcher.signatures:
            _compile(announce_compiling)

    def run(*arguments: Any) -> None:
        shared = (np.zeros(_COUNTERS, dtype=np.int64), *arguments)
        helpers = [
            threading.Thread(target=_dispatcher, args=shared)
            for _ in range(parallel * (numba.config.NUMBA_NUM_THREADS - 1))
        ]
        for helper in helpers:
            helper.start()
        _dispatcher(*shared)

    return run


def _compile(announce: Callable[[], None]) -> None:
    # numba caches beside this file, or else in the user's cache folder. With neither, it compiles each time.
    with suppress(RuntimeError):
        _dispatcher.enable_caching()
    with event.install_listener("numba:compile", _Announcer(announce)), suppress(OSError):
        try:
            _dispatcher.compile(_SIGNATURE)
        except (EOFError, pickle.UnpicklingError):
            # A crash or a full disk left the cache cut short. Recompiling empties it.
            _dispatcher.recompile()
            _dispatcher.compile(_SIGNATURE)
    _dispatcher.disable_compile()
