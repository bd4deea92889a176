"""Guesses a column's type from its cells, and reads them every way that they could be meant."""

import math
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mlrun.core.rows import Array
from mlrun.data.arrays import from_numpy, is_among, matches, select, spread
from mlrun.data.types.column import Form
from mlrun.data.types.dates import DateReadings, read_dates
from mlrun.data.types.distinct import Distinct, NearlyUnique
from mlrun.data.types.levels import is_free_text
from mlrun.data.types.missing import EVERYWHERE, is_gap_among_numbers
from mlrun.data.types.numbers import NumberReadings, looks_numeric, read_numbers, shared_unit

_SAMPLE = 200
LONG_COLUMN = 100_000
_NEARLY_ALL = 0.9
_MOST_STRAY_WORDS = 5
# More different numbers than this are a measurement, and fewer may be a category's levels.
_MOST_NUMBERED_LEVELS = 12
# Amounts such as 1.5K and $3M, or in units that differ from row to row.
_WITH_LETTERS = r"^[-+]?\p{Sc}?\d[\d.,]* ?\pL{1,3}$"
_ZERO_PADDED = r"^0\d+$"
_FRACTIONAL = r"^-?\d+[.,]\d*[1-9]"


@dataclass(frozen=True, eq=False)
class Guess:
    """Numbers or dates if there are `readings`, and any value that they cannot read is a fault. Otherwise words."""

    cells: Distinct
    readings: NumberReadings | DateReadings | None = None
    # The spellings of missing that were met among numbers or dates.
    gaps: frozenset[str] = frozenset()
    # Why a column that is largely digits is taken for words.
    despite: str = ""
    unit: str = ""


def _without_missing(cells: Distinct, form: Form, missing: Collection[str]) -> Distinct:
    return cells.without(is_among(cells.values, EVERYWHERE.union(missing).difference(form.ordered_levels)))


def unique_codes(chunks: list[pa.Array], form: Form, missing: Collection[str]) -> NearlyUnique | None:
    """A long column of identifiers, known from a sample. Finding its distinct values would take longer than reading."""
    rows = sum(map(len, chunks))
    if rows < LONG_COLUMN or any(chunk.type != pa.string() for chunk in chunks):
        return None
    first = chunks[0][:1000]
    if len(pc.unique(first)) < _NEARLY_ALL * len(first):
        return None
    # If a tenth of the rows repeated another, a sample of this size would hold about 90 repeats.
    positions = spread(rows, 30 * math.isqrt(rows))
    starts = np.cumsum([0, *map(len, chunks)])
    parts = np.split(positions, np.searchsorted(positions, starts[1:-1]))
    sample = Distinct.of(
        [chunk.take(from_numpy(at - start)) for chunk, at, start in zip(chunks, parts, starts, strict=False)]
    )
    if len(positions) - len(sample) > 30:
        return None
    guess = guess_column(sample, form, missing)
    if guess.readings is not None or guess.despite or is_free_text(guess.cells):
        return None
    return NearlyUnique(lambda: _without_missing(Distinct.of(chunks), form, missing), rows)


def guess_column(cells: Distinct, form: Form, missing: Collection[str]) -> Guess:
    cells = _without_missing(cells, form, missing)
    if form.type in ("categorical", "text"):
        return Guess(cells)
    is_gap = is_gap_among_numbers(cells.values)
    known, gaps = cells.without(is_gap), frozenset(select(cells.values, is_gap).to_pylist())
    if form.type == "numeric":
        return _with_unit(known, form.unit, gaps)
    if form.type == "date":
        return Guess(known, read_dates(known.values, written_as=form.date_format, compact=True), gaps)
    if not len(known):
        return Guess(known, read_numbers(known.values)) if len(cells) < 2 else Guess(cells)

    sample = _sample(known)
    if not matches(sample, r"\d").any():
        return Guess(cells)
    if read_dates(sample, written_as=form.date_format).readable.mean() >= 0.5 and not _are_versions(sample):
        dates = read_dates(known.values, written_as=form.date_format)
        if _share(known, dates.readable) >= _NEARLY_ALL:
            return Guess(known, dates, gaps)
        return Guess(cells, despite=f"values such as '{known.first(~dates.readable)[1]}' are not dates")
    if len(known) > _MOST_NUMBERED_LEVELS and (unit := shared_unit(sample.to_pylist())):
        return _with_unit(known, unit, gaps)
    if len(known) > _MOST_NUMBERED_LEVELS and matches(sample, _WITH_LETTERS).mean() > 0.6:
        example = known.first(matches(known.values, _WITH_LETTERS))[1]
        return Guess(cells, despite=f"values such as '{example}' end in letters")
    if looks_numeric(sample).mean() < 0.4:
        return Guess(cells)
    if (is_padded := matches(known.values, _ZERO_PADDED)).any() and not matches(known.values, _FRACTIONAL).any():
        return Guess(cells, despite=f"values such as '{known.first(is_padded)[1]}' begin with a zero")
    numbers = read_numbers(known.values)
    if numbers.readable.all() or _has_stray_words(known, numbers.readable):
        return Guess(known, numbers, gaps)
    if _share(known, numbers.readable) < 0.5:
        return Guess(cells)
    return Guess(cells, despite=f"values such as '{known.first(~numbers.readable)[1]}' are not numbers")


def _with_unit(cells: Distinct, unit: str, gaps: frozenset[str]) -> Guess:
    numbers = pc.replace_substring_regex(cells.values, f" ?{unit}$", "") if unit else cells.values
    return Guess(cells, read_numbers(numbers), gaps, unit=unit)


def _sample(cells: Distinct) -> pa.Array:
    """The values of some rows, so that common values count for more."""
    codes = cells.codes[spread(cells.rows, _SAMPLE)]
    return cells.values.take(from_numpy(codes[codes >= 0])) if np.mean(codes >= 0) > 0.2 else cells.values[:_SAMPLE]


def _share(cells: Distinct, flagged: Array) -> float:
    return float(cells.counts[flagged].sum() / cells.counts.sum())


def _are_versions(values: pa.Array) -> bool:
    return bool(matches(values, r"^\d\.\d\d?\.\d\d?$").any())


def _has_stray_words(cells: Distinct, is_number: Array) -> bool:
    """Whether this is a measurement with a few words in it, rather than a category such as 0, 1, 2, 3+ or a code."""
    share, strays = _share(cells, is_number), ~is_number
    if share < 0.5:
        return False
    if np.count_nonzero(strays) > _MOST_STRAY_WORDS:
        has_decimals = matches(select(cells.values, is_number), r"\d[.,]\d").mean() > 0.5
        are_words = not matches(select(cells.values, strays), r"\d").any()
        return share >= 0.99 or (share >= 0.8 and bool(has_decimals or are_words))
    is_lone = cells.counts[strays].sum() == 1
    return is_number.sum() > _MOST_NUMBERED_LEVELS or share >= 0.98 or (is_lone and share >= 0.75)
