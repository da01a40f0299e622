"""`verify`, and its result."""

import difflib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._base.checks import check_number
from .._base.result_table import aligned
from .causes import error_of, likely_cause, place_of
from .stages import STAGES, Stages, UnusableError, read_stage


@dataclass(frozen=True, eq=False, repr=False)
class Verification:
    """What `verify` found. It prints as a table, and is true if `ok` is.

    Attributes
    ----------
    errors : dict of str to float
        For each given stage, in order, the largest difference as a share of our largest value.
        For predictions, the share of rows that differ. Infinite for a wrong shape or NaN.
    differences : tuple of str
        The stages that differ, in order.
    cause : str or None
        The likely cause of the first difference, if a usual mistake explains it.
    place : str or None
        Where in that stage the difference is.
    rtol : float
        The tolerance.
    """

    errors: dict[str, float]
    differences: tuple[str, ...]
    cause: str | None
    place: str | None
    rtol: float

    @property
    def ok(self) -> bool:
        """Whether every given stage agrees."""
        return not self.differences

    @property
    def first_difference(self) -> str | None:
        """The name of the first stage that differs, or None."""
        return self.differences[0] if self.differences else None

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        rows = [["stage", "error", "result"]]
        for stage in STAGES:
            if stage in self.errors:
                result = "DIFFERS" if stage in self.differences else "ok"
                rows.append([stage, f"{self.errors[stage]:.1e}", result])
            else:
                rows.append([stage, "-", "not given"])
        lines = [f"Every given stage agrees, to a tolerance of {self.rtol:g}."]
        if not self.ok:
            lines = [f"First difference: {self.first_difference}."]
            lines += [self.place] if self.place else []
            lines += [f"Likely cause: {self.cause}"] if self.cause else []
        return "\n".join([*aligned(rows), *lines])


def _check_names(theirs: Any) -> None:
    if not isinstance(theirs, Mapping):
        raise TypeError(
            f"theirs must map stages to arrays, as in {{'K': K}}; got {type(theirs).__name__}."
        )
    stages, lower = ", ".join(STAGES), {stage.lower(): stage for stage in STAGES}
    if not theirs:
        raise ValueError(f"There is nothing to verify. Give at least one of {stages}.")
    for name in theirs:
        if name not in STAGES:
            near = difflib.get_close_matches(str(name).lower(), lower, 1)
            hint = f" Did you mean {lower[near[0]]!r}?" if near else ""
            raise ValueError(f"{name!r} is not a stage. The stages are {stages}.{hint}")


def verify(
    estimator: Any,
    X: Any,
    y: Any,
    groups: Any,
    theirs: Mapping[str, Any],
    *,
    X_new: Any = None,
    rtol: float = 1e-6,
) -> Verification:
    """Compare another implementation's results with ours, and find the first stage that differs.

    The signs of components, and rotations among those with tied eigenvalues, do not count.

    Parameters
    ----------
    estimator : MDA or another projection method
        Gives the parameters. A clone of it is fitted, without landmarks.
    X, y, groups : array-like
        The training rows, their labels and their domain ids.
    theirs : mapping of str to array-like
        Any of the stages "K", "G", "F", "P", "Q", "K_centered", "eigenvalues", "eigenvectors",
        "features" and "predictions". G, F, P and Q are MDA's alone. An array of the wrong shape,
        or with NaN, is a difference in its stage.
    X_new : array-like of shape (n_new, d), optional
        The rows to which the features and predictions belong. The default is X.
    rtol : float
        The largest difference allowed, as a share of the stage's largest value. Each eigenvalue
        and each component is judged against its own size.

    Returns
    -------
    Verification

    Notes
    -----
    The stages, and the mistakes that are recognised in each:

    - "K" is by default ``exp(-d^2 / (2 h^2))``, where ``2 h^2`` is the median non-zero squared
      distance. Causes: another bandwidth convention, an unsquared distance, a ridge, reordered
      rows.
    - "G", "F", "P" and "Q" come from "K" if the formulation is "paper", and otherwise from
      "K_centered". Causes: the wrong one of those two, one matrix for another, pooled class means,
      a G that ignores the classes.
    - "K_centered" is ``H K H``, with ``H = I - 1/n``. Causes: missing or partial centring.
    - "eigenvalues" are those of equation 17, descending; zeros may follow. Causes: another order,
      reciprocals or roots, swapped weights, a missing term, an uncentred denominator, the other
      formulation.
    - "eigenvectors" are B, with a column for each component. Signs, lengths and the basis of a tied
      eigenspace may differ. Causes: reordered or mixed columns.
    - "features" may differ in sign, and by a rotation in a tied eigenspace, but not in scale.
      Causes: reordered or mixed columns, no ``Gamma^-1/2``, eigenvectors of length 1, another
      centring.
    - "predictions" are the labels with ``calibration=None``; ties may differ. Causes: renumbered
      classes, the other head or centring.

    Single precision, rounded output and a constant factor are recognised too. For float32, try
    ``rtol=1e-3``. Use moderate weights: with alpha and gamma at 1e6, two correct programs can
    differ by more than 1e-6.

    Examples
    --------
    >>> import kerneldg as kdg
    >>> X, y, site = kdg.datasets.make_synthetic(random_state=0)
    >>> K = kdg.gram(X)
    >>> result = kdg.verify(kdg.MDA(), X, y, site, {"K": K, "K_centered": K})
    >>> result.first_difference, result.cause
    ('K_centered', 'The centring is missing.')
    """
    _check_names(theirs)
    check_number("rtol", rtol, 0, 0.01, strict=True)
    ours = Stages(estimator, X, y, groups, X_new)
    if absent := [stage for stage in theirs if stage not in ours.names]:
        raise ValueError(
            f"{type(estimator).__name__} has no stage {absent[0]}. It has {', '.join(ours.names)}."
        )
    errors: dict[str, float] = {}
    differences: list[str] = []
    cause = place = None
    for stage in filter(theirs.__contains__, STAGES):
        try:
            value = read_stage(stage, theirs[stage], ours)
        except UnusableError as problem:
            errors[stage], cause = np.inf, cause if differences else str(problem)
            differences.append(stage)
            continue
        with np.errstate(all="ignore"):  # their values may be of any size
            errors[stage] = error = error_of(stage, value, ours, rtol)
            if error <= (0 if stage == "predictions" else rtol):
                continue
            if not differences:
                cause = likely_cause(stage, value, ours, rtol, error)
                place = place_of(stage, value, ours, rtol)
        differences.append(stage)
    return Verification(errors, tuple(differences), cause, place, rtol)
