"""Passing files of new rows through a model, and the columns that come out."""

import argparse
import warnings
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, compress, islice
from pathlib import Path
from typing import Any

import numpy as np

from .._base import Array
from .._base.checks import ShiftWarning
from .._base.frames import missing_in
from .._base.text import NameIndex, as_text, counted, listed
from .._estimators.base import answers_of, reaching_last
from .._estimators.trust import novelty, require_coverage, sources_of
from .._holdout.alarm import TOO_UNSURE
from .._model.answers import Answers
from .._tables.files import list_files
from .._tables.h5ad import CELL, is_h5ad
from .._tables.limits import check_room
from .._tables.new_rows import NewRows
from .._tables.writing import Columns
from .annotated import check_annotated_output, write_annotated
from .console import tell
from .outputs import FREQUENCIES, answers_kind, check_table_output, write_table
from .saved_model import Saved
from .site_samples import Watch, rows_of, stacked

# How many rows of each sample got each class.


class Frequencies:
    """Counts predictions as they stream past. A sample is a file or, if it names them, a site."""

    def __init__(self, classes: Sequence[object], *, unassigned: bool, several: bool) -> None:
        self._names = {name: str(name) for name in classes}
        self._unassigned = unassigned
        self._several = several
        self._counts: dict[str, Counter[object]] = {}

    def add(self, file: str, sites: Array | None, predictions: Array) -> None:
        if sites is None:
            self._counts.setdefault(file, Counter()).update(predictions.tolist())
            return
        pairs = Counter(zip(sites.tolist(), predictions.tolist(), strict=True))
        for (site, prediction), count in pairs.items():
            sample = f"{file}: {site}" if self._several else site
            self._counts.setdefault(sample, Counter())[prediction] += count

    def table(self) -> Columns:
        """A row for each sample and class, even where the count is 0."""
        names = dict(self._names)
        if self._unassigned or any(own[""] for own in self._counts.values()):
            # Their prediction is empty. Gated data often have a class of this name.
            names[""] = "(unassigned)" if "unassigned" in names.values() else "unassigned"
        counts = np.array([[own[key] for key in names] for own in self._counts.values()])
        return [
            ("sample", np.repeat(np.array(list(self._counts), object), len(names))),
            ("class", np.tile(np.array(list(names.values()), object), len(counts))),
            ("count", counts.ravel()),
            ("share", (counts / counts.sum(axis=1, keepdims=True)).ravel()),
        ]


# The columns of `kerneldg predict`.


_JOIN = "|"


def _without(rows: Array, values: Array) -> Array:
    """A column whose fields are empty in these rows."""
    return np.where(rows, "", values.astype(object))


