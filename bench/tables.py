"""Reading and writing CSV on the command line, beside pandas in the same run."""

import contextlib
import io
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from harness import best_times, report, run, sites
from kerneldg._cli.main import main
from kerneldg._tables.chunks import ReadOptions
from kerneldg._tables.training import Roles, read_training

ROWS, COLUMNS, GAPS = 400_000, 30, 0.02
DIGITS = {"4 decimals": 4, "all digits": None}


def _table(rows: int, columns: int, decimals: int | None) -> pd.DataFrame:
    X, y, site = sites(rows, columns, classes=3)
    X[np.random.default_rng(1).random(X.shape) < GAPS] = np.nan
    table = pd.DataFrame(X if decimals is None else X.round(decimals)).add_prefix("x")
    return pd.concat([table, pd.DataFrame({"y": y, "site": site})], axis=1)


def _command(*words: object) -> None:
    said = io.StringIO()
    with contextlib.redirect_stdout(said), contextlib.redirect_stderr(said):
        if main(list(map(str, words))):
            raise RuntimeError(said.getvalue())


def _predict(folder: Path, name: str, table: pd.DataFrame) -> None:
    train, new, model, out = (folder / f for f in ("train.csv", "new.csv", "m.kdg", "out.csv"))
    table[:300].to_csv(train, index=False)
    table.drop(columns=["y", "site"]).to_csv(new, index=False)
    _command("fit", train, "--label=y", "--domain=site", "--method=mda", "-o", model)
    _command("predict", model, new, "-o", out)
    answers = pd.read_csv(out)
    ours, reading, writing = best_times(
        lambda: _command("predict", model, new, "-o", out),
        lambda: pd.read_csv(new),
        lambda: answers.to_csv(folder / "pandas.csv", index=False),
        repeats=3,
    )
    note = f"{ours:.2f} s against {reading:.2f} + {writing:.2f} s"
    report(f"{name}: time over pandas'", ours / (reading + writing), most=2, note=note)


def predict() -> None:
    """`kerneldg predict` with MDA from 300 rows of 3 classes, on 400,000 x 30 with 2% gaps"""
    for name, decimals in DIGITS.items():
        with tempfile.TemporaryDirectory() as folder:
            _predict(Path(folder), name, _table(ROWS, COLUMNS, decimals))


def _read(path: Path, name: str, table: pd.DataFrame) -> None:
    table.to_csv(path, index=False)
    with warnings.catch_warnings(action="ignore"):
        ours, theirs = best_times(
            lambda: read_training([path], Roles("y", "site"), ReadOptions()),
            lambda: pd.read_csv(path),
            repeats=3,
        )
    report(f"{name}: time over pandas'", ours / theirs, note=f"{ours:.2f} s against {theirs:.2f} s")


def fit() -> None:
    """Reading and checking a table for `kerneldg fit`"""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "train.csv"
        for name, decimals in DIGITS.items():
            _read(path, f"400,000 x 30, {name}", _table(ROWS, COLUMNS, decimals))
        _read(path, "400 x 15,000, 4 decimals", _table(400, 15_000, 4))


if __name__ == "__main__":
    run(__doc__, predict, fit)
