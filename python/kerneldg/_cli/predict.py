"""`kerneldg predict` and `kerneldg transform`."""

import argparse
from contextlib import suppress
from pathlib import Path
from typing import Any

from .options import add_column_list, add_command, add_overwrite, add_reading_options


def add_parser(commands: Any) -> None:
    predicting = add_command(
        commands,
        "predict",
        predict,
        "predict new rows with a saved model",
        "model.kdg new.csv",
        "model.kdg new.csv --sets 0.9 --novelty --unassigned",
        "model.kdg samples/ -o cells.csv --frequencies frequencies.csv",
        "model.kdg new.xlsx --keep patient,hospital -o predictions.csv",
    )
    transforming = add_command(
        commands,
        "transform",
        transform,
        "project new rows with a saved model",
        "model.kdg new.csv --keep patient -o features.csv",
    )
    for parser in (predicting, transforming):
        parser.add_argument("model", type=Path, help="a file from `kerneldg fit` or kerneldg.save")
        parser.add_argument(
            "data",
            nargs="+",
            type=Path,
            help="tables with the model's columns, or a folder of them; - is standard input",
        )
        parser.add_argument(
            "-o", "--output", type=Path, metavar="FILE", help="CSV or TSV (default: print CSV)"
        )
        add_column_list(parser, "--keep", "columns to copy to the output")
        add_overwrite(parser)
    predicting.add_argument(
        "--frequencies",
        type=Path,
        metavar="FILE",
        help="also write each sample's count and share of each class; - prints only those",
    )
    transforming.set_defaults(frequencies=None)
    _add_trust_options(predicting)
    for parser in (predicting, transforming):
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
    add("--unassigned", action="store_true", help="give no class to rows with a novelty above 1")
    add(
        "--threshold",
        type=_share,
        metavar="P",
        help="of two classes, predict the positive one from this probability up",
    )
    add("--positive", metavar="CLASS", help="for --threshold (default: the second, when sorted)")
    parser.set_defaults(refuse=parser.error)


def predict(args: argparse.Namespace) -> None:
    """Write each row's value or class and, if the method has them, the classes' probabilities."""
    if args.positive is not None and args.threshold is None:
        args.refuse("--positive needs --threshold")
    from .answers import write_answers

    write_answers(args, "predict")


def transform(args: argparse.Namespace) -> None:
    """Write each row's coordinates in the space that the model learned."""
    from .answers import write_answers

    write_answers(args, "transform")
