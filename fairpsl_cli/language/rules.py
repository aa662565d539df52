"""Parsing a model: the text is cut into rules, and each is parsed alone so that one mistake hides no other."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise

from lark import Token

from fairpsl_cli.core.errors import InputError, Mistakes
from fairpsl_cli.core.journal import Journal
from fairpsl_cli.core.text import Text
from fairpsl_cli.language.java_precedence import warn_of_precedence
from fairpsl_cli.language.parsing import grade_positions, parse_tokens, tokenize
from fairpsl_cli.language.rule_builder import RuleBuilder
from fairpsl_cli.language.syntax import Rule

# The types of token with which a rule can end, and those with which one can start.
_CAN_END = {"RPAR", "RSQB", "RBRACE", "NUMBER", "NAME", "STRING", "CARDINALITY"}
_CAN_START = {"NAME", "STRING", "LPAR", "NOT", "MINUS", "NUMBER", "CARDINALITY", "FUNCTION"}
_OPENING = {"LPAR", "LSQB", "LBRACE"}
_CLOSING = {"RPAR", "RSQB", "RBRACE"}
# The types of token between the parentheses of an atom.
_IN_ARGUMENTS = {"NAME", "STRING", "NUMBER", "COMMA", "PLUS", "MINUS"}
_MOST_CUTS_TRIED = 40


def parse_rules(text: Text, journal: Journal, mistakes: Mistakes) -> list[Rule]:
    """Returns the rules that parse, and adds the errors of the others to `mistakes`."""
    rules: list[Rule] = []
    with mistakes.collect():
        tokens = _mark_weights(tokenize("rules", text))
        if not tokens:
            mistakes.add("there is no rule here", text.locate(0), "write one such as `1: Smart(X) -> Hired(X)`")
        for stretch in _stretches(tokens):
            with mistakes.collect():
                _refuse_graded(stretch, text)
                _refuse_other_weights(stretch, text, is_last=stretch[-1] is tokens[-1])
                rules += _parse_stretch(stretch, text, journal, mistakes)
    return rules


def _refuse_graded(tokens: list[Token], text: Text) -> None:
    """Raises an `InputError` at a count, share or mean, which only the formulas of specs and manifests have."""
    for index in grade_positions(tokens):
        after_variables = next((token.type for token in tokens[index:] if token.type not in ("NAME", "COMMA")), "")
        if after_variables == "COLON":
            word = tokens[index]
            raise InputError(
                f"a rule cannot hold a {word.lower()}: that belongs in a formula of a spec or a manifest",
                text.locate(word.start_pos or 0),
                "in a rule, use a sum with a filter, as in `Leader(+W) / |W| <= Hired(V) {W: Tie(V, W)}`",
            )


def _refuse_other_weights(tokens: list[Token], text: Text, is_last: bool) -> None:
    """Raises an `InputError` where an atom is in a weight in any other way than as `number * atom`."""
    types = [token.type for token in tokens]
    # A rule's own weight is in order, and the colon of a filter is another matter.
    start = types.index("COLON") + 1 if types[0] == "WEIGHT" else 0
    end = types.index("LBRACE") if "LBRACE" in types else len(types)
    misplaced = [
        after for before, after in pairwise(tokens[start:end]) if (before.type, after.type) == ("RPAR", "COLON")
    ]
    # In `Tie(A, B) * 2:`, the number was taken for the weight of the next rule.
    if types[-2:] == ["RPAR", "TIMES"] and not is_last:
        misplaced.append(tokens[-1])
    if misplaced:
        raise InputError(
            "syntax error: a weight is a number, or a number times one atom",
            text.locate(misplaced[0].start_pos or 0),
            "write it as in `1 * Tie(A, B):`; a hard rule has no weight to scale",
        )


def _strength_length(tokens: list[Token]) -> int:
    """How many of the last tokens are `* atom`. It is 0 if they do not end so."""
    if not tokens or tokens[-1].type != "RPAR":
        return 0
    opening = len(tokens) - 2
    while opening >= 0 and tokens[opening].type in _IN_ARGUMENTS:
        opening -= 1
    start = opening - 2
    if start < 0 or [token.type for token in tokens[start : opening + 1]] != ["TIMES", "NAME", "LPAR"]:
        return 0
    return len(tokens) - start


def _mark_weights(tokens: list[Token]) -> list[Token]:
    """Replaces the number of each weight, with its minus sign if it has one, by one token of the type WEIGHT.

    That number stands before a colon, or before `* atom` and a colon.
    """
    marked: list[Token] = []
    for token in tokens:
        end = len(marked) - _strength_length(marked) if token.type == "COLON" else 0
        if end and marked[end - 1].type == "NUMBER":
            number, *strength = marked[end - 1 :]
            del marked[end - 1 :]
            if marked and marked[-1].type == "MINUS":
                minus = marked.pop()
                weight = Token.new_borrow_pos("WEIGHT", f"-{number}", minus)
            else:
                weight = Token.new_borrow_pos("WEIGHT", number, number)
            weight.end_pos = number.end_pos
            marked += [weight, *strength]
        marked.append(token)
    return marked


def _stretches(tokens: list[Token]) -> Iterator[list[Token]]:
    """Cuts the tokens where a rule must end: before a weight, and after an exponent, a period or the last filter."""
    start = 0
    for index in range(1, len(tokens)):
        before = tokens[index - 1].type
        after = tokens[index].type
        closed = before in ("EXPONENT", "PERIOD", "RBRACE") and after not in ("LBRACE", "PERIOD", "EXPONENT")
        if closed or after == "WEIGHT":
            yield tokens[start:index]
            start = index
    if tokens:
        yield tokens[start:]


def _parse_stretch(tokens: list[Token], text: Text, journal: Journal, mistakes: Mistakes) -> list[Rule]:
    """Parses a stretch of tokens as one rule or, where that is what it holds, as several.

    Nothing marks the end of a weighted rule with no exponent, so a hard rule after it is in the same stretch.
    """

    def parse(*parts: list[Token]) -> list[Rule]:
        trees = [parse_tokens("rules", part, text) for part in parts]
        rules = [RuleBuilder(text).rule(tree) for tree in trees]
        for tree in trees:
            warn_of_precedence(tree, text, journal)
        return rules

    cuts = _possible_cuts(tokens)
    if tokens[0].type == "WEIGHT" and any(token.type == "PERIOD" for token in tokens):
        for cut in cuts:
            with suppress(InputError):
                return parse(tokens[:cut], tokens[cut:])
    try:
        return parse(tokens)
    except InputError:
        # A line that starts like a rule after one that ends like a rule: blame each line by itself.
        starts = [cut for cut in cuts if _starts_line(tokens, cut) and tokens[cut].type != "MINUS"]
        if not starts:
            raise
    rules = []
    for start, end in zip([0, *starts], [*starts, len(tokens)], strict=True):
        with mistakes.collect():
            rules += parse(tokens[start:end])
    return rules


def _starts_line(tokens: list[Token], index: int) -> bool:
    return tokens[index].line != tokens[index - 1].line


def _possible_cuts(tokens: list[Token]) -> list[int]:
    """The indices, outside all brackets, of the tokens that could start a second rule.

    The likeliest come first: a token that starts a line before one that does not, and a minus sign after any other.
    """
    cuts = []
    depth = 0
    for index, token in enumerate(tokens):
        before = tokens[index - 1].type if index else ""
        opens_arguments = before == "NAME" and token.type == "LPAR" and not _starts_line(tokens, index)
        if depth == 0 and before in _CAN_END and token.type in _CAN_START and not opens_arguments:
            cuts.append(index)
        if token.type in _OPENING:
            depth += 1
        elif token.type in _CLOSING:
            depth -= 1
    cuts.sort(key=lambda cut: (not _starts_line(tokens, cut), tokens[cut].type == "MINUS"))
    return cuts[:_MOST_CUTS_TRIED]
