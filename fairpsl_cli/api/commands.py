"""The Python API: `infer`, and what it returns."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from fairpsl_cli.core import limits, tolerances
from fairpsl_cli.core.arrays import Floats
from fairpsl_cli.core.errors import InputError
from fairpsl_cli.core.journal import Journal
from fairpsl_cli.core.options import Inputs, SolverOptions, deciding_from, names_from
from fairpsl_cli.evidence.store import Relation
from fairpsl_cli.fairness.measuring import Measurement
from fairpsl_cli.inference import pipeline
from fairpsl_cli.render.inference_files import write_inference
from fairpsl_cli.render.summary import warn_of_measures
from fairpsl_cli.sources.spec import requested_windows

__all__ = ["Measurement", "Result", "infer"]

_Path = str | os.PathLike[str]


class Result:
    """A verified result. Only `infer` makes one."""

    def __init__(self, inference: pipeline.Inference, options: dict[str, Any], journal: Journal) -> None:
        self._inference, self._options, self._journal = inference, options, journal
        self.objective: float = inference.verified.assessment.objective
        self.bound: float = inference.verified.bound
        self.canonical: bool = bool(inference.verified.optimum.canonical)
        self.measurements: tuple[Measurement, ...] = tuple(inference.measurements)
        self.satisfied: bool = inference.verdict.satisfied
        self.warnings: tuple[str, ...] = tuple(warning.render("warning") for warning in journal.warnings)

    def values(self, predicate: str) -> dict[tuple[str, ...], float]:
        """Each target's value, by its arguments."""
        return self._by_arguments(self._relation(predicate), self._inference.verified.values)

    def baseline(self, predicate: str) -> dict[tuple[str, ...], float]:
        """Each target's value without fairness. It needs `baseline=True`."""
        if self._inference.baseline is None:
            raise InputError("this result has no baseline", remedy="pass baseline=True")
        return self._by_arguments(self._relation(predicate), self._inference.baseline.values)

    def decisions(self, predicate: str) -> dict[tuple[str, ...], bool]:
        """Each target's decision. It needs `decide=True`."""
        relation, decisions = self._relation(predicate), self._inference.decisions
        if decisions is None or relation not in decisions.relations:
            raise InputError(f"{predicate} was not decided", remedy="pass decide=True, and name the decision predicate")
        return self._by_arguments(relation, decisions.values == 1)

    def write(self, folder: _Path) -> None:
        """Writes the folder that `--out` would."""
        write_inference(self._inference, Path(folder), self._options, self._journal)

    def _relation(self, predicate: str) -> Relation:
        return self._inference.instance.study.evidence.inferred_named([predicate])[0]

    def _by_arguments(self, relation: Relation, values: Floats) -> dict[tuple[str, ...], Any]:
        constants = self._inference.instance.study.evidence.constants
        arguments = zip(*(constants.names(ids[relation.targets]) for ids in relation.ids), strict=True)
        return dict(zip(arguments, values[relation.column[relation.targets]].tolist(), strict=True))


def infer(
    model: _Path,
    data: _Path | None = None,
    *,
    spec: _Path | None = None,
    fairness: str | Sequence[str] | None = None,
    delta: float | None = None,
    baseline: bool = False,
    predicates: Sequence[str] = (),
    decide: bool = False,
    budget: int | str | None = None,
    seed: int = 0,
    solver: str = "auto",
    tolerance: float = tolerances.DEFAULT_GAP,
    time_limit: float | None = None,
    canonical: bool = False,
    encoding: str | None = None,
    header: str = "auto",
    skip_unlisted: bool = False,
    max_ground_rules: int = limits.GROUND_RULES,
) -> Result:
    """Does what `fairpsl infer` does, with the same options. It prints nothing, and raises a `FairPSLError`."""
    options = dict(locals())
    data_path, spec_path = (None if path is None else Path(path) for path in (data, spec))
    inputs = Inputs(Path(model), data_path, spec_path, encoding, header, skip_unlisted, max_ground_rules)
    solving, journal = SolverOptions(solver, tolerance, time_limit, canonical), Journal(time_limit)
    deciding = deciding_from(decide, None if budget is None else str(budget), seed)
    windows = requested_windows(names_from(fairness), delta)
    shown = [predicates] if isinstance(predicates, str) else predicates
    inference = pipeline.infer(inputs, windows, solving, journal, baseline, deciding, shown)
    warn_of_measures(inference, journal)
    return Result(inference, options, journal)
