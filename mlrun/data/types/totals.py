"""Stops at rows of totals that only their numbers give away. `io.non_data` skips labelled ones at the end."""

import math
from collections.abc import Callable, Collection, Sequence

import numpy as np

from mlrun.core.errors import ReadingError
from mlrun.core.rows import Array
from mlrun.core.wording import listed, quoted
from mlrun.data.types.cells import Distinct, NearlyUnique, look_up, matches
from mlrun.data.types.column import Column

_TOTAL = r"(?i)(^|\s)(sub-?)?(totals?|totaal|summe|gesamt)(:|\s|$)"
# In more of the rows than this, as beside Male and Female, Total is a level like the others.
_MAX_SUBTOTAL_SHARE = 0.25
_MIN_TERMS = 4
_SAMPLED_TERMS = 1000
_ROUNDING_TOLERANCE = 1e-4


def check_last_row_is_data(columns: Sequence[Column], rows: range, locate: Callable[[int], str]) -> None:
    """Raise if the last of `rows` holds the sums of two columns, or of one with an empty cell in place of a label."""
    last = rows[-1]
    numeric = [column for column in columns if column.type == "numeric"]
    sums = [column.name for column in numeric if _is_sum(column.values[last], column.values[rows.start : last])]
    if len(sums) > 1 or (sums and any(column.type != "numeric" and column.is_missing[last] for column in columns)):
        raise ReadingError(
            f"The last row holds the sums of the rows above it in {listed(sums)}.",
            hint="If it is a totals row, add its line to data.skip_lines. If it is data, move it up.",
            where=locate(last),
        )


def check_no_subtotals(columns: Sequence[Column], declared: Collection[str], locate: Callable[[int], str]) -> None:
    """Raise if a row called Total adds up the rows next to it, unless its column's type is `declared`."""
    numbers = [column.values for column in columns if column.type == "numeric"]
    for column in columns:
        cells = column.contents
        if not isinstance(cells, Distinct) or isinstance(cells, NearlyUnique):
            continue
        if column.type == "text" or column.name in declared:
            continue
        is_total = matches(cells.values, _TOTAL)
        if not is_total.any():
            continue
        total_rows = np.flatnonzero(look_up(is_total, cells.codes, False)).tolist()
        if len(total_rows) > _MAX_SUBTOTAL_SHARE * cells.rows:
            continue
        row = total_rows[0]
        next_total = total_rows[1] if len(total_rows) > 1 else cells.rows
        sums_above = any(_is_sum(values[row], values[:row]) for values in numbers)
        sums_below = any(_is_sum(values[row], values[row + 1 : next_total]) for values in numbers)
        if sums_above or sums_below:
            raise ReadingError(
                f"This row, {quoted(cells.example(is_total))}, holds the sums of the rows next to it.",
                hint=f"Add the lines of such rows to data.skip_lines. If they are data, set data.types: "
                f"{{{column.name}: categorical}}.",
                where=locate(row),
            )


def _is_sum(total: float, terms: Array) -> bool:
    # A sum is larger than its terms, and the first of them rule out most rows without adding up the column.
    sizes = np.abs(terms[:_SAMPLED_TERMS])
    stands_out = abs(total) > np.fmax.reduce(sizes, initial=0)
    if not stands_out or np.count_nonzero(sizes > 0) < _MIN_TERMS:
        return False
    return math.isclose(total, terms.sum(where=np.isfinite(terms)), rel_tol=_ROUNDING_TOLERANCE)
