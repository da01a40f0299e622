"""Calibration: making probabilities and blends fit the rows of held-out domains."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize_scalar, nnls

from .._base import Array
from .._engine.weights import ClassWeight, weigh_classes
from .._model.heads import Blend, Chain, Temperature, log_mean
from .._model.record import softmax
from .._model.seen import HeldOut
from .folds import Trial

# The one factor on a classifier's scores that makes its probabilities fit held-out rows.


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


# Calibrating a fitted classifier, without a change to any of its labels.


def temper(trial: Trial, scores: Array, class_weight: ClassWeight) -> tuple[float, HeldOut]:
    """The factor on these held-out scores, and the true classes' probabilities after it."""
    scored = weigh_classes(trial.data, class_weight).take(trial.rows[trial.known])
    factor = inverse_temperature(scores[trial.known], scored.labels, scored.masses)
    return factor, trial.record(trial.of_true_class(softmax(factor * scores)))


# Calibrating and weighing classifiers by their scores on held-out rows.


# Draws the weights toward equal, as a share of the best member's squared error. On 15 real sets,
# anything from 0.02 to 1 was as accurate, and more than this raised the log loss.
_SHRINKAGE = 0.2
# A member with less than this share of the largest weight is not worth its time.
_LEAST_WEIGHT = 0.1


def convex_weights(errors: Array, shrinkage: float, least: float) -> Array:
    """Shares of the rows of `errors`, from 0 and summing to 1, whose mix has the least square."""
    products = errors @ errors.T
    products /= max(products.diagonal().min(), 1e-9 * products.diagonal().max(), 1e-300)
    ridge = shrinkage + 1e-12 * np.maximum(products.diagonal(), 1)
    # The loss is homogeneous, so a soft constraint on the sum changes only the weights' scale.
    system = np.vstack([np.linalg.cholesky(products + np.diag(ridge)).T, np.ones(len(errors))])
    weights = nnls(system, np.eye(len(system))[-1], maxiter=100 * len(errors))[0]
    weights[weights < least * weights.max()] = 0
    return np.asarray(weights / weights.sum())


@dataclass(frozen=True, eq=False)
class Weighing:
    """For a weighted mean of calibrated members, calibrated again: a mean is too unsure."""

    factors: Array  # (members,)
    weights: Array  # (members,)
    factor: float

    @staticmethod
    def fit(scores: Array, labels: Array, masses: Array) -> "Weighing":
        """`scores` is members by held-out rows by classes; -inf where a fold lacked the class."""
        known = np.isfinite(scores[0, np.arange(len(labels)), labels])
        scores, labels, masses, count = scores[:, known], labels[known], masses[known], len(scores)
        if not len(labels):
            return Weighing(np.ones(count), np.full(count, 1 / count), 1.0)
        factors = np.array([inverse_temperature(member, labels, masses) for member in scores])
        tempered = scores * factors[:, np.newaxis, np.newaxis]
        errors = softmax(tempered)
        errors[:, np.arange(len(labels)), labels] -= 1
        errors *= np.sqrt(masses / masses.sum())[:, np.newaxis]
        weights = convex_weights(errors.reshape(count, -1), _SHRINKAGE, _LEAST_WEIGHT)
        factor = inverse_temperature(log_mean(tempered, weights), labels, masses)
        return Weighing(factors, weights, factor)

    def head(self, members: Mapping[int, Chain], leading: int) -> Temperature:
        """The blend of the members with these numbers, which include all that have weight."""
        chains = tuple(
            Chain(own.steps, Temperature(own.head, float(self.factors[i])))
            for i, own in members.items()
        )
        blend = Blend(chains, self.weights[list(members)], list(members).index(leading))
        return Temperature(blend, self.factor)

    def probabilities(self, scores: Array) -> Array:
        """What the blend gives for such scores."""
        mean = log_mean(scores * self.factors[:, np.newaxis, np.newaxis], self.weights)
        return softmax(self.factor * mean)
