"""Evaluating first-order formulas by joins and anti-joins, two-valued and closed-world."""

from collections.abc import Callable, Iterable, Mapping, Set
from itertools import permutations

import numpy as np

from fairpsl_cli.core.arrays import Floats, Ints, Mask
from fairpsl_cli.core.errors import InputError, LimitError, Location
from fairpsl_cli.evidence.joins import Bindings, Matches, lookup
from fairpsl_cli.evidence.kinds import Kind
from fairpsl_cli.evidence.store import OBSERVED, Evidence, Relation
from fairpsl_cli.language.safety import join_order, normal_form, written_name
from fairpsl_cli.language.syntax import (
    And,
    Atom,
    Comparison,
    Constant,
    Formula,
    Not,
    Or,
    Quantified,
    Term,
    Variable,
    free_variables,
    leaves,
)

_ORDERS = {"<": np.less, "<=": np.less_equal, ">": np.greater, ">=": np.greater_equal}
# Says which of some listed atoms are true, and may refuse one that is neither true nor false.
Reading = Callable[[Atom, Relation, Ints], Mask]


def above_zero(atom: Atom, relation: Relation, rows: Ints) -> Mask:
    return (relation.value[rows] > 0) | (relation.column[rows] != OBSERVED)


def too_large(size: str, limit: int, location: Location) -> LimitError:
    return LimitError(
        f"this joins {size} rows, and the limit is {limit:,}",
        location,
        "look for atoms that share no variable, or raise the limit with --max-ground-rules",
    )


