"""Metrics of the predicted probabilities themselves."""

import math
from dataclasses import replace

import numpy as np

from mlrun.core.options import Option, whole
from mlrun.core.predictions import Predictions
from mlrun.core.rows import Array
from mlrun.metrics.declaration import METRICS, Metric, declare_loss
from mlrun.metrics.tables import CALIBRATION_BINS, bin_probabilities
from mlrun.metrics.weights import Influence, mean_influence, row_weights

_EPSILON = np.finfo(np.float64).eps
_MEAN_ABSOLUTE_NORMAL = math.sqrt(2 / math.pi)
# A bin whose error is within this many standard errors of 0 may be perfectly calibrated.
_NOISE_STANDARD_ERRORS = 3


def _log_losses(predictions: Predictions) -> Array:
    of_true_class = predictions.output[np.arange(len(predictions)), predictions.actual]
    return -np.log(np.clip(of_true_class, _EPSILON, 1 - _EPSILON))


def _brier_losses(predictions: Predictions) -> Array:
    if predictions.task.kind == "binary":
        return np.square(predictions.output[:, 1] - predictions.actual)
    one_hot = predictions.actual[:, None] == np.arange(predictions.output.shape[1])
    return np.square(predictions.output - one_hot).sum(axis=1)


def _calibration_error(predictions: Predictions, bins: int) -> float:
    bin_of_row, probability, outcome = bin_probabilities(predictions, bins)
    weights = row_weights(predictions)
    bin_errors = np.bincount(bin_of_row, weights * (outcome - probability))
    return float(np.abs(bin_errors).sum() / weights.sum())


def _calibration_error_influence(predictions: Predictions, bins: int) -> Influence:
    bin_of_row, probability, outcome = bin_probabilities(predictions, bins)
    weights = row_weights(predictions)
    residuals = outcome - probability
    bin_errors = np.bincount(bin_of_row, weights * residuals)
    noise = np.sqrt(np.bincount(bin_of_row, np.square(weights * residuals)))
    # A bin with no true error still shows one, since noise of either sign counts.
    is_within_noise = np.abs(bin_errors) < _NOISE_STANDARD_ERRORS * noise
    bias = _MEAN_ABSOLUTE_NORMAL * noise[is_within_noise].sum() / weights.sum()
    return replace(mean_influence(np.sign(bin_errors)[bin_of_row] * residuals, weights), bias=bias)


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
        options={"bins": Option(CALIBRATION_BINS, "How many bins of probability.", whole(1, 1000))},
        bounds=(0, 1),
        influence=_calibration_error_influence,
    )
)
