"""A few directions in feature space, and all that any method needs to know about them."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from ..._base import Array
from ..data.cells import Cells
from ..data.continuous_target import Response
from .contrasts import Contrasts


@dataclass(frozen=True)
class Term:
    """A scatter matrix.

    Most depend on the cells' means alone and have low rank. One that `spreads` also holds the
    sum over rows of their scatter about those means, and has full rank.
    """

    matrix: Callable[["Space"], Array]
    spreads: bool = False
    # If known, the contrasts of the cells' means whose squares it sums. See `Discriminant`.
    contrasts: Callable[[Cells], Contrasts] | None = None
    by_margins: bool = False  # whether, of the means, it needs only each class's and each domain's


@dataclass(frozen=True, eq=False)
class Space:
    """r directions in feature space: sums of the training rows, with orthonormal weights Y.

    A row x has the coordinates ``k(x, basis rows) @ weights - offset``. On the training rows
    these are KY, with K centred.
    """

    cells: Cells
    weights: Array  # (L, r)
    offset: Array  # (r,)
    at_basis: Array  # (L, r), the coordinates of the basis rows
    means: Array  # (k, r), the mean coordinates in each cell
    spread: Array  # (r, r), the labelled rows' scatter about their cells' means
    unlabelled_spread: Array | float  # the same for the other rows
    norm: Array  # (r, r), Y'KY
    loads: Array  # (k, r), the sum of Y over each cell
    response: Response | None  # of continuous targets
    _scatters: dict[Term, Array] = field(default_factory=dict, init=False, repr=False)

    def scatter(self, term: Term) -> Array:
        """The r x r matrix of a term. A search asks for the same one many times."""
        if term not in self._scatters:
            self._scatters[term] = term.matrix(self)
        return self._scatters[term]

    def restricted(self, Q: Array) -> "Space":
        """The subspace with the orthonormal coordinates Q."""
        rest, response = self.unlabelled_spread, self.response
        if response is not None:
            response = replace(
                response, on_features=response.on_features @ Q, on_weights=response.on_weights @ Q
            )
        return Space(
            cells=self.cells,
            weights=self.weights @ Q,
            offset=self.offset @ Q,
            at_basis=self.at_basis @ Q,
            means=self.means @ Q,
            spread=Q.T @ self.spread @ Q,
            unlabelled_spread=Q.T @ rest @ Q if isinstance(rest, np.ndarray) else rest,
            norm=Q.T @ self.norm @ Q,
            loads=self.loads @ Q,
            response=response,
        )
