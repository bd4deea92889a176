"""Maps a model's class scores to probabilities that match observed frequencies."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from mlrun.core.predictions import Predictions
from mlrun.core.rows import Array
from mlrun.core.stored import stored
from mlrun.metrics.weights import row_weights
from mlrun.models.scores import fit_platt_scaling, sigmoid

Method = Literal["sigmoid", "isotonic"]

# Trees give probabilities of exactly 0 and 1, whose log-odds would be infinite.
_EPSILON = 1e-6
# The sigmoid's slope stays positive: calibration must not turn the model's ranking around.
_MIN_SLOPE = 1e-3
_TOLERANCE = 1e-10


def _log_odds(probability: Array) -> Array:
    return np.log(probability + _EPSILON) - np.log(1 - probability + _EPSILON)


@stored("sigmoid_curve")
@dataclass(frozen=True)
class SigmoidCurve:
    """Platt scaling on the log-odds, so that a model that is already calibrated stays as it is."""

    slope: float
    intercept: float

    def __call__(self, probability: Array) -> Array:
        return sigmoid(self.slope * _log_odds(probability) + self.intercept)


@stored("isotonic_curve")
@dataclass(frozen=True)
class IsotonicCurve:
    """An increasing, piecewise linear map from the model's probabilities to calibrated ones."""

    scores: Array
    probabilities: Array

    def __call__(self, probability: Array) -> Array:
        return np.interp(probability, self.scores, self.probabilities)


def _platt_targets(is_positive: Array) -> Array:
    """Targets a little short of 0 and 1, so that separable scores do not give certainty."""
    n_positive = is_positive.sum()
    n_negative = len(is_positive) - n_positive
    return np.where(is_positive, (n_positive + 1) / (n_positive + 2), 1 / (n_negative + 2))


def _fit_sigmoid(probability: Array, is_positive: Array, weight: Array) -> SigmoidCurve:
    odds = _log_odds(probability)[:, None]
    targets = _platt_targets(is_positive)[:, None]
    [slope], [intercept] = fit_platt_scaling(odds, targets, weight / weight.sum(), _TOLERANCE, min_slope=_MIN_SLOPE)
    return SigmoidCurve(float(slope), float(intercept))


def _fit_isotonic(probability: Array, is_positive: Array, weight: Array) -> IsotonicCurve:
    from sklearn.isotonic import IsotonicRegression

    # No finite sample shows that a class is impossible, and one such claim proved wrong would swamp the log loss.
    floor = 1 / (len(is_positive) + 2)
    fitted = IsotonicRegression(y_min=floor, y_max=1 - floor).fit(probability, is_positive, sample_weight=weight)
    return IsotonicCurve(fitted.X_thresholds_, fitted.y_thresholds_)


@stored("calibration")
@dataclass(frozen=True)
class Calibration:
    """One curve for the positive class, or one for each class against the rest."""

    curves: tuple[SigmoidCurve | IsotonicCurve, ...]

    def __call__(self, output: Array) -> Array:
        if len(self.curves) == 1:
            positive = self.curves[0](output[:, 1])
            return np.column_stack([1 - positive, positive])
        by_class = np.column_stack([curve(output[:, index]) for index, curve in enumerate(self.curves)])
        return by_class / by_class.sum(axis=1, keepdims=True)


def fit_calibration(method: Method, held_out: Predictions) -> Calibration:
    """Fit the curves of `calibrate: sigmoid` or `isotonic` on held-out predictions."""
    fit = _fit_sigmoid if method == "sigmoid" else _fit_isotonic
    weight = row_weights(held_out)
    classes = [1] if held_out.task.kind == "binary" else range(len(held_out.task.classes))
    return Calibration(tuple(fit(held_out.output[:, index], held_out.actual == index, weight) for index in classes))
