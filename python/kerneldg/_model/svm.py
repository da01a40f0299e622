"""One SVM for each pair of classes, and the two heads that gather their margins."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np

from .._base import Array, Rows
from .._base.native import Kernel
from .._base.rows import in_memory, row_slices
from .record import Head, Record, record

# A kernel between distributions.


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


# Margins are held for this many rows times pairs of classes at once (16 MB).
_MARGINS_AT_ONCE = 2**21
# They are handed out in pieces that stay in cache.
_MARGINS_IN_CACHE = 2**16
# From this many classes, a call of the core for each costs more than storing a chunk's kernel.
_MANY_CLASSES = 20
_SAFE_EXPONENT = 600


def class_blocks(labels: Array) -> list[slice]:
    """The rows of each class, for labels that are sorted."""
    return [slice(*ends) for ends in pairwise([0, *np.cumsum(np.bincount(labels))])]


@record
class Summand(Record):
    """One summand of the kernel between rows."""

    kernel: Kernel
    weight: float = 1.0
    columns: Array | None = None

    def products(
        self, X: Rows, Y: Rows, coef: Array, blocks: list[slice], threads: int
    ) -> Iterator[Array]:
        """``weight * k(X, Y[block]) @ coef[block]`` for each block."""
        if self.columns is not None:
            X, Y = X[:, self.columns], Y[:, self.columns]
        if len(blocks) < _MANY_CLASSES:
            return (self.weight * self.kernel.product(X, Y[b], coef[b], threads) for b in blocks)
        K = self.kernel.matrix(X, Y, threads=threads)
        K *= self.weight
        return (K[:, b] @ coef[b] for b in blocks)


@record
class Machines(Record):
    """The support vectors of all the pairs."""

    summands: tuple[Summand, ...]
    rows: Rows  # (n, d), sorted by label
    labels: Array  # (n,)
    alpha: Array  # (n, c): a row's multiplier in the SVM of its own class against class j
    offset: Array  # (c, c), antisymmetric: [i, j] counts for class i and against class j

    def margins(self, X: Rows, threads: int = 0) -> Iterator[Array]:
        """For each chunk of rows: ``[:, i, j]`` is the margin for class i against class j."""
        c = len(self.offset)
        blocks = {i: own for i, own in enumerate(class_blocks(self.labels)) if own.stop > own.start}
        width = c**2 if len(blocks) < _MANY_CLASSES else max(c**2, len(self.labels))
        step = max(1, min(_MARGINS_AT_ONCE // width, next(row_slices(X)).stop))
        piece = max(1, _MARGINS_IN_CACHE // c**2)
        # [:, i, j]: of class i's rows, against class j
        pulls = np.zeros((min(step, X.shape[0]), c, c))
        for start in range(0, X.shape[0], step):
            chunk = in_memory(X[start : start + step])
            pull = pulls[: chunk.shape[0]]
            for place, summand in enumerate(self.summands):
                parts = summand.products(chunk, self.rows, self.alpha, [*blocks.values()], threads)
                for label, part in zip(blocks, parts, strict=True):
                    pull[:, label] = pull[:, label] + part if place else part
            for first in range(0, len(pull), piece):
                some = pull[first : first + piece]
                margins = some - some.transpose(0, 2, 1)
                margins += self.offset
                yield margins


@record
class OddsHead(Head):
    """Log-probabilities from the pairs' odds: ``1 / p_i = sum_j p_j / p_i``."""

    machines: Machines
    log_odds_per_margin: float

    def scores(self, Z: Rows, threads: int = 0) -> Array:
        parts = []
        for odds in self.machines.margins(Z, threads):
            odds *= -self.log_odds_per_margin
            top = np.zeros(odds.shape[:2])  # a class's odds against itself are 1: no sum underflows
            if odds.max() > _SAFE_EXPONENT:
                top = odds.max(axis=2)
                odds -= top[:, :, np.newaxis]
            parts.append(-top - np.log(np.einsum("nij->ni", np.exp(odds, out=odds))))
        return np.concatenate(parts)


@record
class VotingHead(Head):
    """The pairs' votes. A support vector counts as much as its domain resembles the batch."""

    looks_at_batch = True

    machines: Machines
    domains: Array  # (n,), of the support vectors
    distributions: DistributionKernel

    def scores(self, Z: Rows, threads: int = 0) -> Array:
        similarity = self.distributions.to_sources(Z, threads)[self.domains, np.newaxis]
        parts = []
        machines = replace(self.machines, alpha=self.machines.alpha * similarity)
        for margins in machines.margins(Z, threads):
            votes, total = (margins > 0).sum(axis=2), margins.sum(axis=2)
            # The margins settle ties, and are squeezed so that they never outweigh a vote.
            parts.append(total if total.shape[1] == 2 else votes + total / (3 * (abs(total) + 1)))
        return np.concatenate(parts)
