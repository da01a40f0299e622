"""The core's cutting of rows into groups."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from kerneldg import _core
from kerneldg._base import native

X = np.random.default_rng(0).normal(size=(200, 4)) * [3, 2, 1, 1]
STRATA, SHARES = np.arange(200) % 5 // 2, np.array([3.0, 2.5, 1.0])


def plain_cut(rows, least):
    centred = X[rows] - X[rows].mean(axis=0)
    farthest = centred[np.linalg.norm(centred, axis=1).argmax()]
    along = centred @ np.linalg.matrix_power(centred.T @ centred, 3) @ farthest
    rows, along = rows[np.argsort(along)], np.sort(along)
    cut = min(
        range(least, len(rows) - least + 1),
        key=lambda k: k * along[:k].var() + (len(rows) - k) * along[k:].var(),
    )
    return rows[:cut], rows[cut:]


def plain_groups(least, count):
    of_row, of_landmark, shares = STRATA.copy(), [0, 1, 2], dict(enumerate(SHARES))
    for new in range(3, count):
        group = max(shares, key=lambda g: shares[g] / of_landmark.count(g))
        rows = np.flatnonzero(of_row == group)
        if len(rows) < 2 * least:
            of_landmark.append(group)
            continue
        larger, smaller = sorted(plain_cut(rows, least), key=len, reverse=True)
        roots = np.sqrt([len(larger), len(smaller)])
        shares[group], shares[new] = shares[group] * roots / roots.sum()
        of_row[smaller] = new
        of_landmark.append(new)
    return of_row, of_landmark


@pytest.mark.parametrize(("least", "count"), [(10, 3), (10, 12), (10, 60), (4, 30), (100, 9)])
def test_groups_equal_a_plain_version(least, count):
    strata = STRATA.copy()
    found = native.group_rows(X, strata, SHARES, least, count)
    for ours, theirs in zip(found, plain_groups(least, count), strict=True):
        assert_array_equal(ours, theirs)
    assert_array_equal(strata, STRATA)


@pytest.mark.parametrize("columns", [0, 2])
def test_rows_that_are_all_equal_still_make_whole_groups(columns):
    of_row, _ = native.group_rows(np.ones((200, columns)), STRATA, SHARES, 10, 30)
    assert np.unique(of_row, return_counts=True)[1].min() >= 10


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"least": 0}, "too few"),
        ({"count": 2}, "too few"),
        ({"shares": np.empty(0)}, "too few"),
        ({"shares": np.array([1.0, 0.0, 1.0])}, "needs rows and a share"),
        ({"shares": np.array([1.0, np.nan, 1.0])}, "needs rows and a share"),
        ({"shares": np.ones(4)}, "needs rows and a share"),
        ({"strata": STRATA - 1}, "needs rows and a share"),
        ({"shares": np.ones(2)}, "no stratum"),
        ({"strata": STRATA[1:]}, None),
        ({"X": np.where(X > 5, np.nan, X)}, "finite"),
        ({"X": np.where(X > 5, np.inf, X)}, "finite"),
    ],
)
def test_bad_arguments_are_refused(change, message):
    good = {"X": X, "strata": STRATA, "shares": SHARES, "least": 10, "count": 12}
    with pytest.raises(ValueError, match=message):
        native.group_rows(**good | change)


def test_outputs_that_overlap_are_refused():
    both = STRATA.astype(np.int64)
    with pytest.raises(ValueError, match=r"overlap|share"):
        _core.group_rows(X, SHARES.tolist(), 10, both, both[:12])
