"""What a user should hear about a policy, though it meets its contract."""

from fairpsl_cli.core.arrays import Floats
from fairpsl_cli.core.errors import counted
from fairpsl_cli.core.journal import Journal
from fairpsl_cli.evidence.store import Relation
from fairpsl_cli.policies.known_outcomes import reliances
from fairpsl_cli.sources.study import Study

UNLAWFUL_IN_PLACES = (
    "The cut-offs differ by group, which is unlawful in some settings, such as employment tests in the United States."
)


def warn_if_all_fare_alike(selected: float, count: int, noun: str, remedy: str, journal: Journal) -> None:
    """Warns if nobody or everybody is selected. Lotteries that add up to under half a person count for nothing."""
    if selected < 0.5:
        who = "nobody" if selected == 0 else "almost nobody"
    elif selected > count - 0.5:
        who = "everybody" if selected == count else "almost everybody"
    else:
        return
    people = counted(count, f"{noun} person", f"{noun} people")
    journal.warn(f"the policy selects {who} among the {people}", remedy=remedy)


def caution_about_fit(chances: Floats, overruled: int, study: Study, decision: Relation, journal: Journal) -> None:
    """`chances` are those of the past people, of whom hard rules `overruled` some."""
    remedy = "give the share to select with --budget, or widen the windows; with no budget, it takes scores above 0.5"
    warn_if_all_fare_alike(float(chances.sum()), len(chances), "past", remedy, journal)
    if overruled:
        journal.warn(
            f"hard rules overrule {counted(overruled, 'decision')} of the policy on the past people",
            remedy="the cut-offs allow for that, so they suit new people whom the hard rules touch about as often",
        )
    for each in reliances(study.rules, study.evidence, decision):
        journal.warn(
            "the scores, and so the cut-offs, rest on ties to people with known outcomes: "
            f"{each.tie.name} leads to people whose {each.outcome.name} is observed",
            each.rule.location,
            "new people who lack such ties will score otherwise; fit on past people who have as many as they will",
        )
