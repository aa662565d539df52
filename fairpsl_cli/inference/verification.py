"""The one check that scores and decisions pass before they are written."""

from fairpsl_cli.core.arrays import Floats, Mask
from fairpsl_cli.core.journal import Journal
from fairpsl_cli.evidence.store import Evidence
from fairpsl_cli.fairness.census import values_of_people
from fairpsl_cli.fairness.constraints import RateRows
from fairpsl_cli.fairness.measuring import meets
from fairpsl_cli.solvers.program import Assessment, Program


def verify(
    program: Program, evidence: Evidence, rows: RateRows, values: Floats, journal: Journal, decided: Mask | None = None
) -> tuple[Assessment, str | None]:
    """How the values fare under the ground rules, and what they break. `decided` marks those that are 0 or 1."""
    assessment = program.assess(values, decided, journal)
    if not assessment.hard_rules_hold:
        return assessment, "a hard rule"
    for census in rows.censuses:
        own = values_of_people(census, evidence, values)
        if not meets(census, own if decided is None else own == 1, rows.floors):
            return assessment, "a fairness window"
    return assessment, None
