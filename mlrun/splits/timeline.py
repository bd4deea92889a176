"""Splits in time: training rows are strictly earlier than the rows that score them."""

from itertools import pairwise

import numpy as np

from mlrun.config.section import Duration
from mlrun.core.folds import Fold
from mlrun.core.rows import Array

# A gap or a window: a number of rows, or a length of time.
Span = int | Duration


def span_length(span: Span) -> float:
    """The span in seconds or in rows."""
    return span.seconds if isinstance(span, Duration) else span


class Timeline:
    """Rows in time order. Positions are along that order, and no cut separates equal times."""

    def __init__(self, time: Array, gap: Span = 0, window: Span | None = None) -> None:
        self.order = np.argsort(time, kind="stable")
        self.times = time[self.order]
        self.gap = gap
        self.window = window
        # The positions at which a new time begins.
        self.cuts = np.flatnonzero(np.diff(self.times) > 0) + 1

    def training_rows(self, moment: float) -> Array:
        """The rows that may train a model which is scored from `moment` on."""
        end = self._training_end(moment)
        return np.sort(self.order[self._window_start(end) : end])

    def folds(self, count: int) -> list[Fold]:
        """The last `count` of `count + 1` equal blocks, less those with nothing to train on."""
        rows = len(self.times)
        count = min(count, len(self.cuts))
        if count == 0:
            return []
        steps = np.arange(count)
        block_size = rows // (count + 1)
        nearest = self._nearest_cuts(rows - (count - steps) * block_size)
        # Where many equal times draw several blocks to one cut, they take its neighbours instead.
        # Cut numbers rise strictly if, less their step, they never fall.
        offsets = np.maximum.accumulate(nearest - steps)
        offsets = np.minimum(offsets, len(self.cuts) - count)
        starts = self.cuts[offsets + steps]
        folds = (self._fold(start, end) for start, end in pairwise([*starts, rows]))
        return [fold for fold in folds if len(fold.train)]

    def holdout(self, scored: int) -> list[Fold]:
        """One fold of about the last `scored` rows, unless that leaves nothing to train on."""
        if not len(self.cuts):
            return []
        rows = len(self.times)
        nearest = self._nearest_cuts(np.array([rows - scored]))[0]
        fold = self._fold(self.cuts[nearest], rows)
        return [fold] if len(fold.train) else []

    def _fold(self, start: int, end: int) -> Fold:
        return Fold(self.training_rows(self.times[start]), np.sort(self.order[start:end]))

    def _first_at(self, moment: float) -> int:
        return int(np.searchsorted(self.times, moment))

    def _nearest_cuts(self, positions: Array) -> Array:
        midpoints = (self.cuts[:-1] + self.cuts[1:]) / 2
        return np.searchsorted(midpoints, positions)

    def _training_end(self, moment: float) -> int:
        if isinstance(self.gap, Duration):
            return self._first_at(moment - self.gap.seconds)
        end = max(self._first_at(moment) - self.gap, 0)
        # A gap in rows is widened to the start of the time that it ends in.
        return self._first_at(self.times[end]) if end < len(self.times) else end

    def _window_start(self, end: int) -> int:
        if self.window is None or end == 0:
            return 0
        if isinstance(self.window, Duration):
            return int(np.searchsorted(self.times, self.times[end - 1] - self.window.seconds, side="right"))
        return self._first_at(self.times[max(end - self.window, 0)])


def separate_groups(fold: Fold, groups: Array, rng: np.random.Generator) -> Fold | None:
    """Keep each group that spans a cut in time on one side, chosen at random so that both sides shrink alike.

    None when a single group holds both sides.
    """
    early_rows = np.bincount(groups[fold.train], minlength=groups.max() + 1)
    late_rows = np.bincount(groups[fold.valid], minlength=groups.max() + 1)
    spanning = rng.permutation(np.flatnonzero((early_rows > 0) & (late_rows > 0)))
    # What each side loses when the first 0, 1, 2... spanning groups are scored and the others train.
    train_lost = np.append(0, np.cumsum(early_rows[spanning]))
    valid_lost = np.append(np.cumsum(late_rows[spanning][::-1])[::-1], 0)
    smaller_share_kept = np.minimum(1 - train_lost / len(fold.train), 1 - valid_lost / len(fold.valid))
    if smaller_share_kept.max() == 0:
        return None
    is_scored = (late_rows > 0) & (early_rows == 0)
    is_scored[spanning[: smaller_share_kept.argmax()]] = True
    return Fold(fold.train[~is_scored[groups[fold.train]]], fold.valid[is_scored[groups[fold.valid]]])
