"""A paragraph for a paper's methods. Each sentence is read off what was run."""

from collections.abc import Sequence

from .. import __version__
from .._base.text import counted
from .._compare.compare import BOOSTING, LOGISTIC, MEAN, RIDGE
from .._compare.comparison import Comparison
from .._compare.new_site import LEAST_DOMAINS
from .._estimators.baselines import BASELINE_ROWS, NEAREST, SEARCH_ROWS, SVM
from .forest import NEW_SITE_LEVEL
from .markup import aside, escape, score_name
from .provenance import Provenance
from .study import Study

_BASELINES = {
    NEAREST: "a nearest-neighbour classifier",
    SVM: "an RBF support vector machine",
    LOGISTIC: "logistic regression",
    BOOSTING: "gradient boosting",
    RIDGE: "ridge regression",
    MEAN: "the training mean",
}


def _and(items: Sequence[str]) -> str:
    return f"{', '.join(items[:-1])} and {items[-1]}" if len(items) > 1 else items[0]


def _design(result: Comparison, study: Study, run: Provenance) -> list[str]:
    k, folds, n = len(study.domains), result.fit_times.shape[1], len(study.outcome)
    outcome = "continuous" if study.continuous else f"{len(study.classes):,} classes"
    design = "Each domain in turn was held out, and predicted by models trained on the rest."
    if folds < k:
        design = (
            f"Whole domains were dealt at random into {folds} folds, and each fold was predicted "
            "by models trained on the rest."
        )
    own = [type(estimator).__name__ for estimator in run.estimators.values()]
    baselines = _and([_BASELINES[name] for name in result.baselines])
    sentences = [
        f"We predicted {study.label_column} ({outcome}) in {counted(n, 'row')} from {k:,} domains, "
        f"defined by {study.domain_column}, with kerneldg {__version__} (seed {run.seed}).",
        design,
        f"We compared {_and(own)} with baselines that pool the training domains: {baselines}.",
        "Preprocessing and any tuning used each fold's training rows alone.",
    ]
    if n - study.sizes.min() > SEARCH_ROWS:
        sentences.append("On large folds, the baselines were tuned on a sample of those rows.")
    if any(f"a random {BASELINE_ROWS:,} of" in note for note in result.notes):
        sentences.append(
            "The nearest neighbour and the support vector machine were trained on at most "
            f"{BASELINE_ROWS:,} random rows."
        )
    if study.weighted:
        sentences.append("Rows were weighted, in scoring and wherever training takes weights.")
    if any(getattr(each, "class_weight", None) for each in run.estimators.values()):
        sentences.append("Classes were reweighted wherever training takes class weights.")
    return sentences


def _analysis(result: Comparison) -> list[str]:
    scoring, k = score_name(result.scoring), result.scored.sum()
    if result.pseudo_values is not None:
        sentences = [f"The score was {scoring}, of all held-out predictions together."]
        if result.pseudo_values.shape[1] > 1:
            sentences.append("Its 95% intervals come from a jackknife over domains.")
    else:
        which = "domains" if result.scored.all() else f"the {k:,} domains that had one"
        sentences = [f"The score was {scoring}, averaged with equal weight over {which}."]
        if k > 1:
            sentences.append(
                "The 95% intervals of means and of paired differences are Student's t over "
                "domains, and are approximate because folds share training rows."
            )
    if k >= LEAST_DOMAINS:
        sentences.append(
            f"The {NEW_SITE_LEVEL:.0%} interval for one new domain is a random-effects prediction "
            "interval."
        )
    if result.importance_tables:
        sentences.append("Importance is the fall in the held-out score when a column is permuted.")
    return [
        *sentences,
        f"The best of the {len(result.methods)} methods was picked by these same scores, so its "
        "score is somewhat optimistic.",
    ]


def methods_section(result: Comparison, study: Study, run: Provenance) -> str:
    paragraph = escape(" ".join([*_design(result, study, run), *_analysis(result)]))
    return f"<blockquote><p>{paragraph}</p></blockquote>" + aside(
        "Add how the rows were collected, and any choice that was made after seeing a result."
    )
