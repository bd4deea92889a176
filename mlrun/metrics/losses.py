"""Declares a metric that is the weighted mean of a loss per row, or its square root."""

import math
from collections.abc import Callable
from typing import Any, Literal

from mlrun.core.predictions import Predictions
from mlrun.core.rows import Array
from mlrun.metrics.declaration import METRICS, Influence, Metric
from mlrun.metrics.weights import mean, mean_influence, row_weights


def declare_loss(
    name: str,
    summary: str,
    losses: Callable[..., Array],
    reads: Literal["value", "probability"] = "value",
    is_root: bool = False,
    **more: Any,
) -> None:
    def function(p: Predictions, **options: float) -> float:
        average = mean(losses(p, **options), p)
        return math.sqrt(average) if is_root else average

    def influence(p: Predictions, **options: float) -> Influence:
        of_mean = mean_influence(losses(p, **options), row_weights(p))
        slope = 0.5 / (function(p, **options) or 1) if is_root else 1
        return Influence(of_mean.rows * slope, of_mean.trials)

    METRICS.add(
        Metric(
            name,
            summary,
            tasks=("regression" if reads == "value" else "classification",),
            reads=reads,
            higher_is_better=False,
            function=function,
            influence=influence,
            is_root=is_root,
            **more,
        )
    )
