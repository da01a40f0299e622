"""The scatter terms of every method, and the small spaces in which they are formed."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from .._base import Array
from .moments import Response
from .training import Cells, group_means, group_sums

# Linear maps of the cells' means, which can be applied backwards too.
#
# As matrices most would be k x k. Composed from sums over groups, each costs k.


@dataclass(frozen=True)
class Contrasts:
    """From an array with a row for each cell to one with `size` rows."""

    size: int
    forward: Callable[[Array], Array]
    backward: Callable[[Array], Array]  # the transpose

    def __matmul__(self, first: "Contrasts") -> "Contrasts":
        return Contrasts(
            self.size,
            lambda x: self.forward(first.forward(x)),
            lambda x: first.backward(self.backward(x)),
        )

    def __sub__(self, other: "Contrasts") -> "Contrasts":
        return Contrasts(
            self.size,
            lambda x: self.forward(x) - other.forward(x),
            lambda x: self.backward(x) - other.backward(x),
        )

    def weighted(self, weights: Array | float) -> "Contrasts":
        """Each row's square then counts by its weight."""
        roots = np.sqrt(np.reshape(weights, (-1, 1)))
        return Contrasts(self.size, lambda x: roots * x, lambda x: roots * x) @ self


def each(size: int) -> Contrasts:
    return Contrasts(size, lambda x: x, lambda x: x)


def rows(chosen: Array, size: int) -> Contrasts:
    """Some of `size` rows, with repeats."""
    return Contrasts(len(chosen), lambda x: x[chosen], lambda x: group_sums(x, chosen, size))


def sums(group: Array, size: int, weights: Array) -> Contrasts:
    """The weighted sum of the rows in each of `size` groups."""
    column = weights[:, np.newaxis]
    return Contrasts(
        size, lambda x: group_sums(x, group, size, weights), lambda x: column * x[group]
    )


def means(group: Array, size: int, weights: Array) -> Contrasts:
    return sums(group, size, weights / np.bincount(group, weights, size)[group])


def from_mean(weights: Array) -> Contrasts:
    """Each row less the weighted mean of all."""
    shares = weights / weights.sum()
    return Contrasts(
        len(shares), lambda x: x - shares @ x, lambda x: x - np.outer(shares, x.sum(axis=0))
    )


# A few directions in feature space, and all that any method needs to know about them.


@dataclass(frozen=True)
class Term:
    """A scatter matrix.

    Most depend on the cells' means alone and have low rank. One that `spreads` also holds the
    sum over rows of their scatter about those means, and has full rank.
    """

    matrix: Callable[["Space"], Array]
    spreads: bool = False
    # If known, the contrasts of the cells' means whose squares it sums. See `Discriminant`.
    contrasts: Callable[[Cells], Contrasts] | None = None
    by_margins: bool = False  # whether, of the means, it needs only each class's and each domain's


@dataclass(frozen=True, eq=False)
class Space:
    """r directions in feature space: sums of the training rows, with orthonormal weights Y.

    A row x has the coordinates ``k(x, basis rows) @ weights - offset``. On the training rows
    these are KY, with K centred.
    """

    cells: Cells
    weights: Array  # (L, r)
    offset: Array  # (r,)
    at_basis: Array  # (L, r), the coordinates of the basis rows
    means: Array  # (k, r), the mean coordinates in each cell
    spread: Array  # (r, r), the labelled rows' scatter about their cells' means
    unlabelled_spread: Array | float  # the same for the other rows
    norm: Array  # (r, r), Y'KY
    loads: Array  # (k, r), the sum of Y over each cell
    response: Response | None  # of continuous targets
    _scatters: dict[Term, Array] = field(default_factory=dict, init=False, repr=False)

    def scatter(self, term: Term) -> Array:
        """The r x r matrix of a term. A search asks for the same one many times."""
        if term not in self._scatters:
            self._scatters[term] = term.matrix(self)
        return self._scatters[term]

    def restricted(self, Q: Array) -> "Space":
        """The subspace with the orthonormal coordinates Q."""
        rest, response = self.unlabelled_spread, self.response
        if response is not None:
            response = replace(
                response, on_features=response.on_features @ Q, on_weights=response.on_weights @ Q
            )
        return Space(
            cells=self.cells,
            weights=self.weights @ Q,
            offset=self.offset @ Q,
            at_basis=self.at_basis @ Q,
            means=self.means @ Q,
            spread=Q.T @ self.spread @ Q,
            unlabelled_spread=Q.T @ rest @ Q if isinstance(rest, np.ndarray) else rest,
            norm=Q.T @ self.norm @ Q,
            loads=self.loads @ Q,
            response=response,
        )


# The scatter terms, from the cells' means. Equation numbers are those of Hu et al. (2019).
#
# n is the number of rows, or the sum of their weights. There are c classes, and m_j domains hold
# class j.


