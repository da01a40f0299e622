"""The limits on tables, and the one kind of error that a bad file gives."""

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .._base.system import available_bytes

MOST_COLUMNS = 200_000
MOST_CLASSES = 1_000
MOST_DOMAINS = 10_000
MOST_CELLS = 500_000_000  # held at once: training tables, and array files
MOST_SHEET_CELLS = 50_000_000
LONGEST_ROW = 10_000_000  # characters

# A chunk of text takes some 70 bytes a cell.
CHUNK_CELLS = 500_000

# Real workbooks unpack to about 10 times their size, and the emptiest real arrays to 200 times.
_MOST_EXPANSION = 500
_ALWAYS_UNPACKED = 64 * 2**20


class TableError(ValueError):
    """A file that cannot be read as asked. The message names the file and the remedy."""


class EmptyTable(TableError):
    """A file with no rows, which is no fault in one part of a table."""


class TableNote(UserWarning):
    """A choice that the reader made, and that is usually right."""

    heading = "note"  # which the command line prints in place of "warning"


class Unreadable:
    """A cell that has no value to give. It is refused when used, so other columns still serve."""

    def __init__(self, problem: str) -> None:
        self.problem = problem

    def __str__(self) -> str:
        raise TableError(self.problem)


def chunk_rows(width: int) -> int:
    """Each column of a chunk has a fixed cost, so a very wide table gets larger chunks."""
    width = max(1, width)
    return max(1, CHUNK_CELLS // width, min(width // 100, 16 * CHUNK_CELLS // width))


def check_limit(count: int, most: int, what: str, source: object) -> None:
    if count > most:
        raise TableError(f"{source} has {count:,} {what} or more; the limit is {most:,}.")


def check_room(n_bytes: int, source: object) -> None:
    """Refuse to go on reading when the memory left is less than `n_bytes`."""
    if n_bytes > _ALWAYS_UNPACKED and n_bytes > available_bytes():
        raise TableError(f"{source} does not fit in the memory available. Use part of it.")


def most_unpacked_from(n_bytes: int) -> int:
    """The most bytes that so many compressed ones may unpack to."""
    return max(_ALWAYS_UNPACKED, _MOST_EXPANSION * n_bytes)


def most_unpacked(path: Path) -> int:
    """The most bytes that a compressed file may unpack to."""
    return most_unpacked_from(path.stat().st_size)


def check_archive(path: Path) -> None:
    """Refuse a zip file that unpacks to too much, before unpacking any of it."""
    with zipfile.ZipFile(path) as archive:
        size = sum(member.file_size for member in archive.infolist())
    check_limit(size, most_unpacked(path), "bytes of unpacked data", path)
    check_room(size, path)


@contextmanager
def damaged_as_error(path: Path, kind: str) -> Iterator[None]:
    """Turn whatever another library raises for a damaged file into a TableError."""
    try:
        yield
    except (TableError, ImportError, Warning):
        raise
    except Exception as error:
        reason = " ".join(str(error).split())[:200] or type(error).__name__
        raise TableError(f"{path} is damaged, or is not {kind}: {reason}") from error
