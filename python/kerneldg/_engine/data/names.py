"""What the class and domain codes stand for."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from ..._base import Array
from .cells import UNLABELLED, Cells


def _union(a: Array, b: Array, what: str) -> Array:
    if a is b or not len(b):
        return a
    if not len(a):
        return b
    if isinstance(a[0], str) == isinstance(b[0], str):  # numpy would turn the numbers into text
        with suppress(TypeError):
            return np.union1d(a, b)
    raise ValueError(f"The {what} mix types: {a.tolist()[0]!r} and {b.tolist()[0]!r}.")


@dataclass(frozen=True, eq=False)
class Names:
    """Both are sorted. There are no classes for a continuous target, or without one."""

    classes: Array
    domains: Array

    def __or__(self, other: "Names") -> "Names":
        return Names(
            _union(self.classes, other.classes, "labels"),
            _union(self.domains, other.domains, "domain ids"),
        )

    def recode(self, wider: "Names", labels: Array, domains: Array) -> tuple[Array, Array]:
        """Turn codes of these names into codes of `wider`, which includes them."""
        if len(self.classes):
            labels = np.append(np.searchsorted(wider.classes, self.classes), UNLABELLED)[labels]
        return labels, np.searchsorted(wider.domains, self.domains)[domains]

    def recode_cells(self, wider: "Names", cells: Cells) -> Cells:
        labels, domains = self.recode(wider, cells.label, cells.domain)
        return replace(cells, domain=domains, label=labels)

    def compact(self, labels: Array, domains: Array) -> tuple["Names", Array, Array]:
        """The names that occur among these codes, and the codes renumbered to match."""
        present, domains = np.unique(domains, return_inverse=True)
        classes = self.classes
        if len(classes):
            seen = np.unique(labels[labels != UNLABELLED])
            labels = np.where(labels == UNLABELLED, UNLABELLED, np.searchsorted(seen, labels))
            classes = classes[seen]
        return Names(classes, self.domains[present]), labels, domains
