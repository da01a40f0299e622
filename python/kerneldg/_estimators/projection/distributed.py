"""Dask arrays and dataframes. Rows stay on their workers; landmarks and moments travel."""

import copy
import operator
import sys
import warnings
from collections.abc import Callable
from contextlib import nullcontext, redirect_stdout
from functools import partial, reduce
from typing import Any

import numpy as np

from ..._base.checks import ShiftWarning, as_rows
from ..._base.system import require
from ..._engine.training import Total, Training
from ..fit_input import Reading
from .dask_blocks import is_dask, is_frame, is_shuffled, paired_blocks, whole_rows

__all__ = ["Blocks", "answers_with", "example_of", "is_dask", "lazily"]

# Partial results are added this many at a time.
_FAN_IN = 8


def example_of(X: Any) -> Any:
    """One row of zeros with the columns of X, for scikit-learn to record or check."""
    zeros = np.zeros((1, whole_rows(X).shape[1]))
    return require("pandas", "dask").DataFrame(zeros, columns=X.columns) if is_frame(X) else zeros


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
        raise ValueError(
            "There is nothing to learn from: X has no rows, or every sample_weight is zero, or "
            "every sample_domain is negative, which marks unlabelled target rows."
        )
    return total


def _on_block(context: tuple[Any, ...], block: dict[str, Any]) -> Any:
    estimator, reading, names, work = context
    if not block["X"].shape[0]:
        return None
    try:
        given = reading.part(
            estimator, as_rows(block["X"]), **{name: block.get(name) for name in names}
        )
    except ValueError as error:
        error.add_note("This is about one Dask block, whose rows are counted from its own start.")
        raise
    return None if given is None else work(given.training)


class Blocks:
    """A Dask collection as a `Source`. The keys of `per_row` are arguments of `Reading.part`."""

    def __init__(self, estimator: Any, reading: Reading, X: Any, per_row: dict[str, Any]) -> None:
        self._blocks, self.n_columns = paired_blocks(X, per_row), int(X.shape[1])
        self._context, self._progress = (estimator, reading, tuple(per_row)), estimator.progress

    def total(self, work: Callable[[Training], Total]) -> Total:
        task, once = require("dask", "dask").delayed(_on_block), _opaque((*self._context, work))
        total: Total = _tree_sum([task(once, block) for block in self._blocks], self._progress)
        return total


def _opaque(value: Any) -> Any:
    """One node of the graph that all tasks share."""
    return require("dask", "dask").delayed(value, traverse=False)


def _apply(block: Any, model: Any, method: str, empty: Any, arguments: tuple[Any, ...]) -> Any:
    values = (
        np.asarray(getattr(model, method)(block, *arguments))
        if block.shape[0]
        else np.asarray(empty)
    )
    if isinstance(empty, np.ndarray):
        return values
    names = {"columns": empty.columns} if empty.ndim == 2 else {"dtype": empty.dtype}
    return type(empty)(values, index=block.index, **names)


def _for_workers(model: Any) -> Any:
    if model.target_centering == "batch":
        raise ValueError("target_centering='batch' needs each domain in memory, not in Dask.")
    model = copy.copy(model)
    model.fit_state_, model.n_jobs = None, model.n_jobs or 1
    return model


def _answered(model: Any, block: dict[str, Any]) -> list[dict[str, Any]]:
    if not block["X"].shape[0]:
        return []
    return [block | {"X": model.predict(block["X"])}]


def answers_with(model: Any, X: Any, per_row: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """The predictions and the per-row arguments in memory, in one order."""
    given = [values for values in (X, *per_row.values()) if values is not None]
    if not all(map(is_frame, given)) and not any(map(is_shuffled, given)):
        return model.predict(X).compute(), per_row
    dask, once = require("dask", "dask"), _opaque(_for_workers(model))
    tasks = [dask.delayed(_answered)(once, block) for block in paired_blocks(X, per_row)]
    blocks = _tree_sum(tasks, progress=False)
    whole = {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}
    return whole.pop("X"), per_row | whole


def lazily(model: Any, method: str, X: Any, *arguments: Any) -> Any:
    """``model.method(X, *arguments)`` as a Dask collection of X's kind."""
    X, model = whole_rows(X), _for_workers(model)
    with warnings.catch_warnings(action="ignore", category=ShiftWarning):
        empty = np.asarray(getattr(model, method)(example_of(X), *arguments))[:0]
    if not is_frame(X):
        shape = {"drop_axis": 1} if empty.ndim == 1 else {"chunks": (X.chunks[0], empty.shape[1:])}
        task = partial(_apply, method=method, empty=empty, arguments=arguments)
        return X.map_blocks(task, _opaque(model), meta=empty, **shape)
    pandas = require("pandas", "dask")
    index = require("dask.dataframe.dispatch", "dask").make_meta(X).index
    if empty.ndim == 1:
        meta = pandas.Series(empty, index=index, dtype=str if empty.dtype.kind in "OU" else None)
    else:
        names = model.get_feature_names_out() if method == "transform" else model.classes_
        meta = pandas.DataFrame(empty, index=index, columns=names)
    task = partial(_apply, model=model, method=method, empty=meta, arguments=arguments)
    return X.map_partitions(task, meta=meta)
