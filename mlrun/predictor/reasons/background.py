"""What a saved model keeps of its training rows, so that a new row can be compared with typical ones."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from mlrun.core.rows import Array, Feature, Rows, sample_size
from mlrun.core.stored import stored
from mlrun.pipeline.statistics import sample_rows
from mlrun.predictor.learners import FittedPipeline

_STORED_CELLS = 30_000
_FEWEST_ROWS = 16
_MOST_ROWS = 128
# Texts are cut to this length, so that one huge cell cannot swell the model file.
_CHARACTERS = 2000
# Means and quantiles are taken from a larger sample.
_SUMMARISED_CELLS = 1_000_000
_FEWEST_SUMMARISED_ROWS = 500
_MOST_SUMMARISED_ROWS = 20_000
_ROWS_PER_QUANTILE = 8


@stored("background.means")
@dataclass(frozen=True, eq=False)
class FeatureMeans:
    """The training means of a linear model's features, which are all that its SHAP values need."""

    means: Array

    @classmethod
    def of(cls, pipeline: FittedPipeline, rows: Rows) -> Self:
        """Average the features that the pipeline's steps make of these rows, by the rows' weights."""
        rows = _summarised(rows)
        return cls(_shares(rows) @ pipeline.steps.transform(rows).values)


@stored("background.rows")
@dataclass(frozen=True, eq=False)
class BackgroundRows:
    """A sample of the training rows without their targets, and values that span each column's range."""

    values: Array
    quantiles: Array
    text: dict[str, list[str]] = field(default_factory=dict)
    time: Array | None = None

    @classmethod
    def of(cls, rows: Rows) -> Self:
        """Sample by weight and evenly along the target, so that the sample's mean prediction is near the rows'."""
        rows = _summarised(rows)
        count = min(len(rows), sample_size(len(rows.features), _STORED_CELLS, _FEWEST_ROWS, _MOST_ROWS))
        random = np.random.default_rng(0)
        order = random.permutation(len(rows))
        if rows.target is not None:
            order = order[np.argsort(rows.target[order], kind="stable")]
        chosen = order[np.searchsorted(_shares(rows)[order].cumsum(), _midpoints(count))]
        # Shuffled, so that the first few are a fair sample too.
        sample = rows.take(random.permutation(chosen))
        text = {name: [cell[:_CHARACTERS] for cell in column] for name, column in sample.text.items()}
        quantile_count = max(count, _FEWEST_ROWS) // _ROWS_PER_QUANTILE
        quantiles = np.empty((2 * quantile_count, len(rows.features)))
        for position, column in enumerate(rows.values.T):
            quantiles[:, position] = _spanning_values(column, quantile_count)
        return cls(sample.values, quantiles, text, sample.time)

    def as_rows(self, features: tuple[Feature, ...]) -> Rows:
        """The sample, ready to be predicted."""
        text = {name: np.array(cells, dtype=object) for name, cells in self.text.items()}
        return Rows(self.values, features, text, time=self.time)


def _summarised(rows: Rows) -> Rows:
    size = sample_size(len(rows.features), _SUMMARISED_CELLS, _FEWEST_SUMMARISED_ROWS, _MOST_SUMMARISED_ROWS)
    if rows.weight is not None and not rows.weight.all():
        rows = rows.take(np.flatnonzero(rows.weight))
    return sample_rows(rows, size, seed=0)


def _shares(rows: Rows) -> Array:
    weights = np.ones(len(rows)) if rows.weight is None else rows.weight
    return weights / weights.sum()


def _midpoints(count: int) -> Array:
    """The middles of `count` equal parts of the range from 0 to 1."""
    return (np.arange(count) + 0.5) / count


def _spanning_values(column: Array, count: int) -> Array:
    """Quantiles of a column's values, and as many of its distinct values, which cover the tails and both ends."""
    known = np.sort(column[~np.isnan(column)])
    if not len(known):
        return np.full(2 * count, np.nan)
    distinct = np.unique(known)
    spread_out = np.linspace(0, len(distinct) - 1, count).round().astype(np.intp)
    return np.concatenate([known[(_midpoints(count) * len(known)).astype(np.intp)], distinct[spread_out]])
