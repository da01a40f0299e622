"""The examples in the README, the manual and the docstrings run, and no name is left out."""

import argparse
import doctest
import os
import re
import shlex
import sys
from importlib import import_module
from importlib.util import find_spec
from inspect import cleandoc, isclass, ismodule, signature
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator

import kerneldg as kdg
from kerneldg._cli.main import _parser, main
from kerneldg._study import compare

ROOT = Path(__file__).parents[1]
PACKAGE = Path(kdg.__file__).parent
EXTRAS = (
    "anndata",
    "dask",
    "flowio",
    "matplotlib",
    "onnx",
    "onnxruntime",
    "openpyxl",
    "pyarrow",
    "shap",
    "torch",
)


def blocks(page, language):
    """A page's code blocks, padded so that a traceback gives the page's own line numbers."""
    text = page.read_text(encoding="utf-8")
    return [
        "\n" * text.count("\n", 0, match.start(1)) + match[1]
        for match in re.finditer(rf"^```{language}\n(.*?)^```$", text, re.MULTILINE | re.DOTALL)
    ]


MODULES_WITH_EXAMPLES = [
    ".".join(("kerneldg", *path.relative_to(PACKAGE).with_suffix("").parts))
    for path in sorted(PACKAGE.rglob("*.py"))
    if ">>> " in path.read_text(encoding="utf-8")
]


@pytest.fixture(autouse=True)
def scratch_folder_and_no_windows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")


@pytest.fixture(autouse=True, scope="module")
def each_fold_fitted_once():
    """Several pages tune the same baselines on the same folds, which is most of their time."""
    fit_and_score, results = compare.fit_and_score, {}

    def remembered(name, *arguments):
        if name not in (compare.SVM, compare.LOGISTIC):
            return fit_and_score(name, *arguments)
        key = joblib.hash(arguments)
        if key not in results:
            results[key] = fit_and_score(name, *arguments)
        return results[key]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(compare, "fit_and_score", remembered)
        yield


def run_python(page):
    namespace = {"__name__": "__main__"}
    try:
        for block in blocks(page, "python"):
            exec(compile(block, str(page), "exec"), namespace)
    except ImportError as error:
        for name in EXTRAS:
            if name in str(error) and not find_spec(name):
                pytest.skip(f"needs {name}")
        raise
    return namespace


TUTORIAL = ROOT / "docs" / "tutorial.md"
STUDY = ROOT / "docs" / "study.md"
CYTOMETRY = ROOT / "docs" / "cytometry.md"
HEART = Path(os.environ.get("KERNELDG_DATA", "absent")).absolute() / "files" / "heart"
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
OTHER_PAGES = [
    page for page in PAGES if page not in (TUTORIAL, STUDY, CYTOMETRY) and blocks(page, "python")
]


@pytest.mark.parametrize("page", OTHER_PAGES, ids=lambda page: page.name)
@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning:shap")  # its colour maps, on import
def test_page_examples(page):
    run_python(page)


@pytest.mark.slow
def test_the_tutorial_runs_and_shows_what_it_says():
    names = run_python(TUTORIAL)
    result = names["result"]
    gain = result.difference("MDA", "pooled SVM")
    assert gain.low < 0 < gain.high
    assert abs(gain.mean) < 0.01
    assert "no gain is shown" in result.verdict()
    assert abs(result.difference("MDA", "MDA, gamma=0").mean) < 0.01
    for scores in result.scores[:2]:
        assert set(result.domains[scores.argsort()[:2]]) == {0, 60}
        assert (scores < result.scores[result.methods.index("pooled 1-NN")])[[0, -1]].all()


@pytest.mark.skipif(not HEART.exists(), reason="needs the heart files under KERNELDG_DATA")
def test_the_study_runs_and_prints_what_it_quotes(capsys):
    for path in HEART.glob("processed.*.data"):  # in place of the download, which marks gaps so
        Path(path.name).write_text(path.read_text().replace("NaN", "?"))
    text = STUDY.read_text(encoding="utf-8")
    download, *steps = re.findall(r"^```(\w+)\n(.*?)^```$", text, re.MULTILINE | re.DOTALL)
    assert download[1].startswith("curl")
    namespace = {}
    for language, block in steps:
        if language == "python":
            exec(block, namespace)
        elif language == "sh":
            program, *arguments = shlex.split(block.replace("\\\n", ""))
            assert (program, main(arguments)) == ("kerneldg", 0), block
        else:
            printed = capsys.readouterr().out
            assert [line for line in block.splitlines() if line not in printed] == [], printed
    assert "pooled logistic" in Path("study.html").read_text(encoding="utf-8")


