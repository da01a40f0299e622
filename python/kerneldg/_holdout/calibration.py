"""Calibration: making probabilities and blends fit the rows of held-out domains."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.optimize import minimize_scalar, nnls

from .._base import Array
from .._base.checks import DomainWarning, warn
from .._base.rows import members_of
from .._base.threads import blas_threads
from .._engine.training import Training, group_sums
from .._engine.weights import ClassWeight, weigh_classes
from .._model.heads import Blend, Chain, Temperature, log_mean
from .._model.model import Model
from .._model.record import Head, softmax
from .._model.seen import GROUP_ROWS, Seen, SourceScore
from .correction import learn_prior
from .folds import FOLDS, Trial
from .landmarks import Grouping
from .novelty import observe

# Added to probabilities in the loss, so that a few rows far from all others do not rule it.
_FLOOR = 1e-3
# Logarithms of the factor.
_LOWEST, _HIGHEST, _STEP = -5.0, 2.0, 1.5
# It goes lower where that is needed to bring a row's scores this close together.
_FLAT = 0.2
_OFFSET_STEPS = 40
# Of more domains than this, the largest are scored.
_SCORED_DOMAINS = 100
# A common class's mean probability is never left further than this from its share, relatively.
_MOST_SLACK = 0.4


def inverse_temperature(
    scores: Array, labels: Array, weights: Array, base: Array | float = 0.0
) -> float:
    """The factor on the scores that, with `base` added, minimises the weighted log loss.

    A class that was never seen scores -inf.
    """
    if not len(labels):
        return 1.0
    behind = np.ascontiguousarray((scores - scores.max(axis=1, keepdims=True)).T)
    right, odds = behind[labels, np.arange(len(labels))], np.exp(base + np.zeros(len(behind)))

    def loss(log_factor: float) -> float:
        factor = math.exp(log_factor)
        # Subnormal results would be slow.
        total = odds @ np.exp(np.maximum(factor * behind, -50))
        own = odds[labels] * np.exp(np.maximum(factor * right, -50))
        return float(-np.log(own / total + _FLOOR) @ weights)

    # A tight fit's scores differ by thousands, and the loss is flat at both ends of that range.
    gap = float(np.median(-np.where(np.isfinite(behind), behind, 0).min(axis=0)))
    lowest = min(_LOWEST, math.log(_FLAT / max(gap, 1)))
    grid = np.linspace(lowest, _HIGHEST, math.ceil((_HIGHEST - lowest) / _STEP) + 1)
    best = min(grid, key=loss)
    bounds = max(best - _STEP, lowest), min(best + _STEP, _HIGHEST)
    return math.exp(minimize_scalar(loss, bounds=bounds, options={"xatol": 0.02}).x)


def _offsets(scores: Array, totals: Array, weights: Array, slack: Array | float) -> Array:
    """The least offsets that bring each class's summed probability within `slack` of its total."""
    odds, offsets = softmax(scores), np.zeros(len(totals))
    for _ in range(_OFFSET_STEPS):
        factors = np.exp(offsets)
        expected = factors * ((weights / (odds @ factors)) @ odds)
        curvature = np.maximum(expected, totals) + 1
        step = offsets + (totals - expected) / curvature
        offsets = np.sign(step) * np.maximum(np.abs(step) - slack / curvature, 0)
    return offsets


def _slack(probabilities: Array, rows: Training, totals: Array, unit: float) -> Array:
    """By how much each class's total may be missed: its standard error between domains.

    Each domain favours classes of its own, and with few domains that would pass for a bias. To
    follow it cost half a point of accuracy on 15 real sets. A rare class gets next to no slack.
    The error is at least that of sampling the rows, which a few domains can fall short of by luck.
    A weight of 1 stands for `unit` rows.
    """
    _, domains = np.unique(rows.domains, return_inverse=True)
    count, errors = domains.max() + 1, -probabilities
    errors[np.arange(len(errors)), rows.labels] += 1
    squares = (group_sums(errors, domains, count, rows.masses) ** 2).sum(axis=0)
    sampling = rows.masses @ (probabilities * (1 - probabilities)) / unit
    error = np.sqrt(np.maximum(squares * count / max(count - 1, 1), sampling))
    common = np.minimum(totals / totals.mean(), 1)
    return np.asarray(np.minimum(error, _MOST_SLACK * totals * common**2))


