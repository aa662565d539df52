"""What the commands return. Each holds typed results, and renders them only when asked."""

import html
import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from fairpsl_cli.core.arrays import Floats
from fairpsl_cli.core.errors import InputError, counted
from fairpsl_cli.evidence.joins import Bindings
from fairpsl_cli.evidence.store import Original, Relation
from fairpsl_cli.fairness.measuring import Measurement, as_measurements
from fairpsl_cli.inference.instance import Loader
from fairpsl_cli.inference.pipeline import Inference
from fairpsl_cli.language.syntax import Rule
from fairpsl_cli.options.inputs import Rules
from fairpsl_cli.render.formats import tsv
from fairpsl_cli.render.formats.folder import check_writable, write_file, write_folder
from fairpsl_cli.render.formats.streams import ground_rule_stream, inference_stream
from fairpsl_cli.render.formats.tsv import Content
from fairpsl_cli.render.record import Circumstances, audit_run, discovery_run, fit_run, inference_run, sweep_run
from fairpsl_cli.render.wording.audits import audit_summary, brief_table
from fairpsl_cli.render.wording.discoveries import discovery_summary
from fairpsl_cli.render.wording.summary import (
    inference_summary,
    learning_summary,
    sweep_summary,
)
from fairpsl_cli.results import schema
from fairpsl_cli.results.record import Run
from fairpsl_cli.results.schema import BASELINE, BASELINE_DECISION, DECISION, SCORE
from fairpsl_cli.results.table import Table
from fairpsl_cli.sources.study import Study

if TYPE_CHECKING:
    from fairpsl_cli.auditing.auditing import Audited
    from fairpsl_cli.discovery.discovering import Discovered
    from fairpsl_cli.explaining.explaining import Explained
    from fairpsl_cli.fitting.projects import Project
    from fairpsl_cli.inference.sweep import TradeOff
    from fairpsl_cli.learning.learning import LearnedWeights
    from fairpsl_cli.policies.fitting import FittedPolicy

_PLOT_FORMATS = (".png", ".svg", ".pdf")


class Tabular:
    """A result with tables, the first of which is the command's standard output.

    `summary` is what the command says on standard error.
    """

    def __init__(
        self,
        tables: Mapping[str, Table],
        summary: Sequence[str],
        given: Circumstances,
        originals: Sequence[Original] = (),
    ) -> None:
        self._own_tables = tables
        self._given = given
        self._originals = originals
        self.summary = "\n".join(summary)
        self.warnings: tuple[str, ...] = tuple(warning.render("warning") for warning in given.warnings)

    @property
    def _tables(self) -> Mapping[str, Table]:
        return self._own_tables

    @property
    def tables(self) -> tuple[str, ...]:
        """The names that `frame` takes."""
        return tuple(self._tables)

    def frame(self, name: str | None = None, library: str | None = None) -> Any:
        """A table, unrounded, as a frame of the library that the data came in: `pandas`, `polars` or `pyarrow`."""
        from fairpsl_cli.render.formats.frames import LIBRARIES, as_frame

        if library not in (None, *LIBRARIES):
            raise InputError(f"`library` is {library!r}", remedy=f"give one of: {', '.join(LIBRARIES)}")
        tables = self._tables
        wanted = next(iter(tables), "") if name is None else str(name).removesuffix(".tsv")
        if wanted not in tables:
            wanted = next((each for each in tables if each.lower() == wanted.lower()), wanted)
        if wanted not in tables:
            remedy = f"the tables are: {', '.join(tables)}" if tables else "this result is a text, and has no tables"
            raise InputError(f"there is no table {name!r}", remedy=remedy)
        return as_frame(tables[wanted], self._originals, library or self._given.library)

    def _output(self) -> Content:
        return tsv.table(next(iter(self._tables.values())))

    def __repr__(self) -> str:
        return "\n".join([*self.warnings, self.summary])

    def _repr_html_(self) -> str:
        from fairpsl_cli.render.formats.frames import as_html

        return as_html(repr(self), next(iter(self._tables.values()), None))


class Stored(Tabular):
    """A result that has a results folder."""

    @property
    def _run(self) -> Run:
        return self._run_in(Path())

    def _run_in(self, folder: Path) -> Run:
        raise NotImplementedError

    @property
    def _tables(self) -> Mapping[str, Table]:
        return {name: table for name, table in self._run.tables.items() if "/" not in name}

    def write(self, folder: str | os.PathLike[str]) -> None:
        """Writes the folder that `--out` would."""
        if not isinstance(folder, str | os.PathLike):
            raise InputError(f"`folder` is a {type(folder).__name__}", remedy="give a path")
        write_folder(Path(folder), self._run_in(Path(folder)))


