"""Multidomain Discriminant Analysis (Hu, Zhang, Chen and Chan, UAI 2019)."""

from ..._base.checks import check_choice, check_number
from ..._engine import terms
from ..._engine.problem import ROWS, Method, given_or
from ..parameters import with_parameters
from .base import SupervisedProjection

# Twice the rows beat once and four times on held-out domains of seven real sets.
ALPHA_PER_ROW = 2.0
GAMMA_PER_ALPHA = 0.1


@with_parameters
class MDA(SupervisedProjection):
    """Multidomain Discriminant Analysis: a classifier and a transformer for unseen domains.

    `gamma` is **not** a kernel width. It is the paper's weight on the domain term; the width is
    `bandwidth`.

    MDA finds the directions in a kernel's feature space along which classes lie apart, each class
    is compact, and each class looks the same in every domain. They are the leading solutions of
    ``(beta F + (1 - beta) P) B = (gamma G + alpha Q + K) B Gamma``.

    Parameters
    ----------
    n_components : int, float or None
        How many features to keep: a count, a share in (0, 1] of the eigenvalues' sum, or None for
        all. There are at most ``n_classes - 1``.
    alpha : float or "auto"
        Weight of the within-class scatter Q. Larger values fit the training rows more closely.
        "auto" is twice the number of rows.
    beta : float in [0, 1]
        Balance between the class discrepancy F and the between-class scatter P.
    gamma : float or "auto"
        Weight of the domain discrepancy G. 0 turns it off; "auto" is a tenth of alpha.
    formulation : {"centered", "paper"}
        "centered" centres the kernel first and solves a small problem. "paper" is Algorithm 1 to
        the letter: scatter from the raw kernel and a dense n x n eigenproblem, many times slower.
    eps : float
        Added to the denominator's diagonal by the "paper" formulation.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    domains_ : ndarray of shape (n_domains,)
        The source domains' ids, sorted.
    cell_counts_ : ndarray of shape (n_domains, n_classes)
        The training rows of each class in each domain.
    eigenvalues_ : ndarray of shape (n_components_,)
        The diagonal of Gamma, descending.
    dual_coef_ : ndarray of shape (n or L, n_components_)
        ``B Gamma^-1/2``. The features are the centred kernel times this.
    landmarks_ : ndarray of shape (L, d) or None
        The landmarks; None after an exact fit.
    bandwidth_ : float or None
        The bandwidth in use, if the kernel has one.
    n_components_ : int
        The number of features.
    distortion_ : ndarray of shape (n_components_,)
        The diagonal of ``B'KB``, which `risk_bounds` uses.

    Notes
    -----
    These notes hold for the other projection methods too.

    **The number of landmarks.** "auto" starts from 384, or from 48, 96 or 192 if there are no more
    rows than that, and from enough for two of each class. Given two rows for each landmark, a ridge
    regression on all of them is then compared with one on half, on held-out source domains. The
    loss is the Brier score, or a continuous target's share of unexplained variance. The count
    doubles while the second half gains at least 0.007 and two standard errors, up to 3,072 or a
    fixed budget of work. It halves once if the gain is clearly under 0.0035 and the data is 8 times
    the sample. Work is counted and never timed, so a seed gives the same model on any machine with
    the memory for it. A method without a target keeps the starting count. A given count is cut to
    the number of rows, but not below 1,000.

    **Their sample** has 12,288 rows, or 32 for each landmark of a given count, from 4,000 to
    48,000. It favours small classes and domains. A seeded hash of a row's values decides, so the
    order of the rows does not matter. Each fold of a search or of `compare` has its own landmarks.

    **Precision.** A long pass over dense rows is summed in float32, about the landmarks' centre:
    from 136,000 rows with 384 landmarks, or 20,000 with 1,000. Fits in different chunks then agree
    to about 0.001 in a probability, not to rounding. Shorter chunks are summed in float64.

    **Exact fits** of MDA, `KFD` and `CIDG` solve one linear system. The "iterative" solver uses
    block conjugate residuals with a Nyström preconditioner of rank ``5 sqrt(n)``, to a relative
    1e-7, and warns if 300 steps fall short. The "direct" one factorises ``K + (n / alpha) I``; from
    1,500 rows it does so in float32, and refines the result to 1e-9. With up to 150 (domain, class)
    groups, one solve serves every beta and gamma. "auto" iterates from 2,000 rows with the RBF and
    Laplacian kernels, or if K would not fit in memory.

    References
    ----------
    Hu, Zhang, Chen and Chan (2019). Domain generalization via multidomain discriminant analysis.
    UAI.

    Examples
    --------
    >>> from kerneldg import MDA, datasets
    >>> X, y, angle = datasets.load_rotated_digits()
    >>> seen = angle != 30
    >>> model = MDA().fit(X[seen], y[seen], groups=angle[seen])
    >>> model.transform(X[~seen]).shape[1]
    9
    """

    alpha: float | str = "auto"
    beta: float = 0.5
    gamma: float | str = "auto"
    formulation: str = "centered"
    eps: float = 1e-5

    @property
    def _exact_only(self) -> bool:
        return super()._exact_only or self.formulation == "paper"

    def _method(self) -> Method:
        """Equation 17."""
        check_number("alpha", self.alpha, high=1e30, also=["auto"])
        check_number("beta", self.beta, high=1)
        check_number("gamma", self.gamma, high=1e30, also=["auto"])
        check_choice("formulation", self.formulation, ("centered", "paper"))
        check_number("eps", self.eps, strict=True)
        alpha = given_or(self.alpha, ALPHA_PER_ROW * ROWS)
        gamma = given_or(self.gamma, GAMMA_PER_ALPHA * alpha)
        return Method(
            {terms.CLASS_DISCREPANCY: self.beta, terms.MULTIDOMAIN_BETWEEN: 1 - self.beta},
            {terms.DOMAIN_DISCREPANCY: gamma, terms.MULTIDOMAIN_WITHIN: alpha / ROWS},
            literal_eps=self.eps if self.formulation == "paper" else None,
            settled={"alpha": alpha, "gamma": gamma},
        )
