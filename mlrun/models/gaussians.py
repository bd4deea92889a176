"""Quadratic discriminant analysis with shrinkage, at a cost that follows the smaller of a class's rows and features."""

from dataclasses import dataclass

import numpy as np

from mlrun.core.rows import Array, Rows
from mlrun.core.stored import stored
from mlrun.models.declaration import Fitted
from mlrun.models.scores import softmax


@stored("gaussian")
@dataclass(frozen=True)
class Gaussian:
    mean: Array
    # Unit vectors, shape (features, axes), and the variance along each.
    axes: Array
    variances: Array
    # The variance in every direction that the axes do not span.
    floor: float

    def log_density(self, values: Array) -> Array:
        """Up to a constant that depends only on the number of features."""
        centred = values - self.mean
        squares = np.square(centred @ self.axes)
        total = squares @ (1 / self.variances) + np.log(self.variances).sum()
        if unspanned := len(self.mean) - len(self.variances):
            left = np.einsum("ij,ij->i", centred, centred) - squares.sum(axis=1)
            total += left / self.floor + unspanned * np.log(self.floor)
        return -total / 2


def shrunk_gaussian(values: Array, shrinkage: float) -> Gaussian:
    """Its covariance is that of the rows, moved by `shrinkage` towards their mean variance in every direction."""
    mean = values.mean(axis=0)
    centred = values - mean
    if len(values) < len(mean):
        axes, lengths, _ = np.linalg.svd(centred.T, full_matrices=False)
        squares = lengths**2
    else:
        squares, axes = np.linalg.eigh(centred.T @ centred)
    variances = squares.clip(0) / len(values)
    floor = float(shrinkage * variances.sum() / len(mean))
    return Gaussian(mean, axes, (1 - shrinkage) * variances + floor, floor)


@stored("gaussian_classes")
@dataclass(frozen=True)
class GaussianClasses(Fitted):
    classes: tuple[Gaussian, ...]
    priors: Array

    def predict(self, rows: Rows, threads: int = 1) -> Array:
        return softmax(np.column_stack([each.log_density(rows.values) for each in self.classes]) + np.log(self.priors))
