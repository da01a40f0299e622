"""FCS files of flow and mass cytometry: their events, their spillover, and their channels' names.

FlowIO would hold all the events, cannot read Cytek's 24-bit integers, and departs from the standard
on supplemental TEXT, escaped delimiters and the scale of a channel.

Keywords come from the primary and the supplemental TEXT. Floats are linear whatever $PnE says, and
time is multiplied by $TIMESTEP. Events are floats or integers of 1 to 8 bytes; histograms, ASCII
events and packed bits are refused. In a folder, names must end in .fcs or .lmd.

Markers match if they differ only by a dye or metal, as CD4 and CD4 FITC do. FlowJo's Comp-FL1,
FJComp-FL1 or <FL1> is not read as FL1, or the reverse, without --compensate or --no-compensate.
"""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from .._base import Array
from .._base.checks import warn
from .._base.text import NameIndex, as_text, counted, listed, loose
from .chunks import Chunk, ReadOptions
from .limits import CHUNK_CELLS, MOST_COLUMNS, TableError, TableNote, check_limit, damaged_as_error

START = rb"FCS\d\.\d {4}"
_HEADER_BYTES = 58
# Those with HDR are Miltenyi's clock, event counters and volume.
_TIME = re.compile(r"time([\W_\d].*)?|hdr-(t|ce|se|v)", re.IGNORECASE)
_BITS = {"I": range(8, 65, 8), "F": [32], "D": [64]}
# Beyond this condition number, no digit of a float32 value would survive.
_WORST_CONDITION = 1e7
# How FlowJo names a compensated channel.
_COMPENSATED = re.compile(r"(?:FJ)?Comp-(.+)|<(.+)>", re.IGNORECASE)
_SCATTER = re.compile(r"[FS]SC?\b", re.IGNORECASE)
# Words beside a marker's name that tell only its dye, its metal or the measure of the pulse.
_LABEL = re.compile(
    r"fitc|pe|apc|percp|cy\d*|(bv|buv|bb|af|ef|v)\d{3}|(fl|pc)\d+|alexa|fluor|\d{3}|ecd|h7|"
    r"pacific|blue|(89|1\d\d|209)[a-z]{1,2}|(?!cd)[a-z]{1,2}1\d\d(di)?|anti|height|area|log"
)

# The keywords.


@dataclass(frozen=True)
class _DataSet:
    text: dict[str, str]  # by names in lower case, without "$"
    header: tuple[int, int]  # the first and last byte of the events, as the header has them

    def __getitem__(self, key: str) -> str:
        if key not in self.text:
            raise ValueError(f"it lacks the keyword ${key.upper()}")
        return self.text[key]

    def number(self, key: str, otherwise: float) -> float:
        """Some makers write a decimal comma."""
        return float(self.text.get(key, "").replace(",", ".") or otherwise)

    @property
    def channels(self) -> range:
        return range(1, int(self["par"]) + 1)

    def kind(self, n: int) -> str:
        return (self.text.get(f"p{n}datatype") or self["datatype"]).upper()


def _pairs(segment: bytes, delimiter: bytes) -> dict[str, str]:
    """A delimiter within a value is doubled. Some makers write empty values, and no last one."""
    try:
        text = segment.decode()
    except UnicodeDecodeError:
        text = segment.decode("latin-1")
    end = re.escape(mark := delimiter.decode("latin-1"))
    pairs = re.findall(f"([^{end}]++)(?:{end}((?:[^{end}]|{end}{end})*+){end}?|\\Z)", text)
    pairs.sort(key=lambda pair: pair[0].startswith("$"))  # the standard's own come last, and win
    return {k.strip("$ ").lower(): value.replace(2 * mark, mark).strip() for k, value in pairs}


def _keywords(path: Path, offset: int) -> _DataSet:
    """The data set that starts at `offset`, with its primary and supplemental TEXT."""
    with path.open("rb") as file:

        def segment(first: int, last: int) -> bytes:
            if not 0 < first < last < path.stat().st_size - offset:
                return b""
            file.seek(offset + first)
            return file.read(last + 1 - first)

        file.seek(offset)
        if not re.match(START, header := file.read(_HEADER_BYTES)):
            raise ValueError("it has no FCS header")
        first, last, start, stop = (
            int(header[at : at + 8].strip() or 0) for at in (10, 18, 26, 34)
        )
        if not (primary := segment(first, last)):
            raise ValueError("its keywords are cut short")
        text = _pairs(primary, mark := primary[:1])
        first, last = (int(text.get(key) or 0) for key in ("beginstext", "endstext"))
        if not (more := segment(first, last)) and 0 < first < last:
            warn(f"{path} ends before its supplemental TEXT, so any markers there are lost.")
    if more.startswith((mark, b"$")):  # some makers keep an archive or XML there
        text = _pairs(more, mark) | text
    return _DataSet(text, (start, stop))


