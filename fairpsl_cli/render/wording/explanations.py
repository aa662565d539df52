"""An explanation in words."""

from collections.abc import Iterable, Iterator

from fairpsl_cli.core import tolerances
from fairpsl_cli.core.errors import counted
from fairpsl_cli.explaining.balances import Balance, Direction
from fairpsl_cli.explaining.explaining import Explained
from fairpsl_cli.explaining.facts import Fact
from fairpsl_cli.explaining.membership import Claim, Counted, Derivation, Example, RowCount
from fairpsl_cli.language.syntax import Grade
from fairpsl_cli.render.wording.points import analysts_lines
from fairpsl_cli.render.wording.reasons import ADVERSE, outcome_lines

_TRUTHS = {True: "true", False: "false", None: "unknown"}


def explanation_lines(explained: Explained) -> list[str]:
    """An explanation for the analyst: the outcome or score, the person's groups, and the forces on the score."""
    points = [line for breakdown in explained.points for line in ("", *analysts_lines(breakdown, explained.top))]
    if explained.fact.origin:
        return [_fact(explained.fact), "It is evidence, so no rule moves it.", *points]
    lines = _opening_lines(explained)
    if not explained.canonical:
        lines.append("This value was not settled, so other optima may give it another.")
    elif explained.tied:
        low, high = explained.tied
        lines.append(
            f"Only the tie-break toward 0.5 decided this: optima give it any value from {low:.3f} to {high:.3f}."
        )
    lines += points
    for membership in explained.memberships:
        lines += ["", f"Pattern {membership.pattern}: {membership.group}", *_reasons(membership.claims, depth=1)]
    # The first balance is the atom's own. The others are of atoms that hard rules lead to.
    own_balance = explained.balances[0]
    totals = _totals(own_balance) if own_balance.balanced else []
    if totals:
        lines += ["", "What holds the score there, by rule (+ pushes it up)", *totals]
    for balance in explained.balances:
        led_to = "" if balance is own_balance else ", which a hard rule leads to"
        lines += ["", f"Forces on {balance.fact.atom} = {balance.fact.value:g}{led_to}", *_forces(balance)]
    if explained.unfollowed:
        lines += ["", f"Hard rules lead on to at least {counted(explained.unfollowed, 'more atom')}."]
    if not explained.forces_are_unique:
        lines += ["", "With linear or hard rules, these forces are one valid certificate among several."]
    return lines


def _opening_lines(explained: Explained) -> list[str]:
    """The decision and what settled it, if there is one, and the score with and without fairness."""
    fact = explained.fact
    baseline = explained.baseline
    if not explained.outcome:
        if baseline is None:
            return [f"{fact.atom} = {fact.value:.6f}; no fairness window is enforced"]
        return [f"{fact.atom} = {fact.value:.6f} with fairness, and {baseline:.6f} without"]

    score = f"The score is {fact.value:.6f}"
    if baseline is not None:
        if abs(baseline - (fact.value or 0)) > tolerances.INVISIBLE:
            score += f" with fairness, and {baseline:.6f} without"
        else:
            score += ", with fairness or without"
    lines = outcome_lines(fact.atom, explained.outcome)
    if explained.adverse:
        lines.append(ADVERSE)
    return [*lines, "", f"{score}. The rest is about how it came to be."]


def _fact(fact: Fact) -> str:
    if fact.value is None:
        return f"{fact.atom} is not listed, so it is 0"
    source = f"observed at {fact.origin}" if fact.origin else "inferred"
    return f"{fact.atom} = {fact.value:g}, {source}"


def _reasons(reasons: Iterable[Derivation], depth: int) -> Iterator[str]:
    """A line for each reason, with the reasons for it indented below."""
    for reason in reasons:
        match reason:
            case Fact():
                text = _fact(reason)
            case RowCount(predicate=name, count=count):
                text = f"{name} has {count:,} such rows"
            case Claim(key=key):
                lead = f"{key}: " if key else ""
                text = f"{lead}{reason.text} is {_TRUTHS[reason.true]}"
            case Counted(key=key):
                lead = f"{key}: " if key else ""
                text = f"{lead}{_counted(reason)}"
            case Example():
                text = _example(reason)
        yield "  " * depth + text
        yield from _reasons(getattr(reason, "reasons", ()), depth + 1)


