"""Dask arrays and dataframes. Rows stay on their workers; samples and moments travel."""

import copy
import operator
import sys
import warnings
from collections.abc import Callable
from contextlib import nullcontext, redirect_stdout
from functools import partial, reduce
from typing import Any

import numpy as np

from .._base.checks import ShiftWarning, as_ids, as_rows
from .._base.rows import is_sparse
from .._base.system import require
from .._engine.training import Total, Training
from .inputs import Reading

# Cutting Dask collections into blocks in which every row is with its own label and ids.
#
# Dask's shuffles deliver a partition's rows in the order in which they happen to arrive. Columns of
# one table therefore agree by position only if they come from one run of the shuffle.


# The tasks that mark one run of a shuffle, through the disk or between workers.
_SHUFFLE_TASKS = ("zpartd-", "shuffle-barrier-")
# The same among a dataframe's expressions, and that of a persisted dataframe.
_SHUFFLES = ("DiskShuffle", "P2PShuffle", "HashJoinP2P")
_PERSISTED = "FromGraph"
# The tasks that read files or cut up data in memory, with any that were fused to them.
_READING_TASKS = ("read", "from")

_REMEDY = (
    "Keep them in one dataframe, shuffle, filter or persist that, and select the columns last: "
    "table = table.persist(); fit(table[columns], table['label'], groups=table['site'])."
)


def is_dask(X: Any) -> bool:
    """X cannot be a Dask collection unless Dask is loaded."""
    return "dask" in sys.modules and hasattr(X, "__dask_graph__")


def is_frame(X: Any) -> bool:
    return hasattr(X, "map_partitions")


def _shuffles_in(collection: Any) -> set[str]:
    names = {str(key[0] if isinstance(key, tuple) else key) for key in collection.__dask_graph__()}
    return {name for name in names if name.startswith(_SHUFFLE_TASKS)}


def is_shuffled(values: Any) -> bool:
    """Whether the order of the rows may change from one computation to the next."""
    return is_dask(values) and bool(_shuffles_in(values))


def whole_rows(X: Any) -> Any:
    if X.ndim != 2:
        raise ValueError(f"X must be 2-d; got {X.ndim} dimensions.")
    if is_frame(X) or X.numblocks[1] == 1:
        return X
    return X.map_blocks(_sliceable, meta=np.empty((0, 0), X.dtype)).rechunk({1: -1})


def _sliceable(block: Any) -> Any:
    return block.tocsr() if is_sparse(block) else block


def paired_blocks(X: Any, per_row: dict[str, Any]) -> list[Any]:
    """For each block, a delayed dict of "X" and of those per-row arguments that are not None."""
    X = whole_rows(X)
    given = {"X": X} | {
        name: _cut_like(X, values, name) for name, values in per_row.items() if values is not None
    }
    return _of_frames(given) if all(map(is_frame, given.values())) else _by_position(given)


def _cut_like(X: Any, values: Any, name: str) -> Any:
    if not is_frame(X) and not is_frame(values) and not np.isnan(X.shape[0]):
        if not is_dask(values):
            values = require("dask.array", "dask").from_array(as_ids(values, name, X.shape[0]), -1)
        if not np.isnan(values.shape[0]):
            if values.shape[0] != X.shape[0]:
                raise ValueError(
                    f"{name} has {values.shape[0]} entries, but there are {X.shape[0]} rows."
                )
            values = values.rechunk({0: X.chunks[0]})
    if not is_dask(values) or values.npartitions != X.npartitions:
        raise ValueError(
            f"{name} must be a Dask collection with the same {X.npartitions} partitions as X. "
            + _REMEDY
        )
    return values


def _unpaired(name: str, cause: str) -> ValueError:
    return ValueError(f"The rows of X cannot be paired with {name}: {cause}. {_REMEDY}")


def _named(names: tuple[str, ...], *blocks: Any) -> dict[str, Any]:
    return dict(zip(names, blocks, strict=True))


def _by_position(given: dict[str, Any]) -> list[Any]:
    # To optimise each collection on its own would repeat the tasks that they share.
    columns = {
        name: list(values.optimize().to_delayed(optimize_graph=False))
        if is_frame(values)
        else list(values.to_delayed(optimize_graph=False).ravel())
        for name, values in given.items()
    }
    shuffles = {name: _shuffles_in(blocks[0]) for name, blocks in columns.items()}
    for name in given:
        if shuffles[name] != shuffles["X"]:
            raise _unpaired(name, "they are not shuffled together, and an array has no index")
    task = require("dask", "dask").delayed(partial(_named, tuple(given)))
    return [task(*blocks) for blocks in zip(*columns.values(), strict=True)]


def _of_frames(given: dict[str, Any]) -> list[Any]:
    """One expression for all, so that Dask reads a file once, for just the columns in use."""

    def joined(function: Any) -> Any:
        # Dask's further optimisations would merge the partitions of each source differently.
        return (
            require("dask.dataframe", "dask")
            .map_partitions(
                function,
                *given.values(),
                meta=(None, object),
                align_dataframes=False,
                enforce_metadata=False,
                transform_divisions=False,
            )
            .simplify()
        )

    names = tuple(given)
    parts = joined(partial(_named, names)).expr.lower_completely().dependencies()

    runs = [
        {step.deterministic_token: step for step in part.walk() if _is_run(step)} for part in parts
    ]
    apart, doubtful = [], []
    for name, run in zip(names, runs, strict=True):
        if unshared := [(run | runs[0])[token] for token in run.keys() ^ runs[0].keys()]:
            apart.append(name)
        if any(map(_may_be_shuffled, unshared)):
            doubtful.append(name)
    return list(joined(partial(_aligned, names, apart, doubtful)).to_delayed(optimize_graph=False))


def _is_run(step: Any) -> bool:
    """Whether this step of a dataframe's expression fixes an order of its own for the rows."""
    return type(step).__name__ in (*_SHUFFLES, _PERSISTED)


def _may_be_shuffled(run: Any) -> bool:
    """All that a persisted dataframe keeps of its past are its divisions and its tasks' name."""
    if type(run).__name__ in _SHUFFLES:
        return True
    return not run.known_divisions and not run.operand("keys")[0][0].startswith(_READING_TASKS)


def _aligned(
    names: tuple[str, ...], apart: list[str], doubtful: list[str], *blocks: Any
) -> dict[str, Any]:
    """The blocks by name, with their rows in the order of the first.

    Those `apart` were not computed with it, and the `doubtful` may have had another shuffle.
    """
    named, index = _named(names, *blocks), blocks[0].index
    for name in names[1:]:
        other = named[name].index
        if len(other) != len(index):
            raise _unpaired(name, f"a partition has {len(index):,} rows and {len(other):,} entries")
        if name in doubtful and len(index) > 1 and any(map(_counts_rows, (index, other))):
            raise _unpaired(name, "they were computed apart, and the index is a reset one")
        if index.equals(other) and name not in apart:
            continue
        if not (index.is_unique and other.is_unique):
            raise _unpaired(name, "their order may differ, and the index has repeated values")
        if ((places := other.get_indexer(index)) < 0).any():
            raise _unpaired(name, "their partitions have different index values")
        named[name] = named[name].iloc[places]
    return named


def _counts_rows(index: Any) -> bool:
    """Whether an index gives positions, as after reset_index or a merge, and so names no row."""
    return index.name is None and np.array_equal(index, np.arange(len(index)))


# Dask arrays and dataframes. Rows stay on their workers; landmarks and moments travel.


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
