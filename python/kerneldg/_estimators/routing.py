"""Getting domain ids and row weights to every part of an estimator that takes them.

Only metadata routing reaches everywhere (a search inside a search, a `ColumnTransformer`), so it
is turned on for the call, whatever the caller's setting. scikit-learn does the routing. This file
makes the requests, and puts a `_Relay` where its own ensembles and searches would fail a member.
"""

import copy
from collections.abc import Iterator
from inspect import signature
from typing import Any, Self

from sklearn import config_context
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.ensemble import (
    AdaBoostClassifier,
    AdaBoostRegressor,
    BaggingClassifier,
    StackingClassifier,
)
from sklearn.feature_selection import RFECV
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.metrics import get_scorer, get_scorer_names
from sklearn.utils import get_tags
from sklearn.utils.metadata_routing import MetadataRequest, MetadataRouter, get_routing_for_object
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import has_fit_parameter

from .._base.checks import as_ids, encode
from .._engine.weights import weight_keywords
from .._holdout.scoring import takes_weights
from .search import Search

_IDS = ("groups", "sample_domain")
_WEIGHTS = "sample_weight"
_BOOSTERS = (AdaBoostClassifier, AdaBoostRegressor)  # which refuse routing


def fit_with_ids(estimator: Any, X: Any, y: Any, ids: Any, weights: Any = None) -> Any:
    """Fit an estimator in place, giving the ids and weights to each part of it that takes them.

    A part whose `fit` names `groups`, `sample_domain` or `sample_weight`, and that has neither
    requested nor declined it for routing, is set to request it. So is an inner search's score.
    """
    _call(estimator, "fit", X, y, ids, weights)
    return estimator


def fit_transform_with_ids(transformer: Any, X: Any, y: Any, ids: Any, weights: Any = None) -> Any:
    """Like `fit_with_ids`, but return the transformed rows."""
    if hasattr(transformer, "fit_transform"):
        return _call(transformer, "fit_transform", X, y, ids, weights)
    return fit_with_ids(transformer, X, y, ids, weights).transform(X)


def unweighted_parts(estimator: Any) -> list[str]:
    """The class names of the innermost parts whose `fit` takes no weights."""
    innermost = (
        part for part in inner_estimators(estimator) if not list(_outermost(_params(part)))
    )
    return sorted({type(p).__name__ for p in innermost if not has_fit_parameter(p, _WEIGHTS)})


def _call(estimator: Any, method: str, X: Any, y: Any, ids: Any, weights: Any) -> Any:
    ids = as_ids(ids, "groups", X.shape[0] if hasattr(X, "shape") else len(X))
    _, ranks = encode(ids, "groups")
    usable = ids.dtype.kind in "iu" and (ids >= 0).all()  # a negative one marks an unlabelled row
    values = {"groups": ids, "sample_domain": ids if usable else ranks}
    if weights is not None:
        values[_WEIGHTS] = weights
    if isinstance(estimator, AdaBoostClassifier):  # it passes on no ids, but keeps all the rows
        member = estimator.estimator
        if any(map(_ids_taken, inner_estimators(member))) and has_fit_parameter(member, _WEIGHTS):
            estimator.estimator = _Relay(member, ids)
    else:
        for part in inner_estimators(estimator):
            _refuse_if_lost(part, weighted=weights is not None)
    call, own = getattr(estimator, method), _ids_taken(estimator)[:1]
    if not own:
        with config_context(enable_metadata_routing=True):
            if wanted := _routed(estimator, method, list(values)):
                return call(X, y, **{name: values[name] for name in wanted})
    if weights is not None and has_fit_parameter(estimator, _WEIGHTS):
        own.append(_WEIGHTS)
    with config_context(enable_metadata_routing=False):
        return call(X, y, **{name: values[name] for name in own})


