"""How `compare` scores held-out domains: one by one, or with their predictions pooled."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from .._base import Array
from .._base.rows import members_of
from .._engine.weights import weights_of
from .._estimators.domain_scorer import per_domain
from .._holdout.scoring import (
    RMSE,
    Judge,
    Predictions,
    Ruling,
    ask,
    check_scorer,
    class_scorer,
    joined,
    methods_read,
    metric_module,
    metric_of,
    reads_only_predictions,
    score_or_reason,
    takes_weights,
    value_scorer,
)

# Each block costs every method a score of nearly all rows. At 50, Student's multiplier is within
# 3% of its limit.
_JACKKNIFE_BLOCKS = 50
# The default for a continuous outcome. R² would divide by each domain's own spread, which may be
# next to nothing.
_OWN_SPREAD = (
    "This score is measured against each domain's own spread, so a domain with little spread can "
    "outweigh all the others. RMSE has no such fault."
)


class Outcome(NamedTuple):
    """One method on one domain: a score, predictions to be pooled, or why there is neither."""

    score: float = math.nan
    problem: str | None = None
    kept: Predictions | None = None


class Answer(NamedTuple):
    """One method on one domain: its predictions, and the outcome of each score."""

    kept: Predictions
    outcomes: list[Outcome]


class Summary(NamedTuple):
    """The fields of `Comparison` that have these names."""

    scores: Array
    notes: list[str]
    pooled_scores: Array | None = None
    pseudo_values: Array | None = None


def _name_of(scoring: Any) -> str:
    if isinstance(scoring, str):
        return scoring
    name = getattr(metric_of(scoring), "__name__", "score")
    return f"neg_{name}" if getattr(scoring, "_sign", 1) < 0 else name


def _needs_classes(scorer: Any) -> bool:
    module = metric_module(scorer)
    return module.startswith("sklearn.metrics") and not module.endswith("regression")


def named_scores(scoring: Any, default: str) -> dict[str, Any]:
    """`compare`'s parameter, which is one score, a list or a dict, as scorings by name."""
    if isinstance(scoring, Mapping):
        if not all(isinstance(name, str) for name in scoring):
            raise ValueError("A dict for scoring must map names to scorers.")
        given = list(scoring.values())
    else:
        given = list(scoring) if isinstance(scoring, list | tuple) else [scoring]
    if not given:
        raise ValueError("scoring is empty. Give at least one score.")
    given = [default if per_domain(one) is None else per_domain(one) for one in given]
    for one in given:
        check_scorer(one)
    names = list(scoring if isinstance(scoring, Mapping) else map(_name_of, given))
    if twice := [name for name in names if names.count(name) > 1]:
        raise ValueError(
            f"Two scores are called {twice[0]!r}. If they differ, name them in a dict."
        )
    return dict(zip(names, given, strict=True))


