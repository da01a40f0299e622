"""SVMs on our kernels, solved by scikit-learn's libsvm."""

from typing import NamedTuple

import numpy as np
from sklearn.svm import SVC

from ..._base import Array
from ..._base.rows import dense
from ..._base.threads import interruptibly
from ..._model.svm import Machines, Summand

# libsvm's own limit. scikit-learn lifts it, and a badly scaled linear kernel then never returns.
_MOST_SVM_STEPS = 10**7


class Duals(NamedTuple):
    """As in `Machines`, for every training row."""

    alpha: Array
    offset: Array

    @property
    def support(self) -> Array:
        return np.flatnonzero(self.alpha.any(axis=1))

    def machines(self, summands: tuple[Summand, ...], rows: Array, labels: Array) -> Machines:
        """Keep only the support vectors of the training rows, which are sorted by label."""
        kept = self.support
        return Machines(summands, rows[kept], labels[kept], self.alpha[kept], self.offset)


def solve_svm(
    K: Array, labels: Array, cost: float, tol: float, weights: Array | None = None
) -> Duals:
    """Solve with scikit-learn."""
    svm = SVC(C=cost, kernel="precomputed", tol=tol, max_iter=_MOST_SVM_STEPS)
    # Even a few rows can take all those steps.
    interruptibly(lambda: svm.fit(K, labels, sample_weight=weights))
    _, of_support = support_duals(svm)
    alpha = np.zeros((len(labels), len(svm.classes_)))
    alpha[svm.support_] = of_support.alpha
    return Duals(alpha, of_support.offset)


def support_duals(svm: SVC) -> tuple[Array, Duals]:
    """Unpack libsvm's layout: the support vectors' class codes, which ascend, and their duals."""
    c = len(svm.classes_)
    labels = np.repeat(np.arange(c), svm.n_support_)
    alpha, offset = np.zeros((len(labels), c)), np.zeros((c, c))
    others = np.arange(c - 1) + (np.arange(c - 1) >= labels[:, None])
    np.put_along_axis(alpha, others, np.abs(dense(svm.dual_coef_).T), axis=1)
    # With two classes only, scikit-learn turns the sign to favour the second.
    offset[np.triu_indices(c, 1)] = -svm.intercept_ if c == 2 else svm.intercept_
    return labels, Duals(alpha, offset - offset.T)
