"""Weka's ARFF files, dense or sparse, through liac-arff."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from itertools import islice
from typing import Any

import numpy as np

from .._base import Array
from .._base.system import require
from .._base.text import as_text
from .chunks import Chunk, ReadOptions
from .layout import SAMPLE_ROWS
from .limits import MOST_COLUMNS, TableError, check_limit, chunk_rows

_QUOTED = r"""'(?:\\.|[^'\\])*+'|"(?:\\.|[^"\\])*+\""""
_BEFORE_COMMENT = re.compile(rf"(?:{_QUOTED}|[^%])*+")
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(.*)", re.IGNORECASE)
_VALUE = rf"""\s*(?:{_QUOTED}|[^\s,'"{{}}]++)\s*"""
_NOMINAL = re.compile(rf"\{{{_VALUE}(?:,{_VALUE})*+\}}")
_DATE_PARTS = {
    **{"yyyy": "%Y", "yy": "%y", "MMMM": "%B", "MMM": "%b", "MM": "%m", "M": "%m", "dd": "%d"},
    **{"d": "%d", "HH": "%H", "H": "%H", "mm": "%M", "ss": "%S", "SSS": "%f", "'": ""},
}


def is_arff(lines: list[str]) -> bool:
    """Whether a file's first lines open an ARFF header, or are the long comment above one."""
    first = next((text for line in lines if (text := line.strip())[:1] not in ("", "%")), None)
    if first is None:
        return len(lines) >= SAMPLE_ROWS
    return bool(re.match(r"@relation\s", first, re.IGNORECASE))


class _Lines:
    """The lines in the part of the format that the library reads rightly.

    It knows no dates, tabs or comments after a value, and it would cut an `integer` of 1.5 to 1.
    """

    def __init__(self, lines: Iterable[str], source: str) -> None:
        self.lines, self.source = lines, source
        self.number = self.width = 0
        self.dates: dict[int, str] = {}  # the columns with a format of their own, for strptime

    def _attribute(self, name: str, kind: str) -> str:
        check_limit(self.width + 1, MOST_COLUMNS, "columns", self.source)
        word, *rest = kind.split(maxsplit=1) or [""]
        if word.lower() == "relational":
            raise TableError(f"{self.source}: {name} holds whole tables. Give each value a column.")
        if word.lower() == "date" and rest:
            parts = "|".join(_DATE_PARTS)
            self.dates[self.width] = re.sub(parts, lambda m: _DATE_PARTS[m[0]], rest[0].strip('"'))
        self.width += 1
        if re.match("integer|real|numeric", word, re.IGNORECASE):
            kind = "numeric"
        elif word.lower() == "date" or (word[:1] == "{" and not _NOMINAL.fullmatch(kind)):
            kind = "string"
        return f"@attribute {name} {kind}"

    def __iter__(self) -> Iterator[str]:
        in_data = False
        for line in self.lines:
            self.number += 1
            line = (_BEFORE_COMMENT.findall(line)[0] if "%" in line else line).strip()
            if in_data:
                yield line if re.search("[,'\"{]", line) else ",".join(line.split())
            elif found := _ATTRIBUTE.fullmatch(line):
                yield self._attribute(*found.groups())
            else:
                in_data = line.lower().startswith("@data")
                yield "@relation table" if line.lower().startswith("@relation") else line


def _date(text: str | None, pattern: str) -> str:
    with suppress(ValueError, re.error):
        return as_text(datetime.strptime(text or "", pattern))
    return text or ""


def _column(cells: Iterable[Any], kind: Any, date: str | None) -> Array:
    if date is not None:
        cells = [_date(cell, date) for cell in cells]
    return np.array(cells, float if kind == "NUMERIC" else object)


def read_arff(lines: Iterable[str], source: str, options: ReadOptions) -> Iterator[Chunk]:
    """Read a file's lines a chunk at a time."""
    arff = require("arff", "arff")
    plain, empty = _Lines(lines, source), True
    try:
        table = arff.load(plain, return_type=arff.DENSE_GEN)
        names = [as_text(name) for name, _ in table["attributes"]]
        rows = ((plain.number, *row) for row in table["data"])
        while block := list(islice(rows, chunk_rows(len(names)))):
            numbers, *cells = zip(*block, strict=True)
            columns = [
                _column(cells[j], kind, plain.dates.get(j))
                for j, (_, kind) in enumerate(table["attributes"])
            ]
            empty = False
            yield Chunk(source, names, columns, np.array(numbers), "line")
    except (arff.ArffException, KeyError) as error:  # the second is an unknown escape
        fault = re.sub("(?<=.)([A-Z])", r" \1", type(error).__name__).lower()
        raise TableError(f"{source}, line {plain.number} is not valid ARFF: {fault}.") from None
    if empty:
        raise TableError(f"{source} has no rows of data below its header.")
