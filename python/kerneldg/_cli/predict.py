"""`kerneldg predict` and `kerneldg transform`."""

import argparse
from pathlib import Path
from typing import Any

from .options import add_column_list, add_command, add_reading_options


def add_parser(commands: Any) -> None:
    predicting = add_command(
        commands,
        "predict",
        predict,
        "classify new rows with a saved model",
        "model.kdg new.csv",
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
        parser.add_argument("data", type=Path, help="a table with the model's columns")
        parser.add_argument(
            "-o", "--output", type=Path, metavar="FILE", help="CSV or TSV (default: print CSV)"
        )
        add_column_list(parser, "--keep", "columns to copy to the output")
        add_reading_options(parser)


def predict(args: argparse.Namespace) -> None:
    """Write each row's class and, if the method has them, the classes' probabilities."""
    from .answers import write_answers

    write_answers(args, "predict")


def transform(args: argparse.Namespace) -> None:
    """Write each row's coordinates in the space that the model learned."""
    from .answers import write_answers

    write_answers(args, "transform")
