"""When held-out domains cannot be scored one by one, and their score when taken together.

F1 is 0 for a perfect model on a patient who is well, and AUC does not exist there. Accuracy is
sound on any rows. Which kind a scorer is shows on made-up predictions, so the choice holds for a
user's own function too, and never depends on the models that are compared.
"""

import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import get_scorer
from sklearn.utils import _safe_indexing

from .._base import Array
from .._engine.weights import weight_keywords, weights_of
from .predictions import METHODS, Predictions, ask, copy_of, joined


def reads_only_predictions(scorer: Any) -> bool:
    """True for scikit-learn's scorers. A user's function may look at the model or the rows."""
    return isinstance(scorer, type(get_scorer("accuracy")))


def methods_read(scorer: Any) -> Sequence[str]:
    """The model's methods that a scorer may call."""
    methods = getattr(scorer, "_response_method", METHODS)
    return [methods] if isinstance(methods, str) else methods


def score_or_reason(score: Callable[..., Any], *arguments: Any) -> tuple[float, str | None]:
    """A score, or NaN and the reason: one domain too small or of one class must not end a run."""
    try:
        value = float(score(*arguments))
    except ValueError as error:
        return math.nan, str(error)
    return (value, None) if math.isfinite(value) else (math.nan, "The score is undefined there.")


class Ruling(NamedTuple):
    """Whether to pool, and what the user should be told."""

    pool: bool = False
    note: str | None = None


class Pooled(NamedTuple):
    """For each model, the score of all its held-out predictions together.

    `pseudo_values` is models by blocks of domains. They are the jackknife's, so their spread gives
    the score's standard error as that of the domains' own scores would give their mean's.
    """

    scores: Array
    pseudo_values: Array


@dataclass(frozen=True, eq=False)
class Judge:
    """Scores kept predictions for rows of `X` and `y`."""

    scorer: Any
    X: Any
    y: Array
    classes: Array  # empty for a continuous target
    weights: Array | None = None  # one for each of `y`

    def keep(self, model: Any, batch: Any, rows: Array) -> Predictions:
        """Predict `batch`, which is `rows` in the form that the model takes."""
        answers = ask(model, methods_read(self.scorer), batch)
        classes = np.asarray(getattr(model, "classes_", self.classes))
        weights = weights_of(self.weights, rows)
        return Predictions(rows, self.y[rows], classes, answers, weights)

    def score(self, kept: Predictions) -> float:
        X = kept.rows if reads_only_predictions(self.scorer) else _safe_indexing(self.X, kept.rows)
        return self._call(kept.as_model(X), X, kept.y, kept.weights)

    def score_model(self, model: Any, batch: Any, rows: Array) -> float:
        """Let the scorer ask the model itself about `batch`, keeping nothing."""
        weights = weights_of(self.weights, rows)
        return self._call(model, copy_of(batch), self.y[rows], weights)

    def _call(self, model: Any, X: Any, y: Array, weights: Array | None) -> float:
        return float(self.scorer(model, X, y, **weight_keywords(weights)))

    def ruling(self, tests: Sequence[Array], noun: str = "domains") -> Ruling:
        """Whether the predictions for these sets of rows must be pooled."""
        lacking = self.lacking(tests)
        if not lacking.any():
            return Ruling()
        fault = "lack a class" if len(self.classes) else "hold one value of y"
        cause = f"{lacking.sum()} of {len(tests)} held-out {noun} {fault}"
        try:
            with warnings.catch_warnings(action="ignore"):
                sound = self._is_sound([t for t, bad in zip(tests, lacking, strict=True) if bad])
        except Exception:
            if reads_only_predictions(self.scorer):
                raise
            return Ruling(
                note=f"{cause}. The scoring function needs more than predictions, so they cannot "
                "be pooled, and each is scored alone. Check that the score has a meaning there."
            )
        if sound:
            return Ruling()
        counting = "equally" if self.weights is None else "by its weight"
        return Ruling(
            True,
            f"{cause}, so the score is undefined or misleading there. The held-out predictions "
            f"are pooled and scored together, with each row counting {counting}.",
        )

    def lacking(self, tests: Sequence[Array]) -> Array:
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
        trial = _made_up(self.classes, len(self.y))
        whole = self.score(trial)

        def on(labels: Array) -> float:
            return score_or_reason(self.score, trial.take(np.isin(trial.y, labels)))[0]

        by_class = np.array([on(label) for label in self.classes[:, np.newaxis]])
        mean = np.average(by_class, weights=np.unique(trial.y, return_counts=True)[1])
        if math.isclose(whole, mean):
            return True  # a mean over rows
        # Recall adds up over the classes too, but only a sum over rows grows with the rows.
        twice = self.score(joined([trial, trial], self.classes))
        if math.isclose(whole, by_class.sum()) and math.isclose(twice, 2 * whole):
            return True
        # Recall does not read the rows of the negative class, so it does not miss them.
        return all(math.isclose(whole, on(self.y[test])) for test in tests)

    def together(self, parts: Sequence[Predictions]) -> float:
        """The score of several sets of predictions as one; NaN if it does not exist."""
        return self._or_nan(joined(parts, self.classes))

    def _or_nan(self, kept: Predictions) -> float:
        if (kept.y == kept.y[:1]).all():
            return math.nan
        with warnings.catch_warnings(action="ignore"):  # about classes that are never predicted
            return score_or_reason(self.score, kept)[0]

    def apart(self, parts: Sequence[Predictions], lacking: Array) -> list[float]:
        """Each part's own score, with NaN for those that are `lacking`."""
        pairs = zip(parts, lacking, strict=True)
        return [math.nan if bad else self.together([part]) for part, bad in pairs]

    def pool(self, kept: Sequence[Sequence[Predictions]], most_blocks: int) -> Pooled:
        """Score each model's predictions, which are models by tests, with a jackknife over tests.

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
        return Pooled(scores, pseudo_values[:, np.isfinite(pseudo_values).all(axis=0)])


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
