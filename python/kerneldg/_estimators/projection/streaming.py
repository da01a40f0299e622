"""Fitting from data that never is in memory at once."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import clone

from ..._base import Array
from ..._base.checks import warn
from ..._engine.fit import Specification
from ..._engine.moments import FeatureMap, Stream
from ..._engine.training import Source, Total, Training
from ..._engine.weights import weigh_classes
from ..._holdout.landmarks import LandmarkFit
from ..fit_input import Reading
from ..validation import read_ids
from . import distributed


@dataclass(frozen=True, eq=False)
class _Joined:
    """The rows that an exact fit kept, and new ones."""

    earlier: Training
    new: Source

    @property
    def n_columns(self) -> int:
        return self.new.n_columns

    def total(self, work: Callable[[Training], Total]) -> Total:
        first: Any = work(self.earlier)
        total: Total = first + self.new.total(work)
        return total


def _check_values(features: FeatureMap, values: Array | None, *, first: bool) -> None:
    """The first chunk fixes the kernel on a continuous target, and must be typical of the rest."""
    if features.response is None or values is None:
        return
    if first and not np.ptp(values):
        raise ValueError(
            f"y is constant in the first chunk (n_samples={len(values)}), which sets the scale of "
            "a continuous target. Start with a chunk that is typical of the data."
        )
    covered = (features.response(values[:: 1 + len(values) // 1000])[:, :-1] ** 2).sum(axis=1)
    if np.mean(covered < 0.5) > 0.05:
        warn(
            "Many values of y lie far outside those of the first chunk, and the projection cannot "
            "learn from them. Start with a chunk that is typical of the data."
        )


def _source(spec: Specification, estimator: Any, X: Any, per_row: tuple[Any, ...]) -> Source | None:
    reading = Reading.of(spec)
    if not distributed.is_dask(X):
        given = reading.part(estimator, X, *per_row)
        return None if given is None else given.training
    named = dict(zip(("y", "groups", "sample_domain", "sample_weight"), per_row, strict=True))
    if named["groups"] is None and named["sample_domain"] is None:  # not on every worker
        read_ids(estimator, 1, None, None, needed=reading.needs_ids)
    named = named if reading.target else named | {"y": None}
    return distributed.Blocks(clone(estimator), replace(reading, needs_ids=False), X, named)


def extend(
    earlier: Stream | Training | None,
    spec: Specification,
    estimator: Any,
    X: Any,
    per_row: tuple[Any, ...],
    *,
    more_to_come: bool,
) -> tuple[LandmarkFit, Stream] | None:
    """Add validated rows or a Dask collection. None if the chunk has no row that counts.

    `per_row` holds y, groups, sample_domain and sample_weight.
    """
    if isinstance(earlier, Stream) and earlier.spec != spec.kernel:
        raise ValueError("The kernel's parameters have changed since the last fit. Call fit.")
    if (chunk := _source(spec, estimator, X, per_row)) is None:
        return None
    source = chunk
    if isinstance(earlier, Training):  # its weights include those of its classes already
        given = spec.class_weight if isinstance(spec.class_weight, dict) else {}
        undone = {label: 1 / weight for label, weight in given.items()}
        source = _Joined(weigh_classes(earlier, undone or None), chunk)
    landmarks = LandmarkFit(spec, source, more_to_come=more_to_come)
    stream = landmarks.stream(earlier if isinstance(earlier, Stream) else None)
    if isinstance(chunk, Training):
        _check_values(stream.features, chunk.values, first=earlier is None)
    return landmarks, stream
