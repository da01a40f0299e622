"""A method as weights on scatter terms, its eigenproblem, and the solution within a space."""

import math
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from functools import partial
from numbers import Integral

import numpy as np
import scipy.linalg

from .._base import Array
from .._base.threads import blas_threads, interruptibly
from .lapack import LONG_WORK, generalized_eigh, solve_positive
from .terms import Contrasts, Space, Term
from .training import Cells

# A method's eigenproblem, and its solution within a space.


# Eigenvalues below this share of the largest are rounding noise, which Gamma^-1/2 would amplify.
_NOISE = 1e-10


@dataclass(frozen=True)
class Skewed:
    """A numerator ``U W'`` of low rank that is not symmetric. It needs a ridge.

    `factors` gives U'Y, W'Y, and the Gram matrix of the part of U outside the space.
    """

    factors: Callable[[Space], tuple[Array, Array, Array]]


@dataclass(frozen=True)
class Problem:
    """``numerator B = (denominator + norm K + ridge I) B Gamma``, with weighted sums of terms.

    A denominator that spreads takes no ridge.
    """

    numerator: Mapping[Term, float] | Skewed
    denominator: Mapping[Term, float]
    norm: float = 1.0
    ridge: float = 0.0
    whiten: bool = True  # whether the features are K B Gamma^-1/2, or K B

    @property
    def key(self) -> Hashable:
        """Equal for equal problems."""
        return tuple(tuple(v.items()) if isinstance(v, dict) else v for v in vars(self).values())

    @property
    def has_full_rank(self) -> bool:
        return not isinstance(self.numerator, Skewed) and _spread(self.numerator) > 0

    @property
    def by_margins(self) -> bool:
        terms = [*self.denominator, *(() if isinstance(self.numerator, Skewed) else self.numerator)]
        return all(term.by_margins for term in terms)

    @property
    def spread(self) -> float:
        """The weight of K^2 in the denominator."""
        return _spread(self.denominator)

    def is_function_of_kernel(self, cells: Cells) -> bool:
        """Whether each side is, up to terms of low rank. Scatter over only some rows is not."""
        return bool(cells.is_labelled.all()) or not self.spread

    @property
    def shift(self) -> float:
        """Apart from terms of low rank, the denominator is ``K + shift I`` times a power of K."""
        if self.spread:
            return self.norm / self.spread
        return self.ridge / self.norm if self.ridge and self.norm else math.inf


def _spread(terms: Mapping[Term, float]) -> float:
    return sum(weight for term, weight in terms.items() if term.spreads)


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


def scale_and_orient(vectors: Array, eigenvalues: Array, at_basis: Array, whiten: bool) -> Array:
    """Apply Gamma^-1/2 if asked, and turn each component so that its largest value is positive."""
    features = at_basis @ vectors
    largest = features[np.abs(features).argmax(axis=0), np.arange(features.shape[1])]
    # A zero eigenvalue means that nothing separates the classes. Its feature is left at zero.
    scale = np.where(eigenvalues > 0, eigenvalues if whiten else 1, np.inf) ** -0.5
    scaled: Array = vectors * np.where(largest < 0, -scale, scale)
    return scaled


def _weighted_sum(space: Space, terms: Mapping[Term, float]) -> Array:
    total = np.zeros_like(space.norm)
    long = total.size * len(space.cells) > LONG_WORK
    for term, weight in terms.items():
        if weight:
            total += weight * interruptibly(partial(space.scatter, term), long=long)
    return total


def _solve_skewed(space: Space, numerator: Skewed, M: Array, ridge: float) -> tuple[Array, Array]:
    """Every solution is ``M^-1 U r``, with r an eigenvector of the small ``W' M^-1 U``."""
    left, right, outside = numerator.factors(space)
    T = solve_positive(M, left.T)
    values, R = scipy.linalg.eig(right @ T)
    order = np.argsort(-values.real, kind="stable")
    values, R = values[order], R[:, order]
    norm = left @ T + outside / ridge  # b'Mb = r' norm r; outside the space, M is the ridge
    # A complex pair gives two components: its real and imaginary parts, turned to be M-orthogonal.
    R = R * np.exp(-0.5j * np.angle((R * (norm @ R)).sum(axis=0)) * (values.imag != 0))
    R = np.where(values.imag < 0, R.imag, R.real)
    return values.real, T @ R / np.sqrt(np.maximum((R * (norm @ R)).sum(axis=0), 1e-300))


def solve_in(space: Space, problem: Problem, n_components: float | None) -> Solution:
    """Solve the r x r form of a problem."""
    r = len(space.norm)
    with blas_threads(0, r):
        M = _weighted_sum(space, problem.denominator) + problem.norm * space.norm
        np.fill_diagonal(M, M.diagonal() + problem.ridge)
        if isinstance(problem.numerator, Skewed):
            eigenvalues, vectors = _solve_skewed(space, problem.numerator, M, problem.ridge)
        else:
            if problem.has_full_rank:
                count = int(n_components) if isinstance(n_components, Integral) else r
            else:
                response = space.response
                count = space.cells.n_classes - 1 if response is None else len(response.gram)
            eigenvalues, vectors = generalized_eigh(
                _weighted_sum(space, problem.numerator), M, count
            )
        q = count_components(eigenvalues, n_components)
        eigenvalues = np.maximum(eigenvalues[:q], 0)
        vectors = scale_and_orient(vectors[:, :q], eigenvalues, space.at_basis, problem.whiten)
    return Solution(space, vectors, eigenvalues)


