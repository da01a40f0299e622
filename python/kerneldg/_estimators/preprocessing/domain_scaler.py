"""Removing each domain's own mean and scale."""

from collections.abc import Iterator
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from ..._base import Array, Rows
from ..._base.checks import (
    DomainWarning,
    as_ids,
    check_choice,
    check_number,
    encode,
    is_continuous,
    warn,
)
from ..._base.frames import with_names
from ..._base.rows import dense, members_of, precision
from ..._model.model import Model
from ..._model.seen import GROUP_ROWS
from ..._model.steps import ScaleBatch, column_moments
from ..base import UsesDomains, all_or_nothing, describe_inputs
from ..inputs import encode_classes, known_columns, read_ids, read_rows, read_y, warn_if_confounded


def _blocks(X: Rows, codes: Array) -> Iterator[tuple[Array, Array]]:
    """For each code, its rows' positions and a float64 copy of them."""
    return ((rows, dense(X[rows])) for rows in members_of(codes))


def _plain_moments(X: Rows, codes: Array) -> tuple[Array, Array]:
    means, variances = zip(*(column_moments(block) for _, block in _blocks(X, codes)), strict=True)
    return np.array(means), np.array(variances)


def _class_effects(means: Array, domain: Array, label: Array) -> Array:
    """Least-squares b, summing to zero, in ``cell mean = a[domain] + b[label]``."""
    present = np.zeros((domain.max() + 1, label.max() + 1))
    present[domain, label] = 1
    # Classes that no chain of shared domains links keep the difference of their pooled means:
    # the data cannot say that the domains caused it, and removing it would merge the classes.
    effects, _ = _plain_moments(means, label)
    effects -= effects.mean(axis=0)
    residuals = means - effects[label]
    residuals -= _plain_moments(residuals, domain)[0][domain]
    totals = np.zeros_like(effects)
    np.add.at(totals, label, residuals)
    normal = np.diag(present.sum(axis=0)) - (present.T / present.sum(axis=1)) @ present
    return np.asarray(effects + np.linalg.lstsq(normal, totals, rcond=1e-10)[0])


def _balanced_moments(X: Rows, domains: Array, labels: Array) -> tuple[Array, Array]:
    """The mean and variance that each domain would have with equally many rows of every class."""
    n_classes = labels.max() + 1
    pairs, cells = np.unique(domains * n_classes + labels, return_inverse=True)
    domain, label = np.divmod(pairs, n_classes)
    means, variances = _plain_moments(X, cells)  # (k, d)
    origin = means[0].copy()
    means -= origin
    effects = _class_effects(means, domain, label)  # (c, d)
    centers, spreads = [], []
    for own in members_of(domain):
        center, _ = column_moments(means[own] - effects[label[own]])
        offsets = effects.copy()  # an absent class lies where the other domains put it
        offsets[label[own]] = means[own] - center
        spread = variances[own].mean(axis=0) + (offsets**2).mean(axis=0)
        varies = variances[own].any(axis=0) | (means[own] != means[own[0]]).any(axis=0)
        centers.append(origin + center)
        spreads.append(spread * varies)
    return np.array(centers), np.array(spreads)


