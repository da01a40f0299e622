"""Delimited text: its encoding, its separator, and its records with their lines.

Arrow's parser says neither which line a row came from nor that a quote is stray. So it is given
whole records, whose lines are known. The csv module shows `layout` the few that need a look.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any, TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from charset_normalizer import from_bytes
from pyarrow import csv as arrow_csv

from .._base import Array
from .._base.checks import warn
from .arff_libsvm import is_arff, is_libsvm, read_arff, read_libsvm
from .chunks import Chunk, ReadOptions, Row, Run
from .first_bytes import START_BYTES, check_text, unpacked
from .layout import SAMPLE_ROWS, find_table
from .limits import LONGEST_ROW, MOST_COLUMNS, TableError, check_limit
from .spelling import USUAL_GAPS, holds_fractions, parsed_columns, rows_as_columns, text_columns

_LARGEST_BLOCK = 2**30  # bytes; Arrow counts them in 32 bits
_CACHED_BLOCK = 2**18  # bytes; Arrow goes through a block once for each column
# Arrow's parser takes as long to set up a column as the csv module takes over 150 cells, and a
# chunk of more columns than this has about that many rows or fewer.
_WIDE = 3_000


@dataclass(frozen=True)
class Dialect:
    """How fields are written. `quotes` is as in ReadOptions."""

    sep: str
    quotes: bool | None

    def split(self, lines: Iterable[str], *, strict: bool = False) -> Iterator[list[str]]:
        mark = None if self.quotes is False else '"'
        return csv.reader(
            lines, delimiter=self.sep, quotechar=mark, skipinitialspace=True, strict=strict
        )

    def join(self, cells: list[Any]) -> str:
        fields = [cell or "" for cell in cells]
        if self.quotes is not False:
            fields = ['"' + field.replace('"', '""') + '"' for field in fields]
        return self.sep.join(fields)


def _are_rows(lines: list[str], sep: str, width: int) -> bool:
    """Whether the lines of one record would each be a row, if its quotes were stray ones."""
    filled = [line for line in lines if line.strip()]
    # Its other fields may be quoted properly, and hold separators.
    field = re.compile(rf'(?:^|(?<={re.escape(sep)}))"[^"]+"(?={re.escape(sep)}|\s*$)')
    rows = Dialect(sep, quotes=False).split(field.sub("x", line) for line in filled)
    return len(filled) > 1 and width > 1 and all(len(row) == width for row in rows)


def _matching(texts: list[str], pattern: str) -> Array:
    found = pc.match_substring_regex(pa.array(texts, pa.large_string()), pattern)
    return np.asarray(found.to_numpy(zero_copy_only=False))


class Records:
    """Yields each record as a Row, and after `gather` most of them in Runs.

    `blocks` gives lists of lines without their ends, and `more` single lines from the same place
    in the file. `before` counts the lines above the first block.
    """

    def __init__(
        self,
        blocks: Iterable[list[str]],
        more: Iterator[str],
        dialect: Dialect,
        before: int,
        path: Path,
    ) -> None:
        self._blocks, self._more, self._dialect = blocks, more, dialect
        self._before, self._path = before, path
        self._sep = rf"\x{{{ord(dialect.sep):x}}}"  # as Arrow's regular expressions spell it
        self._singled_out: str | None = None
        self._floats: list[int] | None = None  # the columns of fractions, as the first chunk shows

    def gather(self, starts: Iterable[str], *, lone: bool) -> None:
        """From here on, give Rows only for records that may be empty or begin like `starts`.

        In those patterns, _ is anything but a letter or digit. With `lone`, a record that may have
        just one value is a Row too.
        """
        sep = self._sep
        field = rf'(?:"(?:[^"]|"")*")?[^{sep}]*' if lone else ""
        pattern = "|".join([f"{field}_*$", *starts])
        self._singled_out = f"(?i)^_*(?:{pattern})".replace("_", f"(?:[^0-9a-z]|{sep})")

    def _bad_quote(self, line: int, error: csv.Error) -> TableError:
        return TableError(
            f"{self._path}, line {line}: a quote is not closed, or a field is too long ({error}). "
            'Pass --no-quotes if " is plain text here.'
        )

    def _row(self, line: int, record: str) -> Row:
        try:
            cells = next(self._dialect.split([record]))
        except csv.Error as error:
            raise self._bad_quote(line, error) from None
        check_limit(len(cells), MOST_COLUMNS, "columns", self._path)
        return Row(line, cells)

    def _spanning(self, lines: Iterable[str], line: int) -> list[str]:
        """The lines of the record that starts with the first of these, in which a quote opens."""
        record: list[str] = []

        def feed() -> Iterator[str]:
            size = 0
            for text in lines:
                check_limit(
                    size := size + len(text), LONGEST_ROW, "characters in one row", self._path
                )
                record.append(text.strip() if self._dialect.sep == " " else text)
                yield record[-1] + "\n"

        try:
            # Lenient parsing allows a space after a closing quote, but would also let a stray
            # quote swallow the lines below it.
            cells = next(self._dialect.split(feed(), strict=True))
        except csv.Error as error:
            raise self._bad_quote(line, error) from None
        if self._dialect.quotes is None and _are_rows(record, self._dialect.sep, len(cells)):
            raise TableError(
                f"{self._path}, lines {line} to {line + len(record) - 1}: quotes join these into "
                'one row, yet each looks like a row. Pass --no-quotes if " is plain text '
                "here, as a ditto or inch mark is, or else --quotes."
            )
        return record

    def _whole_records(self) -> Iterator[tuple[Run, Array]]:
        """Each block's records, and a mask of those with spaces that Arrow would not skip."""
        sep, line = self._sep, self._before + 1
        field = rf' *(?:"(?:[^"]|"")*"(?:[^"{sep}][^{sep}]*)?|[^" {sep}][^{sep}]*)?'
        for block in self._blocks:
            marked = self._dialect.quotes is not False and any('"' in text for text in block)
            if self._dialect.sep == " ":
                block = [text.strip() for text in block]
                block = [text if '"' in text else re.sub("  +", " ", text) for text in block]
            starts, end = np.ones(len(block), bool), 0
            if marked:
                closed = _matching(block, f"^{field}(?:{sep}{field})*$")
                for i in np.flatnonzero(~closed).tolist():
                    if starts[i]:
                        below = chain(map(block.__getitem__, range(i, len(block))), self._more)
                        record = self._spanning(below, line + i)
                        block[i], end = "\n".join(record), i + len(record)
                        starts[i + 1 : end] = False
            kept = np.flatnonzero(starts)
            records = [block[i] for i in kept.tolist()] if end else block
            spaced = np.zeros(len(records), bool)
            if self._dialect.sep == " ":
                spaced = _matching(records, "  ")
            elif marked:
                spaced = _matching(records, f'(?:^|{sep}) +"')
            yield Run(line + kept, records), spaced
            line += max(end, len(block))

    def __iter__(self) -> Iterator[Row | Run]:
        for run, spaced in self._whole_records():
            done, count = 0, len(run.records)
            while self._singled_out is None and done < count:
                yield self._row(int(run.lines[done]), run.records[done])
                done += 1
            if self._singled_out is None:
                continue
            singled = spaced | _matching(run.records, self._singled_out)
            for i in (done + np.flatnonzero(singled[done:])).tolist():
                if done < i:
                    yield run.part(done, i)
                yield self._row(int(run.lines[i]), run.records[i])
                done = i + 1
            if done < count:
                yield run.part(done, count)

    def _parse(
        self, text: str, width: int, floats: Collection[int] = ()
    ) -> tuple[list[Any], list[int]]:
        """The columns of the records that have `width` fields, and the indices of the others."""
        others: list[int] = []

        def note(row: Any) -> str:
            others.append(row.number - 2)
            return "skip"

        sep = self._dialect.sep
        stand_in = sep if sep.isascii() and sep != "\0" else "\x1f"  # Arrow takes only ASCII
        data, names = text.replace(sep, stand_in).encode(), list(map(str, range(width)))
        types = dict.fromkeys(names, pa.large_string()) | {names[j]: pa.float64() for j in floats}
        table = arrow_csv.read_csv(
            pa.BufferReader(data),
            arrow_csv.ReadOptions(
                use_threads=False,  # with threads, it does not number the rows
                block_size=_CACHED_BLOCK if floats else min(len(data) + 1, _LARGEST_BLOCK),
                skip_rows=1,
                column_names=names,
            ),
            arrow_csv.ParseOptions(
                delimiter=stand_in,
                quote_char=self._dialect.quotes is not False and '"',
                newlines_in_values='"' in text,
                ignore_empty_lines=False,
                invalid_row_handler=note,
            ),
            arrow_csv.ConvertOptions(check_utf8=False, column_types=types, null_values=USUAL_GAPS),
        )
        columns = [c if c.type == pa.float64() else c.combine_chunks() for c in table.columns]
        if stand_in != sep:
            columns = [
                column if j in floats else pc.replace_substring(column, stand_in, sep)
                for j, column in enumerate(columns)
            ]
        return columns, others

    def _with_floats(self, text: str, width: int, floats: list[int]) -> list[Array] | None:
        """The columns, with `floats` parsed straight to numbers; or None if they are not that."""
        try:
            columns, others = self._parse(text, width, floats)
        except pa.ArrowInvalid:  # a word among them, or a row longer than a block
            self._floats = []
            return None
        return None if others else parsed_columns(columns, lambda: self._parse(text, width)[0])

    def _by_row(
        self, rows: list[Row | Run], width: int, regular: Callable[[Row], list[Any]]
    ) -> Iterator[Any]:
        """Each row's cells as an Arrow array."""
        sep, kind = self._dialect.sep, pa.large_string()
        for row in rows:
            if isinstance(row, Row):
                yield pa.array(regular(row), kind)
                continue
            for line, record in zip(row.lines.tolist(), row.records, strict=True):
                cells = pc.split_pattern(pa.array([record], kind), sep).flatten()
                plain = len(cells) == width and '"' not in record
                yield cells if plain else pa.array(regular(self._row(line, record)), kind)

    def columns(
        self, rows: list[Row | Run], lines: Array, width: int, regular: Callable[[Row], list[Any]]
    ) -> list[Array]:
        """The rows' cells by column. `regular` gives a row `width` cells, or refuses it."""
        if width > _WIDE:
            parts = list(self._by_row(rows, width, regular))
            return rows_as_columns(pa.concat_arrays(parts).fill_null(""), len(lines))
        records: list[str] = []
        for row in rows:
            if isinstance(row, Run):
                records += row.records
            else:
                records.append(self._dialect.join(regular(row)))
        # Arrow would drop a byte-order mark that began its input, so a line to skip comes first.
        text = "\n".join(["", *records, ""])
        if self._floats and (columns := self._with_floats(text, width, self._floats)):
            return columns
        cells, others = self._parse(text, width)
        if others:
            for i in others:
                records[i] = self._dialect.join(regular(self._row(int(lines[i]), records[i])))
            cells, _ = self._parse("\n".join(["", *records, ""]), width)
        columns = text_columns(pa.concat_arrays(cells), len(records), width)
        if self._floats is None:
            self._floats = [j for j, column in enumerate(columns) if holds_fractions(column)]
        return columns


_WIDE_ENCODINGS = ["utf_16", "utf_16_le", "utf_16_be", "utf_32"]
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


def _encoding(file: IO[bytes], path: Path) -> str:
    block = _telling_block(file)
    # The library judges text as prose, which a table is not. So it may reject nothing as noise,
    # and is offered only what can be: separators have NULs in UTF-16, and no accident makes UTF-8.
    is_utf8 = block.decode(errors="ignore").encode() == block
    possible = ["utf_8" if is_utf8 else "cp1252", *(_WIDE_ENCODINGS if b"\0" in block else ())]
    best = from_bytes(
        block, cp_isolation=possible, threshold=100, preemptive_behaviour=False
    ).best()
    if best is None or not re.search("[\t-~]", str(best)):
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
        if sep != " " and not any('"' in line for line in lines):
            widths.update(line.count(sep) + 1 for line in lines)
        elif any(sep in line for line in lines):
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
