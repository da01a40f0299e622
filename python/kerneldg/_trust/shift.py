"""How far each column of a batch has moved, against how far the source domains lie apart."""

from dataclasses import dataclass

import numpy as np

from .._base import Array, Rows
from .._base.rows import column_blocks
from .._model.seen import ColumnSummaries

# However alike the sources are, a new domain may differ by this much: in its mean, counted in
# deviations, and in the logarithm of its deviation.
_USUAL_LOCATION = 0.25
_USUAL_SPREAD = 0.25
# And by this many standard errors, for its few rows.
_STANDARD_ERRORS = 3
# Deviations below this share of the sources' are all alike: next to none.
_LEAST_SPREAD = 0.05


@dataclass(frozen=True, eq=False)
class Shift:
    """Each field has a value for every column. Gaps are left out."""

    location: Array  # the mean less the sources', in their deviations
    spread: Array  # the deviation over the sources'
    of_location: Array  # above 1, more than any source domain or chance would show
    of_spread: Array

    @staticmethod
    def of(X: Rows, sources: ColumnSummaries, scale: Array) -> "Shift":
        """`scale` stands in for the deviation of a column that was constant."""
        counts, mean, deviation = map(
            np.concatenate, zip(*map(_moments, column_blocks(X)), strict=True)
        )
        varies = sources.deviation > 0
        unit, n = np.where(varies, sources.deviation, scale), np.maximum(counts, 1)

        def logarithm(deviations: Array) -> Array:
            return np.abs(np.log((deviations / unit + _LEAST_SPREAD) / (varies + _LEAST_SPREAD)))

        location = np.where(counts > 0, (mean - sources.mean) / unit, 0)
        usual = np.maximum(sources.farthest / unit, _USUAL_LOCATION)
        of_location = np.abs(location) / np.hypot(usual, _STANDARD_ERRORS / np.sqrt(n))
        usual = np.maximum(logarithm(sources.narrowest), logarithm(sources.widest))
        error = np.sqrt(np.maximum(sources.kurtosis - 1, 2) / (4 * np.maximum(n - 1, 0.1)))
        usual = np.hypot(np.maximum(usual, _USUAL_SPREAD), _STANDARD_ERRORS * error)
        spread = deviation / unit + ~varies
        return Shift(location, spread, of_location, logarithm(deviation) / usual)

    @property
    def size(self) -> Array:
        return np.asarray(np.maximum(self.of_location, self.of_spread))

    def describe(self, column: int) -> str:
        """What changed most about a column."""
        if self.of_location[column] >= self.of_spread[column]:
            return f"mean {self.location[column]:+.3g} deviations"
        return f"spread x{self.spread[column]:.2g}" if self.spread[column] else "constant"


def _moments(block: Array) -> tuple[Array, Array, Array]:
    """Count, mean and deviation. A constant column's is exactly 0."""
    present = ~np.isnan(block)
    counts, origin = present.sum(axis=0), np.nan_to_num(np.fmin.reduce(block))
    shifted = np.where(present, block - origin, 0)
    unit = np.maximum(shifted.max(axis=0), 1e-300)
    shifted /= unit
    mean = shifted.sum(axis=0) / np.maximum(counts, 1)
    variance = ((shifted - mean) ** 2 * present).sum(axis=0) / np.maximum(counts, 1)
    return counts, origin + mean * unit, np.sqrt(variance) * unit
