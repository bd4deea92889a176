"""Greedy ensemble selection (Caruana et al., 2004): add, again and again, the member that helps the mean most."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from mlrun.core.predictions import Predictions
from mlrun.core.rows import Array
from mlrun.engine.scoring import as_loss
from mlrun.metrics.measures import Measure

_STEPS = 25
_MOST_ROWS = 30_000


def greedy_weights(outputs: Sequence[Array], truth: Predictions, rows: Array, measure: Measure) -> Array:
    """Weights that sum to 1, learned from the given rows of the members' out-of-fold outputs."""
    rows = rows[:: len(rows) // _MOST_ROWS + 1]
    truth = truth.take(rows)
    if truth.task.is_classification:
        # Log loss, whatever the metric: it needs only the true class's probability, and it is steadier than a ranking.
        members = np.array([output[rows, truth.actual] for output in outputs])
        return _greedy(members, lambda mean: -np.average(np.log(mean + 1e-12), weights=truth.weight))
    members = np.array([output[rows] for output in outputs])
    return _greedy(members, lambda mean: as_loss(measure, measure.score(replace(truth, output=mean))))


def _greedy(members: Array, loss: Callable[[Array], float]) -> Array:
    counts, total = np.zeros(len(members)), np.zeros(members.shape[1])
    best, lowest = np.eye(len(members))[0], np.inf
    for step in range(1, _STEPS + 1):
        losses = np.nan_to_num([loss((total + member) / step) for member in members], nan=np.inf, posinf=np.inf)
        chosen = int(losses.argmin())
        counts[chosen] += 1
        total += members[chosen]
        if losses[chosen] < lowest:
            best, lowest = counts / step, losses[chosen]
    return best
