"""External validation: how a fitted model does at new sites, from their labelled rows.

A model should be updated if a class's share differs significantly from the expected, and its odds
by a factor of 1.25; if the bias is significant and over a fifth of the RMSE; or if a whole interval
lies below 0.8 for the calibration slope, 87% for coverage, 0.6 for ROC AUC or 1.25 times chance for
accuracy, or above 1.25 times the held-out MAE.
"""

import math
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri, stdtrit
from scipy.stats import binomtest
from sklearn.metrics import get_scorer, roc_auc_score
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import check_is_fitted

from .._base import Array
from .._base.checks import ShiftWarning, as_ids, encode
from .._base.frames import missing_in, refuse_dask
from .._base.result_table import aligned
from .._base.rows import is_sparse, members_of
from .._base.text import counted, listed
from .._estimators.base import answers_of, input_names, model_of, parts_of, reaching_last
from .._estimators.inputs import continuous_values, read_rows, read_y
from .._holdout.alarm import TOO_UNSURE, check_batch
from .._holdout.scoring import Predictions
from .._model.model import Model
from .._model.record import softmax
from .._model.seen import REPORTED_COVERAGE
from .new_site import ScoreRange, own_interval

HOLDS, UPDATE, TOO_FEW = "holds", "update", "too few labels"
COVERAGE = f"coverage at {REPORTED_COVERAGE:.0%}"
LEGEND = (
    "Brackets hold 95% intervals, which take the rows as independent. Under 'held out' is the "
    "median score of the source sites, each held out of the fit, and their range."
)
_SHARES = ("accuracy", "observed", "expected", "sensitivity", "specificity", COVERAGE)

# With enough rows any difference is significant, so a finding must also be large. These are
# conventions: a class's odds or the error off by this factor, or the slope under its inverse,
_FACTOR = 1.25
# a bias of this share of the RMSE, a coverage below this, or a ROC AUC below this.
_BIAS, _LEAST_COVERAGE, _LEAST_AUC = 0.2, 0.87, 0.6
# That nothing was found means little under these counts: of rows, and outside the largest class.
# At 50 rows, a share's interval reaches up to 13 points to each side.
_ROWS_TO_HOLD, _MINORITY_TO_HOLD = 50, 10
_NEWTON_STEPS, _PRINTED_CLASSES = 30, 30


class Score(NamedTuple):
    """A value with its 95% interval, and what the held-out sources had. NaN is unknown."""

    value: float
    low: float = math.nan
    high: float = math.nan
    held_out: float = math.nan
    lowest: float = math.nan  # of the held-out sites
    highest: float = math.nan

    def cells(self, name: str) -> tuple[str, str]:
        """As text: this site's, and the sources'."""

        def spell(value: float) -> str:
            return f"{value:.0%}" if name in _SHARES else f"{value:,.{_decimals(self.value)}f}"

        def ranged(value: float, low: float, high: float) -> str:
            ends = f" ({spell(low)} to {spell(high)})" if low < high else ""
            return spell(value) + ends if math.isfinite(value) else "-"

        return ranged(*self[:3]), ranged(*self[3:])

    def to_dict(self) -> dict[str, float | None]:
        return {key: float(v) if math.isfinite(v) else None for key, v in self._asdict().items()}


def _decimals(value: float) -> int:
    """For three figures, or two below 1."""
    power = math.floor(math.log10(abs(value))) if 1e-12 < abs(value) < math.inf else 0
    return max(0, 2 - power - (power < 0))


@dataclass(frozen=True, eq=False)
class Answered:
    """Labelled rows with the model's answers. Classes are codes."""

    truth: Array
    predicted: Array
    probabilities: Array | None
    covered: Array | None  # by each row's set or interval

    @staticmethod
    def joined(parts: "list[Answered]") -> "Answered":
        columns = zip(*(vars(part).values() for part in parts), strict=True)
        arrays: list[Any] = [None if own[0] is None else np.concatenate(own) for own in columns]
        return Answered(*arrays)


