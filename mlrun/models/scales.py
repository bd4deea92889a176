"""Measures the scale of a target and of features, and finds those that single precision cannot work with."""

from dataclasses import dataclass

import numpy as np

from mlrun.core.rows import Array, Matrix, Rows
from mlrun.core.stored import stored

# The libraries' absolute tolerances and single-precision sums suit a target with a standard deviation in this range,
# whose mean is no further from 0 than this many standard deviations.
_USUAL_DEVIATIONS = (0.1, 1e9)
_USUAL_OFFSET = 100
# scikit-learn's trees do not split between values that are closer than this.
_SMALLEST_GAP = 1e-7
_LARGEST_FEATURE = 1e30
# A feature is judged on about this many rows, and is rescaled when this share of its neighbouring values would merge.
_SAMPLED_ROWS = 1000
_MERGED_SHARE = 0.05


@stored("scale")
@dataclass(frozen=True)
class Scale:
    """A value in the data's units is `centre + unit * scaled`."""

    centre: float = 0.0
    unit: float = 1.0

    def apply(self, values: Array) -> Array:
        """From the data's units to scaled values."""
        return (values - self.centre) / self.unit

    def invert(self, scaled: Array) -> Array:
        """From scaled values to the data's units."""
        return scaled * self.unit + self.centre


def standard_scale(rows: Rows) -> Scale:
    """The scale that gives the target a mean of 0 and a standard deviation of 1."""
    mean = float(np.average(rows.y, weights=rows.weight))
    deviation = float(np.average((rows.y - mean) ** 2, weights=rows.weight) ** 0.5)
    return Scale(mean, deviation if np.ptp(rows.y) and deviation else 1.0)


def mean_scale(rows: Rows) -> Scale:
    """The scale that gives the target a mean absolute value of 1, and keeps its zeros and signs."""
    return Scale(unit=float(np.average(np.abs(rows.y), weights=rows.weight)) or 1.0)


def precise_scale(rows: Rows) -> Scale:
    """The scale that brings the target near unit size without rounding, so that a prediction of 0 stays 0."""
    standard = standard_scale(rows)
    return Scale(standard.centre if _is_offset(standard) else 0.0, _power_of_two(standard.unit))


def has_extreme_target(rows: Rows) -> bool:
    """Whether the target is too small, too large or too far from 0 for single precision."""
    standard = standard_scale(rows)
    lowest, highest = _USUAL_DEVIATIONS
    return _is_offset(standard) or not lowest <= standard.unit <= highest


def _is_offset(standard: Scale) -> bool:
    return abs(standard.centre) > _USUAL_OFFSET * standard.unit


def _power_of_two(size: float) -> float:
    return float(2.0 ** np.round(np.log2(size)))


def feature_scales(values: Matrix) -> dict[int, Scale]:
    """By position, a scale for each column whose values a tree could not tell apart as they are."""
    sample = values[:: values.shape[0] // _SAMPLED_ROWS + 1]
    positions = np.arange(values.shape[1])
    if not isinstance(sample, np.ndarray):
        # Terms and flags are mostly 0, and need no scale.
        positions = np.flatnonzero(sample.getnnz(axis=0) > sample.shape[0] / 2)
        sample = sample[:, positions].toarray()
    ordered = np.sort(sample, axis=0)
    extreme = np.flatnonzero(_loses_precision(ordered))
    return {int(positions[place]): _robust_scale(ordered[:, place]) for place in extreme}


def _loses_precision(ordered: Array) -> Array:
    """For each sorted column, whether single precision merges many of its distinct values."""
    gaps = np.diff(ordered, axis=0)
    sizes = np.abs(ordered[1:])
    resolution = np.maximum(sizes * np.finfo(np.float32).eps, _SMALLEST_GAP)
    distinct = gaps > 0
    merged = distinct & ((gaps <= resolution) | (sizes > _LARGEST_FEATURE))
    return merged.sum(axis=0) > _MERGED_SHARE * distinct.sum(axis=0)


def _robust_scale(column: Array) -> Scale:
    """From the quartiles of the distinct values, which neither outliers nor one common value can move far."""
    low, middle, high = np.quantile(np.unique(column[np.isfinite(column)]), [0.25, 0.5, 0.75])
    return Scale(float(middle), _power_of_two(high - low))


def scaled_features(values: Matrix, scales: dict[int, Scale]) -> Matrix:
    """A copy with these columns on their scales, or `values` itself if there are none."""
    if not scales:
        return values
    if isinstance(values, np.ndarray):
        scaled = values.copy()
        for position, scale in scales.items():
            scaled[:, position] = scale.apply(values[:, position])
        return scaled
    from scipy import sparse

    blocks = []
    start = 0
    for position, scale in sorted(scales.items()):
        column = scale.apply(values[:, [position]].toarray())
        blocks += [values[:, start:position], sparse.csr_matrix(column)]
        start = position + 1
    return sparse.hstack([*blocks, values[:, start:]], format="csr")
