"""Sharing a process and a machine: thread limits, CPU quotas and scipy's LAPACK."""

import ctypes
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from threadpoolctl import ThreadpoolController, threadpool_info, threadpool_limits

from helpers import sites
from kerneldg import KFD, _core, gram
from kerneldg._base import native, system, threads
from kerneldg._base.threads import blas_threads, run_tasks
from kerneldg._engine import lapack


def limits(api="blas"):
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == api}


def elsewhere(function):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


@pytest.fixture
def cores(monkeypatch):
    def allow(count):
        monkeypatch.setattr(system, "count_cores", lambda: count)
        system.usable_cores.cache_clear()

    monkeypatch.setattr(threads, "_MACHINE_CORES", 8)
    allow(8)
    yield allow
    system.usable_cores.cache_clear()


@pytest.fixture
def granted(monkeypatch):
    """The thread counts that the core gets for kernel matrices."""
    counts = []
    monkeypatch.setattr(_core, "gram", lambda *arguments: counts.append(arguments[-1]))
    return counts


@pytest.fixture
def shared_blas():
    if not threads._pools().of_process or limits() == {1}:
        pytest.skip("needs a threaded BLAS with one limit for the process")


@pytest.mark.usefixtures("shared_blas")
def test_limits_are_left_as_found_and_free_for_other_threads():
    def set_and_read():
        with threadpool_limits(1):
            return limits()

    before = threadpool_info()
    X, y, domain = sites(400, 3)
    KFD(n_jobs=1).fit(X, y, domain).predict(X)
    assert threadpool_info() == before
    assert elsewhere(set_and_read) == {1}


@pytest.mark.usefixtures("shared_blas")
def test_a_limit_that_ends_during_a_call_is_not_brought_back():
    before, theirs, ours = limits(), threadpool_limits(1), blas_threads(1)
    theirs.__enter__()
    with ThreadPoolExecutor(1) as other:
        other.submit(ours.__enter__).result()
        theirs.__exit__(None, None, None)
        other.submit(ours.__exit__, None, None, None).result()
    assert limits() == before


@pytest.mark.usefixtures("shared_blas")
def test_overlapping_calls_restore_the_limit_whichever_ends_last():
    before, first, second = limits(), blas_threads(1), blas_threads(1)
    with ThreadPoolExecutor(1) as other:
        first.__enter__()
        other.submit(second.__enter__).result()
        first.__exit__(None, None, None)
        assert limits() == {1}
        other.submit(second.__exit__, None, None, None).result()
    assert limits() == before


@pytest.mark.skipif(not native.config()["openmp"], reason="needs OpenMP")
@pytest.mark.skipif(sys.platform == "win32", reason="the core shares no OpenMP runtime there")
@pytest.mark.usefixtures("cores")
def test_a_blas_on_openmp_is_limited_in_workers_too_but_not_the_core(monkeypatch, granted):
    found = ThreadpoolController()
    openmp = found.select(user_api="openmp")
    pools = threads._Pools([], openmp.lib_controllers, found.select(user_api=[]))
    monkeypatch.setattr(threads, "_pools", lambda: pools)
    with openmp.limit(limits=3):
        with blas_threads(1):
            assert limits("openmp") == {1}
            gram(np.eye(400))
        assert granted == [3]
        assert run_tasks(lambda _: limits("openmp"), range(3), 0, 10) == [{1}] * 3
        assert limits("openmp") == {3}


def test_threads_follow_a_cpu_quota(cores, granted):
    cores(1)
    for n_jobs in (None, -1, 4):
        gram(np.eye(400), n_jobs=n_jobs)
    assert granted == [1, 1, 1]
    assert set(run_tasks(lambda _: threading.get_ident(), range(4), 0, 10)) == {
        threading.get_ident()
    }
    with blas_threads(0):
        assert limits() <= {1}


@pytest.mark.usefixtures("cores")
def test_every_core_without_openmp(monkeypatch):
    monkeypatch.setattr(_core, "config", lambda: {"openmp": False, "threads": 1})
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert [native.threads_from(n_jobs) for n_jobs in (-1, -3)] == [8, 6]
    everyone = threading.Barrier(8, timeout=20)
    assert sorted(run_tasks(lambda _: everyone.wait(), range(8), 0, 10)) == list(range(8))


@pytest.fixture
def lapack_with(monkeypatch):
    """Put a dpotrf with the given C signature in the place of scipy's."""

    def install(function, signature):
        types = ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p
        new = ctypes.PYFUNCTYPE(*types)(("PyCapsule_New", ctypes.pythonapi))
        routines = {"dpotrf": new(ctypes.cast(function, ctypes.c_void_p), signature, None)}
        monkeypatch.setattr(lapack, "cython_lapack", SimpleNamespace(__pyx_capi__=routines))
        lapack._routine.cache_clear()

    yield install
    lapack._routine.cache_clear()


def test_lapack_with_64_bit_integers(lapack_with):
    wide, real = ctypes.POINTER(ctypes.c_int64), ctypes.POINTER(ctypes.c_double)

    @ctypes.CFUNCTYPE(None, ctypes.c_void_p, wide, real, wide, wide)
    def dpotrf(_, n, a, stride, info):
        A = np.ctypeslib.as_array(a, (n[0], stride[0]))
        if np.linalg.eigvalsh(A)[0] > 0:
            A[:] = np.linalg.cholesky(A).T
        else:
            info[0] = 2**32  # zero, if read as 32 bits

    lapack_with(dpotrf, b"void (char *, int64_t *, double *, int64_t *, int64_t *)")
    A = np.array([[4.0, 2], [2, 10]])
    assert lapack.cholesky_in_place(A)
    assert_allclose(A, [[2, 1], [0, 3]])
    assert not lapack.cholesky_in_place(-np.eye(2))
    lapack_with(dpotrf, b"void (char *, odd_int *, double *, odd_int *, odd_int *)")
    with pytest.raises(RuntimeError, match=r"LAPACK of scipy .* odd_int"):
        lapack.cholesky_in_place(A)
