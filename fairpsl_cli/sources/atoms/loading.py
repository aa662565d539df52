"""From a catalog to evidence: read each source, give constants ids, and merge each predicate's rows."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from fairpsl_cli.core.arrays import Floats, Ints, Mask
from fairpsl_cli.core.database import Database
from fairpsl_cli.core.errors import LimitError, Location, Mistakes
from fairpsl_cli.core.journal import Journal
from fairpsl_cli.core.threads import in_order
from fairpsl_cli.evidence.constants import ABSENT, Constants
from fairpsl_cli.evidence.formulas import Evaluator, above_zero
from fairpsl_cli.evidence.joins import Bindings, lookup
from fairpsl_cli.evidence.kinds import Kind, Role
from fairpsl_cli.evidence.store import Evidence, Original, Relation
from fairpsl_cli.language.syntax import free_variables
from fairpsl_cli.options.inputs import Inputs
from fairpsl_cli.sources.atoms.dictionary import build_dictionary
from fairpsl_cli.sources.atoms.merging import SourceRows, merge
from fairpsl_cli.sources.atoms.stager import Stager
from fairpsl_cli.sources.atoms.unclear_rows import reading_record, unpredicted_people
from fairpsl_cli.sources.atoms.unmapped import unmapped_columns
from fairpsl_cli.sources.base.catalog import Catalog, Derived, Predicate
from fairpsl_cli.sources.base.frames import Frame, OwnArrays
from fairpsl_cli.sources.base.staging import Staged, StagedSources
from fairpsl_cli.sources.formats.guessing import first_row_is_header

# The roles of the rows that make up a predicate's relation. Rows in any other role go to `Evidence.others`.
_LISTED = (Role.TARGET, Role.OBSERVED)
# The tab, the line breaks, DOS's end-of-file mark and NUL: a TSV file of results could not hold these.
_UNWRITABLE = b"\t\n\r\x1a\0"

# The rows of each predicate's sources, by its lower-case name.
_Rows = dict[str, list[SourceRows]]
# One predicate's relations by their role. The one of its observations and targets has None.
_Relations = dict[Role | None, Relation]


def load_evidence(
    catalog: Catalog,
    wanted: Collection[str],
    roles: Collection[Role],
    mentioned: Iterable[str],
    inputs: Inputs,
    journal: Journal,
    derive: bool = True,
    optional: Collection[str] = (),
    traced: Collection[str] = (),
) -> Evidence:
    """Loads the wanted predicates' observations and targets, and their rows in the further `roles`.

    `mentioned` are the constants in rules and formulas, which get ids too. Without `derive` no targets are derived,
    for a caller that only looks for mistakes and whose formulas may be unsound. The `optional` predicates are
    background: they are loaded without a word, and one with a mistake is left out. The ledger is told what reading
    did to the rows of the `traced` predicates.
    """
    predicates = {key: replace(catalog.predicates[key]) for key in sorted({*wanted, *optional})}
    mentioned = list(mentioned)
    mistakes = Mistakes()

    with Database() as database:
        stager = Stager(database, catalog, inputs, predicates.values())
        # The wanted ones come first, so that a table which they share is opened with its warnings.
        wanted_predicates = {key: predicates[key] for key in sorted(wanted)}
        staged = stager.stage_all(wanted_predicates, [*_LISTED, *roles], journal, mistakes)
        optional_predicates = {key: predicates[key] for key in sorted(optional)}
        staged |= _stage_background(stager, optional_predicates, roles, inputs, journal)
        kinds = {kind for predicate in predicates.values() for kind in predicate.kinds}
        staged_and_traced = {key: staged[key] for key in sorted(wanted) if key in traced}
        constants, dictionary = _dictionary(database, staged, staged_and_traced, mentioned, kinds)
        rows, incomplete = _encode(database, staged, dictionary)
        reading = reading_record(database, staged_and_traced, dictionary)
        unmapped = tuple(unmapped_columns(stager.opened, catalog.predicates.values()))

    # What there is to say of the background goes to these two, and no further.
    quiet = journal.muted()
    ignored = Mistakes()
    needed = {key: sources for key, sources in rows.items() if key in wanted}
    background = {key: sources for key, sources in rows.items() if key not in wanted}
    written = [constants.id_of(text, kind) for text in mentioned for kind in {*kinds, Kind.TEXT}]
    rows = _without_headers(needed, constants, written, journal, mistakes)
    _refuse_line_breaks(rows, constants, mistakes)
    rows |= _without_headers(background, constants, written, quiet, ignored)

    originals = tuple(_originals(rows, constants))
    evidence = Evidence(constants, {}, {}, incomplete, reading, originals, unmapped, stager.absent)

    def merged(key: str, its_journal: Journal) -> _Relations:
        relations: _Relations = {}
        with (mistakes if key in wanted else ignored).collect():
            speaking = its_journal if key in wanted else quiet
            _merge_into(relations, predicates[key], rows[key], roles, constants, speaking)
        if None not in relations and key not in wanted and not inputs.model:
            _warn_of_unread(predicates[key], its_journal)
        return relations

    keys = sorted(rows)
    for key, relations in zip(keys, journal.side_by_side(merged, keys), strict=True):
        for role, relation in relations.items():
            if role is None:
                evidence.relations[key] = relation
            else:
                evidence.others[key, role] = relation
    mistakes.raise_if_any()

    if derive:
        _add_derived_targets(evidence, wanted_predicates, rows, inputs, journal)
    _number_targets(evidence)
    return evidence


def _stage_background(
    stager: Stager, predicates: dict[str, Predicate], roles: Collection[Role], inputs: Inputs, journal: Journal
) -> StagedSources:
    """Stages the predicates that nothing mentions, as far as they can be read. A mistake in one is no error."""
    background_roles = [*_LISTED, *roles] if inputs.model else _LISTED
    quiet = journal.muted()
    staged: StagedSources = {}
    for key, predicate in predicates.items():
        mistakes = Mistakes()
        with suppress(LimitError):
            staged[key] = stager.stage(predicate, background_roles, quiet, mistakes)
        if (mistakes or key not in staged) and not inputs.model:
            _warn_of_unread(predicate, journal)
    return staged


def _merge_into(
    relations: _Relations,
    predicate: Predicate,
    sources: list[SourceRows],
    roles: Collection[Role],
    constants: Constants,
    journal: Journal,
) -> None:
    """Adds a predicate's own relation, and one more for each of the `roles` in which it has a source."""
    relations[None] = merge(predicate, _in_roles(sources, _LISTED), constants, journal)
    for role in roles:
        in_role = _in_roles(sources, [role])
        if in_role:
            relations[role] = merge(predicate, in_role, constants, journal)


