"""The tables about groups that `infer` and `audit` both write."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np

from fairpsl_cli.core.arrays import Floats, Mask
from fairpsl_cli.core.database import literal
from fairpsl_cli.evidence.store import Evidence
from fairpsl_cli.fairness.census import LEFT_OUT, UNPREDICTED, Census
from fairpsl_cli.fairness.measuring import BASELINE, CUTOFF, DECISION, SCORE, Measurement, above_cutoff, undecided
from fairpsl_cli.render import tsv
from fairpsl_cli.render.tsv import Content, fixed

_BASES = (SCORE, CUTOFF, DECISION, BASELINE)
_GROUP_COLUMNS = [
    "pattern",
    "stratum",
    "group",
    "n",
    "weight",
    "enforced",
    *(f"rate_{basis}" for basis in _BASES),
    "undecided",
]


@dataclass(frozen=True)
class Outcomes:
    """What each person in a census got. NaN stands for nothing."""

    census: Census
    scores: Floats | None
    decisions: Floats | None = None
    baseline: Floats | None = None
    with_cutoff: bool = True

    @property
    def by_basis(self) -> Mapping[str, Floats | Mask]:
        cutoff = above_cutoff(self.scores) if self.scores is not None and self.with_cutoff else None
        pairs = zip(_BASES, (self.scores, cutoff, self.decisions, self.baseline), strict=True)
        return {basis: values for basis, values in pairs if values is not None}

    def group_records(self) -> list[dict[str, Any]]:
        census, name = self.census, self.census.pattern.name
        rates = {f"rate_{basis}": census.rates(values) for basis, values in self.by_basis.items()}
        near = (
            undecided(self.scores)
            if self.scores is not None and self.with_cutoff
            else np.zeros(len(census.place), bool)
        )
        near_counts = np.bincount(census.place[near & (census.place >= 0)], minlength=len(census.groups))
        enforced = set(census.compared).union(*census.missing_pairs) if census.pattern.windows else set()
        records = [
            {"pattern": name, "stratum": group.stratum, "group": group.name, "n": group.size, "weight": group.weight}
            | {"enforced": index in enforced, "undecided": int(near_counts[index])}
            | {column: fixed(rate[index], 4) for column, rate in rates.items()}
            for index, group in enumerate(census.groups)
        ]
        return records + [
            {"pattern": name, "stratum": "", "group": reason, "n": count, "enforced": False}
            for reason, count in census.left_out.items()
            if count or reason != LEFT_OUT[UNPREDICTED]
        ]


def unrounded_rates(outcomes: Sequence[Outcomes]) -> list[list[Any]]:
    """Rows of a pattern, a stratum, a group, a basis and a rate, so that the page need not round twice."""
    return [
        [each.census.pattern.name, group.stratum, group.name, basis, rate]
        for each in outcomes
        for basis, values in each.by_basis.items()
        for group, rate in zip(each.census.groups, each.census.rates(values).tolist(), strict=True)
        if group.weight
    ]


def groups_table(outcomes: Sequence[Outcomes]) -> Content:
    return tsv.table([record for each in outcomes for record in each.group_records()], _GROUP_COLUMNS)


def group_files(
    evidence: Evidence, outcomes: Sequence[Outcomes], measurements: Sequence[Measurement]
) -> dict[str, Content]:
    rounded = ("value", "rate_group", "rate_reference", "price")
    records: list[dict[str, Any]] = [
        vars(each) | {key: fixed(getattr(each, key), 4) for key in rounded} for each in measurements
    ]
    for record in records:
        record |= {end: _bound(record[end]) for end in ("lower", "upper")}
    width = max((len(each.census.pattern.decision.terms) for each in outcomes), default=1)
    header = ["pattern", "stratum", "group", SCORE, DECISION, BASELINE, *(f"arg{index + 1}" for index in range(width))]
    return {
        "fairness.tsv": tsv.table(records, [field.name for field in fields(Measurement)]),
        "groups.tsv": groups_table(outcomes),
        "members.tsv": [tsv.lines([header]), *(_members(evidence, each, width) for each in outcomes)],
    }


def _bound(number: float | None) -> str:
    """With 4 decimals, or as many more as it has."""
    return fixed(number, 4) if number is None or round(number, 4) == number else tsv.Verbatim(repr(number))


def _members(evidence: Evidence, outcomes: Outcomes, width: int) -> Path:
    census = outcomes.census
    places = [("", LEFT_OUT[code]) for code in sorted(LEFT_OUT)] + [
        (group.stratum, group.name) for group in census.groups
    ]
    starts = (tsv.lines([(census.pattern.name, *place)]).decode()[:-1] for place in places)
    ids = evidence.instantiate(census.pattern.decision, census.people)
    nothing = np.full(len(census.place), np.nan)
    values = {SCORE: outcomes.scores, DECISION: outcomes.decisions, BASELINE: outcomes.baseline}
    cells = [
        f"[{', '.join(map(literal, starts))}][place + {len(LEFT_OUT) + 1}]",
        *(tsv.value_sql(basis, whole=basis == DECISION) for basis in values),
        *(tsv.spreadsheet_sql(f"k{index}.name") if index < len(ids) else "''" for index in range(width)),
    ]
    arrays = {basis: nothing if array is None else array for basis, array in values.items()}
    return tsv.export_atoms(evidence, ids, {"place": census.place, **arrays}, cells)
