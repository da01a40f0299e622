"""What every layer uses: the extension's wrappers, rows, checks, text and the system."""

from typing import Any, Literal, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]

# A validated 2-d array in any numeric type and layout, or a sparse matrix in CSR form.
Rows: TypeAlias = Any

# What a method learns from y. None ignores it.
Target: TypeAlias = Literal["classes", "continuous"] | None
