"""Options that several dataclasses of options have. Each function declares one, for each of them to call."""

from collections.abc import Sequence
from typing import Any

from fairpsl_cli.options import kinds
from fairpsl_cli.options.declaring import Heading, option


def seed() -> Any:
    return option(0, kinds.whole_number(0), "The seed of everything random.", "N", Heading.OTHER)


def out() -> Any:
    return option(None, kinds.PATH, "Write a results folder, and nothing to standard output.", "DIR")


def predicates() -> Any:
    return option((), kinds.TEXTS, "Give only this predicate's results.", "NAME", Heading.OUTPUT, flag="--predicate")


def threshold() -> Any:
    return option(None, kinds.THRESHOLD, "Count a score of at least T as a yes, or with `median` one above that.", "T")


def adverse() -> Any:
    return option(False, kinds.FLAG, "A yes is the bad outcome, such as a flag of risk.", heading=Heading.COMPARING)


def links() -> Any:
    help = "Who is linked, such as 'Tie(V, W)', or none. Default: found in the evidence."
    return option((), kinds.TEXTS, help, "FORMULA", Heading.COMPARING)


def keep() -> Any:
    return option((), kinds.TEXTS, "A real value, though it looks like a marker or a slip.", "TEXT", Heading.READING)


def ties(heading: Heading) -> Any:
    help = "A table of mutual ties between the people of --id, as FILE or FILE:A,B or FILE:A,B,STRENGTH."
    return option(None, kinds.TIES, help, "FILE", heading)


def min_group_size() -> Any:
    help = "Apply no window to a group below this count, or a share such as 2%. It is still listed."
    return option(None, kinds.COUNT_OR_SHARE, help, "N", Heading.COMPARING)


def names_from(lists: Sequence[str] | None) -> tuple[str, ...]:
    """The names in some lists such as `rd,rc`, in lower case."""
    return tuple(name.strip().lower() for listed in lists or () for name in listed.split(","))
