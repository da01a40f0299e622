"""Rows as coloured dots, in inline SVG."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from .._base import Array
from .._base.text import shorten
from .chart import keys, name_width
from .markup import escape, name
from .study import largest
from .style import COLOURS

# In pixels, at the page's full width.
_WIDTH, _PANEL, _AXIS_LABEL, _PADDING = 900, 440, 22, 8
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
    left, bottom = _AXIS_LABEL, _PANEL - _AXIS_LABEL
    across = _spread(Z[:, 0], left + _PADDING, _PANEL - _PADDING)
    up = _spread(Z[:, 1], bottom - _PADDING, _PADDING)
    body = (
        f'<rect class="frame" x="{left}" y="1" width="{bottom - 1}" height="{bottom - 1}"/>'
        f'<text class="axis" transform="translate(14 {bottom // 2}) rotate(-90)">Component 2</text>'
        + _dots(across, up, colouring.colours)
    )
    return _figure(body, left, _PANEL, _PANEL, colouring)


def strips(z: Array, members: Sequence[tuple[object, Array]], colouring: Colouring) -> str:
    """One component, in a strip for each pair of a name and its row numbers."""
    height = int(np.clip(320 // len(members), 20, 64))
    left = name_width(each for each, _ in members) + 3 * _PADDING
    across = _spread(z, left + _PADDING, _WIDTH - _PADDING)
    jitter, body = np.random.default_rng(0).uniform(0.2, 0.8, len(z)), []
    for i, (each, rows) in enumerate(members):
        body += [
            f'<rect class="frame" x="{left}" y="{i * height + 1}" width="{_WIDTH - left - 1}" '
            f'height="{height}"/><text class="tick" x="{left - _PADDING}" y="{(i + 0.5) * height}">'
            f"<title>{escape(each)}</title>{escape(shorten(each))}</text>",
            _dots(across[rows], (i + jitter[rows]) * height + 1, colouring.colours[rows]),
        ]
    return _figure("".join(body), left, _WIDTH, len(members) * height + _AXIS_LABEL, colouring)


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


def _figure(body: str, left: int, width: int, height: int, colouring: Colouring) -> str:
    return (
        f'<figure><svg viewBox="0 0 {width} {height}" role="img" aria-label="Projected rows">{body}'
        f'<text class="axis" x="{(left + width) // 2}" y="{height - 5}">Component 1</text></svg>'
        f"{colouring.legend}</figure>"
    )
