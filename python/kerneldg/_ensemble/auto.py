"""A classifier for unseen domains that needs no settings."""

from functools import cache
from typing import Any, Self, cast

import numpy as np
from sklearn.base import (
    BaseEstimator,
    ClassifierMixin,
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
)
from sklearn.utils.validation import check_is_fitted

from .. import _native
from .._checks import DomainWarning, check_choice, warn
from .._compare.baselines import BASELINE_ROWS
from .._engine.data.sampling import sample_of_cells
from .._engine.data.training import Training
from .._engine.data.weights import ClassWeight, weigh_classes
from .._estimators.conventions import UsesDomainsAndWeights, all_or_nothing
from .._estimators.fit_input import Reading
from .._estimators.front import HoldsModel
from .._estimators.trust import MeasuresNovelty, check_coverage, seen_by
from .._estimators.validation import read_seed
from .._estimators.weights import check_class_weight
from .._folds import Fold
from .._model.combinations import Chain
from .._model.features import Expansion
from .._model.model import Model
from .._model.record import Head
from .._result_table import ResultTable
from .._rows import rows_differ
from .._selection.tasks import run_tasks, threads_per_task
from .._trust.holding_out import Trial
from .._trust.sources import observe
from .._typing import Array
from . import members
from .adapting import Adapting
from .knots import quantiles_of
from .members import Recipe
from .scalings import Scaling, Scalings
from .weighing import Weighing

# Members are weighed on at most this many rows, which is ample for a few weights.
WEIGHING_ROWS = 4000
# Probabilities this close together tell the user nothing.
_FLAT = 0.02


