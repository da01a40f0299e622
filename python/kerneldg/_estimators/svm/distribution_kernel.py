"""SVMs on the product of a kernel between distributions and a kernel between rows.

The product is equation 5 of Muandet's slides, "Domain Generalization" (2012).
"""

import math
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import accuracy_score

from ..._base import Array, native
from ..._base.checks import check_choice, check_number
from ..._base.rows import dense
from ..._base.system import require_memory
from ..._engine.kernels import KernelSpec
from ..._engine.training import Training
from ..._model.model import Model
from ..._model.svm import SAME_DISTRIBUTION, DistributionKernel, Summand, VotingHead
from ..conventions import UsesDomains, all_or_nothing
from ..fit_input import Reading
from ..front import HoldsModel
from ..validation import read_rows
from .libsvm import Duals


def averaging(domains: Array) -> Array:
    """The (n, n_domains) matrix whose column s is 1 / n_s on the rows of domain s."""
    weights = np.zeros((len(domains), domains.max() + 1))
    weights[np.arange(len(domains)), domains] = 1 / np.bincount(domains)[domains]
    return weights


def _median_mmd(inner: Array) -> float:
    """The median non-zero distance between domains; infinity, which pools, if there is none."""
    squared = inner.diagonal()[:, None] + inner.diagonal() - 2 * inner
    distances = np.sqrt(squared[squared > SAME_DISTRIBUTION])
    return float(np.median(distances)) if len(distances) else math.inf