def _example(example: Example) -> str:
    kind = "counter-example" if example.against else "witness"
    if None in example.values.values():
        return f"there is no {kind} for {', '.join(example.values)}"
    bindings = ", ".join(f"{name} = {value}" for name, value in example.values.items())
    return f"{kind}: {bindings}" if example.is_sure else f"possible {kind}: {bindings}"


def _counted(term: Counted) -> str:
    """What a count, share or mean found, such as `Leader(W) holds for 3 of the 12 W with Tie('a', W), ...`."""
    variables = ", ".join(term.variables)
    if len(term.variables) > 1:
        variables = f"({variables})"
    members = f"{variables} with {term.among}"
    if term.grade is Grade.MEAN:
        members += f" and {term.measured}"
    if term.value is None and not term.size:
        return f"there is no {members}, so the {term.grade} is unknown"
    if term.value is None:
        return f"the {term.grade} over the {members} is unknown, since a share or mean inside it is over nobody"
    if term.grade is Grade.COUNT:
        return f"{term.among} holds for {term.size:,} {variables}, a count of {term.size:,}"
    if term.grade is Grade.SHARE:
        return f"{term.measured} holds for {term.hits:,} of the {term.size:,} {members}, a share of {term.value:g}"
    return f"the mean of {term.averaged} is {term.value:,.10g}, over the {term.size:,} {members}"


def _totals(balance: Balance) -> list[str]:
    """A line for the total force of each rule, of the windows and of a bound, from the most upward down."""
    forces = [
        (rule.force, f"line {rule.line}, {counted(rule.count, 'ground rule')}: {rule.text}") for rule in balance.by_rule
    ]
    forces += [(force, source) for force, source in _other_forces(balance) if abs(force) > tolerances.INVISIBLE]

    def most_upward_as_shown(part: tuple[float, str]) -> float:
        force, _ = part
        return -round(force, 4)

    return [f"  {force:+9.4f}  {source}" for force, source in sorted(forces, key=most_upward_as_shown)]


def _other_forces(balance: Balance) -> list[tuple[float, str]]:
    """The forces that are no rule's, each with its source. The bound at 1 pushes down, and that at 0 up."""
    bound = 1 if balance.bound < 0 else 0
    return [(balance.fairness, "the fairness windows"), (balance.bound, f"the bound at {bound}")]


def _forces(balance: Balance) -> list[str]:
    """The forces on an atom, ground rule by ground rule: those that push it up, and then those that push it down."""
    if not balance.balanced:
        return ["  Not shown: they do not add up to 0, so they would mislead. Try a smaller --tolerance."]
    lines = []
    for title, sign, direction in (("Up", 1, balance.up), ("Down", -1, balance.down)):
        pushes = [
            f"    {force:+9.4f}  {source}"
            for force, source in _other_forces(balance)
            if sign * force > tolerances.INVISIBLE
        ]
        pushes += _pull_lines(direction)
        if pushes:
            lines += [f"  {title}", *pushes]
    if not lines:
        lines.append("  None: no rule presses on it at this value.")
    if balance.idle:
        lines.append("  Held, with no force needed, by")
        lines += [f"{'':15}line {rule.line}: {rule.text}" for rule in balance.idle]
    return lines


def _pull_lines(direction: Direction) -> list[str]:
    """The strongest ground rules in one direction, each with its facts, and the sum of the rest."""
    lines = []
    for pull in direction.pulls:
        lines.append(f"    {pull.force:+9.4f}  line {pull.line}: {pull.text}")
        for fact in pull.facts:
            text = _fact(fact) if isinstance(fact, Fact) else _rest_of_sum(fact)
            lines.append(f"{'':17}{text}")
    if direction.others:
        lines.append(f"    {direction.force_of_others:+9.4f}  {counted(direction.others, 'more ground rule')}")
    return lines


def _rest_of_sum(rest: RowCount) -> str:
    return f"and {rest.count:,} more of {rest.predicate}, before any filter"
