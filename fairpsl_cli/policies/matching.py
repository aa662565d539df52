"""Whether a policy's file suits the model and the groups of the people whom it is to decide."""

import numpy as np

from fairpsl_cli.core.arrays import Ints
from fairpsl_cli.core.errors import InputError, Location, Mistakes, counted, did_you_mean
from fairpsl_cli.core.journal import Journal
from fairpsl_cli.fairness.census import LEFT_OUT
from fairpsl_cli.policies.rule import Cell, Policy, model_hash
from fairpsl_cli.sources.study import Study


def check_model(policy: Policy, study: Study) -> None:
    if policy.model != model_hash(study.rules):
        raise InputError(
            "this policy was fitted with other rules or weights, so its cut-offs do not apply to these scores",
            Location(study.spec or ""),
            "use the model that it was fitted with, or fit a new policy",
        )


def check_groups(policy: Policy, study: Study, cells: list[Cell], cell_of: Ints, journal: Journal) -> None:
    """Each group of these people must be in the file, and each group in the file must be a real one."""
    [relation] = study.evidence.inferred_named([policy.decision])
    mistakes = Mistakes()
    for number, pattern in enumerate(policy.sorting_patterns):
        present = {cell[number] for cell in cells}
        listed = {cell[number] for cell in policy.steps}
        for name in sorted(present - listed):
            who = relation.targets[np.array([cell[number] == name for cell in cells])[cell_of]]
            people = f"{counted(len(who), 'person', 'people')}, such as {study.evidence.atom_text(relation, who[0])}"
            if name in LEFT_OUT.values():
                message = (
                    f"in pattern {pattern.name}, no past person was {name}, so no group's cut-off applies to {people}"
                )
                journal.warn(message, pattern.location, "they get the policy's `base_cutoff`; check their evidence")
            else:
                remedy = did_you_mean(name, listed, "fit a policy on past people who include this group")
                mistakes.add(f"the policy never saw the group {name!r}, which has {people}", pattern.location, remedy)
        real = present | (listed & policy.prices.shifts[number].keys())
        for stray in policy.strays:
            if stray.pattern == pattern.name and stray.group not in present:
                otherwise = "correct it or remove it; a group that is added goes under both `cutoffs` and `shifts`"
                message = f"{stray.group!r} matches no group of pattern {pattern.name}, past or present"
                mistakes.add(message, stray.location, did_you_mean(stray.group, sorted(real), otherwise))
    mistakes.raise_if_any()
