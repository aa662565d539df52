"""`learn`: rule weights that bring the inferred values near the truth.

The loss is that of the answer itself, under the hard rules and the windows. Its gradient comes from
two more solves, with every atom nudged up the loss and down it: a rule whose penalty rises toward the truth
is holding the answer back. The weights then move by the signs of that gradient, on a log scale.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fairpsl_cli import pipeline
from fairpsl_cli.analysis.supervision import METRIC_COLUMNS, Supervision, supervise
from fairpsl_cli.arrays import Floats, totals
from fairpsl_cli.errors import InputError, LimitError, Mistakes
from fairpsl_cli.evidence.catalog import Role
from fairpsl_cli.fairness.measures import Window
from fairpsl_cli.journal import Journal
from fairpsl_cli.language.checks import identity
from fairpsl_cli.language.printing import number_text
from fairpsl_cli.language.rules import parse_rules
from fairpsl_cli.options import Inputs, Solving
from fairpsl_cli.output.summary import aligned
from fairpsl_cli.pipeline import Grounded, Solved
from fairpsl_cli.project import Project
from fairpsl_cli.solvers.presolve import presolve
from fairpsl_cli.solvers.problem import Goal, Infeasible, Unsolved
from fairpsl_cli.solvers.solving import check_solver, optimise

# Steps in the logarithm of a weight: they grow while its gradient keeps its sign, and halve when it turns.
_FIRST_STEP, _LONGEST_STEP, _GROWTH = 0.5, 1.2, 1.3
_LIGHTEST = 1e-4
# How far the nudge should move the atoms: enough to cross the nearest kinks of linear rules.
_NUDGE = 0.04
_PATIENCE, _PROGRESS = 6, 2e-4


@dataclass(frozen=True)
class Learning:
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


@dataclass(frozen=True)
class _Trial:
    """Weights for every rule, with NaN for the hard ones, and how they did."""

    weights: Floats
    loss: float
    metric: float


def learn_weights(
    inputs: Inputs, windows: tuple[Window, ...] | None, solving: Solving, options: Learning, journal: Journal
) -> Learned:
    check_solver(solving)
    project = pipeline.load_model(inputs, windows, journal, [Role.TRUTH], phase="learn")
    if all(rule.weight is None for rule in project.rules):
        raise InputError("every rule is hard, so there is no weight to learn")
    supervision = supervise(project.evidence, project.rules, options.holdout, options.metric, options.seed)
    fitter = _Fitter(pipeline.prepare(project, journal), supervision, solving, journal)
    start = fitter.judge(np.array([np.nan if rule.weight is None else rule.weight for rule in project.rules]))
    trials = sorted(fitter.descend(start.weights, options.steps), key=lambda trial: trial.loss)

    def acceptable(trial: _Trial) -> bool:
        return trial.loss < start.loss and supervision.no_worse(trial.metric, start.metric)

    # The descent's solves were warm and rough, so what is returned is judged as `infer` would solve it.
    judged = (fitter.judge(trial.weights) for trial in trials if acceptable(trial))
    best = next(filter(acceptable, judged), start)
    text = _rewritten(project, None if best is start else best.weights)
    return Learned(text, _summary(project, supervision, start, best, len(trials)))


class _Fitter:
    def __init__(self, grounded: Grounded, supervision: Supervision, solving: Solving, journal: Journal) -> None:
        self._grounded, self._supervision, self._solving, self._journal = grounded, supervision, solving, journal
        # Only the native solver takes a warm start.
        self._rough = replace(solving, solver="native" if solving.solver == "auto" else solving.solver, rough=True)

    def _reweighted(self, weights: Floats) -> Grounded:
        program = self._grounded.program.reweighted([None if np.isnan(weight) else weight for weight in weights])
        return replace(self._grounded, program=program, presolved=presolve(program))

    def _trial(self, weights: Floats, values: Floats) -> _Trial:
        return _Trial(weights, self._supervision.training_loss(values)[0], self._supervision.held_out_metric(values))

    def judge(self, weights: Floats) -> _Trial:
        grounded, solving, journal = self._reweighted(weights), self._solving, self._journal
        floors = (
            pipeline.solve_or_explain(grounded.with_windows(()), solving, journal) if grounded.needs_floors else None
        )
        return self._trial(weights, pipeline.solve_or_explain(grounded, solving, journal, floors).values)

    def descend(self, weights: Floats, steps: int) -> Iterator[_Trial]:
        """Scaling all weights changes no answer, so the heaviest keeps its first value."""
        heaviest = float(np.nanmax(weights)) or 1.0
        logs = np.log(np.maximum(weights / heaviest, 100 * _LIGHTEST))
        step, direction = np.full(len(weights), _FIRST_STEP), np.zeros(len(weights))
        solved = unconstrained = None
        strength, losses = 0.2 * heaviest, []
        for number in range(steps + 1):
            self._journal.on_progress(f"learning: step {number} of {steps}")
            weights = np.array([float(f"{weight:.4g}") for weight in heaviest * np.exp(logs)])
            grounded, quiet = (
                self._reweighted(weights),
                replace(self._journal, on_progress=lambda text: None, warnings=[], on_message=lambda *_: None),
            )
            try:
                if grounded.needs_floors:
                    unconstrained = pipeline.solve_verified(
                        grounded.with_windows(()), self._rough, quiet, warm=unconstrained
                    )
                solved = pipeline.solve_verified(grounded, self._rough, quiet, unconstrained, solved)
                yield (trial := self._trial(weights, solved.values))
                losses.append(trial.loss)
                stalled = len(losses) > _PATIENCE and min(losses[-_PATIENCE:]) > min(losses[:-_PATIENCE]) * (
                    1 - _PROGRESS
                )
                if number == steps or stalled:
                    return
                gradient, moved = self._gradient(grounded, solved, strength, quiet)
            except (Infeasible, Unsolved, LimitError):
                self._journal.time_left()
                self._journal.warn(f"learning stopped at step {number}, whose weights could not be solved")
                return
            strength *= float(np.clip(_NUDGE / max(moved, 1e-9), 0.25, 4))
            turned = np.sign(gradient) * direction < 0
            step = np.where(turned, step / 2, np.where(direction != 0, np.minimum(step * _GROWTH, _LONGEST_STEP), step))
            direction = np.where(turned, 0, np.sign(gradient))
            logs = logs - direction * step
            logs = np.maximum(logs - np.nanmax(logs), np.log(_LIGHTEST))

    def _gradient(self, grounded: Grounded, solved: Solved, strength: float, journal: Journal) -> tuple[Floats, float]:
        """The loss's gradient in the weights, up to a positive factor, and how far the nudge moved the atoms."""
        presolved, training = grounded.presolved, self._supervision.training
        problem = presolved.with_constraints(solved.constraints)
        errors = self._supervision.training_loss(solved.values)[1]
        force = strength * totals(presolved.variable_of, errors, problem.size)
        goal, nudged = Goal(self._rough.tolerance, exact=False), []
        for sign in (1, -1):
            tilted = replace(problem, pieces=problem.pieces.tilted(sign * force))
            nudged.append(
                optimise(tilted, self._rough.solver, goal, journal, solved.solution.point).x[presolved.variable_of]
            )
        toward, away = (grounded.program.assess(values).penalty for values in nudged)
        gradient = np.where(np.abs(toward - away) > 1e-9 * (1 + toward), toward - away, 0)
        return gradient, float(np.sqrt(np.mean((nudged[0] - nudged[1])[training] ** 2))) / 2