class DomainScaler(UsesDomains, OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Remove each domain's own mean, and optionally its scale.

    A row's output **depends on its batch**: pass `transform` one whole domain at a time, or give
    it ids. This helps where domains differ by an offset. It harms where a new domain's classes are
    far from equally frequent, since their mix is then mistaken for an offset. Check with `compare`.

    `fit_transform` uses the labels to weigh every class of a source domain equally. A class absent
    from a domain is placed where the other domains put it, relative to the classes they share.
    `transform` has no labels and uses plain statistics, so the two differ on unbalanced rows.

    Parameters
    ----------
    with_scale : bool
        Also divide each column by its standard deviation in the domain.
    min_rows : int
        `transform` refuses a domain with fewer rows. The error of a mean of 10 rows is a third of
        a standard deviation. A smaller source domain is accepted, and takes `typical_scale_`.
    balanced : bool
        False ignores the labels. Use it where all domains share one uneven mix of classes: the
        sources' balanced means would then lie apart from a new domain's plain one.

    Attributes
    ----------
    domains_ : ndarray of shape (n_domains,)
        The ids seen in `fit`, sorted.
    means_ : ndarray of shape (n_domains, d)
        What was subtracted from each of them. Under 10 rows, this and `scales_` are NaN.
    scales_ : ndarray of shape (n_domains, d)
        What each was divided by; ones without `with_scale`.
    typical_scale_ : ndarray of shape (d,)
        The root mean square of the domains' scales. It stands in where a column is constant.
    n_samples_seen_ : int
        The number of training rows.

    Notes
    -----
    For a continuous target of whole numbers, set ``balanced=False``. Sparse input gives dense
    output. It takes no weights.

    References
    ----------
    Hu, Zhang, Chen and Chan (2019). Domain generalization via multidomain discriminant analysis.
    UAI. It centres a new domain on its own mean in the kernel's feature space; this does so in the
    columns.

    Examples
    --------
    >>> from kerneldg import DomainScaler
    >>> X, y = [[0.0], [0.0], [2.0], [10.0], [12.0]], [0, 0, 1, 0, 1]
    >>> DomainScaler(min_rows=2).fit_transform(X, y, groups=list("aaabb")).ravel().tolist()
    [-1.0, -1.0, 1.0, -1.0, 1.0]
    """

    __metadata_request__transform: ClassVar[dict[str, bool]] = {
        "groups": True,
        "sample_domain": True,
    }

    def __init__(
        self, with_scale: bool = False, *, min_rows: int = 10, balanced: bool = True
    ) -> None:
        self.with_scale = with_scale
        self.min_rows = min_rows
        self.balanced = balanced

    def fit(self, X: Any, y: Any = None, groups: Any = None, *, sample_domain: Any = None) -> Self:
        """Estimate each domain's statistics.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n, d)
            The rows of all source domains.
        y : array-like of shape (n,), optional
            Their classes. If y is missing or has fractional values, every row weighs the same.
        groups : array-like of shape (n,), optional
            Their domain ids.
        sample_domain : array-like of shape (n,), optional
            The same; it wins over `groups`. A negative id marks an unlabelled domain, whose labels
            are never read.

        Returns
        -------
        self
        """
        self._fit(X, y, groups, sample_domain)
        return self

    def fit_transform(
        self, X: Any, y: Any = None, groups: Any = None, *, sample_domain: Any = None
    ) -> Array:
        """Fit, and scale each domain by its class-balanced statistics. See `fit`."""
        X, domains, means, scales = self._fit(X, y, groups, sample_domain)
        out = np.empty(X.shape, precision(X))
        for domain, (rows, block) in enumerate(_blocks(X, domains)):
            out[rows] = (block - means[domain]) / scales[domain]
        return out

    def transform(self, X: Any, groups: Any = None, sample_domain: Any = None) -> Array:
        """Scale each domain in a batch by the statistics of its rows in that batch.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_new, d)
            New rows.
        groups, sample_domain : array-like of shape (n_new,), optional
            Their domain ids, under either name. Without them the batch is one domain.

        Returns
        -------
        ndarray of shape (n_new, d)
            Dense; float32 if X is, else float64.
        """
        columns, X = known_columns(self, X), read_rows(self, X)
        name = "groups" if sample_domain is None else "sample_domain"
        ids = groups if sample_domain is None else sample_domain
        n_rows = X.shape[0]
        names, domains = encode(
            np.zeros(n_rows) if ids is None else as_ids(ids, name, n_rows), name
        )
        sizes = np.bincount(domains)
        if sizes.min() < self.min_rows:
            which = "the batch" if ids is None else f"domain {names.tolist()[sizes.argmin()]!r}"
            raise ValueError(
                f"DomainScaler needs min_rows={self.min_rows} rows to estimate a domain's mean, "
                f"but {which} has {sizes.min()}. Pass each domain's rows together, or lower "
                "min_rows."
            )
        out = np.empty(X.shape, precision(X))
        for rows, block in _blocks(X, domains):
            out[rows] = self._step(block)
        scaled: Array = with_names(out, columns)
        return scaled

    @property
    def _step(self) -> ScaleBatch:
        return ScaleBatch(bool(self.with_scale), self.typical_scale_)

    @property
    def model_(self) -> Model:
        """What `transform` does to each domain, as the records that a saved file holds.

        :meta private:
        """
        check_is_fitted(self)
        return describe_inputs(self, Model(0, (self._step,)))

    def _fit(
        self, X: Any, y: Any, groups: Any, sample_domain: Any
    ) -> tuple[Rows, Array, Array, Array]:
        """Return the validated rows, their domains' codes, and every domain's means and scales."""
        with all_or_nothing(self):
            check_choice("with_scale", self.with_scale, (False, True))
            check_choice("balanced", self.balanced, (False, True))
            check_number("min_rows", self.min_rows, 1, integer=True)
            X = read_rows(self, X, reset=True)
            ids, is_target = read_ids(self, X.shape[0], groups, sample_domain)
            name = "groups" if sample_domain is None else "sample_domain"
            self.domains_, domains = encode(ids, name)
            means, variances = _plain_moments(X, domains)
            kept = slice(None) if is_target is None else np.flatnonzero(~is_target)
            if (labels := self._read_labels(y, X.shape[0], kept)) is not None:
                sources, codes = np.unique(domains[kept], return_inverse=True)
                warn_if_confounded(labels, codes)
                means[sources], variances[sources] = _balanced_moments(X[kept], codes, labels)

            small = np.bincount(domains) < self.min_rows
            if len(small) > 1 and small[domains].mean() > 0.5:
                warn(
                    f"Most rows are in domains of fewer than min_rows={self.min_rows} rows. "
                    "Centring those removes much of the spread within classes, so the training "
                    "rows look easier than new ones will be. Use coarser domain ids.",
                    DomainWarning,
                )
            if not small.all():
                variances[small] = 0
            typical = variances.sum(axis=0) / np.maximum(np.count_nonzero(variances, axis=0), 1)
            self.typical_scale_ = np.where((typical > 0) & self.with_scale, np.sqrt(typical), 1.0)
            scales = self._step.divisor(variances)
            # The mean of a few rows would describe them.
            few = (np.bincount(domains) < GROUP_ROWS)[:, np.newaxis]
            self.means_, self.scales_ = np.where(few, np.nan, means), np.where(few, np.nan, scales)
            self.n_samples_seen_ = X.shape[0]
        return X, domains, means, scales

    def _read_labels(self, y: Any, n_rows: int, kept: Array | slice) -> Array | None:
        """The class codes of the labelled rows, or None if there are none to balance."""
        if y is None or not self.balanced:
            return None
        y = read_y(self, y, n_rows)[kept]
        return None if is_continuous(encode(y, "y")[0]) else encode_classes(y)[1]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
