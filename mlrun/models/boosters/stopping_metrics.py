"""The metrics that LightGBM and XGBoost can stop early on. Neither lists them, or checks a name before a fit."""

from collections.abc import Collection, Mapping
from typing import Any

from mlrun.core.task import TaskKind

Metrics = Mapping[TaskKind, Collection[str]]

_LIGHTGBM_ONE_OUTPUT = (
    *("l1", "mean_absolute_error", "mae", "regression_l1", "mape", "mean_absolute_percentage_error", "r2"),
    *("l2", "mean_squared_error", "mse", "regression_l2", "regression", "rmse", "root_mean_squared_error", "l2_root"),
    *("quantile", "huber", "fair", "poisson", "gamma", "gamma_deviance", "tweedie"),
    *("auc", "average_precision", "binary_logloss", "binary", "binary_error"),
    *("cross_entropy", "xentropy", "cross_entropy_lambda", "xentlambda", "kullback_leibler", "kldiv"),
)
LIGHTGBM_METRICS: Metrics = {
    "regression": _LIGHTGBM_ONE_OUTPUT,
    "binary": _LIGHTGBM_ONE_OUTPUT,
    "multiclass": (
        *("multi_logloss", "multi_error", "auc_mu"),
        *("multiclass", "softmax", "multiclassova", "multiclass_ova", "ova", "ovr"),
    ),
}
# LightGBM's ways to name no metric.
LIGHTGBM_NO_METRIC = ("", "none", "null", "na", "custom")

_XGBOOST_ONE_OUTPUT = (
    *("rmse", "rmsle", "mae", "mape", "mphe", "quantile", "logloss", "error", "auc", "aucpr"),
    *("poisson-nloglik", "gamma-nloglik", "gamma-deviance", "tweedie-nloglik"),
)
XGBOOST_METRICS: Metrics = {
    "regression": _XGBOOST_ONE_OUTPUT,
    "binary": (*_XGBOOST_ONE_OUTPUT, "map", "ndcg"),
    "multiclass": ("mlogloss", "merror", "auc", "aucpr"),
}
# XGBoost takes the name for another number of classes until it evaluates, so configs often have it.
XGBOOST_COUNTERPARTS = {
    ("mlogloss", "binary"): "logloss",
    ("merror", "binary"): "error",
    ("logloss", "multiclass"): "mlogloss",
    ("error", "multiclass"): "merror",
}
XGBOOST_HIGHER_IS_BETTER = ("auc", "aucpr", "map", "ndcg")

# How the names begin, in any of the three libraries, of the errors that are relative to the target or take its log.
_RELATIVE_METRICS = ("mape", "mean_absolute_percentage", "smape", "rmsle", "msle", "poisson", "gamma", "tweedie")


def needs_true_target(metric: str) -> bool:
    """Whether standardising the target would change the metric's meaning."""
    return metric.lower().startswith(_RELATIVE_METRICS)


def listed_metrics(written: Any) -> list[str]:
    """The metrics of a parameter that holds none, one or a list."""
    if written is None:
        return []
    return [str(metric) for metric in written] if isinstance(written, list | tuple) else [str(written)]
