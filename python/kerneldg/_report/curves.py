"""How well the held-out probabilities rank the rows, and whether they can be taken as stated."""

import numpy as np
from sklearn.metrics import auc, precision_recall_curve, roc_curve

from .._base import Array
from .._compare.comparison import Comparison
from .answers import MethodAnswers, counting, each_method
from .chart import Panel, keys, marks
from .markup import aside, name, text
from .study import Study, largest
from .style import COLOURS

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