def _squares(contrasts: Contrasts, space: Space) -> Array:
    factor = contrasts.forward(space.means)
    return np.asarray(factor.T @ factor)


def of_labelled(
    build: Callable[[Cells], Contrasts], *, spreads: bool = False, by_margins: bool = False
) -> Term:
    """The sum of the squares of some contrasts among the labelled cells."""

    def contrasts(cells: Cells) -> Contrasts:
        own = build(cells.labelled)
        known = cells.is_labelled
        return own if known.all() else own @ rows(np.flatnonzero(known), len(cells))

    def matrix(space: Space) -> Array:
        between = _squares(contrasts(space.cells), space)
        return space.spread + between if spreads else between

    return Term(matrix, spreads, contrasts, by_margins)


def representations(cells: Cells) -> Contrasts:
    """u_j, equation 14: every domain counts equally, whatever its size."""
    return means(cells.label, cells.n_classes, cells.share)


def _pooled_means(cells: Cells) -> Contrasts:
    return means(cells.label, cells.n_classes, cells.mass)


def _from_own_class(cells: Cells, centers: Contrasts) -> Contrasts:
    return each(len(cells)) - rows(cells.label, cells.n_classes) @ centers


def _from_class_center(cells: Cells) -> Contrasts:
    """Each cell's mean less the plain mean of its class's cells."""
    return _from_own_class(cells, means(cells.label, cells.n_classes, np.ones(len(cells))))


def _domain_discrepancy(cells: Cells) -> Contrasts:
    pairs = (cells.class_domains * (cells.class_domains - 1)).sum() / 2
    return _from_class_center(cells).weighted(cells.class_domains[cells.label] / max(pairs, 1))


def _class_discrepancy(cells: Cells) -> Contrasts:
    c = cells.n_classes
    return (from_mean(np.ones(c)) @ representations(cells)).weighted(2 / (c - 1))


def _multidomain_between(cells: Cells) -> Contrasts:
    from_overall = from_mean(np.bincount(cells.label, cells.share))
    return (from_overall @ representations(cells)).weighted(cells.class_mass / cells.total_mass)


def _multidomain_within(cells: Cells) -> Contrasts:
    return _from_own_class(cells, representations(cells)).weighted(cells.mass)


def _pooled_within(cells: Cells) -> Contrasts:
    return _from_own_class(cells, _pooled_means(cells)).weighted(cells.mass)


def _pooled_between(cells: Cells) -> Contrasts:
    return (from_mean(cells.class_mass) @ _pooled_means(cells)).weighted(cells.class_mass)


def _conditional_scatter(cells: Cells) -> Contrasts:
    return _from_class_center(cells).weighted(1 / cells.n_domains)


def _prior_normalized_scatter(cells: Cells) -> Contrasts:
    by_domain = sums(cells.domain, cells.n_domains, np.full(len(cells), 1 / cells.n_classes))
    return (by_domain @ _from_class_center(cells)).weighted(1 / cells.n_domains)


def _among_domains(cells: Cells) -> Contrasts:
    m = cells.n_domains
    return (from_mean(np.ones(m)) @ means(cells.domain, m, cells.mass)).weighted(1 / m)


def _domain_scatter(space: Space) -> Array:
    return _squares(_among_domains(space.cells), space)


def _total(space: Space) -> Array:
    between = _squares(each(len(space.cells)).weighted(space.cells.mass), space)
    return np.asarray(space.spread + space.unlabelled_spread + between)


def pooled_class_means(space: Space) -> Array:
    """The mean of each class's rows, whatever their domain."""
    cells, known = space.cells.labelled, space.means[space.cells.is_labelled]
    return group_means(known, cells.label, cells.n_classes, cells.mass)


DOMAIN_DISCREPANCY = of_labelled(_domain_discrepancy)  # G, equation 8
CLASS_DISCREPANCY = of_labelled(_class_discrepancy)  # F, equation 10
MULTIDOMAIN_BETWEEN = of_labelled(_multidomain_between)  # P, equation 11
MULTIDOMAIN_WITHIN = of_labelled(_multidomain_within, spreads=True)  # n times Q, equation 12

# These three are sums over rows, whatever their domain.
POOLED_WITHIN = of_labelled(_pooled_within, spreads=True, by_margins=True)
POOLED_BETWEEN = of_labelled(_pooled_between, by_margins=True)
TOTAL = Term(_total, spreads=True, by_margins=True)  # K^2

# Of the domains' means; its trace is their variance.
DOMAIN_SCATTER = Term(_domain_scatter, contrasts=_among_domains, by_margins=True)
CONDITIONAL_SCATTER = of_labelled(_conditional_scatter)  # of each class's means across domains
PRIOR_NORMALIZED_SCATTER = of_labelled(_prior_normalized_scatter)  # of domains, with equal priors
