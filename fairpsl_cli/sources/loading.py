"""From a catalog to evidence: read each source, give constants ids, and merge each predicate's rows."""

from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from fairpsl_cli.core.arrays import Floats, Ints, run_starts
from fairpsl_cli.core.database import Database
from fairpsl_cli.core.errors import InputError, LimitError, Location, Mistakes, counted
from fairpsl_cli.core.journal import Journal
from fairpsl_cli.core.options import Inputs
from fairpsl_cli.evidence.constants import ABSENT, Constants
from fairpsl_cli.evidence.formulas import Evaluator, above_zero
from fairpsl_cli.evidence.joins import Bindings, lookup, row_keys
from fairpsl_cli.evidence.kinds import Kind, Role
from fairpsl_cli.evidence.store import OBSERVED, Evidence, Relation
from fairpsl_cli.language.printing import ground_atom
from fairpsl_cli.language.syntax import free_variables
from fairpsl_cli.sources.catalog import Catalog, Columns, Derived, InlineRows, Predicate, WideTable
from fairpsl_cli.sources.cells import typed_sql
from fairpsl_cli.sources.guessing import first_row_is_header
from fairpsl_cli.sources.list_files import stage_inline_rows, stage_list_file
from fairpsl_cli.sources.staging import Staged
from fairpsl_cli.sources.wide_tables import OpenTable, open_table, stage_columns

_LISTED = (Role.TARGET, Role.OBSERVED)


@dataclass(frozen=True)
class _Rows:
    """One source's rows, with ids for constants."""

    role: Role
    staged: Staged
    ids: Ints
    value: Floats
    line: Ints


def load_evidence(
    catalog: Catalog,
    wanted: Collection[str],
    roles: Collection[Role],
    mentioned: Iterable[str],
    inputs: Inputs,
    journal: Journal,
    derive: bool = True,
    optional: Collection[str] = (),
) -> Evidence:
    """Loads the wanted predicates' observations and targets, and their rows in the further `roles`.

    Without `derive` it only looks for mistakes, since the formulas of derived targets may be unsound. The
    `optional` predicates are background: they are loaded without a word, and left out if they have a mistake.
    """
    database, mistakes = Database(), Mistakes()
    predicates = {key: catalog.predicates[key] for key in sorted({*wanted, *optional})}
    quiet, ignored = journal.muted(), Mistakes()
    stager = _Stager(database, catalog.default_kind, inputs)
    # The wanted ones come first, so that a table which they share is opened with its warnings.
    staged = {key: stager.stage(predicates[key], [*_LISTED, *roles], journal, mistakes) for key in sorted(wanted)}
    for key in sorted(optional):
        with suppress(LimitError):
            staged[key] = stager.stage(predicates[key], _LISTED, quiet, ignored)

    every = [each for sources in staged.values() for _, each in sources]
    incomplete = [each.incomplete for each in every if each.incomplete]
    columns = [f"SELECT a{index} FROM ({each.query})" for each in every for index in range(each.arity)]
    kinds = {kind for predicate in predicates.values() for kind in predicate.kinds}
    constants = Constants(database, columns + incomplete, mentioned, kinds)
    rows = {key: [_encode(database, constants, *each) for each in sources] for key, sources in staged.items()}
    named = f"SELECT id FROM {constants.table} WHERE name IN ({' UNION ALL '.join(['SELECT NULL', *incomplete])})"
    evidence = Evidence(database, constants, {}, {}, database.arrays(named)["id"])
    database.drop_all_but(constants.table)
    needed = {key: rows[key] for key in wanted}
    _drop_headers(needed, constants, journal, mistakes)
    _refuse_line_breaks(needed, constants, database, mistakes)
    _drop_headers({key: sources for key, sources in rows.items() if key in optional}, constants, quiet, ignored)

    for key in sorted(rows):
        own_journal, own_mistakes = (quiet, ignored) if key in optional else (journal, mistakes)
        with own_mistakes.collect():
            listed = [each for each in rows[key] if each.role in _LISTED]
            evidence.relations[key] = _merge(predicates[key], listed, constants, own_journal)
            for role in roles:
                if others := [each for each in rows[key] if each.role is role]:
                    evidence.others[key, role] = _merge(predicates[key], others, constants, own_journal)
    mistakes.raise_if_any()

    derivations = [(key, each) for key in sorted(wanted) for each in predicates[key].sources.get(Role.TARGET, [])]
    derived = [(key, source) for key, source in derivations if derive and isinstance(source, Derived)]
    for key, source in sorted(derived, key=lambda pair: pair[1].head.location.line):
        rows[key].append(_derive(source, evidence, inputs))
        if not len(rows[key][-1].line):
            journal.warn("this formula yields no target", source.head.location)
        listed = [each for each in rows[key] if each.role in _LISTED]
        evidence.relations[key] = _merge(predicates[key], listed, constants, journal)

    columns_used = 0
    for relation in evidence.inferred:
        relation.column[relation.targets] = columns_used + np.arange(len(relation.targets))
        columns_used += len(relation.targets)
    return evidence