@dataclass(frozen=True, eq=False)
class SiteEvaluation:
    name: str
    rows: Answered = field(repr=False)
    scores: dict[str, Score]
    classes: dict[str, dict[str, Score]]
    verdict: str
    sentence: str
    notes: tuple[str, ...] = ()
    refused: bool = False  # whether `kerneldg predict` would refuse these rows

    @property
    def n_rows(self) -> int:
        return len(self.rows.truth)

    def grids(self, most_classes: int) -> Iterator[list[list[str]]]:
        """The scores, and then the largest classes, as tables of text with their headings."""
        yield [["", "here", "held out"], *([k, *s.cells(k)] for k, s in self.scores.items())]
        if not self.classes:
            return
        counts = np.bincount(self.rows.truth, minlength=len(self.classes))
        names = list(self.classes)
        grid = [["class", "rows", *self.classes[names[0]]]]
        for j in np.sort(np.argsort(-counts, kind="stable")[:most_classes]):
            own = self.classes[names[j]]
            grid.append([names[j], f"{counts[j]:,}", *(s.cells(k)[0] for k, s in own.items())])
        yield grid

    def __repr__(self) -> str:
        lines = [f"{self.name}: {counted(self.n_rows, 'labelled row')}", self.sentence]
        for grid in self.grids(_PRINTED_CLASSES):
            lines += ["", *aligned(grid)]
        if (more := len(self.classes) - _PRINTED_CLASSES) > 0:
            lines.append(f"and {more:,} more, with fewer rows")
        return "\n".join([*lines, *(f"- {note}" for note in self.notes)])

    def to_dict(self) -> dict[str, Any]:
        def plain(scores: dict[str, Score]) -> dict[str, Any]:
            return {name: score.to_dict() for name, score in scores.items()}

        return {
            "site": self.name,
            "n_rows": self.n_rows,
            "verdict": self.verdict,
            "sentence": self.sentence,
            "refused": self.refused,
            "scores": plain(self.scores),
            "classes": {name: plain(own) for name, own in self.classes.items()},
            "notes": list(self.notes),
        }


@dataclass(frozen=True, eq=False)
class Evaluation:
    """What `evaluate` returns. It prints as tables.

    Attributes
    ----------
    sites : tuple
        One entry for each site, after one for all together if there are several. Each has a
        ``name``, ``n_rows``, a ``verdict`` ("holds", "update" or "too few labels"), the
        ``sentence`` that explains it, ``scores`` by name, and such scores for each of its
        ``classes``. A score has a ``value``, the ends ``low`` and ``high`` of its 95% interval,
        and ``held_out``, ``lowest`` and ``highest`` for the sources. NaN is unknown.
    notes : tuple of str
        What applies to every site.
    """

    sites: tuple[SiteEvaluation, ...]
    notes: tuple[str, ...] = ()

    def __repr__(self) -> str:
        return "\n\n".join([*map(repr, self.sites), *self.notes, LEGEND])

    def to_dict(self) -> dict[str, Any]:
        """Return everything as values for JSON."""
        return {"sites": [site.to_dict() for site in self.sites], "notes": list(self.notes)}


# Scores with their intervals.


def _bounded(scoring: str, truth: Array, value: float) -> Score:
    part = Predictions(np.arange(len(truth)), truth, np.unique(truth), {})
    return Score(value, *own_interval(get_scorer(scoring), part, value, ScoreRange(0, 1)))


def _share(hits: Array) -> Score:
    return _bounded("accuracy", hits, float(hits.mean())) if len(hits) else Score(math.nan)


def _mean(values: Array, least: float = -math.inf) -> Score:
    mean, n = float(values.mean()), len(values)
    if n < 2:
        return Score(mean)
    reach = float(stdtrit(n - 1, 0.975) * values.std(ddof=1) / math.sqrt(n))
    return Score(mean, max(mean - reach, least), mean + reach)


