"""A least-squares problem with its intercept and row weights folded in, shared by all penalties on the same rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mlrun.core.rows import Array, Rows
from mlrun.models.declaration import FitContext, Setting
from mlrun.models.linear.coefficients import Coefficients


@dataclass(frozen=True, eq=False)
class Centred:
    """The centred copy of the features is not kept, unless it is smaller than their Gram matrix."""

    values: Array
    # Shape (rows, outputs).
    targets: Array
    weight: Array | None
    value_means: Array
    target_means: Array

    @property
    def total_weight(self) -> float:
        return len(self.values) if self.weight is None else float(self.weight.sum())

    @property
    def is_wide(self) -> bool:
        return self.values.shape[1] > len(self.values)

    def design(self) -> Array:
        return self._weighted(self.values - self.value_means)

    @cached_property
    def response(self) -> Array:
        return self._weighted(self.targets - self.target_means)

    @cached_property
    def normal_equations(self) -> tuple[Array, Array]:
        """XᵀX and Xᵀy."""
        design = self.design()
        return design.T @ design, design.T @ self.response

    def model(self, solution: Array, link: str = "identity") -> Coefficients:
        """The model for a solution of shape (features, outputs)."""
        return Coefficients(np.ascontiguousarray(solution.T), self.target_means - self.value_means @ solution, link)

    def lasso(self, alpha: float, start: Coefficients | None, **solver: Any) -> tuple[Coefficients, int]:
        """The library's coordinate descent from `start`, and the number of passes that it took."""
        from sklearn.linear_model import enet_path

        gram, moments = (False, None) if self.is_wide else self.normal_equations
        _, solution, _, passes = enet_path(
            # Given a Gram matrix, the solver reads only the shape of the features.
            self._columns if self.is_wide else self.values,
            self.response.ravel(),
            # The solver divides the loss by the number of rows, where the estimators divide by their weight.
            alphas=[alpha * self.total_weight / len(self.values)],
            coef_init=start and start.weights[0].copy(),
            precompute=gram,
            Xy=None if moments is None else moments.ravel(),
            check_input=False,
            return_n_iter=True,
            **solver,
        )
        return self.model(solution), passes[0]

    @cached_property
    def _columns(self) -> Array:
        return np.asfortranarray(self.design())

    def _weighted(self, fresh: Array) -> Array:
        if self.weight is not None:
            fresh *= np.sqrt(self.weight)[:, None]
        return fresh


def centred(rows: Rows, setting: Setting, context: FitContext) -> Centred:
    """The problem for dense rows. Classes become columns of -1 and 1, of which two classes need only one."""
    intercept = setting.params.get("fit_intercept", True)
    key = ("centred", intercept)
    if key not in context.cache:
        targets = rows.y[:, None].astype(np.float64)
        if classes := len(context.task.classes):
            targets = np.where(targets == np.arange(1 if classes == 2 else 0, classes), 1.0, -1.0)
        means = [np.average(array, axis=0, weights=rows.weight) * intercept for array in (rows.values, targets)]
        context.cache[key] = Centred(rows.values, targets, rows.weight, *means)
    return context.cache[key]
