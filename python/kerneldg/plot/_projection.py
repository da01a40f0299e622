"""The scatter plot of projected rows."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from .._base.checks import as_rows, check_number
from .._base.rows import dense
from .._study.distances import read_classes, read_codes
from . import _drawing

_MOST_LISTED = 30  # classes in the legend


class ProjectionDisplay:
    """Projected rows, coloured by class and marked by domain. See `from_estimator`.

    A single component is drawn as one strip for each domain. More than 12 domains share a marker.

    Parameters
    ----------
    features : array-like of shape (n, n_components)
        The projected rows.
    y : array-like of shape (n,)
        Class labels.
    groups : array-like of shape (n,)
        Domain ids.
    components : sequence of one or two ints, optional
        The columns to draw, from 0. By default the first two.
    max_rows : int, optional
        Draw a random sample of at most this many rows. By default, all.

    Attributes
    ----------
    ax_ : matplotlib Axes
    figure_ : matplotlib Figure
    scatters_ : list of matplotlib PathCollection
        One for each marker, in the order of the sorted domains.
    legend_ : matplotlib Legend
    """

    def __init__(
        self,
        features: Any,
        y: Any,
        groups: Any,
        *,
        components: Sequence[int] | None = None,
        max_rows: int | None = None,
    ) -> None:
        self.features = dense(as_rows(features, "features"))
        n, q = self.features.shape
        self.classes, self._labels = read_classes(y, n)
        self.domains, self._domain_of_row = read_codes(groups, "groups", n)
        components = range(min(q, 2)) if components is None else components
        if np.ndim(components) != 1 or len(components) not in (1, 2):
            raise ValueError(f"components must list one or two columns; got {components!r}.")
        for component in components:
            check_number("Each of components", component, 0, q - 1, integer=True)
        self.components = list(components)
        check_number("max_rows", max_rows, 1, integer=True, also=[None])
        if max_rows is not None and n > max_rows:
            rows = np.sort(np.random.default_rng(0).choice(n, max_rows, replace=False))
            self.features, self._labels = self.features[rows], self._labels[rows]
            self._domain_of_row = self._domain_of_row[rows]

    @classmethod
    def from_estimator(
        cls,
        model: Any,
        X: Any,
        y: Any,
        groups: Any,
        *,
        components: Sequence[int] | None = None,
        max_rows: int | None = 5000,
        ax: Any = None,
    ) -> Self:
        """Project rows with a fitted model, and draw them.

        Parameters
        ----------
        model : fitted transformer
            A projection model, a search over one, or a pipeline.
        X : array-like or sparse matrix of shape (n, d)
            Rows from any domains, seen or not. They go to `transform` in one call.
        y : array-like of shape (n,)
            Class labels.
        groups : array-like of shape (n,)
            Domain ids.
        components : sequence of one or two ints, optional
            The components to draw, from 0. By default the first two.
        max_rows : int or None
            Draw a fixed random sample of this size if there are more rows.
        ax : matplotlib Axes, optional
            Where to draw. By default, a new figure.

        Returns
        -------
        ProjectionDisplay
        """
        _drawing.matplotlib()  # fail before the work, not after it
        check_number("max_rows", max_rows, 1, integer=True, also=[None])
        model = getattr(model, "best_estimator_", model)
        if not hasattr(model, "transform"):
            raise TypeError(f"model must be a fitted transformer; got {type(model).__name__}.")
        features = model.transform(X)  # of every row, as the model may need the batch
        return cls(features, y, groups, components=components, max_rows=max_rows).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw on `ax`, or on a new figure, and return the display."""
        ax = _drawing.axes(ax)
        n, domain = len(self.features), self._domain_of_row
        rng = np.random.default_rng(0)
        across = self.features[:, self.components[0]]
        ax.set_xlabel(f"Component {self.components[0] + 1}")
        if strips := len(self.components) == 1:
            up = domain + rng.uniform(-0.3, 0.3, n)
            _drawing.set_ticks(ax.yaxis, self.domains)
            ax.set(ylabel="Domain", ylim=(len(self.domains) - 0.5, -0.5))
        else:
            up = self.features[:, self.components[1]]
            ax.set_ylabel(f"Component {self.components[1] + 1}")

        colors = _drawing.colors(len(self.classes))
        marked = len(self.domains) <= len(_drawing.MARKERS)
        markers = _drawing.MARKERS[: len(self.domains) if marked else 1]
        order = rng.permutation(n)  # or the last class would cover the others
        style = {"s": np.clip(30000 / n, 12, 36), "alpha": 0.75, "linewidths": 0}
        self.scatters_ = []
        for code, marker in enumerate(markers):
            rows = order[domain[order] == code] if marked else order
            fill = colors[self._labels[rows]]
            self.scatters_.append(
                ax.scatter(across[rows], up[rows], color=fill, marker=marker, **style)
            )

        entries: list[tuple[Any, Any]] = [(None, "Class")]
        for color, name in zip(colors[:_MOST_LISTED], self.classes, strict=False):
            entries.append((_drawing.swatch(marker="s", color=color), name))
        if len(self.classes) > _MOST_LISTED:
            entries.append((_drawing.swatch(), f"and {len(self.classes) - _MOST_LISTED:,} more"))
        if not strips:
            entries.append((None, "Domain"))
            names = self.domains if marked else [f"all {len(self.domains):,}"]
            for marker, name in zip(markers, names, strict=True):
                entries.append((_drawing.swatch(marker=marker, color="0.35"), name))
        self.legend_ = _drawing.legend(ax, entries)
        self.ax_, self.figure_ = ax, ax.figure
        return self
