"""ARFF and libsvm, the text formats of machine-learning benchmarks."""

import io
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from itertools import islice
from typing import Any

import numpy as np

from .._base import Array
from .._base.checks import warn
from .._base.system import require
from .._base.text import as_text
from .chunks import Chunk, ReadOptions
from .layout import SAMPLE_ROWS
from .limits import MOST_COLUMNS, TableError, check_limit, check_room, chunk_rows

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


_ROW = re.compile(r"([-+.,\deE]+)?(\s*+\b(qid|\d+):[-+.\w]+)*+")
_CLOCK = re.compile(r"[0-2]?\d:[0-5]\d")


def is_libsvm(lines: list[str]) -> bool:
    """Whether a file's first lines hold index:value pairs, which are not all times of day."""
    rows = [" ".join(line.partition("#")[0].split(maxsplit=50)[:50]) for line in lines]
    pairs = [word for row in rows for word in row.split() if ":" in word]
    return all(map(_ROW.fullmatch, rows)) and not all(map(_CLOCK.fullmatch, pairs))


def read_libsvm(lines: Iterable[str], source: str, options: ReadOptions) -> Iterator[Chunk]:
    """Read the columns `label`, `column1` and so on, and `qid` if the file has it.

    A column is named by its index in the file, so that it is the same column in any other. Those
    of `options.expected` that no row mentions are zeros.
    """
    from sklearn.datasets import load_svmlight_file

    text, numbers = io.BytesIO(), []
    for number, line in enumerate(lines, 1):
        if row := line.partition("#")[0].strip():
            numbers.append(number)
            text.write(row.encode() + b"\n")
            if number % 10_000 == 0:
                check_room(3 * text.tell(), source)
    text.seek(0)
    try:
        X, y, query = load_svmlight_file(text, zero_based=True, query_id=True)
    except (ValueError, OverflowError, IndexError) as error:
        line_number = numbers[text.getvalue().count(b"\n", 0, text.tell()) - 1]
        raise TableError(
            f"{source}, line {line_number} is not one label and then index:value pairs in rising "
            f"order: {str(error)[:100]}"
        ) from None
    if len(query) not in (0, len(y)):
        raise TableError(f"{source} has a qid in only {len(query):,} of its {len(y):,} rows.")
    wanted = {int(m[1]) for name in options.expected if (m := re.fullmatch(r"column(\d+)", name))}
    first, stop = int(0 not in wanted and 0 not in X.indices), max(X.shape[1], *wanted, 0)
    stop += stop in wanted
    check_limit(stop, MOST_COLUMNS, "columns", source)
    if options.every_record and wanted and not first and 0 not in wanted:
        warn(f"{source} has the index 0, which the model does not read. Do both count alike?")
    X.resize(len(y), stop)
    aside = {"qid": query} if len(query) else {}
    names = ["label", *(f"column{j}" for j in range(first, stop)), *aside]
    step = chunk_rows(len(names))
    for start in range(0, len(y), step):
        rows = slice(start, start + step)
        columns = [y[rows], *X[rows].toarray().T[first:], *(ids[rows] for ids in aside.values())]
        lines_here = np.array(numbers[rows])
        yield Chunk(source, names, columns, lines_here, "line", aside=frozenset(aside), sparse=True)
