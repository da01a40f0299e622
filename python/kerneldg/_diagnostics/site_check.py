"""All that can be said of one new site without its labels."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from .._base import Array
from .._base.result_table import ResultTable
from .._base.rows import dense
from .._base.text import counted
from .._estimators.base import input_names
from .._estimators.trust import seen_by, sources_of
from .._holdout.alarm import check_batch
from .._model.model import Model
from .shift_report import LEGEND, rows_at_last_step, shift_table
from .user_columns import percent

# The alarm is given a sample's first rows, so that every command judges a file by the same ones.
JUDGED_ROWS = 128


@dataclass(frozen=True, eq=False)
class SiteCheck:
    site: str | None  # None for rows that are not divided into sites
    n_rows: int
    n_checked: int
    table: ResultTable  # from `shift_report`
    novelty: Array  # of the checked rows that reach the last step without a gap
    alarm: str | None

    @classmethod
    def of(cls, model: Any, X: Any, site: str | None, n_rows: int) -> Self:
        """X is a sample of the site's `n_rows` rows, in random order."""
        last, rows = rows_at_last_step(model, X)
        table, whole = shift_table(model, X, rows), dense(rows)
        whole = whole[~np.isnan(whole).any(axis=1)]
        novelty, message = np.empty(0), None
        if len(whole):
            novelty = Model(0, (sources_of(last)[0],)).transform(whole)
            if alarm := check_batch(seen_by(last), whole[:JUDGED_ROWS], 0):
                message = alarm.finding(input_names(model))
        return cls(site, n_rows, rows.shape[0], table, novelty, message)

    @property
    def name(self) -> str:
        return "All rows" if self.site is None else self.site or "(no site)"

    @property
    def novel(self) -> float | None:
        return float(np.mean(self.novelty > 1)) if len(self.novelty) else None

    @property
    def notes(self) -> list[str]:
        return [note for note in self.table.notes if note != LEGEND]

    @property
    def shifted(self) -> list[str]:
        return list(self.table.index[: np.count_nonzero(self.table.values[:, 0] > 1)])

    @property
    def summary(self) -> str:
        text = counted(self.n_rows, "row")
        if self.n_checked < self.n_rows:
            text += f", judged by {self.n_checked:,} drawn at random"
        if self.novel is None:
            return f"{text}."
        among = " of those without gaps" if len(self.novelty) < self.n_checked else ""
        return f"{text}. Novel: {percent(self.novel)}{among}; about 1% is usual."

    @property
    def verdict(self) -> str:
        if self.alarm:
            return f"Alarm: {self.alarm}"
        if self.novel is None:
            return "No verdict: every row has a gap, which this model does not fill."
        if self.shifted:
            count = counted(len(self.shifted), "column")
            return f"No alarm, but look at the {count} with a shift above 1."
        return "No alarm, and no column has a shift above 1." + " See the notes." * bool(self.notes)

    def cells(self) -> list[list[str]]:
        """The table as text, each row led by its column's name."""

        def number(value: float, sign: str = "") -> str:
            style = ".3g" if abs(value) >= 100 else ".2f"
            return "-" if math.isnan(value) else format(value, sign + style)

        return [
            [name, number(size), number(location, "+"), number(spread), *map(percent, shares)]
            for name, (size, location, spread, *shares) in zip(
                self.table.index, self.table.values.tolist(), strict=True
            )
        ]

    def to_dict(self) -> dict[str, Any]:
        keys = [key.replace(" ", "_") for key in self.table.columns]
        values = [[v if math.isfinite(v) else None for v in r] for r in self.table.values.tolist()]
        return {
            "site": self.site,
            "rows": self.n_rows,
            "rows_checked": self.n_checked,
            "novel": self.novel,
            "alarm": self.alarm is not None,
            "verdict": self.verdict,
            "columns": [
                {"name": name, **dict(zip(keys, row, strict=True))}
                for name, row in zip(self.table.index, values, strict=True)
            ],
            "notes": self.notes,
        }
