"""Numbers as text."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, SupportsFloat

from fairpsl_cli.core import tolerances
from fairpsl_cli.language.printing import number_text
from fairpsl_cli.results.table import Holds, Table

NOT_AVAILABLE = "NA"


def fixed(number: float | None, decimals: int = 4) -> str:
    if number is None or not math.isfinite(number):
        return NOT_AVAILABLE
    return f"{round(float(number), decimals) + 0.0:.{decimals}f}"


def beside_bounds(number: float | None, *bounds: SupportsFloat | None) -> str:
    """A number that misses a window. A miss by a hair gets the decimals that it takes to show."""
    if number is None:
        return "undefined"
    ends = [float(bound) for bound in bounds if bound is not None]
    return fixed(number, next((count for count in range(4, 12) if round(number, count) not in ends), 4))


def significant(number: float | None) -> str:
    return NOT_AVAILABLE if number is None or math.isnan(number) else f"{number:.4g}"


def written(value: Any, holds: Holds) -> str:
    """A cell, as every table shows it."""
    if value is None or value != value:
        return "hard" if holds is Holds.WEIGHT else NOT_AVAILABLE
    match holds:
        case Holds.TEXT | Holds.ARGUMENT:
            return str(value)
        case Holds.COUNT:
            return str(int(value))
        case Holds.FLAG:
            return str(bool(value)).lower()
        case Holds.SCORE | Holds.TOTAL:
            return fixed(value, tolerances.DECIMALS)
        case Holds.PROBABILITY:
            return significant(value)
        case Holds.SETTING | Holds.WEIGHT:
            return number_text(value)
        case Holds.BOUND if round(value, 4) != value:
            return repr(float(value))
        case Holds.AMOUNT if isinstance(value, int):
            return str(value)
    return fixed(value)


def written_rows(table: Table) -> list[dict[str, str]]:
    return [{name: written(value, table.schema[name]) for name, value in row.items()} for row in table.rows()]


def aligned(rows: Iterable[Sequence[Any]]) -> list[str]:
    """Rows as indented columns. The first is flush left, and the rest flush right."""
    cells = [[str(cell) for cell in row] for row in rows]
    widths = [max(len(row[column]) for row in cells if column < len(row)) for column in range(max(map(len, cells)))]
    padded = (
        (
            cell.rjust(width) if column else cell.ljust(width)
            for column, (cell, width) in enumerate(zip(row, widths, strict=False))
        )
        for row in cells
    )
    return [("  " + "  ".join(row)).rstrip() for row in padded]