def test_the_cytometry_guide_runs_and_shows_what_it_says():
    for name in ("flowio", "anndata"):
        pytest.importorskip(name)
    (files, *others), names = blocks(CYTOMETRY, "python"), {}
    exec(files, names)
    for line in filter(None, "".join(blocks(CYTOMETRY, "sh")).splitlines()):
        assert main(shlex.split(line)[1:]) == 0, line
    for block in others:
        exec(block, names)
    (shown,) = blocks(CYTOMETRY, "text")
    assert Path("frequencies.csv").read_text(encoding="utf-8").startswith(shown.lstrip())
    last = pd.read_csv("cells.csv").query("file == 'donor6.fcs'")
    assert (last.prediction == names["gate"] + 1).mean() > 0.95


def test_the_commands_of_the_readme_run():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(300, 4)), columns=[*"abcd"])
    table = table.assign(disease=table.a > rng.normal(size=300), hospital=[*"xyz"] * 100)
    table[:-60].to_csv("data.csv", index=False)
    table[-60:].drop(columns="hospital").to_csv("labelled.csv", index=False)
    table[-60:][[*"abcd"]].to_csv("new.csv", index=False)
    _, commands = blocks(ROOT / "README.md", "sh")
    for words in filter(None, (shlex.split(line, comments=True) for line in commands.splitlines())):
        assert (words[0], main(words[1:])) == ("kerneldg", 0), words
    assert len(pd.read_csv("answers.csv")) == 60
    assert list(kdg.load("local.kdg").feature_names_in_) == [*"abcd"]


def test_every_command_in_the_manual_parses():
    shown = [
        line.removeprefix("$ ")
        for page in PAGES
        for block in blocks(page, "(?:sh|console)")
        for line in block.replace("\\\n", "").splitlines()
    ]
    commands = [shlex.split(line, comments=True) for line in shown if line.startswith("kerneldg ")]
    assert commands
    parser = _parser()
    for _, name, *arguments in commands:
        assert parser.parse_args([name, *arguments]).command == name


def options_of(parser):
    for action in parser._actions:
        yield from (name for name in action.option_strings if name.startswith("--"))
        if isinstance(action, argparse._SubParsersAction):
            for command in action.choices.values():
                yield from options_of(command)


def test_the_manual_names_every_option():
    manual = "".join(page.read_text(encoding="utf-8") for page in PAGES)
    assert set(options_of(_parser())) - set(re.findall(r"--[\w-]+", manual)) == set()


@pytest.mark.parametrize("name", MODULES_WITH_EXAMPLES)
def test_docstring_examples(name):
    if name.endswith(".ccsa"):
        pytest.importorskip("torch")
    failed, attempted = doctest.testmod(import_module(name), verbose=False)
    assert attempted
    assert not failed


ESTIMATORS = [
    found
    for found in (getattr(kdg, name) for name in kdg.__all__)
    if isclass(found) and issubclass(found, BaseEstimator)
]


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=lambda estimator: estimator.__name__)
def test_an_estimator_has_references_an_example_and_its_own_parameters(estimator):
    _, *parts = re.split(r"^(\w[\w ]*)\n-{3,}\n", cleandoc(estimator.__doc__), flags=re.MULTILINE)
    sections = dict(zip(parts[::2], parts[1::2], strict=True))
    assert sections["References"].strip()
    assert ">>> " in sections["Examples"]
    entries = re.findall(r"^(\w[^:\n]*?)(?: :.*)?\n +(.*)", sections["Parameters"], re.MULTILINE)
    listed = [name for names, _ in entries for name in names.split(", ")]
    assert sorted(listed) == sorted(signature(estimator).parameters)
    assert [names for names, text in entries if text.startswith(("As for", "As in"))] == []


def test_the_api_page_lists_every_public_name_once():
    page = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    listed = re.findall(r"^\.\. auto\w+:: (?:kerneldg\.)?(\w+)", page, re.MULTILINE)
    assert sorted(listed) == sorted(kdg.__all__)
    # A submodule's entry documents the names in its own __all__.
    for name in filter(lambda name: ismodule(getattr(kdg, name)), kdg.__all__):
        assert f".. automodule:: kerneldg.{name}\n" in page
        module = getattr(kdg, name)
        assert [member for member in module.__all__ if not getattr(module, member).__doc__] == []
