"""A file of new rows with their labels, as `evaluate` and `update` read it."""

import argparse
import shlex
import warnings
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._base import Array
from .._base.checks import warn
from .._base.text import NameIndex, counted, first_spellings, listed
from .._estimators.preprocessing.screening import respelled, unlabelled
from .._estimators.preprocessing.table_encoder import read_columns, usual_unknown
from .._model.coding import never_refusing
from .._tables.limits import check_room
from .saved_model import Saved
from .site_samples import rows_of, stacked

NO_SITE = "(no site)"
# `predict` refuses a column that is half unknown categories, which a small sample may understate.
_MANY_UNKNOWN = 0.25


class LabelledFile(NamedTuple):
    X: Any  # as the estimator takes it
    y: Array
    sites: Array | None


def _as_classes(texts: Array, classes: Array, label: str) -> tuple[Array, Array]:
    """The model's class for each text, in whatever spelling, and a mask of the rows with one."""
    names = [str(each) for each in classes.tolist()]
    index, (rows, written) = NameIndex(names), pd.factorize(texts)
    codes = np.array([found[0] if len(found := index.matches(t)) == 1 else -1 for t in written])
    if others := [text for text, code in zip(written, codes, strict=True) if text and code < 0]:
        gaps = unlabelled(np.array([*others, *names], object), label)
        if unknown := [text for text, gap in zip(others, gaps, strict=False) if not gap]:
            raise ValueError(
                f"The model has never seen the class {listed(unknown)} of column {label!r}; it "
                f"knows {listed(names)}. Write the classes as in training, or leave those rows out "
                f"with --missing {shlex.quote(f'{label}={unknown[0]}')}."
            )
    return classes[codes[rows]], codes[rows] >= 0


def _accept_new_categories(model: Saved, X: Any) -> None:
    """Read a column in another coding as it is, since the labels show what that costs."""
    if (encoder := model.encoder) is None or not getattr(encoder, "categories_", None):
        return
    with never_refusing(), warnings.catch_warnings(action="ignore"):
        columns = read_columns(encoder, X)[1]
    for name, cells in zip(encoder.categories_, columns, strict=True):
        unknown = ((cells.codes < 0) & (np.array(cells.texts, object) != ""))[cells.rows].mean()
        if unknown > usual_unknown(encoder, name) + _MANY_UNKNOWN:
            model.take_as_given([name])
            warn(
                f"Column {name!r} has unknown categories in {unknown:.0%} of the rows, for which "
                "`kerneldg predict` may refuse the file until the model is updated. If they are "
                "another coding, it is better to write them as in training."
            )


def read_labelled(model: Saved, args: argparse.Namespace) -> LabelledFile:
    """The rows that have a label."""
    if not hasattr(model.last, "predict"):
        raise ValueError(f"{args.model} holds {model.method}, which cannot predict.")
    label = args.label or model.schema.label
    if label is None:
        raise ValueError(f"{args.model} was saved from Python. Name the labels' column in --label.")
    model.take_as_given(args.feature)
    chunks, size = [], 0
    for chunk in model.new_rows(args.data, args, label=label, domain=args.domain):
        if args.domain and chunk.groups is None:
            raise ValueError(f"{args.data} has no column {args.domain!r}.")
        chunks.append(chunk)
        check_room(24 * (size := size + chunk.X.size), args.data)
    y = np.concatenate([chunk.y for chunk in chunks if chunk.y is not None])
    if hasattr(model.last, "classes_"):
        y, known = _as_classes(y, model.last.classes_, label)
    else:
        known = np.isfinite(y)
        if known.any():
            known[known] = ~unlabelled(y[known], label)
    if not known.any():
        raise ValueError(f"{args.data} has no label in column {label!r}.")
    if not known.all():
        warn(f"{args.data}: left out {counted(int((~known).sum()), 'row')} with no label.")
    if model.origin and model.origin.weight:
        warn(f"Each row counts once here, whatever its {model.origin.weight!r}.")
    sites = None
    if parts := [chunk.groups for chunk in chunks if chunk.groups is not None]:
        written = np.concatenate(parts)[known]
        spelling = first_spellings([written])
        sites = respelled(np.array([spelling[s] or NO_SITE for s in written], object), "sites")
    X = rows_of(stacked([chunk.X for chunk in chunks]), np.flatnonzero(known))
    _accept_new_categories(model, X)
    return LabelledFile(model.as_input(X), y[known], sites)