class _Stager:
    def __init__(self, database: Database, kind: Kind, inputs: Inputs) -> None:
        self._database, self._default_kind, self._inputs = database, kind, inputs
        self._tables: dict[WideTable, OpenTable] = {}

    def stage(
        self, predicate: Predicate, roles: Iterable[Role], journal: Journal, mistakes: Mistakes
    ) -> list[tuple[Role, Staged]]:
        database, staged = self._database, []
        for role in roles:
            for source in predicate.sources.get(role, []):
                journal.time_left()
                with mistakes.collect():
                    if isinstance(source, Derived):
                        continue
                    if isinstance(source, InlineRows):
                        each = stage_inline_rows(database, source, predicate)
                    elif isinstance(source, Columns):
                        each = stage_columns(database, source, self._open(source.table, journal), role, journal)
                    else:
                        each = stage_list_file(database, source, predicate, role, self._inputs, journal)
                    if predicate.arity is not None:
                        predicate.kinds = predicate.kinds or (self._default_kind,) * predicate.arity
                        staged.append((role, self._typed(each, predicate)))
        predicate.kinds = predicate.kinds or (self._default_kind,) * (predicate.arity or 1)
        return staged

    def _open(self, table: WideTable, journal: Journal) -> OpenTable:
        if table not in self._tables:
            self._tables[table] = open_table(self._database, table, self._inputs, journal)
        return self._tables[table]

    def _typed(self, staged: Staged, predicate: Predicate) -> Staged:
        if set(predicate.kinds) == {Kind.TEXT}:
            return staged
        cells = [typed_sql(f"a{index}", kind) for index, kind in enumerate(predicate.kinds)]
        for index, cell in enumerate(cells):
            query = f"SELECT line, a{index} FROM ({staged.query}) WHERE {cell} IS NULL ORDER BY line LIMIT 1"
            for line, text in self._database.rows(query):
                needed = "an integer" if predicate.kinds[index] is Kind.INTEGER else "a number"
                message = f"argument {index + 1} of {predicate.name} must be {needed}, not {text!r}"
                raise InputError(message, Location(staged.path, line), "if this is a header, say --header yes")
        arguments = ", ".join(f"{cell} AS a{index}" for index, cell in enumerate(cells))
        return replace(staged, query=f"SELECT line, {arguments}, value FROM ({staged.query})")


def _encode(database: Database, constants: Constants, role: Role, staged: Staged) -> _Rows:
    positions = range(staged.arity)
    joins = " ".join(f"JOIN {constants.table} k{index} ON k{index}.name = a{index}" for index in positions)
    ids = ", ".join(f"k{index}.id AS a{index}" for index in positions)
    found = database.arrays(f"SELECT line, value::DOUBLE AS value, {ids} FROM ({staged.query}) {joins}")
    return _Rows(role, staged, np.array([found[f"a{index}"] for index in positions]), found["value"], found["line"])


def _drop_headers(rows: dict[str, list[_Rows]], constants: Constants, journal: Journal, mistakes: Mistakes) -> None:
    def first_line(each: _Rows) -> int:
        return each.staged.first_location.line if each.staged.first_location else 0

    every = [each for sources in rows.values() for each in sources]
    seen = np.zeros(constants.count, dtype=bool)
    seen[constants.mentioned] = True
    for each in every:
        seen[each.ids[:, each.line != first_line(each)] if first_line(each) else each.ids] = True
    for location, row in (each.staged.skipped_row for each in every if each.staged.skipped_row):
        if any(known != ABSENT and seen[known] for known in map(constants.id_of, row)):
            journal.warn(
                "--header yes skips this line, but other rows mention it as data",
                location,
                "give this file a header too",
            )
    headings = {cell for each in every if each.staged.first_value_is_word for cell in each.staged.first_row}
    for sources in rows.values():
        for index, each in enumerate(sources):
            if not first_line(each):
                continue
            rest = each.line != first_line(each)
            with mistakes.collect():
                if not first_row_is_header(each.staged, bool(seen[each.ids[:, ~rest]].any()), headings, journal):
                    continue
            sources[index] = replace(each, ids=each.ids[:, rest], value=each.value[rest], line=each.line[rest])


