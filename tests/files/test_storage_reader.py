"""A reader that follows docs/file-format.md, without kerneldg, answers as the stored models did."""

import io
import json
import zipfile
from types import SimpleNamespace

import numpy as np
import pytest

from stored_models import FILES, STORED, stored_outputs


def read_stages(path):
    def decode(node):
        if node.keys() == {"array"}:
            return np.load(io.BytesIO(archive.read(f"{node['array']}.npy")))
        if node.get("kind") == "sparse_rows":
            counts = np.diff(node["starts"])
            rows = np.zeros((len(counts), node["n_columns"]))
            rows[np.repeat(np.arange(len(counts)), counts), node["columns"]] = node["values"]
            return rows
        return float(node["float"]) if node.keys() == {"float"} else SimpleNamespace(**node)

    with zipfile.ZipFile(path) as archive:
        return json.loads(archive.read("model.json"), object_hook=decode).stages


def k(kernel, X, Y):
    if kernel.origin is not None:
        X, Y = X - kernel.origin, Y - kernel.origin
    h, differences = kernel.bandwidth, X[:, None] - Y
    return {
        "rbf": np.exp(-(differences**2).sum(axis=2) / (2 * h**2)),
        "laplacian": np.exp(-abs(differences).sum(axis=2) / h),
        "linear": X @ Y.T,
        "polynomial": (X @ Y.T / (2 * h**2) + kernel.coef0) ** kernel.degree,
    }[kernel.name]


def level(value, knots):
    levels = np.linspace(0, 1, len(knots))
    if knots[0] == knots[-1]:
        return 0
    return levels[knots == value].mean() if value in knots else np.interp(value, knots, levels)


def softmax(scores):
    odds = np.exp(scores - scores.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)


def margins(machines, X, factors=1):
    K = 0
    for summand in machines.summands:
        at = slice(None) if summand.columns is None else summand.columns
        K = K + summand.weight * k(summand.kernel, X[:, at], machines.rows[:, at])
    own = machines.labels[:, None] == np.arange(len(machines.offset))
    pull = np.einsum("xr,ri,rj->xij", K * factors, own, machines.alpha)
    return pull - pull.transpose(0, 2, 1) + machines.offset


def similarity(r, X):
    assert r.name == "rbf"
    p = (k(r.embedding, X, r.rows) @ r.means).mean(axis=0)
    u = k(r.embedding, X, X).mean() + r.inner.diagonal() - 2 * p
    return r.pooling + (1 - r.pooling) * np.exp(-np.where(u > 1e-12, u, 0) / (2 * r.bandwidth**2))


def through(records, X):
    for record in records:
        X = compute(record, X)
    return X


def compute(r, X):
    """A step's rows, or a head's scores or values."""
    match r.kind:
        case "impute":
            return np.where(np.isnan(X), r.fill, X)
        case "scale":
            return (X - r.center) / r.scale
        case "damp":
            beyond = np.maximum(abs(X) - r.limit, 0)
            return np.where(beyond, np.sign(X) * (r.limit + np.log(1 + beyond)), X)
        case "quantiles":
            return np.array([list(map(level, row, r.knots)) for row in X])
        case "table":
            pairs = zip(r.categorical, r.categories, strict=True)
            flags = [X[:, [j]] == np.arange(len(names)) for j, names in pairs]
            return np.hstack([through(r.steps, X[:, r.numeric]), *flags])
        case "center_batch":
            return X - X.mean(axis=0)
        case "scale_batch":
            spread = X.std(axis=0) * r.with_scale
            return (X - X.mean(axis=0)) / np.where(spread, spread, r.typical_scale)
        case "expansion":
            return k(r.kernel, X, r.rows) @ r.weights - r.offset
        case "layer":
            return np.maximum(0, X @ r.weights + r.bias)
        case "linear":
            return X @ r.weights + r.bias
        case "nearest":
            nearest = ((X[:, None] - r.features) ** 2).sum(axis=2).argmin(axis=1)
            return np.eye(r.n_classes)[r.labels[nearest]]
        case "least_squares":
            return X @ r.weights + r.mean
        case "exemplars":
            outputs = 1 / (1 + np.exp(-(X @ r.weights.T + r.bias)))
            best = [np.sort(outputs[:, r.labels == i])[:, -r.count :] for i in np.unique(r.labels)]
            return np.column_stack([own.mean(axis=1) for own in best])
        case "odds":
            return -np.log(np.exp(-r.log_odds_per_margin * margins(r.machines, X)).sum(axis=2))
        case "votes":
            margin = margins(r.machines, X, similarity(r.distributions, X)[r.domains])
            t = margin.sum(axis=2)
            return (margin > 0).sum(axis=2) + t / (3 * (abs(t) + 1))
        case "temperature":
            offsets = getattr(r, "offsets", None)
            return r.factor * compute(r.head, X) + (0 if offsets is None else offsets)
        case "sum":
            pairs = zip(r.weights, r.members, strict=True)
            return sum((w * compute(member, X) for w, member in pairs), np.full(len(X), r.constant))
        case "chain":
            return through([*r.steps, r.head], X)
        case "blend":
            assert len(X) >= r.smallest_batch
            pairs = zip(r.weights, r.members, strict=True)
            return np.log(sum(w * softmax(compute(member, X)) for w, member in pairs) + 1e-300)
    raise ValueError(r.kind)


