"""Syntax nodes as text. Parsing the text gives the same node again."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType

from fairpsl_cli.language.syntax import (
    And,
    Atom,
    Cardinality,
    Clause,
    Coefficient,
    Comparison,
    Constant,
    Formula,
    Literal,
    Not,
    Number,
    Operation,
    Or,
    Quantified,
    Rule,
    Summand,
    Term,
)

_ESCAPES = str.maketrans({"\\": "\\\\", "'": "\\'", "\t": "\\t", "\n": "\\n", "\r": "\\r"})

# Text to print in place of variables.
Substitution = Mapping[str, str]
_AS_WRITTEN: Substitution = MappingProxyType({})


def quoted(constant: str) -> str:
    return f"'{constant.translate(_ESCAPES)}'"


def ground_atom(name: str, constants: Sequence[str]) -> str:
    return f"{name}({', '.join(map(quoted, constants))})"


def number_text(value: float) -> str:
    return repr(float(value)).removesuffix(".0")


def _term(term: Term, substitution: Substitution) -> str:
    if isinstance(term, Constant):
        return quoted(term.text)
    return f"+{term.name}" if term.summed else substitution.get(term.name, term.name)


def formula_text(formula: Formula, substitution: Substitution = _AS_WRITTEN) -> str:
    match formula:
        case Atom(name=name, terms=terms):
            return f"{name}({', '.join(_term(term, substitution) for term in terms)})"
        case Comparison(operator=operator, terms=terms) if formula.is_numeric:
            sides = (term.text if isinstance(term, Constant) else _term(term, substitution) for term in terms)
            return f" {operator} ".join(sides)
        case Comparison(operator=operator, terms=(left, right)):
            return f"({_term(left, substitution)} {operator} {_term(right, substitution)})"
        case Not(operand=operand):
            text = _operand(operand, substitution)
            return f"!({text})" if isinstance(operand, Comparison) and operand.is_numeric else f"!{text}"
        case And(operands=operands):
            return " & ".join(_operand(operand, substitution) for operand in operands)
        case Or(operands=operands):
            return " | ".join(_operand(operand, substitution, bare=And) for operand in operands)
        case Quantified(universal=universal, variables=variables, operand=operand):
            outer = {name: text for name, text in substitution.items() if name not in variables}
            match operand:
                case Or(operands=(Not(operand=condition), conclusion)) if universal:
                    body = f"{_operand(condition, outer, bare=And)} -> {_operand(conclusion, outer, bare=And)}"
                case _:
                    body = formula_text(operand, outer)
            return f"{'forall' if universal else 'exists'} {', '.join(variables)}: {body}"
    raise TypeError(formula)


def _operand(formula: Formula, substitution: Substitution, bare: type = Atom) -> str:
    text = formula_text(formula, substitution)
    return text if isinstance(formula, Atom | Comparison | Not | bare) else f"({text})"


def _coefficient(coefficient: Coefficient) -> str:
    match coefficient:
        case Number(value=value):
            return number_text(value)
        case Cardinality(variable=variable):
            return f"|{variable}|"
        case Operation(first=first, rest=[("@Min" | "@Max" as function, second)]):
            return f"{function}[{_coefficient(first)}, {_coefficient(second)}]"
        case Operation(first=first, rest=rest):
            return f"({_coefficient(first)} {' '.join(f'{operator} {_coefficient(part)}' for operator, part in rest)})"
    raise TypeError(coefficient)


def _summand(summand: Summand, substitution: Substitution) -> str:
    coefficient = summand.coefficient
    if summand.operand is None:
        return _coefficient(coefficient)
    operand = formula_text(summand.operand, substitution)
    if coefficient == Number(1.0):
        return operand
    divides = isinstance(coefficient, Operation) and all(operator == "/" for operator, _ in coefficient.rest)
    if isinstance(coefficient, Operation) and divides and coefficient.first == Number(1.0):
        return " / ".join([operand, *(_coefficient(part) for _, part in coefficient.rest)])
    return f"{_coefficient(coefficient)} * {operand}"


def _sum(summands: Sequence[Summand], substitution: Substitution) -> str:
    terms = (f"{'-' if summand.subtracted else '+'} {_summand(summand, substitution)}" for summand in summands)
    return " ".join(terms)[2:]


def _literals(literals: Sequence[Literal], connective: str, substitution: Substitution) -> str:
    return connective.join("!" * literal.negated + formula_text(literal.operand, substitution) for literal in literals)


def rule_text(rule: Rule, substitution: Substitution = _AS_WRITTEN) -> str:
    statement, filters = rule.statement, ""
    if isinstance(statement, Clause):
        sides = [_literals(statement.body, " & ", substitution), _literals(statement.head, " | ", substitution)]
        text = " -> ".join(side for side in sides if side)
    else:
        text = f"{_sum(statement.left, substitution)} {statement.relation} {_sum(statement.right, substitution)}"
        filters = "".join(
            f" {{{each.variable}: {formula_text(each.condition, substitution)}}}" for each in statement.filters
        )
    if rule.weight is None:
        return f"{text} .{filters}"
    return f"{number_text(rule.weight)}: {text}{' ^2' * rule.squared}{filters}"