class Predicting:
    """Refuses options that the model cannot serve, and then answers rows at its last step."""

    def __init__(self, model: Saved, args: argparse.Namespace) -> None:
        self._args, self._last = args, model.last
        self._names = [str(name) for name in getattr(self._last, "classes_", ())]
        self._has_probabilities = hasattr(self._last, "predict_proba")
        self._n_rows = self._n_novel = self._n_unsure = self._n_empty = 0
        for option in ("sets", "interval", "novelty", "unassigned", "threshold"):
            if getattr(args, option):
                model.require_seen(args.model, f"--{option}")
        if args.novelty or args.unassigned:
            sources_of(self._last)
        if args.sets and not self._names:
            raise ValueError(
                f"--sets needs classes, and {args.model} predicts values: see --interval."
            )
        if args.frequencies and not self._names:
            raise ValueError(f"--frequencies needs classes, and {args.model} predicts values.")
        if args.interval and self._names:
            raise ValueError(f"--interval needs values, and {args.model} has classes: see --sets.")
        if coverage := args.sets or args.interval:
            require_coverage(self._last, coverage)
        self._positive = self._read_positive(model) if args.threshold else None
        if args.sets and (joined := [name for name in self._names if _JOIN in name]):
            tell(f"warning: {_JOIN} parts the classes of a set, but is also in {listed(joined)}.")
        if self._names and not self._has_probabilities:
            tell(f"note: {model.method} gives no probabilities, so none are written.")

    def _read_positive(self, model: Saved) -> int:
        args, names = self._args, self._names
        if len(names) != 2:
            raise ValueError(f"--threshold needs two classes, and {args.model} has {len(names)}.")
        if not self._has_probabilities:
            raise ValueError(
                f"--threshold needs probabilities, and {model.method} gives none. Fit with "
                "--method auto or mda."
            )
        found = [1] if args.positive is None else NameIndex(names).matches(as_text(args.positive))
        if len(found) != 1:
            raise ValueError(f"--positive {args.positive!r} is not one of {listed(names)}.")
        tell(
            f"note: The positive class is {names[found[0]]!r}. A row gets it if its probability "
            f"is at least {args.threshold:g}."
        )
        return found[0]

    def _classified(self, answers: Answers) -> dict[str, Array]:
        codes, columns = answers.raw.argmax(axis=1), {}
        if self._has_probabilities:
            probabilities = answers.probabilities
            names = (f"probability_{name}" for name in self._names)
            columns = dict(zip(names, probabilities.T, strict=True))
            if (positive := self._positive) is not None:
                reached = probabilities[:, positive] >= self._args.threshold
                codes = np.where(reached, positive, 1 - positive)
        if self._args.sets:
            chosen = answers.sets(self._args.sets)
            chosen[np.arange(len(codes)), codes] = True  # a threshold may have moved it
            sets = [_JOIN.join(compress(self._names, row)) for row in chosen.tolist()]
            columns["prediction_set"] = np.array(sets, object)
        return {"prediction": self._last.classes_[codes]} | columns

    def _valued(self, answers: Answers) -> dict[str, Array]:
        columns = {"prediction": answers.raw}
        if self._args.interval:
            columns["lower"], columns["upper"] = answers.intervals(self._args.interval).T
        return columns

    def _unanswered(self, Z: Any, answers: Answers, novel: Array) -> Array:
        """Mark the rows whose answer would be a guess. Each row is counted for one cause."""
        unsure = (answers.sureness <= TOO_UNSURE) & (not self._args.allow_shift)
        empty, missing = np.zeros_like(unsure), missing_in(Z)
        if missing is not None and answers.seen is not None and answers.seen.doubt is not None:
            empty = np.asarray(missing.all(axis=1))
        self._n_rows += len(unsure)
        self._n_empty += int(empty.sum())
        self._n_novel += int((novel & ~empty).sum())
        self._n_unsure += int((unsure & ~novel & ~empty).sum())
        return np.asarray(unsure | empty)

    def __call__(self, Z: Any) -> Columns:
        args, answers = self._args, answers_of(self._last, Z)
        columns = self._classified(answers) if self._names else self._valued(answers)
        asked = args.novelty or args.unassigned
        distances = novelty(self._last, Z) if asked else np.zeros(len(answers.raw))
        novel = (distances > 1) & args.unassigned
        if (unanswered := self._unanswered(Z, answers, novel)).any():
            columns = {name: _without(unanswered, values) for name, values in columns.items()}
        if args.novelty:
            columns["novelty"] = distances
        if args.unassigned:
            for name in columns.keys() & {"prediction", "prediction_set", "lower", "upper"}:
                columns[name] = _without(novel, columns[name])
        return list(columns.items())

    def report(self) -> None:
        of_all = f"of {counted(self._n_rows, 'row')}"
        if self._args.unassigned:
            causes = {
                "with a novelty above 1": self._n_novel,
                "with no values to go by": self._n_empty,
                "that the model is too unsure of (--allow-shift answers those)": self._n_unsure,
            }
            found = {cause: n for cause, n in causes.items() if n}
            why = ", ".join(f"{n:,} {cause}" for cause, n in found.items())
            why = f": {why}" if len(found) > 1 else "".join(f", {cause}" for cause in found)
            tell(f"note: Left {sum(found.values()):,} {of_all} unassigned{why}.")
            return
        if self._n_empty:
            tell(f"note: No answer for {self._n_empty:,} {of_all}, with no values to go by.")
        if self._n_unsure:
            tell(
                f"note: No answer for {self._n_unsure:,} {of_all}, far from the training rows or "
                "without the columns that decide the answer. --allow-shift answers such rows."
            )


# Passing files of new rows through a model.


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


def _check_outputs(args: argparse.Namespace, *, to_h5ad: bool) -> None:
    outputs = [path for path in (args.output, args.frequencies) if path is not None]
    # What -o may replace depends on the model, which is not open yet.
    for path, kind in ((None if to_h5ad else args.output, None), (args.frequencies, FREQUENCIES)):
        check_table_output(path, [args.model, *args.data], kind, overwrite=args.overwrite)
    if len({path.resolve() for path in outputs}) < len(outputs):
        raise ValueError(f"-o and --frequencies both name {args.output}. Give each its own file.")


def write_answers(args: argparse.Namespace, method: str) -> None:
    """Run "predict" or "transform" on each file, a chunk at a time where the model allows it."""
    to_h5ad = method == "predict" and bool(args.output) and args.output.suffix.lower() == ".h5ad"
    _check_outputs(args, to_h5ad=to_h5ad)
    model, _ = Saved.read(args.model)
    model.take_as_given(args.feature)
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

    files = list_files(args.data)
    if to_h5ad:
        check_annotated_output(args.output, files, inputs, overwrite=args.overwrite)
    else:
        check_kind(None)
    compute = Predicting(model, args) if method == "predict" else partial(_features, model.last)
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

        watch, chunks = Watch(model), model.new_rows(path, args, () if to_h5ad else args.keep)
        parts: Iterable[Columns] = (c.kept + answer(c.X, c.groups) for c in chunks)
        if model.uses_batch:
            parts = [_by_domain(answer, chunks, path)]
        for part in map(_with_cell_names, parts) if any_h5ad and not is_h5ad(path) else parts:
            yield [("file", np.full(len(part[0][1]), name, object)), *part] if several else part
        watch.report(path, allow_shift=args.allow_shift)

    rows = chain.from_iterable(map(answers, files, _file_names(files)))
    if str(args.frequencies) == "-" and args.output is None:
        deque(rows, maxlen=0)
    elif to_h5ad:
        _, *columns = _join(list(rows))  # obs has the cells' names, and all that --keep could name
        classes = getattr(model.last, "classes_", None)
        write_annotated(columns, classes, files[0], args.output, inputs)
    else:
        first = list(islice(rows, 1))
        check_kind([name for chunk in first for name, _ in chunk])
        may_refuse = model.seen is not None and not args.allow_shift
        write_table(chain(first, rows), args.output, inputs, hold=may_refuse)
    if frequencies:
        write_table([frequencies.table()], args.frequencies, inputs)
    if isinstance(compute, Predicting):
        compute.report()
