"""How much a score changes from one period, or one small set of groups, to the next.

The scored rows are one such set, and cannot show this themselves. The out-of-fold predictions hold several more.
"""

import math
from collections.abc import Callable

import numpy as np

from mlrun.core.predictions import Predictions
from mlrun.core.rows import Array
from mlrun.metrics.bounds import t_quantile
from mlrun.metrics.dependence import FEWEST_UNITS, separate_parts
from mlrun.metrics.measures import Measure
from mlrun.metrics.weights import effective_count, row_weights

_PARTS = 5
# From this many groups on, the scored rows show the variation between groups well enough.
_AMPLE_GROUPS = 40
# With fewer rows to a group, the groups are mostly single rows and a few copies.
_FEWEST_ROWS_PER_GROUP = 2

Scale = tuple[Callable[[Array], Array], Callable[[Array], Array]]


def next_score_bounds(
    measure: Measure, p: Predictions, out_of_fold: Predictions, limits: tuple[float, float]
) -> tuple[float, float] | None:
    """A 95% prediction interval for the score on the next period, or on other groups. None where neither applies."""
    is_in_time = p.time is not None and out_of_fold.time is not None
    if not is_in_time and (out_of_fold.group is None or not _has_few_groups(p)):
        return None
    parts = separate_parts(out_of_fold, _PARTS)
    scores = [measure.score(out_of_fold.take(parts == part)) for part in np.unique(parts)]
    forward, backward = _steady_scale(*limits)
    with np.errstate(divide="ignore"):
        steady = forward(np.array([*scores, measure.score(p)]))
    steady = steady[np.isfinite(steady)]
    if len(steady) < FEWEST_UNITS:
        return None
    if is_in_time:
        # As in a random walk: the next score is the last, plus a step like the earlier steps.
        centre, error = steady[-1], math.sqrt(np.mean(np.square(np.diff(steady))))
    else:
        centre, error = steady.mean(), steady.std(ddof=1) * math.sqrt(1 + 1 / len(steady))
    with np.errstate(over="ignore"):
        ends = backward(centre + t_quantile(len(steady) - 1) * error * np.array([-1, 1]))
    return float(ends.min()), float(ends.max())


def _has_few_groups(p: Predictions) -> bool:
    if p.group is None:
        return False
    weights = row_weights(p)
    groups = effective_count(np.bincount(np.unique(p.group, return_inverse=True)[1], weights))
    return groups < _AMPLE_GROUPS and effective_count(weights) >= _FEWEST_ROWS_PER_GROUP * groups


def _steady_scale(least: float, most: float) -> Scale:
    """A transform, and its inverse, under which a score varies about as much wherever it lies in its range."""
    if math.isfinite(most - least):
        return (
            lambda score: np.arcsin(np.sqrt(np.clip((score - least) / (most - least), 0, 1))),
            lambda angle: least + (most - least) * np.square(np.sin(np.clip(angle, 0, math.pi / 2))),
        )
    if math.isfinite(least):
        return lambda score: np.log(score - least), lambda log: least + np.exp(log)
    if math.isfinite(most):
        return lambda score: np.log(most - score), lambda log: most - np.exp(log)
    return np.asarray, np.asarray