class DistributionClassifier(UsesDomains, HoldsModel, ClassifierMixin, BaseEstimator):
    """A method supplies its parameters, `_check_own_params`, `_n_matrices` and `_solve`."""

    __metadata_request__predict: ClassVar[dict[str, bool]] = {"groups": True}
    __metadata_request__decision_function: ClassVar[dict[str, bool]] = {"groups": True}
    __metadata_request__score: ClassVar[dict[str, bool]] = {"groups": True}

    C: float
    domain_kernel: str
    domain_bandwidth: float | str
    domain_degree: int
    embedding_bandwidth: float | str
    pooling: float
    tol: float
    n_jobs: int | None

    def _check_own_params(self) -> None:
        """Refuse bad values of the method's own parameters."""
        raise NotImplementedError

    def _n_matrices(self) -> int:
        """How many n x n matrices `_solve` holds at once."""
        raise NotImplementedError

    def _solve(self, training: Training, between: Array) -> tuple[Sequence[Summand], Duals]:
        """Fit to dense rows that are sorted by class, given the kernel between their domains."""
        raise NotImplementedError

    def _check_params(self) -> None:
        check_number("C", self.C, high=1e12, strict=True)
        check_choice("domain_kernel", self.domain_kernel, ("rbf", "linear", "polynomial"))
        check_number("domain_bandwidth", self.domain_bandwidth, strict=True, also=["median"])
        check_number("domain_degree", self.domain_degree, 1, 100, integer=True)
        check_number("embedding_bandwidth", self.embedding_bandwidth, strict=True, also=["median"])
        check_number("pooling", self.pooling, high=1)
        check_number("tol", self.tol, 1e-10, 1)
        native.threads_from(self.n_jobs)
        self._check_own_params()

    def fit(self, X: Any, y: Any, groups: Any = None, *, sample_domain: Any = None) -> Self:
        """Learn from the source domains. If this fails, an earlier fit stays as it was.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n, d)
            The rows of all source domains.
        y : array-like of shape (n,)
            Their labels.
        groups : array-like of shape (n,), optional
            Their domain ids, of any sortable type.
        sample_domain : array-like of shape (n,), optional
            The same, under a name that cross-validation passes on without metadata routing. It
            wins over `groups`. Here a negative id marks an unlabelled target row, which is
            dropped.

        Returns
        -------
        self
        """
        with all_or_nothing(self):
            self._check_params()
            given = Reading().whole(self, X, y, groups, sample_domain)
            self.classes_, self.domains_ = given.classes, given.domains
            order = np.argsort(given.training.labels, kind="stable")
            support = self._fit(self._sorted(given.training, order))
            self.support_ = (order if given.kept is None else given.kept[order])[support]
        return self

    def _sorted(self, training: Training, order: Array) -> Training:
        n, d = training.X.shape
        columns = self._n_matrices() * n + 3 * (d + len(self.classes_) + len(self.domains_))
        require_memory(8 * n * columns, f"An exact fit of {n:,} rows", "Use fewer rows.")
        rows = dense(training.X[order])
        return Training(rows, training.labels[order], training.domains[order])

    def _fit(self, training: Training) -> Array:
        """Return which of the rows are support vectors."""
        distributions = self._embed(training)
        self.domain_gram_ = distributions.among_sources()
        self.embedding_bandwidth_ = distributions.embedding.bandwidth
        self.domain_bandwidth_ = distributions.bandwidth if self.domain_kernel == "rbf" else None
        summands, duals = self._solve(training, self.domain_gram_)
        machines = duals.machines(tuple(summands), training.X, training.labels)
        self.dual_coef_, self.intercept_ = machines.alpha, machines.offset
        self._hold((), VotingHead(machines, training.domains[duals.support], distributions))
        return duals.support

    def _embed(self, training: Training) -> DistributionKernel:
        rows, means = training.X, averaging(training.domains)
        embedding = KernelSpec("rbf", self.embedding_bandwidth).settle(rows, self._threads)
        inner = means.T @ embedding.product(rows, rows, means, self._threads)
        inner = (inner + inner.T) / 2
        width = self.domain_bandwidth
        width = _median_mmd(inner) if isinstance(width, str) else float(width)
        name, degree = self.domain_kernel, self.domain_degree
        return DistributionKernel(name, width, degree, self.pooling, embedding, rows, means, inner)

    def domain_similarity(self, X: Any) -> Array:
        """Return the kernel between a batch's distribution and each source domain's.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_new, d)
            The rows of one domain.

        Returns
        -------
        ndarray of shape (n_domains,)
            In the order of `domains_`. Values near `pooling` mean that the batch is like no
            source.
        """
        X = read_rows(self, X)
        head = self.model_.head
        assert isinstance(head, VotingHead)
        return head.distributions.to_sources(X, self._threads)

    def decision_function(self, X: Any, groups: Any = None) -> Array:
        """Score whole domains: each row's score depends on the others of its domain.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_new, d)
            All the rows at hand of the new domain.
        groups : array-like of shape (n_new,), optional
            Domain ids, if X holds several domains. They are not matched with those of `fit`.

        Returns
        -------
        ndarray of shape (n_new, n_classes), or (n_new,) for two classes
            As from `sklearn.svm.SVC`: each class's votes, adjusted by less than a third for its
            margins. For two classes, the margin in favour of the second.
        """
        scores = self._answer(Model.scores, X, groups)
        return scores[:, 1] if scores.shape[1] == 2 else scores

    def predict(self, X: Any, groups: Any = None) -> Array:
        """Classify whole domains: each row's class depends on the others of its domain.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_new, d)
            All the rows at hand of the new domain.
        groups : array-like of shape (n_new,), optional
            Domain ids, if X holds several domains. They are not matched with those of `fit`.

        Returns
        -------
        ndarray of shape (n_new,)
            The classes.
        """
        return self._answer(Model.predict, X, groups)

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> float:
        """Return the accuracy of ``predict(X, groups)``. Metadata routing supplies `groups`."""
        return float(accuracy_score(y, self.predict(X, groups), sample_weight=sample_weight))


def multiply_by_domains(K: Array, between: Array, domains: Array) -> None:
    """Equation 5 in place: scale each entry by the kernel between its two rows' domains."""
    for row, domain in zip(K, domains, strict=True):
        row *= between[domain][domains]
