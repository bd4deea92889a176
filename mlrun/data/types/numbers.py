"""Parses numbers as people write them: decimal commas, thousands marks, currencies, percentages, (negatives)."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mlrun.core.rows import Array
from mlrun.data.types.cells import matches, select, to_floats

DecimalMark: TypeAlias = Literal[".", ","]
Scale: TypeAlias = Literal["percent", "fraction"]

SCALE_SAMPLE = 1000
# What a laboratory writes for a value beyond what it can measure: <0.5, >= 100, <LOD.
LIMIT = r"^[<>≤≥]=? ?(?:[-+]?[\d.,]+|[A-Z]{2,4}$)"

_CURRENCY_CODES = "USD|EUR|GBP|CHF|JPY|INR|CAD|AUD|CNY|BRL|SEK|NOK|DKK|PLN"
_CURRENCY = rf"(?:(?:US|[RACS])?\p{{Sc}}|(?:{_CURRENCY_CODES}|kr\.?|zł|Kč|Rs\.?))"
_SPACE = r"[ \x{a0}\x{202f}\x{2009}]"
_DIGITS = rf"[\d.,](?:[\d.,'’]|{_SPACE}\d)*(?:[eE][-+]?\d+)?"
_SIGN = rf"(?:[-+−–(]{_SPACE}*)?"
# Digits with any of a spreadsheet's apostrophe, a sign, a currency and a percent sign around them.
_DECORATED = rf"^'?{_SIGN}(?:{_CURRENCY}{_SPACE}*{_SIGN})?{_DIGITS}{_SPACE}*\)?{_SPACE}*(?:%|{_CURRENCY})?\)?-?$"
# What stands before and after the digits, including the dots of Rs. and kr.
_DECORATION = r"^(?:[^\d.,]|[rs]\.)+|(?:[^\d.,]|r\.)+$"
_NEGATIVE = r"^[^\d]*[-−–]|\(.*\)|-$"
_ACCOUNTING_ZERO = rf"^(?:{_CURRENCY}{_SPACE}*-+|-+{_SPACE}*{_CURRENCY})$"
# Without a space, only usual units count: 12A is a seat.
_WITH_UNIT = re.compile(r"[-+]?\d[\d.,]*( (?:[^\W\d]|[°/²³]){1,8}|[kcm]?m|[km]?g|ml|ms|min|h|s|°[CF]?)")
_INFINITE = r"(?i)^[-+]?inf(inity)?$"
# The second part counts up from 0, so it is small and never padded.
_DOTTED_CODE = r"^\d+\.[1-3]?\d$"
_CODE_HUNDREDTHS = frozenset([0, *range(10, 40), *range(40, 100, 10)])
_MAX_FEW_CODES = 12
_PROBE_NUMBERS = 1000
_TOLERANCE = 1e-6


@dataclass(frozen=True, eq=False)
class ParsedNumbers:
    """Each value's number under either decimal mark, with NaN where it is not a number that way."""

    by_decimal: dict[DecimalMark, Array]

    @property
    def valid(self) -> Array:
        """A mask of the values that are a number under at least one mark."""
        return ~(np.isnan(self.by_decimal["."]) & np.isnan(self.by_decimal[","]))

    @property
    def ambiguous(self) -> Array:
        """A mask of the values, such as 1,234, that are a different number under each mark."""
        # Unlike !=, these are false for NaN.
        return (self.by_decimal["."] < self.by_decimal[","]) | (self.by_decimal["."] > self.by_decimal[","])

    @property
    def evident_decimal(self) -> DecimalMark | None:
        """The mark that more of the values need, or None if all are valid under both."""
        fails_point = np.isnan(self.by_decimal["."])
        fails_comma = np.isnan(self.by_decimal[","])
        if np.array_equal(fails_point, fails_comma):
            return None
        return "." if fails_point.sum() <= fails_comma.sum() else ","


def parse_numbers(values: pa.Array) -> ParsedNumbers:
    """Parse text under both decimal marks.

    Currency and percent signs are dropped, not converted: 12% is 12, so that predictions are on the scale written.
    """
    is_decorated = matches(values, _DECORATED)
    digits = pc.replace_substring_regex(values, _DECORATION, "")
    signs = np.where(matches(values, _NEGATIVE), -1.0, 1.0)
    infinities = np.where(matches(values, "^-"), -np.inf, np.inf)
    without_digits = np.where(matches(values, _INFINITE), infinities, np.nan)
    without_digits[matches(values, _ACCOUNTING_ZERO)] = 0.0

    by_decimal: dict[DecimalMark, Array] = {}
    for decimal in (".", ","):
        is_valid = is_decorated & matches(digits, _number_pattern(decimal))
        ungrouped = pc.replace_substring_regex(select(digits, is_valid), rf"[^\d{decimal}eE+-]", "")
        numbers = without_digits.copy()
        numbers[is_valid] = to_floats(pc.replace_substring(ungrouped, ",", ".")) * signs[is_valid]
        by_decimal[decimal] = numbers
    return ParsedNumbers(by_decimal)


