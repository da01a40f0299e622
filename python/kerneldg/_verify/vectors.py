"""Test vectors: small seeded inputs, with our value of every stage."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from scipy.io import savemat

from .._base import Array
from .._base.writing import check_writable, replacing
from .._estimators.projection.mda import MDA
from .stages import STAGES, Stages

_PAPER = {"formulation": "paper", "head": "1nn", "target_centering": "batch"}
_DEFAULT = {"formulation": "centered", "head": "gaussian", "target_centering": "source"}
# No two are equal, and beta is not a half, so that swapping any of them shows.
_WEIGHTS = {"alpha": 10.0, "beta": 0.3, "gamma": 2.0, "eps": 1e-5}
_UNEQUAL = [[9, 4, 2, 5], [2, 3, 6, 1], [3, 7, 4, 2]]
_NEW_ROWS = 24


def _clouds(counts: list[list[int]], seed: int) -> tuple[Array, Array, Array, Array]:
    """X, y, groups and X_new, with `counts[domain][class]` rows in each cell, shuffled."""
    rng = np.random.RandomState(seed)  # numpy promises that this stream never changes
    n_domains, n_classes = np.shape(counts)
    cells = rng.permutation(np.repeat(np.arange(n_domains * n_classes), np.ravel(counts)))
    groups, y = np.divmod(cells, n_classes)
    means, shifts = 1.5 * rng.randn(n_classes, 3), 0.5 * rng.randn(n_domains + 1, 3)
    X = means[y] + shifts[groups] + rng.randn(len(y), 3)
    X_new = means[np.arange(_NEW_ROWS) % n_classes] + shifts[-1] + rng.randn(_NEW_ROWS, 3)
    return X.round(3), y + 1, groups + 1, X_new.round(3)


def _symmetric(seed: int) -> tuple[Array, Array, Array, Array]:
    """Each class is the last with its columns rolled, so the two eigenvalues are equal."""
    X, _, groups, X_new = _clouds([[6], [5]], seed)
    rolled = np.vstack([np.roll(X, turn, axis=1) for turn in range(3)])
    return rolled, np.repeat([1, 2, 3], len(X)), np.tile(groups, 3), X_new


def cases() -> Iterator[tuple[str, dict[str, Any]]]:
    """Each case's name and variables: the inputs, the settings and the stages."""
    for name, (X, y, groups, X_new), settings in (
        ("balanced", _clouds([[6, 6, 6], [6, 6, 6]], 1), _PAPER),
        ("unequal_domains", _clouds(_UNEQUAL, 2), _PAPER),
        ("absent_class", _clouds([[6, 5, 0], [4, 7, 5], [0, 3, 6]], 3), _PAPER),
        ("tied_eigenvalues", _symmetric(4), _PAPER),
        ("centered", _clouds(_UNEQUAL, 2), _DEFAULT),
    ):
        params: dict[str, Any] = _WEIGHTS | settings
        ours = Stages(MDA(**params), X, y, groups, X_new)
        inputs = {"X": X, "y": y, "groups": groups, "X_new": X_new}
        params["bandwidth"] = ours.model.bandwidth_
        yield name, inputs | params | {stage: ours[stage] for stage in STAGES}


def write_vectors(folder: Path) -> list[str]:
    """Write NAME.mat, and NAME/VARIABLE.csv, for each case. Return the names."""
    if folder.exists() and not folder.is_dir():
        raise NotADirectoryError(f"{folder} is a file; give the name of a folder.")
    everything = dict(cases())
    for name in everything:
        (folder / name).mkdir(parents=True, exist_ok=True)
        check_writable(folder / f"{name}.mat")
    for name, variables in everything.items():
        # Doubles throughout, since MATLAB rounds any arithmetic that involves an integer type.
        plain = {k: v if isinstance(v, str) else np.asarray(v, float) for k, v in variables.items()}
        with replacing(folder / f"{name}.mat") as temporary:
            savemat(temporary, plain, oned_as="column")
        for key, value in plain.items():
            with replacing(folder / name / f"{key}.csv") as temporary:
                style = "%s" if isinstance(value, str) else "%.17g"
                np.savetxt(temporary, np.atleast_1d(value), style, ",")
    return list(everything)
