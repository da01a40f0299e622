"""What this process may use: its cores, its memory, optional libraries and a progress bar."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any, Protocol

from .messages import Message

# How many cores this process, and this thread, may use.


# OpenMP's limit as the caller left it, while ours on a BLAS that shares it is in force; else 0.
CALLERS_OPENMP_LIMIT = ContextVar("callers_openmp_limit", default=0)


def _quotas(root: Path) -> Iterator[int]:
    """A container's CPU quotas in cores, under cgroup versions 2 and 1."""
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with suppress(OSError, ValueError):  # "max" means no limit, and so does -1
            texts = [(root / "sys/fs/cgroup" / name).read_text() for name in names]
            quota, period = map(int, " ".join(texts).split())
            if quota > 0 and period > 0:
                yield -(-quota // period)


def count_cores(root: Path = Path("/")) -> int:
    """As `joblib.cpu_count`, which takes as long to import as a predictor may take to start."""
    limits = [os.cpu_count() or 1, *_quotas(root)]
    if hasattr(os, "sched_getaffinity"):
        limits.append(len(os.sched_getaffinity(0)))
    if asked := os.environ.get("LOKY_MAX_CPU_COUNT"):
        limits.append(int(asked))
    return max(1, min(limits))


@cache
def usable_cores() -> int:
    """The cores that the CPU affinity and a container's quota allow."""
    return count_cores()


if hasattr(os, "register_at_fork"):  # A worker may go on to pin itself to some cores.
    os.register_at_fork(after_in_child=usable_cores.cache_clear)


# Refuse an allocation that the machine, the container or the process limit cannot hold.
#
# Linux grants such an allocation and kills the process later, so asking first is the only way to
# give an error.


# Reading the limits takes longer than a fit this small.
_ALWAYS_FITS = 32 * 2**20

# Under the cgroup root, for versions 2 and 1: folder, limit, use, and the prefix of the
# statistics that include child groups.
_CGROUP_FILES = (
    ("", "memory.max", "memory.current", ""),
    ("memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
)
# Counted as use, but given up before a process is killed. A file that is read twice is "active".
_PAGE_CACHE = ("inactive_file", "active_file")


def _field(path: Path, name: str) -> int:
    words = path.read_text().split()
    return int(words[words.index(name) + 1])


def _cgroup_room(root: Path) -> Iterator[int]:
    groups = {Path()}
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            own = Path(line.split(":", 2)[-1].lstrip("/"))
            groups |= {own, *own.parents}
    for group in groups:
        for folder, limit, used, prefix in _CGROUP_FILES:
            base = root / "sys/fs/cgroup" / folder / group
            with suppress(OSError, ValueError):  # "max" means no limit
                room = int((base / limit).read_text()) - int((base / used).read_text())
                for pages in _PAGE_CACHE:
                    with suppress(OSError, ValueError):
                        room += _field(base / "memory.stat", prefix + pages)
                yield room


def available_bytes(root: Path = Path("/")) -> float:
    """The memory that this process can still take; infinity where the system does not tell."""
    room: list[float] = [float("inf"), *_cgroup_room(root)]
    with suppress(OSError, ValueError, AttributeError):
        room.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    with suppress(OSError, ValueError):
        room.append(1024 * _field(root / "proc/meminfo", "MemAvailable:"))
    if sys.platform == "win32" and root == Path("/"):
        import ctypes

        status = (ctypes.c_uint64 * 8)(64)  # MEMORYSTATUSEX, which starts with its own size
        if ctypes.windll.kernel32.GlobalMemoryStatusEx(status):
            room.append(status[2])  # ullAvailPhys
    with suppress(OSError, ValueError, ImportError):
        import resource

        limit, _ = resource.getrlimit(resource.RLIMIT_AS)
        if limit != resource.RLIM_INFINITY:
            room.append(limit - 1024 * _field(root / "proc/self/status", "VmSize:"))
    return max(0, min(room))


def has_room(n_bytes: float) -> bool:
    return n_bytes <= _ALWAYS_FITS or n_bytes <= available_bytes()


def require_memory(n_bytes: float, purpose: str, remedy: str, command: str | None = None) -> None:
    """Raise MemoryError, naming the size, unless `n_bytes` are available.

    `command` is the remedy on the command line, if that differs.
    """
    if n_bytes > _ALWAYS_FITS and n_bytes > (available := available_bytes()):
        cause = (
            f"{purpose} needs {n_bytes / 1e9:,.2f} GB of memory, and {available / 1e9:,.2f} GB "
            "are available."
        )
        raise MemoryError(Message(cause, python=remedy, command=command or remedy))


# Imports of optional dependencies.


def require(module: str, extra: str) -> Any:
    """Import a module, or say which extra brings it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(
            f"This needs {module.partition('.')[0]}. Install kerneldg with the extra '{extra}': "
            f'pip install ".[{extra}]" in a clone.'
        ) from error


# Progress bars, on standard error.


class Advance(Protocol):
    def __call__(self, n: int = 1, /) -> object: ...


@contextmanager
def progress_bar(total: int, description: str, enabled: bool) -> Iterator[Advance]:
    """Yield a function that counts finished steps."""
    if not enabled:
        yield lambda n=1: None
        return
    from tqdm.auto import tqdm

    with tqdm(total=total, desc=description) as bar:
        yield bar.update