def tempered(head: Head, scores: Array, rows: Training) -> Temperature:
    """The head with the factor and offsets that suit its `scores` for these held-out rows.

    A factor alone would flatten the classes' shares too, and so inflate a rare outcome's risk.
    """
    if not len(known := np.flatnonzero(np.isfinite(scores[np.arange(len(scores)), rows.labels]))):
        return Temperature(head, 1.0)
    unit = max(float(rows.masses[known].mean()), 1)
    scores, rows = scores[known], rows.take(known).with_mean_weight_one()
    weights, totals = rows.masses, np.bincount(rows.labels, rows.masses, scores.shape[1])
    factor = inverse_temperature(scores, rows.labels, weights)
    exact = _offsets(factor * scores, totals, weights, 0)
    slack = _slack(softmax(factor * scores + exact), rows, totals, unit)
    slack[totals == 0] = np.inf  # for a class that was never held out
    if (offsets := _offsets(factor * scores, totals, weights, slack)).any():
        factor = inverse_temperature(scores, rows.labels, weights, offsets)
        offsets = _offsets(factor * scores, totals, weights, slack)
    return Temperature(head, factor, offsets)


def with_scores(seen: Seen | None, trial: Trial, values: Array) -> Seen:
    """With these held-out values: each row's probability of its class, or minus its error."""
    by_class = trial.record_classes(values) if trial.data.values is None else None
    held_out = trial.record(values)
    if seen is None:
        return Seen(held_out, None, None, by_class, without_ids=trial.data.names.without_ids)
    return replace(seen, held_out=held_out, by_class=by_class)


def _site_scores(rows: Training, answers: Array) -> Iterator[tuple[str, float]]:
    """By the names that `evaluate` gives them. `answers` are probabilities, or values."""
    mean = partial(np.average, weights=rows.masses)
    if rows.values is not None:
        errors = answers - rows.values
        yield "RMSE", math.hypot(*errors * np.sqrt(rows.masses / rows.masses.sum()))
        yield from (("MAE", mean(np.abs(errors))), ("bias", mean(errors)))
        return
    yield "accuracy", mean(answers.argmax(axis=1) == rows.labels)
    yield (
        "log loss",
        -mean(np.log(np.maximum(answers[np.arange(len(answers)), rows.labels], 1e-12))),
    )
    if answers.shape[1] == 2 and np.ptp(rows.labels):
        ranks = np.unique(answers[:, 1], return_inverse=True)[1]
        no, yes = (np.bincount(ranks, rows.masses * (rows.labels == code)) for code in (0, 1))
        yield "ROC AUC", yes @ (no.cumsum() - no / 2) / (yes.sum() * no.sum())


def _source_scores(rows: Training, answers: Array) -> tuple[SourceScore, ...] | None:
    found = defaultdict(list)
    for own in sorted(members_of(rows.domains), key=len)[-_SCORED_DOMAINS:]:
        if len(own) >= GROUP_ROWS:
            for name, value in _site_scores(rows.take(own), answers[own]):
                found[name].append(value)
    spreads = ((name, np.quantile(own, [0.5, 0, 1]).tolist()) for name, own in found.items())
    return tuple(SourceScore(name, *spread) for name, spread in spreads) or None


def calibrated(
    model: Model,
    trial: Trial,
    answers: Array,
    grouping: Grouping | None,
    class_weight: ClassWeight,
    threads: int,
    *,
    keep_probabilities: bool = False,
) -> Model:
    """The model with all that held-out rows teach: a temperature, sets or intervals, and novelty.

    Every estimator ends its fit here. `answers` are `Trial.answers` of the folds' own models, and
    `grouping` is None to go without novelty. With `keep_probabilities`, the temperature serves
    only the sets.
    """
    if trial.obstacle and grouping:
        warn(
            f"{trial.obstacle}, so calibration uses {FOLDS} folds of the rows. At a new domain, "
            "expect answers that look surer than they are, and false alarms of shift.",
            DomainWarning,
        )
    rows, head = weigh_classes(trial.data, class_weight).take(trial.rows), model.head
    assert head is not None
    with blas_threads(1):
        if rows.values is not None:
            seen = with_scores(None, trial, -np.abs(answers - rows.values))
        else:
            if keep_probabilities:
                known = rows.take(np.flatnonzero(trial.known))
                own = Temperature(
                    head, inverse_temperature(answers[trial.known], known.labels, known.masses)
                )
            else:
                head = own = tempered(head, answers, rows)
            seen = with_scores(
                None, trial, softmax(own.adjusted(answers))[np.arange(len(answers)), rows.labels]
            )
            if keep_probabilities:
                seen = replace(seen, held_out=replace(seen.held_out, factor=own.factor))
        model = replace(model, head=head)
        if grouping and trial.whole_domains:
            final = answers if rows.values is not None else softmax(own.adjusted(answers))
            seen = replace(seen, scores=_source_scores(trial.data.take(trial.rows), final))
        if grouping:
            neighbors, columns, doubt = observe(model, grouping, trial.whole_domains, threads)
            adjusted = answers if rows.values is not None else own.adjusted(answers)
            prior = learn_prior(trial, adjusted, neighbors.scale, grouping.seed, threads)
            seen = replace(seen, neighbors=neighbors, columns=columns, doubt=doubt, prior=prior)
    return replace(model, seen=seen)


