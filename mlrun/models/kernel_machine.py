"""Kernel machines: fitted by libsvm, and applied by matrix products, which is several times quicker than libsvm."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, pairwise
from typing import Any

import numpy as np

from mlrun.core.rows import Array, Matrix, Rows, dense
from mlrun.core.stored import stored
from mlrun.models.declaration import FitContext, Fitted
from mlrun.models.memory import FLOAT_BYTES
from mlrun.models.scikit import weight_argument

# The largest kernel matrix that fits may share, which is that of about 5,800 rows.
_MAX_SHARED_BYTES = 2**28
# Kernel values are computed this many at a time, which keeps them in the processor's cache.
_BLOCK_CELLS = 2**17
_MIN_BLOCK_ROWS = 64
# With more iterations than this for each row, libsvm spends much of its time on digits that change no score.
_SLOW_ITERATIONS_PER_ROW = 1.5
_LIBRARY_TOLERANCE = 1e-3
_LOOSE_TOLERANCE = 0.02


@stored("kernel")
@dataclass(frozen=True)
class Kernel:
    """A kernel function, with scikit-learn's names for it and its parameters."""

    name: str
    gamma: float
    degree: int
    coef0: float

    def blocks(self, left: Matrix, right: Matrix) -> Iterator[tuple[slice, Array]]:
        """Yield blocks of the rows of `left`, each with its kernel values against all rows of `right`."""
        if self.name == "rbf" and isinstance(right, np.ndarray) and len(right):
            # Distances are found from sums of squares, which would lose a column that lies far from 0.
            centre = right.mean(axis=0)
            left = dense(left) - centre
            right = right - centre
        left_squares = _squared_lengths(left)
        right_squares = _squared_lengths(right)
        columns = right.T if isinstance(right, np.ndarray) else right.T.tocsr()
        size = max(_BLOCK_CELLS // max(right.shape[0], 1), _MIN_BLOCK_ROWS)
        for start in range(0, left.shape[0], size):
            block = slice(start, start + size)
            yield block, self._from_products(dense(left[block] @ columns), left_squares[block], right_squares)

    def matrix(self, values: Matrix) -> Array:
        """The kernel values of all pairs of rows."""
        matrix = np.empty((values.shape[0], values.shape[0]))
        for block, kernel_values in self.blocks(values, values):
            matrix[block] = kernel_values
        return matrix

    def _from_products(self, products: Array, left_squares: Array, right_squares: Array) -> Array:
        if self.name == "linear":
            return products
        if self.name == "poly":
            return (self.gamma * products + self.coef0) ** self.degree
        if self.name == "sigmoid":
            return np.tanh(self.gamma * products + self.coef0)
        # -gamma |a - b|² = gamma (2 a.b - |a|² - |b|²), worked out in place.
        products *= 2 * self.gamma
        products -= self.gamma * left_squares[:, np.newaxis]
        products -= self.gamma * right_squares
        return np.exp(np.minimum(products, 0, out=products), out=products)


def _squared_lengths(values: Matrix) -> Array:
    if isinstance(values, np.ndarray):
        return np.einsum("ij,ij->i", values, values)
    return np.asarray(values.multiply(values).sum(axis=1)).ravel()


@stored("kernel_machine")
@dataclass(frozen=True)
class KernelMachine(Fitted):
    """A fitted SVR, or the margins of an SVC, in libsvm's layout."""

    kernel: Kernel
    # The support vectors, class after class, and how many each class has. Regression has all in the first of two.
    vectors: Matrix
    counts: Array
    # Shape (classes - 1, vectors): each vector's coefficient against each of the other classes.
    dual_coefficients: Array
    # One for each pair of classes.
    intercepts: Array
    break_ties: bool = False

    def predict(self, rows: Rows, threads: int = 1) -> Array:
        return self.decision_function(rows.values)

    def decision_function(self, values: Matrix) -> Array:
        """As scikit-learn's with the shape "ovo": a column for each pair of classes, or a flat array for one pair."""
        spans = [slice(*ends) for ends in pairwise([0, *np.cumsum(self.counts)])]
        first, second = np.array(list(combinations(range(len(spans)), 2))).T
        margins = np.empty((values.shape[0], len(first)))
        for block, kernel_values in self.kernel.blocks(values, self.vectors):
            # Shape (rows, classes, classes - 1): what each class's vectors add against each of the others.
            sums = np.stack([kernel_values[:, span] @ self.dual_coefficients[:, span].T for span in spans], axis=1)
            margins[block] = sums[:, first, second - 1] + sums[:, second, first] + self.intercepts
        return margins if len(first) > 1 else margins[:, 0]


def shared_kernel_bytes(row_count: int) -> int:
    """The size of the kernel matrix that fits on so many rows share, or 0 where it would be too large."""
    size = FLOAT_BYTES * row_count**2
    return size if size <= _MAX_SHARED_BYTES else 0


def fit_machines(estimator: Any, rows: Rows, costs: Sequence[float], context: FitContext) -> list[KernelMachine]:
    """Fit an unfitted SVC or SVR at each C in `costs`, which must ascend. With only one, this is its plain fit."""
    from sklearn import config_context

    kernel = Kernel(estimator.kernel, _gamma(estimator.gamma, rows.values), estimator.degree, estimator.coef0)
    # libsvm drops rows of weight 0, and then no longer knows their places in a kernel matrix.
    shares_kernel = len(costs) > 1 and shared_kernel_bytes(len(rows)) > 0 and rows.weight_or_ones.all()
    inputs = kernel.matrix(rows.values) if shares_kernel else rows.values
    if shares_kernel:
        estimator.set_params(kernel="precomputed")
    machines: list[KernelMachine] = []
    for cost in costs:
        context.check_deadline()
        with config_context(assume_finite=bool(machines)):
            estimator.set_params(C=cost).fit(inputs, rows.y, **weight_argument(rows))
        vectors = rows.values[estimator.support_] if shares_kernel else estimator.support_vectors_
        machines.append(_read_machine(estimator, kernel, vectors))
        lowest_bound = cost * rows.weight_or_ones.min() * np.min(getattr(estimator, "class_weight_", 1.0))
        if np.abs(machines[-1].dual_coefficients).max(initial=0) < lowest_bound * (1 - 1e-9):
            # C only bounds the coefficients. Once none is at its bound, every larger C has the same solution.
            break
        if _converges_slowly(estimator, len(rows)):
            # A larger C is slower still.
            estimator.set_params(tol=_LOOSE_TOLERANCE)
    return machines + machines[-1:] * (len(costs) - len(machines))


def _converges_slowly(estimator: Any, row_count: int) -> bool:
    """Whether the library's tolerance cost many iterations, and a loose one would still be small beside the margin."""
    is_classifier = hasattr(estimator, "classes_")
    margin = 1.0 if is_classifier else estimator.epsilon
    # Each row is in one fit for each of the other classes.
    fitted_rows = row_count * (len(estimator.classes_) - 1 if is_classifier else 1)
    is_slow = np.sum(estimator.n_iter_) > _SLOW_ITERATIONS_PER_ROW * fitted_rows
    return is_slow and estimator.tol == _LIBRARY_TOLERANCE and margin >= 5 * _LOOSE_TOLERANCE


def _gamma(written: float | str, values: Matrix) -> float:
    if written == "auto":
        return 1 / values.shape[1]
    if written != "scale":
        return float(written)
    is_dense = isinstance(values, np.ndarray)
    variance = values.var() if is_dense else values.multiply(values).mean() - values.mean() ** 2
    return float(1 / (values.shape[1] * variance)) if variance else 1.0


def _read_machine(estimator: Any, kernel: Kernel, vectors: Matrix) -> KernelMachine:
    counts = estimator.n_support_ if hasattr(estimator, "classes_") else np.array([vectors.shape[0], 0])
    break_ties = getattr(estimator, "break_ties", False)
    return KernelMachine(kernel, vectors, counts, dense(estimator.dual_coef_), estimator.intercept_, break_ties)
