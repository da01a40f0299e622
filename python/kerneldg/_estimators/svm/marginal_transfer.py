"""Marginal transfer learning (Blanchard, Deshmukh, Dogan, Lee and Scott, JMLR 2021)."""

from collections.abc import Sequence

import numpy as np

from ..._base import Array
from ..._base.checks import check_kernel, check_number
from ..._engine.kernels import KernelSpec
from ..._engine.training import Training
from ..._model.svm import Summand
from .distribution_kernel import DistributionClassifier, multiply_by_domains
from .libsvm import Duals, solve_svm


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
    domain_kernel : {"rbf", "linear", "polynomial"}
        kP: ``exp(-MMD^2 / (2 domain_bandwidth^2))``, the embeddings' inner product G, or
        ``((1 + G) / 2)^domain_degree``.
    domain_bandwidth : float or "median"
        On the scale of the MMD, which is below sqrt(2). "median" is the median non-zero MMD
        between sources; if there is none, kP is 1.
    domain_degree : int
        Of a polynomial kP.
    embedding_bandwidth : float or "median"
        The width of the Gaussian kernel that embeds the distributions.
    pooling : float in [0, 1]
        kP is replaced by ``pooling + (1 - pooling) kP``. 0 is the paper's method, under which a
        batch far from every source gets one class throughout. 1 ignores the batch.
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
