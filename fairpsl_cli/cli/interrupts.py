"""Ctrl-C always ends the command, even inside a solver that never returns to Python."""

import os
import shutil
import signal
import socket
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

_GRACE_SECONDS = 2.0
_SHOW_CURSOR = "\x1b[?25h\n"

# Libraries turn Ctrl-C into errors of their own, so the signal itself is remembered.
seen = threading.Event()


def _interrupt(number: int, frame: Any) -> None:
    seen.set()
    raise KeyboardInterrupt


@contextmanager
def watched(exit_code: int) -> Iterator[None]:
    """Temporary files go under one folder, so that a forced exit can still remove them."""
    scratch = None
    with suppress(OSError):
        scratch = tempfile.tempdir = tempfile.mkdtemp(prefix="fairpsl-")
    signals, wakeup = socket.socketpair()

    def clean_up() -> None:
        if scratch:
            shutil.rmtree(scratch, ignore_errors=True)

    def force_exit() -> None:
        if signals.recv(1):
            time.sleep(_GRACE_SECONDS)
            clean_up()
            if sys.stderr.isatty():
                print(end=_SHOW_CURSOR, file=sys.stderr, flush=True)
            os._exit(exit_code)

    wakeup.setblocking(False)
    signal.set_wakeup_fd(wakeup.fileno())
    signal.signal(signal.SIGINT, _interrupt)
    threading.Thread(target=force_exit, daemon=True).start()
    try:
        yield
    finally:
        signal.set_wakeup_fd(-1)
        wakeup.close()
        clean_up()
