"""Work on all cores. It gains only in calls that release the GIL: kernels, DuckDB and most of NumPy."""

import math
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import TypeVar

from fairpsl_cli.core.quota import cpu_quota

Job = TypeVar("Job")
Made = TypeVar("Made")
Other = TypeVar("Other")

# pandas swaps the process's warning filters for a moment in many calls. Two threads that do so at once can leave
# the swapped ones in place, so ours take turns.
PANDAS_TURN = threading.RLock()

_JOBS_PER_THREAD = 8

_quota = cache(cpu_quota)


def thread_count() -> int:
    """The cores that we may use, within a container's quota. NUMBA_NUM_THREADS sets it, as for numba's own kernels."""
    wanted = os.environ.get("NUMBA_NUM_THREADS", "")
    if wanted.isdecimal():
        return max(int(wanted), 1)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return math.ceil(min(cores, _quota()))


def in_a_new_thread(work: Callable[[], Made], seconds: float = math.inf) -> Made:
    """Does the work where it neither meets nor leaves any of the caller's thread-local state.

    HiGHS keeps a scheduler for each thread that calls it, and refuses a later solve with another number of threads.
    After so many `seconds` this raises `TimeoutError`, and leaves the work to end by itself.
    """
    outcome: Future[Made] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return outcome.result(min(seconds, threading.TIMEOUT_MAX))


def in_order(work: Callable[[Job], Made], jobs: Sequence[Job], parallel: bool = True) -> Iterator[Made]:
    """Yields each job's result in order. A few run at a time on all cores, so a reader who stops wastes little."""
    threads = min(thread_count(), len(jobs)) if parallel else 1
    if threads <= 1:
        yield from map(work, jobs)
        return
    with ThreadPoolExecutor(threads) as pool:
        at_a_time = _JOBS_PER_THREAD * threads
        for start in range(0, len(jobs), at_a_time):
            yield from pool.map(work, jobs[start : start + at_a_time])


def at_once(first: Callable[[], Made], second: Callable[[], Other], parallel: bool = True) -> tuple[Made, Other]:
    """Does two different jobs side by side. If both raise, the error is that of the first."""
    if not parallel or thread_count() == 1:
        return first(), second()
    with ThreadPoolExecutor(1) as pool:
        of_second = pool.submit(second)
        return first(), of_second.result()
