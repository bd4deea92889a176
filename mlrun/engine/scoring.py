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

_BLOCKS = 8
_FEWEST_PER_BLOCK = 50


def as_loss(measure: Measure, score: float) -> float:
    return -score if measure.higher_is_better else score


@dataclass(frozen=True)
class Scorer:
    task: Task
    # The first chooses the winner.
    measures: tuple[Measure, ...]
    # Compares single folds (for rounds and racing). It is the first metric, unless that one means little before the
    # threshold has been tuned.
    guide: Measure
    finisher: PostprocessorFitter

    @property
    def primary(self) -> Measure:
        return self.measures[0]

    def predictions(self, rows: Rows, output: Array, feature_count: int = 0) -> Predictions:
        actual = np.full(len(rows), -1) if rows.target is None else rows.target
        threshold = self.finisher.unlearned.threshold
        return Predictions(self.task, actual, output, rows.weight, rows.group, rows.time, threshold, feature_count)

    def scores(self, predictions: Predictions) -> dict[str, float]:
        measures = {measure.name: measure for measure in (*self.measures, self.guide)}
        return {name: float(measure.score(predictions)) for name, measure in measures.items()}

    def guide_loss(self, scores: Scores) -> float:
        return as_loss(self.guide, scores.get(self.guide.name, math.nan))

    def block_losses(self, predictions: Predictions) -> list[float]:
        """The guide's loss on disjoint blocks of one fold; none where blocks would be small or depend on each other."""
        if predictions.time is not None:
            return []
        groups = np.arange(len(predictions)) if predictions.group is None else predictions.group
        distinct, numbers = np.unique(groups, return_inverse=True)
        if len(distinct) < _BLOCKS * _FEWEST_PER_BLOCK:
            return []
        blocks = (predictions.take(np.flatnonzero(numbers % _BLOCKS == block)) for block in range(_BLOCKS))
        return [as_loss(self.guide, self.guide.score(block)) for block in blocks]

    def summarise(self, folds: Sequence[Scores], pooled: bool = False) -> dict[str, FoldScores]:
        """Means are taken over the folds where the metric is defined."""
        summary = {}
        for measure in self.measures:
            each = [scores[measure.name] if math.isfinite(scores[measure.name]) else None for scores in folds]
            defined = np.array([score for score in each if score is not None])
            summary[measure.name] = FoldScores(
                mean=float(defined.mean()) if len(defined) else None,
                std=float(defined.std(ddof=1)) if len(defined) > 1 else None,
                folds=[] if pooled else each,
            )
        return summary
