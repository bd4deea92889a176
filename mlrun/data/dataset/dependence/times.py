"""Finds a column of times along which the target drifts, so that a random split would train on the future."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from mlrun.core.rows import Array
from mlrun.data.dataset.dependence.statistics import (
    SAMPLE_ROWS,
    Survey,
    are_crossed,
    codes_of,
    group_means,
    neighbour_correlation,
)
from mlrun.data.dataset.identifiers import name_words
from mlrun.data.types.column import Column
from mlrun.data.types.distinct import NearlyUnique
from mlrun.data.types.periods import combined_time

_TIME_NAME = re.compile(
    r"\b(years?|yr|quarter|qtr|months?|weeks?|wk|days?|hours?|time|t|period|date|timestamp|season|wave|trend)\b"
)
# A name that is nothing but this counts periods. In `days_overdue` the same word measures something.
_COUNTER_NAME = re.compile(r"(quarter|month|week|day|time|t|period|trend)( (no|nr|num|number|index|id|#))?")
_STAMP_NAME = re.compile(r"\b(date|timestamp|datetime)\b")
_YEAR_NAME = re.compile(r"\b(year|yr)\b")
_PART_OF_YEAR_NAME = re.compile(r"\b(month|mnth|mon|mo|quarter|qtr|week|wk)\b")
# These date the thing that a row describes, not the row.
_ATTRIBUTE_NAME = re.compile(r"birth|born|\bdob\b|built|\bblt\b|remod|renovat|founded|\bmodel\b|vintage|cohort")
_YEARS = (1500, 2100)
# January 1900, written as year and month.
_SMALLEST_COMPACT_DATE = 190_001
_FEWEST_TIMES = 5
# Fewer steps than this may be the hours of a day or the visits of a study, unless the file is in their order.
_FEWEST_STEPS = 25
_FEWEST_SORTED_STEPS = 12
_LONGEST_CYCLE = 53
_FEW_ROWS_A_TIME = 4
_MOST_MISSING = 0.05
_MOST_CANDIDATES = 8
_CLEAR_CORRELATION = 0.15
# What a column needs when neither its values nor its name say that it is a time.
_STRONG_CORRELATION = 0.5


@dataclass(frozen=True)
class Drift:
    column: str
    # The month, quarter or week within a column of years, or the day within one of months.
    within: str | None
    # The number of different times.
    count: int
    # Of the target between rows that are next to each other in time.
    correlation: float
    is_calendar: bool


@dataclass(frozen=True)
class _Layout:
    """How the rows are spread over a column's values."""

    # The number of values if they are evenly spaced whole numbers, else 0.
    steps: int
    # The number of series, such as stores, that have one row at each value. 0 if the table is no panel.
    series: int
    is_sorted: bool
    # Whether the values have about equally many rows.
    is_even: bool


def may_be_time(survey: Survey, name: str) -> bool:
    """Whether the column's type, values or name are those of a time."""
    if survey.is_words(name):
        return False
    return _is_calendar(survey, name) or _TIME_NAME.search(name_words(name)) is not None


def find_drift(survey: Survey) -> Drift | None:
    """The time along which targets are clearly alike. Of several, one of the calendar, then the finest."""
    numbers = [name for name in survey.names if not survey.is_words(name)]
    times = [name for name in numbers if may_be_time(survey, name)]
    times.sort(key=lambda name: survey.columns[name].type != "date")
    counters = [name for name in survey.covariates if name in numbers and name not in times]
    candidates = [name for name in times if not _ATTRIBUTE_NAME.search(name_words(name))][:_MOST_CANDIDATES]
    found = [drift for name in candidates + counters if (drift := _examine(survey, name, times))]
    return max(found, key=lambda each: (each.is_calendar, each.within is None, each.count), default=None)


def with_periods_as_numbers(columns: Mapping[str, Column]) -> dict[str, Column]:
    """Months by name count only beside years, since alone they come round again."""
    has_years = any(_YEAR_NAME.search(name_words(name)) for name in columns)
    converted = dict(columns)
    for name, column in columns.items():
        if column.type != "numeric" and not _is_long_identifier(column):
            is_part = has_years and _PART_OF_YEAR_NAME.search(name_words(name)) is not None
            converted[name] = column.as_time(within_year=is_part)
    return converted


