"""The one splitter behind the test set, cross-validation and every inner split."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from mlrun.core.folds import Fold
from mlrun.core.rows import Array, Rows
from mlrun.core.task import Task
from mlrun.splits.stratification import deal, unit_codes
from mlrun.splits.timeline import Span, Timeline, separate_groups

_FOLDS_STREAM, _HOLDOUT_STREAM = 0, 1


@dataclass(frozen=True)
class RowSplitter:
    """Splits rows by the groups and times that they carry.

    An inner split must work on whatever a fold hands it, and decides no reported score. So where the rows cannot
    be split by the rules (the gap is too long, or they share one time or one group), that rule is dropped.
    A `strict` splitter gives no folds there, and a holdout that scores nothing, as any does for a single row.
    """

    task: Task
    seed: int = 0
    stratify: bool = True
    gap: Span = 0
    window: Span | None = None
    strict: bool = False

    def folds(self, rows: Rows, count: int = 5, repeat: int = 0) -> list[Fold]:
        rng = self._random(_FOLDS_STREAM, repeat)
        for ruled, timeline in self._attempts(rows):
            folds = _separated(timeline.folds(count), ruled, rng) if timeline else self._dealt_folds(ruled, count, rng)
            if folds:
                break
        return [replace(fold, repeat=repeat, number=number) for number, fold in enumerate(folds)]

    def holdout(self, rows: Rows, share: float = 0.2, repeat: int = 0) -> Fold:
        rng = self._random(_HOLDOUT_STREAM, repeat)
        # The rounding keeps 0.1 * 30 from counting as more than 3.
        scored = max(1, min(math.ceil(round(share * len(rows), 6)), len(rows) - 1))
        for ruled, timeline in self._attempts(rows):
            if timeline:
                folds = _separated(timeline.holdout(scored), ruled, rng)
            else:
                folds = self._dealt_holdout(ruled, scored, rng)
            if folds:
                return replace(folds[0], repeat=repeat)
        return Fold(np.arange(len(rows)), np.arange(0), repeat)

    def _attempts(self, rows: Rows) -> Iterator[tuple[Rows, Timeline | None]]:
        """The rows with their order in time: by every rule first, then by fewer and fewer."""
        yield rows, None if rows.time is None else Timeline(rows.time, self.gap, self.window)
        if self.strict:
            return
        ungrouped = replace(rows, group=None)
        if rows.time is not None:
            without_gap = Timeline(rows.time)
            yield from ((rows, without_gap), (ungrouped, without_gap), (rows, None))
        yield ungrouped, None

    def _dealt_folds(self, rows: Rows, count: int, rng: np.random.Generator) -> list[Fold]:
        units = unit_codes(rows.group, len(rows))
        count = min(count, units.max(initial=-1) + 1)
        if count < 2:
            return []
        parts = deal(units, self._strata(rows), np.full(count, 1 / count), rng)
        return [_scoring(parts == part) for part in range(count)]

    def _dealt_holdout(self, rows: Rows, scored: int, rng: np.random.Generator) -> list[Fold]:
        units = unit_codes(rows.group, len(rows))
        if units.max(initial=0) == 0:
            return []
        share = scored / len(rows)
        is_scored = deal(units, self._strata(rows), np.array([1 - share, share]), rng) == 1
        if self.task.is_classification and rows.target is not None:
            _train_on_every_class(is_scored, units, rows.y)
        return [_scoring(is_scored)]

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
    for label in np.flatnonzero(np.bincount(classes, ~is_scored) < np.minimum(np.bincount(classes), 1)):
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
    pairs = np.sort(units * width + classes)
    return np.bincount(pairs[np.append(True, pairs[1:] != pairs[:-1])] % width)
