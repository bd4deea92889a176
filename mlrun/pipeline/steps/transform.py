"""Changes of a column's shape, for features and for the target. Each is increasing and can be undone."""

import math
from dataclasses import dataclass, replace

import numpy as np

from mlrun.core.errors import ConfigError
from mlrun.core.options import NUMBER, Option, Options, one_of, whole
from mlrun.core.rows import Array, Feature, Rows
from mlrun.core.stored import stored
from mlrun.pipeline.declaration import STEPS, PlanContext, Step, StepContext, StepResult, step, unbounded
from mlrun.pipeline.statistics import min_and_max, quantiles
from mlrun.pipeline.steps.scale import Rescale, fit_standardiser

STEPS["transform"].add(Step("none", "Leave the columns as they are."))
STEPS["target_transform"].add(Step("none", "Leave the target as it is."))

# Keeps a wild prediction, and its square, finite.
_LARGEST_EXPONENT = 300.0
# The normal distribution's ends are infinite, so ranks stay this far inside 0 and 1.
_RANK_MARGIN = 1e-7


def _name_features(rows: Rows, function: str) -> tuple[Feature, ...]:
    return tuple(Feature(f"{function}({old.name})", derived_from=old.sources) for old in rows.features)


@stored("step.log")
@dataclass(frozen=True, eq=False)
class Log:
    """Takes the logarithm of each column plus its offset."""

    offsets: Array
    # The training minimum, which stands in for later values that have no logarithm.
    floors: Array

    def apply(self, rows: Rows) -> Array:
        shifted = rows.values + self.offsets
        return np.log(np.where(shifted <= 0, self.floors, shifted))

    def invert(self, values: Array) -> Array:
        """The logarithms in their original units."""
        return np.exp(np.minimum(values, _LARGEST_EXPONENT)) - self.offsets


def _log_offset(minimum: float, options: Options) -> float:
    if options["offset"] is not None:
        return options["offset"]
    return 1.0 if minimum <= 0 else 0.0


def _checked_log_offset(what: str, minimum: float, options: Options) -> float:
    offset = _log_offset(minimum, options)
    if minimum + offset <= 0 or (minimum < 0 and options["offset"] is None):
        raise ConfigError(
            f"{what} goes down to {minimum:g}, which has no logarithm.",
            hint=f"Use power, which takes any sign, or give log an offset above {abs(minimum):g}.",
        )
    return offset


def _plan_log(options: Options, context: PlanContext) -> Options:
    return {
        "offsets": [_checked_log_offset(f"'{column.name}'", column.lower_bound, options) for column in context.columns]
    }


def _plan_target_log(options: Options, context: PlanContext) -> Options:
    return {"offsets": [_checked_log_offset("The target", context.profile.min_target, options)]}


def _log_lower_bound(minimum: float, options: Options) -> float:
    shifted = minimum + _log_offset(minimum, options)
    return math.log(shifted) if shifted > 0 else -math.inf


_LOG = "The natural logarithm: of x where all values are positive, of 1 + x where some are 0."
_LOG_OPTIONS = {"offset": Option(None, "Take the logarithm of x plus this instead.", NUMBER, ("shift",))}


@step("transform", "log", _LOG, options=_LOG_OPTIONS, plan=_plan_log, lower_bound=_log_lower_bound)
@step("target_transform", "log", _LOG, options=_LOG_OPTIONS, plan=_plan_target_log, tasks=("regression",))
def log(rows: Rows, context: StepContext, offsets: list[float]) -> StepResult:
    """Fit each column's smallest positive value after its offset, as the floor for later values."""
    shifted = rows.values + offsets
    floors = np.min(shifted, axis=0, where=shifted > 0, initial=np.inf)
    floors[np.isinf(floors)] = 1.0
    return StepResult(Log(np.array(offsets), floors), _name_features(rows, "log"))


