"""`Classifier`: the scorecard and its one cut-off as a scikit-learn estimator."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets, type_of_target
from sklearn.utils.validation import check_array, check_consistent_length, check_is_fitted, column_or_1d, validate_data

from fairpsl_cli.api.calls import note_keywords
from fairpsl_cli.api.opening import windows_of
from fairpsl_cli.core.arrays import Floats
from fairpsl_cli.core.errors import FairPSLError
from fairpsl_cli.core.journal import Journal
from fairpsl_cli.decisions.cautions import warn_if_all_fare_alike
from fairpsl_cli.fitting.arrays import column_values, fit_arrays
from fairpsl_cli.fitting.comparisons import Comparisons
from fairpsl_cli.options.declaring import Option, filled, options_of
from fairpsl_cli.options.fitting import ComparisonOptions, RuleOptions
from fairpsl_cli.options.solving import WindowOptions
from fairpsl_cli.scoring.scorecard import as_scores
from fairpsl_cli.scoring.scores import warn_of_strange_values

_HOLDERS = (WindowOptions, ComparisonOptions, RuleOptions)
_NO_AND_YES = (["0", "1"], ["-1", "1"], ["false", "true"], ["no", "yes"], ["n", "y"])


class Classifier(ClassifierMixin, BaseEstimator):
    """A scorecard for independent rows. With `fairness`, one cut-off for everyone meets the windows.

    Only `fit` needs the `sensitive_features`. The parameters are the options of `fairpsl_cli.fit`, with `random_state`
    for its seed. `pos_label` is the class that is selected. `scorecard_` and `policy_` are those files' texts.
    """

    # A router that has `sensitive_features` hands them on without being asked.
    __metadata_request__fit = {"sensitive_features": True}

    def __init__(
        self,
        fairness: str | Sequence[str] | None = None,
        delta: float | None = None,
        *,
        pos_label: Any = None,
        parity: str | None = None,
        adverse: bool = False,
        min_group_size: int | str | None = None,
        budget: str | None = None,
        confidence: float | None = None,
        random_state: int = 0,
    ) -> None:
        self.fairness = fairness
        self.delta = delta
        self.pos_label = pos_label
        self.parity = parity
        self.adverse = adverse
        self.min_group_size = min_group_size
        self.budget = budget
        self.confidence = confidence
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = True
        tags.input_tags.string = True
        return tags

    def fit(self, X: Any, y: Any, sensitive_features: Any = None) -> Self:
        """`X` may hold numbers, texts and missing values. Several columns of `sensitive_features` are crossed."""
        try:
            return self._fit(X, y, sensitive_features)
        except FairPSLError as error:
            note_keywords(error, [each for holder in _HOLDERS for each in _parameters_of(holder).values()])
            raise

    def _fit(self, X: Any, y: Any, sensitive_features: Any) -> Self:
        cells = self._cells(X, reset=True)
        if y is None:
            raise ValueError("Classifier requires y to be passed, but the target y is None")
        y = column_or_1d(y, warn=True)
        check_consistent_length(cells, y, sensitive_features)
        check_classification_targets(y)
        self.classes_, classes = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError("y has only one class, and a fit needs both")
        if len(self.classes_) > 2:
            raise ValueError(f"Only binary classification is supported. The type of the target is {type_of_target(y)}.")
        comparisons = Comparisons(windows_of(self._options(WindowOptions)), self._options(ComparisonOptions))
        if comparisons.windows and sensitive_features is None:
            raise ValueError("fairness is between groups, so fit needs sensitive_features")
        self._yes = self._index_of_the_yes(must_be_sure=bool(comparisons.windows) or self.budget is not None)
        outcomes = classes == self._yes
        groups = (
            [] if sensitive_features is None else list(np.asarray(sensitive_features, object).reshape(len(y), -1).T)
        )

        journal = Journal()
        columns = {name: column_values(name, column) for name, column in zip(self._names(), cells.T, strict=True)}
        rule = fit_arrays(
            columns, outcomes.astype(np.float64), groups, comparisons, self._options(RuleOptions), journal
        )
        remedy = "give the share to select as `budget`, or widen the window"
        warn_if_all_fare_alike("the cut-off", float(rule.verified.chances.sum()), len(y), "rows", remedy, journal)
        _pass_on(journal)
        self._scorecard = rule.scorecard
        self._steps = rule.verified.policy.plain
        self.scorecard_ = rule.text
        self.policy_ = rule.verified.text
        return self

    def _index_of_the_yes(self, must_be_sure: bool) -> int:
        """Without windows or a budget, the two classes are treated alike, and either will do."""
        classes = self.classes_.tolist()
        if self.pos_label is not None:
            if self.pos_label not in classes:
                raise ValueError(f"pos_label is {self.pos_label!r}, and the classes are {classes}")
            return int(classes.index(self.pos_label))
        if must_be_sure and [str(each).lower().removesuffix(".0") for each in classes] not in _NO_AND_YES:
            raise ValueError(
                f"fairness and a budget are about who is selected, so say which of {classes} with pos_label"
            )
        return 1

    def predict_proba(self, X: Any) -> Floats:
        """Each row's score for each of `classes_`. Under a window they are no longer plain chances."""
        scores = self._scores(X)
        return np.column_stack([1 - scores, scores] if self._yes else [scores, 1 - scores])

    def _scores(self, X: Any) -> Floats:
        check_is_fitted(self)
        cells = self._cells(X, reset=False)
        by_name = dict(zip(self._names(), cells.T, strict=True))
        journal = Journal()
        log_odds = np.full(len(cells), self._scorecard.intercept)
        for line in self._scorecard.lines:
            values = column_values(line.name, by_name[line.name], as_categories=line.points is not None)
            log_odds += line.points_for(values)
            warn_of_strange_values(line, values, journal)
        _pass_on(journal)
        return as_scores(log_odds)

    def predict(self, X: Any) -> np.ndarray:
        """Each row's class under the one cut-off. A row whose score is in a lottery is drawn by `random_state`."""
        scores = self._scores(X)
        shares = self._steps.shares_at(scores)
        if drawn := np.count_nonzero(shares % 1):
            warnings.warn(
                f"a lottery settles {drawn:,} rows by their places in X, so their order matters", stacklevel=2
            )
        is_selected = np.random.default_rng(self.random_state).random(len(shares)) < shares
        return np.asarray(self.classes_[np.where(is_selected, self._yes, 1 - self._yes)])

    def _cells(self, X: Any, reset: bool) -> np.ndarray:
        if issparse(X):
            X = X.toarray()
        # As objects, a frame's columns each keep their own type.
        cells = np.asarray(X, dtype=object) if hasattr(X, "columns") else X
        cells = check_array(cells, dtype=None, ensure_all_finite=False)
        validate_data(self, X, reset=reset, skip_check_array=True)
        return np.asarray(cells)

    def _names(self) -> list[str]:
        names = list(getattr(self, "feature_names_in_", ()))
        return (
            names if len(set(names)) == self.n_features_in_ else [f"x{index}" for index in range(self.n_features_in_)]
        )

    def _options(self, holder: type) -> Any:
        given = self.get_params() | {"random_state": self.random_state or 0}
        return filled(holder, {name: each.tidied(given[each.name]) for name, each in _parameters_of(holder).items()})


def _parameters_of(holder: type) -> dict[str, Option]:
    """The options of a dataclass, each under its own name, but named as the classifier's parameter is."""
    declared = options_of(holder)
    if seed := declared.get("seed"):
        declared["seed"] = replace(seed, name="random_state", own_flag=seed.flag)
    return declared


def _pass_on(journal: Journal) -> None:
    for warning in journal.warnings:
        warnings.warn(f"{warning.message}; {warning.remedy}".removesuffix("; "), stacklevel=4)
