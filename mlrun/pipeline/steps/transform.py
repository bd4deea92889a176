"""Changes of a column's shape, for features and for the target. Each is increasing and can be undone."""

import math
from dataclasses import dataclass, replace

import numpy as np

from mlrun.core.errors import ConfigError
from mlrun.core.rows import Array, Feature, Rows
from mlrun.core.stored import stored
from mlrun.pipeline.declaration import STEPS, Learned, PlanContext, Step, StepContext, any_sign, step
from mlrun.pipeline.options import NUMBER, Option, Options, one_of, whole
from mlrun.pipeline.statistics import extremes, quantiles
from mlrun.pipeline.steps.scale import Rescale, standardiser

STEPS["transform"].add(Step("none", "Leave the columns as they are."))
STEPS["target_transform"].add(Step("none", "Leave the target as it is."))

# Keeps a wild prediction, and its square, finite.
_LARGEST_EXPONENT = 300.0
# The normal distribution's ends are infinite, so ranks stay this far inside 0 and 1.
_RANK_MARGIN = 1e-7


def _renamed(rows: Rows, function: str) -> tuple[Feature, ...]:
    return tuple(Feature(f"{function}({old.name})", derived_from=old.sources) for old in rows.features)


@stored("step.log")
@dataclass(frozen=True, eq=False)
class Log:
    offsets: Array
    # The training minimum, which stands in for later values that have no logarithm.
    floors: Array

    def apply(self, rows: Rows) -> Array:
        shifted = rows.values + self.offsets
        return np.log(np.where(shifted <= 0, self.floors, shifted))

    def invert(self, values: Array) -> Array:
        return np.exp(np.minimum(values, _LARGEST_EXPONENT)) - self.offsets


def _log_offset(lowest: float, options: Options) -> float:
    return float(lowest <= 0) if options["offset"] is None else options["offset"]


def _checked_log_offset(what: str, lowest: float, options: Options) -> float:
    offset = _log_offset(lowest, options)
    if lowest + offset <= 0 or (lowest < 0 and options["offset"] is None):
        raise ConfigError(
            f"{what} goes down to {lowest:g}, which has no logarithm.",
            hint=f"Use power, which takes any sign, or give log an offset above {abs(lowest):g}.",
        )
    return offset


def _plan_log(options: Options, site: PlanContext) -> Options:
    return {"offsets": [_checked_log_offset(f"'{column.name}'", column.lowest, options) for column in site.columns]}


def _plan_target_log(options: Options, site: PlanContext) -> Options:
    return {"offsets": [_checked_log_offset("The target", site.outline.lowest_target, options)]}


def _lowest_log(lowest: float, options: Options) -> float:
    shifted = lowest + _log_offset(lowest, options)
    return math.log(shifted) if shifted > 0 else -math.inf


_LOG = "The natural logarithm: of x where all values are positive, of 1 + x where some are 0."
_LOG_OPTIONS = {"offset": Option(None, "Take the logarithm of x plus this instead.", NUMBER, ("shift",))}


@step("transform", "log", _LOG, options=_LOG_OPTIONS, plan=_plan_log, lowest=_lowest_log)
@step("target_transform", "log", _LOG, options=_LOG_OPTIONS, plan=_plan_target_log, tasks=("regression",))
def log(rows: Rows, context: StepContext, offsets: list[float]) -> Learned:
    shifted = rows.values + offsets
    floors = np.min(shifted, axis=0, where=shifted > 0, initial=np.inf)
    return Learned(Log(np.array(offsets), np.where(np.isfinite(floors), floors, 1.0)), _renamed(rows, "log"))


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
        return self.standard.apply(replace(rows, values=self.bend(rows.values)))

    def bend(self, values: Array) -> Array:
        from scipy.special import boxcox

        values = np.clip(values, *self.bounds)
        size, is_below = 1 + np.abs(values), values < 0
        exponents = np.where(is_below, 2 - self.exponents, self.exponents)
        bent = boxcox(np.where(is_below, size, size / self.units), exponents)
        return np.where(is_below, -bent, bent)

    def invert(self, values: Array) -> Array:
        from scipy.special import inv_boxcox

        bent = np.clip(self.standard.invert(values), *self.bend(self.bounds))
        above, below = inv_boxcox(bent, self.exponents) * self.units - 1, 1 - inv_boxcox(-bent, 2 - self.exponents)
        return np.clip(np.where((bent >= 0) | (self.bounds[0] >= 0), above, below), *self.bounds)