# Blends.

# Draws the weights toward equal, as a share of the best member's squared error. On 15 real sets,
# anything from 0.02 to 1 was as accurate, and more than this raised the log loss.
_SHRINKAGE = 0.2
# A member with less than this share of the largest weight is not worth its time.
_LEAST_WEIGHT = 0.1
# Weights fitted to noise gain a few units of log-likelihood, as with a rare outcome. They are
# followed not at all below the first of these gains, and fully from the second.
_EVIDENCE = 5, 10
# About this many probabilities of each member are ample for a few weights.
_WEIGHED_VALUES = 2**17


def convex_weights(errors: Array, shrinkage: float, least: float) -> Array:
    """Shares of the rows of `errors`, from 0 and summing to 1, whose mix has the least square."""
    products = errors @ errors.T
    products /= max(products.diagonal().min(), 1e-9 * products.diagonal().max(), 1e-300)
    ridge = shrinkage + 1e-12 * np.maximum(products.diagonal(), 1)
    # The loss is homogeneous, so a soft constraint on the sum changes only the weights' scale.
    system = np.vstack([np.linalg.cholesky(products + np.diag(ridge)).T, np.ones(len(errors))])
    weights = nnls(system, np.eye(len(system))[-1], maxiter=100 * len(errors))[0]
    weights[weights < least * weights.max()] = 0
    return np.asarray(weights / weights.sum())


@dataclass(frozen=True, eq=False)
class Weighing:
    """For a weighted mean of calibrated members. That is too unsure, and is calibrated again."""

    temperatures: list[Temperature]
    weights: Array  # (members,)

    @staticmethod
    def fit(scores: Array, rows: Training, smooth: Sequence[bool] = ()) -> "Weighing":
        """`scores` is members by held-out rows by classes; -inf where a fold lacked the class.

        The members marked `smooth` share the weight equally, unless the rows show that to be worse.
        """
        known = np.flatnonzero(np.isfinite(scores[0, np.arange(len(rows.labels)), rows.labels]))
        known = known[:: 1 + len(known) * scores.shape[2] // _WEIGHED_VALUES]
        scores, rows, count = scores[:, known], rows.take(known), len(scores)
        temperatures = [tempered(Head(), own, rows) for own in scores]
        if not len(known):
            return Weighing(temperatures, np.full(count, 1 / count))
        errors = softmax(
            np.array([t.adjusted(own) for t, own in zip(temperatures, scores, strict=True)])
        )
        own = errors[:, np.arange(len(known)), rows.labels] + _FLOOR
        errors[:, np.arange(len(known)), rows.labels] -= 1
        errors *= np.sqrt(rows.masses / rows.masses.sum())[:, np.newaxis]
        weights = convex_weights(errors.reshape(count, -1), _SHRINKAGE, _LEAST_WEIGHT)
        if any(smooth):
            plain = np.array(smooth) / sum(smooth)
            gain = np.log(weights @ own / (plain @ own)) @ rows.masses / rows.masses.mean()
            weights = plain + np.interp(gain, _EVIDENCE, [0, 1]) * (weights - plain)
            weights[weights < _LEAST_WEIGHT * weights.max()] = 0
            weights /= weights.sum()
        return Weighing(temperatures, weights)

    def head(self, members: Mapping[int, Chain], leading: int) -> Blend:
        """The blend of the members with these numbers, which include all that have weight."""
        chains = (
            Chain(own.steps, replace(self.temperatures[i], head=own.head))
            for i, own in members.items()
        )
        return Blend(tuple(chains), self.weights[list(members)], list(members).index(leading))

    def blended(self, scores: Array) -> Array:
        """The blend's scores, from the members'."""
        used = np.flatnonzero(self.weights).tolist()
        adjusted = np.array([self.temperatures[i].adjusted(scores[i]) for i in used])
        return np.where(np.isfinite(scores[0]), log_mean(adjusted, self.weights[used]), -np.inf)
