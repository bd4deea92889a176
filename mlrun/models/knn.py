"""k nearest neighbours. One query for the largest k answers every smaller one, under both kinds of `weights`."""

from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import numpy as np

from mlrun.config.settings import Space
from mlrun.core.capabilities import Capabilities
from mlrun.core.errors import ConfigError
from mlrun.core.rows import Array, Matrix, Rows
from mlrun.core.stored import stored
from mlrun.core.threads import limit_threads
from mlrun.models.declaration import MODELS, FitContext, Fitted, FittedPath, Params, Problem, Setting
from mlrun.models.protocols import PathModel, SubmodelPath, params_at
from mlrun.models.scikit import ScikitModel
from mlrun.models.scores import shares

_BLOCK_ROWS = 4096
# Distances this close may be ordered either way by rounding.
_TIED = 1e-9
# A path asks for this many more neighbours than it needs, to see where a run of ties ends.
_EXTRA_NEIGHBOURS = 8


@stored("neighbours")
@dataclass(frozen=True)
class Neighbours(Fitted):
    """A fitted kNN model: the training rows, and how their votes are counted."""

    values: Matrix
    target: Array
    # 0 for regression.
    classes: int
    count: int
    by_distance: bool
    # The parameters of scikit-learn's search.
    search: Params
    # Each training row's vote counts this much.
    weight: Array | None = None
    _indexes: dict[bool, Any] = field(default_factory=dict, init=False, repr=False, compare=False)

    def predict(self, rows: Rows, threads: int = 1) -> Array:
        distances, positions = self.nearest(rows.values, self.count, self.count, threads)
        return self.vote(distances, positions)

    def is_exhaustive(self, count: int) -> bool:
        """Whether the library would give up its tree for this many neighbours, which changes how ties fall."""
        return count >= len(self.target) // 2

    def nearest(self, values: Matrix, count: int, planned_count: int, threads: int) -> tuple[Array, Array]:
        """Distances and positions, nearest first, by the search that the library picks for k = `planned_count`."""
        from sklearn.neighbors import NearestNeighbors

        exhaustive = self.is_exhaustive(planned_count)
        if exhaustive not in self._indexes:
            self._indexes[exhaustive] = NearestNeighbors(n_neighbors=planned_count, **self.search).fit(self.values)

        def query(start: int) -> tuple[Array, Array]:
            block = values[start : start + _BLOCK_ROWS]
            # With its own threads, the library settles ties differently for each thread count.
            with limit_threads(1):
                return self._indexes[exhaustive].kneighbors(block, min(count, len(self.target)))

        with ThreadPoolExecutor(threads) as pool:
            distances, positions = zip(*pool.map(query, range(0, values.shape[0], _BLOCK_ROWS)), strict=True)
        return np.vstack(distances), np.vstack(positions)

    def vote(self, distances: Array, positions: Array) -> Array:
        """The task's output from each row's neighbours: a weighted mean, or the classes' shares of the votes."""
        targets = self.target[positions]
        weights = np.ones(distances.shape)
        if self.by_distance:
            exact = distances == 0
            inverse_distances = 1 / np.where(exact, 1, distances)
            # Where a row has exact copies among its neighbours, only they vote.
            weights = np.where(exact.any(axis=1, keepdims=True), exact, inverse_distances)
        if self.weight is not None:
            weights *= self.weight[positions]
        if not self.classes:
            return (targets * weights).sum(axis=1) / weights.sum(axis=1)
        cells = targets + self.classes * np.arange(len(targets))[:, None]
        votes = np.bincount(cells.ravel(), weights.ravel(), len(cells) * self.classes)
        return shares(votes.reshape(len(cells), -1))

    def votes_differ(self, positions: Array) -> Array:
        """For each row and each cut between neighbours: would the two count differently at the same distance?"""
        differ = np.diff(self.target[positions], axis=1) != 0
        return differ if self.weight is None else differ | (np.diff(self.weight[positions], axis=1) != 0)


