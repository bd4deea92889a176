"""From a config to the rows that an experiment learns from."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from mlrun.config.settings import Config, Split
from mlrun.core.errors import ConfigError
from mlrun.core.findings import Finding, distinct
from mlrun.core.rows import Array, Rows
from mlrun.core.task import Task
from mlrun.data.dataset.checks.review import review
from mlrun.data.dataset.duplicates import find_copies
from mlrun.data.dataset.hashing import hash_groups, hash_sources
from mlrun.data.dataset.reading import opened_later
from mlrun.data.dataset.repeats import Repeats, handle_repeats
from mlrun.data.dataset.rows import Part, Usable, build_rows, usable_rows
from mlrun.data.dataset.schema import Schema
from mlrun.data.dataset.structure import fold_numbers, is_test_row
from mlrun.data.dataset.training import TrainingData, read_training, widened
from mlrun.data.dataset.unused import read_unused


@dataclass(frozen=True, eq=False)
class Dataset:
    # The usable rows of `data.path`, then those of `data.test_path`.
    rows: Rows
    task: Task
    schema: Schema
    findings: list[Finding]
    assumed: dict[str, str]
    # The rows of data in the files, usable or not.
    file_rows: int
    # Counted from 0 within the row's own file.
    row_numbers: Array
    repeats_are_natural: bool
    given_test: Array | None
    # From 0, and -1 for a given test row.
    given_folds: Array | None
    hash: str
    # The config's `split` with what it left open filled in, and why if that is a group or a time.
    split: Split
    split_reason: str
    # With `split.group`: each row's `hash_groups`, by which later files are matched.
    group_hashes: Array | None = None
    # As `Usable.new_class`. Only the test file of a binary task has such rows.
    new_class: Array | None = None

    def take(self, positions: Array) -> "Dataset":
        per_row = {
            name: array[positions]
            for name in ("row_numbers", "given_test", "given_folds", "group_hashes", "new_class")
            if (array := getattr(self, name)) is not None
        }
        return replace(self, rows=self.rows.take(positions), **per_row)


def load_dataset(config: Config, frame: Any = None) -> Dataset:
    """`frame` is a DataFrame to read in place of `data.path`."""
    source = config.data.path if frame is None else frame
    if source is None:
        raise ConfigError("No data is named.", hint="Set it to the file that holds the table.", key="data.path")
    if config.data.test_path and config.split.column:
        raise ConfigError("There are two test sets.", hint="Remove this or data.test_path.", key="split.column")
    # The typed columns are as large as the rows made from them, and are gone once this returns.
    dataset, repeats = _assemble(config, source)
    pa.default_memory_pool().release_unused()

    dataset = replace(dataset, rows=replace(dataset.rows, group=repeats.group), repeats_are_natural=repeats.are_natural)
    if repeats.kept is not None:
        dataset = dataset.take(repeats.kept)
    development = np.arange(len(dataset.rows)) if dataset.given_test is None else (~dataset.given_test).nonzero()[0]
    checked = review(dataset.rows, development, dataset.task, config)
    return replace(dataset, findings=distinct(dataset.findings + repeats.findings + checked))


def _assemble(config: Config, source: Any) -> tuple[Dataset, Repeats]:
    training = read_training(config, source)
    parts = [training.part]
    if config.data.test_path:
        parts.append(_read_test_file(config, training))
        training = widened(training, parts[1])
    schema, task = training.schema, training.task
    usable = [usable_rows(part, schema, task, needs_time=True) for part in parts]
    given_test, given_folds = _given_splits(config, training, usable)
    _forget_target(parts, schema)
    rows, findings = build_rows(usable, schema)
    copies = find_copies(usable, rows, training.roles, config.split.copies)
    repeats = handle_repeats(rows, copies, config, given_test, not task.is_supervised)
    dataset = Dataset(
        rows=rows,
        task=task,
        schema=schema,
        findings=[finding for part in parts for finding in part.findings] + findings,
        assumed={"task": training.how_task_was_chosen},
        file_rows=sum(part.size for part in parts),
        row_numbers=np.concatenate([one.positions for one in usable]),
        repeats_are_natural=False,
        given_test=given_test,
        given_folds=given_folds,
        hash=hash_sources([source, config.data.test_path] if config.data.test_path else [source]),
        group_hashes=_group_hashes(usable, schema),
        new_class=_new_classes(usable),
        split=training.split.settings,
        split_reason=training.split.reason,
    )
    return dataset, repeats


def _group_hashes(usable: list[Usable], schema: Schema) -> Array | None:
    if (name := schema.group) is None:
        return None
    return np.concatenate([hash_groups(one.part.columns[name], schema.forms[name])[one.positions] for one in usable])


def _new_classes(usable: list[Usable]) -> Array | None:
    of_test_file = usable[-1].new_class
    return None if of_test_file is None else np.append(np.full(len(usable[0].positions), ""), of_test_file)


def _read_test_file(config: Config, training: TrainingData) -> Part:
    schema = training.schema
    special = [name for name in (schema.target, schema.weight, schema.group, schema.time, schema.time_within) if name]
    with opened_later(
        config.data.test_path, schema, schema.inputs + special, labelled=True, key="data.test_path"
    ) as file:
        part = file.read()
        # Copies of a training row are known by every column that both files have.
        others = {name: column.form for name, column in training.part.columns.items() if name not in part.columns}
        shared = {name: form for name, form in others.items() if name in file.source.names}
        part.columns |= read_unused(file.source, shared if file.source.has_header else {}, list(schema.missing))
        return part


def _forget_target(parts: list[Part], schema: Schema) -> None:
    """Frees the target's text before the largest allocation."""
    for part in parts:
        part.columns.pop(schema.target or "", None)
    pa.default_memory_pool().release_unused()


def _given_splits(config: Config, training: TrainingData, usable: list[Usable]) -> tuple[Array | None, Array | None]:
    roles, part, positions = training.roles, training.part, usable[0].positions
    added = sum(len(one.positions) for one in usable[1:])
    is_test = np.zeros(len(positions), bool)
    if roles.test and config.split.column:
        is_test = is_test_row(part.columns[roles.test], config.split.column.test)[positions]
        if is_test.all() or not is_test.any():
            problem = f"{'Every' if is_test.any() else 'No'} usable row is marked as a test row."
            raise ConfigError(problem, hint="Both sets need rows that have a target.", key="split.column.test")
    given_test = np.append(is_test, np.ones(added, bool)) if added or is_test.any() else None
    if not roles.fold:
        return given_test, None
    folds = fold_numbers(part.columns[roles.fold], positions[~is_test], part.locate)[positions]
    return given_test, np.append(folds, np.full(added, -1))
