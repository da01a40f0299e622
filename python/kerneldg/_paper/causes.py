"""How far their value of a stage lies from ours, and the usual mistakes that would explain it."""

from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
from scipy.linalg import eigh
from scipy.spatial.distance import pdist

from .._base import Array
from .._base.arrays import scatter_matrices
from .._base.text import as_text, meaning
from .._engine.problem import value_of
from .._engine.training import Cells
from .._estimators.projection.base import specification_of
from .stages import SCATTERS, Stages

# How far their value of a stage lies from ours, once what is arbitrary in it is set aside.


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


# Likely causes of a difference. Each is a usual mistake, named if making it gives their value.


Guesses: TypeAlias = Iterator[tuple[str, Array]]  # a mistake, and the value that it gives
Causes: TypeAlias = Iterator[str]

_MOST_ROUNDING = 1e-3  # four printed digits err by less
_FEW_DIGITS = 6  # C's and C++'s default


def _factor(theirs: Array, ours: Array, rtol: float) -> float | None:
    """The number by which ours must be multiplied to give theirs, if there is one."""
    factor = float(np.vdot(ours, theirs) / np.vdot(ours, ours))
    return factor if factor and relative(theirs, factor * ours) <= rtol else None


def _constant_factor(theirs: Array, value: Array, ours: Stages, rtol: float) -> Causes:
    if (factor := _factor(theirs, value, rtol)) is None:
        return
    n = len(ours.X)
    known = {n: "n: a sum in place of a mean", 1 / n: "1 / n", n / (n - 1): "n / (n - 1)"}
    names = [f", which is {name}" for at, name in known.items() if abs(factor / at - 1) <= rtol]
    yield f"A constant factor: theirs is ours times {factor:.7g}{''.join(names[:1])}."


def _bandwidth(theirs: Array, ours: Stages, rtol: float) -> Causes:
    """Another bandwidth raises an exponential kernel to a power."""
    kernel, h, K = ours.params["kernel"], ours.model.bandwidth_, ours.K
    usable = (theirs > 0) & (K > 0) & (K < 1)
    if kernel not in ("rbf", "laplacian") or not usable.any():
        return

    def power_of(base: Array) -> float | None:
        power = float(np.median(np.log(theirs[usable]) / np.log(base[usable])))
        return power if power > 0 and relative(theirs, base**power) <= rtol else None

    if (power := power_of(K)) is None:
        if kernel == "rbf" and power_of(np.exp(-np.sqrt(-np.log(K)))):
            yield "The distance in the exponent is not squared."
        return
    width, how = h / power, ""
    if kernel == "rbf":
        width, squared = h / np.sqrt(power), pdist(ours.X, "sqeuclidean")
        with_zeros = np.median(np.concatenate([squared, squared, np.zeros(len(K))]))
        divisors = {
            "exp(-d^2 / h^2)": h**2,
            "exp(-d^2 / (4 h^2))": 4 * h**2,
            "exp(-d^2 / (2 h))": 2 * h,
            "exp(-d^2 / h)": h,
            "exp(-h d^2)": 1 / h,
            "exp(-d^2 / columns), scikit-learn's default": ours.X.shape[1],
            "a median that counts the diagonal's zeros": with_zeros,
            "the mean squared distance in place of the median": squared.mean(),
        }
        found = [name for name, d in divisors.items() if abs(d / (2 * width**2) - 1) <= 10 * rtol]
        how = " Ours is exp(-d^2 / (2 h^2))" + (f"; theirs fits {found[0]}." if found else ".")
    yield f"Another bandwidth convention: theirs amounts to h = {width:.7g}, not {h:.7g}.{how}"


def _matrix_guesses(stage: str, ours: Stages) -> Guesses:
    K, y, groups = ours.K, ours.y, ours.groups
    if stage == "K":
        yield "It is centred, and this stage is the kernel before centring", ours.K_centered
    elif stage == "K_centered":
        rows, columns = K.mean(axis=1, keepdims=True), K.mean(axis=0)
        yield "The centring is missing", K
        yield "The centring of the columns is missing: H K H has both sides", K - rows
        yield "The centring of the rows is missing: H K H has both sides", K - columns
        yield "The centring does not add the overall mean back", K - rows - columns
        yield "The centring subtracts the overall mean alone", K - K.mean()
    else:

        def scatter(kernel: Array, labels: Array, domains: Array) -> Array:
            return scatter_matrices(kernel, labels, domains)[SCATTERS.index(stage)]

        if ours.params["formulation"] == "paper":
            mistake = "It comes from the centred K, as in formulation='centered'"
            yield mistake, scatter(ours.K_centered, y, groups)
        else:
            mistake = "The centring is missing: it comes from the raw K, as in formulation='paper'"
            yield mistake, scatter(K, y, groups)
        yield from ((f"It is our {name}", ours[name]) for name in SCATTERS if name != stage)
        K, same = ours.scattered, np.zeros(len(y))
        if stage == "G":
            yield "It compares whole domains, not each class across them", scatter(K, same, groups)
        else:
            yield "Class means pool the rows, without equation 14's weights", scatter(K, y, same)
        if stage == "Q":
            classes, domains = (np.unique(ids, return_inverse=True)[1] for ids in (y, groups))
            mistake = "Rows are measured from their class's mean in their own domain"
            yield mistake, scatter(K, classes * len(y) + domains, same)


