"""Chooses each column's decimal mark and order of day and month. What one column proves settles the others."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np

from mlrun.core.rows import Array
from mlrun.data.arrays import matches
from mlrun.data.types.column import Form
from mlrun.data.types.dates import DateReadings, Order, order_of
from mlrun.data.types.distinct import Distinct
from mlrun.data.types.doubts import likely_decimal, likely_order
from mlrun.data.types.numbers import Mark, NumberReadings, other_currencies
from mlrun.data.types.remarks import Remarks

T = TypeVar("T")

DECIMAL_COMMA = "read with a decimal comma"


def _agreed(proofs: Iterable[T | None]) -> T | None:
    found = {proof for proof in proofs if proof is not None}
    return found.pop() if len(found) == 1 else None


@dataclass
class Conventions:
    """Of one file. Once a column has relied on a convention, its later batches are held to it."""

    remarks: Remarks
    delimiter: str
    # In a file read after training, a `Form` tells how the training file was written, and this file may show
    # otherwise. In the training file it holds what the user set, which is final.
    is_later: bool
    decimal: Mark | None = None
    order: Order | None = None
    _decimals: dict[str, Mark] = field(default_factory=dict)
    _orders: dict[str, Order] = field(default_factory=dict)

    def learn(self, readings: list[NumberReadings | DateReadings | None], plain_marks: set[Mark | None]) -> None:
        marks = plain_marks.union(reading.proven for reading in readings if isinstance(reading, NumberReadings))
        self.decimal = self.decimal or _agreed(marks)
        self.order = self.order or _agreed(reading.proven for reading in readings if isinstance(reading, DateReadings))

    def numbers(self, name: str, form: Form, cells: Distinct, readings: NumberReadings) -> tuple[Array, Mark | None]:
        """One number for each distinct value, and the decimal mark if anything showed it."""
        shown = self._decimals.get(name) or readings.proven or self.decimal
        mark = (shown or form.decimal) if self.is_later else (form.decimal or shown)
        numbers, more = np.fmax(*readings.by_mark.values()), ""
        if readings.ambiguous.any():
            mark = mark or likely_decimal(cells, readings, self.delimiter)
            if mark is None:
                problem = "could have a decimal mark or a thousands mark, and nothing in the file shows which"
                raise self.remarks.fault(name, cells, readings.ambiguous, problem, "Set data.decimal to '.' or ','.")
            self._decimals[name] = mark
            numbers, more = readings.by_mark[mark], f"If the decimal mark is not '{mark}', set data.decimal."
        if np.isnan(numbers).any():
            raise self.remarks.stray(name, cells, np.isnan(numbers), "is not a number", more)
        if (is_foreign := other_currencies(cells.values)).any():
            hint = f"Convert the amounts to one currency, or add '{name}' to data.drop."
            raise self.remarks.fault(name, cells, is_foreign, "is in another currency than those before it", hint)
        self._describe_numbers(name, cells, mark)
        return numbers, mark

    def _describe_numbers(self, name: str, cells: Distinct, mark: Mark | None) -> None:
        has_comma = matches(cells.values, ",").any()
        if has_comma and mark == ",":
            self.remarks.say(name, DECIMAL_COMMA)
        if matches(cells.values, r"\.\d{3}").any() if mark == "," else has_comma:
            self.remarks.say(name, "read with thousands marks")
        if matches(cells.values, r"[%\p{Sc}]").any():
            self.remarks.say(name, "read without currency or percent signs")

    def dates(self, name: str, form: Form, cells: Distinct, readings: DateReadings) -> tuple[Array, Order | None]:
        """Seconds for each distinct value, and the order of day and month if anything showed it."""
        given = form.date_order or (order_of(form.date_format) if form.date_format else None)
        shown = self._orders.get(name) or readings.proven
        order = ((shown or given) if self.is_later else (given or shown)) or self.order
        if readings.ambiguous.any():
            reason = "" if shown else ", as the file's other dates are"
            if order is None:
                order, reason = self._likely_order(name, cells, readings)
            if order != given and name not in self._orders:
                self.remarks.say(name, f"dates read {order}{reason}")
            self._orders[name] = order
        seconds = readings.by_order[order or "day first"]
        if np.isnan(seconds).any():
            problem = f"is not a date with the {order}, as the others are" if order else "is not a date"
            more = "If the dates have an unusual form, set data.date_format."
            raise self.remarks.stray(name, cells, np.isnan(seconds), problem, more)
        return seconds, order

    def _likely_order(self, name: str, cells: Distinct, readings: DateReadings) -> tuple[Order, str]:
        # A guess from the pattern of a few new rows would make one row's prediction depend on the others.
        likely = likely_order(cells, readings, by_pattern=not self.is_later)
        if likely is None:
            problem = "could have the day or the month first, and nothing in the file shows which"
            hint = "Set data.date_format to '%d/%m/%Y' or '%m/%d/%Y'."
            raise self.remarks.fault(name, cells, readings.ambiguous, problem, hint)
        return likely[0], f", because {likely[1]}"
