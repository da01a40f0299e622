"""Leave-one-domain-out comparison of any estimators with pooled baselines."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.dummy import DummyRegressor
from sklearn.utils.parallel import Parallel, delayed

from .._base import Array
from .._base.checks import check_choice, check_number
from .._base.native import threads_from
from .._base.system import progress_bar
from .._engine.weights import check_class_weight, check_named_classes
from .._estimators.baselines import (
    BASELINE_ROWS,
    BOOSTED_COLUMNS,
    NEAREST,
    SVM,
    PooledBoosting,
    PooledBoostingRegressor,
    PooledLogistic,
    PooledNearest,
    PooledRidge,
    PooledSVM,
    may_need_probabilities,
)
from .._holdout.scoring import RMSE
from .comparison import Comparison
from .design import Design, read_task
from .fold_fits import (
    FoldRows,
    FoldScores,
    fit_and_score,
    make_fold,
)
from .held_out import KeptAnswers
from .importances import FoldModel, domains_to_use, permutation_importances
from .new_site import replayable
from .scoring import Answer, DomainScoring, named_scores

LOGISTIC, BOOSTING = "pooled logistic", "pooled boosting"
RIDGE, MEAN = "pooled ridge", "pooled mean"


def _baselines(
    task: str, every: bool, scorings: Sequence[DomainScoring], seed: int, class_weight: Any
) -> dict[str, Any]:
    scorers = [scoring.judge.scorer for scoring in scorings]
    shared = BASELINE_ROWS, seed, scorers[0], class_weight
    if task == "regression":
        boosting = PooledBoostingRegressor(*shared)
        return {RIDGE: PooledRidge(*shared), BOOSTING: boosting, MEAN: DummyRegressor()}
    svm = PooledSVM(*shared, calibrate=every or any(map(may_need_probabilities, scorers)))
    more = {LOGISTIC: PooledLogistic(*shared), BOOSTING: PooledBoosting(*shared)} if every else {}
    return {NEAREST: PooledNearest(BASELINE_ROWS, seed), SVM: svm, **more}


def _baseline_notes(baselines: Mapping[str, Any], design: Design, deal: list[Array]) -> list[str]:
    notes, most_rows = [], max(len(design.training_rows(held_out)) for held_out in deal)
    if SVM in baselines and most_rows > BASELINE_ROWS:
        which = f"{NEAREST} and {SVM}" if BOOSTING in baselines else "The baselines"
        notes.append(
            f"{which} were trained on a random {BASELINE_ROWS:,} of up to {most_rows:,} "
            "rows, so a gain over them may come from the extra rows alone."
        )
    if BOOSTING in baselines and design.X.shape[-1] > BOOSTED_COLUMNS and len(design.X.shape) > 1:
        notes.append(
            f"{BOOSTING} uses at most {BOOSTED_COLUMNS:,} columns: those most related to the "
            "outcome in each fold's training rows."
        )
    return notes


def _fit_all(
    methods: Mapping[str, Any],
    design: Design,
    deal: list[Array],
    scorings: Sequence[DomainScoring],
    preprocessor: Any,
    keep: Mapping[str, set[int]],
    n_jobs: int | None,
    progress: bool,
) -> dict[str, list[FoldScores]]:
    """Each method's folds. A fold keeps its model if it holds out a domain named in `keep`."""

    def task_for(name: str, held_out: Array, fold: FoldRows) -> Any:
        wanted = not keep.get(name, set()).isdisjoint(held_out.tolist())
        return delayed(fit_and_score)(name, methods[name], fold, scorings, wanted)

    folds = ((held_out, make_fold(design, held_out, preprocessor)) for held_out in deal)
    tasks = (task_for(name, *fold) for fold in folds for name in methods)
    results: dict[str, list[FoldScores]] = {name: [] for name in methods}
    with progress_bar(len(methods) * len(deal), "compare", progress) as advance:
        for task, result in enumerate(Parallel(n_jobs, return_as="generator")(tasks)):
            results[list(methods)[task % len(methods)]].append(result)
            advance()
    return results


def _summarized(
    fits: Mapping[str, list[FoldScores]],
    design: Design,
    deal: list[Array],
    scorings: Sequence[DomainScoring],
    baselines: tuple[str, ...],
    notes: list[str],
) -> Comparison:
    order = np.concatenate(deal).tolist()
    answers: dict[str, dict[int, Answer]] = {
        name: dict(zip(order, (one for fold in folds for one in fold.answers), strict=True))
        for name, folds in fits.items()
    }
    kept = {name: {j: one.kept for j, one in own.items()} for name, own in answers.items()}
    fit_times = np.array([[fold.fit_time for fold in folds] for folds in fits.values()])
    results = []
    for k, scoring in enumerate(scorings):
        outcomes = {m: {j: a.outcomes[k] for j, a in own.items()} for m, own in answers.items()}
        summary = scoring.summarize(outcomes, design.names)
        scorer = replayable(scoring.judge.scorer)
        results.append(
            Comparison(
                tuple(fits),
                design.names,
                summary.scores,
                fit_times,
                scoring.name,
                baselines,
                (*notes, *summary.notes),
                summary.pooled_scores,
                summary.pseudo_values,
                KeptAnswers(kept, design.classes, design.ids, design.positions, scorer),
            )
        )
    return replace(results[0], others=tuple(results[1:]))


