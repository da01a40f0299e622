"""The subjects of the data that `fit` and `compare` read."""

import argparse
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from .console import tell

if TYPE_CHECKING:
    from .._base import Array
    from .._tables.training import Dataset

# With more rows than this counted at another site, a held-out site is no longer an unseen one.
_MOST_MOVED = 0.1


def checked_subjects(args: argparse.Namespace, data: "Dataset") -> "Array | None":
    """A number for each row's subject, if they are known. Refuses data that would leak."""
    import numpy as np

    from .._base.text import loose
    from .._study import leaks

    rows, subjects = (data.X, data.y, data.groups), None
    names, domains = np.unique(data.groups, return_inverse=True)
    if data.subjects is not None:
        subjects = leaks.subject_codes(data.subjects)
        if leaks.sharing(data.subjects, *rows) == "numbered":
            tell(
                "note: Each site numbers its own subjects, and rows with the same number are not "
                "alike, so they are taken as different subjects."
            )
            subjects = np.unique(subjects * len(names) + domains, return_inverse=True)[1]
    leaks.refuse_shared_rows(*rows, subjects)
    said = {loose(name) for name in (*args.drop, *args.categorical, *getattr(args, "feature", ()))}
    places = {name: loose(str(j)) for j, name in enumerate(data.columns, 1)}
    for name, ids in data.ids.items():
        waived = not said.isdisjoint([loose(name), places.get(name)])
        leaks.refuse_shared_ids(name, ids, *rows, waived=waived)
        # With one or two sites, some folds are of rows, which would part a subject's visits.
        if subjects is None and len(names) < 3 and leaks.names_subjects(name, ids):
            own = np.unique(leaks.subject_codes(ids) * len(names) + domains, return_inverse=True)[1]
            if len(own) > own.max() + 1 > len(names):
                tell(f"note: Rows with the same {name!r} stay in one fold.")
                subjects = own
    return subjects


def fit_by_subject(estimator: Any, X: Any, data: "Dataset", subjects: "Array | None") -> None:
    """Fit and calibrate, with each subject's rows on one side of every fold."""
    from .._estimators.base import parts_of
    from .._estimators.trust import fit_with_trust
    from .._holdout.folds import ids_for_fitting

    ids = ids_for_fitting(data.groups, subjects, data.y)
    fit_with_trust(estimator, X, data.y, ids, data.weights)
    if ids is data.groups:
        return
    if ids.dtype.kind == "i":
        tell("note: No site can be held out, so the model is calibrated on held-out subjects.")
    else:
        tell(
            "note: Some subjects have rows at several sites. So that each stays in one fold, its "
            "rows all count as from the site that has most of them."
        )
    if ids.dtype.kind == "i" or (ids != data.groups).mean() > _MOST_MOVED:
        (fitted,) = parts_of(estimator)
        seen = fitted.model_.seen
        held_out = replace(seen.held_out, whole_domains=False)
        fitted.model_ = replace(fitted.model_, seen=replace(seen, held_out=held_out))
