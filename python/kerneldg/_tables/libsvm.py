"""libsvm (SVMlight) files, through scikit-learn."""

import io
import re
from collections.abc import Iterable, Iterator

import numpy as np

from .._base.checks import warn
from .chunks import Chunk, ReadOptions
from .limits import MOST_COLUMNS, TableError, check_limit, check_room, chunk_rows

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
