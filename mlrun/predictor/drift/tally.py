"""Counts rows by bin and by zone. The counts are exact, so they do not depend on how the rows are batched."""

import numpy as np

from mlrun.core.rows import Array, Feature
from mlrun.predictor.drift.ranges import NONZERO, OUTSIDE, SMALL

# Besides these, each feature has a bin for missing values.
BINS = 10
# Rows are counted in blocks that fit the cache.
_BLOCK_CELLS = 250_000
_FEWEST_BLOCK_ROWS = 2000


class Tally:
    """The counts of all the rows that were added. The arguments are as in `FeatureProfile` and `Ranges`."""

    def __init__(
        self, features: tuple[Feature, ...], edges: Array, level_bins: dict[str, Array], intervals: Array | None
    ) -> None:
        self.rows = 0
        self.features = features
        self._level_bins = level_bins
        self._level_counts = {name: np.zeros(len(bins), np.int64) for name, bins in level_bins.items()}
        intervals = np.empty((len(features), 0, 2)) if intervals is None else intervals
        # NaN sorts last, so the values below it are those that are known.
        self._lower_ends = np.column_stack([np.full(len(features), np.nan), intervals[:, :, 0]])
        self._upper_ends = np.column_stack([edges, intervals[:, :, 1]])
        # A column that was empty in training has no edges: all its values are in the first bin, and below its range.
        self._upper_ends[np.isnan(self._upper_ends)] = np.inf
        self._below = np.zeros(self._lower_ends.shape, np.int64)
        self._up_to = np.zeros(self._upper_ends.shape, np.int64)

    def add(self, values: Array) -> None:
        """Count these rows too."""
        self.rows += len(values)
        block_rows = max(_BLOCK_CELLS // max(values.shape[1], 1), _FEWEST_BLOCK_ROWS)
        for start in range(0, len(values), block_rows):
            for position, column in enumerate(values[start : start + block_rows].T):
                feature = self.features[position]
                if feature.name in self._level_bins:
                    self._level_counts[feature.name] += level_counts(column, feature)
                    continue
                # One sort answers for every edge, and is quicker than a comparison with each.
                ordered = np.sort(column)
                self._below[position] += ordered.searchsorted(self._lower_ends[position], "left")
                self._up_to[position] += ordered.searchsorted(self._upper_ends[position], "right")

    def bin_counts(self) -> Array:
        """Shape (features, bins + 1): the rows in each bin, and last the missing ones."""
        counts = np.diff(self._up_to[:, : BINS - 1], prepend=0, append=self._below[:, :1])
        for position, feature in enumerate(self.features):
            if feature.name in self._level_bins:
                bins = self._level_bins[feature.name]
                # An unseen level counts with the rare ones.
                bins = np.where(bins < 0, BINS - 1, bins)
                counts[position] = np.bincount(bins, self._level_counts[feature.name], BINS)
        return np.column_stack([counts, self.rows - counts.sum(axis=1)])

    def zone_counts(self) -> Array:
        """Shape (features, zones): the rows in each zone. A categorical has none."""
        known = self._below[:, :1]
        counts = self._below[:, 1:] + known - self._up_to[:, BINS - 1 :]
        counts[:, SMALL] = counts[:, [NONZERO]] - counts[:, SMALL]
        return counts

    def zone_totals(self) -> Array:
        """The rows that could be in each zone: for the range those with a value, and for sizes those that are not 0."""
        counts = self.zone_counts()
        totals = np.repeat(counts[:, [NONZERO]], counts.shape[1], axis=1)
        totals[:, OUTSIDE] = self._below[:, 0]
        return totals

    def unseen_level_rows(self) -> dict[str, int]:
        """For each categorical, the rows with a level that no training row had."""
        return {name: int(self._level_counts[name][bins < 0].sum()) for name, bins in self._level_bins.items()}


def level_counts(codes: Array, feature: Feature) -> Array:
    """The rows of each of a categorical's levels, and last those of any other level."""
    return np.bincount(codes[~np.isnan(codes)].astype(np.intp), minlength=len(feature.levels) + 1)