def _refuse_if_lost(whole: Any, *, weighted: bool) -> None:
    """Refuse an estimator that would keep the ids or weights from a part that takes them."""
    inner = list(inner_estimators(whole))[1:]
    if not inner or isinstance(whole, AdaBoostClassifier | _Relay) or _routes(whole):
        return
    # Another library's search keeps `groups` for its splitter.
    if any(map(_ids_taken, inner)) and (_grid(whole) is not None or not _ids_taken(whole)):
        lost = "domain ids"
    elif (
        weighted
        and not has_fit_parameter(whole, _WEIGHTS)
        and any(has_fit_parameter(part, _WEIGHTS) for part in inner)
    ):
        lost = "weights"
    else:
        return
    raise ValueError(
        f"{type(whole).__name__} cannot pass the {lost} on to the estimators in it, as it lacks "
        "scikit-learn's metadata routing. Use a Pipeline, GridSearchCV, RandomizedSearchCV or "
        "ProjectionCV, or an estimator whose fit takes groups and sample_weight and passes them on."
    )


def _routes(estimator: Any) -> bool:
    """Whether it is a meta-estimator that takes part in metadata routing."""
    try:
        return isinstance(get_routing_for_object(estimator), MetadataRouter)
    except NotImplementedError:  # its own refusal, or that of a member, which then gets a relay
        return not isinstance(estimator, _BOOSTERS)


def _ids_taken(estimator: Any) -> list[str]:
    return [name for name in _IDS if has_fit_parameter(estimator, name)]


def _params(estimator: Any) -> dict[str, Any]:
    # A clone shares what is frozen with the caller's own estimator, so that must not be touched.
    if isinstance(estimator, FrozenEstimator) or not hasattr(estimator, "get_params"):
        return {}
    return dict(estimator.get_params(deep=False))


def _grid(estimator: Any) -> Any:
    """What a search from another library tries, or None for any other estimator."""
    params = {} if isinstance(estimator, Search) else _params(estimator)
    return params.get("param_grid", params.get("param_distributions"))


def searched_names(estimator: Any) -> set[str]:
    """The parameters that a search's grid sets, without the names of their steps."""
    grid = _params(estimator).get("param_grid", _grid(estimator))
    grids = grid if isinstance(grid, list | tuple) else [grid]
    return {name.rpartition("__")[2] for one in grids if isinstance(one, dict) for name in one}


def _outermost(value: Any) -> Iterator[Any]:
    """The estimators in a parameter's value, such as a list of steps or a search's grid."""
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _outermost(item)
    elif hasattr(value, "get_params") and hasattr(value, "fit") and not isinstance(value, type):
        yield value


def inner_estimators(estimator: Any) -> Iterator[Any]:
    """The estimator and all that it holds."""
    yield estimator
    for part in _outermost(_params(estimator)):
        yield from inner_estimators(part)


def _routed(estimator: Any, method: str, names: list[str]) -> set[str]:
    """Make the parts request `names`, and return those to pass: none, if routing is of no use."""
    for part in reversed(list(inner_estimators(estimator))):
        _relay_members(part)
    try:
        for part in inner_estimators(estimator):
            _request(part, names)
        routing = get_routing_for_object(estimator)
    except NotImplementedError as error:
        takers = any(map(_ids_taken, inner_estimators(estimator)))
        unweighted = _WEIGHTS in names and not has_fit_parameter(estimator, _WEIGHTS)
        if isinstance(estimator, _BOOSTERS) or not (takers or unweighted):
            return set()
        raise ValueError(
            f"The domain ids or weights cannot reach the parts of this {type(estimator).__name__}: "
            f"{error} Use another estimator in its place."
        ) from None
    wanted = set(routing.consumes(method, names)) if isinstance(routing, MetadataRouter) else set()
    if wanted and _WEIGHTS in names and has_fit_parameter(estimator, _WEIGHTS):
        wanted.add(_WEIGHTS)
    return wanted


def _request(part: Any, names: list[str]) -> None:
    if not isinstance(part, BaseEstimator):
        return
    for method in ("fit", "score"):
        if hasattr(part, method) and signature(getattr(part, method)).parameters.keys() & names:
            # Of a meta-estimator, this is the request for its own use, without those of its parts.
            requests = getattr(BaseEstimator.get_metadata_routing(part), method).requests
            if unset := [name for name in names if requests.get(name, False) is None]:
                getattr(part, f"set_{method}_request")(**dict.fromkeys(unset, True))
    scoring = _params(part).get("scoring")
    if isinstance(part, RFECV | LogisticRegressionCV) and scoring in (None, "warn"):
        scoring = "accuracy" if is_classifier(part) else "r2"  # their default cannot be asked
    if _WEIGHTS in names and scoring is not None and not _ids_taken(part):
        if isinstance(scoring, list | tuple | set):
            scoring = {name: name for name in scoring}
        if isinstance(scoring, dict):
            part.scoring = {name: _asking_for_weights(one) for name, one in scoring.items()}
        else:
            part.scoring = _asking_for_weights(scoring)


