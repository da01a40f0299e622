"""Fitting from data that never is in memory at once."""

from dataclasses import dataclass

from .._engine.moments import FeatureMap, Moments
from .._engine.plan import LandmarkPlan
from .._engine.training import KernelSpec, Training


@dataclass(frozen=True, eq=False)
class Stream:
    """What a landmark fit keeps, so that more rows can be added."""

    spec: KernelSpec
    features: FeatureMap
    moments: Moments


def resume(
    earlier: Stream | Training | None, plan: LandmarkPlan, chunk: Training | None
) -> tuple[FeatureMap | None, Moments | None]:
    """The landmarks and moments that a new chunk adds to, as far as they are settled.

    An exact fit kept its rows. Landmarks are then drawn from those and the chunk together.
    """
    if isinstance(earlier, Stream):
        if earlier.spec != plan.spec:
            raise ValueError("The kernel's parameters have changed since the last fit. Call fit.")
        return earlier.features, earlier.moments
    parts = [part for part in (earlier, chunk) if part is not None]
    if not parts:
        return None, None
    first, last = plan.candidates(parts[0]), plan.candidates(parts[-1]) if parts[1:] else None
    features = plan.feature_map(first + last if first and last else first)
    if earlier is None:
        return features, None
    return features, Moments.of(features, earlier, plan.threads, lambda _: None)
