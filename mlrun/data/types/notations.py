"""Numbers that are written with more than digits: durations, magnitudes such as 1.2M, and flags such as 12.3 e."""

import re
from typing import Literal, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mlrun.core.rows import Array
from mlrun.data.types.cells import matches, select, set_null, to_floats

# The last four are durations or times of day. They differ in what 3:45 means, which under "duration" nothing has shown.
Notation: TypeAlias = Literal["plain", "flags", "magnitudes", "duration", "h:mm", "m:ss", "assumed h:mm"]
DURATIONS: tuple[Notation, ...] = ("duration", "h:mm", "m:ss", "assumed h:mm")
# The values of `data.date_format` that say what 3:45 means.
CLOCK_FORMATS: dict[str, Notation] = {"%H:%M": "h:mm", "%M:%S": "m:ss"}

# Two parts and no more, which are hours and minutes or minutes and seconds.
PAIR = r"^-?\d+:[0-5]\d$"
_BEYOND_A_DAY = r"^-?(?:2[5-9]|[3-9]\d|[1-9]\d\d+):"

_SECONDS = {"weeks": 604_800, "days": 86_400, "hours": 3600, "minutes": 60, "seconds": 1, "milliseconds": 0.001}
# A comma before three digits may be a thousands mark.
_COUNT = r"\d{1,15}(?:\.\d+|,\d\d?)?"
# Single letters are in lower case, since 12D is a seat.
_UNIT_WORDS = {
    "weeks": "(?i:weeks?|wks?)",
    "days": "d|(?i:days?)",
    "hours": "h|(?i:hours?|hrs?)",
    "minutes": "m|(?i:minutes?|mins?)",
    "seconds": "s|(?i:seconds?|secs?)",
    "milliseconds": "ms",
}
_CLOCK = r"(?P<hours>\d{1,15}):(?P<minutes>[0-5]\d)"
_CLOCK_SECONDS = r"(?P<seconds>[0-5]\d(?:[.,]\d+)?)"
_HALF_DAY = r" ?(?i:(?P<half>[ap])\.?m\.?)"
_DURATION_PATTERNS = (
    rf"(?P<minus>-)?{_CLOCK}:{_CLOCK_SECONDS}",
    r"(?P<minus>-)?(?P<minutes>\d{1,15}):(?P<seconds>[0-5]\d[.,]\d+)",
    # In Python and pandas the sign belongs to the days alone: -1 days +23:00:00 is an hour less than nothing.
    rf"(?P<days>-?\d{{1,15}}) days?,? \+?{_CLOCK}(?::{_CLOCK_SECONDS})?",
    rf"(?P<hours>0?\d|1[0-2])(?::(?P<minutes>[0-5]\d)(?::{_CLOCK_SECONDS})?)?{_HALF_DAY}",
    # ISO 8601, without years and months, whose lengths vary.
    rf"(?P<minus>-)?P(?:(?P<weeks>{_COUNT})W)?(?:(?P<days>{_COUNT})D)?"
    rf"(?:T(?:(?P<hours>{_COUNT})H)?(?:(?P<minutes>{_COUNT})M)?(?:(?P<seconds>{_COUNT})S)?)?",
    "(?P<minus>-)?" + "".join(rf"(?:(?P<{unit}>{_COUNT}) ?(?:{words}),? ?)?" for unit, words in _UNIT_WORDS.items()),
)
# Alone, these may be metres, months or millions, and old pence or a flag.
_DOUBTFUL_DURATION = rf"^-?{_COUNT} ?[md]$"

_EXPONENTS = {3: "k|thousand", 6: "m|mn|mln|million", 9: "b|bn|billion", 12: "t|tn|trillion"}
_SUFFIX = f"(?i:{'|'.join(_EXPONENTS.values())})"
# What an apartment (12B), a unit (300 K) and a flag (5.2 b) do not look like.
_EVIDENT_MAGNITUDE = (
    rf"\p{{Sc}}.*\d ?{_SUFFIX}\)?$|\d ?{_SUFFIX} ?\p{{Sc}}$|\d ?(?i:bn|mln|[a-z]+illion)$|[.,]\d+[KM]\)?$"
)
# Houses (3k) and rooms (101K) look like this too, so it takes several.
_LIKELY_MAGNITUDE = r"\dk$|\d{3}K$"
_MIN_LIKELY_MAGNITUDES = 5

# Footnote marks, a letter in brackets, and those of Eurostat's flags that are not also units.
_FLAG = r" ?(?:[*†‡]{1,3}|\(\pL\)|\[\pL\])| (?:[bepru]|b?d?e?[epu]|bd)"
# The rest of Eurostat's, in their order, and a laboratory's. These could be units: 5 d, 12 s, 37 c.
_DOUBTFUL_FLAG = r" (?:b?c?d?e?f?i?n?p?r?s?u?z?|[BEHJLU]|UJ)"


def find_notation(values: pa.Array, *, is_numeric: bool) -> Notation:
    """The notation that a column's distinct values show. Less evidence will do if it `is_numeric` for certain."""
    marked = select(values, matches(values, r"[\pL:*†‡]"))
    if not len(marked):
        return "plain"
    if notation := _find_duration(marked, len(values), is_numeric=is_numeric):
        return notation
    if _are_magnitudes(marked, len(values), is_numeric=is_numeric):
        return "magnitudes"
    flags = f"{_FLAG}|{_DOUBTFUL_FLAG}" if is_numeric else _FLAG
    return "flags" if matches(marked, rf"[\d%:](?:{flags})$").any() else "plain"


