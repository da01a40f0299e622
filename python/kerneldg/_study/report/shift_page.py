"""The page of `kerneldg check`."""

from collections.abc import Sequence

import numpy as np

from ..._base import Array
from ..._base.result_table import ResultTable
from ..._base.text import counted, shorten
from ..site_check import LEGEND, SiteCheck, percent
from .charts import name_width
from .html import aside, bullets, cell, document, escape, name, table, text

# Bars for the columns' shifts and for the rows' novelty, in inline SVG.


# In pixels, at half of the page's width.
_WIDTH, _HEIGHT, _FOOT, _PADDING = 440, 280, 40, 10
_BOTTOM, _RIGHT = _HEIGHT - _FOOT, _WIDTH - 2 * _PADDING
_MOST_BARS = 12
# Both axes end here, so that sites can be compared by eye, and 1 is never lost beside 1,000.
_LARGEST_SHIFT, _LARGEST_NOVELTY, _BINS_PER_UNIT = 5, 3, 10


def _bar(x: float, y: float, width: float, height: float, *, high: bool) -> str:
    return (
        f'<rect class="c{int(high)}" x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" '
        f'height="{height:.1f}"/>'
    )


def _chart(body: str, left: int, end: int, axis: str, caption: str) -> str:
    """A frame round the body, over an axis from 0 to `end` with a line at 1."""
    unit = (_RIGHT - left) / end
    ticks = "".join(
        f'<text class="axis" x="{left + i * unit:.1f}" y="{_BOTTOM + 16}">{i}{"+" * (i == end)}'
        "</text>"
        for i in range(end + 1)
    )
    return (
        f'<figure><svg viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img" aria-label="{caption}">{body}'
        f'<rect class="frame" x="{left}" y="1" width="{_RIGHT - left}" height="{_BOTTOM - 1}"/>'
        f'<path class="limit" d="M{left + unit:.1f} 1V{_BOTTOM}"/>{ticks}'
        f'<text class="axis" x="{(left + _RIGHT) // 2}" y="{_HEIGHT - 5}">{axis}</text></svg>'
        f"<figcaption><b>{caption}</b></figcaption></figure>"
    )


def shift_bars(table: ResultTable) -> str:
    names, sizes = table.index[:_MOST_BARS], np.nan_to_num(table.values[:_MOST_BARS, 0]).tolist()
    left = min(name_width(names) + 2 * _PADDING, _WIDTH * 2 // 3)
    step, unit, body = _BOTTOM / len(names), (_RIGHT - left) / _LARGEST_SHIFT, []
    for i, (each, size) in enumerate(zip(names, sizes, strict=True)):
        middle = (i + 0.5) * step
        body += [
            f'<text class="tick" x="{left - _PADDING}" y="{middle:.1f}">'
            f"<title>{escape(each)}</title>{escape(shorten(each))}</text>",
            _bar(left, middle - 7, min(size, _LARGEST_SHIFT) * unit, 14, high=size > 1),
        ]
    return _chart("".join(body), left, _LARGEST_SHIFT, "Shift", "The most shifted columns")


def novelty_histogram(novelty: Array) -> str:
    if not len(novelty):
        return ""
    n_bins = _LARGEST_NOVELTY * _BINS_PER_UNIT
    bins = np.clip(np.ceil(novelty * _BINS_PER_UNIT) - 1, 0, n_bins - 1).astype(int)
    counts, step = np.bincount(bins), (_RIGHT - _PADDING) / n_bins
    heights = np.maximum(counts / counts.max() * (_BOTTOM - _PADDING), 1)
    body = "".join(
        _bar(
            _PADDING + i * step,
            _BOTTOM - heights[i],
            step - 1,
            heights[i],
            high=i >= _BINS_PER_UNIT,
        )
        for i in np.flatnonzero(counts).tolist()
    )
    return _chart(body, _PADDING, _LARGEST_NOVELTY, "Novelty", "The rows, by their novelty")


# With these, a page stays below 2 MB.
_MOST_SITES, _MOST_COLUMNS = 50, 100
_NAMED_COLUMNS = 3


def _overview(checks: Sequence[SiteCheck], notes: Sequence[str]) -> str:
    alarms = sum(check.alarm is not None for check in checks)
    lead = "The answers for these rows may be wrong." if alarms else "No alarm."
    if alarms and len(checks) > 1:
        lead = f"The answers may be wrong at {alarms:,} of {len(checks):,} sites."
    rows = []
    for check in checks:
        named = ", ".join(map(name, check.shifted[:_NAMED_COLUMNS])) or "none"
        if (more := len(check.shifted) - _NAMED_COLUMNS) > 0:
            named += f" and {more:,} more"
        cells = [
            cell(f"{check.n_rows:,}"),
            cell("&ndash;" if check.novel is None else escape(percent(check.novel))),
            cell("yes", "nil top") if check.alarm else cell("no"),
            cell(f"{len(check.notes):,}"),
            cell(named),
        ]
        rows.append((name(check.name), cells))
    headings = ["Site", "Rows", "Novel", "Alarm", "Notes", "Columns with a shift above 1"]
    caption = (
        "A novel row is further out than 99% of the rows of held-out training sites. No labels "
        "were used, so a site may look ordinary and still be predicted badly."
    )
    if len(checks) > _MOST_SITES:
        caption += f" Only the first {_MOST_SITES} sites are shown in detail."
    return f'<p class="lead">{lead}</p>{table(headings, rows)}{aside(caption)}{bullets(notes)}'


def _site(check: SiteCheck) -> str:
    rows, n_shifted = [], len(check.shifted)
    for i, (column, size, *others) in enumerate(check.cells()[:_MOST_COLUMNS]):
        first = cell(escape(size), "nil" if i < n_shifted else "")
        rows.append((name(column), [first, *(cell(escape(each)) for each in others)]))
    caption = escape(LEGEND)
    if (more := len(check.table.index) - _MOST_COLUMNS) > 0:
        caption += f" Not shown: {counted(more, 'column')} that shifted less."
    return (
        f"<p>{escape(check.summary)} {escape(check.verdict)}</p>{bullets(check.notes)}"
        f'<div class="pair">{shift_bars(check.table)}{novelty_histogram(check.novelty)}</div>'
        + table(["column", *check.table.columns], rows)
        + aside(caption)
    )


def render_shift(
    checks: Sequence[SiteCheck], *, title: str, model: str, notes: Sequence[str] = ()
) -> str:
    """A self-contained HTML page, with the most worrying sites first."""
    checks = sorted(checks, key=lambda check: (check.alarm is None, -(check.novel or 0)))
    sections = [
        (f"site{i}", text(check.name), _site(check)) for i, check in enumerate(checks[:_MOST_SITES])
    ]
    about = f"How these rows differ from those that <b>{text(model)}</b> was trained on."
    return document(title, about, [("verdict", "Verdict", _overview(checks, notes)), *sections])
