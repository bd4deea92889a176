"""What is fitted on a model's held-out predictions rather than on features: calibration and the threshold."""

from dataclasses import dataclass, replace
from typing import Literal

from mlrun.config.settings import PrecisionFloor
from mlrun.core.predictions import Predictions
from mlrun.core.rows import Array
from mlrun.core.stored import stored
from mlrun.metrics.measures import Measure
from mlrun.metrics.thresholds import best_threshold
from mlrun.predictor.calibration import Calibration, Method, fit_calibration


@stored("finish")
@dataclass(frozen=True)
class Finish:
    calibration: Calibration | None = None
    threshold: float = 0.5

    def calibrated(self, output: Array) -> Array:
        return self.calibration(output) if self.calibration else output

    def applied_to(self, raw: Predictions) -> Predictions:
        return replace(raw, output=self.calibrated(raw.output), threshold=self.threshold)


@dataclass(frozen=True)
class Finisher:
    """How the config asks for predictions to be finished."""

    calibrate: Method | Literal["none"] = "none"
    threshold: float | Measure | PrecisionFloor = 0.5

    @property
    def tunes_threshold(self) -> bool:
        return not isinstance(self.threshold, float)

    @property
    def learns(self) -> bool:
        return self.calibrate != "none" or self.tunes_threshold

    @property
    def unlearned(self) -> Finish:
        """The finish for predictions that have no held-out ones to learn from."""
        return Finish(threshold=self.threshold) if isinstance(self.threshold, float) else Finish()

    def fit(self, held_out: Predictions) -> Finish:
        if not self.learns or held_out.actual.min() == held_out.actual.max():
            return self.unlearned
        finish = self.unlearned
        if self.calibrate != "none":
            finish = replace(finish, calibration=fit_calibration(self.calibrate, held_out))
        if not isinstance(self.threshold, float):
            finish = replace(finish, threshold=best_threshold(finish.applied_to(held_out), self.threshold))
        return finish
