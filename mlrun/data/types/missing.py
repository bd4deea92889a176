"""The usual spellings of a missing value."""

from collections.abc import Collection

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mlrun.core.rows import Array
from mlrun.data.types.cells import is_among, matches

_SPREADSHEET_ERRORS = ("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#NV")
# Missing in every column, since these are nobody's category. Case matters: Nan is a name.
NA_VALUES = frozenset(("", "?", "N/A", "n/a", "NULL", "null", "NaN", "nan", "<NA>", "\\N", *_SPREADSHEET_ERRORS))
# Missing among numbers and dates, in lower case. In a category they may be values: NA is Namibia, and None an amount.
NUMERIC_NA_VALUES = frozenset(spelling.lower() for spelling in NA_VALUES).union(
    ("na", "n.a.", "n.a", "none", "nil", "nat", "missing", "unknown", "undefined", "not available", "n.d.", "n/d"),
    ("(null)", "(blank)", "-", "--", "---", "–", "—", ".", "..", "...", "…", ":"),
    ("<null>", "#na", "#n/a n/a", "-nan", "1.#ind", "-1.#ind", "1.#qnan", "-1.#qnan"),
    ("0000-00-00", "0000-00-00 00:00:00"),
)
# Eurostat's missing value with its flags, such as `: c` for confidential.
FLAGGED_NA = r"^: [a-z]{1,4}$"


def is_numeric_na(cells: pa.Array) -> Array:
    """A mask of the cells that mean missing in a column of numbers or dates."""
    return is_among(pc.ascii_lower(cells), NUMERIC_NA_VALUES) | matches(cells, FLAGGED_NA)


def mask_sentinels(numbers: Array, spellings: Collection[str]) -> Array:
    """Put NaN in place of the numbers among `spellings`, however they were written: -200 also stands for -200,0."""
    sentinels = [number for spelling in spellings if (number := as_number(spelling.replace(",", "."))) is not None]
    return np.where(np.isin(numbers, sentinels), np.nan, numbers) if sentinels else numbers


def as_number(text: str) -> float | None:
    """The number that a text spells, or None. Python's own 1_000 does not count."""
    try:
        return None if "_" in text else float(text)
    except ValueError:
        return None
