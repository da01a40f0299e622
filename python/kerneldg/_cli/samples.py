"""A random sample of each site's rows, drawn while a file streams past."""

from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._base import Array
from .._base.rows import stack
from .._study.site_check import JUDGED_ROWS

_MOST_CELLS = 5_000_000
# Wide tables are allowed fewer sites, down to the first of these.
_FEWEST_SITES, _MOST_SITES = 20, 500
_OTHERS = "(all other sites)"


def stacked(parts: list[Any]) -> Any:
    """Data frames, or matrices, one below the other."""
    return pd.concat(parts, ignore_index=True) if hasattr(parts[0], "iloc") else stack(parts)


def rows_of(X: Any, rows: Array) -> Any:
    return getattr(X, "iloc", X)[rows]


class SiteSample(NamedTuple):
    site: str | None  # None if the file has no column of sites
    n_rows: int  # in the file
    X: Any  # in random order, so that its first rows are a sample too


class Samples:
    """Each row draws a key, and each site keeps its lowest. Chunks and order play no part."""

    def __init__(self, most_rows: int, width: int) -> None:
        self._most_rows, self._room = most_rows, _MOST_CELLS // width
        self._most_sites = int(np.clip(self._room // JUDGED_ROWS, _FEWEST_SITES, _MOST_SITES))
        self._rng = np.random.default_rng(0)
        self._sites: dict[str | None, int] = {}
        self._counts: Counter[int] = Counter()
        self._rows: list[Any] = []
        self._keys, self._codes = np.empty(0), np.empty(0, np.intp)

    def _code(self, site: str | None) -> int:
        if site not in self._sites and len(self._sites) >= self._most_sites:
            site = _OTHERS
        return self._sites.setdefault(site, len(self._sites))

    def add(self, X: Any, sites: Array | None) -> None:
        """Take in the rows of a data frame or a matrix."""
        n = X.shape[0]
        which, names = (np.zeros(n, np.intp), [None]) if sites is None else pd.factorize(sites)
        codes = np.array([self._code(name) for name in names])[which]
        self._counts.update(codes.tolist())
        keys, codes = np.r_[self._keys, self._rng.random(n)], np.r_[self._codes, codes]
        order = np.lexsort((keys, codes))
        rank = np.arange(len(order)) - np.searchsorted(codes[order], codes[order])
        kept = order[rank < np.clip(self._room // len(self._sites), JUDGED_ROWS, self._most_rows)]
        self._rows = [rows_of(stacked([*self._rows, X]), kept)]
        self._keys, self._codes = keys[kept], codes[kept]

    def __iter__(self) -> Iterator[SiteSample]:
        for site, code in self._sites.items():
            own = np.flatnonzero(self._codes == code)
            yield SiteSample(site, self._counts[code], rows_of(self._rows[0], own))
