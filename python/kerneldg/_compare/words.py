"""A comparison in words: its printed table, its verdict, and the sentences on one new domain."""

import math
import textwrap
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from .._base.result_table import aligned
from .new_site import FEW_DOMAINS, LEAST_DOMAINS

if TYPE_CHECKING:
    from .comparison import Comparison, Difference

# With more domains than this, their scores would not fit across a terminal.
_MOST_DOMAINS_SHOWN = 8


def new_site_sentences(result: "Comparison", method: str, show: Callable[[float], str]) -> str:
    """Plain sentences that quote no name, with each score written by `show`."""
    count = int(result.scored.sum())
    few = f"Too few domains have a score of their own ({count}) to know"
    if count < LEAST_DOMAINS:
        return f"{few} where one new site would fall."
    low, high = map(show, result.new_site_interval(method))
    which = " that holds every class" if result.pooled else ""
    words = f"One new site{which} is likely to score from {low} to {high} (90% interval)."
    if count < FEW_DOMAINS:
        return f"{words} {few} this well."
    true_low, true_high = map(show, result.new_site_interval(method, n_rows=math.inf))
    if (true_low, true_high) == (low, high):
        return words
    return f"{words} Without sampling noise, from {true_low} to {true_high}."


def _span(gap: "Difference") -> str:
    return f"{gap.low:+.3f} to {gap.high:+.3f}"


def verdict_on(result: "Comparison") -> str:
    best, lines = result.best_baseline, []
    for name in result.methods:
        if name in result.baselines:
            continue
        gap = result.difference(name)
        if gap.low > 0:
            finding = f"better than {best}"
        elif gap.high < 0:
            finding = f"worse than {best}"
        else:
            finding = f"no gain is shown over {best}"
        lines.append(f"{name}: {finding} ({gap.mean:+.3f}, 95% interval {_span(gap)}).")
    top = "higher" if len(result.baselines) == 2 else "highest"
    lines = lines or [f"Only the baselines ran; {best} has the {top} mean."]
    if result.held_out is not None:
        lines.append(
            f"With {result.best}: {new_site_sentences(result, result.best, '{:.3f}'.format)}"
        )
    return "\n".join(lines)


def _other_scores(result: "Comparison") -> list[str]:
    """The lines of a table of each method's mean under every score."""
    if not result.others:
        return []
    every = (result, *result.others)
    rows = [["", *(one.scoring + " (pooled)" * one.pooled for one in every)]]
    for i, name in enumerate(result.methods):
        rows.append([name, *(f"{one.mean[i]:.3f}" for one in every)])
    return ["", *aligned(rows)]


def printed(result: "Comparison") -> str:
    best, notes = result.best_baseline, list(result.notes)
    shown = len(result.domains) if len(result.domains) <= _MOST_DOMAINS_SHOWN else 0
    if not np.isfinite(result.scores).any():
        shown = 0
    elif not shown:
        notes.append("Each domain's score is in to_frame() and scores.")
    overall = "pooled" if result.pooled else "mean"
    rows = [["", *map(str, result.domains[:shown]), overall, "worst", "fit s", f"minus {best}"]]
    for i, name in enumerate(result.methods):
        gap = result.difference(name)
        values = [*result.scores[i, :shown], result.mean[i], result.worst[i]]
        cells = [f"{value:.3f}" if math.isfinite(value) else "-" for value in values]
        versus = "" if name == best else f"{gap.mean:+.3f} ({_span(gap)})"
        rows.append([name, *cells, f"{np.mean(result.fit_times[i]):.2f}", versus])
    table = [line.rstrip() for line in aligned(rows)]
    title = f"{result.scoring} on {result.scored.sum()} of {len(result.domains)} held-out domains"
    if result.pooled:
        title = f"{result.scoring} of the held-out domains' predictions, pooled"
    elif result.scored.all():
        title = f"{result.scoring} on {len(result.domains)} held-out domains"
    for other in result.others:
        notes += [f"For {other.scoring}: {n}" for n in other.notes if n not in result.notes]
    verdict = result.verdict().splitlines()
    verdict[-1] = textwrap.fill(verdict[-1], 100, subsequent_indent="  ")
    remarks = [textwrap.fill(f"Note: {note}", 100, subsequent_indent="  ") for note in notes]
    return "\n".join([title, *table, *_other_scores(result), "", *verdict, *remarks])
