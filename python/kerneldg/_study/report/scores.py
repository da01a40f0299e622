"""The sections on the methods' scores: the verdict, the tables and the forest plot."""

import math
from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from ..._base import Array
from ..comparison import Comparison, calibrations, mean_interval, new_site_sentences
from ..new_site import FEW_DOMAINS, LEAST_DOMAINS, ScoreRange, own_interval
from .charts import Estimate, interval_rows, tick_text
from .data import Study
from .html import (
    SHARES,
    aside,
    bullets,
    cell,
    escape,
    gap,
    gap_unit,
    name,
    score,
    score_name,
    table,
    text,
    wrapped,
)

# The tables of scores: a summary for each method, then each held-out domain.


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


# The answer in words: the score to expect, the worst domain, and whether pooling was beaten.


def verdict_section(result: Comparison, study: Study, findings: str) -> str:
    """`findings` is markup on single domains."""
    if result.pooled:
        return _pooled_verdict(result, study, findings)
    n_scored = int(result.scored.sum())
    if not n_scored:
        lead = (
            '<p class="lead">No domain has a score from every method, so there is no verdict.</p>'
        )
        return lead + bullets(result.notes)
    best, scoring = int(result.mean.argmax()), result.scoring
    return "\n".join(
        [
            _lead("In a new domain", result),
            f"<p>That is the mean for {text(result.methods[best])}, the highest of "
            f"{len(result.methods)} methods, with each {text(study.domain_column)} held out of "
            f"training and then predicted.{_guessing(result, study)}</p>",
            _new_site(result),
            f"<p><b>Its worst domain is {text(result.worst_domain[best])}, at "
            f"{score(result.worst[best], scoring)}.</b> Its best reaches "
            f"{score(result.scores[best, result.scored].max(), scoring)}.</p>",
            findings,
            f"<p>{_against_pooling(result)}</p>",
            aside(_caveats(n_scored, len(result.domains))),
            bullets(result.notes),
        ]
    )


def _pooled_verdict(result: Comparison, study: Study, findings: str) -> str:
    best, n = int(result.mean.argmax()), len(result.domains)
    return "\n".join(
        [
            _lead("Over many new domains", result),
            f"<p>That is the score of {text(result.methods[best])}, the highest of "
            f"{len(result.methods)} methods. Each {text(study.domain_column)} was held out of "
            "training and predicted, and these predictions were scored together.</p>",
            _new_site(result),
            findings,
            f"<p>{_against_pooling(result)}</p>",
            aside(_caveats(n, n)),
            bullets(result.notes),
        ]
    )


def _lead(where: str, result: Comparison) -> str:
    """The score to expect or, if that is a negated loss, the loss itself."""
    plain = result.scoring.removeprefix("neg_")
    where = "For new subjects at this site" if result.one_site else where
    negated, value = plain != result.scoring, result.mean.max()
    return (
        f'<p class="lead">{where}, expect {text(score_name(plain))} of about '
        f"<b>{score(0 - value if negated else value, plain)}</b>.</p>"
    )


def _new_site(result: Comparison) -> str:
    words = new_site_sentences(result, result.best, lambda value: score(value, result.scoring))
    if result.scoring.startswith("neg_"):
        words = f"A score is this loss with a minus sign, so that higher is better. {words}"
    if level := result.contenders[1:]:
        words = (
            f"<b>There is no winner:</b> its lead over {', '.join(map(text, level))} is within "
            f"the noise. {words}"
        )
    return f"<p>{words}</p>"


def _guessing(result: Comparison, study: Study) -> str:
    """What an accuracy is worth: the score of the best rule that never looks at the features."""
    if result.scoring != "accuracy":
        return ""
    masses = study.masses[result.scored]
    shares = (masses / masses.sum(axis=1, keepdims=True)).mean(axis=0)
    return (
        f" Always answering <q>{text(study.classes[shares.argmax()])}</q> would score "
        f"{score(shares.max(), result.scoring)}."
    )


def _against_pooling(result: Comparison) -> str:
    scoring, baseline = result.scoring, text(result.best_baseline)
    gaps = {m: result.difference(m) for m in result.methods if m not in result.baselines}
    if not gaps:
        return f"<b>Only the pooled baselines ran.</b> The highest mean is that of {baseline}."
    winners = [method for method in gaps if gaps[method].low > 0]
    leader = max(winners or gaps, key=lambda method: gaps[method].mean)
    mean, low, high = gaps[leader]
    if winners:
        finding = f"{', '.join(map(text, winners))} beat pooling."
    elif all(difference.high < 0 for difference in gaps.values()):
        finding = "Nothing beat pooling: the other methods did worse."
    else:
        finding = "Nothing is shown to beat pooling."
    interval = "no interval" if result.pooled else "one domain gives no interval"
    if np.isfinite(low):
        interval = f"95% interval {gap(low, result)} to {gap(high, result)}"
    return (
        f"<b>{finding}</b> Pooling trains an ordinary model on all domains' rows together. "
        f"Against {baseline}, the best pooled model, {text(leader)} scores "
        f"{gap(mean, result)}{gap_unit(scoring)} ({interval})."
    )