def _slope(truth: Array, P: Array) -> Score:
    """The a of ``softmax(a log P + offsets)``, with Wald's interval; of two classes, Cox's slope.

    There is none if the probabilities separate the classes, or are all alike.
    """
    present, truth = np.unique(truth, return_inverse=True)
    S, Y = np.log(np.maximum(P[:, present], 1e-12)), np.eye(len(present))[truth]
    theta = np.r_[0, np.log(Y.sum(axis=0) / Y[:, 0].sum())[1:]]
    for _ in range(_NEWTON_STEPS):
        Q = softmax(theta[0] * S + np.r_[0, theta[1:]])
        apart = S - (Q * S).sum(axis=1, keepdims=True)
        H = np.diag(Q.sum(axis=0)) - Q.T @ Q  # the slope takes the place of the first offset
        H[0] = H[:, 0] = (Q * apart).sum(axis=0)
        H[0, 0] = (Q * apart**2).sum()
        if np.linalg.eigvalsh(H)[0] < 1e-7:
            break
        inverse = np.linalg.inv(H)
        step = inverse @ np.r_[(Y * apart).sum(), (Y - Q).sum(axis=0)[1:]]
        theta = theta + step / max(1, np.abs(step).max() / 2)
        if np.abs(step).max() < 1e-6:
            slope, reach = float(theta[0]), float(ndtri(0.975) * np.sqrt(inverse[0, 0]))
            return Score(slope, slope - reach, slope + reach)
    return Score(math.nan)


def _scores(rows: Answered, model: Model) -> dict[str, Score]:
    truth, P, seen = rows.truth, rows.probabilities, model.seen
    if model.classes is None:
        errors = rows.predicted - truth
        scores = {
            "RMSE": Score(*np.sqrt(_mean(errors**2, 0)).tolist()),
            "MAE": _mean(np.abs(errors), 0),
            "bias": _mean(errors),
        }
    else:
        scores = {"accuracy": _share(rows.predicted == truth)}
        if P is not None:
            if len(model.classes) == 2 and np.ptp(truth):
                scores["ROC AUC"] = _bounded("roc_auc", truth, float(roc_auc_score(truth, P[:, 1])))
            own = P[np.arange(len(P)), truth]
            scores["log loss"] = _mean(-np.log(np.maximum(own, 1e-12)), 0)
            scores["calibration slope"] = _slope(truth, P)
    for source in (seen.scores if seen else None) or ():
        if source.name in scores:
            spread = [source.median, source.lowest, source.highest]
            scores[source.name] = Score(*scores[source.name][:3], *spread)
    if rows.covered is not None and seen is not None:
        scores[COVERAGE] = _share(rows.covered)
        if len(shares := seen.held_out.coverage_by_domain()):
            spread = np.quantile(shares, [0.5, 0, 1]).tolist()
            scores[COVERAGE] = Score(*scores[COVERAGE][:3], *spread)
    return scores


def _of_class(rows: Answered, code: int) -> dict[str, Score]:
    own, called = rows.truth == code, rows.predicted == code
    scores = {"observed": _share(own)}
    if rows.probabilities is not None:
        scores["expected"] = Score(float(rows.probabilities[:, code].mean()))
    scores |= {"sensitivity": _share(called[own]), "specificity": _share(~called[~own])}
    return scores if rows.covered is None else scores | {COVERAGE: _share(rows.covered[own])}


# The verdict.


def _misjudged_class(classes: dict[str, dict[str, Score]], n: int) -> Iterator[str]:
    """The class whose share is furthest from the expected, allowing for how many are tested."""
    tested, found = list(classes.items())[len(classes) == 2 :], []
    for name, own in tested:
        if "expected" in own:
            seen, expected = own["observed"].value, min(own["expected"].value, 1)
            low, high = sorted([seen * (1 - expected), expected * (1 - seen)])
            if high > _FACTOR * low:
                found.append((binomtest(round(seen * n), n, expected).pvalue, name, seen, expected))
    for chance, name, seen, expected in sorted(found)[:1]:
        if chance < 0.05 / len(tested):
            yield f"{seen:.0%} of the rows are {listed([name])}, where it expected {expected:.0%}"


