"""How values and the fields of records are written to a file, as JSON with a list of arrays."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from .._base import Array, Rows
from .._base.rows import is_sparse
from .archive import PLAIN_KINDS, Refusal

# Python's values, such as an estimator's parameters, as JSON with a list of arrays.


class UnsupportedError(ValueError):
    """A value that the format cannot hold."""


class Writer:
    def __init__(self, write_other: Callable[[Any], Any]) -> None:
        """`write_other` gives the node for any value that is not plain."""
        self.arrays: list[Array] = []
        self.as_text = False  # whether some values had to be written as text
        self._write_other = write_other
        self._index: dict[int, int] = {}
        self._nodes: dict[int, tuple[Any, Any]] = {}

    def once(self, value: Any, write: Callable[[], Any]) -> Any:
        """The node that `write` gave for this very value, so that its arrays are stored once."""
        if id(value) not in self._nodes:
            self._nodes[id(value)] = value, write()
        return self._nodes[id(value)][1]

    def value(self, value: Any) -> Any:
        if isinstance(value, np.generic):
            if value.dtype.kind in "Mm":
                return {"scalar": self.array(np.asarray(value))}
            value = value.item()
        if isinstance(value, float) and not math.isfinite(value):
            return {"float": repr(value)}
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, np.ndarray):
            return self.array(value)
        if isinstance(value, list | range):
            return [self.value(item) for item in value]
        if isinstance(value, tuple):
            return {"tuple": [self.value(item) for item in value]}
        if isinstance(value, dict):
            return {"dict": [[self.value(key), self.value(item)] for key, item in value.items()]}
        if hasattr(value, "to_numpy"):  # a DataFrame, Series or Index
            return self.array(value.to_numpy())
        return self._write_other(value)

    def array(self, array: Array) -> Any:
        if array.dtype == object and array.ndim == 1:
            if not all(item is None or isinstance(item, str | Real | np.bool_) for item in array):
                self.as_text = True  # only domain ids can be dates, intervals and the like
                array = np.array([str(item) for item in array], object)
            return {"objects": [self.value(item) for item in array]}
        if array.dtype.kind not in PLAIN_KINDS:
            raise UnsupportedError(f"An array of {array.dtype} cannot be saved.")
        if id(array) not in self._index:  # the training rows are often referred to twice
            self._index[id(array)] = len(self.arrays)
            self.arrays.append(array)
        return {"array": self._index[id(array)]}


class Reader:
    """The inverse of `Writer`. A malformed tree raises, and can run no code of its own."""

    def __init__(self, arrays: list[Array], read_other: Callable[[dict[str, Any]], Any]) -> None:
        self._arrays, self._read_other = arrays, read_other
        self._values: dict[str, Any] = {}

    def once(self, node: Any, read: Callable[[], Any]) -> Any:
        """The value that `read` gave for an equal node, so that what was shared still is."""
        if (key := repr(node)) not in self._values:
            self._values[key] = read()
        return self._values[key]

    def value(self, node: Any) -> Any:
        if isinstance(node, list):
            return [self.value(item) for item in node]
        if not isinstance(node, dict):
            return node
        if len(node) > 1:
            return self._read_other(node)
        ((tag, content),) = node.items()
        if tag == "array":
            return self._arrays[content]
        if tag == "float":
            return float(content)
        items = self.value(content)
        if tag == "objects":
            return np.fromiter(items, object, len(items))
        return items[()] if tag == "scalar" else {"tuple": tuple, "dict": dict}[tag](items)

    def fields(self, nodes: dict[str, Any]) -> dict[str, Any]:
        return {name: self.value(node) for name, node in nodes.items()}


# The types that a record's fields have in a file. Each writes, reads, checks and names itself.


def not_known(what: str) -> Refusal:
    """For a file whose checksums match, so that a later release must have written it."""
    return Refusal(f"holds {what}, which this release of kerneldg does not know: upgrade it.")


class Type:
    """Any plain Python value. `str` of a type is its name in docs/file-format.md."""

    def write(self, value: Any, writer: Writer) -> Any:
        return writer.value(value)

    def read(self, node: Any, reader: Reader, sizes: dict[str, int]) -> Any:
        """`sizes` holds the lengths that the record's earlier arrays gave each letter."""
        return reader.value(node)

    def __str__(self) -> str:
        return "value"


@dataclass
class Plain(Type):
    name: str
    python: type

    def write(self, value: Any, writer: Writer) -> Any:
        return writer.value(self.python(value))

    def read(self, node: Any, reader: Reader, sizes: dict[str, int]) -> Any:
        value = reader.value(node)
        if type(value) is not self.python and (type(value), self.python) != (int, float):
            raise ValueError(f"{value!r} is no {self.name}")
        return self.python(value)

    def __str__(self) -> str:
        return self.name


@dataclass
class Numbers(Type):
    """A little-endian, row-major array. Axes with the same letter have the same length."""

    dtype: np.dtype[Any]
    axes: str

    def write(self, value: Any, writer: Writer) -> Any:
        return writer.array(np.ascontiguousarray(value, self.dtype))

    def read(self, node: Any, reader: Reader, sizes: dict[str, int]) -> Any:
        array = reader.value(node)
        shape = zip(self.axes, array.shape, strict=True)
        if array.dtype != self.dtype or any(sizes.setdefault(a, n) != n for a, n in shape):
            raise ValueError(f"an array of {array.dtype} {array.shape} stands for {self}")
        return array

    def __str__(self) -> str:
        return f"{self.dtype.name}[{', '.join(self.axes)}]"


