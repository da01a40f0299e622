"""Landmarks that are averages of rows."""

# Nothing that a model keeps is made of fewer rows than this.
GROUP_ROWS = 10
