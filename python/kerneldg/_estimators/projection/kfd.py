"""Kernel Fisher discriminant analysis (Mika et al., 1999)."""

from ..._base.checks import check_number
from ..._engine import terms
from ..._engine.problem import Method
from ..parameters import with_parameters
from .base import SupervisedProjection


@with_parameters
class KFD(SupervisedProjection):
    """Kernel Fisher discriminant analysis on the pooled domains.

    It solves ``P B = (W + mu K) B Gamma``, with P and W the between-class and within-class
    scatter. Domain ids serve only to calibrate and, on many rows, to choose the landmarks.

    It has the fitted attributes of `MDA`.

    Parameters
    ----------
    n_components : int, float or None
        A count, a share of the eigenvalues' sum, or None for all ``n_classes - 1``.
    mu : float
        Weight of the regulariser.

    Notes
    -----
    Unlike the paper's method, this takes any number of classes, and its regulariser is ``mu K``
    rather than a multiple of the identity.

    References
    ----------
    Mika, Rätsch, Weston, Schölkopf and Müller (1999). Fisher discriminant analysis with kernels.
    Neural Networks for Signal Processing IX, 41-48.

    Examples
    --------
    >>> from kerneldg import KFD, datasets
    >>> X, y, angle = datasets.load_rotated_digits()
    >>> seen = angle != 30
    >>> model = KFD().fit(X[seen], y[seen], groups=angle[seen])
    >>> model.transform(X[~seen]).shape
    (359, 9)
    """

    mu: float = 0.5

    def _method(self) -> Method:
        check_number("mu", self.mu)
        between, within = {terms.POOLED_BETWEEN: 1.0}, {terms.POOLED_WITHIN: 1.0}
        return Method(between, within, norm=self.mu, whiten=False, uses_ids=False)