def _is_long_identifier(column: Column) -> bool:
    """Reading its values would be slow, and no calendar has so many periods."""
    return isinstance(column.contents, NearlyUnique) and len(column) > SAMPLE_ROWS


def _is_stamp(survey: Survey, name: str) -> bool:
    """A date, also one that is written as a number: 20240131, a spreadsheet's day number, seconds since 1970."""
    if survey.columns[name].type == "date":
        return True
    low, words = np.fmin.reduce(survey.values(name, survey.sample)), name_words(name)
    if _STAMP_NAME.search(words):
        return bool(low > _YEARS[1])
    # `t` also names the x of a curve, so its layout must show that it is a time, however large its values are.
    return words != "t" and _COUNTER_NAME.fullmatch(words) is not None and bool(low >= _SMALLEST_COMPACT_DATE)


def _is_calendar(survey: Survey, name: str) -> bool:
    """Whether the values are dates or years."""
    values = survey.values(name, survey.sample)
    first_year = _YEARS[0] if _TIME_NAME.search(name_words(name)) else 1900
    return _is_stamp(survey, name) or bool(first_year <= np.fmin.reduce(values) and np.fmax.reduce(values) <= _YEARS[1])


def _examine(survey: Survey, name: str, times: list[str]) -> Drift | None:
    values = survey.values(name, survey.sample)
    within = _part_of_year(survey, name, values) or _day_of_month(survey, name, times)
    if within:
        values = combined_time(values, survey.values(within, survey.sample))
    is_known = ~np.isnan(values)
    if is_known.mean() < 1 - _MOST_MISSING:
        return None
    rows, values = survey.sample[is_known], values[is_known]
    moments, counts = np.unique(values, return_counts=True)
    if len(moments) < _FEWEST_TIMES or counts.max() > len(rows) / 2:
        return None
    is_calendar = _is_calendar(survey, name)
    is_named = is_calendar or name_words(name) == "year" or _COUNTER_NAME.fullmatch(name_words(name)) is not None
    steps = _regular_steps(moments)
    if not is_named and steps < _FEWEST_STEPS:
        return None
    codes = codes_of(values)
    series = _series_of(survey, rows, codes, without=[name, *times])
    layout = _Layout(
        steps=steps,
        series=0 if series is None else int(series.max()) + 1,
        is_sorted=_is_sorted(values),
        is_even=bool(counts.std() < 0.5 * counts.mean()),
    )
    if not _dates_the_rows(survey, name, within, layout):
        return None
    correlation = _correlation_in_time(survey, rows, codes, series, without=[name, *times])
    least = _CLEAR_CORRELATION if is_named else _STRONG_CORRELATION
    if correlation < max(least, 3 / np.sqrt(len(rows))) or not _keeps_classes(survey, rows, values):
        return None
    return Drift(name, within, len(moments), correlation, is_calendar)


def _dates_the_rows(survey: Survey, name: str, within: str | None, layout: _Layout) -> bool:
    """Whether the column says when each row was observed. The less its values show that, the more its layout must."""
    is_panel = layout.series > 0
    if _is_stamp(survey, name):
        return True
    if _is_calendar(survey, name):
        # Years that are neither evenly filled nor the file's order are an attribute, such as a film's or a car's.
        return within is not None or is_panel or layout.is_sorted or layout.is_even
    if name_words(name) == "year":
        # Outside a panel, 81, 82, 83 may be model years.
        return is_panel
    if not _COUNTER_NAME.fullmatch(name_words(name)):
        return is_panel and layout.is_even and 2 * layout.series <= layout.steps
    if within:
        # Months and days come round again, so only a panel or the file's order shows that they span one year.
        return is_panel or layout.is_sorted
    if layout.steps < _FEWEST_STEPS:
        return layout.steps >= _FEWEST_SORTED_STEPS and layout.is_sorted and not is_panel
    return is_panel or layout.is_sorted or (layout.is_even and layout.steps > _LONGEST_CYCLE)


