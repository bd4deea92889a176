"""What is fitted on a model's held-out predictions rather than on features: calibration and the threshold."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from mlrun.config.settings import PrecisionFloor
from mlrun.core.predictions import OutputKind, Predictions, Threshold
from mlrun.core.rows import Array, Rows
from mlrun.core.stored import stored
from mlrun.metrics.measures import Measure
from mlrun.metrics.thresholds import best_threshold
from mlrun.metrics.weights import weighed_rows
from mlrun.pipeline.recipe import Invertible
from mlrun.predictor.calibration import Calibration, Method, fit_calibration
from mlrun.predictor.retransformation import MeanByFeatures, MeanCurve, fit_mean, without_drift
from mlrun.predictor.temperature_scaling import TemperatureScaling, fit_temperature_scaling, with_biases_from


@stored("finish")
@dataclass(frozen=True)
class Postprocessor:
    calibration: Calibration | TemperatureScaling | MeanCurve | MeanByFeatures | None = None
    threshold: Threshold = 0.5

    def calibrated(self, output: Array, rows: Rows | None = None) -> Array:
        """`rows` are those that were predicted. Only the mean of a transformed target needs them."""
        if isinstance(self.calibration, MeanByFeatures):
            assert rows is not None
            return self.calibration(output, rows)
        return self.calibration(output) if self.calibration else output

    def applied_to(self, raw: Predictions, rows: Rows | None = None) -> Predictions:
        return replace(raw, output=self.calibrated(raw.output, rows), threshold=self.threshold)


@dataclass(frozen=True)
class PostprocessorFitter:
    """How the config asks for predictions to be finished. `for_output` gives the one for a particular model."""

    calibrate: Method | Literal["auto", "none"] = "none"
    threshold: float | Measure | PrecisionFloor = 0.5
    # A number that the user wrote applies to the final probabilities. Otherwise 0.5 applies to the model's own output.
    threshold_is_written: bool = False
    # Whether the first metric is least for the mean of the target.
    rewards_mean: bool = False
    output_kind: OutputKind = "plain"
    # For the kind `median`: learns the model's target transform from values of the target.
    fit_target: Callable[[Array], Invertible] | None = None

    def for_output(self, kind: OutputKind) -> Self:
        return replace(self, output_kind=kind)

    @property
    def tunes_threshold(self) -> bool:
        return not isinstance(self.threshold, float)

    @property
    def is_biased(self) -> bool:
        """Whether the model's own output is not what its columns and the first metric take it for."""
        return self.rewards_mean if self.output_kind == "median" else self.output_kind != "plain"

    @property
    def corrects(self) -> bool:
        """Whether `calibrate: auto` has something to do."""
        return self.calibrate == "auto" and self.is_biased

    @property
    def reads_features(self) -> bool:
        """Whether `fit` and `cross_fit` need the rows that were predicted."""
        return self.corrects and self.output_kind == "median"

    @property
    def learns(self) -> bool:
        return self.calibrate not in ("auto", "none") or self.corrects or self.tunes_threshold

    def correction_changes(self, measure: Measure) -> bool:
        """Whether the model's own output is a poor guide to its score once `calibrate: auto` has corrected it."""
        is_kept = measure.reads == "ranking" or (measure.reads == "decision" and not self.threshold_is_written)
        return self.corrects and not is_kept

    @property
    def unlearned(self) -> Postprocessor:
        """The finish for predictions that have no held-out ones to learn from."""
        return Postprocessor(threshold=self.threshold) if isinstance(self.threshold, float) else Postprocessor()

    def fit(
        self, held_out: Predictions, in_sample: Predictions | None = None, rows: Rows | None = None
    ) -> Postprocessor:
        """`in_sample` are the final model's predictions for its training rows, given only if it cannot overfit them."""
        if self.corrects and len(weighed_rows(held_out)):
            return self._corrected(held_out, in_sample, rows)
        if not self.learns or held_out.actual.min() == held_out.actual.max():
            return self.unlearned
        finish = self.unlearned
        if self.calibrate == "sigmoid" or self.calibrate == "isotonic":
            finish = replace(finish, calibration=fit_calibration(self.calibrate, held_out))
        if not isinstance(self.threshold, float):
            finish = replace(finish, threshold=best_threshold(finish.applied_to(held_out), self.threshold))
        return finish

    def cross_fit(
        self, raw: Predictions, pairs: Iterable[tuple[Array, Array]], rows: Rows | None = None
    ) -> Predictions:
        """For each pair of positions, the second rows are finished by what was learned from the first."""
        has_class_thresholds = self.corrects and raw.task.kind == "multiclass" and self.output_kind != "scores"
        threshold = np.full(raw.output.shape if has_class_thresholds else len(raw), self.unlearned.threshold)
        output = raw.output.copy()
        for learn, apply in pairs:
            finish = self.fit(raw.take(learn), rows=None if rows is None else rows.take(learn))
            output[apply] = finish.calibrated(raw.output[apply], None if rows is None else rows.take(apply))
            threshold[apply] = finish.threshold
        return replace(raw, output=output, threshold=threshold)

    def _corrected(self, held_out: Predictions, in_sample: Predictions | None, rows: Rows | None) -> Postprocessor:
        if self.output_kind == "median":
            if held_out.time is not None and self.fit_target:
                held_out = without_drift(held_out, self.fit_target(held_out.actual))
            assert rows is not None
            return Postprocessor(fit_mean(held_out, rows))
        scaling = fit_temperature_scaling(held_out, may_be_margins=self.output_kind != "shifted")
        if in_sample is not None:
            scaling = with_biases_from(scaling, in_sample)
        if held_out.task.kind == "multiclass" and self.output_kind == "scores":
            return Postprocessor(replace(scaling, keeps_likeliest=True))
        if self.threshold_is_written and isinstance(self.threshold, float):
            return Postprocessor(scaling, self.threshold)
        own = self.threshold if isinstance(self.threshold, float) else best_threshold(held_out, self.threshold)
        return Postprocessor(scaling, scaling.moved_threshold(own))
