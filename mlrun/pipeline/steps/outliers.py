"""Clips extreme values to bounds that are fitted on the training rows."""

from dataclasses import dataclass

import numpy as np

from mlrun.core.errors import ConfigError
from mlrun.core.options import Option, Options, at_least, between, one_of, rising_pair
from mlrun.core.rows import Array, Rows
from mlrun.core.stored import stored
from mlrun.pipeline.declaration import STEPS, PlanContext, Step, StepContext, StepResult, step
from mlrun.pipeline.statistics import quantiles

STEPS["outliers"].add(Step("none", "Leave extreme values as they are."))

_QUARTILES = (0.25, 0.75)
# Tukey's fences lie this many interquartile ranges beyond the quartiles.
_DEFAULT_IQR_FACTOR = 1.5


@stored("step.clip")
@dataclass(frozen=True, eq=False)
class Clip:
    """Holds each column between its `low` and its `high`."""

    low: Array
    high: Array

    def apply(self, rows: Rows) -> Array:
        return np.clip(rows.values, self.low, self.high)


def _plan_clip(options: Options, context: PlanContext) -> Options:
    method = options["method"]
    factor = options["factor"]
    if method == "iqr" or (method is None and factor is not None):
        return {"shares": _QUARTILES, "factor": _DEFAULT_IQR_FACTOR if factor is None else factor}
    if factor is not None:
        raise ConfigError("factor is for method: iqr.", key="factor", hint="Use lower and upper for quantiles.")
    shares = options["quantiles"] or (options["lower"], options["upper"])
    return {"shares": tuple(shares), "factor": 0.0}


@step(
    "outliers",
    "clip",
    "Hold values between two quantiles, or within a multiple of the interquartile range. No row is removed.",
    options={
        "method": Option(None, "quantile, or iqr when factor is given.", one_of("quantile", "iqr"), ("by",)),
        "lower": Option(0.01, "The quantile to raise smaller values to.", between(0, 0.5), ("low",)),
        "upper": Option(0.99, "The quantile to lower larger values to.", between(0.5, 1), ("high",)),
        "quantiles": Option(None, "lower and upper at once.", rising_pair(between(0, 1))),
        "factor": Option(None, "For iqr: how many ranges beyond the quartiles; 1.5.", at_least(0), ("k", "iqr")),
    },
    plan=_plan_clip,
)
def clip(rows: Rows, context: StepContext, shares: tuple[float, float], factor: float) -> StepResult:
    """Fit bounds that lie `factor` times the distance between two quantiles beyond those quantiles."""
    low, high = quantiles(rows.values, shares)
    margin = factor * (high - low)
    # Equal bounds would erase a column that is mostly one value, such as a rare flag.
    differ = high > low
    return StepResult(Clip(np.where(differ, low - margin, -np.inf), np.where(differ, high + margin, np.inf)))
