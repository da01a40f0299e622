"""Theorems 2 and 3 of Hu et al. (2019), evaluated for a fitted projection."""

import math
import textwrap
from dataclasses import dataclass
from typing import Any

from .._base.checks import check_choice, check_number
from .arguments import fitted_projection
from .embeddings import kernel_diagonal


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
    they neither estimate accuracy nor rank models: hold out domains for that.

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
