"""Turns gathered cells into typed columns. What one column shows about a file's conventions settles the others."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import TypeVar

import numpy as np
import pyarrow as pa

from mlrun.core.errors import DataError
from mlrun.core.findings import Finding, FindingKind
from mlrun.core.rows import Array
from mlrun.data.arrays import is_among, matches
from mlrun.data.cells.dates import DateReadings, Order, order_of, timestamp_seconds
from mlrun.data.cells.distinct import Distinct
from mlrun.data.cells.doubts import likely_decimal, likely_order
from mlrun.data.cells.levels import is_free_text, is_one_level, level_positions, merged, variant_spellings
from mlrun.data.cells.missing import without_sentinels
from mlrun.data.cells.numbers import Mark, NumberReadings
from mlrun.data.column import Column, Form
from mlrun.data.gathering import Gathered
from mlrun.data.guessing import Guess, guess_column
from mlrun.data.names import listed

T = TypeVar("T")

VALUE_FORMAT = FindingKind(
    "value-format",
    "info",
    "Numbers, dates or missing values were not written plainly. The message says how they were read.",
    "If that is wrong, set data.decimal, data.date_format or data.types.",
)
DIGITS_AS_CATEGORY = FindingKind(
    "digits-as-category",
    "info",
    "A column that is largely numbers or dates was read as a category, because some values are neither.",
    "To read it otherwise, set its type under data.types, and list any words for 'missing' in data.missing.",
)
MERGED_SPELLINGS = FindingKind(
    "merged-spellings",
    "info",
    "Values that differ only in case or spacing, or as 2 and 2.0 do, were read as one level.",
    "To keep them apart, list the column's levels under data.types.",
)


def _agreed(proofs: Iterable[T | None]) -> T | None:
    found = {proof for proof in proofs if proof is not None}
    return found.pop() if len(found) == 1 else None


@dataclass
class Typist:
    """Types one file, whole or batch by batch. A convention that it has relied on holds for the rest of the file."""

    forms: Mapping[str, Form]
    missing: list[str]
    delimiter: str
    # True for a file read after training: `forms` then tell how the training file was written, which may differ.
    is_later: bool = False
    _decimals: dict[str, Mark] = field(default_factory=dict)
    _orders: dict[str, Order] = field(default_factory=dict)
    _said: dict[tuple[FindingKind, str], dict[str, None]] = field(default_factory=dict)

    @property
    def findings(self) -> list[Finding]:
        return [kind(f"{listed(names)}: {how}.") for (kind, how), names in self._said.items()]

    def columns(self, gathered: Mapping[str, Gathered], locate: Callable[[int], str]) -> dict[str, Column]:
        guesses = {
            name: guess_column(Distinct.of(column.chunks), self.forms[name], self.missing)
            for name, column in gathered.items()
            if column.plain is None and not self._holds_timestamps(name, column)
        }
        plain = [column.plain for column in gathered.values() if column.plain]
        readings = [guess.readings for guess in guesses.values()]
        marks = [reading.proven for reading in readings if isinstance(reading, NumberReadings)]
        self._locate = locate
        self._file_decimal = _agreed([*marks, "." if any(column.has_decimal_point for column in plain) else None])
        self._file_order = _agreed(reading.proven for reading in readings if isinstance(reading, DateReadings))
        self._file_gaps = set().union(*(column.gaps for column in plain), *(guess.gaps for guess in guesses.values()))

        return {name: self._column(name, column, guesses.get(name)) for name, column in gathered.items()}

    def _holds_timestamps(self, name: str, column: Gathered) -> bool:
        is_temporal = bool(column.chunks) and pa.types.is_temporal(column.chunks[0].type)
        return is_temporal and self.forms[name].type in (None, "date")

    def _column(self, name: str, column: Gathered, guess: Guess | None) -> Column:
        form = self.forms[name]
        contents: Array | Distinct
        if column.plain:
            contents = without_sentinels(column.plain.numbers, self.missing)
            form = Form("numeric", decimal="." if column.plain.has_decimal_point else self._file_decimal)
        elif guess is None:
            contents, form = np.concatenate([timestamp_seconds(chunk) for chunk in column.chunks]), Form("date")
        elif isinstance(guess.readings, NumberReadings):
            contents, form = self._numbers(name, guess.cells, guess.readings)
        elif isinstance(guess.readings, DateReadings):
            contents, form = self._dates(name, guess.cells, guess.readings)
        else:
            contents, form = self._words(name, guess)
        return Column(name, form.type or "numeric", contents, form)

    def _numbers(self, name: str, cells: Distinct, readings: NumberReadings) -> tuple[Array, Form]:
        given = self.forms[name].decimal
        shown = self._decimals.get(name) or readings.proven
        mark = (shown or self._file_decimal or given) if self.is_later else (given or shown or self._file_decimal)
        is_ambiguous = readings.ambiguous.any()
        if is_ambiguous:
            mark = mark or likely_decimal(cells, readings, self.delimiter)
            if mark is None:
                problem = "could have a decimal mark or a thousands mark, and nothing in the file shows which"
                raise self._fault(name, cells, readings.ambiguous, problem, "Set data.decimal to '.' or ','.")
            self._decimals[name] = mark
        numbers = readings.by_mark[mark or "."]
        if not is_ambiguous:
            numbers = np.fmax(*readings.by_mark.values())
        if np.isnan(numbers).any():
            hint = self._stray_hint(name, " If the decimal mark is at fault, set data.decimal." if is_ambiguous else "")
            raise self._fault(name, cells, np.isnan(numbers), "is not a number like the others", hint)
        for pattern, how in (
            ("," if mark == "," else r"^$", "read with a decimal comma"),
            (r"\." if mark == "," else ",", "read with thousands marks"),
            (r"[%\p{Sc}]", "read without their currency or percent signs"),
        ):
            if matches(cells.values, pattern).any():
                self._say(VALUE_FORMAT, how, name)
        return cells.per_row(without_sentinels(numbers, self.missing)), Form("numeric", decimal=mark)

    def _dates(self, name: str, cells: Distinct, readings: DateReadings) -> tuple[Array, Form]:
        form = self.forms[name]
        given = form.date_order or (order_of(form.date_format) if form.date_format else None)
        order = self._orders.get(name) or readings.proven or given or self._file_order
        if given and not self.is_later:
            order = given
        if readings.ambiguous.any():
            reason = "the file's other dates are written so"
            if order is None:
                order, reason = likely_order(cells, readings) or (None, "")
            if order is None:
                problem = "could have the day or the month first, and nothing in the file shows which"
                hint = "Set data.date_format to '%d/%m/%Y' or '%m/%d/%Y'."
                raise self._fault(name, cells, readings.ambiguous, problem, hint)
            if order != given and name not in self._orders:
                self._say(VALUE_FORMAT, f"dates read {order}" + ("" if readings.proven else f", as {reason}"), name)
            self._orders[name] = order
        seconds = readings.by_order[order or "day first"]
        if np.isnan(seconds).any():
            hint = self._stray_hint(name, " If the dates have an unusual form, set data.date_format.")
            problem = "is not a date like the others" + (f", which have the {order}" if order else "")
            raise self._fault(name, cells, np.isnan(seconds), problem, hint)
        return cells.per_row(seconds), replace(form, type="date", decimal=None, date_order=order)

    def _words(self, name: str, guess: Guess) -> tuple[Distinct, Form]:
        cells, form = guess.cells, self.forms[name]
        if self.is_later or form.type == "text":
            return cells, form
        if form.ordered_levels:
            is_unlisted = level_positions(cells.values, form.ordered_levels) == len(form.ordered_levels)
            if is_unlisted.any():
                hint = f"Add it to data.types.{name}, or to data.missing."
                raise self._fault(name, cells, is_unlisted, "is not among the levels listed for it", hint)
            return cells, Form("categorical", form.ordered_levels)
        if form.type is None and is_free_text(cells):
            return cells, Form("text")
        if guess.despite:
            self._say(DIGITS_AS_CATEGORY, f"read as a category, because {guess.despite}", name)
        if form.type is None:
            cells = self._without_file_gaps(name, cells)
        variants = [spellings for spellings in variant_spellings(cells) if is_one_level(spellings)]
        if variants:
            self._say(
                MERGED_SPELLINGS, f"read {listed(variants[0])} as one level" + " (and more)" * (len(variants) > 1), name
            )
        return merged(cells, variants), Form("categorical")

    def _without_file_gaps(self, name: str, cells: Distinct) -> Distinct:
        """A file that writes NA for a missing number writes it for a missing word too, unless the words are codes."""
        is_gap = is_among(cells.values, self._file_gaps & {"NA", "-", "--", "."})
        if (
            not is_gap.any()
            or (cells.codes < 0).any()
            or (matches(cells.values, r"^[A-Z\d]+$") & ~is_gap).sum() > len(cells) / 2 - 1 > 0.5
        ):
            return cells
        self._say(VALUE_FORMAT, f"'{cells.first(is_gap)[1]}' read as missing, as it is among the file's numbers", name)
        return cells.without(is_gap)

    def _say(self, kind: FindingKind, how: str, name: str) -> None:
        self._said.setdefault((kind, how), {})[name] = None

    def _stray_hint(self, name: str, more: str) -> str:
        return (
            f"If it means missing, add it to data.missing. If the column is a category, set data.types: "
            f"{{{name}: categorical}}. If the line is not data, add it to data.skip_lines.{more}"
        )

    def _fault(self, name: str, cells: Distinct, flagged: Array, problem: str, hint: str) -> DataError:
        row, value = cells.first(flagged)
        return DataError(f"{listed([value])} in column '{name}' {problem}.", hint=hint, where=self._locate(row))
