"""The columns of one table that say which rows count, for how many people, and by what amount they are judged."""

import shlex
from collections.abc import Callable, Sequence

from fairpsl_cli.core import limits
from fairpsl_cli.core.database import literal
from fairpsl_cli.core.errors import InputError, LimitError, Location, did_you_mean
from fairpsl_cli.sources.one_table.column_jobs import Job
from fairpsl_cli.sources.tables.cell_reading import ColumnReader, ColumnReading

# Gives the reader of a column, by its index.
Readers = Callable[[int], ColumnReader]


def _first_line(reader: ColumnReader, condition: str) -> Location | None:
    for (line,) in reader.database.rows(
        f"SELECT line FROM {reader.cells.table} WHERE {condition} ORDER BY line LIMIT 1"
    ):
        return reader.cells.locate(line)
    return None


def where_sql(reader: ColumnReader, job: Job) -> str:
    """SQL for whether a row is one of those that a --where asks for."""
    reading = None
    if job.form.is_yes_or_no:
        reading = reader.yes_or_no(job.form)
    elif not job.form.operator:
        reading = _bare_yes_or_no(reader)
    if reading is None:
        example = shlex.quote(f"{reader.title}=VALUE")
        remedy = f"say which rows count, as in --where {example} or with >= or !=; it has: {reader.choices()}"
        raise InputError(f"--where {job.title} is not true or false of a row", remedy=remedy)
    holds = f"(NOT {reading.is_unclear} AND ({reading.sql})::DOUBLE = 1)"
    if not _first_line(reader, holds):
        raise InputError(f"--where {job.title} holds for no row", Location(reader.cells.path))
    return holds


def _bare_yes_or_no(reader: ColumnReader) -> ColumnReading | None:
    reading = reader.numbers(reader.number_readings()[0], kept_is_zero=True)
    is_other = f"NOT {reading.is_unclear} AND NOT coalesce({reading.sql} IN (0, 1), false)"
    return None if _first_line(reader, is_other) else reading


def count_sql(reader: ColumnReader) -> str:
    """SQL for how many people a row stands for. No row may leave that open, since it could hold any number of them."""
    reading = reader.numeric(reader.own_numbers())
    if place := _first_line(reader, reading.is_unclear):
        remedy = "write 0 if the row has nobody; if its number is not known, delete the row"
        raise InputError(f"{reader.title} does not say how many people this row stands for", place, remedy)
    if place := _first_line(reader, f"{reading.sql} < 0 OR {reading.sql} <> floor({reading.sql})"):
        remedy = "a count is a whole number from 0 up; for weights, use a spec's `weight`"
        raise InputError(f"{reader.title} is not a count here", place, remedy)
    [(total,)] = reader.database.rows(f"SELECT sum({reading.sql}) FROM {reader.cells.table}")
    if total == 0:
        raise InputError(f"{reader.title} is 0 on every row, so this table has nobody", Location(reader.cells.path))
    if total is not None and total > limits.COUNTED_PEOPLE:
        message = f"{reader.title} adds up to {total:,.0f} people, and the limit is {limits.COUNTED_PEOPLE:,}"
        raise LimitError(message, Location(reader.cells.path))
    return reading.sql


def check_amounts(reader: ColumnReader) -> None:
    numbers = reader.own_numbers()
    if not _first_line(reader, f"{numbers.sql} IS NOT NULL"):
        remedy = f"for a yes or a no, use --prediction; it has: {reader.choices()}"
        raise InputError(f"--amount takes a column of numbers, and {reader.title} has none", remedy=remedy)
    reader.numeric(numbers)


def references_of(texts: Sequence[str], groups: Sequence[Job], readers: Readers) -> dict[str, str]:
    """The reference of each column of groups that has one, by its title. A text is a group's name, or `COLUMN=NAME`."""
    if texts and not groups:
        raise InputError(
            "--reference names one of the groups, and there are none", remedy="name their column with --group"
        )
    references: dict[str, str] = {}
    for text in texts:
        found = {job.title: name for job in groups if (name := _group_named(text, job, readers(job.index)))}
        if not found:
            names = [name for job in groups for name in _group_names(job, readers(job.index))]
            remedy = did_you_mean(text, names, f"the groups are: {', '.join(names[:20])}")
            raise InputError(f"--reference {text!r} is none of the groups", remedy=remedy)
        if len(found) > 1:
            remedy = f"say which, as in --reference {shlex.quote(f'{next(iter(found))}={text}')}"
            raise InputError(f"--reference {text!r} is a group of {' and of '.join(found)}", remedy=remedy)
        for title in found.keys() & references.keys():
            raise InputError(f"--reference is given twice for {title}")
        references |= found
    return references


def _group_named(text: str, job: Job, reader: ColumnReader) -> str | None:
    classes = reader.classes(job.form)
    for name in (text.strip(), text.removeprefix(f"{reader.title}=").strip()):
        if name and _first_line(reader, f"NOT {classes.is_unclear} AND ({classes.sql}) = {literal(name)}"):
            return name
    return None


def _group_names(job: Job, reader: ColumnReader) -> list[str]:
    classes = reader.classes(job.form)
    query = f"SELECT DISTINCT {classes.sql} FROM {reader.cells.table} WHERE NOT {classes.is_unclear} ORDER BY 1"
    return [name for (name,) in reader.database.rows(f"{query} LIMIT {limits.GROUPS}")]
