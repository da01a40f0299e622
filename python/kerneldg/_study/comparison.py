"""The result of `compare`: its scores, its predictions and its verdict in words."""

import math
import textwrap
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri, stdtrit

from .._base import Array
from .._base.checks import check_choice, check_number
from .._base.result_table import ResultTable, aligned
from .._holdout.scoring import Predictions, joined
from .by_site import (
    LABELS,
    LocalLabels,
    SiteCalibration,
    SiteGain,
    calibration_finding,
    mean_gain,
    one_outcome_each,
    site_calibration,
    worst_first,
)
from .new_site import (
    FEW_DOMAINS,
    LEAST_DOMAINS,
    RandomEffects,
    ScoreRange,
    SiteInterval,
    effective_rows,
    paired_error,
    unit_variance,
)

# The predictions that a comparison keeps.


@dataclass(frozen=True, eq=False)
class KeptAnswers:
    """What each method answered on each domain. Each score has its own, sharing the answers."""

    answers: Mapping[str, Mapping[int, Predictions]]  # by method, then by the domain's position
    classes: Array  # empty for a continuous outcome
    ids: Array  # each row's domain
    positions: Array  # each row's place in the input, which may also hold rows of weight 0
    scorer: Any  # to score resampled rows, or None
    subjects: Array | None = None  # a number for each row's subject
    _units: dict[str, float] = field(default_factory=dict)
    _errors: dict[frozenset[str], float] = field(default_factory=dict)

    def paired_error(self, method: str, other: str, domains: Array) -> float:
        """The standard error of a mean difference, were the domains alike; 0 if it is unknown."""
        if self.scorer is None:
            return 0.0
        if (key := frozenset([method, other])) not in self._errors:
            pairs = [(self.answers[method][j], self.answers[other][j]) for j in domains]
            self._errors[key] = paired_error(self.scorer, pairs)
        return self._errors[key]

    def noise(self, method: str, domains: Array, scale: ScoreRange) -> tuple[Array, float]:
        """These domains' effective sizes, and the sampling variance of a score of one row."""
        parts = [self.answers[method][j] for j in domains]
        if method not in self._units:
            self._units[method] = unit_variance(self.scorer, parts, scale)
        return np.array([effective_rows(part) for part in parts]), self._units[method]

    def calibration(self, method: str, target: int = 1) -> list[SiteCalibration]:
        return site_calibration(self.answers[method], self.classes, self.subjects, target)

    def frame(self, method: str) -> Any:
        import pandas as pd

        parts = [part for part in self.answers[method].values() if "predict" in part.answers]
        if not parts:
            raise ValueError(f"{method!r} predicted no domain.")
        kept = joined(parts, self.classes)
        kept = kept.take(np.argsort(kept.rows))
        columns = {
            "domain": self.ids[kept.rows],
            "label": kept.y,
            "prediction": kept.answers["predict"].reshape(len(kept.y)),
        }
        if "predict_proba" in kept.answers:
            names = (f"probability_{name}" for name in self.classes)
            columns |= dict(zip(names, kept.answers["predict_proba"].T, strict=True))
        return pd.DataFrame(columns, self.positions[kept.rows])


# A comparison in words: its printed table, its verdict, and the sentences on one new domain.


# With more domains than this, their scores would not fit across a terminal.
_MOST_DOMAINS_SHOWN = 8


def mean_interval(result: "Comparison", method: str) -> tuple[float, float]:
    """Student's 95% interval over the domains, or the jackknife's, within the score's range."""
    i, limits = result.methods.index(method), ScoreRange.of(result.scoring, result.scores)
    own = (
        result.scores[i, result.scored] if result.pseudo_values is None else result.pseudo_values[i]
    )
    if len(own) < 2:
        return math.nan, math.nan
    half = stdtrit(len(own) - 1, 0.975) * own.std(ddof=1) / math.sqrt(len(own))
    return max(result.mean[i] - half, limits.low), min(result.mean[i] + half, limits.high)


