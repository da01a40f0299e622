"""The columns as each member sees them. Rows are scaled as they are read, never all at once."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal

from .._engine.data.training import Training
from .._model.columns import Quantiles, SparseQuantiles
from .._model.record import Step
from .._rows import precision
from .._typing import Array

Scaling = Literal["none", "quantile"]


@dataclass(frozen=True, eq=False)
class ComputedRows:
    """Like `RowView`, for rows that are computed when they are indexed."""

    shape: tuple[int, int]
    dtype: Any
    compute: Callable[[slice | Array], Array]

    def __getitem__(self, index: slice | Array) -> Array:
        return self.compute(index)


@dataclass(frozen=True, eq=False)
class Scalings:
    """Of these training rows, for any part of them."""

    training: Training
    quantiles: Quantiles | SparseQuantiles

    def apply(self, scaling: Scaling, part: Training) -> Training:
        X, dtype = part.X, precision(self.training.X)

        def levels(rows: slice | Array) -> Array:
            return self.quantiles(X[rows].astype(dtype, copy=False))

        if scaling == "quantile":
            return replace(part, X=ComputedRows(X.shape, dtype, levels))
        return part

    def steps(self, scaling: Scaling) -> tuple[Step, ...]:
        """What does the same to new rows."""
        return (self.quantiles,) if scaling == "quantile" else ()
