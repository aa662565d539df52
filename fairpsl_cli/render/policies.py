"""A policy as its file, and as a summary."""

from typing import TYPE_CHECKING, Any

from fairpsl_cli.core.errors import counted
from fairpsl_cli.policies.rule import NEVER, POLICY_FORMAT, Cell, Policy, Steps
from fairpsl_cli.render.numbers import aligned, fixed
from fairpsl_cli.results import schema
from fairpsl_cli.results.schema import BASELINE_DECISION, DECISION
from fairpsl_cli.results.table import Table
from fairpsl_cli.sources.documents import to_yaml

if TYPE_CHECKING:
    from fairpsl_cli.policies.fitting import FittedPolicy

_HEADER = """\
# A person is selected if their score, without fairness, is at least their group's cutoff.
# In a lottery, a share of those who score at least `from` is selected too, by a hash of the seed and their id.
"""
_MOST_ROWS = 24


def policy_document(policy: Policy) -> dict[str, Any]:
    names = [pattern.name for pattern in policy.patterns if pattern.windows]
    optional = {"budget": policy.budget.text if policy.budget else None, "confidence": policy.confidence}
    shifts = {
        name: {group: round(shift, 4) + 0.0 for group, shift in each.items()}
        for name, each in zip(names, policy.prices.shifts, strict=True)
    }
    return {
        "policy": POLICY_FORMAT,
        "model": policy.model,
        "decision": policy.decision,
        "seed": policy.seed,
        **{key: value for key, value in optional.items() if value is not None},
        "patterns": [pattern.as_document() for pattern in policy.patterns],
        "cutoffs": [_entry(policy, cell) for cell in policy.steps],
        "base_cutoff": round(policy.prices.base, 4),
        **({"shifts": shifts} if len(names) > 1 else {}),
        "without_fairness": _steps(policy.plain),
    }


def _entry(policy: Policy, cell: Cell) -> dict[str, Any]:
    entry: dict[str, Any] = {"group": list(cell) if len(cell) > 1 else cell[0]} if cell else {}
    return entry | {"people": policy.people[cell]} | _steps(policy.steps[cell])


def _steps(steps: Steps) -> dict[str, Any]:
    starts = dict(zip(steps.shares, steps.scores, strict=True))
    cutoff = {"cutoff": starts.pop(1.0, NEVER)}
    return cutoff | (
        {"lottery": [{"from": score, "share": share} for share, score in starts.items()]} if starts else {}
    )


def policy_text(policy: Policy) -> str:
    return _HEADER + to_yaml(policy_document(policy), compact=True)


def cutoff_table(policy: Policy) -> Table:
    rows = [
        {"group": " & ".join(cell), "people": policy.people[cell], "from_score": score, "share": share}
        for cell, steps in policy.steps.items()
        for score, share in list(zip(steps.scores, steps.shares, strict=True)) or [(0.0, 0.0)]
    ]
    return Table.of_rows(schema.CUTOFFS, rows)


def policy_summary(fitted: "FittedPolicy") -> list[str]:
    policy = fitted.policy
    people = counted(sum(policy.people.values()), "past person", "past people")
    lines = [
        f"Fitted on {people}. It selects {fitted.share:.1%} of them, "
        f"and decides {fitted.changed:,.0f} otherwise than one cut-off for all would.",
        f"Spec: {fitted.study.spec or 'none, so there is one cut-off'}",
    ]
    for outcomes in fitted.outcomes:
        census = outcomes.census
        rates = [census.rates(outcomes.by_basis[basis]) for basis in (BASELINE_DECISION, DECISION)]
        rows = [
            [
                f"rate of {group.title}{'' if group.counts else ' [too small]'}",
                f"{group.size:,}",
                fixed(before),
                fixed(after),
            ]
            for group, before, after in zip(census.groups, *rates, strict=True)
            if group.size
        ]
        lines.append(f"Pattern {census.pattern.name}: fitted to {', '.join(map(str, census.pattern.windows))}")
        lines += ["  The outcome is adverse, so each rate is that of being spared it."] * census.pattern.adverse
        lines += aligned([["", "people", "one cut-off", "policy"], *rows[:_MOST_ROWS]])
        lines += [f"  and {counted(len(rows) - _MOST_ROWS, 'more group')}"] * (len(rows) > _MOST_ROWS)
    if policy.confidence is not None:
        lines.append(
            f"With a confidence of {policy.confidence:g} the windows hold on the population, if these people are a "
            "random sample of it. One batch can still miss them by chance."
        )
    elif fitted.outcomes:
        lines.append("New people miss a window that binds about half the time; --confidence leaves room for that.")
    return lines