def _findings(scores: dict[str, Score], n_classes: int) -> Iterator[str]:
    def of(name: str) -> Score:
        return scores.get(name, Score(math.nan))

    def shown(name: str) -> str:
        return Score(of(name).value).cells(name)[0]

    if of("ROC AUC").high < _LEAST_AUC:
        yield f"its ROC AUC is only {shown('ROC AUC')}"
    elif n_classes and of("accuracy").high < _FACTOR / n_classes:
        yield f"its accuracy is only {shown('accuracy')}"
    if of("calibration slope").high < 1 / _FACTOR:
        yield f"it is too sure, with a calibration slope of {shown('calibration slope')}"
    if (bias := of("bias")).low * bias.high > 0 and abs(bias.value) > _BIAS * of("RMSE").value:
        way = "high" if bias.value > 0 else "low"
        yield f"it predicts {shown('bias').lstrip('-')} too {way} on average"
    if of("MAE").low > _FACTOR * of("MAE").held_out:
        yield "its error is well above that on held-out rows"
    if of(COVERAGE).high < _LEAST_COVERAGE:
        yield f"its {'sets' if n_classes else 'intervals'} cover only {shown(COVERAGE)}"


def _judged(name: str, rows: Answered, model: Model, *, refused: bool) -> SiteEvaluation:
    names, n = [] if model.classes is None else model.classes.tolist(), len(rows.truth)
    classes = {str(each): _of_class(rows, code) for code, each in enumerate(names)}
    scores = _scores(rows, model)
    findings = [*_misjudged_class(classes, n), *_findings(scores, len(names))]
    if refused:
        findings.append("a column differs plainly from the training data")
    lacking = f"that takes {_ROWS_TO_HOLD} labelled rows" if n < _ROWS_TO_HOLD else ""
    if names and not lacking:
        ranked = scores.get("ROC AUC")
        if n - np.bincount(rows.truth).max() < _MINORITY_TO_HOLD:
            lacking = f"fewer than {_MINORITY_TO_HOLD} rows are outside the largest class"
        elif ranked.low <= 0.5 if ranked else scores["accuracy"].low <= 1 / len(names):
            lacking = "they do not yet show that it beats chance"
    if findings:
        said = UPDATE, f"The model should be updated: {'; '.join(findings)}."
    elif lacking:
        said = TOO_FEW, f"There are too few labels to tell whether the model holds here: {lacking}."
    else:
        said = HOLDS, "The model holds here: these labels show no clear fault in what it states."
    return SiteEvaluation(name, rows, scores, classes, *said, refused=refused)


def _site(estimator: Any, name: str, X: Any, truth: Array) -> SiteEvaluation:
    with warnings.catch_warnings(action="ignore", category=ShiftWarning):  # it becomes a note
        last, Z = reaching_last(estimator, X)
        answers = answers_of(last, Z)
    model, seen, raw = last.model_, answers.seen, answers.raw
    has_sets, covered, P = seen is not None and not seen.without_ids, None, None
    if model.classes is None:
        if has_sets:
            low, high = answers.intervals(REPORTED_COVERAGE).T
            covered = (low <= truth) & (truth <= high)
    else:
        if has_sets:
            covered = answers.sets(REPORTED_COVERAGE)[np.arange(len(raw)), truth]
        if hasattr(last, "predict_proba"):
            P = answers.probabilities
        raw = raw.argmax(axis=1)
    alarm, notes = check_batch(seen, read_rows(last, Z), 0, missing_in(Z)), []
    if alarm:
        refusal = "`kerneldg predict` would refuse these rows, which are scored all the same. "
        notes.append(refusal * alarm.plain + alarm.finding(input_names(estimator)))
    if unsure := int((answers.sureness <= TOO_UNSURE).sum()):
        notes.append(
            f"The scores include {counted(unsure, 'row')} that `kerneldg predict` would not "
            "answer, as far from the training rows or without the columns that decide the answer."
        )
    rows = Answered(truth, raw, P, covered)
    site = _judged(name, rows, model, refused=bool(alarm and alarm.plain))
    return replace(site, notes=tuple(notes))


