"""Refuses split and CV settings that contradict each other or pass a limit, before any row is split."""

from mlrun.config.parts import Duration
from mlrun.config.settings import Config, CrossValidation, Split
from mlrun.core.errors import ConfigError
from mlrun.core.task import Task
from mlrun.splits.timeline import Span

MOST_SPLITS = 1_000
MOST_LEFT_OUT = 10_000
# Each split lists every row at 8 bytes, so this is 2 GB.
MOST_SPLIT_ROWS = 250_000_000


def check_settings(config: Config, task: Task) -> None:
    _check_split(config.split, task)
    _check_cv(config.cv, config.split)


def check_size(splits: int, rows: int) -> None:
    most = min(MOST_SPLITS, MOST_SPLIT_ROWS // max(rows, 1))
    if splits > most:
        raise ConfigError(
            f"{splits:,} splits of {rows:,} rows are too many: the limit is {most:,}.",
            hint="Use fewer folds or repeats; 10 folds repeated 5 times is plenty.",
            key="cv",
        )


def span_length(span: Span) -> float:
    return span.seconds if isinstance(span, Duration) else span


def _refuse(wrong: object, key: str, problem: str, hint: str) -> None:
    if wrong:
        raise ConfigError(problem, hint=hint, key=key)


def _check_split(split: Split, task: Task) -> None:
    _refuse(
        split.strategy == "structured" and not (split.group or split.time),
        "split.strategy",
        "A structured split needs groups or times.",
        "Name a column in split.group or split.time.",
    )
    _refuse(
        split.time and split.strategy in ("random", "stratified"),
        "split.strategy",
        f"A {split.strategy} split would train on rows later than those it scores.",
        "Remove split.strategy to split by time, or remove split.time.",
    )
    _refuse(
        split.strategy == "stratified" and not task.is_classification,
        "split.strategy",
        f"A stratified split needs classes, and this is {task.name}.",
        "Use random, or set task: classification.",
    )
    _refuse(span_length(split.gap) and not split.time, "split.gap", "A gap needs times.", "Set split.time.")


def _check_cv(cv: CrossValidation, split: Split) -> None:
    _refuse(
        cv.size is not None and cv.strategy not in ("holdout", "shuffle"),
        "cv.size",
        f"The strategy {cv.strategy} takes no size.",
        "Remove it, or use cv.strategy: holdout or shuffle.",
    )
    _refuse(
        cv.fold_column and cv.strategy not in ("kfold", "none"),
        "cv.fold_column",
        f"Folds given by a column cannot be combined with {cv.strategy}.",
        "Remove cv.strategy or cv.fold_column.",
    )
    _refuse(cv.window is not None and not split.time, "cv.window", "A window needs times.", "Set split.time.")
    _refuse(
        split.time and cv.strategy in ("shuffle", "loo", "oob"),
        "cv.strategy",
        f"Under split.time, {cv.strategy} would train on rows later than those it scores.",
        "Use kfold or holdout, which follow time.",
    )
    _refuse(
        split.group and cv.strategy == "oob",
        "cv.strategy",
        "Out-of-bag scoring draws single rows, so a group would be on both sides.",
        "Use kfold, or loo to leave out one group at a time.",
    )
    _refuse(
        cv.repeats > 1 and cv.strategy != "none" and (split.time or cv.fold_column or cv.strategy in ("loo", "oob")),
        "cv.repeats",
        "These folds are not drawn at random, so every repeat would be the same.",
        "Remove cv.repeats.",
    )
