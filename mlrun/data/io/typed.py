"""Sources whose columns already have types: Parquet files and DataFrames."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from mlrun.core.errors import DataError
from mlrun.data.arrays import from_strings
from mlrun.data.io.source import Batch, Source


def is_number_type(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind)


def _simplified(column: pa.Array) -> pa.Array:
    """As numbers, timestamps or plain strings."""
    kind = column.type
    if pa.types.is_dictionary(kind):
        return _simplified(column.dictionary_decode())
    if is_number_type(kind) or pa.types.is_timestamp(kind):
        return column
    if pa.types.is_date(kind):
        return column.cast(pa.date32())
    if pa.types.is_decimal(kind):
        return column.cast(pa.string()).cast(pa.float64())
    if pa.types.is_duration(kind):
        return column.cast(pa.duration("s"), safe=False).cast(pa.int64())
    if pa.types.is_boolean(kind):
        return from_strings(["False", "True"]).take(column.cast(pa.int8()))
    if pa.types.is_nested(kind) or pa.types.is_binary(kind) or isinstance(kind, pa.BaseExtensionType):
        return from_strings("" if cell is None else json.dumps(cell, default=str) for cell in column.to_pylist())
    return column.cast(pa.string())


class Parquet(Source):
    def __init__(self, path: Path) -> None:
        import pyarrow.parquet

        self._file = pyarrow.parquet.ParquetFile(path, pre_buffer=False, buffer_size=1 << 20)
        self.expected_rows = self._file.metadata.num_rows
        # pandas saves an index that has no name as a column of this name.
        schema = self._file.schema_arrow
        self._fields = [at for at, name in enumerate(schema.names) if not name.startswith("__index_level_")]
        fields = [schema.field(position) for position in self._fields]
        super().__init__(path.name, [field.name for field in fields])
        for name, field in zip(self.names, fields, strict=True):
            if pa.types.is_dictionary(field.type):
                self.declared[name] = "categorical"

    def batches(self) -> Iterator[Batch]:
        for batch in self._file.iter_batches(self.batch_rows, use_threads=False):
            yield [_simplified(batch.column(position)) for position in self._fields]


class Frame(Source):
    def __init__(self, frame: Any) -> None:
        import pandas as pd

        if not isinstance(frame, pd.DataFrame):
            raise DataError(f"Cannot read a {type(frame).__name__} as a table.", hint="Give a path or a DataFrame.")
        self._frame, self.expected_rows = frame, len(frame)
        names = [" ".join(map(str, name)) if isinstance(name, tuple) else str(name) for name in frame.columns]
        super().__init__("the DataFrame", names)
        for name, kind in zip(self.names, frame.dtypes, strict=True):
            if isinstance(kind, pd.CategoricalDtype):
                self.declared[name] = [str(level) for level in kind.categories] if kind.ordered else "categorical"

    def batches(self) -> Iterator[Batch]:
        columns = [_from_series(series) for _, series in self._frame.items()]
        size = 8 * self.batch_rows
        for start in range(0, len(self._frame), size):
            yield [_simplified(_whole(column.slice(start, size))) for column in columns]


def _whole(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    return column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column


def _from_series(series: Any) -> pa.Array | pa.ChunkedArray:
    values = series.cat.categories if series.dtype == "category" else series
    is_simple = values.dtype.kind in "biufmM" or values.dtype == "str"
    if is_simple and "Sparse" not in str(values.dtype):
        return pa.array(series, from_pandas=True)
    # Objects of any kind, perhaps mixed: they are read as the text that a CSV file would hold.
    return pa.array(series.astype(object).astype("str"), from_pandas=True)
