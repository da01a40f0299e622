"""The sections on the best method's predictions: by class, as curves, and as errors."""

import math

import numpy as np
from sklearn.metrics import auc, precision_recall_curve, roc_curve

from ..._base import Array
from ..comparison import Comparison
from .charts import Colouring, Estimate, Panel, interval_rows, keys, marks, tick_text
from .data import MethodAnswers, Study, best_then_folded, counting, each_method, largest
from .html import (
    COLOURS,
    SHADES,
    SHARES,
    amount,
    aside,
    cell,
    crowded,
    escape,
    gap,
    gap_unit,
    name,
    score_name,
    share,
    table,
    text,
    wrapped,
)

# Scores for each class, and the confusion matrix.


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


# How well the held-out probabilities rank the rows, and whether they can be taken as stated.


_BINS = 10
_FEWEST_IN_BIN = 10  # a share of fewer rows has a standard error of up to 0.16 and more
_MOST_CURVES = len(COLOURS) - 1
_UNIT = Panel.around([0, 1], [0, 1])
_DIAGONAL = _UNIT.line([0, 1], [0, 1], "limit")

Curve = tuple[str, str]  # what is drawn, and its entry in the legend


def reliability(event: Array, probability: Array, weights: Array) -> tuple[Array, Array, float]:
    """The mean probability and the event's share in each bin of enough rows; and the mean gap."""
    bins = np.clip(probability * _BINS, 0, _BINS - 1).astype(int)
    mass, stated, seen = (np.bincount(bins, weights * v) for v in (1, probability, event))
    drawn = np.bincount(bins) >= _FEWEST_IN_BIN
    error = float(np.abs(stated - seen).sum() / mass.sum())
    return stated[drawn] / mass[drawn], seen[drawn] / mass[drawn], error


def _calibration(colour: int, who: str, event: Array, probability: Array, weights: Array) -> Curve:
    stated, seen, error = reliability(event, probability, weights)
    drawn = marks(_UNIT.x(stated), _UNIT.y(seen), colour)
    if len(stated) > 1:
        drawn += _UNIT.line(stated, seen, f"curve k{colour}")
    return drawn, keys([(colour, f"{name(who)}, error {error:.3f}")])


def _ranking(
    colour: int, who: object, event: Array, probability: Array, weights: Array
) -> list[tuple[Curve, Curve]]:
    """The ROC and precision-recall curves, if the event both happens and fails to."""
    if event.all() or not event.any():
        return []
    false, true, _ = roc_curve(event, probability, sample_weight=weights)
    precision, recall, _ = precision_recall_curve(event, probability, sample_weight=weights)
    average, kind = -np.diff(recall) @ precision[:-1], f"curve k{colour}"
    # Steps, whose area is the average precision, with one for each pixel across.
    first = np.unique(np.rint(_UNIT.x(recall[:-1])), return_index=True)[1][::-1]
    ends = np.repeat(np.r_[recall[first], 0], 2)[1:-1]
    steps = _UNIT.line(ends, np.repeat(precision[first], 2), kind)
    area = keys([(colour, f"{name(who)}, area {auc(false, true):.3f}")])
    roc = _UNIT.line(false, true, kind), area
    return [(roc, (steps, keys([(colour, f"{name(who)}, average {average:.3f}")])))]


def _panel(curves: list[Curve], under: str, title: str, across: str, up: str) -> str:
    if not curves:
        return ""
    drawn, legend = zip(*curves, strict=True)
    return _UNIT.figure(under + "".join(reversed(drawn)), title, across, up, "".join(legend))


def _by_class(answers: MethodAnswers, P: Array, study: Study) -> list[tuple[Curve, Curve]]:
    return [
        pair
        for colour, j in enumerate(largest(study.counts.sum(axis=0), _MOST_CURVES))
        for pair in _ranking(colour, study.classes[j], answers.truth == j, P[:, j], answers.weights)
    ]


