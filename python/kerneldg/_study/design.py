"""The arguments of `compare`, validated, and the folds that they give."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import is_classifier, is_regressor
from sklearn.utils import _safe_indexing, get_tags

from .._base import Array
from .._base.checks import as_ids, as_rows, check_choice, encode
from .._base.frames import refuse_dask
from .._base.messages import Message
from .._base.rows import is_sparse, members_of
from .._engine.weights import (
    ALL_ZERO,
    read_weights,
)
from .._estimators.baselines import (
    NEAREST,
)
from .._estimators.ensemble.classifier import AutoClassifier
from .._estimators.ensemble.regressor import AutoRegressor
from .._estimators.inputs import continuous_values, encode_classes, require_two_classes
from .._estimators.routing import (
    unweighted_parts,
)
from .._holdout.folds import deal, home_domains, subject_folds
from .by_site import (
    LabelDraw,
    draw_labels,
)
from .leaks import refuse_leaks


def check_for_baselines(X: Any, name: str) -> None:
    try:
        as_rows(X, name)
    except ValueError as error:
        raise ValueError(
            f"{error} The pooled baselines need finite numbers too, so give compare any imputer "
            "or encoder as preprocessor=, such as TableEncoder()."
        ) from None


def read_task(estimators: Any, task: str | None) -> str:
    """Refuse what is not an estimator for the task, which is by default that of the estimators."""
    check_choice("task", task, (None, "classification", "regression"))
    if not isinstance(estimators, Mapping) or not all(isinstance(key, str) for key in estimators):
        raise ValueError(
            "estimators must map names to estimators, as in {'MDA': MDA()}, or be None for the "
            "default method."
        )
    kinds = {}
    for name, estimator in estimators.items():
        # A stack has no predict until it is fitted.
        tagged = hasattr(estimator, "__sklearn_tags__")
        if isinstance(estimator, type) or not (
            hasattr(estimator, "predict")
            or (tagged and (is_classifier(estimator) or is_regressor(estimator)))
        ):
            raise ValueError(
                f"{name!r} must be a classifier or regressor instance; got {estimator!r}."
            )
        if not tagged:
            continue
        if get_tags(estimator).input_tags.pairwise:
            raise ValueError(f"{name!r} takes a precomputed kernel, but compare works on rows.")
        if is_regressor(estimator):
            kinds["regression"] = f"{name!r} is a regressor"
        elif is_classifier(estimator):
            kinds["classification"] = f"{name!r} is a classifier"
    if len(kinds) > 1:
        raise ValueError(f"{', but '.join(kinds.values())}. Compare one kind at a time.")
    if task and kinds and task not in kinds:
        raise ValueError(f"{kinds.popitem()[1]}, but the task is {task}.")
    return task or next(iter(kinds), "classification")


def default_method(task: str | None, class_weight: Any) -> dict[str, Any]:
    """What `kerneldg fit` saves if it is given no method."""
    if task == "regression":
        return {"auto": AutoRegressor()}
    return {"auto": AutoClassifier(class_weight=class_weight)}


def _rows_to_test(subjects: Array, domains: Array) -> Array | None:
    """None for all rows. If that costs a fold half its training rows, each subject's home rows."""
    sizes, visits = np.bincount(domains), np.bincount(subjects)
    domain, subject = np.divmod(np.unique(domains * len(visits) + subjects), len(visits))
    left = len(domains) - np.bincount(domain, visits[subject])
    if (2 * left > len(domains) - sizes).all():
        return None
    at_home = home_domains(subjects, domains) == domains
    return np.asarray(at_home | ~np.isin(domains, domains[at_home]))


