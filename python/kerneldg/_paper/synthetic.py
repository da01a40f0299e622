"""Table 3 and Figures 5 and 6: the synthetic data, generated or from the authors' files."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .._base import Array
from .._base.checks import check_number
from .._base.system import progress_bar
from .._base.writing import replacing
from .._estimators.preprocessing.domain_scaler import DomainScaler
from ..datasets import make_synthetic
from ..plot import _drawing
from .methods import (
    LabelledRows,
    choose,
    concatenate,
    fit,
    paper_methods,
    percent_correct,
    pick_methods,
)
from .published import PRIORS, TABLE_3

# Table 3: two source domains of the synthetic data, under nine pairs of class priors.


PLOTTED = ("SCA", "CIDG", "MDA")
_TARGET = 3


class Draw(NamedTuple):
    """The sources, and two independent samples of the target."""

    source: LabelledRows
    validation: LabelledRows
    test: LabelledRows


class Subplot(NamedTuple):
    """Source and test rows in two dimensions."""

    title: str
    source: LabelledRows
    test: LabelledRows


@dataclass(frozen=True, eq=False)
class SyntheticResult:
    """`accuracy` is percent correct by method, of shape (priors, draws).

    `panels` holds the first draw, by priors: its input, then each projection in `PLOTTED`.
    """

    scaled: bool
    accuracy: dict[str, Array]
    panels: dict[str, list[Subplot]]


def make_draw(priors: str, seed: Sequence[int], *, scaled: bool) -> Draw:
    """Draw the rows. If `scaled`, each domain and each target sample loses its own mean."""
    rng = np.random.default_rng(seed)
    first, second = (
        LabelledRows(*make_synthetic(priors.split(","), random_state=rng)) for _ in range(2)
    )
    source = first[first.domain != _TARGET]
    targets = [sample[sample.domain == _TARGET] for sample in (first, second)]
    if scaled:
        scaler = DomainScaler()
        X = scaler.fit_transform(source.X, source.y, groups=source.domain)
        source = LabelledRows(X, source.y, source.domain)
        targets = [LabelledRows(scaler.transform(t.X), t.y, t.domain) for t in targets]
    return Draw(source, *targets)


def run_synthetic(
    methods: Sequence[str] | None = None,
    *,
    scaled: bool,
    draws: int,
    seed: int = 0,
    quick: bool = False,
    progress: bool = False,
) -> SyntheticResult:
    """Train on the sources, choose on one labelled target sample, and test on the other.

    Parameters
    ----------
    methods : sequence of str, optional
        Rows of Table 3; all by default.
    scaled : bool
        Put `DomainScaler` in front of every method. The rows drawn do not depend on it.
    draws : int
        How often to draw the data for each pair of priors.
    seed : int
        Decides the rows.
    quick : bool
        Search thinned grids.
    progress : bool
        Show a progress bar.

    Returns
    -------
    SyntheticResult
    """
    check_number("draws", draws, 1, integer=True)
    check_number("seed", seed, 0, integer=True)
    names, known = pick_methods(methods, TABLE_3), paper_methods(n_components=2, quick=quick)
    accuracy = {name: np.empty((len(PRIORS), draws)) for name in names}
    panels = {}
    label = "with DomainScaler" if scaled else "paper's protocol"
    with progress_bar(len(PRIORS) * draws * len(names), label, progress) as advance:
        for (column, priors), draw in product(enumerate(PRIORS), range(draws)):
            source, validation, test = make_draw(priors, (seed, column, draw), scaled=scaled)
            seen = concatenate([source, validation])
            split = np.flatnonzero(seen.domain != _TARGET), np.flatnonzero(seen.domain == _TARGET)
            if draw == 0:
                panels[priors] = [Subplot(f"priors {priors}: input", source, test)]
            for name in names:
                model = fit(known[name], choose(known[name], seen, [split]), source)
                accuracy[name][column, draw] = score = percent_correct(model, test)
                if draw == 0 and name in PLOTTED:
                    shown = (
                        LabelledRows(model.transform(s.X), s.y, s.domain) for s in (source, test)
                    )
                    title = f"{name} {score:.1f}% (paper {TABLE_3[name][column]:.1f}%)"
                    panels[priors].append(Subplot(title, *shown))
                advance()
    return SyntheticResult(scaled, accuracy, panels)


# The synthetic files that come with the authors' program, split as its demo splits them.


SOURCES, VALIDATION, TEST = (1, 2), (3, 4), (5,)
N_DOMAINS = len(SOURCES + VALIDATION + TEST)


@dataclass(frozen=True, eq=False)
class AuthorsResult:
    """For each file: the largest of its domains' means, and percent correct by method."""

    files: list[str]
    largest_mean: list[float]
    accuracy: dict[str, Array]


def largest_mean(data: LabelledRows) -> float:
    """How far from zero any column's mean lies in any domain."""
    means = [data.X[data.domain == domain].mean(axis=0) for domain in np.unique(data.domain)]
    return float(np.abs(means).max())


def run_authors(
    files: Mapping[str, LabelledRows],
    methods: Sequence[str] | None = None,
    *,
    quick: bool = False,
    progress: bool = False,
) -> AuthorsResult:
    """Train on the sources, choose on the validation domains as one batch, and test on the last."""
    names, known = pick_methods(methods, TABLE_3), paper_methods(n_components=2, quick=quick)
    accuracy = {name: np.empty(len(files)) for name in names}
    with progress_bar(len(files) * len(names), "methods", progress) as advance:
        for column, data in enumerate(files.values()):
            seen, test = data[~np.isin(data.domain, TEST)], data[np.isin(data.domain, TEST)]
            train, held = (np.flatnonzero(np.isin(seen.domain, d)) for d in (SOURCES, VALIDATION))
            for name in names:
                model = fit(known[name], choose(known[name], seen, [(train, held)]), seen[train])
                accuracy[name][column] = percent_correct(model, test)
                advance()
    return AuthorsResult(list(files), [largest_mean(data) for data in files.values()], accuracy)


# The panels of Figures 5 and 6.


_FIGURES = {"figure5": PRIORS[:5], "figure6": PRIORS[5:]}
_SOURCE = {"marker": "o", "s": 12, "alpha": 0.35, "linewidths": 0}
_TARGET_STYLE = {"marker": "x", "s": 16, "linewidths": 0.9}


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
            for sample, style in ((panel.source, _SOURCE), (panel.test, _TARGET_STYLE)):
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
