"""Imports run one way, and optional libraries load only when they are used."""

import ast
import subprocess
import sys
from collections import Counter
from functools import cache
from graphlib import TopologicalSorter
from importlib.util import find_spec, resolve_name
from pathlib import Path

import pytest

import kerneldg as kdg

PACKAGE = Path(kdg.__file__).parent

# A module may import from its own layer and from earlier ones.
LAYERS = [
    {"_base", "_core", "__version__", "datasets"},
    {"_model"},
    {"_engine"},
    {"_holdout"},
    {"_estimators"},
    {"_files"},
    {"_tables"},
    {"_study"},
    {"plot"},
    {"_paper"},
    {"_cli", "__main__", "__init__"},
]
RANK = {part: rank for rank, layer in enumerate(LAYERS) for part in layer}
# Others' attributes that have no public form: the call stack, os._exit, and the parts of a scorer.
BORROWED = {"_getframe", "_exit", "_score_func", "_sign", "_kwargs", "_response_method"}
SOURCES = sorted(path.relative_to(PACKAGE) for path in PACKAGE.rglob("*.py"))


@cache
def nodes(source):
    return list(ast.walk(ast.parse((PACKAGE / source).read_text(encoding="utf-8"))))


def imports(source):
    """The dotted names that a file imports, anywhere in it."""
    package = ".".join(("kerneldg", *source.parts[:-1]))
    for node in nodes(source):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("source", SOURCES, ids=str)
def test_imports_run_down_the_layers(source):
    part = Path(source.parts[0]).stem
    names = [name.split(".") for name in imports(source)]
    ours = {name[1] for name in names if name[0] == "kerneldg"}
    theirs = {name[0] for name in names} - {"kerneldg", *sys.stdlib_module_names}
    if part == "reference":
        assert (ours | theirs) <= {"reference", "numpy"}
    elif part != "__init__":
        assert {name for name in ours if RANK[name] > RANK[part]} == set()
        assert "_core" not in ours or source.stem == "native"
        assert "sklearn" not in theirs or RANK[part] > RANK["_engine"] or part == "datasets"
        assert "torch" not in theirs or source.stem == "ccsa"


def test_no_imports_form_a_circle():
    modules = {".".join(("kerneldg", *s.with_suffix("").parts)): s for s in SOURCES}

    def imported(source):
        for name in imports(source):
            yield name if name in modules else name.rpartition(".")[0]

    TopologicalSorter({name: set(imported(s)) for name, s in modules.items()}).prepare()


def private_attributes_of_others(nodes):
    for node in nodes:
        match node:
            case ast.Attribute(owner, name) | ast.Call(
                ast.Name("getattr" | "hasattr" | "setattr"), [owner, ast.Constant(name), *_]
            ):
                private = name.startswith("_") and not name.endswith("__")
                if private and ast.unparse(owner) not in {"self", "cls", "super()"}:
                    yield name


def test_no_module_reads_a_private_attribute_that_another_defines():
    example = "self._a, other._b, self.other._c, getattr(other, '_d', 0), other.__name__"
    assert set(private_attributes_of_others(ast.walk(ast.parse(example)))) == {"_b", "_c", "_d"}
    assert not [
        (str(source), name)
        for source in SOURCES
        for name in private_attributes_of_others(nodes(source))
        if name not in BORROWED | {getattr(node, "name", "") for node in nodes(source)}
    ]


def test_no_two_classes_have_one_name():
    names = Counter(
        node.name
        for source in SOURCES
        if source.parts[0] != "reference"  # it shares no code, so it has its own results
        for node in nodes(source)
        if isinstance(node, ast.ClassDef)
    )
    assert not [name for name, count in names.items() if count > 1]


def test_every_public_name_loads_without_the_extras():
    code = """
import sys, kerneldg
[getattr(kerneldg, name) for name in kerneldg.__all__]
assert not {"torch", "dask", "matplotlib", "onnx", "openpyxl"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.skipif(not find_spec("torch"), reason="needs the extra 'torch'")
@pytest.mark.parametrize(
    "order", ["kerneldg._base.native, sklearn, torch", "torch, sklearn, kerneldg._base.native"]
)
@pytest.mark.slow
def test_works_beside_other_openmp_runtimes_and_obeys_threadpoolctl(order):
    code = f"""
import {order}
import numpy as np, sklearn.cluster, sklearn.metrics, threadpoolctl
X = np.random.default_rng(0).random((1500, 20))
for _ in range(2):
    sklearn.cluster.KMeans(2).fit(X)
    expected = torch.exp(-torch.cdist(*[torch.from_numpy(X)] * 2) ** 2 / 2).numpy()
    np.testing.assert_allclose(kerneldg.gram(X, bandwidth=1.0), expected)
for limit in (1, 3) if kerneldg._base.native.config()["openmp"] else ():
    with threadpoolctl.threadpool_limits(limit):
        assert kerneldg._base.native.config()["threads"] == limit
"""
    subprocess.run([sys.executable, "-c", code], check=True, timeout=120)
