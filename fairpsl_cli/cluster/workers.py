"""The Dask side: a `Holder` on each worker, calls to all of them at once, and what to do when one is lost."""

import gc
import importlib.metadata
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from fairpsl_cli import __version__
from fairpsl_cli.cluster.holder import Holder, Message
from fairpsl_cli.core.errors import InputError, LimitError, missing_extra
from fairpsl_cli.core.journal import Journal
from fairpsl_cli.solvers.remote import RowsLost

Arguments = Callable[[int], tuple[Any, ...]]
_CONNECTING_SECONDS, _STARTING_SECONDS, _POLLING_SECONDS = 5.0, 60.0, 0.2
# A share that kills a worker for the third time is too large for any.
_MOST_LOSSES = 2
_MORE_MEMORY = "add workers, or raise their --memory-limit"


class _Lost(Exception):
    pass


@dataclass(frozen=True)
class _Seat:
    """Where a share is held. Its actor lives as long as the `future`."""

    address: str
    future: Any
    actor: Any


@contextmanager
def connected(scheduler: Any, journal: Journal) -> Iterator["Workers"]:
    """`scheduler` is an address or a Client. We use a client of our own, so that closing it frees the workers."""
    try:
        from distributed import Client
    except ImportError:
        raise missing_extra("cluster", "--scheduler") from None

    given = not isinstance(scheduler, str)
    address = scheduler.scheduler.address if given and scheduler.scheduler else scheduler
    if not isinstance(address, str):
        raise InputError("this Client is closed", remedy="give one that is running, or the scheduler's address")
    try:
        client = Client(
            address,
            security=scheduler.security if given else None,
            timeout=_CONNECTING_SECONDS,
            set_as_default=False,
            direct_to_workers=True,
        )
    except (OSError, ValueError, RuntimeError, TypeError) as error:
        remedy = "check the address, such as tcp://127.0.0.1:8786, and that `dask scheduler` runs there"
        reason = "" if isinstance(error, OSError) else f": {error}"
        raise InputError(f"cannot reach a Dask scheduler at {address}{reason}", remedy=remedy) from None
    try:
        yield Workers(client, address, journal)
    finally:
        with suppress(OSError):
            client.close(timeout=_CONNECTING_SECONDS)


class Workers:
    """There is one share for each worker that the cluster has at the start."""

    def __init__(self, client: Any, address: str, journal: Journal) -> None:
        self._client, self._address, self._journal = client, address, journal
        self._history, self._losses, self._gone = list[tuple[str, Arguments]](), Counter[int](), set[str]()
        if not (present := self._present()):
            remedy = f"start some with: dask worker {address} --nworkers 4"
            raise InputError(f"the cluster at {address} has no workers", remedy=remedy)
        self._check_versions(list(present))
        try:
            self._seats = [self._seated(*each) for each in present.items()]
        except _Lost:
            raise LimitError("a worker was lost as the run began", remedy="run the command again") from None

    @property
    def count(self) -> int:
        return len(self._seats)

    def _present(self) -> dict[str, int]:
        """Each worker's threads. If there is no worker, it waits a little for one."""
        deadline = time.monotonic() + _CONNECTING_SECONDS
        while True:
            self._check_scheduler()
            found = {
                name: threads for name, threads in sorted(self._client.nthreads().items()) if name not in self._gone
            }
            if found or time.monotonic() > deadline:
                return found
            time.sleep(_POLLING_SECONDS)

    def _check_scheduler(self) -> None:
        if self._client.status != "running":
            raise LimitError(f"the scheduler at {self._address} was lost", remedy="start it, and run the command again")

    def _check_versions(self, addresses: list[str]) -> None:
        # This function is Python's own, so it runs even where fairpsl is missing.
        versions = self._client.run(importlib.metadata.version, "fairpsl", workers=addresses, on_error="return")
        for address, version in sorted(versions.items()):
            if version != __version__ and not isinstance(version, OSError):
                has = f"fairpsl {version}" if isinstance(version, str) else "no fairpsl"
                remedy = "install the same version on the scheduler and on every worker, and start them again"
                raise InputError(f"the worker at {address} has {has}, and this is {__version__}", remedy=remedy)

    def _seated(self, address: str, threads: int) -> _Seat:
        from distributed import Actor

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
        with self._client.as_current():
            return _Seat(address, future, Actor(Holder, address, future.key))

    def prepare(self, method: str, arguments: Arguments) -> list[Any]:
        """Asks for something that lasts, and that is asked again of whoever takes over a lost share."""
        while True:
            with suppress(RowsLost):
                found = self.ask(method, arguments)
                self._history.append((method, arguments))
                return found

    def ask(self, method: str, arguments: Arguments) -> list[Any]:
        """Every share's answer, in order. Raises `RowsLost`, once they are all held again, if a worker was lost."""
        # Dask's messages end in reference cycles, which would keep each step's arrays until a collection came.
        gc.collect(1)
        pending, found, lost = [self._sent(share, method, arguments) for share in range(self.count)], [], []
        for share, reply in enumerate(pending):
            try:
                found.append(self._awaited(share, reply))
            except _Lost:
                lost.append(share)
        self._gone.update(self._seats[share].address for share in lost)
        for share in lost:
            self._replace(share)
        if lost:
            raise RowsLost
        return found

    def _sent(self, share: int, method: str, arguments: Arguments) -> Any:
        call = Message(method, arguments(share))
        with suppress(RuntimeError):
            return self._seats[share].actor.answer(call)
        return None

    def _awaited(self, share: int, reply: Any) -> Any:
        seat = self._seats[share]
        while reply is not None and seat.future.status == "finished":
            try:
                message = reply.result(_POLLING_SECONDS)
            except TimeoutError:
                self._journal.time_left()
                self._check_scheduler()
                continue
            except OSError:
                break
            if isinstance(message.error, MemoryError):
                raise LimitError(f"the worker at {seat.address} is out of memory", remedy=_MORE_MEMORY)
            if message.error:
                self._journal.time_left()
                raise message.error
            return message.content
        raise _Lost

    def _replace(self, share: int) -> None:
        while True:
            lost = self._seats[share].address
            self._gone.add(lost)
            self._losses[share] += 1
            if self._losses[share] > _MOST_LOSSES:
                message = f"{_MOST_LOSSES + 1} workers in turn were lost with the same share of the ground rules"
                raise LimitError(f"{message}; most likely they ran out of memory", remedy=_MORE_MEMORY)
            if not (present := self._present()):
                raise LimitError("every worker was lost; they may have run out of memory", remedy=_MORE_MEMORY)
            self._journal.warn(f"the worker at {lost} was lost, so its share is grounded again")
            address = min(present, key=lambda name: sum(seat.address == name for seat in self._seats))
            with suppress(_Lost):
                self._check_versions([address])
                self._seats[share] = self._seated(address, present[address])
                for method, arguments in self._history:
                    self._awaited(share, self._sent(share, method, arguments))
                return
