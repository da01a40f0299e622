"""Fitting `AutoClassifier`'s adaptation to the batch."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from scipy.special import gammaln

from ..._base import Array
from ..._base.rows import dense, is_sparse, members_of, rows_differ
from ..._base.threads import blas_threads, run_tasks, threads_per_task
from ..._engine.kernels import KernelSpec
from ..._engine.moments import FeatureMap, Moments
from ..._engine.nystrom import LandmarkSolver
from ..._engine.training import Training, group_means
from ..._holdout.calibration import Weighing, inverse_temperature, tempered, with_scores
from ..._holdout.folds import Trial
from ..._holdout.landmarks import MEDIAN_ROWS
from ..._model.adaptation import (
    SMALLEST_BATCH,
    Adapted,
    Alignment,
    Batch,
    Refinement,
    SelfTraining,
    SharePull,
    Smoothing,
)
from ..._model.heads import LEAST_PROBABILITY, Chain, LinearHead
from ..._model.model import Model
from ..._model.record import Head, softmax
from ..._model.steps import AlignBatch
from ..projection.mda import ALPHA_PER_ROW
from .members import Bases, fit_mda

# Members that see each domain after it has been aligned with the others.


_KERNELS = KernelSpec("rbf", scale=1.2), KernelSpec("laplacian")
# Of a column's whole variance. Without it, one that barely varies in a batch would be blown up.
_VARIANCE_FLOOR = 0.1
_ROUNDS = 3
# A value this many of the sources' deviations from its batch's median must not move the batch.
_WILD = 6


@dataclass(frozen=True, eq=False)
class _Classes:
    """Each class's mean and variance, once every domain's offset is taken out."""

    means: Array  # (c, d)
    variances: Array
    floor: Array

    @staticmethod
    def of(training: Training) -> "_Classes":
        X, labels, domains, ones = (
            training.X,
            training.labels,
            training.domains,
            np.ones(len(training.X)),
        )
        sizes, c, shifted = np.bincount(domains), int(labels.max()) + 1, X
        for _ in range(_ROUNDS):
            residuals = X - group_means(shifted, labels, c, ones)[labels]
            offsets = group_means(residuals, domains, len(sizes), ones)
            shifted = X - (offsets * (sizes / (sizes + 1))[:, np.newaxis])[domains]
        means = group_means(shifted, labels, c, ones)
        variances = group_means((shifted - means[labels]) ** 2, labels, c, ones)
        return _Classes(
            means, variances, np.where(np.ptp(X, axis=0) > 0, _VARIANCE_FLOOR * X.var(axis=0), 1)
        )

    def step(self, labels: Array, stretch: bool) -> AlignBatch:
        """To the moments of a domain with the class shares of these labels."""
        shares = np.bincount(labels, minlength=len(self.means)) / len(labels)
        mean = shares @ self.means
        variance = shares @ (self.variances + (self.means - mean) ** 2)
        return AlignBatch(
            mean,
            variance if stretch else None,
            self.floor,
            _WILD * np.sqrt(self.floor / _VARIANCE_FLOOR),
        )


def _over_all_classes(member: Chain, seen: Array, n_classes: int) -> Chain:
    """A class that the rows lacked scores minus infinity."""
    assert isinstance(member.head, LinearHead)
    weights, bias = np.zeros((len(member.head.weights), n_classes)), np.full(n_classes, -np.inf)
    weights[:, seen], bias[seen] = member.head.weights, member.head.bias
    return replace(member, head=LinearHead(weights, bias))


def fit_aligned(bases: Bases, train: Array, threads: int) -> list[Chain]:
    """MDA with two kernels, on domains that are moved, and on domains that are stretched too.

    It learns from the sample's rows `train`. The landmarks move with their groups' rows.
    """
    averages, n_classes = bases.grouping.averages, len(bases.rows.names.classes)
    training, seen = bases.rows.subset(train, pairwise=False)
    training = replace(training.with_mean_weight_one(), X=dense(training.X[:]))
    classes, chains, landmarks = _Classes.of(training), [], None
    for stretch in False, True:
        X = np.empty(training.X.shape)
        # A source's labels are known, so it is aligned for its own class shares.
        for rows in members_of(training.domains):
            X[rows] = classes.step(training.labels[rows], stretch)(training.X[rows])
        if landmarks is None:
            landmarks = bases.units(
                averages.without(train, (X - training.X) * bases.units.scale)[1]
            )
        aligned, step = replace(training, X=X), classes.step(training.labels, stretch)
        some = X[:: 1 + len(X) // MEDIAN_ROWS]
        for spec in _KERNELS:
            kernel = spec.settle(some if rows_differ(some) else X, threads)
            features = FeatureMap.of(kernel, landmarks, None, averages.free_of_rows, threads)
            solver = LandmarkSolver(features, Moments.of(features, aligned, threads), threads)
            member = fit_mda(ALPHA_PER_ROW, solver, threads)
            chains.append(
                _over_all_classes(replace(member, steps=(step, *member.steps)), seen, n_classes)
            )
    return chains


# Which steps of adaptation pay, on batches from held-out source domains.
#
# A step is kept if it gains on whole domains, and if the steps so far then cost next to nothing on
# the batches that mislead them: skewed ones, those of one class, and small ones.


# A step is followed in proportion to its gain in standard errors: not at all below the first of
# these, and fully from the second. On 15 real sets, all or nothing gained less and lost more.
_LEAST_EVIDENCE, _FULL_EVIDENCE = 0.25, 2.5
_LEAST_GAIN = 1e-4
# The accuracy that may be lost on each misleading kind of batch, and a share of any great gain.
_MOST_LOSS, _GREAT_GAIN, _SHARE_OF_GAIN = 0.01, 0.1, 0.2
# Probabilities to this power give an accuracy that is less noisy than counting.
_SHARPNESS = 6
_SMALL_ROWS = 12
_RAREST = 0.02
_MOST_BATCHES = 150

# A step as it is for each fold.
Option = Callable[[int], Refinement]


def misleading(labels: Array, rng: np.random.Generator) -> Iterator[tuple[str, Array]]:
    """Batches from one domain, as their kind and their places in it."""
    classes, firsts, code = np.unique(labels, return_index=True, return_inverse=True)
    code = np.argsort(np.argsort(firsts))[code]  # the draws must not depend on the classes' names
    for _ in range(2):
        kept = _RAREST ** rng.random(len(classes))
        yield "skewed", np.flatnonzero(rng.random(len(labels)) < (kept / kept.max())[code])
    for own in range(len(classes)):
        yield "one class", np.flatnonzero(code == own)
    for part in np.array_split(rng.permutation(len(labels)), -(-len(labels) // _SMALL_ROWS)):
        yield "small", part


@dataclass(frozen=True, eq=False)
class Batches:
    """Batches of one kind, with their probabilities after the steps so far."""

    batches: list[Batch]
    folds: list[int]
    places: list[Array]  # among the held-out rows
    P: list[Array]

    def sample(self, rng: np.random.Generator) -> "Batches":
        kept = np.sort(rng.permutation(len(self.batches))[:_MOST_BATCHES])
        return Batches(*([own[i] for i in kept] for own in vars(self).values()))

    def after(self, option: Option, extent: float = 1.0) -> "Batches":
        refined = [
            option(fold).partly(batch, P, extent) if batch.n_rows >= SMALLEST_BATCH else P
            for batch, fold, P in zip(self.batches, self.folds, self.P, strict=True)
        ]
        return Batches(self.batches, self.folds, self.places, refined)

    @property
    def rows(self) -> Array:
        return np.concatenate(self.places)


@dataclass(frozen=True, eq=False)
class Gate:
    """`labels` and `masses` are those of the held-out rows."""

    labels: Array
    masses: Array

    def _shares(self, trials: Batches) -> Array:
        masses = self.masses[trials.rows]
        return np.asarray(masses / masses.sum())

    def _credit(self, trials: Batches) -> Array:
        P = np.vstack(trials.P)
        sharp = (P / P.max(axis=1, keepdims=True)) ** _SHARPNESS
        return np.asarray(sharp[np.arange(len(P)), self.labels[trials.rows]] / sharp.sum(axis=1))

    def accuracy(self, trials: Batches) -> float:
        right = np.vstack(trials.P).argmax(axis=1) == self.labels[trials.rows]
        return float(self._shares(trials) @ right)

    def _gain(self, before: Batches, after: Batches) -> tuple[float, float]:
        """With its standard error: over rows or over batches, whichever is larger."""
        shares, change = self._shares(before), self._credit(after) - self._credit(before)
        gain = float(shares @ change)
        terms = shares * (change - gain)
        starts = np.cumsum([0, *map(len, before.places)])[:-1]
        return gain, float(
            max(np.linalg.norm(terms), np.linalg.norm(np.add.reduceat(terms, starts)))
        )

    def choose(
        self, stages: Sequence[Sequence[Option]], whole: Batches, others: list[Batches]
    ) -> tuple[list[tuple[Option, float, float]], list[Batches]]:
        """At most one option of each stage, with its extent and gain; and all the trials after."""
        kept, first, unrefined = [], whole, others
        for options in stages:
            ranked = [(*self._gain(whole, whole.after(option)), option) for option in options]
            for gain, error, option in sorted(ranked, key=lambda own: -own[0]):
                if gain <= max(_LEAST_EVIDENCE * error, _LEAST_GAIN):
                    continue
                extent = gain / max(gain, _FULL_EVIDENCE * error)
                after = whole.after(option, extent)
                great = max(0, self._gain(first, after)[0] - _GREAT_GAIN)
                refined = [trials.after(option, extent) for trials in others]
                losses = (-self._gain(*pair)[0] for pair in zip(unrefined, refined, strict=True))
                if all(loss < _MOST_LOSS + _SHARE_OF_GAIN * great for loss in losses):
                    kept.append((option, extent, self.accuracy(after) - self.accuracy(whole)))
                    whole, others = after, refined
                    break
        return kept, [whole, *others]


_ALIGNED_WEIGHT = 2 / 3
# An alignment may reach as far as this share of the held-out domains depart from the sources.
_REACHES = 0.3, 0.6, 0.9
_ANY_DEPARTURE = 2.0
# A batch of this size has a usable mean, however large the source domains are.
_ENOUGH_ROWS = 24
_CONCENTRATIONS = 10 ** np.arange(-1, 4.1, 0.25)
_SLACK_TIMES_CONCENTRATION = 10
# In place of a fold's number: the model itself.
_FINAL = -1


def _concentration(table: Array) -> float:
    """Of the Dirichlet distribution that best explains the domains' class counts."""
    prior = _CONCENTRATIONS[:, np.newaxis, np.newaxis] * table.sum(axis=0) / table.sum()
    total = prior.sum(axis=2)
    fit = (gammaln(prior + table) - gammaln(prior)).sum(axis=2)
    fit += gammaln(total) - gammaln(total + table.sum(axis=1))
    return float(_CONCENTRATIONS[fit.sum(axis=1).argmax()])


