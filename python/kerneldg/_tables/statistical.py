"""Stata, SPSS and SAS files, with their value labels and declared missing codes.

Stata's are read by pandas, which streams them and needs no extra. The others need pyreadstat.

SAS value labels come from a catalogue beside the file, with its name or `formats` and the ending
.sas7bcat. A variable is read as its labels if every value that occurs has one, or all but one do
and at least two. The codes still serve a model that was fitted on numbers.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .._base import Array
from .._base.checks import warn
from .._base.system import require
from .._base.text import MISSING, as_text, listed
from .chunks import Chunk, Labelled, ReadOptions
from .limits import (
    MOST_CELLS,
    MOST_COLUMNS,
    TableError,
    TableNote,
    check_limit,
    check_room,
    chunk_rows,
    damaged_as_error,
)

SPSS_START = rb"\$FL[23]@"
SAS_START = rb"\0{12}\xc2\xea\x81"
XPORT_START = rb"HEADER RECORD\*{7}"

Labels = dict[Any, str]  # of one variable, by code

_NO_ANSWER = re.compile(
    r"missing|unknown|refus(ed|al)|declined|do(n.?t| not) know|no (answer|response)"
    r"|not (applicable|answered|asked|known|measured|recorded|stated)",
    re.IGNORECASE,
)


def _is_no_answer(label: str) -> bool:
    return label.lower() in MISSING or bool(_NO_ANSWER.fullmatch(label))


def _are_categories(seen: set[Any], labels: Labels) -> bool:
    """Whether the labels name a variable's values, and not just a few points of a measurement."""
    unlabelled = len(seen - labels.keys())
    answers = sum(not _is_no_answer(labels[code]) for code in seen & labels.keys())
    # One code may have been forgotten. A scale with labelled ends or midpoint lacks more.
    return not unlabelled or (unlabelled == 1 and answers > 1)


def _label(code: Any, text: str) -> str:
    if isinstance(code, str):
        return text
    cell = Labelled(text)
    cell.code = np.nan if _is_no_answer(text) else code
    return cell


def _column(series: Any, shown: dict[Any, Any]) -> Array:
    """A variable's cells, with the codes in `shown` replaced."""
    if series.dtype.kind in "fiu" and not any(isinstance(cell, str) for cell in shown.values()):
        return np.asarray(series.mask(series.isin(shown)) if shown else series)
    return np.array([shown.get(cell) or as_text(cell) for cell in series], object)


def _chunks(
    frames: Callable[[], Iterator[Any]], labels: dict[str, Labels], path: Path, options: ReadOptions
) -> Iterator[Chunk]:
    """`frames` gives the stored codes. With labels, a first pass finds which of them occur."""
    labels = {
        name: {code: as_text(text) or as_text(code) for code, text in own.items()}
        for name, own in labels.items()
    }
    seen: dict[str, set[Any]] = {name: set() for name in labels}
    for frame in frames() if labels else ():
        for name, codes in seen.items():
            if len(codes) <= len(labels[name]) + 1:
                codes.update(frame[name].dropna().unique().tolist())
    shown: dict[str, dict[Any, Any]] = {}
    for name, own in labels.items():
        if any(isinstance(code, str) for code in own) or _are_categories(seen[name], own):
            shown[name] = {code: _label(code, text) for code, text in own.items()}
        elif gaps := [code for code in own if _is_no_answer(own[code])]:
            shown[name] = dict.fromkeys(gaps, np.nan)
            warn(
                f"{path}: in {name!r}, {listed(own[code] for code in gaps)} is missing.", TableNote
            )
    start, indexed = 0, False
    for frame in frames():
        names = [as_text(name) for name in frame.columns]
        columns = [_column(series, shown.get(name, {})) for name, series in frame.items()]
        if not start and names[0] == "index":  # which pandas writes unless told not to
            indexed = frame.iloc[:, 0].is_unique and columns[0].dtype.kind != "f"
            if indexed and not options.every_record:
                warn(f"{path}: the stored index is no feature.", TableNote)
        lines = 1 + np.arange(start, start := start + len(frame))
        first = int(indexed)
        yield Chunk(
            str(path),
            names[first:] + names[:first],
            columns[first:] + columns[:first],
            lines,
            aside=frozenset(names[:first]),
        )
    if not start:
        raise TableError(f"{path} is empty.")


