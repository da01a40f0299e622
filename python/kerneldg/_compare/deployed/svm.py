"""The pooled SVM."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from sklearn.metrics import get_scorer

from ..._base.native import Kernel
from ..._base.rows import dense
from ..._estimators.parameters import with_parameters
from ..._estimators.svm.libsvm import support_duals
from ..._holdout.folds import Trial
from ..._model.heads import Temperature
from ..._model.model import Model
from ..._model.record import Head
from ..._model.seen import HeldOut
from ..._model.svm import Machines, OddsHead, Summand
from ..baselines import BASELINE_ROWS, PooledSVM, may_need_probabilities
from .front import DeployedClassifier, behind

# With odds this steep a class scores its worst margin, or 0 if it beats all the others. So it wins
# then, as it does in libsvm's vote. The temperature undoes the factor.
_STEEP = 1e6


def _bandwidth(gamma: float) -> float:
    return float((2 * gamma) ** -0.5)


@with_parameters
class PooledSVMClassifier(DeployedClassifier):
    """The "pooled SVM" of `compare`: an RBF SVM, tuned on held-out source domains.

    The search and the SVM are the baseline's, so it trains on at most 10,000 rows. Two things
    differ. Its probabilities are calibrated on held-out domains. And where no class beats all the
    others, it predicts the one whose worst defeat is the narrowest, where the baseline counts wins.

    Parameters
    ----------
    C : float or "auto"
        The cost of a row's hinge loss. "auto" tries 0.1, 1, 10 and 100.
    bandwidth : float or "auto"
        The kernel's width, after any standardizing; see `gram`. "auto" tries three around the
        median distance.
    standardize : bool or "auto"
        Whether to give every column a variance of 1. "auto" tries both.
    scoring : str, scorer or None
        What the search goes by: the first score given to `compare`. None is accuracy, which also
        stands in for a score that needs probabilities.
    pos_label : label or None
        The class that a `scoring` such as "f1" or "recall" is about. None is the class 1.
    n_jobs : int or None
        Threads for predicting. None uses every core.
    random_state : int, RandomState or None
        Seeds the samples of large data.
    class_weight : dict, "balanced" or None
        As for `MDA`.

    Attributes
    ----------
    C_, bandwidth_ : float
        The values in use.
    standardize_ : bool
        Whether the columns are standardized.
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    domains_ : ndarray of shape (n_domains,)
        The source domains' ids, sorted.

    Examples
    --------
    >>> from kerneldg import PooledSVMClassifier, datasets
    >>> X, y, site = datasets.make_synthetic(random_state=0)
    >>> PooledSVMClassifier(C=10).fit(X, y, groups=site).C_
    10.0
    """

    C: float | str = "auto"
    bandwidth: float | str = "auto"

    def _baseline(self, seed: int, scorer: Any) -> PooledSVM:
        given = self._given("C", "bandwidth")
        if "bandwidth" in given:
            given["gamma"] = 0.5 / given.pop("bandwidth") ** 2
        if may_need_probabilities(scorer):  # the search is the same, and nothing is calibrated
            scorer = get_scorer("accuracy")
        return PooledSVM(BASELINE_ROWS, seed, scorer, self.class_weight, given=given)

    def _note_choice(self, baseline: PooledSVM) -> None:
        choice = baseline.choice_
        self.standardize_, self.C_ = bool(choice["standardize"]), float(choice["C"])
        self.bandwidth_ = _bandwidth(choice["gamma"])

    def _as_model(self, baseline: PooledSVM) -> Model:
        scaler, svm = baseline.model_
        labels, duals = support_duals(svm)
        kernel = Kernel("rbf", _bandwidth(svm.gamma))
        machines = Machines((Summand(kernel),), dense(svm.support_vectors_), labels, *duals)
        return behind(scaler, Temperature(OddsHead(machines, _STEEP), 1 / _STEEP), svm.classes_)

    def _judged(self, head: Head, trial: Trial, models: Iterator[Model]) -> tuple[Head, HeldOut]:
        _, held_out = super()._judged(head, trial, models)
        assert isinstance(head, Temperature)
        return replace(head, factor=head.factor * held_out.factor), replace(held_out, factor=1.0)
