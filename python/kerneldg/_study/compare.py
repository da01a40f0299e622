"""Leave-one-domain-out comparison of any estimators with pooled baselines."""

import time
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.dummy import DummyRegressor
from sklearn.utils import _safe_indexing
from sklearn.utils.parallel import Parallel, delayed

from .._base import Array
from .._base.checks import ShiftWarning, check_choice, check_number
from .._base.native import threads_from
from .._base.rows import is_sparse
from .._base.system import progress_bar
from .._engine.weights import (
    check_class_weight,
    check_named_classes,
    weights_of,
)
from .._estimators.baselines import (
    BASELINE_ROWS,
    BOOSTED_COLUMNS,
    NEAREST,
    SVM,
    PooledBoosting,
    PooledBoostingRegressor,
    PooledNearest,
    ScoredLogistic,
    ScoredRidge,
    ScoredSVM,
)
from .._estimators.preprocessing.table_encoder import TableEncoder
from .._estimators.projection.base import KernelProjection, specification_of
from .._estimators.projection.mda import MDA
from .._estimators.routing import (
    fit_transform_with_ids,
    fit_with_ids,
    inner_estimators,
    searched_names,
)
from .._estimators.search import MDACV
from .._holdout.fitting import require_room
from .._holdout.folds import ids_for_fitting
from .._holdout.scoring import (
    copy_of,
)
from .._model.coding import never_refusing
from .by_site import (
    LabelDraw,
    LocalLabels,
    SiteGain,
    can_be_updated,
    local_labels,
    site_gain,
)
from .comparison import Comparison, KeptAnswers
from .design import Design, check_for_baselines, default_method, read_task
from .importances import FoldModel, domains_to_use, permutation_importances
from .named_scores import Answer, NamedScore, answer, default_score, named_scores
from .new_site import replayable

# One fold of a comparison: its rows, and fitting and scoring a method on them.


@dataclass(frozen=True, eq=False)
class FoldRows:
    """The training rows, and each held-out domain's rows and their positions, once preprocessed."""

    X: Any
    y: Array
    ids: Array
    weights: Array | None
    held_out: list[tuple[Any, Array]]
    preprocessor: Any  # fitted on these training rows, or None


class FoldScores(NamedTuple):
    """One method on one fold."""

    answers: list[Answer]
    fit_time: float
    fitted: FoldModel | None
    gains: list[SiteGain | None]


def fit_and_score(
    name: str,
    estimator: Any,
    fold: FoldRows,
    scorings: Sequence[NamedScore],
    keep: bool,
    draws: Mapping[int, LabelDraw | None],
) -> FoldScores:
    """Fit a clone of the estimator, and score each held-out domain as a batch of its own.

    `draws` has an entry for each of those domains, in their order.
    """
    # Copies, as a step with copy=False would otherwise change the rows for the next method.
    model, X = clone(estimator), copy_of(fold.X)
    start = time.perf_counter()
    try:
        fit_with_ids(model, X, fold.y, fold.ids, fold.weights)
    except Exception as error:
        error.add_note(f"Raised while compare was fitting {name!r}.")
        raise
    fit_time = time.perf_counter() - start
    for scoring in scorings:
        scoring.check_responses(name, model)
    # A held-out domain's shift shows in its score.
    with warnings.catch_warnings(action="ignore", category=ShiftWarning):
        answers = [answer(scorings, model, *batch) for batch in fold.held_out]
        gains = [
            site_gain(model, j, batch, own.kept, draw)
            for (j, draw), (batch, _), own in zip(
                draws.items(), fold.held_out, answers, strict=True
            )
            if draw and can_be_updated(model)
        ]
    fitted = FoldModel(fold.preprocessor, model) if keep else None
    return FoldScores(answers, fit_time, fitted, gains)


