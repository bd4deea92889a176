"""A file's bytes, unpacked, and its text."""

import bz2
import codecs
import gzip
import io
import lzma
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO, Any

import pyarrow as pa

from mlrun.core.encoding import WESTERN, likely_encoding
from mlrun.core.errors import ConfigError, DataError, ReadingError

_SAMPLE_BYTES = 1 << 18


def _only_member(path: Path) -> str:
    with zipfile.ZipFile(path) as archive:
        files = [item for item in archive.infolist() if not item.is_dir()]
    files = [item for item in files if not PurePosixPath(item.filename).name.startswith(".")]
    if len(files) != 1 or files[0].flag_bits & 1:
        problem = "The archive is encrypted." if len(files) == 1 else f"The archive holds {len(files)} files."
        raise DataError(problem, hint="Unpack it and name the file with the data.", where=path.name)
    return files[0].filename


def _open_zip(path: Path) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:
        return archive.open(_only_member(path))


_UNPACKERS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": lambda path: io.BufferedReader(pa.input_stream(path, compression="zstd")),
    ".zip": _open_zip,
}


def is_packed(path: Path) -> bool:
    return path.suffix.lower() in _UNPACKERS


def format_suffix(path: Path) -> str:
    """The extension that names the format: `.csv` for `a.CSV.gz`."""
    if path.suffix.lower() == ".zip":
        return PurePosixPath(_only_member(path)).suffix.lower()
    return Path(path.stem if is_packed(path) else path).suffix.lower()


def open_bytes(path: Path) -> IO[bytes]:
    return _UNPACKERS[path.suffix.lower()](path) if is_packed(path) else path.open("rb")


def _telling_bytes(path: Path) -> bytes:
    """The first block with bytes outside ASCII, which alone say anything about the encoding and may come late."""
    with open_bytes(path) as stream:
        blocks = iter(lambda: stream.read(_SAMPLE_BYTES), b"")
        block = next((block for block in blocks if not block.isascii()), b"")
        # Reading on to the end of the line completes a UTF-8 character, but would halve one of UTF-16.
        return block if b"\0" in block else block + stream.readline(_SAMPLE_BYTES)


def _is_unmarked_utf16(path: Path) -> bool:
    """Without a byte-order mark, such text passes for ASCII with many zero bytes."""
    with open_bytes(path) as stream:
        start = stream.read(_SAMPLE_BYTES)
    return b"\0" in start and not start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))


@dataclass(frozen=True)
class TextFile:
    path: Path
    encoding: str

    @classmethod
    def at(cls, path: Path, encoding: str | None, legacy: str | None = None) -> "TextFile":
        """`legacy` is the encoding to expect of a file that is not Unicode."""
        try:
            "a".encode(encoding or "utf_8")
        except LookupError as error:
            hint = "Examples are utf-8, cp1252 and shift_jis."
            raise ConfigError(f"There is no encoding '{encoding}'.", hint=hint, key="data.encoding") from error
        if legacy and b"\0" in "a".encode(legacy) and _is_unmarked_utf16(path):
            return cls(path, legacy)
        encoding = encoding or likely_encoding(_telling_bytes(path), legacy or WESTERN)
        if encoding is None:
            hint = "If it is text, set data.encoding, for example to cp1251 or shift_jis."
            raise ReadingError("This is not text in UTF-8, UTF-16 or Windows-1252.", hint=hint, where=path.name)
        return cls(path, encoding)

    @property
    def is_utf8(self) -> bool:
        return self.encoding.lower().replace("-", "").replace("_", "") in ("utf8", "utf8sig")

    def open(self) -> IO[str]:
        return io.TextIOWrapper(open_bytes(self.path), "utf-8-sig" if self.is_utf8 else self.encoding, newline="")
