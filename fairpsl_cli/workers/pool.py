"""The Dask side: a `Holder` on each worker, calls to all of them at once, and what to do when one is lost."""

import asyncio
import gc
import importlib.metadata
import math
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from fairpsl_cli import __version__
from fairpsl_cli.core.errors import InputError, LimitError, missing_extra
from fairpsl_cli.core.journal import Journal
from fairpsl_cli.solvers.problem.form import RowsLost
from fairpsl_cli.workers.calls import to_holder
from fairpsl_cli.workers.holder import Call, Holder, Reply, Result

_CONNECTING_SECONDS = 5.0
_WAITING_FOR_A_WORKER_SECONDS = 5.0
_STARTING_SECONDS = 60.0
_POLLING_SECONDS = 0.2
# A worker that hangs looks like one with a long job, so the user is told which one is awaited.
_SECONDS_BEFORE_A_NOTE = 10
_NUDGING_SECONDS = 0.5
# A share that kills a worker for the third time is too large for any.
_MOST_LOSSES = 2
# The scheduler may list a lost worker for a moment. After that, one at its address is a new one.
_MOURNING_SECONDS = 3.0
_MORE_MEMORY = "add workers, or raise their --memory-limit"


class _Lost(Exception):
    """A worker is gone, and its share has not been held again yet."""


@dataclass(frozen=True)
class _Seat:
    """Where a share is held, by an actor that lives as long as its `future`."""

    address: str
    future: Any


@contextmanager
def connected(scheduler: Any, journal: Journal) -> Iterator["Workers"]:
    """The workers of a scheduler, which is given by its address or by a Client.

    The connection is a client of our own, so that closing it frees the workers.
    """
    try:
        from distributed import Client
    except ImportError:
        raise missing_extra("cluster", "--scheduler") from None

    is_client = not isinstance(scheduler, str)
    address = scheduler.scheduler.address if is_client and scheduler.scheduler else scheduler
    if not isinstance(address, str):
        raise InputError("this Client is closed", remedy="give one that is running, or the scheduler's address")
    try:
        client = Client(
            address,
            security=scheduler.security if is_client else None,
            timeout=_CONNECTING_SECONDS,
            set_as_default=False,
            direct_to_workers=True,
        )
    except (OSError, ValueError, RuntimeError, TypeError) as error:
        remedy = "check the address, such as tcp://127.0.0.1:8786, and that `dask scheduler` runs there"
        reason = "" if isinstance(error, OSError) else f": {error}"
        raise InputError(f"cannot reach a Dask scheduler at {address}{reason}", remedy=remedy) from None
    try:
        with _kept_awake(client):
            yield Workers(client, address, journal)
    finally:
        with suppress(OSError):
            client.close(timeout=_CONNECTING_SECONDS)