def new_site_sentences(result: "Comparison", method: str, show: Callable[[float], str]) -> str:
    """Plain sentences that quote no name, with each score written by `show`."""
    if result.one_site:
        ends, mean = mean_interval(result, method), result.mean[result.methods.index(method)]
        span = f" (95% interval {' to '.join(map(show, ends))})" if math.isfinite(sum(ends)) else ""
        return f"New subjects at this site are likely to score about {show(mean)}{span}."
    count = int(result.scored.sum())
    few = f"Too few domains have a score of their own ({count}) to know"
    if count < LEAST_DOMAINS:
        return f"{few} where one new site would fall."
    low, high = map(show, result.new_site_interval(method))
    which = " that holds every class" if result.pooled else ""
    words = f"One new site{which} is likely to score from {low} to {high} (90% interval)."
    if count < FEW_DOMAINS:
        return f"{words} {few} this well."
    true_low, true_high = map(show, result.new_site_interval(method, n_rows=math.inf))
    if (true_low, true_high) == (low, high):
        return words
    return f"{words} Without sampling noise, from {true_low} to {true_high}."


def _span(gap: "Difference") -> str:
    return f"{gap.low:+.3f} to {gap.high:+.3f}"


def verdict_on(result: "Comparison") -> str:
    best, lines = result.best_baseline, []
    for name in result.methods:
        if name in result.baselines:
            continue
        gap = result.difference(name)
        if gap.low > 0:
            finding = f"better than {best}"
        elif gap.high < 0:
            finding = f"worse than {best}"
        else:
            finding = f"no gain is shown over {best}"
        lines.append(f"{name}: {finding} ({gap.mean:+.3f}, 95% interval {_span(gap)}).")
    lines = lines or ["Only the baselines ran."]
    if level := result.contenders[1:]:
        lines.append(
            f"No winner: {result.best} has the highest mean, but is within the noise of "
            f"{', '.join(level)}."
        )
    lines.append(f"With {result.best}: {new_site_sentences(result, result.best, '{:.3f}'.format)}")
    return "\n".join(lines)


def _other_scores(result: "Comparison") -> list[str]:
    """The lines of a table of each method's mean under every score."""
    if not result.others:
        return []
    every = (result, *result.others)
    rows = [["", *(one.scoring + " (pooled)" * one.pooled for one in every)]]
    for i, name in enumerate(result.methods):
        rows.append([name, *(f"{one.mean[i]:.3f}" for one in every)])
    return ["", *aligned(rows)]


def _ranked(result: "Comparison") -> list[str]:
    if not (result.pooled or result.scored.any()):
        return []
    return [result.methods[i] for i in np.argsort(-result.mean, kind="stable")]


def calibrations(
    result: "Comparison", target: int = 1
) -> Iterator[tuple[str, list[SiteCalibration]]]:
    """Each method that has one, the best first. A patient's one diagnosis is no share to expect."""
    for method in _ranked(result):
        if one_outcome_each([part.y for part in result.held_out.answers[method].values()]):
            return
        if sites := result.held_out.calibration(method, target):
            yield method, sites


def best_gains(result: "Comparison") -> tuple[str, Sequence[SiteGain]] | None:
    """The best method that could be updated, and its gains."""
    gains = result.local_labels.gains
    return next(((method, gains[method]) for method in _ranked(result) if method in gains), None)


def _calibration_records(
    result: "Comparison", sites: Sequence[SiteCalibration]
) -> list[dict[str, Any]]:
    names = result.domains.tolist()
    return [vars(site) | {"domain": names[site.domain]} for site in sites]


def _gain_records(result: "Comparison", gains: Sequence[SiteGain]) -> list[dict[str, Any]]:
    names = result.domains.tolist()
    return [{"domain": names[gain.domain], "rows": gain.rows} | _sides(gain) for gain in gains]


def _sides(gain: SiteGain) -> dict[str, float]:
    sides = {"before": gain.before, "after": gain.after}
    return {f"{key}_{when}": own[key] for key in gain.before for when, own in sides.items()}


def _calibration_lines(result: "Comparison") -> list[str]:
    if not (found := next(calibrations(result), None)):
        return []
    (method, sites), classes = found, result.task == "classification"
    spell = ("{:.1%}" if classes else "{:.4g}").format
    rows = [["", "rows", *["class"] * classes, "observed", "95% interval", "expected", ""]]
    rows += [
        [
            str(result.domains[site.domain]),
            f"{site.rows:,}",
            *[str(site.label)] * classes,
            spell(site.observed),
            f"{spell(site.low)} to {spell(site.high)}",
            spell(site.expected),
            "miscalibrated" * site.miscalibrated,
        ]
        for site in worst_first(sites)[:_MOST_DOMAINS_SHOWN]
    ]
    which = f"the worst {len(rows) - 1} domains" if len(rows) <= len(sites) else "each domain"
    table = map(str.rstrip, aligned(rows))
    return ["", f"calibration of {method} in {which}", *table, calibration_finding(sites)]


