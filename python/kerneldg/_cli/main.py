"""The `kerneldg` command. Each subcommand sets `run`, and imports what it needs when it runs."""

import argparse
import sys
from collections.abc import Sequence
from typing import Any

from .. import __version__
from . import reproduce


def _add_demo(commands: Any) -> None:
    def run(args: argparse.Namespace) -> None:
        from . import demo

        demo.run()

    summary = "compare MDA with pooled baselines on rotated digits"
    commands.add_parser("demo", help=summary).set_defaults(run=run)


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="kerneldg", description="Train on several sites, predict at one never seen."
    )
    parser.add_argument("--version", action="version", version=f"kerneldg {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    _add_demo(commands)
    reproduce.add_parser(commands)
    args = parser.parse_args(argv)
    try:
        args.run(args)
    except (ValueError, OSError, ImportError) as error:  # ImportError: a missing extra
        print(f"kerneldg: error: {' '.join(str(error).split())}", file=sys.stderr)
        return 1
    return 0
