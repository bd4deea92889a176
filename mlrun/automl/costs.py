"""Rough costs of `auto`'s models, in seconds on one ordinary core for `ESTIMATED_FOLDS` folds.

They follow from the table's shape alone, never from a clock, so that `fit` tries the same models on any machine. The
coefficients are empirical.
"""

import math

from mlrun.models.boosters.sizing import column_count
from mlrun.models.declaration import Problem
from mlrun.models.gaussian_process.model import expert_rows

ESTIMATED_FOLDS = 5

# A Gaussian process keeps its training rows, and learns a matrix with a cell for each pair of columns.
_MAX_PROCESS_CELLS = 5_000_000
_MAX_PROCESS_COLUMNS = 400
# Choosing the ratios takes about as long as boosting on this many more columns.
_RATIO_COLUMNS = 30
_ENGINEERED_COLUMNS = 50
_MAX_ONE_HOT_LEVELS = 30
_MANY_CLASSES = 10
_MAX_LINEAR_COEFFICIENTS = 1000
# While a forest grows, each of its nodes holds a number for every class.
_MAX_TREE_CELLS = 1_000_000


def lightgbm_seconds(problem: Problem, added_columns: int = 0) -> float:
    """Return the cost of LightGBM with early stopping."""
    seconds_per_row = 1e-4 + 6e-6 * (column_count(problem) + added_columns) ** 0.9
    return problem.rows * seconds_per_row * n_outputs(problem)


def lightgbm_with_ratios_seconds(problem: Problem) -> float:
    """Return the cost of LightGBM after the step that adds ratios of the columns."""
    return lightgbm_seconds(problem, _RATIO_COLUMNS)


def lightgbm_engineered_seconds(problem: Problem) -> float:
    """Return the cost of LightGBM after `polynomial: engineered`."""
    return lightgbm_seconds(problem, _ENGINEERED_COLUMNS)


def catboost_seconds(problem: Problem) -> float:
    """Return the cost of CatBoost with early stopping."""
    return 3 * lightgbm_seconds(problem)


def linear_seconds(problem: Problem) -> float:
    """Return the cost of logistic or ridge regression."""
    n_coefficients = min(_encoded_width(problem) * n_outputs(problem), _MAX_LINEAR_COEFFICIENTS)
    if problem.text_columns:
        n_coefficients = 0
    scale = 5000 if problem.task.is_classification else 50_000
    return 5e-6 * problem.rows * (1 + n_coefficients**2 / scale)


def lda_seconds(problem: Problem) -> float:
    """Return the cost of linear discriminant analysis."""
    width = _encoded_width(problem)
    return problem.rows * (1e-6 + 2e-9 * width**2 + 1e-7 * n_outputs(problem))


def knn_seconds(problem: Problem) -> float:
    """Return the cost of nearest neighbours."""
    return problem.rows * (3e-11 * problem.rows * (100 + _encoded_width(problem)) + 1e-7 * n_outputs(problem))


def mlp_seconds(problem: Problem) -> float:
    """Return the cost of the neural network at its usual number of epochs."""
    many_classes_factor = 2.2 if has_many_classes(problem) else 1
    return 4.5e-4 * problem.rows * (1 + _encoded_width(problem) / 600) * many_classes_factor


def gaussian_process_seconds(problem: Problem, max_expert_rows: int | None = None) -> float:
    """Return the cost of the Gaussian process, which is infinite for a table that is too large for it."""
    width = _encoded_width(problem)
    if width > _MAX_PROCESS_COLUMNS or width * problem.rows > _MAX_PROCESS_CELLS:
        return math.inf
    kernel_seconds = 0.25 * (1 + (width / 150) ** 2)
    rows_per_expert = min(0.8 * problem.rows, max_expert_rows or expert_rows(problem))
    output_seconds = 2.5e-6 * problem.rows * n_outputs(problem) if has_many_classes(problem) else 0
    return kernel_seconds + output_seconds + problem.rows * 4e-11 * rows_per_expert**2 * (1 + width / 300)


def tree_seconds(problem: Problem) -> float:
    """Return the cost of one tree of a forest."""
    if has_many_classes(problem) and problem.rows * n_outputs(problem) > _MAX_TREE_CELLS:
        return math.inf
    if problem.task.is_classification:
        return problem.rows * (1.2e-6 + 2.2e-7 * _encoded_width(problem) ** 0.5 + 5e-8 * n_outputs(problem))
    return problem.rows * (2e-6 + 1e-6 * _encoded_width(problem) ** 0.5)


def n_outputs(problem: Problem) -> int:
    """Return the number of scores that a model gives for a row."""
    return len(problem.task.classes) if problem.task.kind == "multiclass" else 1


def has_many_classes(problem: Problem) -> bool:
    """Return whether the classes, more than the rows and columns, decide what a model costs."""
    return n_outputs(problem) > _MANY_CLASSES


def _encoded_width(problem: Problem) -> int:
    """Return the number of columns after one-hot encoding."""
    return column_count(problem) + sum(min(len(feature.levels), _MAX_ONE_HOT_LEVELS) for feature in problem.features)