_POWER = "Yeo-Johnson: the power that makes the values most nearly normal, then standardised. Takes any sign."


@step("transform", "power", _POWER, lowest=any_sign)
@step("target_transform", "power", _POWER, tasks=("regression",))
def power(rows: Rows, context: StepContext) -> Learned:
    from scipy.stats import yeojohnson_normmax

    low, high = np.nan_to_num(extremes(rows.values))
    present = [column[~np.isnan(column)] for column in rows.values.T]
    exponents = [
        yeojohnson_normmax(column) if varies else 1.0 for column, varies in zip(present, high > low, strict=True)
    ]
    units = np.where(low >= 0, 1 + np.nan_to_num(quantiles(rows.values, [0.5])[0]), 1.0)
    span = high - low
    bounds = np.array([np.where(low >= 0, 0.0, low - span), high + span])
    unscaled = Power(np.array(exponents), units, bounds, Rescale(np.zeros(1), np.ones(1)))
    bent = replace(rows, values=unscaled.bend(rows.values))
    standard = standardiser(bent.values)
    return Learned(replace(unscaled, standard=standard), _renamed(rows, "power"), standard.apply(bent))


@stored("step.ranks")
@dataclass(frozen=True, eq=False)
class Ranks:
    # Evenly spaced quantiles, shape (quantiles, columns).
    knots: Array
    normal: bool

    def apply(self, rows: Rows) -> Array:
        from scipy.special import ndtri

        ranks = np.column_stack([self._rank(*pair) for pair in zip(rows.values.T, self.knots.T, strict=True)])
        return ndtri(np.clip(ranks, _RANK_MARGIN, 1 - _RANK_MARGIN)) if self.normal else ranks

    def _rank(self, values: Array, knots: Array) -> Array:
        shares = np.linspace(0, 1, len(knots))
        # From both ends, so that tied values get the middle of their ranks.
        return (np.interp(values, knots, shares) - np.interp(-values, -knots[::-1], -shares[::-1])) / 2

    def invert(self, values: Array) -> Array:
        from scipy.special import ndtr

        return np.interp(ndtr(values) if self.normal else values, np.linspace(0, 1, len(self.knots)), self.knots[:, 0])


def _quantile_options(output: str) -> dict[str, Option]:
    return {
        "output_distribution": Option(
            output, "The shape to give.", one_of("uniform", "normal"), ("output", "distribution")
        ),
        "n_quantiles": Option(1000, "How finely the training values are summarised.", whole(2)),
    }


def _lowest_rank(lowest: float, options: Options) -> float:
    return -math.inf if options["output_distribution"] == "normal" else 0.0


_QUANTILE = "Each value's rank among the training values. Nothing lands beyond their range."


@step("transform", "quantile", _QUANTILE, options=_quantile_options("uniform"), lowest=_lowest_rank)
@step("target_transform", "quantile", _QUANTILE, options=_quantile_options("normal"), tasks=("regression",))
def quantile(rows: Rows, context: StepContext, output_distribution: str, n_quantiles: int) -> Learned:
    shares = np.linspace(0, 1, max(2, min(n_quantiles, len(rows)))).tolist()
    knots = np.maximum.accumulate(np.nan_to_num(quantiles(rows.values, shares)))
    return Learned(Ranks(knots, output_distribution == "normal"), _renamed(rows, "quantile"))
