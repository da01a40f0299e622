"""The data sets against the paper's Table 2 and scikit-learn's unrotated digits."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats.contingency import crosstab
from sklearn.datasets import load_digits

from kerneldg.datasets import load_rotated_digits, make_synthetic


def test_synthetic_cells_follow_table_2():
    draws = [make_synthetic(random_state=seed) for seed in range(100)]
    X, y, domain = (np.concatenate(parts) for parts in zip(*draws, strict=True))
    cells = np.array([X[(domain == s) & (y == j)] for s in (1, 2, 3) for j in (1, 2, 3)])
    first = [1, 2, 3, 3.5, 4.5, 5.5, 8, 9.5, 10]
    second = [2, 1, 2, 2.5, 1.5, 2.5, 2.5, 1.5, 2.5]
    # With 5,000 rows a cell, a mean has a standard error of 0.004.
    assert_allclose(cells.mean(axis=1).T, [first, second], atol=0.02)
    assert_allclose(cells.std(axis=1), 0.3, atol=0.02)


@pytest.mark.parametrize(
    ("priors", "counts"),
    [
        (("b", "c", "d"), [[25, 50, 75], [75, 50, 25], [25, 100, 25]]),
        (("e", "b"), [[65, 20, 65], [25, 50, 75], [50, 50, 50]]),
    ],
)
def test_synthetic_class_counts_follow_figure_2(priors, counts):
    _, y, domain = make_synthetic(priors)
    assert_array_equal(crosstab(domain, y).count, counts)


@pytest.mark.parametrize("priors", ["a", ("a",) * 4, ("a", "f"), (1, 2), (["a"], ["b"]), None])
def test_bad_priors_are_refused(priors):
    with pytest.raises(ValueError, match="priors must"):
        make_synthetic(priors)


def test_undoing_right_angles_recovers_each_digit_image_once():
    X, y, angle = load_rotated_digits((0, 90, 180, -90))
    restored = [np.rot90(x.reshape(8, 8), -a // 90).ravel() for x, a in zip(X, angle, strict=True)]
    images, labels = load_digits(return_X_y=True)
    actual = np.column_stack([16 * np.array(restored), y]).round(9).tolist()
    assert sorted(actual) == sorted(np.column_stack([images, labels]).tolist())


def test_oblique_rotation_turns_the_centre_of_ink():
    def centre(images):
        offsets = np.arange(8) - 3.5
        positions = (offsets[None, :] - 1j * offsets[:, None]).ravel()
        return images @ positions / images.sum(axis=1)

    before, after = centre(load_digits().data), centre(load_rotated_digits([37.5])[0])
    assert np.angle(np.vdot(before, after), deg=True) == pytest.approx(37.5, abs=5)


def test_rotated_digits_are_stratified_and_scaled():
    X, y, angle = load_rotated_digits()
    table = crosstab(angle, y)
    assert_array_equal(table.elements[0], [0, 15, 30, 45, 60])
    assert np.abs(table.count - np.bincount(load_digits().target) / 5).max() < 1
    assert np.ptp(table.count.sum(axis=1)) <= 1
    assert (X.min(), X.max()) == (0, 1)


@pytest.mark.parametrize(
    ("angles", "message"),
    [
        ((), "non-empty"),
        (15, "sequence"),
        (("0", "15"), "numbers"),
        ((0, np.nan), "finite"),
        ((0, 15, 0), "distinct"),
        (range(175), "At most 174"),
    ],
)
def test_bad_angles_are_refused(angles, message):
    with pytest.raises(ValueError, match=message):
        load_rotated_digits(angles)


@pytest.mark.parametrize("load", [make_synthetic, load_rotated_digits])
@pytest.mark.parametrize("seed", [int, np.random.default_rng, np.random.RandomState])
def test_the_seed_decides_the_rows(load, seed):
    first, again, other = (load(random_state=seed(value))[0] for value in (1, 1, 2))
    assert_array_equal(first, again)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize("load", [make_synthetic, load_rotated_digits])
@pytest.mark.parametrize("seed", [-1, 0.5, "0"])
def test_bad_seeds_are_refused(load, seed):
    with pytest.raises(ValueError, match="random_state must"):
        load(random_state=seed)