@contextmanager
def _kept_awake(client: Any) -> Iterator[None]:
    """Sends the scheduler an empty task now and then. It sees none of our calls, and would take itself for idle."""
    done = threading.Event()

    def nudge() -> None:
        # A lost scheduler is reported by the next call.
        while not done.wait(_NUDGING_SECONDS) and client.status == "running":
            with suppress(OSError):
                client.submit(int, pure=False)

    thread = threading.Thread(target=nudge, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


class Workers:
    """The ground rules are held in shares, one for each worker that is present at the start.

    A share is known by its number. If its worker is lost, it moves to another.
    """

    def __init__(self, client: Any, address: str, journal: Journal) -> None:
        self._client = client
        self._address = address
        self._journal = journal
        # What it takes to rebuild a share: for each lasting call so far, a function from a share to its call.
        self._history: list[Callable[[int], Call[Any]]] = []
        self._losses_of_share: Counter[int] = Counter()
        # The time until which the address of each lost worker is not to be used.
        self._shunned_until: dict[str, float] = {}
        present = self._present()
        if not present:
            remedy = f"start some with: dask worker {address} --nworkers 4"
            raise InputError(f"the cluster at {address} has no workers", remedy=remedy)
        self._check_versions(list(present))
        try:
            self._seats = [self._seated(worker, threads) for worker, threads in present.items()]
        except _Lost:
            raise LimitError("a worker was lost as the run began", remedy="run the command again") from None

    @property
    def count(self) -> int:
        return len(self._seats)

    def _present(self) -> dict[str, int]:
        """The number of threads of each worker, by its address. If there is no worker, this waits a little for one."""
        deadline = time.monotonic() + _WAITING_FOR_A_WORKER_SECONDS
        while True:
            with self._needing_scheduler():
                listed = sorted(self._client.nthreads().items())
            now = time.monotonic()
            present = {address: threads for address, threads in listed if self._shunned_until.get(address, 0) < now}
            if present or now > deadline:
                return present
            time.sleep(_POLLING_SECONDS)

    @contextmanager
    def _needing_scheduler(self) -> Iterator[None]:
        """Reports the loss of the scheduler, before the block or during it."""
        try:
            if self._client.status != "running":
                raise ConnectionError
            yield
        except OSError:
            remedy = "start it, and run the command again"
            raise LimitError(f"the scheduler at {self._address} was lost", remedy=remedy) from None

    def _check_versions(self, addresses: list[str]) -> None:
        # This function is Python's own, so it runs even where fairpsl is missing.
        with self._needing_scheduler():
            versions = self._client.run(importlib.metadata.version, "fairpsl", workers=addresses, on_error="return")
        for address, version in sorted(versions.items()):
            if version != __version__ and not isinstance(version, OSError):
                has = f"fairpsl {version}" if isinstance(version, str) else "no fairpsl"
                remedy = "install the same version on the scheduler and on every worker, and start them again"
                raise InputError(f"the worker at {address} has {has}, and this is {__version__}", remedy=remedy)

    def _seated(self, address: str, threads: int) -> _Seat:
        """Starts an empty `Holder` on a worker, and checks that the driver can reach it."""
        future = self._client.submit(Holder, threads, actor=True, workers=[address], pure=False)
        deadline = time.monotonic() + _STARTING_SECONDS
        while not future.done():
            self._journal.time_left()
            if address not in self._present():
                raise _Lost
            if time.monotonic() > deadline:
                message = f"the worker at {address} takes no work: it is busy, or paused for lack of memory"
                raise LimitError(message, remedy="wait for its other tasks, or raise its --memory-limit")
            time.sleep(_POLLING_SECONDS / 10)
        if future.status != "finished":
            raise InputError(f"the cluster cannot load fairpsl: {future.exception()}", remedy="install it everywhere")
        seat = _Seat(address, future)
        try:
            self._awaited(seat, self._sent(seat, to_holder(Holder.greet)))
        except _Lost:
            if future.status == "finished" and address in self._present():
                remedy = "run the command where it can connect to the workers, and not only to the scheduler"
                raise InputError(f"cannot reach the worker at {address}", remedy=remedy) from None
            raise
        return seat

    def prepare(self, call_for: Callable[[int], Call[Result]]) -> list[Result]:
        """Makes a call whose effect lasts, and that is made again to whoever takes over a lost share.

        `call_for` gives the call for a share's number.
        """
        while True:
            with suppress(RowsLost):
                results = self.ask(map(call_for, range(self.count)))
                self._history.append(call_for)
                return results

    def ask_all(self, call: Call[Result]) -> list[Result]:
        """Makes the same call to every share."""
        return self.ask([call] * self.count)

    def ask(self, calls: Iterable[Call[Result]]) -> list[Result]:
        """Makes one call to each share, all at once, and returns their results in order.

        If a worker was lost, this raises `RowsLost` once all the shares are held again.
        """
        # Dask's messages end in reference cycles, which would keep each step's arrays until a collection came.
        gc.collect(1)
        pending = [self._sent(seat, call) for seat, call in zip(self._seats, calls, strict=True)]
        results = []
        lost = []
        for share, sent in enumerate(pending):
            try:
                results.append(self._awaited(self._seats[share], sent))
            except _Lost:
                lost.append(share)
                self._shun(self._seats[share].address)
        for share in lost:
            self._replace(share)
        if lost:
            raise RowsLost
        return results

    def _shun(self, address: str) -> None:
        self._shunned_until[address] = time.monotonic() + _MOURNING_SECONDS

    def _sent(self, seat: _Seat, call: Call[Any]) -> Future[Any]:
        """Sends a call as Dask's `Actor` would. That class is not used, as it hangs if a message cannot be read."""
        from distributed.protocol import to_serialize

        async def send() -> Any:
            worker = self._client.rpc(seat.address)
            return await worker.actor_execute(
                function=Holder.answer.__name__, actor=seat.future.key, args=[to_serialize(call)], kwargs={}
            )

        return asyncio.run_coroutine_threadsafe(send(), self._client.loop.asyncio_loop)

    def _awaited(self, seat: _Seat, sent: Future[Any]) -> Any:
        """Waits for a call's result, or raises its error. Raises `_Lost` if the worker is gone."""
        overdue = time.monotonic() + _SECONDS_BEFORE_A_NOTE
        while not wait([sent], _POLLING_SECONDS).done:
            if time.monotonic() > overdue:
                overdue = math.inf
                remedy = "if it hangs, kill it, and another will take its share"
                self._journal.note(f"still waiting for the worker at {seat.address}", remedy=remedy)
            self._journal.time_left()
            with self._needing_scheduler():
                if seat.future.status != "finished":
                    sent.cancel()
                    raise _Lost
        failure = sent.exception()
        if isinstance(failure, OSError) or seat.future.status != "finished":
            raise _Lost
        reply: Reply | None = None if failure else sent.result().get("result")
        if isinstance(reply.error if reply else failure, MemoryError):
            raise LimitError(f"the worker at {seat.address} is out of memory", remedy=_MORE_MEMORY)
        if reply is None:
            remedy = "give it more memory, and the same versions of Python, NumPy and SciPy as here"
            raise LimitError(f"the worker at {seat.address} could not take a message: {failure!r}", remedy=remedy)
        if reply.error:
            # If the worker ran out of time, the driver's own message about that comes first.
            self._journal.time_left()
            raise reply.error
        return reply.result

    def _replace(self, share: int) -> None:
        """Moves a lost share to the worker that has the fewest, and rebuilds it there."""
        while True:
            lost = self._seats[share].address
            self._shun(lost)
            self._losses_of_share[share] += 1
            if self._losses_of_share[share] > _MOST_LOSSES:
                message = f"{_MOST_LOSSES + 1} workers in turn were lost with the same share of the ground rules"
                raise LimitError(f"{message}; most likely they ran out of memory", remedy=_MORE_MEMORY)
            present = self._present()
            if not present:
                raise LimitError("every worker was lost; they may have run out of memory", remedy=_MORE_MEMORY)
            self._journal.warn(f"the worker at {lost} was lost, so its share is grounded again")
            shares_at = Counter(seat.address for seat in self._seats)
            address = min(present, key=lambda worker: shares_at[worker])
            with suppress(_Lost):
                self._check_versions([address])
                seat = self._seated(address, present[address])
                self._seats[share] = seat
                for call_for in self._history:
                    self._awaited(seat, self._sent(seat, call_for(share)))
                return
