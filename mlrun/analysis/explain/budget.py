"""How many rows an explanation can afford to have predicted.

The cost of a row is read off the model and never timed, so that the same run always gets the same explanation.
It is counted in cells: the work of copying one cell of the table and passing it through the usual steps.
"""

from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from mlrun.analysis.explain.structure import pipelines
from mlrun.core.rows import Rows
from mlrun.predictor.predictor import Predictor

# About twenty seconds on one core.
_BUDGET_CELLS = 3_000_000_000
_MAX_ROWS = 400_000
# A kernel, a network or a neighbour search reads every number that it stores, for every row.
# mlrun's own models do so in matrix products, and a scikit-learn estimator may go row by row.
_NUMBERS_PER_CELL = 40
_NUMBERS_PER_CELL_IN_ESTIMATORS = 8
# Trees read few of their numbers, but there are hundreds for each output.
_CELLS_PER_OUTPUT_OF_TREES = 500
# Categories, dates and texts are encoded one column at a time.
_CELLS_PER_ENCODED_COLUMN = 20
# For calibrating and scoring it.
_CELLS_PER_OUTPUT = 5


def affordable_rows(predictor: Predictor, rows: Rows) -> int:
    """How many rows like these the model can predict within the budget of one explanation."""
    numeric = sum(feature.type == "numeric" for feature in rows.features)
    encoded = len(rows.features) + len(rows.text) - numeric
    table_cost = numeric + _CELLS_PER_ENCODED_COLUMN * encoded
    outputs = max(len(predictor.task.classes), 1)
    cost = _CELLS_PER_OUTPUT * outputs
    for pipeline, _ in pipelines(predictor.learner):
        cost += table_cost + _reading_cost(pipeline.steps.chain)
        for model in pipeline.models:
            if model.importances() is None:
                cost += _reading_cost(model)
            else:
                cost += _CELLS_PER_OUTPUT_OF_TREES * outputs
    return min(_BUDGET_CELLS // cost, _MAX_ROWS)


def _reading_cost(fitted: Any, numbers_per_cell: int = _NUMBERS_PER_CELL) -> int:
    """The cost of reading every array in a fitted model or step, and in the scikit-learn estimators that it holds."""
    if isinstance(fitted, type):
        return 0
    if isinstance(fitted, list | tuple):
        return sum(_reading_cost(part, numbers_per_cell) for part in fitted)
    if is_dataclass(fitted):
        return _reading_cost([getattr(fitted, field.name) for field in fields(fitted) if field.init])
    if hasattr(fitted, "get_params"):
        return _reading_cost(list(vars(fitted).values()), _NUMBERS_PER_CELL_IN_ESTIMATORS)
    # A sparse matrix has `nnz` numbers.
    numbers = fitted.size if isinstance(fitted, np.ndarray) else getattr(fitted, "nnz", 0)
    return numbers // numbers_per_cell