class AutoClassifier(
    UsesDomainsAndWeights,
    MeasuresNovelty,
    HoldsModel,
    ClassNamePrefixFeaturesOutMixin,
    ClassifierMixin,
    TransformerMixin,
    BaseEstimator,
):
    """A blend of MDA and pooled SVMs, weighed and calibrated on held-out source domains.

    Choosing one best model from a few domains is noisy, so six are averaged: MDA with four
    kernels and scalings, and two SVMs. Each is scored on three folds of whole source domains. The
    better ones weigh more, but the weights are shrunk toward equal. Scale the columns first unless
    they share a unit: only one member does not care.

    Above 12,000 rows the MDA members share one set of landmarks, whose number follows the data as
    in `MDA`. The SVMs train on at most 10,000 rows.

    Parameters
    ----------
    use_target_batch : bool
        Improve the answers for a domain from its own unlabelled rows, by those steps that pay on
        held-out source domains. A row's answer then depends on its batch: pass one whole domain at
        a time, or several with ``groups=``. A batch of under 6 rows is left as it is.
    n_jobs : int or None
        The most threads in all. None uses every core.
    random_state : int, RandomState or None
        Seeds the samples and landmarks of large data. Small data is fitted without chance.
    class_weight : dict, "balanced" or None
        As for `MDA`. It applies to the members and to their weighing.
    target_shares : None or "sources"
        With `use_target_batch`, "sources" is your promise that each batch holds the classes in
        about the sources' shares. It gains more, and **is wrong for any other batch**: of a ward
        of sick patients, it will call many healthy.

    Attributes
    ----------
    members_ : tuple of str
        The members' names.
    weights_ : ndarray of shape (n_members,)
        Their weights, which sum to 1.
    scores_ : ndarray of shape (n_members,)
        Their mean accuracy over the held-out source domains.
    adaptation_ : dict of str to float
        Only with `use_target_batch`: the steps that were kept, and the accuracy that each added on
        the held-out source domains. They were chosen there, so those gains are optimistic.
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    domains_ : ndarray of shape (n_domains,)
        The source domains' ids, sorted.

    Examples
    --------
    >>> from kerneldg import AutoClassifier, datasets
    >>> X, y, angle = datasets.load_rotated_digits()
    >>> model = AutoClassifier().fit(X, y, groups=angle)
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
            _native.threads_from(self.n_jobs)
            reading = Reading(lazy=True, class_weight=check_class_weight(self.class_weight))
            given = reading.whole(self, X, y, groups, sample_domain, sample_weight)
            self.classes_, self.domains_ = given.classes, given.domains
            self._fit(given.training, reading.class_weight, seed)
        return self

    def _fit(self, training: Training, class_weight: ClassWeight, seed: int) -> None:
        threads = self._threads
        sample = sample_of_cells(training, WEIGHING_ROWS, seed).in_memory()
        scalings = Scalings(training, quantiles_of(sample.X))

        @cache
        def scaled(scaling: Scaling) -> Training:
            return scalings.apply(scaling, sample).in_memory()

        @cache
        def median(scaling: Scaling, kernel: str) -> float:
            rows = scaled(scaling).X
            if scaling != "none" and not rows_differ(rows):  # the scaling left nothing
                return 0.0
            return _native.median_bandwidth(rows, kernel, threads)

        widths = {r: r.bandwidth_scale * median(r.scaling, r.kernel) for r in members.RECIPES}
        recipes = tuple(recipe for recipe, width in widths.items() if width)
        trial = Trial.of(sample, seed)
        each = threads_per_task(threads, len(training.labels), len(recipes))

        def weighted(rows: Training) -> Training:
            return weigh_classes(rows, class_weight).with_mean_weight_one()

        def score(task: tuple[Recipe, Fold]) -> Array:
            recipe, fold = task
            rows = scaled(recipe.scaling)
            part, seen = rows.subset(fold.train, pairwise=False)
            test = np.concatenate(fold.tests)
            scores = np.full((len(test), len(self.classes_)), -np.inf)
            scores[:, seen] = 0  # for a scaling that leaves nothing of this fold's rows
            if rows_differ(rows.X[fold.train]):
                model = members.fit_member(recipe, widths[recipe], weighted(part), seed, each)
                scores[:, seen] = model.scores(rows.X[test], each)
            return scores

        tasks = [(recipe, fold) for fold in trial.folds for recipe in recipes]
        results = run_tasks(score, tasks, threads, len(training.labels))
        count = len(recipes)
        self.members_ = tuple(recipe.name for recipe in recipes)
        nothing = np.empty((0, len(self.classes_)))
        scores = np.array([np.vstack([nothing, *results[i::count]]) for i in range(count)])
        weighing = self._weigh(scores, weighted(sample), trial.tests)
        alone = weighing.probabilities(scores)
        held_out = trial.record(trial.of_true_class(alone))
        leading = next(
            i for i in np.argsort(-self.weights_, kind="stable").tolist() if recipes[i].cost is None
        )
        whole, few = weighted(training), weighted(sample_of_cells(training, BASELINE_ROWS, seed))
        leader, fits = recipes[leading], sum(recipe.cost is None for recipe in recipes)
        drawn = members.draw_landmarks(leader, widths[leader], whole, scalings, fits, seed, threads)

        def fit(recipe: Recipe) -> Chain:
            rows, landmarks = scalings.apply(recipe.scaling, few if recipe.cost else whole), None
            if drawn:
                landmarks = members.scaled_candidates(drawn, scalings, recipe.scaling).landmarks()
            return members.fit_member(recipe, widths[recipe], rows, seed, each, landmarks)

        fitted = members.sharing_rows(run_tasks(fit, recipes, threads, len(training.labels)))
        pairs = zip(recipes, fitted, strict=True)
        chains = [Chain((*scalings.steps(r.scaling), *own.steps), own.head) for r, own in pairs]
        head: Head = weighing.head(chains, leading)
        if self.use_target_batch:
            sources = sample_of_cells(training, BASELINE_ROWS, seed)
            adapting = Adapting(
                trial, alone, weighted, sources, bool(self.target_shares), seed, threads
            )
            head, adapted, self.adaptation_ = adapting.fit(head)
            held_out = adapted or held_out
        if (
            len(alone)
            and np.ptp(alone, axis=1).mean() < _FLAT
            and not getattr(self, "adaptation_", {})
        ):
            warn(
                "On held-out source domains the members did no better than chance, so the "
                "probabilities are nearly equal for all classes. kerneldg.count_table shows "
                "whether the domains' class shares differ widely, which can cause this.",
                DomainWarning,
            )
        self._hold((), head, observe(training, held_out, seed, threads))

    def _weigh(self, scores: Array, sample: Training, tests: list[Array]) -> Weighing:
        held_out = sample.take(np.concatenate([np.empty(0, np.intp), *tests]))
        weighing = Weighing.fit(scores, held_out.labels, held_out.masses)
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
        return self._answer(Model.probabilities, X, groups)

    def predict(self, X: Any, groups: Any = None) -> Array:
        """Return the most probable class of each row. See `predict_proba` for `groups`."""
        return self._answer(Model.predict, X, groups)

    def predict_set(self, X: Any, coverage: float = 0.9, groups: Any = None) -> Array:
        """Return which classes each row may belong to: booleans of shape (n_new, n_classes).

        On held-out source domains, such sets held the true class for the share `coverage` of the
        rows. At a new domain that is an estimate, **not a guarantee**. A set always holds the
        predicted class. See `predict_proba` for `groups`.
        """
        check_coverage(coverage)
        return seen_by(self).held_out.sets(self._answer(Model.scores, X, groups), coverage)

    def transform(self, X: Any) -> Array:
        """Return the features of the MDA member with the most weight."""
        return self._answer(Model.transform, X)

    @property
    def _n_features_out(self) -> int:
        return len(cast(Expansion, self.model_.feature_steps[-1]).offset)

    def summary(self) -> ResultTable:
        """Return each member's weight and held-out accuracy, as a table that prints well."""
        check_is_fitted(self)
        values = np.column_stack([self.weights_, self.scores_])
        notes = (self.describe_adaptation(),) if hasattr(self, "adaptation_") else ()
        return ResultTable(values, self.members_, ("weight", "held-out accuracy"), "Members", notes)

    def describe_adaptation(self) -> str:
        """:meta private:"""
        steps = [f"{name} ({100 * gain:+.1f})" for name, gain in self.adaptation_.items()]
        if not steps:
            return "No use of the batch paid on held-out source domains, so none is made."
        return f"Uses the batch by {', '.join(steps)}; points gained on held-out source domains."
