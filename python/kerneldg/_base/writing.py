"""Writing a file: whole or not at all, over its own kind only, and as private as its sources."""

import os
import re
import secrets
import signal
import stat
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

_ENDINGS = [number for number in signal.Signals if number.name in ("SIGTERM", "SIGHUP")]
# Enough for the header of a wide table, and for the first sections of a report.
_HEAD_BYTES = 2**22


@dataclass(frozen=True)
class FileKind:
    """A kind of output, which is known by how a file begins and never by its name."""

    name: str
    recognises: Callable[[bytes], object]

    @staticmethod
    def starting(name: str, pattern: bytes) -> "FileKind":
        return FileKind(name, re.compile(pattern, re.DOTALL).match)

    def check_replaceable(self, path: Path, option: str = "--overwrite") -> None:
        """Refuse a file that is neither empty nor an earlier output of this kind."""
        if not path.is_file():
            return
        with path.open("rb") as file:
            head = file.read(_HEAD_BYTES)
        if head and not self.recognises(head):
            raise FileExistsError(
                f"{path} exists, and is not {self.name}. Write to another file, or pass {option} "
                "to replace it."
            )


@contextmanager
def _removed_afterwards(file: Path) -> Iterator[None]:
    """Remove the file after the block, or when a signal ends the process without unwinding it."""

    def end(number: int, _: object) -> None:
        file.unlink(missing_ok=True)
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)
        raise SystemExit(128 + number)  # A container's first process survives the signal.

    # Only the main thread may set handlers, and a caller's own choice, such as nohup's, stands.
    main = threading.current_thread() is threading.main_thread()
    taken = [number for number in _ENDINGS if main and signal.getsignal(number) == signal.SIG_DFL]
    try:
        for number in taken:
            signal.signal(number, end)
        yield
    finally:
        if file.exists():
            file.unlink()
        for number in taken:
            signal.signal(number, signal.SIG_DFL)


def _is_stream(path: Path) -> bool:
    """Whether the path is a device or a pipe, which must be written to, not replaced."""
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder; give the name of a file to write.")
    return path.exists() and not path.is_file()


@contextmanager
def _temporary_beside(path: Path, mode: int = 0o666) -> Iterator[Path]:
    target = path.resolve()
    if not target.parent.is_dir():
        folder = target.parent if path.is_symlink() else path.parent
        raise FileNotFoundError(f"The folder {folder} does not exist.")
    temporary = target.with_name(f".partial-{secrets.token_hex(4)}{target.suffix}")
    with _removed_afterwards(temporary):
        try:
            temporary.touch(mode, exist_ok=False)
        except OSError as error:
            reason = f"cannot write in its folder ({error.strerror}). Choose another."
            raise OSError(error.errno, reason, str(path)) from None
        yield temporary


def check_writable(path: Path) -> None:
    """Raise now what `replacing` would raise after the work. Only a trial tells for a folder."""
    if not _is_stream(path):
        with _temporary_beside(path):
            pass
    if path.exists() and not os.access(path, os.W_OK):
        raise PermissionError(f"{path} is read-only. Write to another file.")


def _gates(source: Path, target: Path) -> Iterator[tuple[os.stat_result, int]]:
    """What a reader of `source` must pass and one of `target` need not, with the bit to pass it."""
    if str(source) == "-":  # A redirected file has a mode of its own. A pipe's says nothing.
        with suppress(OSError):
            if stat.S_ISREG((status := os.fstat(0)).st_mode):
                yield status, stat.S_IROTH
    elif source.is_file():
        yield source.stat(), stat.S_IROTH
        for folder in set(source.resolve().parents) - set(target.parents):
            yield folder.stat(), stat.S_IXOTH


def _mode_for(path: Path, sources: Iterable[Path]) -> int:
    """The mode that the file has or would get, closed to whoever cannot read every source."""
    target = path.resolve()
    with _temporary_beside(path) as trial:
        new = trial.stat()
    mode = stat.S_IMODE((target.stat() if target.exists() else new).st_mode)
    for status, bit in (gate for source in sources for gate in _gates(source, target)):
        group, others = bool(status.st_mode & bit << 3), bool(status.st_mode & bit)
        if status.st_gid != new.st_gid:  # either class may then have members of both
            group = others = group and others
        mode &= stat.S_IRWXU | stat.S_IRWXG * group | stat.S_IRWXO * others
    return mode


@contextmanager
def replacing(path: str | os.PathLike[str], sources: Iterable[Path] = ()) -> Iterator[Path]:
    """Yield a temporary file beside `path`, and move it there if the block succeeds.

    At no time is it more readable than any of `sources`, the files that it is made from.
    """
    if _is_stream(Path(path)):
        yield Path(path)
        return
    target, mode = Path(path).resolve(), _mode_for(Path(path), sources)
    with _temporary_beside(Path(path), 0o600) as temporary:
        with suppress(PermissionError):  # Some file systems have no modes to set.
            temporary.chmod(mode)
        yield temporary
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        temporary.replace(target)