@dataclass(frozen=True, eq=False)
class Design:
    """The rows of a comparison, without those of weight 0."""

    X: Any
    y: Array
    classes: Array  # empty for a continuous outcome
    ids: Array
    names: Array  # the distinct ids
    domains: Array  # each row's place in `names`
    weights: Array | None
    positions: Array  # each row's place in the input
    weightless: list[Any]  # the ids that have no row left
    subjects: Array | None = None  # a number for each row's subject
    tested: Array | None = None  # which rows are scored, if not all
    one_site: bool = False  # if so, the domains are folds of its subjects

    @classmethod
    def read(
        cls,
        X: Any,
        y: Any,
        groups: Any,
        sample_weight: Any,
        task: str,
        preprocessor: Any,
        subjects: Any = None,
    ) -> Self:
        refuse_dask(X, "X")
        if preprocessor is not None and not hasattr(preprocessor, "transform"):
            raise ValueError(f"preprocessor must be a transformer or None; got {preprocessor!r}.")
        if is_sparse(X):
            X = X.tocsr()
        elif not hasattr(X, "shape"):
            X = np.asarray(X, None if preprocessor is None else object)
        if preprocessor is None:
            check_for_baselines(X, "X")
        if not X.shape or not X.shape[0]:
            raise ValueError(f"X has no rows; got shape {X.shape}.")
        if subjects is not None:
            subjects = encode(as_ids(subjects, "subjects", X.shape[0]), "subjects")[1]
            groups = np.zeros(X.shape[0], int) if groups is None else groups
        y, ids = as_ids(y, "y", X.shape[0]), as_ids(groups, "groups", X.shape[0]).copy()
        rows, lost = np.arange(len(y)), []
        if (weights := read_weights(sample_weight, len(y))) is not None:
            if not weights.any():
                raise ValueError(ALL_ZERO)
            rows = np.flatnonzero(weights)
            names, domains = encode(ids, "groups")
            lost = np.delete(names, domains[rows]).tolist()
            if len(rows) < len(y):
                X, y, ids, weights = _safe_indexing(X, rows), y[rows], ids[rows], weights[rows]
                subjects = None if subjects is None else subjects[rows]
        if task == "regression":
            classes, y = np.empty(0), continuous_values(y)
            if not np.ptp(y):
                raise ValueError(f"y is {y[0]:g} in every row, so there is nothing to predict.")
        else:
            classes, labels = encode_classes(y)
            require_two_classes(classes)
            y = classes[labels]
        names, domains = encode(ids, "groups")
        refuse_leaks(X, y, ids, subjects)
        if one_site := len(names) < 2:
            if subjects is None or not np.ptp(subjects):
                raise ValueError(
                    Message(
                        "groups has one domain, so none can be held out.",
                        python="To hold out subjects, pass two or more as subjects=. For "
                        "held-out rows, use sklearn.model_selection.cross_validate.",
                        command="To hold out subjects, name their column with --subject.",
                    )
                )
            ids = np.char.add("fold ", (subject_folds(subjects, y) + 1).astype(str)).astype(object)
            names, domains = encode(ids, "groups")
        tested = None if subjects is None else _rows_to_test(subjects, domains)
        return cls(
            X, y, classes, ids, names, domains, weights, rows, lost, subjects, tested, one_site
        )

    @property
    def tested_domains(self) -> Array:
        """Each row's domain, or the number of domains for a row that is never scored."""
        if self.tested is None:
            return self.domains
        return np.where(self.tested, self.domains, len(self.names))

    def deal(self, max_folds: int | None, seed: int) -> list[Array]:
        """The domains that each fold holds out."""
        if max_folds is None or max_folds >= len(self.names):
            return list(np.arange(len(self.names))[:, None])
        order = np.random.default_rng(seed).permutation(len(self.names))
        # Domains count equally in a mean, so each fold gets as many, whatever their rows.
        return members_of(deal(np.ones(len(order), int), order, max_folds))

    def training_rows(self, held_out: Array) -> Array:
        """The rows of other domains, without those of any subject that the fold scores."""
        away = np.isin(self.domains, held_out)
        if self.subjects is not None:
            away |= np.isin(self.subjects, self.subjects[np.isin(self.tested_domains, held_out)])
        if away.all():
            raise ValueError(
                f"Holding out {self.names[held_out].tolist()} and its subjects leaves no row to "
                "train on. The study needs more subjects, or more folds."
            )
        return np.flatnonzero(~away)

    def labels_to_try(self, seed: int) -> tuple[dict[int, LabelDraw], list[str]]:
        """The rows to update on, by domain, and notes. One site's folds are no new sites."""
        if self.one_site:
            return {}, []
        members = members_of(self.tested_domains)[: len(self.names)]
        return draw_labels(members, self.y, self.subjects, self.weights, seed)

    def subject_notes(self) -> list[str]:
        if self.one_site:
            return [
                f"There is one site, so the domains are {len(self.names)} folds of whole subjects. "
                "The scores and intervals are for new subjects at this site, not for a new site."
            ]
        if self.subjects is None:
            return []
        away = home_domains(self.subjects, self.domains) != self.domains
        if not away.any():
            return []
        note = (
            f"Subjects with rows in several domains: {len(np.unique(self.subjects[away])):,}. No "
            "fold trains on a subject that it scores."
        )
        if self.tested is not None:
            note += (
                " To leave rows to train on, each is scored in one of its domains, which makes "
                f"{self.tested.sum():,} of {len(away):,} rows."
            )
        return [note]

    def fold_notes(self, dealt: list[Array]) -> list[str]:
        """Refuse folds that cannot be trained, and say what limits the others."""
        names, notes, unseen = self.names, self.subject_notes(), []
        labels = np.unique(self.y, return_inverse=True)[1]
        for held_out in dealt if len(self.classes) else ():
            known = np.unique(labels[self.training_rows(held_out)])
            if len(known) < 2:
                raise ValueError(
                    f"Holding out {names[held_out].tolist()} leaves one class to train on. Each "
                    "fold's source domains need two."
                )
            lacking = np.intersect1d(self.tested_domains[~np.isin(labels, known)], held_out)
            unseen += names[lacking].tolist()
        if len(dealt) < len(names):
            notes.append(
                f"The domains were dealt into {len(dealt)} folds. Those in one fold share a model, "
                "so the intervals may be too narrow."
            )
        if len(names) - max(map(len, dealt)) == 1:
            unit = "rows" if self.subjects is None else "subjects"
            notes.append(
                "A fold has one source domain, so no method can learn there how domains differ, "
                f"and the baselines are tuned on held-out {unit} instead."
            )
        if unseen:
            notes.append(f"Domains {unseen} hold a class that their fold's training rows lack.")
        return notes

    def weight_notes(self, estimators: Mapping[str, Any], preprocessor: Any) -> list[str]:
        if self.weights is None:
            return []
        owners = {repr(name): estimator for name, estimator in estimators.items()}
        if preprocessor is not None:
            owners["the preprocessor"] = preprocessor
        notes = [
            f"In {owner}, {' and '.join(parts)} cannot take weights."
            for owner, estimator in owners.items()
            if (parts := unweighted_parts(estimator))
        ]
        nearest = f" {NEAREST} is trained without them." if len(self.classes) else ""
        notes.append(f"Held-out rows count by their weights.{nearest}")
        if self.weightless:
            notes.append(
                f"Domains {self.weightless} are left out, as all their rows have weight 0."
            )
        return notes
