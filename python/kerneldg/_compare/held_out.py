"""The predictions that a comparison keeps."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._base import Array
from .._holdout.scoring import Predictions, joined
from .new_site import ScoreRange, effective_rows, unit_variance


@dataclass(frozen=True, eq=False)
class KeptAnswers:
    """What each method answered on each domain. Each score has its own, sharing the answers."""

    answers: Mapping[str, Mapping[int, Predictions]]  # by method, then by the domain's position
    classes: Array  # empty for a continuous outcome
    ids: Array  # each row's domain
    positions: Array  # each row's place in the input, which may also hold rows of weight 0
    scorer: Any  # to score resampled rows, or None
    _units: dict[str, float] = field(default_factory=dict)

    def noise(self, method: str, domains: Array, scale: ScoreRange) -> tuple[Array, float]:
        """These domains' effective sizes, and the sampling variance of a score of one row."""
        parts = [self.answers[method][j] for j in domains]
        if method not in self._units:
            self._units[method] = unit_variance(self.scorer, parts, scale)
        return np.array([effective_rows(part) for part in parts]), self._units[method]

    def frame(self, method: str) -> Any:
        import pandas as pd

        parts = [part for part in self.answers[method].values() if "predict" in part.answers]
        if not parts:
            raise ValueError(f"{method!r} predicted no domain.")
        kept = joined(parts, self.classes)
        kept = kept.take(np.argsort(kept.rows))
        columns = {
            "domain": self.ids[kept.rows],
            "label": kept.y,
            "prediction": kept.answers["predict"].reshape(len(kept.y)),
        }
        if "predict_proba" in kept.answers:
            names = (f"probability_{name}" for name in self.classes)
            columns |= dict(zip(names, kept.answers["predict_proba"].T, strict=True))
        return pd.DataFrame(columns, self.positions[kept.rows])
