"""What a model holds of its training data, and the refusal to write that unasked.

Each finding is a phrase that can follow "it holds". docs/serving.md is the page for users.
"""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.preprocessing import StandardScaler

from .._base import Array
from .._base.messages import Message
from .._base.rows import dense, is_sparse
from .._engine.training import Training
from .._estimators.base import model_of, parts_of, steps_of
from .._estimators.baselines import PooledSVMClassifier
from .._estimators.distribution_svm import MarginalTransferClassifier
from .._estimators.exemplar_svm import LowRankExemplarSVM
from .._estimators.multiple_kernel import MultipleKernelClassifier
from .._estimators.preprocessing.table_encoder import TableEncoder
from .._model.heads import ExemplarHead, NearestHead
from .._model.record import Record
from .._model.seen import GROUP_ROWS, ColumnSummaries, HeldOut, Neighbors, Seen
from .._model.steps import Expansion, Quantiles, SparseQuantiles
from .._model.svm import DistributionKernel, Machines

_KNOTS = "single rows' values, as quantiles"
# A record of these kinds holds rows, unless its `free_of_rows` is true. Some have no such field.
_HOLDS: dict[type, str] = {
    Expansion: "training rows, as the points of its kernel",
    NearestHead: "each training row's features and label, for its 1-NN head",
    Machines: "training rows with their labels, as support vectors",
    DistributionKernel: "training rows with their domains",
    ExemplarHead: "a classifier for each training row, with its label",
    Neighbors: "training rows, to measure novelty by",
    HeldOut: "a score for each held-out training row",
    ColumnSummaries: "each column's lowest and highest value",
    Quantiles: _KNOTS,
    SparseQuantiles: _KNOTS,
}
_PRECOMPUTED = "a weight for each training row of its precomputed kernel"
_TOO_FEW = f"a summary of fewer than {GROUP_ROWS} training rows, which can give them away"
_GIVEN = "landmarks that were given as a parameter, and may be training rows"
_OLD_ENCODER = "columns' medians and the names of categories, which may be single people's"
_SVMS = (PooledSVMClassifier, MarginalTransferClassifier, MultipleKernelClassifier)


def _in_records(roots: Iterable[Record]) -> Iterator[str]:
    for part in (part for root in roots for part in root.walk()):
        if isinstance(part, Expansion) and part.kernel.name == "precomputed":
            yield _PRECOMPUTED
        elif not getattr(part, "free_of_rows", type(part) not in _HOLDS):
            yield _HOLDS.get(type(part), "values of single training rows")


def _too_few(parts: list[Any]) -> bool:
    """Whether a step that has counted its training rows had too few."""
    counts, weighted = list[float](), list[float]()
    for part in parts:
        model = model_of(part)
        if hasattr(part, "cell_counts_") and part.cell_counts_.size:
            counts.append(part.cell_counts_.sum())
        elif model and model.seen and model.seen.columns:
            counts.append(model.seen.columns.n_rows)
        elif hasattr(part, "n_samples_seen_"):  # StandardScaler's is the sum of the weights
            own = weighted if type(part) is StandardScaler else counts
            own.append(np.max(part.n_samples_seen_))
    return bool(min(counts or weighted or [np.inf]) < GROUP_ROWS)


def _given_landmarks(value: Any, *, named: bool = False) -> Iterator[Array]:
    """Each matrix under the name n_landmarks, however deep in estimators and grids."""
    if isinstance(value, BaseEstimator):
        value = vars(value)
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _given_landmarks(item, named=str(key).endswith("n_landmarks"))
    elif named and (is_sparse(value) or len(getattr(value, "shape", ())) == 2):
        yield dense(value) if is_sparse(value) else np.asarray(value)
    elif isinstance(value, list | tuple) or (named and getattr(value, "ndim", 0) == 1):
        if named and len(value) and all(_is_row(item) for item in value):
            yield np.array(list(value))
        else:
            for item in value:
                yield from _given_landmarks(item, named=named)


