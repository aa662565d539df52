"""The entry point: the group of commands, and the one place where outcomes become exit codes."""

import gc
import os
import sys
import traceback
from collections.abc import Sequence
from typing import Any

import click

from fairpsl_cli import __version__
from fairpsl_cli.cli import interrupts, model_commands, result_commands
from fairpsl_cli.cli.console import say
from fairpsl_cli.cli.shared import example
from fairpsl_cli.errors import FairPSLError, LimitError

_INTERNAL_ERROR, _INTERRUPTED, _CLOSED_PIPE = 70, 130, 141


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        # Click would turn both of these into exit code 1, which here means "outside a window".
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            return _CLOSED_PIPE
        except KeyboardInterrupt:
            return _INTERRUPTED


@click.group(
    "fairpsl",
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    epilog=example(
        "generate paper-review --out review/", "infer review/model.psl --data review/data --fairness rd --delta 0.01"
    ),
    commands=[
        *(model_commands.infer, model_commands.check, model_commands.ground, result_commands.audit),
        *(result_commands.evaluate, model_commands.sweep, model_commands.explain, result_commands.report),
        *(model_commands.learn, result_commands.discover, result_commands.generate),
    ],
)
@click.version_option(__version__, message="fairpsl %(version)s")
def cli() -> None:
    """Fair decisions over relational data, with Probabilistic Soft Logic.

    \b
    Exit codes: 0 done, 1 a measure is outside its window or undefined,
    2 bad input, 3 infeasible, 4 stopped at a limit, 5 could not write.
    """


def run(arguments: Sequence[str] | None = None) -> int:
    try:
        return cli.main(arguments, "fairpsl", standalone_mode=False) or 0
    except click.ClickException as error:
        error.show()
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
        if interrupts.seen.is_set():
            return _INTERRUPTED
        say(f"{traceback.format_exc()}error: this is a bug in fairpsl; please report it with the lines above", "error")
        return _INTERNAL_ERROR


def main() -> None:
    # Nothing here gains from threads in BLAS, and starting them takes time.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # The work is in arrays. Collecting often would only scan the libraries' own objects as they are imported.
    gc.set_threshold(200_000, 50, 50)
    with interrupts.watched(_INTERRUPTED):
        code = run()
    code = _INTERRUPTED if interrupts.seen.is_set() else code
    try:
        sys.stdout.flush()
    except OSError:
        # Otherwise Python would try again, and complain, on its way out.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    gc.freeze()
    sys.exit(code)
