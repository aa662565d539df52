"""TSV content: small tables from Python rows, and tables of atoms straight from the database."""

import math
import re
import shutil
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np

from fairpsl_cli.core.arrays import Floats, Ints
from fairpsl_cli.evidence.store import Evidence

NOT_AVAILABLE = "NA"
# A file's content, as bytes and scratch files in order.
Content = Sequence[bytes | Path]

# A spreadsheet runs a cell that starts like this, unless it is a plain number.
_FORMULA_START, _PLAIN_NUMBER = r"^\s*[=+@-]", r"[-+]?[0-9]*\.?[0-9]+"


class Verbatim(str):
    """A cell that is written as it is."""


def fixed(number: float | None, decimals: int) -> Verbatim:
    if number is None or not math.isfinite(number):
        return Verbatim(NOT_AVAILABLE)
    return Verbatim(f"{round(number, decimals) + 0.0:.{decimals}f}")


def significant(number: float | None) -> Verbatim:
    return Verbatim(NOT_AVAILABLE if number is None or math.isnan(number) else f"{number:.4g}")


def _cell(value: Any) -> str:
    if isinstance(value, Verbatim):
        return value
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    if value is None or isinstance(value, float):
        return fixed(value, 6)
    text = re.sub(r"[\t\r\n]", " ", str(value))
    if re.match(_FORMULA_START, text) and not re.fullmatch(_PLAIN_NUMBER, text):
        return f"'{text}"
    return '"' + text.replace('"', '""') + '"' if text.startswith('"') else text


def lines(rows: Iterable[Iterable[Any]]) -> bytes:
    return "".join("\t".join(map(_cell, row)) + "\n" for row in rows).encode("utf-8", "backslashreplace")


def table(records: Sequence[Mapping[str, Any]], columns: Sequence[str] = ()) -> Content:
    """A table for people and spreadsheets, with a header. Plain floats get 6 decimals, and None is `NA`."""
    columns = columns or list(records[0])
    return [lines([columns, *([record.get(column) for column in columns] for record in records)])]


def write_content(content: Content, file: IO[bytes]) -> None:
    for part in content:
        if isinstance(part, bytes):
            file.write(part)
        else:
            with part.open("rb") as source:
                shutil.copyfileobj(source, file)


def _quoted_sql(cell: str) -> str:
    return f"""'"' || replace({cell}, '"', '""') || '"'"""


def reloadable_sql(cell: str) -> str:
    """A constant as it is, except in quotes where reading it back would strip blanks or quotes from it."""
    altered = f"""{cell} < '#' AND regexp_full_match({cell}, '| .*|"([^"]|"")*"') OR suffix({cell}, ' ')"""
    return f"CASE WHEN {altered} THEN {_quoted_sql(cell)} ELSE {cell} END"


def spreadsheet_sql(cell: str) -> str:
    formula = f"regexp_matches({cell}, '{_FORMULA_START}') AND NOT regexp_full_match({cell}, '{_PLAIN_NUMBER}')"
    return (
        f"""CASE WHEN {formula} THEN '''' || {cell} WHEN prefix({cell}, '"') THEN {_quoted_sql(cell)} ELSE {cell} END"""
    )


def value_sql(column: str, whole: bool = False) -> str:
    """SQL for a shared array of values, in which a negative number stands for `NA`."""
    text = f"{column}::{'INTEGER' if whole else 'DECIMAL(7, 6)'}::VARCHAR"
    return f"CASE WHEN {column} < 0 THEN '{NOT_AVAILABLE}' ELSE {text} END"


def export_atoms(evidence: Evidence, ids: Ints, arrays: Mapping[str, Floats | Ints], cells: Sequence[str]) -> Path:
    """One line for each column of `ids`, in order. `cells` is SQL over `arrays` and over `k0.name`, `k1.name`, ..."""
    database = evidence.database
    shared = database.share(
        {
            "position": np.arange(ids.shape[1], dtype=np.int32),
            **{f"a{index}": np.ascontiguousarray(argument) for index, argument in enumerate(ids)},
            **{name: np.nan_to_num(array, nan=-1) for name, array in arrays.items()},
        }
    )
    joins = " ".join(f"JOIN {evidence.constants.table} k{index} ON k{index}.id = a{index}" for index in range(len(ids)))
    path = database.export(f"SELECT concat_ws(chr(9), {', '.join(cells)}) FROM {shared} {joins} ORDER BY position")
    database.release(shared)
    return path
