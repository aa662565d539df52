"""Reading the fairness spec, and applying `--fairness` and `--delta` to it."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from typing import Any

from fairpsl_cli.core.errors import InputError, Location, Mistakes, did_you_mean
from fairpsl_cli.core.journal import Journal
from fairpsl_cli.fairness.measures import FOUR_FIFTHS, MEASURES, Measure, Window, exact
from fairpsl_cli.fairness.patterns import (
    EQUAL_OPPORTUNITY,
    EQUALISED_ODDS,
    EXPECTED,
    TRUTH,
    ControlTerm,
    Pattern,
    by_own_argument,
)
from fairpsl_cli.language.parsing import parse_atom, parse_formula, parse_formula_or_graded
from fairpsl_cli.language.printing import formula_text
from fairpsl_cli.language.safety import check_safe
from fairpsl_cli.language.syntax import Atom, Constant, Formula, Grade, Graded, Variable, free_variables
from fairpsl_cli.sources.base.documents import Node, cell_texts, read_document

SPEC_NAMES = ("fairness.yaml", "fairness.yml")
_NONE = "none"
_FOUR_FIFTHS = "four-fifths"
_WIDEST_RATIO = 100
# A larger delta on a ratio was most likely meant as its lower bound, such as 0.8.
_LARGEST_USUAL_DELTA = 0.6
# The keys of a spec whose fields in `Pattern` have other names.
_FIELDS = {"threshold": "true_from", "measures": "windows", "outcome": "adverse"}


def read_spec(path: Path, journal: Journal) -> list[Pattern]:
    return spec_patterns(read_document(path, journal), journal)


def spec_patterns(root: Node, journal: Journal) -> list[Pattern]:
    """The patterns of a spec. The mistakes of all of them are raised together."""
    mistakes = Mistakes()
    patterns: dict[str, Pattern] = {}
    for number, node in enumerate(_pattern_nodes(root), start=1):
        with mistakes.collect():
            pattern = _PatternReader(node, journal).read(f"pattern-{number}")
            if pattern.name in patterns:
                mistakes.add(f"two patterns are named {pattern.name!r}", node.location)
            else:
                patterns[pattern.name] = pattern
            on_same_decision = [
                other for other in patterns.values() if other.decision.predicate == pattern.decision.predicate
            ]
            if any(other.adverse != pattern.adverse for other in on_same_decision):
                remedy = "give every pattern of it the same `outcome`"
                mistakes.add(f"{pattern.decision.name} is both favourable and adverse", node.location, remedy)
    mistakes.raise_if_any()
    return list(patterns.values())


def _pattern_nodes(root: Node) -> list[Node]:
    """The node of each pattern. A spec is one pattern or a list under `patterns`, and a policy serves as a spec too."""
    entries = root.entries()
    if "policy" in entries and "patterns" in entries:
        return entries["patterns"].items()
    # A misspelt `patterns` goes on to `fields`, which reports it.
    if "patterns" not in entries and not did_you_mean("patterns", entries):
        return [root]
    nodes = root.fields(["patterns"])["patterns"].items()
    if not nodes:
        raise InputError("this spec has no patterns", root.location)
    return nodes


def parse_decision(node: Node) -> Atom:
    decision = parse_atom(node.source())
    if not free_variables(decision):
        raise InputError("the decision atom needs a variable, as in Hired(V)", decision.location)
    return decision


def parse_condition(node: Node, decision: Atom) -> Formula:
    """A formula that is true or false of each decision atom."""
    variables = free_variables(decision)
    formula = parse_formula(node.source(), variables)
    _refuse_further_variables(formula, variables)
    check_safe(formula, variables)
    return formula


def _refuse_further_variables(formula: Formula, variables: Collection[str]) -> None:
    for name, variable in free_variables(formula).items():
        if name not in variables:
            remedy = (
                f"use the decision's variables ({', '.join(variables)}), put `exists {name}:` before it, or quote it"
            )
            raise InputError(f"variable {name} is free in this formula", variable.location, remedy)


def parse_partition(node: Node, decision: Atom) -> Formula:
    """A formula whose further free variables, or else whose truth or count, sort decision atoms into classes."""
    formula = _parse_about_decision(node, decision)
    if isinstance(formula, Graded) and formula.grade is not Grade.COUNT:
        message = f"a {formula.grade} can be any number, so it does not sort people into classes"
        raise InputError(message, formula.location, f"compare it, as in `({formula_text(formula)}) < 0.5`")
    return formula


def parse_term(node: Node, decision: Atom) -> Formula:
    """A term: a formula that is true or false, one with a single further variable, or a count, share or mean."""
    term = _parse_about_decision(node, decision)
    further = [variable for name, variable in free_variables(term).items() if name not in free_variables(decision)]
    if len(further) > 1:
        names = ", ".join(variable.name for variable in further)
        remedy = f"bind all but one, as with `exists {further[1].name}:`, or write a term for each"
        raise InputError(f"a term has one further variable, and this has several: {names}", further[1].location, remedy)
    return term


def _parse_about_decision(node: Node, decision: Atom) -> Formula:
    """A safe formula, count, share or mean that mentions a variable of the decision, or is just that variable."""
    variables = free_variables(decision)
    text = node.text().strip()
    if text in variables:
        return by_own_argument(Variable(text, location=node.location))
    formula = parse_formula_or_graded(node.source(), variables)
    if isinstance(formula, Graded):
        _refuse_further_variables(formula, variables)
    if not free_variables(formula).keys() & variables.keys():
        raise InputError(
            f"this formula mentions none of the decision's variables: {', '.join(variables)}", node.location
        )
    check_safe(formula, variables)
    return formula


def parse_links(nodes: Sequence[Node], decision: Atom) -> tuple[Formula, ...]:
    """The formulas that tie one of the decision's variables to further ones. The word `none` gives no formula."""
    if [node.text().strip().lower() for node in nodes] == [_NONE]:
        return ()
    variables = free_variables(decision)
    formulas = tuple(parse_formula(node.source(), variables) for node in nodes)
    for formula, node in zip(formulas, nodes, strict=True):
        names = free_variables(formula).keys()
        shared = names & variables.keys()
        if len(shared) != 1 or len(names) < 2:
            first = next(iter(variables))
            remedy = f"write it like Knows({first}, Other) or Team({first}, Which), or say `none`"
            raise InputError(
                f"a link has one of the decision's variables ({', '.join(variables)}), and a further one",
                node.location,
                remedy,
            )
        check_safe(formula, variables)
    return formulas


