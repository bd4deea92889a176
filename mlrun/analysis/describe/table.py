"""Describes a whole table: each column, the target, and how the numeric features relate."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from mlrun.analysis.describe.columns import describe_column
from mlrun.analysis.describe.relations import inflation_factors, strongest_pairs, strongest_with
from mlrun.config.settings import Config
from mlrun.core.findings import Finding, distinct
from mlrun.core.rows import Array
from mlrun.core.task import Task
from mlrun.core.wording import counted
from mlrun.data.arrays import spread
from mlrun.data.dataset.checks.classes import check_classes
from mlrun.data.dataset.checks.counters import check_counters
from mlrun.data.dataset.checks.leakage import check_leaks
from mlrun.data.dataset.checks.sentinels import resolve_sentinels
from mlrun.data.dataset.features import as_feature, build_feature_rows
from mlrun.data.dataset.roles import Roles, assign_roles
from mlrun.data.dataset.target import encode_target, infer_task
from mlrun.data.table import Table
from mlrun.data.types.column import Column
from mlrun.results.description import ClassShare, Description

# Correlations cost rows times columns squared, so both are bounded. The result says when that has applied.
_MOST_CELLS = 2_000_000
_FEWEST_ROWS = 1000
_MOST_COLUMNS = 2500
_MOST_COLUMNS_FOR_VIF = 500
_MOST_ROWS_FOR_LEAKS = 6000


# A statistic that overflows or divides by zero is undefined, and is reported as such.
@np.errstate(all="ignore")
def describe_table(table: Table, config: Config, path: str | None) -> Description:
    roles = roles_of(config, table.names)
    chosen = {roles.target, *roles.insisted}
    as_written = {column.name: column for column in table.columns}
    by_name, of_sentinels = resolve_sentinels(as_written, roles, config.data, table.names)
    columns = [describe_column(column, name in chosen) for name, column in by_name.items()]
    description = Description(path=path, rows=len(table), columns=columns, findings=table.findings + of_sentinels)
    target = None
    if roles.target:
        task, target = _describe_target(description, by_name[roles.target], roles, config)
        if not roles.is_clustering:
            candidates = {*roles.candidates}
            inputs = [column.name for column in columns if column.name in candidates and not column.remark]
            description.findings += check_counters(by_name, roles, inputs)
            description.findings += _check_leaks(by_name, inputs, target, task, config)
        # A correlation with the numbers of several classes has no meaning.
        target = None if task.kind == "multiclass" else target

    usable = {column.name for column in columns if column.type == "numeric" and not column.remark}
    usable &= {*roles.candidates}
    numeric = [column for name, column in by_name.items() if name in usable]
    if numeric:
        _describe_relations(description, numeric, target)
    description.findings = distinct(description.findings)
    return description


def roles_of(config: Config, names: list[str]) -> Roles:
    """A table can be described without a target, which to the rest of mlrun means clustering."""
    return assign_roles(config if config.data.target else config.model_copy(update={"task": "clustering"}), names)


def _describe_target(description: Description, column: Column, roles: Roles, config: Config) -> tuple[Task, Array]:
    """Returns the task, and the target as numbers."""
    given = "classification" if roles.is_clustering else config.task
    task, _ = infer_task(column, given, config.data.positive, column.name in roles.insisted)
    description.target, description.task = column.name, "clustering" if roles.is_clustering else task.name
    values = encode_target(column, task.classes)
    if task.is_classification:
        known = values[~np.isnan(values)].astype(np.intp)
        counts = zip(task.classes, np.bincount(known, minlength=len(task.classes)).tolist(), strict=True)
        description.classes = [ClassShare(label=label, rows=rows, share=rows / len(known)) for label, rows in counts]
        description.findings += check_classes(known, task)
    if task.positive is not None:
        description.basis["target_correlations"] = f"'{task.positive}' counts as 1"
    return task, values


def _check_leaks(
    columns: Mapping[str, Column], inputs: Sequence[str], target: Array, task: Task, config: Config
) -> list[Finding]:
    known = np.flatnonzero(~np.isnan(target))
    size = min(_MOST_ROWS_FOR_LEAKS, max(_FEWEST_ROWS, _MOST_CELLS // max(len(inputs), 1)))
    sample = known[spread(len(known), size)]
    features = tuple(as_feature(columns[name]) for name in inputs if columns[name].type != "text")
    rows, _ = build_feature_rows(
        [(columns, sample)], features, [name for name in inputs if columns[name].type == "text"]
    )
    outcomes = target[sample].astype(np.intp) if task.is_classification else target[sample]
    return check_leaks(replace(rows, target=outcomes), task, config.data)


def _describe_relations(description: Description, numeric: Sequence[Column], target: Array | None) -> None:
    columns = numeric[:_MOST_COLUMNS]
    names = [column.name for column in columns]
    sample = spread(description.rows, max(_FEWEST_ROWS, _MOST_CELLS // len(columns)))
    values = np.array([column.values[sample] for column in columns]).T

    rows = "all rows" if len(sample) == description.rows else f"a sample of {len(sample):,} rows"
    cut = f", the first {len(columns):,} of {len(numeric):,} numeric columns" if len(columns) < len(numeric) else ""
    description.basis["correlations"] = rows + cut
    description.correlations = strongest_pairs(values, names)
    if target is not None and description.target:
        description.target_correlations = strongest_with(target[sample], description.target, values, names)
    if len(names) < 2:
        return
    complete = values[np.isfinite(values).all(axis=1)]
    size = f"{counted(len(complete), 'row')} without gaps"
    if len(complete) <= len(names) + 1:
        description.basis["vif"] = f"not defined for {len(numeric):,} columns and {size}"
    elif len(names) > _MOST_COLUMNS_FOR_VIF:
        description.basis["vif"] = f"not computed for more than {_MOST_COLUMNS_FOR_VIF} columns"
    else:
        description.basis["vif"] = size
        description.vif = inflation_factors(complete, names)
