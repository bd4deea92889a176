"""Compares rows to be predicted with the rows that the model was trained on."""

from dataclasses import dataclass

import numpy as np

from mlrun.core.findings import Finding, FindingKind
from mlrun.core.rows import Array, Feature, Rows
from mlrun.core.stored import stored
from mlrun.core.wording import counted, listed
from mlrun.data.arrays import spread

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
_BINS = 10
_FEWEST_ROWS = 30
# The usual bound for a major shift in the population stability index.
_MAJOR_SHIFT = 0.25


@stored("profile")
@dataclass(frozen=True, eq=False)
class Profile:
    """Each feature's training rows in a few bins. The last bin holds the missing values."""

    rows: int
    # Shape (features, bins - 1): the bins' upper bounds, for numbers and dates.
    edges: Array
    counts: Array
    # For categoricals by name: the bin of each level, and -1 for a level that no training row had.
    level_bins: dict[str, Array]


def profile_rows(rows: Rows) -> Profile:
    sample = _sample(rows.values)
    ordered = np.sort(sample, axis=0)
    known = np.count_nonzero(~np.isnan(sample), axis=0)
    ranks = (np.arange(1, _BINS)[:, None] * known // _BINS).clip(0, max(len(sample) - 1, 0))
    edges = np.take_along_axis(ordered, ranks, axis=0).T.copy()
    level_bins = {}
    for position, feature in enumerate(rows.features):
        if feature.type == "categorical":
            counts = _level_counts(rows.values[:, position], feature)
            # The commonest levels have a bin each, and the rest share one.
            rank = np.argsort(np.argsort(-counts, kind="stable"))
            level_bins[feature.name] = np.where(counts > 0, rank.clip(max=_BINS - 1), -1).astype(np.int8)
    return Profile(len(sample), edges, _bin_counts(sample, rows.features, edges, level_bins), level_bins)


class DriftWatch:
    def __init__(self, profile: Profile) -> None:
        self._profile = profile
        self._features: tuple[Feature, ...] = ()
        self._counts = np.zeros(profile.counts.shape)
        self._examined = 0
        self._unseen = dict.fromkeys(profile.level_bins, 0)

    def add(self, rows: Rows) -> None:
        profile, self._features = self._profile, rows.features
        if not len(rows):
            return
        for position, feature in enumerate(rows.features):
            if feature.name in profile.level_bins:
                counts = _level_counts(rows.values[:, position], feature)
                self._unseen[feature.name] += int(counts[profile.level_bins[feature.name] < 0].sum())
        sample = _sample(rows.values, most=2000)
        self._examined += len(sample)
        self._counts += _bin_counts(sample, rows.features, profile.edges, profile.level_bins) * len(rows) / len(sample)

    def findings(self) -> list[Finding]:
        findings = [
            UNSEEN_LEVELS(f"'{name}' has a level that training did not have in {counted(count, 'row')}.")
            for name, count in self._unseen.items()
            if count
        ]
        if min(self._examined, self._profile.rows) >= _FEWEST_ROWS and (drifted := self._drifted()):
            findings.append(DRIFT(f"Distributed very differently from training: {listed(drifted)}."))
        return findings

    def _drifted(self) -> list[str]:
        """Worst first. Dates are left out: new rows are expected to be later."""
        before = _shares(self._profile.counts, self._profile.rows)
        after = _shares(self._counts, self._examined)
        index = ((after - before) * np.log(after / before)).sum(axis=1)
        # Between samples of one population the index is about chi-squared times this; the bound is far in its tail.
        noise = 1 / self._examined + 1 / self._profile.rows
        bound = _MAJOR_SHIFT + noise * (3.5 * _BINS + 2 * np.log(max(len(index), 1)))
        worst = [self._features[at] for at in np.argsort(-index) if index[at] > bound]
        return [feature.name for feature in worst if feature.type != "date"]


def _shares(counts: Array, rows: int) -> Array:
    return (counts / counts.sum(axis=1, keepdims=True) * rows + 0.5) / (rows + 0.5 * counts.shape[1])


def _sample(values: Array, most: int = 20_000) -> Array:
    return values[spread(len(values), min(most, max(_SAMPLE_CELLS // max(values.shape[1], 1), 500)))]


def _level_counts(codes: Array, feature: Feature) -> Array:
    return np.bincount(codes[~np.isnan(codes)].astype(np.intp), minlength=len(feature.levels) + 1)


def _bin_counts(values: Array, features: tuple[Feature, ...], edges: Array, level_bins: dict[str, Array]) -> Array:
    bins = np.zeros(values.shape, np.intp)
    for edge in edges.T:
        bins += values > edge
    for position, feature in enumerate(features):
        if feature.name in level_bins:
            found = level_bins[feature.name][np.nan_to_num(values[:, position]).astype(np.intp)]
            bins[:, position] = np.where(found < 0, _BINS - 1, found)
    bins[np.isnan(values)] = _BINS
    bins += np.arange(len(features)) * (_BINS + 1)
    return np.bincount(bins.ravel(), minlength=len(features) * (_BINS + 1)).reshape(len(features), _BINS + 1)
