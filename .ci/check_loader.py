"""Open seeded mutations of valid files with the C++ loader: check_loader.py PROGRAM [COUNT [SEED]].

PROGRAM is cpp/tests/open_files.cpp. Each file must be refused with a message, or answered cleanly.
"""

import io
import json
import math
import random
import re
import subprocess
import sys
import tempfile
import warnings
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.pipeline import make_pipeline

import kerneldg as kdg
from kerneldg._estimators.routing import fit_with_ids
from kerneldg._model.schema import HEAD, STEP

Entries = dict[str, bytes]

STORED = Path(__file__).parents[1] / "tests" / "stored"
SERVED = "calibrated-auto calibrated-sparse calibrated-weighted-1nn cidg dica-continuous kfd lsvm"
SERVED += " mda-landmarks table udica"
NUMBERS = [0, 1, -1, 2, 3, 0.5, 1000, 2**31 - 1, 2**31, 2**63, -(2**63), 2**64, 1e308, 5e-324]
NODES = [None, True, "", "é" * 500, [], {}, [[]], {"array": 10**6}, {"array": -1}]
NODES += [{"float": word} for word in ("inf", "-inf", "nan")]
WORDS = [*STEP.kinds, *HEAD.kinds, "rbf", "laplacian", "linear", "polynomial", "precomputed"]
SHAPES = [(), (0,), (-1,), (2**31,), (2**32, 2**32), (2**64,), (0, 2**62), (1,) * 40]
# A file with a weight of 1e308 is valid, so it is a call on it that throws.
CLEAN = r"answered|overflowed|refused \w.+\."


def unpacked(data: bytes) -> Entries:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def packed(entries: Entries, deflated: str = "") -> bytes:
    """With the right CRC-32s, so that the loader reads on."""
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, data in entries.items():
            archive.writestr(
                zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED if name == deflated else None
            )
    return buffer.getvalue()


def with_header(entries: Entries, header: Any) -> bytes:
    return packed(entries | {"model.json": json.dumps(header).encode()})


def places(node: Any) -> Iterator[tuple[Any, Any]]:
    """Each (container, key) below a node of JSON."""
    if isinstance(node, dict | list):
        for key in node if isinstance(node, dict) else range(len(node)):
            yield node, key
            yield from places(node[key])


def valid_files(folder: Path) -> list[bytes]:
    """Stored models, and new ones with the kinds of record that those lack."""
    X, y, site = (part[::6] for part in kdg.datasets.make_synthetic(random_state=0))
    counts = sparse.csr_array(np.random.default_rng(0).poisson(1.0 + y[:, None], (len(y), 24)))
    files = [(STORED / "v2" / f"{name}.kdg").read_bytes() for name in SERVED.split()]
    for model, rows, target in [
        (kdg.AutoClassifier(), sparse.csr_array(X * (np.median(X) < X)), y),
        (make_pipeline(kdg.ArcsinhTransformer(), kdg.AutoRegressor()), X, X[:, 0] * X[:, 1]),
        (make_pipeline(kdg.TableEncoder(), kdg.MDA()), np.where(X.max() - 1 < X, np.nan, X), y),
        (make_pipeline(kdg.GeneEncoder(), kdg.MDA()), counts, y),
        (kdg.DICA(2, target="continuous", head="1nn"), X, X[:, 0]),
    ]:
        with warnings.catch_warnings(action="ignore"):
            fit_with_ids(model, rows, target, site, None)
        kdg.save(model, folder / "new.kdg", keep_training_data=True)
        files.append((folder / "new.kdg").read_bytes())
    text = b"".join(files)
    for kind, (cls, _) in (STEP.kinds | HEAD.kinds).items():
        served = not cls.looks_at_batch and kind != "layer"
        assert not served or f'"kind": "{kind}"'.encode() in text, f"no file holds a {kind}"
    return files