def _number_pattern(decimal: DecimalMark) -> str:
    point = re.escape(decimal)
    other_mark = "," if decimal == "." else r"\."
    separator = rf"(?:{other_mark}|['’]|{_SPACE})"
    in_thousands = rf"[1-9]\d{{0,2}}(?:{separator}\d{{3}})+"
    in_lakhs = rf"[1-9]\d?(?:{separator}\d\d)+{separator}\d{{3}}"
    integer = rf"(?:\d+|{in_thousands}|{in_lakhs})"
    return rf"^(?:{integer}(?:{point}\d*)?|{point}\d+)(?:[eE][-+]?\d+)?$"


def looks_numeric(values: pa.Array) -> Array:
    """A mask of the values that have the shape of a number, which is quicker to find than to parse them."""
    return matches(values, f"{_DECORATED}|{_ACCOUNTING_ZERO}|{_INFINITE}")


def detect_scale(numbers: Array, *, has_percent_signs: bool) -> Scale | None:
    """Whether the first numbers look like 12% or like 0.12. None for a column that is neither, or could be either."""
    sizes = np.abs(numbers[:SCALE_SAMPLE])
    if (sizes > 1).any():
        return "percent" if has_percent_signs else None
    has_fractions = ((sizes > 0) & (sizes < 1)).any()
    return "fraction" if has_fractions and not has_percent_signs else None


def find_other_currencies(values: pa.Array) -> Array:
    """A mask of the values with a currency sign other than the first that occurs."""
    has_sign = matches(values, r"\p{Sc}")
    if not has_sign.any():
        return has_sign
    first_value = values[int(has_sign.argmax())]
    first_sign = pc.extract_regex(first_value, r"(?P<sign>\p{Sc})")["sign"].as_py()
    return has_sign & ~matches(values, f"[{first_sign}]")


def find_bare_fractions(values: pa.Array, numbers: Array) -> Array:
    """A mask of the values such as 0.12 in a column that also has values such as 12%."""
    has_sign = matches(values, "%")
    sizes = np.abs(numbers)
    return has_sign.any() & ~has_sign & (sizes > 0) & (sizes <= 1)


def find_commonest_unit(values: list[str]) -> tuple[str, float]:
    """The commonest unit of values such as `12 kg` and `7.5kg`, or "", and the share of the values that have it."""
    units = Counter(match[1].strip() for match in map(_WITH_UNIT.fullmatch, values) if match)
    unit, count = units.most_common(1)[0] if units else ("", 0)
    return unit, count / max(len(values), 1)


def may_be_dotted_codes(numbers: Array) -> bool:
    """Whether `are_dotted_codes` could hold for the text of these numbers. The first rule out nearly every column."""
    first = _distinct_hundredths(numbers[:_PROBE_NUMBERS])
    if not _CODE_HUNDREDTHS.issuperset(first.tolist()):
        return False
    # Looking for one fraction is quicker than finding the distinct values.
    telling = 0.1 if _count_may_end_at_ten(first) else 0.11
    with np.errstate(invalid="ignore"):
        excess = numbers - np.floor(numbers)
    if not ((excess > telling - _TOLERANCE) & (excess < telling + _TOLERANCE) & (numbers > 1)).any():
        return False
    hundredths = _distinct_hundredths(numbers)
    return _CODE_HUNDREDTHS.issuperset(hundredths.tolist()) and (11 in hundredths or _count_may_end_at_ten(hundredths))


def _distinct_hundredths(numbers: Array) -> Array:
    distinct = np.unique(numbers)
    return (distinct[np.isfinite(distinct)] % 1 * 100).round(6)


def _count_may_end_at_ten(hundredths: Array) -> bool:
    return len(hundredths) <= _MAX_FEW_CODES or 0 not in hundredths


def are_dotted_codes(values: pa.Array) -> bool:
    """Whether a column's distinct values are releases or sections, in which 3.10 comes after 3.9 and is not 3.1.

    Decimals are written either all to one length or without closing zeros, and these are neither.
    """
    if not (matches(values, _DOTTED_CODE).all() and matches(values, r"\.\d$").any()):
        return False
    codes = set(values.to_pylist())
    majors = [code.removesuffix(".10") for code in codes if code.endswith(".10") and code != "0.10"]
    # One 3.10 among many measurements is a slip of the pen, unless the count goes on, or starts at 1 as sections do.
    neighbours = [11]
    if len(codes) <= _MAX_FEW_CODES:
        neighbours += [1, 9]
    elif not matches(values, r"\.0$").any():
        neighbours += [9]
    return any(f"{major}.{minor}" in codes for major in majors for minor in neighbours)
