"""Cells and names as text: how they are spelled, matched and listed in messages."""

import difflib
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Context, Decimal
from functools import cached_property
from typing import Any

import numpy as np

# Sums of squares of larger numbers overflow.
LARGEST_NUMBER = 1e150

# Missing in any feature. The comparison ignores case.
MISSING = frozenset(
    {"", "?", "na", "n/a", "n.a.", "nan", "-nan", "null", "<na>", "\\n"}
    | {"#n/a", "#nv", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"}
)
# Among text, these may be categories.
MISSING_NUMBER = MISSING | {"none", ".", "-", "--", "\u2013", "\u2014"}

BOOLEANS = {"false": "0", "true": "1"}

_LONGEST_VALUE = 64  # characters; longer text is a name
# A leading zero makes a code, such as 007. A comma before three digits may mark thousands.
_NUMBER = re.compile(
    r"[+-]?((0|[1-9]\d*)(\.\d*|,(?!\d{3}$)\d+)?|\.\d+)(e[+-]?\d{1,3})?", re.ASCII | re.IGNORECASE
)
_DATE = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d(\.\d{1,6}0*)?)?(Z|[+-][\d:]+)?)?")
# Other ways to write a day that leave no doubt about which part is the month, unlike 01/02/2024.
_DAYS = [
    re.compile(rf"{day}(?P<time> \d\d?:.+)?")
    for day in (
        r"(?P<year>\d{4})(?P<mark>[-/])(?P<month>\d\d?)(?P=mark)(?P<day>\d\d?)",
        r"(?P<day>\d\d?)[- ]?(?P<month>[A-Za-z]{3,9})[- ]?(?P<year>\d{4})",
        r"(?P<month>[A-Za-z]{3,9}) (?P<day>\d\d?),? (?P<year>\d{4})",
    )
]
# Not the calendar module's, which follow the locale.
_MONTH_NAMES = (
    *("january", "february", "march", "april", "may", "june", "july", "august", "september"),
    *("october", "november", "december"),
)
_MONTHS = {name[:end]: i for i, name in enumerate(_MONTH_NAMES, 1) for end in (3, None)}


def is_missing(value: Any) -> bool:
    """Whether this is None, or any library's NaN, NaT or NA."""
    try:
        return value is None or bool(value != value)
    except TypeError:  # pandas.NA
        return True
    except ValueError:  # an array
        return False


def as_text(value: Any) -> str:
    """Spell a cell as a spreadsheet shows it, with no outer spaces and with accents composed."""
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    if isinstance(value, str):
        text = value.strip().strip("\0\ufeff\u200b").strip()
        return unicodedata.normalize("NFC", text.replace("\r\n", "\n").replace("\r", "\n"))
    if is_missing(value):
        return ""
    if isinstance(value, np.datetime64):
        import pandas as pd

        value = pd.Timestamp(value)
    if isinstance(value, datetime):
        return str(value).removesuffix(" 00:00:00")
    return str(value).removesuffix(".0") if isinstance(value, float | np.floating) else str(value)


def _as_iso(text: str) -> str:
    """The text in ISO 8601's order and padding, if it is a date in one of the other ways."""
    for pattern in _DAYS:
        if found := pattern.fullmatch(text):
            month = _MONTHS.get(found["month"].lower(), found["month"])
            time = re.sub(r"^ (\d:)", r" 0\1", found["time"] or "")
            return f"{found['year']}-{month:0>2}-{found['day']:0>2}{time}"
    return text


def meaning(text: str) -> str:
    """The one spelling shared by all those of a boolean, a number or a date; else the text."""
    if len(text) > _LONGEST_VALUE:
        return text
    if _NUMBER.fullmatch(text):
        number = Decimal(text.replace(",", ".")).normalize(Context(_LONGEST_VALUE))
        return f"{number:f}" if number else "0"
    if _DATE.fullmatch(iso := _as_iso(text)):
        with suppress(ValueError, OverflowError):  # no such day
            moment = datetime.fromisoformat(iso)
            moment = moment.astimezone(UTC) if moment.tzinfo else moment
            return str(moment.replace(tzinfo=None)).removesuffix(" 00:00:00")
    return BOOLEANS.get(text.lower(), text)