@dataclass(frozen=True)
class NeighboursPath(FittedPath):
    """The models for every k and both kinds of weights, which share one query."""

    model: Neighbours

    def at(self, value: Any) -> Neighbours:
        params = params_at(value, "n_neighbors")
        by_distance = params["weights"] == "distance" if "weights" in params else self.model.by_distance
        return replace(self.model, count=params.get("n_neighbors", self.model.count), by_distance=by_distance)

    def predict_each(self, rows: Rows, values: Sequence[Any], threads: int = 1) -> Iterable[Array]:
        models = [self.at(value) for value in values]
        counts = [model.count for model in models]
        queried = max(counts) + _EXTRA_NEIGHBOURS
        distances, positions = self.model.nearest(rows.values, queried, min(counts), threads)
        has_all_rows = queried >= len(self.model.target)
        ambiguous = _ambiguous_cuts(distances, self.model.votes_differ(positions), has_all_rows)

        @cache
        def query_again(count: int) -> tuple[Array, Array]:
            return self.model.nearest(rows.values[ambiguous[:, count - 1]], count, count, threads)

        for model, count in zip(models, counts, strict=True):
            output = model.vote(distances[:, :count], positions[:, :count])
            if count < distances.shape[1] and ambiguous[:, count - 1].any():
                output[ambiguous[:, count - 1]] = model.vote(*query_again(count))
            yield output


def _ambiguous_cuts(distances: Array, votes_differ: Array, complete: bool) -> Array:
    """For each row and each cut between neighbours: does it part equally distant rows that may vote differently?

    Only a query for that very k tells which of them the library would keep.
    """
    tied = np.diff(distances**2, axis=1) <= _TIED * (distances[:, 1:] ** 2 + 1e-3)
    # Number the runs of tied neighbours, and mark those whose votes differ or whose end was not seen.
    run = np.cumsum(np.column_stack([np.ones(len(tied), dtype=bool), ~tied])).reshape(distances.shape)
    mixed = np.zeros(run[-1, -1] + 1, dtype=bool)
    mixed[run[:, 1:][tied & votes_differ]] = True
    mixed[run[:, -1]] |= not complete
    return tied & mixed[run[:, 1:]]


@MODELS.declare
class Knn(ScikitModel, PathModel):
    """scikit-learn finds the neighbours; the votes are counted here, so that they can take row weights."""

    name = "knn"
    summary = "The vote or mean of the k nearest training rows; of all of them where there are fewer than k."
    estimators = {
        "classification": "sklearn.neighbors.KNeighborsClassifier",
        "regression": "sklearn.neighbors.KNeighborsRegressor",
    }
    default_capabilities = Capabilities(sparse=True, needs_scaling=True)
    complexity = {"n_neighbors": -1}
    reads_weight_units = False

    def defaults(self, given: Setting, problem: Problem) -> Params:
        rows_per_class = problem.rows / (len(problem.task.classes) or 8)
        count = int(np.clip(rows_per_class**0.5 / 2, 3, 25))
        # An odd count cannot tie between two classes.
        return {"n_neighbors": count if count % 2 else count + 1}

    def space(self, given: Setting, problem: Problem) -> Space:
        counts = [1, 2, 3, 5, 7, 9, 11, 15, 19, 25, 35, 51, 75, 101]
        return {
            "n_neighbors": [k for k in counts if k == 1 or k < problem.rows / 3],
            "weights": ["uniform", "distance"],
        }

    def check(self, setting: Setting, problem: Problem) -> None:
        super().check(setting, problem)
        if setting.params.get("metric") == "precomputed":
            raise ConfigError("The rows hold features, not distances.", key="params.metric")
        if setting.params.get("n_neighbors", 5) is None:
            raise ConfigError("n_neighbors must be a whole number.", key="params.n_neighbors")

    def fit_one(self, rows: Rows, setting: Setting, context: FitContext) -> Neighbours:
        search = self.library_params(setting, context.task)
        count = search.pop("n_neighbors", 5)
        by_distance = search.pop("weights", None) == "distance"
        voters = rows if rows.weight is None else rows.take(np.flatnonzero(rows.weight))
        return Neighbours(voters.values, voters.y, len(context.task.classes), count, by_distance, search, voters.weight)

    def path(self, setting: Setting, problem: Problem) -> SubmodelPath | None:
        return SubmodelPath("n_neighbors")

    def further_paths(self, setting: Setting, problem: Problem) -> Sequence[SubmodelPath]:
        return [SubmodelPath("weights")]

    def fit_path(self, rows: Rows, setting: Setting, values: Sequence[Any], context: FitContext) -> FittedPath:
        return NeighboursPath(self.fit_one(rows, setting, context))
