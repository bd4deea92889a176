"""Rough costs of `auto`'s models, in seconds on one ordinary core for five folds.

They follow from the table's shape alone, never from a clock, so that `fit` tries the same models on any machine.
"""

import math

from mlrun.models.boosters.sizing import column_count
from mlrun.models.declaration import Problem
from mlrun.models.gaussian_process.model import expert_rows

# A Gaussian process keeps its training rows, and learns a matrix with a cell for each pair of columns.
_MOST_PROCESS_CELLS, _MOST_PROCESS_COLUMNS = 5_000_000, 400


def _outputs(problem: Problem) -> int:
    return len(problem.task.classes) if problem.task.kind == "multiclass" else 1


def _width(problem: Problem) -> int:
    """The columns after one-hot encoding."""
    return column_count(problem) + sum(min(len(feature.levels), 30) for feature in problem.features)


def booster_seconds(problem: Problem, added_columns: int = 0) -> float:
    return problem.rows * (1e-4 + 6e-6 * (column_count(problem) + added_columns) ** 0.9) * _outputs(problem)


def linear_seconds(problem: Problem) -> float:
    coefficients = 0 if problem.text_columns else min(_width(problem) * _outputs(problem), 1000)
    return 5e-6 * problem.rows * (1 + coefficients**2 / (5000 if problem.task.is_classification else 50_000))


def network_seconds(problem: Problem) -> float:
    return 4.5e-4 * problem.rows * (1 + _width(problem) / 600) * (2.2 if _outputs(problem) > 10 else 1)


def process_seconds(problem: Problem) -> float:
    width = _width(problem)
    if width > _MOST_PROCESS_COLUMNS or width * problem.rows > _MOST_PROCESS_CELLS:
        return math.inf
    experts = problem.rows * 4e-11 * min(0.8 * problem.rows, expert_rows(problem)) ** 2 * (1 + width / 300)
    return 0.25 * (1 + (width / 150) ** 2) + experts


def tree_seconds(problem: Problem) -> float:
    """For one tree of a forest."""
    if problem.task.is_classification:
        return problem.rows * (1.2e-6 + 2.2e-7 * _width(problem) ** 0.5 + 5e-8 * _outputs(problem))
    return problem.rows * (2e-6 + 1e-6 * _width(problem) ** 0.5)
