"""Results as HTML pages, with no scripts, nothing to fetch and no need of matplotlib."""

from .study_page import render

__all__ = ["render"]
