"""The options of the commands that solve a model."""

import math
from dataclasses import dataclass

from fairpsl_cli.core import tolerances
from fairpsl_cli.core.budget import Budget
from fairpsl_cli.core.errors import InputError
from fairpsl_cli.options import kinds, shared
from fairpsl_cli.options.declaring import Heading, option


@dataclass(frozen=True)
class WindowOptions:
    """The windows that replace those of the spec."""

    fairness: tuple[str, ...] | None = option(
        None, kinds.TEXTS, "rd, rr, rc, several (rd,rc), four-fifths or none. Replaces the spec's windows.", "MEASURES"
    )
    delta: float | None = option(None, kinds.NUMBER, "The half-width of each window, from 0 to 1.", "D")


@dataclass(frozen=True)
class SolverOptions:
    solver: str = option(
        "auto",
        kinds.LOWER_CASE_TEXT,
        "auto, native, or a CVXPY solver such as clarabel or highs.",
        "NAME",
        Heading.SOLVING,
    )
    tolerance: float = option(
        tolerances.DEFAULT_OPTIMALITY_GAP,
        kinds.NUMBER.where(lambda tolerance: 1e-10 <= tolerance < 1, "a relative gap from 1e-10 to below 1"),
        "The relative optimality gap to prove.",
        "T",
        Heading.SOLVING,
    )
    time_limit: float | None = option(
        None,
        kinds.NUMBER.where(lambda seconds: 0 < seconds < math.inf, "a positive number of seconds"),
        "Stop after this many seconds. The exit code is 4 if there is no full answer by then.",
        "S",
        Heading.SOLVING,
    )
    canonical: bool = option(
        False,
        kinds.FLAG,
        "Break ties toward 0.5 in very large models too, even if that is slow.",
        heading=Heading.SOLVING,
    )
    # No option sets this. A rough solve only steers a search, so it skips the tie-break.
    rough: bool = False


@dataclass(frozen=True)
class DecisionOptions:
    """How yes/no decisions are to be made, once they are asked for."""

    budget: Budget | None = None
    seed: int = 0

    @staticmethod
    def parse(budget: str | None, seed: int) -> "DecisionOptions":
        return DecisionOptions(None if budget is None else Budget.parse(budget), seed)


@dataclass(frozen=True)
class DecideOptions:
    """`--decide`, and the options that go with it."""

    decide: bool = option(
        False, kinds.FLAG, "Make yes/no decisions that meet every window exactly.", heading=Heading.DECIDING
    )
    budget: str | None = option(
        None,
        kinds.BUDGET,
        "How many to select: 30, 20%, or a range such as 10:30. Default: the sum of the scores.",
        "K",
        Heading.DECIDING,
    )
    seed: int = shared.seed()

    def if_deciding(self) -> DecisionOptions | None:
        if self.decide:
            return DecisionOptions.parse(self.budget, self.seed)
        if self.budget is not None:
            raise InputError("--budget applies to decisions", remedy="add --decide")
        return None


@dataclass(frozen=True)
class LearningOptions:
    holdout: float = option(
        0.2,
        kinds.NUMBER.where(lambda share: 0 < share < 1, "a share between 0 and 1, such as 0.2"),
        "The part of the truth kept for checking, between 0 and 1.",
        "P",
    )
    metric: str = option(
        "auto", kinds.one_of("auto", "auc", "categorical", "rmse"), "What the held-out truth is judged by."
    )
    steps: int = option(60, kinds.whole_number(1), "The most steps to take.", "N")
    seed: int = shared.seed()
