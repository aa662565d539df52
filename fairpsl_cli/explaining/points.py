"""One person's points on each term of a scorecard, and which of those a notice may give."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fairpsl_cli.core import tolerances
from fairpsl_cli.evidence.store import Evidence
from fairpsl_cli.language.syntax import Atom, Grade, Graded, atoms_of, free_variables
from fairpsl_cli.scoring.paths import SURE_DECIMALS
from fairpsl_cli.scoring.scorecard import NO_VALUE, Scorecard, ScoreLine, Values
from fairpsl_cli.scoring.scores import own_points
from fairpsl_cli.scoring.values import TermReader
from fairpsl_cli.sources.study import Study

# The points of a term over fewer people than this would give away those people's facts. So would those of
# one in which a single person has more weight than one among so many.
FEWEST_OTHERS = 5


@dataclass(frozen=True)
class TermPoints:
    """A person's `points` on one term, of which 0 is average. `value` is None if they have none.

    `others` is how many other people or things the term is about, or None if it is the person's own fact.
    `effective_others` is the number of equal ones in which the heaviest of those would count as much.
    """

    name: str
    points: float
    value: str | float | None
    others: int | None
    effective_others: float = 0.0
    shows_value: bool = True


@dataclass(frozen=True)
class Breakdown:
    """The terms behind a person's `score`, which is their value of one predicate.

    `withheld` names the terms whose points are not given. `shift` is the sign of what the rules add to that score.
    """

    predicate: str
    is_adverse: bool
    intercept: float | None
    terms: Sequence[TermPoints]
    score: float | None
    withheld: Sequence[str] = ()
    shift: int = 0


def breakdowns(study: Study, person: int) -> Iterator[Breakdown]:
    """Yields the breakdown of each scorecard that has scored the person, whose id is given."""
    evidence = study.evidence
    for key, scorecard in study.scorecards.items():
        relation = evidence.relations[key]
        for score in relation.value[relation.ids[0] == person].tolist():
            terms = list(_terms(scorecard, TermReader(scorecard, evidence, study.inputs.row_limit), person))
            is_adverse = study.is_adverse(scorecard.decision.predicate)
            yield Breakdown(relation.name, is_adverse, scorecard.intercept, terms, score)


def _terms(scorecard: Scorecard, reader: TermReader, person: int) -> Iterator[TermPoints]:
    of_everyone = own_points(scorecard, reader)
    for line in scorecard.lines:
        values = reader.values(line, np.array([person]), of_everyone)
        [points] = line.points_for(values).tolist()
        shape = reader.shape_of(line)
        others = None
        effective_others = 0.0
        if shape and isinstance(line.term, Graded):
            counts_own_ties = line.term.grade is Grade.COUNT and len(shape.hops) == 1 and not shape.filters
            counts_own_ties &= isinstance(shape.hops[0].formula, Atom)
            weights = reader.paths(line).ends_of(person)[~np.isnan(reader.at_ends(line, of_everyone))]
            others = None if counts_own_ties else int(np.count_nonzero(weights))
            effective_others = round(weights.sum() / weights.max(), SURE_DECIMALS) if weights.any() else 0.0
        elif not line.is_own or not _is_about_the_person(line, scorecard.person):
            # There is no telling how many people a formula of any other shape is about.
            others = 0
        yield TermPoints(line.name, points, _value(line, values), others, effective_others)


def _is_about_the_person(line: ScoreLine, person: str) -> bool:
    return all(person in free_variables(atom) for atom in atoms_of(line.term))


def _value(line: ScoreLine, values: Values) -> str | float | None:
    if values.codes is not None:
        return None if line.listed_codes(values)[0] == NO_VALUE else values.texts[values.codes[0]]
    assert values.numbers is not None
    return None if np.isnan(values.numbers[0]) else float(values.numbers[0])


def for_a_notice(breakdown: Breakdown, evidence: Evidence, score_by_the_rules: float) -> Breakdown:
    """The breakdown with nobody else's facts. `score_by_the_rules` is that of the decision, without fairness.

    A term about other people has no value, since even a share of many may be 0 or 1. One about few has no points
    either, whichever way they go, nor is there an intercept by which to work them out.
    """
    subjects = np.zeros(evidence.constants.count, dtype=bool)
    for relation in evidence.relations.values():
        subjects[relation.ids[0]] = True

    def could_name_someone(value: str | float | None) -> bool:
        return isinstance(value, str) and bool(subjects[evidence.constants.id_of(value)])

    shown = []
    withheld = []
    for term in breakdown.terms:
        if term.others is not None and term.effective_others < FEWEST_OTHERS:
            withheld.append(term.name)
        elif term.others is not None or could_name_someone(term.value):
            shown.append(replace(term, value=None, others=None, effective_others=0.0, shows_value=False))
        else:
            shown.append(term)
    assert breakdown.score is not None
    added = score_by_the_rules - breakdown.score
    shift = int(np.sign(added)) if abs(added) >= tolerances.AGREEMENT else 0
    return replace(breakdown, intercept=None, terms=shown, score=None, withheld=withheld, shift=shift)
