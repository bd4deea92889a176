"""Builds `Rows` from the typed columns of one or more files."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from mlrun.core.errors import DataError
from mlrun.core.findings import Finding, FindingKind
from mlrun.core.rows import Array, Rows
from mlrun.core.task import Task
from mlrun.core.wording import counted, listed
from mlrun.data.dataset.features import lay_out
from mlrun.data.dataset.schema import Schema
from mlrun.data.dataset.structure import checked_weights, group_codes
from mlrun.data.dataset.target import MOST_CLASSES, encode_target
from mlrun.data.types.column import Column
from mlrun.data.types.periods import combined_time

MISSING_TARGET = FindingKind(
    "missing-target",
    "info",
    "Rows without a target, or with an infinite one, were left out. A target is never imputed.",
    "Scores speak only for rows like those that have a target; check why the others have none.",
)
UNKNOWN_CLASS = FindingKind(
    "unknown-class",
    "warning",
    "Some rows have a class that the model was not trained on. It gets every one of them wrong.",
    "Correct the labels, or train on data that has these classes.",
)
MISSING_TIME = FindingKind(
    "missing-time",
    "warning",
    "Rows without a time were left out, since they could be later than the rows that score them.",
    "Fill in the column that split.time names.",
)
MISSING_GROUP = FindingKind(
    "missing-group",
    "info",
    "Rows without a group were treated as one group, since they may belong together.",
    "Fill in the column that split.group names.",
)


@dataclass(eq=False)
class Part:
    """The typed columns of one file."""

    label: str
    columns: dict[str, Column]
    size: int
    locate: Callable[[int], str]
    findings: list[Finding] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class Usable:
    """The rows of a part that can be learned from or scored."""

    part: Part
    positions: Array
    target: Array | None
    # The label of each row whose class training lacked, and "" for the others. In `target` they have the first class.
    new_class: Array | None = None


def usable_rows(part: Part, schema: Schema, task: Task, *, needs_time: bool) -> Usable:
    """Rows of a class that training lacked are kept, since leaving them out would hide the model's mistakes."""
    keep, target, new_class = np.ones(part.size, bool), None, None

    def leave_out(flagged: Array, kind: FindingKind, why: str) -> None:
        if count := int((flagged & keep).sum()):
            part.findings.append(kind(f"{part.label}: left out {counted(count, 'row')} {why}."))
            keep[flagged] = False

    if schema.target in part.columns:
        column = part.columns[schema.target]
        target = encode_target(column, task.classes or schema.labels)
        if task.is_supervised:
            leave_out(np.isnan(target), MISSING_TARGET, f"without a value for '{column.name}'")
        if task.is_classification and (is_new := target == len(task.classes)).any():
            new_class = np.where(is_new, column.strings, "")
            part.findings.append(_new_class_finding(part, column.name, task, new_class[keep]))
            target[is_new] = 0
        if task.name != "regression":
            target = np.nan_to_num(target, nan=-1).astype(np.intp)
    if needs_time and schema.time:
        leave_out(
            ~np.isfinite(_times(part, schema.time, schema.time_within)),
            MISSING_TIME,
            f"without a time in '{schema.time}'",
        )
    if not keep.any():
        problem = " ".join(["No row can be used.", *(finding.message for finding in part.findings[-1:])])
        raise DataError(problem, hint=f"Rows need a known value in '{schema.target}'.", where=part.label)
    target = target if target is None or keep.all() else target[keep]
    return Usable(part, keep.nonzero()[0], target, None if new_class is None else new_class[keep])


def _new_class_finding(part: Part, name: str, task: Task, new_class: Array) -> Finding:
    """Stops where the labels are more likely written in another way than new."""
    is_new = new_class != ""
    labels = tuple(dict.fromkeys(new_class[is_new]))
    if len(labels) > MOST_CLASSES or is_new.all():
        raise DataError(
            f"'{name}' holds other labels than training had: {listed(labels)}.",
            hint=f"The model's classes are {listed(task.classes)}. Write the labels as they were in training.",
            where=part.label,
        )
    rows = counted(int(is_new.sum()), "row")
    what = f"{rows} of a class that training did not have: {listed(labels)}"
    return UNKNOWN_CLASS(f"{part.label}: counted as wrong {what}.")


def build_rows(usable: Sequence[Usable], schema: Schema) -> tuple[Rows, list[Finding]]:
    """Weights, groups and times are filled in where every part has their column."""
    rows, findings = lay_out(
        [(one.part.columns, one.positions) for one in usable], schema.features, schema.text_columns
    )

    def everywhere(name: str | None) -> list[tuple[Column, Array]]:
        present = name is not None and all(name in one.part.columns for one in usable)
        return [(one.part.columns[name], one.positions) for one in usable] if name and present else []

    weights, groups = everywhere(schema.weight), everywhere(schema.group)
    times = []
    if schema.time and everywhere(schema.time):
        times = [_times(one.part, schema.time, schema.time_within)[one.positions] for one in usable]
    if count := sum(int(column.is_missing[positions].sum()) for column, positions in groups):
        findings.append(MISSING_GROUP(f"{counted(count, 'row')} without a value in '{schema.group}' form one group."))
    return replace(
        rows,
        target=_joined([one.target for one in usable]),
        weight=_joined([checked_weights(*pair, one.part.locate) for pair, one in zip(weights, usable, strict=False)]),
        group=group_codes(groups) if groups else None,
        time=_joined(times),
    ), findings


def _times(part: Part, name: str, within: str | None) -> Array:
    """Rows to predict may lack the months. They then count as the start of their year."""
    times = _as_times(part.columns[name], within_year=False)
    if within not in part.columns:
        return times
    return combined_time(times, _as_times(part.columns[within], within_year=True))


def _as_times(column: Column, *, within_year: bool) -> Array:
    """A later file may hold words that are no periods. Its times are then unknown."""
    time = column.as_time(within_year=within_year)
    return time.values if time.type in ("numeric", "date") else np.full(len(time), np.nan)


def _joined(arrays: Sequence[Array | None]) -> Array | None:
    known = [array for array in arrays if array is not None]
    if len(known) > 1:
        return np.concatenate(known)
    return known[0] if known else None
