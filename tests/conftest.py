"""Hypothesis profiles: quick and the same on every run, or deep for `make test-deep`."""

import os

from hypothesis import settings

settings.register_profile("quick", max_examples=15, derandomize=True, deadline=None, database=None)
settings.register_profile(
    "deep",
    max_examples=int(os.environ.get("KERNELDG_EXAMPLES", "1000")),
    derandomize=False,
    deadline=None,
    database=None,
    print_blob=True,
)
settings.load_profile("quick")
