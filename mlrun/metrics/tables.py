"""The confusion table and the reliability table."""

import numpy as np

from mlrun.core.predictions import Predictions
from mlrun.core.rows import Array
from mlrun.metrics.weights import row_weights, weighed_rows
from mlrun.results.run import CalibrationBin, Confusion

CALIBRATION_BINS = 10


def confusion(p: Predictions) -> Confusion:
    classes = len(p.task.classes)
    counts = np.bincount(p.actual * classes + p.predicted, p.weight, classes**2).reshape(classes, classes)
    return Confusion(labels=list(p.task.classes), counts=counts.astype(float).tolist())


def binned_claims(p: Predictions, bins: int) -> tuple[Array, Array, Array]:
    """Each row's bin, its probability of the positive (or else the likeliest) class, and whether that came true."""
    if p.task.kind == "binary":
        claimed, came_true = p.output[:, 1], p.actual == 1
    else:
        claimed, came_true = p.output.max(axis=1), p.actual == p.output.argmax(axis=1)
    return np.searchsorted(np.linspace(0, 1, bins + 1)[1:-1], claimed), claimed, came_true


def calibration_bins(p: Predictions, bins: int = CALIBRATION_BINS) -> list[CalibrationBin]:
    """Bins of equal width, without the empty ones."""
    p = weighed_rows(p)
    places, claimed, came_true = binned_claims(p, bins)
    rows = np.bincount(places)
    weight, predicted, observed = (np.bincount(places, row_weights(p) * values) for values in (1, claimed, came_true))
    return [
        CalibrationBin(
            low=place / bins,
            high=(place + 1) / bins,
            rows=int(rows[place]),
            predicted=predicted[place] / weight[place],
            observed=observed[place] / weight[place],
        )
        for place in np.flatnonzero(rows)
    ]
