"""What the projection methods share: fitting, whole or in chunks, and applying the result."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any, ClassVar, Self, cast

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import ClassifierTags, RegressorTags
from sklearn.utils.metaestimators import available_if

from ..._base import Array, Rows, Target, native
from ..._base.checks import as_rows, check_choice, check_kernel, check_number, warn
from ..._base.frames import is_dask
from ..._base.rows import dense, in_memory, is_sparse
from ..._base.threads import blas_threads
from ..._engine import fit as engine
from ..._engine.fit import Specification
from ..._engine.kernels import KernelSpec
from ..._engine.moments import FeatureMap, Stream
from ..._engine.problem import Method
from ..._engine.training import Source, Total, Training
from ..._engine.weights import check_class_weight, check_named_classes, weigh_classes
from ..._holdout.fitting import LandmarkFit, fit_as_specified, solved, with_sample
from ..._model.heads import Temperature
from ..._model.model import Model
from ..._model.steps import CenterBatch, Expansion
from .. import distributed
from ..base import HoldsModel, UsesDomainsAndWeights, all_or_nothing, answers_of
from ..inputs import (
    Reading,
    read_rows,
    read_seed,
    require_two_classes,
    warn_if_confounded,
)
from ..parameters import with_parameters
from ..trust import GivesSets

# Fitting from data that never is in memory at once.


@dataclass(frozen=True, eq=False)
class _Joined:
    """The rows that an exact fit kept, and new ones."""

    earlier: Training
    new: Source

    @property
    def n_columns(self) -> int:
        return self.new.n_columns

    def total(self, work: Callable[[Training], Total]) -> Total:
        first: Any = work(self.earlier)
        total: Total = first + self.new.total(work)
        return total


def _check_values(features: FeatureMap, values: Array | None, *, first: bool) -> None:
    """The first chunk fixes the kernel on a continuous target, and must be typical of the rest."""
    if features.response is None or values is None:
        return
    if first and not np.ptp(values):
        raise ValueError(
            f"y is constant in the first chunk (n_samples={len(values)}), which sets the scale of "
            "a continuous target. Start with a chunk that is typical of the data."
        )
    covered = (features.response(values[:: 1 + len(values) // 1000])[:, :-1] ** 2).sum(axis=1)
    if np.mean(covered < 0.5) > 0.05:
        warn(
            "Many values of y lie far outside those of the first chunk, and the projection cannot "
            "learn from them. Start with a chunk that is typical of the data."
        )


def _source(spec: Specification, estimator: Any, X: Any, per_row: tuple[Any, ...]) -> Source | None:
    reading = Reading.of(spec)
    if not is_dask(X):
        given = reading.part(estimator, X, *per_row)
        return None if given is None else given.training
    return distributed.Blocks(estimator, reading, X, per_row)


def _calibrated_as(before: Model, model: Model) -> Model:
    """For a stream that has lost its sample, as to a pickle. Novelty would miss the new rows."""
    assert before.seen is not None
    assert model.head is not None
    if not np.array_equal(np.asarray(before.classes), np.asarray(model.classes)):
        raise ValueError(
            "This model has kept no rows on which to calibrate a new class. Call fit, or save it "
            "with keep_training_data=True in place of pickling it, or set calibration=None."
        )
    head = (
        replace(before.head, head=model.head)
        if isinstance(before.head, Temperature)
        else model.head
    )
    return replace(model, head=head, seen=replace(before.seen, neighbors=None, columns=None))


def extend(
    earlier: Stream | Training | None,
    spec: Specification,
    estimator: Any,
    X: Any,
    per_row: tuple[Any, ...],
    *,
    more_to_come: bool,
) -> tuple[LandmarkFit, Stream] | None:
    """Add validated rows or a Dask collection. None if the chunk has no row that counts.

    `per_row` holds y, groups, sample_domain and sample_weight.
    """
    if isinstance(earlier, Stream) and earlier.spec != spec.kernel:
        raise ValueError("The kernel's parameters have changed since the last fit. Call fit.")
    if (chunk := _source(spec, estimator, X, per_row)) is None:
        return None
    source = chunk
    if isinstance(earlier, Training):  # its weights include those of its classes already
        given = spec.class_weight if isinstance(spec.class_weight, dict) else {}
        undone = {label: 1 / weight for label, weight in given.items()}
        source = _Joined(weigh_classes(earlier, undone or None), chunk)
    landmarks = LandmarkFit(spec, source, more_to_come=more_to_come)
    before = earlier if isinstance(earlier, Stream) else None
    stream = with_sample(landmarks, landmarks.stream(before), before)
    if isinstance(chunk, Training):
        _check_values(stream.features, chunk.values, first=earlier is None)
    return landmarks, stream


# What the projection methods share: fitting through the engine, and applying the result.


CANNOT_STREAM = (
    "partial_fit and Dask input need landmarks and keep no rows, which rules out n_landmarks=None, "
    "head='1nn', kernel='precomputed' and formulation='paper'."
)


@with_parameters
class KernelProjection(
    UsesDomainsAndWeights,
    HoldsModel,
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
    BaseEstimator,
):
    """A method adds its own parameters, and `_method`."""

    __metadata_request__partial_fit: ClassVar[dict[str, bool]] = {
        "groups": True,
        "sample_domain": True,
        "sample_weight": True,
    }

    takes_dask = True

    n_components: float | None = field(default=None, kw_only=False)
    kernel: str = "rbf"
    bandwidth: float | str = "median"
    bandwidth_scale: float = 1.0
    degree: int = 3
    coef0: float = 1.0
    target_centering: str = "source"
    n_landmarks: Any = "auto"
    n_jobs: int | None = None
    random_state: Any = 0
    progress: bool = False
    solver: str = "auto"

    def _method(self) -> Method:
        """Refuse bad values of the method's own parameters, and weigh the scatter terms."""
        raise NotImplementedError

    @property
    def _target(self) -> Target:
        return None

    @property
    def _pairwise(self) -> bool:
        return isinstance(self.kernel, str) and self.kernel == "precomputed"

    @property
    def _exact_only(self) -> bool:
        return self._pairwise

    def _specification(self) -> Specification:
        """Check the parameters, and freeze them for the engine."""
        if isinstance(self.n_components, Integral):
            check_number("n_components", self.n_components, 1, integer=True)
        else:
            name = "n_components, unless it is an integer count,"
            check_number(name, self.n_components, 0, 1, strict=True, also=[None])
        kernels = native.KERNELS_OR_PRECOMPUTED
        check_kernel(self.kernel, self.bandwidth, self.degree, self.coef0, kernels)
        check_number("bandwidth_scale", self.bandwidth_scale, strict=True)
        check_choice("target_centering", self.target_centering, ("source", "batch"))
        check_choice("progress", self.progress, (False, True))
        check_choice("solver", self.solver, ("auto", "direct", "iterative"))
        if self.solver == "iterative" and self._exact_only:
            raise ValueError("A precomputed kernel, or formulation='paper', is solved directly.")
        return Specification(
            method=self._method(),
            kernel=KernelSpec(
                self.kernel, self.bandwidth, self.bandwidth_scale, self.degree, self.coef0
            ),
            target=self._target,
            head=None,
            n_components=self.n_components,
            center_batch=self.target_centering == "batch",
            landmarks=self._landmarks(),
            seed=read_seed(self.random_state),
            threads=self._threads,
            progress=self.progress,
            solver=self.solver,
        )

    def _landmarks(self) -> Any:
        given = self.n_landmarks
        if self._exact_only and not isinstance(given, str | None):
            raise ValueError("A precomputed kernel, or formulation='paper', takes no landmarks.")
        if np.ndim(given) or is_sparse(given):
            return in_memory(as_rows(given, "n_landmarks"), copy=True)
        check_number("n_landmarks", given, 2, integer=True, also=["auto", None])
        return int(given) if isinstance(given, Integral) else given

    def fit(
        self,
        X: Any,
        y: Any = None,
        groups: Any = None,
        *,
        sample_domain: Any = None,
        sample_weight: Any = None,
    ) -> Self:
        """Learn the projection. If this fails, an earlier fit stays as it was.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n, d)
            The rows of all source domains, or their (n, n) kernel if it is precomputed.
        y : array-like of shape (n,)
            Their labels or values. Unsupervised methods ignore it.
        groups : array-like of shape (n,), optional
            Their domain ids, of any sortable type.
        sample_domain : array-like of shape (n,), optional
            The same, under a name that cross-validation passes on without metadata routing. It
            wins over `groups`. Here a negative id marks an unlabelled target row, whose label is
            never read.
        sample_weight : array-like of shape (n,), optional
            A row of weight 2 counts as two rows, and one of weight 0 as none. Weights that
            average under 1 are shares, not counts, and are rescaled to a mean of 1. The median
            bandwidth, the landmarks, prediction sets, novelty and a `TableEncoder` do not take a
            row of weight 2 for two rows.

        Returns
        -------
        self
        """
        with all_or_nothing(self):
            spec, per_row = self._specification(), (y, groups, sample_domain, sample_weight)
            if is_dask(X):
                self._add_chunk(spec, X, per_row, whole=True)
            else:
                given = Reading.of(spec).whole(self, X, *per_row)
                self._adopt(fit_as_specified(spec, given.training), given.kept)
        return self

    def _can_stream(self) -> bool:
        nearest = self._target is not None and getattr(self, "head", None) == "1nn"
        if self._exact_only or self.n_landmarks is None or nearest:
            raise AttributeError(CANNOT_STREAM)
        return True

    @available_if(_can_stream)
    def partial_fit(
        self,
        X: Any,
        y: Any = None,
        groups: Any = None,
        *,
        sample_domain: Any = None,
        classes: Any = None,
        sample_weight: Any = None,
    ) -> Self:
        """Add rows to the fit, without revisiting earlier ones. They may be of new domains.

        The landmarks and the bandwidth come from the first chunk, unless `n_landmarks` is an
        array. With "auto", a later chunk adds landmarks for a new class, or for a domain that lies
        apart. Each call solves afresh, so use chunks of thousands of rows. To calibrate, the
        model keeps about 4,000 rows in memory, which neither `save` nor a pickle writes unasked.
        A model that goes on from a pickle keeps its last calibration, gives no novelty, and refuses
        a new class. The landmarks grow to at most 1,152. ``class_weight="balanced"`` is refused.

        Parameters
        ----------
        X, y, groups, sample_domain, sample_weight
            As for `fit`. A chunk may hold a single class; the model predicts once it has two.
        classes : array-like, optional
            If given, other labels are refused. `classes_` holds those seen so far.

        Returns
        -------
        self
        """
        with all_or_nothing(self, fresh=False):
            spec = self._specification()
            if spec.class_weight == "balanced":
                raise ValueError(
                    "partial_fit cannot balance classes whose totals it has not seen. Give "
                    "class_weight a dict, as from sklearn.utils.compute_class_weight."
                )
            self._add_chunk(spec, X, (y, groups, sample_domain, sample_weight), whole=False)
            seen = getattr(self, "classes_", ())
            if classes is not None and len(unknown := np.setdiff1d(seen, classes)):
                raise ValueError(f"y holds {unknown.tolist()}, which are not among classes.")
        return self

    def _add_chunk(
        self, spec: Specification, X: Any, per_row: tuple[Any, ...], *, whole: bool
    ) -> None:
        if not spec.can_stream:
            raise ValueError(CANNOT_STREAM)
        earlier = getattr(self, "fit_state_", None)
        if earlier is None and self.__sklearn_is_fitted__():
            raise ValueError(
                "The earlier fit kept nothing to add to. Call fit or, for a model that was loaded, "
                "save it with keep_training_data=True."
            )
        columns = distributed.example_of(X) if is_dask(X) else X
        rows = read_rows(self, columns, reset=earlier is None, fitted=False)
        with blas_threads(spec.threads):
            given = X if is_dask(X) else rows
            added = extend(earlier, spec, self, given, per_row, more_to_come=not whole)
            if added is None:
                return
            landmarks, stream = added
            self.fit_state_: Stream | Training | None = stream
            moments = stream.moments
            if spec.target == "classes":
                self.classes_ = moments.names.classes
                if not whole and len(self.classes_) < 2:
                    return
                require_two_classes(self.classes_)
                if whole:
                    check_named_classes(spec.class_weight, self.classes_)
                    warn_if_confounded(moments.cells.label, moments.cells.domain)
            fit, before = solved(landmarks, stream), getattr(self, "_model_", None)
            if spec.calibration and stream.sample is None and before and before.seen:
                fit = replace(fit, model=_calibrated_as(before, fit.model))
            self._adopt(fit)

    def _adopt(self, fit: engine.Fit, kept: Array | None = None) -> Self:
        expansion, q = cast(Expansion, fit.model.steps[0]), len(fit.eigenvalues)
        self.n_features_in_: int = getattr(self, "n_features_in_", fit.model.n_inputs)
        if isinstance(self.n_components, Integral) and q < self.n_components:
            warn(f"n_components={self.n_components} is more than the rank, {q}; keeping {q}.")
        if self._pairwise and kept is not None:  # new rows bring a column for each given row
            weights = np.zeros((self.n_features_in_, q))
            weights[kept] = expansion.weights
            expansion = replace(expansion, rows=np.empty((len(weights), 0)), weights=weights)
        self.model_ = replace(fit.model, steps=(expansion,))
        self.fit_state_, self.domains_ = fit.state, fit.names.domains
        if fit.model.classes is not None:
            self.classes_ = fit.model.classes
        self.eigenvalues_, self.n_components_ = fit.eigenvalues, q
        self.dual_coef_, self.distortion_ = fit.dual_coef, fit.distortion
        self.landmarks_, self.cell_counts_ = fit.landmarks, fit.cells.table
        self.bandwidth_ = expansion.kernel.width
        return self

    def _as_now_set(self, model: Model) -> Model:
        centered = isinstance(model.steps[-1], CenterBatch)
        if centered == (self.target_centering == "batch"):
            return model
        return replace(model, steps=model.steps[:-1] if centered else (*model.steps, CenterBatch()))

    @property
    def landmarks_(self) -> Array | None:
        """The landmarks, or None after an exact fit. Sparse ones are made dense on each reading.

        :meta private:
        """
        if "landmarks_" not in vars(self):
            raise AttributeError(f"This {type(self).__name__} has no landmarks_ before a fit.")
        rows = vars(self)["landmarks_"]
        return None if rows is None else dense(rows)

    @landmarks_.setter
    def landmarks_(self, rows: Rows | None) -> None:
        self.__dict__["landmarks_"] = rows

    @landmarks_.deleter
    def landmarks_(self) -> None:
        del self.__dict__["landmarks_"]

    @property
    def expansion_(self) -> Expansion:
        """The model's first step, which gives the features.

        :meta private:
        """
        return next(step for step in self.model_.steps if isinstance(step, Expansion))

    @property
    def _n_features_out(self) -> int:
        return self.n_components_

    def transform(self, X: Any) -> Array:
        """Project rows from any domain.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_new, d)
            New rows, or their (n_new, n) kernel against the training rows if it is precomputed.

        Returns
        -------
        ndarray of shape (n_new, n_components_)
            The features, in float64.
        """
        return self._apply("transform", Model.transform, X)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self._pairwise
        return tags