def _gain_lines(result: "Comparison") -> list[str]:
    notes = " ".join(result.local_labels.notes)
    if not (found := best_gains(result)):
        return textwrap.wrap(notes and f"No gain from local labels was measured. {notes}", 100)
    (method, gains), mean = found, mean_gain(found[1])
    shown = [(str(result.domains[gain.domain]), gain) for gain in gains]
    shown = (
        [*shown, ("mean", mean)]
        if len(gains) <= _MOST_DOMAINS_SHOWN
        else [(f"mean of {len(gains)}", mean)]
    )
    spell = ("{:.3f}" if result.task == "classification" else "{:.4g}").format
    rows = [["", *(word for key in mean.before for word in (key.replace("_", " "), "updated"))]]
    rows += [[name, *map(spell, _sides(gain).values())] for name, gain in shown]
    title = f"{method} updated on {LABELS} local labels, and scored on the domain's other rows"
    return ["", title, *aligned(rows), *textwrap.wrap(notes, 100)]


def printed(result: "Comparison") -> str:
    best, notes = result.best_baseline, list(result.notes)
    shown = len(result.domains) if len(result.domains) <= _MOST_DOMAINS_SHOWN else 0
    if not np.isfinite(result.scores).any():
        shown = 0
    elif not shown:
        notes.append("Each domain's score is in to_frame() and scores.")
    overall = "pooled" if result.pooled else "mean"
    rows = [["", *map(str, result.domains[:shown]), overall, "worst", "fit s", f"minus {best}"]]
    for i, name in enumerate(result.methods):
        gap = result.difference(name)
        values = [*result.scores[i, :shown], result.mean[i], result.worst[i]]
        cells = [f"{value:.3f}" if math.isfinite(value) else "-" for value in values]
        versus = "" if name == best else f"{gap.mean:+.3f} ({_span(gap)})"
        rows.append([name, *cells, f"{np.mean(result.fit_times[i]):.2f}", versus])
    table = [line.rstrip() for line in aligned(rows)]
    title = f"{result.scoring} on {result.scored.sum()} of {len(result.domains)} held-out domains"
    if result.pooled:
        title = f"{result.scoring} of the held-out domains' predictions, pooled"
    elif result.scored.all():
        title = f"{result.scoring} on {len(result.domains)} held-out domains"
    for other in result.others:
        notes += [f"For {other.scoring}: {n}" for n in other.notes if n not in result.notes]
    lines = result.verdict().splitlines()
    verdict = [textwrap.fill(line, 100, subsequent_indent="  ") for line in lines]
    remarks = [textwrap.fill(f"Note: {note}", 100, subsequent_indent="  ") for note in notes]
    sites = [*_calibration_lines(result), *_gain_lines(result)]
    return "\n".join([title, *table, *_other_scores(result), *sites, "", *verdict, *remarks])


