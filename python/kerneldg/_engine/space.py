"""A few directions in feature space, and all that any method needs to know about them."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from .._typing import Array
from .cells import Cells, group_sums

if TYPE_CHECKING:
    from .problem import Term


@dataclass(frozen=True, eq=False)
class Space:
    """r directions, each a weighted sum of the L basis rows in feature space.

    A row x has the coordinates ``k(x, basis rows) @ weights - offset``. They sum to zero over
    the training rows.
    """

    cells: Cells
    weights: Array  # (L, r)
    offset: Array  # (r,)
    at_basis: Array  # (L, r), the coordinates of the basis rows
    means: Array  # (k, r), the mean coordinates in each cell
    spread: Array  # (r, r), the labelled rows' scatter about their cells' means
    norm: Array  # (r, r), the directions' inner products: B'KB
    _scatters: dict["Term", Array] = field(default_factory=dict, init=False, repr=False)

    def scatter(self, term: "Term") -> Array:
        """The r x r matrix of a term. A search asks for the same one many times."""
        if term not in self._scatters:
            self._scatters[term] = term.matrix(self)
        return self._scatters[term]


def space_of_rows(
    cells: Cells, cell_of_row: Array, weights: Array, offset: Array, Z: Array, norm: Array
) -> Space:
    """Summarise Z (n x r), the coordinates of training rows that are also the basis rows."""
    means = group_sums(Z, cell_of_row, len(cells)) / cells.count[:, np.newaxis]
    # From residuals: total minus between-cell scatter would cancel when the fit is tight.
    residuals = Z - means[cell_of_row]
    return Space(cells, weights, offset, Z, means, residuals.T @ residuals, norm)
