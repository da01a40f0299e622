"""The spillover matrix that a cytometer writes into its file."""

from collections.abc import Mapping, Sequence

import numpy as np

from .._base import Array
from .._base.checks import warn
from .._base.text import NameIndex, as_text
from .limits import TableError

# The standard's, and BD's older one.
_KEYWORDS = ("spillover", "spill")
# Beyond this condition number, no digit of a float32 value would survive.
_WORST_CONDITION = 1e7


def cannot_compensate(
    source: object, reason: str = "only an FCS file has a spillover matrix"
) -> TableError:
    return TableError(
        f"{source} cannot be compensated: {reason}. If its values are compensated already, or "
        "need not be, pass --no-compensate."
    )


def compensation(
    keywords: Mapping[str, str], names: Sequence[str], markers: Sequence[str], source: object
) -> tuple[list[int], Array]:
    """The channels to compensate, and the matrix to multiply their rows by.

    The keyword holds n, n channels, and then a row for each dye: its share in each channel.
    """
    text = next(filter(None, (keywords.get(key, "").strip(" ,") for key in _KEYWORDS)), "0")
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
    if np.array_equal(matrix, np.eye(n)):
        warn(f"{source}: the spillover matrix is the identity, so compensation changes nothing.")
    return channels, np.linalg.inv(matrix)
