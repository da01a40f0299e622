"""Each held-out domain on its own: its calibration, and what a few local labels would gain."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import betaincinv, stdtrit
from sklearn.utils import _safe_indexing

from .._base import Array
from .._base.text import counted
from .._engine.weights import weights_of
from .._estimators.base import parts_of
from .._estimators.update import update
from .._holdout.scoring import Predictions, ask
from .._model.model import Model


def one_outcome_each(outcomes: Sequence[Array]) -> bool:
    """Whether most domains hold one class or value, as patients with a diagnosis do."""
    return 2 * sum(bool((y == y[:1]).all()) for y in outcomes) > len(outcomes)


# Observed against expected.


_ALPHA = 0.05
# On many rows every gap is significant. One matters from 5 points or, for a rare class, from 1
# point if the larger share is 1.5 times the smaller; for values, from 0.1 standard deviations.
_LARGE_GAP, _SMALL_GAP, _LARGE_RATIO, _DEVIATIONS = 0.05, 0.01, 1.5, 0.1


@dataclass(frozen=True)
class SiteCalibration:
    """A class's share against its mean probability, or the mean value against the prediction's."""

    domain: int  # its place among the domains
    rows: int
    label: Any  # the class, or None for values
    observed: float
    low: float  # of a 95% interval for `observed`
    high: float
    expected: float
    miscalibrated: bool


def _shares_and_count(part: Predictions, subjects: Array | None) -> tuple[Array, float]:
    """Each row's share of the weight, and Kish's count of independent rows or subjects."""
    weights = np.ones(len(part.y)) if part.weights is None else part.weights
    shares = units = weights / weights.sum()
    if subjects is not None:
        units = np.bincount(np.unique(subjects[part.rows], return_inverse=True)[1], shares)
    return shares, float(1 / (units @ units))


def _of_classes(j: int, part: Predictions, subjects: Array | None, target: int) -> SiteCalibration:
    (shares, n), c = _shares_and_count(part, subjects), len(part.classes)
    observed = np.bincount(np.searchsorted(part.classes, part.y), shares, c).clip(0, 1)
    expected = shares @ part.answers["predict_proba"]
    # Clopper and Pearson's interval, with Bonferroni's allowance for picking among classes.
    tail, hits, misses = _ALPHA / (2 if c == 2 else 2 * c), n * observed, n * (1 - observed)
    low = np.where(hits > 0, betaincinv(np.maximum(hits, 1e-9), misses + 1, tail), 0)
    high = np.where(misses > 0, betaincinv(hits + 1, np.maximum(misses, 1e-9), 1 - tail), 1)
    gap = np.abs(observed - expected)
    rare = np.minimum(np.minimum(observed, expected), 1 - np.maximum(observed, expected))
    matters = (gap >= _LARGE_GAP) | (gap >= np.maximum(_SMALL_GAP, (_LARGE_RATIO - 1) * rare))
    wrong = matters & ((expected < low) | (expected > high))
    k = target if c == 2 else int((wrong + gap).argmax())
    seen, least, most, stated = (float(each[k]) for each in (observed, low, high, expected))
    label = part.classes.tolist()[k]
    return SiteCalibration(j, len(shares), label, seen, least, most, stated, bool(wrong[k]))


def _of_values(j: int, part: Predictions, subjects: Array | None, spread: float) -> SiteCalibration:
    shares, n = _shares_and_count(part, subjects)
    errors = part.y - part.answers["predict"].ravel()
    observed, gap, half = float(shares @ part.y), float(shares @ errors), math.inf
    if n > 1.5:
        half = float(stdtrit(n - 1, 1 - _ALPHA / 2)) * math.sqrt(
            shares @ (errors - gap) ** 2 / (n - 1)
        )
    wrong = abs(gap) > max(half, _DEVIATIONS * spread)
    return SiteCalibration(
        j, len(shares), None, observed, observed - half, observed + half, observed - gap, wrong
    )


def site_calibration(
    parts: Mapping[int, Predictions], classes: Array, subjects: Array | None, target: int = 1
) -> list[SiteCalibration]:
    """One method's domains, in order; none if it has no probabilities between 0 and 1.

    Of two classes it is about `target`, and of more about each domain's worst.
    """
    key = "predict_proba" if len(classes) else "predict"
    answered = {
        j: part
        for j, part in sorted(parts.items())
        if len(part.y) and key in part.answers and np.isfinite(part.answers[key]).all()
    }
    if not answered:
        return []
    if not len(classes):
        spread = float(np.concatenate([part.y for part in answered.values()]).std())
        return [_of_values(j, part, subjects, spread) for j, part in answered.items()]
    if all(np.isin(part.answers[key], (0, 1)).all() for part in answered.values()):
        return []
    return [_of_classes(j, part.widened(classes), subjects, target) for j, part in answered.items()]


def worst_first(sites: Sequence[SiteCalibration]) -> list[SiteCalibration]:
    return sorted(sites, key=lambda s: (not s.miscalibrated, -abs(s.observed - s.expected)))


def calibration_finding(sites: Sequence[SiteCalibration]) -> str:
    """A sentence that quotes no name."""
    if not (wrong := sum(site.miscalibrated for site in sites)):
        return "No domain is shown to be miscalibrated."
    chance = " Chance alone may flag up to 1 in 20." * (len(sites) * _ALPHA >= 1)
    return f"Miscalibrated in {wrong:,} of {counted(len(sites), 'domain')}.{chance}"


# What local labels would gain. They reach a copy of a fold's model, after it has been scored.


LABELS, FEWEST_SCORED = 30, 15
_MOST_DOMAINS, _MOST_SCORED = 20, 2_000


class LabelDraw(NamedTuple):
    """Places among one domain's held-out rows."""

    labelled: Array
    scored: Array