class Difference(NamedTuple):
    """A mean paired difference over domains, and the ends of its interval."""

    mean: float
    low: float
    high: float


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """Scores on held-out domains. Print it for a table and a verdict.

    Every summary weighs domains equally, and uses only those on which every method has a score.
    But if the result is `pooled`, `mean` and `difference` are of all held-out rows together.

    Attributes
    ----------
    methods : tuple of str
        The methods' names, baselines included.
    domains : ndarray of shape (n_domains,)
        The domains' ids, sorted.
    scores : ndarray of shape (n_methods, n_domains)
        Higher is better. NaN where a score does not exist; `notes` says why.
    fit_times : ndarray of shape (n_methods, n_folds)
        Seconds for each fit, any inner search included.
    scoring : str
        The name of the score.
    baselines : tuple of str
        Which of `methods` are the pooled baselines.
    notes : tuple of str
        What to know when reading the scores.
    pooled_scores : ndarray of shape (n_methods,) or None
        The score of each method's held-out predictions together, if the score is undefined or
        misleading on a domain that lacks a class. Such a domain has NaN in `scores`.
    pseudo_values : ndarray of shape (n_methods, n_blocks) or None
        The jackknife's for `pooled_scores`, from leaving out each domain, or each of 50 blocks.
    held_out : object
        What `predictions` reads.
    others : tuple of Comparison
        The same fits under each further score.
    importance_tables : dict of str to ResultTable
        What `importances` returns, by method.
    one_site : bool
        Whether the domains are folds of one site's subjects.
    local_labels : object
        What `update_gains` reads. Its ``notes`` say which domains were skipped.

    Notes
    -----
    In a `pooled` result, intervals are from a jackknife over domains, and `worst` covers only
    domains with every class. Accuracy and log loss are never pooled. No interval is corrected for
    the number of methods.
    """

    methods: tuple[str, ...]
    domains: Array
    scores: Array
    fit_times: Array
    scoring: str
    baselines: tuple[str, ...]
    notes: tuple[str, ...] = ()
    pooled_scores: Array | None = None
    pseudo_values: Array | None = None
    held_out: KeptAnswers = field(kw_only=True)
    others: tuple["Comparison", ...] = ()
    importance_tables: dict[str, ResultTable] = field(default_factory=dict)
    one_site: bool = False
    local_labels: LocalLabels = field(default_factory=lambda: LocalLabels({}, ()))

    @property
    def task(self) -> str:
        """Either "classification" or "regression"."""
        return "classification" if len(self.held_out.classes) else "regression"

    @property
    def scorings(self) -> tuple[str, ...]:
        """The names of all the scores, the headline first."""
        return (self.scoring, *(other.scoring for other in self.others))

    def by_score(self, scoring: str) -> "Comparison":
        """Return the comparison of the same fits under one of `scorings`."""
        check_choice("scoring", scoring, self.scorings)
        return (self, *self.others)[self.scorings.index(scoring)]

    def predictions(self, method: str) -> Any:
        """Return what a method predicted for each row while that row's domain was held out.

        Parameters
        ----------
        method : str
            One of `methods`.

        Returns
        -------
        pandas.DataFrame
            In input order, with the columns domain, label, prediction and, if the method has
            probabilities, ``probability_<class>``. The index is the row's position in `X`. Rows of
            weight 0 are absent, and so is a domain that the method refused.
        """
        check_choice("method", method, self.methods)
        return self.held_out.frame(method)

    def calibration(self, method: str) -> Any:
        """Return what was observed in each held-out domain, beside what a method expected.

        Parameters
        ----------
        method : str
            One of `methods`. A classifier needs probabilities between 0 and 1.

        Returns
        -------
        pandas.DataFrame
            By domain: its ``rows``; the ``observed`` share of the class ``label``, with a 95%
            interval from ``low`` to ``high``; the ``expected`` share, which is the mean
            probability; and whether the domain is ``miscalibrated``. The class is the second of
            two, or the domain's worst of more. For a regressor the figures are mean values.

        Notes
        -----
        A domain is miscalibrated if ``expected`` lies outside the interval, and the difference
        matters. For classes the interval is Clopper and Pearson's, Bonferroni-corrected for more
        than two. A difference matters from 5 percentage points, or from 1 if one share is 1.5 times
        the other. For a continuous target the interval is Student's t, and a difference matters
        from 0.1 standard deviations.

        The interval counts subjects if they are given, and Kish's effective number with weights. A
        small domain can be far off without a flag. Class weights show here as miscalibration.
        """
        import pandas as pd

        check_choice("method", method, self.methods)
        if not (sites := self.held_out.calibration(method)):
            raise ValueError(f"{method!r} gave no probabilities between 0 and 1.")
        return pd.DataFrame(_calibration_records(self, sites)).set_index("domain")

    def update_gains(self, method: str) -> Any:
        """Return a method's scores in held-out domains, before and after `update` on 30 rows.

        Parameters
        ----------
        method : str
            One of `methods` that `update` takes, and not a baseline.

        Returns
        -------
        pandas.DataFrame
            For up to 20 domains of at least 45 rows: how many other ``rows`` were scored, and
            ``accuracy`` and ``log_loss``, or ``rmse``, each with ``_before`` and ``_after``.

        Notes
        -----
        The 30 rows are drawn at random, and the scored rows are of other subjects. To update a
        baseline, pass its estimator to `compare` as a method.
        """
        import pandas as pd

        check_choice("method", method, self.methods)
        if method not in (gains := self.local_labels.gains):
            why = " ".join(self.local_labels.notes)
            if gains or self.one_site:
                why = "That needs several sites, and a calibrated method that is not a baseline."
            raise ValueError(f"{method!r} was not updated in any domain. {why}")
        return pd.DataFrame(_gain_records(self, gains[method])).set_index("domain")

    def importances(self, method: str) -> ResultTable:
        """Return how far the headline score falls on held-out domains when a column is shuffled.

        Parameters
        ----------
        method : str
            The method that ``compare(..., importances=...)`` named, or `best` if it was True.

        Returns
        -------
        ResultTable
            A row for each column of `X`, most important first, with its ``importance`` and the
            ``standard_error`` over domains, which is NaN for a pooled score.

        Notes
        -----
        A column is shuffled within each domain, or across domains if most hold one outcome. At most
        20 domains, 2,000 rows and 40 columns are used: text columns first, then those with the
        largest F statistic.
        """
        check_choice("method", method, self.methods)
        if method not in self.importance_tables:
            raise ValueError(
                f"No importances were measured for {method!r}. Call compare with "
                f"importances={method!r}."
            )
        return self.importance_tables[method]

    def new_site_interval(
        self, method: str, level: float = 0.9, n_rows: float | None = None
    ) -> SiteInterval:
        """Return where a method's score at one new domain is likely to fall.

        This is a random-effects prediction interval. Unlike the interval of a mean, it does not
        shrink to nothing as domains are added, because they really differ.

        Parameters
        ----------
        method : str
            One of `methods`.
        level : float in (0, 1]
            The share of new domains that it should hold.
        n_rows : float, optional
            The rows on which the new domain will be scored; by default, as many as in one of these
            domains. ``math.inf`` leaves out sampling noise, for the domain's true score.

        Returns
        -------
        SiteInterval
            A named tuple of `low` and `high`, within the score's range. It is the whole range if
            fewer than three domains have a score of their own.

        Notes
        -----
        Scores are first transformed: by the arcsine of the root if they have two limits, and by the
        cube root for a loss or R². Sampling variance is binomial for accuracy, bootstrapped for
        scikit-learn's other metrics, and not separated for your own. The variance between sites is
        Paule and Mandel's estimate, and Student's t has two degrees of freedom fewer than there are
        sites.
        """
        check_choice("method", method, self.methods)
        check_number("level", level, 0, 1, strict=True)
        if n_rows != math.inf:
            check_number("n_rows", n_rows, 1, also=[None])
        scale, scored = ScoreRange.of(self.scoring, self.scores), np.flatnonzero(self.scored)
        if len(scored) < LEAST_DOMAINS or level == 1:
            return SiteInterval(float(scale.low), float(scale.high))
        sizes, unit = self.held_out.noise(method, scored, scale)
        scores = self.scores[self.methods.index(method), scored]
        return RandomEffects.fit(scores, sizes, unit, scale).interval(level, n_rows)

    @property
    def pooled(self) -> bool:
        """Whether the held-out predictions were scored together, and not domain by domain."""
        return self.pooled_scores is not None

    @property
    def scored(self) -> Array:
        """A mask of the domains on which every method has a score."""
        return np.asarray(np.isfinite(self.scores).all(axis=0))

    @property
    def mean(self) -> Array:
        """Each method's mean over domains, or its pooled score, in the order of `methods`."""
        if self.pooled_scores is not None:
            return self.pooled_scores
        return np.asarray(self.scores[:, self.scored].mean(axis=1))

    @property
    def worst(self) -> Array:
        """Each method's lowest score on a domain; NaN if no domain has its own."""
        if not self.scored.any():
            return np.full(len(self.methods), np.nan)
        return np.asarray(self.scores[:, self.scored].min(axis=1))

    @property
    def worst_domain(self) -> Array:
        """The domain on which each method scores lowest; None if no domain has its own score."""
        if not self.scored.any():
            return np.full(len(self.methods), None)
        return np.asarray(self.domains[self.scored][self.scores[:, self.scored].argmin(axis=1)])

    @property
    def best(self) -> str:
        """The name of the method with the highest mean, which may be a baseline."""
        return self.methods[int(self.mean.argmax())]

    @property
    def contenders(self) -> tuple[str, ...]:
        """`best`, then each method that it is not shown to beat, in the order of their means."""
        best, *rest = (self.methods[i] for i in np.argsort(-self.mean, kind="stable"))
        return (best, *(name for name in rest if not self.difference(best, name).low > 0))

    @property
    def best_baseline(self) -> str:
        """The name of the baseline with the highest mean."""
        return max(self.baselines, key=lambda name: self.mean[self.methods.index(name)])

    def difference(self, method: str, other: str | None = None, level: float = 0.95) -> Difference:
        """Return one method's score minus another's, paired by domain.

        Parameters
        ----------
        method : str
            One of `methods`.
        other : str, optional
            What to subtract; by default `best_baseline`.
        level : float in (0, 1]
            The coverage of the interval, which is Student's t over the domains, or over
            `pseudo_values`. Folds share training rows, so it is approximate. With one domain it is
            unbounded. One that excludes zero is at least as wide as the rows' own noise makes it.

        Returns
        -------
        Difference
            A named tuple of `mean`, `low` and `high`.
        """
        other = self.best_baseline if other is None else other
        check_choice("method", method, self.methods)
        check_choice("other", other, self.methods)
        check_number("level", level, 0, 1, strict=True)
        samples = self.scores[:, self.scored] if self.pseudo_values is None else self.pseudo_values
        i, j = self.methods.index(method), self.methods.index(other)
        gaps = samples[i] - samples[j]
        mean = float(self.mean[i] - self.mean[j] if self.pooled else gaps.mean())
        m, half = len(gaps), math.inf
        if m > 1 and level < 1:
            half = float(stdtrit(m - 1, (1 + level) / 2) * gaps.std(ddof=1) / math.sqrt(m))
        if half < abs(mean) and not self.pooled:  # a few domains can agree closely by chance
            error = self.held_out.paired_error(method, other, np.flatnonzero(self.scored))
            half = max(half, float(ndtri((1 + level) / 2)) * error)
        return Difference(mean, mean - half, mean + half)

    def verdict(self) -> str:
        """Return a line for each method, on whether it beat pooling, and one on a new site."""
        return verdict_on(self)

    def _summaries(self) -> list[dict[str, Any]]:
        gaps = [self.difference(name) for name in self.methods]
        columns = {
            "mean": self.mean.tolist(),
            "worst": self.worst.tolist(),
            "worst_domain": self.worst_domain.tolist(),
            "difference": [gap.mean for gap in gaps],
            "low": [gap.low for gap in gaps],
            "high": [gap.high for gap in gaps],
            "fit_time": [float(np.mean(times)) for times in self.fit_times],
        }
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

    def to_frame(self) -> Any:
        """Return a pandas DataFrame with a row for each method.

        Its columns are mean, worst, worst_domain, difference, low, high and fit_time, then
        ``score_<id>`` for each domain. A `pooled` result ends with a column pooled, all True.
        Each further score adds its mean, as ``mean_<scoring>``.
        """
        import pandas as pd

        index = pd.Index(self.methods, name="method")
        scores = pd.DataFrame(self.scores, index, [f"score_{name}" for name in self.domains])
        frame = pd.DataFrame(self._summaries(), index).join(scores)
        frame = frame.assign(**{f"mean_{other.scoring}": other.mean for other in self.others})
        return frame.assign(pooled=True) if self.pooled else frame

    def to_dict(self) -> dict[str, Any]:
        """Return everything as values that `json.dumps` takes, with None for NaN and infinity."""
        calibrated, updated = next(calibrations(self), None), best_gains(self)
        sites = {
            "calibration": calibrated
            and {"method": calibrated[0], "domains": _calibration_records(self, calibrated[1])},
            "update_gains": {
                "method": updated and updated[0],
                "labels": LABELS,
                "domains": _gain_records(self, updated[1] if updated else ()),
                "mean": updated and _sides(mean_gain(updated[1])),
                "notes": list(self.local_labels.notes),
            },
        }
        return self._scores_dict() | {key: _plain(value) for key, value in sites.items()}

    def _scores_dict(self) -> dict[str, Any]:
        methods = {
            name: {key: _plain(value) for key, value in summary.items()}
            | {"scores": _plain(scores.tolist()), "fit_times": times.tolist()}
            for name, summary, scores, times in zip(
                self.methods, self._summaries(), self.scores, self.fit_times, strict=True
            )
        }
        plain = {
            "scoring": self.scoring,
            "domains": _plain(self.domains.tolist()),
            "methods": methods,
            "baselines": list(self.baselines),
            "best_baseline": self.best_baseline,
            "contenders": list(self.contenders),
            "verdict": self.verdict(),
            "notes": list(self.notes),
        } | ({"pooled": True} if self.pooled else {})
        others = {other.scoring: other._scores_dict() for other in self.others}
        return plain | ({"other_scores": others} if others else {})

    def __repr__(self) -> str:
        return printed(self)


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_plain(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, int | str) else str(value)
