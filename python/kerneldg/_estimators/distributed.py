"""Dask arrays and dataframes. Rows stay on their workers; landmarks and moments travel."""

import copy
import operator
import sys
from collections.abc import Callable
from contextlib import nullcontext, redirect_stdout
from functools import partial, reduce
from typing import Any

import numpy as np

from .._checks import as_ids, as_rows
from .._engine.landmarks import Candidates
from .._engine.moments import FeatureMap, Moments
from .._engine.plan import LandmarkPlan
from .._engine.training import Training
from .._optional import require
from .validation import NO_SOURCE_ROWS, Reading

# Partial results are added this many at a time.
_FAN_IN = 8


def is_dask(X: Any) -> bool:
    """X cannot be a Dask collection unless Dask is loaded."""
    return "dask" in sys.modules and hasattr(X, "__dask_graph__")


def _is_frame(X: Any) -> bool:
    return hasattr(X, "map_partitions")


def _whole_rows(X: Any) -> Any:
    if X.ndim != 2:
        raise ValueError(f"X must be 2-d; got {X.ndim} dimensions.")
    return X if _is_frame(X) or X.numblocks[1] == 1 else X.rechunk({1: -1})


def example_of(X: Any) -> Any:
    """One row of zeros with the columns of X, for scikit-learn to record or check."""
    zeros = np.zeros((1, _whole_rows(X).shape[1]))
    return require("pandas", "dask").DataFrame(zeros, columns=X.columns) if _is_frame(X) else zeros


def _blocks_like(X: Any, values: Any, name: str) -> list[Any]:
    """A per-row argument, cut as the rows of X are."""
    count = X.npartitions
    if values is None:
        return [None] * count
    if not _is_frame(X) and not _is_frame(values) and not np.isnan(X.shape[0]):
        array = require("dask.array", "dask")
        values = (
            values
            if is_dask(values)
            else array.from_array(as_ids(values, name, X.shape[0]), chunks=-1)
        )
        if not np.isnan(values.shape[0]):
            if values.shape[0] != X.shape[0]:
                raise ValueError(
                    f"{name} has {values.shape[0]} entries, but there are {X.shape[0]} rows."
                )
            values = values.rechunk({0: X.chunks[0]})
    if not is_dask(values) or values.npartitions != count:
        raise ValueError(f"{name} must be a Dask collection with the same {count} partitions as X.")
    return _delayed_blocks(values)


def _delayed_blocks(collection: Any) -> list[Any]:
    if _is_frame(collection):  # Optimising would fuse the partitions of X and y differently.
        return list(collection.to_delayed(optimize_graph=False))
    return list(collection.to_delayed().ravel())


def _total(*parts: Any) -> Any:
    present = [part for part in parts if part is not None]
    return reduce(operator.add, present) if present else None


def _tree_sum(parts: list[Any], progress: bool) -> Any:
    dask = require("dask", "dask")
    while len(parts) > 1:
        parts = [
            dask.delayed(_total)(*parts[i : i + _FAN_IN]) for i in range(0, len(parts), _FAN_IN)
        ]
    on_cluster = progress and dask.config.get("scheduler", None) == "dask.distributed"
    if on_cluster:
        parts = [parts[0].persist()]
        with redirect_stdout(sys.stderr):
            require("distributed", "dask").progress(parts[0])
    local_bar = progress and not on_cluster
    with (
        require("dask.diagnostics", "dask").ProgressBar(out=sys.stderr)
        if local_bar
        else nullcontext()
    ):
        total = parts[0].compute()
    if total is None:
        raise ValueError(f"X has no rows to learn from, or: {NO_SOURCE_ROWS}")
    return total


def _on_block(work: Callable[..., Any], context: tuple[Any, ...], X: Any, *rest: Any) -> Any:
    estimator, reading, argument = context
    given = reading.part(estimator, as_rows(X), *rest) if X.shape[0] else None
    return None if given is None else work(argument, given.training)


def _moments(threads: int, features: FeatureMap, training: Training) -> Moments:
    return Moments.of(features, training, threads, lambda _: None)


def gather_moments(
    plan: LandmarkPlan,
    features: FeatureMap | None,
    estimator: Any,
    reading: Reading,
    X: Any,
    per_row: dict[str, Any],
) -> tuple[FeatureMap, Moments]:
    """One pass for the landmarks, unless they are known, and one for the moments."""
    dask, X = require("dask", "dask"), _whole_rows(X)
    columns = [_blocks_like(X, values, name) for name, values in per_row.items()]
    blocks = list(zip(_delayed_blocks(X), *columns, strict=True))

    def over_blocks(work: Callable[..., Any], argument: Any) -> Any:
        task, once = dask.delayed(partial(_on_block, work)), _opaque((estimator, reading, argument))
        return _tree_sum([task(once, *block) for block in blocks], estimator.progress)

    if features is None:
        candidates: Candidates | None = None
        if plan.needs_candidates(reading.target == "continuous"):
            candidates = over_blocks(LandmarkPlan.candidates, plan)
        features = plan.feature_map(candidates)
    # Dask already runs a task on each core.
    return features, over_blocks(partial(_moments, plan.threads or 1), features)


def _opaque(value: Any) -> Any:
    """One node of the graph that all tasks share."""
    return require("dask", "dask").delayed(value, traverse=False)


def _apply(block: Any, model: Any, method: str, empty: Any) -> Any:
    values = np.asarray(getattr(model, method)(block)) if len(block) else np.asarray(empty)
    if isinstance(empty, np.ndarray):
        return values
    names = {"columns": empty.columns} if empty.ndim == 2 else {"dtype": empty.dtype}
    return type(empty)(values, index=block.index, **names)


def lazily(model: Any, method: str, X: Any) -> Any:
    """``model.method(X)`` as a Dask collection of X's kind."""
    if model.target_centering == "batch":
        raise ValueError("target_centering='batch' needs each domain in memory, not in Dask.")
    empty = np.asarray(getattr(model, method)(example_of(X)))[:0]
    X, model = _whole_rows(X), copy.copy(model)
    model._stream_, model.n_jobs = None, model.n_jobs or 1
    if not _is_frame(X):
        shape = {"drop_axis": 1} if empty.ndim == 1 else {"chunks": (X.chunks[0], empty.shape[1:])}
        task = partial(_apply, method=method, empty=empty)
        return X.map_blocks(task, _opaque(model), meta=empty, **shape)
    pandas = require("pandas", "dask")
    index = X._meta.index
    if empty.ndim == 1:
        meta = pandas.Series(empty, index=index, dtype=str if empty.dtype.kind in "OU" else None)
    else:
        names = model.get_feature_names_out() if method == "transform" else model.classes_
        meta = pandas.DataFrame(empty, index=index, columns=names)
    return X.map_partitions(partial(_apply, model=model, method=method, empty=meta), meta=meta)
