"""What the rule and formula parsers share: tokens, parse trees and the nodes of `common.lark`."""

import io
import re
import sys
from collections.abc import Sequence
from functools import cache
from importlib import resources
from typing import Any

import lark
from lark import Lark, Token, Tree, UnexpectedToken

from fairpsl_cli.core import limits
from fairpsl_cli.core.cache import cached
from fairpsl_cli.core.errors import InputError, LimitError, Location
from fairpsl_cli.core.text import Text
from fairpsl_cli.language.syntax import And, Atom, Comparison, Constant, Formula, Not, Or, Quantified, Term, Variable

NUMBER = re.compile(r"-?([0-9]+(\.[0-9]+)?|\.[0-9]+)([eE][-+]?[0-9]+)?")
_ESCAPES = {"\\": "\\", "'": "'", '"': '"', "t": "\t", "n": "\n", "r": "\r"}
_COMPARISONS = {"==": "==", "!=": "!=", "~=": "!=", "-": "!=", "%": "%", "^": "%"}
_STRAY_CHARACTERS = {
    "'\"": ("unterminated string", "close the constant with the same quote, on the same line"),
    "‘’“”": ("this is a typographic quote", "use a straight ' or \" around a constant"),
    "<>": (
        "there is no strict inequality",
        "use <= or >= between sums; a manifest's `where` or a spec's formula can compare numbers",
    ),
    "@": ("unknown function", "the functions are @Min[a, b] and @Max[a, b]"),
    "=": ("a single = does not compare constants", "use == or !="),
}
_MISTAKEN_OPERATORS = {"=>": "write -> for an implication, or >= between sums", "=<": "write <=", "<>": "write !="}


@cache
def _grammar(name: str) -> Lark:
    folder = resources.files("fairpsl_cli.grammar")
    source = "".join(folder.joinpath(f"{part}.lark").read_text("utf-8") for part in (name, "common"))

    def tables() -> bytes:
        Lark(source, parser="lalr", lexer="basic", propagate_positions=True).save(saved := io.BytesIO())
        return saved.getvalue()

    return Lark.load(io.BytesIO(cached(f"{name}.parser", f"{source}{lark.__version__}{sys.version}".encode(), tables)))


def tokenize(grammar: str, text: Text) -> list[Token]:
    tokens = []
    for token in _grammar(grammar).lex(text.content, dont_ignore=True):
        if token.type == "BLOCK_COMMENT" and not token[2:].endswith("*/"):
            raise InputError("this comment never ends", text.locate(token.start_pos or 0), "close it with */")
        if token.type == "STRAY" or token.type not in _grammar(grammar).lexer_conf.ignore:
            tokens.append(token)
    return tokens


def _stray_character(offset: int, text: Text) -> InputError:
    character, pair = text.content[offset], text.content[max(offset - 1, 0) : offset + 1]
    if pair in _MISTAKEN_OPERATORS:
        return InputError(
            f"syntax error: there is no operator {pair}", text.locate(offset - 1), _MISTAKEN_OPERATORS[pair]
        )
    known = (advice for characters, advice in _STRAY_CHARACTERS.items() if character in characters)
    message, remedy = next(known, (f"unexpected character {character!r}", "a constant goes in quotes"))
    return InputError(f"syntax error: {message}", text.locate(offset), remedy)


def parse_tokens(grammar: str, tokens: Sequence[Token], text: Text) -> Tree:
    if stray := next((token for token in tokens if token.type == "STRAY"), None):
        raise _stray_character(stray.start_pos or 0, text)
    start = text.locate(tokens[0].start_pos or 0)
    if len(tokens) > limits.RULE_TOKENS:
        raise LimitError(f"this is longer than the limit of {limits.RULE_TOKENS:,} names and symbols", start)
    parser = _grammar(grammar).parse_interactive("")
    try:
        for token in tokens:
            parser.feed_token(token)
        tree: Tree = parser.feed_eof(tokens[-1])
    except UnexpectedToken as error:
        raise _syntax_error(error, tokens, text) from None
    level, depth = [tree], 0
    while level := [child for node in level for child in node.children if isinstance(child, Tree)]:
        depth += 1
        if depth > limits.NESTING:
            raise LimitError(f"this is nested deeper than the limit of {limits.NESTING}", start)
    return tree


