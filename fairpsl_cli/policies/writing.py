"""Writing a policy file. `docs/decisions.md` has the format."""

from typing import Any

from fairpsl_cli.policies.rule import NEVER, POLICY_FORMAT, Cell, Policy, Steps
from fairpsl_cli.sources.documents import to_yaml

_HEADER = """\
# A person is selected if their score, without fairness, is at least their group's cutoff.
# In a lottery, a share of those who score at least `from` is selected too, by a hash of the seed and their id.
"""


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
