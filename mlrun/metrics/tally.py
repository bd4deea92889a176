"""Weighted counts of decisions by class: all that accuracy, F1 and their kin need."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from mlrun.core.predictions import Predictions
from mlrun.core.rows import Array
from mlrun.metrics.declaration import Influence
from mlrun.metrics.weights import effective_count, row_weights

_IMAGINARY_STEP = 1e-30


@dataclass(frozen=True, eq=False)
class Tally:
    """Classes lie along the last axis. Any axes before it stack tallies, such as one per threshold."""

    hits: Array
    actual: Array
    predicted: Array

    @property
    def total(self) -> Array:
        return self.actual.sum(axis=-1)


def tally(p: Predictions) -> Tally:
    classes, weights = len(p.task.classes), row_weights(p)
    return Tally(
        hits=np.bincount(p.actual, weights * (p.actual == p.predicted), classes),
        actual=np.bincount(p.actual, weights, classes),
        predicted=np.bincount(p.predicted, weights, classes),
    )


def ratio(top: Array | float, bottom: Array, otherwise: float = 0.0) -> Array:
    defined = bottom.real > 0
    return np.where(defined, top / np.where(defined, bottom, 1), otherwise)


def tally_influence(p: Predictions, score: Callable[[Tally], Array], span: float) -> Influence:
    """The delta method, for a score whose range is `span` wide.

    Slopes are taken by a complex step, which is exact and leaves a count of zero at zero, so that no class appears.
    """
    counts, weights = tally(p), row_weights(p)
    step = _IMAGINARY_STEP * counts.total
    nudges = 1j * step * np.eye(len(counts.hits))

    def slopes(name: str) -> Array:
        nudged = score(replace(counts, **{name: getattr(counts, name) + nudges}))
        return np.broadcast_to(nudged.imag / step, counts.hits.shape)

    # What one more row does to the score, by its actual and its predicted class.
    effects = np.diag(slopes("hits")) + slopes("actual")[:, None] + slopes("predicted")
    present = np.flatnonzero(counts.actual + counts.predicted)
    swing = np.ptp(effects if len(present) == 1 else effects[np.ix_(present, present)])
    trials = span / swing if swing else counts.actual[counts.actual > 0].min()
    return Influence(weights * effects[p.actual, p.predicted], trials * effective_count(weights) / counts.total)
