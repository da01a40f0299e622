"""`verify`, against the authors' outputs, and the reference with faults planted in it."""

from pathlib import Path

import numpy as np
import pytest
from scipy.linalg import eigh
from scipy.spatial.distance import cdist

import kerneldg as kdg
from helpers import sites
from kerneldg import reference

X, y, site = sites(45, 3, classes=4)
NEW = sites(30, 3, seed=1)[0]
WEIGHTS = {"alpha": 10.0, "beta": 0.3, "gamma": 2.0}
MODEL = kdg.MDA(formulation="paper", head="1nn", target_centering="batch", **WEIGHTS)


def stages_of(X, y, site, **changes):
    K, K_new = reference.gram(X), reference.gram(NEW, X)
    solution = reference.mda(K, y, site, **WEIGHTS | changes)
    features = solution.transform(K_new, "batch")
    return {
        "K": K,
        **reference.scatter_matrices(K, y, site)._asdict(),
        "K_centered": reference.center_gram(K),
        "eigenvalues": solution.eigenvalues,
        "eigenvectors": solution.eigenvectors,
        "features": features,
        "predictions": y[reference.nearest_neighbor(features, solution.transform(K))],
    }


RIGHT = stages_of(X, y, site)
K, G, F, P, Q, CENTERED, VALUES, B, Z, LABELS = RIGHT.values()
K_NEW, H = reference.gram(NEW, X), reference.median_bandwidth(X)
SQUARED, ONE = cdist(X, X, "sqeuclidean"), np.zeros(45)


def check(theirs, model=MODEL, **options):
    return kdg.verify(model, X, y, site, theirs, X_new=NEW, **options)


def turned(columns, angle):
    cos, sin = np.cos(angle), np.sin(angle)
    return np.column_stack([columns[:, :2] @ [[cos, -sin], [sin, cos]], columns[:, 2:]])


@pytest.mark.parametrize("name", ["balanced", "unbalanced"])
def test_the_authors_outputs_pass_under_their_own_setting_alone(name):
    with np.load(Path(__file__).parents[1] / "golden" / f"{name}.npz") as file:
        golden = dict(file)
    data = golden["X"], golden["y"], golden["domain"]
    for i, (alpha, beta, gamma) in enumerate(golden["alpha_beta_gamma"]):
        model = kdg.MDA(alpha=alpha, beta=beta, gamma=gamma, formulation="paper")
        for j in range(3):
            theirs = {stage: golden[stage] for stage in ("K", *"GFPQ", "K_centered")}
            theirs |= {stage: golden[stage][j] for stage in ("eigenvalues", "eigenvectors")}
            result = kdg.verify(model, *data, theirs)
            assert result.differences == (() if i == j else ("eigenvalues", "eigenvectors"))


def test_the_reference_passes_whole_and_a_stage_at_a_time():
    result = check(dict(reversed(RIGHT.items())))
    assert result
    assert result.first_difference is None
    assert list(result.errors) == list(RIGHT)
    assert not hasattr(MODEL, "model_")
    for stage, value in RIGHT.items():
        result = check({stage: value.tolist()})
        assert result.ok
        assert str(result).count("not given") == 9


