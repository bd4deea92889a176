"""Scores predictions by the experiment's metrics."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from mlrun.core.predictions import Predictions
from mlrun.core.rows import Array, Rows
from mlrun.core.task import Task
from mlrun.metrics.measures import Measure
from mlrun.predictor.postprocessing import PostprocessorFitter
from mlrun.results.run import FoldScores

Scores = Mapping[str, float]

# Racing pairs this many blocks of the first fold, if each has enough independent rows or groups.
_N_BLOCKS = 8
_MIN_BLOCK_SIZE = 50


def as_loss(measure: Measure, score: float) -> float:
    """Return the score signed so that lower is better."""
    return -score if measure.higher_is_better else score


@dataclass(frozen=True)
class Scorer:
    """The experiment's metrics, and how predictions are postprocessed before they are scored."""

    task: Task
    # The first chooses the winner.
    measures: tuple[Measure, ...]
    # The stopping metric compares single folds, to choose the rounds and to prune. It is the first metric, unless that
    # one means little before the threshold has been tuned.
    stopping_measure: Measure
    postprocessor_fitter: PostprocessorFitter

    @property
    def primary(self) -> Measure:
        """The metric that chooses the winner."""
        return self.measures[0]

    @property
    def all_measures(self) -> dict[str, Measure]:
        """Every metric that a fold is scored by, the stopping metric included, by name."""
        return {measure.name: measure for measure in (*self.measures, self.stopping_measure)}

    def predictions(self, rows: Rows, output: Array, feature_count: int = 0) -> Predictions:
        """Return a model's raw output for `rows`, beside their targets, weights, groups and times."""
        actual = np.full(len(rows), -1) if rows.target is None else rows.target
        threshold = self.postprocessor_fitter.default_postprocessor.threshold
        return Predictions(self.task, actual, output, rows.weight, rows.group, rows.time, threshold, feature_count)

    def scores(self, predictions: Predictions) -> dict[str, float]:
        """Return every metric by name, the stopping metric included. An undefined one is NaN."""
        return {name: float(measure.score(predictions)) for name, measure in self.all_measures.items()}

    def stopping_loss(self, scores: Scores) -> float:
        """Return the stopping metric among `scores`, signed so that lower is better."""
        return as_loss(self.stopping_measure, scores.get(self.stopping_measure.name, math.nan))

    def block_losses(self, predictions: Predictions) -> list[float]:
        """Return the stopping loss on disjoint blocks of a fold; none where they would be small or dependent."""
        if predictions.time is not None:
            return []
        groups = np.arange(len(predictions)) if predictions.group is None else predictions.group
        distinct, numbers = np.unique(groups, return_inverse=True)
        if len(distinct) < _N_BLOCKS * _MIN_BLOCK_SIZE:
            return []
        block_of_row = numbers % _N_BLOCKS
        blocks = (predictions.take(np.flatnonzero(block_of_row == block)) for block in range(_N_BLOCKS))
        return [as_loss(self.stopping_measure, self.stopping_measure.score(block)) for block in blocks]

    def summarise(self, folds: Sequence[Scores], pooled: bool = False) -> dict[str, FoldScores]:
        """Return each metric's mean and standard deviation over the folds where it is defined."""
        summary = {}
        for measure in self.measures:
            by_fold = [scores[measure.name] if math.isfinite(scores[measure.name]) else None for scores in folds]
            defined = np.array([score for score in by_fold if score is not None])
            summary[measure.name] = FoldScores(
                mean=float(defined.mean()) if len(defined) else None,
                std=float(defined.std(ddof=1)) if len(defined) > 1 else None,
                folds=[] if pooled else by_fold,
            )
        return summary
