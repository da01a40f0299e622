"""The panels of Figures 5 and 6."""

from pathlib import Path
from typing import Any

import numpy as np

from .._base.writing import replacing
from ..plot import _drawing
from .published import PRIORS
from .synthetic import Subplot, SyntheticResult

_FIGURES = {"figure5": PRIORS[:5], "figure6": PRIORS[5:]}
_SOURCE = {"marker": "o", "s": 12, "alpha": 0.35, "linewidths": 0}
_TARGET = {"marker": "x", "s": 16, "linewidths": 0.9}


def draw_panels(rows: list[list[Subplot]], title: str) -> Any:
    """A figure with a grid of panels: a colour for each class, and crosses for the target."""
    size = max(3.1 * len(rows[0]), 8), 2.4 * len(rows) + 0.8
    figure = _drawing.matplotlib("figure").Figure(figsize=size, layout="constrained")
    classes = np.unique(rows[0][0].source.y)
    colors = _drawing.colors(len(classes))
    for axes, row in zip(
        figure.subplots(len(rows), len(rows[0]), squeeze=False), rows, strict=True
    ):
        for ax, panel in zip(axes, row, strict=True):
            for sample, style in ((panel.source, _SOURCE), (panel.test, _TARGET)):
                ax.scatter(*sample.X.T, color=colors[np.searchsorted(classes, sample.y)], **style)
            ax.set_title(panel.title, fontsize="medium")
            ax.tick_params(labelsize="x-small")
            ax.locator_params(nbins=4)
    handles = [_drawing.swatch(marker="s", color=color) for color in colors]
    handles += [_drawing.swatch(marker=marker, color="0.35") for marker in "ox"]
    labels = [*(f"class {label}" for label in classes), "sources", "target (test sample)"]
    figure.legend(handles, labels, loc="outside lower center", ncols=len(labels), frameon=False)
    figure.suptitle(title)
    return figure


def figure_paths(folder: Path, *, scaled: bool) -> list[Path]:
    """Where `save_figures` writes."""
    return [folder / f"{name}{'-scaled' if scaled else ''}.png" for name in _FIGURES]


def save_figures(result: SyntheticResult, folder: Path) -> list[Path]:
    """Write both figures into an existing folder, and return their paths."""
    title = "With DomainScaler" if result.scaled else "The paper's protocol"
    paths = figure_paths(folder, scaled=result.scaled)
    for path, priors in zip(paths, _FIGURES.values(), strict=True):
        figure = draw_panels([result.panels[pair] for pair in priors], f"{title}, first draw")
        with replacing(path) as temporary:
            figure.savefig(temporary, dpi=110)
    return paths
