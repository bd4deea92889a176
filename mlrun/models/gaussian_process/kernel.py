"""The kernel, and the linear algebra on its matrices."""

import math
from dataclasses import dataclass

import numpy as np

from mlrun.core.rows import Array
from mlrun.core.stored import stored

# Standardised values are bent towards this bound, so that one outlier cannot dominate every distance.
_LARGEST_VALUE = 4.0
_LARGEST_DIRECT_FACTOR = 48
_BAND_ROWS = 192
_BLOCK_CELLS = 2**16
_MIN_BLOCK_ROWS = 32


def soft_clip(values: Array) -> Array:
    """Bend values smoothly towards a bound, leaving those near 0 nearly unchanged."""
    return values / np.hypot(1.0, values / _LARGEST_VALUE)


@stored("process.kernel")
@dataclass(frozen=True)
class Kernel:
    """exp(s - sqrt(d² + s²)) for points d apart: Laplace's kernel at a smoothness s of 0, and a Gaussian as s grows."""

    # Shape (features, dimensions): from clipped features to the points between which distances are taken.
    projection: Array
    smoothness: float

    def points(self, values: Array) -> Array:
        """Project rows into the space in which distances are taken."""
        return soft_clip(values) @ self.projection

    def radii(self, first: Array, second: Array) -> Array:
        """sqrt(d² + s²) for every pair. One product gives the squares, with no further pass over the matrix."""
        left, right = self._factors(first, second)
        squares = left @ right.T
        return np.sqrt(np.maximum(squares, self.smoothness**2, out=squares), out=squares)

    def _factors(self, first: Array, second: Array) -> tuple[Array, Array]:
        """Two matrices whose rows' products are d² + s²."""
        norms = [np.einsum("ij,ij->i", points, points) for points in (first, second)]
        left = np.column_stack([first, norms[0] + self.smoothness**2, np.ones_like(norms[0])])
        right = np.column_stack([-2 * second, np.ones_like(norms[1]), norms[1]])
        return left, right

    def between(self, first: Array, second: Array) -> Array:
        """The kernel's value for every pair of points."""
        radii = self.radii(first, second)
        return np.exp(np.subtract(self.smoothness, radii, out=radii), out=radii)

    def weighted_sums(self, points: Array, known: Array, coefficients: Array) -> Array:
        """`between(points, known) @ coefficients`, in blocks that stay in a core's cache."""
        left, right = self._factors(points, known)
        right = np.ascontiguousarray(right.T)
        size = max(_MIN_BLOCK_ROWS, _BLOCK_CELLS // len(known))
        buffer = np.empty((size, len(known)))
        sums = np.empty((len(points), coefficients.shape[1]))
        for start in range(0, len(points), size):
            block = left[start : start + size]
            cells = np.matmul(block, right, out=buffer[: len(block)])
            np.sqrt(np.abs(cells, out=cells), out=cells)
            np.exp(np.subtract(self.smoothness, cells, out=cells), out=cells)
            np.matmul(cells, coefficients, out=sums[start : start + size])
        return sums


def inverse_factor(matrix: Array) -> Array:
    """The lower triangular F for which FᵀF is the inverse of a positive definite matrix.

    It goes by halves, so that nearly all the work is products. SciPy's LAPACK would hold the GIL throughout, and
    NumPy's has no single precision.
    """
    if len(matrix) <= _LARGEST_DIRECT_FACTOR:
        return np.tril(np.linalg.inv(np.linalg.cholesky(matrix)))
    half = math.ceil(len(matrix) / 2)
    factor = np.zeros(matrix.shape, matrix.dtype)
    factor[:half, :half] = top = inverse_factor(matrix[:half, :half])
    across = _lower_product(top, matrix[:half, half:])
    factor[half:, half:] = bottom = inverse_factor(matrix[half:, half:] - across.T @ across)
    np.negative(_lower_product(bottom, across.T @ top), out=factor[half:, :half])
    return factor


def _lower_product(lower: Array, other: Array) -> Array:
    """`lower @ other`, in bands that leave out most of the zeros."""
    product = np.empty(other.shape, other.dtype)
    for start in range(0, len(lower), _BAND_ROWS):
        end = start + _BAND_ROWS
        np.matmul(lower[start:end, :end], other[:end], out=product[start:end])
    return product
