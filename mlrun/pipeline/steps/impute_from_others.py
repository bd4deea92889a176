"""Imputers that estimate a gap from the row's other numeric columns."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mlrun.core.rows import Array, Rows
from mlrun.core.stored import stored
from mlrun.pipeline.declaration import Learned, StepContext, step
from mlrun.pipeline.estimated_fill import BATCH, prepare_fill
from mlrun.pipeline.options import Option, one_of, whole

# The most columns that one column is regressed on.
_PREDICTORS = 50
# KNNImputer passes over its distances many times, so they are made in pieces that stay in the processor's cache.
_DISTANCE_MEGABYTES = 6
# Up to this width, all axes of the covariance matrix come sooner than a few from a randomised SVD.
_MOST_COLUMNS_EXACTLY = 300


def _max_rows(default: int) -> Option:
    return Option(default, "Learn from a sample of this many training rows when there are more.", whole(2))


def _on_grid(table: Array) -> Array:
    """Sums of products of such values are exact, so rounding cannot break a tie differently in another batch."""
    return np.round(table * 2**16) / 2**16


@stored("step.donors")
@dataclass(frozen=True, eq=False)
class KnnImputer:
    table: Array
    neighbours: int
    weights: str

    def complete(self, table: Array) -> Array:
        from sklearn import config_context
        from sklearn.impute import KNNImputer

        imputer = KNNImputer(n_neighbors=self.neighbours, weights=self.weights).fit(self.table)
        with config_context(working_memory=_DISTANCE_MEGABYTES):
            return imputer.transform(_on_grid(table))


@step(
    "impute",
    "knn",
    "The mean of the nearest training rows, by standardised distance.",
    options={
        "k": Option(5, "How many neighbours.", whole(1), ("n_neighbors", "k_neighbors")),
        "weights": Option("uniform", "Whether nearer ones count for more.", one_of("uniform", "distance")),
        "max_rows": _max_rows(5000),
    },
    reads_all_columns=True,
)
def knn(rows: Rows, context: StepContext, k: int, weights: str, max_rows: int) -> Learned:
    fill, table = prepare_fill(rows, context, max_rows)
    return Learned(replace(fill, estimator=KnnImputer(_on_grid(table), k, weights)))


@stored("step.linear_guess")
@dataclass(frozen=True, eq=False)
class LinearGuess:
    weights: Array
    intercept: float

    def predict(self, table: Array) -> Array:
        return table @ self.weights + self.intercept


@stored("step.chained_guesses")
@dataclass(frozen=True, eq=False)
class IterativeImputer:
    """Starts every gap at the mean, then replays the fitted regressions in their order."""

    columns: tuple[int, ...]
    predictors: tuple[Array, ...]
    models: tuple[Any, ...]

    def complete(self, table: Array) -> Array:
        gaps = np.isnan(table)
        table = np.nan_to_num(table)
        for column, predictors, model in zip(self.columns, self.predictors, self.models, strict=True):
            if (wanted := gaps[:, column]).any():
                table[wanted, column] = model.predict(table[np.ix_(wanted, predictors)])
        return table


def _chain(table: Array, estimator: Any, rounds: int, seed: int) -> IterativeImputer:
    from sklearn import impute
    from sklearn.experimental import enable_iterative_imputer  # noqa: F401

    imputer = impute.IterativeImputer(
        estimator, max_iter=rounds, n_nearest_features=_PREDICTORS, skip_complete=True, random_state=seed
    )
    sequence = imputer.fit(table).imputation_sequence_
    return IterativeImputer(
        columns=tuple(int(link.feat_idx) for link in sequence),
        predictors=tuple(link.neighbor_feat_idx for link in sequence),
        models=tuple(link.estimator for link in sequence),
    )


def _rounds(default: int) -> Option:
    return Option(default, "The most passes over the columns.", whole(1), ("rounds",))


@step(
    "impute",
    "regression",
    "Chained Bayesian ridge regressions of each column with gaps on the others.",
    options={"max_iter": _rounds(10), "max_rows": _max_rows(50_000)},
    reads_all_columns=True,
)
def regression(rows: Rows, context: StepContext, max_iter: int, max_rows: int) -> Learned:
    from sklearn.linear_model import BayesianRidge

    fill, table = prepare_fill(rows, context, max_rows)
    chain = _chain(table, BayesianRidge(), max_iter, context.seed)
    lines = tuple(LinearGuess(model.coef_, float(model.intercept_)) for model in chain.models)
    return Learned(replace(fill, estimator=replace(chain, models=lines)))


@step(
    "impute",
    "forest",
    "Chained forests of each column with gaps on the others, as in missForest.",
    options={
        "n_estimators": Option(20, "Trees in each forest.", whole(1), ("trees",)),
        "max_iter": _rounds(2),
        "max_rows": _max_rows(5000),
    },
    reads_all_columns=True,
)
def forest(rows: Rows, context: StepContext, n_estimators: int, max_iter: int, max_rows: int) -> Learned:
    from sklearn.ensemble import ExtraTreesRegressor

    fill, table = prepare_fill(rows, context, max_rows)
    trees = ExtraTreesRegressor(n_estimators, min_samples_leaf=5, random_state=context.seed)
    return Learned(replace(fill, estimator=_chain(table, trees, max_iter, context.seed)))


@stored("step.low_rank")
@dataclass(frozen=True, eq=False)
class LowRank:
    """Probabilistic PCA: a row's factors are estimated from the values that it has."""

    # Shape (columns, rank), scaled by each factor's deviation.
    loadings: Array
    noise: float

    def complete(self, table: Array) -> Array:
        gaps = np.isnan(table)
        # Rows with gaps in the same columns share one inverse.
        patterns = np.packbits(np.ascontiguousarray(gaps), axis=1)
        _, examples, pattern = np.unique(
            patterns.view(f"V{patterns.shape[1]}")[:, 0], return_index=True, return_inverse=True
        )
        seen = self.loadings * ~gaps[examples, :, np.newaxis]
        covariances = np.linalg.inv(seen.mT @ seen + self.noise * np.eye(self.loadings.shape[1]))
        factors = np.einsum("ijk,ik->ij", covariances[pattern], np.where(gaps, 0, table) @ self.loadings)
        return np.where(gaps, factors @ self.loadings.T, table)


