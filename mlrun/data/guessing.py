"""Guesses a column's type from its cells, and reads them every way that they could be meant."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from mlrun.core.rows import Array
from mlrun.data.arrays import from_numpy, is_among, matches, select, spread
from mlrun.data.cells.dates import DateReadings, read_dates
from mlrun.data.cells.distinct import Distinct
from mlrun.data.cells.missing import EVERYWHERE, is_gap_among_numbers
from mlrun.data.cells.numbers import NumberReadings, looks_numeric, read_numbers
from mlrun.data.column import Form

_SAMPLE = 200
_MOST_STRAY_WORDS = 5


@dataclass(frozen=True, eq=False)
class Guess:
    """Numbers or dates if there are `readings`, and any value that they cannot read is a fault. Otherwise words."""

    cells: Distinct
    readings: NumberReadings | DateReadings | None = None
    # The spellings of missing that were met among numbers or dates.
    gaps: frozenset[str] = frozenset()
    # Why a column that is largely digits is taken for words.
    despite: str = ""


def guess_column(cells: Distinct, form: Form, missing: list[str]) -> Guess:
    spellings = (EVERYWHERE | set(missing)) - set(form.ordered_levels)
    cells = cells.without(is_among(cells.values, spellings))
    if form.type in ("categorical", "text"):
        return Guess(cells)
    is_gap = is_gap_among_numbers(cells.values)
    known, gaps = cells.without(is_gap), frozenset(select(cells.values, is_gap).to_pylist())
    if form.type == "numeric":
        return Guess(known, read_numbers(known.values), gaps)
    if form.type == "date":
        return Guess(known, read_dates(known.values, written_as=form.date_format, compact=True), gaps)
    if not len(known):
        return Guess(known, read_numbers(known.values)) if len(cells) < 2 else Guess(cells)

    sample = _sample(known)
    if not matches(sample, r"\d").any():
        return Guess(cells)
    if read_dates(sample, written_as=form.date_format).readable.mean() >= 0.5 and not _are_versions(sample):
        dates = read_dates(known.values, written_as=form.date_format)
        if _share(known, dates.readable) >= 0.9:
            return Guess(known, dates, gaps)
        return Guess(cells, despite=f"values such as '{known.first(~dates.readable)[1]}' are not dates")
    if looks_numeric(sample).mean() < 0.4:
        return Guess(cells)
    if (is_padded := matches(known.values, r"^0\d+$")).any() and not matches(known.values, r"^-?\d+[.,]\d*[1-9]").any():
        return Guess(cells, despite=f"values such as '{known.first(is_padded)[1]}' begin with a zero")
    numbers = read_numbers(known.values)
    if numbers.readable.all() or _has_stray_words(known, numbers.readable):
        return Guess(known, numbers, gaps)
    if _share(known, numbers.readable) < 0.5:
        return Guess(cells)
    return Guess(cells, despite=f"values such as '{known.first(~numbers.readable)[1]}' are not numbers")


def _sample(cells: Distinct) -> pa.Array:
    """The values of some rows, so that common values count for more."""
    codes = cells.codes[cells.codes >= 0]
    return cells.values.take(from_numpy(codes[spread(len(codes), _SAMPLE)]))


def _share(cells: Distinct, flagged: Array) -> float:
    return float(cells.counts[flagged].sum() / cells.counts.sum())


def _are_versions(values: pa.Array) -> bool:
    return bool(matches(values, r"^\d\.\d\d?\.\d\d?$").any())


def _has_stray_words(cells: Distinct, is_number: Array) -> bool:
    """Whether this is a measurement with a few words in it, rather than a category such as 0, 1, 2, 3+ or a code."""
    share, strays = _share(cells, is_number), ~is_number
    if np.count_nonzero(strays) > _MOST_STRAY_WORDS:
        has_decimals = matches(select(cells.values, is_number), r"\d[.,]\d").mean() > 0.5
        are_words = not matches(select(cells.values, strays), r"\d").any()
        return share >= 0.99 or (share >= 0.8 and bool(has_decimals or are_words))
    is_lone = cells.counts[strays].sum() == 1
    return (share >= 0.5 and is_number.sum() > 12) or share >= 0.98 or (is_lone and share >= 0.75)
