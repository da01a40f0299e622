"""`kerneldg transform`."""

import argparse
from typing import Any

from .options import add_answer_options, add_command, add_reading_options


def add_parser(commands: Any) -> None:
    parser = add_command(
        commands,
        "transform",
        run,
        "project new rows with a saved model",
        "model.kdg new.csv --keep patient -o features.csv",
    )
    add_answer_options(parser)
    add_reading_options(parser)
    parser.set_defaults(frequencies=None)


def run(args: argparse.Namespace) -> None:
    """Write each row's coordinates in the space that the model learned."""
    from .answers import write_answers

    write_answers(args, "transform")
