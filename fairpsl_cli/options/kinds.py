"""The kinds of value that options take, each with its check."""

import math
import numbers
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from decimal import Decimal
from pathlib import Path
from typing import Any

from fairpsl_cli.core.typed_numbers import typed_number

MEDIAN = "median"
# Returns a value as the library takes it, or raises `TypeError` or `ValueError`.
Tidy = Callable[[Any], Any]


@dataclass(frozen=True)
class ValueKind:
    """A kind of value. `description` ends the hint "give ...", which a user gets when `tidy` refuses their value."""

    description: str
    tidy: Tidy
    # Turns the text on a command line into what a Python caller would pass. `bool` makes the option a flag.
    from_text: Callable[[str], Any] = str
    repeatable: bool = False
    choices: tuple[str, ...] = ()

    def where(self, holds: Callable[[Any], bool], description: str) -> "ValueKind":
        """The narrower kind of the values for which a condition holds."""

        def tidy(value: Any) -> Any:
            tidied = self.tidy(value)
            if not holds(tidied):
                raise ValueError
            return tidied

        return replace(self, description=description, tidy=tidy)


def of_type(*types: type, then: Tidy = lambda value: value) -> Tidy:
    """Accepts values of these types, and converts them with `then`. True and False are never taken for numbers."""

    def tidy(value: Any) -> Any:
        if isinstance(value, bool) or not isinstance(value, types):
            raise TypeError
        return then(value)

    return tidy


def first_of(*ways: Tidy) -> Tidy:
    """Tidies a value in the first of these ways that accepts its type."""

    def tidy(value: Any) -> Any:
        for way in ways:
            with suppress(TypeError):
                return way(value)
        raise TypeError

    return tidy


as_path = of_type(str, os.PathLike, then=Path)
as_text = of_type(str)
as_number = of_type(numbers.Real, Decimal, then=float)
as_integer = of_type(numbers.Integral, then=int)


def _as_flag(value: Any) -> bool:
    if isinstance(value, int | None):
        return bool(value)
    import numpy as np

    if not isinstance(value, np.bool_):
        raise TypeError
    return bool(value)


def _as_texts(value: Any) -> tuple[str, ...]:
    if isinstance(value, str):
        return (value,)
    return tuple(map(as_text, value))


def _as_named_tables(value: Any) -> tuple[tuple[str, Any], ...]:
    """Pairs of a name and a path or a frame, from a dict or from texts such as `people=new.csv`."""
    if isinstance(value, Mapping):
        pairs = list(value.items())
    else:
        pairs = [(name.strip(), path) for name, _, path in (text.partition("=") for text in _as_texts(value))]
    names = [as_text(name) for name, _ in pairs]
    if len(set(names)) < len(names) or any(isinstance(table, str) and not table for _, table in pairs):
        raise ValueError
    return tuple((name, Path(table) if isinstance(table, str | os.PathLike) else table) for name, table in pairs)


def _as_deltas(value: Any) -> tuple[float, ...]:
    if isinstance(value, str):
        given = [float(part) for part in value.split(",")]
    elif isinstance(value, numbers.Number | bytes | Mapping):
        given = [as_number(value)]
    else:
        given = [as_number(each) for each in value]
    if not given or not all(0 <= delta <= 1 for delta in given):
        raise ValueError
    # Adding zero turns -0.0 into 0.0.
    return tuple(sorted({delta + 0.0 for delta in given}))


def _as_threshold(value: Any) -> float | str:
    """A number, `median`, or a percentage. That stays as it was typed, since its meaning depends on the column."""
    if isinstance(value, str):
        text = value.strip()
        if text.lower() == MEDIAN:
            return MEDIAN
        typed = typed_number(text)
        if typed is not None:
            return text if text.endswith("%") else typed
        value = float(text)
    number: float = as_number(value)
    if not math.isfinite(number):
        raise ValueError
    return number


def _as_count_or_share(value: Any) -> str:
    text = value.strip() if isinstance(value, str) else str(as_integer(value))
    if not text.endswith("%") and not text.isdecimal():
        raise ValueError
    return text


def _number_or_text(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


def _count_or_text(text: str) -> int | str:
    return int(text) if str(text).isdecimal() else text


def whole_number(least: int, most: float = math.inf) -> ValueKind:
    end = f"to {most:,}" if most < math.inf else "up"
    description = f"a whole number from {least:,} {end}"
    return ValueKind(description, as_integer, int).where(lambda number: least <= number <= most, description)


def one_of(*words: str) -> ValueKind:
    return replace(TEXT, choices=words).where(lambda word: word in words, f"one of: {', '.join(words)}")


def document(description: str) -> ValueKind:
    """A YAML file, or in Python a dict with the same content."""
    return ValueKind(description, first_of(as_path, of_type(Mapping)), Path)


PATH = ValueKind("a path", as_path, Path)
TEXT = ValueKind("a string", as_text)
ATOM = TEXT.where(lambda text: "(" in text, "an atom such as 'Hire(p7)', right after the model")
LOWER_CASE_TEXT = ValueKind("a string", of_type(str, then=str.lower), str.lower)
TEXTS = ValueKind("a string, or a list of strings", _as_texts, repeatable=True)
# On the command line these come in one piece, such as `rd,rc`.
LISTED_TEXTS = replace(TEXTS, repeatable=False)
NUMBER = ValueKind("a number", as_number, float)
# A count may be written as 1e6 in Python.
LARGE_COUNT = ValueKind("a number", first_of(as_integer, as_number), int)
# The reader of ties tells a path from a frame, and from either with its columns.
TIES = ValueKind("a path or a frame", lambda value: value)
NAMED_TABLES = ValueKind(
    "NAME=FILE once for each name, or in Python a dict of paths or frames", _as_named_tables, repeatable=True
)
FLAG = ValueKind("True or False", _as_flag, bool)
DELTAS = ValueKind("one or more numbers from 0 to 1, such as 0.01,0.1", _as_deltas)
THRESHOLD = ValueKind("a number with no thousands separator, a percentage, or 'median'", _as_threshold, _number_or_text)
COUNT_OR_SHARE = ValueKind("a count such as 30, or a share such as '5%'", _as_count_or_share, _count_or_text)
BUDGET = ValueKind(
    "a count (30), a share ('20%') or a range ('10:30')", first_of(as_text, of_type(numbers.Integral, then=str))
)
