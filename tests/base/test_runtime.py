"""Processes, threads, interruption and memory."""

import os
import signal
import subprocess
import sys
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from joblib import Parallel, delayed
from numpy.testing import assert_allclose, assert_array_equal
from threadpoolctl import threadpool_info

from kerneldg import MDA, MDACV, SCA, _core, compare, gram
from kerneldg._base import native, system
from kerneldg._engine.averages import Averages

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")
MB = 10**6


def data(n, d):
    y, groups = np.arange(n) % 3, np.arange(n) % 2
    return np.random.default_rng(0).normal(size=(n, d)) + y[:, None] / d**0.5, y, groups


@contextmanager
def traced_peak():
    """Yield a function that gives the most bytes that Python and numpy have held so far."""
    tracemalloc.start()
    try:
        yield lambda: tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


# The alarm ends a process that hangs. The first fit is large enough to start every thread pool.
PRELUDE = """
import os, signal, sys
import numpy as np
from kerneldg import MDA

signal.alarm(120)

def data(n, d):
    return np.random.default_rng(0).normal(size=(n, d)), np.arange(n) % 3, np.arange(n) % 2

X, y, groups = data(1000, 100)
MDA(n_jobs=2, n_landmarks=None, calibration=None).fit(X, y, groups)
model = MDA(n_jobs=2).fit(X, y, groups)
expected = model.transform(X)
"""

FORK = """
def works():
    MDA(n_jobs=2, n_landmarks=None, calibration=None).fit(X, y, groups)
    refitted = MDA(n_jobs=2).fit(X, y, groups)
    return all(np.allclose(m.transform(X), expected, 0, 1e-10) for m in (model, refitted))

if os.fork() == 0:
    signal.alarm(60)
    os._exit(0 if works() else 1)
print(os.waitstatus_to_exitcode(os.wait()[1]), works())
"""

INTERRUPT = """
signal.signal(signal.SIGINT, signal.default_int_handler)

def announce(frame, event, argument):
    if event == "call" and frame.f_code.co_name == stage:
        sys.setprofile(None)
        print("started", flush=True)

def projection(formulation, n, d):
    model.set_params(formulation=formulation, n_landmarks=None, n_jobs=1).fit(*data(n, d))

def svm():
    from kerneldg._estimators.distribution_svm import solve_svm
    rows = 1e4 * np.random.default_rng(0).normal(size=(1000, 2))
    solve_svm(rows @ rows.T, np.arange(1000) % 2, 1e6, 1e-9)

def product():
    from kerneldg._engine.lapack import symmetric_product
    symmetric_product(np.zeros((6000, 6000)), np.zeros((6000, 4000), order="F"))

# Left alone, each stage runs for several seconds.
for stage, run in [
    ("median_bandwidth", lambda: projection("centered", 8000, 1500)),
    ("generalized_eigh", lambda: projection("paper", 3000, 4)),
    ("solve_svm", svm),
    ("symmetric_product", product),
]:
    sys.setprofile(announce)
    try:
        run()
    except KeyboardInterrupt:
        print("interrupted", flush=True)
        print(np.allclose(model.transform(X), expected, 0, 1e-10), flush=True)
os._exit(0)  # without waiting for an abandoned factorisation
"""


@posix_only
def test_fork_after_a_threaded_fit():
    command = [sys.executable, "-c", PRELUDE + FORK]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.stdout.split() == ["0", "True"], result.stderr


@posix_only
@pytest.mark.slow
def test_ctrl_c_stops_a_long_fit_and_keeps_the_earlier_model():
    command = [sys.executable, "-c", PRELUDE + INTERRUPT]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as child:
        for place in ("in the core", "in LAPACK", "in libsvm", "in the BLAS"):
            assert child.stdout.readline() == "started\n", place
            time.sleep(0.3)
            child.send_signal(signal.SIGINT)
            sent = time.monotonic()
            assert child.stdout.readline() == "interrupted\n", place
            assert time.monotonic() - sent < 2, place
            assert child.stdout.readline() == "True\n", place


