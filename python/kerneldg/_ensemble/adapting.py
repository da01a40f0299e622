"""Fitting `AutoClassifier`'s adaptation to the batch."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy.special import gammaln

from .._base import Array
from .._base.rows import is_sparse
from .._base.threads import blas_threads, run_tasks, threads_per_task
from .._engine.training import Training
from .._holdout.calibration import Weighing, inverse_temperature
from .._holdout.folds import Trial
from .._model.adaptation import (
    SMALLEST_BATCH,
    Adapted,
    Alignment,
    Batch,
    Refinement,
    SelfTraining,
    SharePull,
    Smoothing,
)
from .._model.heads import LEAST_PROBABILITY, Chain
from .._model.record import Head, softmax
from .._model.seen import HeldOut
from .aligned import fit_aligned
from .bases import Bases
from .gating import Gate, Option, Trials, misleading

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
    def _trials(self) -> list[Trials]:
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
                    batch = Batch(self.trial.data.X[test[own]], P, 1)
                    kinds[kind].append((batch, number, start + own, P))
                start += len(test)
        whole, *others = (Trials(*map(list, zip(*own, strict=True))) for own in kinds.values())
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
        weighing = Weighing.fit(np.hstack(scores), self._held_out.labels, self._held_out.masses)

        def head(own: list[Chain]) -> Head:
            kept = np.flatnonzero(weighing.weights).tolist()
            return weighing.head({i: own[i] for i in kept}, kept[0])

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
        if not is_sparse(self.trial.data.X):  # aligned rows would be dense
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

    def fit(self, head: Head) -> tuple[Adapted, HeldOut | None, dict[str, float]]:
        """The adapted head, its held-out rows if it differs, and each step's gain in accuracy."""
        sizes = list(map(len, self.trial.tests))
        if not self.trial.whole_domains or max(sizes) < SMALLEST_BATCH:
            return Adapted(head, (), np.empty(0), 1.0), None, {}
        stages, gate = self._stages(), Gate(self._held_out.labels, self._held_out.masses)
        with blas_threads(1):
            kept, trials = gate.choose(stages, self._trials[0], self._trials[1:])
        if not kept:
            return Adapted(head, (), np.empty(0), 1.0), None, {}
        refinements, gains = tuple(option(_FINAL) for option, *_ in kept), dict[str, float]()
        for refinement, (*_, gain) in zip(refinements, kept, strict=True):
            gains[refinement.title] = gains.get(refinement.title, 0) + gain
        factor, held_out = self._calibrate(trials)
        extents = np.array([extent for _, extent, _ in kept])
        return Adapted(head, refinements, extents, factor), held_out, gains

    def _calibrate(self, trials: list[Trials]) -> tuple[float, HeldOut]:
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
        return factor, self.trial.record(values[chosen])
