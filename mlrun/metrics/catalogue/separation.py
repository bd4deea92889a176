"""Lift and the Kolmogorov-Smirnov statistic: how far the scores set the positives apart at one place in the ranking."""

import math

import numpy as np

from mlrun.core.options import SHARE, Option
from mlrun.core.predictions import Predictions
from mlrun.metrics.curves import rankings
from mlrun.metrics.declaration import METRICS, Metric
from mlrun.metrics.weights import Influence, effective_sample_size, mean_influence, row_weights

# Another sample could put a cut anywhere within this many standard errors.
_PLAUSIBLE_ERRORS = 2
# The expected maximum of a Brownian bridge.
_BRIDGE_MAXIMUM = math.sqrt(math.pi / 8)


def _lift(predictions: Predictions, top: float) -> float:
    [ranking] = rankings(predictions)
    return float(ranking.recall_in_top(top)) / top


def _lift_influence(predictions: Predictions, top: float) -> Influence:
    """A row that enters the top pushes out one at the cut, so it counts by how it differs from the rows there."""
    [ranking] = rankings(predictions)
    weights = row_weights(predictions)
    shares = ranking.selection_rate
    # The one row at the cut is positive or not, so the lift there is read from the rows around it.
    reach = _PLAUSIBLE_ERRORS * math.sqrt(top * (1 - top) / effective_sample_size(weights))
    around = np.clip([top - reach, top + reach], 0, 1)
    lift_at_cut = np.ptp(ranking.recall_in_top(around)) / np.ptp(around)

    # Each row's part in the top. Rows that tie at the cut share what is left of it.
    cut = int(np.searchsorted(shares, top))
    share_above = shares[cut - 1] if cut else 0.0
    entries = ranking.entry_of_each_row()
    in_top = np.where(entries == cut, (top - share_above) / (shares[cut] - share_above), entries < cut)

    own_lift = (predictions.actual == 1) / ranking.precision[-1]
    linearised = in_top * (own_lift - lift_at_cut) / top - _lift(predictions, top) * own_lift
    positives = effective_sample_size(weights[predictions.actual == 1])
    return Influence(mean_influence(linearised, weights).rows, positives)


def _ks(predictions: Predictions) -> float:
    [ranking] = rankings(predictions)
    return float((ranking.recall - ranking.false_positive_rate).max())


def _ks_influence(predictions: Predictions) -> Influence:
    """The influence on the gap at the best cut, and how much choosing that cut among the nearly as good adds."""
    [ranking] = rankings(predictions)
    weights = row_weights(predictions)
    is_positive = predictions.actual == 1
    gaps = ranking.recall - ranking.false_positive_rate
    is_above = ranking.entry_of_each_row() <= gaps.argmax()
    positives = mean_influence(is_above[is_positive], weights[is_positive])
    negatives = mean_influence(is_above[~is_positive], weights[~is_positive])
    rows = np.empty(len(weights))
    rows[is_positive] = positives.rows
    rows[~is_positive] = -negatives.rows

    is_near = gaps >= gaps.max() - _PLAUSIBLE_ERRORS * np.linalg.norm(rows)
    noise_variance = (
        np.ptp(ranking.recall[is_near]) / positives.trials
        + np.ptp(ranking.false_positive_rate[is_near]) / negatives.trials
    )
    trials = min(positives.trials, negatives.trials)
    return Influence(rows, trials, bias=_BRIDGE_MAXIMUM * math.sqrt(noise_variance))


METRICS.add(
    Metric(
        "lift",
        "The rate of positives among the top-scored rows, as a multiple of their rate among all rows.",
        tasks=("classification",),
        reads="ranking",
        higher_is_better=True,
        function=_lift,
        options={"top": Option(0.1, "The share of the rows that counts as the top.", SHARE)},
        ceiling=lambda top: 1 / top,
        influence=_lift_influence,
        is_binary_only=True,
    )
)
METRICS.add(
    Metric(
        "ks",
        "The Kolmogorov-Smirnov statistic: the most by which recall exceeds the false positive rate at any threshold.",
        tasks=("classification",),
        reads="ranking",
        higher_is_better=True,
        function=_ks,
        bounds=(0, 1),
        influence=_ks_influence,
        is_binary_only=True,
    )
)
