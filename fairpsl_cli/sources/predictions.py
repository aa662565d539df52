"""Reading anyone's predictions beside the evidence, and finding who they are about."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fairpsl_cli.core.arrays import Floats
from fairpsl_cli.core.errors import InputError, Location, did_you_mean
from fairpsl_cli.core.journal import Journal
from fairpsl_cli.evidence.formulas import Evaluator, above_zero
from fairpsl_cli.evidence.joins import Bindings, lookup
from fairpsl_cli.evidence.kinds import Role
from fairpsl_cli.evidence.store import OBSERVED, Evidence
from fairpsl_cli.fairness.census import Census
from fairpsl_cli.fairness.grouping import take_census
from fairpsl_cli.fairness.patterns import Pattern
from fairpsl_cli.language.safety import can_evaluate, normal_form
from fairpsl_cli.language.syntax import Atom, Formula, free_variables, leaves
from fairpsl_cli.results.record import read_record
from fairpsl_cli.sources.catalog import Catalog, ListFile
from fairpsl_cli.sources.delimited import read_table_text
from fairpsl_cli.sources.study import Study
from fairpsl_cli.sources.typed import is_parquet

SCORES, DECISIONS, BASELINE = "atom", "decision", "baseline"
_FOLDERS = {"atoms": SCORES, "decisions": DECISIONS, "baseline": BASELINE}
_STREAM_HEADER = "kind\tname\tvalue"


@dataclass(frozen=True)
class Predictions:
    """The sources in a file, stream or folder, by kind and predicate. A plain file names no predicate."""

    path: Path
    named: dict[tuple[str, str], ListFile]
    plain: ListFile | None = None

    def names(self, kind: str) -> list[str]:
        return [name for each, name in self.named if each == kind]

    def source(self, name: str, kinds: Sequence[str]) -> ListFile | None:
        """The predicate's source of the first of these kinds that it has."""
        by_key = {(kind, each.lower()): source for (kind, each), source in self.named.items()}
        return next((by_key[kind, name.lower()] for kind in kinds if (kind, name.lower()) in by_key), self.plain)


def open_predictions(path: Path, encoding: str | None, journal: Journal) -> Predictions:
    if path.is_dir():
        files = (Path(name) for name in read_record(path)["files"])
        listed = {
            (_FOLDERS[str(file.parent)], file.stem): path / file for file in files if str(file.parent) in _FOLDERS
        }
        # Our own files are UTF-8 with no header, whatever the options say of the evidence.
        sources = {key: ListFile(file, header="no", encoding="utf-8") for key, file in listed.items()}
        return Predictions(path, sources)
    if is_parquet(path):
        return Predictions(path, {}, ListFile(path))
    text = read_table_text(path, encoding, None, journal)
    if not text.strip():
        raise InputError("there are no predictions here", Location(str(path)), "did the command that makes them fail?")
    if not text.startswith(_STREAM_HEADER):
        return Predictions(path, {}, ListFile(path, content=text))
    named, line = {}, re.compile(r"\n(atom|decision|baseline)\t([\w$]+)\t")
    position = 0
    while match := line.search(text, position):
        named[match[1], match[2]] = ListFile(path, content=text, header="no", selection=(match[1], match[2]))
        other = re.compile(f"\n(?!{match[1]}\t{match[2]}\t)").search(text, match.end())
        position = other.start() if other else len(text)
    return Predictions(path, named)


def attach(
    predictions: Predictions, catalog: Catalog, names: Sequence[str], kinds: Sequence[str], role: Role = Role.PREDICTION
) -> None:
    """Adds the predictions for these predicates to the catalog."""
    keys, place = {name.lower(): name for name in names}, Location(str(predictions.path))
    if predictions.plain and len(keys) > 1:
        raise InputError(
            f"one file cannot hold the predictions of {' and '.join(keys.values())}", place, "give a results folder"
        )
    # A file of predictions that lies in the data folder is not evidence as well.
    for key, predicate in list(catalog.predicates.items()) if catalog.from_file_names else ():
        observed = predicate.sources.get(Role.OBSERVED, [])
        if [getattr(source, "path", Path()).resolve() for source in observed] == [predictions.path.resolve()]:
            if key in keys:
                del predicate.sources[Role.OBSERVED]
            elif len(predicate.sources) == 1 and predictions.path.stem.lower() == key:
                del catalog.predicates[key]
    for name in keys.values():
        if (source := predictions.source(name, kinds)) is None:
            raise InputError(
                f"there are no predictions of {name} here", place, did_you_mean(name, predictions.names(SCORES))
            )
        catalog.declare(name, place).add(role, source)


def check_threshold(threshold: float | None) -> None:
    if threshold is not None and not 0 <= threshold <= 1:
        raise InputError(f"--threshold is {threshold:g}, outside [0, 1]")


def values_of(decision: Atom, people: Bindings, evidence: Evidence, role: Role) -> Floats:
    """Each person's prediction or truth, or NaN."""
    relation = evidence.others.get((decision.predicate, role))
    return (
        np.full(len(people), np.nan) if relation is None else relation.values_at(evidence.instantiate(decision, people))
    )


def predicted_census(pattern: Pattern, study: Study, journal: Journal) -> tuple[Census, Floats]:
    """The census of everyone known, and each person's value: the prediction, else the observation, else NaN."""
    evidence, decision, limit = study.evidence, pattern.decision, study.inputs.max_ground_rules
    people = _everyone(pattern, evidence, limit)
    values, relation = values_of(decision, people, evidence, Role.PREDICTION), evidence.relations[decision.predicate]
    rows = lookup(evidence.instantiate(decision, people), relation.ids)
    observed = np.isnan(values) & np.append(relation.column == OBSERVED, False)[rows]
    values[observed] = relation.value[rows[observed]]
    return take_census(pattern, evidence, people, observed, ~np.isnan(values), limit, journal), values


def _everyone(pattern: Pattern, evidence: Evidence, limit: int) -> Bindings:
    predicted = evidence.select(pattern.decision, evidence.others.get((pattern.decision.predicate, Role.PREDICTION)))[0]
    parts = [part.of(pattern.variables) for part in (predicted, *rosters(pattern, evidence, limit))]
    return Bindings(pattern.variables, np.concatenate(parts, axis=1)).project(pattern.variables)[0]


def rosters(pattern: Pattern, evidence: Evidence, limit: int) -> list[Bindings]:
    """The lists of who could have had a prediction: the truth, the listed decisions, and what the formulas name."""
    decision, variables = pattern.decision, pattern.variables
    parts = [
        evidence.select(decision, each)[0] for each in (None, evidence.others.get((decision.predicate, Role.TRUTH)))
    ]

    def covers(formula: Formula) -> bool:
        return free_variables(formula).keys() >= set(variables)

    population = pattern.population
    if population and covers(population) and can_evaluate(normal_form(population), frozenset()):
        parts.append(Evaluator(evidence, above_zero, limit).solve(population, Bindings.unit(), variables))
    else:
        formulas = filter(None, (pattern.protected, pattern.known, *pattern.groups))
        atoms = (leaf for formula in formulas for leaf in leaves(normal_form(formula)) if isinstance(leaf, Atom))
        parts += [evidence.all_rows(atom) for atom in atoms if covers(atom)]
    return parts
