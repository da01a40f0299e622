"""Which of a table's values an encoder may keep, so that none describes one person."""

import re
from collections.abc import Collection

import numpy as np

from ..._base import Array
from ..._model.seen import GROUP_ROWS

# Why a column is left out. Each completes "Left out as ...".
CONSTANT = "empty or constant"
FEW_VALUES = "having too few values to summarise"
FEW_ROWS = f"having no category of {GROUP_ROWS} rows"
IDENTIFIER = "identifiers"
COUNTER = "counting the rows"

# If fewer rows than this differ from the rest, the mean and deviation give away their values.
FEWEST_DIFFERING = 3

_PERSON = "patient|participant|person|individual|pt|pat|subj"
# These may also be a school subject, a kind of donor, or blood against urine.
_UNIT = "subject|donor|sample|specimen|case|record|user|customer|client|member|student|employee"
_KEY = "id|identifier|no|nr|num|nbr|number|key|name|initials"
# Of a name in lower case, with a space between its words.
_NAMES_AN_ID = re.compile(
    rf"(.* )?(({_PERSON}|{_UNIT}|encounter|account) ?({_KEY})|({_PERSON}) ?code|(first|last|full|"
    r"given|family|sur) ?name|mrn|ssn|uuid|guid|barcode|usubjid|(nhs|phone) ?(no|number))|id|pid"
)
_NAMES_A_PERSON = re.compile(rf"{_PERSON}|name")
# Not "pt", which among numbers is the prothrombin time.
_NUMBERS_A_PERSON = re.compile("patient|participant|person|individual|subj|subject")
_MAY_NAME_AN_ID = re.compile(rf"{_UNIT}|.* id")
# Under a name like that, this many categories are no longer kinds of thing.
_MANY = 20
# A hash, a UUID, a mail address, or a serial number such as P0042 or patient_7.
_LOOKS_LIKE_AN_ID = re.compile(
    rf"(?=.*[a-f])[\da-f-]{{16,}}|\S+@\S+\.\w+|({_PERSON}|subject|donor|mrn|id)[\W_]?\d+", re.I
)
_SERIAL = re.compile(r"([^\W\d]+[\W_]?)\d{3,}")


def least_rows(n_rows: int) -> int:
    """The rows that a kept value needs. A smaller table is saved only as training data anyway."""
    return GROUP_ROWS if n_rows >= GROUP_ROWS else 1


def words_of(name: str) -> str:
    """A column's name in lower case, with a space between its words."""
    return " ".join(re.findall(r"[^\W_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name))).lower()


def may_name_an_id(name: str) -> bool:
    words = words_of(name)
    return any(p.fullmatch(words) for p in (_NAMES_AN_ID, _NUMBERS_A_PERSON, _MAY_NAME_AN_ID))


def is_numeric_identifier(name: str, column: Array) -> bool:
    """Whether whole numbers, which may repeat, stand for people or records."""
    if not may_name_an_id(name):
        return False
    plain = _NAMES_AN_ID.fullmatch(words := words_of(name)) or _NUMBERS_A_PERSON.fullmatch(words)
    return len(np.unique(column)) >= (3 if plain else _MANY)


def is_identifier(name: str, categories: Collection[str], *, chosen: bool) -> bool:
    """Whether the categories name people or records. If `chosen`, only a plain name says so."""
    words = words_of(name)
    if _NAMES_AN_ID.fullmatch(words) or (_NAMES_A_PERSON.fullmatch(words) and len(categories) > 2):
        return True
    if chosen:
        return False
    most, many = 0.8 * len(categories), len(categories) >= _MANY
    if sum(bool(_LOOKS_LIKE_AN_ID.fullmatch(text)) for text in categories) > most:
        return True
    if _MAY_NAME_AN_ID.fullmatch(words):
        numbered = sum(any(map(str.isdigit, text)) for text in categories) > most
        return many or (numbered and not words.endswith(" id"))
    # Codes of diagnoses differ in their letters, and serial numbers do not.
    prefixes = [found[1] for text in categories if (found := _SERIAL.fullmatch(text))]
    return many and len(prefixes) > most and len(set(prefixes)) == 1


def describable(values: Array) -> Array:
    """Which columns have a mean and deviation that give away no row's value. NaN is a gap."""
    if len(values) < GROUP_ROWS:
        return np.ones(values.shape[1], bool)
    present = np.count_nonzero(~np.isnan(values), axis=0)
    middle = np.take_along_axis(np.sort(values, axis=0), present[np.newaxis] // 2, axis=0)
    differing = present - np.count_nonzero(values == middle, axis=0)
    return np.asarray((present >= GROUP_ROWS) & (differing >= FEWEST_DIFFERING))


def middles(values: Array) -> Array:
    """Each column's median if enough rows share it, or else the mean of the values around it."""
    if len(values) < GROUP_ROWS:
        return np.asarray(np.nanmedian(values, axis=0))
    present = np.count_nonzero(~np.isnan(values), axis=0)
    # One more from an odd count, so that as many lie on either side of the median.
    size, places = GROUP_ROWS + present % 2, np.arange(GROUP_ROWS + 1)[:, np.newaxis]
    ranks = (present - size) // 2 + np.minimum(places, size - 1)
    middle = np.take_along_axis(np.sort(values, axis=0), ranks, axis=0)
    median = middle[GROUP_ROWS // 2]
    shared = np.count_nonzero(values == median, axis=0) >= GROUP_ROWS
    shared &= (present % 2 == 1) | (middle[GROUP_ROWS // 2 - 1] == median)
    return np.asarray(np.where(shared, median, middle.mean(axis=0, where=places < size)))