class _ByArguments(dict[tuple[str, ...], Any]):
    """A dict whose keys are tuples of text.

    It also answers to the ids as the user gave them, such as `7`, so that `column.map(...)` works.
    """

    def __missing__(self, key: Any) -> Any:
        parts = key if isinstance(key, tuple) else (key,)
        texts = tuple(part.strip() if isinstance(part, str) else str(part).removesuffix(".0") for part in parts)
        arity = len(next(iter(self), ()))
        # A bare id that is no target, as in a column of everyone, maps to None.
        is_bare_id = arity == 1 and not isinstance(key, tuple)
        if texts in self or is_bare_id:
            return self.get(texts)
        raise KeyError(key)


class Result(Stored):
    """A verified result. Only `infer` makes one."""

    def __init__(self, inference: Inference, given: Circumstances) -> None:
        super().__init__({}, inference_summary(inference), given, inference.study.evidence.originals)
        self._inference = inference
        self.objective: float = inference.quality.assessment.objective
        self.bound: float = inference.quality.bound
        self.canonical: bool = inference.quality.canonical
        self.satisfied: bool = inference.verdict.satisfied
        self.verdict: str = inference.verdict.status.value

    def _run_in(self, folder: Path) -> Run:
        return inference_run(self._inference, self._given)

    @property
    def _tables(self) -> Mapping[str, Table]:
        inference = self._inference
        bases = list(inference.values)
        if BASELINE not in bases:
            bases = [basis for basis in bases if basis != BASELINE_DECISION]
        score_bases = [basis for basis in bases if basis in (SCORE, BASELINE)]
        decided = self._decided
        atoms = {
            relation.name: inference.atoms(relation, bases if relation in decided else score_bases)
            for relation in (*decided, *inference.study.evidence.inferred)
        }
        tables = super()._tables
        # A predicate may be called `groups`, which must not hide the table.
        return {f"atoms/{name}" if name in tables else name: each for name, each in atoms.items()} | dict(tables)

    @property
    def _decided(self) -> list[Relation]:
        return self._inference.decisions.relations if self._inference.decisions else []

    @cached_property
    def measurements(self) -> tuple[Measurement, ...]:
        return tuple(as_measurements(self._inference.measurements))

    def values(self, predicate: str) -> dict[tuple[str, ...], float]:
        """Each target's value, by its arguments."""
        return self._by_arguments(self._relation(predicate), self._inference.values[SCORE])

    def baseline(self, predicate: str) -> dict[tuple[str, ...], float]:
        """Each target's value without fairness. It needs `baseline=True`."""
        if BASELINE not in self._inference.values:
            raise InputError("this result has no baseline", remedy="pass baseline=True")
        return self._by_arguments(self._relation(predicate), self._inference.values[BASELINE])

    def decisions(self, predicate: str) -> dict[tuple[str, ...], bool]:
        """Each target's decision. It needs `decide=True`."""
        if (relation := self._relation(predicate)) not in self._decided:
            raise InputError(f"{predicate} was not decided", remedy="pass decide=True, and name the decision predicate")
        return self._by_arguments(relation, self._inference.values[DECISION] == 1)

    def _relation(self, predicate: str) -> Relation:
        return self._inference.study.evidence.inferred_named([str(predicate)])[0]

    def _by_arguments(self, relation: Relation, values: Floats) -> dict[tuple[str, ...], Any]:
        constants = self._inference.study.evidence.constants
        arguments = zip(*(constants.names(ids[relation.targets]) for ids in relation.ids), strict=True)
        return _ByArguments(zip(arguments, values[relation.column[relation.targets]].tolist(), strict=True))

    def _output(self) -> Content:
        return inference_stream(self._inference)


class Audit(Stored):
    """What `audit` found. A `verdict` of `passed` or `untested` is `satisfied`. `failed` and `undecided` are not."""

    def __init__(self, audit: "Audited", given: Circumstances) -> None:
        super().__init__({}, audit_summary(audit), given, audit.study.evidence.originals)
        self._audit = audit
        self.satisfied: bool = audit.verdict.satisfied
        self.verdict: str = audit.verdict.status.value

    def _run_in(self, folder: Path) -> Run:
        return audit_run(self._audit, self._given, folder)

    @property
    def _brief(self) -> str:
        return "\n".join(brief_table(self._audit.groups))

    @cached_property
    def measurements(self) -> tuple[Measurement, ...]:
        return tuple(as_measurements(self._audit.measurements))


class Sweep(Stored):
    def __init__(self, found: "TradeOff", given: Circumstances) -> None:
        super().__init__({}, sweep_summary(found), given)
        self._found = found

    def _run_in(self, folder: Path) -> Run:
        return sweep_run(self._found, self._given)

    def plot(self, path: str | os.PathLike[str]) -> None:
        """Draws the trade-off as .png, .svg or .pdf."""
        from fairpsl_cli.render.formats.plots import trade_off

        write_file(Path(path), [trade_off(self._found.runs, plot_format(Path(path)))])


def plot_format(path: Path) -> str:
    if path.suffix.lower() not in _PLOT_FORMATS:
        raise InputError(
            f"cannot tell the format of --plot {path}", remedy=f"end it in one of {', '.join(_PLOT_FORMATS)}"
        )
    check_writable(path.parent)
    return path.suffix.lower()[1:]


