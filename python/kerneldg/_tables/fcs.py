"""FCS files of flow and mass cytometry. FlowIO reads the keywords, and scales the values.

The events are unpacked here, a chunk at a time. FlowIO would hold them all, cannot read Cytek's
24-bit integers, and takes a byte order that it does not know for the machine's.
"""

import re
from collections import Counter
from collections.abc import Iterator
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np

from .._base import Array
from .._base.checks import warn
from .._base.system import require
from .._base.text import as_text, counted
from .chunks import Chunk, ReadOptions
from .limits import CHUNK_CELLS, MOST_COLUMNS, TableError, TableNote, check_limit, damaged_as_error
from .spillover import compensation

START = rb"FCS\d\.\d {4}"
_HEADER_BYTES = 58
_TIME = re.compile(r"time([\W_\d].*)?|hdr-t", re.IGNORECASE)  # the last is Miltenyi's
_BITS = {"I": range(8, 65, 8), "F": [32], "D": [64]}


def _mended(text: bytes) -> bytes:
    """The keywords, without the breaches of the standard that FlowIO would misread or refuse."""
    mark = text[:1]
    end = re.escape(mark)
    # An empty value would read as an escaped delimiter, and hide the next keyword.
    text = re.sub(rb"(?<!%b)%b{2}(?=\$|SPILL)" % (end, end), lambda _: mark + b" " + mark, text)
    text += b"" if text.endswith(mark) else mark
    # FlowIO never asks for a name that ends in "_". That hides blank numbers, and the analysis.
    unused = rb"(?i)(?<=%b)\$?(?:(?:P\d+[EG]|NEXTDATA)(?=%b +%b)|(?:BEGIN|END)ANALYSIS(?=%b))"
    text = re.sub(unused % ((end,) * 4), rb"\g<0>_", text)
    return re.sub(rb"(?i)(\$(?:P\d+G|TIMESTEP)%b *\d+),(?=\d+ *%b)" % (end, end), rb"\1.", text)


def _keywords(path: Path, offset: int) -> Any:
    """The data set that starts at `offset`, as a FlowData without events."""
    flowio = require("flowio", "fcs")
    with path.open("rb") as file:
        file.seek(offset)
        if not re.match(START, header := file.read(_HEADER_BYTES)):
            raise ValueError("it has no FCS header")
        first, last, start, stop = (
            int(header[at : at + 8].strip() or 0) for at in (10, 18, 26, 34)
        )
        file.seek(offset + first)
        if not 0 < last - first < len(text := file.read(last + 1 - first)):
            raise ValueError("its keywords are cut short")
    text = _mended(text)
    places = b"%8d" * 6 % (_HEADER_BYTES, _HEADER_BYTES + len(text) - 1, 0, 0, 0, 0)
    try:
        flow = flowio.FlowData(
            BytesIO(header[:10] + places + text),
            only_text=True,
            use_header_offsets=True,
            nextdata_offset=0,
        )
    except KeyError as error:
        raise ValueError(f"it lacks the keyword ${error.args[0].upper()}") from None
    flow.header |= {"data_start": start, "data_stop": stop}
    return flow


def _data_set(path: Path, chosen: str | None) -> tuple[Any, int]:
    """The first data set, or of several the one that --sheet numbers, and where it starts."""
    flow, offset, number = _keywords(path, 0), 0, 1
    while (step := int(flow.text.get("nextdata", 0))) > 0 and chosen != str(number):
        if chosen is None:
            warn(f"{path} holds several data sets. The first is read; --sheet 2 reads the next.")
            break
        offset, number = offset + step, number + 1
        flow = _keywords(path, offset)
    if number > 1 and chosen != str(number):
        raise TableError(f"{path} has data sets 1 to {number}, so --sheet cannot be {chosen!r}.")
    return flow, offset


