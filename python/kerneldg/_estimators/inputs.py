"""Reading the arguments of `fit` and `predict`: rows, labels, domain ids and seeds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from .._base import Array, Rows, Target
from .._base.checks import (
    DomainWarning,
    as_ids,
    check_finite,
    check_number,
    encode,
    is_continuous,
    warn,
)
from .._base.frames import (
    are_positions,
    as_pandas,
    carried_names,
    column_names,
    missing_in,
    refuse_unreadable,
)
from .._base.mistakes import check_classes, codes_apart, refuse_coded_target, warn_if_row_ids
from .._base.rows import dense, members_of, require_different_rows
from .._base.text import listed
from .._engine.fit import Specification
from .._engine.training import UNLABELLED, Names, RowView, Training
from .._engine.weights import ALL_ZERO, ClassWeight, check_named_classes, read_weights
from .._model.seen import GROUP_ROWS

# Reading one argument of an estimator: its rows, labels, domain ids or seed.


def _not_numbers(X: Any, error: ValueError) -> ValueError:
    types = X.dtypes.items() if hasattr(X, "iloc") else ()
    names = [name for name, dtype in types if dtype.kind not in "fiub"]
    where = f" Look at the columns {names[:6]}." if names else ""
    return ValueError(f"X must hold numbers: {error}.{where} kerneldg.TableEncoder encodes text.")


def fitted_columns(estimator: Any) -> list[str] | None:
    """The names, as text, of the columns of the frame that the estimator was fitted on."""
    names = getattr(estimator, "feature_names_in_", getattr(estimator, "column_labels_", None))
    return None if names is None else list(names)


def known_columns(estimator: Any, X: Any) -> Sequence[str] | None:
    """The names of X's columns: those from the step before, or else those seen in `fit`."""
    return carried_names(X) or fitted_columns(estimator)


def _check_column_labels(estimator: Any, names: list[str] | None, *, reset: bool) -> None:
    """scikit-learn ignores names that are not text, such as wavelengths or years."""
    if names is None or hasattr(estimator, "feature_names_in_"):
        return
    if reset:
        estimator.column_labels_ = names
    elif (fitted := fitted_columns(estimator)) not in (None, names):
        problem = f"X has the columns {listed(names)}, but fit had {listed(fitted or ())}."
        if set(names) == set(fitted or ()):
            raise ValueError(f"{problem} Put them in the same order as they were in fit.")
        if not (are_positions(names) or are_positions(fitted or ())):
            raise ValueError(f"{problem} Give it the columns of fit, by resampling if need be.")


def read_rows(
    estimator: Any, X: Any, *, reset: bool = False, fitted: bool = True, allow_gaps: bool = False
) -> Rows:
    """Validate X without converting its type or layout. `reset` records its columns."""
    if fitted and not reset:
        check_is_fitted(estimator)
    X = as_pandas(X)
    names = column_names(X)
    try:
        X = validate_data(estimator, X, reset=reset, accept_sparse="csr", ensure_all_finite=False)
    except ValueError as error:
        if "could not convert" not in str(error):
            raise
        raise _not_numbers(X, error) from None
    _check_column_labels(estimator, names, reset=reset)
    if X.dtype.kind not in "fiub":
        try:
            X = X.astype(np.float64)
        except ValueError as error:
            raise _not_numbers(X, error) from None
    check_finite(X, allow_gaps=allow_gaps)
    return X


def how_to_pass_ids() -> str:
    if get_config()["enable_metadata_routing"]:  # under which a step's name in front is refused
        return (
            "Call fit(X, y, groups=ids), on a Pipeline or a search too (cross_validate takes it as "
            "params={'groups': ids}). OptunaSearchCV takes groups only with metadata routing off."
        )
    return (
        "Call fit(X, y, groups=ids). In a search, groups goes only to the splitter. So "
        "also give the search's fit sample_domain=ids (cross_validate takes it as "
        "params={'sample_domain': ids}), with the step's name and '__' in front in a Pipeline."
    )


