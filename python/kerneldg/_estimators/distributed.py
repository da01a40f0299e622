"""Dask arrays and dataframes. Rows stay on their workers; samples and moments travel."""

import copy
import operator
import sys
import warnings
from collections import defaultdict
from collections.abc import Callable
from contextlib import nullcontext, redirect_stdout
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, NamedTuple, cast

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.metrics import accuracy_score, r2_score

from .._base import Array
from .._base.checks import ShiftWarning, as_ids, as_rows
from .._base.frames import is_dask, refuse_dask
from .._base.messages import Message
from .._base.mistakes import check_classes, codes_apart, refuse_coded_target, warn_if_row_ids
from .._base.rows import is_sparse
from .._base.system import require
from .._engine.sampling import Census
from .._engine.training import Names, Source, Total, Training
from .._engine.weights import check_named_classes
from .inputs import Reading, read_ids, read_rows, require_two_classes, warn_if_confounded

# Partial results are added this many at a time.
_FAN_IN = 8
# Each block sends this many order statistics of a continuous target, to be checked for codes.
_VALUES_OF_A_BLOCK = 256

_REMEDY = (
    "Keep them in one Dask dataframe, shuffle, filter or persist that, and select the columns "
    "last: table = table.persist(); fit(table[columns], table['label'], groups=table['site'])."
)


def is_frame(X: Any) -> bool:
    return hasattr(X, "map_partitions")


def whole_rows(X: Any) -> Any:
    if X.ndim != 2:
        raise ValueError(f"X must be 2-d; got {X.ndim} dimensions.")
    if is_frame(X) or X.numblocks[1] == 1:
        return X
    return X.map_blocks(_sliceable, meta=np.empty((0, 0), X.dtype)).rechunk({1: -1})


def _sliceable(block: Any) -> Any:
    return block.tocsr() if is_sparse(block) else block


def example_of(X: Any) -> Any:
    """One row of zeros with the columns of X, for scikit-learn to record or check."""
    zeros = np.zeros((1, whole_rows(X).shape[1]))
    return require("pandas", "dask").DataFrame(zeros, columns=X.columns) if is_frame(X) else zeros


# Pairing rows with their labels.
#
# A shuffle delivers a partition's rows in the order in which they happen to arrive. Columns of one
# table therefore agree by position only if they come from one run of the shuffle. The shape of the
# task graph shows whether they do: its tasks' names are compared, but never interpreted.


class _Lineage(NamedTuple):
    """Where a collection's rows get their order."""

    # The names of the blocks that take no other block: those read, persisted or shuffled.
    origins: frozenset[str]
    # Those among them that wait for a barrier, a lone task that follows many partitions.
    shuffles: frozenset[str]


def _is_block(key: Any) -> bool:
    """A collection's keys are its name and a block's place."""
    return isinstance(key, tuple) and len(key) > 1


def _dependencies(graph: Any, keys: list[Any]) -> dict[Any, list[Any]]:
    """For these tasks and all that they need, the tasks that each takes directly."""
    return dict(require("dask.optimization", "dask").cull(dict(graph), keys)[1])


def _lineage(graph: Any, keys: list[Any]) -> _Lineage:
    needs = _dependencies(graph, keys)
    taken = {key: [other[0] for other in needs[key] if _is_block(other)] for key in needs}
    barriers = {key for key in needs if not _is_block(key) and len(taken[key]) > len({*taken[key]})}
    origins = [key for key in needs if _is_block(key) and not taken[key]]
    return _Lineage(
        frozenset(key[0] for key in origins),
        frozenset(key[0] for key in origins if barriers.intersection(needs[key])),
    )


def _blocks_of(values: Any) -> list[Any]:
    # To optimise each collection on its own would repeat the tasks that they share.
    blocks = values.to_delayed(optimize_graph=False)
    return list(blocks if is_frame(values) else blocks.ravel())


def _lineage_of(values: Any) -> _Lineage:
    if not is_dask(values):
        return _Lineage(frozenset(), frozenset())
    blocks = _blocks_of(values)
    return _lineage(blocks[0].__dask_graph__(), [block.key for block in blocks])


def _unpaired(name: str, cause: str) -> ValueError:
    said = f"The rows of X cannot be paired with {name}: {cause}."
    return ValueError(Message(said, python=_REMEDY))


def _named(names: tuple[str, ...], *blocks: Any) -> dict[str, Any]:
    return dict(zip(names, blocks, strict=True))


def paired_blocks(X: Any, per_row: dict[str, Any]) -> list[Any]:
    """For each block, a delayed dict of "X" and of those per-row arguments that are not None."""
    given = {name: values for name, values in per_row.items() if values is not None}
    return _of_frames(X, given) if is_frame(X) else _of_arrays(X, given)


