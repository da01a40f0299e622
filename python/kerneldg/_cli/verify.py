"""`kerneldg verify`."""

import argparse
from pathlib import Path
from typing import Any

from .console import show
from .options import add_command

_SHOWN = (
    "formulation",
    "alpha",
    "beta",
    "gamma",
    "kernel",
    "bandwidth",
    "head",
    "target_centering",
)


def add_parser(commands: Any) -> None:
    parser = add_command(
        commands,
        "verify",
        run,
        "check another implementation of MDA against ours, stage by stage",
        "results.mat",
        "results.npz --rtol 1e-3",
    )
    parser.add_argument(
        "files",
        type=Path,
        nargs="+",
        metavar="FILE",
        help="a MAT file up to version 7, an npz file, or a folder of CSV files, with variables "
        "named as by `kerneldg vectors`. X_new is optional. Parameters default to those of "
        "MDA(formulation='paper'). alpha_beta_gamma may hold a row for each of several settings, "
        "which adds a first axis to the stages from eigenvalues on",
    )
    parser.add_argument(
        "--rtol", type=float, default=1e-6, help="the relative tolerance (default: 1e-6)"
    )


def run(args: argparse.Namespace) -> None:
    """Compare the stages in a file with ours, and name the first that differs. The file also
    holds X, y, groups and any of MDA's parameters. The exit status is 1 on a difference."""
    from .._paper.results_file import verify_file

    failures, gap = [], ""
    for path in args.files:
        for model, result in verify_file(path, args.rtol):
            settings = ", ".join(f"{name}={getattr(model, name)}" for name in _SHOWN)
            show(f"{gap}{path}: {settings}\n{result}")
            gap = "\n"
            if not result.ok:
                failures.append(f"{path} differs, first in {result.first_difference}.")
    if failures:
        raise ValueError(" ".join(dict.fromkeys(failures)))
