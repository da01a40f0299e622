"""Scores of held-out domains: one by one or, where that misleads, with predictions pooled.

`HeldOutScorer.for_tests` makes that choice. `compare`, the searches, `domain_scorer` and the
baselines' tuning then take an `outcome` of each test, and hand them back for `scores` or a `table`.
"""

import math
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from inspect import signature
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn import metrics
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import brier_score_loss, get_scorer, log_loss, make_scorer, mean_squared_error
from sklearn.utils import _safe_indexing
from sklearn.utils.metaestimators import available_if

from .._base import Array
from .._base.messages import Message
from .._base.rows import same_rows
from .._engine.weights import weight_keywords, weights_of

# From a `scoring` parameter to a scikit-learn scorer.


RMSE = "neg_root_mean_squared_error"


# The scorers that single out one of two classes: each one's metric, and what that is given.
ONE_SIDED = {
    "f1": (metrics.f1_score, "predict"),
    "jaccard": (metrics.jaccard_score, "predict"),
    "precision": (metrics.precision_score, "predict"),
    "recall": (metrics.recall_score, "predict"),
    "average_precision": (metrics.average_precision_score, ("decision_function", "predict_proba")),
}


def scorer_about(name: str, positive: Any) -> Any:
    metric, response = ONE_SIDED[name]
    return metrics.make_scorer(metric, response_method=response, pos_label=positive)


def check_scorer(scoring: Any) -> None:
    if not (scoring is None or isinstance(scoring, str) or callable(scoring)):
        raise ValueError(f"scoring must be one scorer or its name; got {scoring!r}.")
    from_sklearn = getattr(scoring, "__module__", "").startswith("sklearn.metrics")
    if from_sklearn and hasattr(scoring, "__name__"):
        raise ValueError("scoring is a metric. Wrap it in sklearn.metrics.make_scorer.")
    get_scorer(scoring)  # refuses an unknown name


def metric_of(scorer: Any) -> Any:
    """The function inside one of scikit-learn's scorers, or else the scorer itself."""
    return getattr(scorer, "_score_func", scorer)


def metric_module(scorer: Any) -> str:
    """Where the function inside one of scikit-learn's scorers is defined; else ""."""
    return getattr(getattr(scorer, "_score_func", None), "__module__", None) or ""


def takes_weights(scorer: Any) -> bool:
    """Whether the scorer's function can be given `sample_weight`."""
    parameters = signature(metric_of(scorer)).parameters.values()
    return any(p.name == "sample_weight" or p.kind is p.VAR_KEYWORD for p in parameters)


def class_scorer(scoring: Any, classes: Array) -> Any:
    """A scorer from its name. Losses are told the classes, as a held-out domain may lack one."""
    options = {"greater_is_better": False, "response_method": "predict_proba"}
    if scoring == "neg_log_loss":
        return make_scorer(log_loss, labels=classes, **options)
    if scoring == "neg_brier_score" and len(classes) == 2:  # either class gives the same loss
        return make_scorer(brier_score_loss, pos_label=classes.tolist()[1], **options)
    return get_scorer(scoring)


def _shared_r2(y_true: Array, y_pred: Array, variance: float, sample_weight: Any = None) -> float:
    return 1 - float(mean_squared_error(y_true, y_pred, sample_weight=sample_weight)) / variance


def value_scorer(scoring: Any, y: Array, weights: Array | None = None) -> Any:
    """A scorer for a continuous target. None is R² against the variance of all of `y`.

    Against its own variance, a domain with little spread would outweigh all the others.
    """
    if scoring is None:
        variance = np.average((y - np.average(y, weights=weights)) ** 2, weights=weights)
        return make_scorer(_shared_r2, variance=float(variance) or np.nan)
    return get_scorer(scoring)


def reads_only_predictions(scorer: Any) -> bool:
    """True for scikit-learn's scorers. A user's function may look at the model or the rows."""
    return isinstance(scorer, type(get_scorer("accuracy")))


def methods_read(scorer: Any) -> Sequence[str]:
    """The model's methods that a scorer may call."""
    methods = getattr(scorer, "_response_method", METHODS)
    return [methods] if isinstance(methods, str) else methods


# What a model answered on held-out rows, kept so that it can be scored afterwards.


# What each method with a column per class answers for a class that the model never saw.
UNSEEN = {"predict_proba": 0.0, "predict_log_proba": -np.inf, "decision_function": -1e300}
METHODS = ("predict", *UNSEEN)


