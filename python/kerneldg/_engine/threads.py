"""Limits on the BLAS's threads.

numpy, scipy and OpenMP each keep a pool whose idle threads spin. On small problems they take
cores from one another, and a fit can be many times slower than on one thread.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from importlib import import_module
from typing import Any

from threadpoolctl import ThreadpoolController

# Below the work of a Cholesky factorisation of this size, one thread is as fast as two.
_SERIAL_BELOW = 800


@cache
def _pools() -> list[Any]:
    import_module("scipy.linalg")
    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


class _Limits:
    """The BLAS has one setting for the whole process, so overlapping limits share it."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.active: list[int] = []
        self.original: list[int] = []

    def _apply(self) -> None:
        for pool, original in zip(_pools(), self.original, strict=True):
            pool.set_num_threads(min([original, *self.active]))

    @contextmanager
    def hold(self, limit: int) -> Iterator[None]:
        if not limit:
            yield
            return
        with self.lock:
            if not self.active:
                self.original = [pool.num_threads or 1 for pool in _pools()]
            self.active.append(limit)
            self._apply()
        try:
            yield
        finally:
            with self.lock:
                self.active.remove(limit)
                self._apply()

    def renew_lock(self) -> None:
        self.lock = threading.Lock()


_LIMITS = _Limits()
if hasattr(os, "register_at_fork"):  # Another thread may hold the lock at the moment of a fork.
    os.register_at_fork(after_in_child=_LIMITS.renew_lock)


def blas_threads(threads: int, size: float = _SERIAL_BELOW) -> AbstractContextManager[None]:
    """Use at most `threads` (0 for no limit), and one if the matrices' side is small."""
    return _LIMITS.hold(1 if size < _SERIAL_BELOW else threads)
