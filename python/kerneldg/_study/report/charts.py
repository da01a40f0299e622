"""Axes, lines, labelled rows and dots, in inline SVG."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self
from unicodedata import east_asian_width

import numpy as np

from ..._base import Array
from ..._base.text import shorten
from .data import largest
from .html import COLOURS, amount, escape, name

# Axes, lines and labelled rows, in inline SVG.


# In pixels, at the page's full width.
WIDTH, _PADDING = 900, 10
_PANEL, _LEFT, _TOP, _FOOT = 440, 76, 12, 44
_MOST_STEPS = 6


@dataclass(frozen=True)
class Axis:
    """Maps the values from `low` to `high` onto the pixels from `start` to `stop`."""

    low: float
    high: float
    start: float
    stop: float

    @classmethod
    def around(cls, values: Any, start: float, stop: float) -> Self:
        """A scale that holds the finite values, with a margin."""
        values = np.asarray(values, float)
        low, high = (float(end(values[np.isfinite(values)])) for end in (np.min, np.max))
        margin = max(0.04 * (high - low), 1e-9 * abs(high)) if high > low else abs(high) / 20 or 1
        return cls(low - margin, high + margin, start, stop)

    def __call__(self, values: Any) -> Any:
        shares = np.clip((np.asarray(values, float) - self.low) / (self.high - self.low), 0, 1)
        return self.start + shares * (self.stop - self.start)

    def ticks(self) -> list[float]:
        least = (self.high - self.low) / _MOST_STEPS
        unit = 10.0 ** math.floor(math.log10(least))
        step = next(unit * m for m in (1, 2, 5, 10) if unit * m >= least)
        ends = math.ceil(self.low / step - 1e-9), math.floor(self.high / step + 1e-9)
        return [i * step for i in range(ends[0], ends[1] + 1)]


def label(x: float, y: float, markup: str, kind: str) -> str:
    return f'<text class="{kind}" x="{x:.0f}" y="{y:.0f}">{markup}</text>'


def name_width(names: Iterable[object]) -> int:
    """The pixels that the widest of these names may take, once it is cut."""

    def width(letter: str) -> int:
        return 13 if letter in "MW" or east_asian_width(letter) in "WF" else 8 + letter.isupper()

    return max((sum(map(width, shorten(each))) for each in names), default=0)


def line(x: Any, y: Any, kind: str) -> str:
    """A path through points. Those that fall on one pixel count once, which bounds its size."""
    points = np.rint(np.c_[x, y]).astype(int)
    points = points[np.r_[True, np.diff(points, axis=0).any(axis=1)]]
    return f'<path class="{kind}" d="M{" ".join(map(str, points.ravel().tolist()))}"/>'


def marks(x: Array, y: Array, colour: int, radius: float = 3.5) -> str:
    return "".join(
        f'<circle class="c{colour}" cx="{a:.0f}" cy="{b:.0f}" r="{radius:g}"/>'
        for a, b in zip(x, y, strict=True)
    )


def keys(entries: Iterable[tuple[int, str]]) -> str:
    """A legend, from pairs of a colour and markup."""
    return "".join(f'<span><i class="c{colour}"></i>{markup}</span>' for colour, markup in entries)


def _figure(width: int, height: float, body: str, title: str, caption: str) -> str:
    return (
        f'<figure><svg viewBox="0 0 {width} {height:.0f}" role="img" aria-label="{title}">{body}'
        f"</svg>{caption}</figure>"
    )


def _across(x: Axis, top: float, bottom: float, title: str, spell: Callable[[float], str]) -> str:
    ticks = (
        line([x(tick)] * 2, [top, bottom], "rule")
        + label(x(tick), bottom + 16, spell(tick), "axis")
        for tick in x.ticks()
    )
    return "".join(ticks) + label((x.start + x.stop) / 2, bottom + _FOOT - 7, title, "axis")


def tick_text(value: float) -> str:
    return f"{value:,.10g}" if 1e-4 <= abs(value) < 1e7 else amount(value)


@dataclass(frozen=True)
class Panel:
    """A square plot of half the page's width."""

    x: Axis
    y: Axis

    @classmethod
    def around(cls, x: Any, y: Any) -> Self:
        right = _PANEL - 2 * _PADDING
        return cls(Axis.around(x, _LEFT, right), Axis.around(y, _TOP + right - _LEFT, _TOP))

    def line(self, x: Any, y: Any, kind: str) -> str:
        return line(self.x(x), self.y(y), kind)

    def figure(self, body: str, title: str, across: str, up: str, legend: str = "") -> str:
        """All arguments are markup, and the title has no tags."""
        x, y = self.x, self.y
        ticks = "".join(
            line([x.start, x.stop], [y(tick)] * 2, "rule")
            + label(x.start - 6, y(tick), tick_text(tick), "tick")
            for tick in y.ticks()
        )
        axes = (
            f"{_across(x, y.stop, y.start, across, tick_text)}{ticks}"
            f'<rect class="frame" x="{x.start}" y="{y.stop}" width="{x.stop - x.start}" '
            f'height="{y.start - y.stop}"/><text class="axis" transform="translate(16 '
            f'{(y.start + y.stop) / 2:.0f}) rotate(-90)">{up}</text>'
        )
        caption = f"<figcaption><b>{title}</b>{legend}</figcaption>"
        return _figure(_PANEL, y.start + _FOOT, axes + body, title, caption)