def _are_magnitudes(marked: pa.Array, distinct_count: int, *, is_numeric: bool) -> bool:
    has_whole_b = matches(marked, r"^\d\d+B$").any() and not matches(marked, r"[.,]\d+B$").any()
    if has_whole_b and matches(marked, r"^[\d.,]+K$").any() and not is_numeric:
        # Beside thousands, 512B is bytes or a room more often than billions.
        return False
    suffixes = sum(matches(marked, rf"(?i)\d ?(?:{words})$").any() for words in _EXPONENTS.values())
    has_several_suffixes = suffixes > 1 and (is_numeric or matches(marked, r"\d[.,]\d").any())
    needed = 1 if is_numeric else min(_MIN_LIKELY_MAGNITUDES, distinct_count / 2)
    are_likely = np.count_nonzero(matches(marked, _LIKELY_MAGNITUDE)) >= needed
    return bool(has_several_suffixes or are_likely or matches(marked, _EVIDENT_MAGNITUDE).any())


def find_sole_suffix(values: pa.Array) -> str:
    """The letter of a magnitude that all the numbers end in, without a currency, or "". It may be a unit: 2700K."""
    return next((letter for letter in "kKMBT" if all_have_unit(values, letter)), "")


def all_have_unit(values: pa.Array, unit: str) -> bool:
    """Whether every value with a digit is a number followed by this unit."""
    return bool(matches(values, rf"^(?:\D*|[-+]?[\d.,]+ ?{unit})$").all())


def _find_duration(marked: pa.Array, distinct_count: int, *, is_numeric: bool) -> Notation | None:
    seconds = parse_durations(marked, "duration")
    is_explicit = ~np.isnan(seconds)
    is_pair = matches(marked, PAIR)
    if np.count_nonzero(is_explicit | is_pair) <= distinct_count / 2:
        return None
    if not (is_explicit & ~matches(marked, _DOUBTFUL_DURATION)).any():
        # Scores such as 21:15 are never padded with a zero.
        are_times = is_pair.any() and (is_numeric or matches(marked, r"^0\d:|:0\d$").any())
        if not are_times:
            return None
        # 37:30 is no time of day, and as likely a race's minutes as a week's hours.
        return "duration" if matches(marked, _BEYOND_A_DAY).any() else "assumed h:mm"
    if matches(marked, r"^\d+ ?m$").any() and not matches(marked, r"(?i)\d ?[hs:]").any():
        # Beside days and weeks, 3m is as likely months as minutes.
        return None
    if matches(marked, rf"\d{_HALF_DAY}$").any():
        return "h:mm"
    if matches(marked, r"^\d+:\d\d[.,]").any():
        return "m:ss"
    if matches(marked, r"^\d+:\d\d(:00)?$").all():
        # As a spreadsheet saves pairs, whatever they meant.
        return "assumed h:mm" if is_pair.any() else "h:mm"
    # Beside 1:02:03, 59:12 is no time of day, and has left out its hours.
    return "m:ss" if matches(marked, r"^(2[4-9]|[3-5]\d):\d\d$").any() else "duration"


def parse_durations(values: pa.Array, notation: Notation) -> Array:
    """Each duration in seconds, and each time of day in seconds since midnight. NaN for other values."""
    patterns = list(_DURATION_PATTERNS)
    if notation == "m:ss":
        patterns.append(r"(?P<minus>-)?(?P<minutes>\d{1,15}):(?P<seconds>[0-5]\d)")
    elif notation != "duration":
        patterns.append(rf"(?P<minus>-)?{_CLOCK}")
    seconds = np.full(len(values), np.nan)
    has_digits = matches(values, r"\d")
    for pattern in patterns:
        is_match = has_digits & matches(values, f"^{pattern}$")
        if is_match.any():
            seconds[is_match] = _add_parts(pc.extract_regex(select(values, is_match), f"^{pattern}$"))
    return seconds


def seconds_in(unit: str) -> float | None:
    """The seconds in a unit such as min, or None if it is no unit of time. An m may be a metre."""
    names = (name for name, words in _UNIT_WORDS.items() if unit != "m" and re.fullmatch(words, unit))
    return next((_SECONDS[name] for name in names), None)


def _add_parts(found: pa.StructArray) -> Array:
    parts = {field.name: found.field(field.name) for field in found.type}
    counts = {unit: _to_counts(parts[unit]) for unit in _SECONDS if unit in parts}
    if "half" in parts:
        counts["hours"] = counts["hours"] % 12 + 12 * matches(parts["half"], "[pP]")
    seconds = np.sum([count * _SECONDS[unit] for unit, count in counts.items()], axis=0)
    return np.where(matches(parts["minus"], "-"), -seconds, seconds) if "minus" in parts else seconds


def _to_counts(part: pa.Array) -> Array:
    """The numbers in one part of some durations, with 0 where it is left out."""
    return np.nan_to_num(to_floats(set_null(pc.replace_substring(part, ",", "."), ~matches(part, r"\d"))))


def to_plain_notation(values: pa.Array, notation: Notation, unit: str) -> pa.Array:
    """The values without their flags and unit, and with an exponent for a magnitude: 1.2M becomes 1.2e6."""
    if notation == "magnitudes" and not unit:
        for exponent, words in _EXPONENTS.items():
            values = pc.replace_substring_regex(values, rf"(?i)(\d)[ \x{{a0}}]?(?:{words})\b", rf"\1e{exponent}")
    if unit:
        values = pc.replace_substring_regex(values, f" ?{unit}$", "")
    flags = f"{_FLAG}|{_DOUBTFUL_FLAG}" if notation == "flags" else _FLAG
    return pc.replace_substring_regex(values, rf"([\d%:])(?:{flags})$", r"\1")
