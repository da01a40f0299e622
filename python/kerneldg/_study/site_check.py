"""All that can be said of one new site without its labels."""

import math
import shlex
import warnings
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from .._base import Array, Rows
from .._base.frames import as_pandas, column_names, missing_in
from .._base.messages import for_command_line
from .._base.result_table import ResultTable
from .._base.rows import column_blocks, dense
from .._base.text import NameIndex, as_text, counted, listed
from .._estimators.base import input_names, parts_of, reaching_last
from .._estimators.inputs import read_rows
from .._estimators.preprocessing.gene_encoder import GeneEncoder, gap_shares
from .._estimators.preprocessing.table_encoder import TableEncoder, read_columns, usual_unknown
from .._estimators.trust import seen_by, sources_of
from .._holdout.alarm import Shift, check_batch
from .._holdout.novelty import FEWEST_ROWS
from .._model.coding import never_refusing
from .._model.model import Model

# The columns of a table as they were before any step: their gaps, and likely mistakes.


# This share of unseen categories, or of gaps beyond the sources', counts as a shift of 1.
USUAL_SHARE = 0.2
# Zeros may be gaps if they are this share of a column, and this many of the other values'
# deviations from their mean. Serum cholesterol's mean is about 4 from 0.
_MANY_ZEROS, _ZERO_APART = 0.05, 3.0


@dataclass(frozen=True, eq=False)
class UserColumn:
    """One of the user's columns, as it was before any step."""

    name: str
    features: list[int]  # what it has become at the last step
    gaps: float = 0.0
    source_gaps: float = 0.0
    constant: str | None = None  # its value, if it has only one
    zeros: float = 0.0  # their share, if they lie apart from the other values
    unseen: float = 0.0
    unseen_names: tuple[str, ...] = ()
    all_known: bool = True  # False if the sources' rare categories explain the unseen ones


def percent(share: float) -> str:
    """A share that is rounded neither to none nor to all."""
    return "<1%" if 0 < share < 0.01 else ">99%" if 0.99 < share < 1 else f"{share:.0%}"


def _stray_zeros(values: Array) -> float:
    others = values[values != 0]
    if len(np.unique(others)) < FEWEST_ROWS or len(others) > (1 - _MANY_ZEROS) * len(values):
        return 0
    others = others / np.abs(others).max()
    apart = others.mean() > _ZERO_APART * others.std() and others.min() > others.std()
    return 1 - len(others) / len(values) if apart else 0


def _of_numbers(
    name: str, features: list[int], values: Array, source_gaps: float = 0
) -> UserColumn:
    present = values[~np.isnan(values)].astype(np.float64)
    constant = as_text(present[0]) if len(present) >= FEWEST_ROWS and not np.ptp(present) else None
    gaps = 1 - len(present) / len(values)
    return UserColumn(name, features, gaps, source_gaps, constant, _stray_zeros(present))


def encoded_columns(
    encoder: TableEncoder, X: Any, names: list[str], n_rows: int
) -> list[UserColumn]:
    """A later step may have dropped a feature, or mixed it with others."""
    place = {name: j for j, name in enumerate(names)}
    numbers, categories = read_columns(encoder, X)
    gaps = {name: min(1, count / n_rows) for name, count in encoder.n_missing_.items()}
    columns = [
        _of_numbers(name, [place[name]] if name in place else [], values, gaps.get(name, 0))
        for name, values in zip(encoder.numeric_, numbers.T, strict=True)
    ]
    for (name, known), cells in zip(encoder.categories_.items(), categories, strict=True):
        features = [place[own] for value in known if (own := f"{name}={value}") in place]
        shares = np.bincount(cells.rows, minlength=len(cells.texts)) / len(cells.rows)
        blank = np.array(cells.texts) == ""
        new = (cells.codes < 0) & ~blank
        unseen = tuple(np.array(cells.texts)[new].tolist())
        missing = float(shares[blank].sum()), gaps.get(name, 0)
        share = float(shares[new].sum())
        all_known = name not in encoder.n_rare_ or share > usual_unknown(encoder, name)
        columns.append(UserColumn(name, features, *missing, None, 0, share, unseen, all_known))
    return columns


def gene_columns(encoder: GeneEncoder, X: Any, names: list[str], n_rows: int) -> list[UserColumn]:
    """Most genes are 0 in most cells, so here no zero is a sign of a gap."""
    place, missing = {name: [j] for j, name in enumerate(names)}, encoder.n_missing_
    return [
        UserColumn(name, place.get(name, []), gaps, min(1, missing.get(name, 0) / n_rows))
        for name, gaps in zip(encoder.numeric_, gap_shares(encoder, X).tolist(), strict=True)
    ]


