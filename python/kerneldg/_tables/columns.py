"""Finding the columns that an option names."""

import re
from collections.abc import Sequence

from .._base.text import NameIndex, as_text, listed
from .chunks import Chunk
from .fcs import ambiguous
from .limits import TableError


def is_position(name: str) -> bool:
    return bool(re.fullmatch(r"[1-9][0-9]{0,8}|last", name))


def find_columns(
    cells: Chunk, wanted: Sequence[str], *, positions: bool = True, repeats: bool = False
) -> list[int]:
    """Look each column up by name or, with `positions`, by its number from 1 or as "last".

    With `repeats`, a name that several columns share gives all of them.
    """
    index, wanted = NameIndex(cells.names), [as_text(name) for name in wanted]
    if not positions:
        return index.columns(wanted, cells.source)
    width = max((j + 1 for j, name in enumerate(cells.names) if name not in cells.aside), default=0)
    markers, found = NameIndex(cells.markers), list[int]()
    for name in wanted:
        matches = index.matches(name)
        if name and (marked := markers.matches(name)):
            found += (matches := sorted({*matches, *marked}))
            if len(matches) > 1 and not repeats:
                raise ambiguous(cells, name, matches)
        elif not matches and is_position(name):
            found.append((width if name == "last" else int(name)) - 1)
            if not 0 <= found[-1] < width:
                raise TableError(f"{cells.source} has {width} columns, so no column {name}.")
        elif not matches and not cells.named:
            others = f", or name {listed(sorted(cells.aside))}" if cells.aside else ""
            raise TableError(
                f"{cells.source} has no header, so no column {name!r}. Give a position from 1 to "
                f"{width}, or 'last'{others or '; or pass --header if the first row holds names'}."
            )
        else:
            found += matches if matches and repeats else index.columns([name], cells.source)
    return found
