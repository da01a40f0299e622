"""What every format's reader takes and gives."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from .._base import Array


@dataclass(frozen=True)
class ReadOptions:
    """What the user settled about a file. None leaves the choice to the reader."""

    sep: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header: bool | None = None
    quotes: bool | None = None
    skip_rows: int | None = None
    sheet: str | None = None  # of a workbook, or the matrix of an array file
    transpose: bool = False  # whether the file has a column for each sample
    missing: tuple[str, ...] = ()
    layer: str | None = None  # of an h5ad file, in place of X
    obsm: str | None = None  # likewise
    compensate: bool | None = None  # by an FCS file's own spillover matrix
    use_time: bool = False  # whether its time channel is a feature
    expected: tuple[str, ...] = ()  # columns that the caller wants, which help to find the header
    every_record: bool = False  # whether an empty record is a row, as where each gets an answer


class Labelled(str):
    """A value's label. Where a number is wanted, the cell is its `code`, or missing if NaN."""

    code: float


class Row(NamedTuple):
    """A row of a text file or a sheet, with its number there, from 1."""

    line: int
    cells: list[Any]
    spans: bool = False  # whether some of its cells are merged sideways, as headings often are


class Run(NamedTuple):
    """Consecutive records of a text file that are plainly data, not yet split into cells."""

    lines: Array
    records: list[str]

    @property
    def line(self) -> int:
        return int(self.lines[0])

    def part(self, start: int, stop: int | None = None) -> "Run":
        return Run(self.lines[start:stop], self.records[start:stop])


@dataclass(frozen=True, eq=False)
class Chunk:
    """Consecutive rows of a table, with the values as the file holds them."""

    source: str
    names: list[str]
    columns: list[Array]  # of a text file, `Spelled`, which np.asarray makes an array of objects
    lines: Array  # where each row is in the file
    unit: str = "row"  # what `lines` counts
    named: bool = True  # False if the names are positions
    sep: str | None = None
    aside: frozenset[str] = field(default_factory=frozenset)  # columns that are no features
    sparse: bool = False  # whether the columns that the file does not mention are zeros
    site: str | None = None  # the column of domains, where the format itself tells them
    markers: tuple[str, ...] = ()  # of an FCS file: each column's second name, or ""
    as_stored: bool = False  # of an FCS file: whether nothing has settled its compensation

    def place(self, row: int, column: int) -> str:
        """Where a cell is, for a message."""
        return f"{self.source}, {self.unit} {self.lines[row]}, column {self.names[column]!r}"