def _data_set(path: Path, chosen: str | None) -> tuple[_DataSet, int]:
    """The first data set, or of several the one that --sheet numbers, and where it starts."""
    flow, offset, number = _keywords(path, 0), 0, 1
    while (step := int(flow.text.get("nextdata") or 0)) > 0 and chosen != str(number):
        if chosen is None:
            warn(f"{path} holds several data sets. The first is read; --sheet 2 reads the next.")
            break
        offset, number = offset + step, number + 1
        flow = _keywords(path, offset)
    if number > 1 and chosen != str(number):
        raise TableError(f"{path} has data sets 1 to {number}, so --sheet cannot be {chosen!r}.")
    return flow, offset


# The events.


def _event_type(flow: _DataSet, path: Path) -> np.dtype[Any]:
    """An event's bytes: a field for each channel."""
    text, channels = flow.text, flow.channels
    if (named := sum(f"p{n}n" in text for n in channels)) < len(channels):
        raise ValueError(f"it names {named} of its {len(channels)} channels")
    if text.get("mode", "L").strip().upper() != "L":
        raise TableError(f"{path} holds histograms, not events. Export it in list mode.")
    order = [int(place) for place in flow["byteord"].split(",")]
    if order not in (sorted(order), sorted(order, reverse=True)):
        raise TableError(f"{path} has the mixed byte order {order}. Export it as FCS 3.1.")
    end, fields = "<" if order[0] == 1 else ">", list[tuple[Any, ...]]()
    for n in channels:
        kind, bits = flow.kind(n), text.get(f"p{n}b", "")
        if not bits.isdecimal() or int(bits) not in _BITS.get(kind, ()):
            raise TableError(
                f"{path} stores channel {n} as $DATATYPE {kind} with $P{n}B {bits or 'absent'}, "
                "which is not read. Export it as FCS 3.1, with floating-point values."
            )
        size = int(bits) // 8
        # The name keeps the byte order, which single bytes do not.
        fields.append((f"{end}{n}", "u1", (size,)) if kind == "I" else (f"{n}", f"{end}f{size}"))
    return np.dtype(fields)


