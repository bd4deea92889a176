"""Turns batches of cells into typed columns."""

from collections.abc import Callable, Collection, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pyarrow as pa

from mlrun.core.findings import Finding
from mlrun.core.rows import Array
from mlrun.data.arrays import matches
from mlrun.data.io.source import Batch, Source, reading_threads
from mlrun.data.types.column import Column, Form
from mlrun.data.types.conventions import DECIMAL_COMMA, Conventions
from mlrun.data.types.dates import DateReadings, exact_seconds
from mlrun.data.types.distinct import Distinct
from mlrun.data.types.gathering import Gathered, Gatherer
from mlrun.data.types.guessing import LONG_COLUMN, Guess, guess_column, unique_codes
from mlrun.data.types.missing import without_sentinels
from mlrun.data.types.numbers import NumberReadings, scale_of
from mlrun.data.types.remarks import Remarks
from mlrun.data.types.words import type_words


class TypeInferrer:
    """Types the columns at `positions` of one source, whole or batch by batch.

    `as_written` are columns whose cells are needed as text even if they are numbers.
    """

    def __init__(
        self,
        source: Source,
        positions: Mapping[str, int],
        forms: Mapping[str, Form],
        missing: Collection[str],
        *,
        as_written: Collection[str] = (),
        is_later: bool = False,
    ) -> None:
        self._source = source
        self._positions = positions
        self._forms = forms
        self._missing = missing
        self._as_written = as_written
        self._is_later = is_later
        self._remarks = Remarks()
        self._conventions = Conventions(self._remarks, source.delimiter, is_later)

    @property
    def findings(self) -> list[Finding]:
        return self._source.findings + self._remarks.findings

    def read(self, batch: Batch | None = None, start: int = 0) -> tuple[dict[str, Column], int]:
        """The columns and number of rows of the whole source, or of one batch that begins at row `start`."""
        self._remarks.locate = lambda row: self._source.locate(start + row)
        batches: Callable[[], Iterable[Batch]] = self._source.batches if batch is None else lambda: [batch]
        as_text = {name for name in self._positions if not self._forms[name].may_be_plain}
        marks = {self._conventions.decimal, *(form.decimal for form in self._forms.values())}
        gatherer = Gatherer(self._source, batches, self._missing, "," in marks or self._source.delimiter == ";")
        # Once a batch is handed over, its text cannot be asked for again.
        as_times = {name for name in self._positions if batch is None and self._may_be_iso_dates(self._forms[name])}
        gathered, rows = gatherer.gather(self._positions, as_text, self._as_written, as_times)

        ready = {
            name: typed for name in gathered if (typed := self._without_guessing(name, gathered[name])) is not None
        }
        guesses = self._guesses({name: column for name, column in gathered.items() if name not in ready}, rows)
        plain = [column.plain for column in gathered.values() if column.plain]
        self._conventions.learn([guess.readings for guess in guesses.values()], {numbers.mark for numbers in plain})
        gaps = set().union(*(numbers.gaps for numbers in plain), *(guess.gaps for guess in guesses.values()))

        columns = {}
        for name, cells in gathered.items():
            contents, form = ready.get(name) or self._from_guess(name, guesses[name], gaps)
            if form.type == "numeric" and form.decimal is None and self._conventions.decimal:
                form = replace(form, decimal=self._conventions.decimal)
            written = pa.chunked_array(cells.chunks) if name in self._as_written and rows else None
            column = Column(name, form.type or "numeric", contents, form, written)
            columns[name] = column.without_sentinels(self._forms[name].sentinels)
        return columns, rows

    def _guesses(self, gathered: Mapping[str, Gathered], rows: int) -> dict[str, Guess]:
        def guess(name: str) -> Guess:
            return guess_column(Distinct.of(gathered[name].chunks), self._forms[name], self._missing)

        if rows <= LONG_COLUMN:
            return {name: guess(name) for name in gathered}
        with ThreadPoolExecutor(reading_threads()) as pool:
            return dict(zip(gathered, pool.map(guess, gathered), strict=True))

    def _without_guessing(self, name: str, cells: Gathered) -> tuple[Array | Distinct, Form] | None:
        form = self._forms[name]
        if cells.plain:
            if cells.plain.mark == ",":
                self._remarks.say(name, DECIMAL_COMMA)
            numbers = without_sentinels(cells.plain.numbers, self._missing)
            return numbers, Form("numeric", decimal=cells.plain.mark, unit=form.unit, scale=scale_of(numbers, False))
        if cells.times:
            return np.concatenate(cells.times), Form("date")
        if self._may_be_exact_dates(form, cells.chunks) and (seconds := exact_seconds(cells.chunks)) is not None:
            return seconds, Form("date", date_format=form.date_format)
        if form.type is None and (codes := unique_codes(cells.chunks, form, self._missing)) is not None:
            return codes, Form("categorical")
        return None

    def _may_be_exact_dates(self, form: Form, chunks: list[pa.Array]) -> bool:
        if not chunks or form.type not in (None, "date"):
            return False
        return pa.types.is_temporal(chunks[0].type) or self._may_be_iso_dates(form)

    def _may_be_iso_dates(self, form: Form) -> bool:
        return form.type in (None, "date") and not form.date_format and not self._missing

    def _from_guess(self, name: str, guess: Guess, gaps: set[str]) -> tuple[Array | Distinct, Form]:
        form, cells = self._forms[name], guess.cells
        if isinstance(guess.readings, NumberReadings):
            numbers, mark = self._conventions.numbers(name, form, cells, guess.readings)
            if guess.unit and not self._is_later:
                self._remarks.say(name, f"read without the unit '{guess.unit}'")
            numbers = without_sentinels(numbers, self._missing)
            scale = scale_of(numbers, bool(matches(cells.values[:1000], "%").any()))
            return cells.per_row(numbers), Form("numeric", decimal=mark, unit=guess.unit, scale=scale)
        if isinstance(guess.readings, DateReadings):
            seconds, order = self._conventions.dates(name, form, cells, guess.readings)
            return cells.per_row(seconds), Form("date", date_order=order, date_format=form.date_format)
        return (cells, form) if self._is_later else type_words(name, form, guess, gaps, self._remarks)
