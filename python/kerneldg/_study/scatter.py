"""The scatter of domains and classes, and the risk bounds that follow from it."""

import math
import textwrap
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils import _safe_indexing

from .._base import Array, native
from .._base.checks import as_rows, check_choice, check_number
from .._base.result_table import ResultTable
from .._base.rows import is_sparse
from .._engine import terms
from .._engine.kernels import KernelSpec
from .._engine.terms import Space
from .._engine.training import Cells, group_means
from .distances import (
    Embedding,
    fitted_projection,
    kernel_diagonal,
    kernel_notes,
    read_classes,
    read_codes,
    read_kernel,
    sample_groups,
    settle_on_sample,
    shares_in_group,
)

# The scatter of domains and classes, in a kernel's feature space and after a projection.
#
# Every measure follows from the inner products of a few groups' mean embeddings, so no kernel
# matrix is stored. Equation numbers are those of Hu et al. (2019).


_MEASURES = ("domain discrepancy", "class discrepancy", "between-class", "within-class", "ratio")


def _take_rows(X: Any, rows: Array) -> Any:
    """Some rows of the user's X, keeping a data frame's column names."""
    return X.tocsr()[rows] if is_sparse(X) else _safe_indexing(X, rows)


def _measures(cells: Cells, means: Array, variances: Array) -> list[float]:
    """Equations 2 to 5, as the traces of the terms that the estimators use."""
    r = means.shape[1]
    unused, zero = np.empty((0, r)), np.zeros((r, r))
    space = Space(cells, unused, np.zeros(r), unused, means, zero, 0.0, zero, unused, None)
    domain, classes, between, within = (
        float(np.trace(term.matrix(space)))
        for term in (
            terms.DOMAIN_DISCREPANCY,
            terms.CLASS_DISCREPANCY,
            terms.MULTIDOMAIN_BETWEEN,
            terms.MULTIDOMAIN_WITHIN,
        )
    )
    return [domain, classes, between, (within + cells.mass @ variances) / cells.total_mass]


