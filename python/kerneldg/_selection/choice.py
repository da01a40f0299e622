"""The rule that picks a setting from noisy scores."""

import math
from numbers import Integral, Real
from typing import Any

import numpy as np

from .._base import Array

# A setting is nearly tied with the best if it trails by at most this many standard errors of
# their paired difference over the held-out domains. docs/tuning.md has the measurement.
NEAR_TIE = 1.0

# Scores that differ by less than this differ by rounding.
_ROUNDING = 1e-12


def _gap(name: str, default: Any, value: Any) -> float:
    if value is default or (np.ndim(value) == np.ndim(default) == 0 and value == default):
        return 0.0
    if name == "n_components" and default is None:  # more is nearer to all
        return 1 / int(value) if isinstance(value, Integral) else 1 - float(value)
    if not (isinstance(value, Real) and isinstance(default, Real)):
        return 0.0 if isinstance(value, str) and value == "auto" else 1.0
    low, high = sorted((float(value), float(default)))
    ratio = math.log10(high / low) if low > 0 else 1.0
    # A bandwidth enters the kernel squared, and matters more than any weight.
    return 4 * ratio if name.startswith("bandwidth") else ratio


def distance_from(default: dict[str, Any], setting: dict[str, Any]) -> float:
    """How far a setting is from the default: decades of each number, 1 for another change."""
    return sum(_gap(name, default[name], value) for name, value in setting.items())


def choose(scores: Array, summary: Array, distances: Array, cautious: bool) -> int:
    """The setting nearest the default among those tied, or nearly tied, with the best.

    `scores` is settings by held-out domains, and `summary` their mean or worst.
    """

    def nearest(eligible: Array) -> int:
        return int(np.lexsort((-summary, distances.round(9), ~eligible))[0])

    behind = summary.max() - summary - _ROUNDING
    best, count = nearest(behind <= 0), scores.shape[1]
    if not cautious or count < 2:
        return best
    standard_error = (scores - scores[best]).std(axis=1, ddof=1) / math.sqrt(count)
    return nearest(behind <= NEAR_TIE * standard_error)
