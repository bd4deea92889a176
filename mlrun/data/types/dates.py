"""Parses dates as seconds since 1970, in every order in which their day, month and year could be meant."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mlrun.core.errors import ConfigError
from mlrun.core.rows import Array
from mlrun.data.types.cells import index_in, look_up, matches, select, set_null, to_floats
from mlrun.data.types.day_numbers import day_numbers_to_seconds
from mlrun.data.types.zones import Times

DateOrder: TypeAlias = Literal["day first", "month first", "year first"]
TIMESTAMP = pa.timestamp("us")

_DAY_SECONDS = 86_400
# As in strptime, two-digit years run from 1969 to 2068, until the column's own hundred years are chosen.
_FIRST_TWO_DIGIT_YEAR = 69
_PROBE_CELLS = 8
_ISO_ZONE_LENGTH = len("+09:00")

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
# The only pattern whose fields can be taken for each other. It is written here with the day first.
_DAY_MONTH_YEAR = rf"(?P<day>\d\d?)(?:[-/]|\. ?)(?P<month>\d\d?)(?:[-/]|\. ?){_YEAR}"
# Which of its groups hold the year, the month and the day.
_GROUPS: dict[DateOrder, tuple[str, str, str]] = {
    "day first": ("year", "month", "day"),
    "month first": ("year", "day", "month"),
    "year first": ("day", "month", "year"),
}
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
_COMPACT_PATTERNS = (r"(?P<year>\d{4})(?P<month>\d\d)(?P<day>\d\d)", r"(?P<year>[0-2]\d{3}|9999)")
_DAY_NUMBER = r"^\d{4,5}([.,]\d+)?$"
# Unix seconds and milliseconds, each with its unit.
_UNIX_TIMES = ((r"^\d{9,10}(\.\d+)?$", 1), (r"^\d{12,13}$", 0.001))


@dataclass(frozen=True, eq=False)
class ParsedDates:
    """Each value's seconds in each order, with NaN where it is not a date that way."""

    by_order: dict[DateOrder, Array]
    # As `Times.offsets`.
    offsets: Array
    # Masks of the values whose year has two digits, and of those among them that have the form of 21/03/14.
    has_short_year: Array
    may_begin_with_year: Array

    @cached_property
    def valid(self) -> Array:
        """A mask of the values that are a date in at least one order."""
        return ~np.isnan(np.fmax.reduce(list(self.by_order.values())))

    def ambiguous(self, orders: tuple[DateOrder, ...]) -> Array:
        """A mask of the values, such as 01/02/2020, that are different dates in these orders."""
        readings = [self.by_order[order] for order in orders]
        return np.fmax.reduce(readings) > np.fmin.reduce(readings)


def parse_iso_dates(chunks: list[pa.Array]) -> Times | None:
    """Timestamps or ISO dates, which Arrow converts quickly. None if any cell is something else."""
    if not all(chunk.type == pa.string() or pa.types.is_temporal(chunk.type) for chunk in chunks):
        return None
    for dtype in (TIMESTAMP, pa.timestamp("us", "UTC")):
        try:
            # A failing cast is slow, so a few cells are tried before all of them.
            chunks[0][:_PROBE_CELLS].cast(dtype, safe=False)
            return Times.concatenate([_cast_to_times(chunk, dtype) for chunk in chunks])
        except pa.ArrowInvalid:
            continue
    return None


def _cast_to_times(cells: pa.Array, dtype: pa.TimestampType) -> Times:
    seconds = to_floats(cells.cast(dtype, safe=False).cast(pa.int64())) / 1e6
    if dtype.tz is None or cells.type != pa.string():
        return Times(seconds, declared_zone=cells.type.tz if pa.types.is_timestamp(cells.type) else None)
    endings = pc.binary_slice(cells.cast(pa.binary()), -_ISO_ZONE_LENGTH).cast(pa.string()).dictionary_encode()
    offsets = _utc_offset(pc.extract_regex(pc.utf8_lower(endings.dictionary), f"{_ZONE}$"))
    return Times(seconds, look_up(offsets, endings.indices.fill_null(-1).to_numpy(), np.nan))


