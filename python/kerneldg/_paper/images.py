"""Tables 4 and 5: image features, with every parameter chosen on source rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from sklearn.model_selection import StratifiedKFold, StratifiedShuffleSplit

from .._base import Array
from .._base.checks import check_number
from .._base.system import progress_bar
from . import published
from .matfiles import read_office_caltech, read_vlcs
from .methods import LabelledRows, choose, fit, paper_methods, percent_correct, pick_methods

FOLDS = 5
QUICK_ROWS = 10  # of each class in each domain


@dataclass(frozen=True, eq=False)
class Benchmark:
    """A table of the paper. The methods in `validated_once` use one 70:30 split, not folds."""

    title: str
    read: Callable[[Path], LabelledRows]
    targets: tuple[str, ...]
    paper: dict[str, tuple[float, ...]]
    validated_once: tuple[str, ...] = ()


BENCHMARKS = {
    "office-caltech": Benchmark(
        "Table 4, Office+Caltech",
        read_office_caltech,
        published.OFFICE_CALTECH_TARGETS,
        published.TABLE_4,
    ),
    "vlcs": Benchmark(
        "Table 5, VLCS", read_vlcs, published.VLCS_TARGETS, published.TABLE_5, ("L-SVM",)
    ),
}


@dataclass(frozen=True, eq=False)
class ImageResult:
    """`accuracy` is percent correct by method, with an entry for each of `targets`."""

    benchmark: Benchmark
    shape: tuple[int, ...]
    targets: list[str]
    accuracy: dict[str, Array]


def hellinger(data: LabelledRows) -> LabelledRows:
    """Treat each row as a histogram, and take the square roots of its shares."""
    totals = data.X.sum(axis=1, keepdims=True)
    if data.X.min() < 0 or not totals.all():
        raise ValueError("The Hellinger map needs histograms: no negative value and no empty row.")
    return LabelledRows(np.sqrt(data.X / totals), data.y, data.domain)


def _few_rows(data: LabelledRows, seed: int) -> LabelledRows:
    data = data[np.random.default_rng(seed).permutation(len(data.y))]
    cells = [(data.domain == s) & (data.y == c) for s in set(data.domain) for c in set(data.y)]
    return data[np.sort(np.concatenate([np.flatnonzero(cell)[:QUICK_ROWS] for cell in cells]))]


def _pick_targets(wanted: Sequence[str] | None, known: Sequence[str]) -> list[str]:
    if wanted is None:
        return list(known)
    asked = {frozenset(target.upper().split(",")) for target in wanted}
    targets = [target for target in known if frozenset(target.split(",")) in asked]
    if not asked or len(targets) < len(asked):
        raise ValueError(f"The targets must be among {' '.join(known)}; got {list(wanted)}.")
    return targets


def run_images(
    benchmark: Benchmark,
    data: LabelledRows,
    methods: Sequence[str] | None = None,
    *,
    targets: Sequence[str] | None = None,
    seed: int = 0,
    quick: bool = False,
    progress: bool = False,
) -> ImageResult:
    """Hold out each target of a table, and train on the other domains.

    Parameters
    ----------
    benchmark : Benchmark
        The table.
    data : LabelledRows
        The rows of its four domains.
    methods, targets : sequence of str, optional
        Rows and columns of the table, such as "MDA" and "A,C"; all by default.
    seed : int
        Decides the folds, and the rows of a quick run.
    quick : bool
        Search thinned grids, on a few rows of each class in each domain.
    progress : bool
        Show a progress bar.

    Returns
    -------
    ImageResult
    """
    check_number("seed", seed, 0, 2**32 - 1, integer=True)
    names, targets = (
        pick_methods(methods, benchmark.paper),
        _pick_targets(targets, benchmark.targets),
    )
    known = paper_methods(n_components=None, quick=quick)
    data = _few_rows(data, seed) if quick else data
    held_out = [np.isin(data.domain, target.split(",")) for target in targets]
    for target, is_target in zip(targets, held_out, strict=True):
        counts = np.unique(data.y[~is_target], return_counts=True)[1]
        if len(counts) < 2 or counts.min() < FOLDS:
            raise ValueError(
                f"The sources for target {target} need two or more classes of at least {FOLDS} "
                f"rows each; their classes have {counts.tolist()}."
            )

    folds = StratifiedKFold(FOLDS, shuffle=True, random_state=seed)
    once = StratifiedShuffleSplit(1, test_size=0.3, random_state=seed)
    accuracy = {name: np.empty(len(targets)) for name in names}
    with progress_bar(len(targets) * len(names), benchmark.title, progress) as advance:
        for column, is_target in enumerate(held_out):
            source, test = data[~is_target], data[is_target]
            for name in names:
                splitter = once if name in benchmark.validated_once else folds
                setting = choose(known[name], source, list(splitter.split(source.X, source.y)))
                accuracy[name][column] = percent_correct(fit(known[name], setting, source), test)
                advance()
    return ImageResult(benchmark, data.X.shape, targets, accuracy)