@stored("step.power")
@dataclass(frozen=True, eq=False)
class Power:
    """Yeo-Johnson, then standardised."""

    exponents: Array
    # Columns without negative values are divided by a typical value first. Standardising undoes the difference,
    # and a large column under a negative exponent keeps its digits.
    units: Array
    # Far beyond the training values the function explodes or has no inverse, so values are held within these.
    bounds: Array
    standard: Rescale

    def apply(self, rows: Rows) -> Array:
        return self.standard.apply(replace(rows, values=self.yeo_johnson(rows.values)))

    def yeo_johnson(self, values: Array) -> Array:
        """The transformed values, before they are standardised."""
        from scipy.special import boxcox

        values = np.clip(values, *self.bounds)
        is_negative = values < 0
        sizes = 1 + np.abs(values)
        exponents = np.where(is_negative, 2 - self.exponents, self.exponents)
        transformed = boxcox(np.where(is_negative, sizes, sizes / self.units), exponents)
        return np.where(is_negative, -transformed, transformed)

    def invert(self, values: Array) -> Array:
        """The transformed values in their original units."""
        from scipy.special import inv_boxcox

        transformed = np.clip(self.standard.invert(values), *self.yeo_johnson(self.bounds))
        if_positive = inv_boxcox(transformed, self.exponents) * self.units - 1
        if_negative = 1 - inv_boxcox(-transformed, 2 - self.exponents)
        is_positive = (transformed >= 0) | (self.bounds[0] >= 0)
        return np.clip(np.where(is_positive, if_positive, if_negative), *self.bounds)


_POWER = "Yeo-Johnson: the power that makes the values most nearly normal, then standardised. Takes any sign."


@step("transform", "power", _POWER, lower_bound=unbounded)
@step("target_transform", "power", _POWER, tasks=("regression",))
def power(rows: Rows, context: StepContext) -> StepResult:
    """Fit each column's exponent by maximum likelihood."""
    from scipy.stats import yeojohnson_normmax

    low, high = np.nan_to_num(min_and_max(rows.values))
    exponents = np.ones(len(low))
    for position in np.flatnonzero(high > low):
        column = rows.values[:, position]
        exponents[position] = yeojohnson_normmax(column[~np.isnan(column)])
    (medians,) = np.nan_to_num(quantiles(rows.values, [0.5]))
    units = np.where(low >= 0, 1 + medians, 1.0)
    span = high - low
    bounds = np.array([np.where(low >= 0, 0.0, low - span), high + span])

    unscaled = Power(exponents, units, bounds, standard=Rescale(np.zeros(1), np.ones(1)))
    transformed = replace(rows, values=unscaled.yeo_johnson(rows.values))
    standard = fit_standardiser(transformed.values)
    return StepResult(replace(unscaled, standard=standard), _name_features(rows, "power"), standard.apply(transformed))


@stored("step.ranks")
@dataclass(frozen=True, eq=False)
class Ranks:
    """Maps each value to its rank among the training values, on a uniform or a normal scale."""

    # Evenly spaced quantiles, shape (quantiles, columns).
    knots: Array
    normal: bool

    def apply(self, rows: Rows) -> Array:
        from scipy.special import ndtri

        columns = zip(rows.values.T, self.knots.T, strict=True)
        ranks = np.column_stack([self._rank(values, knots) for values, knots in columns])
        return ndtri(np.clip(ranks, _RANK_MARGIN, 1 - _RANK_MARGIN)) if self.normal else ranks

    def _rank(self, values: Array, knots: Array) -> Array:
        shares = np.linspace(0, 1, len(knots))
        # Interpolating from both ends gives tied values the middle of their ranks.
        highest = np.interp(values, knots, shares)
        lowest = -np.interp(-values, -knots[::-1], -shares[::-1])
        return (highest + lowest) / 2

    def invert(self, values: Array) -> Array:
        """The ranks of a single column, the target, in its original units."""
        from scipy.special import ndtr

        ranks = ndtr(values) if self.normal else values
        return np.interp(ranks, np.linspace(0, 1, len(self.knots)), self.knots[:, 0])


def _quantile_options(output: str) -> dict[str, Option]:
    return {
        "output_distribution": Option(
            output, "The shape to give.", one_of("uniform", "normal"), ("output", "distribution")
        ),
        "n_quantiles": Option(1000, "How finely the training values are summarised.", whole(2)),
    }


def _rank_lower_bound(minimum: float, options: Options) -> float:
    return -math.inf if options["output_distribution"] == "normal" else 0.0


_QUANTILE = "Each value's rank among the training values. Nothing lands beyond their range."


@step("transform", "quantile", _QUANTILE, options=_quantile_options("uniform"), lower_bound=_rank_lower_bound)
@step("target_transform", "quantile", _QUANTILE, options=_quantile_options("normal"), tasks=("regression",))
def quantile(rows: Rows, context: StepContext, output_distribution: str, n_quantiles: int) -> StepResult:
    """Fit evenly spaced quantiles of each column."""
    n_knots = max(2, min(n_quantiles, len(rows)))
    shares = np.linspace(0, 1, n_knots).tolist()
    # Rounding can leave a quantile just below the one before it.
    knots = np.maximum.accumulate(np.nan_to_num(quantiles(rows.values, shares)))
    return StepResult(Ranks(knots, output_distribution == "normal"), _name_features(rows, "quantile"))
