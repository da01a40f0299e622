"""What a model keeps in order to judge new rows: its columns' summaries, and novelty."""

import numpy as np

from .._base import Array, Rows, native
from .._base.rows import divided, is_sparse
from .._folds import domain_splits, row_splits
from .._model.seen import HeldOut, Neighbors, Seen
from .holding_out import SCORED_ROWS
from .landmarks import Grouping
from .sources import summarize

# A novelty of 1 is further out than this share of held-out rows.
_ORDINARY = 0.99
# Each fold keeps nine tenths of the rows, so its distances are nearly the model's own.
_FOLDS = 10
# Where every held-out row is at a landmark, any other row is novel.
_LEAST_UNIT = 1e-6


def observe(grouping: Grouping, held_out: HeldOut, threads: int) -> Seen:
    sample = grouping.sample
    scale, columns = summarize(sample.rows, sample.census.cells.labelled.n_rows, grouping.seed)
    return Seen(held_out, _neighbors(grouping, scale, held_out.whole_domains, threads), columns)


def _neighbors(grouping: Grouping, scale: Array, whole_domains: bool, threads: int) -> Neighbors:
    """The unit is measured from averages that were made without the row's own domain."""
    sample, averages = grouping.sample, grouping.averages
    rows, landmarks = sample.rows, divided(averages.rows, scale)
    scored = np.isin(np.arange(len(sample.point)), sample.spread_evenly(SCORED_ROWS))
    distances, weights = np.zeros((2, len(scored)))

    def rough(X: Rows) -> Rows:  # the unit is only an estimate, and float32 halves its time
        return X if is_sparse(X) else (X - landmarks[0]).astype(np.float32)

    splits = domain_splits if whole_domains else row_splits
    for train, test in splits(rows, _FOLDS, sample.point):
        if len(test := test[scored[test]]):
            kept, moved = averages.without(train)
            others = landmarks[kept] if moved is None else divided(moved, scale)
            found = native.nearest_neighbors(
                rough(divided(rows.X[test], scale)), rough(others), 1, threads
            )
            distances[test] = found[1][:, 0]
            weights[test] = rows.masses[test] / sample.stands_for[test]
    order = np.argsort(distances)
    unit = distances[order[np.searchsorted(np.cumsum(weights[order]), _ORDINARY * weights.sum())]]
    return Neighbors(scale, landmarks, 1, max(float(unit), _LEAST_UNIT), averages.free_of_rows)