def _main_axes(table: Array, rank: int, seed: int) -> tuple[Array, Array]:
    """The sums of squares along the `rank` longest axes, and those axes as columns."""
    if table.shape[1] <= _MOST_COLUMNS_EXACTLY:
        squares, axes = np.linalg.eigh(table.T @ table)
        return squares[-rank:], axes[:, -rank:]
    from sklearn.utils.extmath import randomized_svd

    _, singular, directions = randomized_svd(table, rank, random_state=seed)
    return singular**2, directions.T


def _factorise(table: Array, rank: int, seed: int) -> LowRank:
    squares, axes = _main_axes(table, rank, seed)
    variances = squares / len(table)
    noise = max((np.vdot(table, table) / len(table) - variances.sum()) / max(table.shape[1] - rank, 1), 1e-6)
    return LowRank(axes * np.sqrt(np.maximum(variances - noise, 0)), float(noise))


@step(
    "impute",
    "matrix",
    "Low-rank matrix completion.",
    options={
        "rank": Option(
            None, "How many factors; by default half the columns, up to 10.", whole(1), ("n_components", "k")
        ),
        "max_iter": _rounds(20),
        "max_rows": _max_rows(20_000),
    },
    reads_all_columns=True,
)
def matrix(rows: Rows, context: StepContext, rank: int | None, max_iter: int, max_rows: int) -> Learned:
    fill, table = prepare_fill(rows, context, max_rows)
    rank = max(1, min(rank or min(table.shape[1] // 2, 10), table.shape[1] - 1, len(table)))
    incomplete = np.flatnonzero(np.isnan(table).any(axis=1))
    completed = np.nan_to_num(table)
    model = _factorise(completed, rank, context.seed)
    for _ in range(max_iter - 1 if len(incomplete) else 0):
        for batch in np.array_split(incomplete, len(incomplete) // BATCH + 1):
            completed[batch] = model.complete(table[batch])
        model = _factorise(completed, rank, context.seed)
    return Learned(replace(fill, estimator=model))