FAULTS = [
    ("K", np.exp(-SQUARED / H**2), "fits exp(-d^2 / h^2)"),
    ("K", np.exp(-SQUARED * H), "fits exp(-h d^2)"),
    ("K", np.exp(-SQUARED / np.median(SQUARED)), "diagonal's zeros"),
    ("K", reference.gram(X, bandwidth=1.25), "h = 1.25,"),
    ("K", np.exp(-np.sqrt(SQUARED) / H), "not squared"),
    ("K", CENTERED, "It is centred"),
    ("K", K + 1e-4 * np.eye(45), "0.0001 is added"),
    ("K", K[::-1, ::-1], "another order"),
    ("G", 3 * G, "times 3."),
    ("G", 0 * G, "all zeros"),
    ("G", reference.average_domain_discrepancy(K, ONE, site), "whole domains"),
    ("F", P, "our P"),
    ("F", reference.average_class_discrepancy(CENTERED, y, site), "the centred K"),
    ("P", reference.between_class_scatter(K, y, ONE), "pool the rows"),
    ("Q", 45 * Q, "a sum in place of a mean"),
    ("Q", reference.within_class_scatter(K, 10 * y + site, ONE), "own domain"),
    ("K_centered", K, "centring is missing"),
    ("K_centered", K - K.mean(axis=0), "rows is missing"),
    ("K_centered", CENTERED - K.mean(), "overall mean back"),
    ("K_centered", CENTERED.round(4), "rounded"),
    ("eigenvalues", VALUES[::-1], "descending"),
    ("eigenvalues", 2 * VALUES, "times 2."),
    ("eigenvalues", 1 / VALUES, "reciprocals"),
    ("eigenvalues", np.append(VALUES, 1e-3), "should be zero"),
    ("eigenvalues", stages_of(X, y, site, alpha=2, gamma=10)["eigenvalues"], "swapped"),
    ("eigenvalues", stages_of(X, y, site, beta=0.7)["eigenvalues"], "beta weighs P"),
    ("eigenvalues", stages_of(X, y, site, formulation="centered")["eigenvalues"], "'centered'"),
    (
        "eigenvalues",
        eigh(0.3 * F + 0.7 * P, 2 * G + 10 * Q + K + 1e-5 * np.eye(45))[0][::-1],
        "missing in the denominator",
    ),
    ("eigenvectors", B[:, [1, 2, 0]], "order"),
    ("eigenvectors", turned(B, 1e-4), "not tied"),
    ("features", Z * np.sqrt(VALUES), "Gamma^-1/2"),
    ("features", Z / np.linalg.norm(B, axis=0), "length 1"),
    ("features", -2 * Z, "times 2."),
    ("features", Z * [1, 1, 1.0001], "scales"),
    ("features", K_NEW @ B / np.sqrt(VALUES), "centring"),
    ("features", reference.center_gram(K_NEW, K) @ B / np.sqrt(VALUES), "'source'"),
    ("features", turned(Z, 1e-4), "not tied"),
    ("predictions", LABELS + 1, "numbered"),
    ("K", K[:, :5], "(45, 5), where ours is (45, 45)"),
    ("K", K.astype(str), "numbers are expected"),
    ("K", [[1, 2], [3]], "differ in length"),
    ("G", np.where(np.eye(45), np.nan, G), "NaN or infinity, in 45 of 2,025"),
    ("eigenvalues", VALUES + 0.1j, "complex"),
    ("eigenvalues", VALUES[:2], "number of components"),
    ("eigenvalues", [], "(0,)"),
    ("features", Z.T, "transposed"),
    ("predictions", y, "X_new"),
]


@pytest.mark.parametrize(("stage", "value", "cause"), FAULTS, ids=[f[2] for f in FAULTS])
def test_a_planted_fault_is_named_with_its_cause(stage, value, cause):
    result = check(RIGHT | {stage: value})
    assert not result
    assert result.differences == (stage,)
    assert cause in result.cause
    assert f"First difference: {stage}." in str(result)
    assert cause in str(result)


@pytest.mark.parametrize("stage", list(RIGHT)[:-1])
@pytest.mark.parametrize("size", [1e-4, 1e200])
def test_one_wrong_entry_is_found_and_no_cause_is_invented(stage, size):
    value = RIGHT[stage].copy()
    value.flat[1] += size * np.abs(value).max()
    result = check({stage: value})
    assert result.first_difference == stage
    assert result.cause is None or size > 1


def test_one_wrong_prediction_is_found_at_any_tolerance():
    labels = LABELS.copy()
    labels[4] = (labels[4] + 2) % 4
    assert check({"predictions": labels}, rtol=0.01).place.startswith(
        "1 of 30 rows differ, first row 5"
    )


def test_a_fault_that_spreads_is_named_where_it_starts():
    result = check(stages_of(X, y, ONE))
    assert result.differences[:4] == ("G", "F", "P", "Q")


def test_other_forms_of_the_same_result_pass():
    values, vectors = eigh(0.3 * F + 0.7 * P, 2 * G + 10 * Q + CENTERED + 1e-5 * np.eye(45))
    theirs = {
        "eigenvalues": np.diag(values[::-1]) + 0j,
        "eigenvectors": -7 * vectors[:, ::-1],
        "features": Z * [-1, 1, -1],
        "predictions": LABELS[:, None].astype(float),
    }
    assert check(theirs).ok
    assert check({"predictions": LABELS.astype(str), "eigenvalues": VALUES[None]}).ok


