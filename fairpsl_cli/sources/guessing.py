"""Telling a header from a first row of data. A header must never become a person without a word."""

import re
from collections.abc import Collection, Sequence

from fairpsl_cli.core.errors import InputError
from fairpsl_cli.core.journal import Journal
from fairpsl_cli.sources.staging import Staged

_NOT_A_NAME = re.compile(r"[-+.,\d].*|\W*|nan|inf|infinity|na|n/a|#.*|null|none|true|false|yes|no", re.IGNORECASE)
_USUAL_NAMES = re.compile(
    r"(.*[ _])?(id|name|key)|(arg|col|column|field)[ _]?\d*|person|user|item|node|source|target|from|to"
    r"|applicant|candidate|employee|author|paper|entity|subject",
    re.IGNORECASE,
)
_CHOOSE = "delete the line if it is a header or a title, or say --header yes or --header no for all files"


def names_a_column(value_cell: str) -> bool:
    """Whether a cell in the value column is a word, and not a number gone wrong or missing."""
    return not _NOT_A_NAME.fullmatch(value_cell)


def stands_out(sample: Sequence[tuple[str, ...]]) -> bool:
    """Whether a column's first cell is built unlike all those below it, as `person` is above `p1` and `p2`."""
    return any(
        len(rest) > 1 and not re.search(feature, first) and all(re.search(feature, cell) for cell in rest)
        for first, *rest in zip(*sample, strict=False)
        for feature in (r"\d", r"^[-+.\d]+$", r"^\S+$")
    )


def has_a_like(sample: Sequence[tuple[str, ...]]) -> bool:
    """Whether a later row differs from the first only in its digits, as `p2` does from `p1`."""
    first, *rest = (re.sub(r"\d+", "0", row[0]) for row in sample)
    return "0" in first and (first in rest or not rest)


def first_row_is_header(staged: Staged, seen_elsewhere: bool, headings: Collection[str], journal: Journal) -> bool:
    """`seen_elsewhere` says whether one of the row's constants is in some other row of the evidence or in a rule.

    `headings` holds the cells of the rows that a word in the value column proved to be headers.
    """
    row, location = staged.first_row, staged.first_location
    names = row[:-1] if staged.first_value_is_word else row
    like_names = staged.first_row_stands_out or all(map(_USUAL_NAMES.fullmatch, names))
    numbered = any(re.search(r"\d", cell) and not _USUAL_NAMES.fullmatch(cell) for cell in names)
    if staged.first_value_is_word and (seen_elsewhere or numbered):
        remedy = "fix the value, or say --header yes if every file starts with a header"
        raise InputError(f"value {row[-1]!r} is not a number", location, remedy)
    if seen_elsewhere:
        return False
    repeats_a_header = all(cell in headings for cell in row)
    if staged.first_value_is_word or (repeats_a_header and like_names):
        journal.warn("this line is taken as a header, and skipped", location, "--header yes says so for all files")
        return True
    if any(re.fullmatch(r"[-+.\d]+", cell) for cell in row):
        return False
    if like_names or (repeats_a_header and not numbered):
        raise InputError("this line may be a header or a title, or it may be data", location, _CHOOSE)
    if not staged.first_row_has_a_like:
        journal.warn("this line is read as data, but may be a header: nothing else mentions it", location, _CHOOSE)
    return False
