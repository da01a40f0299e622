"""Scores of every setting on every fold."""

import threading
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import CancelledError
from dataclasses import replace
from typing import Any

import numpy as np

from .._base import Array, native
from .._base.checks import warn
from .._base.system import progress_bar
from .._base.threads import run_tasks, threads_per_task
from .._engine.training import Training
from .._estimators.projection.base import KernelProjection
from .._estimators.validation import read_seed
from .._holdout.fitting import solver_for
from .._holdout.folds import Fold
from .._holdout.landmarks import require_room
from .scoring import Scoring
from .sweep import Setting, Sweep


def score_grid(
    base: KernelProjection,
    settings: Sequence[dict[str, Any]],
    data: Training,
    folds: Sequence[Fold],
    scoring: Scoring,
    *,
    n_jobs: int | None,
    progress: bool,
) -> tuple[list[dict[str, Any]], list[Array]]:
    """The settings that every fold could fit, and each fold's `Sweep.scores` of them.

    At most `n_jobs` threads run in all.
    """
    params = base.get_params() | {"n_jobs": n_jobs, "random_state": read_seed(base.random_state)}
    estimators = [type(base)(**params | setting) for setting in settings]
    specs = [estimator.specification() for estimator in estimators]
    if {spec.pairwise for spec in specs} != {base.specification().pairwise}:
        raise ValueError("A search cannot mix kernel='precomputed' with other kernels.")
    sharing = defaultdict(list)
    for i, spec in enumerate(specs):
        sharing[spec.solver_key, spec.center_batch].append(i)
    for members in sharing.values():  # before any other setting's work
        require_room(specs[members[0]], max(len(fold.train) for fold in folds))
    tasks = [(f, members) for members in sharing.values() for f in range(len(folds))]

    threads = native.threads_from(n_jobs)
    each = threads_per_task(threads, len(data.labels), len(tasks))
    for estimator in estimators:
        estimator.n_jobs = each or None
    # A plain transformer is scored by the nearest neighbour.
    specs = [replace(spec, threads=each, head=spec.head or "1nn") for spec in specs]

    scores: list[Array] = [
        np.empty((len(settings), len(fold.tests)), scoring.dtype) for fold in folds
    ]
    stopped, refused = threading.Event(), dict[int, str]()
    with progress_bar(len(settings) * len(folds), "search", progress) as advance:

        def advance_or_stop(count: int) -> None:
            if stopped.is_set():
                raise CancelledError
            advance(count)

        def run(task: tuple[int, list[int]]) -> None:
            f, members = task
            shared = [Setting(specs[i], estimators[i]) for i in members]
            solver, rows = solver_for(shared[0].spec, data, folds[f].train, shared=len(members) > 1)
            sweep = Sweep(shared, data, folds[f], rows, solver, scoring)
            try:
                scores[f][members] = sweep.scores(advance_or_stop)
            except ValueError as error:  # such as a bandwidth too narrow to reach any landmark
                refused.update(dict.fromkeys(members, str(error)))
                if len(refused) == len(settings):
                    raise

        try:
            run_tasks(run, tasks, threads, len(data.labels))
        finally:
            stopped.set()
    if refused:
        first = min(refused)
        warn(
            f"{len(refused)} of {len(settings)} settings failed on some fold, and are left out. "
            f"With {settings[first]}: {refused[first]}"
        )
    kept = [i for i in range(len(settings)) if i not in refused]
    return [settings[i] for i in kept], [fold[kept] for fold in scores]
