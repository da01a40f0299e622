"""The output smoother ``Ky (Ky + n epsilon I)^-1 = U U'`` of Muandet et al. (2013)."""

from dataclasses import dataclass

import numpy as np

from .._base import Array
from . import lapack
from .moments import Response
from .problem import Skewed
from .terms import TOTAL, Space, Term
from .training import group_sums


def _targets(space: Space) -> Response:
    """The centred factor of the output kernel: one-hot classes, or the bumps of a continuous y."""
    if space.response is not None:
        gram, on_features, on_weights = (
            space.response.gram,
            space.response.on_features,
            space.response.on_weights,
        )
        return Response(gram[:-1, :-1], on_features[:-1], on_weights[:-1])
    cells, counts = space.cells, space.cells.class_mass
    return Response(
        np.diag(counts) - np.outer(counts, counts) / cells.total_mass,
        group_sums(space.means, cells.label, len(counts), cells.mass),
        group_sums(space.loads, cells.label, len(counts)),
    )


def _smoother(space: Space, epsilon: float) -> Response:
    """The same products for U."""
    targets = _targets(space)
    values, vectors = lapack.eigh(targets.gram)
    rank = max(1, np.count_nonzero(values > 1e-13 * values[0]))
    values = np.maximum(values[:rank], 0)
    damped = values + space.cells.total_mass * epsilon
    mix = (vectors[:, :rank] / np.sqrt(damped)).T
    return Response(np.diag(values / damped), mix @ targets.on_features, mix @ targets.on_weights)


def smoothed_scatter(epsilon: float) -> Term:
    """``K U U' K / n``."""
    return Term(_Smoothed(epsilon), by_margins=True)


def skewed_scatter(epsilon: float) -> Skewed:
    """``U U' K^2 / n``, which is not symmetric."""
    return Skewed(_Smoothed(epsilon).factors)


@dataclass(frozen=True)
class _Smoothed:
    epsilon: float

    def __call__(self, space: Space) -> Array:
        UKY = _smoother(space, self.epsilon).on_features
        return np.asarray(UKY.T @ UKY / space.cells.total_mass)

    def factors(self, space: Space) -> tuple[Array, Array, Array]:
        U = _smoother(space, self.epsilon)
        # The space holds all of U that K does not send to zero, so U'K^2 Y = (U'Y)(Y'K^2 Y).
        right = U.on_weights @ space.scatter(TOTAL) / space.cells.total_mass
        return U.on_weights, right, U.gram - U.on_weights @ U.on_weights.T
