"""What the commands say: results on standard output, all else on standard error."""

import io
import json
import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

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
    text = str(error) or ("Out of memory." if isinstance(error, MemoryError) else repr(error))
    return " ".join([text, *getattr(error, "__notes__", ())])


@contextmanager
def warnings_as_lines() -> Iterator[None]:
    """Print each distinct warning once, as a line without a source location."""
    seen: set[str] = set()

    def show_warning(message: Warning | str, category: type[Warning], *_: Any, **__: Any) -> None:
        line = f"{getattr(category, 'heading', 'warning')}: {message}"
        if line not in seen and len(seen) <= _MOST_WARNINGS:
            tell(line if len(seen) < _MOST_WARNINGS else "warning: More warnings are not shown.")
            seen.add(line)

    with warnings.catch_warnings():
        warnings.simplefilter("always", UserWarning)
        warnings.showwarning = show_warning
        yield