def _add_derived_targets(
    evidence: Evidence, predicates: dict[str, Predicate], rows: _Rows, inputs: Inputs, journal: Journal
) -> None:
    """Adds the targets that formulas yield, in the order of writing, so that each formula sees those before it."""
    key_of: dict[Derived, str] = {}
    for key, predicate in predicates.items():
        for source in predicate.sources.get(Role.TARGET, []):
            if isinstance(source, Derived):
                key_of[source] = key
    for source in sorted(key_of, key=lambda source: source.order):
        key = key_of[source]
        targets = _derive(source, evidence, inputs)
        if not len(targets.line):
            journal.warn("this formula yields no target", source.head.location)
        rows[key].append(targets)
        evidence.relations[key] = merge(predicates[key], _in_roles(rows[key], _LISTED), evidence.constants, journal)


def _warn_of_unread(predicate: Predicate, journal: Journal) -> None:
    message = f"{predicate.name} has a mistake, so it tells nothing of who is known or linked"
    journal.warn(message, predicate.location, "`fairpsl check` says what is wrong")


def _in_roles(sources: list[SourceRows], roles: Collection[Role]) -> list[SourceRows]:
    return [rows for rows in sources if rows.role in roles]


def _number_targets(evidence: Evidence) -> None:
    """Gives every target its column in the program."""
    columns_used = 0
    for relation in evidence.inferred:
        relation.column[relation.targets] = columns_used + np.arange(len(relation.targets))
        columns_used += len(relation.targets)


