"""The scatter terms, from the cells' means. Equation numbers are those of Hu et al. (2019).

n is the number of rows, or the sum of their weights. There are c classes, and m_j domains hold
class j.
"""

from collections.abc import Callable

import numpy as np

from ..._base import Array
from ..data.cells import Cells, group_means
from .contrasts import Contrasts, each, from_mean, means, rows, sums
from .space import Space, Term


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