def parse_dates(values: pa.Array, *, date_format: str | None = None, compact: bool = False) -> ParsedDates:
    """Parse text in every order of day, month and year.

    `date_format` is a strptime format. It parses the values that it fits, and the usual patterns parse the rest.
    With `compact`, bare numbers such as 20210314, a spreadsheet's day numbers and Unix times are dates too.
    """
    count = len(values)
    exact = _parse_with_format(values, date_format) if date_format else parse_iso_dates([values])
    exact = exact or Times(np.full(count, np.nan))
    is_unparsed = np.isnan(exact.seconds)
    parsed = ParsedDates(
        by_order={order: exact.seconds.copy() for order in _GROUPS},
        offsets=exact.each_offset(),
        has_short_year=~is_unparsed & ("%y" in (date_format or "")),
        may_begin_with_year=np.zeros(count, bool),
    )
    if not is_unparsed.any():
        return parsed

    normalised = pc.replace_substring_regex(pc.utf8_lower(values), _YEAR_LAST, r"\1 \2 \4 \3")
    for date in _DATE_PATTERNS + (_COMPACT_PATTERNS if compact else ()):
        pattern = f"^{_WEEKDAY}{date}{_TIME}$"
        fits = is_unparsed & matches(normalised, pattern)
        if fits.any():
            fields = pc.extract_regex(select(normalised, fits), pattern)
            is_unparsed[fits] = ~_fill_in(parsed, fits, fields, has_orders=date is _DAY_MONTH_YEAR)
        if not is_unparsed.any():
            return parsed
    if compact:
        _fill_in_counts(parsed, set_null(values, ~is_unparsed))
    return parsed


def _parse_with_format(values: pa.Array, date_format: str) -> Times:
    seconds, offsets = np.full((2, len(values)), np.nan)
    for position, value in enumerate(values.to_pylist()):
        # A value that does not fit the format stays NaN.
        with suppress(ValueError):
            moment = datetime.strptime(value, date_format)
            seconds[position] = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
            if (offset := moment.utcoffset()) is not None:
                offsets[position] = offset.total_seconds()
    return Times(seconds, offsets)


def _fill_in(parsed: ParsedDates, fits: Array, fields: pa.StructArray, *, has_orders: bool) -> Array:
    """Set the values that fit a pattern from its groups. Returns which of them are a date and time that exist."""
    offsets = _utc_offset(fields)
    time_of_day = _time_of_day(fields)
    is_short = matches(fields.field("year"), r"^\d\d$")
    days = dict.fromkeys(_GROUPS, _days_since_1970(fields, *_GROUPS["day first"]))
    if has_orders:
        may_begin_with_year = is_short & matches(fields.field("day"), r"\d\d")
        parsed.may_begin_with_year[fits] = may_begin_with_year
        days["month first"] = _days_since_1970(fields, *_GROUPS["month first"])
        days["year first"] = np.where(may_begin_with_year, _days_since_1970(fields, *_GROUPS["year first"]), np.nan)
    readings = [days[order] * _DAY_SECONDS + time_of_day - np.nan_to_num(offsets) for order in parsed.by_order]
    for seconds, reading in zip(parsed.by_order.values(), readings, strict=True):
        seconds[fits] = reading
    parsed.offsets[fits] = offsets
    parsed.has_short_year[fits] = is_short
    return ~np.isnan(np.fmax.reduce(readings))


def _fill_in_counts(parsed: ParsedDates, values: pa.Array) -> None:
    """Set the values that count from an epoch. A spreadsheet's days have no zone, and Unix times are in UTC."""
    fits = matches(values, _DAY_NUMBER)
    counted = np.full(len(values), np.nan)
    counted[fits] = day_numbers_to_seconds(to_floats(pc.replace_substring(select(values, fits), ",", ".")))
    for pattern, unit in _UNIX_TIMES:
        fits = matches(values, pattern)
        counted[fits] = np.round(to_floats(select(values, fits)) * unit, 3)
        parsed.offsets[fits] = 0
    for seconds in parsed.by_order.values():
        np.copyto(seconds, counted, where=~np.isnan(counted))


def _days_since_1970(fields: pa.StructArray, year_field: str, month_field: str, day_field: str) -> Array:
    year = _number_field(fields, year_field, default=0)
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
    """Seconds ahead of UTC, with NaN where there is no zone."""
    named_hours = look_up(np.array([*_ZONES.values()], float), index_in(fields.field("zone"), _ZONES), np.nan)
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
    """The order in a strptime format. None if it lacks the day or the month, or begins with a four-digit year."""
    if not date_format or "%d" not in date_format or "%m" not in date_format or date_format.startswith("%Y"):
        return None
    if date_format.startswith("%y"):
        return "year first" if date_format.index("%m") < date_format.index("%d") else None
    return "day first" if date_format.index("%d") < date_format.index("%m") else "month first"
