"""The columns of a table as they were before any step: their gaps, and likely mistakes."""

import shlex
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from .._base import Array
from .._base.frames import as_pandas, column_names
from .._base.rows import column_blocks
from .._base.text import NameIndex, as_text, listed
from .._estimators.base import input_names
from .._estimators.inputs import read_rows
from .._estimators.preprocessing.gene_encoder import GeneEncoder
from .._estimators.preprocessing.table_encoder import TableEncoder
from .._holdout.novelty import FEWEST_ROWS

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
    numbers, categories = encoder.read_columns(X)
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
        all_known = name not in encoder.n_rare_ or share > encoder.usual_unknown(name)
        columns.append(UserColumn(name, features, *missing, None, 0, share, unseen, all_known))
    return columns


def gene_columns(encoder: GeneEncoder, X: Any, names: list[str], n_rows: int) -> list[UserColumn]:
    """Most genes are 0 in most cells, so here no zero is a sign of a gap."""
    place, missing = {name: [j] for j, name in enumerate(names)}, encoder.n_missing_
    return [
        UserColumn(name, place.get(name, []), gaps, min(1, missing.get(name, 0) / n_rows))
        for name, gaps in zip(encoder.numeric_, encoder.gap_shares(X).tolist(), strict=True)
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
