"""Bars for the columns' shifts and for the rows' novelty, in inline SVG."""

import numpy as np

from .._base import Array
from .._base.result_table import ResultTable
from .._base.text import shorten
from .chart import name_width
from .markup import escape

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
