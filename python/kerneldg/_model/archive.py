"""The container: an uncompressed zip of `model.json`, numbered arrays and their checksums."""

import hashlib
import json
import math
import os
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from typing import Any, BinaryIO, cast

import numpy as np

from .. import __version__
from .._base import Array

FORMAT, FORMAT_VERSION = "kerneldg model", 3
# Numbers, booleans, dates and text.
PLAIN_KINDS = "fiubMmUS"

_HEADER, _SUMS = "model.json", "SHA256SUMS"
# A later version may compress its header. This much of it is unpacked to find that out.
_MOST_HEADER_BYTES = 2**26


class Refusal(ValueError):
    """A file that is whole, but not for us. The message goes on from the file's name."""


def _entry(name: str) -> zipfile.ZipInfo:
    info = zipfile.ZipInfo(name)  # with a fixed date, so equal models give equal files
    info.external_attr = 0o644 << 16
    return info


def write_archive(path: Path, header: dict[str, Any], arrays: Sequence[Array]) -> None:
    text = json.dumps({"format": FORMAT, **header, "arrays": len(arrays)}, allow_nan=False).encode()
    sums = {_HEADER: hashlib.sha256(text)}
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(_entry(_HEADER), text)
        for number, array in enumerate(arrays):
            digest = sums[f"{number}.npy"] = hashlib.sha256()
            with archive.open(_entry(f"{number}.npy"), "w", force_zip64=True) as file:

                def write(data: bytes, update: Any = digest.update, to: Any = file) -> None:
                    update(data)
                    to.write(data)

                both = cast(BinaryIO, SimpleNamespace(write=write))
                np.lib.format.write_array(both, array, version=(1, 0), allow_pickle=False)
        lines = (f"{digest.hexdigest()}  {name}\n" for name, digest in sums.items())
        archive.writestr(_entry(_SUMS), "".join(lines))


class Archive:
    """Opening one reads only its header, which in every version says what the file is."""

    def __init__(self, file: BinaryIO) -> None:
        foreign = Refusal("is not a kerneldg model file.")
        if file.read(4) != b"PK\x03\x04":
            raise foreign
        self._zip, self._size = zipfile.ZipFile(file), os.fstat(file.fileno()).st_size
        if _HEADER not in self._zip.namelist():
            raise foreign
        with self._zip.open(_HEADER) as entry:
            claimed = self._zip.getinfo(_HEADER).file_size
            self.header = json.loads(entry.read(min(claimed, max(self._size, _MOST_HEADER_BYTES))))
        if not isinstance(self.header, dict) or self.header.get("format") != FORMAT:
            raise foreign
        self.version = self.header["format_version"]
        self.written_by = str(self.header.get("written_by", "unknown"))

    def check(self) -> None:
        # Before all else, which a later version may do in another way.
        if self.version > FORMAT_VERSION:
            raise Refusal(
                f"has format version {self.version}, from kerneldg {self.written_by}. This is "
                f"kerneldg {__version__}, which reads up to version {FORMAT_VERSION}: upgrade it."
            )
        self.check_size()
        if self.version != 1:  # whose migration checks a sum of its own
            self.check_sums()

    def check_size(self) -> None:
        """Bound the memory that loading takes by the file's own size."""
        entries = self._zip.infolist()
        if sum(entry.file_size for entry in entries) > self._size or any(
            entry.compress_type != zipfile.ZIP_STORED for entry in entries
        ):
            raise ValueError("its entries are compressed, or larger than the file")

    def check_sums(self) -> None:
        listed = {line[66:]: line[:64] for line in self._zip.read(_SUMS).decode().splitlines()}
        for name in set(self._zip.namelist()) - {_SUMS}:
            with self._zip.open(name) as entry:
                if hashlib.file_digest(cast(Any, entry), "sha256").hexdigest() != listed.get(name):
                    raise ValueError(f"the checksum of {name} does not match")

    def arrays(self) -> list[Array]:
        return [self._array(f"{number}.npy") for number in range(self.header["arrays"])]

    def _array(self, name: str) -> Array:
        with self._zip.open(name) as file:
            np.lib.format.read_magic(file)
            shape, _, dtype = np.lib.format.read_array_header_1_0(file)
            size = self._zip.getinfo(name).file_size - file.tell()
            if (
                dtype.kind not in PLAIN_KINDS
                or not dtype.itemsize
                or math.prod(shape) * dtype.itemsize != size
            ):
                raise ValueError(f"{name} is not the array that it claims to be")
            file.seek(0)
            array: Array = np.lib.format.read_array(file, allow_pickle=False)
            return array


@contextmanager
def opened(path: str | os.PathLike[str]) -> Iterator[Archive]:
    """A checked file. Whatever goes wrong in the block is reported as that file's fault."""
    with open(path, "rb") as file:
        try:
            archive = Archive(file)
            archive.check()
            yield archive
        except Refusal as refusal:
            raise ValueError(f"{path} {refusal}") from None
        except (MemoryError, ImportError):
            raise
        except Exception as error:  # zipfile, json and numpy each have several ways to fail
            raise ValueError(
                f"{path} is truncated or damaged ({error}). Copy or save it again."
            ) from error
