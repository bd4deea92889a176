"""Dates as people write them, as seconds since 1970 in UTC. A time without a zone is taken to be in UTC."""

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
from mlrun.data.arrays import from_strings, look_up, matches, nulled, select, to_codes, to_floats

Order: TypeAlias = Literal["day first", "month first"]
ORDERS: tuple[Order, Order] = ("day first", "month first")
TIME = pa.timestamp("us")

MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
MONTH = r"(?:jan|febr?|mar|apr|may|jun|jul|aug|sept?|oct|nov|dec)(?:uary|ch|il|e|y|ust|ember|ober)?\.?"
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
# The only shape in which day and month can be taken for each other. It is written here with the day first.
_NUMERIC = rf"(?P<day>\d\d?)(?:[-/]|\. ?)(?P<month>\d\d?)(?:[-/]|\. ?){_YEAR}"
_SHAPES = (
    rf"(?P<year>\d{{4}})[-/. ](?P<month>\d\d?|{MONTH})[-/. ](?P<day>\d\d?)",
    _NUMERIC,
    rf"{_DAY}\.?[-/ ]?(?:of )?(?P<month>{MONTH}),?[-/ ]?{_YEAR}",
    rf"(?P<month>{MONTH})[-/ ]{_DAY},?[-/ ]{_YEAR}",
    r"(?P<year>(?:19|20)\d\d)[-/](?P<month>\d\d)",
    rf"(?P<month>{MONTH}|\d\d?)[-/ ](?P<year>(?:19|20)\d\d)",
    # A spreadsheet writes a month as Mar-21, and a day as 21-Mar.
    rf"(?P<month>{MONTH})-(?P<year>\d\d)",
)
# Only for columns that are known to hold dates, since these are numbers too.
_COMPACT_SHAPES = (r"(?P<year>\d{4})(?P<month>\d\d)(?P<day>\d\d)", r"(?P<year>\d{4})")
# Likewise, with their count at 1970 and their unit in seconds: a spreadsheet's days, Unix seconds and milliseconds.
_COUNTS = ((r"^\d{5}(\.\d+)?$", 25569, 86400), (r"^\d{9,10}(\.\d+)?$", 0, 1), (r"^\d{12,13}$", 0, 0.001))


@dataclass(frozen=True, eq=False)
class DateReadings:
    """Each value's time under either order of day and month, with NaN where it is not a date that way."""

    by_order: dict[Order, Array]

    @property
    def readable(self) -> Array:
        return ~(np.isnan(self.by_order["day first"]) & np.isnan(self.by_order["month first"]))

    @property
    def proven(self) -> Order | None:
        day, month = (int(np.isnan(self.by_order[order]).sum()) for order in ORDERS)
        return None if day == month else "day first" if day < month else "month first"

    @property
    def ambiguous(self) -> Array:
        return np.abs(self.by_order["day first"] - self.by_order["month first"]) > 0


def exact_seconds(chunks: list[pa.Array]) -> Array | None:
    """For cells that leave no doubt, timestamps or ISO dates, which Arrow converts quickly. None for any others."""
    if not all(chunk.type == pa.string() or pa.types.is_temporal(chunk.type) for chunk in chunks):
        return None
    for kind in (TIME, pa.timestamp("us", "UTC")):
        with suppress(pa.ArrowInvalid):
            # A failing cast is slow, so a few cells are tried before all of them.
            chunks[0][:8].cast(kind, safe=False)
            counts = [to_floats(chunk.cast(kind, safe=False).cast(pa.int64())) for chunk in chunks]
            return (counts[0] if len(counts) == 1 else np.concatenate(counts)) / 1e6
    return None


