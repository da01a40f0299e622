"""Values that stand for a missing one, and labels or ids that are not what they are passed as."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from . import Array
from .checks import DomainWarning, warn
from .text import MISSING, MISSING_NUMBER, as_number, as_text, listed


def _union(*codes: Array) -> Array:
    """numpy's own would load its masked arrays, which slows the start of a predictor."""
    return np.array(sorted(set(np.concatenate(codes).tolist())))


def _signed(codes: Sequence[float], *others: float) -> Array:
    both = np.array([*codes, *np.negative(codes), *others], float)
    return _union(both, both[both % 1 > 0].astype(np.float32))


# Runs of nines and their neighbours in surveys; well logs' null; the ends of integer types.
# A long code that lies apart is no measurement. A short one may be either.
LONG_CODES = _signed(
    [10**digits - less for digits in range(3, 11) for less in (1, 2, 3)]
    + [digit * ones for digit in (7, 8) for ones in (111, 1111, 11111)]
    + [999.9, 999.99, 9999.9, 9999.99, 99999.9, 999.25, 32767, 2**31 - 1],
    *(-32768, 65535, -(2**31)),
)
SHORT_CODES = _signed([77, 88, 97, 98, 99, 99.9, 99.99], -1, -7, -8, -9, -66)
CODES = _union(LONG_CODES, SHORT_CODES)
# Kept as categories in a feature, where they do no harm, but no names for a class.
_GAP_WORDS = {"missing", "<missing>", "(missing)", "(blank)", "not available", "unknown", "unk"}

# Among fewer values than this, a short code stands apart by chance.
_FEWEST_VALUES = 20
# A column with fewer distinct values may be a scale that runs -1, 0, 1, ...
FEWEST_LEVELS = 10
# A code that recurs lies apart this many typical steps beyond the other values.
_FEWEST_REPEATS, _FAR_STEPS = 3, 10
# A short code that does not recur must be this many ranges away, since counts have long tails.
_LONE_RANGES = 5
# Up to this many whole numbers may be classes. Beyond that, classes have this many rows each.
_FEW_CLASSES, _ROWS_PER_CLASS = 20, 10


def codes_apart(values: Array) -> list[float]:
    """The usual missing-value codes that lie apart from a column's other values."""
    levels, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    is_code = np.isin(levels, CODES)
    others, n_others = levels[~is_code], counts[~is_code]
    if len(others) < 2:
        return []
    found, many = [], len(others) >= FEWEST_LEVELS
    spread = np.sqrt(np.cov(others, fweights=n_others))
    for code, count in zip(levels[is_code].tolist(), counts[is_code], strict=True):
        distance, short = max(others[0] - code, code - others[-1]), code in SHORT_CODES
        if distance <= 0 or (short and n_others.sum() < _FEWEST_VALUES):
            continue
        # The outermost steps, which are long in a heavy tail.
        steps = np.diff(others[:FEWEST_LEVELS] if code < others[0] else others[-FEWEST_LEVELS:])
        repeated = count >= _FEWEST_REPEATS
        far = distance > np.ptp(others) * (_LONE_RANGES if short and not repeated else 1)
        recurs = many and repeated and distance > max(_FAR_STEPS * np.median(steps), spread / 2)
        # A lone -1 below 0, 1, 2, ... may continue the scale.
        negative = code < 0 <= others[0] and len(others) > 2
        if negative and code == -1 and others[0] == 0:
            negative = many and count > n_others[0]
        if far or recurs or negative:
            found.append(code)
    return found


def gap_names(names: Sequence[str]) -> list[str]:
    """Those of the classes or domains whose names are words for a missing value."""
    words = {name.lower() for name in names if as_number(name) is None} - _GAP_WORDS
    spellings = MISSING_NUMBER
    if words - MISSING_NUMBER:  # "none" is a grade beside "mild", and "-" a result beside "+"
        spellings = MISSING | {"."} if any("+" in word for word in words) else spellings - {"none"}
    return [name for name in names if name.lower() in spellings or name.lower() in _GAP_WORDS]


def coded_classes(names: Sequence[str]) -> dict[str, float]:
    """The classes that are missing-value codes, far from the others. Many are -1, 0 and 1."""
    numbers = {name: number for name in names if (number := as_number(name)) is not None}
    codes = {name: x for name, x in numbers.items() if x != -1 and x in CODES}
    if len(names) - len(codes) < 2:
        return {}
    others = [x for name, x in numbers.items() if name not in codes] or [0]
    low, high = min(others), max(others)
    return {name: x for name, x in codes.items() if not 2 * low - high <= x <= 2 * high - low}


def is_measurement(names: Sequence[str], counts: Array) -> bool:
    """Whether classes, with these numbers of rows, look like the values of a measurement."""
    numbers = np.array([as_number(name) for name in names], float)
    if len(numbers) <= _FEW_CLASSES // 2 or np.isnan(numbers).any():
        return False
    if (numbers % 1).any():
        return True
    if numbers.min() in (-1, 0, 1) and numbers.max() < 1.5 * len(numbers):  # numbered classes
        return len(numbers) > _FEW_CLASSES and bool(counts.mean() < _ROWS_PER_CLASS)
    close = np.ptp(numbers) < 2 * len(numbers)
    if len(numbers) > _FEW_CLASSES:
        return bool(close or counts.min() < _ROWS_PER_CLASS)
    return bool(close and counts.min() < _FEWEST_REPEATS)  # a measurement has thin tails


def refuse_coded_target(codes: Sequence[float]) -> None:
    """For an estimator, which may not leave out rows of its own accord."""
    if long := [as_text(code) for code in codes if code in LONG_CODES]:
        raise ValueError(
            f"y has {long[0]}, a code for a missing value that lies apart from its other values. "
            "Leave those rows out. If it is a real value, rename the class or rescale y."
        )


def check_classes(classes: Sequence[Any], counts: Array) -> None:
    """Refuse an estimator's classes that are long codes, and warn of doubtful ones."""
    names = [as_text(name) for name in classes]
    codes = coded_classes(names)
    refuse_coded_target(list(codes.values()))
    if gaps := [*gap_names(names), *codes]:
        warn(
            f"The classes include {listed(gaps)}, kept as a name. If it marks a gap, leave those "
            "rows out."
        )
    if is_measurement(names, counts):
        warn(
            "The labels are many different numbers, like a measurement, and each is taken as a "
            "class of its own. Group them into a few classes, or use AutoRegressor."
        )


def warn_if_row_ids(domains: Array) -> None:
    """Warn when most rows have a domain, given by its code, to themselves."""
    if len(domains) >= _FEWEST_VALUES and (np.bincount(domains) == 1).sum() > len(domains) / 2:
        warn(
            "Most rows are alone in their domain, so the domain ids look like row ids. As groups "
            "or, on the command line, as --domain, give the site or subject that rows share.",
            DomainWarning,
        )
