"""Passing files of new rows through a model."""

import argparse
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from .._base import Array
from .._base.checks import ShiftWarning
from .._base.text import counted
from .._estimators.base import reaching_last
from .._tables.files import list_files
from .._tables.h5ad import CELL, is_h5ad
from .._tables.limits import check_room
from .._tables.new_rows import NewRows
from .._tables.writing import Columns
from .console import tell
from .frequencies import Frequencies
from .outputs import FREQUENCIES, answers_kind, check_table_output, write_table
from .predictions import Predicting
from .samples import rows_of, stacked
from .saved import Saved
from .watch import Watch


def _features(estimator: Any, X: Any) -> Columns:
    features = np.asarray(estimator.transform(X))  # a DataFrame, after set_output
    return [(f"feature_{j}", column) for j, column in enumerate(features.T, 1)]


def _join(parts: list[Columns]) -> Columns:
    return [
        (column[0][0], np.concatenate([values for _, values in column]))
        for column in zip(*parts, strict=True)
    ]


def _by_domain(
    answer: Callable[[Any, Array | None], Columns], chunks: Iterable[NewRows], source: object
) -> Columns:
    """Answer each of the file's domains as one batch, and keep the rows' order."""
    held, size = [], 0
    for chunk in chunks:
        held.append(chunk)
        check_room(24 * (size := size + chunk.X.size), source)
    X = stacked([chunk.X for chunk in held])
    ids = [np.full(c.X.shape[0], "") if c.groups is None else c.groups for c in held]
    sites = np.concatenate(ids)
    _, codes, counts = np.unique(sites, return_inverse=True, return_counts=True)
    tell(
        f"note: This method looks at a site's rows together. {source} is taken as "
        f"{counted(len(counts), 'site')}; the smallest has {counted(int(counts.min()), 'row')}."
    )
    order = np.argsort(codes, kind="stable")
    batches, named = np.split(order, np.cumsum(counts)[:-1]), held[0].groups is not None
    answers = _join([answer(rows_of(X, rows), sites[rows] if named else None) for rows in batches])
    back = np.argsort(order)
    return _join([chunk.kept for chunk in held]) + [(name, v[back]) for name, v in answers]


def _file_names(files: list[Path]) -> list[str]:
    """Each file's name or, if two share one, its path."""
    distinct = len({file.name for file in files}) == len(files)
    return [file.name if distinct else str(file) for file in files]


def _with_cell_names(columns: Columns) -> Columns:
    """A table's answers, with the first column that those of an h5ad file have."""
    names = dict(columns).get(CELL, np.full(len(columns[0][1]), "", object))
    return [(CELL, names), *(column for column in columns if column[0] != CELL)]


def _check_outputs(args: argparse.Namespace) -> None:
    outputs = [path for path in (args.output, args.frequencies) if path is not None]
    # What -o may replace depends on the model, which is not open yet.
    for path, kind in ((args.output, None), (args.frequencies, FREQUENCIES)):
        check_table_output(path, [args.model, *args.data], kind, overwrite=args.overwrite)
    if len({path.resolve() for path in outputs}) < len(outputs):
        raise ValueError(f"-o and --frequencies both name {args.output}. Give each its own file.")


def write_answers(args: argparse.Namespace, method: str) -> None:
    """Run "predict" or "transform" on each file, a chunk at a time where the model allows it."""
    _check_outputs(args)
    model, _ = Saved.read(args.model)
    estimator = model.estimator
    if not hasattr(estimator, method):
        other = "transform" if method == "predict" else "predict"
        raise ValueError(
            f"{args.model} holds {model.method}, which cannot {method}. Use "
            f"`kerneldg {other}`, or fit with --method mda."
        )
    inputs, read = [args.model, *args.data], [*model.schema.numeric, *model.schema.categorical]

    def check_kind(written: list[str] | None) -> None:
        kind = answers_kind(method, read, written)
        check_table_output(args.output, [], kind, overwrite=args.overwrite)

    check_kind(None)
    compute = Predicting(model, args) if method == "predict" else partial(_features, model.last)
    files = list_files(args.data)
    several, any_h5ad, frequencies = len(files) > 1, any(map(is_h5ad, files)), None
    if args.frequencies:
        classes = model.last.classes_.tolist()
        frequencies = Frequencies(classes, unassigned=args.unassigned, several=several)

    def answers(path: Path, name: str) -> Iterator[Columns]:
        def answer(X: Any, sites: Array | None) -> Columns:
            with warnings.catch_warnings(action="ignore", category=ShiftWarning):
                Z = reaching_last(estimator, model.as_input(X))[1]
                columns = compute(Z)
            watch.add(Z, sites)
            if frequencies:
                frequencies.add(name, sites, dict(columns)["prediction"])
            return columns

        watch, chunks = Watch(model), model.new_rows(path, args, args.keep)
        parts: Iterable[Columns] = (c.kept + answer(c.X, c.groups) for c in chunks)
        if model.uses_batch:
            parts = [_by_domain(answer, chunks, path)]
        for part in map(_with_cell_names, parts) if any_h5ad and not is_h5ad(path) else parts:
            yield [("file", np.full(len(part[0][1]), name, object)), *part] if several else part
        watch.report(path)

    rows = chain.from_iterable(map(answers, files, _file_names(files)))
    if str(args.frequencies) == "-" and args.output is None:
        deque(rows, maxlen=0)
    else:
        first = list(islice(rows, 1))
        check_kind([name for chunk in first for name, _ in chunk])
        write_table(chain(first, rows), args.output, inputs)
    if frequencies:
        write_table([frequencies.table()], args.frequencies, inputs)
    if isinstance(compute, Predicting):
        compute.report()
