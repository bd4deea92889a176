"""What is fitted on a model's held-out predictions rather than on features: calibration and the threshold."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from mlrun.core.predictions import OutputKind, Predictions, Threshold
from mlrun.core.rows import Array, Rows
from mlrun.core.stored import stored
from mlrun.metrics.measures import Measure
from mlrun.metrics.thresholds import ThresholdGoal, best_threshold
from mlrun.metrics.weights import drop_zero_weight_rows
from mlrun.pipeline.recipe import Invertible
from mlrun.predictor.calibration import Calibration, Method, fit_calibration
from mlrun.predictor.retransformation import MeanByFeatures, MeanCurve, fit_mean, remove_drift
from mlrun.predictor.temperature_scaling import TemperatureScaling, fit_temperature_scaling, refit_biases


@stored("finish")
@dataclass(frozen=True)
class Postprocessor:
    """The calibration and the threshold that turn a model's raw output into its final predictions."""

    calibration: Calibration | TemperatureScaling | MeanCurve | MeanByFeatures | None = None
    threshold: Threshold = 0.5

    def calibrated(self, output: Array, rows: Rows | None = None) -> Array:
        """The output after calibration.

        `rows` are those that were predicted. Only the mean of a transformed target needs them.
        """
        if self.calibration is None:
            return output
        if isinstance(self.calibration, MeanByFeatures):
            assert rows is not None
            return self.calibration(output, rows)
        return self.calibration(output)

    def apply(self, raw: Predictions, rows: Rows | None = None) -> Predictions:
        """The predictions with their output calibrated and with this threshold."""
        return replace(raw, output=self.calibrated(raw.output, rows), threshold=self.threshold)


@dataclass(frozen=True)
class PostprocessorFitter:
    """Fits the `Postprocessor` that the config asks for. `for_output` gives the fitter for a particular model."""

    calibrate: Method | Literal["auto", "none"] = "none"
    threshold: ThresholdGoal = 0.5
    # A number that the user wrote applies to the final probabilities. Otherwise 0.5 applies to the model's own output.
    threshold_is_written: bool = False
    # Whether the first metric is least for the mean of the target.
    rewards_mean: bool = False
    output_kind: OutputKind = "plain"
    # For the kind `median`: fits the model's target transform on values of the target.
    fit_target: Callable[[Array], Invertible] | None = None

    def for_output(self, kind: OutputKind) -> Self:
        """The fitter for a model whose raw output is of this kind."""
        return replace(self, output_kind=kind)

    @property
    def tunes_threshold(self) -> bool:
        """Whether the threshold is chosen on held-out predictions, rather than given as a number."""
        return not isinstance(self.threshold, float)

    @property
    def is_biased(self) -> bool:
        """Whether the raw output is not true probabilities, or is a median where the first metric rewards the mean."""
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
        """Whether anything is fitted on held-out predictions."""
        return self.calibrate not in ("auto", "none") or self.corrects or self.tunes_threshold

    def correction_changes(self, measure: Measure) -> bool:
        """Whether `calibrate: auto` changes this score, so that the raw output is a poor guide to it."""
        keeps_decisions = not self.threshold_is_written
        is_unchanged = measure.reads == "ranking" or (measure.reads == "decision" and keeps_decisions)
        return self.corrects and not is_unchanged

    @property
    def default_postprocessor(self) -> Postprocessor:
        """The postprocessor to use without held-out predictions: no calibration, and a fixed threshold."""
        return Postprocessor(threshold=self.threshold) if isinstance(self.threshold, float) else Postprocessor()

    def fit(
        self, held_out: Predictions, in_sample: Predictions | None = None, rows: Rows | None = None
    ) -> Postprocessor:
        """Fit the calibration and the threshold on held-out predictions.

        `in_sample` are the final model's predictions for its training rows, given only if it cannot overfit them.
        `rows` hold the features of the held-out predictions, where `reads_features` asks for them.
        """
        if self.corrects and len(drop_zero_weight_rows(held_out)):
            if self.output_kind == "median":
                return self._fit_mean_correction(held_out, rows)
            return self._fit_probability_correction(held_out, in_sample)
        postprocessor = self.default_postprocessor
        if (self.calibrate == "sigmoid" or self.calibrate == "isotonic") and np.ptp(held_out.actual):
            postprocessor = replace(postprocessor, calibration=fit_calibration(self.calibrate, held_out))
        if not isinstance(self.threshold, float):
            threshold = best_threshold(postprocessor.apply(held_out), self.threshold)
            postprocessor = replace(postprocessor, threshold=threshold)
        return postprocessor

    def cross_fit(
        self, raw: Predictions, pairs: Iterable[tuple[Array, Array]], rows: Rows | None = None
    ) -> Predictions:
        """Postprocess out of fold: for each pair of positions, fit on the first rows and apply to the second."""

        def take_rows(positions: Array) -> Rows | None:
            return None if rows is None else rows.take(positions)

        has_class_thresholds = self.corrects and raw.task.kind == "multiclass" and self.output_kind != "scores"
        threshold_shape = raw.output.shape if has_class_thresholds else len(raw)
        threshold = np.full(threshold_shape, self.default_postprocessor.threshold)
        output = raw.output.copy()
        for train, valid in pairs:
            postprocessor = self.fit(raw.take(train), rows=take_rows(train))
            output[valid] = postprocessor.calibrated(raw.output[valid], take_rows(valid))
            threshold[valid] = postprocessor.threshold
        return replace(raw, output=output, threshold=threshold)

    def _fit_mean_correction(self, held_out: Predictions, rows: Rows | None) -> Postprocessor:
        assert rows is not None
        if held_out.time is not None and self.fit_target:
            held_out = remove_drift(held_out, self.fit_target(held_out.actual))
        return Postprocessor(fit_mean(held_out, rows))

    def _fit_probability_correction(self, held_out: Predictions, in_sample: Predictions | None) -> Postprocessor:
        """True probabilities that keep the model's own decisions, unless the user wrote a threshold."""
        scaling = fit_temperature_scaling(held_out, may_be_margins=self.output_kind != "shifted")
        if in_sample is not None:
            scaling = refit_biases(scaling, in_sample)
        if held_out.task.kind == "multiclass" and self.output_kind == "scores":
            return Postprocessor(replace(scaling, keeps_likeliest=True))
        if not isinstance(self.threshold, float):
            raw_threshold = best_threshold(held_out, self.threshold)
            return Postprocessor(scaling, scaling.convert_threshold(raw_threshold))
        if self.threshold_is_written:
            return Postprocessor(scaling, self.threshold)
        return Postprocessor(scaling, scaling.convert_threshold(self.threshold))