def option_node(text: str, option: str) -> Node:
    """An option's text as a node, so that an error in it points at the option as it would at a line of a file."""
    return Node(text, Location(option, 1, 1, text))


class _PatternReader:
    """Reads one pattern of a spec, with one function for each of its keys."""

    def __init__(self, node: Node, journal: Journal) -> None:
        self._node = node
        self._journal = journal
        self._readers: dict[str, Callable[[Node], Any]] = {
            "name": _name,
            "protected": self._condition,
            "groups": self._partitions,
            "reference": _reference,
            "population": self._condition,
            "known": self._condition,
            "strata": self._partitions,
            "label": lambda node: None if node.value in (TRUTH, EXPECTED) else self._condition(node),
            "parity": _parity,
            "weight": self._weight,
            "threshold": _threshold,
            "observed": lambda node: node.choice("include", "exclude"),
            "min_group_size": least_size,
            "keep": cell_texts,
            "links": lambda node: parse_links(node.items(), self._decision),
            "outcome": lambda node: node.choice("favourable", "favorable", "adverse") == "adverse",
            "no_levelling_down": Node.flag,
            "measures": self._windows,
            "amount": lambda node: parse_term(node, self._decision),
            "count": lambda node: parse_term(node, self._decision),
            "controls": lambda node: tuple(map(self._control, self._listed_formulas(node))),
        }
        self._fields = node.fields(["decision", *self._readers], required=["decision"])
        self._decision = parse_decision(self._fields["decision"])

    def read(self, default_name: str) -> Pattern:
        """The pattern, under `default_name` if it has no `name`. The mistakes of all its keys are raised together."""
        fields = self._fields
        mistakes = Mistakes()
        values: dict[str, Any] = {"name": default_name}
        for key, read_value in self._readers.items():
            if key in fields:
                with mistakes.collect():
                    values[_FIELDS.get(key, key)] = read_value(fields[key])
        if isinstance(values.get("min_group_size"), Fraction):
            values["min_group_share"] = values.pop("min_group_size")
        if "label" in fields and fields["label"].value in (TRUTH, EXPECTED):
            values["unseen_label"] = fields["label"].value
        self._check_keys_together(values, mistakes)
        mistakes.raise_if_any()
        pattern = Pattern(decision=self._decision, location=self._node.location, **values)
        return pattern.with_windows(values.get("windows", ()))

    def _check_keys_together(self, values: dict[str, Any], mistakes: Mistakes) -> None:
        """Adds a mistake for each key that lacks its partner, or stands beside one that excludes it."""
        fields = self._fields
        if ("protected" in fields) == ("groups" in fields):
            remedy = "`protected` is a formula for one group; `groups`, such as Race(V, G), gives one for each value"
            mistakes.add("a pattern needs either `protected` or `groups`", self._node.location, remedy)
        if values.get("reference") == ():
            mistakes.add("name the reference group here", fields["reference"].key)
        if "reference" in fields and "groups" not in fields:
            mistakes.add("`reference` goes with `groups`", fields["reference"].key)
        if "amount" in fields and values.get("unseen_label"):
            mistakes.add("an amount has no truth to be its label", fields["label"].key, "give the label as a formula")
        if "controls" in fields and values.get("unseen_label") == EXPECTED:
            mistakes.add("`controls` need labels that are known", fields["controls"].key, "use `label: truth`")
        if ("label" in fields) != ("parity" in fields):
            remedy = f"give both, such as `label: Qualified(V)` and `parity: {EQUAL_OPPORTUNITY}`"
            lone = fields.get("label") or fields["parity"]
            mistakes.add("`label` and `parity` go together", lone.key, remedy)

    def _condition(self, node: Node) -> Formula:
        return parse_condition(node, self._decision)

    def _partitions(self, node: Node) -> tuple[Formula, ...]:
        return tuple(parse_partition(item, self._decision) for item in self._listed_formulas(node))

    def _listed_formulas(self, node: Node) -> list[Node]:
        if not node.items():
            raise InputError("give a formula here", node.key)
        written = node.location.excerpt[node.location.column - 1 :]
        texts = (str(item.value) for item in node.items())
        if written.startswith("[") and any(text.count("(") != text.count(")") for text in texts):
            raise InputError("YAML splits this list at the commas in its atoms", node.location, "quote each formula")
        return node.items()

    def _control(self, node: Node) -> ControlTerm:
        """A term, or a mapping that has a `term` or `ties` and perhaps a `name`."""
        if not isinstance(node.value, dict):
            return ControlTerm(parse_term(node, self._decision))
        if any(
            key.split()[0] in ("count", "share", "mean", "exists", "forall") for key in node.entries() if key.split()
        ):
            raise InputError("YAML takes the colon in this term for its own", node.location, "quote the term")
        fields = node.fields(["name", "term", "categories", "ties"])
        if ("term" in fields) == ("ties" in fields):
            raise InputError("a control has either a `term` or `ties`", node.location)
        name = _name(fields["name"]) if "name" in fields else ""
        if "ties" in fields:
            return ControlTerm(self._ties(fields["ties"]), name, is_ties=True)
        as_categories = "categories" in fields and fields["categories"].flag()
        return ControlTerm(parse_term(fields["term"], self._decision), name, as_categories)

    def _ties(self, node: Node) -> Formula:
        variables = free_variables(self._decision)
        formulas = parse_links([node], self._decision)
        if len(variables) > 1 or not formulas or len(free_variables(formulas[0])) > 3:
            remedy = "write them like Tie(V, W), or with a strength Tie(V, W, S), where the decision is about V alone"
            raise InputError("these are no ties between two people", node.location, remedy)
        return formulas[0]

    def _weight(self, node: Node) -> Atom:
        """The atom that holds each person's weight. It is first checked as a condition, for its variables."""
        self._condition(node)
        return parse_atom(node.source())

    def _windows(self, node: Node) -> tuple[Window, ...]:
        if isinstance(node.value, str):
            if node.value.lower() != _FOUR_FIFTHS:
                raise InputError("expected `four-fifths`, or windows such as {rd: 0.01}", node.location)
            return (FOUR_FIFTHS,)
        entries = node.fields([*MEASURES, *map(str.upper, MEASURES)])
        windows = tuple(self._window(MEASURES[name.lower()], bounds) for name, bounds in entries.items())
        if len({window.measure for window in windows}) < len(windows):
            raise InputError("a measure is given twice", node.location)
        return windows

    def _window(self, measure: Measure, node: Node) -> Window:
        if isinstance(node.value, str):
            return self._window_of_delta(measure, node)
        window = _window_of_bounds(measure, node)
        excludes_equal_rates = window.excess(0.5, 0.5) > 0
        if excludes_equal_rates:
            if "groups" in self._fields and "reference" not in self._fields:
                message = f"{window} excludes equal rates, so it cannot hold for both orders of a pair of groups"
                raise InputError(message, node.location, "name a `reference` group")
            message = f"{window} excludes equal rates, so it demands a gap"
            self._journal.warn(message, node.location, "80% is written 0.8")
        return window

    def _window_of_delta(self, measure: Measure, node: Node) -> Window:
        delta = node.number()
        if not 0 <= delta <= 1:
            raise InputError(f"delta is {node.value}, outside [0, 1]", node.location, "give bounds as [low, high]")
        window = Window.around_parity(measure, delta)
        if measure.is_ratio and delta > _LARGEST_USUAL_DELTA:
            message = f"a lone number is a delta, so this allows {window}"
            self._journal.warn(message, node.location, f"for a ratio of at least that, write {{min: {node.value}}}")
        return window


