"""One equation of a fit as weighted least squares, the form in which every model's standard errors are computed."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mlrun.core.rows import Array

# A row with this much leverage has a term to itself, and so a residual of zero.
FULL_LEVERAGE = 1 - 1e-8


@dataclass(frozen=True, eq=False)
class WeightedFit:
    """What the standard errors of one equation are computed from."""

    # Orthonormal columns that span the weighted design.
    basis: Array
    # Weighted (Pearson) residuals.
    residuals: Array
    leverage: Array
    # Shape (rows, terms): how far one unit of a row's error moves each coefficient, in the data's own units.
    sensitivity: Array
    # Shape (rows, terms): how far the row's own residual moves it.
    influence: Array
    # The rows less the coefficients of all equations.
    residual_df: int

    @property
    def exposure(self) -> Array:
        """How far a shift of the intercept moves each row's weighted error. It is 1 in an unweighted linear fit."""
        return np.abs(self.basis[:, 0]) * np.sqrt(len(self.basis))


def weighted_fit(matrix: Array, residuals: Array, to_units: Array) -> WeightedFit:
    """Decompose a fit, given its weighted design and residuals. `to_units` takes coefficients to the data's units."""
    basis, triangle = np.linalg.qr(matrix)
    sensitivity = basis @ (to_units @ np.linalg.pinv(triangle)).T
    return WeightedFit(
        basis=basis,
        residuals=residuals,
        leverage=np.square(basis).sum(axis=1),
        sensitivity=sensitivity,
        influence=sensitivity * residuals[:, None],
        residual_df=len(matrix) - matrix.shape[1],
    )


def left_out_residuals(residuals: Array, leverage: Array) -> Array:
    """What each residual would be had its row not been fitted."""
    return np.divide(residuals, 1 - leverage, out=np.zeros_like(residuals), where=leverage < FULL_LEVERAGE)


def summing_matrix(clusters: Array, factors: Array | None = None) -> Any:
    """The sparse matrix that sums rows, each times its factor, within clusters numbered from 0."""
    from scipy.sparse import csc_array

    rows = len(clusters)
    factors = np.ones(rows) if factors is None else factors
    return csc_array((factors, clusters, np.arange(rows + 1)), shape=(clusters.max() + 1, rows))