def _all_staged(staged: StagedSources) -> list[Staged]:
    return [source for sources in staged.values() for _, source in sources]


def _all_rows(rows: _Rows) -> list[SourceRows]:
    return [source for sources in rows.values() for source in sources]


def _incomplete_queries(staged: StagedSources) -> list[str]:
    """The distinct queries for the first argument of the rows that a missing cell left out."""
    queries = [source.incomplete for source in _all_staged(staged) if source.incomplete]
    return list(dict.fromkeys(queries))


def _dictionary(
    database: Database, staged: StagedSources, traced: StagedSources, mentioned: list[str], kinds: set[Kind]
) -> tuple[Constants, str]:
    """The constants of all the `staged` sources, and the name of a table of their `id` and `name`.

    The people on the unclear rows of the `traced` sources get ids too, so that the ledger can name them. So do the
    constants that rules and formulas have `mentioned`, in the spelling of each of the arguments' `kinds`.
    """
    # Each query of one column, with whether a point may mark thousands in it.
    columns: dict[str, bool] = {}
    for source in _all_staged(staged):
        for index in range(source.arity):
            columns[f"SELECT a{index} FROM ({source.query})"] = source.point_may_mark_thousands(index)
    columns |= dict.fromkeys([*_incomplete_queries(staged), *unpredicted_people(traced)], False)
    return build_dictionary(database, columns, mentioned, kinds)


def _encode(database: Database, staged: StagedSources, dictionary: str) -> tuple[_Rows, Ints]:
    """Every source's rows as ids, and the ids on rows that a missing cell left out.

    `dictionary` is a table of the constants' `id` and `name`.
    """

    def fetch(request: tuple[str, int]) -> tuple[Ints, Floats, Ints]:
        query, arity = request
        joins = " ".join(f"JOIN {dictionary} k{index} ON k{index}.name = a{index}" for index in range(arity))
        id_columns = ", ".join(f"k{index}.id AS a{index}" for index in range(arity))
        arrays = database.arrays(f"SELECT line, value::DOUBLE AS value, {id_columns} FROM ({query}) {joins}")
        ids = np.array([arrays[f"a{index}"] for index in range(arity)])
        return ids, arrays["value"], arrays["line"]

    # Sources that differ only in their values share a query, which is run once.
    requests = list(dict.fromkeys((source.query, source.arity) for source in _all_staged(staged)))
    fetched = dict(zip(requests, in_order(fetch, requests), strict=True))

    def encoded(role: Role, source: Staged) -> SourceRows:
        ids, value, line = fetched[source.query, source.arity]
        if source.values:
            all_lines, all_values = source.values
            value = all_values[np.searchsorted(all_lines, line)]
        return SourceRows(role, source, ids, value, line)

    rows = {key: [encoded(role, source) for role, source in sources] for key, sources in staged.items()}
    # The NULL matches nothing, and keeps the query valid if no row is incomplete.
    names = " UNION ALL ".join(["SELECT NULL", *_incomplete_queries(staged)])
    incomplete = database.arrays(f"SELECT id FROM {dictionary} WHERE name IN ({names})")["id"]
    return rows, incomplete


def _originals(rows: _Rows, constants: Constants) -> Iterator[Original]:
    """Yields the constants of each argument that came from a user's frame, or as whole numbers, in that type."""
    # Many predicates may share a column of ids, so the last copy of each column is used again.
    copies: dict[tuple[Frame, int], Original] = {}
    for key, sources in rows.items():
        for source in sources:
            frame = source.staged.frame
            for position, column in enumerate(source.staged.columns):
                if column is None or isinstance(frame, OwnArrays):
                    continue
                if frame is None and column not in source.staged.integers:
                    continue
                # For each constant, one line on which it stands, or 0.
                line_of = np.zeros(constants.count, dtype=np.int32)
                line_of[source.ids[position]] = source.line
                ids = np.flatnonzero(line_of)
                if frame is None:
                    yield Original(key, position, ids, None)
                    continue
                copy = copies.get((frame, column))
                if copy is None or not np.array_equal(copy.ids, ids):
                    copy = Original(key, position, ids, frame.values(column, line_of[ids] - 1))
                    copies[frame, column] = copy
                yield replace(copy, predicate=key, position=position)


