"""What kernels are written with, and how they become object code.

A kernel is a function of pointers and numbers. It allocates nothing and cannot raise, so it needs nothing of numba's
at run time. The annotations give each pointer's type. Run as a program, this compiles the module that is named.
"""

import json
import os
import re
import sys
from collections.abc import Callable
from importlib import import_module
from types import ModuleType
from typing import Annotated, Any, get_type_hints

import llvmlite.binding as llvm
import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from fairpsl_cli.kernels import START_OF_CODE
from fairpsl_cli.kernels.processor import target_machine

I1 = Annotated[Any, "int8"]
I4 = Annotated[Any, "int32"]
I8 = Annotated[Any, "int64"]
F4 = Annotated[Any, "float32"]
F8 = Annotated[Any, "float64"]
_YIELD = "SwitchToThread" if os.name == "nt" else "sched_yield"

inlined: Callable[[Callable[..., Any]], Any] = numba.njit(inline="always", error_model="numpy")


def _pointer_to(kind: Any) -> Any:
    @intrinsic
    def at(_: Any, address: Any) -> Any:
        def code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return builder.inttoptr(arguments[0], context.get_value_type(signature.return_type))

        return numba.types.CPointer(kind)(numba.int64), code

    return at


# Each makes a pointer of an address that a table holds.
bytes_at, ints_at, floats_at = map(_pointer_to, (numba.int8, numba.int32, numba.float64))


@intrinsic
def prefetch(_: Any, pointer: Any, index: Any) -> Any:
    """Ties are scattered, so without this hint much of a pass is spent waiting for memory."""

    def code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        place, word = builder.bitcast(builder.gep(arguments[0], [arguments[1]]), cgutils.voidptr_t), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [place.type, word, word, word])
        builder.call(
            cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0"), [place, word(0), word(3), word(1)]
        )

    return numba.void(pointer, numba.int64), code


@intrinsic
def read(_: Any, counters: Any, index: Any) -> Any:
    def code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load_atomic(builder.gep(arguments[0], [arguments[1]]), "acquire", 8)

    return numba.int64(counters, numba.int64), code


@intrinsic
def advance(_: Any, counters: Any, index: Any, expected: Any) -> Any:
    """Adds 1 to a counter if it still has the expected value, and says whether it did."""

    def code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        place, old = builder.gep(arguments[0], [arguments[1]]), arguments[2]
        return builder.extract_value(builder.cmpxchg(place, old, builder.add(old, old.type(1)), "seq_cst"), 1)

    return numba.boolean(counters, numba.int64, numba.int64), code


@intrinsic
def give_way(_: Any) -> Any:
    def code(context: Any, builder: Any, *rest: Any) -> None:
        builder.call(cgutils.get_or_insert_function(builder.module, ir.FunctionType(ir.IntType(32), []), _YIELD), [])

    return numba.void(), code


def compiled(module: ModuleType, machine: Any) -> bytes:
    """A line of JSON with each of the module's `KERNELS`, its symbol and its types, and then the object code."""
    whole, header = llvm.parse_assembly(""), {}
    whole.triple = machine.triple
    for function in module.KERNELS:
        hints = list(get_type_hints(function, include_extras=True).values())[:-1]
        kinds = [getattr(hint, "__metadata__", [hint.__name__])[0] for hint in hints]
        types = (
            getattr(numba, f"{kind}64") if kind in ("int", "float") else numba.types.CPointer(getattr(numba, kind))
            for kind in kinds
        )
        # With no NaN to allow for, `min` and `max` are one instruction. The order of arithmetic stays as written.
        entry = numba.cfunc(numba.int64(*types), error_model="numpy", fastmath={"nnan", "nsz"})(function)
        whole.link_in(llvm.parse_assembly(entry.inspect_llvm()))
        header[function.__name__] = entry.native_name, kinds
    needed = {each.name for each in whole.functions if each.is_declaration and not each.name.startswith("llvm.")}
    # numba's wrapper keeps its way to report an exception, which nothing here can raise.
    for name in (
        unused := {name for name in needed if re.match("_?Py|numba_(gil_|unpickle|do_raise|runtime_build)", name)}
    ):
        whole.link_in(llvm.parse_assembly(f"define void @{name}() {{ unreachable }}"))
    assert needed - unused <= {_YIELD}, f"a kernel would need numba at run time: {needed - unused}"
    return json.dumps(header).encode() + b"\n" + bytes(machine.emit_object(whole))


if __name__ == "__main__":
    sys.stdout.buffer.write(START_OF_CODE + compiled(import_module(f"{__package__}.{sys.argv[1]}"), target_machine()))
