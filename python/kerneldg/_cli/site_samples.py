"""A random sample of each site's rows, drawn while a file streams past, and the alarm on them.

A site is judged by up to 10,000 random rows, or fewer if the samples would pass 5 million values,
so a very rare category can be missed. The first 500 sites are kept apart and the rest pooled. Wide
tables report fewer sites separately, but never fewer than 20.
"""

from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._base import Array
from .._base.frames import missing_in
from .._base.rows import is_sparse, stack
from .._base.text import listed
from .._estimators.base import input_names, shift_message
from .._holdout.alarm import Alarm, check_batch
from .._holdout.novelty import FEWEST_ROWS
from .._study.site_check import JUDGED_ROWS
from .console import tell
from .saved_model import Saved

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


# One alarm for a whole file, where the library would give one for each chunk.


class Watch:
    """Judges each site, and the file as a whole. Where no column names sites, each chunk too."""

    def __init__(self, model: Saved) -> None:
        self._model, self._seen = model, model.seen
        self._sites, self._whole = (
            Samples(JUDGED_ROWS, model.last.n_features_in_) for _ in range(2)
        )
        self._count = 0
        self._stretch: tuple[str, Alarm] | None = None

    def add(self, Z: Any, sites: Array | None) -> None:
        """Take in rows as they reach the last step."""
        if self._seen is None or self._seen.neighbors is None:
            return
        rows = Z if is_sparse(Z) else np.asarray(Z)
        if (missing := missing_in(Z)) is not None and not is_sparse(Z):
            rows = np.hstack([rows, missing])  # so that a sampled row keeps its marks
        n = rows.shape[0]
        self._whole.add(rows, None)
        if sites is not None:
            self._sites.add(rows, sites)
        elif not (self._stretch and self._stretch[1].plain) and n >= JUDGED_ROWS:
            # A file may be sorted by any column, so in a part of it a narrow one is no fault.
            alarm = self._judge(rows)
            if alarm and alarm.novel > 0.5 and (alarm.plain or not self._stretch):
                self._stretch = f", rows {self._count + 1:,} to {self._count + n:,}", alarm
        self._count += n

    def _judge(self, rows: Any) -> Alarm | None:
        if rows.shape[1] == (width := self._model.last.n_features_in_):
            return check_batch(self._seen, rows, 0)
        return check_batch(self._seen, rows[:, :width], 0, rows[:, width:] > 0)

    def _findings(self) -> Iterator[tuple[str, Alarm]]:
        alarms = {
            site: alarm
            for site, n_rows, rows in self._sites
            if n_rows >= FEWEST_ROWS and (alarm := self._judge(rows))
        }
        if sites := [site for site in alarms if alarms[site].plain] or list(alarms):
            worst, *others = sorted(sites, key=lambda site: -alarms[site].novel)
            also = f" (and likewise {listed(others)})" if others else ""
            yield f", site {listed([worst])}{also}", alarms[worst]
        for whole in self._whole:
            if alarm := self._judge(whole.X):
                yield "", alarm
        if self._stretch:
            yield self._stretch

    def report(self, source: object, *, allow_shift: bool) -> None:
        """Refuse a file with a plainly wrong column, and warn of one that is merely unusual."""
        if finding := max(self._findings(), key=lambda found: found[1].plain, default=None):
            where, alarm = finding
            names = input_names(self._model.estimator)
            text = f"{source}{where}: {shift_message(alarm, names).on_command_line}"
            if alarm.plain and not allow_shift:
                raise ValueError(f"{text} If the file is right as it is, pass --allow-shift.")
            # Not as a Python warning, of which only so many are shown: each file may have one.
            tell(f"warning: {text}")
