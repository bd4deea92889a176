"""How much groups and time add to the variance of a score."""

import math
from dataclasses import dataclass

import numpy as np

from mlrun.core.predictions import Predictions
from mlrun.core.rows import Array
from mlrun.metrics.weights import effective_count, row_weights

FEWEST_UNITS = 3
_TIME_BLOCKS = (4, 30)


@dataclass(frozen=True, eq=False)
class Units:
    """Rows that may depend on each other, and so are resampled together: the groups, or blocks of time."""

    # 0..k-1 for each row.
    codes: Array
    # Each unit's share of the weight.
    shares: Array
    # How many rows are assumed to fail together when too few mistakes were seen to tell.
    reach: float

    def totals(self, influence: Array) -> Array:
        return _when_left_out(np.bincount(self.codes, influence), self.shares)

    @property
    def degrees_of_freedom(self) -> float:
        """Groups that are nearly all single rows leave little to estimate, and approach independent rows."""
        return (effective_count(self.shares) - 1) / min(max(self.reach - 1, 1e-6), 1) ** 2


def _when_left_out(influence: Array, shares: Array) -> Array:
    """The jackknife's correction, which matters where a few units carry much of the weight."""
    return influence / np.maximum(1 - shares, 1e-6)


def dependent_units(p: Predictions) -> list[Units]:
    """The groups and the blocks of time, where the rows have them."""
    weights = row_weights(p)
    found = []
    if p.group is not None and (codes := np.unique(p.group, return_inverse=True)[1]).max() + 1 < len(p):
        shares = np.bincount(codes, weights) / weights.sum()
        found.append(Units(codes, shares, effective_count(weights) / effective_count(shares)))
    # Rows of only one or two periods say nothing about change over time, so their interval is for those periods.
    if p.time is not None and (codes := _time_blocks(p.time)).max() + 1 >= FEWEST_UNITS:
        shares = np.bincount(codes, weights) / weights.sum()
        found.append(Units(codes, shares, math.sqrt(len(p) / len(shares))))
    return found


def _time_blocks(time: Array) -> Array:
    """Few long blocks, since errors that outlast a block are what breaks coverage. Equal times stay together."""
    return _periods(time, int(np.clip(round(len(time) ** (1 / 3)), *_TIME_BLOCKS)))


def separate_parts(p: Predictions, count: int) -> Array:
    """Numbers up to `count` parts of about equal size: consecutive periods, or else sets of whole groups or rows."""
    if p.time is not None and (periods := _periods(p.time, count)).any():
        return periods
    units = np.arange(len(p)) if p.group is None else np.unique(p.group, return_inverse=True)[1]
    return merged_units(units, count, np.random.default_rng(0))


def _periods(time: Array, count: int) -> Array:
    ordered = np.sort(time)
    starts = np.unique(ordered[np.arange(count) * len(time) // count])
    return np.searchsorted(starts, time, side="right") - 1


@dataclass(frozen=True)
class Spread:
    # As if the rows were independent.
    row_variance: float
    # The factor by which dependence raises it; at least 1.
    design_effect: float
    # Infinite for independent rows.
    degrees_of_freedom: float

    @property
    def standard_error(self) -> float:
        return math.sqrt(self.row_variance * self.design_effect)


def spread_of(influence: Array, p: Predictions, dependent: list[Units], unseen: float = 0.0) -> Spread:
    """`unseen` is variance taken to be fully dependent, so that a score without mistakes counts groups, not rows."""
    weights = row_weights(p)
    alone = np.square(_when_left_out(influence, weights / weights.sum())).sum() + unseen
    design_effect, freedom = 1.0, math.inf
    for units in dependent:
        together = np.square(units.totals(influence)).sum() + unseen * units.reach
        design_effect += max(together / alone - 1, 0) if alone else 0
        freedom = min(freedom, units.degrees_of_freedom)
    return Spread(float(np.square(influence).sum()), design_effect, freedom)


def has_enough_units(p: Predictions, dependent: list[Units]) -> bool:
    return min([len(p), *(len(units.shares) for units in dependent)]) >= FEWEST_UNITS


def merged_units(codes: Array, most: int, rng: np.random.Generator) -> Array:
    """The units dealt at random into at most `most` larger ones."""
    return (rng.permutation(codes.max() + 1) % most)[codes]