@dataclass(frozen=True, eq=False)
class Predictions:
    """The answers of a model's methods for some rows, and the truth."""

    rows: Array  # positions in the data
    y: Array
    classes: Array  # those the model knew; empty for a continuous target
    answers: dict[str, Array]  # by the method's name
    weights: Array | None = None  # of `rows`

    def take(self, chosen: Array) -> "Predictions":
        answers = {method: values[chosen] for method, values in self.answers.items()}
        weights = weights_of(self.weights, chosen)
        return Predictions(self.rows[chosen], self.y[chosen], self.classes, answers, weights)

    def widened(self, classes: Array) -> "Predictions":
        """With a column for each of `classes`, which are sorted and include the model's."""
        if np.array_equal(classes, self.classes):
            return self
        answers = dict(self.answers)
        for method in answers.keys() & UNSEEN.keys():
            known = answers[method]
            wide = np.full((len(known), len(classes)), UNSEEN[method])
            columns = np.searchsorted(classes, self.classes)
            wide[:, columns] = np.column_stack([-known, known]) if known.ndim == 1 else known
            answers[method] = wide
        return replace(self, classes=classes, answers=answers)

    def as_model(self, X: Any) -> Any:
        """A stand-in for the model, which gives a scorer these answers when asked about `X`."""
        return (_KeptClassifier if len(self.classes) else _KeptRegressor)(self, X)


def ask(model: Any, methods: Iterable[str], X: Any) -> dict[str, Array]:
    """The answers of those of `methods` that the model has."""
    # Copies, as a step with copy=False would otherwise change the rows for the next method.
    with np.errstate(divide="ignore"):  # the logarithm of a probability of 0
        return {
            method: np.asarray(getattr(model, method)(copy_of(X)))
            for method in methods
            if hasattr(model, method)
        }


def copy_of(X: Any) -> Any:
    return X.copy() if hasattr(X, "copy") else X


def joined(parts: Sequence[Predictions], classes: Array) -> Predictions:
    """The predictions of several models as one, with the methods that all of them have."""
    parts = [part.widened(classes) for part in parts]
    methods = set.intersection(*(set(part.answers) for part in parts))
    weights = [part.weights for part in parts if part.weights is not None]
    return Predictions(
        np.concatenate([part.rows for part in parts]),
        np.concatenate([part.y for part in parts]),
        classes,
        {method: np.concatenate([part.answers[method] for part in parts]) for method in methods},
        np.concatenate(weights) if weights else None,
    )


def _if_kept(method: str) -> Any:
    return available_if(lambda model: method in model.kept.answers)


class _Kept(BaseEstimator):
    def __init__(self, kept: Predictions, X: Any) -> None:
        self.kept, self.X = kept, X

    def _answer(self, method: str, X: Any) -> Array:
        if X is not self.X and not same_rows(X, self.X):
            raise ValueError("The scorer asks about other rows than those it was given.")
        return self.kept.answers[method].copy()

    def predict(self, X: Any) -> Array:
        return self._answer("predict", X)


class _KeptRegressor(RegressorMixin, _Kept):
    pass


class _KeptClassifier(ClassifierMixin, _Kept):
    @property
    def classes_(self) -> Array:
        return self.kept.classes

    @_if_kept("predict_proba")
    def predict_proba(self, X: Any) -> Array:
        return self._answer("predict_proba", X)

    @_if_kept("predict_log_proba")
    def predict_log_proba(self, X: Any) -> Array:
        return self._answer("predict_log_proba", X)

    @_if_kept("decision_function")
    def decision_function(self, X: Any) -> Array:
        return self._answer("decision_function", X)


# When held-out domains cannot be scored one by one, and their score when taken together.
#
# F1 is 0 for a perfect model on a patient who is well, and AUC does not exist there. Accuracy is
# sound on any rows. Which kind a scorer is shows on made-up predictions, so the choice holds for a
# user's own function too, and never depends on the models that are compared.


def score_or_reason(score: Callable[..., Any], *arguments: Any) -> tuple[float, str | None]:
    """A score, or NaN and the reason: one domain too small or of one class must not end a run."""
    try:
        value = float(score(*arguments))
    except ValueError as error:
        return math.nan, Message(error)
    return (value, None) if math.isfinite(value) else (math.nan, "The score is undefined there.")


def defined(scores: Array) -> Array:
    """The columns in which every row has a score, or else one column of NaN."""
    finite = np.isfinite(scores).all(axis=0)
    return scores[:, finite] if finite.any() else np.full((len(scores), 1), np.nan)


# What a model yields on one test: its score, or predictions that are to be pooled.
Outcome = float | Predictions


