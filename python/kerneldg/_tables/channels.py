"""A cytometer's channels, which have two names: the detector's, and that of the marker it saw."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from .._base.checks import warn
from .._base.text import NameIndex, listed, loose
from .chunks import Chunk
from .limits import TableError, TableNote


def panel(cells: Chunk) -> dict[str, str]:
    """Each channel's marker, "" if it has none. Other tables have no channels."""
    return dict(zip(cells.names, cells.markers, strict=False))


def ambiguous(cells: Chunk, name: str, places: Sequence[int]) -> TableError:
    channels = listed(f"{j + 1}: {cells.names[j]}" for j in places)
    return TableError(
        f"{cells.source}: {name!r} is ambiguous, as it names the channels {channels}."
    )


def with_names_of(cells: Chunk, wanted: Sequence[str], trained: Mapping[str, str]) -> Chunk:
    """The chunk, with each column that stands for a wanted one under that one's name.

    `trained` is the `panel` that the wanted names come from. A marker counts before a detector,
    since another panel may put it on another detector.
    """
    if not (cells.markers or trained):
        return cells
    own = cells.markers or ("",) * len(cells.names)
    detectors, markers = NameIndex(cells.names), NameIndex(own)
    uses = Counter(map(loose, trained.values()))

    def either(name: str) -> list[int]:
        return sorted({*detectors.matches(name), *markers.matches(name)})

    def find(name: str) -> list[int]:
        marker, at = trained.get(name), detectors.matches(name)
        if marker is not None and (same := [j for j in at if loose(own[j]) == loose(marker)]):
            return same
        if marker and uses[loose(marker)] == 1 and (found := either(marker)):
            if len(found) > 1:
                raise ambiguous(cells, marker, found)
            if at and at != found:
                moved = f"{marker!r} is read from {cells.names[found[0]]!r}, not from {name!r}"
                warn(f"{cells.source}: {moved} as in training.", TableNote)
            return found
        if marker and len(at) == 1 and own[at[0]]:
            warn(
                f"{cells.source}: {name!r} has the marker {own[at[0]]!r}, and is read as the "
                f"{marker!r} that it had in training."
            )
        return either(name)

    chosen: dict[int, str] = {}
    for name in wanted:
        if len(found := find(name)) > 1:
            raise ambiguous(cells, name, found)
        if found and (other := chosen.setdefault(found[0], name)) != name:
            both = listed(trained.get(each) or each for each in (other, name))
            raise TableError(
                f"{cells.source}: the channel {cells.names[found[0]]!r} is ambiguous, as by its "
                f"detector and its marker it stands for both of {both}."
            )
    # A detector whose name has gone to another channel must not answer to it too.
    taken = set(map(loose, chosen.values()))
    names = [
        chosen.get(j, f"{name} ({own[j]})" if loose(name) in taken else name)
        for j, name in enumerate(cells.names)
    ]
    return replace(cells, names=names, markers=())
