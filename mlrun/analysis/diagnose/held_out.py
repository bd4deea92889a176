"""Residual checks for any model, on predictions for rows that it never saw."""

import math
from typing import Any

import numpy as np

from mlrun.analysis.diagnose import checks
from mlrun.analysis.diagnose.checks import Verdicts
from mlrun.core.predictions import Predictions
from mlrun.core.rows import Array
from mlrun.results.diagnosis import Check

_BIAS = Verdicts(
    "bias",
    "On average the predictions are neither too high nor too low.",
    "On average the predictions are off by this much (actual minus predicted).",
    "Look for drift.",
)
_TREND = Verdicts(
    "trend",
    "The errors do not rise or fall with the prediction.",
    "The errors follow the prediction: below 0 the model exaggerates differences, above 0 it understates them.",
    "Below 0, regularise more; above 0, less.",
)
_CURVATURE = Verdicts(
    "curvature",
    "The errors do not bend with the prediction.",
    "The errors bend with the prediction, so the model misses a curve.",
    "Try a transform or a more flexible model.",
)
_CONFIDENCE = Verdicts(
    "confidence",
    "The predicted class is right about as often as its probability says.",
    "The predicted class is right more (above 0) or less (below 0) often than its probability says.",
    "Set calibrate: sigmoid or isotonic.",
)
_FEWEST_GROUPS = 5


def held_out_checks(p: Predictions) -> list[Check]:
    if p.weight is not None:
        p = p.take(np.flatnonzero(p.weight > 0))
    if p.time is not None:
        p = p.take(np.argsort(p.time, kind="stable"))
    fitted, actual = (p.output[:, 1] if p.task.kind == "binary" else p.output), p.actual
    if p.task.kind == "multiclass":
        fitted, actual = p.output.max(axis=1), p.output.argmax(axis=1) == p.actual
    residuals = actual - fitted
    if not checks.has_residuals(residuals, fitted) or (p.group is not None and len(set(p.group)) < _FEWEST_GROUPS):
        return []
    if p.task.kind == "multiclass":
        found = _CONFIDENCE.tested(*_last_term(residuals, [], p))
    else:
        found = _BIAS.tested(*_last_term(residuals, [], p)) + _shape(residuals, fitted, p)
    if not p.task.is_classification:
        found += checks.spread_by_prediction(residuals, fitted)[:1] + checks.normality(residuals)
        found += checks.autocorrelation(residuals) if p.time is not None else []
    return [check.model_copy(update={"on": "held_out"}) for check in found]


def _shape(residuals: Array, fitted: Array, p: Predictions) -> list[Check]:
    if len(np.unique(fitted)) < 3 or fitted.std() < 0.01 * residuals.std():
        return []
    centred = fitted - fitted.mean()
    trend = _TREND.tested(*_last_term(residuals, [centred], p))
    return trend + _CURVATURE.tested(*_last_term(residuals, [centred, (centred / centred.std()) ** 2], p))


def _last_term(residuals: Array, terms: list[Array], p: Predictions) -> tuple[float, float]:
    """Its coefficient and p-value, allowing for unequal spread, and for groups or time where the split has them."""
    from statsmodels.regression.linear_model import WLS

    robust: dict[str, Any] = {"cov_type": "HC3"}
    if p.time is not None:
        robust = {"cov_type": "HAC", "cov_kwds": {"maxlags": round(len(p) ** 0.5)}}
    elif p.group is not None:
        robust = {"cov_type": "cluster", "cov_kwds": {"groups": np.unique(p.group, return_inverse=True)[1]}}
    matrix = np.column_stack([np.ones(len(p)), *terms])
    fit = WLS(residuals, matrix, 1.0 if p.weight is None else p.weight).fit(use_t=True, **robust)
    estimate, chance = float(fit.params[-1]), float(fit.pvalues[-1])
    if p.task.is_classification:
        # A few rows that are all predicted rightly show less spread than their probabilities imply.
        top, shares = p.output.max(axis=1), np.linalg.pinv(fit.model.wexog)[-1] * np.sqrt(fit.model.weights)
        implied = math.sqrt(2 * shares**2 @ (top * (1 - top)))
        chance = max(chance, math.erfc(abs(estimate) / implied)) if implied else chance
    return estimate, chance
