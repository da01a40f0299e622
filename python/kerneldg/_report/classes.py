"""Scores for each class, and the confusion matrix."""

import numpy as np

from .._base import Array
from .._compare.comparison import Comparison
from .answers import MethodAnswers, best_then_folded, counting
from .markup import aside, cell, crowded, name, share, table, wrapped
from .study import Study, largest
from .style import SHADES

_MOST_LISTED, _MOST_CROSSED, _MOST_NUMBERED = 100, 30, 12


def classes_section(result: Comparison, study: Study) -> str:
    if not (body := best_then_folded(result, study, _of_method)):
        return ""
    caption = (
        f"{counting(study)} Sensitivity, or recall, is the share of a class that was found; "
        "specificity, the share of the other rows not taken for it; precision, the share of its "
        "predictions that were right. In the matrix, a row is a true class and a column a "
        "predicted one, and the shade is the share of the row."
    )
    if (k := len(study.classes)) > _MOST_LISTED:
        caption += f" Listed are the {_MOST_LISTED} least sensitive of {k:,} classes."
    if k > _MOST_CROSSED:
        caption += f" The matrix has the largest {_MOST_CROSSED} classes, and the rest together."
    return body + aside(caption)


def _of_method(answers: MethodAnswers, study: Study) -> str:
    return f'<div class="beside">{_scores(answers, study)}{_confusion(answers, study)}</div>'


def _scores(answers: MethodAnswers, study: Study) -> str:
    truth, predicted, weights = answers.truth, answers.predicted, answers.weights
    k = len(study.classes)
    actual, called = np.bincount(truth, weights, k), np.bincount(predicted, weights, k)
    hits, others = np.bincount(truth, weights * (truth == predicted), k), actual.sum() - actual
    with np.errstate(invalid="ignore", divide="ignore"):
        columns = [
            hits / actual,
            1 - (called - hits) / others,
            hits / called,
            2 * hits / (actual + called),
        ]
    sizes = np.bincount(truth, minlength=k)
    rows = [
        (wrapped(study.classes[j]), map(cell, [f"{sizes[j]:,}", *(share(c[j]) for c in columns)]))
        for j in largest(-columns[0], _MOST_LISTED)
    ]
    headings = [name(study.label_column), "Rows", "Sensitivity", "Specificity", "Precision", "F1"]
    return table(headings, rows)


def _confusion(answers: MethodAnswers, study: Study) -> str:
    k, shown = len(study.classes), largest(study.counts.sum(axis=0), _MOST_CROSSED)
    names = [study.classes[j] for j in shown] + [f"{k - len(shown):,} more"] * (k > len(shown))
    place, m = np.full(k, len(shown)), len(names)
    place[shown] = np.arange(len(shown))
    pairs = place[answers.truth] * m + place[answers.predicted]
    masses: Array = np.bincount(pairs, answers.weights, m * m).reshape(m, m)
    totals = masses.sum(axis=1, keepdims=True)
    shades = np.rint(masses / np.where(totals > 0, totals, 1) * (len(SHADES) - 1)).astype(int)
    form = '<td class="s{}">{}</td>' if m <= _MOST_NUMBERED else '<td class="s{}" title="{}"></td>'

    def spell(mass: float) -> str:
        return f"{mass:,.0f}" if mass >= 100 else f"{mass:.3g}"

    rows = [
        (name(each), map(form.format, shades[i], map(spell, masses[i])))
        for i, each in enumerate(names)
    ]
    kind = "map tight" if m <= _MOST_NUMBERED else "map dense"
    if m > _MOST_NUMBERED or crowded(names):
        kind += " upright"
    return table(["true \\ predicted", *map(name, names)], rows, kind)
