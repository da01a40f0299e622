"""`kerneldg vectors`."""

import argparse
import io
import re
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from .._base.writing import FileKind
from .console import tell
from .options import add_command, add_overwrite


def add_parser(commands: Any) -> None:
    summary = "write test vectors for another implementation of MDA"
    parser = add_command(commands, "vectors", run, summary, "-o vectors")
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="FOLDER", help="made if it is missing"
    )
    add_overwrite(parser)


def _check_replaceable(folder: Path) -> None:
    """Another implementation's results have the same names, so only the values tell ours."""
    import numpy as np
    from scipy.io import loadmat

    from .._paper.results_file import cases

    def same(found: Any, ours: Any) -> bool:
        if isinstance(ours, str):
            return "".join(np.ravel(found)) == ours
        return np.size(found) == np.size(ours) and np.allclose(
            np.ravel(found), np.ravel(ours), rtol=1e-9, atol=1e-12
        )

    def is_mat(variables: dict[str, Any], head: bytes) -> bool:
        if not re.match(rb"MATLAB 5.0 MAT-file Platform: (posix|nt),", head):  # scipy's words
            return False
        with suppress(Exception):  # scipy has many ways to fail
            found = {key: v for key, v in loadmat(io.BytesIO(head)).items() if key[:2] != "__"}
            return found.keys() == variables.keys() and all(
                same(found[key], ours) for key, ours in variables.items()
            )
        return False

    def is_csv(ours: Any, head: bytes) -> bool:
        with suppress(ValueError):
            fields = head.decode().replace(",", " ").split()
            return same(fields if isinstance(ours, str) else list(map(float, fields)), ours)
        return False

    for name, variables in cases():
        tests = {folder / f"{name}.mat": partial(is_mat, variables)}
        tests |= {folder / name / f"{key}.csv": partial(is_csv, v) for key, v in variables.items()}
        for path, test in tests.items():
            FileKind("one of our test vectors", test).check_replaceable(path)


def run(args: argparse.Namespace) -> None:
    """Write small inputs, and our value of every stage for each, as MAT and as CSV files."""
    from .._paper.results_file import write_vectors

    if not args.overwrite and args.output.is_dir():
        _check_replaceable(args.output)
    names = ", ".join(write_vectors(args.output))
    tell(f"Wrote a MAT file and a folder of CSV files to {args.output} for each of {names}.")
