"""Everything that a command prints."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

import click

from fairpsl_cli.cli.parameters import Given
from fairpsl_cli.cli.starting import quick_imports
from fairpsl_cli.core.errors import Diagnostic, LimitError, OutputError
from fairpsl_cli.core.journal import Journal

if TYPE_CHECKING:
    from fairpsl_cli.api.results import Tabular
    from fairpsl_cli.render.formats.tsv import Content

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_COLOURS = {"error": "red", "warning": "yellow", "note": "cyan"}
_MOST_MESSAGES = 40


def printable(text: str) -> str:
    """Users' text cannot move the cursor or restyle the terminal."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def say(text: str, severity: str | None = None) -> None:
    text = printable(text)
    if severity and sys.stderr.isatty() and not os.environ.get("NO_COLOR"):
        label = click.style(f"{severity}:", fg=_COLOURS[severity], bold=True)
        text = re.sub(rf"(?m)^((?:\S.*?: )?){severity}:", lambda match: match[1] + label, text)
    # With nowhere to say it, the work and its exit code still stand.
    with suppress(OSError):
        print(text, file=sys.stderr, flush=True)


def restore_cursor() -> None:
    if sys.stderr.isatty():
        with suppress(OSError):
            print("\x1b[?25h", file=sys.stderr, flush=True)


class Console:
    """`--quiet` hides progress, notes and the summary. Warnings are always shown."""

    def __init__(self, quiet: bool, writes_folder: bool) -> None:
        self._quiet = quiet
        self._writes_folder = writes_folder
        self._messages = 0
        self._status: Any = None
        self.journal = Journal(on_message=self._message, on_progress=self._progress)

    def _message(self, severity: str, diagnostic: Diagnostic) -> None:
        if severity == "note" and self._quiet:
            return
        self._messages += 1
        if self._messages <= _MOST_MESSAGES:
            self.stop_progress()
            say(diagnostic.render(severity), severity)

    def _progress(self, text: str) -> None:
        if self._quiet or not sys.stderr.isatty():
            return
        from rich.console import Console as Terminal
        from rich.text import Text

        if self._status is None:
            self._status = Terminal(stderr=True).status("", refresh_per_second=6)
            self._status.start()
        self._status.update(Text(printable(text)))

    def stop_progress(self) -> None:
        if self._status is not None:
            self._status.stop()
            self._status = None

    def finish(self) -> None:
        self.stop_progress()
        if self._messages > _MOST_MESSAGES:
            say(
                f"warning: {self._messages - _MOST_MESSAGES:,} more are not shown; with --out, run.json has all",
                "warning",
            )

    def summarise(self, text: str) -> None:
        self.stop_progress()
        if text and not self._quiet:
            say(text)

    def emit(self, content: "Content") -> None:
        """Writes to standard output."""
        try:
            for piece in content:
                self.stop_progress()
                sys.stdout.buffer.write(piece)
            sys.stdout.buffer.flush()
        except BrokenPipeError:
            raise
        except OSError as error:
            raise OutputError(f"cannot write to standard output: {error.strerror}") from None

    def emit_result(self, result: "Tabular") -> None:
        """Writes a result to standard output, unless it has gone to `--out`."""
        if not self._writes_folder:
            self.emit(result._output())

    def show(self, result: "Tabular") -> None:
        self.emit_result(result)
        self.summarise(result.summary)

    def emit_text(self, text: str) -> None:
        self.emit([printable(f"{text}\n").encode("utf-8", "backslashreplace")])


@contextmanager
def running(name: str, given: Given, **further: Any) -> Iterator[tuple[Any, Console]]:
    """Runs the command of that name in `api/commands.py`, with its messages going to the terminal."""
    with quick_imports():
        from fairpsl_cli.api import commands
        from fairpsl_cli.api.calls import CommandLine, invoke

    console = Console(given.quiet, writes_folder=given.values.get("out") is not None)
    command_line = CommandLine(console.journal, given.parsed)
    try:
        yield invoke(getattr(commands, name), given.request_type, {**given.values, **further}, command_line), console
    except LimitError as error:
        if error.result:
            console.emit_result(error.result)
        raise
    finally:
        console.finish()


def run_command(name: str, given: Given) -> int:
    """Runs a command, shows its result, and returns the exit code. That is 1 if a verdict is not satisfied."""
    with running(name, given) as (result, console):
        console.show(result)
    return 0 if getattr(result, "satisfied", True) else 1
