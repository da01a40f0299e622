"""Calibrating a fitted classifier, without a change to any of its labels."""

from .._base import Array
from .._engine.temperature import inverse_temperature
from .._engine.weights import ClassWeight, weigh_classes
from .._model.record import softmax
from .._model.seen import HeldOut
from .holding_out import Trial


def temper(trial: Trial, scores: Array, class_weight: ClassWeight) -> tuple[float, HeldOut]:
    """The factor on these held-out scores, and the true classes' probabilities after it."""
    scored = weigh_classes(trial.data, class_weight).take(trial.rows[trial.known])
    factor = inverse_temperature(scores[trial.known], scored.labels, scored.masses)
    return factor, trial.record(trial.of_true_class(softmax(factor * scores)))
