"""Training against validation score, along the number of rows or along a parameter."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mlrun.analysis.refits import Refits, mean_and_std
from mlrun.core.errors import RunError
from mlrun.core.findings import Finding, FindingKind
from mlrun.core.folds import Fold
from mlrun.core.rows import Array
from mlrun.engine.cv.trials import Trial
from mlrun.engine.scoring import as_loss
from mlrun.results.diagnosis import CurvePoint, TrainingCurve

CURVE_POINT_FAILED = FindingKind(
    "curve-point-failed",
    "info",
    "The model could not be fitted at one point of a training curve, which is left out.",
    "Small samples often lack the rows that a model or step needs; the other points stand.",
)

_TRAINING_SHARES = (0.1, 0.25, 0.5, 1.0)
_MAX_FOLDS = 3
_MIN_ROWS = 10
_MAX_TRAINING_ROWS = 50_000
_MAX_SCORED_ROWS = 10_000
# A change in the score of less than this share of it counts as none.
_NEGLIGIBLE_CHANGE = 0.005
# A training loss below the validation loss by this share of it is a sign of overfitting.
_WIDE_GAP = 0.1


class TrainingCurves:
    """Refits a run's winner to draw its learning and validation curves. Failed points end up in `findings`."""

    def __init__(self, refits: Refits) -> None:
        self._refits = refits
        self._targets = refits.rows.without_features()
        # Under time the last folds are the most like the final fit.
        self._folds = [
            Fold(self._subsample(fold.train, _MAX_TRAINING_ROWS), self._subsample(fold.valid, _MAX_SCORED_ROWS))
            for fold in refits.folds[-_MAX_FOLDS:]
        ]
        self.findings: list[Finding] = []
        # Each fold's validation loss at every point so far.
        self._fold_losses: list[Array] = []

    def learning(self) -> TrainingCurve | None:
        """The scores along the number of training rows, or None with fewer than two points."""
        self._refits.progress.stage("Drawing the learning curve", len(_TRAINING_SHARES))
        if not self._folds:
            return None
        trainings = {}
        for share in _TRAINING_SHARES:
            parts = [self._subsample(fold.train, share * len(fold.train)) for fold in self._folds]
            if min(map(len, parts)) >= _MIN_ROWS:
                mean_size = round(np.mean([len(part) for part in parts]))
                trainings[mean_size] = parts
        points = []
        for size in sorted(trainings):
            points += self._point(size, trainings[size], self._refits.winner)
        return self._curve("rows", points, self._describe_learning_curve(points)) if len(points) > 1 else None

    def validation(self, parameter: str, values: Sequence[Any]) -> TrainingCurve | None:
        """The scores along the values of one parameter, or None if no value could be fitted."""
        trials = [self._refits.winner_at({parameter: value}) for value in values]
        self._refits.progress.stage(f"Going along {parameter}", len(values))
        trainings = [fold.train for fold in self._folds]
        points = []
        for value, trial in zip(values, trials, strict=True):
            points += self._point(value, trainings, trial)
        if not points:
            return None
        best = min(points, key=lambda point: self._loss(point.validation)).value
        shown = f"{best:.4g}" if isinstance(best, float) else best
        meaning = f"Validation is best at {shown}, with all else as in the winner."
        meaning += " Where only training improves, the model overfits."
        return self._curve(parameter, points, meaning)

    def _subsample(self, positions: Array, count: float) -> Array:
        """Subsample by the split's own rules: whole groups, classes in proportion, and under time the latest rows."""
        if len(positions) <= count:
            return positions
        split = self._refits.splitter.holdout(self._targets.take(positions), count / len(positions))
        return positions[split.valid]

    def _point(self, value: Any, trainings: Sequence[Array], trial: Trial) -> list[CurvePoint]:
        """One point, or none where the model cannot be fitted."""
        refits = self._refits
        try:
            models = refits.fit(trainings, trial)
        except RunError as error:
            self.findings.append(CURVE_POINT_FAILED(f"No point at {value}. {error.problem}"))
            return []
        train = []
        valid = []
        for model, training, fold in zip(models, trainings, self._folds, strict=True):
            stride = len(training) // _MAX_SCORED_ROWS + 1
            train.append(refits.score(model, refits.rows.take(training[::stride])))
            valid.append(refits.score(model, refits.rows.take(fold.valid)))
        self._fold_losses.append(np.array([self._loss(score) for score in valid]))
        mean, std = mean_and_std(valid)
        return [CurvePoint(value=value, train=mean_and_std(train)[0], validation=mean, validation_std=std)]

    def _curve(self, along: str, points: list[CurvePoint], meaning: str) -> TrainingCurve:
        metric = self._refits.scorer.primary.name
        return TrainingCurve(along=along, metric=metric, folds=len(self._folds), points=points, meaning=meaning)

    def _loss(self, score: float | None) -> float:
        return np.inf if score is None else as_loss(self._refits.scorer.primary, score)

    def _describe_learning_curve(self, points: list[CurvePoint]) -> str:
        before = self._loss(points[-2].validation)
        last = self._loss(points[-1].validation)
        train = self._loss(points[-1].train)
        if not np.isfinite([before, last, train]).all():
            return "The metric is undefined on some of these rows."
        # Folds differ in how hard they are, so the noise in the gain is read fold by fold.
        gains = self._fold_losses[-2] - self._fold_losses[-1]
        _, std = mean_and_std(gains)
        noise = 0 if std is None else std / len(gains) ** 0.5
        if before - last > max(_NEGLIGIBLE_CHANGE * abs(last), noise):
            growth = "Validation was still improving at the end, so more rows would probably help."
        elif before - last > _NEGLIGIBLE_CHANGE * abs(last):
            growth = "Validation improved at the end, but unevenly over the folds, so more rows may or may not help."
        else:
            growth = "Validation has levelled off, so more of the same rows would add little."
        if last - train > _WIDE_GAP * abs(last):
            return (
                f"{growth} Training is well ahead of it: see whether a simpler or more regularised model does better."
            )
        return f"{growth} Training is close to it: try better features or a more flexible model."
