"""`kerneldg predict`."""

import argparse
from contextlib import suppress
from pathlib import Path
from typing import Any

from .options import add_answer_options, add_command, add_reading_options


def add_parser(commands: Any) -> None:
    parser = add_command(
        commands,
        "predict",
        run,
        "predict new rows with a saved model",
        "model.kdg new.csv",
        "model.kdg new.csv --sets 0.9 --novelty --unassigned",
        "model.kdg samples/ -o cells.csv --frequencies frequencies.csv",
        "model.kdg new.h5ad -o annotated.h5ad",
        "model.kdg new.xlsx --keep patient,hospital -o predictions.csv",
    )
    add_answer_options(parser, "CSV, TSV, or a copy of an h5ad input with the answers in obs")
    parser.add_argument(
        "--frequencies",
        type=Path,
        metavar="FILE",
        help="also write each sample's count and share of each class; - prints only those",
    )
    _add_trust_options(parser)
    add_reading_options(parser)


def _share(text: str) -> float:
    with suppress(ValueError):
        if 0 < (share := float(text)) <= 1:
            return share
    raise argparse.ArgumentTypeError(f"{text!r} is not a number above 0 and up to 1, such as 0.9")


def _add_trust_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("how far to trust each answer").add_argument
    add(
        "--sets",
        type=_share,
        metavar="COVERAGE",
        help="add sets of classes that hold the true one for about this share of rows, as in 0.9",
    )
    add(
        "--interval",
        type=_share,
        metavar="COVERAGE",
        help="of a regression, add bounds that hold the true value for about this share of rows",
    )
    add("--novelty", action="store_true", help="add each row's novelty; above 1 is unusual")
    add("--unassigned", action="store_true", help="give no class where novelty is above 1")
    add(
        "--threshold",
        type=_share,
        metavar="P",
        help="of two classes, predict the positive one if its probability is at least P",
    )
    add("--positive", metavar="CLASS", help="for --threshold (default: the second, when sorted)")
    parser.set_defaults(refuse=parser.error)


def run(args: argparse.Namespace) -> None:
    """Write each row's value or class and, if the method has them, the classes' probabilities."""
    if args.positive is not None and args.threshold is None:
        args.refuse("--positive needs --threshold")
    from .answers import write_answers

    write_answers(args, "predict")
