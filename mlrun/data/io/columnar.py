"""Reads formats that store each column with its type: Parquet files and pandas DataFrames."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from mlrun.core.errors import DataError
from mlrun.data.io.source import Batch, Source

# pandas saves an index that has no name as a column whose name begins with this.
_UNNAMED_INDEX = "__index_level_"
# A DataFrame is in memory already, so its batches can be this many times larger.
_DATAFRAME_BATCH_FACTOR = 8


def _simplify(column: pa.Array) -> pa.Array:
    """Convert any Arrow type to one that a batch may hold: numbers, dates, timestamps or plain strings."""
    dtype = column.type
    if pa.types.is_dictionary(dtype):
        return _simplify(column.dictionary_decode())
    if pa.types.is_integer(dtype) or pa.types.is_floating(dtype) or pa.types.is_timestamp(dtype):
        return column
    if pa.types.is_date(dtype):
        return column.cast(pa.date32())
    if pa.types.is_decimal(dtype):
        return column.cast(pa.string()).cast(pa.float64())
    if pa.types.is_duration(dtype):
        return column.cast(pa.duration("s"), safe=False).cast(pa.int64())
    if pa.types.is_boolean(dtype):
        return pa.array(["False", "True"]).take(column.cast(pa.int8()))
    if pa.types.is_nested(dtype) or pa.types.is_binary(dtype) or isinstance(dtype, pa.BaseExtensionType):
        texts = ["" if cell is None else json.dumps(cell, default=str) for cell in column.to_pylist()]
        return pa.array(texts, pa.string())
    return column.cast(pa.string())


class ParquetSource(Source):
    """A Parquet file, whose dictionary columns are categorical."""

    def __init__(self, path: Path) -> None:
        import pyarrow.parquet

        self._file = pyarrow.parquet.ParquetFile(path, pre_buffer=False, buffer_size=1 << 20)
        self.expected_rows = self._file.metadata.num_rows
        schema = self._file.schema_arrow
        self._positions = [
            position for position, name in enumerate(schema.names) if not name.startswith(_UNNAMED_INDEX)
        ]
        fields = [schema.field(position) for position in self._positions]
        super().__init__(path.name, [field.name for field in fields])
        for name, field in zip(self.names, fields, strict=True):
            if pa.types.is_dictionary(field.type):
                self.declared_types[name] = "categorical"

    def batches(self) -> Iterator[Batch]:
        for batch in self._file.iter_batches(self.batch_rows, use_threads=False):
            yield [_simplify(batch.column(position)) for position in self._positions]


class DataFrameSource(Source):
    """A pandas DataFrame without its index. An ordered categorical keeps its order."""

    def __init__(self, frame: Any) -> None:
        import pandas as pd

        if not isinstance(frame, pd.DataFrame):
            raise DataError(f"Cannot read a {type(frame).__name__} as a table.", hint="Give a path or a DataFrame.")
        self._frame = frame
        self.expected_rows = len(frame)
        names = [" ".join(map(str, name)) if isinstance(name, tuple) else str(name) for name in frame.columns]
        super().__init__("the DataFrame", names)
        for name, dtype in zip(self.names, frame.dtypes, strict=True):
            if isinstance(dtype, pd.CategoricalDtype):
                self.declared_types[name] = list(map(str, dtype.categories)) if dtype.ordered else "categorical"

    def batches(self) -> Iterator[Batch]:
        columns = [_from_series(series) for _, series in self._frame.items()]
        size = _DATAFRAME_BATCH_FACTOR * self.batch_rows
        for start in range(0, len(self._frame), size):
            yield [_simplify(_combine_chunks(column.slice(start, size))) for column in columns]


def _combine_chunks(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    return column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column


def _from_series(series: Any) -> pa.Array | pa.ChunkedArray:
    import pandas as pd

    values = series.cat.categories if series.dtype == "category" else series
    # Booleans, numbers, durations, timestamps and strings convert as they are.
    is_simple = values.dtype.kind in "biufmM" or values.dtype == "str"
    if is_simple and not isinstance(values.dtype, pd.SparseDtype):
        return pa.array(series, from_pandas=True)
    # Objects of any kind, perhaps mixed: they are read as the text that a CSV file would hold.
    return pa.array(series.astype(object).astype("str"), from_pandas=True)
