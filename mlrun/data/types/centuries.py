"""Chooses the hundred years that a column's two-digit years stand for. Training chooses, and later files follow."""

import re
from datetime import date

import numpy as np

from mlrun.core.rows import Array
from mlrun.data.names import name_words

BIRTH_NAME = re.compile(r"birth|\b(born|dob|d o b)\b")
_END_NAME = re.compile(r"expir|matur|deadline|forecast|\b(due|until)\b")
# How many years a date may lie ahead, and one whose name says that something ends then.
_YEARS_AHEAD = 15
_END_YEARS_AHEAD = 40
# Years that are at most this far apart belong to one run.
_RUN_STEP = 2


def this_year() -> int:
    """The year by this machine's clock."""
    return date.today().year


def years_of(seconds: Array) -> Array:
    """The year of each date. None of them may be missing."""
    return np.floor(seconds).astype("datetime64[s]").astype("datetime64[Y]").astype(np.int64) + 1970


def latest_year(name: str) -> int:
    """The last year in which a guess may put a date of the column with this name."""
    return this_year() + (_END_YEARS_AHEAD if _END_NAME.search(name_words(name)) else _YEARS_AHEAD)


def choose_last_year(name: str, seconds: Array, has_short_year: Array | None) -> int:
    """The last year that two digits stand for in this column: with 2030, 30 is 2030 and 31 is 1931.

    It lies in a gap between the column's years, so that births from 30 to 05 and expiries from 24 to 33 stay together.
    """
    now = this_year()
    words = name_words(name)
    latest = latest_year(name)
    if has_short_year is not None and has_short_year.any():
        short_years = np.unique(years_of(seconds[has_short_year]))
        ahead = (short_years - now) % 100
        # Training data tells of the past, so a column with no year before the next is history, unless it ends then.
        is_history = has_short_year.all() and ahead.min() > 0 and 1 < ahead.max() <= _YEARS_AHEAD
        limit = now if BIRTH_NAME.search(words) or (is_history and not _END_NAME.search(words)) else latest
        before, after = _widest_gap(np.unique(limit - (limit - short_years) % 100), now)
    elif not np.isnan(seconds).all():
        first, before = years_of(np.array([np.nanmin(seconds), np.nanmax(seconds)]))
        after = first + 100
    else:
        return latest
    if after <= before:
        return latest
    # The middle of the gap leaves a later file room on both sides, but this year must not turn into a century ago.
    middle = min(max((before + after) // 2, now), latest)
    return int(np.clip(middle, before, after - 1))


def _widest_gap(years: Array, now: int) -> tuple[int, int]:
    """The years on both sides of the widest gap that ends in the future, where the first year comes round again."""
    ends = np.append(years[1:], years[0] + 100)
    widths = ends - years
    future_widths = np.where(ends > now, widths, 0)
    # A run without a break from the past through all the years ahead, as of births from 20 to 99, is a century old.
    widest = np.argmax(future_widths if future_widths.max() > _RUN_STEP else widths)
    return years[widest], ends[widest]


def century_shifts(clock: Array, last_year: int) -> Array:
    """The seconds by which to move each date, in whole centuries, into the hundred years that end with `last_year`."""
    months = np.floor(clock).astype("datetime64[s]").astype("datetime64[M]")
    centuries = (last_year - years_of(clock)) // 100
    moved = months + centuries * np.timedelta64(1200, "M")
    return (moved.astype("datetime64[s]") - months).astype(np.int64)
