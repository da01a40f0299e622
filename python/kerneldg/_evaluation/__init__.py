"""Selection and evaluation: search, compare, diagnose."""
