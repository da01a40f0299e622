"""Leave-one-domain-out comparison of any estimators with pooled baselines."""

import time
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.dummy import DummyRegressor
from sklearn.utils import _safe_indexing, get_tags
from sklearn.utils.parallel import Parallel, delayed

from .._base import Array
from .._base.checks import ShiftWarning, as_ids, as_rows, check_choice, check_number, encode
from .._base.native import threads_from
from .._base.rows import is_sparse
from .._base.system import progress_bar
from .._engine.weights import (
    ALL_ZERO,
    check_class_weight,
    check_named_classes,
    read_weights,
    weights_of,
)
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
from .._estimators.inputs import continuous_values, encode_classes, require_two_classes
from .._estimators.routing import fit_transform_with_ids, fit_with_ids, unweighted_parts
from .._holdout.scoring import RMSE, copy_of
from .comparison import Comparison, KeptAnswers
from .importances import FoldModel, domains_to_use, permutation_importances
from .new_site import replayable
from .scoring import Answer, DomainScoring, answer, named_scores

# The arguments of `compare`, validated, and the folds that they give.


def check_for_baselines(X: Any, name: str) -> None:
    try:
        as_rows(X, name)
    except ValueError as error:
        raise ValueError(
            f"{error} The pooled baselines need finite numbers too, so give compare any imputer "
            "or encoder as preprocessor=."
        ) from None


def read_task(estimators: Any, task: str | None) -> str:
    """Refuse what is not an estimator for the task, which is by default that of the estimators."""
    check_choice("task", task, (None, "classification", "regression"))
    if not isinstance(estimators, Mapping) or not all(isinstance(key, str) for key in estimators):
        raise ValueError("estimators must map names to estimators, as in {'MDA': MDA()}.")
    kinds = {}
    for name, estimator in estimators.items():
        # A stack has no predict until it is fitted.
        tagged = hasattr(estimator, "__sklearn_tags__")
        if isinstance(estimator, type) or not (
            hasattr(estimator, "predict")
            or (tagged and (is_classifier(estimator) or is_regressor(estimator)))
        ):
            raise ValueError(
                f"{name!r} must be a classifier or regressor instance; got {estimator!r}."
            )
        if not tagged:
            continue
        if get_tags(estimator).input_tags.pairwise:
            raise ValueError(f"{name!r} takes a precomputed kernel, but compare works on rows.")
        if is_regressor(estimator):
            kinds["regression"] = f"{name!r} is a regressor"
        elif is_classifier(estimator):
            kinds["classification"] = f"{name!r} is a classifier"
    if len(kinds) > 1:
        raise ValueError(f"{', but '.join(kinds.values())}. Compare one kind at a time.")
    if task and kinds and task not in kinds:
        raise ValueError(f"{kinds.popitem()[1]}, but the task is {task}.")
    return task or next(iter(kinds), "classification")


