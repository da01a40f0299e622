"""The scores of a comparison: which they are, and their values on a held-out domain."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from .._base import Array
from .._base.messages import Message
from .._base.rows import members_of
from .._engine.weights import (
    weights_of,
)
from .._estimators.domain_scorer import per_domain
from .._holdout.scoring import (
    RMSE,
    HeldOutScorer,
    Outcome,
    Predictions,
    ScoreTable,
    ask,
    check_scorer,
    class_scorer,
    joined,
    methods_read,
    metric_module,
    metric_of,
    score_or_reason,
    takes_weights,
    value_scorer,
)
from .design import Design

# Each block costs every method a score of nearly all rows. At 50, Student's multiplier is within
# 3% of its limit.
_JACKKNIFE_BLOCKS = 50
_OWN_SPREAD = (
    "This score is measured against each domain's own spread, so a domain with little spread can "
    "outweigh all the others. RMSE has no such fault."
)


# Where always giving one answer scores more than this, accuracy says little about a method.
_LOPSIDED = 0.8


def default_score(design: Design, estimators: Mapping[str, Any]) -> tuple[str, list[str]]:
    """The headline if none is asked for, and a note if it is not the usual one."""
    if not len(design.classes):
        return RMSE, []
    masses = np.zeros((len(design.names), len(design.classes)))
    labels = np.unique(design.y, return_inverse=True)[1]
    np.add.at(masses, (design.domains, labels), 1 if design.weights is None else design.weights)
    constant = (masses / masses.sum(axis=1, keepdims=True)).mean(axis=0).max()
    if round(constant, 9) <= _LOPSIDED:
        return "accuracy", []
    name = "roc_auc" if len(design.classes) == 2 else "roc_auc_ovr"
    needed = methods_read(class_scorer(name, design.classes))
    known = [one for one in estimators.values() if hasattr(one, "predict")]  # a stack is not yet
    if not all(any(hasattr(one, method) for method in needed) for one in known):
        name = "balanced_accuracy"
    return name, [
        f"Always answering the commonest class has an accuracy of {constant:.0%}, so the score "
        f"is {name}."
    ]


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
class NamedScore:
    """One of the comparison's scores."""

    name: str
    held_out: HeldOutScorer

    @classmethod
    def of(cls, name: str, scoring: Any, design: Design) -> Self:
        y, classes, weights = design.y, design.classes, design.weights
        scorer = class_scorer(scoring, classes) if len(classes) else value_scorer(scoring, y)
        if not len(classes) and _needs_classes(scorer):
            raise ValueError(
                f"The score {name} needs classes, and a regression has none. Try {RMSE} or "
                "neg_mean_absolute_error."
            )
        if weights is not None and not takes_weights(scorer):
            raise ValueError(f"The score {name} must take sample_weight, to weigh held-out rows.")
        held_out = HeldOutScorer(scorer, design.X, y, classes, weights)
        held_out = held_out.for_tests(members_of(design.tested_domains)[: len(design.names)])
        if scoring in ("r2", "explained_variance") and held_out.note is None:
            held_out = replace(held_out, note=_OWN_SPREAD)
        # Only pooling needs the rows, which would otherwise travel to the workers with each task.
        return cls(name, held_out if held_out.pools else replace(held_out, X=None))

    def check_responses(self, method: str, estimator: Any) -> None:
        needed = methods_read(self.held_out.scorer)
        if not any(hasattr(estimator, response) for response in needed):
            raise ValueError(
                f"The score {self.name} needs {' or '.join(needed)}, which {method!r} lacks. "
                "Leave that method out, or choose another score."
            )

    def summarize(
        self, outcomes: Mapping[str, Sequence[Outcome | str]], names: Array
    ) -> tuple[ScoreTable, list[str]]:
        """The table and its notes, from each method's `Answer.outcomes` on the domains `names`."""
        scorer, problems = self.held_out, dict[int, str]()
        for method, row in outcomes.items():
            for j, outcome in enumerate(row):
                if isinstance(outcome, str):
                    problems.setdefault(j, f"{method} has no score: {outcome}")
        if len(problems) == len(names):
            raise ValueError(
                f"No domain has a score from every method. On the first, {problems[0]}"
            )
        notes = [scorer.note] if scorer.note else []
        for j, problem in sorted(problems.items()):
            notes.append(f"Domain {names[j]} is left out of every summary, as {problem}")
        every = np.array(list(outcomes.values()), object)
        usable = np.delete(every, list(problems), axis=1)
        table = scorer.table(usable, _JACKKNIFE_BLOCKS)
        own = np.array([[o if isinstance(o, float) else math.nan for o in row] for row in every])
        own[:, np.delete(np.arange(len(names)), list(problems))] = table.own
        if table.pooled is None or table.pseudo_values is None:
            return ScoreTable(own), notes

        for method, score, parts in zip(outcomes, table.pooled, usable, strict=True):
            if math.isnan(score):
                why = score_or_reason(scorer.score, joined(parts, scorer.classes))[1]
                why = why or "They hold one class."
                raise ValueError(
                    " ".join([f"The pooled predictions of {method} have no score. {why}", *notes])
                )
        if table.pseudo_values.shape[1] < min(usable.shape[1], _JACKKNIFE_BLOCKS):
            notes.append("Without some domain the score is undefined, so there are no intervals.")
            return ScoreTable(own, table.pooled, table.pseudo_values[:, :0]), notes
        return ScoreTable(own, table.pooled, table.pseudo_values), notes


class Answer(NamedTuple):
    """One method on one domain: its predictions, and each score's outcome or why it has none."""

    kept: Predictions
    outcomes: list[Outcome | str]


def _outcome(scorer: HeldOutScorer, model: Any, batch: Any, kept: Predictions) -> Outcome | str:
    try:
        outcome = scorer.outcome(model, batch, kept.rows, kept)
    except ValueError as error:  # one domain too small or of one class must not end the run
        return Message(error)
    undefined = isinstance(outcome, float) and not math.isfinite(outcome)
    return "The score is undefined there." if undefined else outcome


def answer(scorings: Sequence[NamedScore], model: Any, batch: Any, rows: Array) -> Answer:
    """Ask the model once about one domain, for all the scores and for the user to keep."""
    first, reads = scorings[0].held_out, [scoring.held_out.reads(model) for scoring in scorings]
    classes = first.classes
    if len(classes):
        classes = np.asarray(getattr(model, "classes_", classes))
    answers: dict[str, Array] = {}
    refusals: dict[str, str] = {}
    for method in sorted(set().union(*reads)):
        try:
            answers |= ask(model, [method], batch)
        except ValueError as error:  # such as a batch too small to scale
            refusals[method] = Message(error)
    shapes = {"predict": (len(rows),), "predict_proba": (len(rows), len(classes))}
    for method in sorted(shapes.keys() - answers.keys() - refusals.keys()):
        # No score needs this answer, so a model that cannot give it must not end the run.
        with suppress(ValueError, NotImplementedError, AttributeError):
            given = ask(model, [method], batch)
            answers |= {key: value for key, value in given.items() if value.shape == shapes[key]}
    weights = weights_of(first.weights, rows)
    kept = Predictions(rows, first.y[rows], classes, answers, weights)
    outcomes: list[Outcome | str] = []
    for scoring, own in zip(scorings, reads, strict=True):
        why = [refusals[method] for method in own if method in refusals]
        outcomes.append(why[0] if why else _outcome(scoring.held_out, model, batch, kept))
    return Answer(kept, outcomes)
