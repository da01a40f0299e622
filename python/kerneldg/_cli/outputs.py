"""Where results are written, and which files they may replace."""

import csv
import io
import re
import shutil
import sys
import tempfile
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

from .._base.text import counted
from .._base.writing import FileKind, check_writable, replacing
from .._tables.files import holds_data
from .._tables.h5ad import CELL, is_zarr
from .._tables.parquet import is_partitioned, parts_in
from .._tables.writing import Columns, inert, write_csv
from .console import tell

# Suffixes that promise another format.
_NOT_CSV = re.compile(
    r"\.(xls[xmb]?|ods|parquet|pq|feather|arrow|orc|avro|np[yz]|mat|mtx|h5ad|h5|hdf5?|loom|zarr"
    r"|fcs|lmd|dta|z?sav|sas7bdat|xpt|rds|rda(ta)?|arff|jsonl?|xml|html?|pdf|png|pkl|pickle"
    r"|sqlite|db|gz|bz2|xz|zst|zip|tar|7z|kdg|onnx)",
    re.IGNORECASE,
)

# Output that is held back moves to an unnamed temporary file from this many bytes.
_HELD_IN_MEMORY = 2**24

_PAGE = (
    rb'<!DOCTYPE html>\s+<html lang="en"><head><meta charset="utf-8">\s+<meta http-equiv='
    rb""""Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">"""
)
_FOREST = rb'.*?<section id="(forest|scores)">'
STUDY_REPORT = FileKind.starting("a report of `kerneldg compare`", _PAGE + _FOREST)
_VALIDATION = rb'.*?</h1>\s+<p class="aside">External validation of '
EVALUATION_REPORT = FileKind.starting("a report of `kerneldg evaluate`", _PAGE + _VALIDATION)
SHIFT_REPORT = FileKind.starting(
    "a report of `kerneldg check`", _PAGE + b"(?!%s|%s)" % (_FOREST, _VALIDATION)
)
ONNX = FileKind.starting("an ONNX file from kerneldg", rb"\x08.\x12\x08kerneldg")
FREQUENCIES = FileKind.starting(
    "an earlier table of frequencies", rb"sample([,\t])class\1count\1share\n"
)
HELD_OUT_PREDICTIONS = FileKind.starting(
    "an earlier table of held-out predictions",
    rb"method([,\t])row\1(cell\1)?domain\1label\1prediction"
    rb'(\1(probability_[^,\t\n]*|"probability_([^"]|"")*"))*\n',
)
# The columns that each command computes, which come last.
_ANSWERS = {
    "predict": re.compile(r"prediction(_set)?|probability_.*|lower|upper|novelty", re.DOTALL),
    "transform": re.compile(r"feature_\d+"),
}


def answers_kind(command: str, read: Collection[str], written: Collection[str] | None) -> FileKind:
    """An earlier output of "predict" or "transform", told apart from the user's own tables.

    A table of data may also end in `prediction` or `feature_2`. So the file must have no column
    that the model reads and, unless it has probabilities, no other column that this run will not
    write again. `written` has this run's columns, or is None while they are not known.
    """
    first = "prediction" if command == "predict" else "feature_1"

    def recognises(head: bytes) -> bool:
        text = io.StringIO(head.decode(errors="replace"), newline="")
        sep = "\t" if re.match(rf"([^\n]*\t)?{first}[\t\n]", text.getvalue()) else ","
        try:
            names = next(csv.reader(text, delimiter=sep))
        except csv.Error:
            return False
        if first not in names or HELD_OUT_PREDICTIONS.recognises(head):
            return False
        kept, answers = set(names[: names.index(first)]), names[names.index(first) :]
        if not all(map(_ANSWERS[command].fullmatch, answers)) or set(answers) & set(read):
            return False
        lost = set() if written is None else kept - {"file", CELL, *map(inert, written)}
        certain = any(name.startswith("probability_") for name in answers)
        return not lost or (certain and lost.isdisjoint(map(inert, read)))

    return FileKind(f"an earlier output of `kerneldg {command}` with these columns", recognises)


def files_of(inputs: Iterable[Path]) -> list[Path]:
    """The files that are read, with folders opened."""

    def inside(given: Path) -> Iterable[Path]:
        if is_zarr(given):
            return filter(Path.is_file, given.iterdir())  # its header stands for all of its parts
        if is_partitioned(given):
            return parts_in(given)
        return filter(holds_data, given.iterdir()) if given.is_dir() else [given]

    return [file for given in inputs for file in inside(given)]


def check_output(
    path: Path | None, inputs: Iterable[Path], kind: FileKind | None, *, overwrite: bool
) -> None:
    """Refuse, before any long work, an output that cannot be written or would destroy a file."""
    if path is None:
        return
    check_writable(path)
    if path.exists() and any(file.exists() and path.samefile(file) for file in files_of(inputs)):
        raise ValueError(f"{path} is also an input. Write to another file.")
    if kind and not overwrite:
        kind.check_replaceable(path)


def check_table_output(
    path: Path | None, inputs: Iterable[Path], kind: FileKind | None, *, overwrite: bool
) -> None:
    """Refuse what `write_table` could not write."""
    if path is None or str(path) == "-":
        return
    check_output(path, inputs, None, overwrite=overwrite)
    if _NOT_CSV.fullmatch(path.suffix):  # before the advice to overwrite, which would not help
        raise ValueError(f"The output is CSV or TSV, so it cannot be named {path.name}.")
    if kind and not overwrite:
        kind.check_replaceable(path)


def write_page(page: str, path: Path, inputs: Iterable[Path]) -> None:
    with replacing(path, files_of(inputs)) as temporary:
        temporary.write_text(page, encoding="utf-8", errors="replace")
    tell(f"Wrote {path}.")


def write_table(
    chunks: Iterable[Columns], path: Path | None, inputs: Iterable[Path], *, hold: bool = False
) -> None:
    """Write UTF-8 CSV to a file, which appears only once it is whole, or to standard output.

    With `hold`, that too gets nothing until the last chunk has come.
    """
    if path is None or str(path) == "-":
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8", errors="replace")
        if not hold:
            write_csv(sys.stdout, chunks)
            return
        held: Any = tempfile.SpooledTemporaryFile(  # noqa: SIM115
            _HELD_IN_MEMORY, "w+", encoding="utf-8", errors="replace", newline=""
        )
        with held:
            write_csv(held, chunks)
            held.seek(0)
            shutil.copyfileobj(held, sys.stdout)
        return
    with (
        replacing(path, files_of(inputs)) as temporary,
        temporary.open("w", encoding="utf-8", errors="replace", newline="") as file,
    ):
        count = write_csv(file, chunks, "\t" if path.suffix.lower() == ".tsv" else ",")
    tell(f"Wrote {counted(count, 'row')} to {path}.")
