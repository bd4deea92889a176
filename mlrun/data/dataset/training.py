"""Reads the training file, and learns from it the task and the schema."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mlrun.config.settings import Config
from mlrun.core.errors import ConfigError, DataError
from mlrun.core.task import Task
from mlrun.core.wording import listed
from mlrun.data.dataset.checks.sentinels import resolve_sentinels
from mlrun.data.dataset.dependence.default_split import SplitChoice, choose_split
from mlrun.data.dataset.dependence.statistics import Survey
from mlrun.data.dataset.dependence.times import with_periods_as_numbers
from mlrun.data.dataset.features import as_feature, choose_inputs
from mlrun.data.dataset.roles import Roles, assign_roles
from mlrun.data.dataset.rows import Part
from mlrun.data.dataset.schema import Schema
from mlrun.data.dataset.target import class_names, encode_target, infer_task, label_cells
from mlrun.data.dataset.unused import read_unused
from mlrun.data.io.opening import opened
from mlrun.data.io.source import FileDialect
from mlrun.data.table import configured_forms, read_columns
from mlrun.data.types.column import Column, Form
from mlrun.data.types.levels import level_positions, sorted_levels, variant_spellings


@dataclass(frozen=True, eq=False)
class TrainingData:
    part: Part
    roles: Roles
    schema: Schema
    task: Task
    how_task_was_chosen: str
    split: SplitChoice


def read_training(config: Config, data: Any) -> TrainingData:
    settings = config.data
    with opened(data, settings, key="data.path") as source:
        roles = assign_roles(config, source.names)
        configured = configured_forms(source, settings)
        forms = _forms_for(roles, configured, config)
        as_written = [name for name in (roles.target, roles.group, roles.test) if name]
        columns, size, findings = read_columns(source, forms, settings.missing, as_written)
        unused = {name: form for name, form in configured.items() if name not in forms}
        columns |= read_unused(source, unused, settings.missing)
        as_read = {name: columns[name] for name in source.names}
        columns, of_sentinels = resolve_sentinels(as_read, roles, settings, source.names)

        target = columns[roles.target] if roles.target else None
        task, how = Task("clustering"), "clustering"
        if target is not None and not roles.is_clustering:
            _check_spellings(target, forms[target.name], source.locate)
            is_declared = target.name in roles.insisted
            task, how = infer_task(target, config.task, settings.positive, is_declared)
        split = SplitChoice(config.split)
        if target is not None and task.is_supervised and config.split.is_open:
            split = choose_split(config, _survey(columns, target, task))
            roles = assign_roles(config.model_copy(update={"split": split.settings}), source.names)
            if roles.group:
                # Read as if the config had named it, so that ids such as 999 or 1,013 are labels and not numbers.
                form = _forms_for(roles, configured, config)[roles.group]
                as_read |= read_columns(source, {roles.group: form}, settings.missing, [roles.group])[0]
                columns, of_sentinels = resolve_sentinels(as_read, roles, settings, source.names)
    part = Part(source.label, columns, size, source.locate, findings + of_sentinels + split.findings)
    _check_time(columns, roles)

    inputs, left_out = choose_inputs(columns, roles)
    part.findings += left_out
    learned = {name: columns[name].form for name in inputs + roles.special}
    if roles.target and task.name != "regression":
        learned[roles.target] = Form("categorical", sentinels=learned[roles.target].sentinels)
    if roles.group and roles.group not in (*inputs, roles.time, roles.time_within, roles.weight):
        learned[roles.group] = Form("categorical")
    schema = Schema(
        features=tuple(as_feature(columns[name]) for name in inputs if columns[name].type != "text"),
        text_columns=tuple(name for name in inputs if columns[name].type == "text"),
        target=roles.target,
        weight=roles.weight,
        group=roles.group,
        time=roles.time,
        time_within=roles.time_within,
        forms=learned,
        missing=tuple(settings.missing),
        habits=FileDialect(
            names=tuple(source.names),
            has_header=source.has_header,
            encoding=settings.encoding,
            delimiter=source.delimiter,
            sheet=settings.sheet,
            skipped=source.skipped_text,
        ),
        labels=class_names(target, label_cells(target)) if target is not None and roles.is_clustering else (),
    )
    return TrainingData(part, roles, schema, task, how, split)


def _survey(columns: dict[str, Column], target: Column, task: Task) -> Survey:
    encoded = encode_target(target, task.classes)
    positions = np.flatnonzero(~np.isnan(encoded))
    known = encoded[positions].astype(np.intp if task.is_classification else float)
    others = {name: column for name, column in columns.items() if column is not target}
    return Survey(with_periods_as_numbers(others), positions, known, task)


def _check_time(columns: dict[str, Column], roles: Roles) -> None:
    if roles.time is None:
        return
    time = columns[roles.time].as_time()
    if time.type not in ("numeric", "date"):
        problem = f"'{roles.time}' holds neither dates nor numbers, but {listed(time.levels, 3)}."
        raise ConfigError(problem, hint="If they are dates, set data.date_format.", key="split.time")
    if roles.time_within is None:
        return
    within = columns[roles.time_within].as_time(within_year=True)
    if (time.type, within.type) != ("numeric", "numeric") or ((within.values < 0) | (within.values >= 100)).any():
        problem = f"'{time.name}' and '{within.name}' are not years and the numbers of their months, quarters or weeks."
        raise ConfigError(problem, hint="Name the years first, or one column of dates.", key="split.time")


def widened(training: TrainingData, test: Part) -> TrainingData:
    """With the levels and classes that only the test file has. A binary task stays binary."""
    schema, task = training.schema, training.task

    def added(name: str, known: tuple[str, ...]) -> list[str]:
        values = test.columns[name].cells.values
        positions = level_positions(values, known)
        return [value for value, at in zip(values.to_pylist(), positions, strict=True) if at == len(known)]

    features = tuple(
        replace(feature, levels=sorted_levels([*feature.levels, *added(feature.name, feature.levels)]))
        if feature.type == "categorical" and not feature.ordered
        else feature
        for feature in schema.features
    )
    if task.kind == "multiclass" and schema.target:
        task = replace(task, classes=task.classes + sorted_levels(added(schema.target, task.classes)))
    return replace(training, schema=replace(schema, features=features), task=task)


def _forms_for(roles: Roles, configured: dict[str, Form], config: Config) -> dict[str, Form]:
    """The forms of the columns that are needed. Nothing in the rest can be an error."""
    forms = {name: configured[name] for name in (*roles.candidates, *roles.special)}
    for name in (roles.weight, roles.target if config.task == "regression" else None):
        if name:
            forms[name] = replace(forms[name], type="numeric", ordered_levels=())
    for name in (roles.group, roles.test):
        if name and name not in (*roles.candidates, roles.time, roles.weight, roles.fold):
            forms[name] = Form("categorical")
    return forms


def _check_spellings(target: Column, form: Form, locate: Callable[[int], str]) -> None:
    """Longer labels that differ only in case were merged on reading. Short ones may be different classes."""
    if target.type != "categorical" or form.type or not (variants := variant_spellings(target.cells)):
        return
    raise DataError(
        f"The labels {listed(variants[0])} in '{target.name}' differ only in case.",
        hint=f"If they are one class, write them alike. If not, set data.types: {{{target.name}: categorical}}.",
        where=locate(int((target.strings == variants[0][1]).argmax())),
    )
