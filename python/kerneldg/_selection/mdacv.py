"""MDA with its parameters chosen on held-out source domains."""

from itertools import product
from typing import Any

import numpy as np

from .._base.checks import check_choice, check_number
from .._engine.weights import weigh_classes
from .._estimators.fit_input import FitInput
from .._estimators.projection.mda import ALPHA_PER_ROW, GAMMA_PER_ALPHA, MDA
from .search import Search

# Appendix E of Hu et al. (2019). Its widths are multiples of the median squared distance.
PAPER_GRID: dict[str, list[Any]] = {
    "bandwidth_scale": [width**0.5 for width in (0.1, 0.2, 0.5, 1.0, 2.0, 5.0)],
    "alpha": [10.0**power for power in range(10)],
    "beta": [0.1, 0.3, 0.5, 0.7, 0.9],
    "gamma": [10.0**power for power in range(-3, 7)],
    "n_components": [0.2, 0.4, 0.6, 0.8, 0.92, 0.94, 0.96, 0.98],
}

# The default grid, in multiples of MDA's defaults. Beta is left alone: with every component kept,
# it cannot change what the Gaussian head predicts.
_BANDWIDTH_SCALES = (0.5, 1.0, 2.0)
_ALPHA_FACTORS = (0.25, 1.0, 4.0)
_GAMMA_FACTORS = (0.0, 1.0)


def _values(name: str, given: Any, otherwise: list[Any]) -> list[Any]:
    if given is None:
        return otherwise
    values = np.atleast_1d(np.asarray(given, dtype=object))
    if values.ndim != 1 or not len(values):
        raise ValueError(f"{name} must be a list with at least one value; got {given!r}.")
    return list(values)


