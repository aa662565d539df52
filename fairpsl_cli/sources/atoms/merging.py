"""From the rows of a predicate's sources to one sorted relation."""

from dataclasses import dataclass, replace

import numpy as np

from fairpsl_cli.core.arrays import Floats, Ints, compacted, run_starts, sort_order
from fairpsl_cli.core.errors import Mistakes, counted
from fairpsl_cli.core.journal import Journal
from fairpsl_cli.evidence.constants import Constants
from fairpsl_cli.evidence.joins import row_keys
from fairpsl_cli.evidence.kinds import Role
from fairpsl_cli.evidence.store import OBSERVED, Relation
from fairpsl_cli.language.printing import ground_atom
from fairpsl_cli.sources.base.catalog import Predicate
from fairpsl_cli.sources.base.staging import Staged

_MOST_REPORTED = 5


@dataclass(frozen=True)
class SourceRows:
    """One source's rows, with ids for constants. `ids` has the shape (arguments, rows)."""

    role: Role
    staged: Staged
    ids: Ints
    value: Floats
    line: Ints


def merge(predicate: Predicate, sources: list[SourceRows], constants: Constants, journal: Journal) -> Relation:
    """Sorts a predicate's rows into one relation, and merges those that are identical.

    Every target gets the `column` 0 for now. Two rows of one atom that disagree are an error.
    """
    sources = [*sources, *(_swapped(rows) for rows in sources if rows.staged.symmetric)]
    # Each concatenation starts with an empty array, since there may be no source at all.
    no_ids = np.empty((len(predicate.kinds), 0), np.int32)
    ids = np.concatenate([no_ids, *(rows.ids for rows in sources)], axis=1)
    keys = row_keys(ids)
    order = sort_order(keys)
    is_first = run_starts(keys[order])
    has_repeats = not is_first.all()
    line = np.concatenate([np.empty(0, np.int32), *(rows.line for rows in sources)])
    source = np.repeat(np.arange(len(sources), dtype=np.int32), [len(rows.line) for rows in sources])
    if has_repeats:
        # The rows of one atom go in the order of their files and lines, so that messages name the later one.
        order = np.lexsort((line, source, keys))
    ids = ids.take(order, axis=1)
    line = line[order]
    source = source[order]

    is_target = np.array([rows.role is Role.TARGET for rows in sources], dtype=bool).take(source)
    value = np.concatenate([np.empty(0), *(rows.value for rows in sources)])[order]
    value = np.where(is_target, 0.0, value)
    column = np.where(is_target, 0, OBSERVED).astype(np.int32)
    paths = tuple(rows.staged.path for rows in sources)
    value = compacted(value)
    source = compacted(source)
    relation = Relation(predicate.name, predicate.is_open, predicate.kinds, ids, value, column, paths, source, line)
    if not has_repeats:
        return relation

    expected = np.array([rows.staged.repeats_expected for rows in sources])[source]
    _check_repeats(relation, np.flatnonzero(~is_first), expected, constants, journal)
    return replace(
        relation,
        ids=ids[:, is_first],
        value=value[is_first],
        column=column[is_first],
        source=source[is_first],
        line=line[is_first],
    )


def _swapped(rows: SourceRows) -> SourceRows:
    """The rows with their first two arguments swapped."""
    positions = [1, 0, *range(2, len(rows.ids))]
    return replace(rows, ids=rows.ids[positions])


def _check_repeats(
    relation: Relation, repeats: Ints, expected: np.ndarray, constants: Constants, journal: Journal
) -> None:
    """Refuses a repeated atom with another role or value, and warns of the other repeats unless they are `expected`.

    `repeats` are the rows that have the same atom as the row before them. `expected` has an entry for every row.
    """

    def atom(row: int) -> str:
        return ground_atom(relation.name, constants.names(relation.ids[:, row]))

    mistakes = Mistakes()
    other_role = relation.column[repeats] != relation.column[repeats - 1]
    for row in repeats[other_role][:_MOST_REPORTED]:
        message = f"{atom(row)} is both observed and a target (at {relation.location(row - 1)})"
        mistakes.add(message, relation.location(row), "remove it from one of the two files")
    other_value = relation.value[repeats] != relation.value[repeats - 1]
    for row in repeats[~other_role & other_value][:_MOST_REPORTED]:
        values = f"{relation.value[row]:g} here and {relation.value[row - 1]:g} at {relation.location(row - 1)}"
        mistakes.add(f"{atom(row)} is listed twice: {values}", relation.location(row), "keep one of the rows")
    mistakes.raise_if_any()
    surprising = repeats[~expected[repeats]]
    if len(surprising):
        message = f"merged {counted(len(surprising), 'repeated row')} of {relation.name}, such as {atom(surprising[0])}"
        journal.warn(message, relation.location(surprising[0]))
