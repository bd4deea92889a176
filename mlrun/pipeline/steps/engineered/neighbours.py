"""The mean target of a row's nearest neighbours in the plane of two numeric columns, such as latitude and longitude."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mlrun.core.rows import Array, Rows, sample_positions
from mlrun.core.stored import stored
from mlrun.pipeline.declaration import StepContext, StepResult
from mlrun.pipeline.stages import take_columns
from mlrun.pipeline.steps.engineered.means import Columns, CrossFitter, Outcomes, derived_feature
from mlrun.pipeline.steps.transform import Ranks, quantile

NEIGHBOUR_COUNTS = (4, 16)
_MAX_KNOWN_ROWS = 50_000
_QUANTILES = 256
# Ranks lie between 0 and 1, so rows with a missing value are neighbours of each other first.
_MISSING_RANK = -1.0
# Breaks ties at random, where the file's order might follow the target. It also keeps the search tree balanced.
_JITTER = 1e-7
_BLOCK_ROWS = 20_000


def fit_ranks(rows: Rows, columns: Columns, context: StepContext) -> Ranks:
    """The ranks of these columns' values, which make distances independent of their units."""
    ranks = quantile(take_columns(rows, columns), context, "uniform", _QUANTILES).transform
    assert isinstance(ranks, Ranks)
    return ranks


def ranked_points(rows: Rows, columns: Columns, ranks: Ranks) -> Array:
    """Each row's ranks in these columns."""
    return np.nan_to_num(ranks.apply(take_columns(rows, columns)), nan=_MISSING_RANK)


@stored("step.neighbour_means")
@dataclass(frozen=True, eq=False)
class NeighbourMeans:
    """Gives the weighted mean target of the nearest known points, for each count of neighbours."""

    columns: Columns
    ranks: Ranks
    counts: tuple[int, ...]
    points: Array
    # Shape (points, outputs).
    targets: Array
    weight: Array

    def apply(self, rows: Rows) -> Array:
        return self.at(ranked_points(rows, self.columns, self.ranks))

    def at(self, points: Array) -> Array:
        """The means around these ranked points."""
        blocks = np.array_split(points, len(points) // _BLOCK_ROWS + 1)
        return np.concatenate([self._means(block) for block in blocks])

    def _means(self, points: Array) -> Array:
        n_nearest = min(max(self.counts), len(self.points))
        _, nearest = self._tree.query(points, list(range(1, n_nearest + 1)))
        weight = self.weight[nearest][:, :, np.newaxis]
        weighted = weight * self.targets[nearest]
        return np.hstack([weighted[:, :count].sum(axis=1) / weight[:, :count].sum(axis=1) for count in self.counts])

    @cached_property
    def _tree(self) -> Any:
        from scipy.spatial import KDTree

        return KDTree(self.points)


def fit_neighbour_means(rows: Rows, columns: Columns, cross_fitter: CrossFitter, context: StepContext) -> StepResult:
    """New columns with the mean target of the nearest rows in `columns`. Every row's weight must be positive."""
    ranks = fit_ranks(rows, columns, context)
    points = ranked_points(rows, columns, ranks)
    jittered = points + _JITTER * np.random.default_rng(0).random(points.shape)

    def remember(known: Array, target: Outcomes) -> NeighbourMeans:
        kept = sample_positions(len(known), _MAX_KNOWN_ROWS)
        return NeighbourMeans(columns, ranks, NEIGHBOUR_COUNTS, known[kept], target.values[kept], target.weight[kept])

    features = tuple(
        derived_feature(rows, columns, f"nearest{count}({name})")
        for count in NEIGHBOUR_COUNTS
        for name in cross_fitter.target.names
    )
    training = np.zeros((len(rows), len(features)))
    for fold, target in cross_fitter.folds:
        training[fold.valid] = remember(jittered[fold.train], target).at(points[fold.valid])
    return StepResult(remember(jittered, cross_fitter.target), features, training)