class SiteGain(NamedTuple):
    """Scores on the rows of a domain that gave no label, by the scores' names."""

    domain: int
    rows: int
    before: dict[str, float]
    after: dict[str, float]


@dataclass(frozen=True, eq=False)
class LocalLabels:
    """The gains of each method that could be updated, and what was left out."""

    gains: Mapping[str, Sequence[SiteGain]]
    notes: tuple[str, ...]


def _draw(subjects: Array, weights: Array | None, rng: np.random.Generator) -> LabelDraw:
    """Labels come from a random half of the subjects, and no subject that gives one is scored."""
    names, codes = np.unique(subjects, return_inverse=True)
    if len(names) == 1:  # the model would be updated for that subject
        codes = np.arange(len(codes))
    turn = rng.permutation(codes.max() + 1)[codes]
    pool = np.flatnonzero(turn <= max(np.sort(turn)[LABELS - 1], (turn.max() - 1) // 2))
    # In an exponential race, the first to finish are a weighted draw without replacement.
    times = np.log(rng.exponential(size=len(pool)))
    times -= 0 if weights is None else np.log(weights[pool])
    labelled = pool[np.argsort(times)[:LABELS]]
    others = np.flatnonzero(~np.isin(codes, codes[labelled]))
    return LabelDraw(labelled, np.sort(rng.permutation(others)[:_MOST_SCORED]))


def draw_labels(
    members: Sequence[Array], y: Array, subjects: Array | None, weights: Array | None, seed: int
) -> tuple[dict[int, LabelDraw], list[str]]:
    """The rows to label in a seeded choice of domains, the same for every method; and notes."""
    if one_outcome_each([y[rows] for rows in members]):
        return {}, ["Most domains hold one outcome, which a label would give away."]
    rng, draws, small = np.random.default_rng(seed), dict[int, LabelDraw](), 0
    for j in rng.permutation(len(members)).tolist():
        if len(rows := members[j]) < LABELS + FEWEST_SCORED:
            small += 1
        elif len(draws) < _MOST_DOMAINS:
            draw = _draw(
                rows if subjects is None else subjects[rows], weights_of(weights, rows), rng
            )
            if len(draw.scored) >= FEWEST_SCORED:
                draws[j] = draw
            else:
                small += 1
    notes = []
    if small:
        notes.append(
            f"Skipped as too small to label {LABELS} rows and score {FEWEST_SCORED} "
            f"{'others' if subjects is None else 'of other subjects'}: {small:,} of "
            f"{len(members):,} domains."
        )
    if len(draws) < len(members) - small:
        notes.append(f"A random {len(draws)} of {len(members) - small:,} domains were tried.")
    return draws, notes


def can_be_updated(model: Any) -> bool:
    own = getattr([*parts_of(model)][-1], "model_", None)
    return isinstance(own, Model) and own.seen is not None and own.seen.neighbors is not None


def _scores(model: Any, X: Any, part: Predictions) -> dict[str, float]:
    def mean(values: Array) -> float:
        return float(np.average(values, weights=part.weights))

    answers = ask(model, ["predict", "predict_proba"], X)
    if not len(part.classes):
        return {"rmse": math.sqrt(mean((answers["predict"] - part.y) ** 2))}
    own = (answers["predict_proba"] * (part.y[:, np.newaxis] == part.classes)).sum(axis=1)
    loss = -np.log(np.maximum(own, 1e-6))
    return {"accuracy": mean(answers["predict"] == part.y), "log_loss": mean(loss)}


def site_gain(
    model: Any, j: int, batch: Any, part: Predictions, draw: LabelDraw
) -> SiteGain | None:
    """None if the model refuses these rows, as a batch too small to scale."""
    labelled = draw.labelled
    if len(part.classes):  # an update takes no class that the model has never seen
        labelled = labelled[np.isin(part.y[labelled], part.classes)]
    X, rest = _safe_indexing(batch, draw.scored), part.take(draw.scored)
    try:
        updated = update(model, _safe_indexing(batch, labelled), part.y[labelled])
        return SiteGain(j, len(rest.y), _scores(model, X, rest), _scores(updated, X, rest))
    except ValueError:
        return None


def local_labels(
    tried: Mapping[str, Sequence[SiteGain | None]], n_drawn: int, notes: Sequence[str]
) -> LocalLabels:
    gains = {name: sorted(filter(None, own), key=lambda g: g.domain) for name, own in tried.items()}
    gains = {name: own for name, own in gains.items() if own}
    remarks = [
        f"{name} could not be updated in {n_drawn - len(own)} of the {n_drawn} domains tried."
        for name, own in gains.items()
        if len(own) < n_drawn
    ]
    if n_drawn and not gains:
        remarks.append(
            "No method could be updated. That needs one of kerneldg's, calibrated on held-out "
            "domains."
        )
    return LocalLabels(gains, (*notes, *remarks))


def mean_gain(gains: Sequence[SiteGain]) -> SiteGain:
    """Domains count equally."""
    before, after = (
        {key: float(np.mean([own[key] for own in side])) for key in side[0]}
        for side in ([gain.before for gain in gains], [gain.after for gain in gains])
    )
    return SiteGain(-1, sum(gain.rows for gain in gains), before, after)
