"""Chooses the reader for a file, and turns the ways in which a file can be unreadable into messages."""

import csv
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

import pyarrow as pa

from mlrun.config.data_settings import Data
from mlrun.core.errors import DataError, ReadingError, did_you_mean
from mlrun.data.io.arff import ArffSource
from mlrun.data.io.columnar import DataFrameSource, ParquetSource
from mlrun.data.io.delimited import DelimitedSource
from mlrun.data.io.json_records import JsonSource
from mlrun.data.io.source import FileDialect, Source
from mlrun.data.io.text_file import TextFile, format_suffix, open_bytes

# Binary formats are known by their first bytes: many a ".xls" export is really text, and the reverse.
_BINARY_READERS: dict[bytes, Callable[[Path], Source]] = {b"PAR1": ParquetSource}
_EXCEL_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_SIGNATURE_BYTES = max(map(len, [*_BINARY_READERS, *_EXCEL_SIGNATURES]))
# Text formats are known by their extension. Any other text is taken to be delimited.
_TEXT_READERS: dict[str, Callable[[TextFile], Source]] = {
    ".arff": ArffSource,
    ".json": JsonSource,
    ".jsonl": JsonSource,
    ".ndjson": JsonSource,
}
# Extensions of files that must not be read as delimited text when no reader above takes them.
_NOT_TEXT = (".parquet", ".feather", ".pkl", ".npy", ".sav", ".dta", ".rds", ".pdf", ".html", ".xml", ".tar")
_UNKNOWN_DIALECT = FileDialect()


@contextmanager
def open_source(data: Any, settings: Data, dialect: FileDialect = _UNKNOWN_DIALECT, key: str = "") -> Iterator[Source]:
    """Open a path or a DataFrame. Within the block, a damaged file raises a `DataError`.

    `dialect` is the training file's, and `key` is the config key that names `data`.
    """
    if not isinstance(data, str | PathLike):
        yield DataFrameSource(data)
        return
    path = Path(data)
    if not path.is_file():
        raise _not_a_file_error(path, key)
    try:
        yield _open_file(path, settings, dialect)
    except UnicodeError as error:
        hint = "Set data.encoding to the file's encoding, or save it again as UTF-8."
        raise ReadingError(f"The text cannot be decoded ({error}).", hint=hint, where=path.name) from error
    except (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, csv.Error, pa.ArrowException) as error:
        hint = "Check that it is complete, and that its extension names its format."
        raise DataError(f"The file cannot be read ({error}).", hint=hint, where=path.name) from error


def _not_a_file_error(path: Path, key: str) -> DataError:
    if path.exists():
        return DataError(f"{path} is not a regular file.", hint="Name the file that holds the table.", key=key)
    siblings = [other.name for other in path.parent.glob("*") if other.is_file()]
    hint = did_you_mean(path.name, siblings) or "A path in a config is relative to the config file."
    return DataError(f"There is no file {path}.", hint=hint, key=key)


def _open_file(path: Path, settings: Data, dialect: FileDialect) -> Source:
    with open_bytes(path) as stream:
        start = stream.read(_SIGNATURE_BYTES)
    for signature, reader in _BINARY_READERS.items():
        if start.startswith(signature):
            return reader(path)
    if start.startswith(_EXCEL_SIGNATURES):
        from mlrun.data.io.excel import ExcelSource

        return ExcelSource(path, settings, dialect)

    suffix = format_suffix(path)
    if suffix in _NOT_TEXT:
        hint = "Save it as CSV, Excel, Parquet, JSON Lines or ARFF."
        raise DataError(f"This {suffix} file cannot be read.", hint=hint, where=path.name)
    file = TextFile.from_path(path, settings.encoding, dialect.encoding)
    if suffix in _TEXT_READERS:
        return _TEXT_READERS[suffix](file)
    return DelimitedSource(file, settings, dialect)
