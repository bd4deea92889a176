"""Loads rows to predict or to score: files -> typed columns -> rows, with the schema that training stored."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from mlrun.config.data_settings import Data
from mlrun.core.findings import Finding, deduplicate
from mlrun.core.rows import Array
from mlrun.core.slice_column import AskedColumns
from mlrun.core.task import Task
from mlrun.data.dataset.outside_filter import outside_filter
from mlrun.data.dataset.reading import open_with_schema
from mlrun.data.dataset.row_ids import as_text
from mlrun.data.dataset.rows import LoadedRows, UsableRows, build_rows, select_usable_rows
from mlrun.data.dataset.schema import Schema
from mlrun.data.dataset.slice_columns import made_columns, read_slice_columns
from mlrun.data.io.source import Batch
from mlrun.data.names import Names
from mlrun.data.table.evaluation import as_cells
from mlrun.data.table.typed import TypedFile
from mlrun.data.types.column import Column


@dataclass(frozen=True, eq=False, kw_only=True)
class NewRows(LoadedRows):
    """Rows of a file that was read after training."""

    # The columns that were asked for with `keep`, and the id of rows to predict, as they were written.
    kept: dict[str, pa.Array]
    # For streamed rows, those that `data.where` would have kept out of training. None where that cannot be told.
    outside_filter: Array | None = None


def read_new_rows(
    source: Any,
    schema: Schema,
    task: Task,
    *,
    labelled: bool,
    keep: Sequence[str] = (),
    by: AskedColumns | None = None,
    settings: Data | None = None,
) -> NewRows:
    """Read a whole file or DataFrame. With `labelled`, also its target, and its weights and groups if it has them.

    `by` are columns to slice labelled rows by, and `settings` what the run's config declares about them.
    """
    keep, kept_made = split_kept(keep, schema)
    required = [*schema.inputs, *kept_made, *made_columns(by or {}, schema)]
    optional = [schema.time, schema.time_within]
    if labelled:
        optional += [schema.target, schema.weight, schema.group]
        if task.is_supervised and schema.target:
            required = [*required, schema.target]
    else:
        optional.append(schema.made_id)

    with open_with_schema(source, schema, required, optional, labelled=labelled) as reader:
        kept_positions = reader.keep_as_written(keep, with_id=not labelled)
        file = reader.read()
        batches = [_pick_columns(batch, kept_positions) for batch in reader.source.batches()] if kept_positions else []
        kept = {name: pa.concat_arrays([batch[name] for batch in batches]) for name in kept_positions}
        if not labelled:
            return _as_new_rows(_build_unlabelled_rows(file, schema), _with_made(kept, kept_made, file, schema))
        made = {name: _as_output(file.columns[name]) for name in kept_made}
        usable = select_usable_rows(file, schema, task, needs_time=False)
        slice_columns = read_slice_columns(usable, reader.source, by or {}, schema, settings or Data())
        loaded = replace(build_rows([usable], schema), slice_columns=slice_columns)
    kept = {name: cells.take(loaded.row_numbers) for name, cells in kept.items()}
    return _as_new_rows(loaded, kept | {name: cells.take(usable.positions) for name, cells in made.items()})


def stream_new_rows(source: Any, schema: Schema, task: Task, *, keep: Sequence[str] = ()) -> Iterator[NewRows]:
    """Read unlabelled rows in batches of bounded size. Each finding comes once, with the batch that caused it."""
    reported: list[Finding] = []
    keep, kept_made = split_kept(keep, schema)
    required = [*schema.inputs, *kept_made]
    optional = [schema.time, schema.time_within, schema.made_id]
    with open_with_schema(source, schema, required, optional, labelled=False) as reader:
        kept_positions = reader.keep_as_written(keep)
        batches = reader.source.batches()
        batch = next(batches, None)
        if batch is None:
            raise reader.source.no_rows_error()
        first_row = 0
        while batch is not None:
            # Reading ahead lets the last batch carry what the reader found at the end of the file.
            next_batch = next(batches, None)
            file = reader.read(batch, first_row)
            if next_batch is None:
                file.findings += reader.table_findings
            outside = outside_filter(file, schema)
            loaded = _build_unlabelled_rows(file, schema)
            new = _as_new_rows(loaded, _with_made(_pick_columns(batch, kept_positions), kept_made, file, schema))
            unreported = [finding for finding in new.findings if finding not in reported]
            reported += unreported
            yield replace(new, findings=unreported, row_numbers=first_row + new.row_numbers, outside_filter=outside)
            first_row += len(new.rows)
            batch = next_batch


def split_kept(written: Iterable[str], schema: Schema) -> tuple[list[str], list[str]]:
    """The named columns that are to be copied from the file, and those that the table's steps make."""
    if schema.table is None:
        return list(written), []
    made = schema.table.made
    names = Names([*schema.dialect.names, *made]).split(written)
    return [name for name in names if name not in made], [name for name in names if name in made]


def _pick_columns(batch: Batch, positions: dict[str, int]) -> dict[str, pa.Array]:
    return {name: batch[position] for name, position in positions.items()}


def _with_made(copied: dict[str, pa.Array], made: list[str], file: TypedFile, schema: Schema) -> dict[str, pa.Array]:
    """The copied columns and then the `made` ones, with a joined or derived id before them all."""
    row_id = schema.made_id
    ids = {row_id: as_text(file.columns[row_id])} if row_id and row_id in file.columns else {}
    return ids | copied | {name: _as_output(file.columns[name]) for name in made if name != row_id}


def _as_output(column: Column) -> pa.Array:
    """A made column's cells. A date is ISO text, with a time of day only where it has one."""
    return as_text(column) if column.type == "date" else as_cells(column)


def _build_unlabelled_rows(file: TypedFile, schema: Schema) -> LoadedRows:
    """Every row is predicted, and a weight or a group plays no part in that."""
    every_row = UsableRows(file, np.arange(file.size), target=None)
    return build_rows([every_row], replace(schema, weight=None, group=None))


def _as_new_rows(loaded: LoadedRows, kept: dict[str, pa.Array]) -> NewRows:
    loaded = replace(loaded, findings=deduplicate(loaded.findings))
    return NewRows(**vars(loaded), kept=kept)