def _caveats(n_scored: int, n_domains: int) -> str:
    caveats = [
        "The estimate holds for a new domain that resembles these, and picking the highest mean "
        "flatters it a little."
    ]
    if n_scored < n_domains:
        caveats.append(
            f"Only {n_scored:,} of {n_domains:,} domains have a score from every method."
        )
    if n_scored < FEW_DOMAINS:
        caveats.append("With so few domains it is rough, and only a large gain can show.")
    return " ".join(caveats)


# The forest plot: the best method in each domain, its mean, and where a new domain may fall.


_MOST_NAMED, _MOST_DRAWN, _THIN = 40, 200, 3
NEW_SITE_LEVEL = 0.9


def _row(result: Comparison, who: object, *values: float, kind: str, height: int = 22) -> Estimate:
    value, low, high = values
    figures = [score(value, result.scoring)] if math.isfinite(value) else []
    if math.isfinite(high - low):
        figures.append(f"({score(low, result.scoring)} to {score(high, result.scoring)})")
    return Estimate(who, value, low, high, " ".join(figures), kind, height)


def _site_intervals(result: Comparison, scored: Array, scores: Array) -> Array:
    """The two ends of each domain's 95% interval, or NaN where its noise is unknown."""
    scale, z = ScoreRange.of(result.scoring, result.scores), ndtri(0.975)
    kept = result.held_out
    if kept.scorer is not None and len(kept.classes) and math.isfinite(scale.high - scale.low):
        parts = (kept.answers[result.best][j] for j in scored)
        return np.array(
            [own_interval(kept.scorer, *own, scale) for own in zip(parts, scores, strict=True)]
        )
    sizes, unit = kept.noise(result.best, scored, scale)
    if not unit:
        return np.full((len(scored), 2), math.nan)
    pairs = zip(scores, z * np.sqrt(unit / sizes), strict=True)
    return np.array([[scale.restore(scale.stretch(s) + d) for d in (-h, h)] for s, h in pairs])


def _domains(result: Comparison) -> list[Estimate]:
    scored = np.flatnonzero(result.scored)
    scores = result.scores[result.methods.index(result.best), scored]
    ends = _site_intervals(result, scored, scores)
    places = np.linspace(0, len(scored) - 1, min(len(scored), _MOST_DRAWN)).round().astype(int)
    height, rows = 22 if len(scored) <= _MOST_NAMED else _THIN, []
    for j in np.argsort(-scores, kind="stable")[places]:
        who = result.domains[scored[j]]
        rows.append(_row(result, who, scores[j], *ends[j], kind="site", height=height))
    return rows


def forest_section(result: Comparison) -> str:
    if not (k := int(result.scored.sum())):
        return ""
    best, mean = result.best, float(result.mean.max())
    overall = "Pooled" if result.pooled else "Mean"
    summary = [_row(result, overall, mean, *mean_interval(result, best), kind="mean")]
    caption = (
        "A domain's line is an approximate 95% interval for the chance in its own rows. The black "
        f"line is the 95% interval of the {'pooled score' if result.pooled else 'mean'}. "
    )
    if result.one_site:
        caption += "The domains are folds of one site's subjects, and say nothing of a new site."
    elif k < LEAST_DOMAINS:
        caption += "These domains are too few to say where a new one would fall."
    else:
        ends = result.new_site_interval(best, NEW_SITE_LEVEL)
        summary.append(_row(result, "One new domain", math.nan, *ends, kind="new"))
        caption += (
            f"The orange band should hold the scores of {NEW_SITE_LEVEL:.0%} of new domains like "
            "these." + " With so few domains it is rough." * (k < FEW_DOMAINS)
        )
    if k > _MOST_DRAWN:
        caption += f" Drawn are {_MOST_DRAWN} of {k:,} domains, evenly spaced by score."
    if k > _MOST_NAMED:
        caption += " Point at a line for its name."
    spell = (lambda value: f"{100 * value:.10g}%") if result.scoring in SHARES else tick_text
    across = f"{escape(score_name(result.scoring))}; higher is better"
    method, sites = next(calibrations(result), ("", []))
    off = {result.domains[site.domain] for site in sites if site.miscalibrated and method == best}
    rows = [replace(row, kind="off") if row.name in off else row for row in _domains(result)]
    if any(row.kind == "off" for row in rows) and k <= _MOST_NAMED:
        caption += " A red domain is miscalibrated, whatever its score."
    figure = interval_rows([rows, summary], mean, "Forest plot", across, spell)
    return f"<p>For {text(best)}, which scored highest.</p>{figure}{aside(caption)}"
