"""Tables that do not have one row for each person: tables of counts, and two blocks of people side by side."""

import math
import re
from collections.abc import Collection, Sequence

from fairpsl_cli.core.database import Database
from fairpsl_cli.core.errors import InputError, Location
from fairpsl_cli.core.journal import Journal
from fairpsl_cli.evidence.doubts import plain
from fairpsl_cli.evidence.ledger import Lines, Remark, Treatment
from fairpsl_cli.sources.column_forms import ColumnForm
from fairpsl_cli.sources.wide_tables import OpenTable

_COUNT_NAME = re.compile(
    r"freq(uency|uencies)?|(head ?|row ?|record ?)?counts?|n|num(ber)?|total|size|weight|#"
    r"|((n|no\.?|num(ber)?|count|#|total)[ _](of[ _])?)?(people|persons|cases|applicants|candidates|employees|students)"
    r"|count[ _]of[ _].*"
)
# A table of counts crosses a few categories, so it has few columns.
_WIDEST_CROSSING = 8


def check_for_counts(database: Database, table: OpenTable, journal: Journal, used: Collection[int] = ()) -> None:
    """Refuses a table in which a row stands for many people: each would count as one, and so all groups as equal.

    Such a table has a column of whole numbers, and one row for most combinations of its other columns. If the
    column's name does not say that it counts, this only warns. The `used` columns have other jobs.
    """
    if not 3 <= table.width <= _WIDEST_CROSSING:
        return
    for index in (index for index in range(table.width) if index not in used):
        is_named_so = _COUNT_NAME.fullmatch(plain(table.title(index))) is not None
        is_the_only_other = len(used) == table.width - 1
        if (is_named_so or is_the_only_other) and _counts_combinations(database, table, index):
            message = f"{table.title(index)} looks like counts, so that a row stands for many people"
            remedy = "save the table with one row for each person"
            if is_named_so:
                raise InputError(message, Location(table.path), remedy)
            journal.warn(f"{message}, but each row is taken for one", Location(table.path), f"if so, {remedy}")


def _counts_combinations(database: Database, table: OpenTable, index: int) -> bool:
    rows = table.of_people(table.select(range(table.width))).table
    others = [f"c{other}" for other in range(table.width) if other != index]
    are_counts = f"bool_and(regexp_full_match(c{index}, '[0-9][0-9,]*')) AND bool_or(c{index} NOT IN ('0', '1'))"
    [(count, look_like_counts)] = database.rows(f"SELECT count(*), {are_counts} FROM {rows}")
    if not look_like_counts or count < 3:
        return False
    sizes = ", ".join(f"count(DISTINCT coalesce({column}, ''))" for column in others)
    [(combinations, *sizes_found)] = database.rows(f"SELECT count(DISTINCT ({', '.join(others)})), {sizes} FROM {rows}")
    return bool(combinations == count > max(sizes_found) and 2 * count >= math.prod(sizes_found))


def second_block(
    database: Database, table: OpenTable, prediction: ColumnForm, groups: Sequence[ColumnForm], journal: Journal
) -> tuple[Remark, ...]:
    """The rows of further columns that repeat both the prediction's name and a group's. They hold unread people.

    Columns that were given by position were told apart by the user.
    """
    used = [form.index for form in (prediction, *groups)]

    def repeats(form: ColumnForm) -> list[int]:
        if form.index is None or form.index >= len(table.names) or form.node.text()[:1].isdigit():
            return []
        # pandas numbers the names that it finds twice.
        again = re.compile(rf"{re.escape(plain(table.names[form.index]))}(\.\d)?")
        return [index for index, name in enumerate(table.names) if index not in used and again.fullmatch(plain(name))]

    predictions = repeats(prediction)
    repeated = sorted([*predictions, *(index for form in groups for index in repeats(form))])
    if not predictions or repeated == predictions:
        return ()
    names = " and ".join(table.names[index] for index in repeated)
    remedy = "if they hold more people, move those below the others; if not, give the columns by position"
    journal.warn(f"{names} repeat the columns that are read, and are not read", Location(table.path), remedy)
    cells = table.of_people(table.select(predictions))
    filled = " UNION ALL ".join(f"SELECT line FROM {cells.table} WHERE c{index} IS NOT NULL" for index in predictions)
    lines = database.arrays(filled)["line"]
    return (Remark(Treatment.SECOND_BLOCK, len(lines), Lines.of(table.path, lines), names),) if len(lines) else ()
