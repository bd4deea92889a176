"""Dates as elapsed time and calendar features."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mlrun.core.rows import Array, Rows
from mlrun.core.stored import stored

# Dates are seconds since 1970, and so are these lengths of time.
HOUR = 3600
DAY = 86_400.0
YEAR = 365.2425 * DAY
# Weekdays count from Monday, which is 0.
_THURSDAY = 3
_SATURDAY = 5
# Months differ in length and their first working days vary. Weeks differ by the hour of daylight saving.
_MONTH_TOLERANCE = 4 * DAY
_WEEK_TOLERANCE = HOUR
_REGULAR_SHARE = 0.8
# A calendar year may lack its holidays, and the rows at its ends may be test rows.
_NEARLY_A_YEAR = 0.95 * YEAR
# A split by time keeps the latest dates for the test, usually a fifth, and the saved model learns from those too.
_DEVELOPMENT_SHARE = 0.8


def _truncate(seconds: Array, unit: str) -> Array:
    return np.floor(seconds).astype(np.int64).astype("datetime64[s]").astype(f"datetime64[{unit}]")


def _days_into(seconds: Array, unit: str) -> Array:
    return (_truncate(seconds, "D") - _truncate(seconds, unit)).astype(np.int64)


def _weekday(seconds: Array) -> Array:
    days = np.floor(seconds / DAY).astype(np.int64)
    # 1970 began on a Thursday.
    return (days + _THURSDAY) % 7


def _hour(seconds: Array) -> Array:
    return (seconds - np.floor(seconds / DAY) * DAY) / HOUR


def _sine_and_cosine(name: str, phase: Callable[[Array], Array]) -> dict[str, Callable[[Array], Array]]:
    return {
        f"{name}_sin": lambda seconds: np.sin(2 * np.pi * phase(seconds)),
        f"{name}_cos": lambda seconds: np.cos(2 * np.pi * phase(seconds)),
    }


# How each feature is computed from a date. The names are stored with a model.
_PARTS: dict[str, Callable[[Array], Array]] = {
    "elapsed_days": lambda seconds: seconds / DAY,
    "month": lambda seconds: _truncate(seconds, "M").astype(np.int64) % 12 + 1,
    "day": lambda seconds: _days_into(seconds, "M") + 1,
    "weekday": _weekday,
    "hour": _hour,
    "weekend": lambda seconds: _weekday(seconds) >= _SATURDAY,
    **_sine_and_cosine("season", lambda seconds: seconds / YEAR),
    **_sine_and_cosine("weekday", lambda seconds: _weekday(seconds) / 7),
    **_sine_and_cosine("hour", lambda seconds: _hour(seconds) / 24),
    **_sine_and_cosine("half_day", lambda seconds: _hour(seconds) / 12),
}

# The cyclic encoding of each part, for models that see distances and slopes: December must lie beside January.
_CYCLES = {
    "season": ("season_sin", "season_cos"),
    "weekday": ("weekday_sin", "weekday_cos", "weekend"),
    "hour": ("hour_sin", "hour_cos", "half_day_sin", "half_day_cos"),
}


def varying_parts(seconds: Array, *, is_split_by_time: bool = False) -> tuple[str, ...]:
    """The calendar parts that differ between these dates, and that their spacing gives a meaning."""
    moments = np.unique(seconds[~np.isnan(seconds)])
    if len(moments) < 2:
        return ()
    steps = np.diff(moments)
    meaningful = ["month", "day", "weekday", "hour"]
    if _are_multiples(steps, YEAR / 12, _MONTH_TOLERANCE):
        meaningful = ["month"]
    elif _are_multiples(steps, 7 * DAY, _WEEK_TOLERANCE):
        meaningful = ["month", "day"]
    parts = [part for part in meaningful if np.ptp(_PARTS[part](moments)) > 0]
    # Each date stands for the time until the next, so January to December is a year.
    covered = moments[-1] - moments[0] + min(np.median(steps), YEAR / 4)
    if is_split_by_time:
        covered /= _DEVELOPMENT_SHARE
    # Much less than a year cannot tell a season from a trend, and a model that tries extrapolates wildly.
    has_seasons = "month" in parts and covered >= _NEARLY_A_YEAR
    return (*parts, "season") if has_seasons else tuple(parts)


def _are_multiples(steps: Array, period: float, tolerance: float) -> bool:
    """Whether nearly all steps are a whole number of periods. Holidays shift a few dates of a regular series."""
    periods = np.maximum(np.round(steps / period), 1)
    return bool(np.mean(np.abs(steps - periods * period) <= tolerance) >= _REGULAR_SHARE)


def calendar_parts(varying: tuple[str, ...], cyclic: bool) -> tuple[str, ...]:
    """The features to make of a date, elapsed time first."""
    if cyclic:
        return ("elapsed_days", *(name for part in varying for name in _CYCLES.get(part, ())))
    return ("elapsed_days", *(part for part in varying if part in _PARTS))


@stored("step.calendar")
@dataclass(frozen=True)
class Calendar:
    """Expands one date column into the features named in `parts`."""

    parts: tuple[str, ...]

    def apply(self, rows: Rows) -> Array:
        is_missing = np.isnan(rows.values[:, 0])
        seconds = np.where(is_missing, 0.0, rows.values[:, 0])
        values = np.stack([_PARTS[part](seconds) for part in self.parts], axis=1, dtype=np.float64)
        values[is_missing] = np.nan
        return values
