"""A method's eigenproblem, and its solution within a space."""

import math
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from numbers import Integral

import numpy as np

from .._typing import Array
from .lapack import generalized_eigh
from .space import Space

# Eigenvalues below this share of the largest are rounding noise, which Gamma^-1/2 would amplify.
_NOISE = 1e-10


@dataclass(frozen=True, eq=False)
class Term:
    """A scatter matrix.

    Most depend on the cells' means alone and have low rank. One that `spreads` also holds the
    sum over rows of their scatter about those means, and has full rank.
    """

    matrix: Callable[[Space], Array]
    spreads: bool = False


@dataclass(frozen=True)
class Problem:
    """``numerator B = (denominator + norm K) B Gamma``, each side a weighted sum of terms."""

    numerator: Mapping[Term, float]
    denominator: Mapping[Term, float]
    norm: float = 1.0

    @property
    def key(self) -> Hashable:
        """Equal for equal problems."""
        return tuple(tuple(v.items()) if isinstance(v, Mapping) else v for v in vars(self).values())

    @property
    def shift(self) -> float:
        """Every solution lies in the span of ``(K + shift I)^-1 C``, C being the cells' weights."""
        spread = sum(weight for term, weight in self.denominator.items() if term.spreads)
        return self.norm / spread if spread else math.inf


@dataclass(frozen=True, eq=False)
class Solution:
    """The leading solutions. A row's features are its coordinates in `space` times `vectors`."""

    space: Space
    vectors: Array  # (r, q), scaled by Gamma^-1/2
    eigenvalues: Array  # (q,), descending
    dual_coef: Array | None = None  # (L, q), where it is not the space's weights times `vectors`

    def leading(self, count: int) -> "Solution":
        """The first `count` components alone."""
        dual_coef = None if self.dual_coef is None else self.dual_coef[:, :count]
        return Solution(self.space, self.vectors[:, :count], self.eigenvalues[:count], dual_coef)


def count_components(eigenvalues: Array, wanted: float | None) -> int:
    """How many of the descending eigenvalues to keep: a count, a share of their sum, or all."""
    kept = eigenvalues[: max(1, np.count_nonzero(eigenvalues > _NOISE * eigenvalues[0]))]
    if wanted is None or isinstance(wanted, Integral):
        return len(kept[:wanted])
    total = np.cumsum(kept)
    return min(len(kept), int(np.searchsorted(total, wanted * total[-1])) + 1)


def scale_and_orient(vectors: Array, eigenvalues: Array, at_basis: Array) -> Array:
    """Apply Gamma^-1/2, and turn each component so that its largest value is positive."""
    features = at_basis @ vectors
    largest = features[np.abs(features).argmax(axis=0), np.arange(features.shape[1])]
    # A zero eigenvalue means that nothing separates the classes. Its feature is left at zero.
    scale = np.where(eigenvalues > 0, eigenvalues, np.inf) ** -0.5
    scaled: Array = vectors * np.where(largest < 0, -scale, scale)
    return scaled


def _weighted_sum(space: Space, terms: Mapping[Term, float]) -> Array:
    total = np.zeros_like(space.norm)
    for term, weight in terms.items():
        if weight:
            total += weight * space.scatter(term)
    return total


def solve_in(space: Space, problem: Problem, n_components: float | None) -> Solution:
    """Solve the r x r form of a problem."""
    numerator = _weighted_sum(space, problem.numerator)
    denominator = _weighted_sum(space, problem.denominator) + problem.norm * space.norm
    rank = space.cells.n_classes - 1
    eigenvalues, vectors = generalized_eigh(numerator, denominator, rank)
    q = count_components(eigenvalues, n_components)
    eigenvalues = np.maximum(eigenvalues[:q], 0)
    return Solution(
        space, scale_and_orient(vectors[:, :q], eigenvalues, space.at_basis), eigenvalues
    )
