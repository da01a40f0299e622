"""scikit-learn's estimator checks, less those that repeat another in a second container."""

import os

import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

# All estimators read their rows through one function, and these checks each fit many times.
REPEATS = ("sparse_matrix", "readonly_memmap=True", "transformer_data_not_an_array")


def with_checks(estimators, expected_failures):
    """The first estimator gets every check. All do if KERNELDG_ALL_CHECKS is set."""
    every = parametrize_with_checks(estimators, expected_failed_checks=expected_failures)
    (names, cases), name_of = every.args, every.kwargs["ids"]

    def wanted(case):
        estimator, check = getattr(case, "values", case)
        repeats = any(word in name_of(check) for word in REPEATS)
        return estimator is estimators[0] or not repeats or "KERNELDG_ALL_CHECKS" in os.environ

    return pytest.mark.parametrize(names, list(filter(wanted, cases)), ids=name_of)
