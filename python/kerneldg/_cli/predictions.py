"""The columns of `kerneldg predict`."""

import argparse
from itertools import compress
from typing import Any

import numpy as np

from .._base import Array
from .._base.text import NameIndex, as_text, counted, listed
from .._estimators.trust import novelty, seen_by, sources_of
from .._tables.writing import Columns
from .console import tell
from .saved import Saved

_JOIN = "|"


class Predicting:
    """Refuses options that the model cannot serve, and then answers rows at its last step."""

    def __init__(self, model: Saved, args: argparse.Namespace) -> None:
        self._args, self._last = args, model.last
        self._names = [str(name) for name in getattr(self._last, "classes_", ())]
        self._has_probabilities = hasattr(self._last, "predict_proba")
        self._n_rows = self._n_novel = 0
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

    def _classified(self, Z: Any) -> dict[str, Array]:
        """All from one pass through the kernel."""
        scores = self._last.class_scores(Z)
        codes, columns = scores.argmax(axis=1), {}
        if self._has_probabilities:
            probabilities = self._last.model_.head.normalize(scores)
            names = (f"probability_{name}" for name in self._names)
            columns = dict(zip(names, probabilities.T, strict=True))
            if (positive := self._positive) is not None:
                reached = probabilities[:, positive] >= self._args.threshold
                codes = np.where(reached, positive, 1 - positive)
        if self._args.sets:
            chosen = seen_by(self._last).held_out.sets(scores, self._args.sets)
            chosen[np.arange(len(codes)), codes] = True  # a threshold may have moved it
            sets = [_JOIN.join(compress(self._names, row)) for row in chosen.tolist()]
            columns["prediction_set"] = np.array(sets, object)
        return {"prediction": self._last.classes_[codes]} | columns

    def _valued(self, Z: Any) -> dict[str, Array]:
        columns = {"prediction": self._last.predict(Z)}
        if self._args.interval:
            bounds = seen_by(self._last).held_out.intervals(
                columns["prediction"], self._args.interval
            )
            columns["lower"], columns["upper"] = bounds.T
        return columns

    def __call__(self, Z: Any) -> Columns:
        args = self._args
        columns = self._classified(Z) if self._names else self._valued(Z)
        if args.novelty or args.unassigned:
            distances = novelty(self._last, Z)
            if args.novelty:
                columns["novelty"] = distances
            if args.unassigned:
                self._n_rows += len(distances)
                self._n_novel += int(np.count_nonzero(distances > 1))
                for name in columns.keys() & {"prediction", "prediction_set", "lower", "upper"}:
                    columns[name] = np.where(distances > 1, "", columns[name].astype(object))
        return list(columns.items())

    def report(self) -> None:
        if self._args.unassigned:
            tell(
                f"note: Left {self._n_novel:,} of {counted(self._n_rows, 'row')} unassigned, for "
                "a novelty above 1."
            )
