"""The levels of a category: their order, their variant spellings, and how they differ from free text."""

import re
from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mlrun.core.rows import Array
from mlrun.data.arrays import from_numpy, from_strings, spread, to_codes
from mlrun.data.names import name_key
from mlrun.data.types.distinct import Distinct
from mlrun.data.types.missing import AMONG_NUMBERS

_NUMBER = re.compile(r"[-+]?\d{1,15}(\.\d*)?", re.ASCII)
_WHOLE_WITH_POINT = re.compile(r"(-?\d+)[.,]0{0,2}")
# Past this many levels, values are codes whose case may matter rather than words that someone typed.
_MOST_TYPED_LEVELS = 1000


def sorted_levels(levels: Iterable[str]) -> tuple[str, ...]:
    """As scikit-learn sorts them: by value when all are numbers, else by code point."""
    ordered = sorted(levels)
    return tuple(sorted(ordered, key=float) if all(map(_NUMBER.fullmatch, ordered)) else ordered)


def level_key(level: str) -> str:
    """Equal for `Yes` and `yes`, and for `2` and `2.0`."""
    whole = _WHOLE_WITH_POINT.fullmatch(level)
    return whole[1] if whole else name_key(level)


def _number_key(level: str) -> float | None:
    pointed = level_key(level).replace(",", ".")
    return float(pointed) if _NUMBER.fullmatch(pointed) else {"false": 0.0, "true": 1.0}.get(pointed)


def level_positions(values: pa.Array, levels: Sequence[str]) -> Array:
    """Where each value stands in `levels`, also if a spreadsheet changed its case or dropped its leading zeros.

    A value outside them gets `len(levels)`, or NaN if it is a usual spelling of missing.
    """
    positions = to_codes(pc.index_in(values, value_set=from_strings(levels))).astype(float)
    unmatched = (positions < 0).nonzero()[0]
    if not len(unmatched):
        return positions
    alike: dict[object, list[int]] = {}
    for position, level in enumerate(levels):
        for key in {level_key(level), _number_key(level)} - {None}:
            alike.setdefault(key, []).append(position)
    for at, value in zip(unmatched, values.take(from_numpy(unmatched)).to_pylist(), strict=True):
        found = alike.get(level_key(value)) or alike.get(_number_key(value), [])
        if len(found) == 1:
            positions[at] = found[0]
        else:
            positions[at] = np.nan if value.lower() in AMONG_NUMBERS else len(levels)
    return positions


def variant_spellings(cells: Distinct) -> list[list[str]]:
    """Sets of values with one `level_key`, the commonest first."""
    if len(cells) > _MOST_TYPED_LEVELS:
        return []
    values = cells.values.to_pylist()
    if len(set(map(level_key, values))) == len(values):
        return []
    alike: dict[str, list[str]] = {}
    for position in np.argsort(-cells.counts, kind="stable"):
        alike.setdefault(level_key(values[position]), []).append(values[position])
    return [spellings for spellings in alike.values() if len(spellings) > 1]


def is_one_level(spellings: Sequence[str]) -> bool:
    """In a short code, case can carry the meaning: the genotypes Aa and aa, the letters a and A."""
    key = level_key(spellings[0])
    return len(key) > 2 or key in ("no", "ja", "ok", "si") or not key.islower()


def merged(cells: Distinct, variants: Iterable[Sequence[str]]) -> Distinct:
    usual = {spelling: spellings[0] for spellings in variants for spelling in spellings}
    return (
        cells.respelled(from_strings(usual.get(value, value) for value in cells.values.to_pylist())) if usual else cells
    )


def is_free_text(cells: Distinct) -> bool:
    """Prose: several words a value, few repeats, and not capitalised throughout as names are."""
    known = np.count_nonzero(cells.codes >= 0)
    if len(cells) < 8 or (len(cells) < 0.2 * known and len(cells) < 500):
        return False
    sample = cells.values.take(from_numpy(spread(len(cells), 300))).to_pylist()
    words = [word for value in sample for word in value.split()]
    per_value = len(words) / len(sample)
    is_prose = sum(word[0].isalpha() and not word[0].isupper() for word in words) >= 0.4 * len(words)
    return per_value >= 6 or (is_prose and per_value >= (2 if len(cells) >= 0.9 * known else 3))
