"""Gaussian mixtures."""

from dataclasses import dataclass

import numpy as np

from mlrun.core.rows import Array, Rows
from mlrun.core.stored import stored
from mlrun.models.clustering.method import Clustering
from mlrun.models.declaration import MODELS, FitContext, Fitted, Setting
from mlrun.models.scikit import openmp_threads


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
        """Shape (components, rows)."""
        densities = []
        for weight, mean, factor in zip(self.weights, self.means, self.whitening, strict=True):
            whitened = (values - mean) @ factor if factor.ndim == 2 else (values - mean) * factor
            log_scale = np.log(np.diag(factor) if factor.ndim == 2 else factor).sum()
            squares = np.einsum("ij,ij->i", whitened, whitened)
            densities.append(np.log(weight) + log_scale - (squares + len(mean) * np.log(2 * np.pi)) / 2)
        return np.array(densities)

    def predict(self, rows: Rows, threads: int = 1) -> Array:
        return self._log_densities(rows.values).argmax(axis=0).astype(np.float64)

    def training_clusters(self) -> Array:
        return self.labels

    def figures(self, rows: Rows) -> dict[str, float]:
        deviance = -2 * float(np.logaddexp.reduce(self._log_densities(rows.values), axis=0).sum())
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
        estimator = self.build(setting, context)
        with openmp_threads(1):
            labels = estimator.fit_predict(rows.values)
        count, width = estimator.means_.shape
        factors = estimator.precisions_cholesky_
        if estimator.covariance_type == "tied":
            factors = np.tile(factors, (count, 1, 1))
        elif estimator.covariance_type == "spherical":
            factors = np.tile(factors[:, None], width)
        return Mixture(estimator.weights_, estimator.means_, factors, estimator._n_parameters(), labels)
