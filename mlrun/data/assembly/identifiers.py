"""Tells columns that name or number the rows from those that describe them."""

import re

import numpy as np

from mlrun.data.cells.distinct import NearlyUnique
from mlrun.data.column import Column

_ENTITIES = "customer|client|user|patient|subject|participant|person|student|employee|passenger|household|account|order"
_ID_NAME = re.compile(
    rf"(.* )?(id|pid|uid|uuid|guid)|id .*|({_ENTITIES}|sample|row|record|case)id|unnamed|index|idx|key|row|#"
    rf"|(({_ENTITIES}|sample|row|record|case|serial|invoice|ticket|sr|sl|s) )?(no|nr|num|number|code|key|#)"
)
_ENTITY_NAME = re.compile(rf"({_ENTITIES}|group|session|speaker|device)( name)?")
_TIME_NAME = re.compile(r"\b(years?|yr|months?|weeks?|days?|hours?|minutes?|time|t|period|date|timestamp)\b")
_NEARLY_ALL = 0.9


def _words(name: str) -> str:
    """`CustomerID` and `customer_id` as `customer id`."""
    return " ".join(re.findall(r"[^\W\d_]+|#", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))


def has_id_name(name: str) -> bool:
    return _ID_NAME.fullmatch(_words(name)) is not None


def names_an_entity(name: str) -> bool:
    """Whether the name is that of someone or something that may have several rows."""
    return has_id_name(name) or _ENTITY_NAME.fullmatch(_words(name)) is not None


def names_a_time(name: str) -> bool:
    return _TIME_NAME.search(_words(name)) is not None


def is_identifier(column: Column) -> bool:
    """Nearly unique words, or whole numbers that count the rows or are named as an id. Never a measurement."""
    if isinstance(column.contents, NearlyUnique):
        return True
    if column.type == "categorical" and not column.form.ordered_levels:
        known = len(column) - column.missing
        return (known >= 20 and column.distinct >= _NEARLY_ALL * known) or column.distinct == len(column) >= 5
    if column.type != "numeric" or len(column) < 5:
        return False
    numbers = column.values
    first = numbers[:1000]
    # The first rows rule out nearly every column, without sorting it.
    if not (first == np.round(first)).all():
        return False
    is_named = has_id_name(column.name)
    if not (is_named or len(np.unique(first)) == len(first)) or not (numbers == np.round(numbers)).all():
        return False
    if is_named:
        return column.distinct >= _NEARLY_ALL * len(column)
    return _counts_rows(column) and column.distinct == len(column)


def _counts_rows(column: Column) -> bool:
    numbers = column.values
    if names_a_time(column.name) or _words(column.name) == "age":
        return False
    span = numbers.max() - numbers.min() + 1
    if numbers.min() in (0, 1) and span == len(numbers):
        return len(numbers) >= 20 or column.name == "column_1"
    # A short run that starts elsewhere may be years; a long one, even with rows taken out, is not.
    is_counting = span <= 2 * len(numbers) and bool((np.diff(numbers) > 0).all())
    return len(numbers) >= 200 and (is_counting or span == len(numbers))
