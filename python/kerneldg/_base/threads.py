"""Threads: limits on the BLAS's, many fits on one budget, and Ctrl-C in compiled code."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import Any, ParamSpec, TypeVar

from threadpoolctl import ThreadpoolController

from . import native
from .system import CALLERS_OPENMP_LIMIT, usable_cores

# Limits on the BLAS's threads.
#
# numpy, scipy and OpenMP each keep a pool whose idle threads spin. On small problems they take
# cores from one another, and a fit can be many times slower than on one thread.
#
# Most BLAS libraries have one limit for the whole process. OpenBLAS built on OpenMP obeys OpenMP's
# limit, which each thread has for itself, and threadpoolctl may limit MKL by thread too.


Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

# Below the work of a Cholesky factorisation of this size, one thread is as fast as two.
_SERIAL_BELOW = 800
_MACHINE_CORES = os.cpu_count() or 1


@dataclass(frozen=True)
class _Pools:
    """threadpoolctl's controllers, by the reach of their limit."""

    of_process: list[Any]
    of_thread: list[Any]
    nothing: ThreadpoolController  # selects no library


@cache
def _pools() -> _Pools:
    import_module("scipy.linalg")
    found = ThreadpoolController()
    blas = found.select(user_api="blas").lib_controllers
    of_thread = [pool for pool in blas if "MKL_Set_Num_Threads_Local" in pool.check_symbols]
    on_openmp = [
        pool
        for pool in blas
        if pool.internal_api == "openblas" and pool.threading_layer == "openmp"
    ]
    if on_openmp:
        on_openmp += found.select(internal_api="flexiblas").lib_controllers  # a front for it
        of_thread += found.select(user_api="openmp").lib_controllers
    of_process = [pool for pool in blas if pool not in of_thread + on_openmp]
    return _Pools(of_process, of_thread, found.select(user_api=[]))


def _counts(pools: list[Any]) -> list[int]:
    return [pool.num_threads or 1 for pool in pools]


class _ProcessLimits:
    """Calls that overlap share the lowest of their limits."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.active: list[tuple[int, int]] = []  # thread and limit
        self.original: dict[Any, int] = {}
        self.left_at: dict[Any, int] = {}

    def _apply(self) -> None:
        pools = _pools().of_process
        for pool, count in zip(pools, _counts(pools), strict=True):
            if count != self.left_at.get(pool):  # Someone else has set it, and that must stand.
                self.original[pool] = count
            wanted = min([self.original[pool], *(limit for _, limit in self.active)])
            if wanted != count:
                # From threadpoolctl 3.8, a thread that sets OpenBLAS's limit locks the others out
                # until it leaves a `with` block.
                with _pools().nothing.limit():
                    pool.set_num_threads(wanted)
        self.left_at = dict(zip(pools, _counts(pools), strict=True)) if self.active else {}

    @contextmanager
    def hold(self, limit: int) -> Iterator[None]:
        entry = threading.get_ident(), limit
        try:
            with self.lock:
                self.active.append(entry)
                self._apply()
            yield
        finally:
            with self.lock:
                self.active.remove(entry)
                self._apply()

    def forget_other_threads(self) -> None:
        """A forked child has none of them, so their lock and limits would never be released."""
        self.lock = threading.Lock()
        if self.active:
            self.active = [entry for entry in self.active if entry[0] == threading.get_ident()]
            self._apply()


_LIMITS = _ProcessLimits()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_LIMITS.forget_other_threads)


@contextmanager
def _in_this_thread(limits: list[int], of_core: int) -> Iterator[None]:
    pools = _pools().of_thread
    before, token = _counts(pools), CALLERS_OPENMP_LIMIT.set(of_core)
    try:
        for pool, limit in zip(pools, limits, strict=True):
            pool.set_num_threads(limit)
        yield
    finally:
        for pool, count in zip(pools, before, strict=True):
            pool.set_num_threads(count)
        CALLERS_OPENMP_LIMIT.reset(token)


@contextmanager
def _at_most(limit: int) -> Iterator[None]:
    limits = [min(count, limit) for count in _counts(_pools().of_thread)]
    own = _in_this_thread(limits, native.default_threads()) if limits else nullcontext()
    with own, _LIMITS.hold(limit):
        yield


def blas_threads(threads: int, size: float = _SERIAL_BELOW) -> AbstractContextManager[None]:
    """Use at most `threads` (0 for every usable core), and one if the matrices' side is small."""
    if not threads and size >= _SERIAL_BELOW and usable_cores() >= _MACHINE_CORES:
        return nullcontext()
    return _at_most(1 if size < _SERIAL_BELOW else min(threads or _MACHINE_CORES, usable_cores()))


def with_these_limits(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """`function`, for another thread to run under the limits of this one."""
    limits, of_core = _counts(_pools().of_thread), native.default_threads()

    def limited(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        with _in_this_thread(limits, of_core):
            return function(*args, **kwargs)

    return limited


# Ctrl-C during compiled code that cannot be stopped.


def interruptibly(run: Callable[[], Result], *, long: bool = True) -> Result:
    """Call `run`, on a helper thread if it is `long`. It must release the GIL.

    After Ctrl-C it finishes unheeded, so it must write to nothing that the caller will use again.
    """
    if not long:
        return run()
    executor = ThreadPoolExecutor(1)
    future = executor.submit(with_these_limits(run))
    executor.shutdown(wait=False)
    while not future.done():
        wait([future], timeout=0.2)
    return future.result()


# Running many fits on a budget of threads.


Task = TypeVar("Task")

# Below this many rows, fits run side by side with one thread each. Above it they take turns with
# all the threads, which is as fast and holds one n x n matrix at a time.
_SIDE_BY_SIDE_BELOW = 3000


def _workers(threads: int, n_rows: int, n_tasks: int) -> int:
    cores = native.default_threads()
    return max(1, min(threads or cores, cores, n_tasks)) if n_rows < _SIDE_BY_SIDE_BELOW else 1


def threads_per_task(threads: int, n_rows: int, n_tasks: int) -> int:
    """What each task of `run_tasks` may use."""
    return 1 if _workers(threads, n_rows, n_tasks) > 1 else threads


def run_tasks(
    run: Callable[[Task], Result], tasks: Sequence[Task], threads: int, n_rows: int
) -> list[Result]:
    """The results, in order. After an error or Ctrl-C, tasks under way finish unheeded."""
    workers = _workers(threads, n_rows, len(tasks))
    with blas_threads(1 if workers > 1 else threads, n_rows):
        if workers == 1:
            return list(map(run, tasks))
        pool = ThreadPoolExecutor(workers)
        try:
            return list(pool.map(with_these_limits(run), tasks))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
