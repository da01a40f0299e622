"""Where one new domain's score is likely to fall: a random-effects prediction interval.

On a scale that stretches the ends of the score's range, domain i with n_i rows scores

    z_i = mu + (a real difference, of variance tau2) + (sampling noise, of variance unit / n_i).
"""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.optimize import brentq
from scipy.special import stdtr, stdtrit
from sklearn.metrics import get_scorer

from .._base import Array
from .._holdout.scoring import (
    HeldOutScorer,
    Predictions,
    metric_module,
    reads_only_predictions,
    score_or_reason,
)

# The interval has two degrees of freedom fewer than there are domains.
LEAST_DOMAINS = 3
# Below this, Student's multiplier for a 95% interval is over 2.7, against 2 for many domains.
FEW_DOMAINS = 6
# Only one number, `unit`, comes from the bootstrap, so the domains share the draws.
_DRAWS, _BOOTSTRAP_DOMAINS, _BOOTSTRAP_ROWS = 200, 40, 2_000
_RANGES = {
    "matthews_corrcoef": (-1, 1),
    "cohen_kappa": (-1, 1),
    "adjusted_rand": (-1, 1),
    "adjusted_mutual_info": (-1, 1),
    "r2": (-math.inf, 1),
    "explained_variance": (-math.inf, 1),
    "d2_": (-math.inf, 1),
    "positive_likelihood_ratio": (0, math.inf),
    "neg_": (-math.inf, 0),
    "neg_brier_score": (-1, 0),
}


class SiteInterval(NamedTuple):
    """The ends of the range in which one new domain's score is likely to fall."""

    low: float
    high: float


@dataclass(frozen=True)
class ScoreRange:
    """A score's limits, and a scale on which its noise depends little on its value.

    Between two limits that is the arcsine of the root, and beside one the cube root of the
    distance. Unlike the logit and the logarithm, both take a perfect score.
    """

    low: float
    high: float

    @classmethod
    def of(cls, name: str, scores: Array) -> Self:
        """The limits that go with the name, or else the usual ones that hold all the scores."""
        named = [_RANGES[start] for start in reversed(_RANGES) if name.startswith(start)]
        usual = [(0, 1), (-math.inf, 0), (-math.inf, math.inf)]
        known = scores[np.isfinite(scores)].round(12)
        return next(cls(a, b) for a, b in named + usual if ((a <= known) & (known <= b)).all())

    def stretch(self, scores: Any) -> Any:
        low, high = self.low, self.high
        scores = np.clip(scores, low, high)
        if math.isfinite(high - low):
            return np.arcsin(np.sqrt((scores - low) / (high - low)))
        if math.isfinite(high):
            return np.cbrt(scores - high)
        return np.cbrt(scores - low) if math.isfinite(low) else scores

    def restore(self, z: float) -> float:
        low, high = self.low, self.high
        if math.isfinite(high - low):
            return low + (high - low) * math.sin(min(max(z, 0), math.pi / 2)) ** 2
        if math.isfinite(high):
            return high + min(z, 0) ** 3
        return low + max(z, 0) ** 3 if math.isfinite(low) else z


def replayable(scorer: Any) -> Any:
    """The scorer if it is scikit-learn's. A user's own may keep a log, or fail to be pickled."""
    module = metric_module(scorer)
    return scorer if reads_only_predictions(scorer) and module.startswith("sklearn.") else None


def effective_rows(part: Predictions) -> float:
    """Kish's count of equally weighted rows that would be as noisy."""
    if part.weights is None:
        return len(part.y)
    shares = part.weights / part.weights.sum()
    return float(1 / (shares @ shares))


def unit_variance(scorer: Any, parts: Sequence[Predictions], scale: ScoreRange) -> float:
    """A stretched score's sampling variance times its rows, pooled over the domains' own rows."""
    if scorer is None:
        return 0.0
    if repr(scorer) == repr(get_scorer("accuracy")):
        return 0.25  # of a binomial share, on this scale
    rng, estimates, weights = np.random.default_rng(0), [], []
    parts = [part for part in parts if len(part.y) > 1]
    parts = [parts[i] for i in rng.permutation(len(parts))[:_BOOTSTRAP_DOMAINS]]
    for part in parts:
        score, n = HeldOutScorer(scorer, None, part.y, part.classes).score, len(part.y)
        size = min(n, _BOOTSTRAP_ROWS)
        draws = rng.integers(n, size=(_DRAWS // len(parts), size))
        with warnings.catch_warnings(action="ignore"):  # about classes that a draw lacks
            scores = np.array([score_or_reason(score, part.take(d))[0] for d in draws])
        if len(scores := scores[np.isfinite(scores)]) > 1:
            variance = scale.stretch(scores).var(ddof=1) * size / (n - 1)
            estimates.append(variance * effective_rows(part))
            weights.append(size - 1)
    return float(np.average(estimates, weights=weights)) if estimates else 0.0


@dataclass(frozen=True, eq=False)
class RandomEffects:
    """The domains' scores, split into a mean, real differences and sampling noise."""

    scale: ScoreRange
    mean: float
    mean_variance: float
    tau2: float
    unit: float
    sizes: Array

    @classmethod
    def fit(cls, scores: Array, sizes: Array, unit: float, scale: ScoreRange) -> Self:
        """Paule and Mandel's tau2, at which the weighted squares equal their degrees of freedom."""
        z = scale.stretch(scores)
        spread, noise = float(z.var(ddof=1)), unit / sizes
        if not unit:
            return cls(scale, float(z.mean()), spread / len(z), spread, unit, sizes)

        def excess(tau2: float) -> float:
            weights = 1 / (tau2 + noise)
            return float(weights @ (z - np.average(z, weights=weights)) ** 2 - (len(z) - 1))

        tau2 = brentq(excess, 0, 2 * spread, xtol=1e-12 * spread) if excess(0) > 0 else 0.0
        weights = 1 / (tau2 + noise)
        return cls(scale, np.average(z, weights=weights), 1 / weights.sum(), tau2, unit, sizes)

    def interval(self, level: float, n_rows: float | None) -> SiteInterval:
        """For a domain of `n_rows`; for None, of any one of these domains' sizes."""
        sizes = self.sizes if n_rows is None else np.array([n_rows])
        spreads = np.sqrt(self.tau2 + self.mean_variance + self.unit / sizes)
        freedom, quantile = len(self.sizes) - 2, (1 + level) / 2
        half = stdtrit(freedom, quantile) * spreads.max()
        if np.ptp(spreads):
            share = brentq(lambda s: stdtr(freedom, s * half / spreads).mean() - quantile, 0, 2)
            half *= share
        return SiteInterval(*(float(self.scale.restore(self.mean + h)) for h in (-half, half)))
