"""An estimator's `__init__` and the list in its docstring, from parameters that are shared."""

import inspect
import re
from dataclasses import Field, field, make_dataclass
from typing import Any, TypeVar, dataclass_transform

T = TypeVar("T")

# A signature lists a method's own parameters first, and then these.
_LISTED_LAST = (
    *("kernel", "bandwidth", "bandwidth_scale", "degree", "coef0", "head", "formulation", "eps"),
    *("target_centering", "n_landmarks", "n_jobs", "random_state", "progress", "class_weight"),
    *("calibration", "solver"),
)

# The text of each parameter that several estimators have. A class's own text for it wins.
_OF_PROJECTIONS = """\
kernel : {"rbf", "laplacian", "linear", "polynomial", "precomputed"}
    See `gram`.
bandwidth : float or "median"
    The kernel's width. "median" is `median_bandwidth` of the training rows or, with
    landmarks, of 600 of them.
bandwidth_scale : float
    Multiplies the bandwidth.
degree : int
    Of the polynomial kernel.
coef0 : float
    Of the polynomial kernel.
head : {"gaussian", "1nn"}
    The classifier on the features: class means with one pooled covariance, or the nearest
    neighbour, as in the MDA paper.
target_centering : {"source", "batch"}
    "source" treats each new row on its own. "batch", as in the MDA paper, centres the rows of
    each call on their own mean: pass one whole domain at a time, with its usual class mix.
n_landmarks : "auto", int, array-like of shape (L, d) or None
    Landmarks are averages of at least 10 rows, so the model holds no training row and its time
    is linear in the rows. "auto" usually takes 384, and more or fewer where held-out domains
    show that to pay. A count takes that many. An array gives them, and the median bandwidth is
    then theirs. None fits exactly, and keeps every row; so does a fit to under 10 rows.
n_jobs : int or None
    Threads. None uses every core.
random_state : int, RandomState or None
    Seeds every random choice, such as that of the landmarks.
progress : bool
    Whether to show a progress bar on a pass over the rows, or on the iterative solver.
class_weight : dict, "balanced" or None
    Multiplies the weights of each class's rows; a class that the dict leaves out has 1.
    "balanced" gives every class the same total, so that a rare one is predicted as readily as
    a common one. The probabilities are then those of equally frequent classes.
calibration : "auto", "domains" or None
    "auto" fits a classifier's probabilities to source domains that are held out in three folds,
    whenever there are two, and so gives `predict_set`, `novelty` and `ShiftWarning`. The label is
    the most probable class after that. "domains" does so with one domain too, on folds of its rows,
    and under ``formulation="paper"``. None leaves the probabilities as fitted, which is too sure.
solver : {"auto", "direct", "iterative"}
    How an exact fit solves its linear system; the features agree to about 1e-7. "direct"
    factorises the kernel matrix. "iterative" needs only products with it, and so far less
    memory. "auto" iterates from 2,000 rows, and factorises where that turns out slow.
"""
_OF_DISTRIBUTION_SVMS = """\
domain_kernel : {"rbf", "linear", "polynomial"}
    The kernel kP between domains: ``exp(-MMD^2 / (2 domain_bandwidth^2))``, the inner product G of
    their mean embeddings, or ``((1 + G) / 2)^domain_degree``.
domain_bandwidth : float or "median"
    On the scale of the MMD, which is below sqrt(2). "median" is the median non-zero MMD
    between sources; if there is none, kP is 1.
domain_degree : int
    Of a polynomial kP.
embedding_bandwidth : float or "median"
    The width of the Gaussian kernel that embeds the distributions.
pooling : float in [0, 1]
    kP is replaced by ``pooling + (1 - pooling) kP``. 0 is the published method, under which a
    batch far from every source gets one class throughout. 1 ignores the batch.
"""
_OF_ENCODERS = """\
with_scale : bool
    Whether to give each column of numbers mean 0 and variance 1.
damp_beyond : float or None
    With `with_scale`, a value that is this many standard deviations from the mean, and t
    more, keeps only ``log(1 + t)`` of the t. Otherwise one column that barely varies in the
    training rows can put a new row far from all of them. None damps nothing.
arcsinh : float, optional
    A cofactor. Each number x first becomes ``arcsinh(x / cofactor)``, as in cytometry.
"""

_ENTRY = re.compile(r"^(\w[\w, ]*?)(?: :.*)?\n(?: .*\n)*", re.MULTILINE)
_SECTION = re.compile(r"^Parameters\n-+\n((?:.+\n)*)", re.MULTILINE)
_SHARED = {
    entry[1]: entry[0]
    for entry in _ENTRY.finditer(_OF_PROJECTIONS + _OF_DISTRIBUTION_SVMS + _OF_ENCODERS)
}


def _init_of(cls: type) -> Any:
    """From the annotated defaults of a class and its bases. The parameters are keyword-only."""
    found: dict[str, tuple[Any, Any]] = {}
    for base in reversed(cls.__mro__):
        for name, annotation in inspect.get_annotations(base).items():
            if name in vars(base) and "_" not in (name[0], name[-1]):
                found[name] = annotation, vars(base)[name]

    def declared(name: str) -> tuple[str, Any, Any]:
        annotation, value = found[name]
        if isinstance(value, Field):
            return name, annotation, field(default=value.default, kw_only=value.kw_only is True)
        return name, annotation, field(default=value, kw_only=True)

    names = [name for name in found if name not in _LISTED_LAST]
    names += [name for name in _LISTED_LAST if name in found]
    return vars(make_dataclass(cls.__name__, map(declared, names), eq=False))["__init__"]


def _docstring_of(cls: type) -> str | None:
    """The class's own, with the shared text of each parameter that its list leaves out."""
    text = inspect.cleandoc(cls.__doc__ or "") + "\n"
    if (section := _SECTION.search(text)) is None:
        return cls.__doc__
    own = {name for names in _ENTRY.findall(section[1]) for name in names.split(", ")}
    names = inspect.signature(vars(cls)["__init__"]).parameters
    shared = "".join(_SHARED.get(name, "") for name in names if name not in own)
    return text[: section.end()] + shared + text[section.end() :]


@dataclass_transform(kw_only_default=True, eq_default=False, field_specifiers=(field,))
def with_parameters(cls: type[T]) -> type[T]:
    """Write the `__init__` that scikit-learn reads, if there is none, and complete the docstring.

    The class does not become a dataclass. Dask would rebuild one from its fields, and so lose
    the fit.
    """
    if "__init__" not in vars(cls):
        setattr(cls, "__init__", _init_of(cls))  # noqa: B010
    cls.__doc__ = _docstring_of(cls)
    return cls