def _part_of_year(survey: Survey, name: str, years: Array) -> str | None:
    """The column of months, quarters or weeks that goes with a column of whole years."""
    if survey.columns[name].type != "numeric" or not _YEAR_NAME.search(name_words(name)):
        return None
    if (years % 1 > 0).any() or not np.fmin.reduce(years) >= _YEARS[0]:
        return None
    rest = _YEAR_NAME.sub("", name_words(name)).split()
    parts = {}
    for other in survey.names:
        words = name_words(other)
        is_part = _PART_OF_YEAR_NAME.search(words) and _PART_OF_YEAR_NAME.sub("", words).split() == rest
        if is_part and not survey.is_words(other):
            values = survey.columns[other].values
            if not ((values < 0) | (values > _LONGEST_CYCLE)).any() and np.isnan(values).mean() < _MOST_MISSING:
                parts[other] = len(np.unique(survey.values(other, survey.sample)))
    return max(parts, key=parts.__getitem__, default=None)


def _day_of_month(survey: Survey, name: str, times: list[str]) -> str | None:
    """The column of days that goes with a column of months, in a table that has no years."""
    days = [other for other in times if name_words(other) == "day"]
    if name_words(name) != "month" or not days or any(_is_calendar(survey, other) for other in times):
        return None
    values = survey.columns[days[0]].values
    return days[0] if ((values >= 1) & (values <= 31)).all() else None


def _is_sorted(values: Array) -> bool:
    """Rising or falling, but for a few steps back."""
    steps = np.diff(values)
    rises, falls = np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)
    return bool(min(rises, falls) <= 0.02 * max(rises, falls))


def _regular_steps(moments: Array) -> int:
    """The number of values if they could count periods, as evenly spaced whole numbers do. Otherwise 0."""
    steps = np.diff(moments)
    is_regular = np.mean(steps == np.median(steps)) > 0.9 and not (moments % 1).any()
    return len(moments) if is_regular else 0


def _series_of(survey: Survey, rows: Array, moments: Array, without: list[str]) -> Array | None:
    """The codes of a column, such as the store, that has one row for each of its values at each time."""
    largest = np.bincount(moments).max()
    if largest == 1:
        return None
    for name in survey.covariates:
        if name not in without:
            codes = codes_of(survey.values(name, rows))
            if codes.max() < len(rows) / 3 and are_crossed(codes, moments):
                return codes
    return None


def _correlation_in_time(
    survey: Survey, rows: Array, moments: Array, series: Array | None, without: list[str]
) -> float:
    """How alike neighbours in time are, in the target or its residuals, overall or within each series."""
    # Rows of one time are shuffled, so that the file's order adds nothing.
    shuffled = np.random.default_rng(0).permutation(len(rows))
    order = shuffled[np.argsort(moments[shuffled], kind="stable")]
    if series is None and len(rows) < _FEW_ROWS_A_TIME * (moments.max() + 1):
        # The few rows that share a time may be copies of each other, which is no drift.
        order = order[np.diff(moments[order], prepend=-1) > 0]
    correlations = []
    for outcome in (survey.outcome(rows), survey.residuals(rows, without)):
        correlations.append(neighbour_correlation(outcome, order[:-1], order[1:]))
        if series is not None:
            by_series = order[np.argsort(series[order], kind="stable")]
            is_same = np.diff(series[by_series]) == 0
            deviations = outcome - group_means(outcome, series)[series]
            correlations.append(neighbour_correlation(deviations, by_series[:-1][is_same], by_series[1:][is_same]))
    return max(correlations)


def _keeps_classes(survey: Survey, rows: Array, values: Array) -> bool:
    """Whether both ends of the period hold several classes. Otherwise the classes were collected one after another."""
    if not survey.task.is_classification:
        return True
    classes = survey.target[rows]
    early, late = classes[values <= np.median(values)], classes[values >= np.quantile(values, 0.8)]
    return len(np.unique(early)) > 1 and len(np.unique(late)) > 1 and np.isin(late, early).mean() > 0.8
