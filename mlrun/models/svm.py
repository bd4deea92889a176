"""Support vector machines, with kernels and without."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mlrun.config.settings import Range, Space
from mlrun.core.capabilities import Capabilities
from mlrun.core.errors import ConfigError
from mlrun.core.rows import Array, Rows
from mlrun.core.stored import stored
from mlrun.models.declaration import MODELS, FitContext, Fitted, Params, Problem, Runtime, Setting
from mlrun.models.linear.coefficients import Coefficients, LinearModel, log_grid
from mlrun.models.linear.logistic_solvers import newton_path
from mlrun.models.multiclass import MULTICLASS_OPTION, count_votes, read_scheme
from mlrun.models.rescaling import fit_on_scaled_target
from mlrun.models.scikit import LIBLINEAR_LOCK, ScikitModel, check_flags
from mlrun.models.scores import DecisionScorer, squash

# The L2 penalty that keeps the calibration finite where the classes can be told apart perfectly.
_CALIBRATION_PENALTY = 0.1


@stored("kernel_classifier")
@dataclass(frozen=True)
class KernelClassifier(DecisionScorer):
    """A fitted SVC. Its scores follow the votes of the one-against-one models, as its predictions do."""

    estimator: Any
    # From scores to probabilities, where those were asked for.
    calibration: Coefficients | None = None

    def scores(self, rows: Rows) -> Array:
        margins = self.estimator.decision_function(rows.values)
        if margins.ndim == 1:
            return margins[:, None]
        classes = len(self.estimator.classes_)
        votes, tie_breaker = count_votes(-margins, classes)
        scores = votes + tie_breaker
        if not self.estimator.break_ties:
            # libsvm settles a tied vote for the first class, which must then have the top score too.
            tied = np.flatnonzero(votes.argmax(axis=1) != scores.argmax(axis=1))
            scores[tied, votes[tied].argmax(axis=1)] = scores[tied].max(axis=1) + 1e-3
        return scores - (classes - 1)

    def predict(self, rows: Rows, threads: int = 1) -> Array:
        scores = self.scores(rows)
        return self.calibration.predict(Rows(scores, ())) if self.calibration else squash(scores)


class _SupportVectors(ScikitModel):
    options = MULTICLASS_OPTION
    default_capabilities: Capabilities = Capabilities(sparse=True, needs_scaling=True, probabilities=False)
    complexity = {"C": 1, "gamma": 1, "degree": 1}
    in_units = {"target": ("C", "epsilon"), "weights": ("C",)}

    def defaults(self, given: Setting, problem: Problem) -> Params:
        # C and epsilon are in the target's units, so a user who sets one gets it as it is.
        scaled = problem.task.name == "regression" and not {"C", "epsilon"} & given.params.keys()
        return self.default_params | ({"scale_target": True} if scaled else {})

    def space(self, given: Setting, problem: Problem) -> Space:
        scaled: Space = {"scale_target": [True]} if "scale_target" in self.defaults(given, problem) else {}
        return super().space(given, problem) | scaled

    def check(self, setting: Setting, problem: Problem) -> None:
        super().check(setting, problem)
        check_flags(setting, *self.extra_params)

    def fit(self, rows: Rows, setting: Setting, context: FitContext) -> Fitted:
        return fit_on_scaled_target(super().fit, rows, setting, context)


@MODELS.declare
class Svm(_SupportVectors):
    """scikit-learn's SVC and SVR, with probabilities calibrated on the experiment's own kind of folds."""

    name = "svm"
    summary = "A support vector machine with a kernel. Its time grows with the square of the rows or faster."
    estimators = {"classification": "sklearn.svm.SVC", "regression": "sklearn.svm.SVR"}
    extra_params = ("probability", "scale_target")

    def capabilities(self, setting: Setting) -> Capabilities:
        calibrated = bool(setting.params.get("probability")) and read_scheme(setting) != "ovo"
        return replace(self.default_capabilities, probabilities=calibrated)

    def space(self, given: Setting, problem: Problem) -> Space:
        space: Space = {"C": Range(low=0.03, high=300.0, log=True)}
        if given.params.get("kernel") != "linear":
            typical = 1.0 if problem.text_columns else 1 / max(len(problem.features), 1)
            space["gamma"] = Range(low=typical / 100, high=typical * 20, log=True)
        return space | super().space(given, problem)

    def check(self, setting: Setting, problem: Problem) -> None:
        super().check(setting, problem)
        if setting.params.get("kernel") == "precomputed":
            hint = "Use rbf, linear, poly or sigmoid."
            raise ConfigError("The rows hold features, not a kernel matrix.", hint=hint, key="params.kernel")

    def fit_one(self, rows: Rows, setting: Setting, context: FitContext) -> Fitted:
        if not context.task.is_classification:
            return super().fit_one(rows, setting, context)
        calibration = self._calibration(rows, setting, context) if setting.params.get("probability") else None
        return replace(self._classifier(rows, setting, context), calibration=calibration)

    def _classifier(self, rows: Rows, setting: Setting, context: FitContext) -> KernelClassifier:
        estimator = self.fit_estimator(self.build(setting, context), rows, setting)
        return KernelClassifier(estimator.set_params(decision_function_shape="ovo"))

    def _calibration(self, rows: Rows, setting: Setting, context: FitContext) -> Coefficients:
        """Platt's scaling, on folds that honour groups and time as libsvm's own would not."""
        classes = len(context.task.classes)
        scores = []
        scored = []
        for fold in context.splitter.folds(rows):
            # A class too rare to be in this fold's training rows borrows its own.
            train = np.union1d(fold.train, np.flatnonzero(~np.isin(rows.y, rows.y[fold.train])))
            classifier = self._classifier(rows.take(train), setting, context)
            scores.append(classifier.scores(rows.take(fold.valid)))
            scored.append(fold.valid)
        positions = np.concatenate(scored)
        weight = rows.relative_weight[positions]
        strengths = [_CALIBRATION_PENALTY]
        [calibration] = newton_path(
            np.vstack(scores), rows.y[positions], weight, classes, strengths, context.check_deadline
        )
        return calibration


@MODELS.declare
class LinearSvm(_SupportVectors, LinearModel):
    """scikit-learn's LinearSVC and LinearSVR, stored as coefficients."""

    name = "linear_svm"
    summary = "A linear support vector machine, quick on many rows and on text."
    estimators = {"classification": "sklearn.svm.LinearSVC", "regression": "sklearn.svm.LinearSVR"}
    seeded = True
    loss = "hinge"
    extra_params = ("scale_target",)
    default_space = {"C": log_grid(1e-4, 10, 11)}
    # See `scikit.LIBLINEAR_LOCK`.
    runtime = Runtime(holds_global_lock=True)

    def check(self, setting: Setting, problem: Problem) -> None:
        super().check(setting, problem)
        if (setting.params.get("penalty"), setting.params.get("loss")) == ("l1", "hinge"):
            raise ConfigError("An L1 penalty needs the loss squared_hinge.", key="params.loss")

    def fit_estimator(self, estimator: Any, rows: Rows, setting: Setting) -> Any:
        with LIBLINEAR_LOCK:
            return super().fit_estimator(estimator, rows, setting)
