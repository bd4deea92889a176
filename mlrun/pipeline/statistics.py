"""Statistics of training rows that several steps use. Missing values are ignored."""

from collections.abc import Callable, Sequence

import numpy as np

from mlrun.core.rows import Array, Matrix, Rows, sample_positions
from mlrun.core.task import Task

# Columns are worked on in blocks of about this many cells, so that a large table is never copied whole.
_BLOCK_CELLS = 1_000_000
# A standard deviation below this share of the mean comes from rounding alone.
_ROUNDING_ERROR = 64 * np.finfo(np.float64).eps


def by_column(values: Array, statistic: Callable[[Array], Array], shape: tuple[int, ...] = ()) -> Array:
    """`statistic` of each column's present values, as an array of `(*shape, columns)`; NaN for an empty column.

    `statistic` gets a copy of some complete columns, one in each row, and reduces the last axis.
    This is several times faster than NumPy's `nan` functions.
    """
    result = np.full((*shape, values.shape[1]), np.nan)
    block_width = max(1, _BLOCK_CELLS // len(values))
    for start in range(0, values.shape[1], block_width):
        block = values[:, start : start + block_width].T.copy()
        is_missing = np.isnan(block)
        n_missing = is_missing.sum(axis=1)
        complete = np.flatnonzero(n_missing == 0)
        if len(complete):
            complete_block = block if len(complete) == len(block) else block[complete]
            result[..., start + complete] = statistic(complete_block)
        partly_missing = np.flatnonzero((n_missing > 0) & (n_missing < len(values)))
        for position in partly_missing:
            present = block[position][~is_missing[position]]
            result[..., [start + position]] = statistic(present[np.newaxis])
    return result


def quantiles(values: Array, shares: Sequence[float]) -> Array:
    """Each column's quantiles, in an array of shape (shares, columns)."""
    return by_column(values, lambda columns: np.quantile(columns, shares, axis=1, overwrite_input=True), (len(shares),))


def mean_and_std(values: Array) -> tuple[Array, Array]:
    """Each column's mean and standard deviation. That of a column that is constant up to rounding is exactly 0."""
    mean, std = by_column(values, lambda columns: np.array([columns.mean(axis=1), columns.std(axis=1)]), (2,))
    std[std <= _ROUNDING_ERROR * np.abs(mean)] = 0.0
    return mean, std


def column_variances(values: Matrix) -> Array:
    """Each column's variance, whether the values are sparse or not."""
    if isinstance(values, np.ndarray):
        return mean_and_std(values)[1] ** 2
    from sklearn.utils.sparsefuncs import mean_variance_axis

    return mean_variance_axis(values, axis=0)[1]


def min_and_max(values: Array) -> tuple[Array, Array]:
    """Each column's minimum and maximum; NaN for an empty column."""
    return np.fmin.reduce(values, axis=0), np.fmax.reduce(values, axis=0)


def find_binary_columns(values: Matrix) -> Array:
    """A mask of the columns that hold only 0 and 1."""
    if isinstance(values, np.ndarray):
        return ((values == 0) | (values == 1)).all(axis=0)
    others = values.indices[(values.data != 0) & (values.data != 1)]
    return np.bincount(others, minlength=values.shape[1]) == 0


def target_matrix(rows: Rows, task: Task) -> Array:
    """The target as columns of numbers: the value, the positive class, or a 0/1 column for each class."""
    if task.kind == "multiclass":
        return (rows.y[:, np.newaxis] == np.arange(len(task.classes))).astype(np.float64)
    return rows.y.astype(np.float64)[:, np.newaxis]


def sample_rows(rows: Rows, most: int, seed: int) -> Rows:
    """A random sample of at most `most` rows, in their order."""
    if len(rows) <= most:
        return rows
    return rows.take(sample_positions(len(rows), most, seed))
