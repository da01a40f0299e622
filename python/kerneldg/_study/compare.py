"""Leave-one-domain-out comparison of any estimators with pooled baselines."""

import math
import time
import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.dummy import DummyRegressor
from sklearn.utils import _safe_indexing, get_tags
from sklearn.utils.parallel import Parallel, delayed

from .._base import Array
from .._base.checks import ShiftWarning, as_ids, as_rows, check_choice, check_number, encode
from .._base.frames import refuse_dask
from .._base.messages import Message
from .._base.native import threads_from
from .._base.rows import is_sparse, members_of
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
    PooledNearest,
    ScoredLogistic,
    ScoredRidge,
    ScoredSVM,
)
from .._estimators.domain_scorer import per_domain
from .._estimators.ensemble.classifier import AutoClassifier
from .._estimators.ensemble.regressor import AutoRegressor
from .._estimators.inputs import continuous_values, encode_classes, require_two_classes
from .._estimators.preprocessing.table_encoder import TableEncoder
from .._estimators.projection.base import KernelProjection, specification_of
from .._estimators.projection.mda import MDA
from .._estimators.routing import (
    fit_transform_with_ids,
    fit_with_ids,
    inner_estimators,
    searched_names,
    unweighted_parts,
)
from .._estimators.search import MDACV
from .._holdout.fitting import require_room
from .._holdout.folds import deal, home_domains, ids_for_fitting, subject_folds
from .._holdout.scoring import (
    RMSE,
    HeldOutScorer,
    Outcome,
    Predictions,
    ScoreTable,
    ask,
    check_scorer,
    class_scorer,
    copy_of,
    joined,
    methods_read,
    metric_module,
    metric_of,
    score_or_reason,
    takes_weights,
    value_scorer,
)
from .._model.coding import never_refusing
from .by_site import (
    LabelDraw,
    LocalLabels,
    SiteGain,
    can_be_updated,
    draw_labels,
    local_labels,
    site_gain,
)
from .comparison import Comparison, KeptAnswers
from .importances import FoldModel, domains_to_use, permutation_importances
from .leaks import refuse_leaks
from .new_site import replayable

# The arguments of `compare`, validated, and the folds that they give.


def check_for_baselines(X: Any, name: str) -> None:
    try:
        as_rows(X, name)
    except ValueError as error:
        raise ValueError(
            f"{error} The pooled baselines need finite numbers too, so give compare any imputer "
            "or encoder as preprocessor=, such as TableEncoder()."
        ) from None


def read_task(estimators: Any, task: str | None) -> str:
    """Refuse what is not an estimator for the task, which is by default that of the estimators."""
    check_choice("task", task, (None, "classification", "regression"))
    if not isinstance(estimators, Mapping) or not all(isinstance(key, str) for key in estimators):
        raise ValueError(
            "estimators must map names to estimators, as in {'MDA': MDA()}, or be None for the "
            "default method."
        )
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


def default_method(task: str | None, class_weight: Any) -> dict[str, Any]:
    """What `kerneldg fit` saves if it is given no method."""
    if task == "regression":
        return {"auto": AutoRegressor()}
    return {"auto": AutoClassifier(class_weight=class_weight)}


