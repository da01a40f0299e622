"""The heat map of distances between domains."""

from collections.abc import Sequence
from typing import Any, Self

from .._study.distances import domain_mmd
from . import _drawing


class MMDDisplay:
    """A heat map of the maximum mean discrepancy between domains. See `from_data`.

    Parameters
    ----------
    mmd : array-like of shape (n_domains, n_domains)
        The distances.
    domains : sequence of length n_domains
        The domains' names.

    Attributes
    ----------
    ax_ : matplotlib Axes
    figure_ : matplotlib Figure
    im_ : matplotlib AxesImage
    """

    def __init__(self, mmd: Any, domains: Sequence[Any]) -> None:
        self.domains = list(domains)
        self.mmd = _drawing.as_grid(mmd, "mmd", self.domains, self.domains)

    @classmethod
    def from_data(cls, X: Any, groups: Any, *, ax: Any = None, **options: Any) -> Self:
        """Compute the MMD between each pair of domains, and draw it.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n, d)
            The rows.
        groups : array-like of shape (n,)
            Domain ids.
        ax : matplotlib Axes, optional
            Where to draw. By default, a new figure.
        **options
            For `kerneldg.domain_mmd`, such as `kernel`, `bandwidth` and `max_rows`.

        Returns
        -------
        MMDDisplay
        """
        _drawing.matplotlib()  # fail before the work, not after it
        table = domain_mmd(X, groups, **options)
        return cls(table.values, table.index).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw on `ax`, or on a new figure, and return the display."""
        ax = _drawing.axes(ax)
        scale = {"cmap": "Blues", "vmin": 0, "vmax": None if self.mmd.any() else 1}
        self.im_ = _drawing.heat_map(ax, self.mmd, self.domains, self.domains, "MMD", **scale)
        ax.set(xlabel="Domain", ylabel="Domain")
        self.ax_, self.figure_ = ax, ax.figure
        return self