@dataclass(frozen=True)
class Estimate:
    """A value, and an interval that is drawn if it is finite. `kind` is a CSS class."""

    name: object
    value: float
    low: float
    high: float
    figures: str  # markup, to the right
    kind: str = "site"
    height: int = 22


_LEGIBLE = 14  # a lower row has its name as a tooltip alone


def interval_rows(
    groups: Sequence[Sequence[Estimate]],
    mark: float,
    title: str,
    across: str,
    spell: Callable[[float], str],
) -> str:
    """Groups of rows over one axis, with a dashed line at `mark`."""
    rows = [row for group in groups for row in group]
    named = [row for row in rows if row.height >= _LEGIBLE]
    left = name_width(row.name for row in named) + 3 * _PADDING
    right = WIDTH - 7 * max((len(row.figures) for row in named), default=0) - 3 * _PADDING
    x = Axis.around([mark, *(v for r in rows for v in (r.value, r.low, r.high))], left, right)
    top, body = 1.0, []
    for group in filter(None, groups):
        start, top = top, top + 4
        for row in group:
            y, top = top + row.height / 2, top + row.height
            parts = [f"<title>{escape(row.name)}: {row.figures}</title>"]
            if np.isfinite([row.low, row.high]).all():
                parts.append(line(x([row.low, row.high]), [y, y], "span"))
            if np.isfinite(row.value):
                parts.append(marks(x([row.value]), np.array([y]), 0, min(4.5, row.height / 2)))
            if row.height >= _LEGIBLE:
                parts.append(label(left - _PADDING, y, escape(shorten(row.name)), "tick"))
                parts.append(label(right + _PADDING, y, row.figures, "figures"))
            kind = row.kind if row.height >= _LEGIBLE else "thin"
            body.append(f'<g class="{kind}">{"".join(parts)}</g>')
        top += 4
        body.append(
            f'<rect class="frame" x="{left}" y="{start:.0f}" width="{right - left}" '
            f'height="{top - start:.0f}"/>'
        )
    axes = _across(x, 1, top, across, spell) + line([x(mark)] * 2, [1, top], "limit")
    return f'<div class="wide">{_figure(WIDTH, top + _FOOT, axes + "".join(body), title, "")}</div>'


# Rows as coloured dots, in inline SVG.


