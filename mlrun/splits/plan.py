"""Turns the `split` and `cv` settings into the test set and the folds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mlrun.config.settings import Config
from mlrun.core.errors import ConfigError, DataError
from mlrun.core.findings import Finding
from mlrun.core.folds import Fold
from mlrun.core.rows import Array, Rows
from mlrun.core.task import Task
from mlrun.splits.checks import check_settings, check_size, span_length
from mlrun.splits.given import column_folds, given_test_split
from mlrun.splits.leave_one_out import LeaveOneOut
from mlrun.splits.reporting import fold_findings, split_findings
from mlrun.splits.splitter import RowSplitter, units_by_class
from mlrun.splits.stratification import unit_codes
from mlrun.splits.wording import describe_cv, describe_split

DEFAULT_CV_SIZE = 0.2


@dataclass(frozen=True, eq=False)
class SplitPlan:
    # Ascending positions. Rows left out to keep the two apart are in neither.
    development: Array
    test: Array
    # Positions within the development rows.
    folds: Sequence[Fold]
    splitter: RowSplitter
    assumed: dict[str, str]
    findings: list[Finding]


def plan_splits(
    rows: Rows, task: Task, config: Config, given_test: Array | None = None, given_folds: Array | None = None
) -> SplitPlan:
    splitter = _splitter(task, config)
    if not task.is_supervised:
        assumed = {"split": "none: clustering fits all rows", "cv": "none"}
        return SplitPlan(np.arange(len(rows)), np.arange(0), [], splitter, assumed, [])
    check_settings(config, task)
    rows = rows.without_features()
    split = _test_split(rows, task, config) if given_test is None else given_test_split(rows, given_test, config)
    development = rows.take(split.train)
    folds = cv_folds(development, task, config, None if given_folds is None else given_folds[split.train])
    assumed = {
        "split": describe_split(rows, split, task, config, is_given=given_test is not None),
        "cv": describe_cv(development, folds, task, config),
    }
    findings = split_findings(rows, split, task, config) + fold_findings(development, folds, task, config)
    return SplitPlan(split.train, split.valid, folds, splitter, assumed, findings)


def cv_folds(rows: Rows, task: Task, config: Config, given_folds: Array | None = None) -> Sequence[Fold]:
    """The configured cross-validation on any rows. No row is scored twice within one `repeat`."""
    cv = config.cv
    if not task.is_supervised or cv.strategy in ("none", "oob"):
        return []
    if given_folds is not None:
        return column_folds(rows, given_folds, config)
    if cv.strategy == "loo":
        folds = LeaveOneOut(unit_codes(rows.group, len(rows)))
        if len(folds) < 2:
            raise _unsplittable(rows, config, "cross-validation")
        return folds
    return _drawn_folds(rows, replace(_splitter(task, config), window=cv.window, strict=True), config)


def _splitter(task: Task, config: Config) -> RowSplitter:
    return RowSplitter(task, config.seed, stratify=config.split.strategy != "random", gap=config.split.gap)


def _test_split(rows: Rows, task: Task, config: Config) -> Fold:
    size = config.split.test_size
    if size == 0:
        return Fold(np.arange(len(rows)), np.arange(0))
    if size >= len(rows):
        raise ConfigError(
            f"A test set of {int(size):,} rows leaves none of the {len(rows):,} to train on.",
            hint="Give fewer rows, or a share such as 0.2.",
            key="split.test_size",
        )
    split = replace(_splitter(task, config), strict=True).holdout(rows, size if size < 1 else size / len(rows))
    if not len(split.valid):
        raise _unsplittable(rows, config, "a test set")
    return split


def _drawn_folds(rows: Rows, splitter: RowSplitter, config: Config) -> list[Fold]:
    cv = config.cv
    splits = cv.repeats * (1 if cv.strategy == "holdout" else cv.folds)
    check_size(splits, len(rows))
    if cv.strategy == "kfold":
        count = _fold_count(rows, splitter, cv.folds)
        folds = [fold for repeat in range(cv.repeats) for fold in splitter.folds(rows, count, repeat)]
    else:
        folds = [splitter.holdout(rows, cv.size or DEFAULT_CV_SIZE, repeat) for repeat in range(splits)]
    if not folds or not len(folds[0].valid):
        raise _unsplittable(rows, config, "cross-validation")
    return folds


def _fold_count(rows: Rows, splitter: RowSplitter, wanted: int) -> int:
    """No more folds than can each hold two classes, without which a fold's ranking cannot be scored."""
    if not splitter.task.is_classification or rows.time is not None:
        return wanted
    holders = np.bincount(rows.y) if rows.group is None else units_by_class(unit_codes(rows.group, len(rows)), rows.y)
    return min(wanted, max(2, int(holders.sum() - holders.max())))


def _unsplittable(rows: Rows, config: Config, purpose: str) -> ConfigError | DataError:
    """The likeliest reason why these rows could not be split."""
    split, start = config.split, f"{len(rows):,} rows cannot be split for {purpose}"
    if len(rows) > 1 and rows.time is not None:
        if np.ptp(rows.time) == 0:
            return ConfigError(f"{start}: they all have the same time.", hint="Use a finer time.", key="split.time")
        if span_length(split.gap):
            return ConfigError(f"{start}: the gap leaves none to train on.", hint="Shorten it.", key="split.gap")
    if len(rows) > 1 and split.group:
        hint = "Use a column with more groups, or set split.test_size: 0."
        return ConfigError(f"{start}: there are too few groups in '{split.group}'.", hint=hint, key="split.group")
    if len(rows) > 1 and rows.group is not None:
        hint = "Set data.duplicates: keep if they are separate observations."
        return ConfigError(f"{start}: they are copies of one row.", hint=hint, key="data.duplicates")
    return DataError(f"{start}.", hint="Add rows, or set split.test_size: 0 and cv.strategy: none.")
