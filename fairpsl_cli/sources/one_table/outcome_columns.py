"""What counts as a yes in the columns of one table that hold the prediction and the truth."""

import math
import shlex
from dataclasses import dataclass, replace

import numpy as np

from fairpsl_cli.core.errors import InputError, Location
from fairpsl_cli.evidence.ledger import Reason
from fairpsl_cli.language.printing import number_text
from fairpsl_cli.options.kinds import MEDIAN
from fairpsl_cli.sources.base.catalog import Columns
from fairpsl_cli.sources.base.thresholds import require_some_above
from fairpsl_cli.sources.project.spec import option_node
from fairpsl_cli.sources.tables.cell_reading import ColumnReader, ColumnReading
from fairpsl_cli.sources.tables.column_forms import AMONG, ColumnForm
from fairpsl_cli.sources.tables.numbers import Numbers
from fairpsl_cli.statistics.estimates import People
from fairpsl_cli.statistics.quantiles import Ranking

_COMPARISON_WORDS = {">=": "at least", ">": "above", "<": "below", "<=": "at most"}


@dataclass(frozen=True)
class Prediction:
    """The sources of the decisions and of the scores behind them, and what counts as a yes in words.

    Where nothing turns the scores into yes or no, they are the `decisions`.
    """

    decisions: Columns
    scores: Columns | None
    yes: str


@dataclass(frozen=True)
class CountedRows:
    """SQL for whether a row is among those that --where asks for, and for how many people it stands for, if not one."""

    condition: str
    count: str | None


def check_truth(reader: ColumnReader, form: ColumnForm) -> ColumnReading:
    """Reads the column. It is an error unless, in this form, it gives a yes or a no, or a number from 0 to 1."""
    if not form.operator:
        return _from_0_to_1(reader, "--truth")
    _refuse_classes(form, "--truth")
    return reader.yes_or_no(form)


def read_prediction(
    reader: ColumnReader, form: ColumnForm, threshold: float | str | None, column: Columns, rows: CountedRows
) -> Prediction:
    """Settles what counts as a yes in the prediction's column, from its form and from --threshold.

    `column` is the source that reads the form just as it is written.
    """
    _refuse_classes(form, "--prediction")
    if form.operator and threshold is not None:
        raise InputError("--threshold is for bare numbers, and --prediction says what counts as a yes already")
    if form.has_labels:
        return _by_labels(reader, form, column)
    if form.operator:
        return _compared(reader, form.operator, form.operand, form, column)
    if threshold == MEDIAN:
        return _above_the_median(reader, column, rows)
    if threshold is not None:
        text = threshold if isinstance(threshold, str) else number_text(threshold)
        return _compared(reader, ">=", text, replace(form, node=option_node(text, "--threshold")), column)
    return _as_it_stands(reader, column)


def _by_labels(reader: ColumnReader, form: ColumnForm, column: Columns) -> Prediction:
    """The prediction for a form such as `band=High,Medium` or `band!=Low`."""
    _require_both_answers(reader, reader.yes_or_no(form))
    labels = [node.text() or "blank" for node in reader.labels_of(form)]
    words = " or ".join(labels) if form.operator == AMONG else f"not {' nor '.join(labels)}"
    return Prediction(column, None, f"{reader.title} is {words}")


def _as_it_stands(reader: ColumnReader, column: Columns) -> Prediction:
    """The prediction for a bare column with no threshold, which must hold answers or scores from 0 to 1."""
    reading = _from_0_to_1(reader, "--prediction")
    [(is_yes_or_no,)] = reader.database.rows(f"SELECT bool_and({reading.sql} IN (0, 1)) FROM {reader.cells.table}")
    if not is_yes_or_no:
        return Prediction(column, None, f"{reader.title} is high")
    _require_both_answers(reader, reading)
    is_numeric = "1" in reader.texts.counts or "0" in reader.texts.counts
    yes = "1" if is_numeric else "yes"
    return Prediction(column, None, f"{reader.title} is {yes}")


def _refuse_classes(form: ColumnForm, option: str) -> None:
    if form.operator and not form.is_yes_or_no:
        remedy = "write it like band=High,Medium or score>=50"
        raise InputError(f"{option} is a yes or a no, and this form gives several classes", form.node.location, remedy)


def _checked_numbers(reader: ColumnReader, numbers: Numbers, option: str) -> ColumnReading:
    """Reads the column as numbers. It is an error if it has no value, or has a word that is no answer or marker."""
    reading = reader.numbers(numbers, kept_is_zero=True)
    counts = f"count({reading.sql}), count(*) FILTER (NOT {reading.is_unclear})"
    [(numeric, filled)] = reader.database.rows(f"SELECT {counts} FROM {reader.cells.table}")
    if not filled:
        raise InputError(f"the column {reader.title} has no value in it", Location(reader.cells.path))
    if place := reader.first_without_number(reading):
        remedy = "if it marks a missing cell, give it to --missing"
        if 2 * numeric < filled:
            remedy = f"say which cells mean yes: {_how_to_list(reader, option)}"
        raise InputError(f"{reader.title} is not a number here", place, remedy)
    return reading


def _how_to_list(reader: ColumnReader, option: str) -> str:
    """The part of a remedy that shows how to list the cells that mean yes."""
    form = shlex.quote(f"{reader.title}=VALUE")
    return f"{option} {form}, among: {reader.choices()}"


