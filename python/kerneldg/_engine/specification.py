"""All that a fit depends on, apart from the data."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Literal

from .._base import Rows, Target
from .._base.rows import fingerprint
from .._model.seen import GROUP_ROWS
from .data.cells import Cells
from .data.kernel_spec import KernelSpec
from .data.weights import ClassWeight
from .problems.method import Method
from .problems.problem import Problem

# Where the numerator has full rank, n_components=None keeps this many, or c - 1 if that is more.
DEFAULT_COMPONENTS = 10


@dataclass(frozen=True, eq=False)
class Specification:
    """Its values are valid, and mean what the parameters of `MDA` do."""

    method: Method
    kernel: KernelSpec
    target: Target = "classes"
    head: str | None = "gaussian"  # None for a plain transformer
    n_components: float | None = None
    center_batch: bool = False
    class_weight: ClassWeight = None
    landmarks: Literal["auto"] | int | Rows | None = "auto"
    seed: int = 0
    threads: int = 0
    progress: bool = False
    solver: str = "auto"
    calibrate: bool = False  # which `fit` leaves to its caller

    @property
    def pairwise(self) -> bool:
        return self.kernel.name == "precomputed"

    @property
    def exact_only(self) -> bool:
        return self.pairwise or self.method.literal_eps is not None

    @property
    def can_stream(self) -> bool:
        """Whether moments are enough, so that rows can be added a chunk at a time."""
        return not (self.exact_only or self.landmarks is None or self.head == "1nn")

    @property
    def solver_key(self) -> Hashable:
        """Specifications with equal keys can share a solver."""
        given = self.landmarks
        landmarks = given if isinstance(given, str | int | None) else fingerprint(given)
        named = self.class_weight
        weights = named if isinstance(named, str | None) else tuple(named.items())
        return self.kernel, landmarks, self.seed, self.method.literal_eps, weights, self.solver

    def is_exact(self, n_rows: int) -> bool:
        """Whether every row is a basis row. Too few rows have no averages."""
        if self.exact_only or self.landmarks is None:
            return True
        return n_rows < GROUP_ROWS and isinstance(self.landmarks, str | int)

    def components(self, problem: Problem, cells: Cells) -> float | None:
        """A count, a share of the eigenvalues' sum, or None for all."""
        if self.n_components is None and problem.has_full_rank:
            return max(DEFAULT_COMPONENTS, cells.n_classes - 1 if self.target else 0)
        return self.n_components
