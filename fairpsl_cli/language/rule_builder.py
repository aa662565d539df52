"""From the parse tree of one rule to a clause or a linear relation."""

from collections.abc import Iterator
from typing import Any

from lark import Token, Tree

from fairpsl_cli.core.errors import InputError
from fairpsl_cli.language.parsing import NodeBuilder
from fairpsl_cli.language.syntax import (
    And,
    Atom,
    Cardinality,
    Clause,
    Coefficient,
    Comparison,
    Filter,
    Formula,
    Linear,
    Literal,
    Not,
    Number,
    Operation,
    Or,
    Rule,
    Summand,
)

_LARGEST_NUMBER = 1e15


def mentions_atom(tree: Tree) -> bool:
    return any(node.data in ("atom", "comparison") for node in tree.iter_subtrees())


def factors(tree: Any) -> list[tuple[str, Any]]:
    """A product as pairs of an operator and a factor. Standing side by side is multiplication."""
    pairs, operator = [], "*"
    for child in tree.children if tree.data == "product" else [tree]:
        if isinstance(child, Token):
            operator = str(child)
        else:
            pairs.append((operator, child))
            operator = "*"
    return pairs


def signed_terms(tree: Any) -> list[tuple[str, Any]]:
    children = ["+", *tree.children] if tree.data == "sum" else ["+", tree]
    return list(zip(map(str, children[::2]), children[1::2], strict=True))


class RuleBuilder(NodeBuilder):
    def rule(self, tree: Any) -> Rule:
        weight, _, statement, exponent, period, *filters = tree.children
        location = self.locate(tree)
        if weight is not None and period is not None:
            raise InputError(
                "a rule has a weight or a final period, not both",
                self.locate(period),
                "remove the period for a weighted rule, or the weight for a hard one",
            )
        if weight is None and period is None:
            raise InputError(
                "syntax error: the rule needs a weight or a final period",
                location,
                "start it with a weight such as `1:`, or end it with ` .` to make it hard",
            )
        power = "1" if exponent is None else exponent[1:].strip()
        if power not in ("1", "2"):
            raise InputError(f"syntax error: there is no exponent {power}", self.locate(exponent), "use ^1 or ^2")
        if exponent is not None and weight is None:
            raise InputError("a hard rule takes no exponent", self.locate(exponent), "remove it, or add a weight")
        if filters and statement.data != "relation":
            raise InputError("only an arithmetic rule can have a filter", self.locate(filters[0]))
        built = self._linear(statement, filters) if statement.data == "relation" else self._clause(statement)
        if weight is None:
            return Rule(None, built, False, location=location)
        return Rule(self._number(weight), built, power == "2", (weight.start_pos, weight.end_pos), location=location)

    def _number(self, token: Token) -> float:
        value = float(token)
        if value and not 1 / _LARGEST_NUMBER <= abs(value) <= _LARGEST_NUMBER:
            raise InputError(f"the number {token} is out of range", self.locate(token), "use 0, or 1e-15 to 1e15")
        return value

    def _clause(self, tree: Any) -> Clause:
        if tree.data not in ("implies", "implied"):
            return Clause((), tuple(self._literals(self.formula(tree), Or)))
        body, head = tree.children[::2] if tree.data == "implies" else tree.children[::-2]
        return Clause(tuple(self._literals(self.formula(body), And)), tuple(self._literals(self.formula(head), Or)))

    def _literals(self, formula: Formula, connective: type[And | Or]) -> Iterator[Literal]:
        if isinstance(formula, And | Or):
            if not isinstance(formula, connective):
                part = "body joins its literals with &" if connective is And else "head joins its literals with |"
                raise InputError(f"a rule's {part}", formula.location, "write one rule for each alternative")
            for operand in formula.operands:
                yield from self._literals(operand, connective)
            return
        negated = False
        while isinstance(formula, Not):
            formula, negated = formula.operand, not negated
        if not isinstance(formula, Atom | Comparison):
            raise InputError("only an atom or a comparison can be negated", formula.location, "!(A & B) is !A | !B")
        yield Literal(formula, negated)

    def _linear(self, tree: Any, filters: list[Any]) -> Linear:
        left, relation, right = tree.children
        built = tuple(
            Filter(str(each.children[0]), self.formula(each.children[2]), location=self.locate(each.children[0]))
            for each in filters
        )
        linear = Linear(tuple(self._summands(left, False)), str(relation), tuple(self._summands(right, False)), built)
        if not any(isinstance(summand.operand, Atom) for summand in linear.summands):
            raise InputError("this rule has no atom", self.locate(tree))
        return linear

    def _summands(self, tree: Any, subtracted: bool) -> Iterator[Summand]:
        for sign, term in signed_terms(tree):
            minus = subtracted != (sign == "-")
            if not mentions_atom(term):
                yield Summand(minus, self._coefficient(term), None)
            elif term.data == "group":
                yield from self._summands(term.children[0], minus)
            elif term.data == "comparison":
                yield Summand(minus, Number(1.0), self.comparison(term))
            else:
                yield self._scaled_atom(term, minus)

    def _scaled_atom(self, tree: Any, subtracted: bool) -> Summand:
        pairs = factors(tree)
        index = next(index for index, (_, factor) in enumerate(pairs) if mentions_atom(factor))
        operator, atom = pairs[index]
        while atom.data == "group":
            atom = atom.children[0]
        if atom.data != "atom":
            remedies = {
                "minus": "write -1 * P(X)",
                "negation": "write 1 - P(X) for a negated atom",
                "sum": "multiply each atom, as in 2 * A(X) + 2 * B(X)",
            }
            remedy = remedies.get(atom.data, "a summand has the form 2 * P(X) / 3")
            raise InputError("a sum is made of atoms with coefficients", self.locate(atom), remedy)
        after = pairs[index + 1 :]
        if operator == "/" or any(mentions_atom(factor) for _, factor in after):
            raise InputError("atoms cannot multiply or divide: a rule is linear", self.locate(tree))
        if any(operator == "*" for operator, _ in after):
            raise InputError("a coefficient goes before its atom", self.locate(after[-1][1]), "write 2 * P(X)")
        parts = [(operator, self._coefficient(factor)) for operator, factor in pairs[:index] + after]
        if index == 0:
            parts.insert(0, ("*", Number(1.0)))
        return Summand(subtracted, self._combined(parts, tree), self.atom(atom))

    def _combined(self, parts: list[tuple[str, Coefficient]], tree: Any) -> Coefficient:
        return Operation(parts[0][1], tuple(parts[1:]), location=self.locate(tree)) if parts[1:] else parts[0][1]

    def _coefficient(self, tree: Any) -> Coefficient:
        location, children = self.locate(tree), tree.children
        match tree.data:
            case "number":
                return Number(self._number(children[0]), location=location)
            case "cardinality":
                return Cardinality(children[0][1:-1].strip(), location=location)
            case "group":
                return self._coefficient(children[0])
            case "minus":
                operand = self._coefficient(children[1])
                if isinstance(operand, Number):
                    return Number(-operand.value, location=location)
                return Operation(Number(-1.0), (("*", operand),), location=location)
            case "function":
                first, second = map(self._coefficient, children[1:])
                return Operation(first, ((str(children[0]), second),), location=location)
            case "sum" | "product":
                parts = signed_terms(tree) if tree.data == "sum" else factors(tree)
                return self._combined([(operator, self._coefficient(part)) for operator, part in parts], tree)
        raise InputError("expected a number here, not a logical operator", location)
