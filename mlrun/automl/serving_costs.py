"""Rough costs of a fitted member in use: its time to predict a row, and its size in the model file.

Like the costs of fitting, they follow from shapes and parameters, never from a clock. The coefficients are empirical.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

from mlrun.automl.costs import n_outputs
from mlrun.ensembles.second_layer import TREE_PARAMS
from mlrun.models.boosters.leaf_masks import masking_nanoseconds, walking_nanoseconds
from mlrun.models.declaration import Params, Problem
from mlrun.models.gaussian_process.experts import rows_of_an_expert

# A text is slow to split into words, and leaves a sparse row with about this many of them.
_TEXT_NANOSECONDS = 10_000
_WORDS_PER_TEXT = 20
# A split on a word parts few rows from the rest, so trees grow deeper.
_DEPTH_FACTOR_ON_TEXT = 8
# A forest's split, and each number in a leaf.
FOREST_SPLIT_BYTES = 21
FOREST_OUTPUT_BYTES = 8
# `polynomial: engineered` searches for a row's neighbours among this many training rows at most, in two planes.
_ENGINEERED_NANOSECONDS = 8000
_MAX_NEIGHBOUR_POINTS = 50_000


@dataclass(frozen=True)
class ServingCost:
    """What a model costs in use. The time is for one row, on one ordinary core."""

    nanoseconds: float = 0
    size_bytes: float = 0

    def __add__(self, other: "ServingCost") -> "ServingCost":
        return ServingCost(self.nanoseconds + other.nanoseconds, self.size_bytes + other.size_bytes)

    def __mul__(self, factor: float) -> "ServingCost":
        return ServingCost(self.nanoseconds * factor, self.size_bytes * factor)


def serving_cost(model: str, params: Params, width: int, problem: Problem) -> ServingCost:
    """Return the cost of one fitted model with its steps, which make `width` columns.

    Outside `auto`'s portfolio, and for linear models, only the steps are counted.
    """
    n_texts = len(problem.text_columns)
    n_cells = len(problem.features) + _WORDS_PER_TEXT * n_texts if n_texts else width
    nanoseconds = 50 + 4 * n_cells + 10 * n_outputs(problem) + _TEXT_NANOSECONDS * n_texts
    steps = ServingCost(nanoseconds, 200 * width)
    if model not in _MODEL_COSTS:
        return steps
    given = {name: value for name, value in params.items() if value is not None}
    return steps + _MODEL_COSTS[model](given, width, problem)


def engineered_features_cost(problem: Problem) -> ServingCost:
    """Return what `polynomial: engineered` adds to the cost of one model."""
    n_points = 2 * min(problem.rows, _MAX_NEIGHBOUR_POINTS)
    return ServingCost(_ENGINEERED_NANOSECONDS, 8 * n_points * (2 + n_outputs(problem)))


def second_layer_cost(n_members: int, problem: Problem) -> ServingCost:
    """Return the cost of the trees that correct a blend."""
    return _lightgbm(TREE_PARAMS, (1 + n_members) * n_outputs(problem) + len(problem.features), problem)


def reading_nanoseconds(problem: Problem) -> float:
    """Return the time to read a row and to write its prediction, which is the same for any model."""
    return 100 + 20 * len(problem.features)


def forest_leaves(params: Params, problem: Problem) -> float:
    """Return about how many leaves each tree of a forest grows. A leaf that holds one class is split no further."""
    leaf_rows = params.get("min_samples_leaf", 1)
    if leaf_rows < 1:
        leaf_rows *= problem.rows
    rows_per_leaf = 1.5 * leaf_rows if leaf_rows > 1 else 1
    if problem.task.is_classification:
        rows_per_leaf += 1
    return min(problem.rows / rows_per_leaf, params.get("max_leaf_nodes", math.inf))


def _forest(params: Params, width: int, problem: Problem) -> ServingCost:
    n_trees = params.get("n_estimators", 100)
    n_leaves = forest_leaves(params, problem)
    n_values = len(problem.task.classes) or 1
    # Fully grown, a classifier's leaves hold one class each, and share their outputs.
    is_fully_grown = params.get("min_samples_leaf", 1) == 1 and "max_leaf_nodes" not in params
    n_stored_values = 0 if problem.task.is_classification and is_fully_grown else n_values
    depth = math.log2(1 + n_leaves) * (_DEPTH_FACTOR_ON_TEXT if problem.text_columns else 1)
    nanoseconds = width + n_trees * (8 * depth + n_values)
    return ServingCost(nanoseconds, n_trees * n_leaves * (FOREST_SPLIT_BYTES + FOREST_OUTPUT_BYTES * n_stored_values))


def _lightgbm(params: Params, width: int, problem: Problem) -> ServingCost:
    n_trees = params.get("n_estimators", 100) * n_outputs(problem)
    n_leaves = min(params.get("num_leaves", 31), max(2, problem.rows // max(1, params.get("min_child_samples", 20))))
    nanoseconds = walking_nanoseconds(n_trees, n_leaves)
    if not problem.text_columns:
        nanoseconds = min(nanoseconds, masking_nanoseconds(n_trees, n_leaves, width))
    return ServingCost(nanoseconds, n_trees * (90 + 40 * n_leaves))


def _catboost(params: Params, width: int, problem: Problem) -> ServingCost:
    n_values = params.get("iterations", 1000) * (1 + n_outputs(problem))
    n_levels = sum(len(feature.levels) for feature in problem.features)
    nanoseconds = 0.25 * n_values + 30 * len(problem.features)
    return ServingCost(nanoseconds, 5 * n_values * 2 ** params.get("depth", 6) + 40 * n_levels)


def _gaussian_process(params: Params, width: int, problem: Problem) -> ServingCost:
    max_rows = params["expert_rows"]
    # Regions are halved until they fit, and they overlap.
    is_divided = problem.rows > max_rows
    n_near_points = rows_of_an_expert(problem.rows, max_rows)
    n_stored_points = problem.rows * (1.4 if is_divided else 1)
    n_columns = width + n_outputs(problem)
    nanoseconds = n_near_points * (1.9 + 0.05 * n_columns) + 7 * width
    return ServingCost(nanoseconds, 4 * n_stored_points * n_columns + 8 * width**2)


def _network(params: Params, width: int, problem: Problem) -> ServingCost:
    hidden = params.get("hidden_layer_sizes", [100])
    layers = [width, *(hidden if isinstance(hidden, list | tuple) else [hidden]), n_outputs(problem)]
    n_weights = sum(before * after for before, after in pairwise(layers))
    return ServingCost(0.055 * n_weights, 4 * n_weights)


_MODEL_COSTS: dict[str, Callable[[Params, int, Problem], ServingCost]] = {
    "lightgbm": _lightgbm,
    "catboost": _catboost,
    "extra_trees": _forest,
    "random_forest": _forest,
    "gaussian_process": _gaussian_process,
    "mlp": _network,
}
