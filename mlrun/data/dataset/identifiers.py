"""Tells columns that name or number the rows from those that describe them."""

import re

import numpy as np

from mlrun.data.types.cells import NearlyUnique
from mlrun.data.types.column import Column

_ENTITIES = "customer|client|user|patient|subject|participant|person|student|employee|passenger|household|account|order"
_ID_NAME = re.compile(
    rf"(.* )?(id|pid|uid|uuid|guid)|id .*|({_ENTITIES}|sample|row|record|case)id|unnamed|index|idx|key|row|#"
    rf"|(({_ENTITIES}|sample|row|record|case|serial|invoice|ticket|sr|sl|s) )?(no|nr|num|number|code|key|#)"
)
_ENTITY_NAME = re.compile(rf"({_ENTITIES}|group|session|speaker|device)( name)?")
_TIME_NAME = re.compile(r"\b(years?|yr|months?|weeks?|days?|hours?|minutes?|time|t|period|date|timestamp)\b")
# The empty alternative is for names without letters, as in a file without a header.
_ROW_NUMBER_NAME = re.compile(
    r"(.* )?(row|rows|rownames?|rownum|index|idx|serial|line|entry|obs)( (names?|no|number))?"
    r"||n|i|column|unnamed.*|order|seq|sequence|observation|record|case|sample|item"
)
_MEASUREMENT_NAME = re.compile(
    r"\b(age|cycle|epoch|iteration|step|generation|lap|second|depth|height|altitude|elevation|distance|length|width"
    r"|radius|diameter|angle|dose|temperature|pressure|speed|voltage|wavelength|frequency|mileage|size|weight)s?\b"
    r"|.\b(nm|mm|cm|m|km|ft|mg|g|kg|ml|ms|sec|hz|deg)$"
)
_NEARLY_ALL = 0.9
_FIRST_ROWS = 1000


def name_words(name: str) -> str:
    """`CustomerID` and `customer_id` as `customer id`."""
    return " ".join(re.findall(r"[^\W\d_]+|#", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))


def has_id_name(name: str) -> bool:
    return _ID_NAME.fullmatch(name_words(name)) is not None


def names_an_entity(name: str) -> bool:
    """Whether the name is that of someone or something that may have several rows."""
    return has_id_name(name) or _ENTITY_NAME.fullmatch(name_words(name)) is not None


def names_a_time(name: str) -> bool:
    return _TIME_NAME.search(name_words(name)) is not None


def names_a_row_number(name: str) -> bool:
    """R calls its row names X when it reads them back."""
    return has_id_name(name) or name == "X" or _ROW_NUMBER_NAME.fullmatch(name_words(name)) is not None


def names_a_measurement(name: str) -> bool:
    """Whether the name is that of a quantity, or ends in a unit: `cycle`, `depth_cm`."""
    return _MEASUREMENT_NAME.search(name_words(name)) is not None


def is_identifier(column: Column) -> bool:
    """Nearly unique words, or whole numbers that count the rows or are named as an id. Never a measurement."""
    if isinstance(column.contents, NearlyUnique):
        return True
    if column.type == "categorical" and not column.form.ordered_levels:
        known = len(column) - column.missing
        return (known >= 20 and column.distinct >= _NEARLY_ALL * known) or column.distinct == len(column) >= 5
    if has_id_name(column.name):
        return _has_whole_numbers(column) and column.distinct >= _NEARLY_ALL * len(column)
    return counts_rows(column) and not (names_a_time(column.name) or names_a_measurement(column.name))


def _has_whole_numbers(column: Column) -> bool:
    if column.type != "numeric" or len(column) < 5:
        return False
    # The first rows rule out nearly every column.
    return all((numbers == np.round(numbers)).all() for numbers in (column.values[:_FIRST_ROWS], column.values))


def counts_rows(column: Column) -> bool:
    """Whether the values are those of a row number, in any order and whatever the column's name."""
    if column.type != "numeric":
        return False
    numbers = column.values
    first = numbers[:_FIRST_ROWS]
    if (first != np.round(first)).any() or len(np.unique(first)) < len(first) or not _has_whole_numbers(column):
        return False
    span = numbers.max() - numbers.min() + 1
    if numbers.min() in (0, 1) and span == len(numbers):
        is_long_enough = len(numbers) >= 20 or column.name == "column_1"
    else:
        # A short run that starts elsewhere may be years; a long one, even with rows taken out, is not.
        is_counting = span <= 2 * len(numbers) and bool((np.diff(numbers) > 0).all())
        is_long_enough = len(numbers) >= 200 and (is_counting or span == len(numbers))
    return is_long_enough and column.distinct == len(column)
