"""Decides what 1,234 and 01/02/2020 mean: each column's decimal mark, and its order of day and month."""

from collections.abc import Iterable
from typing import TypeVar

import numpy as np

from mlrun.core.rows import Array
from mlrun.data.types.cells import Distinct, matches, select
from mlrun.data.types.column import ColumnFormat
from mlrun.data.types.dates import DATE_ORDERS, DateOrder, ParsedDates, order_in_format
from mlrun.data.types.numbers import DecimalMark, ParsedNumbers, find_other_currencies
from mlrun.data.types.reporting import DECIMAL_COMMA, Reporter

T = TypeVar("T")

# Fewer values than these can fall into a pattern, or into order, by chance.
_MIN_PATTERN_VALUES = 5
_MIN_SORTED_VALUES = 12


class AmbiguityResolver:
    """Chooses among the ways to parse one file's columns. Evidence in one column settles the others.

    Once a column has relied on a choice, its later batches are held to it.
    """

    def __init__(self, reporter: Reporter, delimiter: str, *, is_later: bool) -> None:
        self._reporter = reporter
        self._delimiter = delimiter
        # For the training file, a `ColumnFormat` holds what the user set, which is final. For a later file it
        # tells how the training file was written, and this file may show otherwise.
        self._is_later = is_later
        self.file_decimal: DecimalMark | None = None
        self._file_order: DateOrder | None = None
        self._decimals: dict[str, DecimalMark] = {}
        self._orders: dict[str, DateOrder] = {}

    def learn(self, columns: list[ParsedNumbers | ParsedDates | None], plain_decimals: set[DecimalMark | None]) -> None:
        """Take a decimal mark or date order as the file's, if all the columns that show one agree."""
        if self.file_decimal is None:
            decimals = [column.evident_decimal for column in columns if isinstance(column, ParsedNumbers)]
            self.file_decimal = _consensus([*plain_decimals, *decimals])
        if self._file_order is None:
            self._file_order = _consensus(column.evident_order for column in columns if isinstance(column, ParsedDates))

    def resolve_numbers(
        self, name: str, given: ColumnFormat, cells: Distinct, parsed: ParsedNumbers
    ) -> tuple[Array, DecimalMark | None]:
        """One number for each distinct value, and the decimal mark if anything showed it."""
        evident = self._decimals.get(name) or parsed.evident_decimal or self.file_decimal
        decimal = self._choose(given.decimal, evident)
        if parsed.ambiguous.any():
            decimal = decimal or self._infer_decimal(name, cells, parsed)
            self._decimals[name] = decimal
            numbers = parsed.by_decimal[decimal]
            hint = f"If the decimal mark is not '{decimal}', set data.decimal."
        else:
            # Each value is a number under one mark only, or the same number under both.
            numbers = np.fmax(*parsed.by_decimal.values())
            hint = ""
        if np.isnan(numbers).any():
            raise self._reporter.wrong_type_error(name, cells, np.isnan(numbers), "is not a number", hint)
        is_foreign = find_other_currencies(cells.values)
        if is_foreign.any():
            problem = "is in another currency than those before it"
            hint = f"Convert the amounts to one currency, or add '{name}' to data.drop."
            raise self._reporter.value_error(name, cells, is_foreign, problem, hint)
        self._report_number_format(name, cells, decimal)
        return numbers, decimal

    def resolve_dates(
        self, name: str, given: ColumnFormat, cells: Distinct, parsed: ParsedDates
    ) -> tuple[Array, DateOrder | None]:
        """Seconds for each distinct value, and the order of day and month if anything showed it."""
        given_order = given.date_order or order_in_format(given.date_format)
        evident = self._orders.get(name) or parsed.evident_order
        order = self._choose(given_order, evident) or self._file_order
        if parsed.ambiguous.any():
            reason = "" if evident else ", as the file's other dates are"
            if order is None:
                order, reason = self._infer_order(name, cells, parsed)
            if order != given_order and name not in self._orders:
                self._reporter.report(name, f"dates read {order}{reason}")
            self._orders[name] = order
        seconds = parsed.by_order[order or "day first"]
        if np.isnan(seconds).any():
            problem = f"is not a date with the {order}, as the others are" if order else "is not a date"
            hint = "If the dates have an unusual form, set data.date_format."
            raise self._reporter.wrong_type_error(name, cells, np.isnan(seconds), problem, hint)
        return seconds, order

    def _choose(self, given: T | None, evident: T | None) -> T | None:
        """What was given wins in the training file, and what is evident wins in a later one."""
        if self._is_later:
            return evident or given
        return given or evident

    def _infer_decimal(self, name: str, cells: Distinct, parsed: ParsedNumbers) -> DecimalMark:
        """Decide for a column whose marks all have three digits after them, in a file that shows nothing else."""
        ambiguous = select(cells.values, parsed.ambiguous)
        has_commas = matches(ambiguous, ",").any()
        if self._delimiter == "," or (not has_commas and self._delimiter != ";"):
            return "."
        if matches(cells.values, r"[$£]").any():
            return "."
        # Decimals are written either all to one length or without closing zeros. Thousands look like neither.
        has_unmarked = (parsed.valid & ~parsed.ambiguous).any()
        has_closing_zeros = matches(ambiguous, r"0\D*$").any()
        if has_unmarked and has_closing_zeros and len(ambiguous) >= _MIN_PATTERN_VALUES:
            return "." if has_commas else ","
        problem = "could have a decimal mark or a thousands mark, and nothing in the file shows which"
        raise self._reporter.value_error(name, cells, parsed.ambiguous, problem, "Set data.decimal to '.' or ','.")

    def _infer_order(self, name: str, cells: Distinct, parsed: ParsedDates) -> tuple[DateOrder, str]:
        """Decide for a column in which no day is above 12. Returns the order, and the reason to tell the user."""
        if matches(select(cells.values, parsed.ambiguous), r"^\d+\. ?\d+\.").all():
            return "day first", ", because dates with dots are written that way"
        # In a later file, a pattern among the rows would make one row's prediction depend on the others.
        if not self._is_later:
            for order in DATE_ORDERS:
                if _is_monthly(parsed.by_order[order][parsed.valid]):
                    return order, ", because that makes every date the 1st of a month"
            sorting = [order for order in DATE_ORDERS if _is_sorted(cells.per_row(parsed.by_order[order]))]
            if len(sorting) == 1 and len(cells) >= _MIN_SORTED_VALUES:
                return sorting[0], ", because only that puts the rows in order of time"
        problem = "could have the day or the month first, and nothing in the file shows which"
        hint = "Set data.date_format to '%d/%m/%Y' or '%m/%d/%Y'."
        raise self._reporter.value_error(name, cells, parsed.ambiguous, problem, hint)

    def _report_number_format(self, name: str, cells: Distinct, decimal: DecimalMark | None) -> None:
        if decimal == "," and matches(cells.values, ",").any():
            self._reporter.report(name, DECIMAL_COMMA)
        thousands_mark = r"\.\d{3}" if decimal == "," else ","
        if matches(cells.values, thousands_mark).any():
            self._reporter.report(name, "read with thousands marks")
        if matches(cells.values, r"[%\p{Sc}]").any():
            self._reporter.report(name, "read without currency or percent signs")


def _consensus(evidence: Iterable[T | None]) -> T | None:
    found = {item for item in evidence if item is not None}
    return found.pop() if len(found) == 1 else None


def _is_monthly(seconds: Array) -> bool:
    """Whether all are firsts of months, in several years. Within one year they could as well be days of January."""
    days = np.unique(seconds.astype("datetime64[s]").astype("datetime64[D]"))
    years = np.unique(days.astype("datetime64[Y]"))
    are_firsts = bool((days == days.astype("datetime64[M]")).all())
    return are_firsts and len(days) >= _MIN_PATTERN_VALUES and len(years) > 1


def _is_sorted(seconds: Array) -> bool:
    steps = np.diff(seconds[~np.isnan(seconds)])
    return bool((steps >= 0).all() or (steps <= 0).all())
