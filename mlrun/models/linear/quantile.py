"""Quantile regression through the dual of its linear programme.

The library solves the primal, which has a constraint for each row. The dual has one for each feature.
"""

import numpy as np

from mlrun.core.errors import DataError
from mlrun.core.rows import Rows
from mlrun.models.linear.coefficients import Coefficients


def quantile_regression(rows: Rows, quantile: float, alpha: float, solver: str) -> Coefficients:
    """Minimises the weighted mean pinball loss plus `alpha` times the L1 norm of the slopes."""
    from scipy import sparse
    from scipy.optimize import linprog

    width = rows.values.shape[1]
    weight = np.ones(len(rows)) if rows.weight is None else rows.weight / rows.weight.mean()
    # The solver's tolerances are absolute, and the solution follows any shift and scaling of the target.
    centre, spread = np.median(rows.y), rows.y.std() or 1.0
    # A variable for each row, then a slack for each feature, which the penalty bounds.
    constraints = sparse.bmat(
        [[sparse.csr_array(rows.values.T), sparse.identity(width)], [np.ones((1, len(rows))), None]]
    )
    bounds = np.vstack(
        [np.outer(weight, [quantile - 1, quantile]), np.outer(np.full(width, alpha * len(rows)), [-1, 1])]
    )
    costs = np.append((centre - rows.y) / spread, np.zeros(width))
    solved = linprog(
        costs, A_eq=constraints, b_eq=np.zeros(width + 1), bounds=bounds, method=solver, options={"presolve": False}
    )
    if not solved.success:
        raise DataError(f"quantile found no solution: {solved.message}", hint="Scale the features, or use huber.")
    solution = -spread * solved.eqlin.marginals
    return Coefficients(solution[None, :-1], solution[-1:] + centre, "identity")
