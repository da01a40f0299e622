"""A file of another implementation's results, with the inputs and settings that gave them."""

import csv
from pathlib import Path
from typing import Any

import numpy as np

from .._base import Array
from .._base.checks import warn
from .._base.rows import dense, is_sparse
from .._base.text import listed
from .._estimators.projection.mda import MDA
from .._tables.limits import TableError, check_archive, damaged_as_error
from .._tables.matlab import load_matlab
from .stages import STAGES
from .verification import Verification, verify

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
