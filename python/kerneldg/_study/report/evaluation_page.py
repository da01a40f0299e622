"""The page of `kerneldg evaluate`."""

import numpy as np

from ..._base.text import counted
from ..evaluation import HOLDS, LEGEND, UPDATE, Evaluation, SiteEvaluation
from .charts import Panel, keys, marks
from .html import aside, bullets, cell, document, escape, name, table, text
from .predictions import reliability

_MOST_SITES, _MOST_CLASSES, _MOST_DOTS = 50, 100, 600
_UNIT = Panel.around([0, 1], [0, 1])
_VERDICTS = {HOLDS: "holds", UPDATE: "should be updated"}


def _plots(site: SiteEvaluation) -> str:
    rows, diagonal = site.rows, _UNIT.line([0, 1], [0, 1], "limit")
    if not site.classes:
        some = np.random.default_rng(0).permutation(site.n_rows)[:_MOST_DOTS]
        x, y = rows.predicted[some], rows.truth[some]
        panel = Panel.around(np.r_[x, y], np.r_[x, y])
        ends = [panel.x.low, panel.x.high]
        body = panel.line(ends, ends, "limit") + marks(panel.x(x), panel.y(y), 0, 2.6)
        return panel.figure(body, "Calibration", "Predicted", "True")
    if (P := rows.probabilities) is None:
        return ""
    if P.shape[1] == 2:
        event, stated, which = rows.truth == 1, P[:, 1], name(list(site.classes)[1])
        axes = "Probability of the class", "Share in the class"
    else:
        event, stated, which = rows.truth == rows.predicted, P.max(axis=1), "the likeliest class"
        axes = "Probability of the likeliest class", "Share correct"
    x, y, _ = reliability(event, stated, np.ones(site.n_rows))
    body = diagonal + marks(_UNIT.x(x), _UNIT.y(y), 0)
    if len(x) > 1:
        body += _UNIT.line(x, y, "curve k0")
    body += marks(_UNIT.x([stated.mean()]), _UNIT.y([event.mean()]), 1, 6)
    legend = keys([(0, f"{which}, in bins of 10 rows or more"), (1, "all rows")])
    return _UNIT.figure(body, "Calibration", *axes, legend)


def _table(grid: list[list[str]]) -> str:
    rows = ((name(first), [cell(escape(each)) for each in rest]) for first, *rest in grid[1:])
    return table(map(escape, grid[0]), rows)


def _site(site: SiteEvaluation, *, alone: bool) -> str:
    scores, *classes = map(_table, site.grids(_MOST_CLASSES))
    body = "" if alone else f"<p>{escape(site.sentence)}</p>"
    if plot := _plots(site):
        scores = f'<div class="beside"><div style="width:370px">{plot}</div>{scores}</div>'
    body += f'{bullets(site.notes)}<div style="margin-bottom:1rem">{scores}</div>'
    if len(site.classes) > _MOST_CLASSES:
        classes.append(aside(f"Listed are the {_MOST_CLASSES} largest classes."))
    return body + "".join(classes)


def _overview(result: Evaluation) -> str:
    first, *others = result.sites
    if not others:
        return f'<p class="lead">{escape(first.sentence)}</p>{bullets(result.notes)}'
    score, rows = next(iter(first.scores)), []
    for site in result.sites:
        verdict = cell(_VERDICTS.get(site.verdict, site.verdict), "nil" * (site.verdict == UPDATE))
        cells = [cell(f"{site.n_rows:,}"), cell(site.scores[score].cells(score)[0]), verdict]
        rows.append((name(site.name), cells))
    count = sum(site.verdict == UPDATE for site in others)
    lead = f"The labels call for an update at {count:,} of {len(others):,} sites."
    notes = list(result.notes)
    if len(result.sites) > _MOST_SITES:
        notes.append(f"Only the first {_MOST_SITES} are shown in detail.")
    overview = table(["site", "rows", score, "verdict"], rows)
    return f'<p class="lead">{lead}</p>{overview}{bullets(notes)}'


def render_evaluation(result: Evaluation, *, title: str, model: str) -> str:
    """A self-contained HTML page."""
    alone = len(result.sites) == 1
    sections = [
        (f"site{i}", f"{text(site.name)}: {counted(site.n_rows, 'row')}", _site(site, alone=alone))
        for i, site in enumerate(result.sites[:_MOST_SITES])
    ]
    reading = aside(
        f"{escape(LEGEND)} A calibrated model lies on the diagonal, and has a slope of 1; below 1 "
        "it is too sure. A class's expected share is the mean of its probabilities. Bias is the "
        "mean of predicted minus true."
    )
    about = f"External validation of <b>{text(model)}</b> on these labelled rows."
    parts = [("verdict", "Verdict", _overview(result)), *sections]
    return document(title, about, [*parts, ("reading", "How to read this", reading)])
