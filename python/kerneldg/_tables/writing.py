"""Results as CSV that is safe to open in a spreadsheet."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import Any, TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .._base import Array

Columns = list[tuple[str, Array]]

_FORMULA = re.compile(r"\s*[-+=@\uff0b\uff0d\uff1d\uff20].|[\t\r]", re.DOTALL)
_NUMBER = re.compile(r"[-+]([0-9]+([.,][0-9]*)?|[.,][0-9]+)([eE][-+]?[0-9]+)?")
_TEXT = pa.large_string()


def inert(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run, unless it is a number."""
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def _field(text: str, sep: str, *, alone: bool) -> str:
    text = inert(text)
    special = sep in text or '"' in text or "\n" in text or "\r" in text or (alone and not text)
    return '"' + text.replace('"', '""') + '"' if special else text


def _fields(values: Array, sep: str, *, alone: bool) -> Any:
    """A column as Arrow strings. Arrow's own writer would quote all text, and write 1.0 as 1."""
    if values.dtype.kind in "iu":
        return pa.array(values).cast(_TEXT)
    if values.dtype.kind == "f":
        values = values.astype(np.float64)
        # Elsewhere Arrow has Python's digits, but puts the point or the exponent otherwise.
        alike = (np.abs(values) >= 1e-4) & (np.abs(values) < 1e9) & (values != np.trunc(values))
        others = pa.array(list(map(repr, values[~alike].tolist())), _TEXT)
        return pc.replace_with_mask(pa.array(values).cast(_TEXT), pa.array(~alike), others)
    texts = list(map(str, values.tolist() if values.dtype.kind in "UO" else values))
    fields = {text: _field(text, sep, alone=alone) for text in set(texts)}
    return pa.array(list(map(fields.__getitem__, texts)), _TEXT)


def write_csv(file: TextIO, chunks: Iterable[Columns], sep: str = ",") -> int:
    """Write a header and each chunk's rows, floats with all their digits. Return the row count."""
    count = 0
    for chunk in chunks:
        alone = len(chunk) == 1  # so that an empty field would be an empty line
        if not count:
            names = Counter(name for name, _ in chunk)
            if twice := [name for name in names if names[name] > 1]:
                raise ValueError(f"The output would have two columns {twice[0]!r}. Check --keep.")
            file.write(sep.join(_field(name, sep, alone=alone) for name in names) + "\n")
        elif len(chunk) != len(names):
            raise ValueError("The files give different columns of output. Check --keep.")
        columns = [_fields(values, sep, alone=alone) for _, values in chunk]
        lines = pc.binary_join_element_wise(*columns, pa.scalar(sep, _TEXT))
        file.write("\n".join([*lines.to_numpy(zero_copy_only=False), ""]))
        count += len(lines)
    return count
