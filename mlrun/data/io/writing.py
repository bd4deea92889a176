"""Writes a table batch by batch, as CSV, Parquet or JSON Lines."""

import gzip
import json
import secrets
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mlrun.core.errors import RunError, UsageError
from mlrun.data.arrays import from_numpy, from_strings, matches, nulled, string_bytes, string_scalar, to_floats
from mlrun.data.types.distinct import as_strings

_PARQUET = (".parquet", ".pq")
_JSON_LINES = (".jsonl", ".ndjson")
_OTHER_FORMATS = (".xlsx", ".xls", ".ods", ".json", ".arff", ".zip", ".bz2", ".xz", ".zst")
_FORMULA = r"^\s*[=+\-@]|^[\t\r]"
_NUMBER = r"^\s*[-+]?[\d.,]*(\d[eE][-+]?\d+)?%?$"


class TableWriter:
    """The file appears only once it is complete. With no path, CSV goes to standard output."""

    def __init__(self, path: Path | None) -> None:
        self._path = None if path is None else Path(path)
        name = self._path.name.lower() if self._path else ""
        self._is_packed = name.endswith(".gz")
        self._suffix = Path(name.removesuffix(".gz")).suffix
        if self._suffix in _OTHER_FORMATS:
            raise UsageError(f"Cannot write a {self._suffix} file.", hint="Use .csv, .tsv, .parquet or .jsonl.")
        self._open = ExitStack()
        self._stream: Any = None
        self._parquet: Any = None
        self._has_header = False

    def __enter__(self) -> Self:
        if self._path:
            self._stream = self._open.enter_context(_replacing(self._path))
            if self._is_packed:
                self._stream = self._open.enter_context(gzip.open(self._stream, "wb", compresslevel=1))
        return self

    def __exit__(self, *failure: Any) -> None:
        self._open.__exit__(*failure)

    def write(self, columns: Mapping[str, Any]) -> None:
        """Columns of one length, as NumPy or Arrow arrays. NaN is written as missing."""
        arrays = {name: _as_arrow(column) for name, column in columns.items()}
        if self._suffix in _PARQUET:
            self._write_parquet(arrays)
        elif self._suffix in _JSON_LINES:
            self._emit(_json_lines(arrays))
        else:
            delimiter = "\t" if self._suffix == ".tsv" else ","
            if not self._has_header:
                self._emit(_csv_lines([from_strings([name]) for name in arrays], delimiter))
                self._has_header = True
            self._emit(_csv_lines(list(arrays.values()), delimiter))

    def _write_parquet(self, arrays: dict[str, pa.Array]) -> None:
        import pyarrow.parquet

        table = pa.table({name: _decoded(array) for name, array in arrays.items()})
        if self._parquet is None:
            self._parquet = self._open.enter_context(pyarrow.parquet.ParquetWriter(self._stream, table.schema))
        self._parquet.write_table(table.cast(self._parquet.schema))

    def _emit(self, lines: pa.Array) -> None:
        contents = string_bytes(lines)[0].data
        if self._stream:
            self._stream.write(contents)
        else:
            sys.stdout.write(str(contents, "utf-8"))


def labelled(codes: np.ndarray, labels: Sequence[str]) -> pa.Array:
    """A column of labels from their indices, with -1 for none."""
    return pa.DictionaryArray.from_arrays(from_numpy(codes.astype(np.int32), codes < 0), from_strings(labels))


@contextmanager
def _replacing(path: Path) -> Iterator[IO[bytes]]:
    # A device or a pipe, such as /dev/null, must be written to and never replaced.
    is_special = path.exists() and not path.is_file()
    partial = path if is_special else path.with_name(f".{path.name}.{secrets.token_hex(4)}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        stream = partial.open("wb")
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}.", hint="Choose another place.") from error
    try:
        with stream:
            yield stream
        if not is_special:
            partial.replace(path)
    except OSError as error:
        raise RunError(f"Cannot write {path}: {error.strerror}.", hint="Any earlier file is unharmed.") from error
    finally:
        if not is_special:
            partial.unlink(missing_ok=True)


def _as_arrow(column: Any) -> pa.Array:
    if isinstance(column, pa.ChunkedArray):
        return column.combine_chunks()
    if isinstance(column, pa.Array):
        return column
    values = np.asarray(column)
    if values.dtype.kind in "biuf":
        return from_numpy(values, np.isnan(values) if values.dtype.kind == "f" else np.ma.getmaskarray(column))
    # Labels repeat, so each is converted once.
    positions: dict[Any, int] = {}
    codes = np.array([positions.setdefault(value, len(positions)) for value in values.tolist()], np.int32)
    labels = nulled(from_strings(map(str, positions)), np.array([value is None for value in positions], bool))
    return pa.DictionaryArray.from_arrays(from_numpy(codes), labels)


def _decoded(array: pa.Array) -> pa.Array:
    return array.dictionary_decode() if pa.types.is_dictionary(array.type) else array


def _wrapped(before: str, cells: pa.Array, after: str, where: np.ndarray) -> pa.Array:
    if not where.any():
        return cells
    return pc.if_else(from_numpy(where), _joined([before, cells, after], ""), cells)


def _csv_cells(array: pa.Array, delimiter: str) -> pa.Array:
    if pa.types.is_dictionary(array.type):
        return _csv_cells(array.dictionary, delimiter).take(array.indices)
    cells = as_strings(array)
    if pa.types.is_primitive(array.type):
        return cells
    if (is_formula := matches(cells, _FORMULA)).any():
        cells = _wrapped("'", cells, "", is_formula & ~matches(cells, _NUMBER))
    needs_quotes = matches(cells, f'["\r\n;{delimiter}]')
    return _wrapped('"', pc.replace_substring(cells, '"', '""'), '"', needs_quotes) if needs_quotes.any() else cells


def _joined(pieces: list[Any], null_as: str, between: str = "") -> pa.Array:
    pieces = [string_scalar(piece) if isinstance(piece, str) else piece for piece in [*pieces, between]]
    return pc.binary_join_element_wise(*pieces, null_handling="replace", null_replacement=null_as)


def _csv_lines(arrays: list[pa.Array], delimiter: str) -> pa.Array:
    *others, last = (_csv_cells(array, delimiter) for array in arrays)
    # An empty line would be no row at all.
    gap = "" if others else '""'
    return _joined([*others, _joined([last, "\n"], gap)], gap, delimiter)


def _json_cells(array: pa.Array) -> pa.Array:
    if pa.types.is_floating(array.type):
        return as_strings(nulled(array, ~np.isfinite(to_floats(array))))
    if pa.types.is_integer(array.type) or pa.types.is_boolean(array.type):
        return as_strings(array)
    encoded = array if pa.types.is_dictionary(array.type) else as_strings(array).dictionary_encode()
    quoted = from_strings(json.dumps(value, ensure_ascii=False) for value in encoded.dictionary.to_pylist())
    return quoted.take(encoded.indices)


def _json_lines(arrays: dict[str, pa.Array]) -> pa.Array:
    pieces: list[Any] = []
    for name, array in arrays.items():
        pieces += [f"{', ' if pieces else '{'}{json.dumps(name, ensure_ascii=False)}: ", _json_cells(array)]
    return _joined([*pieces, "}\n"], "null")
