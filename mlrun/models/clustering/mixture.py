"""Gaussian mixtures."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mlrun.core.rows import Array, Rows
from mlrun.core.stored import stored
from mlrun.models.clustering.method import Clustering
from mlrun.models.declaration import MODELS, FitContext, Fitted, Setting


@stored("gaussian_mixture")
@dataclass(frozen=True, eq=False)
class Mixture(Fitted):
    weights: Array
    means: Array
    # For each component, the Cholesky factor of its precision matrix, or just the diagonal where that is all of it.
    whitening: Array
    free_parameters: int
    labels: Array

    def _log_densities(self, values: Array) -> Array:
        columns = []
        for weight, mean, factor in zip(self.weights, self.means, self.whitening, strict=True):
            whitened = (values - mean) @ factor if factor.ndim == 2 else (values - mean) * factor
            log_scale = np.log(np.diag(factor) if factor.ndim == 2 else factor).sum()
            columns.append(np.log(weight) + log_scale - ((whitened**2).sum(axis=1) + len(mean) * np.log(2 * np.pi)) / 2)
        return np.column_stack(columns)

    def predict(self, rows: Rows, threads: int = 1) -> Array:
        return self._log_densities(rows.values).argmax(axis=1).astype(np.float64)

    def training_clusters(self) -> Array:
        return self.labels

    def figures(self, rows: Rows) -> dict[str, float]:
        deviance = -2 * float(np.logaddexp.reduce(self._log_densities(rows.values), axis=1).sum())
        return {
            "aic": deviance + 2 * self.free_parameters,
            "bic": deviance + float(np.log(len(rows))) * self.free_parameters,
        }


@MODELS.declare
class GaussianMixture(Clustering):
    name = "gmm"
    own_metrics = ("bic", "aic")
    summary = "A mixture of Gaussians: clusters of any width and tilt, with AIC and BIC to choose their number."
    estimators = {"clustering": "sklearn.mixture.GaussianMixture"}
    count_parameter = "n_components"
    complexity = {"n_components": 1}
    default_params = {"n_init": 3}
    seeded = True

    def fit(self, rows: Rows, setting: Setting, context: FitContext) -> Fitted:
        estimator: Any = self.fit_estimator(self.build(setting, context), rows, setting)
        count, width = estimator.means_.shape
        factors = estimator.precisions_cholesky_
        if estimator.covariance_type == "tied":
            factors = np.tile(factors, (count, 1, 1))
        elif estimator.covariance_type == "spherical":
            factors = np.tile(factors[:, None], width)
        labels = estimator.predict(rows.values)
        return Mixture(estimator.weights_, estimator.means_, factors, estimator._n_parameters(), labels)
