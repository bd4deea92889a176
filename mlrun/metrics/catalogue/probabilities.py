"""Metrics of the predicted probabilities themselves."""

import math
from dataclasses import replace

import numpy as np

from mlrun.core.predictions import Predictions
from mlrun.core.rows import Array
from mlrun.metrics.declaration import METRICS, Influence, Metric, Option
from mlrun.metrics.losses import declare_loss
from mlrun.metrics.tables import CALIBRATION_BINS, binned_claims
from mlrun.metrics.weights import mean_influence, row_weights

_EPSILON = np.finfo(np.float64).eps
_MEAN_ABSOLUTE_NORMAL = math.sqrt(2 / math.pi)


def _log_losses(p: Predictions) -> Array:
    return -np.log(np.clip(p.output[np.arange(len(p)), p.actual], _EPSILON, 1 - _EPSILON))


def _brier_losses(p: Predictions) -> Array:
    if p.task.kind == "binary":
        return np.square(p.output[:, 1] - p.actual)
    return np.square(p.output - (p.actual[:, None] == np.arange(p.output.shape[1]))).sum(axis=1)


def _calibration_error(p: Predictions, bins: int) -> float:
    places, claimed, came_true = binned_claims(p, bins)
    weights = row_weights(p)
    return float(np.abs(np.bincount(places, weights * (came_true - claimed))).sum() / weights.sum())


def _calibration_error_influence(p: Predictions, bins: int) -> Influence:
    places, claimed, came_true = binned_claims(p, bins)
    weights, misses = row_weights(p), came_true - claimed
    gaps = np.bincount(places, weights * misses)
    noise = np.sqrt(np.bincount(places, np.square(weights * misses)))
    # A bin with no true gap still shows one, since noise of either sign counts.
    bias = _MEAN_ABSOLUTE_NORMAL * noise[np.abs(gaps) < 3 * noise].sum() / weights.sum()
    return replace(mean_influence(np.sign(gaps)[places] * misses, weights), bias=bias)


declare_loss("log_loss", "Mean negative log of the probability given to the true class.", _log_losses, "probability")
declare_loss(
    "brier",
    "Mean squared error of the probability; summed over the classes where there are several.",
    _brier_losses,
    "probability",
    bounds=(0, 2),
)
METRICS.add(
    Metric(
        "ece",
        "Expected calibration error: the mean gap between predicted and observed rates, over equal bins.",
        tasks=("classification",),
        reads="probability",
        higher_is_better=False,
        function=_calibration_error,
        options={"bins": Option(CALIBRATION_BINS, below=1001)},
        bounds=(0, 1),
        influence=_calibration_error_influence,
    )
)
