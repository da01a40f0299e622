"""Low-rank exemplar SVMs (Xu, Li, Niu and Xu, ECCV 2014), the MDA paper's "L-SVM"."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning

from .._base import Array, Rows
from .._base.checks import check_number, warn
from .._base.messages import Message
from .._base.rows import dense
from .._base.system import require_memory
from .._base.threads import blas_threads, interruptibly
from .._engine import lapack
from .._model.heads import ExemplarHead
from .._model.model import Model
from .base import HoldsModel, UsesDomains, all_or_nothing, scale_to_radius
from .inputs import Reading

# Pairs of steps that L-BFGS remembers. Each is as large as the weights.
_HISTORY = 5

# Half the logistic loss's second derivative at a typical negative row. It sets only the speed: on
# gas sensor data, 0.003, 0.01 and 0.1 took 33, 25 and 39 steps to the same optimum.
_CURVATURE = 0.01


def low_rank_penalty(G: Array, lambda1: float, lambda2: float) -> tuple[float, Array]:
    """The least ``lambda1 |F|_* + lambda2 |F - G|^2`` over F, and its gradient in G.

    The best F has G's singular values, each lowered by tau but not below 0.
    """
    tau = lambda1 / (2 * lambda2)
    squares, V = lapack.eigh(G.T @ G)
    above = squares > tau**2
    sigma, V = np.sqrt(squares[above]), V[:, above]
    kept = 1 - tau / sigma
    gap = G - (G @ V * kept) @ V.T  # G - F
    return lambda1 * (sigma - tau).sum() + lambda2 * np.vdot(gap, gap), 2 * lambda2 * gap


@dataclass(frozen=True, eq=False)
class ExemplarLoss:
    """One class's objective without the ridge. Column j of W is the classifier of exemplar j."""

    positives: Array  # (m, d)
    negatives: Array  # (n - m, d)
    C1: float
    C2: float
    lambda1: float
    lambda2: float

    def __call__(self, W: Array) -> tuple[float, Array]:
        """The value and the gradient."""
        scores = self.negatives @ W
        softplus = np.log1p(np.exp(-np.abs(scores))) + np.maximum(scores, 0)
        value = self.C2 * softplus.sum()
        gradient = self.C2 * (self.negatives.T @ np.exp(scores - softplus))

        own = np.einsum("jk,kj->j", self.positives, W)
        value += self.C1 * np.logaddexp(0, -own).sum()
        gradient -= self.positives.T * (self.C1 * expit(-own))

        if self.lambda1 and self.lambda2:
            G = expit(self.positives @ W)
            penalty, slope = low_rank_penalty(G, self.lambda1, self.lambda2)
            value += penalty
            gradient += self.positives.T @ (slope * G * (1 - G))
        return float(value), gradient


def _descend(loss: ExemplarLoss, ridge: Array, max_iter: int, tol: float) -> Any:
    """Minimise the loss plus ``sum(ridge * W**2)`` by L-BFGS, from zero."""
    d, m = shape = loss.positives.shape[::-1]
    long = m * (len(loss.negatives) * (2 * d + 100) + 10 * m * m) > lapack.LONG_WORK

    def objective(flat: Array) -> tuple[float, Array]:
        W = flat.reshape(shape)
        value, gradient = interruptibly(lambda: loss(W), long=long)
        pull = ridge[:, None] * W
        return value + np.vdot(pull, W), (gradient + 2 * pull).ravel()

    options = {"maxiter": max_iter, "ftol": tol, "gtol": 0, "maxcor": _HISTORY}
    start = np.zeros(shape).ravel()
    return minimize(objective, start, jac=True, method="L-BFGS-B", options=options)