def scrambled(data: bytes, rng: random.Random, start: int = 0, end: int | None = None) -> bytes:
    """A few bytes changed, dropped or added, from a place between `start` and `end`."""
    at, count = rng.randrange(start, end or len(data)), rng.choice([1, 1, 2, 4, 8])
    new = rng.choice([rng.randbytes(count), b"\xff" * count, bytes(count), b"9" * count, b""])
    return data[:at] + new + data[at + rng.choice([count, count, count, 0]) :]


def raw_bytes(data: bytes, rng: random.Random) -> bytes:
    directory = data.index(b"PK\x01\x02")
    return scrambled(data, rng, rng.choice([0, directory, len(data) - 22]))


def json_bytes(data: bytes, rng: random.Random) -> bytes:
    entries = unpacked(data)
    return packed(entries | {"model.json": scrambled(entries["model.json"], rng)})


def json_field(data: bytes, rng: random.Random) -> bytes:
    entries = unpacked(data)
    header = json.loads(entries["model.json"])
    every = list(places(header["stages"]))
    parent, key = rng.choice([*every, *((header, key) for key in header)])
    old, change = parent[key], rng.random()
    if change < 0.1:
        del parent[key]
    elif change < 0.25:
        parent[key] = rng.choice(NODES + NUMBERS)
    elif key == "array":
        parent[key] = rng.randrange(header["arrays"])
    elif isinstance(old, int | float):
        parent[key] = rng.choice([*NUMBERS, old + 1, old - 1, -old, *NODES[-3:]])
    elif isinstance(old, str):
        parent[key] = rng.choice(WORDS)
    elif isinstance(old, list):
        parent[key] = rng.choice([old * 2, old[::-1], old[1:], []])
    else:  # another record or array of the same file
        others = [p[k] for p, k in every if isinstance(p[k], dict)]
        parent[key] = json.loads(json.dumps(rng.choice(others)))
    return with_header(entries, header)


def served_array(entries: Entries, rng: random.Random) -> tuple[str, np.ndarray]:
    stages = json.loads(entries["model.json"])["stages"]
    name = rng.choice([f"{parent[key]}.npy" for parent, key in places(stages) if key == "array"])
    return name, np.load(io.BytesIO(entries[name]))


def npy(array: np.ndarray, **claims: Any) -> bytes:
    header = {"descr": array.dtype.str, "fortran_order": False, "shape": array.shape} | claims
    np.lib.format.write_array_header_1_0(buffer := io.BytesIO(), header)
    return buffer.getvalue() + array.tobytes()


def array_header(data: bytes, rng: random.Random) -> bytes:
    name, array = served_array(entries := unpacked(data), rng)
    choices = [
        scrambled(entries[name], rng, 0, 80),
        npy(array, shape=rng.choice([*SHAPES, array.shape[::-1], (array.size,), (array.size, 1)])),
        npy(array, descr=rng.choice(["<f8", "<i8", ">f8", "<f4", "|O", ""])),
        npy(array, fortran_order=True),
        npy(rng.choice([array[:0], array[..., :0], array[1:], array[..., :1], array.repeat(2, 0)])),
        npy(array[:0], shape=rng.choice([(0, 2**31 - 1), (2**31 - 1, 0), *SHAPES])),
    ]
    return packed(entries | {name: rng.choice(choices)})


def array_values(data: bytes, rng: random.Random) -> bytes:
    name, array = served_array(entries := unpacked(data), rng)
    if array.size and array.dtype.kind in "fi":
        floats = [math.nan, math.inf, -math.inf, 0, -1, 1e308, -1e308, 1e100, 5e-324]
        integers = [0, 1, -1, array.max() + 1, array.size, 2**31, 2**63 - 1, -(2**63)]
        where = rng.choice([rng.randrange(array.size), -1, slice(None)])
        array.flat[where] = rng.choice(floats if array.dtype.kind == "f" else integers)
    return packed(entries | {name: npy(array)})


def outcome(program: Any, path: Path, data: bytes) -> str:
    """The running program's line for this file, less the file's name. It is empty after a crash."""
    path.write_bytes(data)
    program.stdin.write(bytes(path) + b"\n")
    program.stdin.flush()
    # Strictly, since a caller may put the message in a log or in JSON.
    line: str = program.stdout.readline().decode()
    return line.strip().replace(f"{path}: ", "")


