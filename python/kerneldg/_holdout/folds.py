"""Folds: which source rows to train on, and which to hold out."""

import heapq
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from operator import itemgetter

import numpy as np

from .._base import Array
from .._base.rows import members_of, row_slices, rows_differ
from .._engine.sampling import ranked_by_content
from .._engine.training import UNLABELLED, Cells, Training
from .._model.model import Model
from .._model.seen import HeldOut

Splits = Iterable[tuple[Array, Array]]


@dataclass(frozen=True, eq=False)
class Fold:
    """Row indices. Each of `tests` gets a score of its own."""

    train: Array
    tests: list[Array]


def _row_sums(training: Training) -> Array:
    X = training.X
    sums = [X[rows].sum(axis=1, dtype=np.float64) for rows in row_slices(X)]
    return np.concatenate([np.asarray(part).ravel() for part in sums])


def deal(sizes: Array, order: Array, count: int) -> Array:
    """The fold of each domain. In `order`, each goes to the fold with the fewest rows so far."""
    folds, dealt = [(0, number) for number in range(count)], np.empty(len(sizes), np.intp)
    for domain, size in zip(order.tolist(), sizes[order].tolist(), strict=True):
        rows, dealt[domain] = folds[0]
        heapq.heapreplace(folds, (rows + size, folds[0][1]))
    return dealt


def domain_splits(
    training: Training, count: int, marks: Array | None = None
) -> list[tuple[Array, Array]]:
    """Up to `count` folds of whole domains; none if only one domain has labels.

    `marks` are numbers that follow from each row's content, by default its sum. They settle ties.
    """
    rows = np.flatnonzero(training.labels != UNLABELLED)
    domains, marks = training.domains, _row_sums(training) if marks is None else marks
    sizes = np.bincount(domains[rows], minlength=domains.max() + 1)
    if (count := min(count, int(np.count_nonzero(sizes)))) < 2:
        return []
    # The largest go first. The domains' names play no part.
    dealt = deal(sizes, np.lexsort((np.bincount(domains, marks), sizes))[::-1], count)[
        domains[rows]
    ]
    return [(rows[dealt != i], rows[dealt == i]) for i in range(count)]


def row_splits(
    training: Training, count: int, marks: Array | None = None
) -> list[tuple[Array, Array]]:
    """Each class is dealt out in turn, in an order that does not depend on the rows' own."""
    rows = np.flatnonzero(training.labels != UNLABELLED)
    count = min(count, len(rows))
    answers = training.answers
    if marks is None:
        marks = _row_sums(training)
    elif training.values is None:
        answers = ranked_by_content(answers, marks)
    dealt = np.argsort(np.lexsort((marks[rows], answers[rows]))) % count
    return [(rows[dealt != i], rows[dealt == i]) for i in range(count)]


# Subjects, whose rows must stay on one side of every fold.


SUBJECT_FOLDS = 5


def subject_folds(subjects: Array, y: Array) -> Array:
    """Each row's fold of whole subjects. They are dealt in the order of their mean outcomes."""
    subjects, ranks = (np.unique(values, return_inverse=True)[1] for values in (subjects, y))
    sizes = np.bincount(subjects)
    order = np.lexsort((-sizes, np.bincount(subjects, ranks) / sizes))
    return deal(np.ones(len(sizes), int), order, SUBJECT_FOLDS)[subjects]


def home_domains(subjects: Array, domains: Array) -> Array:
    """For each row, the domain with most of its subject's rows. Ties are settled by lot."""
    subjects, width = np.unique(subjects, return_inverse=True)[1], domains.max() + 1
    pairs, counts = np.unique(subjects * width + domains, return_counts=True)
    owner, domain = np.divmod(pairs, width)
    best = np.flatnonzero(counts == np.maximum.reduceat(counts, _starts(owner))[owner])
    starts = _starts(owner[best])
    # Consecutive lots, so that subjects who are everywhere spread evenly.
    lots = np.random.default_rng(0).permutation(len(starts))
    return np.asarray(domain[best[starts + lots % np.diff(starts, append=len(best))]][subjects])


def _starts(ordered: Array) -> Array:
    return np.flatnonzero(np.diff(ordered, prepend=-1))


def ids_for_fitting(ids: Array, subjects: Array | None, y: Array) -> Array:
    """Domain ids under which any fold of whole domains is also one of whole subjects.

    A subject's rows all get the id of its home domain. If that leaves one domain, the ids are folds
    of subjects. Where nothing needs to change, the result is `ids` itself.
    """
    if subjects is None or len(np.unique(subjects)) in (1, len(subjects)):
        return ids
    names, domains = np.unique(ids, return_inverse=True)
    homes = home_domains(subjects, domains)
    if not np.ptp(homes):
        return subject_folds(subjects, y)
    return ids if np.array_equal(homes, domains) else np.asarray(names[homes])


def can_learn_from(training: Training) -> bool:
    """Whether the rows differ, and hold more than one class or value."""
    return bool(len(training.labels) and np.ptp(training.answers)) and rows_differ(training.X)


def folds_of(training: Training, splits: Splits) -> tuple[list[Fold], int]:
    """The folds, and how many were left out as there is nothing to learn from them.

    Unlabelled rows are in every fold's training rows, and are never scored. A fold that holds out
    whole domains scores each of them; any other is scored as one.
    """
    labelled, domains = training.labels != UNLABELLED, training.domains
    folds, skipped = [], 0
    for train, test in splits:
        train, test = train[labelled[train]], test[labelled[test]]
        if not len(test):
            continue
        if not can_learn_from(training.take(train)):
            skipped += 1
            continue
        held_out, codes = np.unique(domains[test], return_inverse=True)
        tests = [test]
        if not np.isin(held_out, domains[train]).any():
            tests = [test[own] for own in members_of(codes)]
        folds.append(Fold(np.concatenate([train, np.flatnonzero(~labelled)]), tests))
    return folds, skipped


