"""Guesses about a file: its delimiter, its number of arguments, and whether it has a header.

A header must never become a person without a word.
"""

import csv
import re
from collections.abc import Collection, Sequence
from itertools import islice
from pathlib import Path

from fairpsl_cli.core import limits
from fairpsl_cli.core.database import Database
from fairpsl_cli.core.errors import InputError, Location, counted
from fairpsl_cli.core.journal import Journal
from fairpsl_cli.evidence.kinds import Role
from fairpsl_cli.sources.base.catalog import Predicate
from fairpsl_cli.sources.base.staging import Staged
from fairpsl_cli.sources.formats.cells import Cells, number_sql

# A cell that looks like a truth value.
VALUE = re.compile(r"\s*(0?[.,]\d+|[01]([.,]0*)?|[\d.]+e-\d+|true|false)\s*", re.IGNORECASE)
_DELIMITERS = ("\t", ";", ",")
_SAMPLE_LINES = 200
_SAMPLE_LINE_LENGTH = 10_000
# Cells that have a digit, that are numbers, and that have no space.
_CELL_FEATURES = (r"\d", r"^[-+.\d]+$", r"^\S+$")
_NOT_A_NAME = re.compile(r"[-+.,\d].*|\W*|nan|inf|infinity|na|n/a|#.*|null|none|true|false|yes|no", re.IGNORECASE)
_USUAL_NAMES = re.compile(
    r"(.*[ _])?(id|name|key)|(arg|col|column|field)[ _]?\d*|person|user|item|node|source|target|from|to"
    r"|applicant|candidate|employee|author|paper|entity|subject",
    re.IGNORECASE,
)
_CHOOSE = "delete the line if it is a header or a title, or say --header yes or --header no for all files"


def sample_lines(text: str, skip: int = 0) -> list[str]:
    """The first lines that are not blank after `skip` lines, stripped and cut short. The rest is never split."""
    matches = re.finditer(r"[^\n]*\n|[^\n]+", text)
    lines = (match[0].strip() for match in islice(matches, skip, None))
    filled = (line for line in lines if line)
    return [line[:_SAMPLE_LINE_LENGTH] for line in islice(filled, _SAMPLE_LINES)]


def split_sample(lines: list[str], delimiter: str) -> list[list[str]]:
    return [next(csv.reader([line], delimiter=delimiter, skipinitialspace=True)) for line in lines]


def likeliest_delimiter(lines: list[str]) -> str:
    """The delimiter that splits the most lines. A semicolon wins a tie with a comma, which may mark decimals."""

    def lines_split_by(delimiter: str) -> int:
        return sum(len(row) > 1 for row in split_sample(lines, delimiter))

    best = max(_DELIMITERS, key=lines_split_by)
    return best if lines_split_by(best) else ","


def evidence_delimiter(path: Path, lines: list[str], arity: int | None) -> str:
    """The delimiter of a file in the evidence format. Outside a .csv file it is a tab, unless that cannot be meant."""
    if ".csv" in [suffix.lower() for suffix in path.suffixes]:
        return likeliest_delimiter(lines)
    if any("\t" in line for line in lines):
        return "\t"
    likeliest = likeliest_delimiter(lines)
    if arity is not None and arity > 1:
        return likeliest
    rows = split_sample(lines, likeliest)
    valued = sum(len(row) > 1 and bool(VALUE.fullmatch(row[-1])) for row in rows)
    # A lone argument may have a comma in it, so a row is split only to part it from a value. One row may be a header.
    rows_have_values = valued >= len(rows) - 1 and valued > len(rows) / 2
    return likeliest if rows_have_values else "\t"


def assume_arity(
    database: Database, cells: Cells, width: int, first_line: int, predicate: Predicate, role: Role, journal: Journal
) -> int:
    """Sets and returns the arity of a predicate that nothing declares, by whether its last column holds values."""
    last_number = number_sql(f"c{width - 1}")
    is_value = f"coalesce({last_number} BETWEEN 0 AND 1, false)"
    [(later_are_values, any_is_value)] = database.rows(
        f"SELECT bool_and({is_value} OR line = {first_line}), bool_or({is_value}) FROM {cells.table}"
    )
    if width <= 1 or role is Role.TARGET:
        has_value = False
    elif role is Role.PREDICTION:
        # Predictions always have values, so a bad one is reported and not taken for an argument.
        has_value = True
    else:
        has_value = later_are_values and any_is_value
    arity = width - 1 if has_value else width
    if arity > limits.ARITY:
        raise InputError(f"a predicate has at most {limits.ARITY} arguments", cells.locate(first_line))
    predicate.arity = arity
    shape = counted(arity, "argument")
    if has_value:
        shape += " and a value"
    journal.note(f"assuming that each row of {predicate.name} holds {shape}", Location(str(cells.path)))
    return arity


def names_a_column(value_cell: str) -> bool:
    """Whether a cell in the value column is a word, and not a number gone wrong or missing."""
    return not _NOT_A_NAME.fullmatch(value_cell)


def stands_out(sample: Sequence[tuple[str, ...]]) -> bool:
    """Whether a column's first cell is built unlike all those below it, as `person` is above `p1` and `p2`."""
    for first, *rest in zip(*sample, strict=False):
        if len(rest) < 2:
            continue
        for feature in _CELL_FEATURES:
            if not re.search(feature, first) and all(re.search(feature, cell) for cell in rest):
                return True
    return False


def has_a_like(sample: Sequence[tuple[str, ...]]) -> bool:
    """Whether the first cell has digits, and a cell below it differs only in those, as `p2` does from `p1`.

    In a sample of one row, the digits are enough.
    """
    first, *rest = (re.sub(r"\d+", "0", row[0]) for row in sample)
    return "0" in first and (first in rest or not rest)


def first_row_is_header(staged: Staged, seen_elsewhere: bool, headings: Collection[str], journal: Journal) -> bool:
    """Judges the first row of a list file. It warns where it has to guess, and raises where it cannot tell.

    `seen_elsewhere` says whether one of the row's constants is in some other row of the evidence or in a rule.
    `headings` holds the cells of the rows that a word in the value column proved to be headers.
    """
    row = staged.first_row
    location = staged.first_location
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
