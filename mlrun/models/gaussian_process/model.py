"""The model's declaration: a regression on the target or on class indicators, whose scores are then calibrated."""

from dataclasses import dataclass

import numpy as np

from mlrun.config.settings import Range, Space
from mlrun.core.capabilities import Capabilities
from mlrun.core.errors import ConfigError
from mlrun.core.options import NON_NEGATIVE, POSITIVE, whole
from mlrun.core.rows import Array, Rows
from mlrun.core.stored import stored
from mlrun.core.threads import map_row_blocks
from mlrun.models.declaration import (
    MODELS,
    FitContext,
    Fitted,
    Model,
    Params,
    Problem,
    Runtime,
    Setting,
    check_option_names,
    unknown_parameter,
)
from mlrun.models.gaussian_process.experts import Expert, ExpertFitter, Regions, limit_for_final_fit
from mlrun.models.gaussian_process.kernel import Kernel
from mlrun.models.gaussian_process.likelihood import Observations, learn_hyperparameters
from mlrun.models.linear.coefficients import Coefficients
from mlrun.models.memory import FLOAT_BYTES, FitShape
from mlrun.models.scores import fit_platt_scaling

_ALLOWED = {
    "steps": whole(0),
    "batch_size": whole(2, 5000),
    "mixing": NON_NEGATIVE,
    "noise_factor": POSITIVE,
    "expert_rows": whole(20, 20_000),
}
_LARGE_ROWS = 7000
_MAX_COLUMNS = 2500
_BLOCK_ROWS = 8192
_MAX_CALIBRATION_ROWS = 10_000
_CALIBRATION_TOLERANCE = 1e-5
# Keeps the calibration finite where the classes can be told apart perfectly.
_PENALTY = 0.1


def expert_rows(problem: Problem) -> int:
    """The default number of rows for each expert of a fold.

    An expert's cost for each row grows with the square of this, and on a large table larger ones gain little.
    """
    return 1400 if problem.rows > _LARGE_ROWS else 2500


@stored("process")
@dataclass(frozen=True)
class FittedGaussianProcess(Fitted):
    """A fitted Gaussian process."""

    kernel: Kernel
    experts: Expert | Regions
    # From the standardised scores to the task's output.
    read_out: Coefficients

    def predict(self, rows: Rows, threads: int = 1) -> Array:
        scores = map_row_blocks(self._scores, rows.values, _BLOCK_ROWS, threads)
        return self.read_out.predict(Rows(scores, ()))

    def _scores(self, values: Array) -> Array:
        return self.experts.scores(self.kernel.points(values), self.kernel)


@MODELS.declare
class GaussianProcess(Model):
    """mlrun's own Gaussian process. No library stands behind it."""

    name = "gaussian_process"
    summary = "A kernel model that learns which features, and which sums of them, matter. Strong on smooth targets."
    runtime = Runtime(watches_deadline=True)
    complexity = {"mixing": 1, "noise_factor": -1}

    def working_bytes(self, setting: Setting, shape: FitShape) -> float:
        # One expert's kernel matrix at a time, with its factor and its inverse, in single precision.
        return 3 * (FLOAT_BYTES / 2) * min(shape.rows, setting.params.get("expert_rows", shape.rows)) ** 2

    def capabilities(self, setting: Setting) -> Capabilities:
        return Capabilities(needs_scaling=True)

    def check(self, setting: Setting, problem: Problem) -> None:
        check_option_names(self, setting, _ALLOWED.keys)
        for name, value in setting.params.items():
            if name not in _ALLOWED:
                raise unknown_parameter(self, name, _ALLOWED)
            _ALLOWED[name].check(value, f"params.{name}")

    def completed(self, setting: Setting, problem: Problem) -> Setting:
        """No library stands behind this model, so both kinds of defaults are these."""
        max_rows = limit_for_final_fit(problem.rows, expert_rows(problem))
        sizes = {"steps": 40 if problem.rows > _LARGE_ROWS else 20, "expert_rows": max_rows}
        return Setting({**sizes, "batch_size": 256, "mixing": 0.4, "noise_factor": 1.0, **setting.params})

    def space(self, given: Setting, problem: Problem) -> Space:
        return {
            "steps": Range(low=8, high=60, log=True),
            "mixing": Range(low=0.05, high=4.0, log=True),
            "noise_factor": Range(low=0.1, high=4.0, log=True),
        }

    def starting_points(self, problem: Problem) -> list[Params]:
        points = [(20, 1.0, 1.0), (50, 0.4, 0.5), (12, 0.1, 0.3), (40, 2.0, 1.0)]
        return [dict(zip(("steps", "mixing", "noise_factor"), point, strict=True)) for point in points]

    def fit(self, rows: Rows, setting: Setting, context: FitContext) -> Fitted:
        params = setting.params
        classes = len(context.task.classes)
        if len(rows.features) > _MAX_COLUMNS:
            raise ConfigError(
                f"{self.name} takes at most {_MAX_COLUMNS:,} columns, and would get {len(rows.features):,}.",
                hint="Set preprocessing.reduce or preprocessing.select.",
            )
        if rows.weight is not None:
            rows = rows.take(np.flatnonzero(rows.weight))
        weight = rows.relative_weight
        targets = np.eye(classes)[rows.y] if classes > 2 else rows.y[:, None]
        mean = np.average(targets, axis=0, weights=weight)
        scale = np.sqrt(np.average(np.mean((targets - mean) ** 2, axis=1), weights=weight)) or 1.0
        known = Observations(rows.values, ((targets - mean) / scale).astype(np.float32), weight)

        learned = learn_hyperparameters(
            known, params["steps"], params["batch_size"], params["mixing"], context.seed, context.check_deadline
        )
        kernel = learned.kernel
        # Only class scores are calibrated, on what each row would score if it were left out.
        left_out = np.empty(targets.shape) if classes else None
        experts = ExpertFitter(
            kernel=kernel,
            points=kernel.points(rows.values).astype(np.float32),
            targets=known.targets,
            noise=learned.noise(weight / params["noise_factor"]),
            group=rows.group,
            max_rows=params["expert_rows"],
            left_out=left_out,
            check_deadline=context.check_deadline,
        ).fit(np.arange(len(rows)))
        if left_out is None:
            return FittedGaussianProcess(kernel, experts, Coefficients(np.array([[scale]]), mean, "identity"))
        return FittedGaussianProcess(kernel, experts, _calibration(left_out, rows.y, weight))


def _calibration(scores: Array, target: Array, weight: Array) -> Coefficients:
    """The map from scores to probabilities, by Platt scaling on evenly spaced rows."""
    every = slice(None, None, len(target) // _MAX_CALIBRATION_ROWS + 1)
    outputs = scores.shape[1]
    indicators = np.eye(max(outputs, 2))[target[every], -outputs:]
    slopes, intercepts = fit_platt_scaling(scores[every], indicators, weight[every], _CALIBRATION_TOLERANCE, _PENALTY)
    return Coefficients(np.diag(slopes), intercepts, "softmax")