def _rows_to_test(subjects: Array, domains: Array) -> Array | None:
    """None for all rows. If that costs a fold half its training rows, each subject's home rows."""
    sizes, visits = np.bincount(domains), np.bincount(subjects)
    domain, subject = np.divmod(np.unique(domains * len(visits) + subjects), len(visits))
    left = len(domains) - np.bincount(domain, visits[subject])
    if (2 * left > len(domains) - sizes).all():
        return None
    at_home = home_domains(subjects, domains) == domains
    return np.asarray(at_home | ~np.isin(domains, domains[at_home]))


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
    subjects: Array | None = None  # a number for each row's subject
    tested: Array | None = None  # which rows are scored, if not all
    one_site: bool = False  # if so, the domains are folds of its subjects

    @classmethod
    def read(
        cls,
        X: Any,
        y: Any,
        groups: Any,
        sample_weight: Any,
        task: str,
        preprocessor: Any,
        subjects: Any = None,
    ) -> Self:
        refuse_dask(X, "X")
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
        if subjects is not None:
            subjects = encode(as_ids(subjects, "subjects", X.shape[0]), "subjects")[1]
            groups = np.zeros(X.shape[0], int) if groups is None else groups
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
                subjects = None if subjects is None else subjects[rows]
        if task == "regression":
            classes, y = np.empty(0), continuous_values(y)
            if not np.ptp(y):
                raise ValueError(f"y is {y[0]:g} in every row, so there is nothing to predict.")
        else:
            classes, labels = encode_classes(y)
            require_two_classes(classes)
            y = classes[labels]
        names, domains = encode(ids, "groups")
        refuse_leaks(X, y, ids, subjects)
        if one_site := len(names) < 2:
            if subjects is None or not np.ptp(subjects):
                raise ValueError(
                    Message(
                        "groups has one domain, so none can be held out.",
                        python="To hold out subjects, pass two or more as subjects=. For "
                        "held-out rows, use sklearn.model_selection.cross_validate.",
                        command="To hold out subjects, name their column with --subject.",
                    )
                )
            ids = np.char.add("fold ", (subject_folds(subjects, y) + 1).astype(str)).astype(object)
            names, domains = encode(ids, "groups")
        tested = None if subjects is None else _rows_to_test(subjects, domains)
        return cls(
            X, y, classes, ids, names, domains, weights, rows, lost, subjects, tested, one_site
        )

    @property
    def tested_domains(self) -> Array:
        """Each row's domain, or the number of domains for a row that is never scored."""
        if self.tested is None:
            return self.domains
        return np.where(self.tested, self.domains, len(self.names))

    def deal(self, max_folds: int | None, seed: int) -> list[Array]:
        """The domains that each fold holds out."""
        if max_folds is None or max_folds >= len(self.names):
            return list(np.arange(len(self.names))[:, None])
        order = np.random.default_rng(seed).permutation(len(self.names))
        # Domains count equally in a mean, so each fold gets as many, whatever their rows.
        return members_of(deal(np.ones(len(order), int), order, max_folds))

    def training_rows(self, held_out: Array) -> Array:
        """The rows of other domains, without those of any subject that the fold scores."""
        away = np.isin(self.domains, held_out)
        if self.subjects is not None:
            away |= np.isin(self.subjects, self.subjects[np.isin(self.tested_domains, held_out)])
        if away.all():
            raise ValueError(
                f"Holding out {self.names[held_out].tolist()} and its subjects leaves no row to "
                "train on. The study needs more subjects, or more folds."
            )
        return np.flatnonzero(~away)

    def labels_to_try(self, seed: int) -> tuple[dict[int, LabelDraw], list[str]]:
        """The rows to update on, by domain, and notes. One site's folds are no new sites."""
        if self.one_site:
            return {}, []
        members = members_of(self.tested_domains)[: len(self.names)]
        return draw_labels(members, self.y, self.subjects, self.weights, seed)

    def subject_notes(self) -> list[str]:
        if self.one_site:
            return [
                f"There is one site, so the domains are {len(self.names)} folds of whole subjects. "
                "The scores and intervals are for new subjects at this site, not for a new site."
            ]
        if self.subjects is None:
            return []
        away = home_domains(self.subjects, self.domains) != self.domains
        if not away.any():
            return []
        note = (
            f"Subjects with rows in several domains: {len(np.unique(self.subjects[away])):,}. No "
            "fold trains on a subject that it scores."
        )
        if self.tested is not None:
            note += (
                " To leave rows to train on, each is scored in one of its domains, which makes "
                f"{self.tested.sum():,} of {len(away):,} rows."
            )
        return [note]

    def fold_notes(self, dealt: list[Array]) -> list[str]:
        """Refuse folds that cannot be trained, and say what limits the others."""
        names, notes, unseen = self.names, self.subject_notes(), []
        labels = np.unique(self.y, return_inverse=True)[1]
        for held_out in dealt if len(self.classes) else ():
            known = np.unique(labels[self.training_rows(held_out)])
            if len(known) < 2:
                raise ValueError(
                    f"Holding out {names[held_out].tolist()} leaves one class to train on. Each "
                    "fold's source domains need two."
                )
            lacking = np.intersect1d(self.tested_domains[~np.isin(labels, known)], held_out)
            unseen += names[lacking].tolist()
        if len(dealt) < len(names):
            notes.append(
                f"The domains were dealt into {len(dealt)} folds. Those in one fold share a model, "
                "so the intervals may be too narrow."
            )
        if len(names) - max(map(len, dealt)) == 1:
            unit = "rows" if self.subjects is None else "subjects"
            notes.append(
                "A fold has one source domain, so no method can learn there how domains differ, "
                f"and the baselines are tuned on held-out {unit} instead."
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


# The scores of a comparison.


# Each block costs every method a score of nearly all rows. At 50, Student's multiplier is within
# 3% of its limit.
_JACKKNIFE_BLOCKS = 50
_OWN_SPREAD = (
    "This score is measured against each domain's own spread, so a domain with little spread can "
    "outweigh all the others. RMSE has no such fault."
)


# Where always giving one answer scores more than this, accuracy says little about a method.
_LOPSIDED = 0.8


def default_score(design: Design, estimators: Mapping[str, Any]) -> tuple[str, list[str]]:
    """The headline if none is asked for, and a note if it is not the usual one."""
    if not len(design.classes):
        return RMSE, []
    masses = np.zeros((len(design.names), len(design.classes)))
    labels = np.unique(design.y, return_inverse=True)[1]
    np.add.at(masses, (design.domains, labels), 1 if design.weights is None else design.weights)
    constant = (masses / masses.sum(axis=1, keepdims=True)).mean(axis=0).max()
    if round(constant, 9) <= _LOPSIDED:
        return "accuracy", []
    name = "roc_auc" if len(design.classes) == 2 else "roc_auc_ovr"
    needed = methods_read(class_scorer(name, design.classes))
    known = [one for one in estimators.values() if hasattr(one, "predict")]  # a stack is not yet
    if not all(any(hasattr(one, method) for method in needed) for one in known):
        name = "balanced_accuracy"
    return name, [
        f"Always answering the commonest class has an accuracy of {constant:.0%}, so the score "
        f"is {name}."
    ]


def _name_of(scoring: Any) -> str:
    if isinstance(scoring, str):
        return scoring
    name = getattr(metric_of(scoring), "__name__", "score")
    return f"neg_{name}" if getattr(scoring, "_sign", 1) < 0 else name


def _needs_classes(scorer: Any) -> bool:
    module = metric_module(scorer)
    return module.startswith("sklearn.metrics") and not module.endswith("regression")


def named_scores(scoring: Any, default: str) -> dict[str, Any]:
    """`compare`'s parameter, which is one score, a list or a dict, as scorings by name."""
    if isinstance(scoring, Mapping):
        if not all(isinstance(name, str) for name in scoring):
            raise ValueError("A dict for scoring must map names to scorers.")
        given = list(scoring.values())
    else:
        given = list(scoring) if isinstance(scoring, list | tuple) else [scoring]
    if not given:
        raise ValueError("scoring is empty. Give at least one score.")
    given = [default if per_domain(one) is None else per_domain(one) for one in given]
    for one in given:
        check_scorer(one)
    names = list(scoring if isinstance(scoring, Mapping) else map(_name_of, given))
    if twice := [name for name in names if names.count(name) > 1]:
        raise ValueError(
            f"Two scores are called {twice[0]!r}. If they differ, name them in a dict."
        )
    return dict(zip(names, given, strict=True))


@dataclass(frozen=True, eq=False)
class NamedScore:
    """One of the comparison's scores."""

    name: str
    held_out: HeldOutScorer

    @classmethod
    def of(cls, name: str, scoring: Any, design: Design) -> Self:
        y, classes, weights = design.y, design.classes, design.weights
        scorer = class_scorer(scoring, classes) if len(classes) else value_scorer(scoring, y)
        if not len(classes) and _needs_classes(scorer):
            raise ValueError(
                f"The score {name} needs classes, and a regression has none. Try {RMSE} or "
                "neg_mean_absolute_error."
            )
        if weights is not None and not takes_weights(scorer):
            raise ValueError(f"The score {name} must take sample_weight, to weigh held-out rows.")
        held_out = HeldOutScorer(scorer, design.X, y, classes, weights)
        held_out = held_out.for_tests(members_of(design.tested_domains)[: len(design.names)])
        if scoring in ("r2", "explained_variance") and held_out.note is None:
            held_out = replace(held_out, note=_OWN_SPREAD)
        # Only pooling needs the rows, which would otherwise travel to the workers with each task.
        return cls(name, held_out if held_out.pools else replace(held_out, X=None))

    def check_responses(self, method: str, estimator: Any) -> None:
        needed = methods_read(self.held_out.scorer)
        if not any(hasattr(estimator, response) for response in needed):
            raise ValueError(
                f"The score {self.name} needs {' or '.join(needed)}, which {method!r} lacks. "
                "Leave that method out, or choose another score."
            )

    def summarize(
        self, outcomes: Mapping[str, Sequence[Outcome | str]], names: Array
    ) -> tuple[ScoreTable, list[str]]:
        """The table and its notes, from each method's `Answer.outcomes` on the domains `names`."""
        scorer, problems = self.held_out, dict[int, str]()
        for method, row in outcomes.items():
            for j, outcome in enumerate(row):
                if isinstance(outcome, str):
                    problems.setdefault(j, f"{method} has no score: {outcome}")
        if len(problems) == len(names):
            raise ValueError(
                f"No domain has a score from every method. On the first, {problems[0]}"
            )
        notes = [scorer.note] if scorer.note else []
        for j, problem in sorted(problems.items()):
            notes.append(f"Domain {names[j]} is left out of every summary, as {problem}")
        every = np.array(list(outcomes.values()), object)
        usable = np.delete(every, list(problems), axis=1)
        table = scorer.table(usable, _JACKKNIFE_BLOCKS)
        own = np.array([[o if isinstance(o, float) else math.nan for o in row] for row in every])
        own[:, np.delete(np.arange(len(names)), list(problems))] = table.own
        if table.pooled is None or table.pseudo_values is None:
            return ScoreTable(own), notes

        for method, score, parts in zip(outcomes, table.pooled, usable, strict=True):
            if math.isnan(score):
                why = score_or_reason(scorer.score, joined(parts, scorer.classes))[1]
                why = why or "They hold one class."
                raise ValueError(
                    " ".join([f"The pooled predictions of {method} have no score. {why}", *notes])
                )
        if table.pseudo_values.shape[1] < min(usable.shape[1], _JACKKNIFE_BLOCKS):
            notes.append("Without some domain the score is undefined, so there are no intervals.")
            return ScoreTable(own, table.pooled, table.pseudo_values[:, :0]), notes
        return ScoreTable(own, table.pooled, table.pseudo_values), notes


class Answer(NamedTuple):
    """One method on one domain: its predictions, and each score's outcome or why it has none."""

    kept: Predictions
    outcomes: list[Outcome | str]


def _outcome(scorer: HeldOutScorer, model: Any, batch: Any, kept: Predictions) -> Outcome | str:
    try:
        outcome = scorer.outcome(model, batch, kept.rows, kept)
    except ValueError as error:  # one domain too small or of one class must not end the run
        return Message(error)
    undefined = isinstance(outcome, float) and not math.isfinite(outcome)
    return "The score is undefined there." if undefined else outcome


def answer(scorings: Sequence[NamedScore], model: Any, batch: Any, rows: Array) -> Answer:
    """Ask the model once about one domain, for all the scores and for the user to keep."""
    first, reads = scorings[0].held_out, [scoring.held_out.reads(model) for scoring in scorings]
    classes = first.classes
    if len(classes):
        classes = np.asarray(getattr(model, "classes_", classes))
    answers: dict[str, Array] = {}
    refusals: dict[str, str] = {}
    for method in sorted(set().union(*reads)):
        try:
            answers |= ask(model, [method], batch)
        except ValueError as error:  # such as a batch too small to scale
            refusals[method] = Message(error)
    shapes = {"predict": (len(rows),), "predict_proba": (len(rows), len(classes))}
    for method in sorted(shapes.keys() - answers.keys() - refusals.keys()):
        # No score needs this answer, so a model that cannot give it must not end the run.
        with suppress(ValueError, NotImplementedError, AttributeError):
            given = ask(model, [method], batch)
            answers |= {key: value for key, value in given.items() if value.shape == shapes[key]}
    weights = weights_of(first.weights, rows)
    kept = Predictions(rows, first.y[rows], classes, answers, weights)
    outcomes: list[Outcome | str] = []
    for scoring, own in zip(scorings, reads, strict=True):
        why = [refusals[method] for method in own if method in refusals]
        outcomes.append(why[0] if why else _outcome(scoring.held_out, model, batch, kept))
    return Answer(kept, outcomes)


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
