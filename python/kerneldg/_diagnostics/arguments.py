"""The arguments that the measures share: labels, a model, a kernel and a sample of the rows."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._base import Array, Rows, native
from .._base.checks import as_generator, as_ids, check_kernel, check_number, encode, is_continuous
from .._base.rows import dense
from .._engine.kernels import KernelSpec
from .._engine.sampling import even_sample
from .._estimators.projection.base import KernelProjection


def read_codes(values: Any, name: str, n_rows: int) -> tuple[tuple[Any, ...], Array]:
    """Return the sorted distinct labels or ids, and each row's index among them."""
    if values is None:
        raise ValueError(f"{name} is None, but it must hold one entry for each row.")
    names, codes = encode(as_ids(values, name, n_rows), name)
    # tolist would turn dates in nanoseconds into integers.
    return tuple(names if names.dtype.kind in "mM" else names.tolist()), codes


def read_classes(y: Any, n_rows: int) -> tuple[tuple[Any, ...], Array]:
    """As `read_codes`, refusing a continuous target."""
    classes, labels = read_codes(y, "y", n_rows)
    if is_continuous(np.array(classes, object)):
        raise ValueError("y must hold class labels, but its values are continuous.")
    return classes, labels


def fitted_projection(model: Any) -> KernelProjection:
    """Return the fitted projection model that `model` is, or that a search chose."""
    if hasattr(model, "fit") and not isinstance(model, type):
        check_is_fitted(model)
    model = getattr(model, "best_estimator_", model)
    if not isinstance(model, KernelProjection):
        raise TypeError(
            "model must be a fitted projection such as MDA, or a refitted search over one; got "
            f"{type(model).__name__}. Of a pipeline, pass that step and the rows that reach it."
        )
    return model


def sample_groups(group: Array, max_rows: int | None, random_state: Any) -> Array:
    """Return at most `max_rows` row numbers, ordered by group.

    Only the largest groups are thinned, all to one size: each mean's error depends on its own rows.
    """
    check_number("max_rows", max_rows, 2, integer=True, also=[None])
    rng = as_generator(random_state)
    if max_rows is None or len(group) <= max_rows:
        return np.argsort(group, kind="stable")
    sizes = np.bincount(group)
    if max_rows < np.minimum(sizes, 2).sum():
        raise ValueError(
            f"max_rows={max_rows} cannot keep two rows from each of {len(sizes):,} groups. "
            f"Raise it to at least {2 * len(sizes):,}."
        )
    return even_sample(group, max_rows, rng)


def read_kernel(kernel: str, bandwidth: float | str, degree: int, coef0: float) -> KernelSpec:
    check_kernel(kernel, bandwidth, degree, coef0, native.KERNELS_OR_PRECOMPUTED)
    return KernelSpec(kernel, bandwidth, degree=degree, coef0=coef0)


def settle_on_sample(
    spec: KernelSpec, X: Rows, max_rows: int | None, random_state: Any, threads: int
) -> native.Kernel:
    """The median comes from a plain sample: one balanced over groups would move it."""
    if spec.name == "precomputed":
        return native.Kernel(spec.name)
    if max_rows is not None and X.shape[0] > max_rows:
        X = X[as_generator(random_state).choice(X.shape[0], max_rows, replace=False)]
    return spec.settle(dense(X), threads)


def kernel_notes(kernel: native.Kernel, used: int, n_rows: int) -> tuple[str, ...]:
    width = "" if kernel.width is None else f", bandwidth {kernel.width:.4g}"
    rows = f"{n_rows:,}" if used == n_rows else f"a sample of {used:,} from {n_rows:,}"
    return (f"Kernel: {kernel.name}{width}; {rows} rows.",)
