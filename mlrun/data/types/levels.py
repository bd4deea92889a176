"""The levels of a category: their order, their variant spellings, and how they differ from free text."""

import re
from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa

from mlrun.core.rows import Array, sample_positions
from mlrun.core.wording import MAX_NAME_LENGTH, bounded
from mlrun.core.words import count_unspaced_letters
from mlrun.data.names import name_key
from mlrun.data.types.cells import Distinct, index_in, plain_width, string_offsets
from mlrun.data.types.missing import NUMERIC_NA_VALUES

_NUMBER = re.compile(r"[-+]?\d{1,15}(\.\d*)?", re.ASCII)
_INTEGER_WITH_POINT = re.compile(r"(-?\d+)[.,]0{0,2}")
_BOOLEANS = {"false": 0.0, "true": 1.0}
# Past this many levels, values are codes whose case may matter rather than words that someone typed.
MAX_TYPED_LEVELS = 1000
_MAX_CODE_LENGTH = 2
_SHORT_WORDS = ("no", "ja", "ok", "si")

_MIN_TEXT_VALUES = 8
# Free text has this many distinct values, or this share of its rows are distinct.
_MANY_TEXT_VALUES = 500
_MIN_DISTINCT_SHARE = 0.2
_NEARLY_ALL_DISTINCT = 0.9
_TEXT_SAMPLE = 300
# Values of this many words are text, however they are capitalised.
_SENTENCE_WORDS = 6
_MIN_LOWER_CASE_SHARE = 0.4
# In a script without spaces, this many letters count as a word. A person's name then makes fewer than two.
_LETTERS_PER_UNSPACED_WORD = 2.5


def sorted_levels(levels: Iterable[str]) -> tuple[str, ...]:
    """Sort levels as scikit-learn does: by value when all are numbers, else by code point."""
    ordered = sorted(levels)
    if all(map(_NUMBER.fullmatch, ordered)):
        ordered.sort(key=float)
    return tuple(ordered)


def level_key(level: str) -> str:
    """A key that is equal for `Yes` and `yes`, for `2` and `2.0`, and for full-width and plain letters."""
    level = plain_width(level)
    integer = _INTEGER_WITH_POINT.fullmatch(level)
    return integer[1] if integer else name_key(level)


def _number_key(level: str) -> float | None:
    key = level_key(level).replace(",", ".")
    return float(key) if _NUMBER.fullmatch(key) else _BOOLEANS.get(key)


def level_positions(values: pa.Array, levels: Sequence[str]) -> Array:
    """Where each value stands in `levels`, also if a spreadsheet changed its case or dropped its leading zeros.

    A value outside them gets `len(levels)`, or NaN if it is a usual spelling of missing.
    """
    positions = index_in(values, levels).astype(float)
    # Levels are stored `bounded`, unless they were declared or the run is of format 1 or 2.
    long = np.flatnonzero((positions < 0) & (np.diff(string_offsets(values)) > MAX_NAME_LENGTH))
    if len(long):
        positions[long] = index_in(pa.array(map(bounded, values.take(long).to_pylist())), levels)
    unmatched = np.flatnonzero(positions < 0)
    if not len(unmatched):
        return positions
    by_key: dict[object, list[int]] = {}
    for position, level in enumerate(levels):
        for key in {level_key(level), _number_key(level)} - {None}:
            by_key.setdefault(key, []).append(position)
    for index, value in zip(unmatched, values.take(unmatched).to_pylist(), strict=True):
        candidates = by_key.get(level_key(value)) or by_key.get(_number_key(value), [])
        if len(candidates) == 1:
            positions[index] = candidates[0]
        elif value.lower() in NUMERIC_NA_VALUES:
            positions[index] = np.nan
        else:
            positions[index] = len(levels)
    return positions


def variant_spellings(cells: Distinct) -> list[list[str]]:
    """The groups of values that share a `level_key`, each with its commonest spelling first."""
    if len(cells) > MAX_TYPED_LEVELS:
        return []
    values = cells.values.to_pylist()
    if len(set(map(level_key, values))) == len(values):
        return []
    by_key: dict[str, list[str]] = {}
    for position in np.argsort(-cells.counts, kind="stable"):
        by_key.setdefault(level_key(values[position]), []).append(values[position])
    return [spellings for spellings in by_key.values() if len(spellings) > 1]


def is_one_level(spellings: Sequence[str]) -> bool:
    """Whether variant spellings mean the same. In a short code case can carry meaning, as in genotypes Aa and aa."""
    key = level_key(spellings[0])
    has_letters = key.islower()
    return len(key) > _MAX_CODE_LENGTH or key in _SHORT_WORDS or not has_letters


def merge_spellings(cells: Distinct, variants: Iterable[Sequence[str]]) -> Distinct:
    """Replace the spellings in each group of `variants` by the group's first."""
    usual = {spelling: spellings[0] for spellings in variants for spelling in spellings}
    if not usual:
        return cells
    return cells.rename(pa.array([usual.get(value, value) for value in cells.values.to_pylist()], pa.string()))


def is_free_text(cells: Distinct) -> bool:
    """Whether a column is prose: several words a value, few repeats, and not capitalised throughout as names are."""
    filled_rows = np.count_nonzero(cells.codes >= 0)
    is_repetitive = len(cells) < min(_MIN_DISTINCT_SHARE * filled_rows, _MANY_TEXT_VALUES)
    if len(cells) < _MIN_TEXT_VALUES or is_repetitive:
        return False
    sample = cells.values.take(sample_positions(len(cells), _TEXT_SAMPLE)).to_pylist()
    pieces = [piece for value in sample for piece in value.split()]
    words = np.array([max(1, count_unspaced_letters(piece) / _LETTERS_PER_UNSPACED_WORD) for piece in pieces])
    words_per_value = words.sum() / len(sample)
    if words_per_value >= _SENTENCE_WORDS:
        return True
    starts_lower = np.array([piece[0].isalpha() and not piece[0].isupper() for piece in pieces], dtype=bool)
    lower_case_words = words[starts_lower | (words > 1)].sum()
    min_words = 2 if len(cells) >= _NEARLY_ALL_DISTINCT * filled_rows else 3
    return bool(lower_case_words >= _MIN_LOWER_CASE_SHARE * words.sum() and words_per_value >= min_words)
