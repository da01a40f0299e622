"""Linear maps of the cells' means, which can be applied backwards too.

As matrices most would be k x k. Composed from sums over groups, each costs k.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..._base import Array
from ..data.cells import group_sums


@dataclass(frozen=True)
class Contrasts:
    """From an array with a row for each cell to one with `size` rows."""

    size: int
    forward: Callable[[Array], Array]
    backward: Callable[[Array], Array]  # the transpose

    def __matmul__(self, first: "Contrasts") -> "Contrasts":
        return Contrasts(
            self.size,
            lambda x: self.forward(first.forward(x)),
            lambda x: first.backward(self.backward(x)),
        )

    def __sub__(self, other: "Contrasts") -> "Contrasts":
        return Contrasts(
            self.size,
            lambda x: self.forward(x) - other.forward(x),
            lambda x: self.backward(x) - other.backward(x),
        )

    def weighted(self, weights: Array | float) -> "Contrasts":
        """Each row's square then counts by its weight."""
        roots = np.sqrt(np.reshape(weights, (-1, 1)))
        return Contrasts(self.size, lambda x: roots * x, lambda x: roots * x) @ self


def each(size: int) -> Contrasts:
    return Contrasts(size, lambda x: x, lambda x: x)


def rows(chosen: Array, size: int) -> Contrasts:
    """Some of `size` rows, with repeats."""
    return Contrasts(len(chosen), lambda x: x[chosen], lambda x: group_sums(x, chosen, size))


def sums(group: Array, size: int, weights: Array) -> Contrasts:
    """The weighted sum of the rows in each of `size` groups."""
    column = weights[:, np.newaxis]
    return Contrasts(
        size, lambda x: group_sums(x, group, size, weights), lambda x: column * x[group]
    )


def means(group: Array, size: int, weights: Array) -> Contrasts:
    return sums(group, size, weights / np.bincount(group, weights, size)[group])


def from_mean(weights: Array) -> Contrasts:
    """Each row less the weighted mean of all."""
    shares = weights / weights.sum()
    return Contrasts(
        len(shares), lambda x: x - shares @ x, lambda x: x - np.outer(shares, x.sum(axis=0))
    )