def _with_ratio(domain: float, classes: float, between: float, within: float) -> list[float]:
    """Equation 15."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return [domain, classes, between, within, np.divide(classes + between, domain + within)]


def _coordinates(inner: Array) -> Array:
    """Points that have these inner products."""
    values, vectors = np.linalg.eigh(inner)
    return np.asarray(vectors * np.sqrt(np.maximum(values, 0)))


def _kernel_measures(cells: Cells, cell: Array, embedding: Embedding) -> list[float]:
    """`_measures` in feature space, with no cells x cells array. Rows go by class, then cell."""
    label, in_cell, m = cells.label[cell], shares_in_group(cell), cells.class_domains
    in_class = in_cell * (cells.share / np.bincount(cells.label, cells.share)[cells.label])[cell]
    inner = embedding.among(label, in_class)  # of the u_j, which are all that equations 3 and 4 use
    at_centers = _coordinates(inner)[cells.label]
    _, classes, between, _ = _measures(cells, at_centers, np.zeros(len(cells)))

    # Over the pairs of m points, the squared distances sum to m sum |x|^2 - |sum x|^2.
    spreads = m[label] * embedding.with_own(cell, in_cell) - embedding.with_own(label, in_cell)
    domain = (in_cell * (m[label] > 1)) @ spreads / max((m * (m - 1)).sum() / 2, 1)
    distances = embedding.squares() - 2 * embedding.with_own(label, in_class)
    within = (in_cell * cells.mass[cell]) @ (distances + inner.diagonal()[label]) / cells.total_mass
    return [max(float(domain), 0.0), classes, between, max(float(within), 0.0)]


def scatter_measures(
    X: Any,
    y: Any,
    groups: Any,
    model: Any = None,
    *,
    kernel: str = "rbf",
    bandwidth: float | str = "median",
    degree: int = 3,
    coef0: float = 1.0,
    max_rows: int | None = None,
    random_state: Any = 0,
    n_jobs: int | None = None,
) -> ResultTable:
    """Compute the four measures of Hu et al. (2019), before and after a projection.

    A projection sets its own scale, so compare ratios between the columns, not sizes. On the rows
    that a model was fitted to, its column flatters it: include a domain that it has not seen.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n, d)
        The rows, or their (n, n) kernel if it is precomputed.
    y : array-like of shape (n,)
        Class labels.
    groups : array-like of shape (n,)
        Domain ids.
    model : fitted projection model or search, optional
        Supplies the kernel and the projection. If its kernel is precomputed, X must be that of
        the training rows.
    kernel, bandwidth, degree, coef0
        As in `gram`. Only without a model.
    max_rows : int, optional
        Use at most this many rows, thinning the largest (domain, class) cells at random. Cells
        keep the weights that their full counts give them.
    random_state : int, Generator, RandomState or None
        Seeds that sample.
    n_jobs : int, optional
        Threads. None uses every core.

    Returns
    -------
    ResultTable
        The rows are "domain discrepancy" (equation 2), "class discrepancy" (3), "between-class"
        (4), "within-class" (5) and "ratio" (15), which is (3 + 4) / (2 + 5). The column "before"
        is in the kernel's feature space; with a model, "after" is on the output of `transform`.
    """
    spec, threads = read_kernel(kernel, bandwidth, degree, coef0), native.threads_from(n_jobs)
    given, X = X, as_rows(X)
    classes, labels = read_classes(y, X.shape[0])
    if len(classes) < 2:
        raise ValueError(f"y has 1 class, {classes[0]!r}; at least two are needed.")
    cells, cell_of_row = Cells.of(labels, read_codes(groups, "groups", X.shape[0])[1])
    rows = sample_groups(cell_of_row, max_rows, random_state)

    columns = {}
    if model is None:
        settled = settle_on_sample(spec, X, max_rows, random_state, threads)
    else:
        if spec != KernelSpec("rbf"):
            raise ValueError(
                "The model supplies the kernel. Leave out kernel, bandwidth, degree and coef0."
            )
        model = fitted_projection(model)
        settled = model.expansion_.kernel
        Z, cell = np.asarray(model.transform(_take_rows(given, rows))), cell_of_row[rows]
        means = group_means(Z, cell, len(cells), np.ones(len(Z)))
        squares = np.bincount(cell, ((Z - means[cell]) ** 2).sum(axis=1))
        columns["after"] = _measures(cells, means, squares / np.bincount(cell))
    rows = rows[np.argsort(labels[rows], kind="stable")]
    embedding = Embedding.of(settled, X, rows, threads)
    columns = {"before": _kernel_measures(cells, cell_of_row[rows], embedding), **columns}

    notes = kernel_notes(settled, len(rows), X.shape[0])
    if cells.class_domains.max() < 2:
        notes += ("No class occurs in two domains, so the domain discrepancy is 0 by default.",)
    if model is not None:
        notes += ("The columns differ in scale: compare ratios, not sizes.",)
    values = np.column_stack([_with_ratio(*column) for column in columns.values()])
    return ResultTable(values, _MEASURES, tuple(columns), "Scatter measures", notes)


# Theorems 2 and 3 of Hu et al. (2019), evaluated for a fitted projection.


@dataclass(frozen=True, repr=False)
class RiskBounds:
    """The two bounds, each of which holds with probability ``1 - delta``.

    Attributes
    ----------
    excess_risk : float
        Theorem 2, equation 18.
    generalization_error : float
        Theorem 3, equation 19.
    distortion : float
        ``tr(B'KB)``.
    delta, loss_bound : float
        As given.
    notes : tuple of str
        Where this model departs from the theorems' assumptions.
    """

    excess_risk: float
    generalization_error: float
    distortion: float
    delta: float
    loss_bound: float
    notes: tuple[str, ...]

    @property
    def excess_risk_vacuous(self) -> bool:
        """Whether Theorem 2 says no more than the bound on the loss does."""
        return self.excess_risk >= self.loss_bound

    @property
    def generalization_error_vacuous(self) -> bool:
        """Whether Theorem 3 says no more than the bound on the loss does."""
        return self.generalization_error >= self.loss_bound

    def __repr__(self) -> str:
        lines = [f"Bounds at delta = {self.delta:g}, with tr(B'KB) = {self.distortion:.4g}"]
        for name, value, vacuous in (
            ("excess risk (Theorem 2)", self.excess_risk, self.excess_risk_vacuous),
            (
                "generalization error (Theorem 3)",
                self.generalization_error,
                self.generalization_error_vacuous,
            ),
        ):
            verdict = f"  vacuous: the loss is at most {self.loss_bound:g}" if vacuous else ""
            lines.append(f"{name:<32}  {value:>9.4g}{verdict}")
        scope = "They cover functions of norm at most 1 on the features, not this model's accuracy."
        return "\n".join([*lines, *(textwrap.fill(note, 88) for note in (*self.notes, scope))])


def risk_bounds(
    model: Any,
    *,
    delta: float = 0.05,
    loss_lipschitz: float = 1.0,
    loss_bound: float = 1.0,
    kernel_bound: float | None = None,
    embedding_bound: float = 1.0,
    domain_kernel_bound: float = 1.0,
    domain_kernel_lipschitz: float = 1.0,
    scaled: bool = False,
) -> RiskBounds:
    """Evaluate the bounds on excess risk and generalization error of Hu et al. (2019).

    They cover functions of norm at most 1 on the projected features, and treat the projection as
    fixed in advance. Shrinking B shrinks both, along with what such functions can express. So
    they neither estimate accuracy nor rank models: hold out domains for that. With few domains,
    the bound on generalization error is loose however many rows there are.

    Parameters
    ----------
    model : fitted projection model or search
        For example `MDA` or `MDACV`.
    delta : float in (0, 1)
        The probability with which each bound may fail.
    loss_lipschitz : float
        The loss's Lipschitz constant, L_l.
    loss_bound : float
        The largest loss, U_l. A bound that reaches it is vacuous.
    kernel_bound : float, optional
        U_kx, the square root of the largest value of the model's kernel. By default 1 for "rbf"
        and "laplacian", and the largest on the training rows for "linear" and "polynomial". A
        precomputed kernel needs it, as do those two in a model that holds no training rows.
    embedding_bound : float
        U_k'x, the same for the kernel that embeds each domain.
    domain_kernel_bound : float
        U_kgamma, the same for the kernel between those embeddings.
    domain_kernel_lipschitz : float
        L_kgamma, the Lipschitz constant of that kernel's feature map: 1/s for a Gaussian kernel
        of bandwidth s.
    scaled : bool
        False takes the B of equation 17, with ``B' denominator B = I``. True takes
        ``B Gamma^-1/2``, which is what `transform` applies.

    Returns
    -------
    RiskBounds
        Has `excess_risk`, `generalization_error`, a ``_vacuous`` flag for each, `distortion` and
        `notes`.
    """
    check_number("delta", delta, 0, 1, strict=True)
    if delta == 1:
        raise ValueError("delta must be below 1: it is the probability that a bound fails.")
    check_number("loss_lipschitz", loss_lipschitz, strict=True)
    check_number("loss_bound", loss_bound, strict=True)
    check_number("kernel_bound", kernel_bound, strict=True, also=[None])
    check_number("embedding_bound", embedding_bound, strict=True)
    check_number("domain_kernel_bound", domain_kernel_bound, strict=True)
    check_number("domain_kernel_lipschitz", domain_kernel_lipschitz, strict=True)
    check_choice("scaled", scaled, (False, True))
    model = fitted_projection(model)
    kernel, notes = model.expansion_.kernel, []

    if kernel_bound is None:
        if kernel.name == "precomputed":
            raise ValueError(
                "With kernel='precomputed', pass kernel_bound: the square root of the kernel's "
                "largest value."
            )
        unbounded = kernel.name in ("linear", "polynomial")
        if unbounded and model.expansion_.free_of_rows:
            raise ValueError(
                f"The {kernel.name} kernel is unbounded, and landmarks would understate "
                "its values. Pass kernel_bound, the square root of the kernel's largest value, or "
                "fit with n_landmarks=None."
            )
        kernel_bound = math.sqrt(kernel_diagonal(kernel, model.expansion_.rows).max())
        if unbounded:
            notes.append(
                f"The {kernel.name} kernel is unbounded. kernel_bound={kernel_bound:.4g} comes "
                "from the training rows, and new rows may exceed it."
            )
    sizes = model.cell_counts_.sum(axis=1)
    sizes = sizes[sizes > 0]
    m, n, smallest = len(sizes), int(sizes.sum()), int(sizes.min())
    if sizes.max() > smallest:
        notes.append(
            f"Theorem 3 assumes domains of one size; this uses the smallest, {smallest:,} rows."
        )
    if loss_bound > 1:
        notes.append("Theorem 2 is as printed, but its last term assumes a loss of at most 1.")

    parts = model.distortion_
    if scaled:  # a component with a zero eigenvalue has a zero feature
        parts = parts[model.eigenvalues_ > 0] / model.eigenvalues_[model.eigenvalues_ > 0]
    distortion = max(float(parts.sum()), 0.0)

    size = loss_lipschitz * kernel_bound * math.sqrt(distortion)
    embedded = size * domain_kernel_lipschitz * embedding_bound
    excess = (4 * embedded + math.sqrt(2 * math.log(2 / delta))) / math.sqrt(n)
    generalization = (
        loss_bound * math.sqrt(math.log(2 / delta) / (2 * m * smallest))
        + loss_bound * math.sqrt(math.log(1 / delta) / (2 * m))
        + embedded * math.sqrt(8 * math.log(2 * m / delta) / smallest)  # the term in c1
        + 2 * size * domain_kernel_bound * ((m * smallest) ** -0.5 + m**-0.5)  # and in c2
    )
    return RiskBounds(
        excess, generalization, distortion, float(delta), float(loss_bound), tuple(notes)
    )