def _asking_for_weights(scoring: Any) -> Any:
    """The scorer, asking for the weights if it can use them and has not declined."""
    if isinstance(scoring, str) and scoring not in get_scorer_names():  # such as boosting's "loss"
        return scoring
    scorer = copy.deepcopy(get_scorer(scoring))
    if not hasattr(scorer, "set_score_request") or not takes_weights(scorer):
        return scoring
    requests = get_routing_for_object(scorer).score.requests
    made = {name: alias for name, alias in requests.items() if alias is not None}
    return scorer.set_score_request(**{_WEIGHTS: True} | made)


def _relay_members(whole: Any) -> None:
    """Put a `_Relay` in front of the members that scikit-learn's routing would fail."""
    params = _params(whole)
    if params.get("cv") == "prefit" or hasattr(whole, "get_support"):  # these read their members
        return
    # A stack hands its final estimator all metadata, wanted or not, and its splitter gets ids only
    # if a member asks for them. A search routes by its first estimator, whatever the grid swaps in.
    is_stack = isinstance(whole, StackingClassifier)
    swaps = any(True for _ in _outermost(_grid(whole)))

    def relayed(member: Any) -> Any:
        if isinstance(member, _Relay) or not hasattr(member, "__sklearn_tags__"):
            return member
        if isinstance(whole, BaggingClassifier) and not has_fit_parameter(member, _WEIGHTS):
            return _Relay(member, weighted=False)  # or bags would be weights that a step ignores
        unrouted = isinstance(member, _BOOSTERS) or not (_grid(member) is None or _routes(member))
        needed = is_stack or unrouted or (swaps and is_classifier(member))
        return _Relay(member) if needed else member

    if is_stack and whole.final_estimator is None:
        params["final_estimator"] = LogisticRegression()
    for name in params.keys() & {"estimator", "final_estimator"}:
        setattr(whole, name, relayed(params[name]))
    for name in params.keys() & {"estimators", "steps"}:
        if isinstance(params[name], list):
            setattr(whole, name, [(key, relayed(member)) for key, member in params[name]])


def _if_member_has(method: str) -> Any:
    return available_if(lambda relay: hasattr(getattr(relay, "fitted_", relay.member), method))


class _Relay(BaseEstimator):
    """Stands in for a member: it accepts ids and weights, and passes on what the member takes."""

    def __init__(self, member: Any, ids: Any = None, weighted: bool = True) -> None:
        self.member, self.ids, self.weighted = member, ids, weighted

    def __sklearn_tags__(self) -> Any:
        return get_tags(self.member)

    def get_metadata_routing(self) -> Any:
        request = MetadataRequest(owner="relay")
        request.fit.add_request(param="groups", alias=True)
        for method in (request.fit, request.score):
            method.add_request(param=_WEIGHTS, alias=self.weighted)
        return request

    # A search's grid and an ensemble's seeds name the member's own parameters.
    def get_params(self, deep: bool = True) -> Any:
        return self.member.get_params() if deep else super().get_params(deep=False)

    def set_params(self, **params: Any) -> Self:
        self.member.set_params(**params)
        return self

    def fit(self, X: Any, y: Any, groups: Any = None, sample_weight: Any = None, **_: Any) -> Self:
        ids = self.ids if groups is None else groups
        self.fitted_ = clone(self.member)
        if ids is None:
            self.fitted_.fit(X, y, **weight_keywords(sample_weight))
        else:
            fit_with_ids(self.fitted_, X, y, ids, sample_weight)
        self.classes_ = getattr(self.fitted_, "classes_", None)
        return self

    def predict(self, X: Any) -> Any:
        return self.fitted_.predict(X)

    @_if_member_has("predict_proba")
    def predict_proba(self, X: Any) -> Any:
        return self.fitted_.predict_proba(X)

    @_if_member_has("decision_function")
    def decision_function(self, X: Any) -> Any:
        return self.fitted_.decision_function(X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> Any:
        with config_context(enable_metadata_routing=False):
            return self.fitted_.score(X, y, **weight_keywords(sample_weight))