def _syntax_error(error: UnexpectedToken, tokens: Sequence[Token], text: Text) -> InputError:
    ended = error.token.type == "$END"
    location = text.locate((tokens[-1].end_pos if ended else error.token.start_pos) or 0)
    if "LPAR" in error.expected and "COMPARE" in error.expected:
        remedy = "an atom needs its arguments in parentheses, as in Student(X)"
    elif "COLON" in error.expected:
        remedy = "expected a colon, as in `exists X: Knows(V, X)` or `{X: Adult(X)}`"
    elif "RPAR" in error.expected and sum((token == "(") - (token == ")") for token in tokens) > 0:
        remedy = "a parenthesis is not closed"
    elif "NAME" in error.expected:
        remedy = "expected an atom, a variable or a quoted constant"
    else:
        remedy = "check the operators and parentheses before it"
    found = "it ends too early" if ended else f"unexpected {str(error.token)!r}"
    return InputError(f"syntax error: {found}", location, remedy)


class NodeBuilder:
    """Turns the parse trees of terms, atoms and logical connectives into syntax nodes."""

    def __init__(self, text: Text) -> None:
        self._text = text

    def locate(self, node: Any) -> Location:
        return self._text.locate((node if isinstance(node, Token) else node.meta).start_pos or 0)

    def term(self, node: Any) -> Term:
        location = self.locate(node)
        if isinstance(node, Tree):
            if node.data == "sum_variable":
                return Variable(str(node.children[1]), summed=True, location=location)
            return Constant("".join(map(str, node.children)), location=location)
        if node.type == "NAME":
            return Variable(str(node), location=location)

        def unescape(match: re.Match[str]) -> str:
            if match[1] not in _ESCAPES:
                raise InputError(f"unknown escape {match[0]}", location, "write a backslash as \\\\")
            return _ESCAPES[match[1]]

        return Constant(re.sub(r"\\(.)", unescape, node[1:-1]), location=location)

    def atom(self, tree: Tree) -> Atom:
        name, *arguments = tree.children
        if len(arguments) > limits.ARITY:
            raise LimitError(f"this atom has more than {limits.ARITY} arguments", self.locate(tree))
        return Atom(str(name), tuple(map(self.term, arguments)), location=self.locate(tree))

    def comparison(self, tree: Tree) -> Comparison:
        left, operator, right = tree.children
        terms = (self.term(left), self.term(right))
        return Comparison(
            _COMPARISONS[re.sub(r"(?s)(?<=.).+(?=.)", "", str(operator))], terms, location=self.locate(tree)
        )

    def _order(self, tree: Tree) -> Comparison:
        left, operator, right = tree.children
        terms = self.term(left), self.term(right)
        for term in terms:
            if isinstance(term, Constant) and not NUMBER.fullmatch(term.text):
                raise InputError(f"{operator} compares numbers, and {term.text!r} is not one", term.location)
        return Comparison({"≤": "<=", "≥": ">="}.get(str(operator), str(operator)), terms, location=self.locate(tree))

    def formula(self, tree: Any) -> Formula:
        location, children = self.locate(tree), tree.children
        match tree.data:
            case "atom":
                atom = self.atom(tree)
                if atom.summed:
                    raise InputError("a summation variable belongs in the sums of an arithmetic rule", location)
                return atom
            case "comparison":
                return self.comparison(tree)
            case "order":
                return self._order(tree)
            case "group":
                return self.formula(children[0])
            case "negation":
                return Not(self.formula(children[1]), location=location)
            case "conjunction":
                return And(tuple(map(self.formula, children[::2])), location=location)
            case "disjunction":
                return Or(tuple(map(self.formula, children[::2])), location=location)
            case "implies":
                condition = Not(self.formula(children[0]), location=location)
                return Or((condition, self.formula(children[2])), location=location)
            case "quantified":
                names = tuple(map(str, children[1:-2]))
                return Quantified(children[0].type == "FORALL", names, self.formula(children[-1]), location=location)
        raise InputError(
            "expected an atom or a comparison here, not arithmetic",
            location,
            "negate with !, and give an arithmetic rule one of <=, >= and =",
        )


def parse_formula(text: Text) -> Formula:
    tokens = tokenize("formulas", text)
    if not tokens:
        raise InputError("the formula is empty", text.locate(0))
    return NodeBuilder(text).formula(parse_tokens("formulas", tokens, text))


def parse_atom(text: Text) -> Atom:
    atom = parse_formula(text)
    if not isinstance(atom, Atom):
        raise InputError("expected one atom here, such as Hired(V)", text.locate(0))
    return atom