@never_refusing()  # a held-out domain that is unlike the others shows in its score
def make_fold(design: Design, held_out: Array, preprocessor: Any) -> FoldRows:
    train = design.training_rows(held_out)
    tests = [np.flatnonzero(design.tested_domains == domain) for domain in held_out]
    rows, *batches = (_safe_indexing(design.X, part) for part in (train, *tests))
    y, ids = design.y[train], design.ids[train]
    if design.subjects is not None:  # for the folds of inner searches and of calibration
        ids = ids_for_fitting(ids, design.subjects[train], y)
    weights = weights_of(design.weights, train)
    if preprocessor is not None:
        preprocessor = clone(preprocessor)
        rows = fit_transform_with_ids(preprocessor, rows, y, ids, weights)
        batches = [preprocessor.transform(batch) for batch in batches]
        for part in (rows, *batches):
            check_for_baselines(part, "The preprocessor's output")
    rows = rows.tocsr() if is_sparse(rows) else rows
    return FoldRows(rows, y, ids, weights, list(zip(batches, tests, strict=True)), preprocessor)


# The baselines, and all the fits.


LOGISTIC, BOOSTING = "pooled logistic", "pooled boosting"
RIDGE, MEAN = "pooled ridge", "pooled mean"


def _baselines(
    task: str, every: bool, scorings: Sequence[NamedScore], seed: int, class_weight: Any
) -> dict[str, Any]:
    scorers = [scoring.held_out.scorer for scoring in scorings]
    shared: dict[str, Any] = {"scoring": scorers[0], "random_state": seed}
    if task == "regression":
        boosting = PooledBoostingRegressor(**shared)
        return {RIDGE: ScoredRidge(**shared), BOOSTING: boosting, MEAN: DummyRegressor()}
    shared["class_weight"] = class_weight
    return {
        NEAREST: PooledNearest(BASELINE_ROWS, seed),
        SVM: ScoredSVM(**shared),
        LOGISTIC: ScoredLogistic(random_state=seed, class_weight=class_weight),
    } | ({BOOSTING: PooledBoosting(**shared)} if every else {})


def _require_room(name: str, estimator: Any, n_rows: int) -> None:
    """Refuse landmarks that memory cannot hold now, and not after other methods' fits."""
    parts = list(inner_estimators(estimator))
    if any("n_landmarks" in searched_names(part) for part in parts):
        return  # the value that is set may never be used
    for part in parts:
        if isinstance(part, KernelProjection | MDACV):
            try:
                require_room(specification_of(MDA(n_landmarks=part.n_landmarks)), n_rows)
            except (ValueError, MemoryError) as error:
                error.add_note(f"Raised while compare was checking {name!r}.")
                raise


def _baseline_notes(baselines: Mapping[str, Any], design: Design, most_rows: int) -> list[str]:
    notes = []
    if SVM in baselines and most_rows > BASELINE_ROWS:
        notes.append(
            f"{NEAREST} and {SVM} were trained on a random {BASELINE_ROWS:,} of up to "
            f"{most_rows:,} rows, so a gain over them may come from the extra rows alone."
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
    dealt: list[Array],
    scorings: Sequence[NamedScore],
    preprocessor: Any,
    keep: Mapping[str, set[int]],
    draws: Mapping[int, LabelDraw],
    n_jobs: int | None,
    progress: bool,
) -> dict[str, list[FoldScores]]:
    """Each method's folds. A fold keeps its model if it holds out a domain named in `keep`."""

    def task_for(name: str, held_out: Array, fold: FoldRows) -> Any:
        wanted = not keep.get(name, set()).isdisjoint(held_out.tolist())
        own = {j: draws.get(j) for j in held_out.tolist()}
        return delayed(fit_and_score)(name, methods[name], fold, scorings, wanted, own)

    prepared = ((held_out, make_fold(design, held_out, preprocessor)) for held_out in dealt)
    tasks = (task_for(name, *fold) for fold in prepared for name in methods)
    results: dict[str, list[FoldScores]] = {name: [] for name in methods}
    with progress_bar(len(methods) * len(dealt), "compare", progress) as advance:
        for task, result in enumerate(Parallel(n_jobs, return_as="generator")(tasks)):
            results[list(methods)[task % len(methods)]].append(result)
            advance()
    return results