def _of_arrays(X: Any, given: dict[str, Any]) -> list[Any]:
    """Pairs by position."""
    shuffles, X = _lineage_of(X).shuffles, whole_rows(X)
    columns = [X]
    for name, values in given.items():
        if is_dask(values) and is_frame(values):
            raise _unpaired(name, "X is a Dask array, which has no index to match a dataframe's")
        if _lineage_of(values).shuffles != shuffles:
            raise _unpaired(name, "they are not shuffled together, and an array has no index")
        if np.isnan(X.shape[0]) or (is_dask(values) and np.isnan(values.shape[0])):
            raise ValueError(
                f"The rows of X cannot be paired with {name}: a Dask array has chunks of unknown "
                "size. Call its compute_chunk_sizes(), or pass the columns of one Dask dataframe."
            )
        if not is_dask(values):
            values = require("dask.array", "dask").from_array(as_ids(values, name, X.shape[0]), -1)
        if values.shape[0] != X.shape[0]:
            raise ValueError(
                f"{name} has {values.shape[0]} entries, but there are {X.shape[0]} rows."
            )
        columns.append(values.rechunk({0: X.chunks[0]}))
    task = require("dask", "dask").delayed(partial(_named, ("X", *given)))
    return [task(*blocks) for blocks in zip(*map(_blocks_of, columns), strict=True)]


def _of_frames(X: Any, given: dict[str, Any]) -> list[Any]:
    """Pairs the columns of one dataframe by position, and any others by index."""
    origins, apart, doubtful = _lineage_of(whole_rows(X)).origins, [], []
    for name, values in given.items():
        if not (is_dask(values) and is_frame(values)) or values.npartitions != X.npartitions:
            raise _unpaired(name, f"it is no Dask series with the {X.npartitions} partitions of X")
        if _lineage_of(values).origins != origins:
            apart.append(name)
            # Resetting an index, as a merge does too, forgets the divisions.
            if not (X.known_divisions and values.known_divisions):
                doubtful.append(name)
    joint = require("dask.dataframe", "dask").map_partitions(
        partial(_aligned, ("X", *given), apart, doubtful),
        X,
        *given.values(),
        meta=(None, object),
        align_dataframes=False,
        enforce_metadata=False,
        transform_divisions=False,
    )
    # Simplified, it reads a file once, for just the columns in use, but may shuffle each argument
    # on its own. Dask's further optimisations would merge each one's partitions differently.
    blocks = _blocks_of(joint.simplify())
    return blocks if _inputs_are_shuffled_together(blocks) else _blocks_of(joint)


def _inputs_are_shuffled_together(blocks: list[Any]) -> bool:
    graph = blocks[0].__dask_graph__()
    needs, inputs = _dependencies(graph, [block.key for block in blocks]), defaultdict(list)
    for block in blocks:
        for key in filter(_is_block, needs[block.key]):
            inputs[key[0]].append(key)
    return len({_lineage(graph, keys).shuffles for keys in inputs.values()}) == 1


def _aligned(
    names: tuple[str, ...], apart: list[str], doubtful: list[str], *blocks: Any
) -> dict[str, Any]:
    """The blocks by name, with their rows in the order of the first.

    Those `apart` were not computed with it, and the index of the `doubtful` may be a reset one.
    """
    named, index = _named(names, *blocks), blocks[0].index
    for name in names[1:]:
        other = named[name].index
        if len(other) != len(index):
            raise _unpaired(name, f"a partition has {len(index):,} rows and {len(other):,} entries")
        if name in doubtful and len(index) > 1 and any(map(_counts_rows, (index, other))):
            raise _unpaired(name, "they were computed apart, and the index may be a reset one")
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


# Fitting, by passes that add up a result for each block.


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
    """A Dask collection as a `Source`. `per_row` has y, groups, sample_domain and sample_weight."""

    def __init__(self, estimator: Any, reading: Reading, X: Any, per_row: tuple[Any, ...]) -> None:
        named = dict(zip(("y", "groups", "sample_domain", "sample_weight"), per_row, strict=True))
        if named["groups"] is None and named["sample_domain"] is None:  # not on every worker
            read_ids(estimator, 1, None, None, needed=reading.needs_ids)
        named = named if reading.target else named | {"y": None}
        self._blocks, self.n_columns = paired_blocks(X, named), int(X.shape[1])
        self._context = clone(estimator), replace(reading, needs_ids=False), tuple(named)
        self._progress = getattr(estimator, "progress", False)
        self.census: Census | None = None  # if it is known, which saves each sample a pass

    def total(self, work: Callable[[Training], Total]) -> Total:
        if self.census is not None and cast(Any, work) is Census.of:
            return cast(Total, self.census)
        task, once = require("dask", "dask").delayed(_on_block), _opaque((*self._context, work))
        total: Total = _tree_sum([task(once, block) for block in self._blocks], self._progress)
        return total


