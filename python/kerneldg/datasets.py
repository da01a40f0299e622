"""Small data sets with several domains. None needs a download."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._base.checks import as_generator

__all__ = ["load_rotated_digits", "make_synthetic"]

_Seed = int | np.random.Generator | np.random.RandomState | None

# Table 2 of Hu et al. (2019): the mean of (X1, X2), by domain and then by class.
_MEANS = (
    ((1.0, 2.0), (2.0, 1.0), (3.0, 2.0)),
    ((3.5, 2.5), (4.5, 1.5), (5.5, 2.5)),
    ((8.0, 2.5), (9.5, 1.5), (10.0, 2.5)),
)
_STANDARD_DEVIATION = 0.3

# The rows in each class under the priors of the paper's Figure 2.
_CLASS_COUNTS = {
    "a": (50, 50, 50),
    "b": (25, 50, 75),
    "c": (75, 50, 25),
    "d": (25, 100, 25),
    "e": (65, 20, 65),
}

_DIGITS_MAX_INTENSITY = 16


def make_synthetic(
    priors: Sequence[str] = ("a", "a", "a"), *, random_state: _Seed = None
) -> tuple[NDArray[np.float64], NDArray[np.int64], NDArray[np.int64]]:
    """Draw the two-dimensional Gaussian data of the MDA paper's Table 2.

    There are three domains of 150 rows and three classes. Domains 1 and 2 are the paper's sources
    and domain 3, which lies far from both, is its target.

    Parameters
    ----------
    priors : sequence of str, default=("a", "a", "a")
        One letter for each domain, naming a class prior of the paper's Figure 2. Two letters set
        the sources and leave the target at "a". Classes 1, 2 and 3 get these numbers of rows:

        - "a": 50, 50, 50
        - "b": 25, 50, 75
        - "c": 75, 50, 25
        - "d": 25, 100, 25
        - "e": 65, 20, 65
    random_state : int, Generator, RandomState or None, default=None
        Pass an integer to get the same rows each time.

    Returns
    -------
    X : ndarray of shape (450, 2)
        The rows, ordered by domain and then by class.
    y : ndarray of shape (450,)
        The class: 1, 2 or 3.
    domain : ndarray of shape (450,)
        The domain: 1, 2 or 3.

    References
    ----------
    S. Hu, K. Zhang, Z. Chen and L. Chan, "Domain Generalization via Multidomain Discriminant
    Analysis", UAI 2019, section 5.2.
    """
    letters = list(priors) if np.iterable(priors) else []
    known = all(isinstance(letter, str) and letter in _CLASS_COUNTS for letter in letters)
    if len(letters) not in (2, 3) or not known:
        raise ValueError(
            'priors must be two or three of the letters "a" to "e", one for each domain, '
            f'such as ("a", "c"); got {priors!r}.'
        )
    if len(letters) == 2:
        letters.append("a")

    counts = np.concatenate([_CLASS_COUNTS[letter] for letter in letters])
    cell = np.repeat(np.arange(len(counts), dtype=np.int64), counts)
    domain, y = np.divmod(cell, len(_MEANS[0]))
    X = as_generator(random_state).normal(np.array(_MEANS)[domain, y], _STANDARD_DEVIATION)
    return X, y + 1, domain + 1


def load_rotated_digits(
    angles: Sequence[float] = (0, 15, 30, 45, 60), *, random_state: _Seed = 0
) -> tuple[NDArray[np.float64], NDArray[np.int64], NDArray[Any]]:
    """Split scikit-learn's 8 x 8 digits into domains, and rotate each by its own angle.

    Every image is used once, so a held-out angle never holds a rotated copy of a training image.
    Each digit is divided among the angles as evenly as possible.

    Parameters
    ----------
    angles : sequence of float, default=(0, 15, 30, 45, 60)
        Distinct angles in degrees, counterclockwise. Rotation interpolates bilinearly, with a
        blank background.
    random_state : int, Generator, RandomState or None, default=0
        Decides which images go to which angle.

    Returns
    -------
    X : ndarray of shape (1797, 64)
        Pixels in [0, 1], with the rows grouped in the order of `angles`.
    y : ndarray of shape (1797,)
        The digit, 0 to 9.
    angle : ndarray of shape (1797,)
        The angle of each row, which is its domain id.

    See Also
    --------
    sklearn.datasets.load_digits : The images, and their origin.
    """
    from scipy.ndimage import rotate
    from sklearn.datasets import load_digits

    degrees = np.asarray(angles)
    is_numeric = degrees.dtype.kind in "iuf" and np.isfinite(degrees).all()
    if degrees.ndim != 1 or degrees.size == 0 or not is_numeric:
        raise ValueError(
            f"angles must be a non-empty sequence of finite numbers of degrees, got {angles!r}."
        )
    if len(np.unique(degrees)) != len(degrees):
        raise ValueError(f"angles must be distinct, since each names a domain; got {angles!r}.")
    rng = as_generator(random_state)

    digits = load_digits()
    labels = digits.target.astype(np.int64)
    rarest = np.bincount(labels).min()
    if len(degrees) > rarest:
        raise ValueError(
            f"At most {rarest} angles can each have an image of every digit, got {len(degrees)}."
        )

    # Dealing out a deck that is sorted by digit evens out both the digits and the domain sizes.
    shuffled = rng.permutation(len(labels))
    deck = shuffled[np.argsort(labels[shuffled], kind="stable")]
    hands = [np.sort(deck[i :: len(degrees)]) for i in range(len(degrees))]

    # "grid-constant" blends edge pixels with the background; "constant" would blank them.
    images = [
        rotate(digits.images[rows], angle, (1, 2), reshape=False, order=1, mode="grid-constant")
        for rows, angle in zip(hands, degrees.tolist(), strict=True)
    ]
    X = np.concatenate(images).reshape(len(labels), -1) / _DIGITS_MAX_INTENSITY
    angle = np.repeat(degrees, [len(rows) for rows in hands])
    return np.clip(X, 0, 1), labels[np.concatenate(hands)], angle
