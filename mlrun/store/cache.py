"""The cache that runs share, as a folder with one file for each value.

A file holds a checksum and then the value, as plain bytes or as a model file. There is no index and no lock, so
commands can share the folder, be killed, or have it deleted under them. A file that cannot be read or written counts as
absent, and so does one that is half written, since its checksum is wrong.
"""

import hashlib
import io
import logging
import math
import os
import re
import shutil
import stat
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from mlrun.core.cache import NO_CACHE, Cache
from mlrun.core.errors import MlrunError, UsageError
from mlrun.core.versions import software_fingerprint
from mlrun.store import layout
from mlrun.store.model_file import load_object, save_object

# Set to 1, it acts as `--no-cache` for every command. Names that begin with MLRUN_ belong to another project.
_NO_CACHE_VARIABLE = "NO_MLRUN_CACHE"

# `--debug` shows this log.
_logger = logging.getLogger("mlrun.warnings.cache")

# Only files with such names are ever deleted.
_OWN_FILE = re.compile(r"[0-9a-f]{32}\.value")
_CHECKSUM_BYTES = hashlib.sha256().digest_size
# Comes before a value that is plain bytes. A model file begins with "PK".
_BYTES_MARK = b"bytes"
# A file takes whole blocks of the disk.
_BLOCK_BYTES = 4096
# Bounds the time that each run spends on looking through the folder.
_MAX_FILES = 20_000
# Writing is some twenty times faster than this, so keeping a value adds a few percent at most to computing it.
_BYTES_ALWAYS_KEPT = 1_000_000
_BYTES_PER_SECOND_SAVED = 30_000_000
# As shares of the size limit: the largest value, and how much a run adds before it evicts.
_LARGEST_SHARE = 0.25
_SHARE_BETWEEN_EVICTIONS = 0.1
# The last of the disk is left to the run itself.
_FREE_BYTES_TO_LEAVE = 200_000_000


class _File(NamedTuple):
    last_used: float
    n_bytes: int
    path: str


def open_cache(max_bytes: int, no_cache: bool) -> Cache:
    """Return the working folder's cache, unless it is turned off. Nothing is created until a value is kept."""
    if no_cache or not max_bytes or os.environ.get(_NO_CACHE_VARIABLE, "0") not in ("", "0"):
        return NO_CACHE
    return FolderCache(layout.RUNS.absolute() / layout.CACHE, max_bytes)


def clear_folder(folder: Path) -> int:
    """Delete the values in a cache's folder, and return the bytes that this frees."""
    try:
        files = _own_files(folder)
        for file in files:
            Path(file.path).unlink(missing_ok=True)
    except OSError as error:
        raise UsageError(f"Cannot clear {folder}: {error.strerror}.", hint="Check its permissions.") from error
    return sum(file.n_bytes for file in files)


class FolderCache(Cache):
    """Holds at most `max_bytes`, and evicts the values that were used longest ago."""

    is_on = True

    def __init__(self, folder: Path, max_bytes: int) -> None:
        super().__init__()
        self._folder = folder
        self._max_bytes = max_bytes
        self._software = software_fingerprint()
        self._bytes_since_eviction = 0

    def get(self, key: str) -> Any:
        path = self._path(key)
        try:
            content = path.read_bytes()
            if content[:_CHECKSUM_BYTES] != _checksum(path, memoryview(content)):
                raise OSError("its checksum is wrong")
            is_bytes = content.startswith(_BYTES_MARK, _CHECKSUM_BYTES)
            value = content[_CHECKSUM_BYTES + len(_BYTES_MARK) :] if is_bytes else load_object(io.BytesIO(content))
        except FileNotFoundError:
            return None
        except (OSError, MlrunError) as error:
            _logger.info("Cannot read %s: %s", path, error)
            return None
        # A read-only cache is still read.
        with suppress(OSError):
            os.utime(path)
        return value

    def put(self, key: str, value: Any, seconds: float = math.inf) -> None:
        path = self._path(key)
        buffer = io.BytesIO()
        buffer.seek(_CHECKSUM_BYTES)
        try:
            if isinstance(value, bytes):
                buffer.writelines([_BYTES_MARK, value])
            else:
                save_object(value, buffer)
            content = buffer.getbuffer()
            if self.is_worth_keeping(len(content), seconds):
                content[:_CHECKSUM_BYTES] = _checksum(path, content)
                self._write(path, content)
        except (OSError, MemoryError, MlrunError) as error:
            _logger.info("Cannot write %s: %s", path, error)

    def is_worth_keeping(self, n_bytes: int, seconds: float) -> bool:
        worth = _BYTES_ALWAYS_KEPT + _BYTES_PER_SECOND_SAVED * seconds
        return n_bytes <= min(worth, _LARGEST_SHARE * self._max_bytes)

    def close(self) -> None:
        try:
            self._evict()
        except OSError as error:
            _logger.info("Cannot evict from %s: %s", self._folder, error)

    def _path(self, key: str) -> Path:
        name = hashlib.sha256(f"{self._software} {key}".encode()).hexdigest()[:32]
        return self._folder / f"{name}.value"

    def _write(self, path: Path, content: memoryview) -> None:
        gitignore = self._folder / ".gitignore"
        if not gitignore.exists():
            self._folder.mkdir(parents=True, exist_ok=True)
            gitignore.write_text("*\n")
        if shutil.disk_usage(self._folder).free < len(content) + _FREE_BYTES_TO_LEAVE:
            raise OSError("the disk is nearly full")
        with open(path, "wb", opener=_open_privately) as file:
            file.write(content)
        self._bytes_since_eviction += _on_disk(len(content))
        if self._bytes_since_eviction > _SHARE_BETWEEN_EVICTIONS * self._max_bytes:
            self._evict()

    def _evict(self) -> None:
        self._bytes_since_eviction = 0
        total_bytes = 0
        latest_first = sorted(_own_files(self._folder), reverse=True)
        for count, file in enumerate(latest_first, start=1):
            total_bytes += file.n_bytes
            if total_bytes > self._max_bytes or count > _MAX_FILES:
                Path(file.path).unlink(missing_ok=True)


def _open_privately(path: str, flags: int) -> int:
    """A value can hold training rows, and `--out` may have put the run itself where others cannot read it."""
    return os.open(path, flags, stat.S_IRUSR | stat.S_IWUSR)


def _checksum(path: Path, content: memoryview) -> bytes:
    """It covers the name too, so that a file cannot stand in for another."""
    sha256 = hashlib.sha256(path.name.encode())
    sha256.update(content[_CHECKSUM_BYTES:])
    return sha256.digest()


def _on_disk(n_bytes: int) -> int:
    return math.ceil(n_bytes / _BLOCK_BYTES) * _BLOCK_BYTES


def _own_files(folder: Path) -> list[_File]:
    if not folder.exists():
        return []
    files = []
    with os.scandir(folder) as entries:
        for entry in entries:
            # Another command may be evicting too.
            with suppress(FileNotFoundError):
                if _OWN_FILE.fullmatch(entry.name) and entry.is_file():
                    status = entry.stat()
                    files.append(_File(status.st_mtime, _on_disk(status.st_size), entry.path))
    return files
