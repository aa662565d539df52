"""The truth that weights are fitted to, and the share of it that is held out."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from fairpsl_cli.core.arrays import Floats, Ints, Mask
from fairpsl_cli.core.errors import InputError
from fairpsl_cli.evidence.joins import distinct
from fairpsl_cli.evidence.store import Evidence, Relation
from fairpsl_cli.language.syntax import Atom, Linear, Rule
from fairpsl_cli.learning.losses import ranking_loss, softmax_loss, squared_error
from fairpsl_cli.statistics.metrics import all_metrics, categorical_accuracy

METRIC_COLUMNS = {"auc": "roc_auc", "categorical": "categorical_accuracy", "rmse": "rmse"}
_FOLDS, _FEWEST_UNITS, _FEWEST_OF_A_CLASS = 30, 30, 5
_LOSSES = {"auc": ranking_loss, "rmse": squared_error}


@dataclass(frozen=True)
class Supervision:
    """`truth` has a value or NaN for each target. `relations` are the predicates that have any.

    Targets of one `unit` give each other away, as the categories of an entity do, and are held out together.
    """

    relations: list[Relation]
    truth: Floats
    held_out: Mask
    unit: Ints
    metric: str

    @property
    def training(self) -> Mask:
        return ~np.isnan(self.truth) & ~self.held_out

    def held_out_metric(self, values: Floats) -> float:
        return self.metric_on(self.held_out, values)

    def held_out_gain(self, before: Floats, after: Floats) -> tuple[float, float] | None:
        """A 95% interval for the change in the held-out metric, by a jackknife, or None with too little truth."""
        known = self.held_out & ~np.isnan(self.truth)
        units, rarer = (
            np.unique(self.unit[known]),
            min(np.sum(self.truth[known] >= 0.5), np.sum(self.truth[known] < 0.5)),
        )
        if len(units) < _FEWEST_UNITS or (self.metric == "auc" and rarer < _FEWEST_OF_A_CLASS):
            return None
        fold = (
            np.random.default_rng(0).permutation(len(units))[
                np.minimum(np.searchsorted(units, self.unit), len(units) - 1)
            ]
            % _FOLDS
        )
        gains = [
            self.metric_on(among, after) - self.metric_on(among, before)
            for among in (self.held_out, *(self.held_out & (fold != each) for each in range(_FOLDS)))
        ]
        margin = stdtrit(_FOLDS - 1, 0.975) * np.sqrt((_FOLDS - 1) * np.var(gains[1:]))
        return None if np.isnan(margin) else (gains[0] - margin, gains[0] + margin)

    def metric_on(self, among: Mask, values: Floats) -> float:
        """The mean over the predicates for which it is defined."""
        found = []
        for relation in self.relations:
            rows = relation.targets[among[relation.column[relation.targets]]]
            columns = relation.column[rows]
            found.append(
                all_metrics(values[columns], self.truth[columns], relation.ids[:, rows])[METRIC_COLUMNS[self.metric]]
            )
        defined = [each for each in found if not np.isnan(each)]
        return float(np.mean(defined)) if defined else np.nan

    def training_loss(self, values: Floats) -> tuple[float, Floats]:
        """The total over the predicates, and its slope in each value."""
        losses, slope = [], np.zeros(len(values))
        for relation in self.relations:
            rows = relation.targets[self.training[relation.column[relation.targets]]]
            if self.metric == "categorical":
                rows, entity = self._with_rivals(relation, rows)
            if len(columns := relation.column[rows]):
                known = values[columns], np.nan_to_num(self.truth[columns])
                loss, slope[columns] = (
                    softmax_loss(*known, entity) if self.metric == "categorical" else _LOSSES[self.metric](*known)
                )
                losses.append(loss)
        return sum(losses), slope

    def _with_rivals(self, relation: Relation, rows: Ints) -> tuple[Ints, Ints]:
        """All categories of the entities that have a true one among these rows, and each one's entity."""
        entity = distinct(relation.ids[:-1])[1]
        labelled = entity[rows[self.truth[relation.column[rows]] >= 0.5]]
        rows = relation.targets[np.isin(entity[relation.targets], labelled)]
        return rows, np.unique(entity[rows], return_inverse=True)[1]

    def no_worse(self, metric: float, than: float) -> bool:
        return not (metric > than if self.metric == "rmse" else metric < than)


def supervise(evidence: Evidence, rules: list[Rule], share: float, metric: str, seed: int) -> Supervision:
    truths = {relation: evidence.truth_of(relation) for relation in evidence.inferred}
    relations = [relation for relation, truth in truths.items() if not np.isnan(truth).all()]
    if not relations:
        raise InputError("no target has truth to learn from", remedy="add a file such as Hired_truth.tsv to the data")
    truth, random = np.concatenate(list(truths.values())), np.random.default_rng(seed)
    known = truth[~np.isnan(truth)]
    categorical = [each for each in relations if _is_categorical(each, truths[each], rules)]
    held_out, units = np.zeros(len(truth), dtype=bool), np.zeros(len(truth), dtype=np.int64)
    for relation in relations:
        ids = relation.ids[:, relation.targets]
        unit = distinct(ids[:-1] if relation in categorical or metric == "categorical" else ids)[1]
        units[relation.column[relation.targets]] = unit + relation.column[relation.targets[0]]
        labelled = random.permutation(np.unique(unit[~np.isnan(truths[relation])]))
        held_out[relation.column[relation.targets]] = np.isin(unit, labelled[: round(share * len(labelled))])

    preferred = ["categorical"] * (categorical == relations) + ["auc"] * bool(np.isin(known, (0, 1)).all()) + ["rmse"]
    for name in preferred if metric == "auto" else [metric]:
        supervision = Supervision(relations, truth, held_out, units, name)
        if supervision.training.any() and not np.isnan(supervision.held_out_metric(np.zeros(len(truth)))):
            return supervision
    remedy = "there must be truth on both sides of the split; try another --holdout or --metric"
    raise InputError(f"{name} is undefined on the held-out share of the {len(known):,} atoms with truth", remedy=remedy)


def _is_categorical(relation: Relation, truth: Floats, rules: list[Rule]) -> bool:
    """Whether a hard rule sums over its last argument, and one category at most is true."""
    hard = (rule for rule in rules if rule.weight is None and isinstance(rule.statement, Linear))
    atoms = (each for rule in hard for each in rule.operands if isinstance(each, Atom))
    summed = any(atom.predicate == relation.name.lower() and getattr(atom.terms[-1], "summed", False) for atom in atoms)
    return summed and not np.isnan(categorical_accuracy(np.zeros(len(truth)), truth, relation.ids[:, relation.targets]))
