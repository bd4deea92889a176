"""Splits in time: training rows are strictly earlier than the rows that score them."""

import numpy as np

from mlrun.config.parts import Duration
from mlrun.core.folds import Fold
from mlrun.core.rows import Array

Span = int | Duration


class Timeline:
    """Rows in time order. Positions are along that order, and no cut separates equal times."""

    def __init__(self, time: Array, gap: Span = 0, window: Span | None = None) -> None:
        self.order = np.argsort(time, kind="stable")
        self.times = time[self.order]
        self.gap, self.window = gap, window
        self.cuts = np.flatnonzero(np.diff(self.times) > 0) + 1

    def earlier(self, moment: float) -> Array:
        """The rows that may train a model which is scored from `moment` on."""
        if isinstance(self.gap, Duration):
            end = self._first_at(moment - self.gap.seconds)
        else:
            end = self._first_at(moment) - self.gap
            end = self._first_at(self.times[end]) if 0 <= end < len(self.times) else max(end, 0)
        return np.sort(self.order[self._window_start(end) : end])

    def folds(self, count: int) -> list[Fold]:
        """The last `count` of `count + 1` equal blocks, less those with nothing to train on."""
        rows = len(self.times)
        count = min(count, len(self.cuts))
        if count == 0:
            return []
        steps = np.arange(count)
        nearest = self._nearest_cuts(rows - (count - steps) * (rows // (count + 1)))
        # Where many equal times draw several blocks to one cut, they take its neighbours instead.
        distinct = np.minimum(np.maximum.accumulate(nearest - steps), len(self.cuts) - count) + steps
        starts = self.cuts[distinct]
        folds = (self._fold(start, end) for start, end in zip(starts, [*starts[1:], rows], strict=True))
        return [fold for fold in folds if len(fold.train)]

    def holdout(self, scored: int) -> list[Fold]:
        """One fold of about the last `scored` rows, unless that leaves nothing to train on."""
        if not len(self.cuts):
            return []
        fold = self._fold(self.cuts[self._nearest_cuts(np.array([len(self.times) - scored]))[0]], len(self.times))
        return [fold] if len(fold.train) else []

    def _fold(self, start: int, end: int) -> Fold:
        return Fold(self.earlier(self.times[start]), np.sort(self.order[start:end]))

    def _first_at(self, moment: float) -> int:
        return int(np.searchsorted(self.times, moment))

    def _nearest_cuts(self, positions: Array) -> Array:
        return np.searchsorted((self.cuts[:-1] + self.cuts[1:]) / 2, positions)

    def _window_start(self, end: int) -> int:
        if self.window is None or end == 0:
            return 0
        if isinstance(self.window, Duration):
            return int(np.searchsorted(self.times, self.times[end - 1] - self.window.seconds, side="right"))
        return self._first_at(self.times[max(end - self.window, 0)])


def separate_groups(fold: Fold, units: Array, rng: np.random.Generator) -> Fold | None:
    """Keep each group that spans a cut in time on one side, chosen at random so that both sides shrink alike.

    None when a single group holds both sides.
    """
    early, late = (np.bincount(units[side], minlength=units.max() + 1) for side in (fold.train, fold.valid))
    spanning = rng.permutation(np.flatnonzero((early > 0) & (late > 0)))
    # The share of each side that is kept when the first 0, 1, 2... spanning groups are scored and the others train.
    train_kept = 1 - np.append(0, np.cumsum(early[spanning])) / len(fold.train)
    valid_kept = 1 - np.append(np.cumsum(late[spanning][::-1])[::-1], 0) / len(fold.valid)
    kept = train_kept * valid_kept
    if kept.max() == 0:
        return None
    scored = (late > 0) & (early == 0)
    scored[spanning[: np.minimum(train_kept, valid_kept).argmax()]] = True
    return Fold(fold.train[~scored[units[fold.train]]], fold.valid[scored[units[fold.valid]]])