class LowRankExemplarSVM(UsesDomains, HoldsModel, ClassifierMixin, BaseEstimator):
    """Low-rank exemplar SVMs: one linear classifier for each training row. Needs no domain ids.

    Each row, the exemplar, is set against all rows of the other classes. The loss is logistic,
    despite the name. Exemplars from one hidden domain should answer alike, so the matrix G of a
    class's outputs on its own rows is drawn toward a matrix F of low rank. Each class minimises::

        |W|^2 + C1 (loss on exemplars) + C2 (loss on negatives) + lambda1 |F|_* + lambda2 |F - G|^2

    A new row goes to the class whose most confident exemplars are surest of it. The paper
    alternates between W and F. Here F is eliminated, and one run of L-BFGS from zero finds W. The
    objective is not convex, unless a lambda is 0.

    Parameters
    ----------
    C1 : float
        Weight of the loss on each exemplar.
    C2 : float
        Weight of the loss on each row of another class.
    lambda1 : float
        Weight of the nuclear norm of F. 0 makes the exemplars independent. The norm also lowers
        the outputs on an exemplar's own class, so a value far above C1 can ruin the predictions.
    lambda2 : float
        Weight of the gap between F and G. 0 makes the exemplars independent.
    n_exemplars : int
        How many outputs are averaged into a class's score. A smaller class uses all it has.
    radius : float or None
        The training rows are centred, and scaled by one factor to this root-mean-square length,
        so that C1 and C2 do not depend on the unit. None takes X as it is, as the paper does.
    max_iter : int
        The most steps of L-BFGS for a class.
    tol : float
        Stop when a step lowers the objective by less than this share of it.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    domains_ : ndarray of shape (n_domains,)
        The source domains' ids, sorted.
    coef_ : ndarray of shape (n, d)
        Each training row's classifier. It acts on rows that were scaled as `radius` says.
    intercept_ : ndarray of shape (n,)
        Their biases, which are penalised like the weights.
    objective_ : float
        The objective reached, summed over the classes.
    n_iter_ : int
        The most steps that a class took.

    Notes
    -----
    A class's top outputs are averaged, where the paper sums them, which is fair to small classes.
    Rows are centred, and scaled by one factor.

    References
    ----------
    Xu, Li, Niu and Xu (2014). Exploiting low-rank structure from latent domains for domain
    generalization. ECCV, 628-643.

    Examples
    --------
    >>> from kerneldg import LowRankExemplarSVM
    >>> model = LowRankExemplarSVM().fit([[0], [1], [8], [9]], ["low", "low", "high", "high"])
    >>> model.predict([[2], [7]]).tolist()
    ['low', 'high']
    """

    def __init__(
        self,
        *,
        C1: float = 10.0,
        C2: float = 0.1,
        lambda1: float = 1.0,
        lambda2: float = 1.0,
        n_exemplars: int = 5,
        radius: float | None = 4.0,
        max_iter: int = 300,
        tol: float = 1e-4,
    ) -> None:
        self.C1 = C1
        self.C2 = C2
        self.lambda1 = lambda1
        self.lambda2 = lambda2
        self.n_exemplars = n_exemplars
        self.radius = radius
        self.max_iter = max_iter
        self.tol = tol

    def fit(self, X: Any, y: Any, groups: Any = None, *, sample_domain: Any = None) -> Self:
        """Train one classifier for each row. If this fails, an earlier fit stays as it was.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n, d)
            The rows of all source domains.
        y : array-like of shape (n,)
            Their labels.
        groups : array-like of shape (n,), optional
            Domain ids. They are checked and listed in `domains_`, and have no effect on the model.
        sample_domain : array-like of shape (n,), optional
            The same, except that a negative id marks an unlabelled target row, which is left out.

        Returns
        -------
        self
        """
        with all_or_nothing(self):
            self._check_params()
            reading = Reading(needs_ids=False, checks_ids=False)
            given = reading.whole(self, X, y, groups, sample_domain)
            self.classes_, self.domains_ = given.classes, given.domains
            with blas_threads(1):  # L-BFGS and the loss alternate between two BLAS pools.
                self._fit(given.training.X, given.training.labels)
        return self

    def _check_params(self) -> None:
        for name in ("C1", "C2"):
            check_number(name, getattr(self, name), high=1e12, strict=True)
        for name in ("lambda1", "lambda2"):
            check_number(name, getattr(self, name), high=1e12)
        for name in ("n_exemplars", "max_iter"):
            check_number(name, getattr(self, name), 1, integer=True)
        check_number("radius", self.radius, high=1e6, strict=True, also=[None])
        check_number("tol", self.tol, high=1)

    def _fit(self, X: Rows, labels: Array) -> None:
        (n, d), m = X.shape, int(np.bincount(labels).max())
        require_memory(
            8 * (7 * n * (d + 1) + 5 * n * m + 4 * m * m + (2 * _HISTORY + 20) * m * min(n, d + 1)),
            f"Training a classifier for each of {n:,} rows",
            "Use fewer rows.",
        )
        rows = dense(X)
        scaling = scale_to_radius(rows, self.radius)
        rows = np.column_stack([scaling(rows), np.ones(n)])

        # The weights lie in the span of the rows. On its principal axes, each shrunk by the
        # loss's curvature along it, L-BFGS needs far fewer steps.
        _, spread, axes = interruptibly(partial(np.linalg.svd, rows, full_matrices=False))
        ridge = 1 / (1 + _CURVATURE * self.C2 * spread**2)
        basis = axes.T * np.sqrt(ridge)  # (d + 1, min(n, d + 1))
        rows = rows @ basis

        weights, results = np.empty((n, d + 1)), []
        for code in range(len(self.classes_)):
            own = np.flatnonzero(labels == code)
            others = np.delete(rows, own, axis=0)
            loss = ExemplarLoss(rows[own], others, self.C1, self.C2, self.lambda1, self.lambda2)
            result = _descend(loss, ridge, self.max_iter, self.tol)
            weights[own] = (basis @ result.x.reshape(-1, len(own))).T
            results.append((result.fun, result.nit, result.status == 1))
        values, steps, unfinished = zip(*results, strict=True)
        self.coef_, self.intercept_ = weights[:, :-1].copy(), weights[:, -1].copy()
        self.objective_, self.n_iter_ = float(sum(values)), int(max(steps))
        self._hold((scaling,), ExemplarHead(self.coef_, self.intercept_, labels, self.n_exemplars))
        if any(unfinished):
            warn(
                Message(
                    f"L-BFGS did not converge in {self.max_iter} steps for {sum(unfinished)} "
                    "of the classes.",
                    python="Raise max_iter or tol.",
                    command="Try another method.",
                ),
                ConvergenceWarning,
            )

    def _as_now_set(self, model: Model) -> Model:
        assert isinstance(model.head, ExemplarHead)
        return replace(model, head=replace(model.head, count=self.n_exemplars))

    def decision_function(self, X: Any) -> Array:
        """Return each class's score: the mean output of its most confident exemplars.

        The shape is (n_new, n_classes), or (n_new,) with two classes: the second's score minus
        the first's. Scores lie between 0 and 1, but are not probabilities.
        """
        return self._answer(Model.decisions, X)

    def predict(self, X: Any) -> Array:
        """Return the class of each row, an array of shape (n_new,)."""
        return self._answer(Model.predict, X)
