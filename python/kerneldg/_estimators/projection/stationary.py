"""Stationary component analysis (Muandet, "Domain Generalization", slides, 2012)."""

from ..._base import Target
from ..._base.checks import check_choice, check_number
from ..._engine import terms
from ..._engine.problem import DOMAINS, Method
from ..._engine.smoother import smoothed_scatter
from ..parameters import with_parameters
from .base import SupervisedProjection


@with_parameters
class StationaryCA(SupervisedProjection):
    """Stationary component analysis: equations 1 and 2 of Muandet's slides.

    It minimises the variance between the domains' means, plus a ridge, while keeping the features'
    total variance or, given a target, the part of it that y explains. The slides call it SCA; it
    is not Ghifary's `SCA`.

    It has the fitted attributes of `MDA`.

    Parameters
    ----------
    n_components : int, float or None
        A count, or a share of the eigenvalues' sum. None is 10 without a target, and all with one.
    ridge : float
        The slides' lambda. As it falls, the domains' feature means become equal.
    epsilon : float
        Regulariser of the output smoother ``Ky (Ky + n epsilon I)^-1``, with Ky the kernel on y.
    target : {None, "classes", "continuous"}
        None makes this a plain transformer, "classes" a classifier, "continuous" a regressor.

    Notes
    -----
    Unlike in the slides, the kernels are centred; otherwise the first supervised component is
    nearly constant. There is no within-class term, so this is a weak classifier.

    References
    ----------
    Muandet (2012). Domain generalization. Slides, Max Planck Institute for Intelligent Systems.

    Examples
    --------
    >>> from kerneldg import StationaryCA, datasets
    >>> X, y, angle = datasets.load_rotated_digits()
    >>> seen = angle != 30
    >>> model = StationaryCA(target="classes").fit(X[seen], y[seen], groups=angle[seen])
    >>> model.transform(X[~seen]).shape
    (359, 9)
    """

    ridge: float = 1.0
    epsilon: float = 1e-3
    target: Target = None

    @property
    def _target(self) -> Target:
        return self.target

    def _method(self) -> Method:
        check_number("ridge", self.ridge, strict=True)
        check_number("epsilon", self.epsilon, strict=True)
        check_choice("target", self.target, (None, "classes", "continuous"))
        return Method(
            {terms.TOTAL if self.target is None else smoothed_scatter(self.epsilon): 1},
            {terms.DOMAIN_SCATTER: DOMAINS},
            norm=0,
            ridge=self.ridge,
            uses_unlabelled=self.target is None,
        )
