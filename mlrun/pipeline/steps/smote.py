"""SMOTE. imbalanced-learn's does not tell which row a new one came from, which its weight, group and time need."""

from dataclasses import replace

import numpy as np

from mlrun.core.rows import Array, Matrix, Rows
from mlrun.pipeline.declaration import PlanContext, StepContext
from mlrun.pipeline.options import Option, Options, whole
from mlrun.pipeline.statistics import are_flags, mean_and_deviation
from mlrun.pipeline.steps.balance import RATIO, balance_step, plan_growth, shortfalls, with_copies

# In the search for neighbours, a category's rarer levels count as one.
_MOST_LEVELS = 32


def _plan_smote(options: Options, site: PlanContext) -> Options:
    return {**plan_growth(options, site), "categories": [column.name for column in site.outline.of_type("categorical")]}


def _points(values: Matrix, is_code: Array, is_continuous: Array) -> Matrix:
    """One class's rows as points, where no column counts for more because of its units."""
    from sklearn.preprocessing import OneHotEncoder, maxabs_scale

    if not isinstance(values, np.ndarray):
        return maxabs_scale(values)
    deviations = mean_and_deviation(values)[1]
    points = (values / np.where(is_continuous & (deviations > 0), deviations, 1.0))[:, ~is_code]
    if not is_code.any():
        return points
    levels = OneHotEncoder(max_categories=_MOST_LEVELS, sparse_output=False).fit_transform(values[:, is_code])
    return np.hstack([points, levels])


def _neighbours(points: Matrix, most: int) -> Array:
    """Each point's nearest others. A lone point has only itself, and is copied."""
    from sklearn.neighbors import NearestNeighbors

    count = min(most, points.shape[0] - 1)
    if count == 0:
        return np.zeros((1, 1), dtype=np.intp)
    return NearestNeighbors(n_neighbors=count).fit(points).kneighbors(return_distance=False)


def _between(sources: Matrix, others: Matrix, shares: Array, is_continuous: Array) -> Matrix:
    if isinstance(sources, np.ndarray):
        return sources + (others - sources) * shares[:, np.newaxis] * is_continuous
    return sources + (others - sources).multiply(shares[:, np.newaxis]).multiply(is_continuous)


@balance_step(
    "smote",
    "Add rows between neighbours of the smaller classes. Categories and flags come from the nearer of the two.",
    options={
        "ratio": RATIO,
        "k_neighbors": Option(
            5, "Neighbours to choose from; fewer in a smaller class.", whole(1), ("k", "n_neighbors")
        ),
    },
    plan=_plan_smote,
    needs_complete=True,
)
def smote(rows: Rows, context: StepContext, ratio: float, k_neighbors: int, categories: list[str]) -> list[Rows]:
    rng = np.random.default_rng(context.seed)
    # Native and ordinal codes keep their column's name.
    is_code = np.isin(rows.names, categories)
    is_continuous = ~(is_code | are_flags(rows.values))
    sources, blocks = [], [rows.values]
    for members, lacking in shortfalls(rows, ratio):
        values = rows.values[members]
        neighbours = _neighbours(_points(values, is_code, is_continuous), k_neighbors)
        first = rng.integers(len(members), size=lacking)
        second = neighbours[first, rng.integers(neighbours.shape[1], size=lacking)]
        shares = rng.random(lacking)
        nearer, farther = np.where(shares <= 0.5, [first, second], [second, first])
        sources.append(members[nearer])
        blocks.append(_between(values[nearer], values[farther], np.minimum(shares, 1 - shares), is_continuous))
    grown = with_copies(rows.without_features(), sources)
    return [replace(grown, values=_stacked(blocks), features=rows.features)]


def _stacked(blocks: list[Matrix]) -> Matrix:
    if isinstance(blocks[0], np.ndarray):
        return np.vstack(blocks)
    from scipy import sparse

    return sparse.vstack(blocks, format="csr")