# A projection method: weights on scatter terms, which may grow with the data.


@dataclass(frozen=True)
class Scaled:
    """A number times powers of how many rows and domains there are, as in ``alpha / ROWS``."""

    factor: float
    rows: int = 0
    domains: int = 0

    def __rmul__(self, number: float) -> "Scaled":
        return Scaled(number * self.factor, self.rows, self.domains)

    def __truediv__(self, other: "Scaled") -> "Scaled":
        rows, domains = self.rows - other.rows, self.domains - other.domains
        return Scaled(self.factor / other.factor, rows, domains)

    def __rtruediv__(self, number: float) -> "Scaled":
        return Scaled(number) / self


ROWS = Scaled(1.0, rows=1)  # with weights, their sum
DOMAINS = Scaled(1.0, domains=1)

Weight = float | Scaled


def given_or(value: float | str, automatic: Weight) -> Weight:
    """A parameter's value, or what its "auto" stands for."""
    return automatic if isinstance(value, str) else float(value)


def value_of(weight: Weight, cells: Cells) -> float:
    if not isinstance(weight, Scaled):
        return float(weight)
    return float(weight.factor * cells.total_mass**weight.rows * cells.n_domains**weight.domains)


@dataclass(frozen=True)
class Method:
    """``numerator B = (denominator + norm K + ridge I) B Gamma``, before there is any data."""

    numerator: Mapping[Term, Weight] | Skewed
    denominator: Mapping[Term, Weight]
    norm: float = 1.0
    ridge: float = 0.0
    whiten: bool = True  # whether the features are K B Gamma^-1/2, or K B
    uses_ids: bool = True
    uses_unlabelled: bool = False  # whether unlabelled target rows take part
    literal_eps: float | None = None  # if given, solve as Algorithm 1 of Hu et al. (2019) does
    # The parameters that may be "auto", as they stand. A search measures distances from these.
    settled: Mapping[str, Weight] = field(default_factory=dict)

    def problem(self, cells: Cells) -> Problem:
        def numbers(terms: Mapping[Term, Weight]) -> dict[Term, float]:
            return {term: value_of(weight, cells) for term, weight in terms.items()}

        top = self.numerator if isinstance(self.numerator, Skewed) else numbers(self.numerator)
        return Problem(top, numbers(self.denominator), self.norm, self.ridge, self.whiten)


# Problems whose solutions follow from one linear system, however many cells there are.
#
# With the features z = Kb of the training rows, the numerator is ``z'UU'z``, where U has about c
# columns. The denominator, over the weight of its spread, is ``z'Nz + shift b'Kb``. So every
# solution lies in the span of ``(N K + shift I)^-1 U``. N differs from the identity only by what it
# does to the cells' means, and is never formed.


# Weaker directions of the numerator are rounding.
_RANK = 1e-10


@dataclass(frozen=True, eq=False)
class Discriminant:
    key: Hashable  # equal where the span of the solutions is
    cells: Cells
    between: Array  # (k, rank): U, as orthonormal columns over the cells, in units of root mass
    within: list[Contrasts]  # N on the cells' means is the sum of their squares
    shift: float

    @staticmethod
    def of(problem: Problem, cells: Cells) -> "Discriminant | None":
        """None for a problem of another form."""
        top, bottom, spread = problem.numerator, problem.denominator, problem.spread
        if isinstance(top, Skewed) or any(term.spreads for term in top) or problem.ridge:
            return None
        known = [term.contrasts for term in (*top, *bottom) if term.contrasts]
        if len(known) < len(top) + len(bottom) or not (spread and problem.norm):
            return None
        if not cells.is_labelled.all():
            return None
        contrasts = [build(cells) for build in known]
        columns = np.hstack([own.backward(np.eye(own.size)) for own in contrasts[: len(top)]])
        columns /= np.sqrt(cells.mass)[:, np.newaxis]
        columns /= np.maximum(np.linalg.norm(columns, axis=0), 1e-300)
        with blas_threads(0, columns.shape[1]):
            axes, sizes, _ = np.linalg.svd(columns, full_matrices=False)
        pairs = zip(contrasts[len(top) :], bottom.values(), strict=True)
        return Discriminant(
            (tuple(top), tuple(bottom.items()), problem.norm),
            cells,
            axes[:, sizes > _RANK * sizes[0]],
            [own.weighted(weight / spread) for own, weight in pairs if weight],
            problem.shift,
        )

    def beyond_identity(self, sums: Array) -> Array:
        """From z's sum in each cell, what ``(N - I) z`` is on that cell's rows."""
        mass = self.cells.mass[:, np.newaxis]
        means = sums / mass
        return np.asarray(
            sum(own.backward(own.forward(means)) for own in self.within) / mass - means
        )
