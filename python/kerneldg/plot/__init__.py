"""Plots in scikit-learn's Display style. Drawing needs matplotlib, from the extra `plot`."""

from ._mmd import MMDDisplay
from ._projection import ProjectionDisplay
from ._scores import DomainScoresDisplay
from ._surface import SearchSurfaceDisplay

__all__ = ["DomainScoresDisplay", "MMDDisplay", "ProjectionDisplay", "SearchSurfaceDisplay"]
