"""Chooses the reader for a file, and turns the ways a file can be unreadable into messages."""

import csv
import lzma
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

import pyarrow as pa

from mlrun.config.settings import Data
from mlrun.core.errors import DataError, ReadingError, did_you_mean
from mlrun.data.io.arff import Arff
from mlrun.data.io.delimited import Delimited
from mlrun.data.io.records import Records
from mlrun.data.io.source import FileDialect, Source
from mlrun.data.io.text_file import TextFile, format_suffix, open_bytes
from mlrun.data.io.typed import Frame, Parquet

_NO_HABITS = FileDialect()
_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_UNREAD_SUFFIXES = (".parquet", ".feather", ".pkl", ".npy", ".sav", ".dta", ".rds", ".pdf", ".html", ".xml", ".tar")


@contextmanager
def opened(data: Any, settings: Data, habits: FileDialect = _NO_HABITS, key: str = "") -> Iterator[Source]:
    """`data` is a path or a DataFrame, and `key` the config key that names it."""
    if not isinstance(data, str | PathLike):
        yield Frame(data)
        return
    path = Path(data)
    if not path.is_file():
        raise _not_a_file(path, key)
    try:
        yield _open_file(path, settings, habits)
    except UnicodeError as error:
        hint = "Set data.encoding to the file's encoding, or save it again as UTF-8."
        raise ReadingError(f"The text cannot be decoded ({error}).", hint=hint, where=path.name) from error
    except (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, csv.Error, pa.ArrowException) as error:
        hint = "Check that it is complete, and that its extension names its format."
        raise DataError(f"The file cannot be read ({error}).", hint=hint, where=path.name) from error


def _not_a_file(path: Path, key: str) -> DataError:
    if path.exists():
        return DataError(f"{path} is not a regular file.", hint="Name the file that holds the table.", key=key)
    beside = [other.name for other in path.parent.glob("*") if other.is_file()]
    hint = did_you_mean(path.name, beside) or "A path in a config is relative to the config file."
    return DataError(f"There is no file {path}.", hint=hint, key=key)


def _open_file(path: Path, settings: Data, habits: FileDialect) -> Source:
    # Binary formats are known by their first bytes: many a ".xls" export is really text, and the reverse.
    with open_bytes(path) as stream:
        signature = stream.read(4)
    if signature == b"PAR1":
        return Parquet(path)
    if signature in _WORKBOOK_SIGNATURES:
        from mlrun.data.io.workbook import Workbook

        return Workbook(path, settings, habits)
    suffix = format_suffix(path)
    if suffix in _UNREAD_SUFFIXES:
        hint = "Save it as CSV, Excel, Parquet, JSON Lines or ARFF."
        raise DataError(f"This {suffix} file cannot be read.", hint=hint, where=path.name)
    file = TextFile.at(path, settings.encoding, habits.encoding)
    if suffix in (".jsonl", ".ndjson", ".json"):
        return Records(file)
    return Arff(file) if suffix == ".arff" else Delimited(file, settings, habits)