def _refuse_line_breaks(
    rows: dict[str, list[_Rows]], constants: Constants, database: Database, mistakes: Mistakes
) -> None:
    query = f"SELECT id FROM {constants.table} WHERE regexp_matches(name, '[\\t\\n\\r\\x1a]')"
    if len(unwritable := database.arrays(query)["id"]):
        for each in (each for sources in rows.values() for each in sources):
            if (lines := each.line[np.isin(each.ids, unwritable).any(axis=0)]).size:
                message = "a constant here holds a tab or a line break, or DOS's end-of-file mark"
                mistakes.add(message, Location(each.staged.path, int(lines.min())), "check the quotes on this row")


def _merge(predicate: Predicate, sources: list[_Rows], constants: Constants, journal: Journal) -> Relation:
    """Sorts a predicate's rows, and merges those that are identical."""
    ids = np.concatenate([np.empty((len(predicate.kinds), 0), np.int32), *(each.ids for each in sources)], axis=1)
    keys = row_keys(ids)
    order = np.argsort(keys)
    first = run_starts(keys[order])
    line = np.concatenate([np.empty(0, np.int32), *(each.line for each in sources)])
    source = np.repeat(np.arange(len(sources), dtype=np.int32), [len(each.line) for each in sources])
    if not first.all():
        order = np.lexsort((line, source, keys))
    ids, line, source = ids[:, order], line[order], source[order]
    is_target = np.array([each.role is Role.TARGET for each in sources], dtype=bool)[source]
    value = np.where(is_target, 0.0, np.concatenate([np.empty(0), *(each.value for each in sources)])[order])
    column = np.where(is_target, 0, OBSERVED).astype(np.int32)
    paths = tuple(each.staged.path for each in sources)
    relation = Relation(predicate.name, predicate.is_open, predicate.kinds, ids, value, column, paths, source, line)
    if first.all():
        return relation
    expected = np.array([each.staged.repeats_expected for each in sources])[source]
    _check_repeats(relation, np.flatnonzero(~first), expected, constants, journal)
    return replace(
        relation, ids=ids[:, first], value=value[first], column=column[first], source=source[first], line=line[first]
    )


def _check_repeats(
    relation: Relation, repeats: Ints, expected: np.ndarray, constants: Constants, journal: Journal
) -> None:
    def atom(row: int) -> str:
        return ground_atom(relation.name, constants.names(relation.ids[:, row]))

    mistakes = Mistakes()
    other_role = relation.column[repeats] != relation.column[repeats - 1]
    for row in repeats[other_role][:5]:
        message = f"{atom(row)} is both observed and a target (at {relation.location(row - 1)})"
        mistakes.add(message, relation.location(row), "remove it from one of the two files")
    for row in repeats[~other_role & (relation.value[repeats] != relation.value[repeats - 1])][:5]:
        values = f"{relation.value[row]:g} here and {relation.value[row - 1]:g} at {relation.location(row - 1)}"
        mistakes.add(f"{atom(row)} is listed twice: {values}", relation.location(row), "keep one of the rows")
    mistakes.raise_if_any()
    if len(surprising := repeats[~expected[repeats]]):
        message = f"merged {counted(len(surprising), 'repeated row')} of {relation.name}, such as {atom(surprising[0])}"
        journal.warn(message, relation.location(surprising[0]))


def _derive(source: Derived, evidence: Evidence, inputs: Inputs) -> _Rows:
    """One target for each solution of the formula, except where the atom is observed."""
    evaluator = Evaluator(evidence, above_zero, inputs.max_ground_rules)
    solutions = evaluator.solve(source.formula, Bindings.unit(), free_variables(source.head))
    ids = evidence.instantiate(source.head, solutions)
    ids = ids[:, lookup(ids, evidence.relations[source.head.predicate].ids) < 0]
    place, count = source.head.location, ids.shape[1]
    staged = Staged("", len(ids), place.path, repeats_expected=True)
    return _Rows(Role.TARGET, staged, ids, np.zeros(count), np.full(count, place.line, dtype=np.int32))
