"""Empty rows: which are records with every value missing, and which are only spacing."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any

from .._base.checks import warn
from .._base.text import as_text, counted
from .chunks import Row, Run

_FEWEST_SPACED_ROWS = 4  # fewer may well alternate with gaps by chance


def is_blank(cells: list[Any]) -> bool:
    return not any(map(as_text, cells))


class EmptyRows:
    """Takes empty rows out while the table is found, and puts back those that are records."""

    def __init__(self, where: str, *, sheet: bool) -> None:
        self.where, self.sheet = where, sheet
        self.runs: deque[tuple[range, int]] = deque()  # adjacent lines, and the fields in each

    def take_out(self, rows: Iterable[Row | Run]) -> Iterator[Row | Run]:
        for row in rows:
            if isinstance(row, Run) or not is_blank(row.cells):
                yield row
                continue
            first = row.line
            if self.runs and (self.runs[-1][0].stop, self.runs[-1][1]) == (first, len(row.cells)):
                first = self.runs.pop()[0].start
            self.runs.append((range(first, row.line + 1), len(row.cells)))

    def _before(self, line: float, width: int, *, inside: bool) -> Iterator[range]:
        """The runs above a line that may be records. In text, those have their separators."""
        while self.runs and self.runs[0][0].start < line:
            lines, fields = self.runs.popleft()
            if (inside or fields) if self.sheet else (fields > 1 or width == 1):
                yield lines

    def _report(self, skipped: list[range], what: str) -> None:
        if skipped:
            warn(
                f"{self.where} {skipped[0].start}: skipped "
                f"{counted(sum(map(len, skipped)), 'empty row')} as {what}. To get an answer for "
                "a record whose values are all missing, write NA in its cells."
            )

    def put_back(
        self, body: Iterable[Row | Run], head: list[Row], start: int, width: int
    ) -> Iterator[Row | Run]:
        """Yield the data with its empty records. `head[start]` is the first row of data."""
        above = list(self._before(head[max(start - 1, 0)].line, width, inside=False))
        self._report([] if start else above, "padding above the table")
        steps = {b.line - a.line for a, b in pairwise(head[start:])}
        spaced = len(head) - start >= _FEWEST_SPACED_ROWS and len(steps) == 1 and steps != {1}
        spacing: list[range] = []
        for row in body:
            for lines in self._before(row.line, width, inside=True):
                if spaced:
                    spacing.append(lines)
                else:
                    yield from (Row(line, [None] * width) for line in lines)
            yield row
        self._report(spacing, "spacing, since the rows of data are evenly apart")
        below = list(self._before(float("inf"), width, inside=False))
        self._report(below, "padding below the table")
