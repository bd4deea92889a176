"""What a saved model remembers of its training rows' distributions, and of its own scores."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from mlrun.core.rows import Array, Feature, Rows, sample_positions, sample_size
from mlrun.core.stored import stored
from mlrun.core.task import Task
from mlrun.predictor.drift.ranges import Ranges, draw_zones
from mlrun.predictor.drift.tally import BINS, Tally, level_counts

_SAMPLE_CELLS = 1_000_000
_FEWEST_SAMPLE_ROWS = 500
_MOST_SAMPLE_ROWS = 20_000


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
    # The profile of `text_lengths`, if there are text columns.
    text: "FeatureProfile | None" = None
    # The profile of `score_rows` for held-out rows, if there are any.
    scores: "FeatureProfile | None" = None


def profile_training(rows: Rows, held_out_scores: Rows) -> FeatureProfile:
    """Summarise the training rows' features and texts, and the `score_rows` of held-out rows."""
    sampled_texts = replace(rows.without_features(), text=rows.text).take(
        sample_positions(len(rows), _MOST_SAMPLE_ROWS)
    )
    text = _profile(text_lengths(sampled_texts)) if rows.text else None
    scores = _profile(held_out_scores) if len(held_out_scores) else None
    return replace(_profile(rows), text=text, scores=scores)


def text_lengths(rows: Rows) -> Rows:
    """The text columns as numeric features: each cell's length in characters."""
    lengths = np.array([np.fromiter(map(len, cells), float, len(cells)) for cells in rows.text.values()]).T
    lengths[lengths == 0] = np.nan
    return Rows(lengths, tuple(map(Feature, rows.text)))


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
    independent_rows = len(sample) if rows.group is None else len(np.unique(rows.group[positions]))
    ranges = Ranges(intervals, tally.zone_counts() + allowance, usual_size, independent_rows)
    return FeatureProfile(len(sample), edges, tally.bin_counts(), level_bins, ranges)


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
