"""Prediction intervals from out-of-fold errors: normalised, Mondrian cross-conformal prediction.

Each error is divided by the scale that its row was expected to have on that side. The quantiles of these scores are
taken within ranges of the prediction, so that small and large predictions are each covered at the stated level.
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from mlrun.core.errors import UsageError
from mlrun.core.predictions import Predictions
from mlrun.core.rows import Array, Rows
from mlrun.core.stored import stored
from mlrun.metrics.dependence import separate_parts
from mlrun.metrics.weights import effective_count, row_weights
from mlrun.predictor.error_scale import Bins, ErrorScale, fit_scales

USUAL_LEVEL = 0.9

_MOST_ROWS = 20_000
_CROSS_FITS = 5
# How many ranges of the prediction are calibrated apart, and the rows that each then needs.
_RANGES = ((20, 500), (10, 300), (5, 120), (2, 120))
# The share of the misses that lies below the interval. Skewed errors get shorter intervals from unequal shares.
_SHARES_BELOW = (0.5, 0.35, 0.65)
# Where this share of the targets is 0, the interval may start there, with all misses above it.
_MANY_ZEROS = 0.05


@stored("error_sizes")
@dataclass(frozen=True)
class ErrorSizes:
    """Absolute errors in ascending order, which give every row one margin. Runs of version 0.2.0 hold these."""

    ascending: Array

    def __len__(self) -> int:
        return len(self.ascending)

    def bounds(self, output: Array, scales: Array | None, level: float) -> tuple[Array, Array]:
        margin = self.margin(level)
        return output - margin, output + margin

    def margin(self, level: float) -> float:
        """The half-width that covers a new row with probability `level`."""
        if not 0 < level < 1:
            raise UsageError(f"An interval of {level:g} is not a probability.", hint="Use --interval 0.9 for 90%.")
        count = len(self.ascending)
        rank = math.ceil(round((count + 1) * level, 9))
        if rank > count:
            raise UsageError(
                f"{count:,} held-out errors are too few for a {level:g} interval.",
                hint=f"Ask for {math.floor(count / (count + 1) * 1e4) / 1e4:g} or less.",
            )
        return float(self.ascending[rank - 1])


@stored("error_range")
@dataclass(frozen=True, eq=False)
class RangeScores:
    """The signed scores of the rows in one range of the prediction."""

    ascending: Array
    # Each score's rank: 1, 2, 3... without weights. With them, the last is the effective number of rows.
    ranks: Array
    # The share of the misses that lies below the intervals. With 0 they start at the floor.
    share_below: float = 0.5

    @classmethod
    def of(cls, scores: Array, weights: Array) -> Self:
        order = np.argsort(scores, kind="stable")
        ranks = np.cumsum(weights[order] / weights.sum()) * effective_count(weights)
        return cls(scores[order], ranks.round(6))

    def limits(self, level: float) -> tuple[float, float] | None:
        """The scores between which a new one falls with probability `level`. None where there are too few."""
        gaps = self.ranks[-1] + 1
        covered = math.ceil(round(gaps * level, 9))
        negative = self.ranks[self.ascending < 0].max(initial=0)
        first = 0.0
        if self.share_below:
            first = max(round((gaps - covered) * self.share_below), self.ranks[0])
            # The prediction itself stays inside.
            first = min(max(first, negative - covered), negative)
        upper = np.searchsorted(self.ranks, first + covered)
        if upper == len(self.ranks):
            return None
        lower = max(int(np.searchsorted(self.ranks, first, side="right")) - 1, 0)
        low = min(self.ascending[lower], 0) if self.share_below else -math.inf
        return low, max(self.ascending[upper], 0)


@stored("error_quantiles")
@dataclass(frozen=True, eq=False)
class ErrorQuantiles:
    """Turns predictions and their scales into intervals of any level."""

    # The upper bounds of all ranges of the prediction but the last.
    edges: Array
    ranges: tuple[RangeScores, ...]
    # 0 for a target that was never negative.
    floor: float | None

    def __len__(self) -> int:
        return sum(len(each.ascending) for each in self.ranges)

    def bounds(self, output: Array, scales: Array | None, level: float) -> tuple[Array, Array]:
        """`scales` has a row for each prediction: the scale below it and the scale above it."""
        assert scales is not None
        sizes = np.abs(np.concatenate([each.ascending for each in self.ranges]))
        margin = ErrorSizes(np.sort(sizes)).margin(level)
        limits = np.array([each.limits(level) or _widest(each, margin) for each in self.ranges])
        return _ends(output, limits[np.searchsorted(self.edges, output)], scales, self.floor)


def _ends(output: Array, limits: Array, scales: Array, floor: float | None) -> tuple[Array, Array]:
    ends = output[:, None] + limits * scales
    if floor is not None:
        ends = ends.clip(min=floor)
    return ends[:, 0], ends[:, 1]


def _widest(scores: RangeScores, margin: float) -> tuple[float, float]:
    """For a level too high for one range: the margin of all ranges, and never less than a lower level gives."""
    low = min(scores.ascending[0], -margin) if scores.share_below else -math.inf
    return low, max(scores.ascending[-1], margin)


@stored("row_errors")
@dataclass(frozen=True, eq=False)
class RowErrors:
    """Gives each row an interval of its own."""

    bins: Bins
    below: ErrorScale
    above: ErrorScale
    quantiles: ErrorQuantiles

    def scales(self, rows: Rows, output: Array) -> Array:
        return _both_sides((self.below, self.above), output, self.bins.codes(rows, output))


def fit_row_errors(rows: Rows, positions: Array, held_out: Predictions) -> RowErrors | None:
    """`rows` are the development rows, and `positions` says which of them each held-out prediction is for."""
    floor = 0.0 if rows.y.min() >= 0 else None
    # Repeats predict a row several times, and it must count once.
    _, once = np.unique(positions, return_index=True)
    once = once[row_weights(held_out)[once] > 0]
    if not len(once):
        return None
    kept = np.sort(np.random.default_rng(0).permutation(once)[:_MOST_ROWS])
    rows, held_out = rows.take(positions[kept]), held_out.take(kept)
    output = held_out.output
    bins = Bins.of(rows, output)
    codes = bins.codes(rows, output)
    # The guarantee needs each score from a scale that did not learn from its row, its group or its period.
    parts, scales = separate_parts(held_out, _CROSS_FITS), np.empty((len(rows), 2))
    for part in np.unique(parts):
        own = parts == part
        sides = fit_scales(held_out.take(~own), codes[:, ~own], bins)
        scales[own] = _both_sides(sides, output[own], codes[:, own])
    return RowErrors(bins, *fit_scales(held_out, codes, bins), _calibrate(held_out, scales, floor))


def _both_sides(sides: tuple[ErrorScale, ErrorScale], output: Array, codes: Array) -> Array:
    return np.column_stack([side(output, codes) for side in sides])


def _calibrate(held_out: Predictions, scales: Array, floor: float | None) -> ErrorQuantiles:
    output, weights = held_out.output, row_weights(held_out)
    rows = effective_count(weights)
    count = next((count for count, needed in _RANGES if rows >= count * needed), 1)
    edges = np.unique(np.quantile(output, np.arange(1, count) / count, method="lower"))
    # Tied predictions must leave no range empty.
    edges = edges[edges < output.max()]
    places = np.searchsorted(edges, output)
    errors = held_out.actual - output
    scores = errors / np.where(errors < 0, *scales.T)
    members = [places == place for place in range(len(edges) + 1)]
    ranges = [RangeScores.of(scores[own], weights[own]) for own in members]

    def total_width(place: int, share_below: float) -> float:
        limits = replace(ranges[place], share_below=share_below).limits(USUAL_LEVEL)
        if limits is None:
            return math.inf
        low, high = _ends(output[members[place]], np.array(limits), scales[members[place]], floor)
        return float(weights[members[place]] @ (high - low))

    # One share for all ranges, since each alone has too few rows to choose among near equals.
    # Under time the misses are shared equally, as a drift can go either way.
    shares = _SHARES_BELOW if held_out.time is None else _SHARES_BELOW[:1]
    usual = min(shares, key=lambda share: sum(total_width(place, share) for place in range(len(ranges))))
    for place, own in enumerate(members):
        has_many_zeros = floor is not None and np.mean(held_out.actual[own] == floor) >= _MANY_ZEROS
        is_one_sided = has_many_zeros and total_width(place, 0) < total_width(place, usual)
        ranges[place] = replace(ranges[place], share_below=0.0 if is_one_sided else usual)
    return ErrorQuantiles(edges, tuple(ranges), floor)


def interval_bounds(
    errors: ErrorQuantiles | ErrorSizes | None, output: Array, scales: Array | None, level: float
) -> tuple[Array, Array]:
    """The low and high ends of each prediction's interval."""
    if errors is None:
        raise UsageError(
            "This run cannot give prediction intervals.",
            hint="They need a regression model that was cross-validated (any cv.strategy but none).",
        )
    return errors.bounds(output, scales, level)
