"""Settles spellings that can be read two ways, 1,234 and 01/02/2020, from the evidence there is."""

import numpy as np

from mlrun.data.arrays import matches, select
from mlrun.data.types.dates import ORDERS, DateReadings, Order
from mlrun.data.types.distinct import Distinct
from mlrun.data.types.numbers import Mark, NumberReadings

# Fewer values than this can fall into a pattern by chance.
_ENOUGH = 5
_ENOUGH_IN_ORDER = 12


def likely_decimal(cells: Distinct, readings: NumberReadings, delimiter: str) -> Mark | None:
    """For a column whose marks all have three digits after them, in a file that shows nothing else."""
    has_commas = matches(select(cells.values, readings.ambiguous), ",").any()
    if delimiter == "," or (not has_commas and delimiter != ";"):
        return "."
    if matches(cells.values, r"[$£]").any():
        return "."
    # Decimals are written either all to one length or without closing zeros. Thousands look like neither.
    is_unmarked = readings.readable & ~readings.ambiguous
    ends_in_zero = matches(select(cells.values, readings.ambiguous), r"0\D*$").any()
    if is_unmarked.any() and ends_in_zero and readings.ambiguous.sum() >= _ENOUGH:
        return "." if has_commas else ","
    return None


def likely_order(cells: Distinct, readings: DateReadings, *, by_pattern: bool) -> tuple[Order, str] | None:
    """For a column in which no day is above 12: the order, and the reason to believe it."""
    if matches(select(cells.values, readings.ambiguous), r"^\d+\. ?\d+\.").all():
        return "day first", "dates with dots are written that way"
    if not by_pattern:
        return None
    for order in ORDERS:
        days = readings.by_order[order][readings.readable].astype("datetime64[s]").astype("datetime64[D]")
        is_monthly = (days == days.astype("datetime64[M]")).all()
        # Within one year they could as well be the first days of January.
        if is_monthly and len(np.unique(days)) >= _ENOUGH and len(np.unique(days.astype("datetime64[Y]"))) > 1:
            return order, "that makes every date the 1st of a month"
    in_sequence = [order for order in ORDERS if _is_sorted(cells.per_row(readings.by_order[order]))]
    if len(in_sequence) == 1 and len(cells) >= _ENOUGH_IN_ORDER:
        return in_sequence[0], "only that puts the rows in order of time"
    return None


def _is_sorted(seconds: np.ndarray) -> bool:
    steps = np.diff(seconds[~np.isnan(seconds)])
    return bool((steps >= 0).all() or (steps <= 0).all())