def _matrix(stage: str, theirs: Array, ours: Stages, rtol: float) -> Causes:
    value = ours[stage]
    yield from _constant_factor(theirs, value, ours, rtol)
    if stage == "K":
        yield from _bandwidth(theirs, ours, rtol)
    ridge = float(np.mean(theirs.diagonal() - value.diagonal()))
    if relative(theirs - ridge * np.eye(len(value)), value) <= rtol:
        yield f"{ridge:.3g} is added to the diagonal."
    if relative(np.sort(theirs, axis=None), np.sort(value, axis=None)) <= rtol:
        yield "The rows are in another order. Keep that of X, even if it is not sorted by domain."
    for mistake, guess in _matrix_guesses(stage, ours):
        if (factor := _factor(theirs, guess, rtol)) is not None:
            yield f"{mistake}." if abs(factor - 1) <= rtol else f"{mistake}; times {factor:.7g}."


def _weights(ours: Stages) -> tuple[float, float, float]:
    """MDA's alpha, beta and gamma, with "auto" settled."""
    settled = specification_of(ours.model).method.settled
    cells = Cells.of(*(np.unique(ids, return_inverse=True)[1] for ids in (ours.y, ours.groups)))[0]
    return value_of(settled["alpha"], cells), ours.params["beta"], value_of(settled["gamma"], cells)


def _paper_problem(ours: Stages, K: Array) -> tuple[Array, Array]:
    """The two sides of equation 17, with this K in the denominator."""
    (alpha, beta, gamma), (G, F, P, Q) = _weights(ours), ours.scatters.values()
    ridge = ours.params["eps"] * np.eye(len(K))
    return beta * F + (1 - beta) * P, gamma * G + alpha * Q + K + ridge


def _conditioning(ours: Stages, error: float) -> Causes:
    """Large weights over a small eps cost any dense solver digits, ours included."""
    if ours.params.get("formulation") == "paper" and error <= _MOST_ROUNDING:
        condition = np.linalg.cond(_paper_problem(ours, ours.K_centered)[1])
        if error <= condition * np.finfo(np.float64).eps:
            yield (
                f"Rounding: the denominator's condition number is {condition:.0e}. Verify with a "
                "smaller alpha and gamma, or raise the tolerance."
            )


def _other_settings(stage: str, ours: Stages) -> Iterator[tuple[str, dict[str, Any]]]:
    params = ours.params
    choices = {"formulation": ("paper", "centered")}
    if stage in ("features", "predictions"):
        choices["target_centering"] = ("source", "batch")
    if stage == "predictions":
        choices["head"] = ("gaussian", "1nn")
    for name, values in choices.items():
        if name in params:
            other = values[params[name] == values[0]]
            yield f"It is what {name}={other!r} gives.", {name: other}
    if "G" in ours.names:
        alpha, beta, gamma = _weights(ours)
        n = len(ours.X)
        yield "alpha and gamma are swapped.", {"alpha": gamma, "gamma": alpha}
        yield "beta weighs P, where it should weigh F.", {"beta": 1 - beta}
        yield "G is missing from the denominator.", {"gamma": 0}
        yield "Q is missing from the denominator.", {"alpha": 0, "gamma": gamma}
        yield "Q is a sum over the rows, not a mean.", {"alpha": alpha * n, "gamma": gamma}


def _by_setting(stage: str, theirs: Array, ours: Stages, rtol: float) -> Causes:
    for cause, changes in _other_settings(stage, ours):
        try:
            other = ours.variant(**changes)
        except ValueError:  # not every setting goes with the others, or can be solved
            continue
        if error_of(stage, theirs, other, rtol) <= (0 if stage == "predictions" else rtol):
            yield cause


def _eigenvalues(theirs: Array, ours: Stages, rtol: float) -> Causes:
    values = ours.whole.eigenvalues
    q = min(len(theirs), len(values))
    if eigenvalue_error(np.sort(theirs)[::-1], values) <= rtol:
        yield "They are not in descending order."
    if eigenvalue_error(theirs[:q], values) <= rtol:
        yield f"The first {q} agree, but the rest should be zero: the numerator has rank {q}."
    if q > 1:  # a single number is always a multiple of another
        yield from _constant_factor(theirs[:q], values[:q], ours, rtol)
    for mistake, power in (("reciprocals", -1), ("square roots", 0.5), ("squares", 2)):
        if relative(np.sort(theirs[:q]), np.sort(values[:q] ** power)) <= rtol:
            yield f"They are the {mistake} of ours."
    yield from _by_setting("eigenvalues", theirs, ours, rtol)
    if ours.params.get("formulation") == "paper":
        guess = eigh(*_paper_problem(ours, ours.K), eigvals_only=True)[::-1]
        if eigenvalue_error(theirs[:q], guess[:q]) <= rtol:
            yield "The centring of K is missing in the denominator."