def plain_columns(step: Any, X: Any, names: list[str]) -> list[UserColumn]:
    """Where the first step reads numbers, and the last gets columns of the same names."""
    try:
        rows = read_rows(step, X, allow_gaps=True)
    except ValueError:  # it reads text in a way of its own
        return []
    place = {name: j for j, name in enumerate(names)}
    values = (column for block in column_blocks(rows) for column in block.T)
    pairs = zip(input_names(step), values, strict=True)
    return [_of_numbers(name, [place[name]], column) for name, column in pairs if name in place]


def with_source_gaps(
    columns: list[UserColumn], encoder: TableEncoder, inputs: list[str], n_rows: int
) -> list[UserColumn]:
    """Where the first step, such as an arcsinh, passes its `inputs` and their gaps to `encoder`."""
    own = dict(zip(inputs, encoder.columns_, strict=False))
    counts = (encoder.n_missing_.get(own.get(column.name, ""), 0) for column in columns)
    return [
        replace(column, source_gaps=min(1, count / n_rows))
        for column, count in zip(columns, counts, strict=True)
    ]


def notes_on(column: UserColumn, varied: bool) -> list[str]:
    name, notes = column.name, []

    def remedy(value: str) -> str:
        option = shlex.quote(f"{name}={value}")
        return f"If that marks a gap, replace it with NaN or pass --missing {option}."

    if column.constant is not None and varied:
        notes.append(
            f"{name} is {column.constant} in every row that has it. {remedy(column.constant)}"
        )
    if column.zeros:
        notes.append(
            f"{name} is 0 in {percent(column.zeros)} of the rows that have it, far from its other "
            f"values. {remedy('0')}"
        )
    if column.gaps > min(0.5, column.source_gaps + USUAL_SHARE):
        notes.append(
            f"{name} is missing in {percent(column.gaps)} of the rows, and in "
            f"{percent(column.source_gaps)} of the sources'."
        )
    if column.unseen and column.all_known:
        notes.append(
            f"{name} has {listed(column.unseen_names)} in {percent(column.unseen)} of the rows, "
            "which the model has not seen."
        )
    return notes


def unread_notes(encoder: TableEncoder, X: Any) -> list[str]:
    """On columns that the encoder left out. The sources may have had the same fault."""
    frame, notes = as_pandas(X), []
    index = NameIndex(column_names(frame) or ())
    for name in encoder.unused_:
        if len(found := index.matches(name)) != 1:
            continue
        texts = frame.iloc[:, found[0]].astype(object).map(as_text)
        values = pd.to_numeric(texts, errors="coerce").to_numpy(np.float64, na_value=np.nan)
        column = _of_numbers(name, [], np.where(np.isfinite(values), values, np.nan))
        findings = []
        if column.constant == "0":
            findings.append("0 in every row that has it")
        if column.zeros:
            findings.append(f"0 in {percent(column.zeros)} of the rows that have it")
        if (gaps := float((texts == "").mean())) > 0.5:
            findings.append(f"missing in {percent(gaps)} of the rows")
        notes += [f"{name} is {finding}. The model does not read it." for finding in findings]
    return notes


# Which columns of a new domain differ from the sources'.


COLUMNS = ("shift", "location", "spread", "gaps", "source gaps", "unseen")
LEGEND = (
    "shift: above 1, more than any source domain or chance would show. location: the mean less the "
    "sources', in their deviations. spread: the deviation over the sources'."
)
# A source column of higher kurtosis is nearly always one value, and no surprise if constant.
_MOSTLY_ONE_VALUE = 20
_MOST_NOTES = 20


@never_refusing()
def shift_report(model: Any, X: Any) -> ResultTable:
    """Compare each column of a new domain with the sources. It needs no labels.

    Parameters
    ----------
    model : estimator
        A calibrated model, or a pipeline or search that ends in one.
    X : array-like or table of shape (n_new, d)
        The rows of one domain, as `predict` takes them. They may have missing values.

    Returns
    -------
    ResultTable
        A row for each column that the model reads, most shifted first, and notes on the likely
        mistakes. Values are compared as the last step sees them, after any filling and scaling.

        shift
            The largest of the other differences. Above 1, it is more than any source domain shows
            against the rest, or than chance explains.
        location
            The mean less the sources', in their standard deviations.
        spread
            The standard deviation over the sources'.
        gaps, source gaps
            The share of missing values. Only `TableEncoder` counts those of the sources.
        unseen
            The share of categories that the model does not know.
    """
    return shift_table(model, X, rows_at_last_step(model, X)[1])


