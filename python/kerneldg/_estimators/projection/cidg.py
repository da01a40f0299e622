"""Conditional invariant domain generalization (Li et al., 2018)."""

from ..._base.checks import check_number
from ..._engine import terms
from ..._engine.problem import ROWS, Method, given_or
from ..parameters import with_parameters
from .base import SupervisedProjection

_WEIGHT_PER_ROW = 0.01


@with_parameters
class CIDG(SupervisedProjection):
    """Conditional invariant domain generalization.

    Fisher's discriminant, with each class pressed to have one mean in every domain. It solves
    ``P B = (gamma H + alpha L + W + K) B Gamma``. A class that a domain lacks adds nothing there.

    It has the fitted attributes of `MDA`.

    Parameters
    ----------
    n_components : int, float or None
        A count, a share of the eigenvalues' sum, or None for all ``n_classes - 1``.
    alpha : float or "auto"
        Weight of L, the scatter of the domains' means under equal class priors. "auto" is a
        hundredth of the number of rows.
    gamma : float or "auto"
        Weight of H, the scatter of each class's means across domains; not a kernel width. "auto"
        is a hundredth of the number of rows.

    Notes
    -----
    Domains are reweighted to equal class priors. The authors' program uses the first domain's
    priors, so its result depends on the order of the domains, and it gives NaN if a domain lacks a
    class. Its beta only rescales the features, so there is no such parameter here.

    References
    ----------
    Li, Gong, Tian, Liu and Tao (2018). Domain generalization via conditional invariant
    representations. AAAI, 3579-3587.

    Examples
    --------
    >>> from kerneldg import CIDG, datasets
    >>> X, y, angle = datasets.load_rotated_digits()
    >>> seen = angle != 30
    >>> model = CIDG().fit(X[seen], y[seen], groups=angle[seen])
    >>> model.transform(X[~seen]).shape
    (359, 9)
    """

    alpha: float | str = "auto"
    gamma: float | str = "auto"

    def _method(self) -> Method:
        check_number("alpha", self.alpha, also=["auto"])
        check_number("gamma", self.gamma, also=["auto"])
        alpha, gamma = (given_or(w, _WEIGHT_PER_ROW * ROWS) for w in (self.alpha, self.gamma))
        denominator = {
            terms.CONDITIONAL_SCATTER: gamma,
            terms.PRIOR_NORMALIZED_SCATTER: alpha,
            terms.POOLED_WITHIN: 1,
        }
        settled = {"alpha": alpha, "gamma": gamma}
        return Method({terms.POOLED_BETWEEN: 1}, denominator, settled=settled)