def _rewritten(project: Project, weights: Sequence[float] | Floats | None) -> str:
    """The model's own text, with only the weights changed."""
    learned = {} if weights is None else dict(zip(map(identity, project.rules), weights, strict=True))
    parts = []
    for text in project.texts:
        content = text.content
        for rule in reversed(parse_rules(text, Journal(), Mistakes())):
            if rule.weight is not None and learned:
                start, end = rule.weight_span
                content = f"{content[:start]}{number_text(learned[identity(rule)])}{content[end:]}"
        parts.append(content if content.endswith("\n") else f"{content}\n")
    return "".join(parts)


def _summary(project: Project, supervision: Supervision, start: _Trial, best: _Trial, steps: int) -> list[str]:
    lines = []
    for relation in project.evidence.inferred:
        known = int(np.count_nonzero(~np.isnan(supervision.truth[relation.column[relation.targets]])))
        latent = "; the rest are latent" if known < len(relation.targets) else ""
        lines.append(f"{relation.name}: {known:,} of {len(relation.targets):,} targets have truth{latent}.")
    held_out = int(np.count_nonzero(supervision.held_out & ~np.isnan(supervision.truth)))
    rows = [
        ["", "atoms", "before", "after"],
        ["training loss", f"{int(supervision.training.sum()):,}", *(f"{trial.loss:.4f}" for trial in (start, best))],
        [
            f"held-out {METRIC_COLUMNS[supervision.metric]}",
            f"{held_out:,}",
            *(f"{trial.metric:.4f}" for trial in (start, best)),
        ],
    ]
    outcome = "None did better in training and as well when held out, so the weights are unchanged."
    return [*lines, *aligned(rows), f"Tried {steps} sets of weights. {outcome if best is start else ''}".strip()]
