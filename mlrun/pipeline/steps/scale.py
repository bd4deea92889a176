"""Scalers. They are fitted on the values that are present, and leave missing values as they are."""

from dataclasses import dataclass

import numpy as np

from mlrun.core.options import FLAG, Option, between, one_of, rising_pair
from mlrun.core.rows import Array, Rows
from mlrun.core.stored import stored
from mlrun.pipeline.declaration import STEPS, Step, StepContext, StepResult, step, unbounded
from mlrun.pipeline.statistics import mean_and_std, min_and_max, quantiles

STEPS["scale"].add(Step("auto", "standard where scale matters to the model or a later step; minmax where signs do."))
STEPS["scale"].add(Step("none", "Leave the numbers as they are."))


@stored("step.rescale")
@dataclass(frozen=True, eq=False)
class Rescale:
    """Subtracts each column's `centre`, and divides by its `spread`."""

    centre: Array
    spread: Array
    # Keep the results between 0 and 1.
    clip: bool = False

    def apply(self, rows: Rows) -> Array:
        values = rows.values - self.centre
        values /= self.spread
        return np.clip(values, 0.0, 1.0, out=values) if self.clip else values

    def invert(self, values: Array) -> Array:
        """The scaled values in their original units."""
        return values * self.spread + self.centre


def _make_rescale(centre: Array, spread: Array, clip: bool = False) -> Rescale:
    """Constant and empty columns are not divided."""
    return Rescale(np.nan_to_num(centre), np.where(spread > 0, spread, 1.0), clip)


def fit_standardiser(values: Array) -> Rescale:
    """The scaling that gives each of these columns mean 0 and standard deviation 1."""
    return _make_rescale(*mean_and_std(values))


@step("scale", "standard", "Mean 0 and standard deviation 1.", lower_bound=unbounded)
def standard(rows: Rows, context: StepContext) -> StepResult:
    """Fit each column's mean and standard deviation."""
    return StepResult(fit_standardiser(rows.values))


@step(
    "scale",
    "minmax",
    "From 0 at the training minimum to 1 at the maximum.",
    options={"clip": Option(False, "Hold later values between 0 and 1 too.", FLAG)},
    lower_bound=lambda before, options: 0.0,
)
def minmax(rows: Rows, context: StepContext, clip: bool) -> StepResult:
    """Fit each column's minimum and range."""
    low, high = min_and_max(rows.values)
    return StepResult(_make_rescale(low, high - low, clip))


@step("scale", "maxabs", "Divide by the largest absolute value, which keeps zeros and signs.")
def maxabs(rows: Rows, context: StepContext) -> StepResult:
    """Fit each column's largest absolute value."""
    low, high = min_and_max(rows.values)
    return StepResult(_make_rescale(np.zeros_like(low), np.maximum(-low, high)))


@step(
    "scale",
    "robust",
    "Median 0 and interquartile range 1, which outliers do not move.",
    options={"quantile_range": Option((25, 75), "The percentiles that span 1.", rising_pair(between(0, 100)))},
    lower_bound=unbounded,
)
def robust(rows: Rows, context: StepContext, quantile_range: tuple[float, float]) -> StepResult:
    """Fit each column's median, and its range between two percentiles."""
    low, middle, high = quantiles(rows.values, [quantile_range[0] / 100, 0.5, quantile_range[1] / 100])
    return StepResult(_make_rescale(middle, high - low))


@stored("step.unit_rows")
@dataclass(frozen=True)
class UnitRows:
    """Divides each row by its length."""

    norm: str

    def apply(self, rows: Rows) -> Array:
        order = {"l1": 1, "l2": 2, "max": np.inf}[self.norm]
        present = np.where(np.isnan(rows.values), 0.0, rows.values)
        lengths = np.linalg.norm(present, ord=order, axis=1, keepdims=True)
        return rows.values / np.where(lengths > 0, lengths, 1.0)


@step(
    "scale",
    "normalize",
    "Give each row's numeric columns length 1.",
    options={"norm": Option("l2", "How length is measured.", one_of("l2", "l1", "max"))},
)
def normalize(rows: Rows, context: StepContext, norm: str) -> StepResult:
    """Scale each row by itself, which takes nothing from the training rows."""
    return StepResult(UnitRows(norm))
