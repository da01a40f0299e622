"""Continuous targets, as a few columns whose inner products are their Gaussian kernel."""

import math
from dataclasses import dataclass

import numpy as np

from ..._base import Array, native

# A Gaussian kernel is the integral of the product of two Gaussian bumps. On a grid this fine, out
# to this distance, both in bandwidths, the trapezoid rule gives that integral to 1e-13.
_SPACING = 0.4
_REACH = 4.0

# Heavy tails could call for any number of bumps. Past this many the bandwidth is widened.
_MOST_BUMPS = 512
# The median distance comes from this many order statistics.
MOST_VALUES = 4000


@dataclass(frozen=True, eq=False)
class ResponseMap:
    """Maps y to J, with ``J J' = exp(-(y - y')^2 / (2 bandwidth^2))``, and y as a last column."""

    middle: float
    bandwidth: float
    centers: Array  # in bandwidths from the middle

    @staticmethod
    def of(y: Array) -> "ResponseMap":
        """The bandwidth is the median non-zero distance between values."""
        ranks = np.linspace(0, len(y) - 1, min(len(y), MOST_VALUES)).round().astype(np.intp)
        sample = np.sort(y)[ranks, np.newaxis]
        middle = float(np.median(sample))
        bandwidth = native.median_bandwidth(sample, "laplacian") if np.ptp(sample) else 1.0
        around = np.arange(-round(_REACH / _SPACING) - 1, round(_REACH / _SPACING) + 2)
        while True:
            nearest = np.unique(np.round((y - middle) / (_SPACING * bandwidth)))
            steps = np.unique(nearest[:, np.newaxis] + around)
            if len(steps) <= _MOST_BUMPS:
                return ResponseMap(middle, bandwidth, _SPACING * steps)
            bandwidth *= 2

    @staticmethod
    def plain(y: Array) -> "ResponseMap":
        """With no bumps, for least squares."""
        return ResponseMap(float(y.mean()), 1.0, np.empty(0))

    def __call__(self, y: Array) -> Array:
        shifted = np.asarray(y, np.float64)[:, np.newaxis] - self.middle
        bumps = np.exp(-np.minimum((shifted / self.bandwidth - self.centers) ** 2, 60))
        return np.hstack([bumps * math.sqrt(_SPACING * math.sqrt(2 / math.pi)), shifted])


@dataclass(frozen=True, eq=False)
class Response:
    """Products of the targets' p centred columns T with a space, whose directions are Y."""

    gram: Array  # (p, p), T'T
    on_features: Array  # (p, r), T'KY
    on_weights: Array  # (p, r), T'Y
    mean: float = 0.0  # of a continuous y
