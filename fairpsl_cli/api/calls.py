"""One call of a command, from Python or from the command line: checking its options, and noting how it was made."""

import inspect
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

from fairpsl_cli.api.idle import idle_options
from fairpsl_cli.api.requests import Request
from fairpsl_cli.api.results import LoadedModel, Tabular
from fairpsl_cli.core.errors import FairPSLError, InputError, did_you_mean
from fairpsl_cli.core.journal import Journal
from fairpsl_cli.options.declaring import Option, filled, options_of, tidied_values
from fairpsl_cli.options.inputs import Rules
from fairpsl_cli.render.formats.folder import check_writable
from fairpsl_cli.render.record import Circumstances
from fairpsl_cli.sources.base.frames import is_frame

Parameters = ParamSpec("Parameters")
Returned = TypeVar("Returned")
Requested = TypeVar("Requested", bound=Request)


@dataclass(frozen=True)
class CommandLine:
    """What a call from the command line brings: a journal that prints, and the options as they were parsed."""

    journal: Journal
    parsed: Mapping[str, Any]


@dataclass(frozen=True)
class Call:
    """How a command was called. The dicts are only ever shown: a command reads its options from its request."""

    journal: Journal
    from_command_line: bool
    # The options as `run.json` is to give them.
    recorded: Mapping[str, Any]
    # The options that differ from their defaults, for suggesting a command.
    typed: Mapping[str, Any]

    @property
    def circumstances(self) -> Circumstances:
        return Circumstances.of(self.recorded, self.journal, _library_of(list(self.recorded.values())))


def invoke(
    command: Callable[[Requested, Call], Returned],
    request_type: type[Requested],
    given: Mapping[str, Any],
    command_line: CommandLine | None = None,
) -> Returned:
    """Checks the given options, fills them into the command's request, and runs the command."""
    from_command_line = command_line is not None
    values = tidied_values(request_type, given, from_command_line)
    request = filled(request_type, values)
    if request.folder:
        check_writable(request.folder)
    journal = command_line.journal if command_line else Journal()
    journal.time_limit = request.time_limit
    recorded = command_line.parsed if command_line else values
    declared = options_of(request_type)
    typed = _typed(declared, values)
    for name, reason in idle_options(request):
        if name in typed:
            journal.warn(f"{declared[name].as_written(from_command_line)} does nothing here, as {reason}")
    try:
        return command(request, Call(journal, from_command_line, recorded, typed))
    except FairPSLError as error:
        if not from_command_line:
            note_keywords(error, declared.values())
        raise


def note_keywords(error: FairPSLError, options: Iterable[Option]) -> None:
    """The library's messages name options by their flags. This tells a Python caller the keyword of each."""
    flags = set(re.findall(r"--[a-z][a-z0-9-]*", str(error)))
    named = [option for option in options if option.flag in flags]
    if named:
        error.add_note(f"In Python, {', '.join(f'{option.flag} is `{option.name}=`' for option in named)}.")


def _typed(declared: Mapping[str, Option], values: Mapping[str, Any]) -> dict[str, Any]:
    """The options that are not at their defaults, and that could be typed on a command line."""
    typed = {}
    for name, option in declared.items():
        value = values.get(name)
        can_be_typed = isinstance(value, str | int | float | tuple | Path) and not option.is_argument
        if can_be_typed and value != () and str(value) != str(option.default):
            typed[name] = value
    return typed


def _library_of(given: Any) -> str | None:
    """The library of the first frame in an argument, or in a list or a dict of them."""
    if isinstance(given, Tabular):
        return given._given.library
    if isinstance(given, LoadedModel):
        return _library_of(given._loader.inputs.data)
    if isinstance(given, Mapping):
        return _library_of(list(given.values()))
    if isinstance(given, list | tuple):
        libraries = map(_library_of, given)
        return next((library for library in libraries if library), None)
    if isinstance(given, Rules) or not is_frame(given):
        return None
    return type(given).__module__.partition(".")[0]


def public(function: Callable[Parameters, Returned]) -> Callable[Parameters, Returned]:
    """Makes a call that does not fit a function's signature an `InputError`, with a remedy."""
    signature = inspect.signature(function)
    takes = f"it takes: {', '.join(signature.parameters)}"

    @wraps(function)
    def checked(*arguments: Parameters.args, **keywords: Parameters.kwargs) -> Returned:
        for name in keywords.keys() - signature.parameters.keys():
            remedy = did_you_mean(name, signature.parameters, takes)
            raise InputError(f"{function.__name__} has no argument {name!r}", remedy=remedy)
        try:
            signature.bind(*arguments, **keywords)
        except TypeError as error:
            raise InputError(f"{function.__name__}: {error}", remedy=takes) from None
        return function(*arguments, **keywords)

    return checked
