"""SVMs on the product of a kernel between distributions and a kernel between rows."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.svm import SVC

from .._base import Array, native
from .._base.checks import check_choice, check_kernel, check_number
from .._base.rows import dense
from .._base.system import require_memory
from .._base.threads import interruptibly
from .._engine.kernels import KernelSpec
from .._engine.training import Training
from .._model.model import Model
from .._model.svm import SAME_DISTRIBUTION, DistributionKernel, Machines, Summand, VotingHead
from .base import HoldsModel, UsesDomains, all_or_nothing
from .inputs import Reading, read_rows
from .parameters import with_parameters

# SVMs on our kernels, solved by scikit-learn's libsvm.


# libsvm's own limit. scikit-learn lifts it, and a badly scaled linear kernel then never returns.
_MOST_SVM_STEPS = 10**7


class Duals(NamedTuple):
    """As in `Machines`, for every training row."""

    alpha: Array
    offset: Array

    @property
    def support(self) -> Array:
        return np.flatnonzero(self.alpha.any(axis=1))

    def machines(self, summands: tuple[Summand, ...], rows: Array, labels: Array) -> Machines:
        """Keep only the support vectors of the training rows, which are sorted by label."""
        kept = self.support
        return Machines(summands, rows[kept], labels[kept], self.alpha[kept], self.offset)


def solve_svm(
    K: Array, labels: Array, cost: float, tol: float, weights: Array | None = None
) -> Duals:
    """Solve with scikit-learn."""
    svm = SVC(C=cost, kernel="precomputed", tol=tol, max_iter=_MOST_SVM_STEPS)
    # Even a few rows can take all those steps.
    interruptibly(lambda: svm.fit(K, labels, sample_weight=weights))
    _, of_support = support_duals(svm)
    alpha = np.zeros((len(labels), len(svm.classes_)))
    alpha[svm.support_] = of_support.alpha
    return Duals(alpha, of_support.offset)


def support_duals(svm: SVC) -> tuple[Array, Duals]:
    """Unpack libsvm's layout: the support vectors' class codes, which ascend, and their duals."""
    c = len(svm.classes_)
    labels = np.repeat(np.arange(c), svm.n_support_)
    alpha, offset = np.zeros((len(labels), c)), np.zeros((c, c))
    others = np.arange(c - 1) + (np.arange(c - 1) >= labels[:, None])
    np.put_along_axis(alpha, others, np.abs(dense(svm.dual_coef_).T), axis=1)
    # With two classes only, scikit-learn turns the sign to favour the second.
    offset[np.triu_indices(c, 1)] = -svm.intercept_ if c == 2 else svm.intercept_
    return labels, Duals(alpha, offset - offset.T)


# The product is equation 5 of Muandet's slides, "Domain Generalization" (2012).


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


# Marginal transfer learning (Blanchard, Deshmukh, Dogan, Lee and Scott, JMLR 2021).


@with_parameters
class MarginalTransferClassifier(DistributionClassifier):
    """An SVM that sees both a row and the distribution of the batch that the row comes in.

    **The batch being predicted is its distribution.** Give `predict` one whole domain at a time,
    or several with ``groups=``. A row can get another class in another batch, so do not predict
    in chunks, and hold out whole domains in cross-validation.

    The kernel is ``kP(P, P') k(x, x')``, where kP compares two domains' mean embeddings. Sources
    that resemble the batch thus count for more. Every source has the same total weight in the
    hinge loss. Unlike the paper's, the SVM has an offset; classes are taken in pairs, and there
    are no probabilities.

    Parameters
    ----------
    C : float
        The mean cost of a row's hinge loss; in domain s it is ``C n / (n_domains n_s)``. The
        paper's lambda is ``1 / (2 C n)``.
    kernel : {"rbf", "laplacian", "linear", "polynomial"}
        The kernel k between rows; see `gram`. "linear" first subtracts the training mean.
    bandwidth : float or "median"
        Its width. "median" is `median_bandwidth` of the training rows.
    bandwidth_scale : float
        Multiplies `bandwidth`.
    degree : int
        Of a polynomial k.
    coef0 : float
        Of a polynomial k.
    tol : float
        The tolerance of the SVM solver.
    n_jobs : int or None
        Threads for the kernels. None uses every core.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    domains_ : ndarray of shape (n_domains,)
        The source domains' ids, sorted.
    domain_gram_ : ndarray of shape (n_domains, n_domains)
        kP between the sources, `pooling` included.
    support_ : ndarray of shape (n_support,)
        Which training rows are support vectors.
    dual_coef_ : ndarray of shape (n_support, n_classes)
        Each one's multiplier, at least 0, in the SVM of its own class against each other class.
    intercept_ : ndarray of shape (n_classes, n_classes)
        The offset for class i against class j.
    bandwidth_, domain_bandwidth_, embedding_bandwidth_ : float or None
        The widths in use, of the kernels that have one.

    Notes
    -----
    The kernels are exact, not approximated. `pooling` is an addition to the paper.

    References
    ----------
    Blanchard, Lee and Scott (2011). Generalizing from several related classification tasks to a new
    unlabeled sample. NIPS, 2178-2186.

    Examples
    --------
    >>> from kerneldg import MarginalTransferClassifier, datasets
    >>> X, y, angle = datasets.load_rotated_digits()
    >>> seen = angle != 30
    >>> model = MarginalTransferClassifier().fit(X[seen], y[seen], groups=angle[seen])
    >>> model.score(X[~seen], y[~seen]) > 0.8
    True
    """

    def __init__(
        self,
        C: float = 3.0,
        *,
        kernel: str = "rbf",
        bandwidth: float | str = "median",
        bandwidth_scale: float = 1.0,
        degree: int = 3,
        coef0: float = 1.0,
        domain_kernel: str = "rbf",
        domain_bandwidth: float | str = "median",
        domain_degree: int = 2,
        embedding_bandwidth: float | str = "median",
        pooling: float = 0.5,
        tol: float = 1e-5,
        n_jobs: int | None = None,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.bandwidth = bandwidth
        self.bandwidth_scale = bandwidth_scale
        self.degree = degree
        self.coef0 = coef0
        self.domain_kernel = domain_kernel
        self.domain_bandwidth = domain_bandwidth
        self.domain_degree = domain_degree
        self.embedding_bandwidth = embedding_bandwidth
        self.pooling = pooling
        self.tol = tol
        self.n_jobs = n_jobs

    def _check_own_params(self) -> None:
        check_kernel(self.kernel, self.bandwidth, self.degree, self.coef0)
        check_number("bandwidth_scale", self.bandwidth_scale, strict=True)

    def _n_matrices(self) -> int:
        return 2  # the kernel, and at most as much again in libsvm's cache

    def _solve(self, training: Training, between: Array) -> tuple[Sequence[Summand], Duals]:
        spec = KernelSpec(
            self.kernel, self.bandwidth, self.bandwidth_scale, self.degree, self.coef0
        )
        kernel = spec.settle(training.X, self._threads)
        self.bandwidth_ = kernel.width
        K = kernel.matrix(training.X, threads=self._threads)
        multiply_by_domains(K, between, training.domains)
        sizes = np.bincount(training.domains)
        weights = sizes.mean() / sizes[training.domains]
        return [Summand(kernel)], solve_svm(K, training.labels, self.C, self.tol, weights)
