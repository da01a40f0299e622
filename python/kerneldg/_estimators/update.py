"""A model for one new site, from that site's first labels and none of the sources' rows."""

import copy
import warnings
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from .._base import Array, Rows, native
from .._base.checks import ShiftWarning
from .._base.frames import missing_in
from .._base.rows import dense, divided, in_memory, is_sparse, stack
from .._base.text import listed
from .._base.threads import blas_threads
from .._engine.averages import Averages
from .._engine.sampling import Sample
from .._engine.training import Names, Training
from .._holdout.alarm import check_batch
from .._holdout.correction import STEPS, cautious_prior, kernel_for, log_probabilities, posterior
from .._holdout.folds import row_splits
from .._holdout.novelty import OFTEN_MISSING, summarize
from .._model.model import Correction, Model
from .._model.record import softmax
from .._model.seen import GROUP_ROWS, ColumnSummaries, HeldOut, Neighbors, Prior, Seen
from .._model.steps import Expansion, Scale
from .base import answers_of, input_names, reaching_last
from .inputs import continuous_values, read_rows, read_y
from .trust import sources_of

FEWEST_ROWS = 5
# More rows than this are sampled.
_MOST_ROWS = 12_000
_FOLDS = 5
# The site's own averages join the model's: this many, or one for every few rows up to the most.
_FEWEST_AVERAGES, _ROWS_PER_AVERAGE, _MOST_AVERAGES = 48, 10, 384
# From this many rows, cross-validation on them can tell whether to move further than the prior.
_ROWS_TO_DOUBT_THE_PRIOR, _BOLDER = 100, (1, 4, 16, 64)
# A bolder correction must bring the loss down to this share.
_WORTH_IT = 0.98
# With this many rows at the site, a class gets a cutoff of its own.
_ROWS_FOR_A_CUTOFF = 20
# A row lies this much further from the mean of ten others than from a mean that it is part of.
_OUT_OF_SAMPLE = 1.11
_JITTER = 1e-6


def _site_rows(model: Model, X: Rows, y: Array) -> Training:
    """The rows as one domain, with the codes of the model's classes."""
    one, zeros = np.zeros(1), np.zeros(len(y), np.intp)
    if model.classes is None:
        return Training(X, zeros, zeros, continuous_values(y), Names(np.empty(0), one))
    codes = {label: code for code, label in enumerate(model.classes.tolist())}
    if unknown := [label for label in dict.fromkeys(y.tolist()) if label not in codes]:
        raise ValueError(
            f"The model has never seen the class {listed(unknown)}; it knows "
            f"{listed(codes)}. Leave those rows out, or fit a new model."
        )
    labels = np.array([codes[label] for label in y.tolist()])
    return Training(X, labels, zeros, None, Names(model.classes, one))


