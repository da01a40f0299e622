"""From an estimator to a whole ONNX model."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from ... import __version__
from ..._base import Array
from ..._base.checks import check_choice
from ..._base.text import position_names
from ..._estimators.base import model_of, parts_of
from ..._model.model import Model
from ..._model.steps import Table
from ..model.contents import refuse_rows, rows_held
from .graph import Graph
from .heads import add_head, probabilities
from .steps import add_steps

_PRECISIONS: dict[Any, Any] = {"float64": np.float64, "float32": np.float32}
_PRECISIONS |= {np.dtype(name): dtype for name, dtype in _PRECISIONS.items()}
_PRECISIONS |= {np.float64: np.float64, np.float32: np.float32}


def _categories(model: Model) -> dict[int, tuple[str, ...]]:
    """By the position of their column."""
    return {
        int(column): names
        for step in model.steps
        if isinstance(step, Table)
        for column, names in zip(step.categorical, step.categories, strict=True)
    }


@contextmanager
def _naming(part: Any) -> Iterator[None]:
    try:
        yield
    except ValueError as reason:
        raise ValueError(f"{type(part).__name__} cannot be exported: {reason}.") from None


def _servable(part: Any, *, first: bool) -> Model:
    if (model := model_of(part)) is None:
        if getattr(part, "refit", True) is False:
            raise ValueError("it has refit=False, and so holds no model")
        raise ValueError(
            "the export takes kerneldg's estimators, and pipelines of them and StandardScaler; "
            "TableEncoder imputes, scales and encodes"
        )
    if model.needs_batch:
        raise ValueError(
            "its answer for a row depends on the other rows of the batch, and a server may put "
            "any rows together"
        )
    if not first and _categories(model):
        raise ValueError("it has categories, whose codes only a pipeline's first step can take")
    return model


def _labels(classes: Array) -> Array:
    """The classes in a type that every runtime has: bool, int64, float64, or else text."""
    values = np.array(classes.tolist()) if classes.dtype == object else classes
    for kinds, dtype in (("b", np.bool_), ("iu", np.int64), ("f", np.float64)):
        if values.dtype.kind in kinds and (values.astype(dtype) == values).all():
            return values.astype(dtype)
    return np.array([str(name) for name in classes], object)


def _add_outputs(g: Graph, x: str, model: Model, *, has_probabilities: bool) -> None:
    z = add_steps(model.steps, g, x)
    if model.head is None:
        g.output("features", z, g.dtype, model.transform(np.zeros((1, model.n_inputs))).shape[1])
        return
    answer = add_head(model.head, g, z)
    # A graph cannot raise an error. This is NaN for a row that is not finite, and otherwise 0.
    flaw = g.sum(g("Sub", x, x), 1, keepdims=model.classes is not None)
    if model.classes is None:
        g.output("value", g("Add", answer, flaw), g.dtype)
        return
    labels, chosen = _labels(model.classes), g("ArgMax", answer, axis=1, keepdims=0)
    g.output("label", g("Gather", g.constant(labels), chosen), labels.dtype)
    name = "scores"
    if has_probabilities:
        name, answer = "probabilities", probabilities(model.head, g, answer)
    g.output(name, g("Add", answer, flaw), g.dtype, len(labels))


def _metadata(first: Model, last: Model) -> dict[str, str]:
    columns = first.columns or position_names(first.n_inputs)
    facts: dict[str, Any] = {
        "columns": columns,
        "categories": {columns[j]: names for j, names in _categories(first).items()},
        "ignored": [],
    }
    if first.steps and isinstance(table := first.steps[0], Table):
        read = {*table.numeric, *table.categorical}
        facts["ignored"] = [name for j, name in enumerate(columns) if j not in read]
    if last.head is not None and last.classes is not None:
        facts["classes"] = _labels(last.classes).tolist()
    return {key: json.dumps(value) for key, value in facts.items()}


def to_onnx(model: Any, *, dtype: Any = "float64", keep_training_data: bool = False) -> Any:
    """Convert a fitted model to ONNX, in standard operators. It needs the extra ``onnx``.

    The graph's input is "X". Its outputs are "label" and "probabilities" for a classifier, "value"
    for a regressor, and "features" for a transformer. It holds no training row unless you ask.

    Parameters
    ----------
    model : estimator
        A fitted kerneldg estimator or search, or a ``Pipeline`` of them and ``StandardScaler``.
    dtype : {"float64", "float32"}
        The type of "X", of the arithmetic, and of the numbers that come out.
    keep_training_data : bool
        Allow a model that holds training rows, as in `save`.

    Returns
    -------
    onnx.ModelProto
        Write it with ``onnx.save``. Its metadata describes the columns and names the classes.

    Raises
    ------
    ValueError
        If a row's answer depends on its batch, the kernel is precomputed, or a step is foreign;
        or if the graph would hold training rows.
    """
    if not isinstance(dtype, str | type | np.dtype) or dtype not in _PRECISIONS:
        raise ValueError(f"dtype must be 'float64' or 'float32'; got {dtype!r}.")
    check_choice("keep_training_data", keep_training_data, (False, True))
    g = Graph(_PRECISIONS[dtype])
    check_is_fitted(model)
    # A resampler acts only in fit.
    parts = [part for part in parts_of(model) if not hasattr(part, "fit_resample")]
    if not parts:
        raise ValueError("The pipeline has no step to export.")
    x, stages = "X", list[Model]()
    for part in parts:
        with _naming(part):
            stages.append(_servable(part, first=not stages))
    if not keep_training_data:
        refuse_rows(rows_held(model, answers_only=True))
    for part, stage in zip(parts[:-1], stages, strict=False):
        with _naming(part):
            x = add_steps(stage.feature_steps, g, x)
    with _naming(parts[-1]):
        _add_outputs(g, x, stages[-1], has_probabilities=hasattr(parts[-1], "predict_proba"))
    title = type(parts[-1]).__name__
    out = g.finish(
        title, stages[0].n_inputs, producer_name="kerneldg", producer_version=__version__
    )
    g.onnx.helper.set_model_props(out, _metadata(stages[0], stages[-1]))
    return out
