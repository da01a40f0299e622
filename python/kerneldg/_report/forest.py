"""The forest plot: the best method in each domain, its mean, and where a new domain may fall."""

import math

import numpy as np
from scipy.special import ndtri, stdtrit

from .._base import Array
from .._compare.comparison import Comparison
from .._compare.new_site import FEW_DOMAINS, LEAST_DOMAINS, ScoreRange
from .chart import Estimate, interval_rows, tick_text
from .markup import SHARES, aside, escape, score, score_name, text

_MOST_NAMED, _MOST_DRAWN, _THIN = 40, 200, 3
NEW_SITE_LEVEL = 0.9


def mean_interval(result: Comparison, method: str) -> tuple[float, float]:
    """Student's 95% interval over the domains, or the jackknife's, within the score's range."""
    i, limits = result.methods.index(method), ScoreRange.of(result.scoring, result.scores)
    own = (
        result.scores[i, result.scored] if result.pseudo_values is None else result.pseudo_values[i]
    )
    if len(own) < 2:
        return math.nan, math.nan
    half = stdtrit(len(own) - 1, 0.975) * own.std(ddof=1) / math.sqrt(len(own))
    return max(result.mean[i] - half, limits.low), min(result.mean[i] + half, limits.high)


def _row(result: Comparison, who: object, *values: float, kind: str, height: int = 22) -> Estimate:
    value, low, high = values
    figures = [score(value, result.scoring)] if math.isfinite(value) else []
    if math.isfinite(high - low):
        figures.append(f"({score(low, result.scoring)} to {score(high, result.scoring)})")
    return Estimate(who, value, low, high, " ".join(figures), kind, height)


def _site_intervals(result: Comparison, scored: Array, scores: Array) -> Array:
    """The two ends of each domain's 95% interval, or NaN where its noise is unknown."""
    scale, z = ScoreRange.of(result.scoring, result.scores), ndtri(0.975)
    unknown = np.full((len(scored), 2), math.nan)
    if result.held_out is None:
        return unknown
    sizes, unit = result.held_out.noise(result.best, scored, scale)
    if result.scoring == "accuracy":
        # Wilson's, which stays wide for a few rows that were all right.
        half = z * np.sqrt(sizes * scores * (1 - scores) + z**2 / 4)
        middle = sizes * scores + z**2 / 2
        return np.asarray(np.c_[middle - half, middle + half] / (sizes + z**2)[:, None])
    if not unit:
        return unknown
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
    if k < LEAST_DOMAINS:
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
    figure = interval_rows([_domains(result), summary], mean, "Forest plot", across, spell)
    return f"<p>For {text(best)}, which scored highest.</p>{figure}{aside(caption)}"
