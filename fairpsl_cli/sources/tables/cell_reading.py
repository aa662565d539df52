"""Reading the cells of one column, with an account of each text that is not taken as it is written."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise

from fairpsl_cli.core import limits
from fairpsl_cli.core.database import Database, literal
from fairpsl_cli.core.errors import InputError, Location, counted, did_you_mean
from fairpsl_cli.core.journal import Journal
from fairpsl_cli.core.typed_numbers import typed_number
from fairpsl_cli.evidence.doubts import answers_among, is_marker, sort_labels
from fairpsl_cli.evidence.ledger import LINES_KEPT, Cause, Lines, Reason, Remark, Treatment, marker_cause
from fairpsl_cli.language.printing import number_text
from fairpsl_cli.sources.base.documents import Node
from fairpsl_cli.sources.formats.cells import Cells, among_sql
from fairpsl_cli.sources.tables.column_forms import AMONG, COMPARISONS, NOT_AMONG, ColumnForm
from fairpsl_cli.sources.tables.numbers import Numbers, readings_of, sensible_reading
from fairpsl_cli.sources.tables.wide_tables import OpenTable

# In a list of unclear predictions, this stands for the text of someone whose whole row repeats an earlier one.
REPEATED_ROW = "(a repeated row)"
_MOST_LISTED = 8
# So many cells with a point are enough to show that most columns have ordinary decimals.
_POINTS_SAMPLED = 50
_OPPOSITES = COMPARISONS | {AMONG: NOT_AMONG, NOT_AMONG: AMONG}


@dataclass(frozen=True)
class ColumnReading:
    """One way to read a column. `cell` is the column's name in SQL, and `title` its name in messages.

    `sql` gives what a cell stands for. It has no meaning for the texts in `unclear`, each of which has its cause.
    """

    cell: str
    title: str
    sql: str
    unclear: dict[str, Cause]
    remarks: tuple[Remark, ...] = ()

    @property
    def is_unclear(self) -> str:
        """SQL for whether a cell holds one of the unclear texts."""
        return among_sql(self.cell, self.unclear)

    def without(self, texts: Collection[str]) -> "ColumnReading":
        """The reading with no doubt about these texts."""
        return replace(self, unclear={text: cause for text, cause in self.unclear.items() if text not in texts})


@dataclass(frozen=True)
class Tally:
    """A column's commonest texts, with their numbers of people and their first lines. An empty cell has the text ''."""

    counts: dict[str, int] = field(default_factory=dict)
    lines: dict[str, Lines] = field(default_factory=dict)