def _columns(theirs: Array, value: Array, spaces: list[Array], rtol: float) -> Causes:
    """What can go wrong with directions, whether of eigenvectors or of features."""
    order = np.abs(unit_columns(theirs).T @ unit_columns(value)).argmax(axis=1).argsort()
    if error_up_to_basis(theirs[:, order], value, spaces, rtol) <= rtol:
        yield "The columns are not in the order of descending eigenvalues."
    everything = [np.arange(value.shape[1])]
    if len(value) > value.shape[1] and error_up_to_basis(theirs, value, everything, rtol) <= rtol:
        yield "The columns span the right space, but mix components whose eigenvalues are not tied."


def _features(theirs: Array, ours: Stages, rtol: float) -> Causes:
    value, eigenvalues = ours.whole.features, ours.whole.eigenvalues
    spaces, q = eigenspaces(eigenvalues, rtol), theirs.shape[1]

    def fits(given: Array, guess: Array) -> bool:
        return error_up_to_rotation(given, guess, spaces) <= rtol

    if fits(theirs, value * np.sqrt(eigenvalues)):
        yield "The factor Gamma^-1/2 is missing."
    lengths = np.linalg.norm(ours.whole.eigenvectors, axis=0)
    if fits(theirs, value / lengths) or fits(theirs, value * np.sqrt(eigenvalues) / lengths):
        yield "The eigenvectors have length 1. Scale them so that B' denominator B = I."
    factor = float(np.linalg.norm(theirs) / np.linalg.norm(value[:, :q]))
    if fits(theirs, factor * value):
        yield f"A constant factor: theirs is ours times {factor:.7g}."
    if error_up_to_basis(theirs, value, spaces, rtol) <= rtol:
        yield "The directions agree, but not their scales. Ours have B' denominator B = I."
    yield from _by_setting("features", theirs, ours, rtol)
    shifted = len(theirs) > 1 and fits(theirs - theirs.mean(axis=0), value - value.mean(axis=0))
    if shifted or fits(theirs, ours.whole.uncentered_features()):
        yield "The centring of the projected rows' kernel is missing, or is on another mean."
    yield from _columns(theirs, value, spaces, rtol)


def _predictions(theirs: Array, ours: Stages, rtol: float) -> Causes:
    pairs = sorted(set(zip(spelled(ours.predictions), spelled(theirs), strict=True)))
    if all(len(set(side)) == len(pairs) for side in zip(*pairs, strict=True)):
        mine, given = next(pair for pair in pairs if pair[0] != pair[1])
        yield f"The classes are numbered or named differently: our {mine} is their {given}."
    yield from _by_setting("predictions", theirs, ours, rtol)
    q = len(ours.eigenvalues)
    if any(space[0] < q <= space[-1] for space in eigenspaces(ours.whole.eigenvalues, rtol)):
        yield "n_components cuts through tied eigenvalues, so the predictions are not unique."


def _rounding(theirs: Array, error: float) -> Causes:
    if error > _MOST_ROUNDING:
        return
    some = theirs.ravel()[:: max(1, theirs.size // 1000)]
    if np.array_equal(some, some.astype(np.float32)):
        yield "Single precision. Compute in float64, or raise the tolerance."
    elif all(float(f"{value:.{_FEW_DIGITS}g}") == value for value in some):
        yield "The values were rounded. Write 17 digits, or raise the tolerance."


def _causes(stage: str, theirs: Array, ours: Stages, rtol: float, error: float) -> Causes:
    if stage == "predictions":
        yield from _predictions(theirs, ours, rtol)
        return
    if not theirs.any():
        yield "It is all zeros."
    yield from _rounding(theirs, error)
    if stage == "eigenvalues":
        yield from _eigenvalues(theirs, ours, rtol)
    elif stage == "eigenvectors":
        yield from _by_setting(stage, theirs, ours, rtol)
        spaces = eigenspaces(ours.whole.eigenvalues, rtol)
        yield from _columns(ours.K_centered @ theirs, ours.whole.training_features, spaces, rtol)
    elif stage == "features":
        yield from _features(theirs, ours, rtol)
    else:
        yield from _matrix(stage, theirs, ours, rtol)
        return
    yield from _conditioning(ours, error)


def likely_cause(stage: str, theirs: Array, ours: Stages, rtol: float, error: float) -> str | None:
    """The first usual mistake that explains their value."""
    try:
        return next(_causes(stage, theirs, ours, rtol, error), None)
    except np.linalg.LinAlgError:  # a mistaken problem need not have a solution
        return None
