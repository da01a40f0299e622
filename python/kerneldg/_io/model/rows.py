"""The type of a field that holds rows, which may be dense or sparse."""

from dataclasses import dataclass
from typing import Any

from ..._base import Array, Rows
from ..._base.rows import is_sparse
from .fields import INTEGER, OneOf, Type, floats, integers
from .values import Reader, Writer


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


SPARSE_ROWS = OneOf("sparse_rows").add(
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
