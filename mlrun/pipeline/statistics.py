"""Statistics of training rows that several steps use. Gaps are ignored."""

from collections.abc import Callable, Sequence

import numpy as np

from mlrun.core.rows import Array, Matrix, Rows
from mlrun.core.task import Task

# Columns are worked on in blocks of about this many cells, so that a large table is never copied whole.
_BLOCK_CELLS = 1_000_000


def by_column(values: Array, statistic: Callable[[Array], Array], shape: tuple[int, ...] = ()) -> Array:
    """`statistic` of each column without its gaps, as an array of `(*shape, columns)`; NaN for an empty column.

    `statistic` gets a copy of some complete columns, one in each row, and reduces the last axis.
    This is several times faster than NumPy's `nan` functions.
    """
    result = np.full((*shape, values.shape[1]), np.nan)
    step = max(1, _BLOCK_CELLS // len(values))
    for start in range(0, values.shape[1], step):
        block = values[:, start : start + step].T.copy()
        gaps = np.isnan(block)
        counts = gaps.sum(axis=1)
        complete = np.flatnonzero(counts == 0)
        if len(complete):
            result[..., start + complete] = statistic(block if len(complete) == len(block) else block[complete])
        for place in np.flatnonzero((counts > 0) & (counts < len(values))):
            result[..., [start + place]] = statistic(block[place][~gaps[place]][np.newaxis])
    return result


def quantiles(values: Array, shares: Sequence[float]) -> Array:
    return by_column(values, lambda columns: np.quantile(columns, shares, axis=1, overwrite_input=True), (len(shares),))


def mean_and_deviation(values: Array) -> tuple[Array, Array]:
    """The deviation of a column that is constant up to rounding is exactly 0."""
    mean, deviation = by_column(values, lambda columns: np.array([columns.mean(axis=1), columns.std(axis=1)]), (2,))
    deviation[deviation <= 64 * np.finfo(np.float64).eps * np.abs(mean)] = 0.0
    return mean, deviation


def extremes(values: Array) -> tuple[Array, Array]:
    return np.fmin.reduce(values, axis=0), np.fmax.reduce(values, axis=0)


def are_flags(values: Matrix) -> Array:
    """Which columns hold only 0 and 1."""
    if isinstance(values, np.ndarray):
        return ((values == 0) | (values == 1)).all(axis=0)
    others = values.indices[(values.data != 0) & (values.data != 1)]
    return np.bincount(others, minlength=values.shape[1]) == 0


def outcomes(rows: Rows, task: Task) -> Array:
    """The target as columns of numbers: the value, the positive class, or a flag for each class."""
    if task.kind == "multiclass":
        return (rows.y[:, np.newaxis] == np.arange(len(task.classes))).astype(np.float64)
    return rows.y.astype(np.float64)[:, np.newaxis]


def sampled(rows: Rows, most: int, seed: int) -> Rows:
    """The rows, or a random `most` of them in their order."""
    if len(rows) <= most:
        return rows
    return rows.take(np.sort(np.random.default_rng(seed).choice(len(rows), most, replace=False)))
