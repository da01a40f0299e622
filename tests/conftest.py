"""Makes Hypothesis quick, and its examples the same on every run."""

from hypothesis import settings

settings.register_profile("quick", max_examples=15, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")
