"""ROC and precision-recall curves, thinned to what a plot can show."""

from typing import Literal

import numpy as np

from mlrun.core.predictions import Predictions
from mlrun.core.rows import Array
from mlrun.metrics.ranking import Ranking, rankings
from mlrun.metrics.weights import weighed_rows
from mlrun.results.run import Curve

MOST_POINTS = 400


def curves(p: Predictions, kind: Literal["roc", "pr"]) -> dict[str, Curve]:
    """Under `kind`, or `kind:LABEL` for each of several classes; empty when the rows hold only one class.

    A point counts the scores at or above its threshold as positive. The first, where none is, has no threshold.
    """
    p = weighed_rows(p)
    if not len(p) or p.actual.min() == p.actual.max():
        return {}
    return {
        kind if p.task.kind == "binary" else f"{kind}:{p.task.classes[ranking.label]}": _curve(ranking, kind)
        for ranking in rankings(p)
    }


def thinned(*series: Array) -> Array:
    """Positions spread evenly along a path, so that its steep parts keep their shape. Both ends are kept."""
    if len(series[0]) <= MOST_POINTS:
        return np.arange(len(series[0]))
    travelled = np.append(0, np.cumsum(np.abs(np.diff(series)).sum(axis=0)))
    reached = np.searchsorted(travelled, np.linspace(0, travelled[-1], MOST_POINTS // 2, endpoint=False))
    # The point before each keeps the corner at the foot of a long step, as ties make.
    return np.unique(np.concatenate([reached, np.maximum(reached - 1, 0), [len(travelled) - 1]]))


def _curve(ranking: Ranking, kind: str) -> Curve:
    if kind == "roc":
        x, y, start, chance = ranking.false_positive_rate, ranking.recall, 0.0, 0.5
    else:
        x, y, start, chance = ranking.recall, ranking.precision, 1.0, ranking.precision[-1]
    kept = thinned(x, y)
    return Curve(
        x=[0.0, *x[kept].tolist()],
        y=[start, *y[kept].tolist()],
        thresholds=[None, *ranking.scores[kept].tolist()],
        chance=chance,
    )