class Labels(Type):
    """As text for any reader, and with their types for Python."""

    def write(self, value: Any, writer: Writer) -> Any:
        return {"names": [str(label) for label in value], "values": writer.value(value)}

    def read(self, node: Any, reader: Reader, sizes: dict[str, int]) -> Any:
        return reader.value(node["values"])

    def __str__(self) -> str:
        return "labels"


@dataclass
class Maybe(Type):
    inner: Type

    def write(self, value: Any, writer: Writer) -> Any:
        return None if value is None else self.inner.write(value, writer)

    def read(self, node: Any, reader: Reader, sizes: dict[str, int]) -> Any:
        return None if node is None else self.inner.read(node, reader, sizes)

    def __str__(self) -> str:
        return f"{self.inner} or null"


@dataclass
class Many(Type):
    inner: Type

    def write(self, value: Any, writer: Writer) -> Any:
        return [self.inner.write(item, writer) for item in value]

    def read(self, node: Any, reader: Reader, sizes: dict[str, int]) -> Any:
        return tuple(self.inner.read(item, reader, sizes) for item in node)

    def __str__(self) -> str:
        return f"list of {self.inner}"


class OneOf(Type):
    """A record of one of the kinds that `add` has named."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.kinds: dict[str, tuple[type, dict[str, Type]]] = {}

    def add(self, kind: str, cls: type, /, **fields: Type) -> "OneOf":
        """Each field is read from the attribute of its name, and given back as that keyword."""
        self.kinds[kind] = cls, fields
        return self

    def write(self, value: Any, writer: Writer) -> Any:
        for kind, (cls, fields) in self.kinds.items():
            if type(value) is cls:
                nodes = {key: of.write(getattr(value, key), writer) for key, of in fields.items()}
                return {"kind": kind, **nodes}
        raise TypeError(f"{type(value).__name__} is no {self.name} that schema.py names.")

    def read(self, node: Any, reader: Reader, sizes: dict[str, int]) -> Any:
        if node["kind"] not in self.kinds:
            raise not_known(f"a {self.name} of the kind {node['kind']!r}")
        cls, fields = self.kinds[node["kind"]]
        given = {key for key, value in node.items() if value is not None}
        if unknown := given - {"kind", *fields}:
            raise not_known(f"the field {min(unknown)!r}")
        own: dict[str, int] = {}
        return cls(**{key: of.read(node.get(key), reader, own) for key, of in fields.items()})

    def __str__(self) -> str:
        return self.name


NUMBER: Type = Plain("number", float)
INTEGER: Type = Plain("integer", int)
TEXT: Type = Plain("text", str)
BOOLEAN: Type = Plain("boolean", bool)
VALUE: Type = Type()
LABELS: Type = Labels()


def floats(axes: str) -> Numbers:
    return Numbers(np.dtype("<f8"), axes)


def integers(axes: str) -> Numbers:
    return Numbers(np.dtype("<i8"), axes)


# The type of a field that holds rows, which may be dense or sparse.


@dataclass(frozen=True, eq=False)
class SparseRows:
    """Compressed sparse rows, as a file has them."""

    n_columns: int
    starts: Array  # (n + 1,)
    columns: Array  # (z,)
    values: Array  # (z,)

    @staticmethod
    def of(X: Rows) -> "SparseRows":
        X = X.tocsr(copy=True)
        X.sum_duplicates()
        starts, columns = X.indptr.astype("<i8"), X.indices.astype("<i8")
        return SparseRows(X.shape[1], starts, columns, X.data.astype("<f8", copy=False))

    def matrix(self) -> Rows:
        from scipy.sparse import csr_array

        starts, columns = self.starts, self.columns
        ends = starts[:1].tolist() + starts[-1:].tolist()
        if ends != [0, len(columns)] or (starts[1:] < starts[:-1]).any():
            raise ValueError("the starts of its sparse rows do not ascend from 0 to their end")
        if ((columns < 0) | (columns >= self.n_columns)).any():
            raise ValueError(f"its sparse rows name a column outside their {self.n_columns}")
        X = csr_array((self.values, columns, starts), shape=(len(starts) - 1, self.n_columns))
        if not X.has_canonical_format:
            raise ValueError("the columns of one of its sparse rows do not ascend")
        return X


SPARSE_ROWS: OneOf = OneOf("sparse_rows").add(
    "sparse_rows",
    SparseRows,
    n_columns=INTEGER,
    starts=integers("r"),
    columns=integers("z"),
    values=floats("z"),
)


@dataclass
class AnyRows(Type):
    """A float64 matrix, as an array or as a `sparse_rows` record."""

    axes: str

    def write(self, value: Any, writer: Writer) -> Any:
        if not is_sparse(value):
            return floats(self.axes).write(value, writer)
        return writer.once(value, lambda: SPARSE_ROWS.write(SparseRows.of(value), writer))

    def read(self, node: Any, reader: Reader, sizes: dict[str, int]) -> Any:
        if "kind" not in node:
            return floats(self.axes).read(node, reader, sizes)
        X = reader.once(node, lambda: SPARSE_ROWS.read(node, reader, sizes).matrix())
        if any(sizes.setdefault(a, n) != n for a, n in zip(self.axes, X.shape, strict=True)):
            raise ValueError(f"sparse rows of shape {X.shape} stand for {self}")
        return X

    def __str__(self) -> str:
        return f"rows[{', '.join(self.axes)}]"
