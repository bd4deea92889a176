"""Parses dates as seconds since 1970 in UTC.

A time without a zone is taken to be in UTC.
"""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mlrun.core.errors import ConfigError
from mlrun.core.rows import Array
from mlrun.data.types.cells import index_in, look_up, matches, select, set_null, to_floats

DateOrder: TypeAlias = Literal["day first", "month first"]
DATE_ORDERS: tuple[DateOrder, DateOrder] = ("day first", "month first")
TIMESTAMP = pa.timestamp("us")

_DAY_SECONDS = 86_400
# As in strptime, two-digit years run from 1969 to 2068.
_FIRST_TWO_DIGIT_YEAR = 69
_PROBE_CELLS = 8

MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
MONTH_NAME = r"(?:jan|febr?|mar|apr|may|jun|jul|aug|sept?|oct|nov|dec)(?:uary|ch|il|e|y|ust|ember|ober)?\.?"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
# Hours ahead of UTC. Where a name has several meanings, this is the one in email (RFC 5322) or in Britain.
_ZONES = {
    **{"z": 0, "utc": 0, "gmt": 0, "wet": 0, "west": 1, "bst": 1, "cet": 1, "cest": 2, "eet": 2, "eest": 3, "msk": 3},
    **{"est": -5, "edt": -4, "cst": -6, "cdt": -5, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7, "hst": -10},
    **{"sgt": 8, "hkt": 8, "awst": 8, "jst": 9, "kst": 9, "aest": 10, "aedt": 11, "nzst": 12, "nzdt": 13},
}
# An offset settles the zone, whatever name follows it: +0530 IST, GMT+0100 (Central European Time).
_ZONE = (
    rf"(?P<zone>{'|'.join(_ZONES)})?"
    r"(?: ?(?P<zone_hours>[-+]\d\d?):?(?P<zone_minutes>\d\d)?(?: [a-z]{3,5}| \(.+\))?)?"
)
_TIME = (
    r"(?:(?:t|:|,? +| at )(?P<hour>\d\d?)(?:[:.](?P<minute>\d\d)(?:[:.](?P<second>\d\d(?:\.\d+)?))?)? ?"
    rf"(?P<half>[ap]m)? ?{_ZONE})?"
)
# As Unix prints it: Sun Mar 14 10:30:00 UTC 2021.
_YEAR_LAST = r"^(\D+?) +(\d\d?) (\d\d:.+) (\d{4})$"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_YEAR = r"(?P<year>\d{4}|\d\d)"
# The only pattern in which day and month can be taken for each other. It is written here with the day first.
_DAY_MONTH_YEAR = rf"(?P<day>\d\d?)(?:[-/]|\. ?)(?P<month>\d\d?)(?:[-/]|\. ?){_YEAR}"
_DATE_PATTERNS = (
    rf"(?P<year>\d{{4}})[-/. ](?P<month>\d\d?|{MONTH_NAME})[-/. ](?P<day>\d\d?)",
    _DAY_MONTH_YEAR,
    rf"{_DAY}\.?[-/ ]?(?:of )?(?P<month>{MONTH_NAME}),?[-/ ]?{_YEAR}",
    rf"(?P<month>{MONTH_NAME})[-/ ]{_DAY},?[-/ ]{_YEAR}",
    r"(?P<year>(?:19|20)\d\d)[-/](?P<month>\d\d)",
    rf"(?P<month>{MONTH_NAME}|\d\d?)[-/ ](?P<year>(?:19|20)\d\d)",
    # A spreadsheet writes a month as Mar-21, and a day as 21-Mar.
    rf"(?P<month>{MONTH_NAME})-(?P<year>\d\d)",
)
# Only for columns that are known to hold dates, since these are numbers too.
_COMPACT_PATTERNS = (r"(?P<year>\d{4})(?P<month>\d\d)(?P<day>\d\d)", r"(?P<year>\d{4})")
# Likewise only for known dates: counts since an epoch, each as its pattern, its value in 1970 and its unit in seconds.
_EPOCH_COUNTS = (
    (r"^\d{5}(\.\d+)?$", 25569, _DAY_SECONDS),  # A spreadsheet's days.
    (r"^\d{9,10}(\.\d+)?$", 0, 1),  # Unix seconds.
    (r"^\d{12,13}$", 0, 0.001),  # Unix milliseconds.
)