class Discovery(Stored):
    """What `discover` found. `spec` has a pattern for each finding, as `audit` and `infer` take it."""

    def __init__(self, found: "Discovered", given: Circumstances) -> None:
        super().__init__({}, discovery_summary(found), given)
        self._found = found
        self.spec = {"patterns": [each.as_document() for each in found.study.patterns]}

    def _run_in(self, folder: Path) -> Run:
        return discovery_run(self._found, self._given, folder)


class Learned(Tabular):
    """What `learn` found. `rules` is the model with its new weights, as `infer` takes it."""

    def __init__(self, fitted: "LearnedWeights", given: Circumstances) -> None:
        super().__init__({"weights": fitted.weights}, learning_summary(fitted), given)
        self.rules = Rules(fitted.text)

    def _output(self) -> Content:
        return [self.rules.text.encode()]


class PolicyResult(Tabular):
    """A fitted policy, which `infer` takes as its `policy`. `text` is the content of its file."""

    def __init__(self, fitted: "FittedPolicy", given: Circumstances) -> None:
        from fairpsl_cli.render.wording.policies import cutoff_table, policy_summary

        super().__init__({"cutoffs": cutoff_table(fitted.verified.policy)}, policy_summary(fitted), given)
        self.text = fitted.verified.text
        self._document = fitted.verified.document

    def write(self, path: str | os.PathLike[str]) -> None:
        write_file(Path(path), self._output())

    def _output(self) -> Content:
        return [self.text.encode()]


class Fitted(Stored):
    """A fitted project. `scorecard` is the text of its scorecard.

    It stands for its model and its data, for its policy, and wherever a path is taken, for its folder.
    """

    def __init__(self, project: "Project", given: Circumstances) -> None:
        from fairpsl_cli.render.wording.fits import fit_summary

        super().__init__({}, fit_summary(project.fit.findings, project.fit.verdict), given)
        self._project = project
        self._document = project.fit.rule.verified.document
        self._scratch: TemporaryDirectory[str] | None = None
        self.scorecard = project.fit.rule.text

    def _run_in(self, folder: Path) -> Run:
        return fit_run(self._project, self._given, folder)

    def _output(self) -> Content:
        return [self.scorecard.encode()]

    def __fspath__(self) -> str:
        """A copy of the project, which lasts as long as this object."""
        if self._scratch is None:
            scratch = TemporaryDirectory(prefix="fairpsl-project-")
            self.write(scratch.name)
            self._scratch = scratch
        return self._scratch.name

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_scratch": None}


class Explanation(Tabular):
    """What `explain` found: the `text` that it prints, the score as `value`, and any decision as `selected`."""

    def __init__(self, found: "Explained", given: Circumstances) -> None:
        from fairpsl_cli.render.wording.explanations import explanation_lines
        from fairpsl_cli.render.wording.notices import notice_lines

        super().__init__({}, [], given)
        self.text = "\n".join(notice_lines(found.notice) if found.notice else explanation_lines(found))
        self.value = found.fact.value
        self.selected = found.outcome.fair.reason.selected if found.outcome else None

    def __repr__(self) -> str:
        return "\n".join([*self.warnings, self.text])


class GroundRules(Tabular):
    def __init__(self, study: Study, blocks: Iterable[tuple[Rule, Bindings]], given: Circumstances) -> None:
        super().__init__({}, [], given)
        self._constants = study.evidence.constants.strings
        self._blocks = blocks

    def _output(self) -> Content:
        return ground_rule_stream(self._blocks, self._constants)

    @property
    def _tables(self) -> Mapping[str, Table]:
        _header, _, body = b"".join(self._output()).decode().partition("\n")
        cells = body.replace("\n", "\t").split("\t")[:-1]
        lines = cells[::2]
        texts = cells[1::2]
        return {"ground_rules": Table.of(schema.GROUND_RULES, len(lines), line=lines, ground_rule=texts)}


class Page(str):
    """An HTML page, which a notebook shows in a frame of its own."""

    def _repr_html_(self) -> str:
        return f'<iframe sandbox="" srcdoc="{html.escape(self)}" style="width: 100%; height: 40em; border: 0"></iframe>'


class LoadedModel:
    """A model with its evidence and its grounding. Each command that solves takes it for a model."""

    def __init__(self, loader: Loader, given: Circumstances) -> None:
        self._loader = loader
        self._warnings = given.warnings
        self._hashes = given.hashes

    def __getattr__(self, name: str) -> Any:
        if name not in ("infer", "sweep", "explain", "learn", "policy"):
            raise AttributeError(name)
        return partial(getattr(sys.modules["fairpsl_cli"], name), self)

    def __repr__(self) -> str:
        assert self._loader.kept
        program = self._loader.kept.program
        return (
            f"<a loaded model: {counted(program.ground_rules, 'ground rule')} over {counted(program.size, 'target')}>"
        )