@dataclass(frozen=True, eq=False)
class DomainScoring:
    """A score, and whether these domains can have it one by one."""

    name: str
    judge: Judge
    ruling: Ruling

    @classmethod
    def of(
        cls,
        name: str,
        scoring: Any,
        X: Any,
        y: Array,
        classes: Array,
        domains: Array,
        weights: Array | None,
    ) -> Self:
        scorer = class_scorer(scoring, classes) if len(classes) else value_scorer(scoring, y)
        if not len(classes) and _needs_classes(scorer):
            raise ValueError(
                f"The score {name} needs classes, and a regression has none. Try {RMSE} or "
                "neg_mean_absolute_error."
            )
        if weights is not None and not takes_weights(scorer):
            raise ValueError(f"The score {name} must take sample_weight, to weigh held-out rows.")
        judge = Judge(scorer, X, y, classes, weights)
        ruling = judge.ruling(members_of(domains))
        if scoring in ("r2", "explained_variance") and ruling.note is None:
            ruling = Ruling(note=_OWN_SPREAD)
        # Only pooling needs the rows, which would otherwise travel to the workers with each task.
        return cls(name, judge if ruling.pool else replace(judge, X=None), ruling)

    def check_responses(self, method: str, estimator: Any) -> None:
        needed = methods_read(self.judge.scorer)
        if not any(hasattr(estimator, response) for response in needed):
            raise ValueError(
                f"The score {self.name} needs {' or '.join(needed)}, which {method!r} lacks. "
                "Leave that method out, or choose another score."
            )

    def reads(self, model: Any) -> list[str]:
        """The model's methods whose answers this score takes from the kept predictions."""
        own = [method for method in methods_read(self.judge.scorer) if hasattr(model, method)]
        if reads_only_predictions(self.judge.scorer):
            return own[:1]
        return own if self.ruling.pool else []

    def outcome(self, model: Any, batch: Any, kept: Predictions) -> Outcome:
        if self.ruling.pool:
            return Outcome(kept=kept)
        if reads_only_predictions(self.judge.scorer):
            return Outcome(*score_or_reason(self.judge.score, kept))
        return Outcome(*score_or_reason(self.judge.score_model, model, batch, kept.rows))

    def summarize(self, outcomes: Mapping[str, Mapping[int, Outcome]], names: Array) -> Summary:
        """From each method's outcomes, by the domain's position in `names`."""
        table = [[own[j] for j in range(len(names))] for own in outcomes.values()]
        problems: dict[int, str] = {}
        for method, row in zip(outcomes, table, strict=True):
            for j, outcome in enumerate(row):
                if outcome.problem is not None:
                    problems.setdefault(j, f"{method} has no score: {outcome.problem}")
        if len(problems) == len(names):
            raise ValueError(
                f"No domain has a score from every method. On the first, {problems[0]}"
            )
        notes = [self.ruling.note] if self.ruling.note else []
        for j, problem in sorted(problems.items()):
            notes.append(f"Domain {names[j]} is left out of every summary, as {problem}")
        scores = np.array([[outcome.score for outcome in row] for row in table])
        if not self.ruling.pool:
            return Summary(scores, notes)

        usable = [j for j in range(len(names)) if j not in problems]
        kept = [[part for j in usable if (part := row[j].kept) is not None] for row in table]
        lacking = self.judge.lacking([part.rows for part in kept[0]])
        scores[:, usable] = [self.judge.apart(parts, lacking) for parts in kept]
        pooled, pseudo_values = self.judge.pool(kept, _JACKKNIFE_BLOCKS)
        for method, score, parts in zip(outcomes, pooled, kept, strict=True):
            if math.isnan(score):
                why = score_or_reason(self.judge.score, joined(parts, self.judge.classes))[1]
                why = why or "They hold one class."
                raise ValueError(
                    " ".join([f"The pooled predictions of {method} have no score. {why}", *notes])
                )
        if pseudo_values.shape[1] < min(len(usable), _JACKKNIFE_BLOCKS):
            notes.append("Without some domain the score is undefined, so there are no intervals.")
            pseudo_values = pseudo_values[:, :0]
        return Summary(scores, notes, pooled, pseudo_values)


def answer(scorings: Sequence[DomainScoring], model: Any, batch: Any, rows: Array) -> Answer:
    """Ask the model once about one domain, for all the scores and for the user to keep."""
    judge, reads = scorings[0].judge, [scoring.reads(model) for scoring in scorings]
    classes = judge.classes
    if len(classes):
        classes = np.asarray(getattr(model, "classes_", classes))
    answers: dict[str, Array] = {}
    refusals: dict[str, str] = {}
    for method in sorted(set().union(*reads)):
        try:
            answers |= ask(model, [method], batch)
        except ValueError as error:  # such as a batch too small to scale
            refusals[method] = str(error)
    shapes = {"predict": (len(rows),), "predict_proba": (len(rows), len(classes))}
    for method in sorted(shapes.keys() - answers.keys() - refusals.keys()):
        # No score needs this answer, so a model that cannot give it must not end the run.
        with suppress(ValueError, NotImplementedError, AttributeError):
            given = ask(model, [method], batch)
            answers |= {key: value for key, value in given.items() if value.shape == shapes[key]}
    weights = weights_of(judge.weights, rows)
    kept = Predictions(rows, judge.y[rows], classes, answers, weights)
    outcomes = []
    for scoring, own in zip(scorings, reads, strict=True):
        why = [refusals[method] for method in own if method in refusals]
        outcomes.append(Outcome(problem=why[0]) if why else scoring.outcome(model, batch, kept))
    return Answer(kept, outcomes)
