"""Rows to predict or to score, read with the training schema."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from mlrun.core.findings import Finding, distinct
from mlrun.core.rows import Array, Rows
from mlrun.core.task import Task
from mlrun.data.arrays import from_numpy
from mlrun.data.dataset.hashing import hash_groups
from mlrun.data.dataset.reading import opened_later
from mlrun.data.dataset.rows import Part, Usable, build_rows, usable_rows
from mlrun.data.dataset.schema import Schema
from mlrun.data.io.source import Batch


@dataclass(frozen=True, eq=False)
class NewRows:
    rows: Rows
    # Counted from 0 among the file's rows of data.
    row_numbers: Array
    kept: dict[str, pa.Array]
    findings: list[Finding]
    # Labelled rows with their group column: `hash_groups` of each row.
    group_hashes: Array | None = None
    # The label of each row whose class training lacked, and "" for the others. In `rows` they have the first class.
    new_class: Array | None = None


def read_new_rows(source: Any, schema: Schema, task: Task, *, labelled: bool, keep: Sequence[str] = ()) -> NewRows:
    """With `labelled`, also the target, and weights, groups and times where the file has them."""
    needs_target = labelled and task.is_supervised and schema.target is not None
    required = schema.inputs + ([schema.target] if needs_target and schema.target else [])
    optional = [schema.time, schema.time_within, *([schema.target, schema.weight, schema.group] if labelled else [])]
    with opened_later(source, schema, required, optional, labelled=labelled) as file:
        kept_at = file.keep(keep)
        part = file.read()
        batches = [_kept(batch, kept_at) for batch in file.source.batches()] if keep else []
        kept = {name: pa.concat_arrays([batch[name] for batch in batches]) for name in kept_at}
        if not labelled:
            return _unlabelled(part, schema, kept, 0)
        usable = usable_rows(part, schema, task, needs_time=False)
        rows, findings = build_rows([usable], schema)
    kept = {name: cells.take(from_numpy(usable.positions)) for name, cells in kept.items()}
    groups = None
    if schema.group and schema.group in part.columns:
        groups = hash_groups(part.columns[schema.group], schema.forms[schema.group])[usable.positions]
    return NewRows(rows, usable.positions, kept, distinct(part.findings + findings), groups, usable.new_class)


def stream_new_rows(source: Any, schema: Schema, task: Task, *, keep: Sequence[str] = ()) -> Iterator[NewRows]:
    """Unlabelled rows in batches of bounded size. Each finding comes once, with the batch that gave rise to it."""
    said: list[Finding] = []
    with opened_later(source, schema, schema.inputs, [schema.time, schema.time_within], labelled=False) as file:
        kept_at = file.keep(keep)
        batches, start = file.source.batches(), 0
        batch = next(batches, None)
        if batch is None:
            raise file.source.has_no_rows()
        while batch is not None:
            # Reading ahead lets the last batch carry what the reader found at the end of the file.
            following = next(batches, None)
            new = _unlabelled(file.read(batch, start), schema, _kept(batch, kept_at), start)
            fresh = [finding for finding in new.findings if finding not in said]
            said += fresh
            yield replace(new, findings=fresh)
            start, batch = start + len(new.rows), following


def _kept(batch: Batch, positions: dict[str, int]) -> dict[str, pa.Array]:
    return {name: batch[position] for name, position in positions.items()}


def _unlabelled(part: Part, schema: Schema, kept: dict[str, pa.Array], start: int) -> NewRows:
    positions = np.arange(part.size)
    rows, findings = build_rows([Usable(part, positions, None)], replace(schema, weight=None, group=None))
    return NewRows(rows, start + positions, kept, distinct(part.findings + findings))
