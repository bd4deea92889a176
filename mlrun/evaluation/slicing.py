"""Divides rows into slices: by the values of a column, by its fifths or months, or by fold."""

import numpy as np

from mlrun.core.errors import ConfigError, DataError
from mlrun.core.rows import Array
from mlrun.core.slice_column import FOLD, AskedColumns, SliceColumn
from mlrun.core.task import Task
from mlrun.core.wording import bounded, quoted

MOST_SLICES = 500
# Up to this many numbers are each a slice, as the months of a year would be.
_MOST_NUMBERS = 12
_PARTS = 5
# The significant digits with which a number is named, unless two slices would then look alike.
_DIGITS = 6

# The positions of each slice's rows, by the slice's name and in the order to show them. None names the missing values.
Slicing = dict[str | None, Array]


def slice_rows(name: str, column: SliceColumn) -> Slicing:
    """The slices of the column called `name`. Raise if there are too many."""
    is_missing = np.isnan(column.values)
    known = np.flatnonzero(~is_missing)
    if column.type == "numeric":
        labels, codes = _by_number(column.values[known])
    elif column.type == "date":
        labels, codes = _by_month(column.values[known])
    else:
        labels, codes = _by_level(name, column.take(known))
    check_slice_count(name, len(labels))
    slices: Slicing = {label: known[rows] for label, rows in zip(labels, _positions(codes), strict=True)}
    if is_missing.any():
        slices[None] = np.flatnonzero(is_missing)
    return slices


def slice_folds(repeats: Array, folds: Array) -> Slicing:
    """A slice for each fold, numbered as in predictions.csv. Repeats stay apart, since they share rows."""
    _, first, codes = np.unique(repeats * (folds.max() + 1) + folds, return_index=True, return_inverse=True)
    check_slice_count(FOLD, len(first))
    is_repeated = np.ptp(repeats) > 0
    labels = [f"{folds[row]} of repeat {repeats[row]}" if is_repeated else str(folds[row]) for row in first]
    return dict(zip(labels, _positions(codes), strict=True))


def check_can_slice(task: Task, asked: AskedColumns) -> None:
    """Raise if slices are asked of a clustering."""
    if asked and not task.is_supervised:
        problem = "A clustering is scored as a whole, and has no scores by slice."
        raise ConfigError(problem, hint="Remove it.", key=next(iter(asked)))


def check_slice_count(name: str, count: int) -> None:
    """Raise if the column called `name` makes more slices than are scored."""
    if count > MOST_SLICES:
        raise DataError(
            f"{quoted(name)} would make {count:,} slices, and at most {MOST_SLICES} are scored.",
            hint="Slice by a column with fewer values. data.derive can make one that groups them.",
        )


def _positions(codes: Array) -> list[Array]:
    """The positions of the rows with each code, from one sort however many codes there are."""
    order = np.argsort(codes.astype(np.int16), kind="stable")
    return np.split(order, np.cumsum(np.bincount(codes)))[:-1]


def _by_level(name: str, column: SliceColumn) -> tuple[list[str], Array]:
    # It brings Arrow with it, which scoring stored predictions otherwise does without.
    from mlrun.data.types.levels import sorted_levels

    used = column.without_unused_levels()
    # Before the levels are sorted, which is slow for an identifier's.
    check_slice_count(name, len(used.levels))
    levels = [bounded(str(level)) for level in used.levels]
    labels = levels if column.type == "ordered" else list(sorted_levels(levels))
    ranks = np.array([labels.index(level) for level in levels], np.intp)
    return labels, ranks[used.values.astype(np.intp)]


def _by_month(seconds: Array) -> tuple[list[str], Array]:
    """Years take the place of months that are too many, as those of birth dates are."""
    dates = np.floor(seconds).astype(np.int64).astype("datetime64[s]")
    periods, codes = np.unique(dates.astype("datetime64[M]"), return_inverse=True)
    if len(periods) > MOST_SLICES:
        periods, codes = np.unique(dates.astype("datetime64[Y]"), return_inverse=True)
    return [str(period) for period in periods], codes


def _by_number(values: Array) -> tuple[list[str], Array]:
    distinct, codes = np.unique(values, return_inverse=True)
    if len(distinct) <= _MOST_NUMBERS:
        return _number_names(distinct), codes
    # The upper end of each fifth, as a position in `distinct`. Equal numbers stay together, so fifths may merge.
    ranks = np.arange(1, _PARTS) * (len(values) - 1) // _PARTS
    inner_ends = np.searchsorted(np.cumsum(np.bincount(codes)), ranks, side="right")
    # A largest number that fills a fifth is set apart, so that it cannot swallow all the others.
    ends = np.unique([*np.minimum(inner_ends, len(distinct) - 2), len(distinct) - 1])
    starts = np.append(0, ends[:-1] + 1)
    shown = np.union1d(starts, ends)
    names = dict(zip(shown, _number_names(distinct[shown]), strict=True))
    labels = [names[a] if a == b else f"{names[a]} to {names[b]}" for a, b in zip(starts, ends, strict=True)]
    return labels, np.searchsorted(ends, codes)


def _number_names(numbers: Array) -> list[str]:
    """Short names for distinct numbers, which are distinct too. Whole numbers keep every digit."""
    exact = [repr(float(number) + 0.0).removesuffix(".0") for number in numbers]
    short = [name if "." not in name else f"{float(name):.{_DIGITS}g}" for name in exact]
    return short if len(set(short)) == len(short) else exact
