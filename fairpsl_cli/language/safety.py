"""The order in which a formula's parts can be joined, so that no variable ranges over a whole domain."""

from collections.abc import Iterable, Iterator, Set
from dataclasses import replace
from functools import lru_cache
from itertools import count

from fairpsl_cli.core.errors import InputError
from fairpsl_cli.language.syntax import And, Atom, Comparison, Formula, Not, Or, Quantified, Variable, free_variables

# Quantified variables are renamed apart with this mark, which no user's name contains.
_MARK, _UNIVERSAL = "#", "*"


def written_name(variable: str) -> str:
    return variable.partition(_MARK)[0]


def was_universal(variable: str) -> bool:
    return variable.endswith(_UNIVERSAL)


def normal_form(formula: Formula) -> Formula:
    """The same formula with no `forall`, negation only on leaves and on `exists`, and no name quantified twice."""
    return _normal(formula, False, {}, count())


def _normal(formula: Formula, negated: bool, names: dict[str, str], serial: Iterator[int]) -> Formula:
    match formula:
        case Atom(terms=terms) | Comparison(terms=terms):
            renamed = tuple(
                replace(term, name=names.get(term.name, term.name)) if isinstance(term, Variable) else term
                for term in terms
            )
            leaf = replace(formula, terms=renamed)  # type: ignore[arg-type]
            return Not(leaf) if negated else leaf
        case Not(operand=operand):
            return _normal(operand, not negated, names, serial)
        case And(operands=operands) | Or(operands=operands):
            connective = And if isinstance(formula, And) != negated else Or
            parts = [_normal(operand, negated, names, serial) for operand in operands]
            flat = (each for part in parts for each in (part.operands if isinstance(part, connective) else [part]))
            return connective(tuple(flat))
        case Quantified(universal=universal, variables=variables, operand=operand):
            fresh = {name: f"{name}{_MARK}{next(serial)}{_UNIVERSAL * universal}" for name in variables}
            exists = _exists(tuple(fresh.values()), _normal(operand, universal, names | fresh, serial))
            return Not(exists) if universal != negated else exists
    raise TypeError(formula)


def _exists(variables: tuple[str, ...], operand: Formula) -> Quantified:
    if isinstance(operand, Or):
        # Each alternative need only bind the variables that it uses.
        return Quantified(False, (), Or(tuple(_exists(variables, each) for each in operand.operands)))
    return Quantified(False, tuple(name for name in variables if name in free_variables(operand)), operand)


@lru_cache(maxsize=4096)
def can_evaluate(formula: Formula, bound: frozenset[str]) -> bool:
    """Whether joins can find every solution of a formula in normal form, given values for `bound`."""
    unbound = free_variables(formula).keys() - bound
    match formula:
        case Atom():
            return True
        case Comparison(operator=operator, terms=terms):
            anchored = any(isinstance(term, Variable) and term.name in bound for term in terms)
            return not unbound or (operator == "==" and anchored)
        case Not(operand=operand):
            return not unbound and can_evaluate(operand, bound)
        case Quantified(operand=operand):
            return can_evaluate(operand, bound)
        case Or(operands=operands):
            return all(can_evaluate(each, bound) and unbound <= free_variables(each).keys() for each in operands)
        case And(operands=operands):
            return len(join_order(operands, bound)) == len(operands)
    raise TypeError(formula)


def join_order(conjuncts: Iterable[Formula], bound: Set[str]) -> list[Formula]:
    """Filters first, then parts that share a variable with what is bound. It stops short where none can follow."""
    waiting = [(conjunct, frozenset(free_variables(conjunct))) for conjunct in conjuncts]
    ordered, known = [], frozenset(bound)
    while waiting:
        waiting.sort(key=lambda entry: (not entry[1] <= known, not entry[1] & known))
        ready = next((entry for entry in waiting if can_evaluate(entry[0], entry[1] & known)), None)
        if ready is None:
            break
        waiting.remove(ready)
        ordered.append(ready[0])
        known |= ready[1]
    return ordered


def check_safe(formula: Formula, bound: Iterable[str]) -> None:
    normal, known = normal_form(formula), frozenset(bound)
    if not can_evaluate(normal, known):
        variable = _unbound_variable(normal, known)
        name = written_name(variable.name)
        raise InputError(
            f"nothing says what {name} ranges over",
            variable.location,
            f"tie it to an atom, as in `exists {name}: Knows(V, {name}) & ...` "
            f"or `forall {name}: Knows(V, {name}) -> ...`",
        )


def _unbound_variable(formula: Formula, bound: frozenset[str]) -> Variable:
    unbound = [variable for name, variable in free_variables(formula).items() if name not in bound]
    if isinstance(formula, And):
        ordered = join_order(formula.operands, bound)
        stuck = next(operand for operand in formula.operands if operand not in ordered)
        return _unbound_variable(stuck, bound.union(*map(free_variables, ordered)))
    if isinstance(formula, Quantified) or (isinstance(formula, Not) and not unbound):
        return _unbound_variable(formula.operand, bound)
    if isinstance(formula, Or):
        for operand in formula.operands:
            if not can_evaluate(operand, bound):
                return _unbound_variable(operand, bound)
        return next(each for each in unbound if any(each.name not in free_variables(one) for one in formula.operands))
    return unbound[0]
