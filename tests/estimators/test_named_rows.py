"""Our transformers' output carries its columns' names, and is otherwise an ordinary array."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import kerneldg as kdg
from kerneldg._base.frames import carried_names

TABLE = pd.DataFrame({"arm": ["left", "right", "left"], "age": [30, 41, 50], "same": 1})


@pytest.fixture
def encoded():
    return kdg.TableEncoder().fit_transform(TABLE)


def test_the_names_are_those_of_the_output_and_pass_our_own_steps(encoded):
    assert carried_names(encoded) == ["age", "arm=left", "arm=right"]
    scaler = kdg.DomainScaler(min_rows=1).fit(encoded, groups=[0, 0, 0])
    for step in scaler, kdg.ArcsinhTransformer().fit(encoded):
        assert carried_names(step.transform(encoded)) == carried_names(encoded)


def test_views_and_copies_have_no_names(encoded):
    for other in encoded[:, ::-1], encoded.T, encoded.copy(), encoded.astype(np.float32):
        assert carried_names(other) is None


def test_results_and_pickles_are_plain(encoded):
    stored = pickle.dumps(encoded)
    assert b"kerneldg" not in stored
    assert_array_equal(pickle.loads(stored), encoded)
    for result in encoded + 1, encoded @ encoded.T, encoded.mean(axis=0):
        assert type(result) is np.ndarray
    assert type(encoded.sum()) is type(encoded.max()) is type(encoded.std()) is np.float64
    assert repr(encoded).startswith("array(")
