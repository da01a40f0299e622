"""The `kerneldg` command. Each subcommand sets `run`, and imports what it needs when it runs."""

import argparse
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from .. import __version__
from . import (
    check,
    compare,
    demo,
    evaluate,
    export,
    fit,
    info,
    predict,
    reproduce,
    transform,
    update,
    vectors,
    verify,
)
from .console import describe_error, tell, warnings_as_lines

# In the order of the help.
_COMMANDS = (
    *(compare, fit, check, predict, evaluate, update, transform, info, export),
    *(demo, reproduce, vectors, verify),
)

_EXAMPLES = """\
examples:
  kerneldg compare data.csv --label disease --domain hospital --report r.html
  kerneldg fit data.csv --label disease --domain hospital -o model.kdg
  kerneldg check model.kdg new.csv
  kerneldg predict model.kdg new.csv -o predictions.csv
  kerneldg evaluate model.kdg labelled.csv
  kerneldg update model.kdg labelled.csv -o local.kdg

`kerneldg COMMAND --help` lists a command's options."""

# What a shell reports for a process ended by SIGINT or SIGPIPE.
_INTERRUPTED, _PIPE_CLOSED = 130, 141


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        tell(f"kerneldg: error: {message.rstrip('.')}. See `{self.prog} --help`.")
        self.exit(2)


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="kerneldg",
        description="Train on several sites, predict at one never seen.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"kerneldg {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for module in _COMMANDS:
        module.add_parser(commands)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    args = _parser().parse_args(argv)
    args.typed = sys.argv[1:] if argv is None else list(argv)
    try:
        with warnings_as_lines():
            status = args.run(args)
        sys.stdout.flush()
    except BrokenPipeError:  # as with `| head`; Python would complain again when it exits
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _PIPE_CLOSED
    except KeyboardInterrupt:
        tell("kerneldg: interrupted")
        if argv is None:  # The process is ours, and Python would wait for abandoned threads.
            sys.stderr.flush()
            os._exit(_INTERRUPTED)
        return _INTERRUPTED
    except (ValueError, OSError, MemoryError, ImportError) as error:  # the last: a missing extra
        tell(f"kerneldg: error: {describe_error(error)}")
        return 1
    return status or 0
