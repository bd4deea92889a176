"""Test rows and folds that the user gives, held to the same rules for groups and time as our own."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from mlrun.config.settings import Config
from mlrun.core.errors import ConfigError
from mlrun.core.folds import Fold
from mlrun.core.rows import Array, Rows
from mlrun.splits.checks import check_size
from mlrun.splits.timeline import Timeline


def given_test_split(rows: Rows, is_test: Array, config: Config) -> Fold:
    """The given test rows, all of them, and the other rows that can be trained on without a leak."""
    key = "split.column" if config.split.column else "data.test_path"
    test, others = np.flatnonzero(is_test), np.flatnonzero(~is_test)
    if not len(test) or not len(others):
        which = "Every" if len(test) else "No"
        raise ConfigError(f"{which} usable row is a test row.", hint="Both sides need rows with a target.", key=key)
    train = others
    if rows.time is not None:
        train = others[Timeline(rows.time[others], config.split.gap).earlier(rows.time[test].min())]
        _refuse_heavy_loss(train, others, "are not earlier than the test rows, less any gap", "Remove split.time", key)
    if rows.group is not None:
        train = train[~np.isin(rows.group[train], rows.group[test])]
        if config.split.group:
            _refuse_heavy_loss(train, others, "share a group with a test row", "Remove split.group", key)
        else:
            _refuse_heavy_loss(train, others, "are copies of test rows", "Set data.duplicates: keep", key)
    return Fold(train, test)


def _refuse_heavy_loss(kept: Array, offered: Array, fault: str, remedy: str, key: str) -> None:
    if 2 * len(kept) < len(offered):
        raise ConfigError(
            f"{len(offered) - len(kept):,} of the {len(offered):,} training rows {fault}.",
            hint=f"{remedy} if that is intended, or give other test rows.",
            key=key,
        )


def column_folds(rows: Rows, labels: Array, config: Config) -> list[Fold]:
    """One fold per label. Rows with a negative label are never scored. Under time a fold trains on earlier rows."""
    distinct = np.unique(labels[labels >= 0])
    check_size(len(distinct), len(rows))
    folds = [Fold(np.flatnonzero(labels != label), np.flatnonzero(labels == label)) for label in distinct]
    if rows.time is not None:
        timeline = Timeline(rows.time, config.split.gap, config.cv.window)
        starts = sorted(((rows.time[fold.valid].min(), fold.valid) for fold in folds), key=lambda pair: pair[0])
        folds = [Fold(timeline.earlier(start), valid) for start, valid in starts]
        # Interleaved folds all begin near the first row, and would train on next to nothing.
        if any(rows.time[valid].max() > start for (_, valid), (start, _) in pairwise(starts)):
            raise ConfigError(
                f"The folds in '{config.cv.fold_column}' overlap in time.",
                hint="Under split.time each fold must be a period of its own. Remove one of the two settings.",
                key="cv.fold_column",
            )
    folds = [fold for fold in folds if len(fold.train)]
    if not folds:
        raise ConfigError(
            f"The folds in '{config.cv.fold_column}' leave no rows to train on.",
            hint="The development rows need at least two different folds.",
            key="cv.fold_column",
        )
    group = rows.group if config.split.group else None
    if group is not None and any(np.isin(group[fold.valid], group[fold.train]).any() for fold in folds):
        raise ConfigError(
            f"The folds in '{config.cv.fold_column}' put a group of '{config.split.group}' on both sides.",
            hint="Give each group one fold, or remove one of the two settings.",
            key="cv.fold_column",
        )
    return [replace(fold, number=number) for number, fold in enumerate(folds)]
