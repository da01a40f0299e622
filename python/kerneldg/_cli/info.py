"""`kerneldg info`."""

import argparse
from pathlib import Path
from typing import Any

from .console import show, show_json
from .options import add_command

_GUARD = "so guard the file as you do the data"
_NOTHING = (
    "no training row, and no domain's name",
    "averages, weights and counts, and the names of columns, classes and common categories",
)


def add_parser(commands: Any) -> None:
    parser = add_command(
        commands, "info", run, "describe a saved model", "model.kdg", "model.kdg --json"
    )
    parser.add_argument("model", type=Path, help="a file from `kerneldg fit` or kerneldg.save")
    parser.add_argument("--json", action="store_true", help="print JSON, with every name in full")


def run(args: argparse.Namespace) -> None:
    """Print a model's method, classes and sites, what it reads and gives, and what it holds."""
    from .saved_model import Saved

    model, stored = Saved.read(args.model)
    held = stored.training_data
    if args.json:
        file = {"format_version": stored.format_version, "written_by": stored.written_by}
        show_json(file | model.facts() | {"training_data": held})
    else:
        show(f"{'file':<12}format {stored.format_version}, from kerneldg {stored.written_by}")
        show(f"{'holds':<12}" + f"\n{'':<12}".join([*held, _GUARD] if held else _NOTHING))
        show(model.describe())
