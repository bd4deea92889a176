"""What a saved model remembers of its training rows' distributions, and of its own scores."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from mlrun.core.rows import Array, Feature, Rows, sample_positions, sample_size
from mlrun.core.stored import stored
from mlrun.core.task import Task
from mlrun.predictor.drift.ranges import FAR, Ranges, draw_zones
from mlrun.predictor.drift.statistics import major_shift_bound, stability_index
from mlrun.predictor.drift.tally import BINS, Tally, level_counts

_SAMPLE_CELLS = 1_000_000
_FEWEST_SAMPLE_ROWS = 500
_MOST_SAMPLE_ROWS = 20_000
_PERIODS = 8


@stored("profile")
@dataclass(frozen=True, eq=False)
class FeatureProfile:
    """Each feature's training rows in a few bins. The last bin holds the missing values."""

    rows: int
    # Shape (features, bins - 1): the bins' upper bounds, for numbers and dates. A bin includes its upper bound.
    edges: Array
    # Shape (features, bins + 1).
    counts: Array
    # For categoricals by name: the bin of each level, and -1 for a level that no training row had.
    level_bins: dict[str, Array]
    # Runs of formats 1 and 2 have none of the rest.
    ranges: Ranges | None = None
    # Under a time split: how far each feature, such as a month or a temperature, moved within training.
    shift_in_time: Array | None = None
    # The profile of `text_lengths`, if there are text columns.
    text: "FeatureProfile | None" = None
    # The profile of `score_rows` for held-out rows, if there are any.
    scores: "FeatureProfile | None" = None


def profile_training(rows: Rows, held_out_scores: Rows) -> FeatureProfile:
    """Summarise the training rows' features and texts, and the `score_rows` of held-out rows."""
    text = _profile(text_lengths(rows)) if rows.text else None
    scores = _profile(held_out_scores) if len(held_out_scores) else None
    return replace(_profile(rows), text=text, scores=scores)


def text_lengths(rows: Rows) -> Rows:
    """The text columns as numeric features: each cell's length in characters."""
    lengths = np.array([np.fromiter(map(len, cells), float, len(cells)) for cells in rows.text.values()]).T
    lengths[lengths == 0] = np.nan
    return replace(rows, values=lengths, features=tuple(map(Feature, rows.text)), text={})


def score_rows(task: Task, predicted: Mapping[str, Array]) -> Rows:
    """The model's scores as features, from the columns of `predict`."""
    if task.kind == "binary":
        name = task.probability_columns[1]
        return Rows(predicted[name][:, None], (Feature(name),))
    if task.kind == "regression":
        return Rows(predicted["prediction"][:, None], (Feature("prediction"),))
    if task.kind == "clustering":
        return Rows(predicted["prediction"][:, None].astype(float), (Feature("prediction"),))
    highest = np.max([predicted[name] for name in task.probability_columns], axis=0)
    features = (Feature("prediction", "categorical", task.classes), Feature("highest probability"))
    return Rows(np.column_stack([predicted["prediction"], highest]), features)


def rows_to_sample(columns: int) -> int:
    """How many rows of so many columns are enough to show their distributions."""
    return sample_size(columns, _SAMPLE_CELLS, _FEWEST_SAMPLE_ROWS, _MOST_SAMPLE_ROWS)


def _profile(rows: Rows) -> FeatureProfile:
    """The bins and zones come from a sample. The ranges and the levels come from all the rows."""
    positions = sample_positions(len(rows), rows_to_sample(len(rows.features)))
    sample = rows.values[positions]
    edges = _quantile_edges(sample)
    level_bins = {
        feature.name: _assign_level_bins(level_counts(rows.values[:, position], feature))
        for position, feature in enumerate(rows.features)
        if feature.type == "categorical"
    }
    intervals, allowance, usual_size = draw_zones(rows.values, sample)
    tally = Tally(rows.features, edges, level_bins, intervals)
    tally.add(sample)
    worth = np.ones(intervals.shape[1])
    if rows.group is not None:
        # A new subject can be unusual in all its rows, so a group counts as one row. That excuses no far value.
        worth[:] = len(np.unique(rows.group[positions])) / len(sample)
        worth[list(FAR)] = 1
    ranges = Ranges(intervals, worth * tally.zone_counts() + allowance, worth * tally.zone_totals(), usual_size)
    profile = FeatureProfile(len(sample), edges, tally.bin_counts(), level_bins, ranges)
    if rows.time is None or len(sample) < _PERIODS:
        return profile
    in_order = sample[np.argsort(rows.time[positions], kind="stable")]
    return replace(profile, shift_in_time=_shift_in_time(profile, rows.features, in_order))


def _shift_in_time(profile: FeatureProfile, features: tuple[Feature, ...], in_order: Array) -> Array:
    """Each feature's highest stability index in any period of training, or 0 if that is no major shift."""
    indices = []
    for period in np.array_split(in_order, _PERIODS):
        tally = Tally(features, profile.edges, profile.level_bins, None)
        tally.add(period)
        indices.append(stability_index(profile.counts, tally.bin_counts()))
    highest = np.max(indices, axis=0)
    return np.where(highest > major_shift_bound(profile.rows, profile.rows // _PERIODS, len(features)), highest, 0)


def _quantile_edges(sample: Array) -> Array:
    """The quantiles of each column's known values that cut it into equal bins."""
    ordered = np.sort(sample, axis=0)
    known = np.count_nonzero(~np.isnan(sample), axis=0)
    ranks = np.arange(1, BINS)[:, None] * known // BINS
    ranks = ranks.clip(0, max(len(sample) - 1, 0))
    edges = np.take_along_axis(ordered, ranks, axis=0).T.copy()
    # A value that fills several bins gets one to itself, or the zeros of a column of mostly ones would share it.
    is_repeated = edges[:, :-1] == edges[:, 1:]
    edges[:, :-1][is_repeated] = np.nextafter(edges[:, :-1][is_repeated], -np.inf)
    return edges


def _assign_level_bins(counts: Array) -> Array:
    """The commonest levels get a bin each, the rest share one, and a level without rows gets -1."""
    rank = np.argsort(np.argsort(-counts, kind="stable"))
    return np.where(counts > 0, rank.clip(max=BINS - 1), -1).astype(np.int8)
