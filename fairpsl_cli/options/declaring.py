"""How an option is declared: as a field of a dataclass, with its default, its check and its help.

The command line is built from these declarations, and a user's values are filled into the same dataclasses.
"""

import numbers
import reprlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, fields, replace
from enum import Enum
from typing import Any, TypeVar

from fairpsl_cli.core.errors import InputError
from fairpsl_cli.options.kinds import ValueKind

Filled = TypeVar("Filled")
# The default of an option that must be given.
REQUIRED: Any = object()
_LONGEST_SHOWN = 60


class Heading(Enum):
    """The sections of `--help`, in their order."""

    MAIN = "Main options"
    COLUMNS = "More about one table"
    COMPARING = "How people are compared"
    SEARCHING = "The search"
    DECIDING = "Decisions"
    OUTPUT = "Output"
    SOLVING = "Solving"
    READING = "Reading"
    OTHER = "Other options"


@dataclass(frozen=True)
class Option:
    """One declared option. `name` is its keyword in Python, and `default` is written as a user would give it."""

    default: Any
    kind: ValueKind
    help: str = ""
    metavar: str | None = None
    heading: Heading = Heading.MAIN
    is_argument: bool = False
    # Set only where the flag is not the name with dashes.
    own_flag: str | None = None
    name: str = ""

    @property
    def flag(self) -> str:
        return self.own_flag or f"--{self.name.replace('_', '-')}"

    def tidied(self, value: Any, from_command_line: bool = False) -> Any:
        """A user's value as the library takes it. A mistake names the option as that user wrote it."""
        if value is None and self.default is None:
            return None
        try:
            return self.kind.tidy(value)
        except (TypeError, ValueError):
            message = f"{self.as_written(from_command_line)} is {_shown(value, from_command_line)}"
            raise InputError(message, remedy=f"give {self.kind.description}") from None

    def as_written(self, from_command_line: bool) -> str:
        if not from_command_line:
            return f"`{self.name}`"
        return self.name.upper() if self.is_argument else self.flag


def _shown(value: Any, from_command_line: bool) -> str:
    if isinstance(value, float):
        # Click makes a float of what was typed as 2. In Python, the `.0` may be the very mistake.
        return repr(float(value)).removesuffix(".0" if from_command_line else "")
    if isinstance(value, str | numbers.Number | None):
        return repr(value)[:_LONGEST_SHOWN]
    if isinstance(value, list | tuple) and all(isinstance(each, str | numbers.Number) for each in value):
        return " and ".join(_shown(each, True) for each in value) if from_command_line else reprlib.repr(value)
    return f"a {type(value).__name__}"


def option(
    default: Any,
    kind: ValueKind,
    help: str,
    metavar: str | None = None,
    heading: Heading = Heading.MAIN,
    flag: str | None = None,
) -> Any:
    """Declares a field of a dataclass as an option, whose flag is the field's name with dashes."""
    declared = Option(default, kind, help, metavar, heading, own_flag=flag)
    if default is REQUIRED:
        return field(metadata={"option": declared})
    return field(default=None if default is None else kind.tidy(default), metadata={"option": declared})


def argument(kind: ValueKind, default: Any = REQUIRED) -> Any:
    """Declares a field as an argument, which the command line takes by its position."""
    return field(metadata={"option": Option(default, kind, is_argument=True)})


def nested(without: Collection[str] = ()) -> Any:
    """Declares a field whose type is a further dataclass of options. Those in `without` stay at their defaults."""
    return field(metadata={"without": frozenset(without)})


def options_of(holder: type, without: Collection[str] = ()) -> dict[str, Option]:
    """The options of a dataclass and of those nested in it, by name. Two of those may share an option."""
    declared: dict[str, Option] = {}
    for each in fields(holder):
        if "option" in each.metadata:
            own = {each.name: replace(each.metadata["option"], name=each.name)}
        elif "without" in each.metadata:
            own = options_of(_type_of(each.type), each.metadata["without"])
        else:
            continue
        for name in own.keys() & declared.keys():
            if own[name] != declared[name]:
                raise TypeError(f"{holder.__name__} has two different options named {name}")
        declared |= own
    _check_names(holder, without, declared)
    return {name: each for name, each in declared.items() if name not in without}


def tidied_values(holder: type, given: Mapping[str, Any], from_command_line: bool = False) -> dict[str, Any]:
    """The checked value of each option that is given, by name."""
    declared = options_of(holder)
    _check_names(holder, given, declared)
    return {name: declared[name].tidied(value, from_command_line) for name, value in given.items()}


def filled(holder: type[Filled], values: Mapping[str, Any]) -> Filled:
    """A dataclass of options, with those nested in it, from what `tidied_values` returned."""
    own = {}
    for each in fields(holder):  # type: ignore[arg-type]
        if "option" in each.metadata and each.name in values:
            own[each.name] = values[each.name]
        elif "without" in each.metadata:
            offered = {name: value for name, value in values.items() if name not in each.metadata["without"]}
            own[each.name] = filled(_type_of(each.type), offered)
    return holder(**own)


def _type_of(annotation: Any) -> type:
    if not isinstance(annotation, type):
        raise TypeError(f"a nested field must be annotated with its dataclass, not with {annotation!r}")
    return annotation


def _check_names(holder: type, names: Collection[str], declared: Collection[str]) -> None:
    """A name that was never declared is our own mistake, and must not be passed over."""
    if strays := set(names).difference(declared):
        raise TypeError(f"{holder.__name__} declares no option {min(strays)}")