def test_single_precision_is_named_and_passes_a_wider_tolerance():
    theirs = {"Q": (Q * (1 + 1e-5)).astype(np.float32)}
    assert "Single precision" in check(theirs).cause
    assert check(theirs, rtol=1e-3).ok


def test_an_ill_conditioned_problem_is_named():
    weights = {"alpha": 1e8, "gamma": 1e8}
    theirs = {"features": stages_of(X, y, site, **weights)["features"]}
    result = check(theirs, kdg.MDA(**MODEL.get_params() | weights), rtol=1e-12)
    assert "condition number" in result.cause


def test_a_tied_space_may_rotate_but_not_shear_or_collapse():
    rows = np.vstack([np.roll(X[:10] + np.array([2, 0, 0]), turn, axis=1) for turn in range(3)])
    data = rows, np.repeat([0, 1, 2], 10), np.tile([0, 1], 15)
    right = stages_of(*data)
    assert right["eigenvalues"][0] == pytest.approx(right["eigenvalues"][1], rel=1e-9)

    def passes(stage, mix, model=MODEL):
        return kdg.verify(model, *data, {stage: right[stage] @ mix}, X_new=NEW).ok

    rotation, shear = turned(np.eye(2), 0.7), [[1, 1e-4], [0, 1]]
    assert passes("features", rotation)
    assert passes("eigenvectors", shear)
    assert not passes("features", shear)
    assert not passes("eigenvectors", np.ones((2, 2)))
    first = kdg.MDA(**MODEL.get_params() | {"n_components": 1})
    assert passes("features", rotation[:, 0], first)
    assert not passes("features", 1.001 * rotation[:, 0], first)


def test_either_label_of_a_duplicated_row_is_right():
    rows, labels = np.vstack([X, X[:1]]), np.append(y, 1)
    for label, ok in ((0, True), (1, True), (2, False)):
        theirs = {"predictions": [label, *y[1:], label]}
        assert kdg.verify(MODEL, rows, labels, np.append(site, 0), theirs).ok == ok


@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "linear", "polynomial", "precomputed"])
def test_the_default_formulation_with_each_kernel(kernel):
    raw = reference.gram(X, kernel=kernel.replace("precomputed", "rbf"))
    rows, names = raw if kernel == "precomputed" else X, np.array(list("abcd"))[y]
    for gamma, cause in ((9, None), (0, "G is missing from the denominator.")):
        fit = reference.mda(raw, y, site, alpha=90, beta=0.5, gamma=gamma, formulation="centered")
        theirs = reference.scatter_matrices(reference.center_gram(raw), y, site)._asdict()
        theirs |= {"K": raw, "eigenvectors": fit.eigenvectors, "features": fit.transform(raw)}
        result = kdg.verify(kdg.MDA(kernel=kernel), rows, names, site, theirs)
        assert (result.ok, result.cause) == (cause is None, cause)


def test_with_one_domain_g_is_zero_to_rounding():
    assert kdg.verify(MODEL, X, y, ONE, {"G": np.full((45, 45), 1e-17)}).ok
    assert not kdg.verify(MODEL, X, y, ONE, {"G": G}).ok


def test_another_method():
    features = reference.kfd(K, y, mu=1.0).transform(K_NEW)
    assert check({"features": features}, kdg.KFD(mu=1.0)).ok
    assert not check({"features": features}, kdg.KFD(mu=1.01)).ok


@pytest.mark.parametrize(
    ("model", "theirs", "message"),
    [
        (MODEL, {}, "nothing to verify"),
        (MODEL, {"K_centred": K}, "Did you mean 'K_centered'"),
        (MODEL, K, "must map stages"),
        (kdg.KFD(), {"G": G}, "KFD has no stage G"),
        (kdg.MDACV(), {"K": K}, "best_estimator_"),
        (kdg.MDA(n_landmarks=10), {"K": K}, "exact fits"),
        (kdg.MDA(class_weight="balanced"), {"K": K}, "unweighted"),
    ],
)
def test_refusals(model, theirs, message):
    with pytest.raises((ValueError, TypeError), match=message):
        check(theirs, model)
