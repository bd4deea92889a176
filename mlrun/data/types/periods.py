"""Periods that are written as words, such as `2021 Q3` or `week 12`, as numbers that sort by time."""

import re
from collections.abc import Callable

import numpy as np

from mlrun.core.rows import Array
from mlrun.data.types.dates import MONTH, MONTHS
from mlrun.data.types.distinct import Distinct

_YEAR = r"(?:fy ?)?(?P<year>(?:19|20)\d\d)"
_PART = r"(?:q|qtr|quarter|w|wk|week|m|h|p)[-_ ]?(?P<part>\d\d?)"
_SHAPES = (
    rf"{_YEAR}[-_/:. ]?{_PART}",
    rf"{_PART}[-_/, ]+{_YEAR}",
    r"(?P<part>[1-4])q ?(?P<year>(?:19|20)\d\d)",
    rf"{_YEAR}[-_/ ]?(?P<month>{MONTH})",
    # A fiscal year, or a season such as 2019/20.
    rf"{_YEAR}(?:[-/]\d\d(?:\d\d)?)?",
    r"(?:year|quarter|month|week|wk|day|period)[-_ ]?(?P<year>\d+)",
)


def combined_time(years: Array, within: Array) -> Array:
    """Years with their months, quarters or weeks as one number that sorts by both: 2024 and 3 as 2024.03."""
    return years + within / 100


def read_periods(cells: Distinct) -> Array | None:
    """A number for each row, with NaN for missing. None unless all values are periods of one shape."""
    for shape in _SHAPES:
        if (found := _matches(cells, re.compile(shape).fullmatch)) is not None:
            years = np.array([float(each["year"]) for each in found])
            times = combined_time(years, np.array([_within_year(each) for each in found]))
            # Ids such as 2019-17 look like seasons, but many of them share a year.
            return cells.per_row(times) if 2 * len(np.unique(times)) > len(times) else None
    return None


def read_months(cells: Distinct) -> Array | None:
    """Likewise for the names of months, or quarters such as Q3, which need a column of years beside them."""
    found = _matches(cells, re.compile(rf"(?P<month>{MONTH})|{_PART}").fullmatch)
    return None if found is None else cells.per_row(np.array([_within_year(each) for each in found]))


def _matches(cells: Distinct, match: Callable[[str], re.Match[str] | None]) -> list[re.Match[str]] | None:
    found = []
    for value in cells.values:
        if (each := match(value.as_py().lower())) is None:
            return None
        found.append(each)
    return found or None


def _within_year(found: re.Match[str]) -> int:
    parts = found.groupdict()
    return MONTHS.index(month[:3]) + 1 if (month := parts.get("month")) else int(parts.get("part") or 0)
