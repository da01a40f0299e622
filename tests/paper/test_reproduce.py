"""`kerneldg reproduce`, against scikit-learn's searches and direct computation."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.io import loadmat, savemat
from scipy.spatial.distance import cdist, pdist
from sklearn.decomposition import KernelPCA
from sklearn.model_selection import GridSearchCV, ParameterGrid, StratifiedKFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

from kerneldg import MDA
from kerneldg._cli.main import main
from kerneldg._paper import images, matfiles, methods, synthetic, tables
from kerneldg._paper import methods as selection
from kerneldg._paper import synthetic as figures
from kerneldg._paper.methods import LabelledRows

VLCS_FILES = ("VOC2007", "LabelMe", "Caltech101", "SUN09")
OFFICE_FILES = ("amazon_decaf", "Caltech10_SURF_L10", "dslr_decaf", "webcam_SURF_L10")
FULL = methods.paper_methods(n_components=None, quick=False)


def domain_rows(index):
    y = np.tile([1, 2, 3], 4 + index)
    return np.random.default_rng(index).normal(size=(len(y), 4)) + 1.5 * np.eye(4)[y], y


def nearest_accuracy(X, y, is_target):
    nearest = cdist(X[is_target], X[~is_target]).argmin(axis=1)
    return 100 * np.mean(y[~is_target][nearest] == y[is_target])


def printed_row(text, label):
    line = next(line for line in text.splitlines() if line.split()[:1] == [label])
    return [float(cell) for cell in line.split()[1:]]


@pytest.fixture
def vlcs(tmp_path):
    for index, name in enumerate(VLCS_FILES):
        savemat(tmp_path / f"{name}.mat", {"data": np.column_stack(domain_rows(index))})
    return tmp_path


@pytest.fixture
def data():
    X, y = zip(*map(domain_rows, range(4)), strict=True)
    return LabelledRows(np.vstack(X), np.concatenate(y), np.repeat(list("VLCS"), list(map(len, y))))


def test_the_vlcs_reader_splits_off_the_last_column(vlcs, data):
    read = matfiles.read_vlcs(vlcs)
    for field in ("X", "y", "domain"):
        assert_array_equal(getattr(read, field), getattr(data, field))


def test_the_office_reader_takes_either_variable_name(tmp_path, data):
    for index, name in enumerate(OFFICE_FILES):
        X, y = domain_rows(index)
        savemat(tmp_path / f"{name}.mat", {("feas", "fts")[index % 2]: X, "labels": y[:, None]})
    read = matfiles.read_office_caltech(tmp_path)
    assert_array_equal(read.X, data.X)
    assert_array_equal(read.y, data.y)
    assert_array_equal(read.domain, np.repeat(list("ACDW"), [12, 15, 18, 21]))


def test_the_grids_have_the_sizes_of_appendix_e():
    sizes = {name: np.prod([len(ParameterGrid(s.grid)) for s in FULL[name]]) for name in FULL}
    shares = {"KPCA": 6, "KFD": 6, "DICA": 7 * 7, "SCA": 5 * 10, "CIDG": 100, "MDA": 5 * 100}
    others = {"1NN": 1, "SVM": 6, "L-SVM": 3**4, "CCSA": 9}
    assert sizes == others | {name: 8 * count for name, count in shares.items()}


def test_the_svm_search_agrees_with_scikit_learn(data):
    splits = list(StratifiedKFold(3).split(data.X, data.y))
    costs = [0.1, 0.5, 1, 2, 5, 10]
    scores = np.zeros(len(costs))
    for train, held in splits:
        svm = SVC(gamma=1 / np.median(pdist(data.X[train], "sqeuclidean")))
        search = GridSearchCV(svm, {"C": costs}, cv=[(train, held)], refit=False)
        scores += search.fit(data.X, data.y).cv_results_["mean_test_score"]
    assert selection.choose(FULL["SVM"], data, splits) == [{}, {"C": costs[scores.argmax()]}]


def test_kpca_keeps_a_share_of_scikit_learns_eigenvalues(data):
    train, new = data[data.domain != "V"], data[data.domain == "V"]
    setting = [{"bandwidth_scale": 0.5**0.5}, {}, {"n_components": 0.8}, {}]
    gamma = 1 / (0.5 * np.median(pdist(train.X, "sqeuclidean")))
    values = KernelPCA(kernel="rbf", gamma=gamma).fit(train.X).eigenvalues_
    count = 1 + np.count_nonzero(values.cumsum() < 0.8 * values.sum())
    theirs = make_pipeline(KernelPCA(count, kernel="rbf", gamma=gamma), KNeighborsClassifier(1))
    theirs.fit(train.X, train.y)
    ours = selection.fit(FULL["KPCA"], setting, train)
    assert_allclose(abs(ours[:-1].transform(new.X)), abs(theirs[0].transform(new.X)), atol=1e-9)
    assert_array_equal(ours.predict(new.X), theirs.predict(new.X))


@pytest.mark.parametrize("name", ["KFD", "DICA", "SCA", "CIDG", "MDA"])
def test_the_chosen_projection_is_the_best_of_separate_fits(name, data):
    method = methods.paper_methods(n_components=2, quick=True)[name]
    held = data.domain == "S"

    def score(params):
        return selection.percent_correct(selection.fit(method, [params], data[~held]), data[held])

    (chosen,) = selection.choose(method, data, [(np.flatnonzero(~held), np.flatnonzero(held))])
    assert score(chosen) == max(map(score, ParameterGrid(method[0].grid)))


def test_each_target_domain_is_centred_on_its_own(data):
    held = np.isin(data.domain, ["V", "L"])
    source, test = data[~held], data[held]
    test.X[test.domain == "L"] += [0, 2, 0, 0]
    model = MDA(head="1nn", target_centering="batch", calibration=None)
    model.fit(source.X, source.y, source.domain)
    predicted = np.concatenate([model.predict(test.X[test.domain == s]) for s in "VL"])
    assert (predicted != model.predict(test.X)).any()
    score = selection.percent_correct(selection.fit(FULL["MDA"], [{}], source), test)
    assert score == pytest.approx(100 * np.mean(predicted == test.y))


def test_target_labels_do_not_steer_the_choice(data):
    """Each row is right under exactly one of three cyclic relabellings, if the model is fixed."""
    total = 0
    for shift in range(3):
        y = np.where(data.domain == "S", (data.y - 1 + shift) % 3 + 1, data.y)
        result = images.run_images(
            images.BENCHMARKS["vlcs"],
            LabelledRows(data.X, y, data.domain),
            ["SVM", "L-SVM", "MDA"],
            targets=["S"],
            quick=True,
        )
        total += np.concatenate(list(result.accuracy.values()))
    assert_allclose(total, 100)


def test_vlcs_prints_nearest_neighbour_beside_table_5(vlcs, data, capsys):
    arguments = ["--methods", "1nn", "--targets", "s,l", "C", "--no-progress"]
    assert main(["reproduce", "vlcs", str(vlcs), *arguments]) == 0
    text = capsys.readouterr().out
    expected = [nearest_accuracy(data.X, data.y, np.isin(data.domain, [*t])) for t in ("C", "LS")]
    assert_allclose(printed_row(text, "1NN"), [*expected, np.mean(expected)], atol=0.05)
    assert printed_row(text, "paper") == [89.9, 58.1, 74.0]
    assert "not comparable" in text


def test_a_scaled_draw_is_the_same_rows_less_their_domain_means():
    plain, scaled = (synthetic.make_draw("b,a", [0], scaled=flag) for flag in (False, True))
    assert not np.isin(plain.validation.X, plain.test.X).any()
    assert_allclose(scaled.test.X, plain.test.X - plain.test.X.mean(axis=0), atol=1e-12)
    first = plain.source[plain.source.domain == 1]
    assert np.bincount(first.y).tolist() == [0, 25, 50, 75]
    balanced_mean = np.mean([first.X[first.y == c].mean(axis=0) for c in (1, 2, 3)], axis=0)
    assert_allclose(scaled.source.X[:150], first.X - balanced_mean, atol=1e-12)


def test_synthetic_states_its_protocol_and_finds_the_papers_1nn_figure(capsys):
    assert main(["reproduce", "synthetic", "--methods", "1NN", "--draws", "1"]) == 0
    text, bar = capsys.readouterr()
    assert printed_row(text, "1NN") == [33.3] * 10  # section 5.2
    assert "LABELLED sample of the target" in text
    assert "9/9" in bar


def test_the_table_gives_the_mean_and_spread_over_draws():
    result = synthetic.SyntheticResult(False, {"MDA": np.tile([50.0, 60, 70], (9, 1))}, {})
    text = tables.synthetic_table(result)
    assert (printed_row(text, "MDA"), printed_row(text, "sd")) == ([60] * 10, [10] * 10)
    assert printed_row(text, "paper")[:3] == [96.7, 96.0, 97.3]


def test_a_panel_shows_the_rows_that_were_scored():
    result = synthetic.run_synthetic(["CIDG"], scaled=False, draws=1, quick=True)
    ax = figures.draw_panels([result.panels["c,a"]], "").axes[1]
    source, test = (np.asarray(points.get_offsets()) for points in ax.collections)
    source_colors, test_colors = (points.get_facecolors()[:, :3] for points in ax.collections)
    alike = (source_colors[cdist(test, source).argmin(axis=1)] == test_colors).all(axis=1)
    assert result.accuracy["CIDG"][2, 0] == pytest.approx(100 * alike.mean())
    assert ax.get_title() == f"CIDG {100 * alike.mean():.1f}% (paper 74.7%)"


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (None, "one file named SUN09*.mat; found none"),
        (b"", "not a MATLAB file"),
        (b"some text " * 40, "not a MATLAB file"),
        ({"other": np.ones((3, 5))}, "no variable 'data'"),
        ({"data": "text"}, "matrix of numbers"),
        ({"data": np.full((3, 5), np.nan)}, "NaN"),
        ({"data": np.full((3, 5), 0.5)}, "whole numbers"),
        ({"data": np.ones((3, 7))}, "6 features, but VOC2007 has 4"),
        ({"data": np.full((3, 5), 9)}, "at least 5 rows"),
    ],
)
def test_a_bad_file_gets_one_line(contents, message, vlcs, capsys):
    path = vlcs / "SUN09.mat"
    path.unlink()
    if isinstance(contents, bytes):
        path.write_bytes(contents)
    elif contents:
        savemat(path, contents)
    assert main(["reproduce", "vlcs", str(vlcs)]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("synthetic --draws 0", "draws must be"),
        ("synthetic --seed -1", "seed must be"),
        ("synthetic --methods CCSA", "must be among"),
        ("vlcs . --targets A", "must be among V L"),
        ("vlcs . --hellinger", "needs histograms"),
        ("vlcs absent", "absent"),
    ],
)
def test_a_bad_argument_gets_one_line(arguments, message, vlcs, capsys, monkeypatch):
    monkeypatch.chdir(vlcs)
    assert main(["reproduce", *arguments.split()]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


def test_ccsa_is_left_out_or_refused_without_torch(monkeypatch):
    monkeypatch.setattr(methods, "find_spec", lambda name: None)
    assert methods.pick_methods(None, ["SVM", "CCSA"]) == ["SVM"]
    with pytest.raises(ValueError, match="needs PyTorch"):
        methods.pick_methods(["ccsa"], ["SVM", "CCSA"])


def test_the_parser_imports_nothing_heavy():
    code = """
import sys
from kerneldg._cli.main import _parser
_parser()
sys.exit(bool({"scipy", "sklearn", "pandas"} & set(sys.modules)))
"""
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_the_surf_files_as_distributed(capsys):
    root = os.environ.get("KERNELDG_DATA")
    if not root or not (folder := Path(root, "files", "office_caltech_surf")).is_dir():
        pytest.skip("The SURF files are not shipped: put them in $KERNELDG_DATA/files/.")
    files = [loadmat(path) for path in sorted(folder.glob("*.mat"))]  # the last two are D and W
    counts = np.vstack([file["fts"] for file in files]).astype(float)
    y = np.concatenate([file["labels"].ravel() for file in files])
    X = np.sqrt(counts / counts.sum(axis=1, keepdims=True))
    arguments = ["--hellinger", "--methods", "1NN", "--targets", "W,D"]
    assert main(["reproduce", "office-caltech", str(folder), *arguments]) == 0
    text = capsys.readouterr().out
    assert "2,533 rows of 800 features" in text
    expected = nearest_accuracy(X, y, np.arange(2533) >= 958 + 1123)
    assert printed_row(text, "1NN")[0] == pytest.approx(expected, abs=0.05)
