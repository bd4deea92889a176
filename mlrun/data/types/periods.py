"""Parses periods, such as `2021 Q3` and `week 12`, as numbers that sort by time."""

import re

import numpy as np

from mlrun.core.rows import Array
from mlrun.data.types.cells import Distinct
from mlrun.data.types.dates import MONTH_NAME, MONTHS

_PERIOD_YEAR = r"(?:fy ?)?(?P<year>(?:19|20)\d\d)"
_PART_OF_YEAR = r"(?:q|qtr|quarter|w|wk|week|m|h|p)[-_ ]?(?P<part>\d\d?)"
_PERIOD_PATTERNS = (
    rf"{_PERIOD_YEAR}[-_/:. ]?{_PART_OF_YEAR}",
    rf"{_PART_OF_YEAR}[-_/, ]+{_PERIOD_YEAR}",
    r"(?P<part>[1-4])q ?(?P<year>(?:19|20)\d\d)",
    rf"{_PERIOD_YEAR}[-_/ ]?(?P<month>{MONTH_NAME})",
    # A fiscal year, or a season such as 2019/20.
    rf"{_PERIOD_YEAR}(?:[-/]\d\d(?:\d\d)?)?",
    # A running count, such as `week 112`, sorts as a year does.
    r"(?:year|quarter|month|week|wk|day|period)[-_ ]?(?P<year>\d+)",
)


def combined_time(years: Array, within: Array) -> Array:
    """Combine years with their months, quarters or weeks into numbers that sort by both: 2024 and 3 give 2024.03."""
    return years + within / 100


def parse_periods(cells: Distinct) -> Array | None:
    """A `combined_time` for each row, with NaN for missing. None unless all values are periods of one pattern."""
    for pattern in _PERIOD_PATTERNS:
        if found := _match_all(cells, pattern):
            years = np.array([float(match["year"]) for match in found])
            times = combined_time(years, np.array([_part_of_year(match) for match in found]))
            # Ids such as 2019-17 look like seasons, but many of them share a year.
            are_mostly_distinct = len(np.unique(times)) > len(times) / 2
            return cells.per_row(times) if are_mostly_distinct else None
    return None


def parse_parts_of_year(cells: Distinct) -> Array | None:
    """The number of each row's month name, or quarter such as Q3. None unless all values are such."""
    found = _match_all(cells, rf"(?P<month>{MONTH_NAME})|{_PART_OF_YEAR}")
    return cells.per_row(np.array([_part_of_year(match) for match in found])) if found else None


def _match_all(cells: Distinct, pattern: str) -> list[re.Match[str]]:
    """A match for each distinct value, or none at all if one of them does not match."""
    compiled = re.compile(pattern)
    found = []
    for value in cells.values:
        match = compiled.fullmatch(value.as_py().lower())
        if match is None:
            return []
        found.append(match)
    return found


def _part_of_year(match: re.Match[str]) -> int:
    groups = match.groupdict()
    if month := groups.get("month"):
        return MONTHS.index(month[:3]) + 1
    return int(groups.get("part") or 0)
