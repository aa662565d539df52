"""Giving freed memory back to the system."""

import ctypes
import os

# glibc keeps what lies between arrays that are still in use, which can be a tenth of a large run's peak.
_TRIM = getattr(ctypes.CDLL(None), "malloc_trim", None) if os.name == "posix" else None


def return_free_memory() -> None:
    if _TRIM:
        _TRIM(0)
