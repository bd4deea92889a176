"""Recognises dates that a spreadsheet saved as its day numbers, such as 44269 for 14 March 2021."""

import re

import numpy as np

from mlrun.core.rows import Array
from mlrun.data.names import name_words
from mlrun.data.types.centuries import BIRTH_NAME, latest_year, years_of

_DAY_SECONDS = 86_400
_DAY_OF_1970 = 25_569
# In 1908. Smaller numbers may be years.
_FIRST_DAY = 3000
_END_OF_2099 = 73_050
# Stata, SAS and R count from 1960 or 1970, so that their recent dates lie below this. In a spreadsheet it is 1982.
_RECENT_DAY = 30_000
_MAX_PACKED_YEARS = 10

_DATE_NAME = re.compile(r"\b(date|datetime|dob|birthday|birthdate)\b")
# These may also name a count of seconds or a price, so all their values must be recent dates.
_DOUBTFUL_NAME = re.compile(r"\btimestamp\b|ed (at|on)$|^(day|week|month)$")
# These name too many other things to be read as dates unasked.
_EVENT_NAME = re.compile(r"ed$|\b(start|end|due|deadline)$")
# These measure or count something as of a date: `sales_to_date`, `date_count`.
_QUANTITY_NAME = re.compile(r". (to|at|on|by|per|since|until|before|after) .|\b(days|count|id|key|diff|price|amount)\b")


def are_day_numbers(name: str, numbers: Array) -> bool:
    """Whether both the name and the range of a column of numbers are those of dates."""
    words = name_words(name)
    is_named = _DATE_NAME.search(words) or _DOUBTFUL_NAME.search(words)
    return bool(is_named) and may_be_day_numbers(name, numbers)


def may_be_day_numbers(name: str, numbers: Array) -> bool:
    """As `are_day_numbers`, but a name that only hints at dates will do, such as `scheduled`."""
    words = name_words(name)
    is_date_name = _DATE_NAME.search(words)
    is_hinted = is_date_name or _DOUBTFUL_NAME.search(words) or _EVENT_NAME.search(words)
    if not is_hinted or _QUANTITY_NAME.search(words) or np.isnan(numbers).all():
        return False
    first, last = np.nanmin(numbers), np.nanmax(numbers)
    if first < (_FIRST_DAY if is_date_name else _RECENT_DAY) or last > _END_OF_2099:
        return False
    if years_of(day_numbers_to_seconds(last)) > latest_year(name) or end_in_years(numbers):
        return False
    return bool(last >= _RECENT_DAY or BIRTH_NAME.search(words))


def end_in_years(numbers: Array) -> bool:
    """Whether many different numbers end in nearly the same two digits, as 31404 for 14 March 2004 and its like do."""
    days = np.floor(numbers[~np.isnan(numbers)])
    return bool(np.ptp(days % 100) < _MAX_PACKED_YEARS and len(np.unique(days)) > _MAX_PACKED_YEARS)


def day_numbers_to_seconds(days: Array) -> Array:
    """Seconds since 1970, to the millisecond as a spreadsheet has them."""
    return np.round((days - _DAY_OF_1970) * _DAY_SECONDS, 3)