def _summarized(
    fits: Mapping[str, list[FoldScores]],
    design: Design,
    dealt: list[Array],
    scorings: Sequence[NamedScore],
    baselines: tuple[str, ...],
    notes: list[str],
    local: LocalLabels,
) -> Comparison:
    order = np.concatenate(dealt).tolist()
    answers: dict[str, dict[int, Answer]] = {
        name: dict(zip(order, (one for fold in folds for one in fold.answers), strict=True))
        for name, folds in fits.items()
    }
    kept = {name: {j: one.kept for j, one in own.items()} for name, own in answers.items()}
    fit_times = np.array([[fold.fit_time for fold in folds] for folds in fits.values()])
    results = []
    for k, scoring in enumerate(scorings):
        outcomes = {m: [own[j].outcomes[k] for j in sorted(own)] for m, own in answers.items()}
        table, remarks = scoring.summarize(outcomes, design.names)
        scorer = replayable(scoring.held_out.scorer)
        results.append(
            Comparison(
                tuple(fits),
                design.names,
                table.own,
                fit_times,
                scoring.name,
                baselines,
                (*notes, *remarks),
                table.pooled,
                table.pseudo_values,
                held_out=KeptAnswers(
                    kept, design.classes, design.ids, design.positions, scorer, design.subjects
                ),
                one_site=design.one_site,
                local_labels=local,
            )
        )
    return replace(results[0], others=tuple(results[1:]))


