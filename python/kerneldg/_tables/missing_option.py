"""What --missing says: a VALUE for every column, or COLUMN=VALUE for one."""

from collections.abc import Collection, Sequence
from contextlib import suppress

from .._base.checks import warn
from .._base.text import NameIndex, as_text
from .chunks import Chunk
from .columns import find_columns


def with_column_names(
    missing: Sequence[str], heads: Sequence[Chunk], known: Collection[str] = ()
) -> tuple[str, ...]:
    """The entries with each COLUMN, which may be a position, as a file names it.

    A column in `known` need not be in any of the files.
    """

    def named(entry: str) -> str:
        column, _, value = entry.rpartition("=")
        if not column.strip() or column in known:
            return entry
        for head in heads:
            with suppress(ValueError):
                return f"{head.names[find_columns(head, [column])[0]]}={value}"
        warn(f"--missing {entry!r}: no column is named {column!r}, so the whole text is the gap.")
        return entry

    return tuple(map(named, missing))


def gaps_by_column(missing: Sequence[str], names: Sequence[str]) -> list[set[str]]:
    """For each column, the user's ways to write a gap."""
    index, gaps = NameIndex(names), [set(map(as_text, missing)) for _ in names]
    for column, _, value in (entry.rpartition("=") for entry in missing):
        for j in index.matches(as_text(column)) if column else ():
            gaps[j].add(as_text(value))
    return gaps
