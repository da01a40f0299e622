"""The one factor on a classifier's scores that makes its probabilities fit held-out rows."""

import math

import numpy as np
from scipy.optimize import minimize_scalar

from .._base import Array

# Added to probabilities in the loss, so that a few rows far from all others do not rule it.
_FLOOR = 1e-3
# Logarithms of the factor.
_LOWEST, _HIGHEST, _STEP = -5.0, 2.0, 1.5
# It goes lower where that is needed to bring a row's scores this close together.
_FLAT = 0.2


def inverse_temperature(scores: Array, labels: Array, weights: Array) -> float:
    """The factor that minimises the weighted log loss. A class that was never seen scores -inf."""
    if not len(labels):
        return 1.0
    behind = np.ascontiguousarray((scores - scores.max(axis=1, keepdims=True)).T)
    right = behind[labels, np.arange(len(labels))]

    def loss(log_factor: float) -> float:
        factor = math.exp(log_factor)
        # Subnormal results would be slow.
        total = np.exp(np.maximum(factor * behind, -50)).sum(axis=0)
        return float(-np.log(np.exp(np.maximum(factor * right, -50)) / total + _FLOOR) @ weights)

    # A tight fit's scores differ by thousands, and the loss is flat at both ends of that range.
    gap = float(np.median(-np.where(np.isfinite(behind), behind, 0).min(axis=0)))
    lowest = min(_LOWEST, math.log(_FLAT / max(gap, 1)))
    grid = np.linspace(lowest, _HIGHEST, math.ceil((_HIGHEST - lowest) / _STEP) + 1)
    best = min(grid, key=loss)
    bounds = max(best - _STEP, lowest), min(best + _STEP, _HIGHEST)
    return math.exp(minimize_scalar(loss, bounds=bounds, options={"xatol": 0.02}).x)