def read_dates(values: pa.Array, *, written_as: str | None = None, compact: bool = False) -> DateReadings:
    """`written_as` is a strptime format. It reads the values that it fits, and the usual shapes read the rest."""
    seconds = _by_format(values, written_as) if written_as else exact_seconds([values])
    seconds = np.full(len(values), np.nan) if seconds is None else seconds
    swapped = seconds.copy()
    lowered = values
    if np.isnan(seconds).any():
        lowered = pc.replace_substring_regex(pc.utf8_lower(values), _YEAR_LAST, r"\1 \2 \4 \3")
    for shape in _SHAPES + (_COMPACT_SHAPES if compact else ()):
        pattern = f"^{_WEEKDAY}{shape}{_TIME}$"
        open_values = np.isnan(seconds) & np.isnan(swapped)
        if not open_values.any():
            break
        fits = open_values & matches(lowered, pattern)
        if fits.any():
            parts = pc.extract_regex(select(lowered, fits), pattern)
            seconds[fits] = _seconds(parts, "month", "day")
            swapped[fits] = _seconds(parts, "day", "month") if shape is _NUMERIC else seconds[fits]
    if compact:
        for pattern, zero, unit in _COUNTS:
            fits = np.isnan(seconds) & matches(values, pattern)
            seconds[fits] = swapped[fits] = np.round((to_floats(select(values, fits)) - zero) * unit, 3)
    return DateReadings({"day first": seconds, "month first": swapped})


def _by_format(values: pa.Array, written_as: str) -> Array:
    seconds = np.full(len(values), np.nan)
    for position, value in enumerate(values.to_pylist()):
        with suppress(ValueError):
            moment = datetime.strptime(value, written_as)
            seconds[position] = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    return seconds


def strptime_format(written: str) -> str:
    """`data.date_format` as a strptime format. DD/MM/YYYY is understood too."""
    spelled = written
    if "%" not in written:
        spelled = written.upper().replace("HH:MM", "%H:%M").replace("SS", "%S")
        for letters, code in (("YYYY", "%Y"), ("YY", "%y"), ("MMM", "%b"), ("MM", "%m"), ("DD", "%d")):
            spelled = spelled.replace(letters, code)
    try:
        example = datetime(2001, 2, 3, tzinfo=UTC)
        is_usable = "%" in spelled and bool(datetime.strptime(example.strftime(spelled), spelled))
    except (ValueError, re.error):
        is_usable = False
    if not is_usable:
        raise ConfigError(f"'{written}' is not a date format.", hint="Write it like %d/%m/%Y.", key="data.date_format")
    return spelled


def order_of(written_as: str) -> Order | None:
    day, month = written_as.find("%d"), written_as.find("%m")
    if min(day, month) < 0 or written_as.lower().startswith("%y"):
        return None
    return "day first" if day < month else "month first"


def _seconds(parts: pa.StructArray, month_field: str, day_field: str) -> Array:
    def number(field: str, default: float | Array) -> Array:
        if parts.type.get_field_index(field) < 0:
            return np.full(len(parts), default)
        digits = parts.field(field)
        is_written = matches(digits, r"\d")
        return np.where(is_written, to_floats(nulled(digits, ~is_written)), default)

    year, month, day = number("year", 0), number(month_field, 1), number(day_field, 1)
    if parts.type.get_field_index(month_field) >= 0:
        stems = pc.utf8_slice_codeunits(parts.field(month_field), 0, 3)
        named = to_codes(pc.index_in(stems, value_set=from_strings(MONTHS)))
        month = np.where(named >= 0, named + 1, month)
    year = np.where(year < 69, year + 2000, np.where(year < 100, year + 1900, year))
    months = ((year - 1970) * 12 + month - 1).astype(np.int64).astype("datetime64[M]")
    first_day, next_first_day = (start.astype("datetime64[D]").astype(np.int64) for start in (months, months + 1))

    hour, minute, second = number("hour", 0), number("minute", 0), number("second", 0)
    half = to_codes(pc.index_in(parts.field("half"), value_set=from_strings(["am", "pm"])))
    hour = np.where(half < 0, hour, hour % 12 + 12 * half)
    zone_names = to_codes(pc.index_in(parts.field("zone"), value_set=from_strings(_ZONES)))
    zone_hours = number("zone_hours", look_up(np.array([*_ZONES.values()]), zone_names, 0))
    zone = zone_hours * 3600 + np.copysign(number("zone_minutes", 0), zone_hours) * 60
    is_date = (month >= 1) & (month <= 12) & (day >= 1) & (day <= next_first_day - first_day)
    is_time = (hour <= 24) & (minute < 60) & (second < 61)
    seconds = (first_day + day - 1) * 86400 + hour * 3600 + minute * 60 + second - zone
    return np.where(is_date & is_time, seconds, np.nan)