def _event_type(flow: Any, path: Path) -> np.dtype[Any]:
    """An event's bytes: a field for each channel."""
    text, channels = flow.text, range(1, flow.channel_count + 1)
    if sorted(flow.channels) != list(channels):
        raise ValueError(f"it names {len(flow.channels)} of its {len(channels)} channels")
    if text.get("mode", "L").strip().upper() != "L":
        raise TableError(f"{path} holds histograms, not events. Export it in list mode.")
    order = [int(place) for place in text["byteord"].split(",")]
    if order not in (sorted(order), sorted(order, reverse=True)):
        raise TableError(f"{path} has the mixed byte order {order}. Export it as FCS 3.1.")
    end, fields = "<" if order[0] == 1 else ">", list[tuple[Any, ...]]()
    for n in channels:
        kind = text.get(f"p{n}datatype", flow.data_type).strip().upper()
        bits = text.get(f"p{n}b", "").strip()
        if not bits.isdecimal() or int(bits) not in _BITS.get(kind, ()):
            raise TableError(
                f"{path} stores channel {n} as $DATATYPE {kind} with $P{n}B {bits or 'absent'}, "
                "which is not read. Export it as FCS 3.1, with floating-point values."
            )
        size = int(bits) // 8
        # The name keeps the byte order, which single bytes do not.
        fields.append((f"{end}{n}", "u1", (size,)) if kind == "I" else (f"{n}", f"{end}f{size}"))
    return np.dtype(fields)


def _start_of_events(flow: Any, size: int) -> int:
    """The header and the keywords both say where the events are, and often only one is right."""
    header = flow.header["data_start"], flow.header["data_stop"]
    text = [int(flow.text.get(key, "").strip() or 0) for key in ("begindata", "enddata")]
    spare = {(start, stop + 1 - start - size) for start, stop in (header, text) if start > 0}
    # Many makers count one byte too many, and some pad the end by less than an event.
    for most in (0, 1, size // flow.event_count - 1):
        starts = {start for start, extra in spare if 0 <= extra <= most}
        if len(starts) > 1:
            raise ValueError("its header and its keywords disagree on where the events start")
        if starts:
            return int(starts.pop())
    raise ValueError(
        f"its data are not the size of the {counted(flow.event_count, 'event')} stated"
    )


def _unpacked(events: Array, flow: Any) -> Array:
    values = np.empty((len(events), flow.channel_count))
    for j, name in enumerate(events.dtype.names or ()):
        column = events[name]
        if column.ndim == 2:  # an integer's bytes; bits beyond the channel's range are flags
            places = 256 ** np.arange(column.shape[1], dtype=np.uint64)
            bits = min(64, (max(1, int(flow.pnr_values[j])) - 1).bit_length())
            column = column @ (places if name[0] == "<" else places[::-1]) & np.uint64(2**bits - 1)
        with np.errstate(invalid="ignore"):  # signalling NaNs
            values[:, j] = column
    return values


def _names(flow: Any) -> tuple[list[str], tuple[str, ...]]:
    """Each channel's detector and marker. Where a detector is repeated, they trade places."""
    detectors, markers = (list(map(as_text, own)) for own in (flow.pnn_labels, flow.pns_labels))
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
        check_limit(flow.channel_count, MOST_COLUMNS, "channels", path)
        if flow.event_count < 1 or flow.channel_count < 1:
            raise TableError(f"{path} has no events.")
        event, total = _event_type(flow, path), flow.event_count
        start = offset + _start_of_events(flow, total * event.itemsize)
        if start + total * event.itemsize > path.stat().st_size:
            raise ValueError("it ends before its last event")
        names, markers = _names(flow)
        clocks = frozenset(() if options.use_time else filter(_TIME.fullmatch, names))
        if clocks and not options.every_record:
            warn(f"The channel {min(clocks)!r} is no feature; see --use-time.", TableNote)
        unmixing = compensation(flow.text, names, markers, path) if options.compensate else None
        file.seek(start)
        step = max(1, CHUNK_CELLS // len(names))
        for done in range(0, total, step):
            count = min(step, total - done)
            flow.events = _unpacked(np.frombuffer(file.read(count * event.itemsize), event), flow)
            with np.errstate(over="ignore", invalid="ignore"):  # refused later, with their place
                values = flow.as_array()
                if unmixing is not None:
                    channels, inverse = unmixing
                    values[:, channels] = values[:, channels] @ inverse
            columns, lines = list(values.T.copy()), np.arange(done, done + count) + 1
            yield Chunk(str(path), names, columns, lines, "event", aside=clocks, markers=markers)