def specification_of(estimator: KernelProjection) -> Specification:
    """Check its parameters, and freeze them for the engine."""
    return estimator._specification()


def adopt(estimator: KernelProjection, fit: engine.Fit, kept: Array | None = None) -> Any:
    """Give it the engine's result. `kept` says which of the given rows were used, if not all."""
    return estimator._adopt(fit, kept)


# A projection with a classifier or a regressor on its features.


_if_supervised = available_if(lambda self: self._target is not None)
_if_classifier = available_if(lambda self: self._target == "classes")
_if_gaussian = available_if(lambda self: self._target == "classes" and self.head == "gaussian")


@with_parameters
class SupervisedProjection(GivesSets, KernelProjection):
    """`_target` decides whether this is a classifier, a regressor or a plain transformer."""

    head: str = "gaussian"
    class_weight: Any = None
    calibration: str | None = "auto"

    @property
    def _target(self) -> Target:
        return "classes"

    def _specification(self) -> Specification:
        spec = super()._specification()
        check_choice("head", self.head, ("gaussian", "1nn"))
        if self.class_weight is not None and spec.target != "classes":
            raise ValueError("class_weight needs target='classes'. Use sample_weight.")
        check_choice("calibration", self.calibration, ("auto", "domains", None))
        if self.calibration == "domains" and spec.target != "classes":
            raise ValueError("calibration needs target='classes'.")
        as_it_is = spec.target != "classes" or spec.method.literal_eps is not None
        return replace(
            spec,
            head=None if spec.target is None else self.head,
            class_weight=check_class_weight(self.class_weight),
            calibration=None if self.calibration == "auto" and as_it_is else self.calibration,
        )

    @_if_supervised
    def predict(self, X: Any) -> Array:
        """Return the class, or the value, of each row: an array of shape (n_new,)."""
        return self._apply("predict", Model.predict, X)

    @_if_classifier
    def predict_proba(self, X: Any) -> Array:
        """Return probabilities of shape (n_new, n_classes), in the order of `classes_`.

        They flatten for a row that is far from the training rows. With ``calibration=None`` or one
        domain they are fitted to the training rows, so at a new domain they are too sure.
        """
        if is_dask(X):
            return cast(Array, distributed.lazily(self, "predict_proba", X))
        return answers_of(self, X).probabilities

    @_if_gaussian
    def decision_function(self, X: Any) -> Array:
        """Return the Gaussian head's score for each class; for two classes, the log odds."""
        return self._apply("decision_function", Model.decisions, X)

    @_if_supervised
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy or, for a continuous target, R^2."""
        return distributed.score(self, X, y, sample_weight)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = self._target is not None
        if self._target == "classes":
            tags.estimator_type, tags.classifier_tags = "classifier", ClassifierTags()
        elif self._target == "continuous":
            tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
        return tags
