"""Work on all cores. It gains only in calls that release the GIL: kernels, DuckDB and most of NumPy."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Job = TypeVar("Job")
Made = TypeVar("Made")


def thread_count() -> int:
    """NUMBA_NUM_THREADS sets it, as it does for numba's own kernels."""
    available = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    wanted = os.environ.get("NUMBA_NUM_THREADS", "")
    return max(int(wanted), 1) if wanted.isdecimal() else available


def in_order(work: Callable[[Job], Made], jobs: Sequence[Job], parallel: bool = True) -> Iterator[Made]:
    """Does the jobs on all cores, a few at a time, so that a reader who stops early wastes little."""
    threads = min(thread_count(), len(jobs)) if parallel else 1
    if threads <= 1:
        yield from map(work, jobs)
        return
    with ThreadPoolExecutor(threads) as pool:
        for start in range(0, len(jobs), 8 * threads):
            yield from pool.map(work, jobs[start : start + 8 * threads])
