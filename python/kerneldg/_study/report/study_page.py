"""The page of `kerneldg compare`, with its paragraph of methods and its provenance."""

import platform
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from hashlib import sha256
from importlib.metadata import version
from typing import Any

from ... import __version__
from ..._base.text import counted
from ..._estimators.baselines import BASELINE_ROWS, NEAREST, SEARCH_ROWS, SVM
from ..._estimators.preprocessing.table_encoder import TableEncoder
from ..by_site import LABELS
from ..compare import BOOSTING, LOGISTIC, MEAN, RIDGE
from ..comparison import Comparison
from ..new_site import LEAST_DOMAINS
from .data import Study
from .domains import columns_section, counts_section, distances_section, projection_section
from .html import aside, bullets, document, escape, score_name, text
from .predictions import classes_section, curves_section, errors_section, importance_section
from .scores import NEW_SITE_LEVEL, forest_section, scores_section, verdict_section
from .sites import calibration_section, labels_section, site_findings

# What is needed to repeat the run.


_LIBRARIES = ("numpy", "scipy", "scikit-learn", "pandas")
_MOST_FILES = 200


@dataclass(frozen=True, eq=False)
class Provenance:
    command: str
    seed: int
    checksums: Sequence[tuple[str, str | None]]  # each file's SHA-256; a pipe has none
    estimators: Mapping[str, Any]


def _files(checksums: Sequence[tuple[str, str | None]]) -> str:
    lines = [
        f"{digest or 'none, as it can be read only once:'}  {path}" for path, digest in checksums
    ]
    body = f"<pre>{escape(chr(10).join(lines[:_MOST_FILES]))}</pre>"
    if len(lines) > _MOST_FILES:
        whole = sha256("".join(sorted(f"{digest}\n" for _, digest in checksums)).encode())
        body += aside(
            f"The first {_MOST_FILES} of {len(lines):,} files. All their checksums, sorted and "
            f"each on a line, have the checksum {whole.hexdigest()}."
        )
    return body


def provenance_section(run: Provenance) -> str:
    libraries = ", ".join(f"{library} {version(library)}" for library in _LIBRARIES)
    settings = {name: estimator.get_params() for name, estimator in run.estimators.items()}
    seeds = "".join(
        f"; {text(own['random_state'])} in {text(name)}"
        for name, own in settings.items()
        if "random_state" in own
    )
    calls = "\n".join(
        f"{name}: {type(run.estimators[name]).__name__}"
        f"({', '.join(f'{key}={value!r}' for key, value in own.items())})"
        for name, own in settings.items()
    )
    entries = {
        "Version": escape(
            f"kerneldg {__version__}; Python {platform.python_version()}, {libraries}"
        ),
        "Command": f"<pre>{escape(run.command)}</pre>",
        "Seed": f"{run.seed} for the folds and the baselines{seeds}",
        "Data, SHA-256": _files(run.checksums),
        "Parameters": f"<pre>{escape(calls)}</pre>",
    }
    return f"<dl>{''.join(f'<dt>{key}</dt><dd>{body}</dd>' for key, body in entries.items())}</dl>"


# A paragraph for a paper's methods. Each sentence is read off what was run.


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
    if k >= LEAST_DOMAINS and not result.one_site:
        sentences.append(
            f"The {NEW_SITE_LEVEL:.0%} interval for one new domain is a random-effects prediction "
            "interval."
        )
    if result.local_labels.gains:
        sentences.append(
            f"Separately, copies of the models were updated on {LABELS} random rows of a held-out "
            "domain, and scored on its other rows."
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


# The page, assembled from its sections.


def render(
    result: Comparison,
    X: Any,
    y: Any,
    groups: Any,
    *,
    title: str,
    label: str,
    domain: str,
    notes: Sequence[str] = (),
    weights: Any = None,
    table: tuple[TableEncoder, Any] | None = None,
    positive: object = None,
    run: Provenance | None = None,
) -> str:
    """Return the report as a self-contained HTML page, to be saved as UTF-8.

    Parameters
    ----------
    result : Comparison
        What `compare` returned for these rows.
    X : array-like or sparse matrix of shape (n, d)
        The rows, already imputed, scaled and encoded. Only the two figures use them.
    y, groups : array-like of shape (n,)
        Their outcomes and domain ids.
    title : str
        The page's heading.
    label, domain : str
        The names of the columns that `y` and `groups` came from.
    notes : sequence of str
        What preprocessing did.
    weights : array-like of shape (n,), optional
        The positive weights that `compare` was given.
    table : tuple of TableEncoder and DataFrame, optional
        The user's own columns, and the encoder that was fitted to them.
    positive : object, optional
        Which of two classes the curves are about; by default the second.
    run : Provenance, optional
        How `compare` was called.
    """
    study = Study.of(X, y, groups, label, domain, weights, continuous=result.task == "regression")
    if study.continuous:
        outcome = [("errors", "Predictions and errors", errors_section(result, study))]
        by_class, source = [], "The outcome is"
    else:
        outcome = [
            ("curves", "Calibration and ranking", curves_section(result, study, positive)),
            ("classes", "Each class", classes_section(result, study)),
        ]
        by_class = [
            ("counts", "Rows in each domain and class", counts_section(study)),
            ("projection", "The projection", projection_section(study)),
        ]
        source = f"The {len(study.classes):,} classes come from"
    sections = [
        (
            "verdict",
            "Verdict",
            verdict_section(result, study, site_findings(result, study, positive)),
        ),
        ("forest", "Domain by domain", forest_section(result)),
        ("scores", "Scores", scores_section(result, study)),
        ("calibration", "Calibration in each domain", calibration_section(result, study, positive)),
        ("labels", f"What {LABELS} local labels would gain", labels_section(result, study)),
        *outcome,
        ("importance", "The columns that matter", importance_section(result)),
        ("columns", "The columns that shift", columns_section(*table, study) if table else ""),
        ("distances", "How far apart the domains are", distances_section(study)),
        *by_class,
        ("preparation", "How the data was prepared", bullets(notes)),
        ("methods", "Methods, to quote", methods_section(result, study, run) if run else ""),
        ("provenance", "To repeat this run", provenance_section(run) if run else ""),
    ]
    n, d = study.X.shape
    about = (
        f"{n:,} rows of {d:,} encoded feature{'s' * (d != 1)}. {source} <b>{text(label)}</b>, and "
        f"the {len(study.domains):,} domains come from <b>{text(domain)}</b>."
    )
    return document(title, about, sections)
