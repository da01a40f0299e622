"""MDA's features for a sample of the rows."""

import warnings

import numpy as np

from .._base import Array
from .._base.checks import DomainWarning
from .._diagnostics.arguments import sample_groups
from .._estimators.projection.mda import MDA
from .dots import Colouring, scatter, strips
from .markup import aside, bullets, escape
from .study import Study, largest

_SAMPLE_ROWS = 2000  # the fit is cubic in them, and more dots would only hide each other
_MOST_STRIPS = 40


def projection_section(study: Study) -> str:
    rows = _sample(study)
    X, labels, domains = study.X[rows], study.outcome[rows], study.domain_of_row[rows]
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("ignore", UserWarning)  # of the labels, which compare has read
            warnings.simplefilter("always", DomainWarning)
            Z = np.asarray(MDA().fit(X, labels, groups=domains).transform(X))
    except (ValueError, MemoryError) as error:
        return f"<p>MDA could not be fitted to these rows: {escape(error)}</p>"

    n = study.X.shape[0]
    used = f"all {n:,} rows"
    if len(rows) < n:
        used = f"a sample of {len(rows):,} from {n:,} rows, thinning the largest groups most"
    lead = (
        f"<p>MDA, with its default settings, was fitted to {used}. <b>These are its training "
        "rows</b>, so the classes lie further apart than they will in a new domain.</p>"
    )
    remarks = bullets(str(each.message) for each in caught if each.category is DomainWarning)
    return lead + _figure(study, Z, labels, domains) + remarks


def _sample(study: Study) -> Array:
    """Rows from every cell or, if those are too many, from every class."""
    group = study.outcome
    if 2 * np.count_nonzero(study.counts) <= _SAMPLE_ROWS:
        group = study.domain_of_row * len(study.classes) + group
    rows = sample_groups(group, max(_SAMPLE_ROWS, 2 * len(study.classes)), 0)
    # Shuffled, or the last class would cover the others.
    return np.random.default_rng(0).permutation(rows)


def _figure(study: Study, Z: Array, labels: Array, domains: Array) -> str:
    by_class = Colouring.of(study.label_column, study.classes, study.counts.sum(axis=0), labels)
    sizes = study.sizes
    if Z.shape[1] > 1:
        by_domain = Colouring.of(study.domain_column, study.domains, sizes, domains)
        return f'<div class="pair">{scatter(Z, by_class)}{scatter(Z, by_domain)}</div>' + aside(
            f"The first two of {Z.shape[1]} components, coloured by class and then by domain. "
            "MDA aims to set the classes apart and to mix the domains within each."
        )
    shown = largest(sizes, _MOST_STRIPS)
    caption = (
        "Two classes give one component" if len(study.classes) == 2 else "MDA found one component"
    )
    caption += (
        ", so each domain has a strip, and height within it means nothing. MDA aims to put each "
        "class at the same place in every strip."
    )
    if len(shown) < len(sizes):
        caption += f" Drawn are the largest {len(shown)} of {len(sizes):,} domains."
    members = [(study.domains[i], np.flatnonzero(domains == i)) for i in shown]
    return strips(Z[:, 0], members, by_class) + aside(caption)
