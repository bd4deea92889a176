"""The range of each numeric column, and the zones of values that are unusual for it.

A value's size is its absolute value. A change of unit multiplies sizes and leaves zeros alone, so the zones of sizes
are drawn from the values that are not zero.
"""

from dataclasses import dataclass

import numpy as np

from mlrun.core.rows import Array
from mlrun.core.stored import stored

# The zones, in the order of `Ranges.intervals`. Each way there are three zones of sizes: past the last ordinary
# value, far past it, and in the outermost 1%. The last finds a change of unit in a column with long tails.
OUTSIDE = 0
LARGE = (1, 2, 3)
SMALL = (4, 5, 6)
FAR = (2, 5)
NONZERO = 7

# This share of the values, at either end, may be outliers. A small table may have up to three.
_OUTLIER_SHARE = 0.01
_OUTLIERS_OF_A_SMALL_TABLE = 3
_VALUES_FOR_AN_OUTLIER = 20
# Outliers are set apart from the other sizes by at least this factor.
_GAP = 3
# Where the outermost 1% of the sizes are this many times below the median, sizes near zero are ordinary.
_NEAR_ZERO = 20
# How many times above or below the median size the three zones start, at the least.
_LEAST_ORDINARY_RATIO = 3
_LEAST_TAIL_RATIO = 10
# The far zone starts this many times further out than the first.
_FAR_RATIO = 8
# No zone is taken to be impossible: it is expected to hold at least this many rows of a table like the training one.
_LEAST_EXPECTED_ROWS = 1e-3
# Keeps rounding from pushing the last ordinary value into a zone.
_MARGIN = 1 + 1e-9


@stored("ranges")
@dataclass(frozen=True, eq=False)
class Ranges:
    """The zones of each column, and how many training rows they are expected to hold."""

    # Shape (columns, zones, 2). A zone is all that lies outside its closed interval. The `SMALL` ones are the inside,
    # less zero.
    intervals: Array
    # Shape (columns, zones): the independent rows in each zone, plus an allowance for what so many rows can miss.
    expected: Array
    # Likewise those that could have been in it.
    totals: Array
    # Each column's median size.
    usual_size: Array


def draw_zones(values: Array, sample: Array) -> tuple[Array, Array, Array]:
    """The `intervals`, the allowance in `expected`, and the `usual_size` of `Ranges`. `sample` has rows of `values`."""
    sizes = np.abs(sample.T, order="C")
    sizes[sizes == 0] = np.nan
    sizes.sort()
    count = np.count_nonzero(~np.isnan(sizes), axis=1)
    usual = _at(sizes, count[:, None] // 2)[:, 0]

    few = np.minimum(count // _VALUES_FOR_AN_OUTLIER, _OUTLIERS_OF_A_SMALL_TABLE)
    most_outliers = np.maximum((count * _OUTLIER_SHARE).astype(np.intp), few)
    # Counted from either end, and running outwards.
    ranks = np.minimum(np.arange(most_outliers.max(initial=0), -1, -1), most_outliers[:, None])
    with np.errstate(over="ignore", invalid="ignore"):
        large_ratios = _at(sizes, count[:, None] - 1 - ranks) / usual[:, None]
        small_ratios = usual[:, None] / _at(sizes, ranks)
        largest, smallest = _last_before_gap(large_ratios), _last_before_gap(small_ratios)
        large, small = _zone_ratios(large_ratios, largest), _zone_ratios(small_ratios, smallest)
        least_size = np.where(small_ratios[:, 0] < _NEAR_ZERO, usual / smallest / _GAP, 0)
        low, high = _range(values, least_size, usual * largest * _GAP)
        size_limits = np.column_stack([usual[:, None] * large, usual[:, None] / small, np.zeros(len(usual))])
        allowance = [_allowance(large, largest, count), _allowance(small, smallest, count)]
    size_limits = np.nan_to_num(size_limits)
    intervals = np.stack([np.column_stack([low, -size_limits]), np.column_stack([high, size_limits])], axis=-1)
    # As many new rows again would put one past each end of the range.
    return intervals, np.column_stack([np.full(len(usual), 2), *allowance, np.zeros(len(usual))]), usual


def is_in_zone(values: Array, intervals: Array, zone: int) -> Array:
    """Which of a column's values lie in one of its zones."""
    low, high = intervals[zone]
    if zone in SMALL:
        return (values >= low) & (values <= high) & (values != 0)
    return (values < low) | (values > high)


def _at(ordered: Array, ranks: Array) -> Array:
    return np.take_along_axis(ordered, ranks.clip(0, ordered.shape[1] - 1), axis=1)


def _last_before_gap(ratios: Array) -> Array:
    """In each ascending row, the value before the first gap, or else the last."""
    steps_without_gap = np.logical_and.accumulate(ratios[:, 1:] <= _GAP * ratios[:, :-1], axis=1).sum(axis=1)
    return _at(ratios, steps_without_gap[:, None])[:, 0]


def _zone_ratios(outermost: Array, last_ordinary: Array) -> Array:
    """How many times above or below the median size the three zones start."""
    first = np.maximum(last_ordinary, _LEAST_ORDINARY_RATIO)
    return np.column_stack([first, first * _FAR_RATIO, np.maximum(outermost[:, 0], _LEAST_TAIL_RATIO)]) * _MARGIN


def _allowance(zone_ratios: Array, last_ordinary: Array, count: Array) -> Array:
    """The rows that each of three zones may hold in a table like the training one, besides those seen there.

    That is one, except in the far zone. It gets what a Pareto tail through the median and the last ordinary value puts
    there. Few real tails are longer, and yet a single value can then be too far out for chance.
    """
    reach = np.log(zone_ratios[:, 1]) / np.log(last_ordinary * _MARGIN)
    far_rows = np.maximum(count / 2, 1) ** (1 - reach)
    one_row = np.ones(len(count))
    return np.column_stack([one_row, np.fmax(far_rows, _LEAST_EXPECTED_ROWS), one_row])


def _range(values: Array, least_size: Array, most_size: Array) -> tuple[Array, Array]:
    """The least and greatest value of each column, leaving out those of other sizes than these, except zero."""

    def is_outlier(numbers: Array, columns: slice | int) -> Array:
        sizes = np.abs(numbers)
        return (sizes > most_size[columns]) | ((sizes < least_size[columns]) & (sizes > 0))

    ends = np.array([np.fmin.reduce(values), np.fmax.reduce(values)])
    for position in np.flatnonzero(is_outlier(ends, slice(None)).any(axis=0)).tolist():
        column = values[:, position]
        ordinary = column[~is_outlier(column, position)]
        ends[:, position] = np.nanmin(ordinary), np.nanmax(ordinary)
    return ends[0], ends[1]
