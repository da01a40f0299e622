"""A kernel between distributions."""

import math

import numpy as np

from .._base import Array, Rows
from .._base.native import Kernel
from .record import Record, record

# Squared MMDs are differences of means that are at most 1, so smaller ones are rounding errors.
SAME_DISTRIBUTION = 1e-12


@record
class DistributionKernel(Record):
    """The kernel between the source domains and any sample, through their mean embeddings."""

    name: str
    bandwidth: float
    degree: int
    pooling: float
    embedding: Kernel
    rows: Array  # (n, d)
    means: Array  # (n, n_domains): column s is 1 / n_s on the rows of domain s
    inner: Array  # (n_domains, n_domains), the embeddings' inner products

    def among_sources(self) -> Array:
        """The (n_domains, n_domains) kernel."""
        return self._values(self.inner, self.inner.diagonal()[:, None])

    def to_sources(self, X: Rows, threads: int) -> Array:
        """The kernel between the distribution of X and each source, of shape (n_domains,)."""
        n = X.shape[0]
        if self.pooling == 1 or (self.name == "rbf" and self.bandwidth == math.inf):
            return np.ones(len(self.inner))
        inner = self.embedding.product(X, self.rows, self.means, threads).mean(axis=0)
        own = 0.0  # only a distance needs it, and it costs n^2
        if self.name == "rbf":
            own = self.embedding.product(X, X, np.full((n, 1), 1 / n), threads).mean()
        return self._values(inner, own)

    def _values(self, inner: Array, own: Array | float) -> Array:
        if self.name == "rbf":
            squared = own + self.inner.diagonal() - 2 * inner
            mmd = np.sqrt(np.where(squared > SAME_DISTRIBUTION, squared, 0))
            with np.errstate(over="ignore"):
                values = np.exp(-((mmd / self.bandwidth) ** 2) / 2)
        else:
            values = inner if self.name == "linear" else ((1 + inner) / 2) ** self.degree
        return np.asarray(self.pooling + (1 - self.pooling) * values)
