"""What the commands say: results on standard output, all else on standard error."""

import io
import json
import logging
import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from .._base.messages import for_command_line, message_of

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")
_MOST_WARNINGS = 50


def _printable(text: str) -> str:
    """Spell out control characters, so that a name from a file cannot drive the terminal."""
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], text)


def show(text: str) -> None:
    """Print a result."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    print(_printable(text))


def show_json(value: Any) -> None:
    print(json.dumps(value, indent=2, allow_nan=False))


def tell(text: str) -> None:
    """Print one line on standard error."""
    print(_printable(re.sub(r"\s*\n\s*", " ", text)), file=sys.stderr)


def describe_error(error: BaseException) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    unsaid = "Out of memory." if isinstance(error, MemoryError) else repr(error)
    notes = map(for_command_line, getattr(error, "__notes__", ()))
    return " ".join([for_command_line(error) or unsaid, *notes])


@contextmanager
def warnings_as_lines() -> Iterator[None]:
    """Print each of our warnings once, as a line. Other libraries' speak to programmers."""
    seen: set[str] = set()

    def show_warning(message: Warning | str, category: type[Warning], *_: Any, **__: Any) -> None:
        if message_of(message) is not None:
            line = f"{getattr(category, 'heading', 'warning')}: {for_command_line(message)}"
        elif category.__name__ == "ConvergenceWarning":
            line = "warning: A solver stopped before it converged, so the fit may be poor."
        else:
            return
        if line not in seen and len(seen) <= _MOST_WARNINGS:
            tell(line if len(seen) < _MOST_WARNINGS else "warning: More warnings are not shown.")
            seen.add(line)

    with warnings.catch_warnings():
        warnings.simplefilter("always", UserWarning)
        warnings.showwarning = show_warning
        # With no handler at all, Python prints what libraries log.
        logging.root.addHandler(silent := logging.NullHandler())
        try:
            yield
        finally:
            logging.root.removeHandler(silent)
