"""The heat map of a search's scores over two parameters."""

from collections.abc import Iterable, Sequence
from numbers import Real
from typing import Any, Self

import numpy as np

from . import _drawing


def _levels(values: Iterable[Any]) -> list[Any]:
    """The distinct values: numbers in order, then the likes of "auto" and None."""
    distinct: list[Any] = []
    for value in values:
        if value not in distinct:
            distinct.append(value)
    numbers = sorted((value for value in distinct if isinstance(value, Real)), key=float)
    return numbers + [value for value in distinct if not isinstance(value, Real)]


def _names(values: Sequence[Any]) -> list[str]:
    """Labels with few digits, yet enough to tell the values apart."""
    for digits in range(4, 18):
        names = [f"{v:.{digits}g}" if isinstance(v, float) else str(v) for v in values]
        if len(set(names)) == len(names):
            break
    return names


class SearchSurfaceDisplay:
    """A search's scores over two of its parameters. See `from_search`.

    Parameters
    ----------
    scores : array-like of shape (len(y_values), len(x_values))
        NaN where a pair was not tried, or failed.
    x_values, y_values : sequence
        The parameters' values.
    x, y : str
        The parameters' names.
    chosen : tuple, optional
        The (x value, y value) to outline.
    label : str
        For the colour bar.

    Attributes
    ----------
    ax_ : matplotlib Axes
    figure_ : matplotlib Figure
    im_ : matplotlib AxesImage
    """

    def __init__(
        self,
        scores: Any,
        x_values: Sequence[Any],
        y_values: Sequence[Any],
        *,
        x: str = "alpha",
        y: str = "gamma",
        chosen: tuple[Any, Any] | None = None,
        label: str = "Score",
    ) -> None:
        self.x_values, self.y_values = list(x_values), list(y_values)
        self.scores = _drawing.as_grid(scores, "scores", self.y_values, self.x_values)
        if chosen is not None and not (chosen[0] in self.x_values and chosen[1] in self.y_values):
            raise ValueError(f"chosen must be among x_values and y_values; got {chosen!r}.")
        self.x, self.y, self.chosen, self.label = x, y, chosen, label

    @classmethod
    def from_search(
        cls,
        search: Any,
        x: str = "alpha",
        y: str = "gamma",
        *,
        score: str | None = None,
        ax: Any = None,
    ) -> Self:
        """Draw, for each pair of values, the best score over the other parameters.

        The search's choice is outlined. A rule for near-ties can put it off the highest cell.

        Parameters
        ----------
        search : fitted MDACV, GridSearchCV or the like
            Anything with their `cv_results_`.
        x, y : str
            Two of the searched parameters.
        score : str, optional
            The column of `cv_results_` to draw; higher must be better. By default
            "mean_test_score", or "worst_test_score" for a search with ``aggregate="worst"``.
        ax : matplotlib Axes, optional
            Where to draw. By default, a new figure.

        Returns
        -------
        SearchSurfaceDisplay
        """
        if not hasattr(search, "cv_results_"):
            raise ValueError(
                f"search must be a fitted search, but this {type(search).__name__} has no "
                "cv_results_."
            )
        results = search.cv_results_
        searched = sorted({name for params in results["params"] for name in params})
        tried = [i for i, params in enumerate(results["params"]) if x in params and y in params]
        if x == y or not tried:
            raise ValueError(
                f"x and y must be two parameters that were searched together, from {searched}; "
                f"got {x!r} and {y!r}."
            )
        if score is None:
            score = f"{getattr(search, 'aggregate', 'mean')}_test_score"
        if score not in results:
            columns = [name for name in results if "_test_" in name and "split" not in name]
            raise ValueError(f"cv_results_ has no {score!r}. Pass score= one of {columns}.")

        pairs = [(results["params"][i][x], results["params"][i][y]) for i in tried]
        x_values, y_values = (_levels(values) for values in zip(*pairs, strict=True))
        scores = np.full((len(y_values), len(x_values)), np.nan)
        for (across, up), value in zip(pairs, np.asarray(results[score])[tried], strict=True):
            cell = y_values.index(up), x_values.index(across)
            scores[cell] = np.fmax(scores[cell], value)
        best = getattr(search, "best_params_", {})
        repeated = any(pairs.count(pair) > 1 for pair in pairs)
        label = score + (", best over the other parameters" if repeated else "")
        chosen = (best[x], best[y]) if x in best and y in best else None
        return cls(scores, x_values, y_values, x=x, y=y, chosen=chosen, label=label).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw on `ax`, or on a new figure, and return the display."""
        ax = _drawing.axes(ax)
        rows, columns = _names(self.y_values), _names(self.x_values)
        self.im_ = _drawing.heat_map(
            ax, self.scores, rows, columns, self.label, origin="lower", aspect="auto"
        )
        ax.set_xlabel(self.x, **_drawing.LITERAL)
        ax.set_ylabel(self.y, **_drawing.LITERAL)
        if self.chosen is not None:
            across, up = self.x_values.index(self.chosen[0]), self.y_values.index(self.chosen[1])
            style = {"fill": False, "color": "red", "linewidth": 2.5, "clip_on": False, "zorder": 3}
            rectangle = _drawing.matplotlib("patches").Rectangle
            ax.add_patch(rectangle((across - 0.5, up - 0.5), 1, 1, **style))
            ax.set_title("The chosen setting is outlined", loc="left", fontsize="small")
        self.ax_, self.figure_ = ax, ax.figure
        return self
