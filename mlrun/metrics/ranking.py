"""Rows in order of their score for one class: all that ROC, precision-recall and thresholds need."""

from collections.abc import Iterator
from weakref import WeakKeyDictionary

import numpy as np

from mlrun.core.predictions import Predictions
from mlrun.core.rows import Array
from mlrun.metrics.declaration import Undefined


class Ranking:
    """One entry per distinct score, from the highest down, with the weight of each side at or above it."""

    def __init__(self, p: Predictions, label: int) -> None:
        self.label = label
        scores = p.output[:, label]
        self._order = np.argsort(-scores)
        ordered = scores[self._order]
        self._ends = np.append(np.flatnonzero(ordered[1:] != ordered[:-1]), len(ordered) - 1)
        self.scores = ordered[self._ends]
        is_positive = p.actual[self._order] == label
        weights = 1.0 if p.weight is None else p.weight[self._order]
        self.true_positives = np.cumsum(is_positive * weights)[self._ends]
        self.false_positives = np.cumsum(~is_positive * weights)[self._ends]

    @property
    def recall(self) -> Array:
        return self.true_positives / self.true_positives[-1]

    @property
    def false_positive_rate(self) -> Array:
        return self.false_positives / self.false_positives[-1]

    @property
    def precision(self) -> Array:
        return self.true_positives / (self.true_positives + self.false_positives)

    def by_row(self) -> Array:
        """The entry that each row falls in."""
        entries = np.empty(len(self._order), dtype=np.intp)
        entries[self._order] = np.repeat(np.arange(len(self._ends)), steps(self._ends + 1))
        return entries


def steps(cumulative: Array) -> Array:
    """What each entry adds. Several times faster than `np.diff` with `prepend` on a small fold."""
    added = cumulative.copy()
    added[1:] -= cumulative[:-1]
    return added


# Several metrics read one binary ranking, so it is kept for as long as its predictions are.
_BINARY: WeakKeyDictionary[Predictions, Ranking] = WeakKeyDictionary()


def binary_ranking(p: Predictions) -> Ranking:
    if p not in _BINARY:
        _BINARY[p] = Ranking(p, 1)
    return _BINARY[p]


def rankings(p: Predictions) -> Iterator[Ranking]:
    """The positive class against the other, or each class that occurs against the rest."""
    present = np.flatnonzero(np.bincount(p.actual))
    if len(present) < 2:
        raise Undefined("the rows hold only one class")
    return iter([binary_ranking(p)]) if p.task.kind == "binary" else (Ranking(p, label) for label in present.tolist())