def as_number(text: str) -> float | None:
    """The number that the text means, if any. A boolean means 0 or 1."""
    key = meaning(text)
    return float(key) if _NUMBER.fullmatch(key) else None


def first_spellings(sources: Iterable[Iterable[str]]) -> dict[str, str]:
    """Map each text to the first, in any of the sources, that has its meaning.

    Where one source spells a fraction in two ways, as in 1.1 and 1.10, those are codes and stay.
    """
    keys: dict[str, str] = {}
    codes: set[str] = set()
    for source in sources:
        own = {text: meaning(text) for text in dict.fromkeys(source)}
        repeated = (key for key, count in Counter(own.values()).items() if count > 1)
        codes.update(key for key in repeated if "." in key and _NUMBER.fullmatch(key))
        keys |= own
    first: dict[str, str] = {}
    return {t: t if key in codes else first.setdefault(key, t) for t, key in keys.items()}


def loose(text: str) -> str:
    """What two names share if they differ only in case, spaces or the spelling of a number."""
    key = "".join(unicodedata.normalize("NFKC", text).casefold().split()).rstrip(".")
    try:
        return repr(float(key)) if len(key) < 16 and "_" not in key else key
    except ValueError:
        return key


def listed(names: Iterable[Any], most: int = 6) -> str:
    """The first few names, quoted, for a message."""
    texts = [str(name) for name in names]
    shown = ", ".join(repr(text if len(text) <= 40 else text[:37] + "...") for text in texts[:most])
    return shown + (f" and {len(texts) - most:,} more" if len(texts) > most else "")


def counted(n: int, noun: str) -> str:
    """A count with its noun."""
    return f"{n:,} {noun if n == 1 else noun + 's'}"


class NameIndex:
    """Finds a name as written or, failing that, in another spelling, case or spacing."""

    def __init__(self, names: Iterable[str]) -> None:
        self.names = list(names)
        self._exact = self._by(str)

    def _by(self, key: Callable[[str], str]) -> dict[str, list[int]]:
        positions = defaultdict(list)
        for position, name in enumerate(self.names):
            positions[key(name)].append(position)
        return positions

    @cached_property
    def _meant(self) -> dict[str, list[int]]:
        return self._by(meaning)

    @cached_property
    def _loose(self) -> dict[str, list[int]]:
        return self._by(loose)

    def matches(self, name: str) -> list[int]:
        found = self._exact.get(name) or self._meant.get(meaning(name))
        return found or self._loose.get(loose(name), [])

    def columns(self, wanted: Sequence[str], source: str) -> list[int]:
        """The position of each wanted column. Refuses one that is absent or ambiguous."""
        found = [self.matches(name) for name in wanted]
        taken = Counter(position for positions in found for position in positions)
        if absent := [name for name, at in zip(wanted, found, strict=True) if not at]:
            free = {loose(name): name for i, name in enumerate(self.names) if i not in taken}
            near = difflib.get_close_matches(loose(absent[0]), free, 1)
            hint = f"Its columns are {listed(self.names, 20)}."
            if near:
                hint = f"The nearest name is {listed([free[near[0]]])}."
            raise ValueError(f"{source} has no column {listed(absent)}. {hint}")
        for name, at in zip(wanted, found, strict=True):
            if len(at) > 1:
                raise ValueError(f"{source} has {len(at)} columns named {name!r}. Rename one.")
            if taken[at[0]] > 1 and self.names[at[0]] != name:
                raise ValueError(f"{source} has no column {name!r}, only {self.names[at[0]]!r}.")
        return [at[0] for at in found]


def position_names(count: int) -> list[str]:
    """The names of columns that have none."""
    return [f"column{position + 1}" for position in range(count)]


_LONGEST_LABEL = 28


def shorten(value: Any) -> str:
    """A label that fits. Both ends stay, since long names often differ only at one."""
    text, half = str(value), _LONGEST_LABEL // 2
    return text if len(text) <= _LONGEST_LABEL else f"{text[:half]}…{text[1 - half :]}"
