"""Refuses rows of sums that only their numbers give away. Labelled ones at the end are passed over earlier."""

import math
from collections.abc import Callable, Collection, Sequence

import numpy as np

from mlrun.core.errors import ReadingError
from mlrun.core.rows import Array
from mlrun.core.wording import listed, quoted
from mlrun.data.arrays import look_up, matches
from mlrun.data.types.column import Column
from mlrun.data.types.distinct import Distinct, NearlyUnique

_TOTAL = r"(?i)(^|\s)(sub-?)?(totals?|totaal|summe|gesamt)(:|\s|$)"
# In more of the rows than this, as beside Male and Female, Total is a level like the others.
_MOST_SUBTOTALS = 0.25
_FEWEST_TERMS = 4


def refuse_last_sums(columns: Sequence[Column], rows: int, locate: Callable[[int], str]) -> None:
    """A last row of sums that nothing labels as such."""
    sums = [
        column.name for column in columns if column.type == "numeric" and _is_sum(column.values[-1], column.values[:-1])
    ]
    if len(sums) > 1 or (sums and any(column.type != "numeric" and column.is_missing[-1] for column in columns)):
        raise ReadingError(
            f"The last row holds the sums of the rows above it in {listed(sums)}.",
            hint="If it is a totals row, add its line to data.skip_lines. If it is data, move it up.",
            where=locate(rows - 1),
        )


def refuse_subtotals(columns: Sequence[Column], declared: Collection[str], locate: Callable[[int], str]) -> None:
    """Rows called Total, among or above the data, that add up the rows next to them."""
    numbers = [column.values for column in columns if column.type == "numeric"]
    for column in columns:
        cells = column.contents
        if not isinstance(cells, Distinct) or isinstance(cells, NearlyUnique):
            continue
        if column.type == "text" or column.name in declared or not (is_total := matches(cells.values, _TOTAL)).any():
            continue
        labelled = np.flatnonzero(look_up(is_total, cells.codes, False))
        if len(labelled) > _MOST_SUBTOTALS * cells.rows:
            continue
        row, following, *_ = *labelled.tolist(), cells.rows
        if any(_is_sum(each[row], each[:row]) or _is_sum(each[row], each[row + 1 : following]) for each in numbers):
            raise ReadingError(
                f"This row, {quoted(cells.first(is_total)[1])}, holds the sums of the rows next to it.",
                hint=f"Add the lines of such rows to data.skip_lines. If they are data, set data.types: "
                f"{{{column.name}: categorical}}.",
                where=locate(row),
            )


def _is_sum(total: float, terms: Array) -> bool:
    first = np.abs(terms[:1000])
    # A sum stands out, and the first terms show whether this one does.
    if not abs(total) > np.fmax.reduce(first, initial=0) or np.count_nonzero(first > 0) < _FEWEST_TERMS:
        return False
    return math.isclose(total, terms.sum(where=np.isfinite(terms)), rel_tol=1e-4)