def _opaque(value: Any) -> Any:
    """One node of the graph that all tasks share."""
    return require("dask", "dask").delayed(value, traverse=False)


@dataclass(frozen=True, eq=False)
class _Survey:
    """What the checks of a whole fit need to know of the rows. They add up."""

    census: Census
    values: Array

    @staticmethod
    def of(block: Training) -> "_Survey":
        values = np.empty(0) if block.values is None else np.sort(block.values)
        ranks = np.linspace(0, len(values) - 1, min(len(values), _VALUES_OF_A_BLOCK))
        return _Survey(Census.of(block), values[ranks.round().astype(np.intp)])

    def __add__(self, other: "_Survey") -> "_Survey":
        return _Survey(self.census + other.census, np.append(self.values, other.values))

    def check(self, reading: Reading) -> None:
        """As `Reading.whole` does for rows in memory."""
        classes, cells = self.census.names.classes, self.census.cells
        if reading.target == "classes":
            require_two_classes(classes)
            check_named_classes(reading.class_weight, classes)
            check_classes(list(classes), cells.table.sum(axis=0))
            warn_if_confounded(cells.label, cells.domain)
        elif len(self.values):
            refuse_coded_target(codes_apart(self.values))
        if not self.census.varies.any():
            raise ValueError("All rows are identical. At least two different rows are needed.")
        if cells.n_rows < 2 * cells.n_domains:
            warn_if_row_ids(np.repeat(cells.domain, cells.count))


class Checked(NamedTuple):
    """The arguments of `fit`, wherever the rows are."""

    source: Source
    names: Names
    n_rows: int


def read_source(estimator: Any, reading: Reading, X: Any, *per_row: Any) -> Checked:
    """`Reading.whole`, for an estimator that takes Dask's rows too."""
    if not is_dask(X):
        training = reading.whole(estimator, X, *per_row).training
        return Checked(training, training.names, len(training.labels))
    read_rows(estimator, example_of(X), reset=True)
    blocks = Blocks(estimator, reading, X, per_row)
    survey = blocks.total(_Survey.of)
    survey.check(reading)
    blocks.census = survey.census
    return Checked(blocks, survey.census.names, survey.census.cells.n_rows)


# Predicting.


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
    for name, value in {"target_centering": "batch", "use_target_batch": True}.items():
        if getattr(model, name, None) == value:
            raise ValueError(
                Message(
                    f"{name}={value!r} needs each domain in memory, not in Dask.",
                    python="Compute one domain's rows at a time, and predict those.",
                )
            )
    model = copy.copy(model)
    model.fit_state_, model.n_jobs = None, model.n_jobs or 1
    return model


def _answered(model: Any, block: dict[str, Any]) -> list[dict[str, Any]]:
    if not block["X"].shape[0]:
        return []
    return [block | {"X": model.predict(block["X"])}]


def _answers_with(model: Any, X: Any, per_row: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """The predictions and the per-row arguments in memory, in one order."""
    if not any(map(is_dask, per_row.values())) and not _lineage_of(X).shuffles:
        return model.predict(X).compute(), per_row
    dask, once = require("dask", "dask"), _opaque(_for_workers(model))
    tasks = [dask.delayed(_answered)(once, block) for block in paired_blocks(X, per_row)]
    blocks = _tree_sum(tasks, progress=False)
    whole = {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}
    return whole.pop("X"), per_row | whole


def score(model: Any, X: Any, y: Any, sample_weight: Any) -> float:
    """The accuracy or R^2. Of Dask's rows, the predictions and labels are gathered, in pairs."""
    given = {"y": y, "weights": sample_weight}
    if is_dask(X):
        answers, given = _answers_with(model, X, given)
    else:
        answers = model.predict(X)
    for name, values in given.items():
        refuse_dask(values, name)
    metric = accuracy_score if is_classifier(model) else r2_score
    return float(metric(given["y"], answers, sample_weight=given["weights"]))


class TakesDask:
    """For a classifier or regressor whose methods answer Dask's rows `lazily`."""

    takes_dask = True

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy or, for a continuous target, R^2."""
        return score(self, X, y, sample_weight)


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
        names = getattr(model, "classes_", ["lower", "upper"])  # a regressor's are intervals
        names = model.get_feature_names_out() if method == "transform" else names
        meta = pandas.DataFrame(empty, index=index, columns=names)
    task = partial(_apply, model=model, method=method, empty=meta, arguments=arguments)
    return X.map_partitions(task, meta=meta)
