"""The adjusted R² of a linear model, on the rows that it was fitted on."""

import numpy as np

from mlrun.core.rows import Matrix, Rows
from mlrun.models.linear.coefficients import Coefficients
from mlrun.predictor.learners import FittedPipeline, Learner

# Beyond this many columns their rank takes too long to find, and each counts as a term.
_MAX_COLUMNS_FOR_RANK = 500


def adjusted_r2_of_fit(learner: Learner, rows: Rows) -> float | None:
    """The adjusted R² of a linear model on its training rows.

    None where the formula has no value, and for any other model, whose features are not its degrees of freedom.
    """
    if not isinstance(learner, FittedPipeline) or len(learner.models) > 1:
        return None
    [model] = learner.models
    if not isinstance(model, Coefficients):
        return None
    if rows.weight is not None and not rows.weight.all():
        rows = rows.take(np.flatnonzero(rows.weight))
    prepared = learner.steps.transform(rows)
    errors = rows.y - learner.steps.restore(model.predict(prepared))
    deviations = rows.y - np.average(rows.y, weights=rows.weight)
    unexplained = np.average(np.square(errors), weights=rows.weight)
    total = np.average(np.square(deviations), weights=rows.weight)
    df = len(rows) - 1 - _count_terms(prepared.values, np.flatnonzero(model.weights[0]))
    if df < 1 or not total:
        return None
    return float(1 - unexplained / total * (len(rows) - 1) / df)


def _count_terms(values: Matrix, used: np.ndarray) -> int:
    """The rank of the used columns beside an intercept, so that k one-hot columns count as k - 1."""
    if not 0 < len(used) <= _MAX_COLUMNS_FOR_RANK:
        return len(used)
    columns = values[:, used]
    if isinstance(columns, np.ndarray):
        centred = columns - columns.mean(axis=0)
        products = centred.T @ centred
    else:
        means = np.asarray(columns.mean(axis=0)).ravel()
        products = (columns.T @ columns).toarray() - columns.shape[0] * np.outer(means, means)
    lengths = np.sqrt(np.diag(products).clip(min=0))
    lengths[lengths == 0] = 1
    return int(np.linalg.matrix_rank(products / np.outer(lengths, lengths), tol=1e-10, hermitian=True))
