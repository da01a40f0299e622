"""The arguments of `fit`, from what the user gave to the training rows that the engine takes."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._base import Array, Rows, Target
from .._base.checks import DomainWarning, encode, warn
from .._base.mistakes import warn_if_row_ids, warn_of_labels
from .._base.rows import require_different_rows
from .._engine.fit import Specification
from .._engine.training import UNLABELLED, Names, RowView, Training
from .._engine.weights import ALL_ZERO, ClassWeight, check_named_classes, read_weights
from .validation import (
    continuous_values,
    encode_classes,
    read_ids,
    read_rows,
    read_y,
    require_two_classes,
    warn_if_confounded,
)

NO_SOURCE_ROWS = (
    "Every sample_domain is negative, which marks unlabelled target rows. Give the source rows ids "
    "from 0, or pass these ids as groups."
)


@dataclass(frozen=True, eq=False)
class FitInput:
    """The arguments of `fit`, validated and encoded."""

    training: Training
    kept: Array | None  # which of the given rows are in `training`, if not all
    n_given: int

    @property
    def classes(self) -> Array:
        return self.training.names.classes

    @property
    def domains(self) -> Array:
        return self.training.names.domains


def _warn_if_labelled(estimator: Any, y: Array) -> None:
    """Target rows have one placeholder for a label. With several, the ids may be a mistake."""
    if len(set(map(str, y))) > 1:
        warn(
            f"{type(estimator).__name__} leaves out the {len(y):,} rows whose sample_domain is "
            "negative, which marks unlabelled target rows. If they are meant for training, number "
            "the domains from 0.",
            DomainWarning,
        )


@dataclass(frozen=True)
class Reading:
    """How an estimator reads the arguments of `fit`.

    The labels of target rows are never read, and the rows are dropped unless `uses_unlabelled`.
    Rows of no weight are dropped too.
    """

    target: Target = "classes"
    pairwise: bool = False
    uses_unlabelled: bool = False
    needs_ids: bool = True
    lazy: bool = False  # whether the rows may come back as a RowView
    class_weight: ClassWeight = None
    checks_ids: bool = True  # whether to warn of ids that would mislead a fit

    @staticmethod
    def of(spec: Specification) -> "Reading":
        method = spec.method
        return Reading(
            spec.target,
            spec.pairwise,
            method.uses_unlabelled,
            method.uses_ids,
            lazy=True,
            class_weight=spec.class_weight,
        )

    def whole(
        self,
        estimator: Any,
        X: Any,
        y: Any,
        groups: Any,
        sample_domain: Any,
        sample_weight: Any = None,
    ) -> FitInput:
        """Validate all of the training data, and record its columns on the estimator."""
        X = read_rows(estimator, X, reset=True)
        if self.pairwise and X.shape[0] != X.shape[1]:
            raise ValueError(f"With kernel='precomputed', X must be square; got shape {X.shape}.")
        weights = read_weights(sample_weight, X.shape[0])
        if weights is not None and not weights.any():
            raise ValueError(ALL_ZERO)
        given = self.part(estimator, X, y, groups, sample_domain, weights)
        if given is None or (self.target == "classes" and not len(given.classes)):
            weightless = weights is not None and not weights.all()
            raise ValueError(ALL_ZERO if weightless else NO_SOURCE_ROWS)
        if self.target == "classes":
            require_two_classes(given.classes)
            check_named_classes(self.class_weight, given.classes)
            warn_of_labels(list(given.classes), given.n_given)
        require_different_rows(given.training.X)
        if self.checks_ids:
            if self.target == "classes":
                warn_if_confounded(given.training.labels, given.training.domains)
            warn_if_row_ids(given.training.domains)
        return given

    def part(
        self,
        estimator: Any,
        X: Rows,
        y: Any,
        groups: Any,
        sample_domain: Any,
        sample_weight: Any = None,
    ) -> FitInput | None:
        """Encode a chunk with validated rows, which may hold one class or no row to keep."""
        n = X.shape[0]
        if self.target is not None:
            y = read_y(estimator, y, n)
        ids, is_target = read_ids(estimator, n, groups, sample_domain, needed=self.needs_ids)
        weights = read_weights(sample_weight, n)

        keep = np.ones(n, bool) if weights is None else weights > 0
        if is_target is not None and not self.uses_unlabelled:
            keep &= ~is_target
            if self.target is not None and keep.any():
                _warn_if_labelled(estimator, y[is_target])
        if not keep.any():
            return None
        kept = None if keep.all() else np.flatnonzero(keep)
        if kept is not None:
            X = RowView(X, kept)
            X = X[:][:, kept] if self.pairwise else X if self.lazy else X[:]
            y = y[kept] if self.target else None
            ids = ids[kept]
            is_target, weights = (a if a is None else a[kept] for a in (is_target, weights))

        classes, labels, values = self._answers(y, len(ids), is_target)
        names, domains = encode(ids, "groups" if sample_domain is None else "sample_domain")
        if weights is not None and (weights == 1).all():
            weights = None
        training = Training(X, labels, domains, values, Names(classes, names), weights)
        return FitInput(training, kept, n)

    def _answers(
        self, y: Any, n: int, is_target: Array | None
    ) -> tuple[Array, Array, Array | None]:
        """The classes, each row's code, and a continuous target's values."""
        source = slice(None) if is_target is None else np.flatnonzero(~is_target)
        classes, values = np.empty(0), None
        count = n if isinstance(source, slice) else len(source)
        labels = np.broadcast_to(np.int64(0 if self.target else UNLABELLED), count)
        if self.target == "classes" and count:
            classes, labels = encode_classes(y[source])
        elif self.target == "continuous":
            values = continuous_values(y[source])
        if count < n:
            labels, known = np.full(n, UNLABELLED), labels
            labels[source] = known
        return classes, labels, values
