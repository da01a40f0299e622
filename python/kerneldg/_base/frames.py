"""The containers that rows come in. narwhals reads every library's data frame, on first use."""

from collections.abc import Mapping, Sequence
from numbers import Number
from os import PathLike
from typing import Any, SupportsIndex

import numpy as np

from . import Array, Rows
from .messages import Message
from .rows import is_sparse
from .text import NameIndex


def _remedy(X: Any) -> str:
    if isinstance(X, str | bytes | PathLike):
        return "If it names a file, read that first, for example with pandas.read_csv."
    for method in ("to_df", "collect", "to_dataframe", "to_pandas"):
        if hasattr(type(X), method):
            return f"Pass the result of its {method}() method."
    if isinstance(X, Mapping):
        return "If it holds columns, pass it through pandas.DataFrame."
    return "Gather its rows in one of those first."


def is_dask(X: Any) -> bool:
    """Not xarray's containers, which have a graph's methods whatever they hold."""
    return type(X).__module__.startswith("dask") and hasattr(X, "__dask_graph__")


def refuse_dask(values: Any, name: str) -> None:
    """Collected one by one, the columns of a shuffled table would each come in another order."""
    if is_dask(values):
        raise ValueError(
            Message(
                f"{name} is a Dask collection, but is needed in memory here.",
                python="Compute the whole table once, and then select its columns: table = "
                "table.compute(). Or give Dask rows, with their labels, straight to "
                "AutoClassifier, AutoRegressor, a projection such as MDA, or its search.",
            )
        )


def refuse_unreadable(values: Any, name: str) -> None:
    """What numpy would convert wrongly. It drops a mask, exposing fillers such as netCDF's 1e36."""
    refuse_dask(values, name)
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        raise ValueError(
            f"{name} has masked entries. Leave those rows out or, for features, pass them through "
            "a TableEncoder, which fills them in."
        )


def check_container(X: Any, name: str = "X") -> None:
    """Refuse what numpy would take for one value, or would walk for ever, as it does an AnnData."""
    refuse_unreadable(X, name)
    kind = type(X)  # a lazy frame computes or warns when asked for its attributes
    if X is None or isinstance(X, np.ndarray | Number | memoryview) or is_sparse(X):
        return
    if not isinstance(X, str | bytes | Mapping):
        if hasattr(kind, "__array__") or hasattr(X, "__array_interface__"):
            return
        if hasattr(kind, "__len__") and hasattr(kind, "__getitem__") and not hasattr(X, "shape"):
            if isinstance(X, Sequence) and len(X) and hasattr(X[0], "shape"):
                check_container(X[0], f"Each row of {name}")
            return
    raise ValueError(
        f"{name} must be an array, a sparse matrix, or a pandas, polars or Arrow table; got "
        f"{kind.__name__}. {_remedy(X)}"
    )


def as_pandas(X: Any) -> Any:
    """Any library's data frame as one of pandas, and other supported containers as they are."""
    check_container(X)
    if isinstance(X, np.ndarray | list | tuple) or is_sparse(X):
        return X
    import narwhals.stable.v2 as nw
    import pandas as pd

    if isinstance(X, pd.DataFrame):
        return X
    frame = nw.from_native(X, pass_through=True)
    if isinstance(frame, nw.LazyFrame):  # one that numpy would compute anyway
        frame = frame.collect()
    elif frame is X and hasattr(X, "column_names") and hasattr(X, "__arrow_c_stream__"):
        frame = nw.from_arrow(X, backend="pyarrow")  # a record batch
    if not isinstance(frame, nw.DataFrame):
        return X

    # A column at a time, because polars needs pyarrow to convert a whole frame.
    def cells(column: Any) -> Any:
        dtype = column.dtype
        if dtype in (nw.Int128, nw.UInt128):  # which numpy lacks
            return column.cast(nw.Float64).to_numpy()
        if dtype.is_float() or (
            (dtype.is_integer() or dtype == nw.Boolean) and not column.null_count()
        ):
            return column.to_numpy()
        return pd.Series(
            column.to_list(), dtype="category" if dtype in (nw.Categorical, nw.Enum) else object
        )

    return pd.DataFrame({column.name: cells(column) for column in frame.iter_columns()})


def series_values(values: Any) -> Any:
    """A series that has gaps as a list: Arrow would give numpy some category in their place."""
    return (
        values.to_pylist()
        if getattr(values, "null_count", 0) and hasattr(values, "to_pylist")
        else values
    )


def column_names(X: Any) -> list[str] | None:
    """The names, as text, of the columns of what `as_pandas` returned, if it is a frame."""
    return [str(name) for name in X.columns] if hasattr(X, "iloc") and X.ndim == 2 else None


def are_positions(names: Sequence[str]) -> bool:
    """Whether these are the 0, 1, ... that pandas gives to columns with no names."""
    return all(name == str(position) for position, name in enumerate(names))


def in_order(X: Any, wanted: Sequence[str] | None) -> Any:
    """The wanted columns of a frame, by name. Rows with no names come back as they are."""
    X = as_pandas(X)
    names = column_names(X)
    if wanted is None or names is None or names == list(wanted):
        return X
    if are_positions(names) and set(names) != set(wanted):
        return X
    return X.iloc[:, NameIndex(names).columns(wanted, "X")]


class NamedRows(np.ndarray[Any, Any]):
    """A transformer's output, with the names that a pipeline would not pass to its next step.

    Only this very array has them. A slice or a copy has none, and the result of arithmetic or of
    pickling is a plain array.
    """

    feature_names: Sequence[str] | None = None  # as `columns`, it would pass for a data frame
    missing: Array | None = None  # which values an encoder has filled in

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        plain = np.asarray(array)
        return plain[()] if plain.ndim == 0 else plain

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        return np.asarray(self).__reduce_ex__(protocol)

    def __repr__(self) -> str:
        return repr(np.asarray(self))


def missing_in(X: Any) -> Array | None:
    """Which values an encoder filled in, if X comes straight from one."""
    return X.missing if isinstance(X, NamedRows) else None


def with_names(rows: Rows, names: Sequence[str] | None, missing: Array | None = None) -> Rows:
    """Rows that the caller has just computed, carrying their columns' names if there are any."""
    if names is None:
        return rows
    named = rows if is_sparse(rows) else rows.view(NamedRows)
    named.feature_names, named.missing = names, missing
    return named


def carried_names(X: Any) -> Sequence[str] | None:
    """What `with_names` gave X. Ask before validation, which makes a plain array of it."""
    return getattr(X, "feature_names", None) if isinstance(X, NamedRows) or is_sparse(X) else None