@dataclass(frozen=True, eq=False)
class ParsedDates:
    """Each value's seconds under either order of day and month, with NaN where it is not a date that way."""

    by_order: dict[DateOrder, Array]

    @property
    def valid(self) -> Array:
        """A mask of the values that are a date in at least one order."""
        return ~(np.isnan(self.by_order["day first"]) & np.isnan(self.by_order["month first"]))

    @property
    def ambiguous(self) -> Array:
        """A mask of the values, such as 01/02/2020, that are a different date in each order."""
        return np.abs(self.by_order["day first"] - self.by_order["month first"]) > 0

    @property
    def evident_order(self) -> DateOrder | None:
        """The order in which more of the values are dates, or None for a tie."""
        failures = {order: np.isnan(seconds).sum() for order, seconds in self.by_order.items()}
        if failures["day first"] == failures["month first"]:
            return None
        return min(failures, key=lambda order: failures[order])


def parse_iso_dates(chunks: list[pa.Array]) -> Array | None:
    """The seconds of timestamps or ISO dates, which Arrow converts quickly. None if any cell is something else."""
    if not all(chunk.type == pa.string() or pa.types.is_temporal(chunk.type) for chunk in chunks):
        return None
    for dtype in (TIMESTAMP, pa.timestamp("us", "UTC")):
        try:
            # A failing cast is slow, so a few cells are tried before all of them.
            chunks[0][:_PROBE_CELLS].cast(dtype, safe=False)
            parts = [to_floats(chunk.cast(dtype, safe=False).cast(pa.int64())) for chunk in chunks]
        except pa.ArrowInvalid:
            continue
        microseconds = parts[0] if len(parts) == 1 else np.concatenate(parts)
        return microseconds / 1e6
    return None


def parse_dates(values: pa.Array, *, date_format: str | None = None, compact: bool = False) -> ParsedDates:
    """Parse text in both orders of day and month.

    `date_format` is a strptime format. It parses the values that it fits, and the usual patterns parse the rest.
    With `compact`, bare numbers such as 20210314 and Unix times are dates too.
    """
    day_first = _parse_with_format(values, date_format) if date_format else parse_iso_dates([values])
    if day_first is None:
        day_first = np.full(len(values), np.nan)
    month_first = day_first.copy()
    parsed = ParsedDates({"day first": day_first, "month first": month_first})
    if parsed.valid.all():
        return parsed

    normalised = pc.replace_substring_regex(pc.utf8_lower(values), _YEAR_LAST, r"\1 \2 \4 \3")
    for date in _DATE_PATTERNS + (_COMPACT_PATTERNS if compact else ()):
        is_unparsed = ~parsed.valid
        if not is_unparsed.any():
            break
        pattern = f"^{_WEEKDAY}{date}{_TIME}$"
        fits = is_unparsed & matches(normalised, pattern)
        if not fits.any():
            continue
        fields = pc.extract_regex(select(normalised, fits), pattern)
        day_first[fits] = _to_seconds(fields, day_field="day", month_field="month")
        if date is _DAY_MONTH_YEAR:
            month_first[fits] = _to_seconds(fields, day_field="month", month_field="day")
        else:
            month_first[fits] = day_first[fits]
    if compact:
        for pattern, count_in_1970, unit in _EPOCH_COUNTS:
            fits = np.isnan(day_first) & matches(values, pattern)
            seconds = (to_floats(select(values, fits)) - count_in_1970) * unit
            day_first[fits] = month_first[fits] = np.round(seconds, 3)
    return parsed


def _parse_with_format(values: pa.Array, date_format: str) -> Array:
    seconds = np.full(len(values), np.nan)
    for position, value in enumerate(values.to_pylist()):
        # A value that does not fit the format stays NaN.
        with suppress(ValueError):
            moment = datetime.strptime(value, date_format)
            seconds[position] = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    return seconds


