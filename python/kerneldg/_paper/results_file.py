"""Files of another implementation's results, and the test vectors that we write for it."""

import csv
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from scipy.io import savemat

from .._base import Array
from .._base.checks import warn
from .._base.rows import dense, is_sparse
from .._base.text import listed
from .._base.writing import check_writable, replacing
from .._estimators.projection.mda import MDA
from .._tables.limits import TableError, check_archive, damaged_as_error
from .._tables.matlab import load_matlab
from .stages import STAGES, Stages
from .verify import Verification, verify

# A file of another implementation's results, with the inputs and settings that gave them.


_INPUTS = ("X", "y", "groups", "domain", "X_new")
_SETTINGS = (
    *("alpha", "beta", "gamma", "eps", "formulation", "n_components", "head", "target_centering"),
    *("kernel", "bandwidth", "bandwidth_scale", "degree", "coef0"),
)
_SEVERAL = "alpha_beta_gamma"  # a row for each setting; the stages below then have one more axis
_BY_SETTING = STAGES[STAGES.index("eigenvalues") :]
_KNOWN = (*_INPUTS, *_SETTINGS, _SEVERAL, *STAGES)


def _read_csv(path: Path) -> Array:
    with damaged_as_error(path, "UTF-8 text"), path.open(encoding="utf-8-sig", newline="") as file:
        rows = [[cell.strip() for cell in row] for row in csv.reader(file) if row]
    if len({len(row) for row in rows}) != 1:
        raise ValueError(f"{path} is empty, or its rows differ in length.")
    try:
        return np.array(rows, dtype=np.float64)
    except ValueError:
        if path.stem in (*_SETTINGS, "y", "groups", "domain", "predictions"):
            return np.array(rows)
        raise ValueError(f"{path} must hold numbers between commas, with no header.") from None


def _read(path: Path) -> tuple[dict[str, Any], list[str]]:
    """The variables that are known, and the names of the others."""
    if path.is_dir():
        files = {file.stem: file for file in sorted(path.glob("*.csv"))}
        found = {name: _read_csv(file) for name, file in files.items() if name in _KNOWN}
        return found, [name for name in files if name not in found]
    path.stat()  # a missing file is named as such, whatever its suffix
    arrays: dict[str, Any]
    unread: dict[str, str] = {}
    if path.suffix.lower() == ".npz":
        with damaged_as_error(path, "an npz file of plain arrays"), path.open("rb") as file:
            check_archive(path)
            with np.load(file, allow_pickle=False) as archive:
                arrays = {name: archive[name] if name in _KNOWN else None for name in archive.files}
    elif path.suffix.lower() == ".mat":
        try:
            arrays, unread = load_matlab(path)
        except TableError as error:
            error.add_note("(In Octave or MATLAB, save with '-v7'.)")
            raise
    else:
        raise ValueError(f"{path} must be a .mat or .npz file, or a folder of CSV files.")
    if needed := [f"{name} ({kind})" for name, kind in unread.items() if name in _KNOWN]:
        raise ValueError(f"{path} holds {listed(needed)}. Save each as an array of real numbers.")
    found = {name: dense(a) if is_sparse(a) else a for name, a in arrays.items() if name in _KNOWN}
    return found, [name for name in (*arrays, *unread) if name not in found]


def _setting(name: str, array: Array, path: Path) -> Any:
    if array.size != 1:
        raise ValueError(f"{name} in {path} must be a single value; its shape is {array.shape}.")
    value = array.item()
    # MATLAB keeps counts as doubles. So n_components=1 is one component here, never a share.
    is_count = name in ("n_components", "degree") and isinstance(value, float)
    return int(value) if is_count and value.is_integer() else value


def _runs(variables: dict[str, Any], path: Path) -> list[dict[str, Any]]:
    """The variables for each setting in the file."""
    if _SEVERAL not in variables:
        return [variables]
    weights = np.atleast_2d(variables[_SEVERAL])
    stacked = [stage for stage in _BY_SETTING if stage in variables]
    counts = {variables[stage].shape[:1] for stage in stacked}
    if weights.shape[1:] != (3,) or not weights.size or counts - {weights.shape[:1]}:
        raise ValueError(
            f"{_SEVERAL} in {path} needs three columns, and a row for each entry along the first "
            f"axis of {', '.join(_BY_SETTING)}."
        )
    return [
        variables
        | dict(zip(("alpha", "beta", "gamma"), row, strict=True))
        | {stage: variables[stage][i] for stage in stacked}
        for i, row in enumerate(weights)
    ]


def verify_file(path: Path, rtol: float) -> list[tuple[MDA, Verification]]:
    """Verify each setting in the file. What it does not set is as in MDA(formulation="paper")."""
    variables, others = _read(path)
    if "domain" in variables:
        variables.setdefault("groups", variables["domain"])
    held = f"It holds {listed([*variables, *others], 20) or 'nothing'}."
    if absent := [name for name in ("X", "y", "groups") if name not in variables]:
        raise ValueError(f"{path} lacks {listed(absent)}: save the inputs with the results. {held}")
    if not variables.keys() & set(STAGES):
        raise ValueError(f"{path} has none of the stages {', '.join(STAGES)}. {held}")
    if others:
        warn(f"{path}: not checked, as neither a stage nor a setting: {listed(others, 20)}.")
    X, y, groups = variables["X"], variables["y"].ravel(), variables["groups"].ravel()
    results = []
    for run in _runs(variables, path):
        params = {name: _setting(name, run[name], path) for name in _SETTINGS if name in run}
        model = MDA(**{"formulation": "paper", **params})
        theirs = {stage: run[stage] for stage in STAGES if stage in run}
        result = verify(model, X, y, groups, theirs, X_new=run.get("X_new"), rtol=rtol)
        results.append((model, result))
    return results


# Test vectors: small seeded inputs, with our value of every stage.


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