def compare(
    estimators: Mapping[str, Any],
    X: Any,
    y: Any,
    groups: Any,
    *,
    scoring: Any = None,
    max_folds: int | None = None,
    preprocessor: Any = None,
    n_jobs: int | None = None,
    progress: bool = False,
    random_state: int = 0,
    sample_weight: Any = None,
    class_weight: Any = None,
    baselines: str = "default",
    task: str | None = None,
    importances: bool | str = False,
) -> Comparison:
    """Score classifiers, or regressors, on domains they never saw, beside pooled baselines.

    Each domain is held out in turn and predicted as one batch. An estimator that tunes itself sees
    only the fold's source domains, so the evaluation is nested. Above 10,000 training rows the
    1-NN and the SVM train on a sample of that size, and the result says so.

    If some domain lacks a class, and the score is undefined or misleading there (AUC or F1 on a
    patient with one diagnosis), the held-out predictions are pooled and scored together.

    Parameters
    ----------
    estimators : dict of str to estimator
        Any scikit-learn classifiers, or any regressors, pipelines, searches and ensembles included.
        They are cloned, and each part that takes domain ids gets them, with routing on or off.
    X : array-like, sparse matrix or DataFrame of shape (n, d)
        The rows of all domains. Text and NaN need a `preprocessor`.
    y : array-like of shape (n,)
        Their classes, or their values.
    groups : array-like of shape (n,)
        Their domain ids; at least two distinct ones.
    scoring : str, callable, list or dict, optional
        A scikit-learn scorer or its name; by default accuracy, or for regressors minus the RMSE.
        Several, in a list or by name in a dict, come from one set of fits. The first is the
        headline, and tunes the baselines.
    max_folds : int, optional
        With more domains than this, deal whole domains into this many folds.
    preprocessor : transformer, optional
        Fitted on each fold's training rows, in front of every method and baseline.
    n_jobs : int, optional
        Worker processes, which share the cores' threads. None runs one fit at a time.
    progress : bool
        Show a progress bar.
    random_state : int
        Seeds the dealing of domains and the baselines' samples.
    sample_weight : array-like of shape (n,), optional
        Non-negative weights. They go to each part of the estimators and the preprocessor that
        takes them, and to the baselines; a note names the other parts. They also weigh the held-out
        rows in each score, while domains still count equally in a mean. Rows of weight 0 are left
        out of everything.
    class_weight : dict or "balanced", optional
        For the baselines alone. Set it when the estimators weigh their classes, or a gain over
        the baselines may come from that alone.
    baselines : {"default", "all"}
        For classes, the default is a 1-NN and a tuned SVM, and "all" adds tuned logistic regression
        and gradient boosting. Regressors always get tuned ridge, tuned boosting and the mean.
    task : {"classification", "regression"}, optional
        By default, that of the estimators. With no estimators, classification.
    importances : bool or str
        Also measure permutation importance, for `Comparison.importances`: of the method with this
        name or, for True, of the one with the highest mean.

    Returns
    -------
    Comparison

    Examples
    --------
    >>> from kerneldg import MDA, compare, datasets
    >>> result = compare({"MDA": MDA()}, *datasets.make_synthetic(random_state=0))
    >>> result.methods
    ('MDA', 'pooled 1-NN', 'pooled SVM')
    """
    task = read_task(estimators, task)
    check_choice("baselines", baselines, ("default", "all"))
    check_number("max_folds", max_folds, 2, integer=True, also=[None])
    check_number("random_state", random_state, integer=True)
    check_choice("progress", progress, (False, True))
    threads_from(n_jobs)
    design = Design.read(X, y, groups, sample_weight, task, preprocessor)
    if task == "regression" and class_weight is not None:
        raise ValueError("class_weight needs classes, and a regression has none.")
    check_named_classes(class_weight := check_class_weight(class_weight), design.classes)
    deal = design.deal(max_folds, random_state)
    notes = design.fold_notes(deal)
    named = named_scores(scoring, RMSE if task == "regression" else "accuracy")
    rows = design.X, design.y, design.classes, design.domains, design.weights
    scorings = [DomainScoring.of(name, one, *rows) for name, one in named.items()]
    pooled = _baselines(task, baselines == "all", scorings, random_state, class_weight)
    for name, estimator in estimators.items():
        if name in pooled:
            raise ValueError(f"{name!r} is the name of a baseline. Choose another.")
        for one in scorings if hasattr(estimator, "predict") else ():
            one.check_responses(name, estimator)
    methods = {**estimators, **pooled}
    check_choice("importances", importances, (False, True, *methods))
    notes += _baseline_notes(pooled, design, deal) + design.weight_notes(estimators, preprocessor)

    used = domains_to_use(deal, random_state)
    keep = {name: used for name in methods if importances in (True, name)}
    fits = _fit_all(methods, design, deal, scorings, preprocessor, keep, n_jobs, progress)
    result = _summarized(fits, design, deal, scorings, tuple(pooled), notes)
    if not keep:
        return result
    name = importances if isinstance(importances, str) else result.best
    models: dict[int, FoldModel] = {
        j: fold.fitted
        for held_out, fold in zip(deal, fits[name], strict=True)
        for j, own in zip(held_out.tolist(), fold.answers, strict=True)
        if fold.fitted and j in used and own.outcomes[0].problem is None
    }
    table = permutation_importances(
        name, models, design.X, design.domains, scorings[0], random_state
    )
    return replace(result, importance_tables={name: table})
