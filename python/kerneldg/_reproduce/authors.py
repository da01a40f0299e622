"""The synthetic files that come with the authors' program, split as its demo splits them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from .._base import Array
from .._base.system import progress_bar
from .methods import paper_methods, pick_methods
from .published import TABLE_3
from .sample import LabelledRows
from .selection import choose, fit, percent_correct

SOURCES, VALIDATION, TEST = (1, 2), (3, 4), (5,)
N_DOMAINS = len(SOURCES + VALIDATION + TEST)


@dataclass(frozen=True, eq=False)
class AuthorsResult:
    """For each file: the largest of its domains' means, and percent correct by method."""

    files: list[str]
    largest_mean: list[float]
    accuracy: dict[str, Array]


def largest_mean(data: LabelledRows) -> float:
    """How far from zero any column's mean lies in any domain."""
    means = [data.X[data.domain == domain].mean(axis=0) for domain in np.unique(data.domain)]
    return float(np.abs(means).max())


def run_authors(
    files: Mapping[str, LabelledRows],
    methods: Sequence[str] | None = None,
    *,
    quick: bool = False,
    progress: bool = False,
) -> AuthorsResult:
    """Train on the sources, choose on the validation domains as one batch, and test on the last."""
    names, known = pick_methods(methods, TABLE_3), paper_methods(n_components=2, quick=quick)
    accuracy = {name: np.empty(len(files)) for name in names}
    with progress_bar(len(files) * len(names), "methods", progress) as advance:
        for column, data in enumerate(files.values()):
            seen, test = data[~np.isin(data.domain, TEST)], data[np.isin(data.domain, TEST)]
            train, held = (np.flatnonzero(np.isin(seen.domain, d)) for d in (SOURCES, VALIDATION))
            for name in names:
                model = fit(known[name], choose(known[name], seen, [(train, held)]), seen[train])
                accuracy[name][column] = percent_correct(model, test)
                advance()
    return AuthorsResult(list(files), [largest_mean(data) for data in files.values()], accuracy)
