"""How many rows of each sample got each class."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from .._base import Array
from .._tables.writing import Columns


class Frequencies:
    """Counts predictions as they stream past. A sample is a file or, if it names them, a site."""

    def __init__(self, classes: Sequence[object], *, unassigned: bool, several: bool) -> None:
        self._names = {name: str(name) for name in classes}
        if unassigned:  # whose prediction is empty; gated data often have a class of this name
            taken = "unassigned" in self._names.values()
            self._names[""] = "(unassigned)" if taken else "unassigned"
        self._several = several
        self._counts: dict[str, Counter[object]] = {}

    def add(self, file: str, sites: Array | None, predictions: Array) -> None:
        if sites is None:
            self._counts.setdefault(file, Counter()).update(predictions.tolist())
            return
        pairs = Counter(zip(sites.tolist(), predictions.tolist(), strict=True))
        for (site, prediction), count in pairs.items():
            sample = f"{file}: {site}" if self._several else site
            self._counts.setdefault(sample, Counter())[prediction] += count

    def table(self) -> Columns:
        """A row for each sample and class, even where the count is 0."""
        counts = np.array([[own[key] for key in self._names] for own in self._counts.values()])
        return [
            ("sample", np.repeat(np.array(list(self._counts), object), len(self._names))),
            ("class", np.tile(np.array(list(self._names.values()), object), len(counts))),
            ("count", counts.ravel()),
            ("share", (counts / counts.sum(axis=1, keepdims=True)).ravel()),
        ]
