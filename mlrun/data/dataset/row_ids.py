"""Reads `data.id`, the column that names the rows in every table of predictions. Its cells stay as written."""

from typing import Any, NamedTuple

import pyarrow as pa

from mlrun.config.data_settings import Data
from mlrun.core.errors import ConfigError
from mlrun.core.rows import Array
from mlrun.data.dataset.schema import Schema
from mlrun.data.io.opening import open_source
from mlrun.data.io.source import Source
from mlrun.data.names import Names
from mlrun.data.types.cells import as_strings


class RowIds(NamedTuple):
    """The id of every row of the data, usable or not, as text."""

    training: pa.ChunkedArray
    # Those of `data.test_path`, or else the same as `training`. None if that file has no ids.
    test: pa.ChunkedArray | None

    def of(self, row_numbers: Array, *, are_test_rows: bool) -> pa.Array:
        """The ids of these rows."""
        ids = self.test if are_test_rows else self.training
        return pa.nulls(len(row_numbers), pa.string()) if ids is None else ids.take(row_numbers).combine_chunks()


def read_row_ids(data: Any, settings: Data, schema: Schema) -> RowIds | None:
    """The ids of the training data and of any test file, or None if the config names no id."""
    if schema.id is None:
        return None
    with open_source(data, settings, key="data.path") as source:
        training = _read_as_written(source, schema.id)
    if training is None:
        hint = "Name one of those. To write other columns beside predictions, use predict --keep."
        raise ConfigError(f"'{schema.id}' is not one of the data file's own columns.", hint=hint, key="data.id")
    if not settings.test_path:
        return RowIds(training, training)
    with open_source(settings.test_path, Data(missing=settings.missing), schema.dialect, "data.test_path") as source:
        return RowIds(training, _read_as_written(source, schema.id))


def _read_as_written(source: Source, name: str) -> pa.ChunkedArray | None:
    column = Names(source.names).get(name)
    if column is None:
        return None
    position = source.names.index(column)
    source.kept_as_text.add(position)
    return pa.chunked_array([as_strings(batch[position]) for batch in source.batches()], pa.string())