def _window_of_bounds(measure: Measure, node: Node) -> Window:
    """The window that is written `[low, high]` or `{min: low, max: high}`. One of its ends may be left open."""
    ends: Sequence[Node | None] = node.items()
    if isinstance(node.value, dict):
        fields = node.fields(["min", "max"])
        ends = [fields.get("min"), fields.get("max")]
    bounds = [None if end is None or end.value is None else exact(end.number()) for end in ends]
    given = [bound for bound in bounds if bound is not None]
    if len(bounds) != 2 or not given or given != sorted(given):
        raise InputError("expected a delta, [low, high], {min: low} or {max: high}", node.location)
    least, greatest = (0, _WIDEST_RATIO) if measure.is_ratio else (-1, 1)
    if min(given) < least or max(given) > greatest:
        raise InputError(f"bounds on {measure.name} lie from {least} to {greatest}", node.location)
    low, high = bounds
    return Window(measure, low, high)


def _reference(node: Node) -> tuple[Constant, ...]:
    return tuple(Constant(item.text(), location=node.location) for item in node.cells())


def _name(node: Node) -> str:
    if not node.text().isprintable() or not node.text().strip():
        raise InputError("a name is one line of printable text", node.location)
    return node.text()


def _parity(node: Node) -> str:
    word = node.text().lower().replace("_", "-").replace(" ", "-").replace("equalized", "equalised")
    return replace(node, value=word).choice(EQUAL_OPPORTUNITY, EQUALISED_ODDS)