def rows_at_last_step(model: Any, X: Any) -> tuple[Any, Rows, Array | None]:
    """The last step, the rows as it reads them with any gaps left, and which values are filled."""
    sources_of([*parts_of(model)][-1])
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "(?s)Column .* not seen in training")  # it is reported
        last, reaching = reaching_last(model, X)
    return last, read_rows(last, reaching, allow_gaps=True), missing_in(reaching)


def shift_table(model: Any, X: Any, rows: Rows) -> ResultTable:
    """The report on X, which reaches the last step as `rows`."""
    first, *_ = parts = list(parts_of(model))
    neighbors, sources = sources_of(parts[-1])
    shift = Shift.of(rows, sources, neighbors.scale)
    names, sizes = input_names(model), shift.size
    if isinstance(first, GeneEncoder):
        columns = gene_columns(first, X, names, sources.n_rows)
    elif isinstance(first, TableEncoder):
        columns = encoded_columns(first, X, names, sources.n_rows)
    else:
        columns = plain_columns(first, X, names)
        if len(parts) > 2 and isinstance(encoder := parts[1], TableEncoder):
            columns = with_source_gaps(columns, encoder, input_names(first), sources.n_rows)
    taken = {j for column in columns for j in column.features}
    columns += [UserColumn(name, [j]) for j, name in enumerate(names) if j not in taken]

    values, varied = np.full((len(columns), len(COLUMNS)), np.nan), []
    for row, column in zip(values, columns, strict=True):
        row[3:] = column.gaps, column.source_gaps, column.unseen
        # The sources' own gaps leave room for more: some of their domains may lack the column.
        more_gaps = max(0, column.gaps - column.source_gaps) / (USUAL_SHARE + column.source_gaps)
        row[0] = max(more_gaps, column.all_known * column.unseen / USUAL_SHARE)
        if column.features:
            j = max(column.features, key=sizes.__getitem__)
            row[:3] = max(row[0], sizes[j]), shift.location[j], shift.spread[j]
        varied.append(
            bool(column.features)
            and sources.deviation[j] > 0
            and sources.kurtosis[j] < _MOSTLY_ONE_VALUE
        )
    order = np.argsort(-values[:, 0], kind="stable")
    notes = [note for i in order for note in notes_on(columns[i], varied[i])]
    if type(first) is TableEncoder:
        notes += unread_notes(first, X)
    if (more := len(notes) - _MOST_NOTES) > 0:
        notes[_MOST_NOTES:] = [f"Further notes of these kinds: {more:,}."]
    index = tuple(columns[i].name for i in order)
    title = "Shift from the source domains"
    return ResultTable(values[order], index, COLUMNS, title, (*notes, LEGEND))


# The alarm is given a sample's first rows, so that every command judges a file by the same ones.
JUDGED_ROWS = 128


def _refusal(model: Any, X: Any) -> str | None:
    """Why the steps before the last refuse rows that they can read, if they do."""
    try:
        with warnings.catch_warnings(action="ignore"):
            reaching_last(model, X)
    except ValueError as error:
        return for_command_line(error)
    return None


@dataclass(frozen=True, eq=False)
class SiteCheck:
    site: str | None  # None for rows that are not divided into sites
    n_rows: int
    n_checked: int
    table: ResultTable  # from `shift_report`
    novelty: Array  # of the checked rows that reach the last step without a gap
    alarm: str | None
    refused: bool = False  # whether a column is plainly wrong

    @classmethod
    def of(cls, model: Any, X: Any, site: str | None, n_rows: int) -> Self:
        """X is a sample of the site's `n_rows` rows, in random order."""
        with never_refusing():
            last, rows, filled = rows_at_last_step(model, X)
            table, whole = shift_table(model, X, rows), dense(rows)
        complete = ~np.isnan(whole).any(axis=1)
        whole, novelty, alarm = whole[complete], np.empty(0), None
        if len(whole):
            novelty = Model(0, (sources_of(last)[0],)).transform(whole)
            filled = None if filled is None else filled[complete][:JUDGED_ROWS]
            alarm = check_batch(seen_by(last), whole[:JUDGED_ROWS], 0, filled)
        message = alarm.finding(input_names(model)) if alarm else None
        if not (refused := bool(alarm and alarm.plain)) and (refusal := _refusal(model, X)):
            message, refused = refusal, True
        return cls(site, n_rows, rows.shape[0], table, novelty, message, refused)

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
            return f"Alarm: {self.alarm}" + " `kerneldg predict` refuses such rows." * self.refused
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
            "refused": self.refused,
            "verdict": self.verdict,
            "columns": [
                {"name": name, **dict(zip(keys, row, strict=True))}
                for name, row in zip(self.table.index, values, strict=True)
            ],
            "notes": self.notes,
        }
