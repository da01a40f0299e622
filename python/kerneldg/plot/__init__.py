"""Plots in scikit-learn's Display style. Drawing needs matplotlib, from the extra `plot`.

Legends sit outside the axes, so give a figure of your own ``layout="constrained"``.
"""

from ._mmd import MMDDisplay
from ._projection import ProjectionDisplay
from ._scores import DomainScoresDisplay
from ._surface import SearchSurfaceDisplay

__all__ = ["DomainScoresDisplay", "MMDDisplay", "ProjectionDisplay", "SearchSurfaceDisplay"]
