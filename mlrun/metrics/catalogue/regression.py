"""Metrics of a predicted number."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from mlrun.core.predictions import Predictions
from mlrun.core.rows import Array
from mlrun.metrics.declaration import METRICS, Influence, Metric, Option, Undefined
from mlrun.metrics.losses import declare_loss
from mlrun.metrics.weights import mean, mean_influence, row_weights


def _squared_errors(p: Predictions) -> Array:
    return np.square(p.actual - p.output)


def _relative_errors(p: Predictions) -> Array:
    if not p.actual.all():
        raise Undefined("a target is 0")
    return np.abs((p.actual - p.output) / p.actual)


def _squared_log_errors(p: Predictions) -> Array:
    for name, values in (("target", p.actual), ("prediction", p.output)):
        if values.min() <= -1:
            raise Undefined(f"a {name} is -1 or less")
    return np.square(np.log1p(p.actual) - np.log1p(p.output))


def _pinball_losses(p: Predictions, quantile: float) -> Array:
    errors = p.actual - p.output
    return np.maximum(quantile * errors, (quantile - 1) * errors)


def _poisson_deviances(p: Predictions) -> Array:
    if p.actual.min() < 0:
        raise Undefined("a target is negative")
    if p.output.min() <= 0:
        raise Undefined("a prediction is 0 or negative")
    return 2 * (p.actual * np.log(np.where(p.actual > 0, p.actual / p.output, 1)) - p.actual + p.output)


def _squared_deviations(p: Predictions) -> Array:
    if p.actual.min() == p.actual.max():
        raise Undefined("the target does not vary")
    return np.square(p.actual - mean(p.actual, p))


def _r2(p: Predictions) -> float:
    return 1 - mean(_squared_errors(p), p) / mean(_squared_deviations(p), p)


def _adjusted_r2(p: Predictions) -> float:
    """The penalty is for fitting the scored rows. A held-out R² has none to pay."""
    return _r2(p) if p.adjusted_r2 is None else p.adjusted_r2


def _r2_influence(p: Predictions) -> Influence:
    errors, deviations = _squared_errors(p), _squared_deviations(p)
    variance = mean(deviations, p)
    linearised = (mean(errors, p) / variance * deviations - errors) / variance
    explained = mean_influence((deviations - errors) / variance, row_weights(p)).rows
    return replace(mean_influence(linearised, row_weights(p)), explained=explained)


def _declare_r2(name: str, summary: str, function: Callable[[Predictions], float]) -> None:
    METRICS.add(
        Metric(name, summary, ("regression",), "value", True, function, bounds=(-np.inf, 1), influence=_r2_influence)
    )


declare_loss("mse", "Mean squared error.", _squared_errors)
declare_loss("rmse", "Root mean squared error, in the target's units.", _squared_errors, is_root=True)
declare_loss("mae", "Mean absolute error.", lambda p: np.abs(p.actual - p.output))
declare_loss("mape", "Mean absolute error as a share of the target; 0.1 is 10%.", _relative_errors)
declare_loss("rmsle", "Root mean squared error of log(1 + value).", _squared_log_errors, is_root=True)
_declare_r2("r2", "The share of the target's variance that is explained.", _r2)
_declare_r2(
    "adjusted_r2",
    "As a linear model's test score, the adjusted R² of its fit; otherwise the held-out R².",
    _adjusted_r2,
)
declare_loss(
    "pinball", "The loss of a predicted quantile.", _pinball_losses, options={"quantile": Option(0.5, below=1)}
)
declare_loss("poisson_deviance", "Mean Poisson deviance, for counts.", _poisson_deviances)