def _in_every_fold(*refinements: Refinement) -> list[Option]:
    return [partial(lambda own, _: own, refinement) for refinement in refinements]


@dataclass(frozen=True, eq=False)
class Adapting:
    bases: Bases
    alone: Array  # the held-out rows' probabilities, each on its own
    same_shares: bool  # whether the user promises that

    @property
    def trial(self) -> Trial:
        return self.bases.grouping.trial

    @cached_property
    def _held_out(self) -> Training:
        return self.bases.rows.take(self.trial.rows)

    @cached_property
    def _table(self) -> Array:
        return self.bases.grouping.sample.census.cells.table

    @cached_property
    def _trials(self) -> list[Batches]:
        """Whole domains, and then each misleading kind."""
        rng, start = np.random.default_rng(self.bases.grouping.seed), 0
        kinds: dict[str, list[tuple[Batch, int, Array, Array]]] = defaultdict(list)
        for number, fold in enumerate(self.trial.folds):
            for test in fold.tests:
                parts = [("whole", np.arange(len(test)))]
                if not self.same_shares:
                    parts += misleading(self.trial.data.labels[test], rng)
                for kind, own in parts:
                    P = self.alone[start + own]
                    batch = Batch(self.bases.rows.X[test[own]], P, 1)
                    kinds[kind].append((batch, number, start + own, P))
                start += len(test)
        whole, *others = (Batches(*map(list, zip(*own, strict=True))) for own in kinds.values())
        return [whole, *(trials.sample(rng) for trials in others)]

    def _aligned_heads(self) -> Callable[[int], Head]:
        """For each fold, and on demand for the model itself."""
        data, folds, whole = self.trial.data, self.trial.folds, self._trials[0]
        threads = self.bases.threads
        each = threads_per_task(threads, len(data.labels), len(folds))
        fit = partial(fit_aligned, self.bases, threads=each)
        members = run_tasks(fit, [fold.train for fold in folds], threads, len(data.labels))
        scores = [
            np.array([member.scores(batch.X, threads) for member in members[fold]])
            for batch, fold in zip(whole.batches, whole.folds, strict=True)
        ]
        stacked = np.hstack(scores)
        weighing = Weighing.fit(stacked, self._held_out)

        def head(own: list[Chain]) -> Head:
            kept = np.flatnonzero(weighing.weights).tolist()
            blend = weighing.head({i: own[i] for i in kept}, kept[0])
            return tempered(blend, weighing.blended(stacked), self._held_out)

        heads = list(map(head, members))
        return lambda fold: (
            head(fit(np.arange(len(data.labels)))) if fold == _FINAL else heads[fold]
        )

    def _stages(self) -> list[list[Option]]:
        shares, rows = (
            self._table.sum(axis=0) / self._table.sum(),
            float(np.median(self._table.sum(axis=1))),
        )
        training = _in_every_fold(SelfTraining(0.5, 1), SelfTraining(0.5, 3))
        smoothing = _in_every_fold(Smoothing(0.5), Smoothing(0.8))
        reaches, aligning = [_ANY_DEPARTURE], []
        if not self.same_shares:
            departures = [batch.departure(shares) for batch in self._trials[0].batches]
            reaches = np.quantile(departures, _REACHES).tolist()
        if not is_sparse(self.bases.rows.X):  # aligned rows would be dense
            head_of = self._aligned_heads()

            def align(reach: float, fold: int) -> Refinement:
                return Alignment(
                    head_of(fold), _ALIGNED_WEIGHT, shares, reach, min(rows, _ENOUGH_ROWS)
                )

            aligning = [partial(align, reach) for reach in reaches]
        if not self.same_shares:
            return [list(aligning), training, smoothing]
        slack = _SLACK_TIMES_CONCENTRATION / _concentration(self._table)
        usual = min(rows, float(np.median([batch.n_rows for batch in self._trials[0].batches])))
        pulling = _in_every_fold(SharePull(shares, slack, usual), SharePull(shares, 0.0, usual))
        return [list(aligning), pulling, training, pulling, smoothing, pulling]

    def fit(self, model: Model) -> tuple[Model, dict[str, float]]:
        """The calibrated model with the steps that pay, and each step's gain in accuracy."""
        assert model.head is not None
        assert model.seen is not None
        unchanged = replace(model, head=Adapted(model.head, (), np.empty(0), 1.0))
        sizes = list(map(len, self.trial.tests))
        if not self.trial.whole_domains or max(sizes) < SMALLEST_BATCH:
            return unchanged, {}
        stages, gate = self._stages(), Gate(self._held_out.labels, self._held_out.masses)
        with blas_threads(1):
            kept, trials = gate.choose(stages, self._trials[0], self._trials[1:])
        if not kept:
            return unchanged, {}
        refinements, gains = tuple(option(_FINAL) for option, *_ in kept), dict[str, float]()
        for refinement, (*_, gain) in zip(refinements, kept, strict=True):
            gains[refinement.title] = gains.get(refinement.title, 0) + gain
        factor, values = self._calibrate(trials)
        extents = np.array([extent for _, extent, _ in kept])
        head = Adapted(model.head, refinements, extents, factor)
        return replace(model, head=head, seen=with_scores(model.seen, self.trial, values)), gains

    def _calibrate(self, trials: list[Batches]) -> tuple[float, Array]:
        """On whole domains, and as much again on the other kinds together."""
        whole = len(trials[0].rows)
        parts = [whole / len(own.rows) / max(1, len(trials) - 1) for own in trials[1:]]
        weights = np.repeat([1, *parts], [len(own.rows) for own in trials])
        refined = np.concatenate(
            [[b.n_rows >= SMALLEST_BATCH] * b.n_rows for own in trials for b in own.batches]
        )
        places = np.concatenate([own.rows for own in trials])
        scores = np.log(np.vstack([P for own in trials for P in own.P]) + LEAST_PROBABILITY)
        labels, known = self._held_out.labels[places], self.trial.known[places]
        used = known & refined
        factor = inverse_temperature(
            scores[used], labels[used], (weights * self._held_out.masses[places])[used]
        )
        scores[refined] *= factor
        values = softmax(scores)[np.arange(len(labels)), labels]
        # A row counts once, in one of its batches at random, so that each bin has ten rows.
        lots = np.random.default_rng(self.bases.grouping.seed).exponential(1 / weights)
        order = np.lexsort((lots, places))
        chosen = order[np.unique(places[order], return_index=True)[1]]
        return factor, values[chosen]


def describe_adaptation(gains: dict[str, float]) -> str:
    steps = [f"{name} ({100 * gain:+.1f})" for name, gain in gains.items()]
    if not steps:
        return "No use of the batch paid on held-out source domains, so none is made."
    return f"Uses the batch by {', '.join(steps)}; points gained on held-out source domains."