@pytest.mark.parametrize("head", ["gaussian", "1nn"])
@pytest.mark.filterwarnings("ignore::kerneldg.ShiftWarning")
def test_predict_from_several_threads(head):
    X, y, groups = data(800, 100)
    model = MDA(head=head).fit(X, y, groups)
    batches = [X[start:] + 0.5 for start in range(0, 800, 50)]
    expected, pools = [model.predict(batch) for batch in batches], threadpool_info()
    with ThreadPoolExecutor(4) as executor:
        actual = list(executor.map(model.predict, batches, timeout=60))
    assert_array_equal(np.concatenate(actual), np.concatenate(expected))
    assert threadpool_info() == pools


@pytest.mark.parametrize("backend", ["loky", "threading"])
def test_fits_in_joblib_workers(backend):
    X, y, groups = data(900, 100)
    betas = (0.1, 0.9)
    expected = [MDA(beta=beta).fit(X, y, groups).transform(X) for beta in betas]
    jobs = (delayed(MDA(beta=beta).fit)(X, y, groups) for beta in betas)
    models = Parallel(2, backend=backend, timeout=120, max_nbytes=1000)(jobs)
    assert_allclose([model.transform(X) for model in models], expected, rtol=0, atol=1e-10)


def write_tree(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{content}\n")
    return root


def cgroup_v2(group, limit, used, reclaimable=0, active=0):
    return {
        f"sys/fs/cgroup/{group}/memory.max": limit,
        f"sys/fs/cgroup/{group}/memory.current": used,
        f"sys/fs/cgroup/{group}/memory.stat": (
            f"shmem 7\ninactive_file {reclaimable}\nactive_file {active}"
        ),
    }


IN_A_JOB = {"proc/self/cgroup": "0::/pod/job"}
CGROUP_V1 = {
    "proc/self/cgroup": "5:cpu:/other\n4:memory:/job",
    "sys/fs/cgroup/memory/job/memory.limit_in_bytes": 90 * MB,
    "sys/fs/cgroup/memory/job/memory.usage_in_bytes": 30 * MB,
    "sys/fs/cgroup/memory/job/memory.stat": (
        f"inactive_file 1\ntotal_inactive_file {MB}\nactive_file 1\ntotal_active_file {MB}"
    ),
}
LIMITS = {
    "no cgroup": ({}, 512),
    "no limit": (cgroup_v2(".", "max", 30 * MB), 512),
    "container": (cgroup_v2(".", 100 * MB, 30 * MB), 70),
    "page cache": (cgroup_v2(".", 100 * MB, 30 * MB, 20 * MB), 90),
    "files read twice": (cgroup_v2(".", 100 * MB, 95 * MB, 5 * MB, 60 * MB), 70),
    "over the limit": (cgroup_v2(".", 100 * MB, 101 * MB), 0),
    "own group": (IN_A_JOB | cgroup_v2("pod/job", 50 * MB, MB) | cgroup_v2("pod", "max", MB), 49),
    "parent": (IN_A_JOB | cgroup_v2("pod/job", 50 * MB, MB) | cgroup_v2("pod", 9 * MB, MB), 8),
    "another group": (IN_A_JOB | cgroup_v2("pod/other", 2 * MB, MB), 512),
    "version 1": (CGROUP_V1, 62),
}


@pytest.mark.parametrize("case", LIMITS)
def test_available_bytes(tmp_path, case):
    files, megabytes = LIMITS[case]
    machine = {"proc/meminfo": "MemTotal: 900000 kB\nMemAvailable: 500000 kB"}
    assert system.available_bytes(write_tree(tmp_path, machine | files)) == megabytes * MB


@pytest.fixture
def container_of_100_mb(tmp_path, monkeypatch):
    root = write_tree(tmp_path, cgroup_v2(".", 100 * MB, 0))
    monkeypatch.setattr(system, "available_bytes", partial(system.available_bytes, root))


@pytest.mark.usefixtures("container_of_100_mb")
@pytest.mark.parametrize(("formulation", "n"), [("centered", 4000), ("paper", 2000)])
def test_a_fit_too_large_for_the_container_is_refused_before_allocating(formulation, n):
    X, y, groups = data(n, 2)
    model = MDA(formulation=formulation, n_landmarks=None, solver="direct", calibration=None)
    model.fit(X[:60], y[:60], groups[:60])
    expected = model.predict(X)
    message = rf"{n:,} rows needs 0\.\d\d GB of memory, and 0\.10 GB are available"
    with traced_peak() as peak:
        with pytest.raises(MemoryError, match=message):
            model.fit(X, y, groups)
        assert peak() < 8 * n * n / 10
    assert_array_equal(model.predict(X), expected)


@pytest.mark.usefixtures("container_of_100_mb")
def test_an_exact_fit_iterates_where_no_matrix_fits_until_that_does_not_fit_either():
    X, y, groups = data(4000, 2)
    with traced_peak() as peak:
        assert MDA(n_landmarks=None, calibration=None).fit(X, y, groups).transform(X[:5]).any()
        assert peak() < 100 * MB
    with pytest.raises(MemoryError, match=r"40,000 rows needs 0\.\d\d GB"):
        MDA(n_landmarks=None).fit(*data(40_000, 2))


@pytest.mark.usefixtures("container_of_100_mb")
def test_a_gram_matrix_too_large_for_the_container_is_refused():
    with pytest.raises(MemoryError, match=r"5,000 x 5,000 kernel matrix needs 0\.20 GB"):
        gram(data(5000, 2)[0])


@pytest.mark.usefixtures("container_of_100_mb")
def test_a_fit_that_needs_every_eigenvector_is_refused_before_the_kernel(monkeypatch):
    monkeypatch.delattr(native, "median_bandwidth")
    with pytest.raises(MemoryError, match=r"2,000 rows needs 0\.35 GB"):
        SCA(0.9, n_landmarks=None).fit(*data(2000, 2))


def with_dask(count, X, y, groups, *, frame):
    X, y, groups = (pytest.importorskip("dask.array").from_array(a, 1500) for a in (X, y, groups))
    if frame:
        X, y, groups = map(pytest.importorskip("dask.dataframe").from_dask_array, (X, y, groups))
    MDA(n_landmarks=count).fit(X, y, groups)


WAYS_TO_LANDMARKS = {
    "fit": lambda count, *rows: MDA(n_landmarks=count).fit(*rows),
    "partial_fit": lambda count, *rows: MDA(n_landmarks=count).partial_fit(*rows),
    "array": lambda count, *rows: MDA(n_landmarks=rows[0][:count]).fit(*rows),
    "search": lambda count, *rows: MDACV(n_landmarks=count).fit(*rows),
    "compare": lambda count, *rows: compare({"a": MDA(n_landmarks=count)}, *rows),
    "dask array": partial(with_dask, frame=False),
    "dask frame": partial(with_dask, frame=True),
}


@pytest.mark.usefixtures("container_of_100_mb")
@pytest.mark.parametrize("way", WAYS_TO_LANDMARKS)
def test_too_many_landmarks_are_refused_before_the_draw(way, monkeypatch):
    monkeypatch.delattr(Averages, "of")
    monkeypatch.delattr(native, "median_bandwidth")
    with pytest.raises(MemoryError, match=r"2,000 landmarks needs 0\.38 GB.* up to about 1,020"):
        WAYS_TO_LANDMARKS[way](2000, *data(6000, 2))


@pytest.mark.usefixtures("container_of_100_mb")
def test_a_large_count_of_landmarks_is_no_fault_with_few_rows():
    assert len(MDA(n_landmarks=5000).fit(*data(30, 2)).landmarks_) == 1000


@posix_only
def test_a_fit_too_large_for_any_machine_is_refused():
    with pytest.raises(MemoryError, match=r"1,000,000 rows needs \d+,\d{3}\.\d\d GB"):
        MDA(bandwidth=1.0, n_landmarks=None, solver="direct").fit(*data(10**6, 1))


@pytest.mark.parametrize("head", ["gaussian", "1nn"])
def test_predict_holds_only_its_output_and_a_chunk(head):
    model = MDA(head=head).fit(*data(100, 16))
    # A float64 copy of these rows would take 38 MB, and their kernel 240 MB.
    rows = np.tile(data(1000, 16)[0].astype(np.float32), (300, 1))
    with traced_peak() as peak:
        labels = model.predict(rows)
        assert peak() < labels.nbytes + 5 * MB
    assert_array_equal(labels, np.tile(model.predict(rows[:1000]), 300))


@pytest.mark.skipif(sys.platform != "linux", reason="reads an ELF file")
def test_the_core_loads_beside_an_old_libgomp():
    # The module names each symbol version that it needs. PyTorch 2.4's libgomp ends at 4.5.
    assert b"OMP_5." not in Path(_core.__file__).read_bytes()
