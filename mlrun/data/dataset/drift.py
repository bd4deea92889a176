"""Compares rows to be predicted with the rows that the model was trained on."""

from dataclasses import dataclass

import numpy as np

from mlrun.core.findings import Finding, FindingKind
from mlrun.core.rows import Array, Feature, Rows, sample_positions, sample_size
from mlrun.core.stored import stored
from mlrun.core.wording import counted, listed

UNSEEN_LEVELS = FindingKind(
    "unseen-levels",
    "info",
    "Rows have a category that no training row had. They were predicted without knowing what it means.",
    "Check the spelling. If the new levels are here to stay, train again on data that has them.",
)
DRIFT = FindingKind(
    "drift",
    "warning",
    "A column is distributed very differently from training, so the measured scores may not hold.",
    "Check its units and source. If the change is real, evaluate on fresh labelled rows and train again.",
)

_SAMPLE_CELLS = 1_000_000
_FEWEST_SAMPLE_ROWS = 500
_MOST_PROFILED_ROWS = 20_000
_MOST_ROWS_A_BATCH = 2000
# Besides these, each feature has a bin for missing values.
_BINS = 10
_FEWEST_ROWS = 30
# The usual bound for a major shift in the population stability index.
_MAJOR_SHIFT = 0.25
# Chi-squared with one degree of freedom for each bin exceeds this about once in 10,000 times.
_CHI_SQUARED_BOUND = 3.5 * _BINS
# Added to every bin, so that an empty one has a logarithm.
_PSEUDO_COUNT = 0.5


@stored("profile")
@dataclass(frozen=True, eq=False)
class FeatureProfile:
    """Each feature's training rows in a few bins. The last bin holds the missing values."""

    rows: int
    # Shape (features, bins - 1): the bins' upper bounds, for numbers and dates.
    edges: Array
    # Shape (features, bins + 1).
    counts: Array
    # For categoricals by name: the bin of each level, and -1 for a level that no training row had.
    level_bins: dict[str, Array]


def profile_rows(rows: Rows) -> FeatureProfile:
    """Summarise the distribution of each feature in the training rows."""
    sample = _sample(rows.values, _MOST_PROFILED_ROWS)
    edges = _quantile_edges(sample)
    level_bins = {
        feature.name: _assign_level_bins(_level_counts(rows.values[:, position], feature))
        for position, feature in enumerate(rows.features)
        if feature.type == "categorical"
    }
    return FeatureProfile(len(sample), edges, _bin_counts(sample, rows.features, edges, level_bins), level_bins)


class DriftMonitor:
    """Compares new rows, batch by batch, with the profile of the training rows."""

    def __init__(self, profile: FeatureProfile) -> None:
        self._profile = profile
        self._features: tuple[Feature, ...] = ()
        self._counts = np.zeros(profile.counts.shape)
        self._sampled_rows = 0
        self._unseen_level_rows = dict.fromkeys(profile.level_bins, 0)

    def add(self, rows: Rows) -> None:
        """Count one batch of new rows."""
        profile = self._profile
        self._features = rows.features
        if not len(rows):
            return
        for position, feature in enumerate(rows.features):
            if feature.name in profile.level_bins:
                counts = _level_counts(rows.values[:, position], feature)
                is_unseen = profile.level_bins[feature.name] < 0
                self._unseen_level_rows[feature.name] += int(counts[is_unseen].sum())
        sample = _sample(rows.values, _MOST_ROWS_A_BATCH)
        sample_counts = _bin_counts(sample, rows.features, profile.edges, profile.level_bins)
        self._sampled_rows += len(sample)
        self._counts += sample_counts * len(rows) / len(sample)

    def findings(self) -> list[Finding]:
        """The unseen levels and the drift in all the rows that were added."""
        findings = [
            UNSEEN_LEVELS(f"'{name}' has a level that training did not have in {counted(count, 'row')}.")
            for name, count in self._unseen_level_rows.items()
            if count
        ]
        has_enough_rows = min(self._sampled_rows, self._profile.rows) >= _FEWEST_ROWS
        if has_enough_rows and (drifted := self._drifted_features()):
            findings.append(DRIFT(f"Distributed very differently from training: {listed(drifted)}."))
        return findings

    def _drifted_features(self) -> list[str]:
        """Worst first, by the population stability index. Dates are left out: new rows are expected to be later."""
        before = _smoothed_shares(self._profile.counts, self._profile.rows)
        after = _smoothed_shares(self._counts, self._sampled_rows)
        index = ((after - before) * np.log(after / before)).sum(axis=1)
        # Between samples of one population, the index is about this times a chi-squared variable.
        noise_scale = 1 / self._sampled_rows + 1 / self._profile.rows
        allowance_for_many_features = 2 * np.log(max(len(index), 1))
        bound = _MAJOR_SHIFT + noise_scale * (_CHI_SQUARED_BOUND + allowance_for_many_features)
        drifted = [self._features[position] for position in np.argsort(-index) if index[position] > bound]
        return [feature.name for feature in drifted if feature.type != "date"]


def _smoothed_shares(counts: Array, sampled_rows: int) -> Array:
    sampled_counts = counts / counts.sum(axis=1, keepdims=True) * sampled_rows
    return (sampled_counts + _PSEUDO_COUNT) / (sampled_rows + _PSEUDO_COUNT * counts.shape[1])


def _sample(values: Array, most_rows: int) -> Array:
    size = sample_size(values.shape[1], _SAMPLE_CELLS, _FEWEST_SAMPLE_ROWS, most_rows)
    return values[sample_positions(len(values), size)]


def _quantile_edges(sample: Array) -> Array:
    """The quantiles of each column's known values that cut it into equal bins."""
    ordered = np.sort(sample, axis=0)
    known = np.count_nonzero(~np.isnan(sample), axis=0)
    ranks = np.arange(1, _BINS)[:, None] * known // _BINS
    ranks = ranks.clip(0, max(len(sample) - 1, 0))
    return np.take_along_axis(ordered, ranks, axis=0).T.copy()


def _level_counts(codes: Array, feature: Feature) -> Array:
    return np.bincount(codes[~np.isnan(codes)].astype(np.intp), minlength=len(feature.levels) + 1)


def _assign_level_bins(level_counts: Array) -> Array:
    """The commonest levels get a bin each, the rest share one, and a level without rows gets -1."""
    rank = np.argsort(np.argsort(-level_counts, kind="stable"))
    return np.where(level_counts > 0, rank.clip(max=_BINS - 1), -1).astype(np.int8)


def _bin_counts(values: Array, features: tuple[Feature, ...], edges: Array, level_bins: dict[str, Array]) -> Array:
    bins = np.zeros(values.shape, np.intp)
    for edge in edges.T:
        bins += values > edge
    for position, feature in enumerate(features):
        if feature.name in level_bins:
            codes = np.nan_to_num(values[:, position]).astype(np.intp)
            of_level = level_bins[feature.name][codes]
            # An unseen level counts with the rare ones.
            bins[:, position] = np.where(of_level < 0, _BINS - 1, of_level)
    bins[np.isnan(values)] = _BINS
    # With bin numbers of its own for each feature, one count serves them all.
    width = _BINS + 1
    bins += np.arange(len(features)) * width
    return np.bincount(bins.ravel(), minlength=len(features) * width).reshape(len(features), width)