def _is_row(value: Any) -> bool:
    listed = isinstance(value, list | tuple) or getattr(value, "ndim", 0) == 1
    return listed and all(map(np.isscalar, value))


def _has_unchecked_landmarks(estimator: Any, parts: list[Any]) -> bool:
    """A fit checks the landmarks that it uses, but not those that a search passed over."""

    def rows_of(matrices: Iterable[Array]) -> set[bytes]:
        return {row.tobytes() for X in matrices for row in X.astype(np.float32) + 0}

    given = rows_of(_given_landmarks(estimator))
    used = (getattr(part, "landmarks_", None) for part in parts)
    return bool(given and given - rows_of(X for X in used if X is not None))


def rows_held(estimator: Any, *, answers_only: bool = False) -> list[str]:
    """What a fitted estimator holds of single rows, and cannot be saved without.

    `answers_only` passes over its parameters and what it keeps to judge new rows, as ONNX does.
    """
    parts = list(parts_of(estimator))
    models = [model for model in map(model_of, parts) if model is not None]
    roots: list[Record] = [*models]
    if answers_only:
        roots = [
            root
            for model in models
            for root in (*model.steps, model.head, model.correction)
            if root
        ]
    found = [_TOO_FEW] * _too_few(parts) + list(_in_records(roots))
    # Encoders have counted their rows for as long as they have withheld such values.
    if any(isinstance(p, TableEncoder) and not hasattr(p, "n_samples_seen_") for p in parts):
        found.append(_OLD_ENCODER)
    if not (answers_only or found) and _has_unchecked_landmarks(estimator, parts):
        found.append(_GIVEN)
    return list(dict.fromkeys(found))


def rows_seen(seen: Seen) -> list[str]:
    """The same of the records that sets, intervals and novelty are computed from."""
    roots = (seen.held_out, *(seen.by_class or ()), seen.neighbors)
    return list(dict.fromkeys(_in_records(root for root in roots if root)))


def rows_foreseen(estimator: Any, n_rows: int = GROUP_ROWS) -> list[str]:
    """The same before the fit, as far as the parameters and the number of rows tell."""
    given = estimator.get_params()
    exact = given.get("n_landmarks", "auto") is None or given.get("formulation") == "paper"
    findings = {
        _TOO_FEW: n_rows < GROUP_ROWS,
        "every training row, as an exact fit does": exact,
        _PRECOMPUTED: given.get("kernel") == "precomputed",
        _HOLDS[NearestHead]: given.get("head") == "1nn",
        _HOLDS[Machines]: isinstance(estimator, _SVMS),
        _HOLDS[ExemplarHead]: isinstance(estimator, LowRankExemplarSVM),
    }
    return [finding for finding, holds in findings.items() if holds]


def extras_held(estimator: Any) -> list[str]:
    """What a loaded estimator holds that is written only on request, and that no answer needs."""
    found = []
    for part in (*steps_of(estimator), *parts_of(estimator)):
        if isinstance(state := getattr(part, "fit_state_", None), Training):
            found.append("every training row with its label and domain, for partial_fit")
        elif state is not None:
            found.append("the sums of each class in each domain, however small, for partial_fit")
            if state.sample is not None:
                found.append("training rows with their labels and domains, for partial_fit")
        if hasattr(part, "domains_"):
            found.append("the domains' names")
        if hasattr(part, "means_"):
            found.append("each domain's mean")
    return list(dict.fromkeys(found))


def refuse_rows(findings: list[str]) -> None:
    if not findings:
        return
    remedy = "Fit a model that is made of averages of rows, as the default method and settings give"
    if _TOO_FEW in findings:
        remedy = f"Fit to at least {GROUP_ROWS} rows, so that the model is made of averages"
    raise ValueError(
        Message(
            f"The file would give away training rows: it would hold {'; and '.join(findings)}. "
            f"{remedy}.",
            python="Or pass keep_training_data=True, and guard the file as you do the data.",
            command="Or pass --keep-training-data, and guard the file as you do the data.",
        )
    )