@dataclass(frozen=True)
class ColumnReader:
    """Reads one column of `cells`, the one at `index` in `table`.

    The user said that the texts in `missing` stand for no value, and that those in `keep` are real values.
    """

    database: Database
    cells: Cells
    table: OpenTable
    index: int
    missing: Collection[str]
    keep: Collection[str]
    journal: Journal

    @property
    def cell(self) -> str:
        return f"c{self.index}"

    @property
    def title(self) -> str:
        return self.table.title(self.index)

    @cached_property
    def texts(self) -> Tally:
        return self._tally("true")

    def _tally(self, condition: str) -> Tally:
        """The tally of the rows that meet a condition in SQL."""
        tally = Tally()
        for text, count, lines in self.database.rows(
            f"SELECT coalesce({self.cell}, ''), {self.table.headcount}, min(line, {LINES_KEPT}) "
            f"FROM {self.cells.table} WHERE {condition} GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT {limits.GROUPS}"
        ):
            tally.counts[text] = count
            tally.lines[text] = Lines(self.cells.path, tuple(lines))
        return tally

    def has(self, text: str) -> bool:
        """Whether some cell holds just this text. Unlike `texts`, it sees the rarest ones too."""
        holds_it = among_sql(self.cell, [text])
        return bool(self.database.rows(f"SELECT 1 FROM {self.cells.table} WHERE {holds_it} LIMIT 1"))

    def choices(self) -> str:
        """Some of the column's texts, for a message."""
        texts = sorted(text for text in self.texts.counts if text and text not in self.missing)
        listed = ", ".join(texts[:_MOST_LISTED])
        return f"{listed}, ..." if len(texts) > _MOST_LISTED else listed

    def as_written(self) -> ColumnReading:
        """The reading in which each text stands for itself, but for a blank and those that the user calls missing."""
        return ColumnReading(self.cell, self.title, self.cell, self._causes([""]))

    def present(self) -> ColumnReading:
        """Like `as_written`, but a blank has a meaning if the user keeps it."""
        markers = [] if "" in self.keep else [""]
        return replace(self.as_written(), unclear=self._causes(markers))

    def all_unclear(self) -> ColumnReading:
        """The reading in which every text is unclear, for a list of the cells that an earlier audit could not read."""
        texts = self.texts.counts
        causes = {text: Cause(Reason.NEAR_MATCH, self.title, text) for text in texts}
        causes[REPEATED_ROW] = Cause(Reason.REPEATED, text=REPEATED_ROW)
        causes |= self._causes([text for text in texts if is_marker(text)])
        return replace(self.as_written(), unclear=causes)

    def _causes(self, markers: Collection[str]) -> dict[str, Cause]:
        """The cause for each of these markers, and for each text that the user calls missing."""
        causes = {text: marker_cause(self.title, text) for text in markers}
        return causes | {text: Cause(Reason.MISSING, self.title, text) for text in self.missing}

    def _remark(self, treatment: Treatment, tally: Tally, text: str, meaning: str = "") -> Remark:
        return Remark(treatment, tally.counts[text], tally.lines[text], self.title, text, meaning)

    def labels_of(self, form: ColumnForm) -> list[Node]:
        """The labels that a form lists. Each must be in the column: a misspelt one would make all groups equal."""
        # A label may have a comma in it.
        is_one_label = self.has(form.operand)
        texts = [form.operand] if is_one_label else [part.strip() for part in form.operand.split(",")]
        for text in texts:
            if not self.has(text):
                remedy = did_you_mean(text, self.texts.counts, f"it has: {self.choices()}")
                raise InputError(f"no row has {text!r} in {self.title}", form.node.location, remedy)
        return [replace(form.node, value=text) for text in texts]

    def labels(self, nodes: Sequence[Node], negated: bool = False) -> ColumnReading:
        """Reads whether a cell holds one of the labels, in any spelling, or with `negated` whether it holds none."""
        labels = [node.text() for node in nodes]
        tally = self.texts
        counts = {text: count for text, count in tally.counts.items() if text in labels or text not in self.missing}
        meanings = sort_labels(counts, labels, self.keep)
        blank = [] if "" in (*labels, *self.keep) else [""]
        unclear = self._causes([*blank, *meanings.markers])
        unclear |= {text: Cause(Reason.NEAR_MATCH, self.title, text, label) for text, label in meanings.near.items()}

        remarks = [self._remark(Treatment.READ_AS, tally, text, label) for text, label in meanings.same.items()]
        matching = {*labels, *meanings.same}
        for text in counts:
            if text in unclear:
                continue
            is_yes = (text in matching) != negated
            if not is_yes:
                remarks.append(self._remark(Treatment.COUNTED_AS_NO, tally, text))
            elif negated:
                remarks.append(self._remark(Treatment.COUNTED_AS_YES, tally, text))
        is_listed = among_sql(self.cell, sorted(matching))
        sql = f"NOT {is_listed}" if negated else is_listed
        return ColumnReading(self.cell, self.title, sql, unclear, tuple(remarks))

    def announce(self, reading: ColumnReading) -> ColumnReading:
        """Tells the user of each text that a reading takes for another, and returns the reading."""
        for remark in reading.remarks:
            message = f"{remark.text!r} in {self.title} is read as {remark.meaning!r}"
            if remark.treatment is Treatment.READ_AS:
                remedy = "if it means something else, give it to --keep, or list it under `keep`"
                message += f", in {counted(remark.count, 'cell')}"
                self.journal.warn(message, self.cells.locate(remark.lines.first[0]), remedy)
            elif remark.treatment is Treatment.THOUSANDS:
                message += ", and the separator marks thousands in the other cells too"
                self.journal.note(message, self.cells.locate(remark.lines.first[0]))
        return reading

    def number_readings(self) -> list[Numbers]:
        """The ways to read the column's numbers. The cells that the user calls missing take no part."""
        rows = f"(FROM {self.cells.table} WHERE NOT {among_sql(self.cell, self.missing)})"
        return readings_of(self.database, replace(self.cells, table=rows), self.cell, self.table.decimal_commas)

    def sensible_numbers(self, is_plausible: Callable[[Numbers], bool]) -> Numbers:
        """The one way to read the column's numbers that `is_plausible`. It is an error if two do."""
        return sensible_reading(self.number_readings(), is_plausible, self.cells)

    def own_numbers(self) -> Numbers:
        """The column's numbers on its own scale, where nothing that is asked of it can settle a separator.

        In a file with no decimal comma elsewhere, commas that all have just three digits after them mark thousands.
        """
        self.refuse_points_as_thousands()
        readings = self.number_readings()
        _, example = readings[-1].example
        if len(readings) > 1 and "," in example and not self.table.decimal_commas:
            return readings[-1]
        return sensible_reading(readings, lambda _: True, self.cells)

    def refuse_points_as_thousands(self) -> None:
        """Refuses a column such as 897, 1.117 and 2.040, in which a point seems to mark thousands."""
        rows = self.cells.table
        has_point = f"contains({self.cell}, '.')"
        is_grouped = rf"regexp_full_match({self.cell}, '[1-9][0-9]?\.[0-9]{{3}}')"
        pointed = self.database.rows(f"SELECT {is_grouped} FROM {rows} WHERE {has_point} LIMIT {_POINTS_SAMPLED}")
        if not pointed or (False,) in pointed:
            return
        [(line, text, is_ambiguous)] = self.database.rows(
            f"SELECT min(line) FILTER ({has_point}), arg_min({self.cell}, line) FILTER ({has_point}), "
            f"bool_and({is_grouped} OR NOT {has_point}) AND bool_or(regexp_full_match({self.cell}, '[1-9][0-9]{{2}}')) "
            f"FROM {rows}"
        )
        if is_ambiguous:
            message = f"the point in {text!r} may mark thousands, since {self.title} also has whole hundreds"
            raise InputError(message, self.cells.locate(line), "save the numbers with no thousands separator")

    def numbers(self, numbers: Numbers, kept_is_zero: bool = False) -> ColumnReading:
        """Reads each cell's number, with words for yes and no as 1 and 0. Markers are unclear, and other words NULL.

        A no needs a scale that starts at 0 or above, and a yes one that also ends at 1: on any other it is just a word.
        With `kept_is_zero`, a word that the user keeps is 0 as well.
        """
        words = self._tally(f"{numbers.sql} IS NULL AND NOT {among_sql(self.cell, self.missing)}")
        answers = answers_among(words.counts)
        kept = [text for text in words.counts if kept_is_zero and text in self.keep and text not in answers]
        if numbers.low < 0:
            answers = {}
        elif numbers.high > 1:
            answers = {text: answer for text, answer in answers.items() if not answer}
        markers = [text for text in words.counts if text not in kept and is_marker(text)]
        remarks = [self._remark(Treatment.COUNTED_AS_NO, words, text) for text in kept]
        if numbers.thousands:
            line, text = numbers.example
            [(number,)] = self.database.rows(f"SELECT {numbers.sql} FROM {self.cells.table} WHERE line = {line}")
            lines = Lines(self.cells.path, (line,))
            remarks.append(Remark(Treatment.THOUSANDS, 1, lines, self.title, text, number_text(number)))
        yeses = [text for text, answer in answers.items() if answer]
        noes = [text for text, answer in answers.items() if not answer]
        is_yes = among_sql(self.cell, yeses)
        is_no = among_sql(self.cell, [*noes, *kept])
        sql = numbers.sql
        if answers or kept:
            sql = f"coalesce({sql}, CASE WHEN {is_yes} THEN 1 WHEN {is_no} THEN 0 END)"
        return ColumnReading(self.cell, self.title, sql, self._causes(markers), tuple(remarks))

    def first_without_number(self, reading: ColumnReading) -> Location | None:
        """The place of the first cell that is neither a number nor unclear, if there is one."""
        is_word = f"({reading.sql}) IS NULL AND NOT {reading.is_unclear}"
        for (line,) in self.database.rows(f"SELECT line FROM {self.cells.table} WHERE {is_word} ORDER BY line LIMIT 1"):
            return self.cells.locate(line)
        return None

    def cuts(self, texts: Sequence[str], node: Node) -> tuple[Numbers, list[float]]:
        """The column's numbers, and on the same scale the `texts` at which the user wants to cut it in parts."""
        for text in texts:
            if typed_number(text) is None:
                remedy = (
                    f"write it like 40 or 2.5, with no thousands separator; to name a text, write {self.title}=TEXT"
                )
                raise InputError(f"{text!r} is not a number", node.location, remedy)

        def is_cut(numbers: Numbers) -> bool:
            return any(numbers.low <= self._on_its_scale(text, numbers, node) <= numbers.high for text in texts)

        # If a separator can be read in two ways, the reading is the one under which a cut falls among the numbers.
        readings = self.number_readings()
        numbers = sensible_reading(readings, is_cut, self.cells)
        if len(readings) > 1 and not numbers.thousands:
            line, text = numbers.example
            message = f"the separator in {text!r} is read as marking decimals, though it could mark thousands"
            self.journal.warn(message, self.cells.locate(line), "if it does, save the numbers without it")
        return numbers, [self._on_its_scale(text, numbers, node) for text in texts]

    def _on_its_scale(self, text: str, numbers: Numbers, node: Node) -> float:
        """The number that the user typed, on the column's scale. Among percentages, a bare 45 is taken for 45%."""
        number = typed_number(text) or 0.0
        if text.endswith("%"):
            if not numbers.percent and numbers.high > 1:
                message = f"{text} is a share, but {self.title} runs up to {number_text(numbers.high)}"
                raise InputError(message, node.location, "give the number on the column's own scale, with no % sign")
            return number
        if not numbers.percent:
            return number
        as_percent = typed_number(f"{text}%") or 0.0
        if abs(number) > 1 or not numbers.low <= number <= numbers.high:
            return as_percent
        if number and numbers.low <= as_percent <= numbers.high:
            message = f"{self.title} holds percentages, so {text} may mean {text}% or a hundred times that"
            raise InputError(message, node.location, "write it with a % sign")
        return number

    def numeric(self, numbers: Numbers) -> ColumnReading:
        """The numbers of a column that a form asks for. Any text in it but a marker is an error."""
        reading = self.numbers(numbers)
        if place := self.first_without_number(reading):
            remedy = "if it marks a missing cell, give it to --missing, or list it under `missing`"
            raise InputError(f"{self.title} is not a number here", place, remedy)
        return reading

    def compared(self, numbers: Numbers, operator: str, cut: float) -> ColumnReading:
        """Reads whether a cell's number compares by `operator` with the cut. A kept word counts as a no."""
        reading = self.numeric(numbers)
        kept = [text for text, cause in reading.unclear.items() if text in self.keep and cause.reason != Reason.MISSING]
        words = self._tally(among_sql(self.cell, kept))
        counted_as_no = tuple(self._remark(Treatment.COUNTED_AS_NO, words, text) for text in words.counts)
        return replace(
            reading.without(kept),
            sql=f"coalesce({reading.sql} {operator} {cut!r}::DOUBLE, false)",
            remarks=reading.remarks + counted_as_no,
        )

    def yes_or_no(self, form: ColumnForm) -> ColumnReading:
        """Reads whether a form with labels or a comparison holds for a cell."""
        if form.has_labels:
            return self.labels(self.labels_of(form), negated=form.operator == NOT_AMONG)
        numbers, [cut] = self.cuts([form.operand], form.node)
        return self.compared(numbers, form.operator, cut)

    def classes(self, form: ColumnForm) -> ColumnReading:
        """Reads the name of a cell's class under a form, such as `age>=40` or `25 to under 45`."""
        if not form.operator:
            return self.as_written()
        if form.is_yes_or_no:
            opposite = _OPPOSITES[form.operator]
            yes = literal(self.title + form.suffix)
            no = literal(self.title + opposite + form.operand)
            reading = self.yes_or_no(form)
            return replace(reading, sql=f"CASE WHEN {reading.sql} THEN {yes} ELSE {no} END")
        if not form.operand:
            # With `age:` and no edges, each number is a class, in one spelling. Adding 0 turns -0 into 0.
            reading = self.numeric(self.own_numbers())
            return replace(reading, sql=rf"regexp_replace(({reading.sql} + 0)::VARCHAR, '\.0$', '')")
        return self._bands(form)

    def _bands(self, form: ColumnForm) -> ColumnReading:
        """Reads the name of the band that a cell's number is in, for a form such as `age:25,45`."""
        texts = [edge.strip() for edge in form.operand.split(",")]
        numbers, cuts = self.cuts(texts, form.node)
        if cuts != sorted(set(cuts)):
            remedy = f"write them like {self.title}:25,45, with no thousands separator"
            raise InputError("the edges of the bands must rise", form.node.location, remedy)
        reading = self.numeric(numbers)
        names = [f"under {texts[0]}"]
        names += [f"{low} to under {high}" for low, high in pairwise(texts)]
        top_name = f"from {texts[-1]}"
        cases = (
            f"WHEN {reading.sql} < {cut!r}::DOUBLE THEN {literal(name)}" for cut, name in zip(cuts, names, strict=True)
        )
        return replace(reading, sql=f"CASE {' '.join(cases)} ELSE {literal(top_name)} END")
