"""Recognises dates that a spreadsheet saved as its day numbers, such as 44269 for 14 March 2021."""

import re

import numpy as np

from mlrun.core.rows import Array
from mlrun.data.names import name_words

_DAY_SECONDS = 86_400
_DAY_OF_1970 = 25_569
# From 1908 to 2099. Smaller numbers may be years.
_FIRST_DAY = 3000
_LAST_DAY = 73_050
# Stata, SAS and R count from 1960 or 1970, so that their recent dates lie below this. In a spreadsheet it is 1982.
_RECENT_DAY = 30_000

_DATE_NAME = re.compile(r"\b(date|datetime|timestamp|dob|birthday|birthdate)\b|ed (at|on)$|^(day|week|month)$")
_BIRTH_NAME = re.compile(r"birth|\bdob\b")
# These measure or count something as of a date: `sales_to_date`, `date_count`.
_QUANTITY_NAME = re.compile(r". (to|at|on|by|per|since|until|before|after) .|\b(days|count|id|key|diff|price|amount)\b")


def are_day_numbers(name: str, numbers: Array) -> bool:
    """Whether both the name and the range of a column of numbers are those of dates."""
    words = name_words(name)
    if not _DATE_NAME.search(words) or _QUANTITY_NAME.search(words) or np.isnan(numbers).all():
        return False
    first, last = np.nanmin(numbers), np.nanmax(numbers)
    is_recent = last >= _RECENT_DAY or _BIRTH_NAME.search(words) is not None
    return bool(first >= _FIRST_DAY and last <= _LAST_DAY and is_recent)


def day_numbers_to_seconds(days: Array) -> Array:
    """Seconds since 1970, to the millisecond as a spreadsheet has them."""
    return np.round((days - _DAY_OF_1970) * _DAY_SECONDS, 3)