# In pixels, at the page's full width.
_WIDTH, _DOTS_PANEL, _AXIS_LABEL, _DOTS_PADDING = 900, 440, 22, 8
_OTHER = len(COLOURS) - 1


@dataclass(frozen=True, eq=False)
class Colouring:
    """Each row's place in `COLOURS`, and the legend. Only the largest groups get their own."""

    colours: Array
    legend: str

    @classmethod
    def of(cls, heading: str, names: Sequence[object], sizes: Array, codes: Array) -> Self:
        chosen = largest(sizes, _OTHER)
        colours = np.full(len(names), _OTHER)
        colours[chosen] = np.arange(len(chosen))
        entries = [(colours[i], name(names[i])) for i in chosen]
        if len(chosen) < len(names):
            entries.append((_OTHER, f"{len(names) - len(chosen):,} more"))
        return cls(
            colours[codes], f"<figcaption><b>{name(heading)}</b>{keys(entries)}</figcaption>"
        )


def scatter(Z: Array, colouring: Colouring) -> str:
    """The first two columns of Z against each other."""
    left, bottom = _AXIS_LABEL, _DOTS_PANEL - _AXIS_LABEL
    across = _spread(Z[:, 0], left + _DOTS_PADDING, _DOTS_PANEL - _DOTS_PADDING)
    up = _spread(Z[:, 1], bottom - _DOTS_PADDING, _DOTS_PADDING)
    body = (
        f'<rect class="frame" x="{left}" y="1" width="{bottom - 1}" height="{bottom - 1}"/>'
        f'<text class="axis" transform="translate(14 {bottom // 2}) rotate(-90)">Component 2</text>'
        + _dots(across, up, colouring.colours)
    )
    return _dots_figure(body, left, _DOTS_PANEL, _DOTS_PANEL, colouring)


def strips(z: Array, members: Sequence[tuple[object, Array]], colouring: Colouring) -> str:
    """One component, in a strip for each pair of a name and its row numbers."""
    height = int(np.clip(320 // len(members), 20, 64))
    left = name_width(each for each, _ in members) + 3 * _DOTS_PADDING
    across = _spread(z, left + _DOTS_PADDING, _WIDTH - _DOTS_PADDING)
    jitter, body = np.random.default_rng(0).uniform(0.2, 0.8, len(z)), []
    for i, (each, rows) in enumerate(members):
        body += [
            f'<rect class="frame" x="{left}" y="{i * height + 1}" width="{_WIDTH - left - 1}" '
            f'height="{height}"/>'
            f'<text class="tick" x="{left - _DOTS_PADDING}" y="{(i + 0.5) * height}">'
            f"<title>{escape(each)}</title>{escape(shorten(each))}</text>",
            _dots(across[rows], (i + jitter[rows]) * height + 1, colouring.colours[rows]),
        ]
    return _dots_figure("".join(body), left, _WIDTH, len(members) * height + _AXIS_LABEL, colouring)


def _spread(values: Array, start: float, stop: float) -> Array:
    if not (extent := np.ptp(values)):
        return np.full(len(values), (start + stop) / 2)
    return np.asarray(start + (values - values.min()) / extent * (stop - start))


def _dots(across: Array, up: Array, colours: Array) -> str:
    # Grey goes underneath, where it cannot hide the groups that the legend names.
    return "".join(
        f'<circle class="c{colours[i]}" cx="{across[i]:.0f}" cy="{up[i]:.0f}" r="2.6"/>'
        for i in np.argsort(colours != _OTHER, kind="stable")
    )


def _dots_figure(body: str, left: int, width: int, height: int, colouring: Colouring) -> str:
    return (
        f'<figure><svg viewBox="0 0 {width} {height}" role="img" aria-label="Projected rows">{body}'
        f'<text class="axis" x="{(left + width) // 2}" y="{height - 5}">Component 1</text></svg>'
        f"{colouring.legend}</figure>"
    )
