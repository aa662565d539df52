"""The processor that kernels are compiled for."""

from typing import Any

import llvmlite.binding as llvm


def describe_processor() -> tuple[str, str, str]:
    """LLVM's names for the platform, the processor and its features."""
    try:
        features = llvm.get_host_cpu_features().flatten()
    except RuntimeError:
        features = ""
    return llvm.get_process_triple(), llvm.get_host_cpu_name(), features


def target_machine() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    platform, name, features = describe_processor()
    return llvm.Target.from_triple(platform).create_target_machine(name, features, opt=3, jit=True)