@dataclass(frozen=True, eq=False)
class _Problem:
    """The site's rows as features whose inner products are the kernel, and the model's answers."""

    rows: Training
    features: Array  # (n, L)
    raw: Array  # log-probabilities (n, c), or values (n, 1)

    def solve(self, prior: Prior, train: Array) -> tuple[float, Array]:
        """The slope, and the offsets above the features' weights."""
        deviations = np.sqrt(
            np.r_[prior.of_offsets, np.full(self.features.shape[1], prior.of_function)]
        )
        F = np.column_stack([np.ones(len(train)), self.features[train]]) * deviations
        if len(F) < F.shape[1]:
            variances, axes = np.linalg.eigh(F @ F.T)
        else:
            variances, axes = np.linalg.eigh(F.T @ F)
            axes = F @ axes / np.sqrt(np.maximum(variances, _JITTER))
        axes, variances = axes[:, variances > _JITTER], variances[variances > _JITTER]
        if (values := self.rows.values) is None:
            a, u = posterior(axes, variances, self.raw[train], self.rows.labels[train], STEPS)
            slope, dual = 1 + a.item(), u / variances[:, np.newaxis]
        else:
            errors = values[train, np.newaxis] - self.raw[train]
            slope, dual = 1.0, axes.T @ errors / (variances[:, np.newaxis] + 1)
        return slope, deviations[:, np.newaxis] * (F.T @ (axes @ dual))

    def cross_validated(self, prior: Prior, marks: Array) -> Array:
        """Each row's answer from a correction to the other rows."""
        answers = np.empty(self.raw.shape)
        for train, test in row_splits(self.rows, _FOLDS, marks):
            slope, W = self.solve(prior, train)
            answers[test] = slope * self.raw[test] + W[0] + self.features[test] @ W[1:]
        return answers

    def fit_of(self, answers: Array) -> Array:
        """Each row's probability of its class, or minus its error."""
        if self.rows.values is not None:
            return np.asarray(-np.abs(answers[:, 0] - self.rows.values))
        return np.asarray(softmax(answers)[np.arange(len(answers)), self.rows.labels])

    def scores(self, answers: Array) -> dict[str, float]:
        """The loss comes last."""
        if self.rows.values is not None:
            return {"rmse": float(np.sqrt(np.mean(self.fit_of(answers) ** 2)))}
        accuracy = np.mean(answers.argmax(axis=1) == self.rows.labels)
        loss = -np.log(np.maximum(self.fit_of(answers), 1e-6)).mean()
        return {"accuracy": float(accuracy), "log_loss": float(loss)}


def _cutoffs(seen: Seen, rows: Training, values: Array) -> Seen:
    """From the site's rows, if enough. A class that is rare there errs toward being included."""
    if len(values) < GROUP_ROWS:
        return replace(seen, held_out=replace(seen.held_out, factor=1.0))

    def summary(own: Array | slice) -> HeldOut:
        return HeldOut.of(
            values[own], rows.masses[own], rows.domains[own], seen.held_out.whole_domains
        )

    pooled, c = summary(slice(None)), len(rows.names.classes)

    def of_class(code: int) -> HeldOut:
        if (count := (own := rows.labels == code).sum()) >= _ROWS_FOR_A_CUTOFF:
            return summary(own)
        before = seen.by_class[code] if seen.by_class else seen.held_out
        return (
            pooled
            if 2 * c * count >= len(own)
            else min(pooled, before, key=lambda h: h.cutoff(0.9))
        )

    return replace(
        seen, held_out=pooled, by_class=tuple(map(of_class, range(c))) or None, without_ids=None
    )


def _widened(columns: ColumnSummaries, rows: Training, missing: Array | None) -> ColumnSummaries:
    """As if the site had been one of the sources."""
    site = summarize(rows, len(rows.labels), 0)[1]
    typical, most_missing = columns.typical, columns.most_missing
    if typical is not None and site.typical is not None:
        typical = np.sort(np.hstack([dense(typical), dense(site.typical)]), axis=1)
    if most_missing is not None and missing is not None:
        most_missing = np.maximum(most_missing, missing.mean(axis=0))
    return replace(
        columns,
        lowest=np.minimum(columns.lowest, site.lowest),
        highest=np.maximum(columns.highest, site.highest),
        farthest=np.maximum(columns.farthest, np.abs(site.mean - columns.mean)),
        narrowest=np.minimum(columns.narrowest, site.narrowest),
        widest=np.maximum(columns.widest, site.widest),
        narrowest_class=np.minimum(columns.narrowest_class, site.narrowest_class),
        typical=typical,
        most_missing=most_missing,
        free_of_rows=bool(columns.free_of_rows and site.free_of_rows),
    )