def _to_seconds(fields: pa.StructArray, *, day_field: str, month_field: str) -> Array:
    """Combine the groups of a date pattern, with NaN for a date or time that does not exist."""
    return _days_since_1970(fields, day_field, month_field) * _DAY_SECONDS + _time_of_day(fields) - _utc_offset(fields)


def _days_since_1970(fields: pa.StructArray, day_field: str, month_field: str) -> Array:
    year = _number_field(fields, "year", default=0)
    century = np.select([year < _FIRST_TWO_DIGIT_YEAR, year < 100], [2000, 1900], default=0)
    month = _number_field(fields, month_field, default=1)
    if month_field in fields.type.names:
        by_name = index_in(pc.utf8_slice_codeunits(fields.field(month_field), 0, 3), MONTHS)
        month = np.where(by_name >= 0, by_name + 1, month)
    day = _number_field(fields, day_field, default=1)

    months = ((century + year - 1970) * 12 + month - 1).astype(np.int64).astype("datetime64[M]")
    month_start = months.astype("datetime64[D]").astype(np.int64)
    next_month_start = (months + np.timedelta64(1, "M")).astype("datetime64[D]").astype(np.int64)
    exists = (month >= 1) & (month <= 12) & (day >= 1) & (day <= next_month_start - month_start)
    return np.where(exists, month_start + day - 1, np.nan)


def _time_of_day(fields: pa.StructArray) -> Array:
    hour = _number_field(fields, "hour", default=0)
    minute = _number_field(fields, "minute", default=0)
    second = _number_field(fields, "second", default=0)
    half_day = index_in(fields.field("half"), ["am", "pm"])
    hour = np.where(half_day < 0, hour, hour % 12 + 12 * half_day)
    # 24:00 is midnight, and 60 is a leap second.
    exists = (hour <= 24) & (minute < 60) & (second < 61)
    return np.where(exists, hour * 3600 + minute * 60 + second, np.nan)


def _utc_offset(fields: pa.StructArray) -> Array:
    named_hours = look_up(np.array([*_ZONES.values()]), index_in(fields.field("zone"), _ZONES), 0)
    hours = _number_field(fields, "zone_hours", default=named_hours)
    minutes = np.copysign(_number_field(fields, "zone_minutes", default=0), hours)
    return hours * 3600 + minutes * 60


def _number_field(fields: pa.StructArray, name: str, *, default: float | Array) -> Array:
    """A pattern's group as numbers, with `default` where it holds no digits or the pattern lacks it."""
    if name not in fields.type.names:
        return np.full(len(fields), default)
    digits = fields.field(name)
    has_digits = matches(digits, r"\d")
    return np.where(has_digits, to_floats(set_null(digits, ~has_digits)), default)


def strptime_format(written: str) -> str:
    """Translate `data.date_format` to a strptime format, and check it. DD/MM/YYYY is understood too."""
    date_format = written
    if "%" not in written:
        date_format = written.upper().replace("HH:MM", "%H:%M").replace("SS", "%S")
        for letters, code in (("YYYY", "%Y"), ("YY", "%y"), ("MMM", "%b"), ("MM", "%m"), ("DD", "%d")):
            date_format = date_format.replace(letters, code)
    if "%" not in date_format or not _round_trips(date_format):
        raise ConfigError(f"'{written}' is not a date format.", hint="Write it like %d/%m/%Y.", key="data.date_format")
    return date_format


def _round_trips(date_format: str) -> bool:
    try:
        datetime.strptime(datetime(2001, 2, 3, tzinfo=UTC).strftime(date_format), date_format)
    except (ValueError, re.error):
        return False
    return True


def order_in_format(date_format: str | None) -> DateOrder | None:
    """The order of day and month in a strptime format. None if it lacks either, or begins with the year."""
    if not date_format or "%d" not in date_format or "%m" not in date_format or date_format.lower().startswith("%y"):
        return None
    return "day first" if date_format.index("%d") < date_format.index("%m") else "month first"
