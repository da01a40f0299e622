"""A classifier for unseen domains that needs no settings."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any, Self, cast

import numpy as np
from sklearn.base import (
    BaseEstimator,
    ClassifierMixin,
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
)
from sklearn.utils.validation import check_is_fitted

from ..._base import Array, native
from ..._base.checks import DomainWarning, check_choice, warn
from ..._base.frames import is_dask
from ..._base.messages import Message
from ..._base.result_table import ResultTable
from ..._base.rows import in_memory, rows_differ
from ..._base.text import position_names
from ..._base.threads import blas_threads, run_tasks, threads_per_task
from ..._engine.training import Training
from ..._engine.weights import ClassWeight, check_class_weight
from ..._holdout.calibration import Weighing, calibrated
from ..._model.heads import Temperature
from ..._model.model import Model
from ..._model.record import softmax, through
from ..._model.steps import Expansion
from ..base import HoldsModel, UsesDomainsAndWeights, all_or_nothing, answers_of
from ..distributed import Checked, TakesDask, lazily, read_source
from ..inputs import Reading, known_columns, read_seed
from ..trust import MeasuresNovelty, checked_answers
from .adapting import Adapting, describe_adaptation
from .members import Bases, Member, fit_members, members_for
from .relevance import column_notes

# Probabilities this close together tell the user nothing.
_FLAT = 0.02


def _held_out_scores(bases: Bases, members: list[Member], threads: int) -> Array:
    """Members of one basis by the trial's rows by classes, with -inf where a fold lacks a class."""
    trial, classes = bases.grouping.trial, bases.rows.names.classes
    parts = [np.empty((len(members), 0, len(classes)))]
    for fold, on in zip(trial.folds, bases.folds(members[0].basis), strict=True):
        X, seen = (
            bases.rows.X[np.concatenate(fold.tests)],
            np.searchsorted(classes, on.rows.names.classes),
        )
        parts.append(np.full((len(members), X.shape[0], len(classes)), -np.inf))
        parts[-1][:, :, seen] = 0  # for a scaling that leaves nothing of this fold's rows
        if rows_differ(on.rows.X):
            Z = through(on.steps, in_memory(X))
            fitted = fit_members(members, replace(on, steps=()), threads)
            parts[-1][:, :, seen] = [member.scores(Z, threads) for member in fitted]
    return np.concatenate(parts, axis=1)


