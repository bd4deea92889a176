"""Assigns new rows for the methods that only label their training rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mlrun.core.rows import Array, Rows
from mlrun.core.stored import stored
from mlrun.models.declaration import Fitted, Params
from mlrun.models.scikit import openmp_threads


def distance_of(estimator: Any) -> Params:
    """How an estimator measures distance, as arguments for `NearestNeighbors`."""
    given = {name: getattr(estimator, name, None) for name in ("metric", "p", "metric_params")}
    return {name: value for name, value in given.items() if value is not None}


def neighbour_index(points: Array, distance: Params) -> Any:
    from sklearn.neighbors import NearestNeighbors

    return NearestNeighbors(**distance).fit(points)


@stored("nearest_rows")
@dataclass(frozen=True, eq=False)
class NearestRows(Fitted):
    """A row joins the cluster of the nearest training row that has a reach, if it is within it; else it is noise.

    A copy of a training row always gets that row's label.
    """

    points: Array
    labels: Array
    # For each training row; negative where it draws no rows to its cluster.
    reach: Array
    distance: Params

    @cached_property
    def _anchors(self) -> tuple[Array, Any]:
        positions = np.flatnonzero(self.reach >= 0)
        return positions, neighbour_index(self.points[positions], self.distance)

    @cached_property
    def _label_of_row(self) -> dict[bytes, int]:
        return dict(zip(map(np.ndarray.tobytes, self.points), self.labels.tolist(), strict=True))

    def predict(self, rows: Rows, threads: int = 1) -> Array:
        labels = np.array([self._label_of_row.get(row.tobytes(), np.nan) for row in rows.values], dtype=np.float64)
        new = np.flatnonzero(np.isnan(labels))
        labels[new] = -1
        if len(new) and (self.reach >= 0).any():
            positions, index = self._anchors
            with openmp_threads(threads):
                distances, found = index.kneighbors(rows.values[new], 1)
            nearest = positions[found[:, 0]]
            labels[new] = np.where(distances[:, 0] <= self.reach[nearest], self.labels[nearest], -1)
        return labels

    def training_clusters(self) -> Array:
        return self.labels