FOLDS = 3
# Without a domain that has more than this share of the rows, a fit is no guide to the model.
_LOPSIDED = 0.85
_PIECES = 9


def evened(data: Training, marks: Array | None) -> tuple[Training, Array]:
    """The rows with a domain that dwarfs all others cut into pieces, and a factor on each weight.

    The pieces flatter a model, so together they then count only as much as the other domains.
    """
    labelled, emphasis = data.labels != UNLABELLED, np.ones(len(data.labels))
    sizes = np.bincount(data.domains, labelled)
    if not _LOPSIDED * sizes.sum() < sizes.max() < sizes.sum():
        return data, emphasis
    large, domains = labelled & (data.domains == sizes.argmax()), data.domains.copy()
    rows = np.flatnonzero(large)
    pieces = row_splits(data.take(rows), _PIECES, None if marks is None else marks[rows])
    for number, (_, piece) in enumerate(pieces):
        domains[rows[piece]] = len(sizes) + number
    emphasis[large] = min(1, data.masses[labelled & ~large].sum() / data.masses[large].sum())
    return replace(data, domains=domains), emphasis


@dataclass(frozen=True, eq=False)
class Trial:
    """Folds on which to calibrate. Only rows whose class the fold has learned are scored."""

    data: Training
    folds: list[Fold]
    obstacle: str | None  # why rows are held out in place of whole domains
    emphasis: Array  # see `evened`

    @staticmethod
    def of(data: Training, marks: Array | None = None) -> "Trial":
        """Hold out whole domains or, where that cannot be done, rows. See `domain_splits`."""
        even, emphasis = evened(data, marks)
        by_domain = domain_splits(even, FOLDS, marks)
        trial = Trial(data, _in_row_order(folds_of(even, by_domain)[0]), None, emphasis)
        if trial.known.any():
            return trial
        obstacle = (
            "No domain can be held out, as the others lack its classes or hold only one"
            if by_domain
            else "One domain is too few to hold one out"
        )
        folds = folds_of(data, row_splits(data, FOLDS, marks))[0]
        return Trial(data, _in_row_order(folds), obstacle, np.ones(len(emphasis)))

    @property
    def whole_domains(self) -> bool:
        return self.obstacle is None

    @cached_property
    def fold_of_row(self) -> Array:
        """The number of the fold that holds each row out, or the number of folds if none does."""
        found = np.full(len(self.data.labels), len(self.folds))
        for number, fold in enumerate(self.folds):
            found[np.isin(np.arange(len(found)), fold.train, invert=True)] = number
        return found

    @property
    def tests(self) -> list[Array]:
        return [test for fold in self.folds for test in fold.tests]

    @cached_property
    def rows(self) -> Array:
        """The held-out rows, in the order of the folds and their tests."""
        return np.concatenate([np.empty(0, np.intp), *self.tests])

    @cached_property
    def known(self) -> Array:
        """Which of `rows` have a class that their fold was trained on."""
        labels = self.data.labels
        parts = [np.isin(labels[np.concatenate(f.tests)], labels[f.train]) for f in self.folds]
        return np.concatenate([np.empty(0, bool), *parts])

    def answers(self, models: Iterable[Model], threads: int, *, pairwise: bool = False) -> Array:
        """Each fold's model on its `rows`: values, or scores with -inf for a class it lacks."""
        classes = self.data.names.classes
        parts = [np.empty((0, len(classes)) if len(classes) else 0)]
        for fold, model in zip(self.folds, models, strict=True):
            for test in fold.tests if model.needs_batch else [np.concatenate(fold.tests)]:
                X = self.data.X[test][:, fold.train] if pairwise else self.data.X[test]
                if model.classes is None:
                    parts.append(model.predict(X, threads))
                else:
                    parts.append(np.full((len(test), len(classes)), -np.inf))
                    parts[-1][:, np.searchsorted(classes, model.classes)] = model.scores(X, threads)
        return np.concatenate(parts)

    def record(self, values: Array, among: Array | bool = True) -> HeldOut:
        """Summarise one value for each of `rows`, such as its true class's probability."""
        chosen = self.known & among
        rows = self.data.take(self.rows[chosen])
        weights = rows.masses * self.emphasis[self.rows[chosen]]
        return HeldOut.of(values[chosen], weights, rows.domains, self.whole_domains)

    def record_classes(self, values: Array) -> tuple[HeldOut, ...]:
        """The same for each class. One that no other domain has says nothing of a new domain."""
        labels, cells = (
            self.data.labels[self.rows],
            Cells.of(self.data.labels, self.data.domains)[0],
        )
        spread = (cells.class_domains > 1) | (not self.whole_domains)
        spread = np.pad(spread, (0, len(self.data.names.classes) - len(spread)))
        own = (self.record(values, (labels == j) & wide) for j, wide in enumerate(spread))
        return tuple(replace(summary, covered=None) for summary in own)


def _in_row_order(folds: list[Fold]) -> list[Fold]:
    """Each fold's tests in an order that renaming the domains does not change."""
    return [Fold(fold.train, sorted(fold.tests, key=itemgetter(0))) for fold in folds]