def _start_of_events(flow: _DataSet, size: int) -> int:
    """The header and the keywords both say where the events are, and often only one is right."""
    header, total = flow.header, int(flow["tot"])
    text = [int(flow.text.get(key, "").strip() or 0) for key in ("begindata", "enddata")]
    spare = {(start, stop + 1 - start - size) for start, stop in (header, text) if start > 0}
    # Many makers count one byte too many, and some pad the end by less than an event.
    for most in (0, 1, size // total - 1):
        starts = {start for start, extra in spare if 0 <= extra <= most}
        if len(starts) > 1:
            raise ValueError("its header and its keywords disagree on where the events start")
        if starts:
            return int(starts.pop())
    raise ValueError(f"its data are not the size of the {counted(total, 'event')} stated")


def _values(stored: Array, order: str, flow: _DataSet, n: int) -> Array:
    """Channel n on a linear scale. Only integers can be logarithmic, and those have no gain."""
    top = float(flow[f"p{n}r"])
    if stored.ndim == 2:  # an integer's bytes; bits beyond the channel's range are flags
        places = 256 ** np.arange(stored.shape[1], dtype=np.uint64)
        bits = min(64, (max(1, int(top)) - 1).bit_length())
        stored = stored @ (places if order == "<" else places[::-1]) & np.uint64(2**bits - 1)
        decades, lowest = map(float, (flow.text.get(f"p{n}e") or "0,0").split(","))
        if decades > 0:
            return np.asarray(10 ** (decades * stored / top) * (lowest or 1))
    if flow[f"p{n}n"].lower() == "time":
        return stored.astype(np.float64) * flow.number("timestep", 1)
    return stored.astype(np.float64) / (flow.number(f"p{n}g", 1) or 1)


def _names(flow: _DataSet) -> tuple[list[str], tuple[str, ...]]:
    """Each channel's detector and marker. Where a detector is repeated, they trade places."""
    detectors, markers = (
        [as_text(flow.text.get(f"p{n}{key}", "")) for n in flow.channels] for key in "ns"
    )
    uses = Counter(detectors)
    pairs = [
        (marker, name) if marker and (uses[name] > 1 or not name) else (name, marker)
        for name, marker in zip(detectors, markers, strict=True)
    ]
    return [name for name, _ in pairs], tuple("" if m == name else m for name, m in pairs)


def read_fcs(path: Path, options: ReadOptions) -> Iterator[Chunk]:
    """Read the events, with gain, logarithmic amplification and the time step undone."""
    with damaged_as_error(path, "an FCS file"), path.open("rb") as file:
        flow, offset = _data_set(path, options.sheet)
        check_limit(len(flow.channels), MOST_COLUMNS, "channels", path)
        if (total := int(flow["tot"])) < 1 or not flow.channels:
            raise TableError(f"{path} has no events.")
        event = _event_type(flow, path)
        start = offset + _start_of_events(flow, total * event.itemsize)
        if start + total * event.itemsize > path.stat().st_size:
            raise ValueError("it ends before its last event")
        names, markers = _names(flow)
        clocks = frozenset(() if options.use_time else filter(_TIME.fullmatch, names))
        if clocks and not options.every_record:
            warn(f"Left out as time: {listed(sorted(clocks))}; see --use-time.", TableNote)
        unmixing, as_stored = None, options.compensate is None
        if options.compensate:
            channels, matrix = _spillover(flow.text, names, markers, path)
            unmixing = np.linalg.inv(matrix)
            if np.array_equal(matrix, np.eye(len(matrix))):
                warn(f"{path}: its spillover matrix is the identity, so compensating does nothing.")
            elif done := [names[j] for j in channels if _COMPENSATED.fullmatch(names[j])]:
                raise cannot_compensate(path, f"by their names, {listed(done)} have been")
        elif as_stored:
            with suppress(TableError):  # without spillover there is nothing to settle
                matrix = _spillover(flow.text, names, markers, path)[1]
                plain = not any(map(_COMPENSATED.fullmatch, names))
                as_stored = not (plain and np.array_equal(matrix, np.eye(len(matrix))))
        file.seek(start)
        step = max(1, CHUNK_CELLS // len(names))
        for first in range(0, total, step):
            count = min(step, total - first)
            events = np.frombuffer(file.read(count * event.itemsize), event)
            fields = enumerate(event.names or (), 1)
            with np.errstate(over="ignore", invalid="ignore"):  # refused later, with their place
                values = np.array([_values(events[key], key[0], flow, n) for n, key in fields])
                if unmixing is not None:
                    values[channels] = unmixing.T @ values[channels]
            lines = np.arange(first, first + count) + 1
            cells = Chunk(str(path), names, list(values), lines, "event", aside=clocks)
            yield replace(cells, markers=markers, as_stored=as_stored)


# Spillover.


def cannot_compensate(
    source: object, reason: str = "only an FCS file has a spillover matrix"
) -> TableError:
    return TableError(
        f"{source} cannot be compensated: {reason}. If its values are compensated already, or "
        "need not be, pass --no-compensate."
    )


def _spillover(
    keywords: Mapping[str, str], names: Sequence[str], markers: Sequence[str], source: object
) -> tuple[list[int], Array]:
    """The channels to compensate, and their spillover matrix, which has an inverse.

    The keyword holds n, n channels, and then a row for each dye: its share in each channel.
    """
    keys = "spillover", "spill"  # the standard's, and BD's older one
    text = next(filter(None, (keywords.get(key, "").strip(" ,") for key in keys)), "0")
    count, *parts = map(as_text, text.split(","))
    if not count.isdecimal() or not (n := int(count)):
        raise cannot_compensate(source, "it has no spillover matrix ($SPILLOVER or SPILL)")
    try:
        matrix = np.array(parts[n:], float).reshape(n, n)
    except ValueError:
        reason = f"its spillover matrix names {n} channels, but does not hold {n * n} numbers"
        raise cannot_compensate(source, reason) from None
    numbers = [str(j + 1) for j in range(len(names))]  # as Accuri names them
    indexes, channels = [NameIndex(own) for own in (names, markers, numbers)], []
    for name in parts[:n]:
        found = next(filter(None, (index.matches(name) for index in indexes)), [])
        if len(found) != 1 or found[0] in channels:
            reason = f"{name!r} in its spillover matrix is not exactly one of its channels"
            raise cannot_compensate(source, reason)
        channels += found
    if not np.isfinite(matrix).all() or np.linalg.cond(matrix) > _WORST_CONDITION:
        raise cannot_compensate(source, "its spillover matrix has no inverse")
    return channels, matrix


# A channel has two names: the detector's, and that of the marker it saw.


def panel(cells: Chunk) -> dict[str, str]:
    """Each channel's marker, "" if it has none. Other tables have no channels."""
    return dict(zip(cells.names, cells.markers, strict=False))


def ambiguous(cells: Chunk, name: str, places: Sequence[int]) -> TableError:
    channels = listed(f"{j + 1}: {cells.names[j]}" for j in places)
    return TableError(
        f"{cells.source}: {name!r} is ambiguous, as it names the channels {channels}."
    )


def _detector(name: str) -> str:
    """A channel's name, without the mark of compensation."""
    return (found[1] or found[2]) if (found := _COMPENSATED.fullmatch(name)) else name


def _antigen(marker: str, detector: str) -> str:
    """What "CD4 FITC", "145Nd_CD4" and "cd-4" share. It is "" if the marker names only a dye."""
    words, own = (re.findall(r"[^\W_]+(?:\.\d)?", text.lower()) for text in (marker, detector))
    words = [word for word in words if word not in own and not _LABEL.fullmatch(word.split(".")[0])]
    return "".join(words)


def _check_marker(cells: Chunk, j: int, name: str, marker: str) -> None:
    """Refuse to read channel j as `name`, if it saw something else than `marker`."""
    own = cells.markers[j]
    antigens = _antigen(own, cells.names[j]), _antigen(marker, name)
    # Numbers that are taken for a dye's may be all that tells two markers apart.
    numbers = [set(re.findall(r"(?i)cd\W?(\d+)", text)) for text in (own, marker)]
    same = antigens[0] == antigens[1] and numbers[0] == numbers[1]
    if all(antigens) and not same and not _SCATTER.match(name):
        raise TableError(
            f"{cells.source}: {cells.names[j]!r} has the marker {own!r}, but had {marker!r} in "
            f"training, which no channel here has. Fit without it, with --drop {name}; or, if they "
            "are one marker, give them one name in the files."
        )
    warn(f"{cells.source}: {name!r} has the marker {own!r}, taken for {marker!r}.", TableNote)


def _check_compensation(cells: Chunk, j: int, name: str) -> None:
    """Refuse to read raw events for compensated ones, or the reverse, unless told how to."""
    own = cells.names[j]
    if not cells.as_stored or (own == _detector(own)) == (name == _detector(name)):
        return
    remedy = (
        "Pass --compensate to apply the file's own spillover matrix"
        if own == _detector(own)
        else "Give the raw file, or fit with --compensate"
    )
    raise TableError(
        f"{cells.source} has {own!r} where training had {name!r}, and by their names only one is "
        f"compensated. {remedy}; or pass --no-compensate if both are compensated already."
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
    bare = NameIndex([_detector(name) for name in cells.names])
    uses = Counter(map(loose, trained.values()))

    def either(name: str) -> list[int]:
        return sorted({*detectors.matches(name), *markers.matches(name)})

    def find(name: str) -> list[int]:
        marker, at = trained.get(name), detectors.matches(name)
        if not at and cells.markers and marker is not None:
            at = bare.matches(_detector(name))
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
            antigen = _antigen(marker, name)
            alike = [j for j, m in enumerate(own) if _antigen(m, cells.names[j]) == antigen]
            at = alike if antigen and len(alike) == 1 and uses[loose(marker)] == 1 else at
            _check_marker(cells, at[0], name, marker)
            return at
        return either(name) or at

    chosen: dict[int, str] = {}
    for name in wanted:
        if len(found := find(name)) > 1:
            raise ambiguous(cells, name, found)
        if found and name in trained:
            _check_compensation(cells, found[0], name)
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
