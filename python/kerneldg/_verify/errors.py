"""How far their value of a stage lies from ours, once what is arbitrary in it is set aside."""

import numpy as np

from .._base import Array
from .._base.text import as_text, meaning
from .stages import SCATTERS, Stages

# A matrix that should be zero, as G with one domain, holds rounding errors of K's size squared.
_ZERO_SCATTER = 1e-8
# An eigenvalue is computed to the rounding of the largest, so a tiny one has few true digits.
_SMALL_EIGENVALUE = 1e-3
# Eigenvalues are tied within this many tolerances. Nearer than that, rounding mixes their vectors.
_TIE = 10
_TINY = np.finfo(np.float64).tiny


def relative(theirs: Array, ours: Array, floor: float = _TINY) -> float:
    """The largest difference, as a share of our largest entry."""
    return float(np.abs(theirs - ours).max()) / max(float(np.abs(ours).max()), floor)


def unit_columns(matrix: Array) -> Array:
    return np.asarray(matrix / np.maximum(np.linalg.norm(matrix, axis=0), _TINY))


def eigenspaces(eigenvalues: Array, rtol: float) -> list[Array]:
    """The positions of the descending eigenvalues, with tied ones together."""
    apart = -np.diff(eigenvalues) > _TIE * rtol * eigenvalues[:-1]
    return np.split(np.arange(len(eigenvalues)), np.flatnonzero(apart) + 1)


def error_up_to_rotation(theirs: Array, ours: Array, spaces: list[Array]) -> float:
    """Turn each space of our columns as near to theirs as it goes. One column can only flip."""
    errors = []
    for space in spaces:
        if len(kept := space[space < theirs.shape[1]]):
            mine, given = ours[:, space], theirs[:, kept]
            # Procrustes' solution is exact only for a whole space, not one that n_components cuts.
            is_whole = len(kept) == len(space)
            mix = mine.T @ given if is_whole else np.linalg.lstsq(mine, given, rcond=None)[0]
            left, _, right = np.linalg.svd(mix, full_matrices=False)
            errors.append(relative(given, mine @ left @ right))
    return max(errors)


def error_up_to_basis(theirs: Array, ours: Array, spaces: list[Array], rtol: float) -> float:
    """Their columns may be any independent vectors of each space, of any length."""
    errors = []
    for space in spaces:
        if len(kept := space[space < theirs.shape[1]]):
            given, basis = unit_columns(theirs[:, kept]), np.linalg.qr(ours[:, space])[0]
            if np.linalg.matrix_rank(given, tol=rtol) < len(kept):
                return 1.0
            errors.append(relative(basis @ (basis.T @ given), given))
    return max(errors)


def eigenvalue_error(theirs: Array, ours: Array) -> float:
    """Each against its own size. Any beyond the rank should be zero beside the largest."""
    q, largest = min(len(theirs), len(ours)), max(float(ours[0]), _TINY)
    leading = np.abs(theirs[:q] - ours[:q]) / np.maximum(ours[:q], _SMALL_EIGENVALUE * largest)
    return max(float(leading.max()), float(np.abs(theirs[q:]).max(initial=0)) / largest)


def spelled(labels: Array) -> Array:
    """Labels as text, in which 1, 1.0 and "1" are the same."""
    return np.array([meaning(as_text(label)) for label in labels.tolist()])


def wrong_rows(theirs: Array, ours: Stages, rtol: float) -> Array:
    """Which predictions differ. Where classes tie for the best score, any of them is right."""
    given = spelled(theirs)
    wrong = given != spelled(ours.predictions)
    if wrong.any():
        scores = ours.class_scores()
        slack = rtol * np.abs(scores).max(axis=1, keepdims=True)
        best = scores >= scores.max(axis=1, keepdims=True) - slack
        wrong &= ~(best & (given[:, np.newaxis] == spelled(ours.model.classes_))).any(axis=1)
    return np.asarray(wrong)


def error_of(stage: str, theirs: Array, ours: Stages, rtol: float) -> float:
    """A relative error; for predictions, the share of rows that differ."""
    if stage == "predictions":
        return float(wrong_rows(theirs, ours, rtol).mean())
    if stage in SCATTERS:
        return relative(theirs, ours[stage], _ZERO_SCATTER * float(np.abs(ours.K).max()) ** 2)
    if stage in ("K", "K_centered"):
        return relative(theirs, ours[stage])
    whole = ours.whole
    if stage == "eigenvalues":
        return eigenvalue_error(theirs, whole.eigenvalues)
    spaces = eigenspaces(whole.eigenvalues, rtol)
    if stage == "features":
        return error_up_to_rotation(theirs, whole.features, spaces)
    # B is free in the null space of the centred K, so it is judged by what K makes of it.
    images = ours.K_centered @ unit_columns(theirs)
    return error_up_to_basis(images, whole.training_features, spaces, rtol)


def place_of(stage: str, theirs: Array, ours: Stages, rtol: float) -> str | None:
    """Where the difference is, for stages whose entries can be compared one by one."""
    if stage in ("eigenvectors", "features"):
        return None
    if stage == "predictions":
        wrong, value = wrong_rows(theirs, ours, rtol), ours.predictions
        row = int(wrong.argmax())
        return (
            f"{wrong.sum():,} of {len(wrong):,} rows differ, first row {row + 1} (counting from "
            f"1): theirs is {spelled(theirs)[row]}, and ours {value[row]}."
        )
    value = ours[stage]
    if stage == "eigenvalues":
        theirs_text, ours_text = (" ".join(f"{v:.9g}" for v in a[:4]) for a in (theirs, value))
        return f"Theirs begin {theirs_text}, and ours {ours_text}."
    at = np.unravel_index(np.abs(theirs - value).argmax(), value.shape)
    return (
        f"The largest difference is at row {at[0] + 1}, column {at[1] + 1} (counting from 1): "
        f"theirs is {theirs[at]:.9g}, and ours {value[at]:.9g}."
    )
