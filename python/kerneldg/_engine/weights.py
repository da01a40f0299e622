"""The weights that users give to rows and classes: checking, applying and passing them on."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from .._base import Array
from .._base.checks import check_number
from .._base.frames import refuse_dask
from .training import UNLABELLED, Training

# Weights on classes, as weights on their rows.


# A class that the mapping does not name weighs 1.
ClassWeight = Mapping[Any, float] | Literal["balanced"] | None


def class_masses(training: Training) -> dict[Any, float]:
    """The sum of the weights of each class's rows."""
    classes, codes = training.names.classes.tolist(), training.labels - UNLABELLED
    masses = np.bincount(codes, training.weights, len(classes) + 1)[1:]
    return dict(zip(classes, masses.tolist(), strict=True))


def lifted(training: Training) -> Training:
    """Weights that average under 1 are shares, not counts, and are rescaled to a mean of 1."""
    return training.with_mean_weight_one() if training.masses.mean() < 1 else training


def balancing(masses: Mapping[Any, float]) -> dict[Any, float]:
    """Weights that give every class the same mass, and keep the total."""
    mean = sum(masses.values()) / max(1, len(masses))
    return {label: mean / mass for label, mass in masses.items()}


def weigh_classes(training: Training, class_weight: ClassWeight) -> Training:
    """The same rows, with their weights multiplied by those of their classes."""
    if class_weight is None:
        return training
    if isinstance(class_weight, str):
        class_weight = balancing(class_masses(training))
    by_code = [class_weight.get(label, 1) for label in training.names.classes.tolist()]
    factors = np.array([*by_code, 1], np.float64)[training.labels]  # the last is for UNLABELLED
    return replace(training, weights=factors * training.masses)


# The weights that users give to rows and classes: checking them, and passing them on.


# Sums of squares of such weights' products stay far from overflow and underflow.
_WEIGHT_RANGE = (1e-100, 1e100)

ALL_ZERO = "Every sample_weight is zero on the source rows, so there is nothing to learn from."


def read_weights(sample_weight: Any, n_rows: int) -> Array | None:
    """Return a float64 copy with a weight for each row, or None for none."""
    if sample_weight is None:
        return None
    refuse_dask(sample_weight, "sample_weight")
    if np.ma.is_masked(sample_weight):  # asarray would uncover whatever lies under the mask
        raise ValueError("sample_weight has masked entries. Fill them in, with 0 to drop a row.")
    try:
        weights = np.array(np.asarray(sample_weight).astype(np.float64, casting="same_kind"))
    except TypeError:  # objects or text, which may still be numbers
        try:
            weights = np.array(np.asarray(sample_weight).tolist(), np.float64)
        except (TypeError, ValueError) as error:
            raise ValueError(f"sample_weight must hold real numbers: {error}") from None
    if weights.ndim == 0:
        weights = np.full(n_rows, weights)
    if weights.shape != (n_rows,):
        raise ValueError(
            f"sample_weight must have one entry for each of the {n_rows} rows; got shape "
            f"{weights.shape}."
        )
    low, high = _WEIGHT_RANGE
    if (bad := ~((weights >= 0) & (weights <= high))).any():
        raise ValueError(
            f"sample_weight must be finite and not negative, and at most {high:g}; row "
            f"{bad.argmax()} has {weights[bad.argmax()]}."
        )
    weights[weights < low] = 0
    return weights


def check_class_weight(class_weight: Any) -> ClassWeight:
    """Return the parameter as the engine takes it."""
    if class_weight is None:
        return None
    if isinstance(class_weight, str) and class_weight == "balanced":
        return "balanced"
    if not isinstance(class_weight, Mapping):
        raise ValueError(f"class_weight must be a dict, 'balanced' or None; got {class_weight!r}.")
    for label, weight in class_weight.items():
        check_number(f"class_weight[{label!r}]", weight, 0, _WEIGHT_RANGE[1], strict=True)
    return {label: float(weight) for label, weight in class_weight.items()}


def check_named_classes(class_weight: ClassWeight, classes: Array) -> None:
    """Refuse a name that is no class while some class has no weight, as it is likely misspelt.

    If every class has one, the others may be classes that these rows happen to lack.
    """
    if isinstance(class_weight, Mapping):
        present = set(classes.tolist())
        if (unknown := class_weight.keys() - present) and present - class_weight.keys():
            raise ValueError(
                f"class_weight names {sorted(unknown, key=str)}, but the classes are "
                f"{classes.tolist()[:20]}."
            )


def weight_keywords(weights: Array | None) -> dict[str, Array]:
    """Keywords for a call that may not know `sample_weight` unless there are weights."""
    return {} if weights is None else {"sample_weight": weights}


def weights_of(weights: Array | None, rows: Array) -> Array | None:
    return None if weights is None else weights[rows]