def _label_set_names(path: Path, n: int) -> list[str]:
    """Which set of value labels each of `n` variables uses, which pandas does not tell.

    Variables may share a set. The layout of the header is that of Stata's `help dta`.
    """
    with path.open("rb") as file:
        header = file.read(1000 + 321 * n)  # the most that the list and all before it take
    if header.startswith(b"<stata_dta><header><release>"):
        version, tag = int(header[28:31]), b"</formats><value_label_names>"
        start, width = header.index(tag) + len(tag), 129 if version > 117 else 33
    else:
        version = header[0]
        width = 33 if version > 108 else 9
        fixed = 111 if version > 105 else {102: 42, 105: 62}.get(version, 44)
        display_format = 49 if version > 113 else 12 if version > 104 else 7
        start = fixed + n * (1 + width + 2 + display_format)  # type, name, sort order and format
    names = (header[start + j * width : start + (j + 1) * width] for j in range(n))
    codec = "utf-8" if version > 117 else "latin-1"
    return [name.partition(b"\0")[0].decode(codec, "replace") for name in names]


def read_stata(path: Path, options: ReadOptions) -> Iterator[Chunk]:
    """Read values as Stata shows them: a code as its label, a date as a date, .a to .z as gaps."""

    def frames() -> Iterator[Any]:
        reader = pd.read_stata(path, iterator=True, convert_categoricals=False)
        with reader, suppress(StopIteration):
            while len(frame := reader.read(chunk_rows(len(names)))):
                yield frame

    with damaged_as_error(path, "a Stata file"):
        with pd.read_stata(path, iterator=True) as about:
            names = list(about.variable_labels())
            check_limit(len(names), MOST_COLUMNS, "columns", path)
            sets = about.value_labels()
            used = zip(names, _label_set_names(path, len(names)), strict=True)
            labels = {name: sets[own] for name, own in used if own in sets}
        yield from _chunks(frames, labels, path, options)


def _catalogue(readstat: Any, path: Path) -> dict[str, Labels]:
    """SAS keeps value labels in a file of their own, beside the data."""
    for file in (path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat")):
        if file.is_file():
            with damaged_as_error(file, "a SAS catalogue"):
                return dict(readstat.read_sas7bcat(str(file))[1].value_labels)
    return {}


def read_spss_or_sas(path: Path, options: ReadOptions, kind: str) -> Iterator[Chunk]:
    """Read a sav, sas7bdat or xport file whole. pyreadstat makes declared missing codes NaN."""
    readstat = require("pyreadstat", "spss" if kind == "sav" else "sas")
    read = getattr(readstat, f"read_{kind}")
    with damaged_as_error(path, "an SPSS file" if kind == "sav" else "a SAS file"):
        about = read(str(path), metadataonly=True, encoding=options.encoding)[1]
        check_limit(about.number_columns, MOST_COLUMNS, "columns", path)
        cells = (about.number_rows or 0) * about.number_columns  # xport does not count its rows
        check_limit(cells, MOST_CELLS, "cells", path)
        check_room(max(24 * cells, 4 * path.stat().st_size), path)
        table, about = read(str(path), encoding=options.encoding)
        sets = about.value_labels if kind == "sav" else _catalogue(readstat, path)
        labels = {name: sets[own] for name, own in about.variable_to_label.items() if own in sets}

        def frames() -> Iterator[Any]:
            step = chunk_rows(table.shape[1])
            return (table.iloc[start : start + step] for start in range(0, len(table), step))

        yield from _chunks(frames, labels, path, options)