def curves_section(result: Comparison, study: Study, positive: object = None) -> str:
    binary = len(study.classes) == 2
    target = study.classes.index(positive) if positive in study.classes else 1
    calibration: list[Curve] = []
    ranking: list[tuple[Curve, Curve]] = []
    lacking, leader = [], ""
    for answers in each_method(result, study):
        P, colour = answers.probabilities, min(len(calibration), _MOST_CURVES)
        # A nearest neighbour's zeros and ones would draw a corner, and pass for a curve.
        if P is None or ((P == 0) | (P == 1)).all():
            lacking.append(answers.method)
            continue
        if binary:
            scored = answers.truth == target, P[:, target], answers.weights
            ranking += _ranking(colour, answers.method, *scored)
        else:
            scored = answers.truth == P.argmax(axis=1), P.max(axis=1), answers.weights
            if not calibration:
                leader, ranking = answers.method, _by_class(answers, P, study)
        calibration.append(_calibration(colour, answers.method, *scored))
    absent = ""
    if lacking:
        absent = (
            "<p>Not drawn, for want of probabilities between 0 and 1: "
            f"{', '.join(map(text, lacking))}.</p>"
        )
    if not calibration:
        return absent

    if binary:
        lead = (
            f"The event is that {text(study.label_column)} is <q>{text(study.classes[target])}</q>."
        )
        stated, seen = "Probability of the event", "Share with the event"
    else:
        which = "each class"
        if len(study.classes) > _MOST_CURVES:
            which = f"each of the largest {_MOST_CURVES} classes"
        lead = (
            "Calibration is of each method's likeliest class. The other curves set "
            f"{which} against the rest, for {text(leader)}."
        )
        stated, seen = "Probability of the likeliest class", "Share correct"
    rocs, precisions = [pair[0] for pair in ranking], [pair[1] for pair in ranking]
    panels = (
        _panel(calibration, _DIAGONAL, "Calibration", stated, seen)
        + _panel(rocs, _DIAGONAL, "ROC", "1 &minus; specificity", "Sensitivity")
        + _panel(precisions, "", "Precision and recall", "Recall (sensitivity)", "Precision")
    )
    return f'<p>{lead}</p><div class="trio">{panels}</div>{absent}' + aside(
        f"{counting(study)} So an area can differ from the mean of the domains' own. Calibrated "
        f"probabilities lie on the diagonal. They are put in {_BINS} bins of equal width, of which "
        f"those with {_FEWEST_IN_BIN} rows or more are drawn; the error is the rows' mean distance "
        "from the diagonal, over all bins. <code>kerneldg fit</code> also calibrates most methods "
        "on held-out domains, so a saved model may do better."
    )


# A continuous outcome: predicted against true values, and the errors in each domain.


_MOST_DOTS, _MOST_DOMAINS = 600, 100


def errors_section(result: Comparison, study: Study) -> str:
    if not (body := best_then_folded(result, study, _errors_of_method)):
        return ""
    caption = (
        f"Errors are in the unit of {text(study.label_column)}. RMSE is the root of the mean "
        "squared error, MAE the mean absolute error, and bias the mean of predicted minus true. "
        "R&sup2; is below 0 where a domain's own mean, which no method was told, would have done "
        "better. Domains are listed by RMSE, the largest first. "
        f"In the first line: {counting(study)}"
    )
    if len(study.domains) > _MOST_DOMAINS:
        caption += f" Listed are {_MOST_DOMAINS} of {len(study.domains):,} domains."
    if len(study.outcome) > _MOST_DOTS:
        caption += f" The dots are a random {_MOST_DOTS} rows."
    return body + aside(caption)


def _errors_of_method(answers: MethodAnswers, study: Study) -> str:
    return _plots(answers, study) + _by_domain(answers, study)