class ScoreTable(NamedTuple):
    """The scores of several models on the same tests.

    The pseudo-values are the jackknife's, so their spread gives a pooled score's standard error as
    that of the tests' own scores would give their mean's.
    """

    own: Array  # (models, tests), NaN where a test has no score of its own
    pooled: Array | None = None  # (models,), of all predictions together
    pseudo_values: Array | None = None  # (models, blocks of tests)

    @property
    def overall(self) -> Array:
        return defined(self.own).mean(axis=1) if self.pooled is None else self.pooled

    @property
    def worst(self) -> Array:
        if self.pooled is None:
            return np.asarray(defined(self.own).min(axis=1))
        return np.asarray(np.fmin(self.pooled, np.fmin.reduce(self.own, axis=1)))

    @property
    def samples(self) -> Array:
        """Columns whose spread measures the noise of `overall`."""
        return defined(self.own if self.pseudo_values is None else self.pseudo_values)


@dataclass(frozen=True, eq=False)
class HeldOutScorer:
    """A scorer, and the rows of which some are held out. A test is a set of such rows."""

    scorer: Any
    X: Any
    y: Array
    classes: Array  # empty for a continuous target
    weights: Array | None = None  # one for each of `y`
    pools: bool = False  # whether the tests' predictions are scored together
    note: str | None = None  # what the user should be told of that

    def for_tests(self, tests: Sequence[Array], noun: str = "domains") -> Self:
        """The same, having decided whether the predictions for these tests must be pooled."""
        lacking = self._lacking(tests)
        if not lacking.any():
            return self
        fault = "lack a class" if len(self.classes) else "hold one value of y"
        cause = f"{lacking.sum()} of {len(tests)} held-out {noun} {fault}"
        try:
            with warnings.catch_warnings(action="ignore"):
                sound = self._is_sound([t for t, bad in zip(tests, lacking, strict=True) if bad])
        except Exception:
            if reads_only_predictions(self.scorer):
                raise
            return replace(
                self,
                note=f"{cause}. The scoring function needs more than predictions, so they cannot "
                "be pooled, and each is scored alone. Check that the score has a meaning there.",
            )
        if sound:
            return self
        counting = "equally" if self.weights is None else "by its weight"
        return replace(
            self,
            pools=True,
            note=f"{cause}, so the score is undefined or misleading there. The held-out "
            f"predictions are pooled and scored together, with each row counting {counting}.",
        )

    def reads(self, model: Any) -> list[str]:
        """The methods whose answers are kept. None are, if the scorer asks the model itself."""
        own = [method for method in methods_read(self.scorer) if hasattr(model, method)]
        if reads_only_predictions(self.scorer):
            return own[:1]
        return own if self.pools else []

    def outcome(
        self, model: Any, batch: Any, rows: Array, kept: Predictions | None = None
    ) -> Outcome:
        """Of one test. `batch` is its `rows` as the model takes them, and `kept` any answers."""
        if not self.pools and not reads_only_predictions(self.scorer):
            return self._call(model, copy_of(batch), self.y[rows], weights_of(self.weights, rows))
        kept = kept or self.keep(model, batch, rows).widened(self.classes)
        return kept if self.pools else self.score(kept)

    def scores(self, asked: Iterable[tuple[Any, Any, Array]], *, strict: bool = False) -> Array:
        """From each test's model, batch and rows: their scores, or the one of them all.

        A test that the scorer refuses gets NaN, unless `strict`.
        """
        if self.pools:
            return np.array([self._together([self.keep(*one) for one in asked])])
        if strict:
            return np.array([self.outcome(*one) for one in asked])
        return np.array([score_or_reason(self.outcome, *one)[0] for one in asked])

    def table(self, outcomes: Array, most_blocks: int) -> ScoreTable:
        """From outcomes, which are models by tests. The jackknife has at most so many blocks."""
        if not self.pools:
            return ScoreTable(outcomes.astype(float))
        alone = self.by_fold(np.hsplit(outcomes, outcomes.shape[1]))
        return ScoreTable(np.column_stack(alone), *self._jackknife(outcomes.tolist(), most_blocks))

    def by_fold(self, folds: Sequence[Array]) -> list[Array]:
        """Each model's score on each fold, from the folds' outcomes, which are models by tests."""
        if not self.pools:
            return [defined(fold.astype(float)).mean(axis=1) for fold in folds]
        held_out = [np.concatenate([part.rows for part in fold[0]]) for fold in folds]
        return [
            np.array([math.nan if lacking else self._together(parts) for parts in fold])
            for fold, lacking in zip(folds, self._lacking(held_out), strict=True)
        ]

    def keep(self, model: Any, batch: Any, rows: Array) -> Predictions:
        """Predict `batch`, which is `rows` in the form that the model takes."""
        answers = ask(model, self.reads(model), batch)
        classes = np.asarray(getattr(model, "classes_", self.classes))
        weights = weights_of(self.weights, rows)
        return Predictions(rows, self.y[rows], classes, answers, weights)

    def score(self, kept: Predictions) -> float:
        X = kept.rows if reads_only_predictions(self.scorer) else _safe_indexing(self.X, kept.rows)
        return self._call(kept.as_model(X), X, kept.y, kept.weights)

    def _call(self, model: Any, X: Any, y: Array, weights: Array | None) -> float:
        return float(self.scorer(model, X, y, **weight_keywords(weights)))

    def _lacking(self, tests: Sequence[Array]) -> Array:
        """A mask of the tests that hold one value of y, or lack a class that another holds."""
        if self.weights is not None:
            tests = [test[self.weights[test] > 0] for test in tests]
        held = [set(self.y[test].tolist()) for test in tests]
        needed = max(2, len(set().union(*held)) if len(self.classes) else 0)
        return np.array([len(values) < needed for values in held], bool)

    def _is_sound(self, tests: Sequence[Array]) -> bool:
        """Whether the score keeps its meaning on tests that are `lacking`."""
        if not len(self.classes):  # with no spread in y, a nearer miss must still score higher
            rows, y = np.arange(3) % len(self.y), np.ones(3)
            near, far = (
                self.score(Predictions(rows, y, self.classes, {"predict": y + miss}))
                for miss in np.outer([1, 2], [0.1, 0.2, 0.4])
            )
            return near > far
        made_up = _made_up(self.classes, len(self.y))
        whole = self.score(made_up)

        def on(labels: Array) -> float:
            return score_or_reason(self.score, made_up.take(np.isin(made_up.y, labels)))[0]

        by_class = np.array([on(label) for label in self.classes[:, np.newaxis]])
        mean = np.average(by_class, weights=np.unique(made_up.y, return_counts=True)[1])
        if math.isclose(whole, mean):
            return True  # a mean over rows
        # Recall adds up over the classes too, but only a sum over rows grows with the rows.
        twice = self.score(joined([made_up, made_up], self.classes))
        if math.isclose(whole, by_class.sum()) and math.isclose(twice, 2 * whole):
            return True
        # Recall does not read the rows of the negative class, so it does not miss them.
        return all(math.isclose(whole, on(self.y[test])) for test in tests)

    def _together(self, parts: Sequence[Predictions]) -> float:
        """The score of several sets of predictions as one; NaN if it does not exist."""
        return self._or_nan(joined(parts, self.classes))

    def _or_nan(self, kept: Predictions) -> float:
        if (kept.y == kept.y[:1]).all():
            return math.nan
        with warnings.catch_warnings(action="ignore"):  # about classes that are never predicted
            return score_or_reason(self.score, kept)[0]

    def _jackknife(self, kept: list[list[Predictions]], most_blocks: int) -> tuple[Array, Array]:
        """Each model's pooled score, and its pseudo-values.

        Each replicate costs a score of nearly all rows, so many tests are dealt into blocks.
        """
        m = min(len(kept[0]), most_blocks)
        # Dealt in the order of their labels, so that every block gets its share of each class.
        ranks = np.argsort(
            np.argsort([np.sort(p.y)[len(p.y) // 2] for p in kept[0]], kind="stable")
        )
        block = np.repeat(ranks % m, [len(part.y) for part in kept[0]])
        scores, without = np.empty(len(kept)), np.empty((len(kept), m))
        for i, parts in enumerate(kept):
            whole = joined(parts, self.classes)
            scores[i] = self._or_nan(whole)
            without[i] = [self._or_nan(whole.take(block != b)) for b in range(m)]
        pseudo_values = m * scores[:, np.newaxis] - (m - 1) * without
        return scores, pseudo_values[:, np.isfinite(pseudo_values).all(axis=0)]


def _made_up(classes: Array, n_rows: int) -> Predictions:
    """Fair predictions for classes of unequal size, with a few errors in each."""
    rng, c = np.random.default_rng(0), len(classes)
    sizes = rng.integers(7, 30, c)
    labels = np.repeat(np.arange(c), sizes)
    wrong = np.concatenate([np.arange(size) < 2 + k % 2 for k, size in enumerate(sizes)])
    predicted = (labels + wrong) % c
    weights = rng.uniform(0.1, 1, (len(labels), c)) + np.eye(c)[predicted]
    logs = np.log(weights / weights.sum(axis=1, keepdims=True))
    answers = {
        "predict": classes[predicted],
        "predict_proba": np.exp(logs),
        "predict_log_proba": logs,
        "decision_function": logs[:, 1] - logs[:, 0] if c == 2 else logs,
    }
    return Predictions(np.arange(len(labels)) % n_rows, classes[labels], classes, answers)
