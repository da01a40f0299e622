"""Delimited text: its encoding, its lines and its separator."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import IO, TextIO

from charset_normalizer import from_bytes

from .._base.checks import warn
from .arff import is_arff, read_arff
from .chunks import Chunk, ReadOptions
from .layout import SAMPLE_ROWS, find_table
from .libsvm import is_libsvm, read_libsvm
from .limits import LONGEST_ROW, TableError, check_limit
from .packed import unpacked
from .records import Dialect, Records
from .unread_formats import START_BYTES, check_text

_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]
# On a tie the earlier wins: commas occur inside numbers and text far more often than the others.
_SEPARATORS = "\t;|,"
_BLOCK = 2**20


def _telling_block(file: IO[bytes]) -> bytes:
    """The file's first block that is not plain ASCII, or else its first, in whole characters."""
    blocks = iter(lambda: file.read(_BLOCK), b"")
    first = next(blocks)
    block = bytearray(next((b for b in chain([first], blocks) if not b.isascii()), first))
    while not block[-4:].isascii() and len(block) < 2 * _BLOCK and (more := file.read(4)):
        block += more
    file.seek(0)
    return bytes(block)


def _ascii_share(text: str) -> float:
    return (len(text.encode("ascii", "ignore")) - text.count("\0")) / max(1, len(text))


def _encoding(file: IO[bytes], path: Path) -> str:
    # The library ranks readings as prose, and would take a short UTF-8 table for Chinese or for
    # Windows-1252. So it rejects none as noise, and they are ranked by digits and separators.
    readings = from_bytes(
        _telling_block(file), cp_isolation=_ENCODINGS, threshold=100, preemptive_behaviour=False
    )
    best = max(readings, key=lambda reading: _ascii_share(str(reading)), default=None)
    if best is None or not _ascii_share(str(best)):
        raise TableError(
            f"{path} is not text, xlsx, Parquet, npz or mat. If it is text, name its encoding with "
            "--encoding, such as cp1251, gbk, shift_jis or cp949."
        )
    if best.encoding == "cp1252" and not str(best).isascii():
        words = [word for word in re.findall(r"[^\s,;|]{1,20}", str(best)) if not word.isascii()]
        warn(
            f"{path} is not UTF-8, so it is read as Windows-1252. If {' '.join(words[:3])!r} looks "
            "wrong, pass --encoding, such as cp1251, gbk, shift_jis or cp949."
        )
    return best.encoding.replace("_", "-")


def _split_lines(text: str, path: Path) -> list[str]:
    lines = text.split("\n")
    if not lines[-1]:
        lines.pop()
    check_limit(max(map(len, lines)), LONGEST_ROW, "characters in one line", path)
    if "\ufeff" in text or "\x1a" in text:  # joined files keep each part's marks
        lines = [line.lstrip("\ufeff").rstrip("\x1a") for line in lines]
    return lines


def _blocks(file: TextIO, size: int, path: Path) -> Iterator[list[str]]:
    """The lines that the next `size` characters reach into, and so on to the end."""
    while text := file.read(size) + file.readline(LONGEST_ROW + 1):
        yield _split_lines(text, path)


def _separator(lines: list[str], quotes: bool | None) -> str:
    def agreement(sep: str) -> float:
        """The share of the rows that have the most usual number of fields, if that is several."""
        widths: Counter[int] = Counter()
        with suppress(csv.Error):
            for row in Dialect(sep, quotes).split(line + "\n" for line in lines):
                widths[len(row)] += 1
        several = [count for width, count in widths.items() if width > 1]
        return max(several) / widths.total() if several else 0

    shares = {sep: agreement(sep) for sep in _SEPARATORS}
    best = max(shares, key=shares.__getitem__)
    lines = [line.strip() for line in lines]
    return " " if shares[best] < 0.5 < agreement(" ") and shares[best] * len(lines) <= 1 else best


def read_text(path: Path, options: ReadOptions) -> Iterator[Chunk]:
    """Read CSV, TSV and their kin."""
    with unpacked(path) as content:
        yield from _read(content, path, options)


def _read(content: IO[bytes], path: Path, options: ReadOptions) -> Iterator[Chunk]:
    encoding = options.encoding or _encoding(content, path)
    try:
        with io.TextIOWrapper(content, encoding) as file:
            lines = chain.from_iterable(_blocks(file, 0, path))
            before = sum(1 for _ in islice(lines, options.skip_rows or 0))
            head, size, sep = [], 0, options.sep
            for line in lines:
                head.append(line)
                size += len(line)
                if len(head) >= SAMPLE_ROWS or size > 4 * LONGEST_ROW:
                    break
            check_text(path, "\n".join([*head, ""])[:START_BYTES])
            if reader := read_arff if is_arff(head) else read_libsvm if is_libsvm(head) else None:
                ended = (line + "\n" for line in chain([""] * before, head, lines))
                yield from reader(ended, str(path), options)
                return
            if head and (hint := re.fullmatch(r'"?sep=(.)"?\s*', head[0], re.IGNORECASE)):
                head, before, sep = head[1:], before + 1, sep or hint[1]
            sep = sep or _separator([line for line in head if line.strip()], options.quotes)
            if sep in '"\r\n':
                raise TableError(f"{path}: {sep!r} cannot separate fields. Pass --sep.")
            blocks = chain([head], _blocks(file, _BLOCK, path))
            rows = Records(blocks, lines, Dialect(sep, options.quotes), before, path)
            yield from find_table(rows, str(path), options, sep)
    except UnicodeError:
        raise TableError(
            f"{path} is damaged, or is not {encoding} throughout. Name its encoding with "
            "--encoding."
        ) from None
    except LookupError as error:
        if type(error) is not LookupError:
            raise
        raise TableError(f"--encoding {encoding!r} is not a known text encoding.") from None
