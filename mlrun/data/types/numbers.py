"""Numbers as people write them: decimal commas, thousands marks, currencies, percentages and accounting negatives."""

import re
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mlrun.core.rows import Array
from mlrun.data.arrays import matches, select, to_floats

Mark: TypeAlias = Literal[".", ","]

_CODES = "USD|EUR|GBP|CHF|JPY|INR|CAD|AUD|CNY|BRL|SEK|NOK|DKK|PLN"
_CURRENCY = rf"(?:(?:US|[RACS])?\p{{Sc}}|(?:{_CODES}|kr\.?|zł|Kč|Rs\.?))"
_SPACE = r"[ \x{a0}\x{202f}\x{2009}]"
_DIGITS = rf"[\d.,](?:[\d.,'’]|{_SPACE}\d)*(?:[eE][-+]?\d+)?"
_SIGN = rf"(?:[-+−–(]{_SPACE}*)?"
_DECORATED = rf"^'?{_SIGN}(?:{_CURRENCY}{_SPACE}*{_SIGN})?{_DIGITS}{_SPACE}*\)?{_SPACE}*(?:%|{_CURRENCY})?\)?-?$"
_NEGATIVE = r"^[^\d]*[-−–]|\(.*\)|-$"
_ACCOUNTING_ZERO = rf"^(?:{_CURRENCY}{_SPACE}*-+|-+{_SPACE}*{_CURRENCY})$"
# Without a space, only usual units count: 12A is a seat.
_WITH_UNIT = re.compile(r"[-+]?\d[\d.,]*( (?:[^\W\d]|[°/²³]){1,8}|[kcm]?m|[km]?g|ml|ms|min|h|s|°[CF]?)")
_INFINITE = r"(?i)^[-+]?inf(inity)?$"


def _valid_under(mark: Mark) -> str:
    point, group = (r"\.", ",") if mark == "." else (",", r"\.")
    between = rf"(?:{group}|['’]|{_SPACE})"
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:{between}\d{{3}})+|[1-9]\d?(?:{between}\d\d)+{between}\d{{3}})"
    return rf"^(?:{whole}(?:{point}\d*)?|{point}\d+)(?:[eE][-+]?\d+)?$"


@dataclass(frozen=True, eq=False)
class NumberReadings:
    """Each value's number under either decimal mark, with NaN where it is not a number that way."""

    by_mark: dict[Mark, Array]

    @property
    def readable(self) -> Array:
        return ~(np.isnan(self.by_mark["."]) & np.isnan(self.by_mark[","]))

    def proof(self, mark: Mark) -> Array:
        """The values that are numbers under this mark alone."""
        return ~np.isnan(self.by_mark[mark]) & np.isnan(self.by_mark["," if mark == "." else "."])

    @property
    def proven(self) -> Mark | None:
        point, comma = self.proof(".").sum(), self.proof(",").sum()
        return None if not point + comma else "." if point >= comma else ","

    @property
    def ambiguous(self) -> Array:
        """The values, such as 1,234, that are a different number under each mark."""
        return (self.by_mark["."] < self.by_mark[","]) | (self.by_mark["."] > self.by_mark[","])


def looks_numeric(values: pa.Array) -> Array:
    return matches(values, f"{_DECORATED}|{_ACCOUNTING_ZERO}|{_INFINITE}")


def scale_of(numbers: Array, has_percent_signs: bool) -> Literal["percent", "fraction"] | None:
    """Judged on the first numbers. None for a column that is neither, or could be either."""
    sizes = np.abs(numbers[:1000])
    if (sizes > 1).any():
        return "percent" if has_percent_signs else None
    return "fraction" if not has_percent_signs and ((sizes > 0) & (sizes < 1)).any() else None


def other_currencies(values: pa.Array) -> Array:
    """The values with a currency sign other than the first that occurs."""
    has_sign = matches(values, r"\p{Sc}")
    if not has_sign.any():
        return has_sign
    first = pc.extract_regex(values.slice(int(has_sign.argmax()), 1), r"(?P<sign>\p{Sc})").field("sign")[0].as_py()
    return has_sign & ~matches(values, f"[{first}]")


def shared_unit(values: list[str]) -> str:
    """The unit of values such as `12 kg` and `7.5kg`, if all have the same one."""
    units = {found[1].strip() if (found := _WITH_UNIT.fullmatch(value)) else "" for value in values}
    return units.pop() if len(units) == 1 else ""


def read_numbers(values: pa.Array) -> NumberReadings:
    """Signs and units are dropped, not converted: 12% is 12, so that predictions come back on the scale written."""
    shaped = matches(values, _DECORATED)
    digits = pc.replace_substring_regex(values, r"^(?:[^\d.,]|[rs]\.)+|(?:[^\d.,]|r\.)+$", "")
    sign = np.where(matches(values, _NEGATIVE), -1.0, 1.0)
    special = np.where(matches(values, _INFINITE), np.where(matches(values, "^-"), -np.inf, np.inf), np.nan)
    special[matches(values, _ACCOUNTING_ZERO)] = 0.0

    by_mark: dict[Mark, Array] = {}
    for mark in (".", ","):
        valid = shaped & matches(digits, _valid_under(mark))
        bare = pc.replace_substring_regex(select(digits, valid), rf"[^\d{mark}eE+-]", "")
        numbers = special.copy()
        numbers[valid] = to_floats(pc.replace_substring(bare, ",", ".")) * sign[valid]
        by_mark[mark] = numbers
    return NumberReadings(by_mark)
