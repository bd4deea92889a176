"""A small model of how large a row's error tends to be, below and above its prediction.

The scale is a power of the prediction times factors for the binned columns that matter. It is NumPy alone, so
that neither a small fit nor a linear model's `predict` imports a learning library for it.
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from mlrun.core.predictions import Predictions
from mlrun.core.rows import Array, Rows
from mlrun.core.stored import stored

_MOST_FEATURES = 100
_MOST_STEPS = 20
# Half steps share an effect among the columns that show it, which averages out their noise.
_LEARNING_RATE = 0.5
_ROWS_PER_BIN = 80
_MOST_BINS = 12
_MOST_LEVELS = 250
_POWERS = np.linspace(0, 1, 11)
# As a share of the mean prediction: keeps the scale of a prediction of 0 above 0.
_OFFSET = 0.05
# Errors are held within these multiples of their scale, so that neither one outlier nor exact hits set a factor.
_RATIO_LIMITS = (0.02, 6.0)
_FEWEST_ROWS = 20


@stored("error_bins")
@dataclass(frozen=True, eq=False)
class Bins:
    """Cuts the prediction, and then each chosen feature, into numbered bins. Bin 0 is for missing values."""

    # Positions in `Rows.values`.
    features: Array
    # The upper bounds of the bins, for the prediction and then each feature.
    edges: tuple[Array, ...]

    @classmethod
    def of(cls, rows: Rows, output: Array) -> Self:
        """Reads no target, so the same bins serve every cross-fit."""
        count = int(np.clip(len(rows) // _ROWS_PER_BIN, 2, _MOST_BINS))
        features = _candidate_features(rows, output)
        edges = [_quantile_edges(output, count)]
        for position in features:
            levels = len(rows.features[position].levels)
            is_by_level = 0 < levels <= _MOST_LEVELS
            edges.append(
                np.arange(levels, dtype=float) if is_by_level else _quantile_edges(rows.values[:, position], count)
            )
        return cls(features, tuple(edges))

    def size(self, column: int) -> int:
        return len(self.edges[column]) + 2

    def codes(self, rows: Rows, output: Array) -> Array:
        """Shape (1 + features, rows)."""
        columns = [output, *(rows.values[:, position] for position in self.features)]
        return np.array(
            [
                np.where(np.isnan(values), 0, np.searchsorted(edges, values) + 1)
                for values, edges in zip(columns, self.edges, strict=True)
            ]
        )


def _quantile_edges(values: Array, count: int) -> Array:
    known = np.sort(values[~np.isnan(values)])
    return np.unique(known[np.arange(1, count) * len(known) // count - 1]) if len(known) else known


def _candidate_features(rows: Rows, output: Array) -> Array:
    """Of very many, those that go most with the prediction. Dates are left out, as new rows lie beyond their bins."""
    usable = np.flatnonzero([feature.type != "date" for feature in rows.features])
    if len(usable) <= _MOST_FEATURES:
        return usable
    centred = output - output.mean()
    closeness = np.zeros(len(usable))
    for at, position in enumerate(usable):
        known = ~np.isnan(rows.values[:, position])
        if known.any():
            values = rows.values[known, position] - rows.values[known, position].mean()
            closeness[at] = abs(values @ centred[known]) / (np.linalg.norm(values) or 1)
    return np.sort(usable[np.argsort(-closeness, kind="stable")[:_MOST_FEATURES]])


@stored("error_scale")
@dataclass(frozen=True, eq=False)
class ErrorScale:
    """`size * (|prediction| / unit + offset) ** power`, times a factor for the row's bin in each of `columns`."""

    size: float
    unit: float = 1.0
    power: float = 0.0
    columns: tuple[int, ...] = ()
    factors: tuple[Array, ...] = ()

    def __call__(self, output: Array, codes: Array) -> Array:
        scale = self.size * (np.abs(output) / self.unit + _OFFSET) ** self.power
        for column, factors in zip(self.columns, self.factors, strict=True):
            scale = scale * factors[codes[column]]
        return scale


