"""Fits the winner's calibration and threshold, and tells the user what was done or left undone."""

from collections.abc import Iterable

import numpy as np

from mlrun.config.threshold_settings import ThresholdSetting, ThresholdTarget
from mlrun.core.errors import RunError
from mlrun.core.findings import Finding, FindingKind
from mlrun.core.predictions import OutputKind, Predictions
from mlrun.core.rows import Array
from mlrun.engine.cv.cross_validator import CrossValidator
from mlrun.engine.cv.trials import SingleTrial, Trial
from mlrun.engine.evaluator import Evaluator
from mlrun.metrics.tables import selection_rate_and_recall
from mlrun.metrics.thresholds import choosing_rows
from mlrun.predictor.learners import FittedPipeline, Learner
from mlrun.predictor.postprocessing import Postprocessor, PostprocessorFitter
from mlrun.predictor.predictor import output_in_batches

SCORES_NOT_PROBABILITIES = FindingKind(
    "scores-not-probabilities",
    "info",
    "Under calibrate: none the model gives decision scores between 0 and 1. They rank rows but are not probabilities.",
    "Remove calibrate: none before reading them as probabilities.",
)
SHIFTED_PROBABILITIES = FindingKind(
    "shifted-probabilities",
    "info",
    "Under calibrate: none, a balanced or class-weighted model gives probabilities for other class shares.",
    "Ranking is not harmed. Where the probabilities matter, remove calibrate: none.",
)

# Without cross-validation, calibration gets folds of its own: a single holdout where that holds enough rows.
_ROWS_FOR_ONE_HOLDOUT = 50_000
# The usual rule of thumb for a linear model that does not overfit: rows of the rarest class for each parameter.
_EVENTS_PER_PARAMETER = 10


def fit_postprocessor(
    evaluator: Evaluator, winner: Trial, learner: Learner, held_out: Predictions | None
) -> Postprocessor:
    """Fit what is applied to the winner's output: its calibration or back-transformation, and its threshold.

    `held_out` are the winner's out-of-fold predictions, or None under `cv.strategy: none`.
    """
    postprocessor_fitter = evaluator.postprocessor_fitter(winner)
    positions = evaluator.resampling.positions
    if held_out is None and postprocessor_fitter.corrects:
        assert isinstance(winner, SingleTrial)
        held_out, positions = _predictions_on_inner_folds(evaluator, winner)
    if held_out is None:
        return postprocessor_fitter.default_postprocessor
    in_sample = _trusted_in_sample(evaluator, learner) if postprocessor_fitter.corrects else None
    rows = evaluator.rows_at(positions) if postprocessor_fitter.reads_features else None
    return postprocessor_fitter.fit(held_out, in_sample, rows)


def _trusted_in_sample(evaluator: Evaluator, learner: Learner) -> Predictions | None:
    """A classifier's predictions for its training rows, if it is linear and too small to overfit them.

    The final fit's level can differ from that of the folds' fits, as after undersampling or stochastic gradient
    descent. These predictions show that level, which the held-out ones cannot.
    """
    rows = evaluator.resampling.rows
    task = evaluator.scorer.task
    is_linear = isinstance(learner, FittedPipeline) and learner.models[0].coefficients() is not None
    if not is_linear or not task.is_classification or rows.text:
        return None
    # Selection and target encoding learn from more columns and levels than reach the model.
    one_hot_width = sum(max(len(feature.levels), 1) for feature in rows.features)
    parameters = max(learner.feature_count, one_hot_width)
    rows_of_rarest_class = np.bincount(rows.y, minlength=len(task.classes)).min()
    if rows_of_rarest_class < _EVENTS_PER_PARAMETER * parameters:
        return None
    return evaluator.scorer.predictions(rows, output_in_batches(learner, rows))


def _predictions_on_inner_folds(evaluator: Evaluator, winner: SingleTrial) -> tuple[Predictions, Array]:
    """Out-of-fold predictions from folds made only for calibration, and the position of each one's row."""
    assert isinstance(evaluator, CrossValidator)
    rows = evaluator.resampling.rows.without_features()
    splitter = evaluator.resampling.splitter
    folds = [splitter.holdout(rows)] if len(rows) >= _ROWS_FOR_ONE_HOLDOUT else splitter.folds(rows)
    inner = evaluator.on_other_folds("calibration", folds)
    [trial] = inner.evaluate([winner.candidate])
    assert trial is not None
    if trial.status != "complete":
        problem = f"{winner.label} failed on the folds that calibrate it. {trial.error}"
        raise RunError(problem, hint="calibrate: none does without them.")
    return inner.raw_predictions(inner.out_of_fold(trial)), inner.resampling.positions


def calibration_assumed(fitter: PostprocessorFitter, kind: OutputKind) -> dict[str, str]:
    """The line that says what `calibrate: auto` chose, if anything."""
    if not fitter.for_output(kind).corrects:
        return {}
    if kind == "median":
        return {"calibrate": "predictions are means, as the first metric rewards; calibrate: none gives medians"}
    cause = "the model gives scores" if kind == "scores" else "the classes were reweighted"
    return {"calibrate": f"probabilities are calibrated, as {cause}; calibrate: none leaves them"}


def threshold_assumed(
    setting: ThresholdSetting, postprocessor: Postprocessor, held_out: Predictions | None
) -> dict[str, str]:
    """The line that says which probability a target such as `{top: 5%}` came to, and what that does."""
    if not isinstance(setting, ThresholdTarget) or held_out is None:
        return {}
    flagged, found = selection_rate_and_recall(choosing_rows(postprocessor.apply(held_out), setting))
    outcome = f"out of fold, that flags {flagged:.1%} of the rows and finds {found:.1%} of the positives"
    return {"threshold": f"{setting} is a probability above {postprocessor.threshold:.4g}; {outcome}"}


def uncalibrated_findings(fitter: PostprocessorFitter, models: Iterable[tuple[str, OutputKind]]) -> list[Finding]:
    """A finding for each model that `calibrate: none` leaves biased. `models` are labels with output kinds."""
    if fitter.calibrate != "none":
        return []
    found = []
    for label, kind in models:
        if kind in ("scores", "shifted_scores"):
            found.append(SCORES_NOT_PROBABILITIES(f"{label} gives scores, not probabilities."))
        if kind in ("shifted", "shifted_scores"):
            found.append(SHIFTED_PROBABILITIES(f"Reweighting the classes shifts the probabilities of {label}."))
    return found
