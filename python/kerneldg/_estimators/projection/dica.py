"""Domain-invariant component analysis (Muandet, Balduzzi and Schölkopf, 2013)."""

from ..._base import Target
from ..._base.checks import check_choice, check_number
from ..._engine import terms
from ..._engine.problem import ROWS, Method
from ..._engine.smoother import skewed_scatter, smoothed_scatter
from ..parameters import with_parameters
from .base import KernelProjection, SupervisedProjection


@with_parameters
class UDICA(KernelProjection):
    """Unsupervised domain-invariant component analysis, a plain transformer.

    Kernel PCA that avoids directions along which the domains' means differ. It solves
    ``K^2 B / n = (delta D + K + ridge I) B Gamma``, with D the domain scatter. Rows with a
    negative `sample_domain` count as domains too.

    It has the fitted attributes of `MDA`.

    Parameters
    ----------
    n_components : int, float or None
        A count, or a share of the eigenvalues' sum, which needs a dense eigenproblem. None is 10.
    ridge : float
        The paper's lambda.
    delta : float
        Weight of the domain scatter. The paper's is 1, which leaves the result close to kernel PCA.

    References
    ----------
    Muandet, Balduzzi and Schölkopf (2013). Domain generalization via invariant feature
    representation. ICML, 10-18.

    Examples
    --------
    >>> from kerneldg import UDICA, datasets
    >>> X, y, angle = datasets.load_rotated_digits()
    >>> seen = angle != 30
    >>> model = UDICA(n_components=3).fit(X[seen], groups=angle[seen])
    >>> model.transform(X[~seen]).shape
    (359, 3)
    """

    ridge: float = 0.1
    delta: float = 1.0

    def _method(self) -> Method:
        check_number("ridge", self.ridge)
        check_number("delta", self.delta)
        numerator, denominator = {terms.TOTAL: 1 / ROWS}, {terms.DOMAIN_SCATTER: self.delta}
        return Method(numerator, denominator, ridge=self.ridge, whiten=False, uses_unlabelled=True)


@with_parameters
class DICA(SupervisedProjection):
    """Domain-invariant component analysis, for classes or a continuous target.

    It keeps the directions that predict y and avoids those along which the domains' means differ:
    ``S K^2 B / n = (delta D + K + ridge I) B Gamma``, with S the output smoother and D the domain
    scatter.

    It has the fitted attributes of `MDA`.

    Parameters
    ----------
    n_components : int, float or None
        A count, a share of the eigenvalues' sum, or None for all: ``n_classes - 1`` for classes.
    ridge : float
        The paper's lambda. Smaller values fit the training rows more closely.
    delta : float
        Weight of the domain scatter. The paper's is 1.
    epsilon : float
        Regulariser of the output smoother ``S = Ky (Ky + n epsilon I)^-1``.
    symmetric : bool
        Use ``K S K`` for the paper's ``S K^2``. That is a different method, whose eigenvalues are
        always real. In the paper's form a complex pair gives its real and imaginary parts.
    target : {"classes", "continuous"}
        With "continuous" this is a regressor. Ky is then Gaussian, its width the median distance
        between values of y, and the "gaussian" head is least squares.

    Notes
    -----
    `delta` and `symmetric` are additions to the paper. At the paper's ``delta=1``, `UDICA` is
    nearly kernel PCA. The symmetric form has no within-class term, so it is a weak classifier.

    References
    ----------
    Muandet, Balduzzi and Schölkopf (2013). Domain generalization via invariant feature
    representation. ICML, 10-18.

    Examples
    --------
    >>> from kerneldg import DICA, datasets
    >>> X, y, angle = datasets.load_rotated_digits()
    >>> seen = angle != 30
    >>> model = DICA().fit(X[seen], y[seen], groups=angle[seen])
    >>> model.transform(X[~seen]).shape
    (359, 9)
    """

    ridge: float = 0.5
    delta: float = 1.0
    epsilon: float = 1e-3
    symmetric: bool = False
    target: Target = "classes"

    @property
    def _target(self) -> Target:
        return self.target

    def _method(self) -> Method:
        check_number("ridge", self.ridge, strict=True)
        check_number("delta", self.delta)
        check_number("epsilon", self.epsilon, strict=True)
        check_choice("symmetric", self.symmetric, (False, True))
        check_choice("target", self.target, ("classes", "continuous"))
        return Method(
            {smoothed_scatter(self.epsilon): 1} if self.symmetric else skewed_scatter(self.epsilon),
            {terms.DOMAIN_SCATTER: self.delta},
            ridge=self.ridge,
            whiten=False,
        )