def check_messages(load: Callable[[bytes], str]) -> None:
    def stored(name: str) -> bytes:
        return (STORED / f"{name}.kdg").read_bytes()

    entries = unpacked(data := stored("v2/mda"))
    header = json.loads(entries["model.json"])
    (stage,) = header["stages"]
    weights = f"{stage['head']['weights']['array']}.npy"
    values = np.load(io.BytesIO(entries[weights]))

    def with_stage(**fields: Any) -> bytes:
        return with_header(entries, header | {"stages": [stage | fields]})

    def deflated(name: str, content: bytes) -> bytes:
        return packed(entries | {name: content}, deflated=name)

    later = json.dumps(header | {"format_version": 4, "stages": "of another form"}).encode()
    nest = b"[" * 10**5 + b"]" * 10**5
    deep = entries["model.json"].replace(b'"stages": [', b'"stages": [' + nest + b",")
    cases = [
        (deflated("model.json", later), "format version 4, .* up to version 3: upgrade it"),
        (with_stage(head={"kind": "forest"}), "a head of the kind 'forest', .* upgrade it"),
        (with_stage(head={"kind": "\n" + "é" * 999}), r"kind '\?+\.\.\.\?+', .* upgrade it"),
        (with_stage(colour="red"), "the field 'colour', .* upgrade it"),
        (stored("v1/mda"), "format version 1. Convert it"),
        (deflated("model.json", b" " * (2**26 + 1)), "header is larger than 64 MB"),
        (deflated(weights, npy(np.zeros(2**20))), "compressed, or larger than the file"),
        (deflated("model.json", entries["model.json"]), "compressed, or larger than the file"),
        (with_stage(n_inputs=2**31 - 1), "far more memory than its own size"),
        (packed(entries | {weights: npy(values, shape=(2**40, 3))}), "not what it claims to be"),
        (packed(entries | {"model.json": deep}), "nested too deeply"),
        *((data[:size], "truncated or damaged") for size in (0, 4, len(data) // 2, len(data) - 1)),
        (packed(entries | {weights: entries[weights][:-8]}), "truncated or damaged"),
        (data.replace(values.tobytes(), (-values).tobytes()), "checksum does not match"),
        (packed(entries | {weights: npy(values * np.nan)}), "'weights' must hold finite numbers"),
        (with_stage(head=stage["head"] | {"bias": None}), "'bias' must be an array"),
        (packed({"notes.txt": b""}), "not a kerneldg model file"),
        (stored("v2/ccsa"), "CCSA"),
        (stored("v2/auto-batch"), "needs a whole batch"),
    ]
    for file, message in cases:
        assert re.match(f"refused .*{message}", got := load(file)), f"{got!r} lacks {message!r}"


def check_mutations(
    load: Callable[[bytes], str], files: list[bytes], count: int, seed: int
) -> None:
    assert [load(data) for data in files] == ["answered"] * len(files)
    for mutate in (raw_bytes, json_bytes, json_field, array_header, array_values):
        outcomes = Counter[str]()
        for number in range(seed, seed + count):
            got = load(mutate(files[number % len(files)], random.Random(number)))
            assert re.fullmatch(CLEAN, got), f"{mutate.__name__}, seed {number}: {got or 'ended'}"
            outcomes[got.split()[0]] += 1
        print(f"{mutate.__name__}: {dict(outcomes)}")
        assert outcomes.keys() >= {"answered", "refused"}


def main(path: str, count: str = "1000", seed: str = "0") -> None:
    pipe = subprocess.PIPE
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen([path], stdin=pipe, stdout=pipe) as program,
    ):
        load = partial(outcome, program, Path(folder, "model.kdg"))
        check_messages(load)
        check_mutations(load, valid_files(Path(folder)), int(count), int(seed))
    assert program.returncode == 0  # A leak shows only here.


if __name__ == "__main__":
    main(*sys.argv[1:])