def _with_site(near: Neighbors, sample: Sample, threads: int) -> Neighbors:
    """With the site's own averages, and a unit under which its rows are ordinary."""
    n = len(sample.point)
    count = int(np.clip(n // _ROWS_PER_AVERAGE, _FEWEST_AVERAGES, _MOST_AVERAGES))
    own = Averages.of(sample, np.zeros(n, np.intp), count, 0)
    added = own.rows if is_sparse(near.rows) else dense(own.rows)
    near = replace(
        near,
        rows=stack([near.rows, added]),
        free_of_rows=bool(near.free_of_rows and own.free_of_rows),
    )
    novelty = _OUT_OF_SAMPLE * replace(near, scale=np.ones(len(near.scale)))(sample.rows.X, threads)
    return replace(near, unit=near.unit * max(1.0, float(novelty.mean() + 3 * novelty.std())))


def _updated(
    model: Model, rows: Training, raw: Array, missing: Array | None, threads: int
) -> tuple[Model, dict[str, Any]]:
    seen, n = model.seen, len(raw)
    assert seen is not None
    assert seen.neighbors is not None
    assert seen.columns is not None
    Z = divided(rows.X, seen.neighbors.scale)
    sample = Sample.of(replace(rows, X=Z), _MOST_ROWS, 0)
    near = _with_site(seen.neighbors, sample, threads)
    prior = seen.prior or cautious_prior(kernel_for(seen.neighbors.rows, threads))
    kernel = native.Kernel("laplacian", prior.bandwidth)
    gram = kernel.matrix(near.rows, threads=threads)
    whitening = np.linalg.inv(np.linalg.cholesky(gram + _JITTER * np.eye(len(gram)))).T
    marks = np.asarray(Z @ np.sin(np.arange(1, Z.shape[1] + 1))).ravel()
    used = np.argsort(marks, kind="stable")[:: 1 + (n - 1) // _MOST_ROWS]
    factor = seen.held_out.factor
    start = (
        raw[used, np.newaxis] if model.classes is None else log_probabilities(factor * raw[used])
    )
    features = kernel.matrix(Z[used], near.rows, threads=threads) @ whitening
    problem = _Problem(rows.take(used), features, start)

    bolder = _BOLDER if n >= _ROWS_TO_DOUBT_THE_PRIOR else (1,)
    best: tuple[dict[str, float], Prior, Array] | None = None
    for own in (replace(prior, of_function=times * prior.of_function) for times in bolder):
        scores = problem.scores(answers := problem.cross_validated(own, marks[used]))
        if best and [*scores.values()][-1] >= _WORTH_IT * [*best[0].values()][-1]:
            break
        best = scores, own, answers
    assert best is not None
    slope, W = problem.solve(best[1], np.arange(len(used)))
    weights, offsets, earlier = whitening @ W[1:], W[0], model.correction
    slope *= factor
    if earlier:  # its landmarks are the first of these
        before = cast(Expansion, earlier.steps[-1])
        weights[: len(before.weights)] += slope * before.weights
        offsets, slope, n = (
            offsets - slope * before.offset,
            slope * earlier.slope,
            n + earlier.n_rows,
        )
    expansion = Expansion(kernel, near.rows, weights, -offsets, near.free_of_rows)

    doubt = seen.doubt
    if doubt and doubt.reliance is not None and missing is not None:
        doubt = replace(
            doubt, reliance=doubt.reliance * np.clip(1 - missing.mean(axis=0) / OFTEN_MISSING, 0, 1)
        )
    seen = replace(
        seen,
        neighbors=near,
        columns=_widened(seen.columns, rows, missing),
        doubt=doubt,
        prior=prior,
    )
    seen = _cutoffs(seen, problem.rows, problem.fit_of(best[2]))
    report = {"n_rows": len(raw), "before": problem.scores(start), "after": best[0]}
    return replace(
        model,
        seen=seen,
        correction=Correction(slope, (Scale(0 * near.scale, near.scale), expansion), n),
    ), report


def _conversion(model: Model, X: Rows, missing: Array | None, threads: int) -> Scale | None:
    """A step that gives the plainly wrong columns the sources' mean and deviation."""
    alarm = check_batch(model.seen, X, threads, missing)
    if alarm is None or not alarm.wrong.any() or is_sparse(X):
        return None
    assert model.seen is not None
    assert model.seen.columns is not None
    sources, center, scale = model.seen.columns, np.zeros(X.shape[1]), np.ones(X.shape[1])
    for j in np.flatnonzero(alarm.wrong):
        values = X[:, j] if missing is None else X[~missing[:, j].astype(bool), j]
        if len(values) >= GROUP_ROWS and np.ptp(values) and sources.deviation[j]:
            scale[j] = values.std(dtype=float) / sources.deviation[j]
            center[j] = values.mean(dtype=float) - scale[j] * sources.mean[j]
    return Scale(center, scale) if center.any() else None


def update(model: Any, X: Any, y: Any) -> Any:
    """Return a copy of a fitted model that is corrected for one new site, from its labelled rows.

    It needs none of the sources' rows. How far the model moves was learned when it was fitted, from
    how its source domains differ. Its sets, intervals, novelty and alarm follow the site too.

    The rows should be a fair sample of the site's, since its class shares are learned from them.

    Parameters
    ----------
    model : estimator
        A calibrated classifier or regressor, or a pipeline or search that ends in one. It is left
        as it is, and may have been updated before.
    X : array-like or table of shape (n, d)
        At least 5 rows, as `predict` takes them. With under 10, saving the result needs
        ``keep_training_data=True``.
    y : array-like of shape (n,)
        Their labels or values.

    Returns
    -------
    estimator
        Of the same class. Its `update_` or, for a pipeline, that of its last step, is a dict of
        ``n_rows`` and of the scores on them ``before`` and, by cross-validation, ``after``.
        ``converted`` names the columns that seemed to be in another unit or coding, and that the
        model now moves to the sources' mean and deviation.

    Notes
    -----
    The update fits a slope, class offsets and a smooth function of the columns on top of the
    model's scores. It may rescale a column that is in another unit, but converting that yourself is
    more accurate.

    Examples
    --------
    >>> from kerneldg import MDA, datasets, update
    >>> X, y, angle = datasets.load_rotated_digits()
    >>> seen = (angle == 0) | (angle == 60)
    >>> model = MDA().fit(X[seen], y[seen], groups=angle[seen])
    >>> X, y = X[angle == 30], y[angle == 30]
    >>> update(model, X[:50], y[:50]).score(X[50:], y[50:]) > model.score(X[50:], y[50:])
    True
    """
    updated = copy.deepcopy(model)
    last, X = reaching_last(updated, X)
    sources_of(last)
    with warnings.catch_warnings(action="ignore", category=ShiftWarning):  # the labels confirm it
        raw = answers_of(last, X).raw
    if len(raw) < FEWEST_ROWS:
        raise ValueError(f"An update needs at least {FEWEST_ROWS} labelled rows; got {len(raw)}.")
    rows = _site_rows(last.model_, in_memory(read_rows(last, X)), read_y(last, y, len(raw)))
    threads = native.threads_from(getattr(last, "n_jobs", None))
    with blas_threads(threads, len(raw)):
        missing = missing_in(X)
        best, report = _updated(last.model_, rows, raw, missing, threads)
        report["converted"] = []
        if step := _conversion(last.model_, rows.X, missing, threads):
            moved = replace(last.model_, steps=(step, *last.model_.steps))
            other, own = _updated(moved, rows, moved.raw(rows.X, threads), missing, threads)
            if [*own["after"].values()][-1] < [*report["after"].values()][-1]:
                names = input_names(model)
                best, report["after"] = other, own["after"]
                report["converted"] = [names[j] for j in np.flatnonzero(step.center)]
    last.model_, last.update_ = best, report
    if hasattr(last, "fit_state_"):
        last.fit_state_ = None  # partial_fit would go on from the sources alone
    return updated
