"""`auto`'s second layer: weights of any sign, and small trees that correct what the weighted members still get wrong.

Cross-fitting cannot judge this layer. The other folds' predictions come from models that were trained on the held-out
fold, and a flexible learner finds that fold's noise in them. So its settings are fixed, and it is never scored or tuned
on the folds: the ensemble's out-of-fold output stays that of the plain blend.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import compress

import numpy as np

from mlrun.core.rows import Array, Rows
from mlrun.core.task import Task
from mlrun.core.threads import limit_threads
from mlrun.engine.cv.cross_validator import CrossValidator
from mlrun.engine.cv.trials import Trial
from mlrun.ensembles.base import EnsembleTrial
from mlrun.ensembles.weights import MemberCosts, Weighting, learn_out_of_fold_weighting, prediction_error
from mlrun.metrics.weights import effective_sample_size
from mlrun.models.boosters.lightgbm import LightGBMTrees
from mlrun.predictor.learners import CorrectedBlend, Learner, as_scores, correction_inputs

# Outside these bounds the layer gains nothing, or has not been shown to.
_MIN_ROWS = 1500
_MIN_ROWS_OUTSIDE_LARGEST_CLASS = 500
_MAX_CLASSES = 10
_MAX_COLUMNS = 300
# The trees could tell large groups apart by their columns, and learn each one's own error.
_MAX_ROWS_PER_GROUP = 2
# Members whose error is above this share of the baseline's leave only noise to learn from.
_MAX_SHARE_OF_BASELINE_ERROR = 0.98

# The trees learn from a sample of at most this many rows times outputs.
_MAX_VALUES = 100_000
# On one core, for each of those values: a fixed part, and a part for each input of the trees.
_SECONDS_PER_VALUE = 8e-6
_SECONDS_PER_INPUT = 2e-7
TREE_PARAMS = {
    "n_estimators": 120,
    "learning_rate": 0.025,
    "num_leaves": 8,
    "extra_trees": True,
    "colsample_bytree": 0.3,
    "min_child_samples": 30,
    "reg_lambda": 5,
    "max_bin": 63,
}


class SecondLayer:
    """Learns the layer from the out-of-fold outputs of members on one set of folds."""

    def __init__(self, cv: CrossValidator) -> None:
        self._cv = cv
        self._task = cv.scorer.task
        self._n_outputs = len(self._task.classes) if self._task.kind == "multiclass" else 1
        repeats, _ = cv.resampling.repeats_and_numbers
        # Further repeats hold the same rows again, which would weaken the penalties.
        self._rows = np.flatnonzero(repeats == 0)

    @property
    def suits_run(self) -> bool:
        """Whether the table, the folds and the config allow the layer."""
        resampling = self._cv.resampling
        fitter = self._cv.scorer.postprocessor_fitter
        # A calibration or a threshold would be learned from the plain blend, and not fit the corrected one.
        if not resampling.fold_models_suffice or fitter.learns:
            return False
        if resampling.rows.text or len(resampling.rows.features) > _MAX_COLUMNS:
            return False
        truth = resampling.truth.take(self._rows)
        if truth.group is not None and len(truth) > _MAX_ROWS_PER_GROUP * len(np.unique(truth.group)):
            return False
        weight = truth.relative_weight
        if effective_sample_size(weight) < _MIN_ROWS:
            return False
        if not self._task.is_classification:
            # The layer minimises the squared error, and may predict a value that a deviance does not allow.
            return fitter.rewards_mean and self._cv.scorer.primary.metric_name != "poisson_deviance"
        outside = weight[truth.y != np.bincount(truth.y, weight).argmax()]
        has_rows = outside.any() and effective_sample_size(outside) >= _MIN_ROWS_OUTSIDE_LARGEST_CLASS
        return has_rows and self._n_outputs <= _MAX_CLASSES

    def seconds(self, n_members: int) -> float:
        """Return about how long the trees take to grow."""
        n_inputs = n_members * self._n_outputs + len(self._cv.resampling.rows.features)
        n_values = min(len(self._rows) * self._n_outputs, _MAX_VALUES)
        return n_values * (_SECONDS_PER_VALUE + _SECONDS_PER_INPUT * n_inputs)

    def weighting(self, members: Sequence[Trial], outputs: Sequence[Array], costs: MemberCosts) -> Weighting | None:
        """Return the members' weights, of any sign. None if these members leave the layer nothing sound to do."""
        is_plain = [member.output_kind == "plain" for member in members]
        # The trees undo the bias of a member that predicts medians, but not a bias that the user asked of all members.
        if not (all(is_plain) if self._task.is_classification else any(is_plain)):
            return None
        weighting = learn_out_of_fold_weighting(self._cv, outputs, costs, self._rows, signed=True)
        measure = self._cv.scorer.primary
        error = prediction_error(self._cv.raw_predictions(weighting.combine(outputs)), measure)
        has_signal = error < _MAX_SHARE_OF_BASELINE_ERROR * prediction_error(self._cv.baseline_predictions(), measure)
        return weighting if has_signal and len(weighting.used) > 1 else None

    def added_to(self, plain: EnsembleTrial, outputs: Sequence[Array], weighting: Weighting) -> EnsembleTrial:
        """Return the trial with the layer in its final model. Its out-of-fold output is left as it is."""
        cv = self._cv
        sample = self._rows[:: len(self._rows) * self._n_outputs // _MAX_VALUES + 1]
        sampled = [output[sample] for output in outputs]
        rows = cv.rows_at(cv.resampling.positions[sample])
        arguments = (weighting.combine(sampled), list(compress(sampled, weighting.weights)), rows, self._task)
        fit = partial(fit_correction, *arguments, cv.config.seed)
        trees = cv.cache.remembered(fit, "second layer", *arguments, cv.config.seed)

        def combine(used: tuple[Learner, ...]) -> Learner:
            assert weighting.rule is not None
            return CorrectedBlend(used, tuple(filter(None, weighting.weights)), rule=weighting.rule, correction=trees)

        return replace(plain, weights=weighting.weights, combine=combine, combined_kind="plain", has_second_layer=True)


def fit_correction(blend: Array, outputs: Sequence[Array], rows: Rows, task: Task, seed: int) -> LightGBMTrees:
    """Boost from the blend's out-of-fold output, in the task's own loss. `CorrectedBlend` applies the result."""
    import lightgbm

    params = {
        **TREE_PARAMS,
        "objective": task.kind,
        "num_class": len(task.classes) if task.kind == "multiclass" else 1,
        "seed": seed,
        "deterministic": True,
        "force_col_wise": True,
        "verbosity": -1,
    }
    rounds = int(params.pop("n_estimators"))
    inputs = correction_inputs(blend, outputs, rows).values
    if task.is_classification:
        scale = 1.0
        dataset = lightgbm.Dataset(inputs, rows.y, weight=rows.relative_weight, init_score=as_scores(blend).squeeze())
    else:
        residuals = rows.y - blend
        # The library holds its targets in single precision.
        scale = float(residuals.std()) or 1.0
        dataset = lightgbm.Dataset(inputs, residuals / scale, weight=rows.relative_weight)
    with limit_threads(1):
        booster = lightgbm.train(params, dataset, rounds)
    link = "softmax" if task.is_classification else "identity"
    return LightGBMTrees.from_native(booster, booster.current_iteration(), link, scale)
