"""What the out-of-fold errors show of a long tail, which a few test rows usually lack."""

import math

import numpy as np

from mlrun.core.predictions import Predictions
from mlrun.core.rows import Array
from mlrun.metrics.weights import row_weights

# Normal errors have a kurtosis of 3, and Laplace errors of 6.
_LONG_TAILED_KURTOSIS = 5.0
# Rows whose usual error differs by more than this factor are of another kind, and say nothing about each other's tail.
_MOST_UNLIKE = 2.0
_FEWEST_ROWS_FOR_INDEX = 100


def pooled_if_long_tailed(p: Predictions, out_of_fold: Predictions) -> Predictions | None:
    """Both sets of rows as one, where their errors are of like size and have a long tail."""
    if p.task.kind != "regression":
        return None
    own, others = (np.abs(each.actual - each.output) for each in (p, out_of_fold))
    smaller, larger = sorted(np.quantile(sizes, 0.75) for sizes in (own, others))
    sizes = np.concatenate([own, others])
    if larger > _MOST_UNLIKE * smaller or not sizes.any():
        return None
    squares = np.square(sizes / sizes.max())
    if np.square(squares).mean() < _LONG_TAILED_KURTOSIS * squares.mean() ** 2:
        return None
    return _pooled(p, out_of_fold)


def _pooled(first: Predictions, second: Predictions) -> Predictions:
    group = time = None
    if first.group is not None and second.group is not None:
        # Another file numbers its groups anew.
        group = np.concatenate([first.group, second.group + first.group.max() + 1])
    if first.time is not None and second.time is not None:
        time = np.concatenate([first.time, second.time])
    return Predictions(
        first.task,
        np.concatenate([first.actual, second.actual]),
        np.concatenate([first.output, second.output]),
        np.concatenate([weights / weights.mean() for weights in map(row_weights, (first, second))]),
        group,
        time,
    )


def lacks_a_mean(losses: Array) -> bool:
    """Whether Hill's estimate of the tail's weight is over 1, where a mean is infinite, by its standard error."""
    if len(losses) < _FEWEST_ROWS_FOR_INDEX:
        return False
    count = round(math.sqrt(len(losses)))
    ordered = np.partition(losses, -count - 1)
    threshold, largest = ordered[-count - 1], ordered[-count:]
    return bool(threshold > 0 and np.log(largest / threshold).mean() > 1 + 1 / math.sqrt(count))
