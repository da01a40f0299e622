"""Scatter component analysis (Ghifary et al., 2017)."""

from ..._base.checks import check_number
from ..._engine import terms
from ..._engine.problem import ROWS, Method, given_or
from ..parameters import with_parameters
from .base import SupervisedProjection

_DELTA_PER_ROW = 0.01


@with_parameters
class SCA(SupervisedProjection):
    """Scatter component analysis.

    It solves ``((1 - beta) K^2 / n + beta P) B = (delta D + W + K) B Gamma``: keep the total and
    between-class scatter, and shrink the domain scatter D and the within-class scatter.

    Rows with a negative `sample_domain` are unlabelled rows of a target domain. They enter the
    total and domain scatter, which makes this domain adaptation, and need a dense eigenproblem.

    It has the fitted attributes of `MDA`.

    Parameters
    ----------
    n_components : int, float or None
        A count, or a share of the eigenvalues' sum, which needs a dense eigenproblem. None is 10,
        or ``n_classes - 1`` if that is more.
    beta : float in [0, 1]
        Balance between the total and the between-class scatter.
    delta : float or "auto"
        Weight of the domain scatter. "auto" is a hundredth of the number of rows.

    Notes
    -----
    The formulas follow a third party's program, not the paper itself. No ``eps I`` is added to the
    denominator.

    References
    ----------
    Ghifary, Balduzzi, Kleijn and Zhang (2017). Scatter component analysis: a unified framework for
    domain adaptation and domain generalization. IEEE Transactions on Pattern Analysis and Machine
    Intelligence 39(7), 1414-1430.

    Examples
    --------
    >>> from kerneldg import SCA, datasets
    >>> X, y, angle = datasets.load_rotated_digits()
    >>> seen = angle != 30
    >>> model = SCA(n_components=3).fit(X[seen], y[seen], groups=angle[seen])
    >>> model.transform(X[~seen]).shape
    (359, 3)
    """

    beta: float = 0.5
    delta: float | str = "auto"

    def _method(self) -> Method:
        check_number("beta", self.beta, high=1)
        check_number("delta", self.delta, also=["auto"])
        delta = given_or(self.delta, _DELTA_PER_ROW * ROWS)
        return Method(
            {terms.TOTAL: (1 - self.beta) / ROWS, terms.POOLED_BETWEEN: self.beta},
            {terms.DOMAIN_SCATTER: delta, terms.POOLED_WITHIN: 1},
            uses_unlabelled=True,
            settled={"delta": delta},
        )
