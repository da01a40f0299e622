"""A scorer for scikit-learn's own searches that takes each held-out domain apart."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import is_regressor
from sklearn.utils import _safe_indexing, indexable
from sklearn.utils.metadata_routing import MetadataRequest

from .._base import Array
from .._base.checks import DomainWarning, ShiftWarning, as_ids, encode, warn
from .._engine.weights import read_weights
from .._holdout.scoring import HeldOutScorer, check_scorer, class_scorer, value_scorer
from .inputs import read_ids


@dataclass(frozen=True)
class DomainScorer:
    """What `domain_scorer` returns."""

    scoring: Any

    def get_metadata_routing(self) -> Any:
        request = MetadataRequest(owner="domain_scorer")
        for name in ("groups", "sample_domain", "sample_weight"):
            request.score.add_request(param=name, alias=True)
        return request

    def __call__(
        self,
        estimator: Any,
        X: Any,
        y: Any,
        *,
        groups: Any = None,
        sample_domain: Any = None,
        sample_weight: Any = None,
    ) -> float:
        if groups is None and sample_domain is None:
            raise ValueError(
                "domain_scorer got no domain ids. They come by metadata routing: call "
                "sklearn.set_config(enable_metadata_routing=True), then give a search's fit "
                "groups=ids, or cross_validate params={'groups': ids}. Where a search does not "
                "route, as Optuna's does not, call cross_val_score in an objective of your own."
            )
        (X,) = indexable(X)
        y = as_ids(y, "y", X.shape[0] if hasattr(X, "shape") else len(X))
        ids, is_target = read_ids(estimator, len(y), groups, sample_domain)
        domains = encode(ids, "groups")[1]
        scored = np.ones(len(y), bool) if is_target is None else ~is_target
        if not scored.any():
            raise ValueError("Every sample_domain is negative, so no row has a label to score.")
        if (weights := read_weights(sample_weight, len(y))) is not None:
            scored &= weights > 0
            if not scored.any():
                raise ValueError("Every sample_weight is zero, so there is no row to score.")
            weights = weights[scored]
        X, y, domains = _safe_indexing(X, np.flatnonzero(scored)), y[scored], domains[scored]
        tests = [np.flatnonzero(domains == domain) for domain in np.unique(domains)]
        scorer = self._scorer(estimator, X, y, weights).for_tests(tests)
        if scorer.pools and len(np.unique(scorer.y)) == 1:
            warn(
                "This fold holds one value of y, so its score is undefined. Hold out several "
                "domains at once, as StratifiedGroupKFold does, or use kerneldg.compare, which "
                "pools folds.",
                DomainWarning,
            )
            return np.nan
        if scorer.note:
            warn(scorer.note, DomainWarning)
        asked = ((estimator, _safe_indexing(X, rows), rows) for rows in tests)
        # A held-out domain's shift shows in its score.
        with warnings.catch_warnings(action="ignore", category=ShiftWarning):
            return float(scorer.scores(asked, strict=True).mean())

    def _scorer(self, estimator: Any, X: Any, y: Array, weights: Array | None) -> HeldOutScorer:
        y = np.array(y.tolist())  # numbers that pandas kept as objects
        if is_regressor(estimator):
            scorer, classes = value_scorer(self.scoring, y, weights), np.empty(0)
        else:
            classes = np.union1d(np.array(list(getattr(estimator, "classes_", y))), y)
            scorer = class_scorer(self.scoring or "accuracy", classes)
        return HeldOutScorer(scorer, X, y, classes, weights)

    def __repr__(self) -> str:
        return f"domain_scorer({self.scoring!r})"


def domain_scorer(scoring: Any = None) -> DomainScorer:
    """Make a scorer that predicts and scores each domain apart, and returns their mean.

    scikit-learn's own scorers predict a fold as one batch, which is wrong for a model that adapts
    to its batch, such as one with a `DomainScaler`. This one asks for the ids, as `groups` or
    `sample_domain`, through metadata routing, which must be on. A routed `sample_weight` weighs
    the rows within each domain.

    If a domain lacks a class that the score needs, the domains are still predicted apart, but
    their predictions are pooled and scored together, with a warning.

    Parameters
    ----------
    scoring : str or callable, optional
        A scikit-learn scorer or its name. None is accuracy or, for a regressor, R² against the
        variance of the whole fold.

    Returns
    -------
    callable
        ``scorer(estimator, X, y, groups=ids)``, for any ``scoring`` parameter.

    Notes
    -----
    A fold of one class has no AUC or F1, and scores NaN: split with ``StratifiedGroupKFold``.
    ``OptunaSearchCV`` cannot route `groups`: in your own objective, call ``cross_val_score`` with
    `groups` in its ``params``.

    Examples
    --------
    >>> from kerneldg import MDA, datasets, domain_scorer
    >>> X, y, ids = datasets.make_synthetic(random_state=0)
    >>> 0 < domain_scorer("f1_macro")(MDA().fit(X, y, ids), X, y, groups=ids) <= 1
    True
    """
    scoring = per_domain(scoring)
    check_scorer(scoring)
    return DomainScorer(scoring)


def per_domain(scoring: Any) -> Any:
    """The scoring for one domain's rows, for callers that take the domains apart themselves."""
    return scoring.scoring if isinstance(scoring, DomainScorer) else scoring