def cutoff(held_out):
    """For a coverage of 0.9."""
    ranks, n_rows = held_out.weights.cumsum(), getattr(held_out, "n_rows", None)
    if n_rows is None or not len(ranks):
        return max(held_out.values[ranks <= 0.1 * (len(ranks) + 1)], default=-np.inf)
    return np.interp((n_rows + 1) // 10, ranks, held_out.values, left=-np.inf)


def missing_from(r, X):
    pairs = zip(r.categorical, r.categories, strict=True)
    unknown = [~np.isin(X[:, [j] * len(names)], range(len(names))) for j, names in pairs]
    return np.hstack([np.isnan(X[:, r.numeric]), *unknown])


def sureness(doubt, novelty, missing):
    sure = np.interp(novelty, [doubt.far_from, doubt.far_to], [1, 0])
    if doubt.reliance is not None:
        sure *= np.interp(missing @ doubt.reliance, [doubt.lacking_from, doubt.lacking_to], [1, 0])
    return np.maximum(sure, doubt.least)[:, None]


def judged(seen, X, missing, scores):
    near, doubt = seen.neighbors, getattr(seen, "doubt", None)
    distances = np.linalg.norm((X / near.scale)[:, None] - near.rows, axis=2)
    novelty = np.sort(distances)[:, : near.count].mean(axis=1) / near.unit
    s = sureness(doubt, novelty, missing) if doubt else 1
    if scores.ndim == 1:
        bounds = scores[:, None] + cutoff(seen.held_out) * np.array([1, -1]) / s
        return {"novelty": novelty, "predict_interval": bounds}
    c = scores.shape[1]
    cutoffs = np.array([cutoff(own) for own in getattr(seen, "by_class", None) or [seen.held_out]])
    reached = s * softmax(seen.held_out.factor * scores) + (1 - s) / c >= s * cutoffs
    return {
        "novelty": novelty,
        "predict_set": reached | (np.arange(c) == scores.argmax(axis=1)[:, None]),
        "predict_proba": s * softmax(scores) + (1 - s) / c,
    }


def answers(stages, X):
    """By the name of the estimator's method."""
    rows = through([step for stage in stages[:-1] for step in stage.steps], X)
    before = stages[0].steps if len(stages) == 2 else []
    missing = missing_from(before[0], X) if [r.kind for r in before] == ["table"] else None
    X, last = through([step for stage in stages for step in stage.steps], X), stages[-1]
    if last.head is None:
        return {"transform": X}
    scores = compute(last.head, X)
    if correction := getattr(last, "correction", None):
        scores = correction.slope * scores + through(correction.steps, rows).reshape(scores.shape)
    trust = judged(last.seen, rows, missing, scores) if getattr(last, "seen", None) else {}
    if last.classes is None:
        return {"transform": X, "predict": scores, **trust}
    blend = last.head.head if last.head.kind == "temperature" else last.head
    return {
        "transform": through(
            blend.members[blend.leading].steps if blend.kind == "blend" else [], X
        ),
        "decision_function": scores,
        "predict_proba": scores if last.head.kind == "nearest" else softmax(scores),
        "predict": np.array(last.classes.names)[scores.argmax(axis=1)],
        **trust,
    }


# This reader has no `adapted` head.
READ = [file for file in FILES if file[0] > 1 and file != (3, "auto-batch")]


@pytest.mark.parametrize(("version", "kind"), READ)
def test_the_page_is_enough_to_predict(version, kind):
    X, expected = stored_outputs(version, kind)
    expected.pop("records", None)
    stages = read_stages(STORED / f"v{version}" / f"{kind}.kdg")
    if "table" in kind:
        (categories,) = stages[0].steps[0].categories
        X[X[:, 1] > 1, 1] = np.nan
        X[:, 2] = [categories.index("high" if value > 0 else "low") for value in X[:, 2]]
    found = answers(stages, X)
    assert expected
    for name, values in expected.items():
        if values.dtype.kind in "Ub":
            np.testing.assert_array_equal(found[name], values)
        else:
            np.testing.assert_allclose(found[name], values, atol=1e-9, err_msg=name)
