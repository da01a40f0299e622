"""How numbers and missing values are written."""

import re
import unicodedata
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .._base import Array
from .._base.text import MISSING as MISSING
from .._base.text import MISSING_NUMBER as MISSING_NUMBER


def _pattern(mark: str, other: str) -> re.Pattern[str]:
    mark, group = re.escape(mark), f"[{other} '\u2019]"
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:{group}\d{{3}})+|[1-9]\d?(?:{group}\d\d)+{group}\d{{3}})"
    return re.compile(
        rf"[+-]?(?:(?:{whole}(?:{mark}\d*)?|{mark}\d+)(?:[eE][+-]?\d+)?|inf|infinity)"
    )


_NUMBER = {".": _pattern(".", ","), ",": _pattern(",", ".")}
_GROUPING = {".": str.maketrans("", "", ", '\u2019"), ",": str.maketrans(",", ".", ". '\u2019")}
_SWAP_MARKS = bytes.maketrans(b",.", b".,")


def read_number(text: str, mark: str) -> float | None:
    """The number that stripped text spells with this decimal mark, if any."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).replace("\u2212", "-")
    if len(text) > 400 or not _NUMBER[mark].fullmatch(text.lower()):
        return None
    return float(text.translate(_GROUPING[mark]))


def bytes_of(texts: Any) -> tuple[bytes, Array]:
    """An Arrow array of large strings as one text, with 0 and then the end of each string."""
    ends = np.frombuffer(texts.buffers()[1], np.int64)[texts.offset :][: len(texts) + 1]
    return texts.buffers()[2][ends[0] : ends[-1]].to_pybytes(), ends - ends[0]


def read_numbers(texts: Any, mark: str) -> Array:
    """`read_number` for an Arrow array of large strings, with NaN for None.

    Rare spellings also give NaN: other scripts' digits, "INF", and padding other than spaces.
    """
    data, ends = bytes_of(texts)
    if mark == ",":
        data = data.translate(_SWAP_MARKS)
        buffers = [None, pa.py_buffer(ends), pa.py_buffer(data)]
        texts = pa.Array.from_buffers(texts.type, len(texts), buffers)
    numbers, left = np.full(len(texts), np.nan), np.diff(ends) > 0
    # Arrow casts all cells or none, five times as fast as it matches a pattern. So it first gets
    # those that end in a digit, as gaps and most words do not.
    last = np.frombuffer(b" " + data, np.uint8)[ends[1:]]
    likely = left & (last >= ord("0")) & (last <= ord("9"))
    with suppress(pa.ArrowInvalid):
        numbers[likely] = pc.filter(texts, likely).cast(pa.float64()).to_numpy()
        left &= ~likely
    if left.any():
        found = pc.match_substring_regex(
            pc.filter(texts, left), f"^ *(?:{_NUMBER['.'].pattern}) *$"
        )
        left[np.flatnonzero(left)] = found.to_numpy(zero_copy_only=False)
        texts = pc.filter(texts, left)
        for sign in ["+", *map(chr, _GROUPING["."])]:
            if sign.encode() in data:
                texts = pc.replace_substring(texts, sign, "")
        numbers[left] = texts.cast(pa.float64()).to_numpy()
    return numbers


def is_number(text: str) -> bool:
    """Whether the text is a number with either decimal mark."""
    return read_number(text, ".") is not None or read_number(text, ",") is not None


def is_word(text: str) -> bool:
    """Whether the text is neither a number nor missing."""
    return text.lower() not in MISSING_NUMBER and not is_number(text)
