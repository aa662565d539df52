"""When freed memory goes back to the system. It applies only to glibc."""

import ctypes
import os
from typing import Any

_LIBC: Any = ctypes.CDLL(None) if os.name == "posix" else None
_TRIM = getattr(_LIBC, "malloc_trim", None)
_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3


def return_free_memory() -> None:
    """What lies between arrays that are still in use is kept otherwise, and can be a tenth of a large run's peak."""
    if _TRIM:
        _TRIM(0)


def reuse_free_memory() -> None:
    """glibc would give each array of some megabytes back at once, and the next one would fault its pages in again."""
    if _TRIM:
        _LIBC.mallopt(_MMAP_THRESHOLD, 2**25)
        _LIBC.mallopt(_TRIM_THRESHOLD, 2**26)
