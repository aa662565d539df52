"""What each command takes. The command line is built from these dataclasses, and the public functions fill them in."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fairpsl_cli.api import objects
from fairpsl_cli.options import kinds, shared
from fairpsl_cli.options.auditing import ONLY_FOR_AUDITS, AuditOptions, SearchOptions, TableOptions
from fairpsl_cli.options.declaring import REQUIRED, Heading, argument, nested, option
from fairpsl_cli.options.fitting import NOT_FOR_FITS, ComparisonOptions, LabelOptions, RuleOptions
from fairpsl_cli.options.inputs import Inputs, Rules
from fairpsl_cli.options.reporting import Cover
from fairpsl_cli.options.solving import DecideOptions, LearningOptions, SolverOptions, WindowOptions

if TYPE_CHECKING:
    from fairpsl_cli.api.results import Fitted, LoadedModel, Stored

_EXAMPLE_SIZE = kinds.whole_number(100, 5_000_000)
# The options of `generate` that each example does not have.
NOT_FOR_EXAMPLE = {
    "paper-review": ("people",),
    "company": ("papers", "theta1", "theta2"),
    "lending": ("papers", "theta1", "theta2"),
}


def _policy() -> Any:
    return option(
        None, objects.POLICY, "Decide by the policy.yaml that `policy` or `fit` wrote.", "FILE", Heading.DECIDING
    )


def _scheduler() -> Any:
    return option(None, objects.SCHEDULER, "Ground and solve on this Dask cluster.", "ADDRESS", Heading.SOLVING)


class Request:
    """The arguments and options of one command."""

    @property
    def time_limit(self) -> float | None:
        return None

    @property
    def folder(self) -> Path | None:
        """The folder that the command is to write, in place of its standard output."""
        return None


@dataclass(frozen=True, kw_only=True)
class ModelRequest(Request):
    """What every command about a model takes. `load` and `check` take no more."""

    model: "Path | Rules | LoadedModel | Fitted" = argument(objects.MODEL)
    inputs: Inputs = nested()


@dataclass(frozen=True, kw_only=True)
class GroundRequest(ModelRequest):
    inputs: Inputs = nested(without=["spec"])


@dataclass(frozen=True, kw_only=True)
class SolveRequest(ModelRequest):
    """What every command that solves a model takes."""

    solving: SolverOptions = nested()

    @property
    def time_limit(self) -> float | None:
        return self.solving.time_limit


@dataclass(frozen=True, kw_only=True)
class AnswerRequest(SolveRequest):
    """What `infer` and `explain` share, so that the same options give both the same answer."""

    windows: WindowOptions = nested()
    deciding: DecideOptions = nested()
    policy: Path | Mapping[str, Any] | None = _policy()


@dataclass(frozen=True, kw_only=True)
class InferRequest(AnswerRequest):
    out: Path | None = shared.out()
    baseline: bool = option(
        False, kinds.FLAG, "Also solve without fairness, to show before and after.", heading=Heading.OUTPUT
    )
    predicates: tuple[str, ...] = shared.predicates()
    psl_layout: bool = option(
        False,
        kinds.FLAG,
        "Also write inferred-predicates/NAME.txt under --out, as Java PSL does.",
        heading=Heading.OUTPUT,
    )
    scheduler: Any = _scheduler()

    @property
    def folder(self) -> Path | None:
        return self.out


@dataclass(frozen=True, kw_only=True)
class ExplainRequest(AnswerRequest):
    atom: str = argument(kinds.ATOM)
    notice: bool = option(
        False, kinds.FLAG, "Write a notice for the person, which names nobody else.", heading=Heading.OUTPUT
    )
    top: int = option(5, kinds.whole_number(1), "How many rules to show each way.", "N", Heading.OUTPUT)


@dataclass(frozen=True, kw_only=True)
class PolicyRequest(SolveRequest):
    windows: WindowOptions = nested()
    rule: RuleOptions = nested()


@dataclass(frozen=True, kw_only=True)
class FitRequest(Request):
    # With --data there is none.
    people: Any = argument(objects.TABLE, default=None)
    labels: LabelOptions = nested()
    columns: TableOptions = nested(without=NOT_FOR_FITS)
    inputs: Inputs = nested(without=["skip_unlisted"])
    windows: WindowOptions = nested()
    comparing: ComparisonOptions = nested()
    rule: RuleOptions = nested()
    out: Path | None = option(None, kinds.PATH, "Write the project here. Default: only print the scorecard.", "DIR")

    @property
    def folder(self) -> Path | None:
        return self.out


@dataclass(frozen=True, kw_only=True)
class SweepRequest(SolveRequest):
    measures: tuple[str, ...] = option("rd,rr,rc", kinds.LISTED_TEXTS, "The measures to enforce in turn.", "MEASURES")
    deltas: tuple[float, ...] = option("0.001,0.005,0.01,0.05,0.1,0.5", kinds.DELTAS, "The deltas to try.", "DELTAS")
    deciding: DecideOptions = nested()
    out: Path | None = shared.out()
    plot: Path | None = option(None, kinds.PATH, "Draw the trade-off as .png, .svg or .pdf.", "FILE")
    scheduler: Any = _scheduler()

    @property
    def folder(self) -> Path | None:
        return self.out


@dataclass(frozen=True, kw_only=True)
class LearnRequest(SolveRequest):
    solving: SolverOptions = nested(without=["canonical"])
    windows: WindowOptions = nested()
    learning: LearningOptions = nested()


@dataclass(frozen=True, kw_only=True)
class AuditRequest(Request):
    # A spec with an `amount` needs none.
    predictions: Any = argument(objects.PREDICTIONS, default=None)
    table: TableOptions = nested()
    inputs: Inputs = nested(without=["skip_unlisted"])
    windows: WindowOptions = nested()
    auditing: AuditOptions = nested()
    before: Any = option(
        None,
        objects.PREDICTIONS,
        "Predictions made without fairness, to test no_levelling_down.",
        "PREDICTIONS",
        Heading.COMPARING,
    )
    out: Path | None = shared.out()

    @property
    def folder(self) -> Path | None:
        return self.out


@dataclass(frozen=True, kw_only=True)
class EvaluateRequest(Request):
    predictions: Any = argument(objects.PREDICTIONS)
    inputs: Inputs = nested(without=["skip_unlisted"])
    predicates: tuple[str, ...] = shared.predicates()
    threshold: float | str | None = shared.threshold()


@dataclass(frozen=True, kw_only=True)
class DiscoverRequest(Request):
    predictions: Any = argument(objects.PREDICTIONS)
    table: TableOptions = nested(without=ONLY_FOR_AUDITS)
    inputs: Inputs = nested(without=["spec", "skip_unlisted"])
    search: SearchOptions = nested()
    out: Path | None = shared.out()

    @property
    def folder(self) -> Path | None:
        return self.out


@dataclass(frozen=True, kw_only=True)
class ReportRequest(Request):
    results: "Path | Stored" = argument(objects.RESULTS)
    cover: Cover = nested()


@dataclass(frozen=True, kw_only=True)
class GenerateRequest(Request):
    """On the command line each example is a command of its own, which has only that example's options."""

    example: str = argument(kinds.one_of(*NOT_FOR_EXAMPLE))
    out: Path = option(REQUIRED, kinds.PATH, "The folder to write.", "DIR")
    papers: int = option(100, _EXAMPLE_SIZE, "From 100 to 5,000,000.", "N")
    theta1: float = option(
        0.3, kinds.NUMBER, "P(positive review) of a student's good paper from another institute.", "P"
    )
    theta2: float = option(0.7, kinds.NUMBER, "The same, from a top-rank institute.", "P")
    people: int = option(600, _EXAMPLE_SIZE, "From 100 to 5,000,000.", "N")
    seed: int = shared.seed()

    @property
    def folder(self) -> Path | None:
        return self.out
