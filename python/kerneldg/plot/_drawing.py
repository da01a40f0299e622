"""What the displays share: axes, labels, colours, legends and heat maps."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._base import Array
from .._base.system import require
from .._base.text import shorten

# For any text from the user: a name such as "$5 to $10" is not a formula.
LITERAL = {"parse_math": False, "usetex": False}
MARKERS = "o^sDvPX*<>ph"

_MOST_TICKS = 25
_LEGEND_ROWS = 22
_MOST_ANNOTATED = 10  # cells along a side; beyond it the numbers overlap


def matplotlib(module: str = "") -> Any:
    """Import matplotlib, or one of its modules."""
    return require(f"matplotlib.{module}" if module else "matplotlib", "plot")


def axes(ax: Any) -> Any:
    """The given axes, or those of a new pyplot figure."""
    if ax is None:
        return matplotlib("pyplot").subplots(figsize=(7.5, 5), layout="constrained")[1]
    if not isinstance(ax, matplotlib("axes").Axes):
        raise TypeError(f"ax must be one matplotlib Axes, or None; got {type(ax).__name__}.")
    return ax


def set_ticks(axis: Any, names: Sequence[Any]) -> None:
    """Name the positions 0, 1, ... of an axis, skipping some if there are many."""
    positions = range(0, len(names), math.ceil(len(names) / _MOST_TICKS))
    labels = [shorten(names[i]) for i in positions]
    crowded = axis.axis_name == "x" and len(labels) * (max(map(len, labels)) + 1) > 50
    slant = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
    axis.set_ticks(positions, labels, **LITERAL, **slant)


def colors(count: int) -> Array:
    """`count` different colours, as RGBA rows."""
    maps = matplotlib().colormaps
    if count <= 20:  # the ten strong colours first, then their pale partners
        return np.asarray(maps["tab20"](np.r_[0:20:2, 1:20:2][:count]))
    return np.asarray(maps["turbo"].resampled(count)(np.arange(count)))


def swatch(**style: Any) -> Any:
    """A marker for a legend; blank without a style."""
    return matplotlib("lines").Line2D([], [], linestyle="none", **style)


def legend(ax: Any, entries: Sequence[tuple[Any, str]]) -> Any:
    """List (handle, label) pairs beside the axes. A pair without a handle is a heading."""
    # The labels go in afterwards, or matplotlib would drop those that start with an underscore.
    box = ax.legend(
        [swatch() if handle is None else handle for handle, _ in entries],
        ["-"] * len(entries),
        loc="upper left",
        bbox_to_anchor=(1.01, 1),
        borderaxespad=0,
        frameon=False,
        fontsize="small",
        ncols=math.ceil(len(entries) / _LEGEND_ROWS),
        columnspacing=0.5,
        handletextpad=0.3,
    )
    for text, (handle, label) in zip(box.get_texts(), entries, strict=True):
        text.set(text=shorten(label), fontweight="bold" if handle is None else "normal", **LITERAL)
    return box


def as_grid(values: Any, name: str, rows: Sequence[Any], columns: Sequence[Any]) -> Array:
    """Return a float table, refusing one that does not match its labels."""
    grid, shape = np.asarray(values, dtype=np.float64), (len(rows), len(columns))
    if grid.shape != shape or not grid.size:
        raise ValueError(
            f"{name} must be non-empty and match its labels, {shape}; got shape {grid.shape}."
        )
    return grid


def heat_map(
    ax: Any, values: Array, rows: Sequence[Any], columns: Sequence[Any], label: str, **style: Any
) -> Any:
    """Draw a table with a colour bar, and its numbers if they fit. Missing cells are grey."""
    image = ax.imshow(np.ma.masked_invalid(values), interpolation="nearest", **style)
    ax.set_facecolor("0.9")
    ax.grid(False)
    ax.figure.colorbar(image, ax=ax).set_label(label, **LITERAL)
    set_ticks(ax.xaxis, columns)
    set_ticks(ax.yaxis, rows)
    if max(values.shape) <= _MOST_ANNOTATED:
        finite = np.isfinite(values)
        number = ".3f" if 0.01 <= np.abs(values[finite]).max(initial=0) < 10 else ".3g"
        for i, j in np.argwhere(finite):
            lightness = np.dot(image.to_rgba(values[i, j])[:3], (0.3, 0.59, 0.11))
            color = "black" if lightness > 0.5 else "white"
            text = format(values[i, j], number)
            ax.text(j, i, text, ha="center", va="center", color=color, fontsize=8)
    return image
