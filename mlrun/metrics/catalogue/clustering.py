"""Metrics of a clustering. Rows marked as noise count as one more cluster, as in scikit-learn."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from mlrun.core.predictions import Predictions
from mlrun.core.rows import Array
from mlrun.metrics.declaration import METRICS, Metric, Option, Undefined
from mlrun.metrics.tally import ratio
from mlrun.metrics.weights import row_weights

_WORKING_MEGABYTES = 16


def _any_cluster(p: Predictions) -> Predictions:
    if not (p.output >= 0).any():
        raise Undefined("every row is noise")
    return p


def _several_clusters(p: Predictions) -> Predictions:
    labels = np.unique(_any_cluster(p).output)
    # One cluster and a few outliers would score well, and divide nothing.
    if np.count_nonzero(labels >= 0) == 1:
        raise Undefined("there is only one cluster")
    if len(labels) == len(p):
        raise Undefined("every row is a cluster of its own")
    return p


class _Scatter:
    """Each cluster's weight and centre, and its rows' summed distances from that centre.

    scikit-learn's own indices take neither weights nor sparse features.
    """

    def __init__(self, p: Predictions) -> None:
        points: Any = p.points
        sizes = np.unique(p.output, return_counts=True)[1]
        # NumPy sorts small integers by radix, several times faster.
        from_zero = p.output + 1
        order = np.argsort(from_zero.astype(np.min_scalar_type(int(from_zero.max()))), kind="stable")
        self.weights, self.distances, self.squares = np.empty((3, len(sizes)))
        self.centres = np.empty((len(sizes), points.shape[1]))
        every_weight = row_weights(p)
        for cluster, rows in enumerate(np.split(order, np.cumsum(sizes)[:-1])):
            members, weights = points[rows], every_weight[rows]
            self.weights[cluster] = weights.sum()
            self.centres[cluster] = members.T @ weights / weights.sum()
            squares = _squared_distances(members, self.centres[cluster])
            self.distances[cluster], self.squares[cluster] = weights @ np.sqrt(squares), weights @ squares


def _squared_distances(points: Any, centre: Array) -> Array:
    if isinstance(points, np.ndarray):
        offsets = points - centre
        return np.einsum("ij,ij->i", offsets, offsets)
    return np.maximum(points.power(2) @ np.ones(len(centre)) - 2 * (points @ centre) + centre @ centre, 0)


def _silhouette(p: Predictions, sample: int) -> float:
    from sklearn import config_context
    from sklearn.metrics import silhouette_score

    if len(p) > sample:
        # A fixed draw, so that candidates are compared on the same rows.
        p = p.take(np.random.default_rng(0).choice(len(p), sample, replace=False))
    p = _several_clusters(p)
    with config_context(working_memory=_WORKING_MEGABYTES):
        return float(silhouette_score(p.points, p.output))


def _calinski_harabasz(p: Predictions) -> float:
    p = _several_clusters(p)
    scatter = _Scatter(p)
    if not scatter.squares.any():
        raise Undefined("the rows of each cluster are all the same")
    middle = np.average(scatter.centres, axis=0, weights=scatter.weights)
    between, count = scatter.weights @ _squared_distances(scatter.centres, middle), len(scatter.weights)
    return float(between / (count - 1) / (scatter.squares.sum() / (len(p) - count)))


def _davies_bouldin(p: Predictions) -> float:
    scatter = _Scatter(_several_clusters(p))
    radii = scatter.distances / scatter.weights
    overlaps = [
        ratio(radii + radius, np.sqrt(_squared_distances(scatter.centres, centre))).max()
        for radius, centre in zip(radii, scatter.centres, strict=True)
    ]
    return float(np.mean(overlaps))


def _model_figure(name: str, p: Predictions) -> float:
    if name not in p.model_figures:
        raise Undefined("only a mixture model (gmm) has a likelihood")
    return p.model_figures[name]


def _adjusted_rand(p: Predictions) -> float:
    from sklearn.metrics import adjusted_rand_score

    is_known = p.actual >= 0
    if not is_known.any():
        raise Undefined("no row has a known class (data.label)")
    return float(adjusted_rand_score(p.actual[is_known], p.output[is_known]))


def _declare(name: str, summary: str, function: Callable[..., float], *, higher: bool, **more: Any) -> None:
    METRICS.add(Metric(name, summary, ("clustering",), "clusters", higher, function, **more))


_declare(
    "silhouette",
    "How much nearer rows are to their own cluster than to the next; on a sample of large data.",
    _silhouette,
    higher=True,
    bounds=(-1, 1),
    options={"sample": Option(10_000, above=2, below=100_001)},
)
_declare(
    "inertia",
    "The sum of squared distances to the cluster means.",
    lambda p: float(_Scatter(_any_cluster(p)).squares.sum()),
    higher=False,
)
_declare("calinski_harabasz", "Variance between the clusters over that within them.", _calinski_harabasz, higher=True)
_declare("davies_bouldin", "The mean overlap of each cluster with its nearest.", _davies_bouldin, higher=False)
for _name, _author in (("aic", "Akaike's"), ("bic", "The Bayesian")):
    _summary = f"{_author} information criterion of a mixture model."
    _declare(_name, _summary, partial(_model_figure, _name), higher=False, bounds=(-np.inf, np.inf))
_declare("adjusted_rand", "Agreement with data.label, where 0 is chance.", _adjusted_rand, higher=True, bounds=(-1, 1))
