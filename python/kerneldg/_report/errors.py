"""A continuous outcome: predicted against true values, and the errors in each domain."""

import numpy as np

from .._base import Array
from .._compare.comparison import Comparison
from .answers import MethodAnswers, best_then_folded, counting
from .chart import Panel, marks
from .dots import Colouring
from .markup import amount, aside, cell, name, table, text
from .study import Study

_MOST_DOTS, _MOST_DOMAINS = 600, 100


def errors_section(result: Comparison, study: Study) -> str:
    if not (body := best_then_folded(result, study, _of_method)):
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


def _of_method(answers: MethodAnswers, study: Study) -> str:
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
