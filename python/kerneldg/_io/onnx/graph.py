"""An ONNX graph under construction. A tensor is known by its name."""

import hashlib
from typing import Any

import numpy as np

from ..._base import Array
from ..._base.system import require

# From ONNX 1.8. It has every operator that is needed, so a later one would only lose runtimes.
OPSET = 13
# A protobuf message holds under 2 GiB. This leaves room for the nodes.
_MOST_BYTES = 2**31 - 2**24


class Graph:
    """Equal constants are stored once, and equal nodes computed once."""

    def __init__(self, dtype: type[np.floating[Any]]) -> None:
        self.onnx = require("onnx", "onnx")
        self.dtype = dtype
        self.eps = float(np.finfo(dtype).eps)
        # For a tensor: by how much rounding may have moved each column, besides a few `eps` of the
        # value itself. Steps that treat each column on its own pass it on, for `Quantiles`.
        self.drift: dict[str, Array | float] = {}
        # The training rows stored so far, by the tensor that they are compared with.
        self.pools: dict[str, Any] = {}
        self._nodes: list[Any] = []
        self._constants: list[Any] = []
        self._outputs: list[Any] = []
        self._names: dict[Any, str] = {}
        self._bytes = 0

    def check_room(self, n_bytes: int) -> None:
        if self._bytes + n_bytes > _MOST_BYTES:
            raise ValueError(
                "its arrays take more than the 2 GiB that an ONNX file holds, where sparse rows "
                "are stored dense. Fit it with fewer landmarks or columns"
            )

    def constant(self, values: Any) -> str:
        """Store an array in its own type."""
        array = np.asarray(values, order="C")
        content = repr(array.tolist()).encode() if array.dtype == object else array.tobytes()
        key = (array.dtype, array.shape, hashlib.sha256(content).digest())
        if key not in self._names:
            self.check_room(array.nbytes)
            self._bytes += array.nbytes
            self._names[key] = name = f"constant_{len(self._constants)}"
            self._constants.append(self.onnx.numpy_helper.from_array(array, name))
        return self._names[key]

    def rounded(self, values: Any) -> Array:
        """Numbers in the graph's precision."""
        with np.errstate(over="ignore"):
            array = np.asarray(values, self.dtype)
        if (np.isinf(array) & np.isfinite(values)).any():
            raise ValueError("it holds numbers too large for float32. Export it in float64")
        return array

    def integers(self, values: Any) -> str:
        return self.constant(np.asarray(values, np.int64))

    def __call__(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        """Add a node, and name its first result. An input is a tensor, or numbers to store."""
        names = [x if isinstance(x, str) else self.constant(self.rounded(x)) for x in inputs]
        node = self.onnx.helper.make_node(operator, names, [], **attributes)
        key = node.SerializeToString()
        if key not in self._names:
            self._names[key] = name = f"{operator}_{len(self._nodes)}"
            node.output.extend([name, f"{name}_places"] if operator == "TopK" else [name])
            self._nodes.append(node)
        return self._names[key]

    def as_float(self, x: str) -> str:
        return self("Cast", x, to=self._element(self.dtype))

    def take(self, x: str, columns: Any) -> str:
        return self("Gather", x, self.integers(columns), axis=1)

    def sum(self, x: str, axis: int, *, keepdims: bool = False) -> str:
        return self("ReduceSum", x, self.integers([axis]), keepdims=int(keepdims))

    def affine(self, x: str, weights: Array, bias: Any = 0.0) -> str:
        """``x @ weights + bias``."""
        # Not MatMul: onnxruntime would fuse a neighbouring factor into it, rounded to float32.
        return self("Gemm", x, weights, bias)

    def less(self, x: str, center: Array) -> str:
        """``x - center``, with the digits of `center` that float32 lacks."""
        coarse = self.rounded(center)
        for part in (coarse, center - coarse):
            x = self("Sub", x, part) if part.any() else x
        return x

    def manhattan(self, x: str, rows: str) -> str:
        """The L1 distances (n, L). A row of x at a time, since broadcasting takes n L d numbers."""
        helper, element = self.onnx.helper, self._element(self.dtype)
        nodes = [
            helper.make_node("Sub", [rows, "row"], ["differences"]),
            helper.make_node("ReduceL1", ["differences"], ["distances"], axes=[1], keepdims=0),
        ]
        row, out = (helper.make_tensor_value_info(n, element, [None]) for n in ("row", "distances"))
        body = helper.make_graph(nodes, "manhattan", [row], [out])
        return self("Scan", x, body=body, num_scan_inputs=1)

    def _element(self, dtype: Any) -> int:
        return int(self.onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def _port(self, name: str, dtype: Any, shape: list[int | str]) -> Any:
        return self.onnx.helper.make_tensor_value_info(name, self._element(dtype), shape)

    def output(self, name: str, x: str, dtype: Any, *width: int) -> None:
        self._nodes.append(self.onnx.helper.make_node("Identity", [x], [name]))
        self._outputs.append(self._port(name, dtype, ["rows", *width]))

    def finish(self, title: str, n_inputs: int, **fields: Any) -> Any:
        """The ModelProto, whose one input is "X"."""
        helper = self.onnx.helper
        inputs = [self._port("X", self.dtype, ["rows", n_inputs])]
        graph = helper.make_graph(self._nodes, title, inputs, self._outputs, self._constants)
        opsets = [helper.make_opsetid("", OPSET)]
        return helper.make_model_gen_version(graph, opset_imports=opsets, **fields)