def read_ids(
    estimator: Any, n_rows: int, groups: Any, sample_domain: Any, *, needed: bool = True
) -> tuple[Array, Array | None]:
    """Return each row's domain id, and a mask of the unlabelled target rows if there are any."""
    if sample_domain is not None:
        ids = as_ids(sample_domain, "sample_domain", n_rows)
        if ids.dtype == object and all(isinstance(value, Real) for value in ids):
            ids = np.array(ids.tolist())  # numbers that pandas kept as objects
        if ids.dtype.kind not in "if" or not (is_target := ids < 0).any():
            return ids, None
        return ids, is_target
    if groups is not None:
        return as_ids(groups, "groups", n_rows), None
    if needed:
        warn(
            f"{type(estimator).__name__} got no domain ids, so it treats all rows as one domain. "
            + how_to_pass_ids(),
            DomainWarning,
        )
    return np.zeros(n_rows, np.int8), None


def read_seed(random_state: Any) -> int:
    """Return an integer as it is, or draw one from a RandomState or, for None, from numpy's."""
    if not isinstance(random_state, np.random.RandomState):
        check_number("random_state", random_state, integer=True, also=[None])
    if isinstance(random_state, Integral):
        return int(random_state)
    return int(check_random_state(random_state).randint(2**31))


def read_y(estimator: Any, y: Any, n_rows: int) -> Array:
    """Return y as a 1-d array, its values not yet looked at."""
    if y is None:
        raise ValueError(
            f"{type(estimator).__name__} requires y to be passed, but the target y is None."
        )
    refuse_unreadable(y, "y")
    if np.asarray(y).ndim == 2:
        y = column_or_1d(y, warn=True)
    return as_ids(y, "y", n_rows)


def encode_classes(y: Array) -> tuple[Array, Array]:
    """Return the classes and each row's code, refusing a y that cannot be classified."""
    classes, labels = encode(y, "y")
    if classes.dtype == object and not isinstance(classes[0], str):
        classes = np.array(classes.tolist())  # numbers that pandas kept as objects
    unknown = classes.dtype.kind != "f" and type_of_target(classes[:1]) == "unknown"
    if unknown or is_continuous(classes):
        kind = "unknown" if unknown else "continuous"
        raise ValueError(
            f"Unknown label type: {kind}. y must hold class labels. For a continuous y, use "
            "AutoRegressor or DICA(target='continuous')."
        )
    return classes, labels


def require_two_classes(classes: Array) -> None:
    if len(classes) < 2:
        raise ValueError(
            f"y has {len(classes)} class, {classes.tolist()}; at least two are needed."
        )


def warn_if_confounded(labels: Array, domains: Array) -> None:
    """Warn when there are several domains, yet no class occurs in two of them."""
    some_domain = np.zeros(labels.max() + 2, domains.dtype)
    some_domain[labels] = domains
    labelled = labels != UNLABELLED
    if len(set(some_domain[:-1])) > 1 and (some_domain[labels] == domains)[labelled].all():
        warn(
            "Every class occurs in one domain only, so class and domain are confounded: the "
            "model cannot tell a difference between classes from one between domains.",
            DomainWarning,
        )


def continuous_values(y: Array) -> Array:
    try:
        values = y.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"A continuous y must hold numbers: {error}") from None
    if not np.isfinite(values).all():
        raise ValueError("y contains NaN or infinity. Drop those rows or fill them in.")
    return values


# The arguments of `fit`, from what the user gave to the training rows that the engine takes.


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


def _missing_shares(missing: Array, domains: Array) -> Array:
    """Of each column: among all rows, and in the domain that has most, if that is large enough."""
    overall, parts = missing.mean(axis=0), members_of(domains) if missing.any() else []
    by_domain = (missing[own].mean(axis=0) for own in parts if len(own) >= GROUP_ROWS)
    return np.array([overall, reduce(np.maximum, by_domain, overall)])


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
    makes_dense: bool = False  # whether the rows come back as a float64 array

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
        missing, X = missing_in(X), read_rows(estimator, X, reset=True)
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
            labels = given.training.labels
            check_classes(list(given.classes), np.bincount(labels[labels != UNLABELLED]))
        elif given.training.values is not None:
            refuse_coded_target(codes_apart(given.training.values))
        require_different_rows(given.training.X)
        if self.checks_ids:
            if self.target == "classes":
                warn_if_confounded(given.training.labels, given.training.domains)
            warn_if_row_ids(given.training.domains)
        if missing is None:
            return given
        shares = _missing_shares(
            missing if given.kept is None else missing[given.kept], given.training.domains
        )
        names = replace(given.training.names, missing=shares)
        return replace(given, training=replace(given.training, names=names))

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
        without_ids = groups is None and sample_domain is None
        X = dense(X) if self.makes_dense else X
        training = Training(X, labels, domains, values, Names(classes, names, without_ids), weights)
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
