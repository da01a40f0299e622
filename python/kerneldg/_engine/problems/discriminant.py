"""Problems whose solutions follow from one linear system, however many cells there are.

With the features z = Kb of the training rows, the numerator is ``z'UU'z``, where U has about c
columns. The denominator, over the weight of its spread, is ``z'Nz + shift b'Kb``. So every solution
lies in the span of ``(N K + shift I)^-1 U``. N differs from the identity only by what it does to
the cells' means, and is never formed.
"""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np

from ..._base import Array
from ..._base.threads import blas_threads
from ..data.cells import Cells
from .contrasts import Contrasts
from .problem import Problem, Skewed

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