def with_least_size(pattern: Pattern, given: str | None) -> Pattern:
    """The pattern with the size that was `given` to --min-group-size, if any was."""
    if given is None:
        return pattern
    least = least_size(option_node(given, "--min-group-size"))
    if isinstance(least, int):
        return replace(pattern, min_group_size=least, min_group_share=None)
    return replace(pattern, min_group_size=0, min_group_share=least)


def least_size(node: Node) -> int | Fraction:
    """The least size of a group: a count of people or, if it is written like 2%, a share of them."""
    if not node.text().endswith("%"):
        return node.count()
    percent = replace(node, value=node.text().removesuffix("%")).number()
    if not 0 <= percent <= 50:
        raise InputError("the least size of a group lies from 0% to 50%", node.location)
    return exact(percent) / 100


def _threshold(node: Node) -> float:
    if not 0 < node.number() <= 1:
        raise InputError("a threshold is above 0 and at most 1", node.location)
    return node.number()


def named_measures(names: Sequence[str], also: Sequence[str] = ()) -> list[Measure]:
    """The measures with these names. `also` has the other words that the option takes, for the remedy."""
    for name in names:
        if name not in MEASURES:
            raise InputError(f"unknown measure {name!r}", remedy=f"give one of: {', '.join([*MEASURES, *also])}")
    return [MEASURES[name] for name in dict.fromkeys(names)]


def requested_windows(names: tuple[str, ...] | None, delta: float | None) -> tuple[Window, ...] | None:
    """The windows of `--fairness` and `--delta`, which replace every pattern's own, or None to keep those."""
    if names and _NONE in names and set(names) != {_NONE}:
        raise InputError("--fairness none does not go with a measure", remedy="give only one of them")
    if names and _FOUR_FIFTHS in names:
        others = tuple(name for name in names if name != _FOUR_FIFTHS)
        if "rc" in others:
            raise InputError("four-fifths is a window on RC with its own bound", remedy="leave out rc and its --delta")
        if not others and delta is not None:
            raise InputError("four-fifths has its own bound, of 0.8", remedy="leave out --delta")
        other_windows = requested_windows(others or None, delta) or ()
        return (FOUR_FIFTHS, *other_windows)
    measures = [] if names is None or _NONE in names else named_measures(names, (_FOUR_FIFTHS, _NONE))
    if delta is None:
        if measures:
            raise InputError("--fairness needs a --delta", remedy="add one, such as --delta 0.01")
        return None if names is None else ()
    if not 0 <= delta <= 1:
        raise InputError(f"--delta is {delta:g}, outside [0, 1]")
    if not measures:
        raise InputError("--delta needs a measure to apply to", remedy="add --fairness rd, rr or rc")
    return tuple(Window.around_parity(measure, delta) for measure in measures)
