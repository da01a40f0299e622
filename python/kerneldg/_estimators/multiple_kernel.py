"""Multiple kernel feature learning (Muandet, "Domain Generalization", slides, 2012).

The slides give the problem, equations 3 to 8, but neither rho nor an algorithm. Here rho_m is the
distributional variance under base kernel m, and ``v_m = sqrt(d_m) w_m`` makes equation 7 convex:

    minimise  sum_m |v_m|^2 / (2 d_m) + C sum_i hinge_i + R(d)  over v, the offset and d >= 0

For fixed d this is an SVM on ``sum_m d_m K_m``. For fixed v it is a small problem in d.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from .._base import Array
from .._base.checks import check_kernel, check_number, warn
from .._base.messages import Message
from .._engine.kernels import KernelSpec
from .._engine.training import Training
from .._model.svm import Summand, class_blocks
from .distribution_svm import (
    DistributionClassifier,
    Duals,
    averaging,
    multiply_by_domains,
    solve_svm,
)
from .parameters import with_parameters

_DEFAULT_KERNELS = (
    {"kernel": "rbf", "bandwidth_scale": 0.5},
    {"kernel": "rbf"},
    {"kernel": "rbf", "bandwidth_scale": 2.0},
    {"kernel": "laplacian"},
    {"kernel": "linear"},
)
_SETTINGS: dict[str, Any] = {
    "kernel": "rbf",
    "bandwidth": "median",
    "bandwidth_scale": 1.0,
    "degree": 3,
    "coef0": 1.0,
    "columns": None,
}

# The hinge term is a sum over rows, so a fixed lam that suits 1,000 of them flattens a small fit.
_LAM_PER_ROW = 0.1

_SMALLEST_WEIGHT = 1e-12  # the update multiplies, so a weight of 0 would never recover
_WEIGHT_UPDATES = 20  # for each SVM; together they cost far less than it does
_FLAT = 1e-12  # a kernel's variance, relative to its diagonal, that is only rounding error
_SVM_TOL_PER_GAP = 1e-2  # the SVM's own error is part of the gap


@dataclass(frozen=True, eq=False)
class Penalty:
    """``R(d) = theta (rho'd)^2 + lam |d|_p^2 / 2``, the last two terms of equation 7."""

    rho: Array
    theta: float
    lam: float
    p: float

    def value(self, d: Array) -> float:
        """R(d), by Euler's identity for a function that is homogeneous of degree 2."""
        return float(d @ self.gradient(d) / 2)

    def gradient(self, d: Array) -> Array:
        """dR / dd."""
        norm = np.linalg.norm(d, self.p)
        variance = 2 * self.theta * (self.rho @ d) * self.rho
        return np.asarray(variance + self.lam * norm * (d / norm) ** (self.p - 1))

    def conjugate_bound(self, z: Array, d: Array) -> float:
        """An upper bound on R*(z), which is tight if z is the gradient at d.

        R* is monotone and homogeneous of degree 2, and at that gradient it equals R(d).
        """
        return float((z / self.gradient(d)).max()) ** 2 * self.value(d)

    def descend(self, d: Array, squared_norms: Array) -> Array:
        """Lower ``sum_m |v_m|^2 / (2 d_m) + R(d)``, given each |v_m|^2.

        Each update minimises it with R replaced by ``sum_m g_m d_m (x_m / d_m)^r / r``. Up to a
        constant, that lies above R(x) and touches it at x = d, where R's gradient is g.
        """
        r = max(2, self.p)
        for _ in range(_WEIGHT_UPDATES):
            ratio = squared_norms / (2 * d**2 * self.gradient(d))
            d = np.maximum(_SMALLEST_WEIGHT, d * ratio ** (1 / (r + 1)))
        return d


def _margins(K: Array, alpha: Array, labels: Array) -> Array:
    """Each training row's margin against each class, without offsets, of shape (n, c)."""
    margins, every = np.zeros_like(alpha), np.arange(len(K))
    for label, block in enumerate(class_blocks(labels)):
        pull = K[block].T @ alpha[block]  # (n, c): of this class's rows, against each class
        margins[block] += pull[block]
        margins[:, label] -= pull[every, labels]
    return margins


def _read_kernel(given: Any, n_columns: int) -> tuple[KernelSpec, Array | None]:
    """One entry of `kernels`, as a kernel and the columns that it reads."""
    given = {"kernel": given} if isinstance(given, str) else given
    if not isinstance(given, Mapping) or given.keys() - _SETTINGS.keys():
        raise ValueError(f"expected a name, or a dict with keys among {', '.join(_SETTINGS)}.")
    name, bandwidth, scale, degree, coef0, columns = {**_SETTINGS, **given}.values()
    check_kernel(name, bandwidth, degree, coef0)
    check_number("bandwidth_scale", scale, strict=True)
    if columns is not None:
        columns = np.array(columns, ndmin=1)
        is_index = columns.ndim == 1 and columns.size and columns.dtype.kind in "iu"
        if not (is_index and 0 <= columns.min() <= columns.max() < n_columns):
            raise ValueError(f"columns must be a list of positions from 0 to {n_columns - 1}.")
    return KernelSpec(name, bandwidth, scale, degree, coef0), columns


@with_parameters
class MultipleKernelClassifier(DistributionClassifier):
    """An SVM that learns a mix of kernels, preferring those under which the domains look alike.

    **The batch being predicted is its distribution.** Give `predict` one whole domain at a time,
    or several with ``groups=``. A row can get another class in another batch, so do not predict
    in chunks, and hold out whole domains in cross-validation. ``pooling=1`` lifts this.

    The kernel is ``kP(P, P') sum_m d_m k_m(x, x')``, with kP fixed and each k_m scaled to unit
    variance in its feature space. The weights d >= 0 minimise the SVM's objective plus
    ``theta (rho'd)^2 + lam |d|_p^2 / 2``, where ``rho'd`` is the mix's distributional variance.
    The problem is convex, and fitting stops on its duality gap. Classes are taken in pairs, which
    share d, and there are no probabilities.

    Parameters
    ----------
    kernels : list of str or dict, optional
        The base kernels. Each is a name that `gram` knows, or a dict with any of the keys
        "kernel", "bandwidth", "bandwidth_scale", "degree", "coef0" and "columns", the positions of
        the columns that it reads. One kernel for each group of columns selects features. The
        default is "rbf" at 0.5, 1 and 2 times the median bandwidth, "laplacian" and "linear".
    C : float
        The cost of a row's hinge loss.
    theta : float or "auto"
        Weight of the squared distributional variance. 0 is ordinary multiple kernel learning;
        "auto" equals lam.
    lam : float or "auto"
        Weight of the squared norm of d; the slides' lambda. "auto" is a tenth of the row count.
    p : float in [1, 10]
        The norm. 1 favours few kernels, and needs more SVM solves.
    tol : float
        Stop when the duality gap is at most this share of the objective.
    max_iter : int
        The most SVM solves. Reaching it gives a warning.
    n_jobs : int or None
        Threads for the kernels. None uses every core.

    Attributes
    ----------
    kernel_weights_ : ndarray of shape (n_kernels,)
        d, for the scaled kernels. A kernel that is constant on the training rows gets 0.
    kernel_scales_ : ndarray of shape (n_kernels,)
        What each kernel was divided by: ``tr(H K H) / n``.
    distributional_variances_ : ndarray of shape (n_kernels,)
        rho: the distributional variance under each scaled kernel.
    objective_ : float
        Equation 7, summed over the pairs of classes with the terms in d counted once.
    duality_gap_ : float
        The optimum is at least ``objective_ * (1 - duality_gap_)``.
    n_iter_ : int
        The number of SVM solves.
    classes_, domains_, domain_gram_, support_, dual_coef_, intercept_ : ndarray
        As in `MarginalTransferClassifier`.
    domain_bandwidth_, embedding_bandwidth_ : float or None
        The widths in use, of the kernels that have one.

    Notes
    -----
    The slides define neither rho nor an algorithm. Those, the scaling of the kernels and `pooling`
    are this package's own.

    References
    ----------
    Muandet (2012). Domain generalization. Slides, Max Planck Institute for Intelligent Systems.
    Equations 3 to 8.

    Examples
    --------
    The first column holds the class. The second holds it too, but drifts between domains.

    >>> import numpy as np
    >>> from kerneldg import MultipleKernelClassifier
    >>> y, site = np.arange(120) % 2, np.arange(120) // 40
    >>> X = np.random.default_rng(0).normal(np.c_[y, y + site], 0.4)
    >>> model = MultipleKernelClassifier([{"columns": [0]}, {"columns": [1]}], theta=1e5)
    >>> stable, drifting = model.fit(X, y, groups=site).kernel_weights_
    >>> bool(stable > 10 * drifting)
    True
    """

    def __init__(
        self,
        kernels: Sequence[str | Mapping[str, Any]] | None = None,
        *,
        C: float = 1.0,
        theta: float | str = "auto",
        lam: float | str = "auto",
        p: float = 2.0,
        domain_kernel: str = "rbf",
        domain_bandwidth: float | str = "median",
        domain_degree: int = 2,
        embedding_bandwidth: float | str = "median",
        pooling: float = 0.5,
        tol: float = 1e-3,
        max_iter: int = 200,
        n_jobs: int | None = None,
    ) -> None:
        self.kernels = kernels
        self.C = C
        self.theta = theta
        self.lam = lam
        self.p = p
        self.domain_kernel = domain_kernel
        self.domain_bandwidth = domain_bandwidth
        self.domain_degree = domain_degree
        self.embedding_bandwidth = embedding_bandwidth
        self.pooling = pooling
        self.tol = tol
        self.max_iter = max_iter
        self.n_jobs = n_jobs

    @property
    def _kernels(self) -> Sequence[Any]:
        return _DEFAULT_KERNELS if self.kernels is None else self.kernels

    def _check_own_params(self) -> None:
        if not isinstance(self._kernels, list | tuple) or not self._kernels:
            raise ValueError(
                f"kernels must be None or a non-empty list of names or dicts; got {self.kernels!r}."
            )
        check_number("theta", self.theta, high=1e12, also=["auto"])
        check_number("lam", self.lam, 1e-12, 1e12, also=["auto"])
        check_number("p", self.p, 1, 10)
        check_number("max_iter", self.max_iter, 1, integer=True)

    def _n_matrices(self) -> int:
        return len(self._kernels) + 2  # their mix, and at most as much again in libsvm's cache

    def _base_kernels(self, training: Training, between: Array) -> tuple[list[Summand], Array]:
        """The kernels that are not constant, and their scaled products with kP, (M, n, n)."""
        (n, d), count, means = training.X.shape, len(self._kernels), averaging(training.domains)
        self.kernel_scales_, self.distributional_variances_ = np.zeros(count), np.zeros(count)
        terms: list[Summand] = []
        stack = np.empty((count, n, n))
        for m, given in enumerate(self._kernels):
            try:
                spec, columns = _read_kernel(given, d)
            except ValueError as error:
                raise ValueError(f"In kernels[{m}] = {given!r}: {error}") from None
            rows = training.X if columns is None else training.X[:, columns]
            if (rows[0] == rows).all():
                continue
            kernel = spec.settle(rows, self._threads)
            K = kernel.matrix(rows, out=stack[len(terms)], threads=self._threads)
            # Unscaled, a nearly flat kernel would pass for one that is the same in every domain.
            scale = K.diagonal().mean() - K.mean()
            if scale <= _FLAT * K.diagonal().mean():
                continue
            K /= scale
            inner = means.T @ K @ means
            self.kernel_scales_[m] = scale
            self.distributional_variances_[m] = max(0, inner.diagonal().mean() - inner.mean())
            multiply_by_domains(K, between, training.domains)
            terms.append(Summand(kernel, 1 / scale, columns))
        if not terms:
            raise ValueError(
                "Every kernel is constant on the training rows. Check its columns and bandwidth."
            )
        return terms, stack[: len(terms)]

    def _solve(self, training: Training, between: Array) -> tuple[Sequence[Summand], Duals]:
        terms, stack = self._base_kernels(training, between)
        used = self.kernel_scales_ > 0
        lam = _LAM_PER_ROW * len(training.labels) if isinstance(self.lam, str) else self.lam
        theta = lam if isinstance(self.theta, str) else self.theta
        penalty = Penalty(self.distributional_variances_[used], theta, lam, self.p)
        d, duals = self._alternate(stack, training.labels, penalty)
        self.kernel_weights_ = np.zeros(len(used))
        self.kernel_weights_[used] = d
        weighted = [
            Summand(t.kernel, t.weight * w, t.columns) for t, w in zip(terms, d, strict=True)
        ]
        return weighted, duals

    def _alternate(self, stack: Array, labels: Array, penalty: Penalty) -> tuple[Array, Duals]:
        """Solve for the SVM and for d in turn, until the duality gap closes."""
        d = np.full(len(stack), 1 / len(stack))
        rivals = labels[:, None] != np.arange(len(self.classes_))
        svm_tol, self.n_iter_ = _SVM_TOL_PER_GAP * self.tol, 0
        while True:
            duals = solve_svm(np.tensordot(d, stack, 1), labels, self.C, svm_tol)
            alpha, self.n_iter_ = duals.alpha, self.n_iter_ + 1
            margins = np.array([_margins(K, alpha, labels) for K in stack])  # (M, n, c)
            a = np.maximum(0, (margins * alpha).sum(axis=(1, 2)))  # |v_m|^2 / d_m^2
            slack = 1 - np.tensordot(d, margins, 1) - duals.offset[labels]
            upper = d @ a / 2 + self.C * np.maximum(0, slack[rivals]).sum() + penalty.value(d)
            lower = alpha.sum() - penalty.conjugate_bound(a / 2, d)
            self.objective_, self.duality_gap_ = float(upper), float(max(0, 1 - lower / upper))
            if self.duality_gap_ <= self.tol:
                return d, duals
            if self.n_iter_ == self.max_iter:
                warn(
                    Message(
                        f"The duality gap is still {self.duality_gap_:.2g} of the objective after "
                        f"{self.max_iter} SVM solves.",
                        python="Raise max_iter or tol, or lower C.",
                        command="Try another method.",
                    ),
                    ConvergenceWarning,
                )
                return d, duals
            d = penalty.descend(d, d**2 * a)
