"""One shift and one factor for all columns, for methods that are sensitive to scale."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from .._native import dense
from .._typing import Array, Rows


@dataclass(frozen=True, eq=False)
class RowScaling:
    """A shift and one factor for all columns, so that distances keep their proportions."""

    origin: Array
    factor: float

    @classmethod
    def to_radius(cls, rows: Array, radius: float | None) -> Self:
        """Centre the rows and make their root-mean-square length `radius`. None does neither."""
        varies = (rows != rows[0]).any(axis=0)
        if not varies.any():
            raise ValueError("All rows of X are identical, so there is nothing to learn from.")
        with np.errstate(over="ignore", invalid="ignore"):
            origin = np.where(varies, rows.mean(axis=0), rows[0])
            if radius is None:
                origin[:] = 0
            length = float(np.linalg.norm(rows - origin) / np.sqrt(len(rows)))
        if not 1e-150 < length < 1e150:
            raise ValueError("The lengths of the rows overflow or underflow. Scale X first.")
        return cls(origin, 1.0 if radius is None else radius / length)

    def __call__(self, X: Rows) -> Array:
        return np.asarray((dense(X) - self.origin) * self.factor)
