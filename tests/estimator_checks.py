"""scikit-learn's estimator checks, less those that repeat another in a second container."""

import os

import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

# All estimators read their rows through one function, and these checks each fit many times.
REPEATS = ("sparse_matrix", "readonly_memmap=True", "transformer_data_not_an_array")


def with_checks(estimators, expected_failures):
    """The first estimator gets every check. The others' are slow tests, less the repeats."""
    every = parametrize_with_checks(estimators, expected_failed_checks=expected_failures)
    (names, cases), name_of = every.args, every.kwargs["ids"]
    chosen = []
    for case in cases:
        (estimator, check), marks = getattr(case, "values", case), getattr(case, "marks", ())
        repeats = any(word in name_of(check) for word in REPEATS)
        if estimator is estimators[0]:
            chosen.append(case)
        elif not repeats or "KERNELDG_ALL_CHECKS" in os.environ:
            chosen.append(pytest.param(estimator, check, marks=[*marks, pytest.mark.slow]))
    return pytest.mark.parametrize(names, chosen, ids=name_of)
