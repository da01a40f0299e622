"""Warnings of values that can be used, but are probably not what was meant.

Each gives the remedy for Python and for the command line, which prints a repeated one once.
"""

import shlex
from collections.abc import Sequence
from typing import Any

import numpy as np

from . import Array
from .checks import DomainWarning, warn
from .text import MISSING, MISSING_NUMBER, as_number, as_text, listed

# Runs of nines and their neighbours in surveys; well logs' null; the ends of integer types.
_NINES = [10.0**digits - 1 for digits in range(2, 11)]
_CODES = [*_NINES, 99.9, 99.99, 999.9, 999.99, 9999.9, 9999.99, 777, 888, 997, 998, 7777, 8888]
_CODES += [9997, 9998, 999.25, 32767, 2**31 - 1]
_GAP_CODES = np.array([*_CODES, *np.negative(_CODES), -1, -9, -32768, 65535, -(2**31)])
_GAP_CODES = np.union1d(_GAP_CODES, _GAP_CODES[_GAP_CODES % 1 > 0].astype(np.float32))
# Kept as categories in a feature, where they do no harm, but unlikely names for a class or a site.
_GAP_WORDS = {"missing", "<missing>", "(missing)", "(blank)", "not available"}

# Among fewer values than this, a short code such as 99 or -1 stands apart by chance.
_FEWEST_VALUES = 20
_LONG_CODE = 999
# A column with fewer distinct values may be a scale that runs -1, 0, 1, ...
_FEWEST_LEVELS = 10
# A code that recurs is suspect this many typical steps beyond the other values.
_FEWEST_REPEATS, _FAR_STEPS = 3, 10
# A new value is suspect this many standard deviations from the training mean.
_FAR_DEVIATIONS = 5
# Up to this many numbers may be classes, whatever they are. Beyond that, classes are numbered from
# 0 or 1, and have this many rows each on average.
_FEW_CLASSES, _ROWS_PER_CLASS = 20, 10


def _codes_apart(values: Array) -> list[float]:
    """The usual gap codes that lie apart from a column's other values."""
    levels, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    is_code = np.isin(levels, _GAP_CODES)
    others, n_others = levels[~is_code], counts[~is_code]
    if len(others) < 2:
        return []
    found = []
    for code, count in zip(levels[is_code].tolist(), counts[is_code], strict=True):
        distance = max(others[0] - code, code - others[-1])
        if distance <= 0 or (abs(code) < _LONG_CODE and n_others.sum() < _FEWEST_VALUES):
            continue
        many = len(others) >= _FEWEST_LEVELS
        # The outermost steps, which are long in a heavy tail.
        steps = np.diff(others[:_FEWEST_LEVELS] if code < others[0] else others[-_FEWEST_LEVELS:])
        recurs = many and count >= _FEWEST_REPEATS and distance > _FAR_STEPS * np.median(steps)
        alone_negative = code < 0 < others[0] and len(others) > 2
        below_zero = code < 0 == others[0] and many and count > n_others[0]
        if distance > np.ptp(others) or recurs or alone_negative or below_zero:
            found.append(code)
    return found


def _codes_far_out(values: Array, center: float, scale: float) -> list[float]:
    """The gap codes that are far from the centre, and twice as far as any other value."""
    values = values[~np.isnan(values)]
    is_code, distance = np.isin(values, _GAP_CODES), np.abs(values - center)
    least = max(_FAR_DEVIATIONS * scale, 2 * distance[~is_code].max(initial=0))
    return list(np.unique(values[is_code & (distance > least)]))


def warn_of_gap_codes(
    values: Array, names: Sequence[str], training: tuple[Array, Array] | None = None
) -> None:
    """Warn of numbers such as -999. `training` has the centres and scales, if the rows are new."""
    ends = np.array([np.fmin.reduce(values), np.fmax.reduce(values)])
    for j in np.flatnonzero(np.isin(ends, _GAP_CODES).any(axis=0)).tolist():
        codes = _codes_apart(values[:, j])
        if training is not None:
            codes += _codes_far_out(values[:, j], training[0][j], training[1][j])
        for code in map(as_text, sorted(set(codes))):
            warn(
                f"Column {names[j]!r} has {code}, which lies apart from its other values and is "
                "read as a measurement. If it marks a gap, replace it with NaN or, on the command "
                f"line, pass --missing {shlex.quote(f'{names[j]}={code}')}."
            )


def warn_of_gap_names(names: Sequence[str], what: str) -> None:
    """Warn of classes or domains whose names are the spellings of a gap."""
    numbers = {name: number for name in names if (number := as_number(name)) is not None}
    words = {name.lower() for name in names if name not in numbers}
    spellings = MISSING_NUMBER
    if words - MISSING_NUMBER:  # "none" is a grade beside "mild", and "-" a result beside "+"
        spellings = MISSING | {"."} if any("+" in word for word in words) else spellings - {"none"}
    gaps = [name for name in names if name.lower() in spellings or name.lower() in _GAP_WORDS]
    # Classes are often -1, 0 and 1, and sites have any numbers.
    codes = [name for name, x in numbers.items() if x != -1 and x in _GAP_CODES]
    if what == "classes" and len(names) - len(codes) > 1:
        others = [x for name, x in numbers.items() if name not in codes] or [0]
        low, high = min(others), max(others)
        gaps += [c for c in codes if not 2 * low - high <= numbers[c] <= 2 * high - low]
    if gaps:
        option = f"--missing={gaps[0]}" if gaps[0].startswith("-") else f"--missing {gaps[0]!r}"
        warn(
            f"The {what} include {listed(gaps)}, kept as a name. If it marks a gap, leave those "
            f"rows out; on the command line, pass {option}."
        )


def warn_of_labels(classes: Sequence[Any], n_rows: int) -> None:
    """Warn of classes that look like gaps, or like the values of a measurement."""
    names = [as_text(name) for name in classes]
    warn_of_gap_names(names, "classes")
    numbers = np.array([as_number(name) for name in names if name.lower() not in MISSING], float)
    if len(numbers) <= _FEW_CLASSES // 2 or np.isnan(numbers).any():
        return
    numbered = numbers.min() in (-1, 0, 1) and numbers.max() < 1.5 * len(numbers)
    plausible = numbered and n_rows >= _ROWS_PER_CLASS * len(numbers)
    if (numbers % 1).any() or (len(numbers) > _FEW_CLASSES and not plausible):
        warn(
            "The labels are many different numbers, like a measurement, and each is taken as a "
            "class of its own. Group them into a few classes, or predict the amount with "
            "AutoRegressor. On the command line, check --label, or pass --task regression."
        )


def warn_if_row_ids(domains: Array) -> None:
    """Warn when most rows have a domain, given by its code, to themselves."""
    if len(domains) >= _FEWEST_VALUES and (np.bincount(domains) == 1).sum() > len(domains) / 2:
        warn(
            "Most rows are alone in their domain, so the domain ids look like row ids. As groups "
            "or, on the command line, as --domain, give the site or subject that rows share.",
            DomainWarning,
        )
