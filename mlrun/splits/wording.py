"""The splits in one short line each."""

from collections.abc import Sequence

from mlrun.config.parts import Duration
from mlrun.config.settings import Config
from mlrun.core.folds import Fold
from mlrun.core.rows import Rows
from mlrun.core.task import Task
from mlrun.core.wording import counted
from mlrun.splits.checks import span_length
from mlrun.splits.timeline import Span

_TIME_UNITS = {"d": 86_400, "h": 3_600, "m": 60}


def describe_split(rows: Rows, split: Fold, task: Task, config: Config, *, is_given: bool) -> str:
    if not len(split.valid):
        return "no test set"
    size = counted(len(split.valid), "test row")
    if is_given:
        column = config.split.column
        return f"{size}, " + (f"where {column.name} is {column.test}" if column else "from data.test_path")
    return ", ".join([f"{size} ({len(split.valid) / len(rows):.0%})", *_manner(rows, task, config)])


def describe_cv(rows: Rows, folds: Sequence[Fold], task: Task, config: Config) -> str:
    cv = config.cv
    if cv.strategy in ("none", "oob"):
        return "none" if cv.strategy == "none" else "out-of-bag rows, pooled"
    if cv.strategy == "loo":
        return f"leave one {'row' if len(folds) == len(rows) else 'group'} out, {len(folds):,} fits, pooled"
    window = [] if cv.window is None else [f"window {_span(cv.window)}"]
    if cv.fold_column:
        return ", ".join([f"{counted(len(folds), 'fold')} given by {cv.fold_column}", *window])
    if cv.strategy == "kfold":
        shape = counted(len(folds) // cv.repeats, "fold") + (f" x {cv.repeats} repeats" if cv.repeats > 1 else "")
    else:
        shape = f"{counted(len(folds), 'holdout')} of {len(folds[0].valid) / len(rows):.0%}"
    return ", ".join([shape, *_manner(rows, task, config), *window])


def _manner(rows: Rows, task: Task, config: Config) -> list[str]:
    split = config.split
    if split.time:
        order = f"forward in {split.time}" + (f", gap {_span(split.gap)}" if span_length(split.gap) else "")
    else:
        order = "stratified" if task.is_classification and split.strategy != "random" else "random"
    if rows.group is None:
        return [order]
    return [order, f"grouped by {split.group}" if split.group else "copies kept together"]


def _span(span: Span) -> str:
    if not isinstance(span, Duration):
        return counted(span, "row")
    whole = (f"{span.seconds / length:g}{unit}" for unit, length in _TIME_UNITS.items() if span.seconds % length == 0)
    return next(whole, f"{span.seconds:g}s")
