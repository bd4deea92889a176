"""The one splitter behind the test set, cross-validation and every inner split."""

import math
from dataclasses import dataclass, replace

import numpy as np

from mlrun.core.folds import Fold
from mlrun.core.rows import Array, Rows
from mlrun.core.task import Task
from mlrun.splits.dealing import deal, unit_codes
from mlrun.splits.timeline import Span, Timeline, separate_groups

_FOLDS_STREAM, _HOLDOUT_STREAM = 0, 1


@dataclass(frozen=True)
class RowSplitter:
    """Splits rows by the groups and times that they carry.

    Rows that cannot be split (one row, one group, one time) give no folds, and a holdout that scores nothing.
    """

    task: Task
    seed: int = 0
    stratify: bool = True
    gap: Span = 0
    window: Span | None = None

    def folds(self, rows: Rows, count: int = 5, repeat: int = 0) -> list[Fold]:
        rng = self._random(_FOLDS_STREAM, repeat)
        if rows.time is None:
            folds = self._dealt_folds(rows, count, rng)
        else:
            folds = _separated(Timeline(rows.time, self.gap, self.window).folds(count), rows, rng)
        return [replace(fold, repeat=repeat, number=number) for number, fold in enumerate(folds)]

    def holdout(self, rows: Rows, share: float = 0.2, repeat: int = 0) -> Fold:
        rng = self._random(_HOLDOUT_STREAM, repeat)
        # The rounding keeps 0.1 * 30 from counting as more than 3.
        scored = max(1, min(math.ceil(round(share * len(rows), 6)), len(rows) - 1))
        if rows.time is None:
            fold = self._dealt_holdout(rows, scored, rng)
        else:
            latest = Timeline(rows.time, self.gap, self.window).holdout(scored)
            fold = next(iter(_separated([latest] if latest else [], rows, rng)), None)
        return replace(fold or Fold(np.arange(len(rows)), np.arange(0)), repeat=repeat)

    def _dealt_folds(self, rows: Rows, count: int, rng: np.random.Generator) -> list[Fold]:
        units = unit_codes(rows.group, len(rows))
        count = min(count, units.max(initial=-1) + 1)
        if count < 2:
            return []
        parts = deal(units, self._strata(rows), np.full(count, 1 / count), rng)
        return [_scoring(parts == part) for part in range(count)]

    def _dealt_holdout(self, rows: Rows, scored: int, rng: np.random.Generator) -> Fold | None:
        units = unit_codes(rows.group, len(rows))
        if units.max(initial=0) == 0:
            return None
        share = scored / len(rows)
        is_scored = deal(units, self._strata(rows), np.array([1 - share, share]), rng) == 1
        if self.task.is_classification and rows.target is not None:
            _train_on_every_class(is_scored, units, rows.y)
        return _scoring(is_scored)

    def _strata(self, rows: Rows) -> Array:
        if self.stratify and self.task.is_classification and rows.target is not None:
            return rows.y
        return np.zeros(len(rows), dtype=np.intp)

    def _random(self, stream: int, repeat: int) -> np.random.Generator:
        return np.random.default_rng([self.seed % 2**64, stream, repeat])


def _scoring(is_scored: Array) -> Fold:
    return Fold(np.flatnonzero(~is_scored), np.flatnonzero(is_scored))


def _separated(folds: list[Fold], rows: Rows, rng: np.random.Generator) -> list[Fold]:
    if rows.group is None:
        return folds
    units = unit_codes(rows.group, len(rows))
    return [separated for fold in folds if (separated := separate_groups(fold, units, rng))]


def _train_on_every_class(is_scored: Array, units: Array, classes: Array) -> None:
    """Hand back the smallest unit of each class that training lacks, for one that training can spare if need be."""
    sizes = np.bincount(units)
    for label in np.setdiff1d(classes[is_scored], classes[~is_scored]):
        holders = units[classes == label]
        if is_scored[classes == label].all():
            remaining = is_scored & (units != holders[sizes[holders].argmin()])
            if not remaining.any():
                remaining = _spare_unit(units, classes)
            if remaining.any():
                is_scored[:] = remaining


def _spare_unit(units: Array, classes: Array) -> Array:
    """Marks the rows of the first unit whose classes all occur in other units too, if there is one."""
    needed = units[units_by_class(units, classes)[classes] == 1]
    return np.isin(units, np.setdiff1d(units, needed)[:1])


def units_by_class(units: Array, classes: Array) -> Array:
    """How many units hold each class."""
    width = int(classes.max()) + 1
    return np.bincount(np.unique(units * width + classes) % width)