@dataclass(frozen=True, eq=False)
class Design:
    """The rows of a comparison, without those of weight 0."""

    X: Any
    y: Array
    classes: Array  # empty for a continuous outcome
    ids: Array
    names: Array  # the distinct ids
    domains: Array  # each row's place in `names`
    weights: Array | None
    positions: Array  # each row's place in the input
    weightless: list[Any]  # the ids that have no row left

    @classmethod
    def read(
        cls, X: Any, y: Any, groups: Any, sample_weight: Any, task: str, preprocessor: Any
    ) -> Self:
        if preprocessor is not None and not hasattr(preprocessor, "transform"):
            raise ValueError(f"preprocessor must be a transformer or None; got {preprocessor!r}.")
        if is_sparse(X):
            X = X.tocsr()
        elif not hasattr(X, "shape"):
            X = np.asarray(X, None if preprocessor is None else object)
        if preprocessor is None:
            check_for_baselines(X, "X")
        if not X.shape or not X.shape[0]:
            raise ValueError(f"X has no rows; got shape {X.shape}.")
        y, ids = as_ids(y, "y", X.shape[0]), as_ids(groups, "groups", X.shape[0]).copy()
        rows, lost = np.arange(len(y)), []
        if (weights := read_weights(sample_weight, len(y))) is not None:
            if not weights.any():
                raise ValueError(ALL_ZERO)
            rows = np.flatnonzero(weights)
            names, domains = encode(ids, "groups")
            lost = np.delete(names, domains[rows]).tolist()
            if len(rows) < len(y):
                X, y, ids, weights = _safe_indexing(X, rows), y[rows], ids[rows], weights[rows]
        if task == "regression":
            classes, y = np.empty(0), continuous_values(y)
            if not np.ptp(y):
                raise ValueError(f"y is {y[0]:g} in every row, so there is nothing to predict.")
        else:
            classes, labels = encode_classes(y)
            require_two_classes(classes)
            y = classes[labels]
        names, domains = encode(ids, "groups")
        if len(names) < 2:
            raise ValueError(
                "groups has one domain, so none can be held out. For held-out rows of one domain, "
                "use sklearn.model_selection.cross_validate."
            )
        return cls(X, y, classes, ids, names, domains, weights, rows, lost)

    def deal(self, max_folds: int | None, seed: int) -> list[Array]:
        """The domains that each fold holds out."""
        if max_folds is None or max_folds >= len(self.names):
            return list(np.arange(len(self.names))[:, None])
        order = np.random.default_rng(seed).permutation(len(self.names))
        return [np.sort(order[i::max_folds]) for i in range(max_folds)]

    def training_rows(self, held_out: Array) -> Array:
        return np.flatnonzero(~np.isin(self.domains, held_out))

    def fold_notes(self, deal: list[Array]) -> list[str]:
        """Refuse folds that cannot be trained, and say what limits the others."""
        names, notes, unseen = self.names, [], []
        labels = np.unique(self.y, return_inverse=True)[1]
        for held_out in deal if len(self.classes) else ():
            known = np.unique(labels[self.training_rows(held_out)])
            if len(known) < 2:
                raise ValueError(
                    f"Holding out {names[held_out].tolist()} leaves one class to train on. Each "
                    "fold's source domains need two."
                )
            unseen += names[np.unique(self.domains[~np.isin(labels, known)])].tolist()
        if len(deal) < len(names):
            notes.append(
                f"The domains were dealt into {len(deal)} folds. Those in one fold share a model, "
                "so the intervals may be too narrow."
            )
        if len(names) - max(map(len, deal)) == 1:
            notes.append(
                "A fold has one source domain, so no method can learn there how domains differ, "
                "and the baselines are tuned on held-out rows instead."
            )
        if unseen:
            notes.append(f"Domains {unseen} hold a class that their fold's training rows lack.")
        return notes

    def weight_notes(self, estimators: Mapping[str, Any], preprocessor: Any) -> list[str]:
        if self.weights is None:
            return []
        owners = {repr(name): estimator for name, estimator in estimators.items()}
        if preprocessor is not None:
            owners["the preprocessor"] = preprocessor
        notes = [
            f"In {owner}, {' and '.join(parts)} cannot take weights."
            for owner, estimator in owners.items()
            if (parts := unweighted_parts(estimator))
        ]
        nearest = f" {NEAREST} is trained without them." if len(self.classes) else ""
        notes.append(f"Held-out rows count by their weights.{nearest}")
        if self.weightless:
            notes.append(
                f"Domains {self.weightless} are left out, as all their rows have weight 0."
            )
        return notes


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


def fit_and_score(
    name: str, estimator: Any, fold: FoldRows, scorings: Sequence[DomainScoring], keep: bool
) -> FoldScores:
    """Fit a clone of the estimator, and score each held-out domain as a batch of its own."""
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
    return FoldScores(answers, fit_time, FoldModel(fold.preprocessor, model) if keep else None)


def make_fold(design: Design, held_out: Array, preprocessor: Any) -> FoldRows:
    train = design.training_rows(held_out)
    tests = [np.flatnonzero(design.domains == domain) for domain in held_out]
    rows, *batches = (_safe_indexing(design.X, part) for part in (train, *tests))
    y, ids = design.y[train], design.ids[train]
    weights = weights_of(design.weights, train)
    if preprocessor is not None:
        preprocessor = clone(preprocessor)
        rows = fit_transform_with_ids(preprocessor, rows, y, ids, weights)
        batches = [preprocessor.transform(batch) for batch in batches]
        for part in (rows, *batches):
            check_for_baselines(part, "The preprocessor's output")
    rows = rows.tocsr() if is_sparse(rows) else rows
    return FoldRows(rows, y, ids, weights, list(zip(batches, tests, strict=True)), preprocessor)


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