class MDACV(Search):
    """`MDA` with its parameters chosen on held-out source domains.

    Each fold and bandwidth costs one kernel, each alpha one factorisation, and each beta, gamma
    and number of components only a problem the size of the domain-by-class table.

    Parameters
    ----------
    alphas, betas, gammas, bandwidth_scales, n_components : list, optional
        The values to try for each parameter of `MDA`. Those not given come from `grid`.
    grid : {"default", "paper"}
        "default" is a small grid around MDA's defaults, scaled with the number of rows. "paper"
        is Appendix E of Hu et al. (2019).
    cv : int, splitter or iterable of (train, test) indices, optional
        None holds out whole domains: one at a time, or in five folds if there are more. An integer
        changes the five. A splitter gets the domain ids as its groups.
    scoring : str or callable, optional
        Any scikit-learn scorer; None is accuracy. Each held-out domain is scored on its own. A
        fold that splits domains is scored as a whole. If a domain lacks a class that the score
        needs, all held-out predictions are pooled and scored together, with a warning.
    aggregate : {"mean", "worst"}
        How the held-out scores are combined.
    selection : {"cautious", "best"}
        "cautious" takes the setting nearest to MDA's defaults among those that trail the best by
        less than the noise between domains. "best" does so only among exact ties.
    refit : bool
        Whether to fit the chosen setting on all rows.
    kernel : str
        As for `MDA`. "auto" is "rbf", and where the bandwidths are left to the default grid, the
        Laplacian kernel too.
    bandwidth, degree, coef0, head, formulation, eps, target_centering, n_landmarks, random_state
        As for `MDA`.
    n_jobs : int or None
        The most threads in all. None uses every core.
    progress : bool
        Whether to show a progress bar.
    class_weight : dict, "balanced" or None
        As for `MDA`. With ``scoring=None`` it weighs the held-out rows too.
    calibration : None or "domains"
        As for `MDA`. It applies to the chosen setting; the search scores those without it.
    solver : {"auto", "direct", "iterative"}
        As for `MDA`.

    Attributes
    ----------
    best_params_ : dict
        The chosen setting.
    best_estimator_ : MDA
        That setting, fitted on all rows.
    best_index_ : int
        Its place in `cv_results_`. Under the cautious rule its rank need not be 1.
    best_score_ : float
        Its held-out score. This took part in the choice, so it is optimistic: use `compare`.
    cv_results_ : dict
        Columns for ``pandas.DataFrame``: ``params``, ``param_*``, ``split*_test_score``, and the
        ``mean``, ``std``, ``worst`` and ``rank`` of ``_test_score``.
    n_splits_ : int
        The number of folds.
    """

    def __init__(
        self,
        *,
        alphas: Any = None,
        betas: Any = None,
        gammas: Any = None,
        bandwidth_scales: Any = None,
        n_components: Any = None,
        grid: str = "default",
        cv: Any = None,
        scoring: Any = None,
        aggregate: str = "mean",
        selection: str = "cautious",
        refit: bool = True,
        kernel: str = "auto",
        bandwidth: float | str = "median",
        degree: int = 3,
        coef0: float = 1.0,
        head: str = "gaussian",
        formulation: str = "centered",
        eps: float = 1e-5,
        target_centering: str = "source",
        n_landmarks: Any = "auto",
        n_jobs: int | None = None,
        random_state: Any = 0,
        progress: bool = False,
        class_weight: Any = None,
        calibration: str | None = None,
        solver: str = "auto",
    ) -> None:
        self.alphas = alphas
        self.betas = betas
        self.gammas = gammas
        self.bandwidth_scales = bandwidth_scales
        self.n_components = n_components
        self.grid = grid
        self.cv = cv
        self.scoring = scoring
        self.aggregate = aggregate
        self.selection = selection
        self.refit = refit
        self.kernel = kernel
        self.bandwidth = bandwidth
        self.degree = degree
        self.coef0 = coef0
        self.head = head
        self.formulation = formulation
        self.eps = eps
        self.target_centering = target_centering
        self.n_landmarks = n_landmarks
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.progress = progress
        self.class_weight = class_weight
        self.calibration = calibration
        self.solver = solver

    def _base(self) -> MDA:
        shared = (set(MDA().get_params()) & set(self._get_param_names())) - {"n_components"}
        base = MDA(**{name: getattr(self, name) for name in shared})
        base.kernel = "rbf" if self.kernel == "auto" else self.kernel
        return base

    def _settings(self, given: FitInput) -> list[dict[str, Any]]:
        check_choice("grid", self.grid, ("default", "paper"))
        alpha = ALPHA_PER_ROW * float(weigh_classes(given.training, self.class_weight).masses.sum())
        grid = PAPER_GRID
        if self.grid == "default":
            grid = {
                "bandwidth_scale": list(_BANDWIDTH_SCALES),
                "alpha": [factor * alpha for factor in _ALPHA_FACTORS],
                "beta": [0.5],
                "gamma": [],  # follows each alpha
                "n_components": [None],
            }
        if self.kernel in ("linear", "precomputed"):
            grid = grid | {"bandwidth_scale": [1.0]}
        own = {name: name if name == "n_components" else f"{name}s" for name in grid}
        grid = {name: _values(own[name], getattr(self, own[name]), grid[name]) for name in grid}

        settings = []
        for scale, value in product(grid["bandwidth_scale"], grid["alpha"]):
            check_number("Each of alphas", value, also=["auto"])
            gamma = GAMMA_PER_ALPHA * (alpha if value == "auto" else value)
            gammas = grid["gamma"] or [factor * gamma for factor in _GAMMA_FACTORS]
            rest = product([scale], [value], grid["beta"], gammas, grid["n_components"])
            settings += [dict(zip(grid, values, strict=True)) for values in rest]
        default_widths = self.grid == "default" and self.bandwidth_scales is None
        if self.kernel == "auto" and default_widths and self.bandwidth == "median":
            laplacian = [{"kernel": "laplacian"} | s for s in settings if s["bandwidth_scale"] == 1]
            return [{"kernel": "rbf"} | setting for setting in settings] + laplacian
        return settings