def _truth(model: Model, y: Array) -> Array:
    if model.classes is None:
        return continuous_values(y)
    codes = {label: code for code, label in enumerate(model.classes.tolist())}
    if unknown := [label for label in dict.fromkeys(y.tolist()) if label not in codes]:
        raise ValueError(
            f"The model has never seen the class {listed(unknown)}; it knows "
            f"{listed(codes)}. Write the classes as in training, or leave those rows "
            "out."
        )
    return np.array([codes[label] for label in y.tolist()], np.intp)


def evaluate(model: Any, X: Any, y: Any, groups: Any = None) -> Evaluation:
    """Validate a fitted model on labelled rows from a new site, or from several.

    A classifier gets its accuracy, log loss, calibration slope and, with two classes, ROC AUC; and
    for each class the observed and expected shares, sensitivity, specificity and the coverage of
    the 90% sets. A regressor gets its errors, bias and the coverage of its intervals. A verdict
    says whether the model holds there, needs `update`, or has too few labels to tell.

    Parameters
    ----------
    model : estimator
        A fitted kerneldg classifier or regressor, or a pipeline or search that ends in one.
    X : array-like or table of shape (n, d)
        Rows as `predict` takes them, which neither the fit nor an update has used.
    y : array-like of shape (n,)
        Their labels or values.
    groups : array-like of shape (n,), optional
        Each row's site. Each is then reported, after all of them together.

    Returns
    -------
    Evaluation

    Notes
    -----
    The verdict is "update" if the class frequencies, bias, calibration slope, coverage, accuracy or
    error are significantly off, or if the commands would refuse the rows. It is "too few labels"
    with under 50 rows, under 10 outside the largest class, or no evidence that the model beats
    chance. The 95% intervals assume independent rows.

    Examples
    --------
    >>> from kerneldg import MDA, datasets, evaluate
    >>> X, y, angle = datasets.load_rotated_digits()
    >>> model = MDA().fit(X[angle < 45], y[angle < 45], groups=angle[angle < 45])
    >>> evaluate(model, X[angle == 60], y[angle == 60]).sites[0].verdict
    'update'
    """
    *_, last = parts_of(model)
    check_is_fitted(last)
    if (fitted := model_of(last)) is None or not hasattr(last, "predict"):
        raise ValueError(
            f"model must be a kerneldg classifier or regressor; got {type(last).__name__}."
        )
    refuse_dask(X, "X")
    if not (n := X.shape[0] if hasattr(X, "shape") else len(X)):
        raise ValueError("There are no labelled rows to evaluate.")
    truth, notes = _truth(fitted, read_y(last, y, n)), []
    if groups is None:
        sites = [_site(model, "New site", X, truth)]
    else:
        names, codes = encode(as_ids(groups, "groups", n), "groups")
        X = X.tocsr() if is_sparse(X) else X
        sites = [
            _site(model, str(name), _safe_indexing(X, own), truth[own])
            for name, own in zip(names.tolist(), members_of(codes), strict=True)
        ]
    if len(sites) > 1:
        rows, refused = Answered.joined([s.rows for s in sites]), any(s.refused for s in sites)
        sites.insert(0, _judged(f"All {len(sites):,} sites", rows, fitted, refused=refused))
    if fitted.correction:
        notes.append(
            f"The model was updated on {counted(fitted.correction.n_rows, 'row')}. If any are "
            "among these, the scores are too good."
        )
    if getattr(last, "class_weight", None) is not None:
        notes.append("With class weights, the expected shares are those of the weighted classes.")
    return Evaluation(tuple(sites), tuple(notes))
