"""The entry point: the group of commands, and the one place where outcomes become exit codes."""

import errno
import gc
import io
import os
import sys
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import click

from fairpsl_cli import __version__
from fairpsl_cli.cli import interrupts
from fairpsl_cli.cli.commands import COMMANDS
from fairpsl_cli.cli.console import say
from fairpsl_cli.cli.parameters import example
from fairpsl_cli.core.errors import FairPSLError, LimitError, OutputError
from fairpsl_cli.core.memory import reuse_free_memory
from fairpsl_cli.core.passwords import without_passwords

_INTERNAL_ERROR = 70
_INTERRUPTED = 130
_CLOSED_PIPE = 141


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def make_context(self, *arguments: Any, **options: Any) -> click.Context:
        with _output_guarded():
            return super().make_context(*arguments, **options)

    def invoke(self, ctx: click.Context) -> Any:
        with _output_guarded():
            return super().invoke(ctx)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, command, rest = super().resolve_command(ctx, args)
        if command is not None:
            _refuse_repeats(command, rest, ctx)
        return name, command, rest


def _refuse_repeats(command: click.Command, arguments: list[str], parent: click.Context) -> None:
    """Click would keep the last value of an option that is given twice, and drop the first without a word."""
    context = click.Context(command, parent, command.name, resilient_parsing=True)
    _, rest, given = command.make_parser(context).parse_args(list(arguments))
    for option in given:
        takes_one_value = isinstance(option, click.Option) and not option.multiple and not option.is_flag
        if takes_one_value and given.count(option) > 1:
            raise click.UsageError(f"{option.opts[0]} is given twice, but takes one value.", context)
    if isinstance(command, click.Group) and rest and rest[0] in command.commands:
        _refuse_repeats(command.commands[rest[0]], rest[1:], context)


@contextmanager
def _output_guarded() -> Iterator[None]:
    """Click would turn a closed pipe into exit code 1, which here is a verdict, and EOFError into an interrupt."""
    try:
        yield
    except BrokenPipeError:
        raise click.exceptions.Exit(_CLOSED_PIPE) from None
    except KeyboardInterrupt:
        raise click.exceptions.Exit(_INTERRUPTED) from None
    except EOFError as error:
        raise RuntimeError("a file ended early") from error
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EBADF):
            raise
        raise OutputError(f"cannot write: {error.strerror}") from None


@click.group(
    "fairpsl",
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    epilog=example(
        "generate paper-review --out review/", "infer review/model.psl --data review/data --fairness rd --delta 0.01"
    ),
    commands=COMMANDS,
)
@click.version_option(__version__, message="fairpsl %(version)s")
def cli() -> None:
    """Fair decisions over relational data, with Probabilistic Soft Logic.

    \b
    Exit codes: 0 done, 1 the verdict is failed or undecided,
    2 bad input, 3 infeasible, 4 stopped at a limit, 5 could not write.
    """


def _clearer(error: click.ClickException) -> click.ClickException:
    """Another command's flag is no slip of the finger, so the flags that are spelt like it would only mislead."""
    if not isinstance(error, click.NoSuchOption):
        return error
    flag = error.option_name
    owners = [str(command.name) for command in COMMANDS if any(flag in each.opts for each in command.params)]
    if not owners:
        return error
    message = f"{flag} is not an option of this command, but of {', '.join(owners)}."
    if flag == "--out":
        message += " This one writes to standard output, so add > FILE."
    return click.UsageError(message, error.ctx)


def run(arguments: Sequence[str] | None = None) -> int:
    try:
        return cli.main(arguments, "fairpsl", standalone_mode=False) or 0
    except click.ClickException as error:
        usage = io.StringIO()
        _clearer(error).show(usage)
        say(without_passwords(usage.getvalue().rstrip("\n")))
        return error.exit_code
    except click.Abort:
        return _INTERRUPTED
    except FairPSLError as error:
        say(str(error), "error")
        return error.exit_code
    except MemoryError:
        say("error: out of memory", "error")
        return LimitError.exit_code
    except Exception:
        if interrupts.exit_code():
            return _INTERRUPTED
        say(f"{traceback.format_exc()}error: this is a bug in fairpsl; please report it with the lines above", "error")
        return _INTERNAL_ERROR


def main() -> None:
    # Nothing here gains from threads in BLAS, and starting them takes time. It would also ignore a container's quota.
    for variable in ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OMP_NUM_THREADS"):
        os.environ.setdefault(variable, "1")
    # The work is in arrays. Collecting often would only scan the libraries' own objects as they are imported.
    gc.set_threshold(200_000, 50, 50)
    reuse_free_memory()
    # A thread that comes back from a query or a kernel would otherwise wait up to 5 ms for its turn at Python.
    sys.setswitchinterval(0.0002)
    # A notebook hands its own backend to the commands that it starts. Plots here need none.
    os.environ.pop("MPLBACKEND", None)
    _stand_in_for_closed_streams()
    code = _INTERRUPTED
    with interrupts.watched():
        code = run()
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            # Otherwise Python would try again, and complain, on its way out.
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    gc.freeze()
    sys.exit(interrupts.exit_code() or code)


def _stand_in_for_closed_streams() -> None:
    """Each closed stream gets one on which every use fails, so that no file that we open takes its number."""
    for name, wrong_way, mode in (
        ("stdin", os.O_WRONLY, "r"),
        ("stdout", os.O_RDONLY, "w"),
        ("stderr", os.O_RDONLY, "w"),
    ):
        if getattr(sys, name) is None:
            setattr(sys, name, os.fdopen(os.open(os.devnull, wrong_way), mode))
