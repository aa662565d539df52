"""`learn`: rule weights that bring the inferred values near the truth."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from fairpsl_cli.core.arrays import Floats
from fairpsl_cli.core.errors import InputError, LimitError, Mistakes
from fairpsl_cli.core.journal import Journal
from fairpsl_cli.core.options import Inputs, SolverOptions
from fairpsl_cli.evidence.kinds import Role
from fairpsl_cli.fairness.measures import Window
from fairpsl_cli.inference import pipeline
from fairpsl_cli.language.checks import identity
from fairpsl_cli.language.printing import number_text
from fairpsl_cli.language.rules import parse_rules
from fairpsl_cli.learning.descent import Descent, Trial
from fairpsl_cli.learning.supervision import METRIC_COLUMNS, Supervision, supervise
from fairpsl_cli.render.summary import aligned
from fairpsl_cli.solvers.solving import check_solver
from fairpsl_cli.sources.study import Study

# A smaller fall in the loss is the solver's noise.
_PROGRESS = 1e-3


@dataclass(frozen=True)
class LearningOptions:
    holdout: float
    metric: str
    steps: int
    seed: int

    def __post_init__(self) -> None:
        if not 0 < self.holdout < 1:
            raise InputError(f"--holdout is {self.holdout:g}", remedy="give a share between 0 and 1, such as 0.2")


@dataclass(frozen=True)
class Learned:
    text: str
    summary: list[str]


def learn_weights(
    inputs: Inputs,
    windows: tuple[Window, ...] | None,
    solving: SolverOptions,
    options: LearningOptions,
    journal: Journal,
) -> Learned:
    check_solver(solving)
    study = pipeline.load_model(inputs, windows, journal, [Role.TRUTH], phase="learn")
    if all(rule.weight is None for rule in study.rules):
        raise InputError("every rule is hard, so there is no weight to learn")
    supervision = supervise(study.evidence, study.rules, options.holdout, options.metric, options.seed)
    descent = Descent(pipeline.prepare(study, journal), supervision, solving, journal)
    start = descent.judge(descent.first_weights)
    # The held-out truth plays no part in this choice, so that its figure is an honest one.
    best, tried = start, 0
    for trial in descent.trials(options.steps):
        tried += 1
        if trial.loss < best.loss - _PROGRESS and supervision.no_worse(trial.metric, start.metric):
            best = trial
    if best is not start:
        # The descent's solves were warm and rough. If there is time, the figures are those that `infer` would give.
        with suppress(LimitError):
            journal.time_left()
            best = descent.judge(best.weights)
    text = _rewritten(study, None if best is start else best.weights)
    return Learned(text, _summary(study, supervision, start, best, tried))


def _rewritten(study: Study, weights: Sequence[float] | Floats | None) -> str:
    """The model's own text, with only the weights changed."""
    learned = {} if weights is None else dict(zip(map(identity, study.rules), weights, strict=True))
    parts = []
    for text in study.texts:
        content = text.content
        for rule in reversed(parse_rules(text, Journal(), Mistakes())):
            if rule.weight is not None and learned:
                start, end = rule.weight_span
                content = f"{content[:start]}{number_text(learned[identity(rule)])}{content[end:]}"
        parts.append(content if content.endswith("\n") else f"{content}\n")
    return "".join(parts)


def _summary(study: Study, supervision: Supervision, start: Trial, best: Trial, steps: int) -> list[str]:
    lines = []
    for relation in study.evidence.inferred:
        known = int(np.count_nonzero(~np.isnan(supervision.truth[relation.column[relation.targets]])))
        latent = "; the rest are latent" if known < len(relation.targets) else ""
        lines.append(f"{relation.name}: {known:,} of {len(relation.targets):,} targets have truth{latent}.")
    held_out = int(np.count_nonzero(supervision.held_out & ~np.isnan(supervision.truth)))
    rows = [
        ["", "atoms", "before", "after"],
        ["training loss", f"{int(supervision.training.sum()):,}", *(f"{trial.loss:.1f}" for trial in (start, best))],
        [
            f"held-out {METRIC_COLUMNS[supervision.metric]}",
            f"{held_out:,}",
            *(f"{supervision.held_out_metric(trial.values):.4f}" for trial in (start, best)),
        ],
    ]
    return [*lines, *aligned(rows), f"Tried {steps} sets of weights. {_outcome(supervision, start, best)}"]


def _outcome(supervision: Supervision, start: Trial, best: Trial) -> str:
    if best is start:
        return "None did better in training, so the weights are unchanged."
    if (gain := supervision.held_out_gain(start.values, best.values)) is None:
        return "There is too little held-out truth to tell whether the new ones are better."
    low, high = gain
    reading = "which chance can explain"
    if not low <= 0 <= high:
        reading = "so the new weights are better" if supervision.no_worse(low, 0) else "so keep the old weights"
    return f"The choice never saw the held-out truth, where the change is {low:+.4f} to {high:+.4f} (95%), {reading}."
