"""One alarm for a whole file, where the library would give one for each chunk."""

from typing import Any

import numpy as np

from .._base import Array
from .._base.rows import is_sparse
from .._base.text import listed
from .._estimators.base import input_names
from .._holdout.alarm import Alarm, check_batch
from .._holdout.novelty import FEWEST_ROWS
from .._study.site_check import JUDGED_ROWS
from .console import tell
from .remedies import for_command_line
from .samples import Samples
from .saved import Saved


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
        n = rows.shape[0]
        self._whole.add(rows, None)
        if sites is not None:
            self._sites.add(rows, sites)
        elif self._stretch is None and n >= JUDGED_ROWS:
            # A file may be sorted by any column, so in a part of it a narrow one is no fault.
            alarm = self._judge(rows)
            if alarm and alarm.novel > 0.5:
                self._stretch = f", rows {self._count + 1:,} to {self._count + n:,}", alarm
        self._count += n

    def _judge(self, rows: Any) -> Alarm | None:
        return check_batch(self._seen, rows, 0)

    def _finding(self) -> tuple[str, Alarm] | None:
        alarms = {
            site: alarm
            for site, n_rows, rows in self._sites
            if n_rows >= FEWEST_ROWS and (alarm := self._judge(rows))
        }
        if alarms:
            worst, *others = sorted(alarms, key=lambda site: -alarms[site].novel)
            also = f" (and likewise {listed(others)})" if others else ""
            return f", site {listed([worst])}{also}", alarms[worst]
        for whole in self._whole:
            if alarm := self._judge(whole.X):
                return "", alarm
        return self._stretch

    def report(self, source: object) -> None:
        if finding := self._finding():
            where, alarm = finding
            names = input_names(self._model.estimator)
            # Not as a Python warning, of which only so many are shown: each file may have one.
            tell(f"warning: {source}{where}: {for_command_line(alarm.message(names))}")
