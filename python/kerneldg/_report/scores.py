"""The tables of scores: a summary for each method, then each held-out domain."""

import numpy as np

from .._base import Array
from .._compare.comparison import Comparison
from .markup import (
    aside,
    bullets,
    cell,
    gap,
    gap_unit,
    name,
    score,
    score_name,
    table,
    text,
    wrapped,
)
from .study import Study

_MOST_DOMAINS = 200
_STRIP_WIDTH, _STRIP_MARGIN = 170, 5


def scores_section(result: Comparison, study: Study) -> str:
    if result.pooled:
        by_domain = _by_domain(result, study) if result.scored.any() else ""
        return _pooled(result) + _every_score(result) + by_domain
    by_method = _by_method(result) if result.scored.any() else ""
    return by_method + _every_score(result) + _by_domain(result, study)


def _every_score(result: Comparison) -> str:
    if not result.others:
        return ""
    every = (result, *result.others)
    rows = [
        (
            name(result.methods[i]),
            [
                cell(score(one.mean[i], one.scoring), "top" * bool(one.mean[i] == one.mean.max()))
                for one in every
            ],
        )
        for i in np.argsort(-result.mean, kind="stable")
    ]
    headings = [text(score_name(one.scoring)) + ", pooled" * one.pooled for one in every]
    notes = [
        f"For {one.scoring}: {note}"
        for one in every
        for note in one.notes
        if note not in result.notes
    ]
    caption = "Every score is of the same fits, and the highest in each column is in bold."
    return table(["Method", *headings], rows) + aside(caption) + bullets(notes)


def _by_method(result: Comparison) -> str:
    scoring, scores = result.scoring, result.scores[:, result.scored]
    low, high = scores.min(), scores.max()
    baseline, rows = result.best_baseline, []
    for i in np.argsort(-result.mean, kind="stable"):
        method = result.methods[i]
        cells = [
            score(result.mean[i], scoring),
            score(result.worst[i], scoring),
            _strip(scores[i], low, high),
            "" if method == baseline else _difference(result, method),
            f"{np.mean(result.fit_times[i]):.2f}",
        ]
        rows.append((name(method), map(cell, cells)))
    axis = f'<div class="ends"><span>{score(low, scoring)}</span>{score(high, scoring)}</div>'
    headings = ["Method", "Mean", "Worst", axis, f"Minus {name(baseline)}", "Fit, seconds"]
    return table(headings, rows) + aside(
        f"The score is {text(score_name(scoring))}; higher is better, and every domain "
        "counts equally. Each dot is a held-out domain, and the bar is their mean. Differences "
        "are paired by domain, with an approximate 95% interval."
    )


def _pooled(result: Comparison) -> str:
    baseline, rows = result.best_baseline, []
    for i in np.argsort(-result.mean, kind="stable"):
        method = result.methods[i]
        cells = [
            score(result.mean[i], result.scoring),
            "" if method == baseline else _difference(result, method),
            f"{np.mean(result.fit_times[i]):.2f}",
        ]
        rows.append((name(method), map(cell, cells)))
    headings = ["Method", "Pooled score", f"Minus {name(baseline)}", "Fit, seconds"]
    return table(headings, rows) + aside(
        f"The score is {text(score_name(result.scoring))}; higher is better. It is that of "
        "all held-out predictions together, so a large domain counts for more. Differences have an "
        "approximate 95% interval, from a jackknife over domains."
    )


def _difference(result: Comparison, method: str) -> str:
    mean, low, high = result.difference(method)
    interval = f" ({gap(low, result)} to {gap(high, result)})" if np.isfinite(low) else ""
    return gap(mean, result) + gap_unit(result.scoring) + interval


def _strip(scores: Array, low: float, high: float) -> str:
    """One method's scores as dots along an axis that all methods share."""
    shares = (scores - low) / (high - low) if high > low else np.full(len(scores), 0.5)
    places = _STRIP_MARGIN + shares * (_STRIP_WIDTH - 2 * _STRIP_MARGIN)
    dots = "".join(f'<circle cx="{x:.0f}" cy="9" r="3"/>' for x in np.unique(places.round()))
    return (
        f'<svg class="strip" width="{_STRIP_WIDTH}" height="18" aria-hidden="true">{dots}'
        f'<path d="M{places.mean():.0f} 0v18"/></svg>'
    )


def _by_domain(result: Comparison, study: Study) -> str:
    finite = np.isfinite(result.scores)
    tops = np.where(finite, result.scores, -np.inf).max(axis=0)
    sizes, rows = study.sizes, []
    order = np.argsort(np.where(result.pooled & ~result.scored, np.inf, tops), kind="stable")
    for j in order[:_MOST_DOMAINS]:
        cells = [
            cell(score(value, result.scoring), "top" if value == tops[j] else "")
            for value in result.scores[:, j]
        ]
        rows.append((wrapped(result.domains[j]), [cell(f"{sizes[j]:,}"), *cells]))
    caption = "Held-out domains, hardest first by their highest score, which is in bold."
    if len(rows) < len(tops):
        caption += f" These are the first {len(rows)} of {len(tops):,}."
    if result.pooled:
        caption += " A dash means that the domain has no score of its own."
    elif not finite.all():
        caption += " A dash means no score, and leaves that domain out of every summary."
    headings = [name(study.domain_column), "Rows", *map(name, result.methods)]
    return table(headings, rows) + aside(caption)