class AutoClassifier(
    UsesDomainsAndWeights,
    TakesDask,
    MeasuresNovelty,
    HoldsModel,
    ClassNamePrefixFeaturesOutMixin,
    ClassifierMixin,
    TransformerMixin,
    BaseEstimator,
):
    """A blend of MDA and logistic regressions, weighed and calibrated on held-out source domains.

    Choosing one best model from a few domains is noisy, so several are averaged. The members differ
    in their kernel and in how closely they fit, and share one set of landmarks, which are averages
    of rows. They get the weights whose blend does best on three folds of whole source domains,
    shrunk toward equal. The columns may be in any units, and those that say nothing of the class,
    alone or in a pair, count for less.

    The MDA members learn from all rows, and the logistic ones from a sample of about 12,000.

    Parameters
    ----------
    use_target_batch : bool
        Improve the answers for a domain from its own unlabelled rows, by those steps that pay on
        held-out source domains. A row's answer then depends on its batch: pass one whole domain at
        a time, or several with ``groups=``. A batch of under 6 rows is left as it is.
    n_jobs : int or None
        The most threads in all. None uses every core.
    random_state : int, RandomState or None
        Seeds the landmarks, and the sample of large data.
    class_weight : dict, "balanced" or None
        Multiplies the weights of each class's rows, in the members and in their weighing.
        "balanced" gives every class the same total.
    target_shares : None or "sources"
        With `use_target_batch`, "sources" is your promise that each batch holds the classes in
        about the sources' shares. It gains more, and **is wrong for any other batch**: of a ward
        of sick patients, it will call many healthy. Never use it to estimate the shares.

    Attributes
    ----------
    members_ : tuple of str
        The members' names.
    weights_ : ndarray of shape (n_members,)
        Their weights, which sum to 1. Many are 0.
    scores_ : ndarray of shape (n_members,)
        Their mean accuracy over the held-out source domains.
    column_weights_ : ndarray of shape (n_features_in_,)
        How much each column counts, from 0 to 1, once all are on one scale.
    column_names_ : tuple of str
        Their names, which are kept after a `TableEncoder`.
    adaptation_ : dict of str to float
        Only with `use_target_batch`: the steps that were kept, and the accuracy that each added on
        the held-out source domains. They were chosen there, so those gains are optimistic.
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    domains_ : ndarray of shape (n_domains,)
        The source domains' ids, sorted.

    Notes
    -----
    **Columns** are scaled, and weighed by ``sqrt(1 - 2 / F)``, where F is the analysis-of-variance
    statistic, or by 0 where chance explains F. A column whose spread, or correlation with another,
    differs between the classes gets full weight; those two tests run on up to 1,000 columns. If the
    weights remove over a fifth of the variance, the members use them, and four more members see
    every column. Each fold learns its own weights.

    **The members**, for n rows, are:

    - MDA with an RBF kernel and an alpha of 2n or 10n, a Laplacian kernel and 10n, or a wide RBF
      kernel and 0.02n, 2n or 50n;
    - on up to 300 columns, MDA with a Laplacian kernel on quantiles, and an alpha of 0.02n or 2n;
    - logistic regression with an RBF kernel and a C of 10, a Laplacian kernel and 30, or a linear
      kernel and 0.5, 5 or 50.

    **The blend.** Each member is calibrated on the folds, and the weights minimise the Brier score
    there. Fitted weights follow the noise of a rare outcome, so they must beat the plain mean of
    the smoothest members (alpha of 0.02n, C of 0.5). That mean is used below a gain of 5 in
    log-likelihood, the fitted weights from 10, and a mix in between. Members with under a tenth of
    the largest weight are dropped, and the blend is calibrated.

    **Adapting to a batch** needs at least two source domains, and time and memory linear in the
    batch. A step is dropped if it costs over a point of accuracy on skewed, one-class or small
    batches.

    - Alignment matches the columns' location and scale to the sources', ignoring wild values. It
      fades as the predicted class shares depart from the sources', and skips sparse rows.
    - Self-training fits the batch's own probabilities, leaving each row's out of its answer.
    - Smoothing mixes in the probabilities of each row's five nearest neighbours.

    References
    ----------
    S. Hu, K. Zhang, Z. Chen and L. Chan, "Domain Generalization via Multidomain Discriminant
    Analysis", UAI 2019.

    L. Breiman, "Stacked Regressions", Machine Learning 24, 1996.

    Examples
    --------
    >>> from kerneldg import AutoClassifier, datasets
    >>> X, y, site = datasets.make_synthetic(random_state=0)
    >>> model = AutoClassifier().fit(X, y, groups=site)
    >>> model.summary().columns
    ('weight', 'held-out accuracy')
    """

    def __init__(
        self,
        *,
        use_target_batch: bool = False,
        n_jobs: int | None = None,
        random_state: Any = 0,
        class_weight: Any = None,
        target_shares: str | None = None,
    ) -> None:
        self.use_target_batch = use_target_batch
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.class_weight = class_weight
        self.target_shares = target_shares

    def fit(
        self,
        X: Any,
        y: Any,
        groups: Any = None,
        *,
        sample_domain: Any = None,
        sample_weight: Any = None,
    ) -> Self:
        """Weigh the members, and fit them on all rows.

        The arguments are those of `MDA.fit`, except that only the weights' ratios matter.
        """
        with all_or_nothing(self):
            check_choice("use_target_batch", self.use_target_batch, (False, True))
            check_choice("target_shares", self.target_shares, (None, "sources"))
            if self.target_shares and not self.use_target_batch:
                raise ValueError(
                    "target_shares speaks of a batch, so it needs use_target_batch=True."
                )
            seed = read_seed(self.random_state)
            native.threads_from(self.n_jobs)
            reading = Reading(lazy=True, class_weight=check_class_weight(self.class_weight))
            given = read_source(self, reading, X, y, groups, sample_domain, sample_weight)
            self.classes_, self.domains_ = given.names.classes, given.names.domains
            self.column_names_ = known_columns(self, X) or position_names(self.n_features_in_)
            self._fit(given, reading.class_weight, seed)
        return self

    def _fit(self, given: Checked, class_weight: ClassWeight, seed: int) -> None:
        threads, n = self._threads, given.n_rows
        with blas_threads(threads, n):
            bases = Bases.of(given.source, class_weight, seed, threads)
            trial, members = bases.grouping.trial, members_for(bases)
        self.members_ = tuple(member.name for member in members)

        def by_basis(
            work: Callable[[list[Member], int], Any], chosen: Iterable[int]
        ) -> dict[int, Any]:
            """The result for each chosen member, from one task for each basis."""
            tasks = defaultdict(list)
            for i in chosen:
                tasks[members[i].basis].append(i)
            each, lists = threads_per_task(threads, n, len(tasks)), list(tasks.values())
            results = run_tasks(
                lambda own: work([members[i] for i in own], each), lists, threads, n
            )
            return dict(sorted(zip(chain(*lists), chain(*results), strict=True)))

        scores = np.array(
            [*by_basis(partial(_held_out_scores, bases), range(len(members))).values()]
        )
        weighing = self._weigh(scores, bases.rows, trial.tests, members)
        by_relevance = [member.basis.by_relevance for member in members]
        self.column_weights_ = bases.column_weights(self.weights_[by_relevance].sum())
        projections = [i for i, member in enumerate(members) if member.alpha]
        leading = max(projections, key=self.weights_.__getitem__)
        kept = {leading, *np.flatnonzero(self.weights_).tolist()}
        bases.share_a_pass(members[i].basis for i in kept if members[i].alpha)
        chains = by_basis(lambda own, each: fit_members(own, bases.whole(own[0].basis), each), kept)
        model, blended = (
            Model(0, (bases.units,), weighing.head(chains, leading), self.classes_),
            weighing.blended(scores),
        )
        model = calibrated(model, trial, blended, bases.grouping, class_weight, threads)
        alone = softmax(cast(Temperature, model.head).adjusted(blended))
        if self.use_target_batch:
            model, self.adaptation_ = Adapting(bases, alone, bool(self.target_shares)).fit(model)
        self.model_ = model
        flat = len(alone) and np.ptp(alone, axis=1).mean() < _FLAT
        if flat and not getattr(self, "adaptation_", {}):
            warn(
                Message(
                    "On held-out source domains the members did no better than chance, so the "
                    "probabilities are nearly equal for all classes. Class shares that differ "
                    "widely between domains can cause this.",
                    python="kerneldg.count_table shows them.",
                    command="`kerneldg compare --report` shows them.",
                ),
                DomainWarning,
            )

    def _weigh(
        self, scores: Array, sample: Training, tests: list[Array], members: list[Member]
    ) -> Weighing:
        held_out = sample.take(np.concatenate([np.empty(0, np.intp), *tests]))
        weighing = Weighing.fit(scores, held_out, [member.smooth for member in members])
        self.weights_, self.scores_ = weighing.weights, np.full(len(scores), np.nan)
        if tests:
            masses = sample.masses
            share = np.concatenate([masses[test] / masses[test].sum() for test in tests])
            self.scores_ = (scores.argmax(axis=2) == held_out.labels) @ share / len(tests)
        return weighing

    def predict_proba(self, X: Any, groups: Any = None) -> Array:
        """Return calibrated probabilities of shape (n_new, n_classes), in `classes_` order.

        With `use_target_batch`, `groups` gives the rows' domain ids, if X holds several domains.
        Each is then adapted to on its own. The ids are not matched with those of `fit`.
        """
        if is_dask(X):
            return cast(Array, lazily(self, "predict_proba", X))
        return answers_of(self, X, groups).probabilities

    def predict(self, X: Any, groups: Any = None) -> Array:
        """Return the most probable class of each row. See `predict_proba` for `groups`."""
        return self._apply("predict", Model.predict, X, groups)

    def predict_set(self, X: Any, coverage: float = 0.9, groups: Any = None) -> Array:
        """Return which classes each row may belong to: booleans of shape (n_new, n_classes).

        On held-out source domains, such sets held the share `coverage` of each class's
        rows. At a new domain that is an estimate, **not a guarantee**. A set always holds the
        predicted class. See `predict_proba` for `groups`.
        """
        if is_dask(X):
            return cast(Array, lazily(self, "predict_set", X, coverage))
        return checked_answers(self, X, coverage, groups).sets(coverage)

    def transform(self, X: Any) -> Array:
        """Return the features of the MDA member with the most weight."""
        return self._apply("transform", Model.transform, X)

    @property
    def _n_features_out(self) -> int:
        return len(cast(Expansion, self.model_.feature_steps[-1]).offset)

    def summary(self) -> ResultTable:
        """Return each member's weight and held-out accuracy, as a table that prints well."""
        check_is_fitted(self)
        values = np.column_stack([self.weights_, self.scores_])
        notes = column_notes(self)
        if hasattr(self, "adaptation_"):
            notes += (describe_adaptation(self.adaptation_),)
        return ResultTable(values, self.members_, ("weight", "held-out accuracy"), "Members", notes)
