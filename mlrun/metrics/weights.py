"""Weighted means, and the influence of each row on one."""

from dataclasses import replace

import numpy as np

from mlrun.core.predictions import Predictions
from mlrun.core.rows import Array
from mlrun.metrics.declaration import Influence


def weighed_rows(p: Predictions) -> Predictions:
    """Without the rows of weight 0, which count for nothing."""
    if p.weight is None or p.weight.all():
        return p
    return replace(p.take(p.weight > 0), adjusted_r2=p.adjusted_r2)


def row_weights(p: Predictions) -> Array:
    return np.ones(len(p)) if p.weight is None else p.weight


def mean(values: Array, p: Predictions) -> float:
    return float(values.mean() if p.weight is None else (values * p.weight).sum() / p.weight.sum())


def effective_count(weights: Array) -> float:
    """Kish's count: this many equal weights would give a mean the same variance."""
    return float(weights.sum() ** 2 / np.square(weights).sum())


def unshrink(deviations: Array, shares: Array) -> Array:
    """Deviations from a mean are too small by the share that each has in it. For equal shares this is n / (n - 1)."""
    return deviations / np.sqrt(np.maximum(1 - shares, 1e-12))


def mean_influence(values: Array, weights: Array) -> Influence:
    shares = weights / weights.sum()
    return Influence(unshrink(shares * (values - (shares * values).sum()), shares), effective_count(weights))