def _without_headers(
    rows: _Rows, constants: Constants, written: list[int], journal: Journal, mistakes: Mistakes
) -> _Rows:
    """The rows without each first row that turns out to be a header.

    `written` are the constants that rules and formulas mention.
    """
    every_source = _all_rows(rows)
    # A first row is more likely to be data if one of its constants is known from anywhere else.
    is_known = np.zeros(constants.count, dtype=bool)
    is_known[written] = True
    for source in every_source:
        if _doubtful_line(source):
            is_known[source.ids.compress(source.line != _doubtful_line(source), axis=1)] = True
        else:
            is_known[source.ids] = True
    _warn_of_skipped_data(every_source, is_known, constants, journal)
    sure_headers = [source.staged.first_row for source in every_source if source.staged.first_value_is_word]
    headings = {cell for header in sure_headers for cell in header}

    def without_header(source: SourceRows) -> SourceRows:
        if not _doubtful_line(source):
            return source
        rest = source.line != _doubtful_line(source)
        seen_elsewhere = bool(is_known[source.ids[:, ~rest]].any())
        # A first row that is a mistake is dropped too, so that it causes no further one.
        with mistakes.collect():
            if not first_row_is_header(source.staged, seen_elsewhere, headings, journal):
                return source
        return replace(source, ids=source.ids[:, rest], value=source.value[rest], line=source.line[rest])

    return {key: [without_header(source) for source in sources] for key, sources in rows.items()}


def _doubtful_line(source: SourceRows) -> int:
    """The line of the source's first row if that may be a header, and otherwise 0."""
    location = source.staged.first_location
    return location.line if location else 0


def _warn_of_skipped_data(sources: list[SourceRows], is_known: Mask, constants: Constants, journal: Journal) -> None:
    """Warns of each row that `--header yes` skipped, if one of its cells is a constant that is known as data."""
    for source in sources:
        if not source.staged.skipped_row:
            continue
        location, cells = source.staged.skipped_row
        if any(constant != ABSENT and is_known[constant] for constant in map(constants.id_of, cells)):
            message = "--header yes skips this line, but other rows mention it as data"
            journal.warn(message, location, "give this file a header too")


def _refuse_line_breaks(rows: _Rows, constants: Constants, mistakes: Mistakes) -> None:
    """Adds a mistake for each source with a constant that could not be written to a TSV file."""
    unwritable = constants.strings.holding(_UNWRITABLE)
    if not len(unwritable):
        return
    for source in _all_rows(rows):
        lines = source.line[np.isin(source.ids, unwritable).any(axis=0)]
        if len(lines):
            message = "a constant here holds a tab or a line break, or DOS's end-of-file mark"
            mistakes.add(message, Location(source.staged.path, int(lines.min())), "check the quotes on this row")


def _derive(source: Derived, evidence: Evidence, inputs: Inputs) -> SourceRows:
    """One target for each solution of the formula, except where the atom is listed already."""
    evaluator = Evaluator(evidence, above_zero, inputs.row_limit)
    solutions = evaluator.solve(source.formula, Bindings.unit(), free_variables(source.head))
    ids = evidence.instantiate(source.head, solutions)
    ids = ids[:, lookup(ids, evidence.relations[source.head.predicate].ids) < 0]
    place = source.head.location
    arity, count = ids.shape
    staged = Staged("", arity, place.path, repeats_expected=True)
    return SourceRows(Role.TARGET, staged, ids, np.zeros(count), np.full(count, place.line, dtype=np.int32))
