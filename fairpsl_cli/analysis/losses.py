"""A smooth loss for each metric, with its slope in the values.

A ranking or a choice of category does not depend on the scale of the scores, so those losses fit a scale first.
"""

from collections.abc import Callable

import numpy as np

from fairpsl_cli.arrays import Floats, Ints, totals

_NEWTON_STEPS = 30
# Keeps the fitted scale finite when the scores separate the classes perfectly.
_RIDGE = 1e-5


def squared_error(values: Floats, truth: Floats) -> tuple[float, Floats]:
    return float(np.mean((values - truth) ** 2)), values - truth


def _fit(objective: Callable[[Floats], tuple[float, Floats, Floats]], size: int) -> Floats:
    """Newton's method with halving, from zero. The objective gives its value, gradient and Hessian."""

    def penalised(at: Floats) -> float:
        return objective(at)[0] + _RIDGE * float(at @ at) / 2

    parameters = np.zeros(size)
    for _ in range(_NEWTON_STEPS):
        _, gradient, hessian = objective(parameters)
        step, before = (
            np.linalg.solve(hessian + _RIDGE * np.eye(size), gradient + _RIDGE * parameters),
            penalised(parameters),
        )
        while np.abs(step).max() > 1e-6 and penalised(parameters - step) > before:
            step /= 2
        if np.abs(step).max() <= 1e-6:
            break
        parameters = parameters - step
    return parameters


def logistic_loss(values: Floats, truth: Floats) -> tuple[float, Floats]:
    """The log loss of the best rising logistic curve through the values."""
    features = np.array([(values - values.mean()) / (values.std() or 1), np.ones(len(values))])

    def chances(parameters: Floats) -> Floats:
        return (1 + np.tanh(parameters @ features / 2)) / 2

    def objective(parameters: Floats) -> tuple[float, Floats, Floats]:
        logits, chance = parameters @ features, chances(parameters)
        loss = float(np.mean(np.logaddexp(0, logits) - truth * logits))
        return (
            loss,
            features @ (chance - truth) / len(truth),
            (features * chance * (1 - chance)) @ features.T / len(truth),
        )

    parameters = _fit(objective, 2)
    parameters[0] = max(parameters[0], 0)
    return objective(parameters)[0], chances(parameters) - truth


def softmax_loss(values: Floats, truth: Floats, entity: Ints) -> tuple[float, Floats]:
    """The log loss of a softmax over each entity's categories, at the best temperature."""
    count = int(entity.max()) + 1
    means = totals(entity, values, count) / np.bincount(entity)
    feature = values - means[entity]
    feature = feature / (feature.std() or 1)

    def log_chances(parameters: Floats) -> Floats:
        logits, highest = parameters[0] * feature, np.full(count, -np.inf)
        np.maximum.at(highest, entity, logits)
        logits = logits - highest[entity]
        return logits - np.log(totals(entity, np.exp(logits), count))[entity]

    def objective(parameters: Floats) -> tuple[float, Floats, Floats]:
        logs = log_chances(parameters)
        weighted = np.exp(logs) * feature
        variance = (weighted * feature).sum() - (totals(entity, weighted, count) ** 2).sum()
        return (
            -float((truth * logs).sum()) / count,
            np.array([(weighted - truth * feature).sum() / count]),
            np.array([[variance / count]]),
        )

    parameters = np.maximum(_fit(objective, 1), 0)
    return objective(parameters)[0], np.exp(log_chances(parameters)) - truth
