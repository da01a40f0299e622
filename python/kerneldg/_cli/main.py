"""The `kerneldg` command. Each subcommand imports what it needs when it runs."""

import argparse
from collections.abc import Sequence

from .. import __version__


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="kerneldg", description="Train on several sites, predict at one never seen."
    )
    parser.add_argument("--version", action="version", version=f"kerneldg {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("demo", help="compare MDA with pooled baselines on rotated digits")
    parser.parse_args(argv)

    from .demo import run

    run()
    return 0
