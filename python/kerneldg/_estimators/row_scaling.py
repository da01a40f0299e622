"""One shift and one factor for all columns, for methods that are sensitive to scale."""

import numpy as np

from .._base import Array
from .._model.steps import Scale


def scale_to_radius(rows: Array, radius: float | None) -> Scale:
    """Centre the rows and make their root-mean-square length `radius`. None does neither.

    All columns share one factor, so that distances keep their proportions.
    """
    with np.errstate(over="ignore", invalid="ignore"):
        origin = np.where((rows != rows[0]).any(axis=0), rows.mean(axis=0), rows[0])
        if radius is None:
            origin[:] = 0
        length = float(np.linalg.norm(rows - origin) / np.sqrt(len(rows)))
    if not 1e-150 < length < 1e150:
        raise ValueError("The lengths of the rows overflow or underflow. Scale X first.")
    return Scale(origin, np.full(len(origin), 1.0 if radius is None else length / radius))