def fit_scales(p: Predictions, codes: Array, bins: Bins) -> tuple[ErrorScale, ErrorScale]:
    """The scales below and above the prediction. They share what all errors show, and differ where a side does."""
    errors = p.actual - p.output
    if len(errors) < _FEWEST_ROWS or not errors.any():
        return ErrorScale(1.0), ErrorScale(1.0)
    shared = _with_factors(_power_law(np.abs(errors), p.output), p, codes, bins)
    below, above = (_with_factors(shared, p.take(side), codes[:, side], bins) for side in (errors < 0, errors > 0))
    return below, above


def _power_law(sizes: Array, output: Array) -> ErrorScale:
    """The power with the best likelihood for exponential errors. Unlike bins, it goes on beyond the rows seen."""
    unit = float(np.abs(output).mean()) or 1.0
    log_level = np.log(np.abs(output) / unit + _OFFSET)
    mean_sizes = np.array([np.mean(sizes * np.exp(-power * log_level)) for power in _POWERS])
    best = np.argmin(np.log(mean_sizes) + _POWERS * log_level.mean())
    return ErrorScale(float(mean_sizes[best]), unit, float(_POWERS[best]))


def _with_factors(start: ErrorScale, p: Predictions, codes: Array, bins: Bins) -> ErrorScale:
    # The more columns are tried, the more evidence one needs. It is lenient, as a chance factor only costs width.
    log_odds = (1 + math.log(len(codes))) / 2
    return boost_factors(start, np.abs(p.actual - p.output), p, codes, bins, log_odds)


def boost_factors(
    start: ErrorScale, sizes: Array, p: Predictions, codes: Array, bins: Bins, log_odds: float
) -> ErrorScale:
    """The scale of `sizes`. The clearest column gets factors, for as long as its bins differ by more than chance.

    A column without effect passes with a probability below `exp(-log_odds)`.
    """
    output = p.output
    if len(sizes) < _FEWEST_ROWS:
        return start
    ratios = sizes / start(output, codes)
    ratios = ratios / ratios.mean()
    columns: list[int] = []
    factors: list[Array] = []
    candidates = list(range(len(codes)))
    while len(columns) < _MOST_STEPS:
        held = ratios.clip(*_RATIO_LIMITS)
        deviations = held / held.mean() - 1
        variance = _chance_variance(deviations, p)
        evidence = {column: _evidence(codes[column], deviations, variance, log_odds) for column in candidates}
        candidates = [column for column in candidates if evidence[column] > 0]
        if not candidates:
            break
        best = max(candidates, key=evidence.__getitem__)
        columns.append(best)
        factors.append(_shrunk_means(codes[best], deviations, variance, bins.size(best)) ** _LEARNING_RATE)
        ratios = ratios / factors[-1][codes[best]]
        ratios = ratios / ratios.mean()
    scale = replace(start, columns=(*start.columns, *columns), factors=(*start.factors, *factors))
    return replace(scale, size=scale.size * float(np.mean(sizes / scale(output, codes))))


def _chance_variance(deviations: Array, p: Predictions) -> float:
    """Of one row, raised where the rows of a group go together. Not under time, where the same groups return."""
    variance = float(deviations.var())
    if p.group is None or p.time is not None:
        return variance
    totals = np.bincount(np.unique(p.group, return_inverse=True)[1], deviations)
    return max(variance, float(totals @ totals) / len(p))


def _between_bins(counts: Array, sums: Array) -> tuple[float, int]:
    """The sum of squares between the bins, and its degrees of freedom."""
    return float(sums @ (sums / np.maximum(counts, 1))), int(np.count_nonzero(counts)) - 1


def _evidence(codes: Array, deviations: Array, variance: float, log_odds: float) -> float:
    """How far the bins' chi-squared passes Laurent and Massart's bound on its tail."""
    squares, freedom = _between_bins(np.bincount(codes), np.bincount(codes, deviations))
    bound = freedom + 2 * math.sqrt(freedom * log_odds) + 2 * log_odds
    return squares / variance - bound if variance else 0.0


def _shrunk_means(codes: Array, deviations: Array, variance: float, size: int) -> Array:
    """Each bin's mean ratio, drawn towards 1 as a random effect is. A bin without rows gets 1."""
    counts, sums = np.bincount(codes, minlength=size), np.bincount(codes, deviations, size)
    squares, freedom = _between_bins(counts, sums)
    variance_between = (squares - freedom * variance) / len(codes)
    return 1 + sums / (counts + variance / variance_between)
