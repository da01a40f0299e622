"""`kerneldg compare --report`."""

import argparse
import hashlib
import inspect
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .._base.text import as_text
from .console import tell

if TYPE_CHECKING:
    from .._estimators.preprocessing.table_encoder import TableEncoder
    from .._study.comparison import Comparison
    from .._tables.training import Dataset


def _sha256(path: Path) -> str | None:
    if not path.is_file():  # a pipe, which has been read already
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def checksums(paths: Sequence[Path]) -> list[tuple[str, str | None]]:
    """Each file's SHA-256. Take them before the fits, during which a file may be edited."""
    inside = (sorted(path.iterdir()) if path.is_dir() else [path] for path in paths)
    return [(str(file), _sha256(file)) for files in inside for file in files if not file.is_dir()]


def numbered(data: "Dataset") -> tuple["Dataset", dict[str, str]]:
    """The data with numbers for domains that a report must not name, and each number's name."""
    import numpy as np
    import pandas as pd

    names, codes = np.unique(data.groups, return_inverse=True)
    if (pd.Series(data.y).groupby(codes).nunique() == 1).mean() > 0.5:
        why = "most have one outcome, and so may be patients"
    elif data.domain is None and _are_folders(names.tolist(), data.files):
        why = "they are named after folders"
    else:
        return data, {}
    tell(f"note: The report numbers the domains in the order of their names, as {why}.")
    # Padded, so that they sort as the names do and the folds stay the same.
    width = len(str(len(names)))
    numbers = np.array([f"#{i:0{width}}" for i in range(1, len(names) + 1)], object)
    return replace(data, groups=numbers[codes]), dict(zip(numbers, names.tolist(), strict=True))


def _are_folders(names: Sequence[str], files: Sequence[Path]) -> bool:
    """Files that share a name, or are parts of one table, give their folder's to their site."""
    own = [as_text(file.name) for file in files if not file.is_dir()]
    return not all(any(file.startswith(name) for file in own) for name in names)


def renamed(result: "Comparison", names: Mapping[str, str]) -> "Comparison":
    import numpy as np

    rename = np.vectorize(names.__getitem__, [object])
    kept = result.held_out
    return replace(
        result,
        domains=rename(result.domains),
        held_out=kept and replace(kept, ids=rename(kept.ids)),
        others=tuple(renamed(other, names) for other in result.others),
    )


def _command(args: argparse.Namespace, shown: Mapping[Path, str]) -> str:
    """The command as typed, with each path as `shown`."""

    def word(typed: str) -> str:
        option, equals, value = typed.partition("=") if typed[:2] == "--" else ("", "", typed)
        return option + equals + (shown.get(Path(value), value) if value else "")

    return shlex.join(["kerneldg", args.typed[0], *map(word, args.typed[1:])])


def write_report(
    args: argparse.Namespace,
    data: "Dataset",
    encoder: "TableEncoder",
    methods: Mapping[str, Any],
    result: "Comparison",
    notes: Sequence[str],
    digests: Sequence[tuple[str, str | None]],
    *,
    hidden: bool,
) -> None:
    """`encoder` is fitted to all the rows, and `methods` are as `compare` was given them.

    If the domains' names are `hidden`, so are those of the data's files, which may be the same.
    """
    from .._study.compare import compare
    from .._study.report import render
    from .._study.report.study_page import Provenance
    from .outputs import write_page

    inputs = [*args.data, *args.labels]
    files = dict.fromkeys([*(Path(file) for file, _ in digests), *inputs])
    shown = {
        path: "FOLDER" if path.is_dir() else f"FILE{number}" if hidden else path.name
        for number, path in enumerate(files, 1)
    }
    shown |= {path: path.name for path in (args.report, args.predictions) if path}
    title = ", ".join(shown[path] for path in args.data[:4]) + ", ..." * (len(args.data) > 4)
    if hidden or any(path.is_dir() for path in args.data):
        title = f"{data.label} by {data.domain or 'file'}"
    digests = [(shown[Path(file)], digest) for file, digest in digests]

    seed = inspect.signature(compare).parameters["random_state"].default
    page = render(
        result,
        encoder.transform(data.X),
        data.y,
        data.groups,
        title=title,
        label=data.label,
        domain=data.domain or "file",
        notes=notes,
        weights=data.weights,
        table=(encoder, data.X),
        positive=args.positive,
        run=Provenance(_command(args, shown), seed, digests, methods),
    )
    write_page(page, args.report, inputs)