def _from_0_to_1(reader: ColumnReader, option: str) -> ColumnReading:
    """Reads the column as numbers, which must lie from 0 to 1."""
    numbers = reader.sensible_numbers(lambda candidate: candidate.low >= 0 and candidate.high <= 1)
    reading = _checked_numbers(reader, numbers, option)
    if numbers.low < 0 or numbers.high > 1:
        ways = "--threshold T, --threshold median, or " if option == "--prediction" else ""
        remedy = f"say what counts as a yes: {ways}{_how_to_list(reader, option)}"
        raise InputError(f"{reader.title} runs {_shown_range(numbers)}", remedy=remedy)
    return reading


def _require_both_answers(reader: ColumnReader, reading: ColumnReading) -> None:
    """Refuses a column that has one answer, and otherwise only blanks or other unclear cells.

    There a blank is most likely a no, and leaving the blanks out would make all groups equal.
    """
    counts = reader.texts.counts
    doubtful = [text for text in counts if text in reading.unclear and reading.unclear[text].reason != Reason.MISSING]
    query = f"SELECT count(DISTINCT {reading.sql}) FROM {reader.cells.table} WHERE NOT {reading.is_unclear}"
    if doubtful and reader.database.rows(query) == [(1,)]:
        text = doubtful[0]
        shown = repr(text) if text else "a blank"
        message = f"{reader.title} has only one answer beside {shown}, so what does that mean?"
        quoted = shlex.quote(text)
        remedy = f"if it is a no, add --keep {quoted}; if nobody knows, add --missing {quoted}"
        first_line = reader.texts.lines[text].first[0]
        raise InputError(message, reader.cells.locate(first_line), remedy)


def _compared(reader: ColumnReader, operator: str, text: str, form: ColumnForm, column: Columns) -> Prediction:
    """The prediction for which a yes is a number that compares by `operator` with the number in `text`."""
    numbers, [cut] = reader.cuts([text], form.node)
    low, high = _range_read(reader, _checked_numbers(reader, numbers, "--prediction"))
    # This is the least number on the upper side of the cut.
    least_above = cut if operator in (">=", "<") else math.nextafter(cut, math.inf)
    if not low < least_above <= high:
        option = form.node.location.path
        shown_range = _shown_range(replace(numbers, low=low, high=high))
        message = f"{option} {form.node.text()} treats everyone alike, as {reader.title} runs {shown_range}"
        raise InputError(message, remedy="give a number on the column's own scale, or --threshold median")
    yes = f"{reader.title} is {_COMPARISON_WORDS[operator]} {_shown(cut, numbers)}"
    # Where a low number is a yes, the numbers are no scores.
    if operator.startswith("<"):
        return Prediction(column, None, yes)
    written = column.value.text() if column.value else ""
    bare_column = option_node(written.removesuffix(form.suffix), "--prediction")
    return _yes_from(least_above, numbers, replace(column, value=bare_column), yes)


def _range_read(reader: ColumnReader, reading: ColumnReading) -> tuple[float, float]:
    """The least and the most that any cell is read as. Unlike a range of `Numbers`, it takes in the words."""
    rows = f"{reader.cells.table} WHERE NOT {reading.is_unclear}"
    [(low, high)] = reader.database.rows(f"SELECT min({reading.sql}), max({reading.sql}) FROM {rows}")
    return low, high


def _above_the_median(reader: ColumnReader, column: Columns, counted: CountedRows) -> Prediction:
    readings = reader.number_readings()
    as_decimals = readings[0]
    as_thousands = readings[-1]
    # If every number has a separator, both readings put the same people above the median.
    all_have_a_separator = as_decimals.high < 1000 <= as_thousands.low
    numbers = as_thousands if all_have_a_separator else reader.sensible_numbers(lambda _: True)
    reading = _checked_numbers(reader, numbers, "--prediction")
    rows = f"{reader.cells.table} WHERE NOT {reading.is_unclear} AND {counted.condition}"
    statistics = ", ".join(f"{name}({reading.sql})" for name in ("min", "median", "max"))
    [(low, median, high)] = reader.database.rows(f"SELECT {statistics} FROM {rows}")
    if median is None:
        raise InputError(f"{reader.title} has no value on the rows that --where asks for", Location(reader.cells.path))
    if counted.count:
        fetched = reader.database.arrays(f"SELECT {reading.sql} AS number, {counted.count} AS count FROM {rows}")
        counts = np.asarray(fetched["count"])
        median = Ranking.of(np.asarray(fetched["number"]), People(counts, np.ones(len(counts)))).quantile(0.5)
    require_some_above(median, low, high)
    yes = f"{reader.title} is above its median, {_shown(median, numbers)}"
    return _yes_from(math.nextafter(median, math.inf), numbers, column, yes)


def _yes_from(least: float, numbers: Numbers, column: Columns, yes: str) -> Prediction:
    """The prediction for which a yes is a number of at least `least`. Its scores are the numbers, from 0 to 1."""
    if numbers.low >= 0 and numbers.high <= 1:
        scale = (0.0, 1.0)
    elif numbers.high > numbers.low:
        scale = (numbers.low, numbers.high)
    else:
        scale = (numbers.low, numbers.low + 1)
    column = replace(column, thousands=numbers.thousands)
    decisions = replace(column, at_least=least)
    scores = replace(column, scale=scale, keep=())
    return Prediction(decisions, scores, yes)


def _shown_range(numbers: Numbers) -> str:
    return f"from {_shown(numbers.low, numbers)} to {_shown(numbers.high, numbers)}"


def _shown(number: float, numbers: Numbers) -> str:
    """A number for a message, as a percentage if the column has those."""
    return f"{100 * number:.10g}%" if numbers.percent else f"{number:.10g}"
