"""Which columns of a new domain differ from the sources'."""

import warnings
from typing import Any

import numpy as np

from .._base import Rows
from .._base.result_table import ResultTable
from .._estimators.base import input_names, parts_of, reaching_last
from .._estimators.inputs import read_rows
from .._estimators.preprocessing.gene_encoder import GeneEncoder
from .._estimators.preprocessing.table_encoder import TableEncoder
from .._estimators.trust import sources_of
from .._holdout.alarm import Shift
from .user_columns import (
    USUAL_SHARE,
    UserColumn,
    encoded_columns,
    gene_columns,
    notes_on,
    plain_columns,
    unread_notes,
    with_source_gaps,
)

COLUMNS = ("shift", "location", "spread", "gaps", "source gaps", "unseen")
LEGEND = (
    "shift: above 1, more than any source domain or chance would show. location: the mean less the "
    "sources', in their deviations. spread: the deviation over the sources'."
)
# A source column of higher kurtosis is nearly always one value, and no surprise if constant.
_MOSTLY_ONE_VALUE = 20
_MOST_NOTES = 20


def shift_report(model: Any, X: Any) -> ResultTable:
    """Compare each column of a new domain with the sources. It needs no labels.

    Parameters
    ----------
    model : estimator
        An `AutoClassifier`, a model with ``calibration="domains"``, or a pipeline or search that
        ends in one.
    X : array-like or table of shape (n_new, d)
        The rows of one domain, as `predict` takes them. They may have gaps.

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


def rows_at_last_step(model: Any, X: Any) -> tuple[Any, Rows]:
    """The last step, and the rows as it reads them, with any gaps that are left."""
    sources_of([*parts_of(model)][-1])
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "(?s)Column .* not seen in training")  # it is reported
        last, reaching = reaching_last(model, X)
    return last, read_rows(last, reaching, allow_gaps=True)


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
