"""The posterior mean: exact on a small table, and from one local expert for each region of a large one."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mlrun.core.rows import Array
from mlrun.core.stored import stored
from mlrun.models.gaussian_process.kernel import Kernel, inverse_factor

# Each side of a split also learns from this share of the rows beyond it. Only the last few splits overlap, so that
# the work stays proportional to the rows.
_OVERLAP = 0.05
_OVERLAPPING_LEVELS = 4
# A region's longest direction is measured on about this many of its rows.
_DIRECTION_ROWS = 2000
# The share of the rows that one of five folds trains on.
_FOLD_SHARE = 0.8


@stored("process.expert")
@dataclass(frozen=True)
class Expert:
    """An exact Gaussian process on the training points of one region."""

    points: Array
    # Shape (points, outputs).
    coefficients: Array

    def scores(self, points: Array, kernel: Kernel) -> Array:
        """The posterior mean at each point, shape (points, outputs)."""
        # In single precision, a row's result would vary with the rows beside it.
        return kernel.weighted_sums(points, self.points.astype(np.float64), self.coefficients.astype(np.float64))


@stored("process.regions")
@dataclass(frozen=True)
class Regions:
    """Divides the space in two along a direction, with an expert or further regions on each side."""

    direction: Array
    threshold: float
    below: "Expert | Regions"
    above: "Expert | Regions"

    def scores(self, points: Array, kernel: Kernel) -> Array:
        """The posterior mean at each point, from the expert of its side."""
        is_below = points @ self.direction <= self.threshold
        below = self.below.scores(points[is_below], kernel)
        above = self.above.scores(points[~is_below], kernel)
        scores = np.empty((len(points), below.shape[1]))
        scores[is_below] = below
        scores[~is_below] = above
        return scores


@dataclass
class ExpertFitter:
    """Fits the experts for one table.

    It also fills `left_out` with each row's score as if that row, and any others of its group, had not been learned
    from.
    """

    kernel: Kernel
    points: Array
    targets: Array
    noise: Array
    group: Array | None
    max_rows: int
    left_out: Array | None
    check_deadline: Callable[[], None]

    def fit(self, rows: Array) -> Expert | Regions:
        """One expert for the rows at these positions, or regions of experts where they are too many."""
        if len(rows) <= self.max_rows:
            return self._expert(rows)
        points = self.points[rows]
        sample = points[:: len(rows) // _DIRECTION_ROWS + 1]
        _, axes = np.linalg.eigh(np.atleast_2d(np.cov(sample.T)))
        direction = axes[:, -1]
        along = points @ direction
        order = np.argsort(along, kind="stable")
        size = _side_rows(len(rows), self.max_rows)
        below = self.fit(rows[order[:size]])
        above = self.fit(rows[order[-size:]])
        return Regions(direction, float(np.median(along)), below, above)

    def _expert(self, rows: Array) -> Expert:
        self.check_deadline()
        points = self.points[rows]
        targets = self.targets[rows]
        # Distances lose fewer digits near the origin.
        centred = points - points.mean(axis=0)
        matrix = self.kernel.between(centred, centred)
        np.fill_diagonal(matrix, 1 + self.noise[rows])
        factor = inverse_factor(matrix)
        coefficients = factor.T @ (factor @ targets)
        if self.left_out is not None:
            group = None if self.group is None else self.group[rows]
            self.left_out[rows] = targets - _left_out_errors(factor, coefficients, group)
        return Expert(points, coefficients)


def _side_rows(n_rows: int, max_rows: int) -> int:
    """The rows on each side when a region is divided."""
    overlaps = n_rows <= max_rows * 2**_OVERLAPPING_LEVELS
    return (n_rows + 1) // 2 + int(_OVERLAP * n_rows * overlaps)


def rows_of_an_expert(n_rows: int, max_rows: int) -> int:
    """The rows that each expert of a table gets."""
    return n_rows if n_rows <= max_rows else rows_of_an_expert(_side_rows(n_rows, max_rows), max_rows)


def limit_for_final_fit(n_rows: int, fold_limit: int) -> int:
    """The limit on an expert's rows at which a fit on all `n_rows` is divided no more often than a fold's fit.

    Divided once more, the final model would be worse than the folds' models that were scored.
    """
    # Beyond the overlapping levels another limit would change the folds' regions, and one more division matters little.
    if n_rows > fold_limit * 2**_OVERLAPPING_LEVELS:
        return fold_limit
    return max(fold_limit, rows_of_an_expert(n_rows, int(fold_limit / _FOLD_SHARE)))


def _left_out_errors(factor: Array, coefficients: Array, group: Array | None) -> Array:
    """Rasmussen and Williams (2006), equation 5.12, with a block of the inverse for a group of several rows."""
    errors = coefficients / np.einsum("ij,ij->j", factor, factor)[:, None]
    if group is not None:
        codes, counts = np.unique(group, return_counts=True)
        for code in codes[counts > 1]:
            columns = factor[:, group == code].astype(np.float64)
            errors[group == code] = np.linalg.solve(columns.T @ columns, coefficients[group == code])
    return errors
