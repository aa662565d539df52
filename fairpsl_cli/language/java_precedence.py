"""Warnings for arithmetic that Java PSL groups differently: there a coefficient runs on over + and -."""

from itertools import pairwise
from typing import Any

from lark import Tree

from fairpsl_cli.core.journal import Journal
from fairpsl_cli.core.text import Text
from fairpsl_cli.language.rule_builder import factors, mentions_atom, signed_terms


def warn_of_precedence(tree: Tree, text: Text, journal: Journal) -> None:
    for node in tree.iter_subtrees():
        is_side = node is not tree and node.data == "relation"
        sums = node.children[::2] if is_side else [node] if node.data == "sum" and mentions_atom(node) else []
        for each in sums:
            if _read_differently(signed_terms(each)):
                journal.warn(
                    "Java PSL groups this sum differently; fairpsl reads it as written",
                    text.locate(each.meta.start_pos),
                    "put parentheses around each term, and both read it the same way",
                )


def _read_differently(terms: list[tuple[str, Any]]) -> bool:
    if any(len(_divisors(term)) > 1 for _, term in terms):
        return True
    for (sign, term), (_, following) in pairwise(terms):
        if not mentions_atom(following):
            if _divisors(term) or (sign == "-" and not mentions_atom(term)):
                return True
        elif not mentions_atom(term) and not mentions_atom(factors(following)[0][1]):
            return True
    return False


def _divisors(term: Any) -> list[Any]:
    pairs = factors(term)
    atoms = [index for index, (_, factor) in enumerate(pairs) if mentions_atom(factor)]
    return pairs[atoms[0] + 1 :] if atoms else []