class Evaluator:
    """`tables` stand for atoms by name, and are true wherever they have a row."""

    def __init__(
        self,
        evidence: Evidence,
        reading: Reading,
        limit: int,
        tables: Mapping[str, Bindings] = {},
        kinds: Mapping[str, Kind] = {},
    ) -> None:
        self._evidence, self._reading, self._limit, self._tables = evidence, reading, limit, tables
        self._kinds = dict(kinds)

    def holds(self, formula: Formula, rows: Bindings) -> Mask:
        """Whether the formula is true on each row, which binds all its free variables."""
        return self._holds(self._prepare(formula), rows)

    def solve(self, formula: Formula, rows: Bindings, names: Iterable[str]) -> Bindings:
        """The ways to extend the rows so that the formula is true, as distinct sorted rows over `names`."""
        wanted = tuple(names)
        return self._extend(self._prepare(formula), rows, set(wanted)).project(wanted)[0]

    def _prepare(self, formula: Formula) -> Formula:
        normal = normal_form(formula)
        self._kinds |= self._evidence.kinds_of_variables(leaves(normal))
        return normal

    def _holds(self, formula: Formula, rows: Bindings) -> Mask:
        match formula:
            case Atom():
                offered, listed = self._atoms(formula)
                found = lookup(rows.of(offered.names), offered.ids)
                true = found >= 0
                true[true] = self._read(formula, listed[found[true]])
                return true
            case Comparison() if formula.is_numeric:
                self._check_shares(formula, rows)
                return _ORDERS[formula.operator](*(self._numbers(term, rows) for term in formula.terms))
            case Comparison():
                return self._compare(formula, rows)
            case Not(operand=operand):
                return ~self._holds(operand, rows)
            case And(operands=operands) | Or(operands=operands):
                decisive = isinstance(formula, Or)
                undecided = np.ones(len(rows), dtype=bool)
                for operand in operands:
                    undecided[undecided] = self._holds(operand, rows.take(undecided)) != decisive
                return undecided != decisive
            case Quantified(operand=operand):
                asked, which = rows.project(free_variables(formula))
                witnessed = self._extend(operand, asked, set(asked.names))
                return (lookup(asked.ids, witnessed.of(asked.names)) >= 0)[which]
        raise TypeError(formula)

    def _extend(self, formula: Formula, rows: Bindings, keep: Set[str]) -> Bindings:
        """Joins the formula's unbound variables onto the rows. Variables outside `keep` may be dropped."""
        if free_variables(formula).keys() <= set(rows.names):
            return rows.take(self._holds(formula, rows))
        match formula:
            case Atom():
                return self._join(formula, rows)
            case Comparison(terms=(Variable(name=left), Variable(name=right))):
                known, new = (left, right) if left in rows.names else (right, left)
                return Bindings((*rows.names, new), np.vstack([rows.ids, rows[known]]))
            case Quantified(operand=operand):
                return self._extend(operand, rows, keep)
            case Or(operands=operands):
                names = tuple(name for name in dict.fromkeys([*rows.names, *free_variables(formula)]) if name in keep)
                parts = [self._extend(operand, rows, keep).of(names) for operand in operands]
                return Bindings(names, np.concatenate(parts, axis=1)).project(names)[0]
            case And(operands=operands):
                ordered = join_order(operands, set(rows.names))
                for index, operand in enumerate(ordered):
                    needed = set(keep).union(*map(free_variables, ordered[index + 1 :]))
                    rows = self._extend(operand, rows, needed)
                    if not needed >= set(rows.names):
                        rows = rows.project(name for name in rows.names if name in needed)[0]
                return rows
        raise TypeError(formula)

    def _atoms(self, atom: Atom) -> tuple[Bindings, Ints]:
        if atom.predicate in self._tables:
            table = self._tables[atom.predicate]
            return table, np.arange(len(table))
        return self._evidence.select(atom)

    def _read(self, atom: Atom, listed: Ints) -> Mask:
        if atom.predicate in self._tables:
            return np.ones(len(listed), dtype=bool)
        return self._reading(atom, self._evidence.relations[atom.predicate], listed)

    def _join(self, atom: Atom, rows: Bindings) -> Bindings:
        offered, listed = self._atoms(atom)
        shared = [name for name in offered.names if name in rows.names]
        new = [name for name in offered.names if name not in rows.names]
        matches = Matches.between(rows.of(shared), offered.of(shared))
        if (size := int(matches.counts.sum())) > max(self._limit, len(offered)):
            raise too_large(f"{size:,}", self._limit, atom.location)
        left, right = matches.pairs()
        true = self._read(atom, listed[right])
        return Bindings((*rows.names, *new), np.vstack([rows.ids[:, left[true]], offered.of(new)[:, right[true]]]))

    def _numbers(self, term: Term, rows: Bindings) -> Floats:
        if isinstance(term, Constant):
            return np.full(len(rows), float(term.text))
        constants = self._evidence.constants
        if np.isnan(numbers := constants.numbers[rows[term.name]]).any():
            [text] = constants.names(rows[term.name][np.isnan(numbers)][:1])
            remedy = "write numbers like 25 or 2.5; list a marker of a missing value under `missing` in a manifest"
            raise InputError(
                f"{written_name(term.name)} is {text!r} here, which is not a number", term.location, remedy
            )
        if obstacle := constants.incomparable(rows[term.name]):
            message = f"{written_name(term.name)} cannot be compared, as {obstacle.cause}"
            raise InputError(message, term.location, obstacle.remedy)
        return numbers

    def _check_shares(self, comparison: Comparison, rows: Bindings) -> None:
        """Refuses a bound such as 45 for cells such as `45%`, which are shares, and so would all be on one side."""
        constants = self._evidence.constants
        percentages = constants.notes.percentages
        for term, bound in permutations(comparison.terms):
            if not (isinstance(term, Variable) and isinstance(bound, Constant)):
                continue
            is_too_large = abs(float(bound.text)) > np.abs(constants.numbers[percentages]).max(initial=1)
            if is_too_large and np.isin(rows[term.name], percentages).any():
                message = f"{written_name(term.name)} holds percentages, and none is as large as {bound.text}"
                raise InputError(message, term.location, "a percentage is a share: write 0.45 for 45%")

    def _compare(self, comparison: Comparison, rows: Bindings) -> Mask:
        constants, kind = self._evidence.constants, comparison_kind(comparison, self._kinds)
        left, right = (
            np.full(len(rows), constants.id_of(term.text, kind)) if isinstance(term, Constant) else rows[term.name]
            for term in comparison.terms
        )
        if comparison.operator != "%":
            return np.equal(left, right) == (comparison.operator == "==")
        return left < right if kind is Kind.TEXT else constants.numeric_rank[left] < constants.numeric_rank[right]


def comparison_kind(comparison: Comparison, kinds: Mapping[str, Kind]) -> Kind:
    typed = (kinds[term.name] for term in comparison.terms if isinstance(term, Variable) and term.name in kinds)
    return next(typed, Kind.TEXT)
