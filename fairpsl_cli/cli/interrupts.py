"""Ctrl-C and SIGTERM always end the command and clean up, even inside a solver that never returns to Python."""

import os
import shutil
import signal
import socket
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from fairpsl_cli.cli.console import restore_cursor

_GRACE_SECONDS = 2.0
_SIGNALLED = 128

# Libraries turn an interrupt into errors of their own, so the signal itself is remembered.
_received: list[int] = []


def exit_code() -> int | None:
    """The shell's code for the first signal that came, if any did."""
    return _SIGNALLED + _received[0] if _received else None


def _interrupt(number: int, frame: Any) -> None:
    _received.append(number)
    raise KeyboardInterrupt


@contextmanager
def watched() -> Iterator[None]:
    """Temporary files go under one folder, so that a forced exit can still remove them."""
    scratch = None
    with suppress(OSError):
        scratch = tempfile.tempdir = tempfile.mkdtemp(prefix="fairpsl-")
    signals, wakeup = socket.socketpair()

    def clean_up() -> None:
        if scratch:
            shutil.rmtree(scratch, ignore_errors=True)

    def force_exit() -> None:
        if number := signals.recv(1):
            time.sleep(_GRACE_SECONDS)
            clean_up()
            restore_cursor()
            os._exit(_SIGNALLED + number[0])

    wakeup.setblocking(False)
    signal.set_wakeup_fd(wakeup.fileno())
    signal.signal(signal.SIGINT, _interrupt)
    for name in ("SIGTERM", "SIGHUP"):
        # Under nohup, a hang-up is to be ignored.
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) != signal.SIG_IGN:
            signal.signal(getattr(signal, name), _interrupt)
    threading.Thread(target=force_exit, daemon=True).start()
    try:
        yield
    except KeyboardInterrupt:
        pass
    finally:
        signal.set_wakeup_fd(-1)
        wakeup.close()
        clean_up()
