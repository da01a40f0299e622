"""Calibration: making probabilities and blends fit the rows of held-out domains."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize_scalar, nnls

from .._base import Array
from .._base.checks import DomainWarning, warn
from .._base.threads import blas_threads
from .._engine.training import Training
from .._engine.weights import ClassWeight, weigh_classes
from .._model.heads import Blend, Chain, Temperature, log_mean
from .._model.model import Model
from .._model.record import Head, softmax
from .._model.seen import Seen
from .folds import FOLDS, Trial
from .landmarks import Grouping
from .novelty import observe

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


def tempered(head: Head, scores: Array, rows: Training) -> Temperature:
    """The head with the factor that suits its `scores` for these held-out rows."""
    known = np.isfinite(scores[np.arange(len(scores)), rows.labels])
    return Temperature(
        head, inverse_temperature(scores[known], rows.labels[known], rows.masses[known])
    )


def calibrated(
    model: Model,
    trial: Trial,
    answers: Array,
    grouping: Grouping | None,
    class_weight: ClassWeight,
    threads: int,
    *,
    keep_probabilities: bool = False,
) -> Model:
    """The model with all that held-out rows teach: a temperature, sets or intervals, and novelty.

    Every estimator ends its fit here. `answers` are `Trial.answers` of the folds' own models, and
    `grouping` is None for a precomputed kernel. With `keep_probabilities`, the temperature serves
    only the sets.
    """
    if trial.obstacle:
        warn(
            f"{trial.obstacle}, so calibration uses {FOLDS} folds of the rows. At a new domain, "
            "expect answers that look surer than they are, and false alarms of shift.",
            DomainWarning,
        )
    rows, head = weigh_classes(trial.data, class_weight).take(trial.rows), model.head
    assert head is not None
    with blas_threads(1):
        if rows.values is not None:
            held_out = trial.record(-np.abs(answers - rows.values))
        else:
            own = tempered(head, answers, rows)
            held_out = trial.record(
                softmax(own.adjusted(answers))[np.arange(len(answers)), rows.labels]
            )
            if keep_probabilities:
                held_out = replace(held_out, factor=own.factor)
            else:
                head = own
        seen = observe(grouping, held_out, threads) if grouping else Seen(held_out, None, None)
    return replace(model, head=head, seen=seen)


# Blends.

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
    """For a weighted mean of calibrated members. That is too unsure, and is calibrated again."""

    factors: Array  # (members,)
    weights: Array  # (members,)

    @staticmethod
    def fit(scores: Array, labels: Array, masses: Array) -> "Weighing":
        """`scores` is members by held-out rows by classes; -inf where a fold lacked the class."""
        known = np.isfinite(scores[0, np.arange(len(labels)), labels])
        scores, labels, masses, count = scores[:, known], labels[known], masses[known], len(scores)
        if not len(labels):
            return Weighing(np.ones(count), np.full(count, 1 / count))
        factors = np.array([inverse_temperature(member, labels, masses) for member in scores])
        errors = softmax(scores * factors[:, np.newaxis, np.newaxis])
        errors[:, np.arange(len(labels)), labels] -= 1
        errors *= np.sqrt(masses / masses.sum())[:, np.newaxis]
        weights = convex_weights(errors.reshape(count, -1), _SHRINKAGE, _LEAST_WEIGHT)
        return Weighing(factors, weights)

    def head(self, members: Mapping[int, Chain], leading: int) -> Blend:
        """The blend of the members with these numbers, which include all that have weight."""
        chains = tuple(
            Chain(own.steps, Temperature(own.head, float(self.factors[i])))
            for i, own in members.items()
        )
        return Blend(chains, self.weights[list(members)], list(members).index(leading))

    def blended(self, scores: Array) -> Array:
        """The blend's scores, from the members'."""
        return log_mean(scores * self.factors[:, np.newaxis, np.newaxis], self.weights)