def compare(
    estimators: Mapping[str, Any] | None,
    X: Any,
    y: Any,
    groups: Any,
    *,
    subjects: Any = None,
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

    The result also has each domain's calibration, and what `update` would have gained there from 30
    labels. It updates copies of the folds' models, so those labels change no other figure.

    Parameters
    ----------
    estimators : dict of str to estimator, or None
        Any scikit-learn classifiers, or any regressors, pipelines, searches and ensembles included.
        They are cloned, and each part that takes domain ids gets them, with routing on or off.
        None studies what ``kerneldg fit`` saves, under the name "auto": `AutoClassifier`, or
        `AutoRegressor` for that `task`, behind a `TableEncoder`.
    X : array-like, sparse matrix or DataFrame of shape (n, d)
        The rows of all domains. With your own estimators, text and NaN need a `preprocessor`.
    y : array-like of shape (n,)
        Their classes, or their values.
    groups : array-like of shape (n,)
        Their domain ids; at least two distinct ones, unless there are `subjects`. Domains that
        share far more rows than ties explain are refused.
    subjects : array-like of shape (n,), optional
        Whom each row is about. Equal ids are one subject, in any domain, and no fold trains on a
        subject that it scores. With one domain, or ``groups=None``, the folds are of subjects.
    scoring : str, callable, list or dict, optional
        A scikit-learn scorer or its name; by default accuracy, or for regressors minus the RMSE.
        Where a constant answer's accuracy is over 80%, the default is ROC AUC, or balanced accuracy
        if some estimator cannot rank the rows.
        Several, in a list or by name in a dict, come from one set of fits. The first is the
        headline, and tunes the baselines other than the logistic regression.
    max_folds : int, optional
        With more domains than this, deal whole domains into this many folds.
    preprocessor : transformer, optional
        Fitted on each fold's training rows, in front of every method and baseline. If `estimators`
        is None and `X` is dense, the default is ``TableEncoder()``.
    n_jobs : int, optional
        Worker processes, which share the cores' threads. None runs one fit at a time.
    progress : bool
        Show a progress bar.
    random_state : int
        Seeds the dealing of domains, the baselines' samples and the choice of local labels.
    sample_weight : array-like of shape (n,), optional
        Non-negative weights. They go to each part of the estimators and the preprocessor that
        takes them, and to the baselines; a note names the other parts. They also weigh the held-out
        rows in each score, while domains still count equally in a mean. Rows of weight 0 are left
        out of everything.
    class_weight : dict or "balanced", optional
        For the baselines and the default method. Set it when your estimators weigh their classes,
        or a gain over the baselines may come from that alone.
    baselines : {"default", "all"}
        For classes, the default is a 1-NN, a tuned SVM and tuned logistic regression, and "all"
        adds gradient boosting. Regressors always get tuned ridge, tuned boosting and the mean.
    task : {"classification", "regression"}, optional
        By default, that of the estimators. With no estimators, classification.
    importances : bool or str
        Also measure permutation importance, for `Comparison.importances`: of the method with this
        name or, for True, of the one with the highest mean.

    Returns
    -------
    Comparison

    Notes
    -----
    **Baselines** are tuned on up to three folds of source domains. The SVM tries 24 scalings,
    widths and costs on up to 1,500 rows. Logistic regression and ridge try 14 scalings and
    penalties; the former goes by log loss, since accuracy and AUC do not see that a heavy penalty
    flattens the risks. Histogram gradient boosting tunes its leaves and rounds, and takes up to
    1,000 columns. Above 10,000 rows, the linear models and boosting search on a sample. Give an
    inner ``GridSearchCV`` of your own a splitter such as ``GroupKFold``.

    **Subjects.** A site is held out with every row of its subjects. If a fold would so lose half
    its rows, each subject is scored only at the site that has most of its rows. Without `subjects`,
    a DataFrame's columns with names such as ``patient_id`` are examined; the commands examine any
    column of ids. Where two sites have the same ids:

    - If rows with one id are more alike than chance, the data is refused. Name the subjects;
      dropping the column does not help.
    - If they are not, and each site counts from the same number, the commands take them for
      different subjects. The argument `subjects` always takes equal ids as one.
    - If neither is clear, the data is refused when the column's name suggests subjects. Name it as
      the subjects, or drop it if they are different people.

    **Copied rows** are found even with other labels or fewer decimals. A copy that was rescaled or
    given noise is not found, nor is one of under 5 rows or 5% of the smaller domain.

    Examples
    --------
    >>> from kerneldg import MDA, compare, datasets
    >>> result = compare({"MDA": MDA()}, *datasets.make_synthetic(random_state=0))
    >>> result.methods
    ('MDA', 'pooled 1-NN', 'pooled SVM', 'pooled logistic')
    """
    if estimators is None:
        estimators = default_method(task, class_weight)
        if preprocessor is None and not is_sparse(X):
            preprocessor = TableEncoder()
    task = read_task(estimators, task)
    check_choice("baselines", baselines, ("default", "all"))
    check_number("max_folds", max_folds, 2, integer=True, also=[None])
    check_number("random_state", random_state, integer=True)
    check_choice("progress", progress, (False, True))
    threads_from(n_jobs)
    design = Design.read(X, y, groups, sample_weight, task, preprocessor, subjects)
    if task == "regression" and class_weight is not None:
        raise ValueError("class_weight needs classes, and a regression has none.")
    check_named_classes(class_weight := check_class_weight(class_weight), design.classes)
    dealt = design.deal(max_folds, random_state)
    notes = design.fold_notes(dealt)
    usual, why = default_score(design, estimators)
    named = named_scores(scoring, usual)
    if scoring is None:
        notes += why
    scorings = [NamedScore.of(name, one, design) for name, one in named.items()]
    pooled = _baselines(task, baselines == "all", scorings, random_state, class_weight)
    most_rows = max(len(design.training_rows(held_out)) for held_out in dealt)
    _require_room("preprocessor", preprocessor, most_rows)
    for name, estimator in estimators.items():
        _require_room(name, estimator, most_rows)
        if name in pooled:
            raise ValueError(f"{name!r} is the name of a baseline. Choose another.")
        for one in scorings if hasattr(estimator, "predict") else ():
            one.check_responses(name, estimator)
    methods = {**estimators, **pooled}
    check_choice("importances", importances, (False, True, *methods))
    notes += _baseline_notes(pooled, design, most_rows)
    notes += design.weight_notes(estimators, preprocessor)

    used = domains_to_use(dealt, random_state)
    keep = {name: used for name in methods if importances in (True, name)}
    draws, skipped = design.labels_to_try(random_state)
    fits = _fit_all(methods, design, dealt, scorings, preprocessor, keep, draws, n_jobs, progress)
    tried = {name: [gain for fold in own for gain in fold.gains] for name, own in fits.items()}
    local = local_labels(tried, len(draws), skipped)
    result = _summarized(fits, design, dealt, scorings, tuple(pooled), notes, local)
    if not keep:
        return result
    name = importances if isinstance(importances, str) else result.best
    models: dict[int, FoldModel] = {
        j: fold.fitted
        for held_out, fold in zip(dealt, fits[name], strict=True)
        for j, own in zip(held_out.tolist(), fold.answers, strict=True)
        if fold.fitted and j in used and not isinstance(own.outcomes[0], str)
    }
    table = permutation_importances(
        name,
        models,
        design.X,
        design.tested_domains,
        scorings[0].name,
        scorings[0].held_out,
        random_state,
    )
    return replace(result, importance_tables={name: table})