def _plots(answers: MethodAnswers, study: Study) -> str:
    rows = np.random.default_rng(0).permutation(len(answers.truth))[:_MOST_DOTS]
    truth, predicted = answers.truth[rows], answers.predicted[rows].astype(float)
    colouring = Colouring.of(study.domain_column, study.domains, study.sizes, answers.domains[rows])

    def dots(panel: Panel, x: Array, y: Array) -> str:
        # Grey is last among the colours, and goes underneath.
        members = ((c, colouring.colours == c) for c in np.unique(colouring.colours)[::-1])
        return "".join(marks(panel.x(x[own]), panel.y(y[own]), c, 2.6) for c, own in members)

    both, error = np.r_[truth, predicted], predicted - truth
    left, right = Panel.around(both, both), Panel.around(predicted, np.r_[error, 0])
    ends = [left.x.low, left.x.high]
    fit = left.line(ends, ends, "limit") + dots(left, truth, predicted)
    rest = right.line([right.x.low, right.x.high], [0, 0], "limit") + dots(right, predicted, error)
    return (
        f'<div class="pair">{left.figure(fit, "Predicted against true", "True", "Predicted")}'
        f"{right.figure(rest, 'Errors', 'Predicted', 'Predicted minus true')}</div>"
        f"<figure>{colouring.legend}</figure>"
    )


def _measures(answers: MethodAnswers, groups: Array) -> tuple[Array, list[list[str]]]:
    """The groups that have rows, the largest error first, and the cells of each."""
    present, groups = np.unique(groups, return_inverse=True)
    truth, mass = answers.truth, np.bincount(groups, answers.weights)

    def mean(values: Array) -> Array:
        return np.asarray(np.bincount(groups, answers.weights * values) / mass)

    error, centre = answers.predicted.astype(float) - truth, mean(truth)
    squared, variance = mean(error**2), mean((truth - centre[groups]) ** 2)
    varies = variance > (1e-12 * centre) ** 2  # and not by rounding alone
    explained = 1 - squared / np.where(varies, variance, np.nan)
    columns, sizes = (
        [centre, np.sqrt(squared), mean(np.abs(error)), mean(error)],
        np.bincount(groups),
    )
    order = np.argsort(-squared, kind="stable")[:_MOST_DOMAINS]
    return present[order], [
        [f"{sizes[j]:,}", *(amount(c[j]) for c in columns), amount(round(explained[j], 3))]
        for j in order
    ]


def _by_domain(answers: MethodAnswers, study: Study) -> str:
    (together,) = _measures(answers, np.zeros_like(answers.domains))[1]
    rows = [("All domains", [cell(each, "top") for each in together])]
    for j, cells in zip(*_measures(answers, answers.domains), strict=True):
        rows.append((name(study.domains[j]), [cell(each) for each in cells]))
    headings = [name(study.domain_column), "Rows", "True mean", "RMSE", "MAE", "Bias", "R&sup2;"]
    return table(headings, rows)


# The columns that the best method leans on in held-out domains.


_MOST_COLUMNS = 20


def importance_section(result: Comparison) -> str:
    if not result.scored.any() or (table := result.importance_tables.get(result.best)) is None:
        return ""
    scoring, caption = result.scoring, escape(" ".join(table.notes))
    rows = [
        Estimate(column, fall, fall - error, fall + error, gap(fall, result) + gap_unit(scoring))
        for column, (fall, error) in zip(table.index, table.values.tolist(), strict=True)
        if math.isfinite(fall)
    ]
    if not rows:
        return aside(f"The importances could not be measured. {caption}")
    if any(math.isfinite(row.low) for row in rows):
        caption = f"A line spans one standard error over domains on each side. {caption}"
    if len(rows) > _MOST_COLUMNS:
        caption += f" Drawn are the first {_MOST_COLUMNS} of {len(rows)}."
    spell = (lambda value: tick_text(100 * value)) if scoring in SHARES else tick_text
    across = f"Fall in {escape(score_name(scoring))}{', in points' * (scoring in SHARES)}"
    return (
        f"<p>How far the held-out score of {text(result.best)} falls when one column is shuffled. "
        "It shows what the model uses, and not what causes the outcome.</p>"
        + interval_rows([rows[:_MOST_COLUMNS]], 0, "Permutation importance", across, spell)
        + aside(caption)
    )
