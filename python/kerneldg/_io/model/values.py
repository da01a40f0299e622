"""Python's values, such as an estimator's parameters, as JSON with a list of arrays."""

import math
from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np

from ..._base import Array
from .archive import PLAIN_KINDS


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
